/* The contraction pass, on code that is written by hand. */
#include "ir/code.h"
#include "ir/passes/passes.h"

/* Stores x0 * x1 + x2, and the product too if it `is_used_twice`. */
static void write_multiply_add(bool derivative_only, bool is_used_twice, ad_ir *ir)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER builder = begin_function(x, 3);
    builder.derivative_only = derivative_only;
    const ad_ref product = ad_emit_binary(&builder, AD_OP_MUL, x[0], x[1]);
    const ad_ref sum = ad_emit_binary(&builder, AD_OP_ADD, product, x[2]);
    builder.derivative_only = false;
    store_result(&builder, 0, sum);
    if (is_used_twice)
        store_result(&builder, 1, product);
    OK(ad_builder_finish(&builder, "test", ir));
}

TEST(ir_contract, a_product_in_derivative_code_is_fused_into_its_sum)
{
    AD_SCOPED_IR ir = {0};
    write_multiply_add(true, false, &ir);
    OK(ad_ir_contract(&ir));
    cr_assert_str_eq(instructions_of(&ir), "v1 = load port0[0]\n"
                                           "v2 = load port0[1]\n"
                                           "v3 = load port0[2]\n"
                                           "v4 = muladd v1, v2, v3  ; derivative-only\n"
                                           "v5:  store port1[0], v4\n");
}

TEST(ir_contract, the_functions_own_products_keep_their_rounding)
{
    AD_SCOPED_IR ir = {0};
    write_multiply_add(false, false, &ir);
    OK(ad_ir_contract(&ir));
    CONTAINS(instructions_of(&ir), "v4 = mul v1, v2\nv5 = add v3, v4\n");
}

TEST(ir_contract, a_product_with_another_use_is_not_computed_twice)
{
    AD_SCOPED_IR ir = {0};
    write_multiply_add(true, true, &ir);
    OK(ad_ir_contract(&ir));
    CONTAINS(instructions_of(&ir), "v5 = add v3, v4");
}
