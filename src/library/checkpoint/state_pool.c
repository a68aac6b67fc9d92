/* Turns a checkpointed loop's budgets into a number of snapshots, and makes, reuses and spills
 * copies of its state. See state_pool.h. */
#include "library/checkpoint/state_pool.h"

#include "base/error.h"
#include "view/state/copy.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* The copies that a sweep needs beside its snapshots: two to step between, one to check a step
     * against, two adjoints, and the final state. */
    WORKING_COPIES = 6,
    HEAP_OVERHEAD = 64 /* the bytes allowed for the header and alignment of each allocation */
};

/* The size of an ad_state_copy with its arrays, but without the memory of its views. */
static size_t header_bytes(const ad_state_pool *pool)
{
    return sizeof(ad_state_copy) + (pool->n + 1) * sizeof(double) + pool->count * sizeof(ad_view);
}

/* What one copy counts against a budget. It saturates, so that a few copies cannot overflow. */
static size_t state_bytes(const ad_state_pool *pool)
{
    size_t bytes = header_bytes(pool) + HEAP_OVERHEAD + 2 * sizeof(ad_state_copy *);
    for (size_t v = 0; v < pool->count; v++) {
        const size_t more = ad_view_bytes(&pool->prototypes[v]) + sizeof(ad_buffer) + HEAP_OVERHEAD;
        bytes = AD_MIN(bytes + more, SIZE_MAX / 16);
    }
    return bytes;
}

/* How many snapshots of `each` bytes the budget allows, beside this many other copies. It is
 * negative if even those do not fit. */
static int64_t snapshots_within(ad_budget budget, size_t each, size_t others)
{
    if (!budget.bytes)
        return AD_MIN(budget.snapshots, AD_MAX_STEPS);
    const int64_t fitting = (int64_t)AD_MIN(budget.bytes / each, AD_MAX_STEPS) - (int64_t)others;
    return budget.snapshots ? AD_MIN(budget.snapshots, fitting) : fitting;
}

ad_status ad_state_pool_plan(ad_state_pool *pool, const ad_checkpoint_spec *spec)
{
    const size_t each = state_bytes(pool);
    const int64_t resident = snapshots_within(spec->budget, each, WORKING_COPIES);
    const int64_t spilled = snapshots_within(spec->spill, each, 0);
    if (spec->spill.bytes && !spilled)
        return ad_fail(AD_ERROR_LIMIT,
                       "the %zu bytes that \"%.100s\" may spill hold no snapshot; give at least "
                       "%zu bytes, or 0",
                       spec->spill.bytes, spec->name, each);
    const int least_resident = spilled ? 0 : 1; /* the initial state needs a snapshot somewhere */
    if (resident < least_resident)
        return ad_fail(AD_ERROR_LIMIT,
                       "the budget of \"%.100s\", %zu bytes, is too small; give at least %zu "
                       "bytes, and %zu for each further snapshot%s",
                       spec->name, spec->budget.bytes,
                       (size_t)(WORKING_COPIES + least_resident) * each, each,
                       spec->budget.bytes ? "" : "; or give at least 1 snapshot");
    /* The state before the last step is never a snapshot, unless it is the first. */
    pool->snapshots = AD_MIN(resident + spilled, AD_MAX(spec->steps - 1, 1));
    pool->spills = AD_MAX(pool->snapshots - resident, 0);
    return AD_OK;
}

static ad_state_copy *state_new(const ad_state_pool *pool, bool spilled)
{
    ad_state_copy *state = ad_array_new(1, header_bytes(pool));
    if (!state)
        return NULL;
    state->scalars = (double *)(state + 1);
    void *rest = state->scalars + pool->n + 1;
    state->views = spilled ? NULL : rest;
    state->spilled = spilled ? rest : NULL;
    return state;
}

static void state_free(const ad_state_pool *pool, ad_state_copy *state)
{
    for (size_t v = 0; v < pool->count; v++) {
        const ad_view *prototype = &pool->prototypes[v];
        if (state->views)
            ad_view_drop(&state->views[v]);
        else if (state->spilled[v])
            ad_memory_of(prototype->spec.space)
                ->release_pinned(state->spilled[v], ad_view_bytes(prototype));
    }
    free(state);
}

