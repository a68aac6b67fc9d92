#include "ir/builder.h"
#include "ir/passes/passes.h"

ad_status ad_ir_lower(const ad_ir *function, ad_ir *lowered)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!names)
        return ad_fail_memory();
    builder.ir.form = AD_FORM_LOWERED;
    for (size_t i = 1; i < function->code.count; i++)
        names[i] = ad_emit_copy(&builder, &function->code.items[i], names);
    return ad_builder_finish(&builder, "lower", lowered);
}
