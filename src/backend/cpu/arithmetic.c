/* A kernel for each primitive of the table and for each pair, compiled for the
 * instruction set AD_ISA. */
#include "backend/cpu/interpreter.h"
#include "ops/scalar.h"

#include <string.h>

#define OPERAND(k, variant, lane) ((variant) >> (k)&1 ? scalar[k] : in[k][lane])

/* The output may be one of the operands, but overlaps none in part. */
#define HANDLER(name, variant, LOOP, ...)                                                          \
    static void name##_##variant(AD_STEP_PARAMETERS)                                               \
    {                                                                                              \
        const double *const in[] = {first, second, third};                                         \
        const double scalar[] = {*first, *second, *third};                                         \
        LOOP(variant, __VA_ARGS__)                                                                 \
    }

#define BY_LANE(variant, value)                                                                    \
    size_t block = 0;                                                                              \
    do {                                                                                           \
        _Pragma("omp simd") for (size_t lane = 0; lane < AD_LANE_BLOCK; lane++)                    \
        {                                                                                          \
            const double a = OPERAND(0, variant, block + lane),                                    \
                         b = OPERAND(1, variant, block + lane),                                    \
                         c = OPERAND(2, variant, block + lane);                                    \
            (void)b, (void)c;                                                                      \
            out[block + lane] = value;                                                             \
        }                                                                                          \
    } while ((block += AD_LANE_BLOCK) < lanes);

/* With all operands scalar, the result would be a scalar too. */
#define VARIANTS_1(DO, name, ...) DO(name, 0, __VA_ARGS__)
#define VARIANTS_2(DO, name, ...)                                                                  \
    VARIANTS_1(DO, name, __VA_ARGS__) DO(name, 1, __VA_ARGS__) DO(name, 2, __VA_ARGS__)
#define VARIANTS_3(DO, name, ...)                                                                  \
    VARIANTS_2(DO, name, __VA_ARGS__)                                                              \
    DO(name, 3, __VA_ARGS__)                                                                       \
    DO(name, 4, __VA_ARGS__) DO(name, 5, __VA_ARGS__) DO(name, 6, __VA_ARGS__)

#ifdef AD_VECTOR_MATH
#include "backend/cpu/exact_exp.h"
#include "backend/cpu/mvec.h"

#define MVEC_CALL_1(name) MVEC_FUNCTION(name)(x[0])
#define MVEC_CALL_2(name) MVEC_FUNCTION(name)(x[0], x[1])

/* A row that is listed here calls libmvec; any other is left to the compiler. */
/* clang-format off */
#define MVEC_HAS_sin ,
#define MVEC_HAS_cos ,
#define MVEC_HAS_tan ,
#define MVEC_HAS_asin ,
#define MVEC_HAS_acos ,
#define MVEC_HAS_atan ,
#define MVEC_HAS_atan2 ,
#define MVEC_HAS_sinh ,
#define MVEC_HAS_cosh ,
#define MVEC_HAS_tanh ,
#define MVEC_HAS_asinh ,
#define MVEC_HAS_acosh ,
#define MVEC_HAS_atanh ,
#define MVEC_HAS_exp ,
#define MVEC_HAS_exp2 ,
#define MVEC_HAS_expm1 ,
#define MVEC_HAS_log ,
#define MVEC_HAS_log2 ,
#define MVEC_HAS_log10 ,
#define MVEC_HAS_log1p ,
#define MVEC_HAS_cbrt ,
#define MVEC_HAS_hypot ,
#define MVEC_HAS_pow ,
#define MVEC_HAS_erf ,
#define MVEC_HAS_erfc ,
/* clang-format on */

/* These rows have versions of their own in the headers above. */
#define OWN_EXACT_exp ,
#define CORRECTS_log10 ,
#define CORRECTS_cbrt ,
#define MVEC_FUNCTION(name) CHOOSE(CORRECTS_##name, corrected_##name, mvec_##name, )

#define BY_VECTOR(variant, arity, call)                                                            \
    for (size_t lane = 0; lane < lanes; lane += AD_VECTOR_WIDTH) {                                 \
        vector x[arity];                                                                           \
        for (int k = 0; k < (arity); k++)                                                          \
            if ((variant) >> k & 1)                                                                \
                x[k] = scalar[k] - (vector){0};                                                    \
            else                                                                                   \
                memcpy(&x[k], in[k] + lane, sizeof x[k]);                                          \
        const vector y = call;                                                                     \
        memcpy(out + lane, &y, sizeof y);                                                          \
    }
#endif

