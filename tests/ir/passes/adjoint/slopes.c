/* Slopes that a turn takes from its own values must be as accurate as the table's. */
#include "ir/passes/adjoint/item.h"

static const double points[] = {0,   1e-300, 1e-9, 0.3, 1,   2.5,  3.1,   3.2,      4.8,
                                4.9, 10,     20,   40,  360, 1e30, 1e200, INFINITY, NAN};

/* The first and second derivatives of op(x, exponent), taken in an if or outside all regions. */
static item derivatives_of(ad_op op, double at, double exponent, bool in_region)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER code = begin_function(x, 3);
    ad_ref y = AD_REF_ZERO;
    const ad_ref branch =
        in_region ? ad_begin_if(&code, x[2], (ad_carried){.values = &y, .count = 1}) : AD_REF_NONE;
    y = ad_emit_binary(&code, op, x[0], op == AD_OP_POW ? x[1] : AD_REF_UNUSED);
    if (in_region)
        ad_end_region(&code, branch, AD_REF_UNUSED, &y);
    store_result(&code, 0, y);
    AD_SCOPED_IR first = {0}, second = {0};
    OK(ad_ir_adjoint(&code.ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &first));
    OK(ad_ir_adjoint(&first, (ad_port_role[4]){[X] = AD_ROLE_ACTIVE, [X_ADJOINT] = AD_ROLE_SEEDED},
                     AD_DEFAULT_ADJOINT_POLICY, &second));
    return run_item(&second, (item){.rows = {[X] = {at, exponent, 1}, [4 + X_ADJOINT] = {1}}});
}

static void check_against_the_table(ad_op op, double exponent)
{
    for (size_t p = 0; p < 2 * COUNT(points); p++) {
        const double at = p % 2 ? -points[p / 2] : points[p / 2];
        const item got = derivatives_of(op, at, exponent, true);
        const item want = derivatives_of(op, at, exponent, false);
        NEAR(got.rows[X_ADJOINT][0], want.rows[X_ADJOINT][0], 1e-13);
        NEAR(got.rows[4 + X][0], want.rows[4 + X][0], 1e-13);
    }
}

TEST(ir_adjoint_slopes, saturating_functions_keep_their_digits)
{
    check_against_the_table(AD_OP_TANH, 0);
    check_against_the_table(AD_OP_SIGMOID, 0);
    check_against_the_table(AD_OP_EXPM1, 0);
}

TEST(ir_adjoint_slopes, powers_are_right_where_their_values_overflow_or_vanish)
{
    const double exponents[] = {0, 0.5, 1, 1.5, 2, 3, -1, -2.5};
    for (size_t e = 0; e < COUNT(exponents); e++)
        check_against_the_table(AD_OP_POW, exponents[e]);
}

TEST(ir_adjoint_slopes, a_sine_and_its_cosine_are_computed_once)
{
    ad_ref x;
    AD_SCOPED_BUILDER code = begin_function(&x, 1);
    ad_builder *builder = &code;
    test_loop loop = {.constant = 2};
    begin_test_loop(builder, &loop, &x, 1);
    x = MUL(SIN(AD_EXPR(x)), COS(AD_EXPR(x))).ref;
    end_test_loop(builder, &loop, &x);
    store_result(builder, 0, x);
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(&code.ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    cr_assert_eq(occurrences(listing_of(&adjoint), "= sin "), 1);
    cr_assert_eq(occurrences(listing_of(&adjoint), "= cos "), 1);
    NEAR(run_item(&adjoint, (item){.rows[X] = {0.3}}).rows[X_ADJOINT][0], cos(sin(0.6)) * cos(0.6),
         1e-14);
}
