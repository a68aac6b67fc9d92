/* Iterative refinement for a user's solver of A x = b: see refine.h.
 *
 * A solver that stops on a norm of the residual neglects the rows whose units are small. With b =
 * (1e6, 1e-9), a residual of (0, 1e-9) has a tiny norm, though the second row is not solved at all.
 * So each row's residual is compared with that row's own terms, |b| and |A| |x|, as in the backward
 * error of Oettli and Prager. |A| is not available, but the product of A and x with random signs
 * has about the size of |A| |x|.
 *
 * A row that fails need not be the solver's fault: the rows of a field's far tail, whose entries
 * are tiny, fail too. So the solver is called again for the residual until such rows pass, if need
 * be with all other rows set to 0.
 *
 * A singular operator, such as a Laplacian with insulated walls, has solutions only for right-hand
 * sides in its range. Rounding takes a residual out of that range, so several forms of the residual
 * are tried: see residual_form. */
#include "library/linalg/refine.h"

#include "library/linalg/elementwise.h"
#include "view/state/copy.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>
#include <float.h>
#include <math.h>

enum {
    /* How many *probes*, or products with random signs, estimate |A| |x|. With only one, a row's
     * terms would cancel to a thousandth in about one row of a thousand. */
    PROBES = 2,
    /* If each correction gains 5 digits, this many reach entries as small as a double can hold. */
    MAX_CORRECTIONS = 64,
    /* Solved rows are left out of the residual if theirs is this many times larger than the
     * unsolved rows'. Up to that ratio, a solver that gains two digits still halves the latter. */
    DOMINANCE = 16
};

/* The fraction of a row's terms that rounding can explain as its residual. It is 4,096 times
 * DBL_EPSILON, since the probes may underestimate the terms. */
#define ROUNDING 0x1p-40

/* Relative to its terms, a row's residual must be within this fraction of the tolerance. The terms
 * may far exceed the right-hand side, as in a difference equation, and the solution's error grows
 * by that ratio. The first check exempts rows whose right-hand side is 0, since such an error shows
 * in the other rows too. */
#define STRICTNESS 1e-3

/* The forms in which a residual is given to the solver. If one does not help, the next is tried. */
typedef enum residual_form {
    BALANCED, /* adjusted to sum to 0, for an operator whose products all do */
    PLAIN,    /* as it is, but without the solved rows if they dominate */
    WHOLE,    /* with all rows, even if the solved ones dominate */
    BLENDED   /* added to b, beside which its rounding errors are too small to upset the solver */
} residual_form;

typedef struct refinement {
    const ad_linear_system *system;
    const ad_view *b;
    double largest_b;    /* the maximum norm of b */
    bool is_first_check; /* see STRICTNESS */
    ad_view *product;    /* A times the solution that was last measured */
    ad_view terms;       /* the estimate of |A| |x| */
    ad_view residual;    /* b - A x, or one of its forms above */
    ad_view candidate;   /* a correction, and then the corrected solution */
    ad_view scratch;
} refinement;

static void refinement_drop(refinement *r)
{
    ad_view_drop(&r->terms);
    ad_view_drop(&r->residual);
    ad_view_drop(&r->candidate);
    ad_view_drop(&r->scratch);
}

/* Sets of rows, each within the one before. */
enum {
    ALL,
    UNSOLVED, /* the residual is worth a correction */
    WRONG,    /* it exceeds the tolerance times the row's own terms */
    FAR_OFF,  /* it also exceeds the tolerance times the largest entry of b */
    ROW_SETS
};

/* The largest residual in each set of rows, or 0 if the set is empty. */
typedef struct residual_sizes {
    double largest[ROW_SETS];
} residual_sizes;

/* Classifies one row. The views are the residual, b, the product and the terms. The residual is
 * written, as 0 if the row is solved. */
