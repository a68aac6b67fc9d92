/* The small macros and the error conventions that adtape and adtape-mpi share. Each of the two
 * libraries defines its own ad_error_set.
 *
 * A function that can fail returns an ad_status. It reports a failure with `return ad_fail(...)`,
 * and passes on that of a callee with AD_TRY. */
#ifndef AD_BASE_MACROS_H
#define AD_BASE_MACROS_H

#include <adtape/status.h>

/* These two evaluate an argument twice. */
#define AD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define AD_MAX(a, b) ((a) > (b) ? (a) : (b))

/* The number of elements of an array. */
#define AD_LENGTH(array) (sizeof(array) / sizeof(__typeof__((array)[0])))

/* The bytes of an error message. It is small because each thread has one, and a library that is
 * opened by dlopen gets little static thread-local storage. */
enum {
    AD_MESSAGE_SIZE = 384
};

/* Sets the thread's error message from a printf format, and evaluates to the status. A message
 * names the cause and then, after a semicolon, the remedy. */
#define ad_fail(status, ...) (ad_error_set(__VA_ARGS__), (ad_status)(status))

/* The failure for an argument, described by `what`, that is NULL. */
#define ad_fail_null(what) ad_fail(AD_ERROR_ARGUMENT, "%s: %s must not be NULL", __func__, what)

/* The failure for an allocation on the host. */
#define ad_fail_memory()                                                                           \
    ad_fail(AD_ERROR_MEMORY, "out of host memory; free some, or make the problem smaller")

/* Makes the call, and returns its status from the enclosing function unless that is AD_OK. */
#define AD_TRY(call)                                                                               \
    do {                                                                                           \
        const ad_status tried_ = (call);                                                           \
        if (tried_ != AD_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

#endif
