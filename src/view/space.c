/* The public calls that check and name a memory space, and that set and wait for the thread's
 * stream. */
#include "base/error.h"
#include "view/memory.h"

static _Thread_local void *current_stream;

void *ad_stream_current(void)
{
    return current_stream;
}

void *ad_stream_set(void *stream)
{
    void *const previous = current_stream;
    current_stream = stream;
    return previous;
}

ad_status ad_fence(void)
{
    return ad_cuda_memory.fence();
}

const char *ad_space_to_text(ad_space space)
{
    return space == AD_CUDA ? "CUDA" : "host";
}

ad_status ad_space_validate(ad_space space)
{
    if (space != AD_HOST && space != AD_CUDA)
        return ad_fail(AD_ERROR_ARGUMENT, "%d is not a memory space; use AD_HOST or AD_CUDA",
                       (int)space);
    return AD_OK;
}

ad_status ad_space_check(ad_space space)
{
    AD_TRY(ad_space_validate(space));
    return ad_memory_of(space)->describe(NULL, 0);
}

ad_status ad_space_name(ad_space space, char *name, size_t size)
{
    if (!name)
        return ad_fail_null("name");
    if (size == 0)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_space_name: the size is 0; give room for the name");
    name[0] = '\0';
    AD_TRY(ad_space_validate(space));
    return ad_memory_of(space)->describe(name, size);
}
