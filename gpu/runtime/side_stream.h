/* A side stream lets a helper thread copy data while the calling thread's kernels run. It is a
 * second CUDA stream in the caller's context. */
#ifndef AD_GPU_RUNTIME_SIDE_STREAM_H
#define AD_GPU_RUNTIME_SIDE_STREAM_H

#include <adtape/status.h>

/* The driver's handles of the stream and of its context. */
typedef struct ad_side_stream {
    void *context, *stream;
} ad_side_stream;

/* Creates a side stream in the current context. It waits for no other, not even the default one. */
ad_status ad_side_stream_open(ad_side_stream *side);

/* Makes the context and the stream those of the calling thread. */
ad_status ad_side_stream_enter(const ad_side_stream *side);

/* Waits for the stream's work and destroys it. A stream that is all-zero bytes is ignored. */
void ad_side_stream_close(ad_side_stream *side);

#endif
