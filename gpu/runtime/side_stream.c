/* Creates and destroys side streams. */
#include "gpu/runtime/side_stream.h"

#include "base/error.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/context.h"

#include <adtape/view.h>

ad_status ad_side_stream_open(ad_side_stream *side)
{
    const char *const action = "make a stream for copies";
    ad_context *context;
    void *stream;
    AD_TRY(ad_context_enter(&context));
    AD_TRY(ad_driver_status(ad_driver.cuCtxGetCurrent(&side->context), action));
    AD_TRY(ad_driver_status(ad_driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), action));
    side->stream = stream;
    return AD_OK;
}

ad_status ad_side_stream_enter(const ad_side_stream *side)
{
    ad_stream_set(side->stream);
    return ad_driver_status(ad_driver.cuCtxSetCurrent(side->context), "use the caller's context");
}

void ad_side_stream_close(ad_side_stream *side)
{
    if (side->stream) {
        AD_RELAX_CAPTURE_MODE;
        ad_driver.cuStreamSynchronize(side->stream);
        ad_driver.cuStreamDestroy(side->stream);
    }
    *side = (ad_side_stream){0};
}
