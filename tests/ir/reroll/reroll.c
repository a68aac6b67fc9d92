/* What rerolling writes, what it leaves alone, and the comparison that guards it. */
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/reroll/choose.h"
#include "ir/reroll/compare.h"
#include "ir/reroll/models.h"
#include "program/program.h"
#include "workloads/batch.h"

#include <math.h>

enum {
    TURNS = 40
};

static const ad_reroll_policy eager = {.least_run = 16, .worth_doubling = 10};

static ad_ref load(ad_builder *builder, uint32_t column)
{
    return ad_emit(builder, (ad_instr){.kind = AD_LOAD, .column = column});
}

/* Starts a function of 100 inputs, of which it loads the first, and one result. */
static ad_builder begin(ad_ref *first)
{
    ad_builder builder = ad_builder_new(NULL);
    ad_builder_add_port(&builder, (ad_port){.width = 100});
    ad_builder_add_port(&builder, (ad_port){.width = 1});
    *first = load(&builder, 0);
    return builder;
}

/* x = sin(x / (t + 2.5) + input[2t + 1]), with a guard and a label in each turn. */
static void write_recurrence(ad_ir *ir)
{
    ad_ref x;
    AD_SCOPED_BUILDER builder = begin(&x);
    for (uint32_t t = 0; t < TURNS; t++) {
        const ad_ref part =
            ad_emit_binary(&builder, AD_OP_DIV, x, ad_emit_constant(&builder, t + 2.5));
        const ad_ref sum = ad_emit_binary(&builder, AD_OP_ADD, part, load(&builder, 2 * t + 1));
        builder.label = 1;
        x = ad_emit_unary(&builder, AD_OP_SIN, sum);
        builder.label = 0;
        ad_emit(&builder, (ad_instr){.kind = AD_GUARD, .args = {x}});
    }
    store_result(&builder, 0, x);
    OK(ad_builder_finish(&builder, "test", ir));
}

static size_t count_of(const ad_ir *ir, ad_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == kind;
    return count;
}

static void roll(ad_ir *ir)
{
    bool rolled = false;
    OK(ad_ir_reroll(ir, eager, &rolled));
    cr_assert(rolled);
}

TEST(ir_reroll, a_recurrence_becomes_one_loop_with_its_guards_carried)
{
    AD_SCOPED_IR ir = {0};
    write_recurrence(&ir);
    roll(&ir);
    cr_expect_str_eq(instructions_of(&ir), "v1 = columns port0[1] (size 79)\n"
                                           "v2 = load port0[0]\n"
                                           "v5 = loop 0, 40 (size 40)\n"
                                           "  v6 = carry v2, of v5\n"
                                           "  v7 = carry 1, of v5\n"
                                           "  v8 = constants from 0 (size 40)\n"
                                           "  v9 = get v8, v5\n"
                                           "  v10 = div v6, v9\n"
                                           "  v12 = imul v5, 2\n"
                                           "  v13 = get v1, v12\n"
                                           "  v14 = add v10, v13\n"
                                           "  v15 = sin v14  ; label 1\n"
                                           "  v16 = and v7, v15\n"
                                           "  v17:  next v15, of v6\n"
                                           "  v18:  next v16, of v7\n"
                                           "v19:  end of v5\n"
                                           "v20 = result of v6\n"
                                           "v21 = result of v7\n"
                                           "v22:  guard v21\n"
                                           "v23:  store port1[0], v20\n");
}

TEST(ir_reroll, a_guard_of_any_turn_still_fails_the_item)
{
    AD_SCOPED_IR ir = {0};
    write_recurrence(&ir);
    roll(&ir);
    for (size_t failing = 0; failing <= TURNS; failing++) {
        /* The input of that turn cancels the quotient, so that x is 0. */
        double inputs[100] = {1}, result, x = 1;
        for (size_t t = 0; t < TURNS; t++) {
            inputs[2 * t + 1] = t == failing ? -x / ((double)t + 2.5) : 1;
            x = sin(x / ((double)t + 2.5) + inputs[2 * t + 1]);
        }
        const evaluation done = evaluate_item(&ir, (double *[]){inputs, &result});
        cr_expect_eq(done.status, failing < TURNS ? AD_ITEM_DIVERGED : AD_ITEM_OK);
    }
}

