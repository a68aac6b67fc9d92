/* What the adjoint of a loop keeps, and how much code and work that takes. */
#include "ir/passes/adjoint/item.h"

static size_t count_of(const ad_ir *ir, ad_kind kind, ad_op op)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == kind && ir->code.items[i].op == op;
    return count;
}

static ad_ir adjoint_of(const ad_builder *builder, ad_adjoint_policy policy)
{
    ad_ir adjoint = {0};
    OK(ad_ir_adjoint(&builder->ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED}, policy,
                     &adjoint));
    return adjoint;
}

/* Runs y = x[0], and then y = y + x[1] sin(y) / n for n turns, and checks the gradient. */
static evaluation run_recurrence(loop_kind kind, uint32_t turns, ad_adjoint_policy policy)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER code = begin_function(x, 3);
    ad_builder *builder = &code;
    ad_ref y = x[0];
    test_loop loop = {.kind = kind, .constant = turns, .computed = x[2]};
    begin_test_loop(builder, &loop, &y, 1);
    y = FMA(MUL(AD_EXPR(x[1]), K(1.0 / turns)), SIN(AD_EXPR(y)), AD_EXPR(y)).ref;
    end_test_loop(builder, &loop, &y);
    store_result(builder, 0, y);
    const item got =
        run_adjoint(builder, policy, (item){.rows = {[X] = {0.5, 2, turns}, [Y_ADJOINT] = {1}}});
    double value = 0.5, by_start = 1, by_rate = 0;
    for (uint32_t turn = 0; turn < turns; turn++) {
        const double slope = 1 + 2 * cos(value) / turns;
        by_start *= slope;
        by_rate = by_rate * slope + sin(value) / turns;
        value += 2 * sin(value) / turns;
    }
    NEAR(got.rows[Y][0], value, 1e-10);
    ALL_NEAR(got.rows[X_ADJOINT], DOUBLES(by_start, by_rate, 0), 3, 1e-10);
    return got.outcome;
}

TEST(ir_adjoint_storage, memory_grows_as_the_root_of_the_turns_and_work_as_the_turns)
{
    const uint32_t budget = 16;
    for (loop_kind kind = 0; kind < LOOP_KINDS; kind++) {
        for (uint32_t turns = 1; turns < 200000; turns = 3 * turns + 1) {
            const evaluation run =
                run_recurrence(kind, turns, (ad_adjoint_policy){.budget = budget, .keep = 25});
            cr_assert_leq(run.peak_elements, 2 * budget + 3 * sqrt(turns) + 2);
            cr_assert_leq(run.instructions, 100 + 60 * (uint64_t)turns);
        }
    }
}

TEST(ir_adjoint_storage, every_count_near_the_ends_of_blocks_and_groups_is_right)
{
    for (loop_kind kind = 0; kind < LOOP_KINDS; kind++)
        for (uint32_t turns = 1; turns < 60; turns++)
            run_recurrence(kind, turns, (ad_adjoint_policy){.budget = 3, .keep = 1000});
}

TEST(ir_adjoint_storage, a_short_while_loop_takes_one_pass_each_way)
{
    const ad_adjoint_policy policy = AD_DEFAULT_ADJOINT_POLICY;
    const uint64_t first = run_recurrence(UNKNOWN_COUNT, 100, policy).instructions;
    const uint64_t each = (run_recurrence(UNKNOWN_COUNT, 200, policy).instructions - first) / 100;
    cr_assert_eq(run_recurrence(UNKNOWN_COUNT, 500, policy).instructions, first + 400 * each);
    /* Two more forward passes show in a loop that outgrows the stack. */
    cr_assert_gt(run_recurrence(UNKNOWN_COUNT, 1000, policy).instructions, first + 1300 * each);
}

TEST(ir_adjoint_storage, a_sum_keeps_nothing_even_with_an_inner_sum)
{
    for (loop_kind kind = 0; kind < LOOP_KINDS; kind++) {
        ad_ref x[2], total = AD_REF_ZERO, row = AD_REF_ZERO;
        AD_SCOPED_BUILDER code = begin_function(x, 2);
        ad_builder *builder = &code;
        test_loop outer = {.kind = kind, .constant = 9, .computed = x[1]}, inner = outer;
        begin_test_loop(builder, &outer, &total, 1);
        const ad_expr i = AD_EXPR(ad_emit_to_real(builder, outer.counter));
        begin_test_loop(builder, &inner, &row, 1);
        const ad_expr j = AD_EXPR(ad_emit_to_real(builder, inner.counter));
        row = ADD(AD_EXPR(row), EXP(MUL(ADD(i, j), AD_EXPR(x[0])))).ref;
        end_test_loop(builder, &inner, &row);
        total = ADD(AD_EXPR(total), MUL(AD_EXPR(row), AD_EXPR(row))).ref;
        end_test_loop(builder, &outer, &total);
        store_result(builder, 0, total);
        const item got = run_adjoint(builder, AD_DEFAULT_ADJOINT_POLICY,
                                     (item){.rows = {[X] = {0, 9}, [Y_ADJOINT] = {1}}});
        SAME(got.rows[Y][0], 9 * 81);
        SAME(got.rows[X_ADJOINT][0], 2 * 9 * 81 * 8); /* the mean of i + j is 8 */
        cr_assert_eq(got.outcome.peak_elements, 0);
    }
}

