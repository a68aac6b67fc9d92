/* Keeps the pending launch of a sweep (pending.h), and fuses each new reverse loop with it where it
 * can. A fused launch can wait in its turn, so a whole chain may become one. */
#include "kernel/reverse/pending.h"

#include "kernel/bind/fuse.h"

#include <string.h>

enum {
    /* Ends a chain of fusions. Each step hashes the slots of all before it, so the cost is
     * quadratic. */
    MAX_SLOTS = 48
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

/* Allocates a launch with the slots and numbers of both, and no loop yet. NULL if memory is
 * short. */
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

/* Makes the cache's entry for a fusion. The adjoints that the second reverse has cleared after its
 * launch need not be stored at all. */
static ad_status write_fused(ad_cached_loop *fused, const void *context)
{
    const pair *p = context;
    const ad_cached_loop *second = p->second->loop;
    const ad_buffer *dropped[MAX_SLOTS];
    size_t count = 0;
    for (size_t v = 0; v < second->view_count; v++)
        if (second->uses[v].replaced)
            dropped[count++] = p->second->slots[second->view_count + v].buffer;
    const ad_fusion fusion = {.first = &p->first->loop->plan,
                              .second = &second->plan,
                              .slots = p->both->slots,
                              .first_slots = (uint32_t)p->first->slot_count,
                              .first_numbers = (uint32_t)p->first->number_count,
                              .dropped = dropped,
                              .dropped_count = count};
    return ad_launch_plan_fuse(&fusion, &fused->plan);
}

/* Replaces the pending launch by its fusion with this one, if there is such a fusion. That there is
 * none is cached too, as a plan without launches. */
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
    const pair launches = {.first = first, .second = launch, .both = both};
    AD_TRY(ad_cached_loop_get(key, 0, write_fused, &launches, &both->loop));
    *fused = both->loop->plan.launches.count > 0;
    if (*fused) {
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
    *pending = join(&(ad_pending_launch){0}, launch);
    if (!*pending)
        return ad_fail_memory();
    ad_cache_retain(&launch->loop->entry);
    (*pending)->loop = launch->loop;
    return AD_OK;
}
