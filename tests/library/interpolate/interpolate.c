/* Curves and surfaces, against tests/data/interpolation.tsv and against closed forms. */
#include "support/check.h"

#include <stdio.h>
#include <string.h>

EXECUTOR_SUITE(interpolate)

enum {
    MOST_INPUTS = 32
};

/* A row of the file, which make_interpolation.py describes. */
typedef struct reference {
    ad_interpolation method;
    size_t nx, ny, count;
    double inputs[MOST_INPUTS], value, gradient[MOST_INPUTS], product[MOST_INPUTS];
} reference;

static void read_numbers(char **text, double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *start = *text;
        numbers[i] = strtod(start, text);
        cr_assert(*text != start);
    }
}

enum {
    REFERENCES = 28
};

static const reference *references(void)
{
    reference *all = zeroed(REFERENCES, sizeof *all);
    FILE *file = fopen("tests/data/interpolation.tsv", "r");
    cr_assert_not_null(file);
    for (reference *r = all; r < all + REFERENCES; r++) {
        char line[4096], *text = fgets(line, sizeof line, file);
        cr_assert_not_null(text);
        double head[3];
        read_numbers(&text, head, COUNT(head));
        *r = (reference){.method = head[0] != 0 ? AD_CUBIC_SPLINE : AD_LINEAR,
                         .nx = (size_t)head[1],
                         .ny = (size_t)head[2]};
        r->count = 2 + r->nx + r->ny + r->nx * (r->ny ? r->ny : 1);
        read_numbers(&text, r->inputs, r->count);
        read_numbers(&text, &r->value, 1);
        read_numbers(&text, r->gradient, r->count);
        read_numbers(&text, r->product, r->count);
    }
    fclose(file);
    return all;
}

static ad_real interpolated(const reference *r, const ad_real *x)
{
    const ad_real *x_knots = x + 2, *y_knots = x_knots + r->nx, *values = y_knots + r->ny;
    ad_curve *curve = NULL;
    ad_surface *surface = NULL;
    OK(r->ny ? ad_surface_new(r->method, x_knots, r->nx, y_knots, r->ny, values, &surface)
             : ad_curve_new(r->method, x_knots, values, r->nx, &curve));
    const ad_real y = r->ny ? ad_surface_at(surface, x[0], x[1]) : ad_curve_at(curve, x[0]);
    ad_curve_free(curve);
    ad_surface_free(surface);
    return y;
}

/* The numbers are of order 1, and many cancel to 0, so the tolerance is absolute. */
static void check_close(const reference *r, const double *got, const double *want, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cr_assert(fabs(got[i] - want[i]) <= 1e-12 * (1 + fabs(want[i])),
                  "method %d, %zu by %zu, at %g: entry %zu is %.17g, not %.17g", r->method, r->nx,
                  r->ny, r->inputs[0], i, got[i], want[i]);
}

/* Records at another place, so that a replay must find other pieces. */
static ad_program *program_of(const reference *r)
{
    ad_tape *tape = begun_tape();
    ad_real x[MOST_INPUTS];
    double at[MOST_INPUTS];
    memcpy(at, r->inputs, sizeof at);
    at[0] = 0.7;
    at[1] = 1.1;
    OK(ad_inputs(x, at, r->count));
    const ad_real y = interpolated(r, x);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, r->count}), AD_SPANS({&y, 1}));
}

TEST(interpolate, the_tape_has_the_reference_values_and_two_orders_of_derivatives)
{
    const reference *all = references();
    for (const reference *r = all; r < all + REFERENCES; r++) {
        ad_real x[MOST_INPUTS], moving[MOST_INPUTS] = {0}, tangent;
        OK(ad_consts(x, r->inputs, r->count));
        check_close(r, DOUBLES(ad_value(interpolated(r, x))), &r->value, 1);

        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, r->inputs, r->count));
        for (size_t i = 0; i < r->count; i++)
            moving[i] = ad_tangents_attach(x[i], (ad_real[]){ad_const(cos((double)i))}, 1);
        const ad_real y = interpolated(r, moving);
        OK(ad_tangents_read(y, &tangent, 1));
        OK(ad_tape_end(tape));
        double got[MOST_INPUTS];
        check_close(r, DOUBLES(ad_value(y)), &r->value, 1);
        OK(ad_grad(tape, y, x, r->count, got));
        check_close(r, got, r->gradient, r->count);
        OK(ad_grad(tape, tangent, x, r->count, got));
        check_close(r, got, r->product, r->count);
    }
}

