/* A root in one loop, and a slope of 0 in what follows it. */
#include "support/check.h"
#include "tape/tangent/scenario.h"

EXECUTOR_SUITE(loop_roots)

#define ELEMENTWISE(name, formula)                                                                 \
    static ad_real name(const ad_real *in, void *user)                                             \
    {                                                                                              \
        const ad_real x = in[0];                                                                   \
        (void)user;                                                                                \
        return formula;                                                                            \
    }

ELEMENTWISE(root, ad_sqrt(x))
ELEMENTWISE(scaled_root, ad_mul(3, ad_sqrt(x)))
ELEMENTWISE(length, ad_sqrt(ad_mul(x, x)))
ELEMENTWISE(logarithm, ad_log(x))
ELEMENTWISE(cosine, ad_cos(x))
ELEMENTWISE(guarded_square, ad_select(ad_gt(x, 0), ad_mul(x, x), 0))
ELEMENTWISE(square, ad_mul(x, x))
ELEMENTWISE(raised_root, ad_exp(ad_add(ad_sqrt(x), 0)))
ELEMENTWISE(bounded_root, ad_sqrt(ad_mul(4, ad_fmax(x, 0))))
ELEMENTWISE(less_one, ad_sub(x, 1))
ELEMENTWISE(guarded_root, ad_select(ad_gt(x, 0), ad_sqrt(x), x))

typedef struct pipeline {
    ad_tape *tape;
    ad_view *x, *r;
} pipeline;

/* r is a function of x, which holds 0 and 4. */
static pipeline begin(ad_space space, ad_map_function function)
{
    pipeline p = {.x = VIEW(DOUBLES(0, 4), AD_SHAPE(2), .space = space, .adjoint = true),
                  .r = VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true)};
    p.tape = begun_tape();
    OK(ad_view_map(p.r, AD_VIEWS(p.x), function, NULL, NULL));
    return p;
}

static const double *gradient(pipeline p, ad_real y)
{
    OK(ad_tape_end(p.tape));
    OK(ad_grad(p.tape, y, NULL, 0, NULL));
    return adjoints_of(p.x);
}

static ad_real total(ad_view *view, ad_map_function function)
{
    ad_real sum;
    if (function)
        OK(ad_view_map(view, AD_VIEWS(view), function, NULL, NULL));
    OK(ad_view_sum(view, &sum));
    return sum;
}

EXECUTOR_TEST(loop_roots, a_later_loop_that_is_level_at_the_root_gives_nan)
{
    pipeline p = begin(space, root);
    ALL_NEAR(gradient(p, total(p.r, cosine)), DOUBLES(NAN, -sin(2) / 4), 2, 1e-14);
    ad_real y;
    p = begin(space, scaled_root);
    ad_view *copy = VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true);
    OK(ad_deep_copy(copy, p.r));
    OK(ad_view_dot(copy, copy, &y));
    ALL_SAME(gradient(p, y), NAN, 9);
}

EXECUTOR_TEST(loop_roots, so_do_a_norm_and_logsumexp)
{
    ad_real y;
    pipeline p = begin(space, root);
    OK(ad_view_norm(p.r, &y));
    ALL_SAME(gradient(p, y), NAN, 0.25);
    p = begin(space, logarithm);
    OK(ad_view_logsumexp(p.r, &y));
    ALL_SAME(gradient(p, y), NAN, 0.25);
}

EXECUTOR_TEST(loop_roots, an_element_without_effect_or_with_a_level_operand_gets_zero)
{
    pipeline p = begin(space, root);
    ALL_SAME(gradient(p, total(p.r, guarded_square)), 0, 1);
    p = begin(space, root);
    ALL_SAME(gradient(p, total(PART(p.r, AD_SLICE(1, 2)), square)), 0, 1);
    p = begin(space, length);
    ALL_SAME(gradient(p, total(p.r, square)), 0, 8);
    p = begin(space, root);
    OK(ad_deep_copy(p.r, p.x));
    ALL_SAME(gradient(p, total(p.r, square)), 0, 8);
}

