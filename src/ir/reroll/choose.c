/* Picks the loops of a round, greedily: see choose.h. The most promising proposal that is left
 * meets its rivals, and the winner takes its range if it pays. Rivals are priced by a sample of
 * their turns, so that only the winner is planned in full. */
#include "ir/reroll/choose.h"

#include "ir/reroll/price.h"

#include <math.h>

enum {
    MOST_RIVALS = 16,
    MOST_SIMILAR_RIVALS = 3, /* with turns of about one length */
    /* A sample has about this many statements, but no fewer turns than this. */
    SAMPLE_STATEMENTS = 1 << 13,
    SAMPLE_TURNS = 4,
    /* The statements that a round may plan, for each of the code and besides those. */
    PLANNED_PER_STATEMENT = 4,
    PLANNED_ANYWAY = 1 << 20,
    /* Code of more instructions than this is taken to have repeats, which the next round will
     * shrink by about the second number. */
    PLAIN_SIZE = 500,
    SHRINKAGE = 16,
    /* Fewer values than this are not worth another round to save their copy. */
    LONG_COPY = 16
};

/* A rival that could win by no more than this, about 3% of the work, is not worth planning. */
#define NEGLIGIBLE_COST 0.04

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
    double cost;       /* in doublings of the work; infinite if it has no plan */
    ad_loop_plan plan; /* of all its turns, or empty while the cost is that of a sample */
} contender;

/* The contenders for one range. */
typedef struct contest {
    uint32_t statements; /* in that range */
    AD_VECTOR(contender) contenders;
} contest;

static double size_after_later_rounds(double size)
{
    return size <= PLAIN_SIZE ? size : PLAIN_SIZE + (size - PLAIN_SIZE) / SHRINKAGE;
}

static double doublings_of(const chooser *c, const ad_repeat *repeat, double added_work)
{
    const ad_ref region = ad_region_of_cut(c->outline, repeat->cuts[0]);
    return log2(1 + added_work * ad_region_frequency(c->outline, region) / c->outline->work);
}

/* The cost of the contested range with this loop, given the price of its first `priced` turns. The
 * part of the range that the loop leaves out is taken to need as much added work. */
static double cost_of(const chooser *c, const contest *match, const ad_repeat *repeat,
                      uint32_t priced, ad_price price)
{
    const double left_out = fmax(0, (double)match->statements - ad_repeat_length(repeat));
    const double size =
        price.fixed_size + size_after_later_rounds(price.body_size - price.fixed_size) +
        size_after_later_rounds(price.edge_size) + size_after_later_rounds(left_out);
    const double scale = (double)match->statements / (repeat->cuts[priced] - repeat->cuts[0]);
    return size / (double)c->policy.worth_doubling +
           doublings_of(c, repeat, price.added_work * scale);
}

/* Prices a contender by its first turns. Sets *period to a number of its turns that may make a
 * better one, or to 0. */
static ad_status price(chooser *c, const contest *match, contender *x, uint32_t turns,
                       uint32_t *period)
{
    const ad_repeat sample = {.cuts = x->repeat.cuts, .turns = turns};
    c->statements_left -= ad_repeat_length(&sample);
    AD_TRY(ad_plan_loop(c->outline, &sample, &x->plan));
    x->cost = INFINITY;
    *period = 2; /* as for two arrays that change places after each turn */
    if (x->plan.is_possible) {
        const ad_price its_price = ad_price_of(c->outline, &x->plan);
        *period = its_price.splits_draws ? 2 : x->plan.period;
        x->cost = cost_of(c, match, &x->repeat, turns, its_price);
    }
    if (turns < x->repeat.turns)
        ad_loop_plan_free(&x->plan);
    return AD_OK;
}

static contender *cheapest(const contest *match)
{
    contender *best = NULL;
    for (size_t k = 0; k < match->contenders.count; k++)
        if (match->contenders.items[k].cost < (best ? best->cost : INFINITY))
            best = &match->contenders.items[k];
    return best;
}

/* Whether a loop could beat the best so far, if it added no more work than any loop does. */
static bool has_a_chance(const chooser *c, const contest *match, const ad_repeat *repeat)
{
    const contender *best = cheapest(match);
    const ad_price least = {.body_size = (double)ad_repeat_length(repeat) / repeat->turns,
                            .added_work = AD_LEAST_WORK_OF_TURN * (double)repeat->turns};
    return !best || cost_of(c, match, repeat, repeat->turns, least) + NEGLIGIBLE_COST < best->cost;
}

/* Enters a proposal with each `*period` of its turns made one, from turn `first` on. Then it sets
 * *period as `price` does. */
static ad_status enter(chooser *c, contest *match, const ad_repeat *repeat, uint32_t first,
                       uint32_t *period)
{
    const uint32_t group = *period, turns = (repeat->turns - first) / group;
    *period = 0;
    if (turns < AD_LEAST_TURNS)
        return AD_OK;
    if (!ad_vector_push(&match->contenders, (contender){.repeat.turns = turns, .cost = INFINITY}))
        return ad_fail_memory();
    contender *x = &match->contenders.items[match->contenders.count - 1];
    x->repeat.cuts = ad_array_new(turns + 1, sizeof *x->repeat.cuts);
    if (!x->repeat.cuts)
        return ad_fail_memory();
    for (uint32_t t = 0; t <= turns; t++)
        x->repeat.cuts[t] = repeat->cuts[first + t * group];
    const uint64_t sampled = (uint64_t)turns * SAMPLE_STATEMENTS / ad_repeat_length(&x->repeat);
    return price(c, match, x, (uint32_t)AD_MIN(turns, AD_MAX(sampled, SAMPLE_TURNS)), period);
}

