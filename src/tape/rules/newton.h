/* Checks and refines the root, or solution, of the equations F(root, x) = 0 that a user's solver
 * gives to ad_implicit.
 *
 * A solver's tolerance is often absolute. So an entry in small units may be wrong many times over,
 * and no test can tell a tiny root from an inexact 0. Newton's method therefore refines the root
 * until each entry is right relative to itself. */
#ifndef AD_TAPE_RULES_NEWTON_H
#define AD_TAPE_RULES_NEWTON_H

#include "tape/rules/residual.h"

/* Refines the root in place, and leaves in p->rows the linearisation at that root (residual.h). It
 * fails with AD_ERROR_NUMERIC if the solver's result is not within the tolerance, if the steps do
 * not converge, or if the root is a multiple one. */
ad_status ad_implicit_refine(const ad_implicit_system *p, double *root);

#endif
