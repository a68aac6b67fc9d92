/* Comparisons of numbers, and of views by a few instructions of IR that an executor runs in the
 * views' own space. See compare.h. */
#include "library/checkpoint/compare.h"

#include "backend/plans.h"
#include "ir/builder.h"
#include "view/state/copy.h"

#include <math.h>
#include <string.h>

/* All that the IR depends on, and so the key under which its plan is cached. */
typedef struct comparison {
    ad_type type;
    int tolerant;
} comparison;

/* The numbers that a launch passes to the IR. */
enum {
    CODE,
    TOLERANCE,
    NUMBERS
};

static ad_plans plans;

void ad_mismatch_drop(ad_mismatch *mismatch)
{
    ad_view_drop(&mismatch->on_gpu);
}

bool ad_numbers_agree(double a, double b, double tolerance)
{
    return a == b || (isnan(a) && isnan(b)) ||
           fabs(a - b) <= tolerance * fmax(1, fmin(fabs(a), fabs(b)));
}

/* Writes the test of ad_numbers_agree as IR. Items may race to store the code, but all store the
 * same value. */
static ad_status write_comparison(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    const comparison *kind = key;
    (void)context, (void)relaxed;
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = 1;
    builder.ir.numbers = NUMBERS;
    const ad_port elements = {.width = 1, .type = kind->type, .order = AD_ORDER_ITEMS};
    const uint32_t first = ad_builder_add_port(&builder, elements);
    const uint32_t second = ad_builder_add_port(&builder, elements);
    const uint32_t target = ad_builder_add_port(&builder, (ad_port){.width = 1});
    const ad_ref a = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = first});
    const ad_ref b = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = second});
#define OP(op, x, y) ad_emit_op(&builder, AD_OP_##op, x, y, 0)
#define NUMBER(which) ad_emit(&builder, (ad_instr){.kind = AD_NUMBER, .number = (which)})
    ad_ref agree = OP(OR, OP(EQ, a, b), OP(AND, OP(NE, a, a), OP(NE, b, b)));
    if (kind->tolerant) {
        const ad_ref smaller = OP(FMIN, OP(FABS, a, 0), OP(FABS, b, 0));
        const ad_ref size = OP(FMAX, ad_emit_constant(&builder, 1), smaller);
        agree = OP(OR, agree, OP(LE, OP(FABS, OP(SUB, a, b), 0), OP(MUL, NUMBER(TOLERANCE), size)));
    }
    ad_emit(&builder, (ad_instr){.kind = AD_STORE,
                                 .args = {[AD_VALUE] = NUMBER(CODE), [AD_SKIP] = agree},
                                 .port = target});
    return ad_builder_finish(&builder, "compare_views", ir);
}

/* Gives the address in this space at which a comparison stores its code. */
static ad_status find_target(ad_mismatch *mismatch, ad_space space, char **target)
{
    if (space == AD_CUDA && !mismatch->on_gpu.buffer) {
        AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE(1), .space = space}, &mismatch->on_gpu));
        AD_TRY(ad_zero_values(&mismatch->on_gpu));
    }
    *target = space == AD_CUDA ? ad_view_address(&mismatch->on_gpu) : (char *)&mismatch->on_host;
    return AD_OK;
}

ad_status ad_compare_views(const ad_view *a, const ad_view *b, double tolerance, double code,
                           ad_mismatch *mismatch)
{
    const ad_view_spec *spec = &a->spec;
    const size_t bytes = ad_view_bytes(a);
    if (!bytes ||
        (spec->space == AD_HOST && !memcmp(ad_view_address(a), ad_view_address(b), bytes)))
        return AD_OK;
    /* The IR computes in doubles, so a 64-bit integer is compared as two halves. */
    const ad_type type = spec->type == AD_INT64 ? AD_INT32 : spec->type;
    const comparison key = {.type = type, .tolerant = tolerance > 0 && type != AD_INT32};
    ad_place places[3] = {{.data = ad_view_address(a), .strides = {1}},
                          {.data = ad_view_address(b), .strides = {1}}};
    AD_TRY(find_target(mismatch, spec->space, &places[2].data));
    AD_SCOPED_PLAN *plan = NULL;
    AD_TRY(ad_plans_get(&plans, spec->space, &key, sizeof key, write_comparison, NULL, &plan));
    return ad_plan_run(plan,
                       &(ad_launch){.extents = {(int64_t)(bytes / ad_type_size(type))},
                                    .places = places,
                                    .numbers = (double[]){[CODE] = code, [TOLERANCE] = tolerance},
                                    .threads = 1});
}

ad_status ad_mismatch_read(const ad_mismatch *mismatch, double *code)
{
    *code = mismatch->on_host;
    if (*code != 0 || !mismatch->on_gpu.buffer)
        return AD_OK;
    return ad_cuda_memory.to_host(code, ad_view_address(&mismatch->on_gpu), sizeof *code);
}
