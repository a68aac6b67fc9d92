/* The handlers of arithmetic steps, generated from ops/table.def. This file is compiled once for
 * each instruction set, whose name is in AD_ISA.
 *
 * Each primitive of the table and each pair gets a handler NAME_VARIANT for every way in which its
 * operands can be scalars or slots (see interpreter.h). For example, mul_2 multiplies a slot by a
 * scalar. A handler is a loop of one of two kinds: BY_LANE evaluates the table's own expression,
 * and leaves it to the compiler to vectorise that; BY_VECTOR calls libmvec. */
#include "backend/cpu/interpreter.h"
#include "ops/draws.h"
#include "ops/scalar.h"

#include <string.h>

/* Operand k of a variant, in one lane. */
#define OPERAND(k, variant, lane) ((variant) >> (k)&1 ? scalar[k] : in[k][lane])

/* Defines a handler, whose body is LOOP(variant, ...). The output may be the slot of an operand,
 * but never overlaps one in part. */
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

/* Applies DO to each variant of a handler with 1, 2 or 3 operands. There is none whose operands are
 * all scalars, since its result would be a scalar too. */
#define VARIANTS_1(DO, name, ...) DO(name, 0, __VA_ARGS__)
#define VARIANTS_2(DO, name, ...)                                                                  \
    VARIANTS_1(DO, name, __VA_ARGS__) DO(name, 1, __VA_ARGS__) DO(name, 2, __VA_ARGS__)
#define VARIANTS_3(DO, name, ...)                                                                  \
    VARIANTS_2(DO, name, __VA_ARGS__)                                                              \
    DO(name, 3, __VA_ARGS__)                                                                       \
    DO(name, 4, __VA_ARGS__) DO(name, 5, __VA_ARGS__) DO(name, 6, __VA_ARGS__)

#ifdef AD_VECTOR_MATH
#include "backend/cpu/exact_math.h"
#include "backend/cpu/mvec.h"

#define MVEC_CALL_1(name) MVEC_FUNCTION(name)(x[0])
#define MVEC_CALL_2(name) MVEC_FUNCTION(name)(x[0], x[1])

/* The rows that call libmvec, as a list for CHOOSE. */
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

/* exp and log have their own exact handlers in exact_math.h, and mvec.h corrects log10 and cbrt. */
#define OWN_EXACT_exp ,
#define OWN_EXACT_log ,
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

