/* Gather, scatter and scatter-add. */
#include "twin.h"

EXECUTOR_SUITE(array_gather)

#define INTS(...) ((int32_t[]){__VA_ARGS__})

typedef enum movement {
    GATHER,
    SCATTER,
    SCATTER_ADD,
    MOVEMENTS
} movement;

static ad_status move(movement kind, ad_view *destination, ad_view *source, ad_view *indices,
                      int axis)
{
    return (kind == GATHER    ? ad_view_gather
            : kind == SCATTER ? ad_view_scatter
                              : ad_view_scatter_add)(destination, source, indices, axis, NULL);
}

/* `spec` is that of the view with an element for each index. The other has a prime extent
 * along the axis: larger for a scatter, so that no index repeats, else smaller. */
static void check_move(movement kind, int layout, ad_view_spec spec, int axis, bool shared)
{
    ad_view_spec other = spec, index_spec = spec;
    other.extents[axis] = kind == SCATTER ? 101 : 3;
    twin direct = new_twin(NULL, layout, spec), indexed = new_twin(NULL, (2 * layout) % 3, other);
    const lines near = lines_of(direct.view, axis), far = lines_of(indexed.view, axis);
    int64_t *targets = zeroed(direct.size + near.length, sizeof *targets);
    for (size_t line = 0; line < (shared ? 1 : near.count); line++)
        for (size_t i = 0; i < near.length; i++)
            targets[shared ? i : line_element(near, line, i)] =
                (int64_t)((7 * i + line) % far.length);
    if (shared)
        index_spec = (ad_view_spec){AD_SHAPE(spec.extents[axis]), .space = spec.space};
    index_spec.type = AD_INT64;
    ad_view *indices = laid_out(targets, layout, index_spec);

    twin *to = kind == GATHER ? &direct : &indexed, *from = kind == GATHER ? &indexed : &direct;
    ad_tape *tape = begin_twins(TWINS(to, from));
    OK(move(kind, to->view, from->view, indices, axis));
    for (size_t line = 0; line < near.count; line++)
        for (size_t i = 0; i < near.length; i++) {
            const size_t at = line_element(near, line, i);
            ad_real *target =
                &indexed.at[line_element(far, line, (size_t)targets[shared ? i : at])];
            if (kind == GATHER)
                direct.at[at] = *target;
            else
                *target = kind == SCATTER ? direct.at[at] : ad_add(*target, direct.at[at]);
        }
    check_twins(tape, TWINS(to, from));
    release_fixtures();
}

EXECUTOR_TEST(array_gather, whole_rows_move_as_on_the_scalar_tape)
{
    for (movement kind = 0; kind < MOVEMENTS; kind++)
        check_move(kind, AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(90, 35), .space = space}, 0,
                   true);
}

TEST(array_gather, movements_take_any_shape_axis_layout_and_type)
{
    ad_view_spec shapes[] = {{AD_SHAPE(1)},          {AD_SHAPE(0)},
                             {AD_SHAPE(70)},         {AD_SHAPE(3, 0, 2)},
                             {AD_SHAPE(4, 1, 9, 2)}, {AD_SHAPE(2, 1, 2, 1, 2, 2, 1, 2)}};
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (int axis = 0; axis < shapes[s].rank; axis++)
            for (movement kind = 0; kind < MOVEMENTS; kind++)
                for (int way = 0; way < 2 * LAYOUTS; way++) {
                    shapes[s].type = s == 4 && way < LAYOUTS ? AD_FLOAT32 : AD_FLOAT64;
                    check_move(kind, way % LAYOUTS, shapes[s], axis, way % 2);
                }
}

TEST(array_gather, a_view_may_be_permuted_in_place)
{
    const double values[MOVEMENTS][3] = {{3, 1, 2}, {2, 3, 1}, {3, 5, 4}};
    const double slopes[MOVEMENTS][3] = {{10, 100, 1}, {100, 1, 10}, {101, 11, 110}};
    for (movement kind = 0; kind < MOVEMENTS; kind++) {
        ad_view *x = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3), .adjoint = true);
        ad_view *indices = VIEW(INTS(2, 0, 1), AD_SHAPE(3), .type = AD_INT32);
        ad_tape *tape = begun_tape();
        OK(move(kind, x, x, indices, 0));
        OK(ad_view_fill(indices, 0)); /* the sweep must use the old ones */
        const ad_real loss = weighted(x, DOUBLES(1, 10, 100));
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_NEAR(values_of(x), values[kind], 3, 0);
        ALL_NEAR(adjoints_of(x), slopes[kind], 3, 0);
    }
}

TEST(array_gather, a_permutation_may_be_composed_with_itself)
{
    ad_view *p = VIEW(INTS(1, 2, 3, 0), AD_SHAPE(4), .type = AD_INT32);
    OK(ad_view_gather(p, p, p, 0, NULL));
    cr_expect_arr_eq(values_of(p), INTS(2, 3, 0, 1), 4 * sizeof(int32_t));
}

EXECUTOR_TEST(array_gather, an_index_out_of_range_fails_and_stays_within_the_views)
{
    for (movement kind = 0; kind < MOVEMENTS; kind++)
        for (int64_t bad = -1; bad <= 2; bad += 3) {
            ad_view *whole = VIEW(counting(8), AD_SHAPE(4, 2), .space = space);
            ad_view *source = VIEW(filled(4, -1), AD_SHAPE(2, 2), .space = space);
            ad_view *indices =
                VIEW(((int64_t[]){0, bad}), AD_SHAPE(2), .type = AD_INT64, .space = space);
            FAILS(move(kind, PART(whole, AD_SLICE(1, 3), AD_ALL), source, indices, 0),
                  AD_ERROR_ARGUMENT, "out of range");
            const double *after = values_of(whole);
            ALL_SAME(after, 0, 1);
            ALL_SAME(after + 6, 6, 7);
        }
}

TEST(array_gather, a_scatter_refuses_a_repeated_index)
{
    ad_view *indices = VIEW(INTS(1, 0, 1), AD_SHAPE(3), .type = AD_INT32);
    FAILS(
        ad_view_scatter(VIEW(NULL, AD_SHAPE(2)), VIEW(counting(3), AD_SHAPE(3)), indices, 0, NULL),
        AD_ERROR_ARGUMENT, "assign");
}

TEST(array_gather, on_one_thread_a_scatter_add_keeps_the_order_of_its_items)
{
    enum {
        N = 200000
    };
    const double *values = uniform(N, -1, 1);
    double want = 0;
    for (size_t i = 0; i < N; i++)
        want += values[i];
    ad_view *sum = VIEW(NULL, AD_SHAPE(1));
    OK(ad_view_scatter_add(sum, VIEW(values, AD_SHAPE(N)),
                           VIEW(NULL, AD_SHAPE(N), .type = AD_INT32), 0,
                           &(ad_loop_options){.threads = 1}));
    ALL_SAME(values_of(sum), want);
}
