/* The rule for redoing a NaN: which repairs are dropped, and when code runs again. */
#include "ir/passes/relax.h"
#include "ir/code.h"
#include "ir/integers.h"
#include "ir/regions.h"

TEST(ir_relax, a_repair_is_dropped_only_if_its_nan_would_be_seen)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER builder = begin_function(x, 3);
    builder.derivative_only = true;
    store_result(&builder, 0, ad_emit_binary(&builder, AD_OP_MULZ, x[0], x[1]));
    const ad_ref hidden = ad_emit_binary(&builder, AD_OP_MULZ, x[0], x[2]);
    store_result(&builder, 1, ad_emit_binary(&builder, AD_OP_FMAX, hidden, x[1]));
    bool changed;
    OK(ad_ir_relax(&builder.ir, &changed));
    cr_assert(changed);
    CONTAINS(instructions_of(&builder.ir), "= mul v1, v2");
    CONTAINS(instructions_of(&builder.ir), "= mulz v1, v3");
}

/* In each turn, p = mulz(p, x0) goes to an array, and q = mulz(q, x1) is tested in the next turn.
 * The array is stored, and so is the fmax of an element if it `is_hidden`. */
static const char *relaxed_loop(bool is_hidden)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER b = begin_function(x, 3);
    b.derivative_only = true;
    const ad_ref array = ad_emit_array(&b, 2, AD_REF_UNUSED, true);
    ad_ref state[] = {x[2], x[2]};
    const ad_loop_bounds bounds = {.upper = ad_emit_integer_constant(&b, 2), .most_turns = 2};
    const ad_ref turn = ad_begin_loop(&b, bounds, (ad_carried){.values = state, .count = 2});
    const ad_ref chosen = ad_emit_op(&b, AD_OP_SELECT, state[1], state[0], x[0]);
    ad_emit_write(&b, AD_ADD_TO, array, turn, chosen);
    state[0] = ad_emit_binary(&b, AD_OP_MULZ, state[0], x[0]);
    state[1] = ad_emit_binary(&b, AD_OP_MULZ, x[2], x[1]);
    ad_end_region(&b, turn, AD_REF_UNUSED, state);
    ad_emit(&b, (ad_instr){.kind = AD_STORE_ARRAY, .args = {array}, .size = 2, .port = 1});
    const ad_ref element = ad_emit_get(&b, array, AD_REF_ZERO);
    store_result(&b, 2, is_hidden ? ad_emit_binary(&b, AD_OP_FMAX, element, x[1]) : state[0]);
    OK(ad_ir_relax(&b.ir, &(bool){false}));
    return instructions_of(&b.ir);
}

TEST(ir_relax, a_nan_is_followed_through_carries_and_arrays)
{
    CONTAINS(relaxed_loop(false), "= mul v1, v");
    CONTAINS(relaxed_loop(false), "= mulz v2, v3");
    cr_expect_eq(occurrences(relaxed_loop(true), "= mulz"), 2);
}

/* Stands for code. It notes each run as 'q' for relaxed or 'r' for repaired. */
typedef struct fake_code {
    int64_t nonfinite_if_relaxed, nonfinite_if_repaired;
    char runs[8];
} fake_code;

static ad_status run_fake(void *context, bool relaxed, int64_t *nonfinite)
{
    fake_code *code = context;
    code->runs[strlen(code->runs)] = relaxed ? 'q' : 'r';
    *nonfinite = relaxed ? code->nonfinite_if_relaxed : code->nonfinite_if_repaired;
    return AD_OK;
}

static void check_two_calls(bool changed, int64_t if_relaxed, int64_t if_repaired, const char *runs)
{
    ad_relaxation relaxation = {.changed = changed};
    fake_code code = {.nonfinite_if_relaxed = if_relaxed, .nonfinite_if_repaired = if_repaired};
    for (int call = 0; call < 2; call++)
        OK(ad_run_with_repairs_if_needed(&relaxation, run_fake, &code));
    cr_assert_str_eq(code.runs, runs);
}

TEST(ir_relax, code_runs_again_only_after_a_nan_that_a_repair_could_remove)
{
    check_two_calls(true, 0, 0, "qq");
    check_two_calls(false, 2, 2, "qq");
    check_two_calls(true, 2, 2, "qrqr");
}

TEST(ir_relax, code_whose_repairs_have_helped_is_not_run_relaxed_again)
{
    check_two_calls(true, 2, 1, "qrr");
}
