/* Rewrites composite operations into the primitives that executors implement.
 *
 *     v2 = normcdf v1          ->    v3 = mul v1, -0.7071067811865476
 *                                    v4 = erfc v3
 *                                    v6 = mul v4, 0.5
 *
 * A composite has a derivative rule of its own, which is lost here, so this comes after all
 * differentiation. The builder does the work, as it does for any code that is not in function form.
 * Batches and loops therefore do it while they bind, and need not run this pass. */
#include "ir/builder.h"
#include "ir/passes/passes.h"

ad_status ad_ir_to_primitives(const ad_ir *function, ad_ir *primitive)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!names)
        return ad_fail_memory();
    builder.ir.form = AD_FORM_PRIMITIVE;
    for (size_t i = 1; i < function->code.count; i++)
        names[i] = ad_emit_copy(&builder, &function->code.items[i], names);
    return ad_builder_finish(&builder, "primitives", primitive);
}
