/* Plain reads and writes of memory in either space, for the tests of this folder. */
#include "view/state/plain.h"

double *array_in(ad_space space, const double *values, int64_t count)
{
    return ad_view_data(VIEW(values, AD_SHAPE(count), .space = space));
}

/* Recordings that nest know nothing of each other's views. */
void write_plainly(ad_space space, double *at, const double *values, int64_t count)
{
    ad_tape *apart = begun_tape();
    OK(write_view(WRAP(at, NULL, AD_SHAPE(count), .space = space), values));
    OK(ad_tape_end(apart));
}

double *read_plainly(ad_space space, double *at, int64_t count)
{
    return values_of(WRAP(at, NULL, AD_SHAPE(count), .space = space));
}
