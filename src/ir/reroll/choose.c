/* Picks the loops of a round, greedily: see choose.h. The most promising proposal that is left
 * meets its rivals, and the winner takes its range if it pays. Rivals are priced by a sample of
 * their turns, so that only the winner is planned in full. */
#include "ir/reroll/choose.h"

#include "ir/reroll/price.h"

#include <math.h>

enum {
    MOST_RIVALS = 6,
    /* A sample has about this many statements, but no fewer turns than this. */
    SAMPLE_STATEMENTS = 1 << 15,
    SAMPLE_TURNS = 4,
    /* The statements that a round may plan, for each of the code and besides those. */
    PLANNED_PER_STATEMENT = 4,
    PLANNED_ANYWAY = 1 << 20,
    /* Code of more instructions than this is taken to have repeats, which the next round will
     * shrink by about the second number. */
    PLAIN_SIZE = 500,
    SHRINKAGE = 16,
    /* A list that has this many values from another new loop waits for the next round. */
    LONG_LIST = 16
};

/* The state of a round. */
typedef struct chooser {
    const ad_outline *outline;
    ad_reroll_policy policy;
    ad_repeats *repeats;
    bool *is_settled; /* for each proposal: it has lost, or overlaps a loop that is chosen */
    int64_t statements_left;
    ad_loop_plans *plans;
} chooser;

/* A way to cut the contested range, with cuts of its own. */
typedef struct contender {
    ad_repeat repeat;
    double cost; /* in doublings of the work; infinite if it has no plan */
} contender;

static double size_after_later_rounds(double size)
{
    return size <= PLAIN_SIZE ? size : PLAIN_SIZE + (size - PLAIN_SIZE) / SHRINKAGE;
}

static double doublings_of(const chooser *c, const ad_repeat *repeat, double added_work)
{
    const ad_ref region = ad_region_of_cut(c->outline, repeat->cuts[0]);
    return log2(1 + added_work * ad_region_frequency(c->outline, region) / c->outline->work);
}

static ad_status plan(chooser *c, const ad_repeat *repeat, ad_loop_plan *result)
{
    c->statements_left -= ad_repeat_length(repeat);
    return ad_plan_loop(c->outline, repeat, result);
}

/* Prices a contender for a range of this many statements. Sets *period to a number of its turns
 * that may make a better one, or to 0. */
static ad_status price_sample(chooser *c, contender *x, uint32_t contested, uint32_t *period)
{
    const double length = ad_repeat_length(&x->repeat);
    ad_repeat sample = x->repeat;
    if (length > SAMPLE_STATEMENTS)
        sample.turns =
            AD_MIN(sample.turns,
                   (uint32_t)fmax(SAMPLE_TURNS, sample.turns * (SAMPLE_STATEMENTS / length)));
    AD_SCOPED_LOOP_PLAN trial = {0};
    AD_TRY(plan(c, &sample, &trial));
    x->cost = INFINITY;
    *period = 2; /* as for two arrays that change places after each turn */
    if (!trial.is_possible)
        return AD_OK;
    const ad_price price = ad_price_of(c->outline, &trial);
    *period = price.splits_draws ? 2 : trial.period;
    const double size =
        size_after_later_rounds(price.body_size) +
        fmin(price.body_size, 3 * (double)trial.carries.count) +
        size_after_later_rounds(fmax(0, contested - length)) +
        (sample.turns == x->repeat.turns ? size_after_later_rounds(price.edge_size) : 0);
    x->cost = size / (double)c->policy.worth_doubling +
              doublings_of(c, &sample, price.added_work * contested / ad_repeat_length(&sample));
    return AD_OK;
}

/* Makes a proposal in which each turn is `period` turns of another, from turn `first` on. */
static ad_status group_turns(const ad_repeat *repeat, uint32_t first, uint32_t period,
                             ad_repeat *grouped)
{
    grouped->turns = (repeat->turns - first) / period;
    grouped->cuts = ad_array_new(grouped->turns + 1, sizeof *grouped->cuts);
    if (!grouped->cuts)
        return ad_fail_memory();
    for (uint32_t t = 0; t <= grouped->turns; t++)
        grouped->cuts[t] = repeat->cuts[first + t * period];
    return AD_OK;
}

/* Prices a grouping of a proposal's turns, and keeps it if it is the best so far. */
static ad_status try_grouping(chooser *c, const ad_repeat *repeat, uint32_t first, uint32_t *period,
                              uint32_t contested, contender *best)
{
    if (repeat->turns < first + *period * AD_LEAST_TURNS) {
        *period = 0;
        return AD_OK;
    }
    contender x = {0};
    AD_TRY(group_turns(repeat, first, *period, &x.repeat));
    const ad_status status = price_sample(c, &x, contested, period);
    if (status != AD_OK || !(x.cost < best->cost)) {
        free(x.repeat.cuts);
        return status;
    }
    free(best->repeat.cuts);
    *best = x;
    return AD_OK;
}

static ad_status try_rival(chooser *c, ad_repeat *repeat, uint32_t contested, contender *best)
{
    AD_TRY(ad_place_cuts(c->outline, repeat));
    uint32_t period = 1;
    AD_TRY(try_grouping(c, repeat, 0, &period, contested, best));
    const uint32_t hinted = period;
    if (hinted)
        AD_TRY(try_grouping(c, repeat, 0, &period, contested, best));
    /* The pairs of draws may begin in the odd turns. */
    if (hinted == 2 && period == 2)
        AD_TRY(try_grouping(c, repeat, 1, &period, contested, best));
    return AD_OK;
}

