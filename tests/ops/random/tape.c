/* Draws on the tape, and the places that refuse them. */
#include "oracle.h"

#include <stdio.h>

/* Random123's known answer for a counter and a key of zeros. */
TEST(random_tape, the_first_two_uniforms_are_the_known_answer)
{
    begun_tape();
    SAME(ad_peek(ad_random_uniform(0)), uniform_of_words(0x6627e8d5, 0xe169c58d));
    SAME(ad_peek(ad_random_uniform(1)), uniform_of_words(0xbc57ac4c, 0x9b00dbd8));
}

TEST(random_tape, every_bit_of_the_seed_the_item_and_the_number_counts)
{
    ad_tape *tape = begun_tape();
    for (int bit = 0; bit < 64 + 48 + 48; bit++) {
        const uint64_t seed = bit < 64 ? UINT64_C(1) << bit : UINT64_MAX;
        const int64_t item = bit >= 64 && bit < 112 ? INT64_C(1) << (bit - 64) : AD_MAX_ITEMS - 1;
        const int64_t draw = bit >= 112 ? INT64_C(1) << (bit - 112) : AD_MAX_DRAWS - 1;
        OK(ad_random_set(seed, item));
        SAME(ad_peek(ad_random_uniform(draw)), expected_uniform(seed, item, draw));
        NEAR(ad_peek(ad_random_normal(draw)), expected_normal(seed, item, draw), 1e-15);
    }
    OK(ad_tape_end(tape));
}

TEST(random_tape, a_draw_is_a_constant_to_both_modes)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3), moving = ad_tangents_attach(x, (ad_real[]){ad_const(2)}, 1);
    const ad_real z = ad_random_normal(5), y = ad_mul(ad_mul(moving, moving), z);
    ad_real tangent;
    OK(ad_tangents_read(y, &tangent, 1));
    OK(ad_tape_end(tape));
    const double normal = expected_normal(0, 0, 5);
    double forward;
    OK(ad_jvp(tape, &x, DOUBLES(1), 1, &y, 1, 1, &forward));
    NEAR(slope(tape, y, x), 6 * normal, 1e-14);
    NEAR(forward, 6 * normal, 1e-14);
    NEAR(ad_value(tangent), 12 * normal, 1e-14);
    NEAR(slope(tape, tangent, x), 4 * normal, 1e-14);
    CONTAINS(tape_text(tape, AD_FORMAT_LISTING), "random_normal");
    CONTAINS(program_text(compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1})), AD_FORMAT_LISTING),
             "random_normal");
}

TEST(random_tape, numbers_out_of_range_fail_the_recording)
{
    const int64_t numbers[] = {-1, INT64_C(1) << 48, INT64_MIN};
    for (size_t n = 0; n < COUNT(numbers); n++) {
        ad_tape *tape = begun_tape();
        SAME(ad_peek(ad_random_uniform(numbers[n])), NAN);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "ad_random_uniform");
        OK(ad_tape_begin(tape));
        FAILS(ad_random_set(1, numbers[n]), AD_ERROR_ARGUMENT, "ad_random_set");
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "2^48");
    }
}

/* As a constant, it would give every item of a batch the same value. */
TEST(random_tape, a_draw_from_before_the_recording_is_refused)
{
    const ad_real early = ad_random_normal(0);
    ad_tape *tape = begun_tape();
    ad_mul(ad_input(1), early);
    cr_expect_neq(ad_tape_end(tape), AD_OK);
}

static ad_status compile(ad_tape *tape, ad_real x, ad_real y)
{
    ad_program *program;
    OK(ad_tape_end(tape));
    const ad_status status = ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &program);
    ad_program_free(program);
    return status;
}

TEST(random_tape, draws_of_two_items_are_no_program)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), first = ad_random_uniform(0);
    OK(ad_random_set(0, 1));
    const ad_real y = ad_sub(first, ad_random_uniform(0));
    FAILS(compile(tape, x, y), AD_ERROR_UNSUPPORTED, "ad_random_set");
}

