/* For tests that write a few instructions by hand, run a pass, and read the result as text. */
#ifndef TESTS_IR_CODE_H
#define TESTS_IR_CODE_H

#include "ir/builder.h"
#include "ir/print.h"
#include "support/check.h"

#include <string.h>

/* Starts a function with `count` inputs in port 0, which it loads into x, and a port 1 for as many
 * results. */
static inline ad_builder begin_function(ad_ref *x, uint32_t count)
{
    ad_builder builder = ad_builder_new(NULL);
    ad_builder_add_port(&builder, (ad_port){.width = count});
    ad_builder_add_port(&builder, (ad_port){.width = count});
    for (uint32_t k = 0; k < count; k++)
        x[k] = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = 0, .column = k});
    return builder;
}

static inline void store_result(ad_builder *builder, uint32_t column, ad_ref value)
{
    ad_emit(builder, (ad_instr){.kind = AD_STORE, .args = {value}, .port = 1, .column = column});
}

/* The whole listing of the code. It is valid until the next call. */
static inline const char *listing_of(const ad_ir *ir)
{
    static char text[4096];
    FILE *stream = fmemopen(text, sizeof text, "w");
    cr_assert_not_null(stream);
    ad_ir_print(ir, stream);
    fclose(stream);
    return text;
}

/* The same without the declarations. */
static inline const char *instructions_of(const ad_ir *ir)
{
    return strstr(listing_of(ir), "\n\n") + 2;
}

#endif
