/* Newton's method. */
#ifndef AD_TAPE_RULES_NEWTON_H
#define AD_TAPE_RULES_NEWTON_H

#include "tape/rules/residual.h"

ad_status ad_implicit_refine(const ad_implicit_system *p, double *root);

#endif
