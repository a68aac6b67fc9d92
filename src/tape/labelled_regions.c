/* ad_region_begin and ad_region_end, which label parts of a recording. Nodes hold no label
 * themselves. Instead the tape lists the spans of nodes between changes of the innermost open
 * label. */
#include "tape/record.h"

#include <adtape/inspect.h>

uint32_t ad_tape_open_label(const ad_tape *tape)
{
    if (tape->is_trace && !tape->open_labels.count)
        tape = tape->holder;
    const size_t depth = tape->open_labels.count;
    return depth ? tape->open_labels.items[depth - 1] : 0;
}

/* The new span replaces the last one if that has no nodes. */
ad_status ad_tape_switch_label(uint32_t label)
{
    AD_TRY(ad_record_check());
    ad_tape *tape = ad_tape_current();
    const ad_label_span span = {ad_tape_length(tape), label};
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
    AD_TRY(ad_labels_add(tape->is_trace ? &tape->holder->labels : &tape->labels, label, &index));
    return ad_vector_push(&tape->open_labels, index) ? ad_tape_switch_label(index)
                                                     : ad_fail_memory();
}

static ad_status end(ad_tape *tape)
{
    if (!tape->open_labels.count)
        return ad_fail(AD_ERROR_STATE, "no region is open; call ad_region_begin first");
    tape->open_labels.count--;
    return ad_tape_switch_label(ad_tape_open_label(tape));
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