TEST(ir_adjoint_storage, a_sum_with_an_array_in_each_turn_keeps_one_turn)
{
    ad_ref x[2], total = AD_REF_ZERO;
    AD_SCOPED_BUILDER code = begin_function(x, 2);
    ad_builder *builder = &code;
    test_loop loop = {.kind = COMPUTED_COUNT, .computed = x[1]};
    begin_test_loop(builder, &loop, &total, 1);
    const ad_ref scratch = ad_emit_array(builder, 2, AD_REF_UNUSED, true);
    const ad_ref index =
        ad_emit_integer(builder, AD_INT_MOD, loop.counter, ad_emit_integer_constant(builder, 2));
    ad_emit_write(builder, AD_SET, scratch, index, x[0]);
    const ad_expr element = AD_EXPR(ad_emit_get(builder, scratch, AD_REF_ZERO));
    total = FMA(element, element, AD_EXPR(total)).ref;
    end_test_loop(builder, &loop, &total);
    store_result(builder, 0, total);
    const item got = run_adjoint(builder, AD_DEFAULT_ADJOINT_POLICY,
                                 (item){.rows = {[X] = {3, 1000}, [Y_ADJOINT] = {1}}});
    SAME(got.rows[X_ADJOINT][0], 500 * 6);
    cr_assert_leq(got.outcome.peak_elements, 5);
}

/* Of three carries, the reverse reads one. */
TEST(ir_adjoint_storage, only_the_carries_that_are_read_are_kept_and_costly_values_by_policy)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER code = begin_function(x, 3);
    ad_builder *builder = &code;
    test_loop loop = {.constant = 100};
    begin_test_loop(builder, &loop, x, 3);
    const ad_expr v = AD_EXPR(x[0]), growth = MUL(v, EXP(NEG(v)));
    ad_ref next[] = {growth.ref, ADD(AD_EXPR(x[1]), growth).ref, SUB(AD_EXPR(x[2]), v).ref};
    end_test_loop(builder, &loop, next);
    for (uint32_t k = 0; k < 3; k++)
        store_result(builder, k, next[k]);
    const struct {
        ad_adjoint_policy policy;
        size_t elements, exponentials;
    } cases[] = {{{.budget = 800, .keep = 25}, 200, 1},
                 {{.budget = 800, .keep = 26}, 100, 2},
                 {{.budget = 799, .keep = 25}, 100, 2},
                 {{.budget = 200, .keep = 12}, 200, 1},
                 {{.budget = 199, .keep = 12}, 100, 2}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        AD_SCOPED_IR adjoint = adjoint_of(builder, cases[c].policy);
        cr_assert_eq(run_item(&adjoint, (item){0}).outcome.peak_elements, cases[c].elements);
        cr_assert_eq(count_of(&adjoint, AD_APPLY, AD_OP_EXP), cases[c].exponentials);
    }
}

TEST(ir_adjoint_storage, an_if_keeps_a_costly_value_by_the_same_policy)
{
    ad_ref x;
    AD_SCOPED_BUILDER code = begin_function(&x, 1);
    ad_builder *builder = &code;
    const ad_ref branch = ad_begin_if(builder, x, (ad_carried){.values = &x, .count = 1});
    x = EXP(AD_EXPR(x)).ref;
    ad_end_region(builder, branch, AD_REF_UNUSED, &x);
    store_result(builder, 0, x);
    AD_SCOPED_IR kept = adjoint_of(builder, (ad_adjoint_policy){.budget = 4, .keep = 25});
    AD_SCOPED_IR repeated = adjoint_of(builder, (ad_adjoint_policy){.budget = 4, .keep = 26});
    cr_assert_eq(count_of(&kept, AD_APPLY, AD_OP_EXP), 1);
    cr_assert_eq(count_of(&repeated, AD_APPLY, AD_OP_EXP), 2);
    cr_assert_eq(count_of(&repeated, AD_ARRAY, 0), 0);
}

