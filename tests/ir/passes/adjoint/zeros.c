/* Zero times infinity through regions and arrays: what has no effect has no slope, and a zero by
 * chance never hides an infinite one. */
#include "ir/passes/adjoint/item.h"

/* Writes a function of x[0]. x[1] steers it. */
typedef ad_expr formula(ad_builder *builder, const ad_expr *x);

/* Checks the derivative, with every turn kept and with the least. */
static void check_slope(formula *write, double at, double steering, double want)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER code = begin_function(x, 2);
    ad_builder *builder = &code;
    store_result(builder, 0, write(builder, (ad_expr[]){AD_EXPR(x[0]), AD_EXPR(x[1])}).ref);
    const item given = {.rows = {[X] = {at, steering}, [Y_ADJOINT] = {1}}};
    NEAR(run_adjoint(builder, AD_DEFAULT_ADJOINT_POLICY, given).rows[X_ADJOINT][0], want, 1e-14);
    NEAR(run_adjoint(builder, (ad_adjoint_policy){0}, given).rows[X_ADJOINT][0], want, 1e-14);
}

static test_loop begin_counted(ad_expr count, ad_expr *state)
{
    test_loop loop = {.kind = COMPUTED_COUNT, .computed = count.ref};
    begin_test_loop(count.builder, &loop, &state->ref, 1);
    return loop;
}

static ad_expr root_used_in_an_if(ad_builder *builder, const ad_expr *x)
{
    const ad_expr root = SQRT(x[0]);
    ad_expr y = x[0];
    const ad_ref branch =
        ad_begin_if(builder, x[1].ref, (ad_carried){.values = &y.ref, .count = 1});
    y = ADD(y, SUB(SIN(root), root));
    ad_end_region(builder, branch, AD_REF_UNUSED, &y.ref);
    return y;
}

static ad_expr root_used_in_a_loop(ad_builder *builder, const ad_expr *x)
{
    const ad_expr root = SQRT(x[0]);
    ad_expr y = x[0];
    const test_loop loop = begin_counted(x[1], &y);
    y = ADD(y, SUB(SIN(root), root));
    end_test_loop(builder, &loop, &y.ref);
    return y;
}

TEST(ir_adjoint_zeros, an_outer_root_has_an_influence_only_if_a_turn_is_taken)
{
    formula *const formulas[] = {root_used_in_an_if, root_used_in_a_loop};
    for (size_t f = 0; f < COUNT(formulas); f++) {
        check_slope(formulas[f], 0, 0, 1);
        check_slope(formulas[f], -1, 0, 1);
        check_slope(formulas[f], 0, 1, NAN);
        check_slope(formulas[f], 1, 1, 1 + (cos(1) - 1) / 2);
    }
}

/* Turn k makes the state sqrt(x + k), so only the last turn counts. */
static ad_expr overwritten_root(ad_builder *builder, const ad_expr *x)
{
    ad_expr y = LOG(x[0]);
    const test_loop loop = begin_counted(x[1], &y);
    y = SQRT(ADD(x[0], AD_EXPR(ad_emit_to_real(builder, loop.counter))));
    end_test_loop(builder, &loop, &y.ref);
    return SUB(SIN(y), y);
}

TEST(ir_adjoint_zeros, a_turn_whose_result_is_overwritten_has_no_influence)
{
    check_slope(overwritten_root, 0, 2, (cos(1) - 1) / 2);
    check_slope(overwritten_root, -3, 5, (cos(1) - 1) / 2);
    check_slope(overwritten_root, 0, 1, NAN);
}

/* The adjoint of the root is 0 by chance, in a later turn than the one that took it. */
static ad_expr cosine_of_carried_root(ad_builder *builder, const ad_expr *x)
{
    ad_expr y = x[0];
    const test_loop loop = begin_counted(x[1], &y);
    y = IF(AD_EXPR(ad_emit_to_real(builder, loop.counter)), COS(y), SQRT(y));
    end_test_loop(builder, &loop, &y.ref);
    return y;
}

