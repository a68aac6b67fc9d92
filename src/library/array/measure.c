/* Runs the callback of an ad_measuring as the body of a parallel loop with maximum reductions. */
#include "library/array/measure.h"

#include "library/array/walk.h"
#include "view/state/track.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>

ad_real ad_size_of(ad_real x)
{
    return ad_select(ad_eq(x, x), ad_fabs(x), INFINITY);
}

typedef struct measuring_loop {
    const ad_measuring *spec;
    ad_walk walk;
} measuring_loop;

static void run_element(const ad_real *index, ad_real *terms, void *user)
{
    measuring_loop *r = user;
    ad_walk *walk = &r->walk;
    ad_real values[AD_WALK_VIEWS], position = ad_const(0);
    for (size_t k = 0; k < walk->count; k++)
        values[k] = ad_walk_load(walk, k, index);
    for (size_t d = 0; d < walk->rank; d++)
        position = ad_fma(position, (double)walk->box[d].end, index[d]);
    r->spec->measure(&(ad_measured){.values = values, .sizes = terms, .position = position},
                     r->spec->user);
    for (size_t k = 0; k < walk->count; k++)
        if (r->spec->written >> k & 1)
            ad_walk_store(walk, k, index, values[k]);
}

ad_status ad_measure_elements(const ad_measuring *spec, const ad_view *views, size_t count,
                              double *largest)
{
    AD_PAUSE_RECORDING;
    measuring_loop r = {.spec = spec};
    ad_walk_plan(&r.walk, views, count, AD_NO_AXIS);
    ad_reduction maxima[AD_MAX_MEASURES];
    ad_real results[AD_MAX_MEASURES];
    for (size_t k = 0; k < AD_MAX_MEASURES; k++)
        maxima[k] = AD_MAXIMUM;
    AD_TRY(ad_parallel_reduce(r.walk.box, r.walk.rank, run_element, &r, maxima, spec->sizes, NULL,
                              results));
    for (size_t k = 0; k < spec->sizes; k++)
        largest[k] = fmax(ad_peek(results[k]), 0);
    return AD_OK;
}

static void measure_difference(const ad_measured *element, const void *user)
{
    (void)user;
    element->sizes[0] = ad_size_of(element->values[0]);
    element->sizes[1] = ad_size_of(ad_sub(element->values[0], element->values[1]));
}

ad_status ad_measure(const ad_view *a, const ad_view *b, ad_sizes *sizes)
{
    double largest[2];
    AD_TRY(ad_measure_elements(&(ad_measuring){.measure = measure_difference, .sizes = 2},
                               (ad_view[]){*a, *b}, 2, largest));
    *sizes = (ad_sizes){.of_a = largest[0], .of_difference = largest[1]};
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
