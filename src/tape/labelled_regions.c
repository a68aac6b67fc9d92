/* ad_region_begin and ad_region_end, which label parts of a recording. Nodes hold no label
 * themselves. Instead the tape lists the spans of nodes between changes of the innermost open
 * label. */
#include "tape/storage.h"

#include <adtape/inspect.h>

/* Starts a span with the innermost open label. It replaces the last span if that has no nodes. */
static ad_status start_span(ad_tape *tape)
{
    const size_t depth = tape->open_labels.count;
    const ad_label_span span = {ad_tape_length(tape),
                                depth ? tape->open_labels.items[depth - 1] : 0};
    if (tape->spans.count && tape->spans.items[tape->spans.count - 1].first == span.first)
        tape->spans.count--;
    else
        AD_TRY(ad_storage_charge(tape, sizeof span));
    return ad_vector_push(&tape->spans, span) ? AD_OK : ad_fail_memory();
}

static ad_status begin(ad_tape *tape, const char *label)
{
    if (!label)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_region_begin: the label must not be NULL");
    uint32_t index;
    AD_TRY(ad_labels_add(&tape->labels, label, &index));
    return ad_vector_push(&tape->open_labels, index) ? start_span(tape) : ad_fail_memory();
}

static ad_status end(ad_tape *tape)
{
    if (!tape->open_labels.count)
        return ad_fail(AD_ERROR_STATE, "no region is open; call ad_region_begin first");
    tape->open_labels.count--;
    return start_span(tape);
}

void ad_region_begin(const char *label)
{
    ad_tape *tape = ad_tape_current();
    if (tape && tape->status == AD_OK)
        ad_tape_keep_error(begin(tape, label));
}

void ad_region_end(void)
{
    ad_tape *tape = ad_tape_current();
    if (tape && tape->status == AD_OK)
        ad_tape_keep_error(end(tape));
}

const char *ad_tape_label(const ad_tape *tape, size_t index)
{
    return ad_tape_check_readable(tape) == AD_OK ? ad_labels_text(&tape->labels, index) : NULL;
}
