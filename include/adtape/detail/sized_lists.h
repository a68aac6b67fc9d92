/* The implementation of AD_ARGUMENTS and AD_RESULTS. They build a list of arrays, and also tell the
 * library each array's size where the compiler knows it, so that ad_workspace_eval can refuse one
 * that is too short. Nothing here is for users. */
#ifndef ADTAPE_DETAIL_SIZED_LISTS_H
#define ADTAPE_DETAIL_SIZED_LISTS_H

#include <adtape/detail/api.h>

/* These give this thread's next ad_workspace_eval the sizes of its arguments or of its results, and
 * return the list. Each size is the array's bytes plus one, so that 0 means unknown. If there are
 * fewer than `count` sizes, SIZE_MAX follows the last. */
AD_API_ const double *const *ad_note_arguments_(const size_t *sizes, const double *const *list,
                                                size_t count);
AD_API_ double *const *ad_note_results_(const size_t *sizes, double *const *list, size_t count);

/* The bytes of an array plus one. The builtins give SIZE_MAX if they do not know, which wraps to
 * 0. */
#if defined(__clang__) || __GNUC__ >= 12
#define AD_SIZE_(x) (__builtin_dynamic_object_size(x, 0) + 1)
#else
#define AD_SIZE_(x) (__builtin_object_size(x, 0) + 1)
#endif

#ifdef __cplusplus
#include <type_traits>
#include <utility>

/* A pointer, with the size of its array if the array's type or the optimiser shows that. */
template <class T> struct ad_measured_ {
    T *array;
    size_t size;

    ad_measured_(decltype(nullptr)) : array(), size()
    {
    }

    template <class Array, class = decltype(static_cast<T *>(std::declval<Array>()))>
    // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes only what gives a pointer.
    __attribute__((always_inline)) ad_measured_(Array &&any)
        : array(any),
          size(std::extent<typename std::remove_reference<Array>::type>::value ? sizeof any + 1
                                                                               : AD_SIZE_(array))
    {
    }
};

/* The storage of a list. It is a temporary, and so lives until the call that takes the list
 * returns. */
template <class T, size_t N> struct ad_measured_list_ {
    T *list[N];
    size_t sizes[N];

    template <class Note> T *const *noted(Note note, const ad_measured_<T> (&arrays)[N])
    {
        for (size_t i = 0; i < N; i++) {
            list[i] = arrays[i].array;
            sizes[i] = arrays[i].size;
        }
        return note(sizes, list, N);
    }
};

#define AD_MEASURED_LIST_(note, type, ...)                                                         \
    (ad_measured_list_<type, AD_COUNT_(type *, __VA_ARGS__)>().noted(note, {__VA_ARGS__})),        \
        AD_COUNT_(type *, __VA_ARGS__)

#else

#define AD_MEASURED_LIST_(note, type, ...)                                                         \
    note((size_t[]){AD_SIZES_(__VA_ARGS__) SIZE_MAX}, AD_LIST_(type *, __VA_ARGS__)),              \
        AD_COUNT_(type *, __VA_ARGS__)

/* Expands to the sizes of a list's arrays, each followed by a comma. Macros cannot recurse, so
 * there is one for each of the AD_MAX_ARGUMENTS that a program may have. */
#define AD_SIZES_(...) AD_SIZES_1_(__VA_ARGS__, , )
#define AD_SIZES_1_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_2_(__VA_ARGS__))
#define AD_SIZES_2_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_3_(__VA_ARGS__))
#define AD_SIZES_3_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_4_(__VA_ARGS__))
#define AD_SIZES_4_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_5_(__VA_ARGS__))
#define AD_SIZES_5_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_6_(__VA_ARGS__))
#define AD_SIZES_6_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_7_(__VA_ARGS__))
#define AD_SIZES_7_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_8_(__VA_ARGS__))
#define AD_SIZES_8_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_9_(__VA_ARGS__))
#define AD_SIZES_9_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_10_(__VA_ARGS__))
#define AD_SIZES_10_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_11_(__VA_ARGS__))
#define AD_SIZES_11_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_12_(__VA_ARGS__))
#define AD_SIZES_12_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_13_(__VA_ARGS__))
#define AD_SIZES_13_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_14_(__VA_ARGS__))
#define AD_SIZES_14_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_15_(__VA_ARGS__))
#define AD_SIZES_15_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_16_(__VA_ARGS__))
#define AD_SIZES_16_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_17_(__VA_ARGS__))
#define AD_SIZES_17_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_18_(__VA_ARGS__))
#define AD_SIZES_18_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_19_(__VA_ARGS__))
#define AD_SIZES_19_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_20_(__VA_ARGS__))
#define AD_SIZES_20_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_21_(__VA_ARGS__))
#define AD_SIZES_21_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_22_(__VA_ARGS__))
#define AD_SIZES_22_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_23_(__VA_ARGS__))
#define AD_SIZES_23_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_24_(__VA_ARGS__))
#define AD_SIZES_24_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_25_(__VA_ARGS__))
#define AD_SIZES_25_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_26_(__VA_ARGS__))
#define AD_SIZES_26_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_27_(__VA_ARGS__))
#define AD_SIZES_27_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_28_(__VA_ARGS__))
#define AD_SIZES_28_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_29_(__VA_ARGS__))
#define AD_SIZES_29_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_30_(__VA_ARGS__))
#define AD_SIZES_30_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_31_(__VA_ARGS__))
#define AD_SIZES_31_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), AD_SIZES_32_(__VA_ARGS__))
#define AD_SIZES_32_(x, ...) AD_IF_WHOLE_(x)(AD_SIZE_(x), )

/* Becomes AD_KEEP_ if x is surely a whole entry, or else AD_DROP_. The preprocessor splits a
 * compound literal such as (double[]){1, 2} at its commas. So an entry that opens with a
 * parenthesis is whole only if it ends where that one closes, as NULL does. */
#define AD_IF_WHOLE_(x) AD_SECOND_OF_(AD_PARENTHESES_ x(), AD_ALWAYS_, )(x)
#define AD_PARENTHESES_(...) , AD_IF_ENCLOSED_,
#define AD_ALWAYS_(x) AD_KEEP_
#define AD_IF_ENCLOSED_(x) AD_SECOND_OF_(AD_OPEN_NEXT_ x(AD_ENCLOSED_)(), AD_DROP_, )
#define AD_OPEN_NEXT_(...) AD_OPEN_
#define AD_OPEN_(...) AD_SECOND_(, __VA_ARGS__, )
#define AD_ENCLOSED_() , AD_KEEP_,
#define AD_SECOND_OF_(...) AD_SECOND_(__VA_ARGS__)
#define AD_SECOND_(first, second, ...) second
#define AD_KEEP_(...) __VA_ARGS__
#define AD_DROP_(...)

#endif

#endif
