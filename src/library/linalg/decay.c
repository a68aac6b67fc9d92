/* Probes the step at ever smaller scales, as decay.h explains. */
#include "library/linalg/decay.h"

#include "library/array/measure.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <float.h>
#include <math.h>

/* An entry counts as decaying if it has shrunk by this factor since the earlier iterate. */
#define SHRINKAGE 4.0

/* The ratio of each scale to the one before. About 60 such steps lead from 1 to FLOOR. */
#define SCALE_STEP 0x1p-16

/* How far a probe's result may be from the scaled result, relative to that. It equals SCALE_STEP,
 * since a term that matters between two scales is still this large at one of them. */
#define MAX_DEVIATION 0x1p-16

/* The size at which decaying entries are held. A million can be divided by it without overflow. */
#define FLOOR 0x1p-1000

/* The views of the measuring loops below (library/array/measure.h). The last three are the
 * arguments of ad_skip_decay. */
enum {
    PROBE,  /* the current iterate, with its decaying entries scaled */
    RESULT, /* the step's result for the probe */
    EARLIER,
    CURRENT,
    NEXT,
    VIEWS
};

static ad_real raise_to_floor(ad_real current, ad_real next)
{
    const ad_real floor = ad_fmin(ad_fabs(current), FLOOR);
    return ad_select(ad_lt(ad_fabs(next), floor),
                     ad_select(ad_lt(current, 0), ad_neg(floor), floor), next);
}

ad_real ad_hold_above_underflow(ad_real current, ad_real next)
{
    return ad_select(ad_eq(next, 0), next, raise_to_floor(current, next));
}

static ad_real decays(const ad_real *v)
{
    return ad_lt(ad_mul(SHRINKAGE, ad_fabs(v[NEXT])), ad_fabs(v[EARLIER]));
}

/* The entry of one view, multiplied by the scale if it decays. */
static ad_real scaled(const ad_real *v, int view, const void *scale)
{
    const ad_real smaller = ad_mul(*(const double *)scale, v[view]);
    return ad_select(decays(v), raise_to_floor(v[view], smaller), v[view]);
}

/* Writes the probe, and measures the largest entry that decays. */
static void scale_current(const ad_measured *element, const void *scale)
{
    ad_real *v = element->values;
    v[PROBE] = scaled(v, CURRENT, scale);
    element->sizes[0] = ad_select(decays(v), ad_fabs(v[CURRENT]), 0);
}

static void scale_next(const ad_measured *element, const void *scale)
{
    element->values[NEXT] = scaled(element->values, NEXT, scale);
}

/* Flags an entry whose result did not scale with the probe. One that does not decay need only stay
 * finite. */
static void find_deviation(const ad_measured *element, const void *scale)
{
    const ad_real *v = element->values, expected = scaled(v, NEXT, scale);
    const ad_real allowed =
        ad_select(decays(v), ad_fma(MAX_DEVIATION, ad_fabs(expected), 2 * FLOOR), DBL_MAX);
    element->sizes[0] = ad_gt(ad_size_of(ad_sub(v[RESULT], expected)), allowed);
}

static ad_status run_pass(void (*measure)(const ad_measured *, const void *), unsigned written,
                          double scale, const ad_view *views, double *largest)
{
    const ad_measuring pass = {.measure = measure, .user = &scale, .written = written, .sizes = 1};
    return ad_measure_elements(&pass, views, VIEWS, largest);
}

/* Sets *holds to whether the step is still linear in the decaying entries at this scale. */
static ad_status try_scale(const ad_callback *step, ad_view *views, double scale, bool *holds)
{
    double found;
    *holds = false;
    AD_TRY(run_pass(scale_current, 1U << PROBE, scale, views, &found));
    /* The probe is no iterate, so the step may refuse it. That only ends the probing. */
    const ad_status status = ad_callback_overwrite(step, &views[RESULT], &views[PROBE]);
    if (status != AD_OK)
        return status == AD_ERROR_CALLBACK ? AD_OK : status;
    AD_TRY(run_pass(find_deviation, 0, scale, views, &found));
    *holds = found == 0;
    return AD_OK;
}

ad_status ad_skip_decay(const ad_callback *step, const ad_view *earlier, const ad_view *current,
                        const ad_view *next, bool *has_skipped)
{
    AD_SCOPED_VIEW probe = {0};
    AD_SCOPED_VIEW result = {0};
    AD_TRY(ad_callback_temporary(current, &probe));
    AD_TRY(ad_callback_temporary(current, &result));
    ad_view views[VIEWS] = {probe, result, *earlier, *current, *next};
    double largest, reached = 1;
    AD_TRY(run_pass(scale_current, 0, 1, views, &largest));
    const double lowest = FLOOR / fmin(fmax(largest, FLOOR), 1);
    for (bool holds = true; holds && reached > lowest;) {
        const double scale = fmax(reached * SCALE_STEP, lowest);
        AD_TRY(try_scale(step, views, scale, &holds));
        if (holds)
            reached = scale;
    }
    *has_skipped = reached < 1;
    return *has_skipped ? run_pass(scale_next, 1U << NEXT, reached, views, &largest) : AD_OK;
}
