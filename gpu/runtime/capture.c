/* Finds out whether the thread's stream is being captured, and refuses what would ruin a capture.
 */
#include "gpu/runtime/capture.h"

#include "base/error.h"
#include "gpu/runtime/loader.h"
#include "view/memory.h"

ad_capture ad_stream_capture(void)
{
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    const int result = ad_driver.cuStreamIsCapturing(ad_stream_current(), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return AD_BLOCKED_BY_CAPTURE;
    /* Any other error is reported by the call that goes on to use the stream. */
    return result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE ? AD_CAPTURED
                                                                             : AD_NOT_CAPTURED;
}

ad_status ad_stream_check_queue(void)
{
    if (ad_stream_capture() == AD_BLOCKED_BY_CAPTURE)
        return ad_fail(AD_ERROR_STATE,
                       "work on the default stream would invalidate a stream capture that is under "
                       "way; give ad_stream_set another stream, or end the capture first");
    return AD_OK;
}

ad_status ad_stream_check_wait(void)
{
    if (ad_stream_capture() == AD_CAPTURED)
        return ad_fail(AD_ERROR_STATE,
                       "this call waits for the thread's stream, which is being captured into a "
                       "graph; make the call after the capture, or on another stream");
    return ad_stream_check_queue();
}

int ad_capture_mode_relax(void)
{
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    ad_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void ad_capture_mode_restore(int *mode)
{
    ad_driver.cuThreadExchangeStreamCaptureMode(mode);
}
