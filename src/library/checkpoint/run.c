/* Allocates and frees the run of a checkpointed loop, and advances it by the schedule. See
 * run.h. */
#include "library/checkpoint/run.h"

#include "library/checkpoint/schedule.h"

#include <string.h>

void ad_run_free(void *data)
{
    ad_run *run = data;
    if (!run)
        return;
    ad_run_clear_tape(run);
    ad_tape_free(run->tape);
    ad_state_pool_trim(&run->pool, 0);
    ad_captured_free(&run->captured);
    ad_run_drop_adjoints(run);
    for (size_t v = 0; v < run->count; v++) {
        ad_saved_values_free(run->final_views[v]);
        ad_view_drop(&run->views[v]);
    }
    if (run->spec.user_bytes)
        free(run->spec.user);
    free(run);
}

/* Takes an array from the front of *memory. A run and all its arrays are one allocation, in which
 * they lie by falling alignment. */
static void *carve(char **memory, size_t count, size_t size)
{
    void *part = *memory;
    *memory += count * size;
    return part;
}

ad_status ad_run_new(const ad_real *scalars, size_t n, ad_view *const *views, size_t count,
                     const ad_checkpoint_spec *spec, ad_run **result)
{
    const size_t name_bytes = strlen(spec->name) + 1, room = n + 2;
    ad_run *run = ad_array_new(1, sizeof *run + room * (4 * sizeof(ad_real) + sizeof(double)) +
                                      count * (5 * sizeof(ad_view) + 3 * sizeof(void *) +
                                               sizeof(int) + sizeof(ad_state_use)) +
                                      name_bytes);
    void *user = run && spec->user_bytes ? malloc(spec->user_bytes) : NULL;
    if (!run || (spec->user_bytes && !user)) {
        free(run);
        return ad_fail_memory();
    }
    *run = (ad_run){.spec = *spec,
                    .n = n,
                    .count = count,
                    .key = ad_thread_draw_key,
                    .steps = spec->steps,
                    .total = spec->steps};
    char *memory = (char *)(run + 1);
    run->initial = carve(&memory, room, sizeof(ad_real));
    run->scalars = carve(&memory, room, sizeof(ad_real));
    run->inputs = carve(&memory, room, sizeof(ad_real));
    run->results = carve(&memory, room, sizeof(ad_real));
    run->final_scalars = carve(&memory, room, sizeof(double));
    run->views = carve(&memory, count, sizeof(ad_view));
    run->lent = carve(&memory, 2 * count, sizeof(ad_view));
    run->adjoints = carve(&memory, 2 * count, sizeof(ad_view));
    run->handles = carve(&memory, 2 * count, sizeof(void *));
    run->final_views = carve(&memory, count, sizeof(void *));
    run->uses = carve(&memory, count, sizeof(ad_state_use));
    run->tangents = carve(&memory, count, sizeof(int));
    run->parent = ad_tape_current();
    run->differentiated = run->parent || ad_record_makes_unrecorded_ids();
    run->spec.name = memcpy(memory, spec->name, name_bytes);
    if (user)
        run->spec.user = memcpy(user, spec->user, spec->user_bytes);
    for (size_t i = 0; i < n; i++)
        run->initial[i] = scalars[i];
    for (size_t v = 0; v < count; v++) {
        const ad_view flat = ad_view_flat_part(views[v]);
        run->views[v] = ad_view_hold(&flat);
        run->tangents[v] = views[v]->spec.tangents;
    }
    run->pool = (ad_state_pool){.n = n, .count = count, .prototypes = run->views};
    run->captured = (ad_captured_views){.name = run->spec.name,
                                        .count = count,
                                        .state = run->views,
                                        .lent = run->lent,
                                        .uses = run->uses};
    *result = run;
    return AD_OK;
}

ad_status ad_run_make_adjoints(ad_run *run)
{
    for (size_t k = 0; k < 2 * run->count; k++) {
        const ad_view *view = &run->views[k / 2];
        ad_view *adjoint = &run->adjoints[k];
        if (!view->spec.adjoint || adjoint->buffer)
            continue;
        if (k % 2 == 0 && ad_view_fills_buffer(view)) {
            const ad_view own = ad_view_adjoint_part(view);
            *adjoint = ad_view_hold(&own);
            continue;
        }
        AD_TRY(ad_view_temporary_like(view, view->spec.space, adjoint));
        /* Claimed like the user's adjoint (view/state/sweep.c), so that a step's sweep goes on from
         * what it holds. */
        atomic_store(&adjoint->buffer->claimed, true);
    }
    return AD_OK;
}

void ad_run_drop_adjoints(ad_run *run)
{
    for (size_t k = 0; k < 2 * run->count; k++)
        ad_view_drop(&run->adjoints[k]);
}

int64_t ad_run_count_repeats(const ad_run *run, size_t depth)
{
    int64_t end = run->steps - (run->from != NULL), count = end;
    while (depth-- > 0) {
        const int64_t begin = run->pool.stack.items[depth]->position;
        count = ad_count_add(
            count, ad_schedule_advances(end - begin, run->pool.snapshots - (int64_t)depth));
        end = begin;
    }
    return count;
}

ad_status ad_run_advance_to(ad_run *run, ad_state_copy **state, int64_t position)
{
    ad_state_pool *pool = &run->pool;
    while ((*state)->position < position) {
        const int64_t begin = (*state)->position;
        const int64_t left = pool->snapshots - (int64_t)pool->stack.count;
        const int64_t end = begin + ad_schedule_split(position + 1 - begin, left + 1);
        while ((*state)->position < end) {
            AD_TRY(ad_run_advance(run, state));
            if ((*state)->position == run->steps)
                return AD_OK;
        }
        if (end < position)
            AD_TRY(ad_snapshot_push(pool, *state));
    }
    return AD_OK;
}
