/* Second derivatives of norms, roots and logsumexp, at 0 and in the tails. The expected values are
 * from series and closed forms, and are model-labelled. */
#include "derived.h"
#include "support/exported.h"
#include "tape/tangent/scenario.h"

#include <dlfcn.h>

EXECUTOR_SUITE(derive_roots)

#define FUNCTION(name, formula)                                                                    \
    static ad_real name(const ad_real *x)                                                          \
    {                                                                                              \
        return formula;                                                                            \
    }

static ad_real length(const ad_real *x)
{
    return ad_sqrt(ad_add(ad_mul(x[0], x[0]), ad_mul(x[1], x[1])));
}

FUNCTION(norm, ad_norm(x, 2))
FUNCTION(logsumexp, ad_logsumexp(x, 2))
FUNCTION(norm_squared, ad_powi(ad_norm(x, 2), 2))
FUNCTION(norm_cubed, ad_powi(ad_norm(x, 2), 3))
FUNCTION(spring, ad_mul(ad_mul(1.5, ad_hypot(x[0], x[1])), ad_hypot(x[0], x[1])))
FUNCTION(length_squared, ad_pow(length(x), 2))
FUNCTION(rotation, ad_cos(length(x)))
FUNCTION(size_squared, ad_mul(x[1], ad_powi(ad_fabs(x[0]), 2)))
FUNCTION(angle_squared, ad_powi(ad_acos(x[0]), 2))
FUNCTION(cosine_of_root, ad_cos(ad_sqrt(x[0])))
FUNCTION(unselected_norm, ad_select(ad_gt(x[0], 1), ad_exp(ad_norm(x, 2)), ad_mul(x[0], x[1])))
FUNCTION(level_in_the_norm, ad_sub(ad_exp(ad_norm(x, 2)), ad_norm(x, 2)))
FUNCTION(other_times_root, ad_mul(x[1], ad_sqrt(x[0])))

/* exp(-40), to which 1 + exp(-40) adds nothing. */
#define TAIL 4.248354255291589e-18

typedef struct curvature {
    const char *name;
    scalar_function function;
    double at[2], hessian[4];
} curvature;

#define CASE(function) #function, function

static const curvature curvatures[] = {
    {CASE(norm), {2, 1e-10}, {1.25e-21, -2.5e-11, -2.5e-11, 0.5}},
    {CASE(norm), {0, -2e200}, {5e-201, 0, 0, 0}},
    {CASE(logsumexp), {-39, 1}, {TAIL, -TAIL, -TAIL, TAIL}},
    {CASE(logsumexp), {3, 3}, {0.25, -0.25, -0.25, 0.25}},
    {CASE(norm_squared), {0, 0}, {2, 0, 0, 2}},
    {CASE(norm_cubed), {0, 0}, {0, 0, 0, 0}},
    {CASE(spring), {0, 0}, {3, 0, 0, 3}},
    {CASE(length_squared), {0, 0}, {2, 0, 0, 2}},
    {CASE(rotation), {0, 0}, {-1, 0, 0, -1}},
    {CASE(size_squared), {0, 3}, {6, 0, 0, 0}},
    {CASE(angle_squared), {1, 0}, {2.0 / 3, 0, 0, 0}},
    {CASE(cosine_of_root), {0, 0}, {1.0 / 12, 0, 0, 0}},
    {CASE(unselected_norm), {0, 0}, {0, 1, 1, 0}},
};

static const double *hessian_at(scalar_function function, ad_space space, const double *at)
{
    const ad_program *f = compiled_at(function, DOUBLES(0.25, 0.5), 2);
    return replay_rows(DERIVED(ad_program_hessian, f, .highest_only = true), space, at, 1, 2, 4).y;
}

TEST(derive_roots, hessians_are_right_at_roots_and_in_tails)
{
    for (const curvature *c = curvatures; c < curvatures + COUNT(curvatures); c++) {
        const ad_program *f = compiled_at(c->function, DOUBLES(0.25, 0.5), 2);
        const double *hessian = AT(DERIVED(ad_program_hessian, f, .highest_only = true), c->at);
        const double *products =
            AT(DERIVED(ad_program_hvp, f, .directions = 2, .highest_only = true), c->at,
               DOUBLES(1, 0, 0, 1));
        for (int e = 0; e < 4; e++)
            cr_expect(is_near(hessian[e], c->hessian[e], 1e-13) &&
                          is_near(products[e], c->hessian[e], 1e-13),
                      "%s: entry %d is %.17g and %.17g", c->name, e, hessian[e], products[e]);
    }
}

