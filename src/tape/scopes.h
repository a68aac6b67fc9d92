/* The check that no value of a region is used outside it, on a symbolic tape (see format.h). */
#ifndef AD_TAPE_SCOPES_H
#define AD_TAPE_SCOPES_H

#include "tape/tape.h"

/* Checks the nodes from `begin` on. It fails if one of them uses a node that lies before `begin`,
 * in a region that has ended or in a discarded trace, or if a region does not end. */
ad_status ad_check_scopes(const ad_tape *tape, uint64_t begin);

/* The failure for a body that did not return. */
ad_status ad_fail_unfinished_body(void);

/* Turns the nodes into records that every reader skips. Their ids are not used again. */
void ad_discard_nodes(ad_tape *tape, ad_node_range nodes);

#endif
