/* Equilibration, and a condition estimate that does not depend on scaling.
 *
 * The usual condition number changes with the units of a matrix's rows and columns. Its minimum
 * over all units is the spectral radius of |A^-1| |A| (Bauer). The computed factors are exact for a
 * matrix within a few eps |L| |U| of A, so the number that tells whether A could be singular is
 * the spectral radius of M = |L| |U| |A^-1|.
 *
 * For any positive b, the largest ratio (M b)[i] / b[i] bounds that from above, and b = M b
 * tightens the bound. In place of |A^-1| b, we take |A^-1 (signs * b)|. Random signs show most
 * matrices to be far from singular at the cost of one solve. For the others, a transposed solve
 * finds the worst signs, as in Hager's estimator. */
#include "base/dense/condition.h"

#include "base/error.h"
#include "base/memory.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum {
    /* How often equilibration may scale the rows and the columns. A dense matrix takes two. A
     * sparse one may gain only a factor of 2 in each, so this many undo scales that differ by
     * 1e60. */
    MAX_SCALINGS = 200,
    /* Rows whose scales differ by at most 2 to this power are left alone. The pivots are then worse
     * by no more than that factor. */
    HARMLESS_EXPONENT = 4,
    /* The rounds of the estimate. A bound that is large only because of scaling has fallen after
     * two. */
    MAX_ROUNDS = 4,
    /* ad_refinement_converges requires the error to shrink by a factor of 16 a step, in each of
     * several trials. With a singular matrix, rounding may cancel the error by chance in one trial,
     * but not in all. A Gaussian covariance matrix of order 1,000 with a jitter of 1e-12 gains
     * about 30 a step, more or less with the BLAS and its threads, and must pass. */
    TRIALS = 6,
    STEPS_PER_TRIAL = 3,
    GAIN_PER_TRIAL = 16 * 16 * 16
};

static bool are_positive_and_finite(const double *x, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!(x[i] >= DBL_MIN && x[i] <= DBL_MAX))
            return false;
    return true;
}

typedef struct exponent_range {
    int lowest, highest;
} exponent_range;

static exponent_range range_of(const double *x, size_t n)
{
    exponent_range range = {DBL_MAX_EXP, DBL_MIN_EXP};
    for (size_t i = 0; i < n; i++)
        range =
            (exponent_range){AD_MIN(range.lowest, ilogb(x[i])), AD_MAX(range.highest, ilogb(x[i]))};
    return range;
}

static void invert(const double *x, size_t n, double *reciprocals)
{
    for (size_t i = 0; i < n; i++)
        reciprocals[i] = 1 / x[i];
}

/* Sinkhorn's iteration: rows and columns are scaled in turn so that their magnitudes sum to 1.
 * Scaling each just once would let the units of one column decide the scales of all rows. */
ad_status ad_equilibrate(const void *matrix, size_t n, ad_vector_map magnitudes, double *scales,
                         bool *needed)
{
    *needed = false;
    if (n < 2)
        return AD_OK;
    AD_SCOPED double *sums = ad_array_new(n, sizeof *sums);
    if (!sums)
        return ad_fail_memory();
    for (size_t i = 0; i < n; i++)
        sums[i] = 1;
    for (int scaling = 0; scaling < MAX_SCALINGS; scaling++) {
        AD_TRY(magnitudes(matrix, false, sums));
        if (!are_positive_and_finite(sums, n))
            return AD_OK;
        /* The iteration stops once all row sums are within a fifth of 1. No small set of rows can
         * then have nearly all its weight in fewer columns. */
        bool is_balanced = scaling > 0;
        for (size_t i = 0; i < n && is_balanced; i++)
            is_balanced = fabs(scales[i] * sums[i] - 1) < 0.2;
        invert(sums, n, scales);
        if (is_balanced)
            break;
        memcpy(sums, scales, n * sizeof *sums);
        AD_TRY(magnitudes(matrix, true, sums));
        invert(sums, n, sums);
    }
    /* Powers of two scale without rounding, and centring them on 1 avoids overflow. */
    const exponent_range range = range_of(scales, n);
    for (size_t i = 0; i < n; i++)
        scales[i] = ldexp(1, ilogb(scales[i]) - (range.lowest + range.highest) / 2);
    *needed = range.highest - range.lowest > HARMLESS_EXPONENT;
    return AD_OK;
}

/* A random sign times a magnitude from 0.5 to 1, so that equal terms do not cancel exactly. The
 * generator is Knuth's linear congruential one, whose high bits are the good ones. */
static double draw_weight(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    const double centred = ldexp((double)(*state >> 11), -53) - 0.5;
    return centred + copysign(0.5, centred);
}

/* One step of Hager's estimator. On entry `signs` has the signs of the last solution. On return it
 * has those of the right-hand side that should make the next solution largest. */
