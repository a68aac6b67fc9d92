/* A check that follows a store, as it may in a derivative program, still flags that output. */
#include "ir/code.h"
#include "ir/integers.h"
#include "ir/regions.h"
#include "program/program.h"

EXECUTOR_SUITE(batch_late_checks)

/* Stores x0, and the array (x1, x2), which it then overwrites. Last, it checks that x0 is not 0. */
static const ad_program *checked_last(void)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER b = begin_function(x, 3);
    store_result(&b, 0, x[0]);
    const ad_ref array = ad_emit_array(&b, 2, AD_REF_UNUSED, false);
    for (int k = 0; k < 2; k++)
        ad_emit_write(&b, AD_SET, array, ad_emit_integer_constant(&b, k), x[1 + k]);
    ad_emit(&b,
            (ad_instr){.kind = AD_STORE_ARRAY, .args = {array}, .size = 2, .port = 1, .column = 1});
    ad_emit_write(&b, AD_SET, array, AD_REF_ZERO, x[0]);
    ad_emit_check(&b, ad_emit_get(&b, array, AD_REF_ZERO), AD_ITEM_BAD_INDEX);
    AD_SCOPED_IR function = {0};
    OK(ad_builder_finish(&b, "test", &function));
    ad_program *program;
    OK(ad_program_new(&function, 1, &(ad_labels){0}, &program));
    return keep_program(program);
}

EXECUTOR_TEST(batch_late_checks, outputs_that_were_stored_before_the_check_are_nan_and_in_no_sum)
{
    const ad_program *program = checked_last();
    ad_view *x = VIEW(DOUBLES(1, 2, 3, 0, 5, 6, 7, 8, 9), AD_SHAPE(3, 3), .space = space);
    ad_view *rows = VIEW(NULL, AD_SHAPE(3, 3), .space = space);
    ad_view *sums = VIEW(NULL, AD_SHAPE(3), .space = space);
    FAILS(ad_batch_eval(program, AD_VIEWS(x), AD_VIEWS(rows), NULL), AD_ERROR_DIVERGED, "index");
    ALL_SAME(values_of(rows), 1, 2, 3, NAN, NAN, NAN, 7, 8, 9);
    FAILS(ad_batch_eval(program, AD_VIEWS(x), AD_VIEWS(sums), NULL), AD_ERROR_DIVERGED, "index");
    ALL_SAME(values_of(sums), 8, 10, 12);
}