EXECUTOR_TEST(derive_roots, a_hessian_with_no_known_limit_is_not_finite)
{
    ALL_SAME(hessian_at(norm_squared, space, DOUBLES(0, 0)), 2, 0, 0, 2);
    SAME(hessian_at(level_in_the_norm, space, DOUBLES(0, 0))[0], NAN);
    const double *mixed = hessian_at(other_times_root, space, DOUBLES(0, 0));
    cr_expect(!isfinite(mixed[1]));
}

static ad_real cancelled_root(const ad_real *x)
{
    const ad_real root = ad_sqrt(x[0]);
    return ad_add(ad_sub(ad_add(ad_select(ad_gt(x[1], 0), root, 0), root), root), x[1]);
}

static ad_real root_less_itself(const ad_real *x)
{
    const ad_real root = ad_sqrt(x[0]);
    return ad_add(ad_sub(ad_add(root, x[1]), root), x[1]);
}

TEST(derive_roots, a_jacobian_by_rows_needs_no_seeds_where_they_cancel)
{
    const scalar_function functions[] = {cancelled_root, root_less_itself};
    const double want[][2] = {{0.25, 1}, {0, 2}};
    for (size_t f = 0; f < COUNT(functions); f++) {
        const ad_program *program = compiled_at(functions[f], DOUBLES(1, 1), 2);
        ALL_NEAR(AT(DERIVED(ad_program_jacobian, program, .highest_only = true), DOUBLES(4, 1)),
                 want[f], 2, 0);
    }
}

static ad_real three_roots(const ad_real *x)
{
    const ad_real unselected = ad_select(ad_gt(x[1], 0), ad_cos(ad_exp(ad_sqrt(x[1]))), 0);
    return ad_add(ad_add(ad_cos(ad_sqrt(x[0])), unselected), ad_powi(ad_cbrt(x[2]), 3));
}

TEST(derive_roots, exported_c_gives_the_limit_zero_and_nan)
{
    const ad_program *f = compiled_at(three_roots, DOUBLES(1, 2, 3), 3);
    void *library = load_exported(
        &(ad_export_spec){.name = "gradient",
                          .program = DERIVED(ad_program_jacobian, f, .highest_only = true)},
        1);
    cr_assert_not_null(library);
    int (*gradient)(const double *, double *);
    *(void **)&gradient = dlsym(library, "gradient");
    double got[3];
    cr_expect_eq(gradient(DOUBLES(0, 0, 0), got), AD_ITEM_NONFINITE);
    ALL_SAME(got, -0.5, 0, NAN);
    dlclose(library);
}

typedef ad_status total(ad_view *x, ad_real *result);
typedef ad_status along(ad_view *destination, ad_view *x, int axis);

/* The first row of the Hessian of a reduction to the given power, by one form or the other. */
static const double *first_row(total *whole, along *by_axis, int power, ad_space space,
                               const double *at)
{
    ad_view *x = VIEW(at, AD_SHAPE(1, 3), .space = space, .tangents = 1, .adjoint = true);
    ad_view *each = VIEW(NULL, AD_SHAPE(1), .space = space, .tangents = 1, .adjoint = true);
    OK(write_view(plane_of(x, 1), DOUBLES(1, 0, 0)));
    ad_tape *tape = begun_tape();
    ad_real y, tangent;
    OK(whole ? whole(x, &y) : by_axis(each, x, 1));
    OK(ad_tangents_read(ad_powi(whole ? y : ad_load(each, 0), power), &tangent, 1));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, tangent, NULL, 0, NULL));
    return adjoints_of(plane_of(x, 0));
}

EXECUTOR_TEST(derive_roots, curvatures_of_whole_views_neither_cancel_nor_vanish)
{
    for (int form = 0; form < 2; form++) {
        total *norm_of = form ? NULL : ad_view_norm,
              *logsumexp_of = form ? NULL : ad_view_logsumexp;
        ALL_NEAR(first_row(norm_of, ad_view_norm_along, 1, space, DOUBLES(-2, 1e-10, 0)),
                 DOUBLES(1.25e-21, 2.5e-11, 0), 3, 1e-13);
        ALL_NEAR(first_row(norm_of, ad_view_norm_along, 1, space, DOUBLES(2, -2, 1)),
                 DOUBLES(5.0 / 27, 4.0 / 27, -2.0 / 27), 3, 1e-13);
        SAME(first_row(norm_of, ad_view_norm_along, 2, space, DOUBLES(0, 0, 0))[0], NAN);
        ALL_NEAR(first_row(logsumexp_of, ad_view_logsumexp_along, 1, space, DOUBLES(1, -39, -39)),
                 DOUBLES(2 * TAIL, -TAIL, -TAIL), 3, 1e-13);
    }
}
