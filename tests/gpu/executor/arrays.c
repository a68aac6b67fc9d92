/* Local arrays on the GPU: those that grow, those that pass between kernels, and stores of them. */
#include "gpu/executor/runs.h"
#include "gpu/runtime/support.h"

#include <string.h>

enum {
    INPUT,
    OUTPUT
};

/* Keeps the terms of a sequence in an array, and then folds them from last to first. */
static ad_ref fold_backwards(ad_builder *b, ad_ref x, ad_ref length)
{
    const ad_ref array = ad_emit_array(b, 1 << 24, length, false);
    ad_loop_bounds bounds = {.upper = length, .most_turns = 1 << 24};
    ad_ref turn = ad_begin_loop(b, bounds, (ad_carried){.values = &x, .count = 1});
    ad_emit_write(b, AD_SET, array, turn, x);
    x = ad_emit_op(b, AD_OP_FMA, x, ad_emit_constant(b, -0.999), ad_emit_constant(b, 1));
    ad_end_region(b, turn, AD_REF_UNUSED, &x);
    const ad_ref last = ad_emit_get(b, array, affine(b, length, 1, -1));
    bounds.descending = true;
    turn = ad_begin_loop(b, bounds, (ad_carried){.values = &x, .count = 1});
    x = ad_emit_op(b, AD_OP_FMA, x, ad_emit_constant(b, 0.9), ad_emit_get(b, array, turn));
    ad_end_region(b, turn, AD_REF_UNUSED, &x);
    return ad_emit_binary(b, AD_OP_ADD, x, last);
}

/* One item in `period` has arrays of about `longest` elements, which get longer in each turn of a
 * loop. The others have short ones. With `adds`, each turn also adds to the output. */
static void write_growing(int64_t period, int64_t longest, bool adds, ad_ir *ir)
{
    AD_SCOPED_BUILDER builder = begin_bound((ad_port[]){{.width = 1}, {.width = 1}}, 2);
    ad_builder *b = &builder;
    const ad_ref is_long = ad_emit_integer(b, AD_INT_EQ, item_modulo(b, period), whole(b, 5));
    const ad_ref unit =
        ad_emit_integer_op(b, AD_INT_SELECT, is_long, whole(b, longest / 3), item_modulo(b, 4));
    ad_ref x = fold_backwards(b, load(b, INPUT, 0), affine(b, unit, 1, 1));
    const ad_ref turn = ad_begin_loop(b, (ad_loop_bounds){.upper = whole(b, 4), .most_turns = 4},
                                      (ad_carried){.values = &x, .count = 1});
    if (adds)
        ad_emit(b, (ad_instr){.kind = AD_SCATTER_ADD,
                              .args = {x, item_modulo(b, INT32_MAX)},
                              .port = OUTPUT});
    x = fold_backwards(b, x, affine(b, ad_emit_integer(b, AD_INT_MUL, unit, turn), 1, 1));
    ad_end_region(b, turn, AD_REF_UNUSED, &x);
    if (!adds)
        store(b, OUTPUT, 0, x);
    OK(ad_builder_finish(b, "growing", ir));
}

TEST(gpu_arrays, grow_until_every_item_fits_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_growing(100, 3000, false, &ir);
    expect_as_on_the_cpu(&ir, 1001);
}

TEST(gpu_arrays, grow_before_anything_is_added_to_a_port_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_growing(100, 3000, true, &ir);
    expect_as_on_the_cpu(&ir, 1001);
}

/* All the items' arrays would take 200 GB. */
TEST(gpu_arrays, take_turns_with_the_storage_that_the_budget_allows_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_growing(100000, 60000, false, &ir);
    expect_as_on_the_cpu(&ir, 300001);
}

TEST(gpu_arrays, that_may_grow_are_refused_in_a_stream_capture_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_growing(100, 3000, false, &ir);
    ad_jit jit;
    start(&jit, &ir, AD_CUDA, "always");
    void *stream, *graph;
    cr_assert_eq(DRIVER("cuStreamCreate", void **, unsigned)(&stream, 1), 0);
    ad_stream_set(stream);
    cr_assert_eq(DRIVER("cuStreamBeginCapture_v2", void *, int)(stream, 0), 0);
    const ad_place places[2] = {0};
    cr_expect_neq(ad_jit_run(&jit, &(ad_launch){.extents = {1001}, .places = places}), AD_OK);
    CONTAINS(ad_last_error(), "captur");
    cr_expect_eq(DRIVER("cuStreamEndCapture", void *, void **)(stream, &graph), 0);
    ad_stream_set(NULL);
    ad_jit_free(&jit);
}

/* Many loops in a row, with a check and an integer that pass from the first to the last. They all
 * update one array, which is stored at the end. */
static void write_long(int loops, uint32_t size, ad_order order, ad_ir *ir)
{
    const ad_port ports[] = {{.width = 1}, {.width = size + 2, .order = order}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref array = ad_emit_array(b, size, AD_REF_UNUSED, true), offset = item_modulo(b, 11);
    ad_emit_check(b, ad_emit_integer(b, AD_INT_LT, AD_REF_ZERO, offset), AD_ITEM_BAD_COUNT);
    ad_ref x = load(b, INPUT, 0);
    for (int n = 0; n < loops; n++) {
        const ad_loop_bounds bounds = {.upper = whole(b, 3), .most_turns = 3};
        const ad_ref turn = ad_begin_loop(b, bounds, (ad_carried){.values = &x, .count = 1});
        for (int k = 0; k < 30; k++)
            x = ad_emit_binary(b, AD_OP_DIV, ad_emit_constant(b, n + k + 1), x);
        const ad_ref place = ad_emit_integer(b, AD_INT_ADD, affine(b, turn, 7, n), offset);
        ad_emit_write(b, AD_ADD_TO, array, ad_emit_integer(b, AD_INT_MOD, place, whole(b, size)),
                      x);
        ad_end_region(b, turn, AD_REF_UNUSED, &x);
    }
    store(b, OUTPUT, 0, ad_emit(b, (ad_instr){.kind = AD_STATUS}));
    ad_emit(
        b, (ad_instr){
               .kind = AD_STORE_ARRAY, .args = {array}, .size = size, .port = OUTPUT, .column = 1});
    OK(ad_builder_finish(b, "long", ir));
}

TEST(gpu_arrays, are_stored_in_every_layout_on_cuda)
{
    require_gpu();
    for (ad_order order = AD_ORDER_ANY; order <= AD_ORDER_COLUMNS; order++)
        for (uint32_t size = 5; size < 200; size += 155) {
            AD_SCOPED_IR ir = {0};
            write_long(2, size, order, &ir);
            expect_as_on_the_cpu(&ir, 333);
        }
}

TEST(gpu_arrays, pass_between_kernels_with_the_status_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_long(42, 37, AD_ORDER_COLUMNS, &ir);
    expect_as_on_the_cpu(&ir, 333);
}

TEST(gpu_arrays, compile_with_nvrtc)
{
    AD_SCOPED_IR growing = {0}, cut = {0};
    write_growing(100, 3000, true, &growing);
    CONTAINS(compile_both_tiers(&growing, true), "ad_claim_rows");
    write_long(42, 37, AD_ORDER_COLUMNS, &cut);
    CONTAINS(compile_both_tiers(&cut, false), "item.resume");
}
