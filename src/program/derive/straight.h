/* Derivatives of a rerolled program as they would be without the rerolling.
 *
 * The reverse sweep of a loop computes values again, and carries adjoints that straight code would
 * know to be 0. Unrolling that sweep leaves up to twice the work of differentiating the unrolled
 * source. So a user who wants straight code makes the derivative again, from its origin. */
#ifndef AD_PROGRAM_DERIVE_STRAIGHT_H
#define AD_PROGRAM_DERIVE_STRAIGHT_H

#include "program/program.h"

/* Gives a program for the same derivative, which the caller frees. It is NULL if the program has no
 * origin, or if the code would be too long. */
ad_status ad_program_derive_straight(const ad_program *program, ad_program **straight);

#endif
