/* A recording's first error: see errors.h. */
#include "tape/tape.h"

static _Thread_local ad_failure *caught;
static _Thread_local ad_unkept_errors unkept;

ad_unkept_errors ad_tape_unkept_errors(void)
{
    return unkept;
}

ad_status ad_tape_keep_error_(ad_status status)
{
    return ad_tape_keep_error(status);
}

void ad_tape_blame_item(ad_item_status status)
{
    ad_tape *current = ad_tape_current();
    if (current && current->status == AD_OK)
        current->item_status = status;
}

ad_status ad_tape_keep_error(ad_status status)
{
    ad_tape *current = ad_tape_current();
    if (status != AD_OK && !current)
        unkept = (ad_unkept_errors){.count = unkept.count + 1, .latest = status};
    if (status != AD_OK && current && current->status == AD_OK) {
        current->status = status;
        memcpy(current->message, ad_last_error(), AD_MESSAGE_SIZE);
        /* With no room left, inline recording comes to the library, which sees the error. */
        ad_thread_cursor_.limit = ad_thread_cursor_.next;
    } else if (status != AD_OK && !current && caught && caught->status == AD_OK) {
        caught->status = status;
        memcpy(caught->message, ad_last_error(), AD_MESSAGE_SIZE);
    }
    return status;
}

void ad_recording_fail(const char *reason)
{
    ad_tape_keep_error(reason ? ad_fail(AD_ERROR_CALLBACK, "%s", reason) : ad_fail_null("reason"));
}

ad_failure *ad_tape_catch_errors(ad_failure *first)
{
    ad_failure *const previous = caught;
    caught = first;
    return previous;
}
