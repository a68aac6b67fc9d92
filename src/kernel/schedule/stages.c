/* Takes out of a parallel loop's schedule the additions that are better interchanged
 * (interchange.h), and gives the plan a stage for each set of them that has the same new items. */
#include "kernel/schedule/interchange.h"

#include <string.h>

enum {
    /* With this many elements as items, an interchanged loop has enough to do in parallel. With
     * fewer, it is better that each of the old items sums into an array of its own. */
    ENOUGH_ITEMS = 4096
};

static bool have_same_items(const ad_regions *regions, const ad_interchange *a,
                            const ad_interchange *b)
{
    return regions->owner[a->store] == regions->owner[b->store] &&
           !memcmp(a->is_pivot, b->is_pivot, sizeof a->is_pivot) &&
           !memcmp(a->sliding, b->sliding, sizeof a->sliding) &&
           !memcmp(&a->access.domain, &b->access.domain, sizeof a->access.domain);
}

/* Adds the stage for `count` interchanges. A fresh slot is no longer so once it has added to it. */
static ad_status add_stage(const ad_schedule *s, const ad_regions *regions, const ad_interchange *x,
                           size_t count, bool *fresh, ad_launch_plan *plan)
{
    const uint32_t n = plan->slot_count;
    AD_SCOPED ad_view *slots = ad_array_new(n + 1, sizeof *slots);
    AD_SCOPED bool *is_first = ad_array_new(n + 1, sizeof *is_first);
    ad_launch_plan *plans = ad_array_new(2, sizeof *plans);
    if (!slots || !is_first || !plans ||
        !ad_vector_push(&plan->stages, (ad_stage){.plans = plans})) {
        free(plans);
        return ad_fail_memory();
    }
    int64_t *saved = &plan->stages.items[plan->stages.count - 1].saved_count;
    AD_SCOPED_BODY saving = {0}, summing = {0};
    AD_TRY(ad_interchange_write(s->body, regions, x, count, n, saved, &saving, &summing));
    ad_buffer none = {0};
    memcpy(slots, s->slots, n * sizeof *slots);
    slots[n] = (ad_view){.spec = {AD_SHAPE(*saved), .strides = {1}, .space = plan->space},
                         .buffer = &none};
    for (size_t k = 0; k < count; k++) {
        is_first[x[k].access.slot] |= fresh[x[k].access.slot];
        fresh[x[k].access.slot] = false;
    }
    AD_TRY(ad_schedule_body(&saving, slots, n + 1, NULL, &plans[0]));
    return ad_schedule_body(&summing, slots, n + 1, is_first, &plans[1]);
}

/* Plans the interchanges that pay, and removes their outputs. */
static ad_status take_outputs(ad_schedule *s, const ad_regions *regions, ad_interchange *x,
                              size_t *count)
{
    size_t kept = 0;
    for (size_t o = 0; o < s->count; o++) {
        const ad_output output = s->outputs[o];
        bool is_taken = false;
        if (output.in_region &&
            (output.strategy == AD_STRATEGY_ATOMIC || output.strategy == AD_STRATEGY_ARRAY))
            AD_TRY(ad_interchange_plan(
                s->body, regions, (ad_ref)(output.store - s->body->function.code.items),
                &s->slots[ad_output_access(s, &output)->slot], &x[*count], &is_taken));
        if (is_taken && (output.strategy == AD_STRATEGY_ATOMIC ||
                         ad_box_size(&x[*count].access.domain) >=
                             AD_MIN(ENOUGH_ITEMS, ad_box_size(&s->body->box))))
            ++*count;
        else
            s->outputs[kept++] = output;
    }
    s->count = kept;
    return AD_OK;
}

ad_status ad_schedule_interchange(ad_schedule *s, bool *fresh, ad_launch_plan *plan)
{
    size_t candidates = 0, count = 0;
    for (size_t o = 0; o < s->count; o++)
        candidates += s->outputs[o].in_region;
    if (!candidates)
        return AD_OK;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(&s->body->function, &regions));
    AD_SCOPED ad_interchange *x = ad_array_new(candidates, sizeof *x);
    if (!x)
        return ad_fail_memory();
    AD_TRY(take_outputs(s, &regions, x, &count));
    for (size_t first = 0, end = 1; first < count; first = end++) {
        for (size_t k = end; k < count; k++) {
            if (!have_same_items(&regions, &x[first], &x[k]))
                continue;
            const ad_interchange joined = x[k];
            x[k] = x[end];
            x[end++] = joined;
        }
        AD_TRY(add_stage(s, &regions, &x[first], end - first, fresh, plan));
    }
    return AD_OK;
}