#define NOTHING(...)
#define VECTOR_ROW(NAME, name, shape)                                                              \
    CHOOSE(OWN_EXACT_##name, NOTHING, LANE_ROW, )                                                  \
    (NAME, exact_##name, shape) AD_BY_SHAPE(shape, MVEC_)(name) AD_BY_SHAPE(shape, VARIANTS_)(     \
        HANDLER, name, BY_VECTOR, AD_BY_SHAPE(shape, ), AD_BY_SHAPE(shape, MVEC_CALL_)(name))
#define LANE_ROW(NAME, name, shape)                                                                \
    AD_BY_SHAPE(shape, VARIANTS_)(HANDLER, name, BY_LANE, AD_CALL_ROW(NAME, shape, a, b, c))

/* A listed name expands to a comma, which moves VECTOR_ROW into third place. */
#define THIRD(first, second, third, ...) third
#define CHOOSE(...) THIRD(__VA_ARGS__)
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    CHOOSE(MVEC_HAS_##name, VECTOR_ROW, LANE_ROW, )(NAME, name, shape)
#define COMPOSITE(...)
#include "ops/table.def"

#define PAIRS_WITH(DO, FIRST)                                                                      \
    DO(FIRST, ADD, 0)                                                                              \
    DO(FIRST, SUB, 0) DO(FIRST, SUB, 1) DO(FIRST, MUL, 0) DO(FIRST, DIV, 0) DO(FIRST, DIV, 1)
#define PAIRS(DO) PAIRS_WITH(DO, ADD) PAIRS_WITH(DO, SUB) PAIRS_WITH(DO, MUL) PAIRS_WITH(DO, DIV)

#define PAIR(FIRST, SECOND, reversed)                                                              \
    VARIANTS_3(HANDLER, FIRST##_##SECOND##_##reversed, BY_LANE,                                    \
               (reversed) ? SECOND(c, FIRST(a, b)) : SECOND(FIRST(a, b), c))
PAIRS(PAIR)

#define VECTOR_ENTRY(NAME, name) [AD_OP_##NAME] = (ad_vector_math *)MVEC_FUNCTION(name),

ad_vector_math *const AD_JOIN_(ad_math_, AD_ISA)[AD_OP_COUNT] = {
    [AD_OP_ADD] = NULL,
#define PRIMITIVE(NAME, name, ...) CHOOSE(MVEC_HAS_##name, VECTOR_ENTRY, NOTHING, )(NAME, name)
#define COMPOSITE(...)
#include "ops/table.def"
};

#define ENTRY(name, variant, base) [(base) + (variant)] = name##_##variant,
#define EXACT_ENTRIES(NAME, name, shape)                                                           \
    AD_BY_SHAPE(shape, VARIANTS_)(ENTRY, exact_##name, AD_EXACT_HANDLER(AD_OP_##NAME))
/* A row that does not call libmvec is exact as it is. With these entries, the portable kernels can
 * run the steps of any instruction set. */
#define SAME_ENTRIES(NAME, name, shape) AD_BY_SHAPE(shape, SAME_ENTRIES_)(NAME, name)
#define SAME_ENTRIES_1(NAME, name) VARIANTS_1(ENTRY, name, AD_EXACT_HANDLER(AD_OP_##NAME))
#define SAME_ENTRIES_2(NAME, name) VARIANTS_2(ENTRY, name, AD_EXACT_HANDLER(AD_OP_##NAME))
#define SAME_ENTRIES_3(NAME, name)
#define PAIR_ENTRIES(FIRST, SECOND, reversed)                                                      \
    VARIANTS_3(ENTRY, FIRST##_##SECOND##_##reversed,                                               \
               AD_PAIR_HANDLER(AD_OP_##FIRST, AD_OP_##SECOND, reversed))

ad_handler *const AD_JOIN_(ad_arithmetic_, AD_ISA)[AD_ARITHMETIC_HANDLERS] = {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    AD_BY_SHAPE(shape, VARIANTS_)                                                                  \
    (ENTRY, name, AD_OP_HANDLER(AD_OP_##NAME))                                                     \
        CHOOSE(MVEC_HAS_##name, EXACT_ENTRIES, SAME_ENTRIES, )(NAME, name, shape)
#define COMPOSITE(...)
#include "ops/table.def"
    PAIRS(PAIR_ENTRIES)};

/* Whether these six are fused depends on the instruction set, and must not also depend on
 * whether all items share the operands. */
double AD_JOIN_(ad_scalar_, AD_ISA)(ad_op op, double a, double b, double c)
{
    return op == AD_OP_MULADD     ? MULADD(a, b, c)
           : op == AD_OP_MULSUB   ? MULSUB(a, b, c)
           : op == AD_OP_MULADDZ  ? MULADDZ(a, b, c)
           : op == AD_OP_MULSUBZ  ? MULSUBZ(a, b, c)
           : op == AD_OP_CHAINADD ? CHAINADD(a, b, c)
           : op == AD_OP_CHAINSUB ? CHAINSUB(a, b, c)
                                  : ad_op_value(op, a, b, c);
}
