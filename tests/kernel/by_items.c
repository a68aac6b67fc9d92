#include "by_items.h"

enum {
    LONG_ROW = 2,
    LONG_ROW_LENGTH = 37,
    ACTIVE_VIEWS = 5
};

static ad_view *integers_of(const int64_t *values, int64_t count, ad_type type, ad_space space)
{
    int32_t *narrow = zeroed((size_t)count, sizeof *narrow);
    for (int64_t k = 0; k < count; k++)
        narrow[k] = (int32_t)values[k];
    return VIEW(type == AD_INT32 ? (const void *)narrow : values, AD_SHAPE(count), .space = space,
                .type = type);
}

scene new_scene(ad_space space, int64_t rows, int64_t columns, ad_type integers)
{
    int64_t *starts = zeroed((size_t)rows + 1, sizeof *starts);
    for (int64_t i = 0; i < rows; i++)
        starts[i + 1] = starts[i] + (i == LONG_ROW ? LONG_ROW_LENGTH : i % 5);
    const int64_t count = starts[rows];
    int64_t *indices = zeroed((size_t)count, sizeof *indices);
    for (int64_t k = 0; k < count; k++)
        indices[k] = k * k % columns;
    const size_t size = (size_t)(rows * columns);
    return (scene){
        .x = VIEW(uniform((size_t)columns, 0.5, 1), AD_SHAPE(columns), .space = space,
                  .adjoint = true),
        .y = VIEW(uniform((size_t)rows, -1, 1), AD_SHAPE(rows), .space = space, .adjoint = true),
        .a = VIEW(uniform(size, -0.9, 1), AD_SHAPE(rows, columns), .space = space, .adjoint = true),
        .b =
            VIEW(uniform(size, 0.1, 0.9), AD_SHAPE(rows, columns), .space = space, .adjoint = true),
        .starts = integers_of(starts, rows + 1, integers, space),
        .indices = integers_of(indices, count, integers, space),
        .entries =
            VIEW(uniform((size_t)count, -1, 2), AD_SHAPE(count), .space = space, .adjoint = true),
        .rows = rows,
        .columns = columns,
        .s = ad_const(0.7)};
}

ad_real load_if_needed(const scene *o, ad_view *vector, ad_real index)
{
    if (!o->in_order)
        return ad_load(vector, index);
    const int64_t last = ad_view_describe(vector)->extents[0] - 1;
    const ad_real nearest = ad_fmin(ad_fmax(index, 0), last);
    return ad_select(ad_eq(nearest, index), ad_load(vector, nearest), 0);
}

typedef struct call {
    item_function body;
    scene *scene;
} call;

static void as_body(const ad_real *index, ad_real *terms, void *user)
{
    const call *c = user;
    scene own = *c->scene;
    own.i = index[0];
    terms[0] = c->body(&own);
}

ad_status run_items(item_function body, scene *o, ad_real *sum)
{
    return ad_parallel_reduce(AD_BOX({0, o->rows}), as_body, &(call){body, o},
                              AD_REDUCTIONS(AD_SUM), NULL, sum);
}

static ad_status run_in_order(item_function body, scene *o, ad_real *sum)
{
    *sum = ad_const(0);
    o->in_order = true;
    for (int64_t i = 0; i < o->rows; i++) {
        ad_real term;
        const ad_real index = ad_const((double)i);
        as_body(&index, &term, &(call){body, o});
        *sum = ad_add(*sum, term);
    }
    return AD_OK;
}

/* All the numbers that a run leaves. */
typedef struct outcome {
    double sum, slope;
    double *values[ACTIVE_VIEWS], *adjoints[ACTIVE_VIEWS];
    size_t sizes[ACTIVE_VIEWS];
} outcome;

static outcome outcome_of(ad_status (*run)(item_function, scene *, ad_real *), item_function body,
                          scene o)
{
    ad_view *const views[ACTIVE_VIEWS] = {o.x, o.y, o.a, o.b, o.entries};
    outcome result;
    ad_tape *tape = begun_tape();
    o.s = ad_input(0.7);
    ad_real loss;
    OK(run(body, &o, &loss));
    result.sum = ad_value(loss);
    for (int v = 0; v < ACTIVE_VIEWS; v++) {
        const ad_view_spec *spec = ad_view_describe(views[v]);
        result.sizes[v] = (size_t)(spec->extents[0] * (spec->rank == 2 ? spec->extents[1] : 1));
        loss = ad_add(loss, sum_by_weights(views[v], uniform(result.sizes[v], 1, 2 + v)));
    }
    OK(ad_tape_end(tape));
    result.slope = slope(tape, loss, o.s);
    for (int v = 0; v < ACTIVE_VIEWS; v++) {
        result.values[v] = values_of(views[v]);
        result.adjoints[v] = adjoints_of(views[v]);
    }
    return result;
}

static void compare(outcome got, outcome want)
{
    const double tolerance = 1e-9; /* sums in another order may cancel */
    NEAR(got.sum, want.sum, tolerance);
    NEAR(got.slope, want.slope, tolerance);
    for (int v = 0; v < ACTIVE_VIEWS; v++) {
        ALL_NEAR(got.values[v], want.values[v], got.sizes[v], tolerance);
        ALL_NEAR(got.adjoints[v], want.adjoints[v], got.sizes[v], tolerance);
    }
}

void agrees_with_items(item_function body, ad_space space, int64_t rows, int64_t columns)
{
    const outcome want =
        outcome_of(run_in_order, body, new_scene(AD_HOST, rows, columns, AD_INT32));
    compare(outcome_of(run_items, body, new_scene(space, rows, columns, AD_INT32)), want);
    compare(outcome_of(run_items, body, new_scene(space, rows, columns, AD_INT64)), want);
}

void agrees_with_loop(item_function body, item_function other, ad_space space, int64_t rows,
                      int64_t columns)
{
    compare(outcome_of(run_items, body, new_scene(space, rows, columns, AD_INT32)),
            outcome_of(run_items, other, new_scene(space, rows, columns, AD_INT32)));
}