static ad_status find_worst_signs(const void *factors, size_t n, ad_vector_map magnitudes,
                                  ad_vector_map solve, const double *b, double *signs, double *work)
{
    invert(b, n, work);
    AD_TRY(magnitudes(factors, true, work));
    uint64_t state = 1;
    for (size_t i = 0; i < n; i++)
        work[i] = copysign(work[i] * draw_weight(&state), signs[i]);
    AD_TRY(solve(factors, true, work));
    for (size_t i = 0; i < n; i++)
        signs[i] = copysign(1, work[i]);
    return AD_OK;
}

/* Sets the first b to the row sums of |L| |U|, times a factor that keeps both b and the solutions
 * far from overflow. */
static ad_status start(const void *factors, size_t n, ad_vector_map magnitudes, double *b)
{
    for (size_t i = 0; i < n; i++)
        b[i] = 1;
    AD_TRY(magnitudes(factors, false, b));
    if (!are_positive_and_finite(b, n))
        return AD_OK;
    const exponent_range range = range_of(b, n);
    for (size_t i = 0; i < n; i++)
        b[i] = ldexp(b[i], -(range.lowest + range.highest) / 4);
    return AD_OK;
}

ad_status ad_estimate_condition(const void *factors, size_t n, ad_vector_map magnitudes,
                                ad_vector_map solve, ad_condition *condition)
{
    *condition = n < 2 ? AD_WELL_CONDITIONED : AD_ILL_CONDITIONED;
    if (n < 2)
        return AD_OK;
    AD_SCOPED double *b = ad_array_new(3 * n, sizeof *b);
    if (!b)
        return ad_fail_memory();
    double *x = b + n, *signs = x + n;
    /* The rounding errors of a sum of n terms grow as the root of n. */
    const double limit = 1 / (DBL_EPSILON * (2 + sqrt((double)n) / 4));
    AD_TRY(start(factors, n, magnitudes, b));
    uint64_t state = 1;
    for (size_t i = 0; i < n; i++)
        signs[i] = draw_weight(&state);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (round > 0)
            AD_TRY(find_worst_signs(factors, n, magnitudes, solve, b, signs, x));
        for (size_t i = 0; i < n; i++)
            x[i] = signs[i] * b[i];
        AD_TRY(solve(factors, false, x));
        for (size_t i = 0; i < n; i++) {
            signs[i] = x[i];
            x[i] = fabs(x[i]);
        }
        AD_TRY(magnitudes(factors, false, x));
        if (!are_positive_and_finite(x, n))
            return AD_OK;
        double bound = 0;
        for (size_t i = 0; i < n; i++) {
            bound = fmax(bound, x[i] / b[i]);
            b[i] = x[i];
        }
        /* Random signs may underestimate the bound. But to hide a singular matrix they would have
         * to miss by a factor of 1e8, which happens about once in 1e8 cases. */
        if (bound < 1 / sqrt(DBL_EPSILON)) {
            *condition = AD_WELL_CONDITIONED;
            return AD_OK;
        }
        if (round > 0)
            *condition = bound < limit ? AD_ILL_CONDITIONED : AD_SINGULAR;
        if (round > 0 && bound < limit)
            return AD_OK;
    }
    return AD_OK;
}

/* Takes the steps of one trial. Each subtracts (L U)^-1 A error from the error. */
static ad_status refine_error(const void *factors, size_t n, ad_vector_map multiply,
                              ad_vector_map solve, double *error, double *work)
{
    for (int step = 0; step < STEPS_PER_TRIAL; step++) {
        memcpy(work, error, n * sizeof *work);
        AD_TRY(multiply(factors, false, work));
        AD_TRY(solve(factors, false, work));
        for (size_t i = 0; i < n; i++)
            error[i] -= work[i];
    }
    return AD_OK;
}

ad_status ad_refinement_converges(const void *factors, size_t n, ad_vector_map multiply,
                                  ad_vector_map solve, bool *converges)
{
    AD_SCOPED double *first = ad_array_new(3 * n, sizeof *first);
    if (!first)
        return ad_fail_memory();
    double *error = first + n, *work = error + n, previous = INFINITY;
    uint64_t state = 1;
    for (size_t i = 0; i < n; i++)
        first[i] = draw_weight(&state);
    /* A solve amplifies the null vector, if there is one, and gives each entry its natural
     * scale. */
    AD_TRY(solve(factors, false, first));
    memcpy(error, first, n * sizeof *error);
    *converges = true;
    for (int trial = 0; trial < TRIALS && *converges; trial++) {
        AD_TRY(refine_error(factors, n, multiply, solve, error, work));
        double fraction = 0;
        for (size_t i = 0; i < n; i++)
            fraction =
                fmax(fraction, isnan(error[i] / first[i]) ? INFINITY : fabs(error[i] / first[i]));
        *converges = fraction > 0 && fraction * GAIN_PER_TRIAL < previous;
        previous = fraction;
    }
    return AD_OK;
}

double ad_lost_pivot_share(size_t n)
{
    return 4 * (double)n * DBL_EPSILON;
}
