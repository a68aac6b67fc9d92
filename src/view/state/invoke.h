/* Calling a user's function that computes with our operations, such as a step or a solver. */
#ifndef AD_VIEW_STATE_INVOKE_H
#define AD_VIEW_STATE_INVOKE_H

#include "tape/tape.h"

typedef struct ad_invocation {
    const char *name, *role;        /* for messages */
    int (*function)(void *context); /* returns 0 on success */
    void *context;
} ad_invocation;

/* On the current recording, which the function must leave current and sound. */
ad_status ad_invoke(const ad_invocation *invocation);

/* With no recording current, and every ad_real taken as a constant. If `strict`, an operation
 * that fails is a failure of the call, as it would be on a tape. */
ad_status ad_invoke_unrecorded(const ad_invocation *invocation, bool strict);

#endif
