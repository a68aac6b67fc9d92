/* Leaving the program's stream captures intact. While any stream is being captured into a CUDA
 * graph, a wait for that stream or for the whole context ruins the capture. So does work on the
 * default stream, unless the captured one is non-blocking, and by default so does every allocation,
 * release or wait that any thread makes. */
#ifndef AD_GPU_RUNTIME_CAPTURE_H
#define AD_GPU_RUNTIME_CAPTURE_H

#include <adtape/status.h>

/* How a stream capture affects the thread's stream. */
typedef enum ad_capture {
    AD_NOT_CAPTURED,
    AD_CAPTURED,          /* work on the stream joins the graph, and cannot be waited for */
    AD_BLOCKED_BY_CAPTURE /* it is the default stream, and a blocking stream is being captured */
} ad_capture;

/* Asks the driver about the thread's stream. The thread must have a context. */
ad_capture ad_stream_capture(void);

/* Fails if queueing work on the thread's stream would ruin a capture. */
ad_status ad_stream_check_queue(void);

/* Fails if waiting for the thread's stream would ruin a capture. */
ad_status ad_stream_check_wait(void);

/* Lifts the driver's ban on this thread's allocations, releases and waits during a capture.
 * Returns the thread's previous mode. */
int ad_capture_mode_relax(void);

/* Puts back a mode that ad_capture_mode_relax returned. */
void ad_capture_mode_restore(int *mode);

/* To the end of the block, this thread may allocate, release, and wait for streams that are not
 * being captured. The driver must be loaded. */
#define AD_RELAX_CAPTURE_MODE                                                                      \
    __attribute__((cleanup(ad_capture_mode_restore), unused)) int capture_mode_ =                  \
        ad_capture_mode_relax()

#endif