EXECUTOR_TEST(interpolate, a_batch_has_the_reference_values_and_gradients)
{
    const reference *all = references();
    for (const reference *r = all; r < all + REFERENCES; r++) {
        const replay got = replay_rows(program_of(r), space, r->inputs, 1, (int64_t)r->count, 1);
        OK(got.status);
        check_close(r, got.y, &r->value, 1);
        check_close(r, got.gradient, r->gradient, r->count);
    }
}

TEST(interpolate, a_program_has_the_reference_second_derivatives)
{
    const reference *all = references();
    for (const reference *r = all; r < all + REFERENCES; r++) {
        ad_program *hvp;
        ad_workspace *workspace;
        OK(ad_program_hvp(program_of(r), NULL, &hvp));
        OK(ad_workspace_new(keep_program(hvp), &workspace));
        double direction[MOST_INPUTS], y, gradient[MOST_INPUTS], product[MOST_INPUTS];
        for (size_t i = 0; i < r->count; i++)
            direction[i] = cos((double)i);
        OK(ad_workspace_eval(workspace, AD_ARGUMENTS(r->inputs, direction),
                             AD_RESULTS(&y, gradient, product)));
        ad_workspace_free(workspace);
        check_close(r, gradient, r->gradient, r->count);
        check_close(r, product, r->product, r->count);
    }
}

enum {
    KNOTS = 70, /* so many that programs and parallel loops search them */
    LINE_INPUTS = 1 + 2 * KNOTS
};

static ad_real line_by_curve(const ad_real *x)
{
    ad_curve *curve;
    OK(ad_curve_new(AD_LINEAR, x + 1, x + 1 + KNOTS, KNOTS, &curve));
    const ad_real y = ad_curve_at(curve, x[0]);
    ad_curve_free(curve);
    return y;
}

static ad_real line_by_one_call(const ad_real *x)
{
    return ad_interpolate(x[0], x + 1, x + 1 + KNOTS, KNOTS);
}

static void fill_line(double *row, double x)
{
    row[0] = x;
    for (int k = 0; k < KNOTS; k++) {
        row[1 + k] = k * k / 4.0;
        row[1 + KNOTS + k] = sin(k);
    }
}

EXECUTOR_TEST(interpolate, a_linear_curve_agrees_with_ad_interpolate_at_knots_and_beyond_the_ends)
{
    const double places[] = {-INFINITY, -1, 0, 0.1, 0.25, 4, 5, 69 * 69 / 4.0, 2000, INFINITY};
    double rows[COUNT(places)][LINE_INPUTS];
    for (size_t i = 0; i < COUNT(places); i++)
        fill_line(rows[i], places[i]);
    const int64_t items = COUNT(places);
    const replay got = replay_rows(compiled_at(line_by_curve, rows[3], LINE_INPUTS), space, *rows,
                                   items, LINE_INPUTS, 1);
    const replay searched = replay_rows(compiled_at(line_by_one_call, rows[3], LINE_INPUTS), space,
                                        *rows, items, LINE_INPUTS, 1);
    for (size_t i = 0; i < COUNT(places); i++) {
        ad_tape *tape = begun_tape();
        ad_real x[LINE_INPUTS];
        double want[LINE_INPUTS];
        OK(ad_inputs(x, rows[i], LINE_INPUTS));
        const ad_real y = line_by_one_call(x);
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, y, x, LINE_INPUTS, want));
        SAME(got.y[i], ad_value(y));
        SAME(searched.y[i], ad_value(y));
        ALL_NEAR(got.gradient + i * LINE_INPUTS, want, LINE_INPUTS, 1e-14);
        ALL_NEAR(searched.gradient + i * LINE_INPUTS, want, LINE_INPUTS, 1e-14);
    }
}