EXECUTOR_TEST(loop_roots, a_scalar_result_with_the_adjoint_zero_gives_nan_only_if_it_has_an_effect)
{
    pipeline p = begin(space, root);
    ALL_SAME(gradient(p, ad_mul(ad_load(p.r, 0), ad_load(p.r, 0))), NAN, 0);
    p = begin(space, root);
    ALL_SAME(gradient(p, ad_powi(ad_sub(total(p.r, NULL), 2), 2)), NAN, 0);
    p = begin(space, root);
    ALL_SAME(gradient(p, ad_fmax(total(p.r, NULL), 3)), 0, 0);
}

EXECUTOR_TEST(loop_roots, a_root_is_followed_through_further_arithmetic_and_further_loops)
{
    const double e = exp(2);
    pipeline p = begin(space, raised_root);
    ad_view *next = VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true);
    OK(ad_view_map(next, AD_VIEWS(p.r), less_one, NULL, NULL));
    ALL_NEAR(gradient(p, total(next, square)), DOUBLES(NAN, (e - 1) * e / 2), 2, 1e-14);
    p = begin(space, raised_root);
    OK(ad_view_map(next, AD_VIEWS(p.r), less_one, NULL, NULL));
    ALL_NEAR(gradient(p, total(next, guarded_square)), DOUBLES(0, (e - 1) * e / 2), 2, 1e-14);
    p = begin(space, bounded_root);
    ALL_SAME(gradient(p, total(p.r, square)), NAN, 4);
    p = begin(space, guarded_root);
    ALL_SAME(gradient(p, total(p.r, square)), 0, 1);
}

EXECUTOR_TEST(loop_roots, a_root_in_part_of_a_view_spoils_no_other_element)
{
    for (int narrow = 0; narrow < 2; narrow++) {
        pipeline p = {.x = VIEW(DOUBLES(0, 0, 0, 4), AD_SHAPE(4), .space = space, .adjoint = true),
                      .r = VIEW(NULL, AD_SHAPE(4), .space = space, .adjoint = true,
                                .type = narrow ? AD_FLOAT32 : AD_FLOAT64)};
        p.tape = begun_tape();
        OK(ad_view_map(PART(p.r, AD_SLICE(1, 4)), AD_VIEWS(PART(p.x, AD_SLICE(1, 4))), root, NULL,
                       NULL));
        OK(ad_view_map(PART(p.r, AD_SLICE(0, 1)), AD_VIEWS(PART(p.x, AD_SLICE(0, 1))), square, NULL,
                       NULL));
        const ad_real y = ad_add(total(PART(p.r, AD_SLICE(0, 2)), square),
                                 total(PART(p.r, AD_SLICE(3, 4)), square));
        ALL_SAME(gradient(p, y), 0, NAN, 0, 1);
    }
}

EXECUTOR_TEST(loop_roots, a_root_is_followed_through_a_product_unless_its_factors_are_zero)
{
    ad_view *mixed = VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true);
    pipeline p = begin(space, root);
    OK(ad_matmul(mixed, VIEW(DOUBLES(1, 0, -1, 0), AD_SHAPE(2, 2), .space = space), p.r, NULL));
    ALL_SAME(gradient(p, total(mixed, square)), NAN, 0);
    p = begin(space, root);
    OK(ad_matmul(mixed, VIEW(DOUBLES(0, 1, 0, 0), AD_SHAPE(2, 2), .space = space), p.r, NULL));
    ALL_SAME(gradient(p, total(mixed, square)), 0, 1);
}

ELEMENTWISE(radius, ad_hypot(x, 0))

EXECUTOR_TEST(loop_roots, the_curvature_of_a_stored_length_that_is_squared_is_nan_at_zero)
{
    const ad_map_function lengths[] = {length, radius};
    for (size_t k = 0; k < 2; k++) {
        ad_view *x = VIEW(DOUBLES(0), AD_SHAPE(1), .space = space, .tangents = 1, .adjoint = true);
        OK(write_view(plane_of(x, 1), DOUBLES(1)));
        ad_view *r = VIEW(NULL, AD_SHAPE(1), .space = space, .tangents = 1, .adjoint = true);
        const pipeline p = {begun_tape(), x, r};
        OK(ad_view_map(r, AD_VIEWS(x), lengths[k], NULL, NULL));
        ad_real tangent;
        OK(ad_tangents_read(total(r, square), &tangent, 1));
        SAME(gradient(p, tangent)[0], NAN);
    }
}

