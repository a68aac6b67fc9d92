/* Checks for calls that take an integer, such as ad_powi. C would silently truncate an argument of
 * 2.5. So the macro of each such call takes the number as a double, and checks it with these.
 * Nothing here is for users. */
#ifndef ADTAPE_DETAIL_INTEGER_ARGUMENTS_H
#define ADTAPE_DETAIL_INTEGER_ARGUMENTS_H

#include <adtape/real.h>

/* Fails the current recording because the argument `what`, which is n, does not fit its integer
 * type. Returns NaN. */
AD_API_ __attribute__((cold)) ad_real ad_refuse_number_(const char *what, double n);

/* Whether n is an integer from `least` to `most`, both of which must fit an int64_t. Its
 * comparisons are the quiet ones, so a NaN does not trap. */
AD_INLINE_ bool ad_is_whole_(double n, double least, double most)
{
    return __builtin_islessequal(least, n) && __builtin_islessequal(n, most) &&
           !__builtin_islessgreater(n, (double)(int64_t)n);
}

/* Whether n is an integer that fits 32 bits. */
AD_INLINE_ bool ad_is_int_(double n)
{
    return ad_is_whole_(n, INT32_MIN, INT32_MAX);
}

#endif
