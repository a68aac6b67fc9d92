/* Gives each part of a batch (parts.h) its rows of the views, and streams host rows through the
 * GPU.
 *
 * A view in the space where the batch runs is just sliced. If the batch runs on the GPU, a view in
 * host memory is *offloaded*: it gets two staging buffers on the device. While a part runs in one,
 * a second thread with a stream of its own empties and refills the other:
 *
 *     caller's thread              run part 0    run part 1           run part 2
 *     copying thread    0 in       1 in          0 out, then 2 in     1 out          2 out
 *
 * The thread is needed because CUDA's copies of pageable memory block their caller. */
#ifndef AD_BATCH_OFFLOAD_H
#define AD_BATCH_OFFLOAD_H

#include "batch/binding.h"
#include "gpu/runtime/side_stream.h"

/* A range of rows, counted from the first row of the batch's views. */
typedef struct ad_row_range {
    int64_t first, count;
} ad_row_range;

/* The staging buffers and the copying thread of one batch. It must start as all-zero bytes. */
typedef struct ad_offload {
    const ad_binding *binding;
    int64_t capacity; /* the most items in a part; a power of two */
    /* By port. An offloaded input that all items share is copied once, to the first of its two. */
    ad_view staging[AD_MAX_BATCH_PORTS][2];
    bool stages_rows; /* some view with rows is offloaded; otherwise no thread is started */

    /* The copy that ad_offload_start began last. */
    int copy_side; /* which staging buffer of each port it uses */
    ad_row_range to_host, to_device;
    ad_side_stream stream;
    pthread_t thread;
    bool thread_started;
    ad_status status;              /* of the copy */
    char message[AD_MESSAGE_SIZE]; /* the thread's ad_last_error, if it failed */
} ad_offload;

/* Allocates staging buffers for at least `grain` items, which is the size of the smallest whole
 * part, and copies the shared inputs to the device. It must be closed, also after a failure. */
ad_status ad_offload_open(ad_offload *offload, const ad_binding *binding, int64_t grain);

/* Frees the staging buffers and the stream. */
void ad_offload_close(ad_offload *offload);

/* Switches to the other staging buffers, and starts to copy in the background: first their outputs
 * to the rows `to_host`, and then the inputs of the rows `to_device` into them. */
void ad_offload_start(ad_offload *offload, ad_row_range to_host, ad_row_range to_device);

/* Waits for that copy, and must follow every start. Returns `status` if that is a failure, and
 * otherwise the status of the copy. */
ad_status ad_offload_wait(ad_offload *offload, ad_status status);

/* Makes the binding of one part. Its rows must be in the staging buffers that are not being copied:
 * those that the last call but one of ad_offload_start filled. */
void ad_offload_bind(const ad_offload *offload, ad_row_range rows, ad_binding *part);

#endif
