/* Calling a user's function on views, for ad_solve_operator and ad_fixed_point.
 *
 * Both differentiate a solution implicitly. They find it with unrecorded calls, and then record
 * just one call of the user's function, at the solution. The sweep runs through that call as often
 * as it needs to (resweep.h). */
#ifndef AD_LIBRARY_LINALG_CALLBACK_H
#define AD_LIBRARY_LINALG_CALLBACK_H

#include "view/state/track.h"

#include <adtape/linalg.h>

/* A user's function, result = function(x), with the words by which error messages name it. */
typedef struct ad_callback {
    const char *name; /* from the user's spec */
    const char *role; /* such as "step" or "solver" */
    ad_view_function function;
    void *user;
} ad_callback;

/* Checks the fields that ad_operator_spec and ad_fixed_point_spec have in common, and lets the
 * recording track the solution x. `caller` is the public function, for messages. */
ad_status ad_callback_check(const char *caller, const ad_view *x, const char *name,
                            double tolerance, double negligible);

/* The size below which an entry need not converge, given a spec's `negligible` and the largest
 * entry. Tiny entries, such as those in the far tail of a field, may not converge in any number of
 * iterations. So on the last chance, when the iterations have run out, the size is at least
 * DBL_EPSILON^2 times the largest entry. */
double ad_negligible_size(double negligible, bool is_last_chance, double largest);

/* Calls the function with no recording current, and with every ad_real taken as a constant. It
 * fails if the function writes to x. */
ad_status ad_callback_run(const ad_callback *callback, ad_view *result, ad_view *x);

/* Zeroes `result`, and then does as ad_callback_run. */
ad_status ad_callback_overwrite(const ad_callback *callback, ad_view *result, ad_view *x);

/* Calls the function on the current recording, or unrecorded if there is none. The function may
 * reuse scratch views that its unrecorded calls wrote. */
ad_status ad_callback_record(const ad_callback *callback, ad_view *result, ad_view *x);

/* Makes an uninitialised view for unrecorded calls: float64, without gaps, and with the extents,
 * space and order of dimensions of `prototype`. */
ad_status ad_callback_temporary(const ad_view *prototype, ad_view *made);

/* As ad_callback_temporary, but filled with zeros. */
ad_status ad_callback_zeros(const ad_view *prototype, ad_view *made);

/* Makes a zeroed view like that of ad_callback_temporary, for the recorded call. It may stay on a
 * tape, and has an adjoint if `prototype` has one and a recording is open. */
ad_status ad_callback_variable(const ad_view *prototype, ad_view *made);

#endif