typedef struct line {
    ad_real points[LINE_INPUTS];
    ad_view *places;
} line;

static void sample_line(const ad_real *i, ad_real *terms, void *user)
{
    const line *l = user;
    terms[0] =
        ad_interpolate(ad_load(l->places, i[0]), l->points + 1, l->points + 1 + KNOTS, KNOTS);
}

EXECUTOR_TEST(interpolate, a_parallel_loop_searches_many_knots_as_the_tape_does)
{
    const double places[] = {-1, 0, 0.1, 4, 5, 900.5, 69 * 69 / 4.0, 2000};
    double row[LINE_INPUTS], got[LINE_INPUTS], want[LINE_INPUTS];
    fill_line(row, 0);
    line l = {.places = VIEW(places, AD_SHAPE(COUNT(places)), .space = space)};
    ad_tape *tape = begun_tape();
    OK(ad_inputs(l.points, row, LINE_INPUTS));
    ad_real by_loop, by_tape = ad_const(0);
    OK(ad_parallel_reduce(AD_BOX({0, COUNT(places)}), sample_line, &l, AD_REDUCTIONS(AD_SUM), NULL,
                          &by_loop));
    for (size_t i = 0; i < COUNT(places); i++)
        by_tape =
            ad_add(by_tape, ad_interpolate(places[i], l.points + 1, l.points + 1 + KNOTS, KNOTS));
    OK(ad_tape_end(tape));
    NEAR(ad_value(by_loop), ad_value(by_tape), 1e-14);
    OK(ad_grad(tape, by_loop, l.points, LINE_INPUTS, got));
    OK(ad_grad(tape, by_tape, l.points, LINE_INPUTS, want));
    ALL_NEAR(got, want, LINE_INPUTS, 1e-13);
}

static ad_real constant_knots_and_doubled_values(const ad_real *x)
{
    ad_real knots[KNOTS], values[KNOTS];
    for (int k = 0; k < KNOTS; k++) {
        knots[k] = ad_const(k);
        values[k] = ad_mul(ad_sqrt(x[1 + k]), 2);
    }
    return ad_interpolate(x[0], knots, values, KNOTS);
}

EXECUTOR_TEST(interpolate, values_that_are_not_read_have_no_effect_and_bad_knots_give_nan)
{
    double rows[2][LINE_INPUTS];
    for (int k = 0; k < LINE_INPUTS; k++)
        rows[0][k] = rows[1][k] = k == 1 || k == 4 || k == 5 ? 4 : k % 2 ? -1 : 0;
    rows[0][0] = 3.25;
    rows[1][0] = -1;
    replay got = replay_rows(compiled_at(constant_knots_and_doubled_values, *rows, LINE_INPUTS),
                             space, *rows, 2, LINE_INPUTS, 1);
    ALL_SAME(got.y, 4, 4);
    ALL_NEAR(got.gradient, ((double[LINE_INPUTS]){[4] = 0.375, [5] = 0.125}), LINE_INPUTS, 0);
    ALL_NEAR(got.gradient + LINE_INPUTS, ((double[LINE_INPUTS]){[1] = 0.5}), LINE_INPUTS, 0);

    fill_line(rows[0], 1);
    fill_line(rows[1], 1);
    rows[1][50] = rows[1][49];
    got = replay_rows(compiled_at(line_by_one_call, *rows, LINE_INPUTS), space, *rows, 2,
                      LINE_INPUTS, 1);
    ALL_SAME(got.y, sin(2), NAN);
}

/* The natural spline through (0, 0), (1, 1) and (2, 0) is 1.5 x - 0.5 x^3 on its first piece. */
static ad_curve *arch(ad_real height)
{
    ad_curve *curve;
    const ad_real knots[] = {ad_const(0), ad_const(1), ad_const(2)};
    OK(ad_curve_new(AD_CUBIC_SPLINE, knots, (ad_real[]){ad_const(0), height, ad_const(0)}, 3,
                    &curve));
    return curve;
}

