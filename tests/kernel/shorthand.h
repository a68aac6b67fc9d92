/* Short ways to write loops. Expected numbers in this folder are worked out from calculus,
 * and are model-labelled. Bodies are shared where they can be: each costs the GPU a compilation. */
#ifndef TESTS_KERNEL_SHORTHAND_H
#define TESTS_KERNEL_SHORTHAND_H

#include "support/check.h"

/* Tests give as many operands as a body needs. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
typedef struct operands {
    ad_view *out, *in, *other;
    ad_real s;
    int64_t n;
} operands;

/* BODY(name) { ... } has the indices i[] and the operands o; TERMS also has t[]. */
#define BODY(name)                                                                                 \
    static void name##_body(const ad_real *i, const operands *o);                                  \
    static void name(const ad_real *i, void *o)                                                    \
    {                                                                                              \
        name##_body(i, o);                                                                         \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) const ad_real *i,                              \
                            __attribute__((unused)) const operands *o)

#define TERMS(name)                                                                                \
    static void name##_body(const ad_real *i, ad_real *t, const operands *o);                      \
    static void name(const ad_real *i, ad_real *t, void *o)                                        \
    {                                                                                              \
        name##_body(i, t, o);                                                                      \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) const ad_real *i, ad_real *t,                  \
                            __attribute__((unused)) const operands *o)

/* Over 0 <= i < count. */
#define FOR(count, body, ...)                                                                      \
    ad_parallel_for(AD_BOX({0, count}), body, &(operands){__VA_ARGS__}, NULL)

/* Views of rank 1 in `space`. */
#define ACTIVE(...)                                                                                \
    VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE((int64_t)COUNT(DOUBLES(__VA_ARGS__))), .space = space,     \
         .adjoint = true)
#define BLANK(count) VIEW(NULL, AD_SHAPE(count), .space = space, .adjoint = true)
#define INDICES(...)                                                                               \
    VIEW(((int32_t[]){__VA_ARGS__}), AD_SHAPE((int64_t)COUNT(((int32_t[]){__VA_ARGS__}))),         \
         .space = space, .type = AD_INT32)

/* For views of any rank: out = in s, out = in in, and out += in. */
void scale(const ad_real *i, void *user);
void square(const ad_real *i, void *user);
void accumulate(const ad_real *i, void *user);

/* Over all the elements of o.out. */
ad_status for_each(ad_loop_function body, operands o);

/* The sum of the elements times the weights, which have the last index contiguous. */
ad_real sum_by_weights(ad_view *view, const double *weights);
ad_real total(ad_view *view);

/* Ends the recording, and sweeps it from y. */
void end_and_sweep(ad_tape *tape, ad_real y);

ad_view *passive(ad_view *view);

#endif
