/* A stream beside the thread's own, for a second thread whose work is to overlap with it. */
#ifndef AD_GPU_RUNTIME_SIDE_STREAM_H
#define AD_GPU_RUNTIME_SIDE_STREAM_H

#include <adtape/status.h>

typedef struct ad_side_stream {
    void *context, *stream;
} ad_side_stream;

/* In the current context. The stream waits for no other, not even the default one. */
ad_status ad_side_stream_open(ad_side_stream *side);

/* Makes the context and the stream those of the calling thread. */
ad_status ad_side_stream_enter(const ad_side_stream *side);

/* Waits for its work. All-zero bytes are ignored. */
void ad_side_stream_close(ad_side_stream *side);

#endif
