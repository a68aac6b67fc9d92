/* view/spmv. A C loop has one length for all items, so the natural form pads every row to the
 * longest. With ad_for, each row takes its own length. */
#include "view/adtape.h"

#include <stdlib.h>

/* In the form by entries, each entry's row takes the place of the rows' starts. */
enum {
    SPMV_ROWS = SPMV_STARTS
};

static bool open_views(view_state *state)
{
    const bench_array *entries = &state->problem->inputs[0];
    const int64_t rows = state->problem->tables[SPMV_VECTOR].columns;
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(entries->columns), .adjoint = true}, 0) &&
           view_open(state, (ad_view_spec){AD_SHAPE(rows), .adjoint = true}, NULL,
                     &state->scratch[0]) &&
           view_open_table(state, SPMV_COLUMNS) && view_open_table(state, SPMV_VECTOR);
}

static ad_real product(const view_state *state, ad_real entry)
{
    const ad_real column = ad_load(state->tables[SPMV_COLUMNS], entry);
    return ad_mul(ad_load(state->inputs[0], entry), ad_load(state->tables[SPMV_VECTOR], column));
}

static bool open_padded(view_state *state)
{
    const bench_array *starts = &state->problem->tables[SPMV_STARTS];
    for (int64_t row = 0; row + 1 < starts->columns; row++) {
        const int64_t length = (int64_t)(starts->data[row + 1] - starts->data[row]);
        state->longest = length > state->longest ? length : state->longest;
    }
    return open_views(state) && view_open_table(state, SPMV_STARTS);
}

static void multiply_row(const ad_real *index, void *user)
{
    const view_state *state = user;
    const ad_real begin = ad_load(state->tables[SPMV_STARTS], index[0]);
    const ad_real end = ad_load(state->tables[SPMV_STARTS], ad_add(index[0], 1));
    ad_real total = AD_REAL(0);
    for (int64_t k = 0; k < state->longest; k++) {
        const ad_real entry = ad_add(begin, k);
        total = ad_add(total, ad_select(ad_lt(entry, end), product(state, entry), 0));
    }
    ad_store(state->scratch[0], index[0], total);
}

static ad_status padded(view_state *state, ad_real *value)
{
    const int64_t rows = state->problem->tables[SPMV_VECTOR].columns;
    ad_parallel_for(AD_BOX({0, rows}), multiply_row, state, NULL);
    return ad_view_dot(state->scratch[0], state->scratch[0], value);
}

const view_form spmv_padded = {
    .tool = VIEW_FORM_TOOL(.name = "adtape-natural"), .open = open_padded, .compute = padded};

static bool open_rows(view_state *state)
{
    return open_views(state) && view_open_table(state, SPMV_STARTS);
}

static void add_product(ad_real entry, ad_real *total, void *state)
{
    *total = ad_add(*total, product(state, entry));
}

static void multiply_own_row(const ad_real *index, void *user)
{
    const view_state *state = user;
    const ad_real begin = ad_load(state->tables[SPMV_STARTS], index[0]);
    const ad_real end = ad_load(state->tables[SPMV_STARTS], ad_add(index[0], 1));
    ad_real total = AD_REAL(0);
    ad_for(begin, end, &total, 1, add_product, user);
    ad_store(state->scratch[0], index[0], total);
}

static ad_status by_rows(view_state *state, ad_real *value)
{
    const int64_t rows = state->problem->tables[SPMV_VECTOR].columns;
    ad_parallel_for(AD_BOX({0, rows}), multiply_own_row, state, NULL);
    return ad_view_dot(state->scratch[0], state->scratch[0], value);
}

const view_form spmv_rows = {.tool = VIEW_FORM_TOOL(.name = "adtape", .form = "rows"),
                             .open = open_rows,
                             .compute = by_rows};

static bool open_entries(view_state *state)
{
    const bench_array *starts = &state->problem->tables[SPMV_STARTS];
    const int64_t entries = state->problem->inputs[0].columns;
    const bench_array rows = {1, entries, bench_allocate(entries, sizeof(double))};
#pragma omp parallel for
    for (int64_t row = 0; row < starts->columns - 1; row++) {
        for (int64_t k = (int64_t)starts->data[row]; k < (int64_t)starts->data[row + 1]; k++)
            rows.data[k] = (double)row;
    }
    const ad_view_spec spec = {AD_SHAPE(entries), .type = AD_INT32};
    const bool opened = view_open(state, spec, &rows, &state->tables[SPMV_ROWS]);
    free(rows.data);
    return opened && open_views(state);
}

static void add_entry(const ad_real *index, void *user)
{
    const view_state *state = user;
    const ad_real row = ad_load(state->tables[SPMV_ROWS], index[0]);
    ad_store_add(state->scratch[0], row, product(state, index[0]));
}

static ad_status by_entries(view_state *state, ad_real *value)
{
    ad_view_fill(state->scratch[0], 0);
    ad_parallel_for(AD_BOX({0, state->problem->inputs[0].columns}), add_entry, state, NULL);
    return ad_view_dot(state->scratch[0], state->scratch[0], value);
}

const view_form spmv_entries = {.tool = VIEW_FORM_TOOL(.name = "adtape", .form = "entries"),
                                .open = open_entries,
                                .compute = by_entries};