/* Changes one thing in an instruction, and returns whether it knows how. */
static bool damage(ad_ir *ir, ad_instr *instr)
{
    switch (instr->kind) {
    case AD_CONSTANTS:
        ir->constants.items[instr->column + TURNS / 2] += 1;
        return true;
    case AD_COLUMNS:
    case AD_LOAD:
        instr->column++;
        return true;
    case AD_INTEGER_CONSTANT:
        instr->integer--;
        return true;
    case AD_NEXT:
        instr->args[AD_VALUE] = instr->args[AD_LINK];
        return true;
    case AD_GUARD:
    case AD_STORE:
        instr->args[AD_VALUE] = AD_REF_ZERO;
        return true;
    case AD_APPLY:
        instr->args[0] = instr->args[1];
        return true;
    default:
        return false;
    }
}

TEST(ir_reroll, the_comparison_notices_any_damage)
{
    AD_SCOPED_IR ir = {0};
    write_recurrence(&ir);
    AD_SCOPED_OUTLINE outline = {0};
    AD_SCOPED_LOOP_PLANS plans = {0};
    OK(ad_outline_make(&ir, &outline));
    OK(ad_choose_loops(&outline, eager, &plans));
    cr_assert_eq(plans.count, 1);
    size_t damaged = 0;
    for (size_t i = 1, length = 2; i < length; i++) {
        AD_SCOPED_ROLLED rolled = {0};
        OK(ad_write_loops(&outline, plans.items, plans.count, &rolled));
        ad_ir *code = &rolled.builder.ir;
        length = code->code.count;
        bool is_same = false;
        OK(ad_compare_rolled(&outline, &rolled, &is_same));
        cr_assert(is_same);
        AD_SCOPED uint32_t *uses = ad_ir_use_counts(code);
        ad_instr *instr = &code->code.items[i];
        if ((!uses[i] && ad_instr_has(instr, AD_HAS_VALUE)) || !damage(code, instr))
            continue;
        OK(ad_compare_rolled(&outline, &rolled, &is_same));
        cr_expect_not(is_same, "instruction %zu", i);
        damaged++;
    }
    cr_expect_geq(damaged, 12);
}

TEST(ir_reroll, whole_numbers_in_equal_steps_are_arithmetic_on_the_counter)
{
    ad_ref x;
    AD_SCOPED_BUILDER builder = begin(&x);
    for (uint32_t t = 0; t < TURNS; t++)
        x = ad_emit_binary(&builder, AD_OP_ATAN2, x, ad_emit_constant(&builder, 9 - 3.0 * t));
    store_result(&builder, 0, x);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    roll(&ir);
    cr_expect_eq(count_of(&ir, AD_LOOP), 1);
    cr_expect_eq(count_of(&ir, AD_CONSTANTS), 0);
}

TEST(ir_reroll, a_turn_makes_both_draws_of_a_pair)
{
    ad_ref x;
    AD_SCOPED_BUILDER builder = begin(&x);
    for (uint32_t t = 1; t < 1000; t++) {
        const ad_ref draw = ad_emit(&builder, (ad_instr){.kind = AD_DRAW, .draw = t});
        x = ad_emit_unary(&builder, AD_OP_SIN, ad_emit_binary(&builder, AD_OP_ADD, x, draw));
    }
    store_result(&builder, 0, x);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    OK(ad_ir_reroll(&ir, (ad_reroll_policy){.least_run = 16, .worth_doubling = 3000},
                    &(bool){false}));
    const char *listing = instructions_of(&ir);
    CONTAINS(listing, "loop 0, 499");
    CONTAINS(listing, "draw uniform 2, v");
    CONTAINS(listing, "draw uniform 3, v");
}

