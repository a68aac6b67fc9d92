/* The test of convergence for ad_fixed_point. A norm would be decided by the entries with the
 * largest units: it would accept (1e6, 1e-9) while the second entry is still doubling. So each
 * entry is compared with itself. Its change in one step is called its *move*.
 *
 * 1. While any move is large, only norms are looked at (`approach`).
 * 2. From then on, an entry has settled if its error, estimated from its last two moves, is within
 *    the tolerance of its value. Most iterations end when all entries have settled in two steps
 *    running. Entries that decay to 0 are sped up (decay.h).
 * 3. Rounding keeps some entries moving for good, above all those that are 0 by cancellation. So
 *    the steps are grouped into ever longer windows, and the entries are judged again at the end of
 *    each. One that only jitters within the tolerance passes. The others are suspects: their moves
 *    may be rounding noise, or a real oscillation in small units.
 * 4. To tell which, the suspects are displaced by far more than their moves. If the step brings
 *    them back, it contracts there, and only rounding can have kept them moving. */
#include "library/linalg/iterate.h"

#include "library/linalg/decay.h"
#include "view/state/copy.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>

/* In steps. Over 16 of them, a steady drift covers 4 times the distance that noise does. */
#define SHORTEST_WINDOW 16

/* An entry has stagnated if its largest move changes by less than this factor from one window to
 * the next. */
#define STAGNATION 16.0

/* How far a suspect is displaced, and how close it must then come back within a window, both in
 * units of its largest move. Their ratio is well above STAGNATION, so an entry that contracts this
 * fast would not have stagnated without rounding. */
#define DISPLACEMENT 0x1p20
#define RETURN_DISTANCE 0x1p12

/* Moves that grow give no rate of convergence. 1 - rate is then taken to be at most this. */
#define SLOWEST_GAIN 1e-4

/* The views of an iteration. The measuring loop after each step needs only the first four. */
enum {
    LAST_MOVE,   /* each entry's move in the step before */
    WINDOW_MOVE, /* each entry's largest move in this window */
    NEXT,        /* the step's result for CURRENT */
    CURRENT,     /* the iterate */
    STEP_VIEWS,
    EARLIER_WINDOW_MOVE = STEP_VIEWS, /* the same as WINDOW_MOVE, for the window before */
    WINDOW_START,                     /* the iterate at which this window began */
    DISPLACED,                        /* NEXT, with the suspects displaced */
    RETURN_RADIUS, /* how close to NEXT a suspect must come back; infinite for other entries */
    VIEWS
};

typedef struct iteration {
    const ad_fixed_point_spec *spec;
    ad_callback step;
    ad_view views[VIEWS];
    ad_sizes sizes;               /* the norms of the last step's result and of its moves */
    double peak;                  /* the largest entry of any step */
    int64_t steps, window_length; /* the steps taken so far, and those in this window */
    bool is_last_window;
    double suspects_move; /* the largest move of any suspect in the window before */
} iteration;

static void iteration_drop(iteration *it)
{
    for (size_t v = 0; v < VIEWS; v++)
        ad_view_drop(&it->views[v]);
}

int64_t ad_steps_for_small_entries(int64_t max_iterations)
{
    /* At a steady rate, four times the steps gain four times the digits. The windows need some
     * hundreds of steps in any case. */
    return AD_MAX(4 * AD_MIN(max_iterations, INT64_MAX / 8), 1000);
}

static void swap(ad_view *a, ad_view *b)
{
    const ad_view kept = *a;
    *a = *b;
    *b = kept;
}

/* Whether an entry and its move are both too small beside the largest entry to matter. */
static ad_real is_below(const iteration *it, bool is_last_chance, ad_real move, ad_real size)
{
    return ad_le(ad_fmax(move, size),
                 ad_negligible_size(it->spec->negligible, is_last_chance, it->peak));
}

/* Whether a move is only the rounding error of its entry, or is too small to matter. */
static ad_real is_negligible(const iteration *it, ad_real move, ad_real size)
{
    return ad_or(ad_le(move, ad_fma(4 * DBL_EPSILON, size, DBL_MIN)),
                 is_below(it, false, move, size));
}

