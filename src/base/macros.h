/* What adtape and adtape-mpi are both written in. Each supplies its own ad_error_set. */
#ifndef AD_BASE_MACROS_H
#define AD_BASE_MACROS_H

#include <adtape/status.h>

#define AD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define AD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define AD_LENGTH(array) (sizeof(array) / sizeof(__typeof__((array)[0])))

/* Small, because a library that is opened by dlopen has little thread-local room. */
enum {
    AD_MESSAGE_SIZE = 384
};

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

#endif
