/* A recording's first error. */
#ifndef AD_TAPE_ERRORS_H
#define AD_TAPE_ERRORS_H

#include "base/macros.h"

#include <adtape/tape.h>

/* Keeps a failure, with the last message, on the current recording if it is the
 * first there. Returns the status. */
ad_status ad_tape_keep_error(ad_status status);

typedef struct ad_failure {
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_failure;

/* Makes `first`, which may be NULL, the place where ad_tape_keep_error keeps this thread's first
 * failure while no recording is current. Returns the previous place. */
ad_failure *ad_tape_catch_errors(ad_failure *first);

#endif