static double turn_length(const ad_repeat *repeat)
{
    return (double)ad_repeat_length(repeat) / repeat->turns;
}

/* Lets a proposal meet its rivals: those that span at least half as much of its range, with turns
 * of another length than any before them. */
static ad_status hold_contest(chooser *c, size_t leader, contender *best)
{
    ad_repeat *repeats = c->repeats->items;
    const uint32_t contested = ad_repeat_length(&repeats[leader]);
    size_t rivals[MOST_RIVALS], count = 0;
    c->statements_left -= (int64_t)(c->repeats->count - leader) / 16;
    for (size_t r = leader; r < c->repeats->count; r++) {
        if (c->is_settled[r] || 2 * ad_repeats_overlap(&repeats[leader], &repeats[r]) < contested)
            continue;
        bool is_new = true;
        for (size_t k = 0; k < count; k++)
            is_new &=
                fabs(log2(turn_length(&repeats[r]) / turn_length(&repeats[rivals[k]]))) > 0.25;
        if (is_new && count < MOST_RIVALS)
            rivals[count++] = r;
        /* One with the same turns and much the same range would fare no better. */
        c->is_settled[r] = is_new || 8.0 * ad_repeat_length(&repeats[r]) > 7.0 * contested;
    }
    for (size_t k = 0; k < count; k++)
        AD_TRY(try_rival(c, &repeats[rivals[k]], contested, best));
    return AD_OK;
}

static bool pays(const chooser *c, const ad_repeat *repeat, const ad_loop_plan *made)
{
    if (!made->is_possible)
        return false;
    const ad_price price = ad_price_of(c->outline, made);
    const double saved =
        price.old_size - price.body_size - size_after_later_rounds(price.edge_size);
    return price.old_size >= (double)c->policy.least_run && 2 * price.body_size < price.old_size &&
           saved / (double)c->policy.worth_doubling > doublings_of(c, repeat, price.added_work);
}

static bool overlaps_chosen(const chooser *c, const ad_alignment *alignment)
{
    for (size_t k = 0; k < c->plans->count; k++) {
        const ad_alignment *other = &c->plans->items[k].alignment;
        if (other->begin < alignment->end && alignment->begin < other->end)
            return true;
    }
    return false;
}

static ad_status settle(chooser *c, size_t leader)
{
    contender best = {.cost = INFINITY};
    ad_status status = hold_contest(c, leader, &best);
    AD_SCOPED uint32_t *cuts = best.repeat.cuts;
    if (status != AD_OK || !cuts)
        return status;
    AD_SCOPED_LOOP_PLAN made = {0};
    AD_TRY(plan(c, &best.repeat, &made));
    if (!pays(c, &best.repeat, &made) || overlaps_chosen(c, &made.alignment))
        return AD_OK;
    if (!ad_vector_push(c->plans, made))
        return ad_fail_memory();
    made = (ad_loop_plan){0};
    for (size_t r = leader; r < c->repeats->count; r++)
        c->is_settled[r] |= ad_repeats_overlap(&best.repeat, &c->repeats->items[r]) > 0;
    return AD_OK;
}

static int by_position(const void *a, const void *b)
{
    const ad_loop_plan *x = a, *y = b;
    return (x->alignment.begin > y->alignment.begin) - (x->alignment.begin < y->alignment.begin);
}

/* A loop that takes many values from the one before it would get a copy of them. In the next round
 * it can read them from that loop's ring. */
static void postpone_consumers(ad_loop_plans *plans)
{
    size_t kept = 0;
    for (size_t k = 0; k < plans->count; k++) {
        ad_loop_plan *consumer = &plans->items[k];
        size_t taken = 0;
        for (size_t v = 0; kept && v < consumer->list.count; v++) {
            const ad_alignment *producer = &plans->items[kept - 1].alignment;
            const ad_ref value = consumer->list.items[v];
            taken += value >= producer->begin && value < producer->end;
        }
        if (taken < LONG_LIST)
            plans->items[kept++] = *consumer;
        else
            ad_loop_plan_free(consumer);
    }
    plans->count = kept;
}

ad_status ad_choose_loops(const ad_outline *outline, ad_reroll_policy policy, ad_loop_plans *plans)
{
    AD_SCOPED_REPEATS repeats = {0};
    AD_TRY(ad_find_repeats(outline, policy.least_run, &repeats));
    AD_SCOPED bool *is_settled = ad_array_new(repeats.count, sizeof *is_settled);
    if (!is_settled)
        return ad_fail_memory();
    chooser c = {.outline = outline,
                 .policy = policy,
                 .repeats = &repeats,
                 .is_settled = is_settled,
                 .statements_left =
                     PLANNED_PER_STATEMENT * (int64_t)outline->count + PLANNED_ANYWAY,
                 .plans = plans};
    for (size_t r = 0; r < repeats.count && c.statements_left > 0; r++)
        if (!is_settled[r])
            AD_TRY(settle(&c, r));
    if (plans->count)
        qsort(plans->items, plans->count, sizeof *plans->items, by_position);
    postpone_consumers(plans);
    return AD_OK;
}

void ad_loop_plans_free(ad_loop_plans *plans)
{
    for (size_t k = 0; k < plans->count; k++)
        ad_loop_plan_free(&plans->items[k]);
    free(plans->items);
}