/* The maxima that measure_step finds. A maximum of truth values tells whether any holds. */
enum {
    LARGEST_ENTRY,
    LARGEST_MOVE,
    ANY_UNSETTLED,
    STEP_SIZES
};

/* Judges one entry after a step. Moves that shrink at a steady rate add up to an error of move / (1
 * - rate), and 1 - rate is called the gain here. */
static void measure_step(const ad_measured *element, const void *user)
{
    const iteration *it = user;
    ad_real *v = element->values;
    element->sizes[LARGEST_MOVE] = ad_size_of(ad_sub(v[NEXT], v[CURRENT]));
    v[NEXT] = ad_hold_above_underflow(v[CURRENT], v[NEXT]);
    const ad_real size = ad_size_of(v[NEXT]), move = ad_size_of(ad_sub(v[NEXT], v[CURRENT]));
    const ad_real rate = ad_div(move, v[LAST_MOVE]);
    const ad_real gain =
        ad_select(ad_lt(rate, 1), ad_sub(1, rate), ad_fmin(ad_sub(rate, 1), SLOWEST_GAIN));
    const ad_real is_close = ad_le(move, ad_mul(ad_mul(it->spec->tolerance, size), gain));
    v[LAST_MOVE] = move;
    v[WINDOW_MOVE] = ad_fmax(v[WINDOW_MOVE], move);
    element->sizes[LARGEST_ENTRY] = size;
    element->sizes[ANY_UNSETTLED] = ad_not(ad_or(is_close, is_negligible(it, move, size)));
}

static ad_status take_step(iteration *it)
{
    it->steps++;
    return ad_callback_overwrite(&it->step, &it->views[NEXT], &it->views[CURRENT]);
}

static ad_status judge_step(iteration *it, bool *has_settled)
{
    const ad_measuring pass = {.measure = measure_step,
                               .user = it,
                               .written = 1U << LAST_MOVE | 1U << WINDOW_MOVE | 1U << NEXT,
                               .sizes = STEP_SIZES};
    double largest[STEP_SIZES];
    AD_TRY(ad_measure_elements(&pass, it->views, STEP_VIEWS, largest));
    it->sizes = (ad_sizes){.of_a = largest[LARGEST_ENTRY], .of_difference = largest[LARGEST_MOVE]};
    it->peak = fmax(it->peak, largest[LARGEST_ENTRY]);
    *has_settled = largest[ANY_UNSETTLED] == 0;
    return AD_OK;
}

/* Whether a move is small beside the largest entry. This test never ends the iteration: it only
 * says that a closer look is worth its cost. The 1 gives a scale to a solution that is all
 * zeros. */
static bool is_small(const iteration *it, double move)
{
    return move <= it->spec->tolerance * fmax(1, it->sizes.of_a);
}

/* The maxima that measure_window finds. */
enum {
    SUSPECTS_MOVE,
    ANY_DRIFTING,  /* a suspect has travelled steadily in one direction */
    ANY_CHANGING,  /* a suspect has not stagnated */
    LARGEST_NOISY, /* the largest entry that is no suspect, but whose moves do not shrink */
    WINDOW_SIZES
};