static ad_status enter_rival(chooser *c, contest *match, ad_repeat *repeat)
{
    if (!has_a_chance(c, match, repeat))
        return AD_OK;
    AD_TRY(ad_place_cuts(c->outline, repeat));
    uint32_t period = 1;
    AD_TRY(enter(c, match, repeat, 0, &period));
    const uint32_t hinted = period;
    if (hinted)
        AD_TRY(enter(c, match, repeat, 0, &period));
    /* The pairs of draws may begin in the odd turns. */
    return hinted == 2 && period == 2 ? enter(c, match, repeat, 1, &period) : AD_OK;
}

static bool have_similar_turns(const ad_repeat *a, const ad_repeat *b)
{
    const double ratio = (double)ad_repeat_length(a) * b->turns / ad_repeat_length(b) / a->turns;
    return ratio > 0.8 && ratio < 1.25;
}

/* Enters a proposal and its rivals, which are those that span a good part of its range. One that
 * spans nearly all has had its chance then. */
static ad_status enter_rivals(chooser *c, contest *match, size_t leader)
{
    ad_repeat *repeats = c->repeats->items;
    size_t rivals[MOST_RIVALS], count = 0;
    c->statements_left -= (int64_t)(c->repeats->count - leader) / 16;
    for (size_t r = leader; r < c->repeats->count; r++) {
        const double share =
            (double)ad_repeats_overlap(&repeats[leader], &repeats[r]) / match->statements;
        if (c->is_settled[r] || share < 0.2)
            continue;
        size_t similar = 0;
        for (size_t k = 0; k < count; k++)
            similar += have_similar_turns(&repeats[r], &repeats[rivals[k]]);
        if (count < MOST_RIVALS && similar < MOST_SIMILAR_RIVALS)
            rivals[count++] = r;
        c->is_settled[r] = share > 0.8;
    }
    for (size_t k = 0; k < count; k++)
        AD_TRY(enter_rival(c, match, &repeats[rivals[k]]));
    return AD_OK;
}

static bool pays(const chooser *c, const contender *x)
{
    const ad_price p = ad_price_of(c->outline, &x->plan);
    const double saved = p.old_size - p.body_size - size_after_later_rounds(p.edge_size);
    return p.old_size >= (double)c->policy.least_run && 3 * p.body_size < p.old_size &&
           saved / (double)c->policy.worth_doubling > doublings_of(c, &x->repeat, p.added_work);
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

/* A sample may flatter a contender, so the cheapest wins only once it is priced in full. */
static ad_status hold_contest(chooser *c, contest *match, size_t leader)
{
    AD_TRY(enter_rivals(c, match, leader));
    contender *best;
    while ((best = cheapest(match)) && !best->plan.is_possible) {
        if (c->statements_left > 0)
            AD_TRY(price(c, match, best, best->repeat.turns, &(uint32_t){0}));
        else
            best->cost = INFINITY;
    }
    if (!best || !pays(c, best) || overlaps_chosen(c, &best->plan.alignment))
        return AD_OK;
    if (!ad_vector_push(c->plans, best->plan))
        return ad_fail_memory();
    best->plan = (ad_loop_plan){0};
    for (size_t r = leader; r < c->repeats->count; r++)
        c->is_settled[r] |= ad_repeats_overlap(&best->repeat, &c->repeats->items[r]) > 0;
    return AD_OK;
}

static ad_status settle(chooser *c, size_t leader)
{
    contest match = {.statements = ad_repeat_length(&c->repeats->items[leader])};
    const ad_status status = hold_contest(c, &match, leader);
    for (size_t k = 0; k < match.contenders.count; k++) {
        free(match.contenders.items[k].repeat.cuts);
        ad_loop_plan_free(&match.contenders.items[k].plan);
    }
    free(match.contenders.items);
    return status;
}

static int by_position(const void *a, const void *b)
{
    const ad_loop_plan *x = a, *y = b;
    return (x->alignment.begin > y->alignment.begin) - (x->alignment.begin < y->alignment.begin);
}

/* A loop that takes a value for each turn from the loop before it would get a copy of them. In the
 * next round it can read them from that loop's own array. */
static void postpone_consumers(ad_loop_plans *plans)
{
    size_t kept = 0;
    for (size_t k = 0; k < plans->count; k++) {
        ad_loop_plan *consumer = &plans->items[k];
        size_t taken = 0;
        for (size_t v = 0; kept && v < consumer->fills.count; v++) {
            const ad_alignment *producer = &plans->items[kept - 1].alignment;
            const ad_ref value = consumer->fills.items[v].value;
            taken += value >= producer->begin && value < producer->end;
        }
        if (taken < LONG_COPY || 2 * taken < consumer->alignment.turns)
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
