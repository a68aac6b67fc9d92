#include "library/checkpoint/state_pool.h"

#include "base/error.h"
#include "view/state/copy.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Two to step between, one to check a step against, two adjoints, and the final state. */
    WORKING_COPIES = 6,
    HEAP_OVERHEAD = 64 /* of a block, with its alignment */
};

static size_t view_bytes(const ad_view *view)
{
    return (size_t)ad_view_size(view) * ad_type_size(view->spec.type);
}

static size_t header_bytes(const ad_store *store)
{
    return sizeof(ad_state) + (store->n + 1) * sizeof(double) + store->count * sizeof(ad_view);
}

static size_t state_bytes(const ad_store *store)
{
    size_t bytes = header_bytes(store) + HEAP_OVERHEAD + 2 * sizeof(ad_state *);
    for (size_t v = 0; v < store->count; v++) {
        const size_t more = view_bytes(&store->models[v]) + sizeof(ad_buffer) + HEAP_OVERHEAD;
        bytes = AD_MIN(bytes + more, SIZE_MAX / 16);
    }
    return bytes;
}

static int64_t snapshots_within(ad_budget budget, size_t each, size_t others)
{
    if (!budget.bytes)
        return AD_MIN(budget.snapshots, AD_MAX_STEPS);
    const int64_t fitting = (int64_t)AD_MIN(budget.bytes / each, AD_MAX_STEPS) - (int64_t)others;
    return budget.snapshots ? AD_MIN(budget.snapshots, fitting) : fitting;
}

ad_status ad_store_plan(ad_store *store, const ad_checkpoint_spec *spec)
{
    const size_t each = state_bytes(store);
    const int64_t near = snapshots_within(spec->budget, each, WORKING_COPIES);
    const int64_t far = snapshots_within(spec->spill, each, 0);
    if (spec->spill.bytes && !far)
        return ad_fail(AD_ERROR_LIMIT,
                       "the %zu bytes that \"%.100s\" may spill hold no snapshot; give at least "
                       "%zu bytes, or 0",
                       spec->spill.bytes, spec->name, each);
    if (near < !far)
        return ad_fail(AD_ERROR_LIMIT,
                       "the budget of \"%.100s\", %zu bytes, is too small; give at least %zu "
                       "bytes, and %zu for each further snapshot%s",
                       spec->name, spec->budget.bytes, (WORKING_COPIES + !far) * each, each,
                       spec->budget.bytes ? "" : "; or give at least 1 snapshot");
    /* The state before the last step is never a snapshot, unless it is the first. */
    store->snapshots = AD_MIN(near + far, AD_MAX(spec->steps - 1, 1));
    store->spills = AD_MAX(store->snapshots - near, 0);
    return AD_OK;
}

static ad_state *state_new(const ad_store *store, bool spilled)
{
    ad_state *state = ad_array_new(1, header_bytes(store));
    if (!state)
        return NULL;
    state->scalars = (double *)(state + 1);
    void *rest = state->scalars + store->n + 1;
    state->views = spilled ? NULL : rest;
    state->spilled = spilled ? rest : NULL;
    return state;
}

static void state_free(const ad_store *store, ad_state *state)
{
    for (size_t v = 0; v < store->count; v++) {
        const ad_view *model = &store->models[v];
        if (state->views)
            ad_view_drop(&state->views[v]);
        else if (state->spilled[v])
            ad_memory_of(model->spec.space)->release_pinned(state->spilled[v], view_bytes(model));
    }
    free(state);
}

static ad_status make_view(const ad_view *model, ad_view *made)
{
    ad_view_spec spec = model->spec;
    spec.stable = false;
    return ad_view_temporary(&spec, made);
}

ad_status ad_store_take(ad_store *store, ad_state **result)
{
    ad_state *state = *result = store->spare;
    if (state) {
        store->spare = state->next_spare;
        return AD_OK;
    }
    if (!(state = *result = state_new(store, false)))
        return ad_fail_memory();
    state->next_made = store->made;
    store->made = state;
    for (size_t v = 0; v < store->count; v++)
        AD_TRY(make_view(&store->models[v], &state->views[v]));
    return AD_OK;
}

void ad_store_give(ad_store *store, ad_state *state)
{
    if (!state || state->stacked)
        return;
    ad_state **spare = state->views ? &store->spare : &store->spare_spilled;
    state->next_spare = *spare;
    *spare = state;
}

/* From a working copy to a spilled snapshot, or `back`. */
static ad_status transfer(const ad_store *store, ad_state *to, const ad_state *from, bool back)
{
    to->position = from->position;
    memcpy(to->scalars, from->scalars, (store->n + 1) * sizeof *to->scalars);
    for (size_t v = 0; v < store->count; v++) {
        const ad_memory *memory = ad_memory_of(store->models[v].spec.space);
        const size_t bytes = view_bytes(&store->models[v]);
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

ad_status ad_store_push(ad_store *store, ad_state *state)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!ad_vector_reserve(&store->stack, store->stack.count + 1))
        return ad_fail_memory();
    ad_state *snapshot = state;
    if ((int64_t)store->stack.count < store->spills) {
        if ((snapshot = store->spare_spilled))
            store->spare_spilled = snapshot->next_spare;
        else if (!(snapshot = state_new(store, true)))
            return ad_fail_memory();
    }
    snapshot->stacked = true;
    store->stack.items[store->stack.count++] = snapshot;
    return snapshot == state ? AD_OK : transfer(store, snapshot, state, false);
}

ad_status ad_store_top(ad_store *store, ad_state **state)
{
    const ad_state *top = *state = store->stack.items[store->stack.count - 1];
    if (top->views)
        return AD_OK;
    AD_TRY(ad_store_take(store, state));
    return transfer(store, *state, top, true);
}

void ad_store_pop(ad_store *store, const ad_state *in_use)
{
    ad_state *top = store->stack.items[--store->stack.count];
    top->stacked = false;
    if (top != in_use)
        ad_store_give(store, top);
}

void ad_store_trim(ad_store *store, size_t kept)
{
    while (store->stack.count > kept)
        ad_store_pop(store, NULL);
    store->spare = NULL;
    for (ad_state *state, **link = &store->made; (state = *link);) {
        if (state->stacked) {
            link = &state->next_made;
            continue;
        }
        *link = state->next_made;
        state_free(store, state);
    }
    for (ad_state *state; (state = store->spare_spilled); state_free(store, state))
        store->spare_spilled = state->next_spare;
    if (kept)
        return;
    free(store->stack.items);
    store->stack.items = NULL;
    store->stack.capacity = 0;
}
