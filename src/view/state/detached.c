/* The list of a recording's detached results. See detached.h. */
#include "view/state/detached.h"

#include "base/error.h"
#include "view/layout.h"

static void drop(ad_detached_result *entry)
{
    ad_view_drop(&entry->result);
    ad_view_drop(&entry->source);
}

void ad_detached_free(ad_detached_results *list)
{
    for (size_t k = 0; k < list->count; k++)
        drop(&list->items[k]);
    free(list->items);
}

/* Whether the views share an element of one buffer. */
static bool meet(const ad_view *a, const ad_view *b)
{
    return a->buffer == b->buffer && ad_views_overlap(a, b);
}

static bool is_same(const ad_view *a, const ad_view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && ad_specs_match(&a->spec, &b->spec);
}

/* Drops the unused pairs whose result has been freed or is being overwritten, so that a long run of
 * batches keeps no memory alive. */
static void forget(ad_detached_results *list, const ad_view *overwritten)
{
    size_t kept = 0;
    for (size_t k = 0; k < list->count; k++) {
        ad_detached_result *entry = &list->items[k];
        const ad_buffer *buffer = entry->result.buffer;
        const bool freed = !buffer->adoption && !atomic_load(&buffer->handles);
        if (!entry->result_used && (freed || is_same(&entry->result, overwritten)))
            drop(entry);
        else
            list->items[kept++] = *entry;
    }
    list->count = kept;
}

/* Adds the pair, or merges it with one for the same result and source. */
static ad_status add(ad_detached_results *list, ad_detached_result entry)
{
    for (size_t k = 0; k < list->count; k++) {
        ad_detached_result *known = &list->items[k];
        if (known->source.buffer == entry.source.buffer && is_same(&known->result, &entry.result)) {
            known->source_used |= entry.source_used;
            return AD_OK;
        }
    }
    if (!ad_vector_push(list, entry))
        return ad_fail_memory();
    ad_view_hold(&entry.result);
    ad_view_hold(&entry.source);
    return AD_OK;
}

ad_status ad_detached_add(ad_detached_results *list, const ad_view *result,
                          const ad_view *arguments, size_t count, bool has_gradient)
{
    forget(list, result);
    const size_t earlier = list->count;
    for (const ad_view *argument = arguments; argument < arguments + count; argument++) {
        if (argument->spec.adjoint)
            AD_TRY(add(list, (ad_detached_result){.result = *result,
                                                  .source = *argument,
                                                  .source_used = !has_gradient}));
        for (size_t k = 0; k < earlier; k++) {
            const ad_detached_result link = list->items[k];
            if (meet(&link.result, argument))
                AD_TRY(add(list, (ad_detached_result){.result = *result,
                                                      .source = link.source,
                                                      .source_used = link.source_used}));
        }
    }
    return AD_OK;
}

ad_status ad_detached_use(ad_detached_results *list, const ad_view *view)
{
    for (size_t k = 0; k < list->count; k++) {
        ad_detached_result *entry = &list->items[k];
        entry->result_used |= meet(&entry->result, view);
        entry->source_used |= view->spec.adjoint && view->buffer == entry->source.buffer;
        if (entry->result_used && entry->source_used)
            return ad_fail(AD_ERROR_STATE,
                           "a batch is not recorded, but the recording uses its result, %s, which "
                           "depends on a view with an adjoint; use ad_batch_eval and give all "
                           "results adjoints, or pass the arguments through ad_view_passive",
                           ad_view_to_text(&entry->result).text);
    }
    return AD_OK;
}
