/* AD_REALS_(a, b, ...) converts up to nine operands, each an ad_real or a C number, to an array of
 * ad_real. It expands to two arguments: the pointer, then the count. Each operand is evaluated
 * once. Nothing here is for users. */
#ifndef ADTAPE_DETAIL_OPERAND_LISTS_H
#define ADTAPE_DETAIL_OPERAND_LISTS_H

#include <adtape/real.h>

/* AD_ARITY_OF_ counts its arguments: they push the right number into the tenth place. */
#define AD_TENTH_(a, b, c, d, e, f, g, h, i, tenth, ...) tenth
#define AD_ARITY_OF_(...) AD_TENTH_(__VA_ARGS__, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)

/* AD_EACH_n_ applies AD_REAL to each of n arguments. */
#define AD_EACH_1_(a) AD_REAL(a)
#define AD_EACH_2_(a, ...) AD_REAL(a), AD_EACH_1_(__VA_ARGS__)
#define AD_EACH_3_(a, ...) AD_REAL(a), AD_EACH_2_(__VA_ARGS__)
#define AD_EACH_4_(a, ...) AD_REAL(a), AD_EACH_3_(__VA_ARGS__)
#define AD_EACH_5_(a, ...) AD_REAL(a), AD_EACH_4_(__VA_ARGS__)
#define AD_EACH_6_(a, ...) AD_REAL(a), AD_EACH_5_(__VA_ARGS__)
#define AD_EACH_7_(a, ...) AD_REAL(a), AD_EACH_6_(__VA_ARGS__)
#define AD_EACH_8_(a, ...) AD_REAL(a), AD_EACH_7_(__VA_ARGS__)
#define AD_EACH_9_(a, ...) AD_REAL(a), AD_EACH_8_(__VA_ARGS__)

#ifdef __cplusplus
#define AD_REAL_ARRAY_(...) std::initializer_list<ad_real>{__VA_ARGS__}.begin()
#else
#define AD_REAL_ARRAY_(...) ((const ad_real[]){__VA_ARGS__})
#endif

#define AD_REALS_(...)                                                                             \
    AD_REAL_ARRAY_(AD_JOIN_(AD_JOIN_(AD_EACH_, AD_ARITY_OF_(__VA_ARGS__)), _)(__VA_ARGS__)),       \
        AD_ARITY_OF_(__VA_ARGS__)

#endif
