/* The rule for redoing a NaN: which repairs are dropped, and when code runs again. */
#include "ir/passes/relax.h"
#include "ir/code.h"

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
