#include "array/measure.h"

#include "array/walk.h"
#include "ledger/ledger.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>

static ad_real magnitude(ad_real x)
{
    return ad_select(ad_eq(x, x), ad_fabs(x), INFINITY);
}

static void measure_element(const ad_real *index, ad_real *terms, void *walk)
{
    const ad_real a = ad_walk_load(walk, 0, index);
    terms[0] = magnitude(a);
    terms[1] = magnitude(ad_sub(a, ad_walk_load(walk, 1, index)));
}

ad_status ad_measure(const ad_view *a, const ad_view *b, ad_sizes *sizes)
{
    AD_PAUSE_RECORDING;
    ad_walk walk;
    ad_walk_plan(&walk, (ad_view[]){*a, *b}, 2, AD_NO_AXIS);
    ad_real largest[2];
    AD_TRY(ad_parallel_reduce(walk.box, walk.rank, measure_element, &walk,
                              AD_REDUCTIONS(AD_MAXIMUM, AD_MAXIMUM), NULL, largest));
    *sizes = (ad_sizes){fmax(ad_peek(largest[0]), 0), fmax(ad_peek(largest[1]), 0)};
    return AD_OK;
}

ad_status ad_measure_adjoint(const ad_view *view, double *largest)
{
    ad_view adjoint;
    ad_sizes sizes = {0};
    if (!ad_adjoint_is_zero(view)) {
        AD_TRY(ad_adjoint_open(view, &adjoint));
        AD_TRY(ad_measure(&adjoint, &adjoint, &sizes));
    }
    *largest = sizes.of_a;
    return AD_OK;
}
