/* Watching long work, and cancelling it. */
#ifndef ADTAPE_PROGRESS_H
#define ADTAPE_PROGRESS_H

#include <adtape/status.h>

/* Told that `done` of `total` units of work are finished, on the thread that asked for the
 * work. A result other than 0 cancels it: the call then fails with AD_ERROR_CANCELLED. */
typedef int (*ad_progress_function)(int64_t done, int64_t total, void *user);

#endif
