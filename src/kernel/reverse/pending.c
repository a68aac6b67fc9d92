#include "kernel/reverse/pending.h"

#include "kernel/lower/fuse.h"

#include <string.h>

enum {
    MAX_SLOTS = 48 /* since each errand hashes all that came before */
};

void ad_pending_free(ad_pending_launch **pending)
{
    if (*pending)
        ad_cached_loop_release(&(*pending)->loop);
    free(*pending);
    *pending = NULL;
}

static ad_status run(const ad_pending_launch *launch, double *results, size_t count)
{
    return ad_launch_plan_run(&launch->loop->plan, launch->slots, launch->numbers, launch->threads,
                              results, count);
}

ad_status ad_pending_flush(ad_pending_launch **pending)
{
    const ad_status status = *pending ? run(*pending, NULL, 0) : AD_OK;
    ad_pending_free(pending);
    return status;
}

bool ad_pending_uses(const ad_pending_launch *pending, const ad_buffer *buffer)
{
    const ad_planned_launch *launch = pending ? pending->loop->plan.launches.items : NULL;
    for (size_t p = 0; launch && p < launch->places.count; p++)
        if (ad_buffers_may_share(pending->slots[launch->places.items[p].slot].buffer, buffer))
            return true;
    return false;
}

/* The slots and numbers of both, without a loop. */
static ad_pending_launch *join(const ad_pending_launch *first, const ad_pending_launch *second)
{
    const size_t slots = first->slot_count + second->slot_count;
    const size_t numbers = first->number_count + second->number_count;
    ad_pending_launch *both =
        malloc(sizeof *both + slots * sizeof(ad_view) + numbers * sizeof(double));
    if (!both)
        return NULL;
    *both = (ad_pending_launch){.slots = (ad_view *)(both + 1), .threads = second->threads};
    both->numbers = (double *)(both->slots + slots);
    for (int k = 0; k < 2; k++) {
        const ad_pending_launch *part = k ? second : first;
        for (size_t s = 0; s < part->slot_count; s++)
            both->slots[both->slot_count++] = part->slots[s];
        for (size_t n = 0; n < part->number_count; n++)
            both->numbers[both->number_count++] = part->numbers[n];
    }
    return both;
}

typedef struct pair {
    const ad_pending_launch *first, *second, *both;
} pair;

static ad_status write_fused(ad_cached_loop *fused, const void *context)
{
    const pair *p = context;
    const ad_cached_loop *second = p->second->loop;
    const ad_buffer *dropped[MAX_SLOTS];
    size_t count = 0;
    for (size_t v = 0; v < second->view_count; v++)
        if (second->uses[v].replaced)
            dropped[count++] = p->second->slots[second->view_count + v].buffer;
    const ad_fusion fusion = {&p->first->loop->plan,
                              &second->plan,
                              p->both->slots,
                              (uint32_t)p->first->slot_count,
                              (uint32_t)p->first->number_count,
                              dropped,
                              count};
    return ad_launch_plan_fuse(&fusion, &fused->plan);
}

/* Replaces the backlog by both as one, if they can be. */
static ad_status try_fusing(ad_pending_launch **pending, const ad_pending_launch *launch,
                            bool *fused)
{
    const ad_pending_launch *first = *pending;
    if (!first || first->threads != launch->threads ||
        first->slot_count + launch->slot_count > MAX_SLOTS)
        return AD_OK;
    AD_SCOPED_PENDING *both = join(first, launch);
    if (!both)
        return ad_fail_memory();
    ad_hash key = ad_hash_add(first->loop->entry.key, &launch->loop->entry.key, sizeof key);
    AD_TRY(ad_loop_key_add_views(&key, both->slots, both->slot_count));
    AD_TRY(ad_cached_loop_get(key, 0, write_fused, &(pair){first, launch, both}, &both->loop));
    if ((*fused = both->loop->plan.launches.count > 0)) {
        ad_pending_free(pending);
        *pending = both;
        both = NULL;
    }
    return AD_OK;
}

ad_status ad_pending_submit(ad_pending_launch **pending, const ad_pending_launch *launch,
                            bool may_wait, double *results, size_t count)
{
    bool fused = false;
    AD_TRY(try_fusing(pending, launch, &fused));
    if (fused)
        launch = *pending;
    else
        AD_TRY(ad_pending_flush(pending));
    if (!may_wait || !ad_launch_plan_can_wait(&launch->loop->plan)) {
        const ad_status status = run(launch, results, count);
        ad_pending_free(pending);
        return status;
    }
    memset(results, 0, count * sizeof *results);
    if (fused)
        return AD_OK;
    if (!(*pending = join(&(ad_pending_launch){0}, launch)))
        return ad_fail_memory();
    ad_cache_retain(&launch->loop->entry);
    (*pending)->loop = launch->loop;
    return AD_OK;
}
