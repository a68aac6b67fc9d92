/* Loops, branches and tables in the body of a parallel loop, where tangents must cross the
 * brackets. Each item is one of the cases' points, and is compared with the plain tape. */
#include "cases.h"

enum {
    DIRECTIONS = 2,
    VALUES = CASE_POINTS * CASE_INPUTS
};

static const double directions[DIRECTIONS][CASE_INPUTS] = {{1, 2, 3, 0}, {0, -1, 0.5, 0}};

typedef struct job {
    scalar_function function;
    ad_view *x, *y;
    bool loads_inside; /* the first tangents appear inside a region */
} job;

typedef struct row_to_load {
    ad_view *x;
    ad_real item;
    ad_table *table;
} row_to_load;

static void load_to_table(ad_real turn, ad_real *state, void *user)
{
    const row_to_load *row = user;
    (void)state;
    ad_table_set(row->table, turn, ad_load(row->x, row->item, turn));
}

static void run_case(const ad_real *index, void *user)
{
    const job *j = user;
    ad_real x[CASE_INPUTS];
    if (j->loads_inside) {
        ad_table *table;
        OK(ad_table_new(NULL, CASE_INPUTS, &table));
        ad_for(0, CASE_INPUTS, NULL, 0, load_to_table,
               &(row_to_load){.x = j->x, .item = index[0], .table = table});
        for (int i = 0; i < CASE_INPUTS; i++)
            x[i] = ad_table_get(table, i);
        ad_table_free(table);
    } else {
        for (int i = 0; i < CASE_INPUTS; i++)
            x[i] = ad_load(j->x, index[0], i);
    }
    ad_store(j->y, index[0], j->function(x));
}

static ad_view *plane_of(ad_view *view, int plane)
{
    ad_view *part;
    OK(ad_view_plane(view, plane, &part));
    return keep_view(part);
}

static void check_case(const control_case *c, bool loads_inside, ad_space space)
{
    job j = {.function = c->with_calls,
             .x = VIEW(NULL, AD_SHAPE(CASE_POINTS, CASE_INPUTS), .space = space, .adjoint = true,
                       .tangents = DIRECTIONS),
             .y = VIEW(NULL, AD_SHAPE(CASE_POINTS), .space = space, .adjoint = true,
                       .tangents = DIRECTIONS),
             .loads_inside = loads_inside};
    for (int plane = 0; plane <= DIRECTIONS; plane++) {
        double values[VALUES];
        for (int v = 0; v < VALUES; v++)
            values[v] =
                (plane ? directions[plane - 1] : case_points[v / CASE_INPUTS])[v % CASE_INPUTS];
        OK(ad_deep_copy(plane_of(j.x, plane),
                        VIEW(values, AD_SHAPE(CASE_POINTS, CASE_INPUTS), .space = space)));
    }
    ad_tape *tape = begun_tape();
    ad_real total;
    cr_assert_eq(ad_parallel_for(AD_BOX({0, CASE_POINTS}), run_case, &j, NULL), AD_OK, "%s: %s",
                 c->name, ad_last_error());
    OK(ad_view_sum(plane_of(j.y, DIRECTIONS), &total));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, total, NULL, 0, NULL));
    const double *products = adjoints_of(plane_of(j.x, 0));
    for (int d = 0; d < DIRECTIONS; d++) {
        const double *tangents = values_of(plane_of(j.y, d + 1));
        for (size_t p = 0; p < CASE_POINTS; p++) {
            double product[CASE_INPUTS];
            const double want =
                tangent_and_gradient(c->in_plain_c, case_points[p], directions[d], product);
            cr_assert(is_near(tangents[p], want, 1e-11), "%s: %g at point %zu, not %g", c->name,
                      tangents[p], p, want);
            if (d + 1 == DIRECTIONS)
                ALL_NEAR(products + p * CASE_INPUTS, product, CASE_INPUTS, 1e-10);
        }
    }
}

EXECUTOR_SUITE(control_in_loops)

EXECUTOR_TEST(control_in_loops, tangents_and_second_derivatives_are_those_of_the_tape)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        if (!c->draws)
            check_case(c, false, space);
}

EXECUTOR_TEST(control_in_loops, a_table_gets_tangents_that_first_appear_inside_a_region)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        if (!c->draws)
            check_case(c, true, space);
}