TEST(interpolate, a_spline_has_its_inner_slope_at_each_end_and_none_beyond)
{
    const double cases[][3] = {{-INFINITY, 0, 0}, {-1e-9, 0, 0}, {0, 0, 1.5}, {0.5, 0.6875, 1.125},
                               {1, 1, 0},         {2, 0, -1.5},  {2.1, 0, 0}, {INFINITY, 0, 0}};
    ad_curve *curve = arch(ad_const(1));
    for (size_t c = 0; c < COUNT(cases); c++) {
        ad_tape *tape = begun_tape();
        const ad_real x = ad_input(cases[c][0]), y = ad_curve_at(curve, x);
        OK(ad_tape_end(tape));
        NEAR(ad_value(y), cases[c][1], 1e-15);
        NEAR(1 + slope(tape, y, x), 1 + cases[c][2], 1e-15);
    }
    SAME(ad_value(ad_curve_at(curve, NAN)), NAN);
    ad_curve_free(curve);
}

static void add_sample(ad_real turn, ad_real *sum, void *curve)
{
    *sum = ad_add(*sum, ad_curve_at(curve, ad_mul(turn, 0.5)));
}

static ad_real sampled_arch(const ad_real *x)
{
    ad_curve *curve = arch(x[0]);
    ad_real sum = ad_const(0);
    OK(ad_for(0, x[1], &sum, 1, add_sample, curve));
    ad_curve_free(curve);
    return sum;
}

static void add_sample_of_own_arch(ad_real turn, ad_real *sum, void *height)
{
    ad_curve *curve = arch(ad_mul(*(ad_real *)height, turn));
    add_sample(turn, sum, curve);
    ad_curve_free(curve);
}

static ad_real sampled_arches(const ad_real *x)
{
    ad_real sum = ad_const(0), height = x[0];
    OK(ad_for(0, x[1], &sum, 1, add_sample_of_own_arch, &height));
    return sum;
}

EXECUTOR_TEST(interpolate, the_body_of_a_loop_may_read_a_curve_or_make_one)
{
    const double rows[] = {2, 4, 3, 2};
    replay got = replay_rows(compiled_at(sampled_arch, rows, 2), space, rows, 2, 2, 1);
    ALL_NEAR(got.y, DOUBLES(2 * 2.375, 3 * 0.6875), 2, 1e-15);
    ALL_NEAR(got.gradient, DOUBLES(2.375, 0, 0.6875, 0), 4, 1e-15);
    got = replay_rows(compiled_at(sampled_arches, rows, 2), space, rows, 2, 2, 1);
    ALL_NEAR(got.y, DOUBLES(2 * 4.75, 3 * 0.6875), 2, 1e-15);
    ALL_NEAR(got.gradient, DOUBLES(4.75, 0, 0.6875, 0), 4, 1e-15);
}

typedef struct sampling {
    ad_curve *curve;
    ad_view *places;
} sampling;

static void sample_item(const ad_real *i, ad_real *terms, void *user)
{
    const sampling *s = user;
    terms[0] = ad_curve_at(s->curve, ad_load(s->places, i[0]));
}