static void measure_row(const ad_measured *element, const void *user)
{
    const refinement *r = user;
    const double tolerance = r->system->tolerance;
    const ad_real b = element->values[1], terms = element->values[3];
    const ad_real residual = ad_sub(b, element->values[2]), size = ad_size_of(residual);
    const double overall = tolerance * r->largest_b;
    const ad_real strictness = ad_select(ad_and(r->is_first_check, ad_eq(b, 0)), 1, STRICTNESS);
    const ad_real allowed =
        ad_fmax(ad_fmax(ad_mul(tolerance, ad_fabs(b)), ad_fma(ROUNDING, terms, DBL_MIN)),
                ad_fmin(ad_mul(ad_mul(strictness, tolerance), terms), overall));
    const ad_real is_unsolved = ad_or(ad_gt(size, allowed), ad_eq(size, INFINITY));
    const ad_real is_wrong =
        ad_and(is_unsolved, ad_ge(size, ad_mul(tolerance, ad_add(ad_fabs(b), terms))));
    element->values[0] = ad_select(is_unsolved, residual, 0);
    element->sizes[ALL] = size;
    element->sizes[UNSOLVED] = ad_select(is_unsolved, size, 0);
    element->sizes[WRONG] = ad_select(is_wrong, size, 0);
    element->sizes[FAR_OFF] = ad_select(ad_and(is_wrong, ad_gt(size, overall)), size, 0);
}

static ad_real fraction(ad_real x)
{
    return ad_sub(x, ad_floor(x));
}

/* Multiplies an entry of x by a sign and a factor from 0.5 to 1 that look random. Multiples of the
 * golden ratio are evenly distributed, and squaring them removes the pattern that a stencil would
 * cancel. */
static void scramble(const ad_measured *element, const void *probe)
{
    const ad_real even =
        fraction(ad_fma(0.6180339887498949, element->position, (*(const int *)probe + 1) * M_1_PI));
    const ad_real centred = ad_sub(fraction(ad_mul(65537, ad_mul(even, even))), 0.5);
    const ad_real weight = ad_add(centred, ad_select(ad_lt(centred, 0), -0.5, 0.5));
    element->values[0] = ad_mul(weight, element->values[1]);
}

/* Raises the estimate of a row's terms to the size of a probe's product, if that is finite. */
static void raise_terms(const ad_measured *element, const void *user)
{
    (void)user;
    const ad_real size = ad_size_of(element->values[1]);
    element->values[0] = ad_fmax(element->values[0], ad_select(ad_lt(size, INFINITY), size, 0));
}

static ad_status measure_rows(const refinement *r, residual_sizes *found)
{
    const ad_measuring pass = {.measure = measure_row, .user = r, .written = 1, .sizes = ROW_SETS};
    return ad_measure_elements(&pass, (ad_view[]){r->residual, *r->b, *r->product, r->terms}, 4,
                               found->largest);
}

/* Writes to `residual` the product of A and x with random signs. `probe` chooses the signs. */
static ad_status apply_scrambled(refinement *r, const ad_view *x, int probe)
{
    AD_TRY(ad_update_elements(scramble, &probe, &r->scratch, x));
    return r->system->apply(r->system->context, &r->residual, &r->scratch);
}

/* Classifies the rows for x, whose product must be in `product`. The terms cost products with A, so
 * they are estimated only if some row does not pass without them. */
static ad_status measure_residuals(refinement *r, const ad_view *x, residual_sizes *found)
{
    AD_TRY(ad_zero_values(&r->terms));
    AD_TRY(measure_rows(r, found));
    if (found->largest[UNSOLVED] == 0 || !isfinite(found->largest[ALL]))
        return AD_OK;
    for (int probe = 0; probe < PROBES; probe++) {
        AD_TRY(apply_scrambled(r, x, probe));
        AD_TRY(ad_update_elements(raise_terms, NULL, &r->terms, &r->residual));
    }
    return measure_rows(r, found);
}

/* Writes to `candidate` the solver's result for the residual, whose largest entry is `size`. The
 * solver gets the residual at the scale of b, in case its own tolerance is absolute. */
static ad_status solve_for_residual(refinement *r, double size)
{
    const double up = r->largest_b > 0 ? ad_power_of_two_below(r->largest_b / size) : 1;
    AD_TRY(ad_linear_combination(up, &r->residual, 0, &r->residual));
    AD_TRY(ad_callback_overwrite(r->system->solver, &r->candidate, &r->residual));
    return ad_linear_combination(1 / up, &r->candidate, 0, &r->candidate);
}

/* Adds x to its correction. A sum that cancels down to the solver's own error becomes 0, which may
 * well be the exact value. */
