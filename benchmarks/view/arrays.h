/* The arguments of a plain function, all in the space where it runs. */
#ifndef VIEW_ARRAYS_H
#define VIEW_ARRAYS_H

#include "workloads.h"

#include <stdint.h>

enum {
    VIEW_MAX_SCRATCH = 6
};

/* Each array has fewer than 2^31 elements. */
typedef struct view_arrays {
    int n, steps;
    double *inputs[2];
    int32_t *integers[VIEW_INTEGER_TABLES];
    double *reals[VIEW_TABLES]; /* the other tables, each in its own place */
    double *scratch[VIEW_MAX_SCRATCH];
} view_arrays;

#endif
