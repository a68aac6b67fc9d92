/* AD_REALS_(a, b, ...) is a list of up to nine operands as ad_real: a pointer, then
 * a count. Each operand is named once. Nothing here is for users. */
#ifndef ADTAPE_DETAIL_REALS_H
#define ADTAPE_DETAIL_REALS_H

#include <adtape/real.h>

#define AD_TENTH_(a, b, c, d, e, f, g, h, i, tenth, ...) tenth
#define AD_ARITY_OF_(...) AD_TENTH_(__VA_ARGS__, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)

#define AD_EACH_1(a) AD_REAL(a)
#define AD_EACH_2(a, ...) AD_REAL(a), AD_EACH_1(__VA_ARGS__)
#define AD_EACH_3(a, ...) AD_REAL(a), AD_EACH_2(__VA_ARGS__)
#define AD_EACH_4(a, ...) AD_REAL(a), AD_EACH_3(__VA_ARGS__)
#define AD_EACH_5(a, ...) AD_REAL(a), AD_EACH_4(__VA_ARGS__)
#define AD_EACH_6(a, ...) AD_REAL(a), AD_EACH_5(__VA_ARGS__)
#define AD_EACH_7(a, ...) AD_REAL(a), AD_EACH_6(__VA_ARGS__)
#define AD_EACH_8(a, ...) AD_REAL(a), AD_EACH_7(__VA_ARGS__)
#define AD_EACH_9(a, ...) AD_REAL(a), AD_EACH_8(__VA_ARGS__)

#ifdef __cplusplus
#define AD_REAL_ARRAY_(...) std::initializer_list<ad_real>{__VA_ARGS__}.begin()
#else
#define AD_REAL_ARRAY_(...) ((const ad_real[]){__VA_ARGS__})
#endif

#define AD_REALS_(...)                                                                             \
    AD_REAL_ARRAY_(AD_JOIN_(AD_EACH_, AD_ARITY_OF_(__VA_ARGS__))(__VA_ARGS__)),                    \
        AD_ARITY_OF_(__VA_ARGS__)

#endif