static void add_correction(const ad_measured *element, const void *tolerance)
{
    const ad_real correction = element->values[0], sum = ad_add(correction, element->values[1]);
    const ad_real error = ad_mul(*(const double *)tolerance, ad_fabs(correction));
    element->values[0] = ad_select(ad_le(ad_fabs(sum), error), 0, sum);
}

static ad_status take_whole_residual(refinement *r)
{
    AD_TRY(ad_copy_values(&r->residual, r->b));
    return ad_linear_combination(1, &r->residual, -1, r->product);
}

static ad_status add_up(ad_view *view, double *total)
{
    AD_PAUSE_RECORDING;
    ad_real sum;
    AD_TRY(ad_view_sum(view, &sum));
    *total = ad_peek(sum);
    return AD_OK;
}

/* Chooses BALANCED if the operator conserves a quantity, which shows as a probe whose product sums
 * to 0. It overwrites `residual`. */
static ad_status choose_first_form(refinement *r, const ad_view *x, residual_form *first)
{
    double sum, terms;
    AD_TRY(apply_scrambled(r, x, PROBES));
    AD_TRY(add_up(&r->residual, &sum));
    AD_TRY(add_up(&r->terms, &terms));
    *first = fabs(sum) < 16 * DBL_EPSILON * terms ? BALANCED : PLAIN;
    return AD_OK;
}

/* Makes the residual sum to 0. Each row is adjusted in proportion to its terms, so that rows with
 * small units are not swamped. */
static ad_status balance(refinement *r)
{
    double sum, terms;
    AD_TRY(add_up(&r->residual, &sum));
    AD_TRY(add_up(&r->terms, &terms));
    return terms > 0 ? ad_linear_combination(1, &r->residual, -sum / terms, &r->terms) : AD_OK;
}

/* Finds a correction by solving for b + gain * residual and subtracting x. The residual's size
 * shows how accurate the solver is, and the gain is as large as it can be while the residual's
 * amplified rounding errors stay 256 times below that. */
static ad_status solve_blended(refinement *r, const ad_view *x, double size)
{
    ad_sizes terms;
    AD_TRY(ad_measure(&r->terms, &r->terms, &terms));
    const double gain = fmax(1, size / (256 * DBL_EPSILON * fmax(terms.of_a, r->largest_b)));
    AD_TRY(ad_linear_combination(gain, &r->residual, 1, r->b));
    AD_TRY(ad_callback_overwrite(r->system->solver, &r->candidate, &r->residual));
    AD_TRY(ad_linear_combination(1, &r->candidate, -1, x));
    return ad_linear_combination(1 / (gain + 1), &r->candidate, 0, &r->candidate);
}

/* Whether the solved rows have such large residuals that the solver would overlook the others. */
static bool solved_rows_dominate(const residual_sizes *found)
{
    return DOMINANCE * found->largest[UNSOLVED] < found->largest[ALL];
}

static ad_status find_correction(refinement *r, const ad_view *x, residual_form given,
                                 const residual_sizes *found)
{
    const bool is_whole = given >= WHOLE || !solved_rows_dominate(found);
    const double size = found->largest[is_whole ? ALL : UNSOLVED];
    if (is_whole)
        AD_TRY(take_whole_residual(r));
    if (given == BALANCED)
        AD_TRY(balance(r));
    return given == BLENDED ? solve_blended(r, x, size) : solve_for_residual(r, size);
}

/* Applies a correction to x if it at least halves the largest residual of the unsolved rows. The
 * solver may refuse the right-hand side, which its user never gave it; that is no failure. */
static ad_status try_correction(refinement *r, ad_view *x, residual_form given,
                                residual_sizes *found, bool *helps)
{
    const ad_linear_system *system = r->system;
    *helps = false;
    const ad_status status = find_correction(r, x, given, found);
    if (status != AD_OK)
        return status == AD_ERROR_CALLBACK ? AD_OK : status;
    ad_sizes correction;
    AD_TRY(ad_measure(&r->candidate, &r->candidate, &correction));
    if (!isfinite(correction.of_a))
        return AD_OK;
    residual_sizes next;
    AD_TRY(ad_update_elements(add_correction, &system->tolerance, &r->candidate, x));
    AD_TRY(system->apply(system->context, r->product, &r->candidate));
    AD_TRY(measure_residuals(r, &r->candidate, &next));
    *helps = next.largest[UNSOLVED] <= found->largest[UNSOLVED] / 2;
    if (!*helps)
        return AD_OK;
    *found = next;
    return ad_copy_values(x, &r->candidate);
}

