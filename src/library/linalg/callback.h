/* What the rules for a user's solver and iteration share. Both find a solution unrecorded,
 * and then record one call of a user's function there, between nodes of their own. */
#ifndef AD_LIBRARY_LINALG_CALLBACK_H
#define AD_LIBRARY_LINALG_CALLBACK_H

#include "view/state/track.h"

#include <adtape/linalg.h>

typedef struct ad_callback {
    const char *name, *role; /* for messages */
    ad_view_function function;
    void *user;
} ad_callback;

/* Checks what the two specs have in common, and enters the solution in the ledger. */
ad_status ad_callback_check(const char *caller, const ad_view *x, const char *name,
                            double tolerance, double negligible);

/* The size up to which an entry is not followed further, given a spec's `negligible` and the
 * largest entry. The far tail of a field may outlast any number of iterations, so when they run out
 * it is at least eps^2 of the largest. */
double ad_negligible_size(double negligible, bool is_last_chance, double largest);

/* With no recording current, and every ad_real taken as a constant. */
ad_status ad_callback_run(const ad_callback *callback, ad_view *result, ad_view *x);

/* The same, with a result that starts as zeros. */
ad_status ad_callback_overwrite(const ad_callback *callback, ad_view *result, ad_view *x);

/* On the current recording, if any. It may reuse the scratch views of unrecorded calls. */
ad_status ad_callback_record(const ad_callback *callback, ad_view *result, ad_view *x);

/* Views to lend to a callback. The first is transient and not zeroed. The second is zeroed,
 * may stay on a tape, and has an adjoint if a recording follows the model. */
ad_status ad_callback_temporary(const ad_view *model, ad_view *made);
ad_status ad_callback_variable(const ad_view *model, ad_view *made);

#endif
