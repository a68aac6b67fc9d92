/* Lists of arrays that note how long each array is, where the compiler knows it. Nothing here is
 * for users. */
#ifndef ADTAPE_DETAIL_ROOM_H
#define ADTAPE_DETAIL_ROOM_H

#include <adtape/detail/api.h>

/* How many arrays of a list are measured. In C, each takes a line below. */
#define AD_MEASURED_ 8

/* Tells this thread's next ad_workspace_eval about a list of arguments or of results, and returns
 * the list. A room is one more than the array's bytes, so that 0 means unknown. */
AD_API_ const double *const *ad_note_arguments_(const size_t *rooms, const double *const *list,
                                                size_t count);
AD_API_ double *const *ad_note_results_(const size_t *rooms, double *const *list, size_t count);

#if defined(__clang__) || __GNUC__ >= 12
#define AD_ROOM_(x) (__builtin_dynamic_object_size(x, 0) + 1)
#else
#define AD_ROOM_(x) (__builtin_object_size(x, 0) + 1)
#endif

#ifdef __cplusplus
#include <type_traits>
#include <utility>

/* A pointer, with the room that its array's type or the optimiser shows. */
template <class T> struct ad_measured_ {
    T *array;
    size_t room;

    ad_measured_(decltype(nullptr)) : array(), room()
    {
    }

    template <class Array, class = decltype(static_cast<T *>(std::declval<Array>()))>
    __attribute__((always_inline)) ad_measured_(Array &&any)
        : array(any),
          room(std::extent<typename std::remove_reference<Array>::type>::value ? sizeof any + 1
                                                                               : AD_ROOM_(array))
    {
    }
};

/* Lives until the call that takes the list returns. */
template <class T, size_t N> struct ad_measured_list_ {
    T *list[N];
    size_t rooms[N + AD_MEASURED_];

    template <class Note> T *const *noted(Note note, const ad_measured_<T> (&arrays)[N])
    {
        for (size_t i = 0; i < N; i++) {
            list[i] = arrays[i].array;
            rooms[i] = arrays[i].room;
        }
        return note(rooms, list, N);
    }
};

#define AD_MEASURED_LIST_(note, type, ...)                                                         \
    (ad_measured_list_<type, AD_COUNT_(type *, __VA_ARGS__)>().noted(note, {__VA_ARGS__})),        \
        AD_COUNT_(type *, __VA_ARGS__)

#else

#define AD_MEASURED_LIST_(note, type, ...)                                                         \
    note((size_t[AD_MEASURED_ + 1]){AD_ROOMS_(__VA_ARGS__) 0}, AD_LIST_(type *, __VA_ARGS__)),     \
        AD_COUNT_(type *, __VA_ARGS__)

/* The rooms of a list's first arrays, each with a comma after it. The preprocessor splits a
 * compound literal such as (double[]){1, 2} at its commas, so measuring stops at the first entry
 * that opens with a parenthesis, or is empty. */
#define AD_ROOMS_(...) AD_ROOMS_1_(__VA_ARGS__, , , , , , , , )
#define AD_ROOMS_1_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_2_(__VA_ARGS__))
#define AD_ROOMS_2_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_3_(__VA_ARGS__))
#define AD_ROOMS_3_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_4_(__VA_ARGS__))
#define AD_ROOMS_4_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_5_(__VA_ARGS__))
#define AD_ROOMS_5_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_6_(__VA_ARGS__))
#define AD_ROOMS_6_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_7_(__VA_ARGS__))
#define AD_ROOMS_7_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), AD_ROOMS_8_(__VA_ARGS__))
#define AD_ROOMS_8_(x, ...) AD_IF_MEASURABLE_(x)(AD_ROOM_(x), )

#define AD_IF_MEASURABLE_(x) AD_SECOND_OF_(AD_PARENTHESES_ x(), AD_KEEP_, )
#define AD_PARENTHESES_(...) , AD_DROP_,
#define AD_SECOND_OF_(...) AD_SECOND_(__VA_ARGS__)
#define AD_SECOND_(first, second, ...) second
#define AD_KEEP_(...) __VA_ARGS__
#define AD_DROP_(...)

#endif

#endif
