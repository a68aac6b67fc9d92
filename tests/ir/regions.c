/* Regions in the builder, in liveness, and in the analysis of what items share. */
#include "ir/regions.h"
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"

static ad_ref begin_turns(ad_builder *b, ad_ref upper, ad_ref *state, size_t count)
{
    return ad_begin_loop(b, (ad_loop_bounds){.upper = upper, .most_turns = 100},
                         (ad_carried){.values = state, .count = count});
}

TEST(ir_regions, a_value_is_merged_only_with_one_that_is_in_scope)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    const ad_ref sine = ad_emit_unary(&b, AD_OP_SIN, x);
    const ad_ref branch = ad_begin_if(&b, x, (ad_carried){0});
    const ad_ref inside = ad_emit_unary(&b, AD_OP_COS, x);
    cr_assert_eq(ad_emit_unary(&b, AD_OP_SIN, x), sine);
    ad_end_region(&b, branch, AD_REF_UNUSED, NULL);
    const ad_ref after = ad_emit_unary(&b, AD_OP_COS, x);
    cr_assert_neq(after, inside);
    cr_assert_eq(ad_emit_unary(&b, AD_OP_COS, x), after);
}

TEST(ir_regions, pruning_follows_carries_from_turn_to_turn)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    ad_ref state[] = {x, x, x};
    const ad_ref loop = begin_turns(&b, ad_emit_integer_constant(&b, 3), state, 3);
    /* The second carry is needed only by the first, in the next turn, and the third by nothing. */
    ad_ref next[] = {state[1], ad_emit_unary(&b, AD_OP_SIN, state[1]),
                     ad_emit_unary(&b, AD_OP_COS, state[2])};
    ad_end_region(&b, loop, AD_REF_UNUSED, next);
    const ad_ref unused = ad_begin_if(&b, x, (ad_carried){0});
    ad_end_region(&b, unused, AD_REF_UNUSED, NULL);
    store_result(&b, 0, next[0]);
    OK(ad_ir_prune(&b.ir));
    cr_assert_str_eq(instructions_of(&b.ir), "v1 = load port0[0]\n"
                                             "v3 = loop 0, 3 (size 3)\n"
                                             "  v4 = carry v1, of v3\n"
                                             "  v5 = carry v1, of v3\n"
                                             "  v6 = sin v5\n"
                                             "  v7:  next v5, of v4\n"
                                             "  v8:  next v6, of v5\n"
                                             "v9:  end of v3\n"
                                             "v10 = result of v4\n"
                                             "v11:  store port1[0], v10\n");
}

TEST(ir_regions, what_a_loop_uses_from_outside_lives_to_its_end)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER b = begin_function(x, 2);
    ad_ref state = x[0];
    const ad_ref upper = ad_emit_integer_constant(&b, 3), loop = begin_turns(&b, upper, &state, 1);
    const ad_ref product = ad_emit_binary(&b, AD_OP_MUL, state, x[1]);
    state = ad_emit_unary(&b, AD_OP_SIN, product);
    ad_end_region(&b, loop, AD_REF_UNUSED, &state);
    const ad_ref end = state - 1;
    AD_SCOPED uint32_t *last_uses = ad_ir_last_uses(&b.ir, NULL);
    cr_assert_eq(last_uses[x[0]], loop + 1);
    cr_assert_eq(last_uses[x[1]], end);
    cr_assert_eq(last_uses[upper], end);
    cr_assert_eq(last_uses[product], product + 1);
    cr_assert_eq(last_uses[product + 1], end);
}

TEST(ir_regions, items_in_step_share_a_counter_but_not_where_it_ends)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    ad_ref state[] = {AD_REF_ZERO, AD_REF_ZERO};
    const ad_ref loop = begin_turns(&b, ad_emit_to_integer(&b, x), state, 2);
    const ad_ref shared = state[0], own = state[1];
    state[0] = ad_emit_binary(&b, AD_OP_ADD, shared, ad_emit_to_real(&b, loop));
    state[1] = ad_emit_binary(&b, AD_OP_ADD, own, x);
    ad_end_region(&b, loop, AD_REF_UNUSED, state);
    AD_SCOPED bool *same = ad_ir_same_in_step(&b.ir);
    cr_assert(same[loop] && same[shared]);
    cr_assert(!same[own] && !same[state[0]]);
}

TEST(ir_regions, a_loop_stops_after_the_turn_in_which_it_is_told_to)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER b = begin_function(x, 2);
    ad_ref state = x[0];
    const ad_ref loop = begin_turns(&b, ad_emit_integer_constant(&b, 100), &state, 1);
    state = ad_emit_binary(&b, AD_OP_ADD, state, state);
    ad_end_region(&b, loop, ad_emit_binary(&b, AD_OP_LT, x[1], state), &state);
    store_result(&b, 1, ad_emit_to_real(&b, ad_emit_final_counter(&b, loop)));
    store_result(&b, 0, state);
    OK(ad_ir_prune(&b.ir));
    double y[2];
    evaluate_item(&b.ir, (double *[]){DOUBLES(1, 20), y});
    ALL_SAME(y, 32, 5);
}

TEST(ir_regions, terms_that_both_bounds_share_cancel_in_the_most_turns)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    const ad_ref i = ad_emit_checked_integer(&b, x, 0, 1000, AD_ITEM_BAD_COUNT);
    const ad_ref length = ad_emit_integer_constant(&b, 13), one = ad_emit_integer_constant(&b, 1);
    const ad_ref first = ad_emit_integer(&b, AD_INT_MUL, i, length);
    const ad_ref next =
        ad_emit_integer(&b, AD_INT_MUL, ad_emit_integer(&b, AD_INT_ADD, i, one), length);
    const ad_ref limit = ad_emit_integer_constant(&b, 5000);
    const ad_ref unbounded = ad_emit_to_integer(&b, ad_emit_unary(&b, AD_OP_EXP, x));
    const struct {
        ad_ref lower, upper;
        uint32_t size;
    } cases[] = {{first, next, 13},
                 {next, first, 0},
                 {i, next, 12013},
                 {first, ad_emit_integer(&b, AD_INT_MIN, next, limit), 13},
                 {first, ad_emit_integer(&b, AD_INT_MAX, next, limit), 5000},
                 {ad_emit_integer(&b, AD_INT_MAX, first, limit), next, 13},
                 {ad_emit_integer(&b, AD_INT_MIN, first, limit), next, 8013},
                 /* The lower bound could wrap around. */
                 {ad_emit_integer(&b, AD_INT_ADD, unbounded, one), unbounded, 100000}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        const ad_loop_bounds bounds = {
            .lower = cases[c].lower, .upper = cases[c].upper, .most_turns = 100000};
        const ad_ref loop = ad_begin_loop(&b, bounds, (ad_carried){0});
        cr_assert_eq(ad_builder_at(&b, loop)->size, cases[c].size, "case %zu", c);
        ad_end_region(&b, loop, AD_REF_UNUSED, NULL);
    }
}