/* Judges one entry at the end of a window, and prepares its displacement if it is a suspect. */
static void measure_window(const ad_measured *element, const void *user)
{
    const iteration *it = user;
    ad_real *v = element->values;
    const ad_real size = ad_fabs(v[NEXT]), window_move = v[WINDOW_MOVE],
                  earlier = v[EARLIER_WINDOW_MOVE];
    const ad_real drifts = ad_gt(ad_fabs(ad_sub(v[NEXT], v[WINDOW_START])),
                                 ad_mul((double)it->window_length / 4, window_move));
    const ad_real is_jitter =
        ad_and(ad_not(drifts), ad_le(window_move, ad_mul(it->spec->tolerance, size)));
    const ad_real changes = ad_or(ad_lt(ad_mul(STAGNATION, window_move), earlier),
                                  ad_lt(ad_mul(STAGNATION, earlier), window_move));
    /* A negligible entry is given up if it is still on its way somewhere, as in the tail of a
     * field. One that oscillates is not. */
    const ad_real is_given_up =
        ad_and(ad_or(changes, drifts), is_below(it, it->is_last_window, window_move, size));
    const ad_real is_suspect =
        ad_not(ad_or(ad_or(is_jitter, is_given_up), is_negligible(it, window_move, size)));
    /* The displacement has the signs of the last move, so it excites the mode that keeps moving. */
    const ad_real push = ad_select(ad_lt(v[NEXT], v[CURRENT]), -DISPLACEMENT, DISPLACEMENT);
    v[DISPLACED] = ad_select(is_suspect, ad_fma(push, window_move, v[NEXT]), v[NEXT]);
    v[RETURN_RADIUS] = ad_select(is_suspect, ad_mul(RETURN_DISTANCE, window_move), INFINITY);
    element->sizes[SUSPECTS_MOVE] = ad_select(is_suspect, window_move, 0);
    element->sizes[ANY_DRIFTING] = ad_and(is_suspect, drifts);
    element->sizes[ANY_CHANGING] = ad_and(is_suspect, changes);
    const ad_real keeps_moving = ad_and(ad_gt(window_move, 0), ad_ge(window_move, earlier));
    element->sizes[LARGEST_NOISY] = ad_select(ad_and(ad_not(is_suspect), keeps_moving), size, 0);
}

/* Measures how far a displaced suspect is from where it was, in units of its return radius. */
static void measure_return(const ad_measured *element, const void *user)
{
    (void)user;
    const ad_real displaced = element->values[0], undisplaced = element->values[1];
    const ad_real radius = element->values[2];
    element->sizes[0] = ad_select(ad_lt(radius, INFINITY),
                                  ad_div(ad_size_of(ad_sub(displaced, undisplaced)), radius), 0);
}

/* Iterates from DISPLACED until the suspects are back, for at most a window. It overwrites
 * WINDOW_START. *first and *last are what measure_return finds after the first and the last
 * step. */
static ad_status iterate_displaced(iteration *it, double *first, double *last)
{
    ad_view *views = it->views;
    const ad_measuring pass = {.measure = measure_return, .sizes = 1};
    for (int64_t k = 0; k < it->window_length; k++) {
        AD_TRY(ad_callback_overwrite(&it->step, &views[WINDOW_START], &views[DISPLACED]));
        swap(&views[WINDOW_START], &views[DISPLACED]);
        AD_TRY(ad_measure_elements(
            &pass, (ad_view[]){views[DISPLACED], views[NEXT], views[RETURN_RADIUS]}, 3, last));
        if (k == 0)
            *first = *last;
        if (*last <= 1 || !isfinite(*last))
            break;
    }
    return AD_OK;
}

/* Sets *is_noise to whether all that still moves is rounding noise. */
static ad_status judge_window(iteration *it, bool *is_noise)
{
    const ad_measuring pass = {.measure = measure_window,
                               .user = it,
                               .written = 1U << DISPLACED | 1U << RETURN_RADIUS,
                               .sizes = WINDOW_SIZES};
    double largest[WINDOW_SIZES];
    AD_TRY(ad_measure_elements(&pass, it->views, VIEWS, largest));
    const double window_move = largest[SUSPECTS_MOVE];
    const bool has_stagnated = largest[ANY_CHANGING] == 0 && window_move >= it->suspects_move;
    it->suspects_move = window_move;
    *is_noise = window_move == 0;
    if (*is_noise || largest[ANY_DRIFTING] > 0 || !is_small(it, window_move) ||
        !(has_stagnated || it->is_last_window))
        return AD_OK;
    double first = INFINITY, last = INFINITY;
    AD_TRY(iterate_displaced(it, &first, &last));
    /* A suspect that forgets the displacement in one step shows no contraction. It may be following
     * the noise of larger entries. But if there is no such noise, the step saturates, and the
     * suspect's oscillation is real. */
    const bool remembers = first > STAGNATION / RETURN_DISTANCE;
    const bool may_follow = window_move <= it->spec->tolerance * largest[LARGEST_NOISY];
    *is_noise = last <= 1 && (remembers || may_follow);
    return AD_OK;
}

