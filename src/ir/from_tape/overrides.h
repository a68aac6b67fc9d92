/* Finds the functions that must keep their recorded values, for a replay at the recorded input to
 * pass its guards.
 *
 * The tape calls libm, which a GPU cannot. A guard that was recorded at its very edge, as that of
 * ad_value(exp(x)) always is, could therefore fail there. So the program pins each function that
 * such a guard depends on:
 *
 *     y = exp(x)     becomes     y = x is the recorded x ? the recorded y : exp(x)
 *
 * Pins tie code to one point, so guards that are far from their edges get none. */
#ifndef AD_IR_FROM_TAPE_OVERRIDES_H
#define AD_IR_FROM_TAPE_OVERRIDES_H

#include "tape/reader.h"

/* Both arrays are by node, and NULL if the tape has no guard. All-zero bytes can be freed. */
typedef struct ad_overrides {
    bool *overridden;
    double *values;
} ad_overrides;

ad_status ad_overrides_find(const ad_tape *tape, ad_overrides *overrides);
void ad_overrides_free(ad_overrides *overrides);

#endif
