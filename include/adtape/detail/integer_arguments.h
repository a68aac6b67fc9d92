/* For the macros of calls that take an integer, which C would cut short in silence. They pass the
 * number as a double instead. Nothing here is for users. */
#ifndef ADTAPE_DETAIL_INTEGER_ARGUMENTS_H
#define ADTAPE_DETAIL_INTEGER_ARGUMENTS_H

#include <adtape/real.h>

/* Keeps the failure on the tape, and returns NaN. */
AD_API_ __attribute__((cold)) ad_real ad_refuse_number_(const char *what, double n);

/* The bounds must fit an int64_t. */
AD_INLINE_ bool ad_is_whole_(double n, double least, double most)
{
    return __builtin_islessequal(least, n) && __builtin_islessequal(n, most) &&
           !__builtin_islessgreater(n, (double)(int64_t)n);
}

AD_INLINE_ bool ad_is_int_(double n)
{
    return ad_is_whole_(n, INT32_MIN, INT32_MAX);
}

#endif
