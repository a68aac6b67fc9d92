/* Macros for linkage and for argument lists, which all public headers use.
 *
 * Names that end in an underscore, as all in this folder do, are private. Inline functions and
 * macros use them, but programs must not, since any release may change them. */
#ifndef ADTAPE_DETAIL_API_H
#define ADTAPE_DETAIL_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Declares something that the shared library exports, with C linkage. */
#ifdef __cplusplus
#define AD_API_ extern "C" __attribute__((visibility("default")))
#else
#define AD_API_ extern __attribute__((visibility("default")))
#endif

#define AD_INLINE_ static inline __attribute__((always_inline, unused))
#define AD_MUST_USE_ __attribute__((warn_unused_result))

/* AD_JOIN_ pastes two tokens, and AD_QUOTE_ makes a string of one, after expanding macros. */
#define AD_JOIN_TOKENS_(a, b) a##b
#define AD_JOIN_(a, b) AD_JOIN_TOKENS_(a, b)
#define AD_QUOTE_TOKEN_(a) #a
#define AD_QUOTE_(a) AD_QUOTE_TOKEN_(a)

/* AD_LIST_(type, a, b, ...) expands to two arguments: a pointer to an array of these values, and
 * their count. The array lives at least until the call that takes it returns. */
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
