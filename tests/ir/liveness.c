/* Needed values, last uses and slots, on code whose answers can be read off. */
#include "ir/liveness.h"
#include "ir/code.h"

/* v1 = load, v2 = sin v1, v3 = cos v1, v4 = mul v1, v2, and v5 stores v4. */
static ad_builder sample_code(void)
{
    ad_ref x;
    ad_builder builder = begin_function(&x, 1);
    const ad_ref sine = ad_emit_unary(&builder, AD_OP_SIN, x);
    ad_emit_unary(&builder, AD_OP_COS, x);
    store_result(&builder, 0, ad_emit_binary(&builder, AD_OP_MUL, x, sine));
    return builder;
}

TEST(ir_liveness, what_a_needed_instruction_depends_on_is_needed)
{
    AD_SCOPED_BUILDER builder = sample_code();
    bool needed[6] = {[4] = true};
    OK(ad_ir_mark_needed(&builder.ir, needed));
    cr_assert_arr_eq(needed + 1, ((bool[]){true, true, false, true, false}), 5 * sizeof(bool));
}

TEST(ir_liveness, last_uses_follow_the_callers_times)
{
    AD_SCOPED_BUILDER builder = sample_code();
    AD_SCOPED uint32_t *in_order = ad_ir_last_uses(&builder.ir, NULL);
    cr_assert_arr_eq(in_order + 1, ((uint32_t[]){4, 4, 0, 5, 0}), 5 * sizeof(uint32_t));
    /* The cosine runs last, and the store not at all. */
    AD_SCOPED uint32_t *reordered = ad_ir_last_uses(&builder.ir, (uint32_t[]){0, 1, 2, 9, 3, 0});
    cr_assert_arr_eq(reordered + 1, ((uint32_t[]){9, 3, 0, 0, 0}), 5 * sizeof(uint32_t));
}

TEST(ir_liveness, a_slot_is_taken_again_only_once_its_value_has_died)
{
    ad_lifetime values[] = {{.born = 0, .dies = 3},
                            {.born = 1, .dies = 2},
                            {.born = 2, .dies = 4},
                            {.born = 2, .dies = 2},
                            {.born = 3, .dies = 4}};
    uint32_t slots;
    OK(ad_slots_assign(values, COUNT(values), 4, &slots));
    cr_assert_eq(slots, 2);
    cr_assert_neq(values[1].slot, values[0].slot);
    cr_assert_eq(values[2].slot, values[1].slot);
    cr_assert_eq(values[4].slot, values[0].slot);
}
