/* Sticky errors. An operation on numbers returns no status. Instead the recording keeps its first
 * error and records nothing more, and ad_tape_end and every sweep report that error. */
#ifndef AD_TAPE_ERRORS_H
#define AD_TAPE_ERRORS_H

#include "base/macros.h"

#include <adtape/batch.h>
#include <adtape/tape.h>

/* Makes a failure, with the text of ad_last_error, the current recording's error, unless it has one
 * already. AD_OK is ignored. Returns the status. */
ad_status ad_tape_keep_error(ad_status status);

/* Says that the failure which is about to be kept would, in a replay, only flag the item with this
 * status. A model then flags it likewise. */
void ad_tape_blame_item(ad_item_status status);

/* The failures that ad_tape_keep_error has been given on this thread while no recording was
 * current. Code that runs a callback can tell from the count whether anything in it failed. */
typedef struct ad_unkept_errors {
    unsigned count;
    ad_status latest;
} ad_unkept_errors;

ad_unkept_errors ad_tape_unkept_errors(void);

/* A status with its message. */
typedef struct ad_failure {
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_failure;

/* While no recording is current, ad_tape_keep_error has nowhere to keep an error. This gives it a
 * place, or with NULL takes that away, for this thread. Returns the previous place. */
ad_failure *ad_tape_catch_errors(ad_failure *first);

#endif
