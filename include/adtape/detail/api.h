/* Linkage and list macros for the public headers. Names that end in an
 * underscore are not for users. */
#ifndef ADTAPE_DETAIL_API_H
#define ADTAPE_DETAIL_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define AD_API_ extern "C" __attribute__((visibility("default")))
#else
#define AD_API_ extern __attribute__((visibility("default")))
#endif

#define AD_INLINE_ static inline __attribute__((always_inline, unused))
#define AD_MUST_USE_ __attribute__((warn_unused_result))

#define AD_JOIN_TOKENS_(a, b) a##b
#define AD_JOIN_(a, b) AD_JOIN_TOKENS_(a, b)
#define AD_QUOTE_TOKEN_(a) #a
#define AD_QUOTE_(a) AD_QUOTE_TOKEN_(a)

/* A list is two arguments: a pointer, then a count. The array lives at least
 * until the call that takes it returns. */
#ifdef __cplusplus
#include <initializer_list>
template <class T, size_t N> char (&ad_count_(const T (&list)[N]))[N];
#define AD_COUNT_(type, ...) sizeof(ad_count_<type>({__VA_ARGS__}))
#define AD_LIST_(type, ...)                                                                        \
    std::initializer_list<type>{__VA_ARGS__}.begin(), AD_COUNT_(type, __VA_ARGS__)
#else
#define AD_COUNT_(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define AD_LIST_(type, ...) (type[]){__VA_ARGS__}, AD_COUNT_(type, __VA_ARGS__)
#endif

#endif
