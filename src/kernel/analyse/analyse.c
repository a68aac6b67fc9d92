/* Runs the steps of analysis in order. They are described in analysis.h. */
#include "kernel/analyse/analyse.h"

#include "ir/passes/passes.h"
#include "ir/reroll/reroll.h"
#include "kernel/analyse/analysis.h"
#include "kernel/analyse/raw.h"

enum {
    /* Inner loops are unrolled while that adds no more instructions than this. A short one, as over
     * three axes or the points of a stencil, then has affine accesses like those of a C loop. */
    UNROLLING_GROWTH = 200,
    /* A body with fewer accesses and fewer nodes than these is analysed and compiled in little
     * time, and runs best as it is. That holds for stencils, and for tiles that reuse what they
     * load. In any other, C loops are rolled up. */
    MANY_ACCESSES = 160,
    MANY_NODES = 3000,
    /* The policy for that: see ir/reroll/reroll.h. */
    LEAST_ROLLED_RUN = 400,
    WORTH_DOUBLING = 1000
};

void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition)
{
    if (condition)
        ad_body_store(a->body, a->builder, (ad_body_port){.kind = AD_PORT_FAULT, .which = fault},
                      condition, 0, 0);
}

void ad_analysis_restart(ad_analysis *a, ad_ir *source)
{
    ad_ir_move(&a->builder->ir, source);
    ad_builder_free(a->builder);
    *a->builder = ad_builder_new(source);
    a->one = ad_emit_constant(a->builder, 1);
}

static ad_status run_steps(ad_analysis *a, const ad_trace *trace, const ad_ir *raw)
{
    AD_TRY(ad_analysis_resolve(a, trace, raw));
    AD_TRY(ad_analysis_check_bounds(a));
    AD_TRY(ad_analysis_check_integers(a));
    for (size_t i = 0; i < a->builder->ir.code.count; i++)
        if (a->builder->ir.code.items[i].kind == AD_CHECK) {
            ad_analysis_add_fault(a, AD_FAULT_CHECK, a->one);
            break;
        }
    return AD_OK;
}

static ad_status analyse_raw(const ad_trace *trace, const ad_ir *raw, const ad_box *box,
                             ad_body *body)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(raw);
    builder.ir.ports.count = 0; /* it keeps the constants, and has ports of its own */
    builder.ir.keep_duplicates = false;
    *body = (ad_body){.rank = (int)trace->rank,
                      .box = *box,
                      .results = (uint32_t)trace->terms,
                      .first_active_number = ad_trace_first_capture(trace),
                      .active_numbers = (uint32_t)trace->captures.count};
    ad_analysis a = {.builder = &builder,
                     .body = body,
                     .views = trace->views.items,
                     .one = ad_emit_constant(&builder, 1)};
    const ad_status status = run_steps(&a, trace, raw);
    free(a.elements.items);
    AD_TRY(status);
    AD_TRY(ad_builder_finish(&builder, "analyse_body", &body->function));
    AD_TRY(ad_ir_hoist(&body->function));
    return ad_ir_mark_bit_exact(&body->function);
}

static ad_status write_raw(const ad_trace *trace, bool for_rolling, ad_ir *raw)
{
    AD_TRY(ad_trace_to_raw(trace, for_rolling, raw));
    if (ad_ir_is_straight_line(raw))
        return AD_OK;
    AD_TRY(ad_ir_hoist(raw));
    AD_TRY(ad_ir_simplify_tables(raw));
    AD_TRY(ad_ir_hoist(raw));
    return ad_ir_unroll(raw, UNROLLING_GROWTH, raw);
}

ad_status ad_body_analyse(const ad_trace *trace, const ad_box *box, ad_body *body)
{
    AD_SCOPED_IR raw = {0};
    AD_TRY(write_raw(trace, false, &raw));
    return analyse_raw(trace, &raw, box, body);
}

static bool is_long(const ad_trace *trace)
{
    size_t nodes = 0, accesses = 0;
    for (const ad_traced_op *op = trace->ops.items; op < trace->ops.items + trace->ops.count;
         op++) {
        nodes += !ad_traced_is_operand(*op) && op->code != AD_TRACED_CONSTANT;
        accesses +=
            op->code == AD_TRACED_LOAD || op->code == AD_TRACED_ASSIGN || op->code == AD_TRACED_ADD;
    }
    return accesses >= MANY_ACCESSES || nodes >= MANY_NODES;
}

ad_status ad_body_analyse_rolled(const ad_trace *trace, const ad_box *box, ad_body *body,
                                 bool *rolled)
{
    *rolled = false;
    if (!is_long(trace))
        return AD_OK;
    AD_SCOPED_IR raw = {0};
    AD_TRY(write_raw(trace, true, &raw));
    AD_TRY(ad_raw_forward_stores(trace, box, &raw));
    const ad_reroll_policy policy = {
        .least_run = LEAST_ROLLED_RUN, .worth_doubling = WORTH_DOUBLING, .may_vary_bounds = true};
    AD_TRY(ad_ir_reroll_with_limits(&raw, policy, rolled));
    if (!*rolled)
        return AD_OK;
    AD_TRY(ad_ir_hoist(&raw));
    return analyse_raw(trace, &raw, box, body);
}
