/* Users' functions that several tests record. */
#ifndef TESTS_TAPE_RULES_SPECS_H
#define TESTS_TAPE_RULES_SPECS_H

#include "support/check.h"

/* (r, angle) to (r cos angle, r sin angle). The forward callback returns 7 where
 * r < 0, and the pullback 9 where r is 0. */
ad_external_spec polar_spec(bool replayable);

/* The positive root of r^2 = x, by Newton's method. The solver returns 3 where x < 0. */
ad_implicit_spec square_root_spec(bool replayable);

#endif