EXECUTOR_TEST(interpolate, the_body_of_a_parallel_loop_may_read_a_curve)
{
    ad_view *places = VIEW(DOUBLES(0.5, 1.5, 7), AD_SHAPE(3), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_real height = ad_input(2);
    sampling s = {.curve = arch(height), .places = places};
    ad_real sum;
    OK(ad_parallel_reduce(AD_BOX({0, 3}), sample_item, &s, AD_REDUCTIONS(AD_SUM), NULL, &sum));
    ad_curve_free(s.curve);
    OK(ad_tape_end(tape));
    NEAR(ad_value(sum), 2.75, 1e-15);
    NEAR(slope(tape, sum, height), 1.375, 1e-15);
    ALL_NEAR(adjoints_of(places), DOUBLES(2.25, -2.25, 0), 3, 1e-15);
}

static uint64_t nodes_per_evaluation(size_t n)
{
    ad_tape *tape = begun_tape();
    ad_real *points = zeroed(n, sizeof *points);
    OK(ad_inputs(points, counting(n), n));
    ad_curve *curve;
    OK(ad_curve_new(AD_CUBIC_SPLINE, points, points, n, &curve));
    const ad_real x = ad_input(2.5);
    ad_curve_at(curve, x);
    const uint64_t before = tape_stats(tape, NULL).nodes;
    NEAR(ad_peek(ad_curve_at(curve, x)), 2.5, 1e-15);
    ad_curve_free(curve);
    OK(ad_tape_end(tape));
    return tape_stats(tape, NULL).nodes - before;
}

TEST(interpolate, an_evaluation_records_as_much_for_many_knots_as_for_few)
{
    cr_assert_eq(nodes_per_evaluation(5000), nodes_per_evaluation(5));
}

TEST(interpolate, bad_arguments_are_refused_and_kept_on_the_tape)
{
    const double bad[][3] = {
        {0, 2, 1}, {0, 1, 1}, {0, NAN, 2}, {0, 1, INFINITY}, {-INFINITY, 0, 1}};
    ad_real good[9], knots[3];
    OK(ad_consts(good, counting(9), 9));
    ad_curve *curve;
    ad_surface *surface;
    for (size_t b = 0; b < COUNT(bad); b++) {
        OK(ad_consts(knots, bad[b], 3));
        FAILS(ad_surface_new(AD_LINEAR, good, 3, knots, 3, good, &surface), AD_ERROR_ARGUMENT,
              "strictly increasing");
        cr_assert_null(surface);
        ad_tape *tape = begun_tape();
        OK(ad_inputs(knots, bad[b], 3));
        FAILS(ad_curve_new(AD_CUBIC_SPLINE, knots, good, 3, &curve), AD_ERROR_ARGUMENT,
              "strictly increasing");
        cr_assert_null(curve);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "strictly increasing");
    }
    FAILS(ad_curve_new(AD_LINEAR, good, good, 0, &curve), AD_ERROR_ARGUMENT, "at least one knot");
    FAILS(ad_curve_new(AD_LINEAR, NULL, good, 3, &curve), AD_ERROR_ARGUMENT, "at least one knot");
    FAILS(ad_curve_new(AD_LINEAR, good, NULL, 3, &curve), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_curve_new(AD_LINEAR, good, good, 3, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_curve_new((ad_interpolation)7, good, good, 3, &curve), AD_ERROR_ARGUMENT, "method");
    FAILS(ad_surface_new(AD_LINEAR, good, SIZE_MAX / 2, good, 4, good, &surface), AD_ERROR_LIMIT,
          "coarser");
    SAME(ad_peek(ad_curve_at(NULL, 1)), NAN);
    SAME(ad_peek(ad_surface_at(NULL, 1, 1)), NAN);
}

EXECUTOR_TEST(interpolate, an_item_with_bad_knots_is_flagged)
{
    const reference *all = references();
    for (const reference *r = all; r < all + REFERENCES; r++) {
        /* Item 0 is left as it is. The others spoil the last knot of the last axis. */
        const size_t last = 1 + r->nx + r->ny;
        const bool is_only_knot = (r->ny ? r->ny : r->nx) == 1;
        const double spoilt[] = {r->inputs[last], INFINITY, NAN,
                                 is_only_knot ? -INFINITY : r->inputs[last - 1]};
        double rows[COUNT(spoilt) * MOST_INPUTS];
        for (size_t i = 0; i < COUNT(spoilt); i++) {
            memcpy(rows + i * r->count, r->inputs, r->count * sizeof *rows);
            rows[i * r->count + last] = spoilt[i];
        }
        const replay got =
            replay_rows(program_of(r), space, rows, COUNT(spoilt), (int64_t)r->count, 1);
        cr_assert_eq(got.status, AD_ERROR_DIVERGED);
        for (size_t i = 0; i < COUNT(spoilt); i++)
            cr_assert_eq(got.item_status[i], i ? AD_ITEM_BAD_INDEX : AD_ITEM_OK);
    }
}
