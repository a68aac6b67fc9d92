/* Gives each part of a batch its views. Those that are offloaded have two berths on the
 * device: a part runs in one while another thread, on a stream of its own, empties and
 * refills the other. A thread is needed since CUDA's copies of pageable memory hold up
 * their caller. */
#ifndef AD_BATCH_OFFLOAD_H
#define AD_BATCH_OFFLOAD_H

#include "batch/binding.h"
#include "gpu/runtime/side_stream.h"

/* Counted within the views. */
typedef struct ad_row_range {
    int64_t first, count;
} ad_row_range;

/* It starts as all-zero bytes. */
typedef struct ad_offload {
    const ad_binding *binding;
    int64_t capacity;                       /* the most items in a part; a power of two */
    ad_view staging[AD_MAX_BATCH_PORTS][2]; /* a shared input has only the first */
    bool stages_rows;                       /* to carry */
    int copy_side;                          /* that the ferry is at */
    ad_row_range to_host, to_device;
    ad_side_stream stream;
    pthread_t thread;
    bool thread_started;
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_offload;

/* Sends out the shared inputs. Parts of `grain` items will fit. Close it also on failure. */
ad_status ad_offload_open(ad_offload *offload, const ad_binding *binding, int64_t grain);
void ad_offload_close(ad_offload *offload);

/* Goes to the other berth, and begins to bring back its outputs and then to fill it. */
void ad_offload_start(ad_offload *offload, ad_row_range to_host, ad_row_range to_device);

/* Follows every start. Returns `status` if that is a failure, and else the ferry's. */
ad_status ad_offload_wait(ad_offload *offload, ad_status status);

/* The binding of the rows that the start before the last sent out. */
void ad_offload_bind(const ad_offload *offload, ad_row_range rows, ad_binding *part);

#endif
