/* Runs the steps of analysis in order. They are described in analysis.h. */
#include "kernel/analyse/analyse.h"

#include "ir/passes/passes.h"
#include "kernel/analyse/analysis.h"

void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition)
{
    if (condition)
        ad_body_store(a->body, a->builder, (ad_body_port){.kind = AD_PORT_FAULT, .which = fault},
                      condition, 0, 0);
}

static ad_status run_steps(ad_analysis *a, const ad_trace *trace)
{
    AD_TRY(ad_analysis_translate(a, trace));
    ad_elements_flush(a);
    AD_TRY(a->builder->status);
    AD_TRY(ad_analysis_check_bounds(a));
    return ad_analysis_check_integers(a);
}

ad_status ad_body_analyse(const ad_trace *trace, const ad_box *box, ad_body *body)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    *body = (ad_body){.box = *box};
    ad_analysis a = {.builder = &builder,
                     .body = body,
                     .views = trace->views.items,
                     .one = ad_emit_constant(&builder, 1)};
    const ad_status status = run_steps(&a, trace);
    free(a.elements.items);
    AD_TRY(status);
    AD_TRY(ad_builder_finish(&builder, "analyse_body", &body->function));
    return ad_ir_mark_bit_exact(&body->function);
}