static ad_status make_view(const ad_view *prototype, ad_view *made)
{
    ad_view_spec spec = prototype->spec;
    spec.stable = false;
    return ad_view_temporary(&spec, made);
}

ad_status ad_state_pool_take(ad_state_pool *pool, ad_state_copy **result)
{
    ad_state_copy *state = pool->spare;
    *result = state;
    if (state) {
        pool->spare = state->next_spare;
        return AD_OK;
    }
    state = state_new(pool, false);
    *result = state;
    if (!state)
        return ad_fail_memory();
    state->next_made = pool->made;
    pool->made = state;
    for (size_t v = 0; v < pool->count; v++)
        AD_TRY(make_view(&pool->prototypes[v], &state->views[v]));
    return AD_OK;
}

void ad_state_pool_give(ad_state_pool *pool, ad_state_copy *state)
{
    if (!state || state->stacked)
        return;
    ad_state_copy **spare = state->views ? &pool->spare : &pool->spare_spilled;
    state->next_spare = *spare;
    *spare = state;
}

/* Copies a working copy to a spilled snapshot, or with `back`, a spilled snapshot to a working
 * copy. */
static ad_status transfer(const ad_state_pool *pool, ad_state_copy *to, const ad_state_copy *from,
                          bool back)
{
    to->position = from->position;
    memcpy(to->scalars, from->scalars, (pool->n + 1) * sizeof *to->scalars);
    for (size_t v = 0; v < pool->count; v++) {
        const ad_memory *memory = ad_memory_of(pool->prototypes[v].spec.space);
        const size_t bytes = ad_view_bytes(&pool->prototypes[v]);
        if (!bytes)
            continue;
        if (back) {
            AD_TRY(memory->from_host(ad_view_address(&to->views[v]), from->spilled[v], bytes));
            continue;
        }
        if (!to->spilled[v])
            AD_TRY(memory->allocate_pinned(bytes, &to->spilled[v]));
        AD_TRY(memory->to_host(to->spilled[v], ad_view_address(&from->views[v]), bytes));
    }
    return AD_OK;
}

ad_status ad_snapshot_push(ad_state_pool *pool, ad_state_copy *state)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!ad_vector_reserve(&pool->stack, pool->stack.count + 1))
        return ad_fail_memory();
    ad_state_copy *snapshot = state;
    if ((int64_t)pool->stack.count < pool->spills) {
        snapshot = pool->spare_spilled ? pool->spare_spilled : state_new(pool, true);
        if (!snapshot)
            return ad_fail_memory();
        pool->spare_spilled = snapshot->next_spare;
    }
    snapshot->stacked = true;
    pool->stack.items[pool->stack.count++] = snapshot;
    return snapshot == state ? AD_OK : transfer(pool, snapshot, state, false);
}

ad_status ad_snapshot_top(ad_state_pool *pool, ad_state_copy **state)
{
    *state = pool->stack.items[pool->stack.count - 1];
    const ad_state_copy *top = *state;
    if (top->views)
        return AD_OK;
    AD_TRY(ad_state_pool_take(pool, state));
    return transfer(pool, *state, top, true);
}

void ad_snapshot_pop(ad_state_pool *pool, const ad_state_copy *in_use)
{
    ad_state_copy *top = pool->stack.items[--pool->stack.count];
    top->stacked = false;
    if (top != in_use)
        ad_state_pool_give(pool, top);
}

void ad_state_pool_trim(ad_state_pool *pool, size_t kept)
{
    while (pool->stack.count > kept)
        ad_snapshot_pop(pool, NULL);
    pool->spare = NULL;
    for (ad_state_copy **link = &pool->made; *link;) {
        ad_state_copy *state = *link;
        if (state->stacked) {
            link = &state->next_made;
            continue;
        }
        *link = state->next_made;
        state_free(pool, state);
    }
    while (pool->spare_spilled) {
        ad_state_copy *state = pool->spare_spilled;
        pool->spare_spilled = state->next_spare;
        state_free(pool, state);
    }
    if (kept)
        return;
    free(pool->stack.items);
    pool->stack.items = NULL;
    pool->stack.capacity = 0;
}
