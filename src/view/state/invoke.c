/* Calls of users' functions, and the checks after them. See invoke.h. */
#include "view/state/invoke.h"

#include "base/fpu.h"
#include "view/state/track.h"

ad_status ad_invoke(const ad_invocation *invocation)
{
    /* No two recordings have the same first id, so that identifies the current one. */
    const uint64_t recording = ad_thread_cursor_.first;
    ad_error_set("%s", "");
    int returned;
    {
        AD_RESUME_TRAPS;
        returned = invocation->function(invocation->context);
    }
    if (ad_thread_cursor_.first != recording)
        return ad_fail(AD_ERROR_STATE,
                       "the %s of \"%.100s\" changed which tape is recording; it must end the "
                       "recordings that it begins, and no others",
                       invocation->role, invocation->name);
    if (ad_recording_is_open())
        AD_TRY(ad_record_check());
    if (returned != 0)
        return ad_fail(AD_ERROR_CALLBACK, "the %s of \"%.100s\" returned %d%s%s", invocation->role,
                       invocation->name, returned, *ad_last_error() ? ", after: " : "",
                       ad_last_error());
    return AD_OK;
}

ad_status ad_invoke_unrecorded(const ad_invocation *invocation, bool strict)
{
    AD_PAUSE_RECORDING;
    ad_failure first;
    first.status = AD_OK;
    ad_failure *const outer = ad_tape_catch_errors(strict ? &first : NULL);
    const bool was_passive = ad_record_set_passive(true);
    const ad_status status = ad_invoke(invocation);
    ad_end_leaked_recordings();
    ad_record_set_passive(was_passive);
    ad_tape_catch_errors(outer);
    return first.status == AD_OK ? status : ad_fail(first.status, "%s", first.message);
}