/* The sum of w[t] sqrt(input[t]), where every third weight is 0. */
TEST(ir_reroll, a_zero_weight_still_cuts_off_an_infinite_derivative)
{
    ad_ref sum;
    AD_SCOPED_BUILDER builder = begin(&sum);
    double inputs[100] = {0}, expected[100] = {1}, gradient[100] = {0}, result;
    for (uint32_t t = 1; t < 100; t++) {
        const double weight = t % 3 ? 1.5 + t : 0;
        inputs[t] = t % 3 ? 0.25 : 0;
        expected[t] = weight;
        const ad_ref root = ad_emit_unary(&builder, AD_OP_SQRT, load(&builder, t));
        const ad_ref term =
            ad_emit_binary(&builder, AD_OP_MUL, root, ad_emit_constant(&builder, weight));
        sum = ad_emit_binary(&builder, AD_OP_ADD, sum, term);
    }
    store_result(&builder, 0, sum);
    AD_SCOPED_IR ir = {0};
    AD_SCOPED_IR adjoint = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    roll(&ir);
    OK(ad_ir_adjoint(&ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    evaluate_item(&adjoint, (double *[]){inputs, &result, gradient, NULL});
    ALL_NEAR(gradient, expected, 100, 0);
}

/* Each period fills a table of its own, which its steps read. */
TEST(ir_reroll, turns_that_read_different_arrays_share_a_loop)
{
    ad_ref x, array = AD_REF_NONE;
    AD_SCOPED_BUILDER builder = begin(&x);
    for (uint32_t t = 0, left = 0; t < 300; t++, left--) {
        if (!left) {
            left = 7 + t % 11;
            array = ad_emit_array(&builder, 2, AD_REF_UNUSED, false);
            ad_emit_write(&builder, AD_SET, array, AD_REF_ZERO, x);
            ad_emit_write(&builder, AD_SET, array, ad_emit_integer_constant(&builder, 1),
                          load(&builder, t / 3));
        }
        const ad_ref is_small =
            ad_emit_binary(&builder, AD_OP_LT, x, ad_emit_constant(&builder, 0.5));
        const ad_ref entry = ad_emit_get(&builder, array, ad_emit_to_integer(&builder, is_small));
        x = ad_emit_unary(&builder, AD_OP_COS, ad_emit_binary(&builder, AD_OP_ADD, x, entry));
    }
    store_result(&builder, 0, x);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    double inputs[100], before, after;
    for (size_t k = 0; k < 100; k++)
        inputs[k] = sin((double)k);
    evaluate_item(&ir, (double *[]){inputs, &before});
    roll(&ir);
    evaluate_item(&ir, (double *[]){inputs, &after});
    SAME(after, before);
    cr_expect_eq(count_of(&ir, AD_ARRAY), 1);
    cr_expect_leq(ir.code.count, 100);
}

static const ad_ir *function_of(int workload)
{
    ad_program *program = NULL;
    OK(batch_workload_compile(&batch_workloads[workload], &program));
    return &keep_program(program)->function;
}

TEST(ir_reroll, short_code_whose_values_fit_in_registers_stays_straight)
{
    cr_expect(ad_ir_is_straight_line(function_of(BATCH_BLACK_SCHOLES)));
    cr_expect(ad_ir_is_straight_line(function_of(BATCH_LJ13)));
}

TEST(ir_reroll, a_triangular_nest_updates_its_array_in_place_at_affine_indices)
{
    const ad_ir *ir = function_of(BATCH_LIBOR);
    cr_expect_leq(ir->code.count, 500);
    for (size_t i = 0; i < ir->code.count; i++)
        cr_expect_leq(ir->code.items[i].size, 160, "no array, table or loop has all 2,380 turns");
}

TEST(ir_reroll, code_with_no_repeats_is_left_as_it_is)
{
    ad_ref x[16];
    AD_SCOPED_BUILDER builder = begin(x);
    for (uint32_t k = 1; k < 16; k++)
        x[k] = load(&builder, k);
    static const ad_op ops[] = {AD_OP_ADD, AD_OP_SUB, AD_OP_MUL, AD_OP_FMAX};
    for (size_t k = 0; k < 20000; k++) {
        const size_t random = (size_t)(1000 + 1000 * scattered(k));
        x[k % 16] = ad_emit_binary(&builder, ops[random % 4], x[k % 16], x[random / 4 % 16]);
    }
    store_result(&builder, 0, x[0]);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    const size_t length = ir.code.count;
    bool rolled = true;
    OK(ad_ir_reroll(&ir, (ad_reroll_policy){.least_run = 200, .worth_doubling = 3000}, &rolled));
    cr_expect_not(rolled);
    cr_expect_eq(ir.code.count, length);
}