TEST(random_tape, a_preaccumulated_draw_is_not_frozen)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    OK(ad_preaccumulate_begin("noise"));
    ad_real y = ad_exp(ad_random_normal(0));
    OK(ad_preaccumulate_end(&y, 1));
    NEAR(ad_peek(y), exp(expected_normal(0, 0, 0)), 1e-14);
    FAILS(compile(tape, x, ad_mul(x, y)), AD_ERROR_UNSUPPORTED, "noise");
}

static ad_real noisy(const ad_real *x)
{
    return ad_mul(x[0], ad_random_uniform(0));
}

TEST(random_tape, what_has_no_items_refuses_draws_by_name)
{
    const ad_program *program = compiled_at(noisy, DOUBLES(1), 1);
    ad_workspace *workspace;
    FAILS(ad_workspace_new(program, &workspace), AD_ERROR_UNSUPPORTED, "ad_random_uniform");
    FILE *file = tmpfile();
    cr_assert_not_null(file);
    FAILS(ad_export(&(ad_export_spec){.name = "noisy", .program = program}, 1, file),
          AD_ERROR_UNSUPPORTED, "ad_random_uniform");
    cr_expect_eq(ftell(file), 0);
    fclose(file);
}

static void store_draw(const ad_real *index, void *view)
{
    ad_store(view, index[0], ad_random_normal(0));
}

static void add_scaled(const ad_real *index, ad_real *terms, void *scale)
{
    terms[0] = ad_mul(index[0], *(const ad_real *)scale);
}

TEST(random_tape, a_loop_may_use_a_draw_but_not_make_one)
{
    ad_view *view = VIEW(NULL, AD_SHAPE(4), .adjoint = true);
    FAILS(ad_parallel_for(AD_BOX({0, 4}), store_draw, view, NULL), AD_ERROR_UNSUPPORTED,
          "ad_random_normal");
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    ad_real scale = noisy(&x), sum;
    OK(ad_parallel_reduce(AD_BOX({0, 4}), add_scaled, &scale, AD_REDUCTIONS(AD_SUM), NULL, &sum));
    OK(ad_tape_end(tape));
    NEAR(slope(tape, sum, x), 6 * expected_uniform(0, 0, 0), 1e-15);
}

static int grow(ad_checkpoint_step *step, void *user)
{
    (void)user;
    step->scalars[0] = ad_mul(step->scalars[0], ad_add(0.5, ad_random_uniform(step->index)));
    return 0;
}

TEST(random_tape, each_checkpointed_loop_repeats_the_draws_of_its_own_item)
{
    const ad_checkpoint_spec spec = {
        .name = "growth", .step = grow, .steps = 30, .budget.snapshots = 3};
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_real y = x;
    double product = 1;
    for (int item = 0; item < 2; item++) {
        OK(ad_random_set(9, item));
        OK(ad_checkpoint_loop(&spec, &y, 1, NULL, 0, NULL));
        for (int64_t k = 0; k < spec.steps; k++)
            product *= 0.5 + expected_uniform(9, item, k);
    }
    OK(ad_tape_end(tape));
    OK(ad_random_set(0, 0));
    SAME(ad_value(y), product);
    NEAR(slope(tape, y, x), product, 1e-14);
}

static int draw_inside(const double *x, size_t n, double *y, size_t m, void *status)
{
    (void)n, (void)m;
    ad_tape *tape = begun_tape();
    *y = *x * ad_peek(ad_random_uniform(0));
    *(ad_status *)status = ad_tape_end(tape);
    CONTAINS(ad_last_error(), "an external function called ad_random_uniform");
    return 1;
}

static int no_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                       const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)y, (void)y_adjoint, (void)m, (void)user;
    *x_adjoint = 0;
    return 0;
}

TEST(random_tape, an_external_function_cannot_draw)
{
    ad_status inside = AD_OK;
    const ad_external_spec spec = {
        .name = "inside", .forward = draw_inside, .pullback = no_pullback, .user = &inside};
    begun_tape();
    ad_real x = ad_input(1), y;
    FAILS(ad_external(&spec, &x, 1, &y, 1), AD_ERROR_CALLBACK, "inside");
    cr_expect_eq(inside, AD_ERROR_UNSUPPORTED);
}