static ad_expr cosine_of_root_in_a_turn(ad_builder *builder, const ad_expr *x)
{
    ad_expr y = x[0];
    const test_loop loop = begin_counted(x[1], &y);
    y = COS(SQRT(y));
    end_test_loop(builder, &loop, &y.ref);
    return y;
}

/* x is 1 / (1 / x), with the pole in one turn and its inverse in the next. */
static ad_expr repeated_inverse(ad_builder *builder, const ad_expr *x)
{
    ad_expr y = x[0];
    const test_loop loop = begin_counted(x[1], &y);
    y = DIV(K(1), y);
    end_test_loop(builder, &loop, &y.ref);
    return y;
}

TEST(ir_adjoint_zeros, a_zero_by_chance_gives_the_limit_or_nan)
{
    check_slope(cosine_of_carried_root, 0, 1, INFINITY);
    check_slope(cosine_of_carried_root, 0, 2, NAN);
    check_slope(cosine_of_root_in_a_turn, 0, 1, -0.5);
    check_slope(repeated_inverse, 2, 2, 1);
    check_slope(repeated_inverse, 0, 2, NAN);
}

/* The entries are sqrt(x), 3 x and, until it is overwritten by 5 x, log(x). */
static ad_expr cosine_of_an_entry(ad_builder *builder, const ad_expr *x)
{
    const ad_ref table = ad_emit_array(builder, 3, AD_REF_UNUSED, false);
    const ad_expr entries[] = {SQRT(x[0]), MUL(x[0], K(3)), LOG(x[0]), MUL(x[0], K(5))};
    for (int k = 0; k < 4; k++)
        ad_emit_write(builder, AD_SET, table, ad_emit_integer_constant(builder, AD_MIN(k, 2)),
                      entries[k].ref);
    const ad_ref index = ad_emit_checked_integer(builder, x[1].ref, 0, 2, AD_ITEM_BAD_INDEX);
    return COS(AD_EXPR(ad_emit_get(builder, table, index)));
}

TEST(ir_adjoint_zeros, only_the_entry_that_is_read_has_an_influence)
{
    check_slope(cosine_of_an_entry, 0, 0, NAN);
    check_slope(cosine_of_an_entry, 0, 1, 0);
    check_slope(cosine_of_an_entry, 0, 2, 0);
    check_slope(cosine_of_an_entry, -1, 1, 3 * sin(3));
    check_slope(cosine_of_an_entry, -1, 2, 5 * sin(5));
}

TEST(ir_adjoint_zeros, a_smooth_loop_carries_no_influence)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER code = begin_function(x, 2);
    ad_builder *builder = &code;
    ad_expr y = AD_EXPR(x[0]);
    const test_loop loop = begin_counted(AD_EXPR(x[1]), &y);
    y = MUL(y, SIN(y));
    end_test_loop(builder, &loop, &y.ref);
    store_result(builder, 0, SQRT(y).ref);
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(&code.ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    for (ad_ref i = 0; i < adjoint.code.count; i++)
        cr_assert_leq(ad_region_carries(&adjoint, i), 1);
}

TEST(ir_adjoint_zeros, singular_columns_mark_the_zeros_that_have_an_influence)
{
    AD_SCOPED_BUILDER code = begin_function(NULL, 0);
    ad_builder *builder = &code;
    code.ir.ports.items[X].width = 3;
    code.ir.ports.items[Y].width = 1;
    const ad_ref window = ad_emit(builder, (ad_instr){.kind = AD_COLUMNS, .size = 3});
    const ad_ref element = ad_emit_get(builder, window, ad_emit_integer_constant(builder, 1));
    store_result(builder, 0, COS(AD_EXPR(element)).ref);
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(&code.ir, (ad_port_role[]){AD_ROLE_ACTIVE_SINGULAR, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    const item got = run_item(&adjoint, (item){0});
    cr_assert(same_bits(got.rows[X_ADJOINT], DOUBLES(0, -0.0, 0), 3));
}
