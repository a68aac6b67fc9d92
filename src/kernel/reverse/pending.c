#include "kernel/reverse/pending.h"

#include "kernel/schedule/fuse.h"

#include <string.h>

enum {
    MAX_SLOTS = 48 /* since each errand hashes all that came before */
};

void ad_pending_free(ad_pending_launch **backlog)
{
    if (*backlog)
        ad_cached_loop_release(&(*backlog)->loop);
    free(*backlog);
    *backlog = NULL;
}

static ad_status run(const ad_pending_launch *e, double *results, size_t count)
{
    return ad_launch_plan_run(&e->loop->recipe, e->slots, e->numbers, e->threads, results, count);
}

ad_status ad_pending_flush(ad_pending_launch **backlog)
{
    const ad_status status = *backlog ? run(*backlog, NULL, 0) : AD_OK;
    ad_pending_free(backlog);
    return status;
}

bool ad_pending_uses(const ad_pending_launch *backlog, const ad_buffer *buffer)
{
    const ad_planned_launch *launch = backlog ? backlog->loop->recipe.launches.items : NULL;
    for (size_t p = 0; launch && p < launch->places.count; p++)
        if (ad_buffers_may_share(backlog->slots[launch->places.items[p].slot].buffer, buffer))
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
    const ad_fusion fusion = {&p->first->loop->recipe,
                              &second->recipe,
                              p->both->slots,
                              (uint32_t)p->first->slot_count,
                              (uint32_t)p->first->number_count,
                              dropped,
                              count};
    return ad_launch_plan_fuse(&fusion, &fused->recipe);
}

/* Replaces the backlog by both as one, if they can be. */
static ad_status try_fusing(ad_pending_launch **backlog, const ad_pending_launch *errand,
                            bool *fused)
{
    const ad_pending_launch *first = *backlog;
    if (!first || first->threads != errand->threads ||
        first->slot_count + errand->slot_count > MAX_SLOTS)
        return AD_OK;
    AD_SCOPED_PENDING *both = join(first, errand);
    if (!both)
        return ad_fail_memory();
    ad_loop_key key = ad_loop_key_add(first->loop->key, &errand->loop->key, sizeof key);
    AD_TRY(ad_loop_key_add_views(&key, both->slots, both->slot_count));
    AD_TRY(ad_cached_loop_get(key, 0, write_fused, &(pair){first, errand, both}, &both->loop));
    if ((*fused = both->loop->recipe.launches.count > 0)) {
        ad_pending_free(backlog);
        *backlog = both;
        both = NULL;
    }
    return AD_OK;
}

ad_status ad_pending_submit(ad_pending_launch **backlog, const ad_pending_launch *errand,
                            bool may_wait, double *results, size_t count)
{
    bool fused = false;
    AD_TRY(try_fusing(backlog, errand, &fused));
    if (fused)
        errand = *backlog;
    else
        AD_TRY(ad_pending_flush(backlog));
    if (!may_wait || !ad_launch_plan_can_wait(&errand->loop->recipe)) {
        const ad_status status = run(errand, results, count);
        ad_pending_free(backlog);
        return status;
    }
    memset(results, 0, count * sizeof *results);
    if (fused)
        return AD_OK;
    if (!(*backlog = join(&(ad_pending_launch){0}, errand)))
        return ad_fail_memory();
    atomic_fetch_add(&errand->loop->references, 1);
    (*backlog)->loop = errand->loop;
    return AD_OK;
}
