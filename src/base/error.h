/* The thread's last error. */
#ifndef AD_BASE_ERROR_H
#define AD_BASE_ERROR_H

#include <adtape/status.h>

/* Small, because a library that is opened by dlopen has little thread-local room. */
enum {
    AD_MESSAGE_SIZE = 384
};

/* The arguments may include ad_last_error(). */
__attribute__((cold, format(printf, 1, 2))) void ad_error_set(const char *format, ...);

/* Sets the message and yields the status. */
#define ad_fail(status, ...) (ad_error_set(__VA_ARGS__), (ad_status)(status))

#define ad_fail_null(what) ad_fail(AD_ERROR_ARGUMENT, "%s: %s must not be NULL", __func__, what)

#define ad_fail_memory()                                                                           \
    ad_fail(AD_ERROR_MEMORY, "out of host memory; free some, or make the problem smaller")

#define AD_TRY(call)                                                                               \
    do {                                                                                           \
        const ad_status tried_ = (call);                                                           \
        if (tried_ != AD_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* Refuses options from a later release, or ones left uninitialised. */
#define ad_check_reserved(options)                                                                 \
    ad_check_zero((options)->reserved, sizeof(options)->reserved / sizeof(uint64_t))
ad_status ad_check_zero(const uint64_t *reserved, size_t count);

#endif