/* Corrects x for as long as that helps. *negligible receives the residual below which rows were
 * given up. */
static ad_status correct(refinement *r, ad_view *x, residual_sizes *found, double *negligible)
{
    const ad_linear_system *system = r->system;
    *negligible = ad_negligible_size(system->negligible, false, r->largest_b);
    if (found->largest[UNSOLVED] <= *negligible)
        return AD_OK;
    residual_form given;
    AD_TRY(choose_first_form(r, x, &given));
    r->is_first_check = false;
    AD_TRY(measure_rows(r, found));
    for (int k = 1; k <= MAX_CORRECTIONS && found->largest[UNSOLVED] > *negligible; k++) {
        bool helps;
        AD_TRY(try_correction(r, x, given, found, &helps));
        if (!helps) {
            AD_TRY(system->apply(system->context, r->product, x));
            AD_TRY(measure_residuals(r, x, found));
            const bool needs_more = found->largest[WRONG] > *negligible || given == BALANCED;
            if (!needs_more || given == BLENDED)
                return AD_OK;
            given = given == PLAIN && !solved_rows_dominate(found) ? BLENDED
                                                                   : (residual_form)(given + 1);
        }
        *negligible = ad_negligible_size(system->negligible, k == MAX_CORRECTIONS, r->largest_b);
    }
    return AD_OK;
}

/* Rounding alone may leave residuals that are large beside b. That is harmless if their rows have
 * large units, but not if x is huge because A is singular. One more solve estimates the error of x,
 * and so tells which. */
static ad_status is_determined(refinement *r, const ad_view *x, double largest_residual, bool *is)
{
    AD_TRY(take_whole_residual(r));
    AD_TRY(solve_for_residual(r, largest_residual));
    ad_sizes solution, error;
    AD_TRY(ad_measure(x, x, &solution));
    AD_TRY(ad_measure(&r->candidate, &r->candidate, &error));
    *is = error.of_a <= r->system->tolerance * solution.of_a;
    return AD_OK;
}

static ad_status refuse(const refinement *r, double residual)
{
    const ad_linear_system *system = r->system;
    const bool is_small = residual <= system->tolerance * r->largest_b;
    return ad_fail(AD_ERROR_NUMERIC,
                   "the %s of \"%.100s\" left a residual of %.3g%s, for a right-hand side of %.3g; "
                   "%s, or raise %sthe tolerance of %g",
                   system->solver->role, system->solver->name, residual,
                   is_small ? " in a row whose terms are small" : "", r->largest_b, system->advice,
                   is_small ? "`negligible` or " : "", system->tolerance);
}

ad_status ad_refine(const ad_linear_system *system, const ad_view *b, ad_view *x, ad_view *product)
{
    ad_sizes sizes;
    AD_TRY(ad_measure(b, b, &sizes));
    __attribute__((cleanup(refinement_drop)))
    refinement r = {.system = system, .b = b, .largest_b = sizes.of_a, .product = product};
    ad_view *const temporaries[] = {&r.terms, &r.residual, &r.candidate, &r.scratch};
    for (size_t t = 0; t < AD_LENGTH(temporaries); t++)
        AD_TRY(ad_callback_temporary(x, temporaries[t]));
    residual_sizes found;
    r.is_first_check = true;
    AD_TRY(measure_residuals(&r, x, &found));
    if (found.largest[FAR_OFF] > 0 || !isfinite(found.largest[ALL]))
        return refuse(&r, found.largest[ALL]);
    double negligible;
    AD_TRY(correct(&r, x, &found, &negligible));
    if (found.largest[WRONG] > negligible)
        return refuse(&r, found.largest[WRONG]);
    bool is_accepted = found.largest[ALL] <= system->tolerance * r.largest_b;
    if (!is_accepted && found.largest[UNSOLVED] <= negligible)
        AD_TRY(is_determined(&r, x, found.largest[ALL], &is_accepted));
    return is_accepted ? AD_OK : refuse(&r, found.largest[ALL]);
}