/* Rates that a triangular nest updates in place, as in a market model of interest rates. */
TEST(ir_adjoint_storage, an_array_updated_in_place_is_logged_or_else_saved_for_each_outer_turn)
{
    enum {
        RATES = 16,
        STEPS = 8
    };
    ad_ref x[RATES], sum = AD_REF_ZERO;
    AD_SCOPED_BUILDER code = begin_function(x, RATES);
    ad_builder *builder = &code;
    const ad_ref rates = ad_emit_array(builder, RATES, AD_REF_UNUSED, false);
    item at = {0};
    for (int k = 0; k < RATES; k++) {
        ad_emit_write(builder, AD_SET, rates, ad_emit_integer_constant(builder, k), x[k]);
        at.rows[X][k] = at.rows[Y_ADJOINT][k] = 0.01 * (k + 1);
    }
    test_loop step = {.constant = STEPS};
    begin_test_loop(builder, &step, NULL, 0);
    const ad_loop_bounds later = {.lower = step.counter,
                                  .upper = ad_emit_integer_constant(builder, RATES),
                                  .most_turns = RATES};
    const ad_ref i = ad_begin_loop(builder, later, (ad_carried){.values = &sum, .count = 1});
    const ad_expr rate = AD_EXPR(ad_emit_get(builder, rates, i));
    sum = FMA(rate, K(0.1), AD_EXPR(sum)).ref;
    ad_emit_write(builder, AD_SET, rates, i, MUL(rate, EXP(AD_EXPR(sum))).ref);
    ad_end_region(builder, i, AD_REF_UNUSED, &sum);
    end_test_loop(builder, &step, NULL);
    ad_emit(builder, (ad_instr){.kind = AD_STORE_ARRAY, .args = {rates}, .size = RATES, .port = Y});

    AD_SCOPED_IR logged = adjoint_of(builder, (ad_adjoint_policy){.budget = 256, .keep = 12});
    AD_SCOPED_IR saved = adjoint_of(builder, (ad_adjoint_policy){.budget = 255, .keep = 12});
    cr_assert_eq(count_of(&logged, AD_APPLY, AD_OP_EXP), 1);
    cr_assert_eq(count_of(&saved, AD_APPLY, AD_OP_EXP), 2);
    OK(ad_ir_unroll(&code.ir, 10000, &code.ir));
    cr_assert(ad_ir_is_straight_line(&code.ir));
    const item want = run_adjoint(builder, AD_DEFAULT_ADJOINT_POLICY, at);
    const item by_log = run_item(&logged, at), by_snapshots = run_item(&saved, at);
    ALL_NEAR(by_log.rows[X_ADJOINT], want.rows[X_ADJOINT], RATES, 1e-13);
    ALL_NEAR(by_snapshots.rows[X_ADJOINT], want.rows[X_ADJOINT], RATES, 1e-13);
    cr_assert_lt(by_snapshots.outcome.peak_elements, by_log.outcome.peak_elements);
}

TEST(ir_adjoint_storage, each_level_of_nesting_adds_two_copies_of_the_innermost_body)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER code = begin_function(x, 2);
    ad_builder *builder = &code;
    test_loop loops[AD_MAX_NESTING];
    ad_ref y = x[0];
    for (int depth = 0; depth < AD_MAX_NESTING; depth++) {
        loops[depth] = (test_loop){.kind = UNKNOWN_COUNT, .computed = x[1]};
        begin_test_loop(builder, &loops[depth], &y, 1);
    }
    y = SINH(AD_EXPR(y)).ref;
    for (int depth = AD_MAX_NESTING; depth-- > 0;)
        end_test_loop(builder, &loops[depth], &y);
    store_result(builder, 0, y);
    AD_SCOPED_IR adjoint = adjoint_of(builder, AD_DEFAULT_ADJOINT_POLICY);
    cr_assert_leq(count_of(&adjoint, AD_APPLY, AD_OP_SINH), 2 * (size_t)AD_MAX_NESTING);
    cr_assert_eq(count_of(&adjoint, AD_APPLY, AD_OP_COSH), 1);
    const item got = run_item(&adjoint, (item){.rows = {[X] = {0.5, 1}, [Y_ADJOINT] = {1}}});
    NEAR(got.rows[X_ADJOINT][0], cosh(0.5), 1e-15);
}

TEST(ir_adjoint_storage, a_state_too_large_to_checkpoint_is_refused)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER code = begin_function(x, 2);
    ad_builder *builder = &code;
    const ad_ref array = ad_emit_array(builder, 1 << 28, AD_REF_UNUSED, true);
    test_loop loop = {.kind = UNKNOWN_COUNT, .computed = x[1]};
    begin_test_loop(builder, &loop, x, 1);
    ad_emit_write(builder, AD_ADD_TO, array, loop.counter, x[0]);
    x[0] = MUL(AD_EXPR(x[0]), AD_EXPR(ad_emit_get(builder, array, AD_REF_ZERO))).ref;
    end_test_loop(builder, &loop, x);
    store_result(builder, 0, x[0]);
    AD_SCOPED_IR adjoint = {0};
    FAILS(ad_ir_adjoint(&code.ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED},
                        AD_DEFAULT_ADJOINT_POLICY, &adjoint),
          AD_ERROR_LIMIT, "less state");
}

