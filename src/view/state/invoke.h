/* Calls a user's function that computes with our operations, such as a checkpointed step or a
 * solver, and turns whatever went wrong in it into a status. */
#ifndef AD_VIEW_STATE_INVOKE_H
#define AD_VIEW_STATE_INVOKE_H

#include "tape/tape.h"

/* A call to make. */
typedef struct ad_invocation {
    const char *name, *role;        /* for messages: the `role` of "`name`" returned 1 */
    int (*function)(void *context); /* returns 0 on success */
    void *context;
} ad_invocation;

/* Makes the call on the current recording. It fails if the function returns other than 0, leaves
 * another recording current, or has made this one fail. */
ad_status ad_invoke(const ad_invocation *invocation);

/* Makes the call with no recording current, and with every ad_real taken as a constant. If
 * `strict`, an operation that fails inside it fails the call, as it would fail a recording. */
ad_status ad_invoke_unrecorded(const ad_invocation *invocation, bool strict);

#endif
