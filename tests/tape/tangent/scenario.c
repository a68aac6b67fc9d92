/* Runs a scenario with and without tangents, and compares the two: see scenario.h. */
#include "scenario.h"

enum {
    K = 2,
    INPUTS = 2 * CELLS + 1 /* a, b, then s */
};

ad_view *like(ad_view *model)
{
    ad_view *mirror;
    OK(ad_view_mirror(model, ad_view_describe(model)->space, &mirror));
    return keep_view(mirror);
}

ad_view *plane_of(ad_view *view, int plane)
{
    ad_view *part;
    OK(ad_view_plane(view, plane, &part));
    return keep_view(part);
}

static void cubic_term(const ad_real *index, ad_real *terms, void *view)
{
    const size_t rank = (size_t)ad_view_describe(view)->rank;
    const ad_real weight = ad_add(ad_add(1, index[0]), ad_mul(0.3, index[rank - 1]));
    terms[0] = ad_powi(ad_add(ad_load_at(view, index, rank), ad_mul(0.1, weight)), 3);
}

ad_real cubic(ad_view *view)
{
    const ad_view_spec *spec = ad_view_describe(view);
    ad_real sum;
    OK(ad_parallel_reduce((ad_range[]){{0, spec->extents[0]}, {0, spec->extents[1]}},
                          (size_t)spec->rank, cubic_term, view, AD_REDUCTIONS(AD_SUM), NULL, &sum));
    return sum;
}

static void sweep(ad_tape *tape, ad_real y, ad_view *a, ad_view *b, ad_real s, double *slopes)
{
    OK(ad_grad(tape, y, &s, 1, &slopes[INPUTS - 1]));
    OK(read_view_adjoint(a, slopes));
    OK(read_view_adjoint(b, slopes + CELLS));
}

/* At the point moved by step * direction. */
static double gradient(scenario work, ad_space space, const double *point, double step,
                       const double *direction, double *slopes)
{
    double x[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        x[i] = point[i] + step * direction[i];
    ad_view *a = VIEW(x, AD_SHAPE(SIDE, SIDE), .space = space, .adjoint = true);
    ad_view *b = VIEW(x + CELLS, AD_SHAPE(SIDE, SIDE), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(x[INPUTS - 1]), y = work(a, b, s);
    OK(ad_tape_end(tape));
    sweep(tape, y, a, b, s, slopes);
    return ad_peek(y);
}

static void check_all(const double *got, const double *want, double tolerance)
{
    double largest = 0;
    for (int i = 0; i < INPUTS; i++)
        largest = fmax(largest, fabs(want[i]));
    cr_assert_gt(largest, 0);
    for (int i = 0; i < INPUTS; i++)
        cr_assert_leq(fabs(got[i] - want[i]), tolerance * largest, "entry %d is %.17g, not %.17g",
                      i, got[i], want[i]);
}

static void check_layout(scenario work, ad_space space, int layout)
{
    double *point = uniform(INPUTS, 0.2, 1);
    const double *directions[K] = {uniform(INPUTS, -1, 1), uniform(INPUTS + 7, -2, 1) + 7};
    for (int i = 0; i < CELLS; i += SIDE + 1)
        point[i] += SIDE;
    ad_view *views[2];
    for (size_t v = 0; v < 2; v++) {
        views[v] = VIEW(point + v * CELLS, AD_SHAPE(SIDE, SIDE), .space = space, .adjoint = true,
                        .tangents = K, .tangent_layout = layout);
        for (int d = 0; d < K; d++)
            OK(write_view(plane_of(views[v], d + 1), directions[d] + v * CELLS));
    }
    ad_tape *tape = begun_tape();
    ad_real along[K], tangents[K];
    for (int d = 0; d < K; d++)
        along[d] = ad_input(directions[d][INPUTS - 1]);
    const ad_real s = ad_input(point[INPUTS - 1]);
    const ad_real y = work(views[0], views[1], ad_tangents_attach(s, along, K));
    OK(ad_tangents_read(y, tangents, K));
    OK(ad_tape_end(tape));

    double slopes[INPUTS], got[INPUTS], above[INPUTS], below[INPUTS];
    NEAR(ad_peek(y), gradient(work, space, point, 0, point, slopes), 1e-13);
    sweep(tape, y, views[0], views[1], s, got);
    check_all(got, slopes, 1e-12);
    for (int d = 0; d < K; d++) {
        const double step = 1e-5;
        double tangent = 0;
        gradient(work, space, point, step, directions[d], above);
        gradient(work, space, point, -step, directions[d], below);
        for (int i = 0; i < INPUTS; i++) {
            tangent += slopes[i] * directions[d][i];
            above[i] = (above[i] - below[i]) / (2 * step);
        }
        NEAR(ad_peek(tangents[d]), tangent, 1e-11);
        sweep(tape, tangents[d], views[0], views[1], s, got);
        check_all(got, above, 1e-7);
        /* The slopes for the direction are the gradient again. */
        sweep(tape, tangents[d], plane_of(views[0], d + 1), plane_of(views[1], d + 1), along[d],
              got);
        check_all(got, slopes, 1e-11);
    }
}

void check_scenario(scenario work, ad_space space)
{
    check_layout(work, space, AD_TANGENTS_IN_PLANES);
    check_layout(work, space, AD_TANGENTS_TOGETHER);
}