/* Each loop's sum starts passive, and needs a carry that only the next turn reads. An analysis that
 * walked the whole code again for each of them would take minutes. */
Test(ir_adjoint_storage, a_long_chain_of_loops_takes_linear_time, .timeout = 30)
{
    enum {
        LOOPS = 20000
    };
    ad_ref y;
    AD_SCOPED_BUILDER code = begin_function(&y, 1);
    ad_builder *builder = &code;
    for (int k = 0; k < LOOPS; k++) {
        ad_ref state[] = {AD_REF_ZERO, AD_REF_ZERO};
        test_loop loop = {.constant = 2};
        begin_test_loop(builder, &loop, state, 2);
        state[0] = FMA(AD_EXPR(state[1]), AD_EXPR(state[1]), AD_EXPR(state[0])).ref;
        state[1] = SQRT(AD_EXPR(y)).ref;
        end_test_loop(builder, &loop, state);
        y = state[0];
    }
    store_result(builder, 0, y);
    const item got = run_adjoint(builder, AD_DEFAULT_ADJOINT_POLICY,
                                 (item){.rows = {[X] = {4}, [Y_ADJOINT] = {1}}});
    SAME(got.rows[X_ADJOINT][0], 1);
}

/* Writes h[i] = sin(x[0] * s), where s sums h[j] * h[i - 1 - j] over j < i, and h[0] = x[0]. A turn
 * writes its element at its end, or else the next turn does so at its start. */
static void write_convolution(ad_builder *builder, const ad_ref *x, test_loop *step, bool late)
{
    const ad_ref history = ad_emit_array(builder, step->constant + 1, AD_REF_UNUSED, false);
    const ad_ref one = ad_emit_integer_constant(builder, 1);
    ad_ref y = x[0], sum = AD_REF_ZERO;
    if (!late)
        ad_emit_write(builder, AD_SET, history, AD_REF_ZERO, y);
    begin_test_loop(builder, step, &y, 1);
    const ad_ref i = ad_emit_integer(builder, AD_INT_ADD, step->counter, one);
    if (late)
        ad_emit_write(builder, AD_SET, history, step->counter, y);
    const ad_ref j =
        ad_begin_loop(builder, (ad_loop_bounds){.upper = i, .most_turns = step->constant},
                      (ad_carried){.values = &sum, .count = 1});
    const ad_ref mirrored = ad_emit_integer(builder, AD_INT_SUB, step->counter, j);
    const ad_expr early = AD_EXPR(ad_emit_get(builder, history, j));
    sum = FMA(early, AD_EXPR(ad_emit_get(builder, history, mirrored)), AD_EXPR(sum)).ref;
    ad_end_region(builder, j, AD_REF_UNUSED, &sum);
    y = SIN(MUL(AD_EXPR(x[0]), AD_EXPR(sum))).ref;
    if (!late) {
        ad_emit_write(builder, AD_ADD_TO, history, AD_REF_ZERO, MUL(AD_EXPR(y), K(0.01)).ref);
        ad_emit_write(builder, AD_SET, history, i, y);
    }
    end_test_loop(builder, step, &y);
    store_result(builder, 0, y);
}

TEST(ir_adjoint_storage, a_loop_that_reads_its_history_logs_only_its_writes)
{
    const uint32_t turns = 100;
    const item at = {.rows = {[X] = {0.6, turns}, [Y_ADJOINT] = {1}}};
    for (int late = 0; late < 2; late++) {
        item want = {0};
        for (loop_kind kind = 0; kind < LOOP_KINDS; kind++) {
            ad_ref x[2];
            AD_SCOPED_BUILDER code = begin_function(x, 2);
            write_convolution(
                &code, x, &(test_loop){.kind = kind, .constant = turns, .computed = x[1]}, late);
            const item kept = run_adjoint(&code, AD_DEFAULT_ADJOINT_POLICY, at);
            const item checkpointed = run_adjoint(&code, (ad_adjoint_policy){.budget = 50}, at);
            if (kind == CONSTANT_COUNT) {
                cr_assert_lt(kept.outcome.peak_elements, 10 * (size_t)turns);
                OK(ad_ir_unroll(&code.ir, 1000000, &code.ir));
                cr_assert(ad_ir_is_straight_line(&code.ir));
                want = run_adjoint(&code, AD_DEFAULT_ADJOINT_POLICY, at);
            }
            NEAR(kept.rows[X_ADJOINT][0], want.rows[X_ADJOINT][0], 1e-11);
            NEAR(checkpointed.rows[X_ADJOINT][0], want.rows[X_ADJOINT][0], 1e-11);
        }
    }
}