/* The handlers of a row. VECTOR_ROW gives two sets: one on libmvec, and an exact one on libm. */
#define NOTHING(...)
#define VECTOR_ROW(NAME, name, shape)                                                              \
    CHOOSE(OWN_EXACT_##name, NOTHING, LANE_ROW, )                                                  \
    (NAME, exact_##name, shape) AD_BY_SHAPE(shape, MVEC_)(name) AD_BY_SHAPE(shape, VARIANTS_)(     \
        HANDLER, name, BY_VECTOR, AD_BY_SHAPE(shape, ), AD_BY_SHAPE(shape, MVEC_CALL_)(name))
#define LANE_ROW(NAME, name, shape)                                                                \
    AD_BY_SHAPE(shape, VARIANTS_)(HANDLER, name, BY_LANE, AD_CALL_ROW(NAME, shape, a, b, c))

/* CHOOSE(NAME, yes, no, ) gives `yes` if NAME is defined as a comma, which moves `yes` into third
 * place, and otherwise gives `no`. It lets the preprocessor ask whether a row is in a list. */
#define THIRD(first, second, third, ...) third
#define CHOOSE(...) THIRD(__VA_ARGS__)
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    CHOOSE(MVEC_HAS_##name, VECTOR_ROW, LANE_ROW, )(NAME, name, shape)
#define COMPOSITE(...)
#include "ops/table.def"

/* Applies DO to each pair. Addition and multiplication commute, so they need no reversed form. */
#define PAIRS_WITH(DO, FIRST)                                                                      \
    DO(FIRST, ADD, 0)                                                                              \
    DO(FIRST, SUB, 0) DO(FIRST, SUB, 1) DO(FIRST, MUL, 0) DO(FIRST, DIV, 0) DO(FIRST, DIV, 1)
#define PAIRS(DO) PAIRS_WITH(DO, ADD) PAIRS_WITH(DO, SUB) PAIRS_WITH(DO, MUL) PAIRS_WITH(DO, DIV)

#define PAIR(FIRST, SECOND, reversed)                                                              \
    VARIANTS_3(HANDLER, FIRST##_##SECOND##_##reversed, BY_LANE,                                    \
               (reversed) ? SECOND(c, FIRST(a, b)) : SECOND(FIRST(a, b), c))
PAIRS(PAIR)

/* The handlers of ops/integers.def. They pass each integer as the double with the same bits. */
#define TAKE_I64(x) ((long long)ad_bits_of(x))
#define TAKE_F64(x) (x)
#define TAKE_BOOL(x) (x)
#define TAKE_NONE(x) 0
#define GIVE_I64(x) ad_double_of((ad_word)(x))
#define GIVE_F64(x) (x)
#define GIVE_BOOL(x) (x)
#define TAKE_OPERANDS(A, B, C) (TAKE_##A(a), TAKE_##B(b), TAKE_##C(c))
#define NO_OPERAND_NONE ,
#define INTEGER_VARIANTS(A, B, C)                                                                  \
    CHOOSE(NO_OPERAND_##B, VARIANTS_1, CHOOSE(NO_OPERAND_##C, VARIANTS_2, VARIANTS_3, ), )
#define INTEGER(NAME, name, RESULT, operands, value)                                               \
    INTEGER_VARIANTS operands(HANDLER, name, BY_LANE,                                              \
                              GIVE_##RESULT(ad_##name TAKE_OPERANDS operands))
#include "ops/integers.def"

#ifdef AD_VECTOR_MATH
/* Gives kernels any operation, with the bits of its exact handler. */
static vector by_lane(unsigned op, vector a, vector b, vector c)
{
    double y[AD_VECTOR_WIDTH];
    const unsigned known = op == AD_OP_EXP   ? store_nearest_exp(y, a)
                           : op == AD_OP_LOG ? store_nearest_log(y, a)
                                             : 0;
    for (unsigned left = ~known & ((1U << AD_VECTOR_WIDTH) - 1); left; left &= left - 1) {
        const int k = __builtin_ctz(left);
        switch (op) {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    case AD_OP_##NAME:                                                                             \
        y[k] = AD_CALL_ROW(NAME, shape, a[k], b[k], c[k]);                                         \
        break;
#define COMPOSITE(...)
#include "ops/table.def"
        default:
            y[k] = NAN;
        }
    }
    memcpy(&a, y, sizeof a);
    return a;
}
#define BY_LANE_ENTRY (ad_vector_math *)by_lane
#else
#define BY_LANE_ENTRY NULL
#endif

/* The table of libmvec's functions, which compiled kernels call. */
#define VECTOR_ENTRY(NAME, name) [AD_OP_##NAME] = (ad_vector_math *)MVEC_FUNCTION(name),

ad_vector_math *const AD_JOIN_(ad_math_, AD_ISA)[AD_OP_COUNT + 1] = {
    [AD_BY_LANE] = BY_LANE_ENTRY,
#define PRIMITIVE(NAME, name, ...) CHOOSE(MVEC_HAS_##name, VECTOR_ENTRY, NOTHING, )(NAME, name)
#define COMPOSITE(...)
#include "ops/table.def"
};

/* The table of handlers, by the numbers that interpreter.h defines. */
#define ENTRY(name, variant, base) [(base) + (variant)] = name##_##variant,
#define EXACT_ENTRIES(NAME, name, shape)                                                           \
    AD_BY_SHAPE(shape, VARIANTS_)(ENTRY, exact_##name, AD_EXACT_HANDLER(AD_OP_##NAME))
/* A row that does not call libmvec is exact as it is, so its handlers also serve as its exact ones.
 * The portable handlers can thus run steps that were lowered for any instruction set. */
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
#define INTEGER(NAME, name, RESULT, operands, value)                                               \
    INTEGER_VARIANTS operands(ENTRY, name, AD_INTEGER_HANDLER(AD_INT_##NAME))
#include "ops/integers.def"
    PAIRS(PAIR_ENTRIES)};

/* Computes a scalar. These six operations are fused multiply-adds on some instruction sets and not
 * on others. They are compiled here, so that a scalar is rounded just as a slot would be. */
double AD_JOIN_(ad_scalar_, AD_ISA)(unsigned op, double a, double b, double c)
{
    return op == AD_OP_MULADD     ? MULADD(a, b, c)
           : op == AD_OP_MULSUB   ? MULSUB(a, b, c)
           : op == AD_OP_MULADDZ  ? MULADDZ(a, b, c)
           : op == AD_OP_MULSUBZ  ? MULSUBZ(a, b, c)
           : op == AD_OP_CHAINADD ? CHAINADD(a, b, c)
           : op == AD_OP_CHAINSUB ? CHAINSUB(a, b, c)
                                  : ad_op_value(op, a, b, c);
}