static int three_steps(ad_checkpoint_step *step, void *last)
{
    const ad_map_function functions[] = {root, less_one, *(ad_map_function *)last};
    return ad_view_map(step->next[0], step->views, 1, functions[step->index], NULL, NULL) != AD_OK;
}

ELEMENTWISE(level_at_minus_one, ad_powi(ad_add(x, 1), 2))
ELEMENTWISE(positive_part, ad_fmax(x, 0))
ELEMENTWISE(identity, x)

EXECUTOR_TEST(loop_roots, a_root_is_followed_from_one_checkpointed_step_to_another_and_beyond)
{
    struct {
        ad_map_function last_step, afterwards;
        double slopes[2];
    } cases[] = {{level_at_minus_one, NULL, {NAN, 1}},
                 {identity, level_at_minus_one, {NAN, 1}},
                 {positive_part, NULL, {0, 0.25}}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const pipeline p = begin(space, identity);
        const ad_checkpoint_spec spec = {.name = "steps",
                                         .step = three_steps,
                                         .user = &cases[c].last_step,
                                         .steps = 3,
                                         .budget.snapshots = 2};
        OK(ad_checkpoint_loop(&spec, NULL, 0, AD_VIEWS(p.r), NULL));
        ALL_SAME(gradient(p, total(p.r, cases[c].afterwards)), cases[c].slopes[0],
                 cases[c].slopes[1]);
    }
}

static pipeline begin_matrix(ad_space space)
{
    pipeline p = {.x = VIEW(DOUBLES(1, 0, 0, 1), AD_SHAPE(2, 2), .space = space, .adjoint = true),
                  .r = VIEW(NULL, AD_SHAPE(2, 2), .space = space, .adjoint = true)};
    p.tape = begun_tape();
    OK(ad_view_map(p.r, AD_VIEWS(p.x), root, NULL, NULL));
    return p;
}

EXECUTOR_TEST(loop_roots, linear_algebra_that_is_level_at_a_root_gives_nan_where_it_reads_it)
{
    ad_real y;
    pipeline p = begin_matrix(space);
    OK(ad_logdet(p.r, &(ad_logdet_options){.structure = AD_POSITIVE_DEFINITE}, &y, NULL));
    ALL_SAME(gradient(p, y), 0.5, 0, NAN, 0.5);
    p = begin_matrix(space);
    ad_view *gram = VIEW(NULL, AD_SHAPE(2, 2), .space = space, .adjoint = true);
    OK(ad_matmul(gram, p.r, p.r, &(ad_matmul_options){.transpose_b = true}));
    ALL_SAME(gradient(p, ad_load(gram, 0, 0)), 1, NAN, 0, 0);
}

static ad_real cosine_of_product(const ad_real *x, void *factor)
{
    return ad_cos(ad_mul(x[0], *(ad_real *)factor));
}

static ad_real guarded_quotient(const ad_real *x, void *divisor)
{
    const ad_real by = *(ad_real *)divisor;
    return ad_select(ad_gt(by, 0), ad_div(x[0], by), x[0]);
}

EXECUTOR_TEST(loop_roots, a_scalar_root_that_a_body_uses_gives_nan_unless_it_is_guarded)
{
    for (int guarded = 0; guarded < 2; guarded++) {
        ad_view *x = VIEW(DOUBLES(1, 2), AD_SHAPE(2), .space = space, .adjoint = true);
        ad_tape *tape = begun_tape();
        ad_real variance = ad_input(0), deviation = ad_sqrt(variance);
        OK(ad_view_map(x, AD_VIEWS(x), guarded ? guarded_quotient : cosine_of_product, &deviation,
                       NULL));
        const ad_real y = total(x, NULL);
        OK(ad_tape_end(tape));
        SAME(slope(tape, y, variance), guarded ? 0 : NAN);
    }
}

static void load_then_add(const ad_real *index, void *view)
{
    ad_load(view, index[0]);
    ad_store_add(view, 0, 1);
}

EXECUTOR_TEST(loop_roots, an_unused_load_of_a_root_is_no_race)
{
    const pipeline p = begin(space, root);
    OK(ad_parallel_for(&(ad_range){0, 2}, 1, load_then_add, p.r, NULL));
    OK(ad_tape_end(p.tape));
    ALL_SAME(values_of(p.r), 2, 2);
}