static ad_status fail_to_converge(const iteration *it, bool is_coarsely_settled)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "\"%.100s\" did not converge: step %" PRId64 " still moved an entry by %.3g%s; "
                   "check that the step contracts and lets nothing carry over between calls, or "
                   "raise max_iterations or the tolerance",
                   it->spec->name, it->steps, it->sizes.of_difference,
                   is_coarsely_settled ? ", which is too much for its size and its rate" : "");
}

static ad_status begin_window(iteration *it)
{
    /* A window is a quarter of the steps so far. It soon becomes long enough for any rate, and the
     * iteration overruns the steps that it needs by little. */
    it->window_length = AD_MAX(SHORTEST_WINDOW, it->steps / 4);
    it->is_last_window =
        it->steps + it->window_length >= ad_steps_for_small_entries(it->spec->max_iterations);
    swap(&it->views[WINDOW_MOVE], &it->views[EARLIER_WINDOW_MOVE]);
    AD_TRY(ad_zero_values(&it->views[WINDOW_MOVE]));
    return ad_copy_values(&it->views[WINDOW_START], &it->views[CURRENT]);
}

/* Iterates until all moves are small beside the largest entry. Until then the entries are not
 * judged one by one, which would cost as much as a step. It leaves the last step in CURRENT and
 * NEXT. */
static ad_status approach(iteration *it)
{
    for (;; swap(&it->views[CURRENT], &it->views[NEXT])) {
        AD_TRY(take_step(it));
        AD_TRY(ad_measure(&it->views[NEXT], &it->views[CURRENT], &it->sizes));
        it->peak = fmax(it->peak, it->sizes.of_a);
        if (!isfinite(it->sizes.of_difference))
            return fail_to_converge(it, false);
        if (is_small(it, it->sizes.of_difference))
            return AD_OK;
        if (it->steps >= it->spec->max_iterations)
            return fail_to_converge(it, false);
    }
}

/* If decaying entries can be scaled down, the window is not judged, since the iterate has
 * jumped. */
static ad_status end_window(iteration *it, bool *is_noise)
{
    const ad_view *views = it->views;
    bool has_skipped = false;
    *is_noise = false;
    if (!it->is_last_window)
        AD_TRY(ad_skip_decay(&it->step, &views[WINDOW_START], &views[CURRENT], &views[NEXT],
                             &has_skipped));
    return has_skipped ? AD_OK : judge_window(it, is_noise);
}

/* Goes on from the last step of `approach` until every entry has settled or is noise. */
static ad_status settle(iteration *it)
{
    bool was_settled = false;
    for (int64_t window_end = it->steps - 1;;) {
        if (it->steps > window_end) {
            AD_TRY(begin_window(it));
            window_end += it->window_length;
        }
        bool has_settled;
        AD_TRY(judge_step(it, &has_settled));
        if (!isfinite(it->sizes.of_difference))
            return fail_to_converge(it, false);
        /* Two steps must pass, since one may be short by chance, as where moves alternate in
         * size. */
        if (it->sizes.of_difference == 0 || (has_settled && was_settled))
            return AD_OK;
        was_settled = has_settled;
        if (it->steps == window_end) {
            bool is_noise;
            AD_TRY(end_window(it, &is_noise));
            if (is_noise)
                return AD_OK;
            if (it->is_last_window)
                return fail_to_converge(it, true);
        }
        swap(&it->views[CURRENT], &it->views[NEXT]);
        AD_TRY(take_step(it));
    }
}

ad_status ad_iterate(const ad_fixed_point_spec *spec, const ad_view *guess,
                     const ad_view *converged, ad_sizes *last_step)
{
    __attribute__((cleanup(iteration_drop))) iteration it = {
        .spec = spec,
        .step = {.name = spec->name, .role = "step", .function = spec->step, .user = spec->user}};
    for (size_t v = 0; v < VIEWS; v++)
        AD_TRY(ad_callback_temporary(guess, &it.views[v]));
    AD_TRY(ad_copy_values(&it.views[CURRENT], guess));
    AD_TRY(ad_zero_values(&it.views[LAST_MOVE]));
    AD_TRY(ad_zero_values(&it.views[WINDOW_MOVE]));
    AD_TRY(approach(&it));
    AD_TRY(settle(&it));
    *last_step = it.sizes;
    return ad_copy_values(converged, &it.views[CURRENT]);
}
