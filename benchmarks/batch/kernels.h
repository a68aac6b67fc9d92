/* The batch functions alone, in CUDA, with a thread for each item. Each returns NULL, or CUDA's
 * message. */
#ifndef BATCH_KERNELS_H
#define BATCH_KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The arrays are on the device. */
typedef struct device_batch {
    double *shared;
    double *columns; /* of the items, one whole column after another */
    double *values;
    int64_t items;
} device_batch;

/* Uploads the shared row, and the items' rows. `batch` starts as zeros, and is closed even if this
 * fails. */
const char *device_batch_open(device_batch *batch, const double *shared, int64_t shared_width,
                              const double *rows, int64_t items, int64_t width);

/* Computes the values, and waits for them. */
const char *device_batch_run(const device_batch *batch, int workload, int steps);

const char *device_batch_read(const device_batch *batch, double *values);
void device_batch_close(device_batch *batch);

#ifdef __cplusplus
}
#endif

#endif
