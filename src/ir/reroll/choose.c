/* Picks the loops of a round, greedily: see choose.h. The most promising proposal that is left
 * meets its rivals, and the winner takes its range if it pays. Rivals are priced by a sample of
 * their turns, so that only the winner is planned in full. */
#include "ir/reroll/choose.h"

#include "ir/reroll/price.h"

#include <math.h>
#include <string.h>

enum {
    MOST_RIVALS = 16,
    LEAST_PRICED = 3,        /* in full, even once the round has used up its effort */
    MOST_SIMILAR_RIVALS = 3, /* with turns of about one length */
    /* A sample has about this many statements, but no fewer turns than this. */
    SAMPLE_STATEMENTS = 1 << 13,
    SAMPLE_TURNS = 4,
    /* The effort that a round may take, for each statement of the code and besides those. */
    EFFORT_PER_STATEMENT = 3,
    SPARE_EFFORT = 1 << 19,
    SIZE_OF_SHORT_LOOP = 20, /* its brackets, carries and series */
    /* Code of more instructions than this is taken to have repeats, which the next round will
     * shrink by about the second number. */
    PLAIN_SIZE = 500,
    SHRINKAGE = 16,
    /* The work that loops inside a long body will add is taken to cost as much as this many
     * instructions. Its carries will also have to pass through their arrays. */
    COST_OF_NESTING = 1200,
    /* Fewer values than this are not worth another round to save their copy. */
    LONG_COPY = 16
};

/* A rival that could win by no more than this, about 3% of the work, is not worth planning. */
#define NEGLIGIBLE_COST 0.04

/* A rival spans at least this part of the contested range. */
#define LEAST_SHARE 0.2

/* The state of a round. */
typedef struct chooser {
    const ad_outline *outline;
    ad_reroll_policy policy;
    ad_repeats *repeats;
    bool *is_settled; /* for each proposal: it has lost, or lies mostly in a loop that is chosen */
    bool *is_taken;   /* for each statement: such a loop has it */
    int64_t effort_left; /* in units of planning one statement */
    ad_loop_plans *plans;
} chooser;

/* A way to cut the contested range, with cuts of its own. */
typedef struct contender {
    ad_repeat repeat;
    bool may_be_grouped;
    bool is_impossible;    /* its turns were aligned, but had no plan */
    uint32_t tried_period; /* of the last grouping that it has been given */
    double cost;       /* in doublings of the work; infinite if it has no plan, or does not pay */
    ad_loop_plan plan; /* of all its turns, or empty while the cost is that of a sample */
} contender;

/* The contenders for the range of one proposal, the leader. */
typedef struct contest {
    size_t leader;
    ad_ref region;
    uint32_t first, statements; /* the range */
    AD_VECTOR(contender) contenders;
} contest;

/* How the turns of a proposal are joined into longer ones: `period` at a time, from `phase` on. */
typedef struct grouping {
    uint32_t period, phase;
    bool pairs_draws; /* that is its purpose, so its cuts must stay where they are */
} grouping;

static double size_after_later_rounds(double size)
{
    return size <= PLAIN_SIZE ? size : PLAIN_SIZE + (size - PLAIN_SIZE) / SHRINKAGE;
}

static double cost_of(const chooser *c, const contest *match, double size, double added_work)
{
    const double work = added_work * ad_region_frequency(c->outline, match->region);
    return size / (double)c->policy.worth_doubling + log2(1 + work / c->outline->work);
}

/* The cost of the contested range with a loop of `length` statements, given the price of `priced`
 * of them. The part of the range that it leaves out is taken to need as much added work. */
static double cost_with_loop(const chooser *c, const contest *match, uint32_t length,
                             uint32_t priced, ad_price price)
{
    const double left_out = fmax(0, (double)match->statements - length);
    const double nest = 2 * price.fixed_size + COST_OF_NESTING + price.body_size / SHRINKAGE;
    const double size = fmin(price.body_size, nest) + size_after_later_rounds(price.edge_size) +
                        size_after_later_rounds(left_out);
    return cost_of(c, match, size, price.added_work * match->statements / priced + price.edge_work);
}

static bool pays(const chooser *c, const contest *match, ad_price p)
{
    const double growth = p.body_size + size_after_later_rounds(p.edge_size) - p.old_size;
    return p.old_size >= (double)c->policy.least_run &&
           2 * p.body_size + 1.5 * p.fill_size < p.old_size &&
           cost_of(c, match, growth, p.added_work + p.edge_work) < 0;
}

/* Prices a contender by this many turns from its middle, and finds what grouping may suit it. */
static ad_status price(chooser *c, const contest *match, contender *x, uint32_t turns,
                       grouping *hint)
{
    const uint32_t skipped = (x->repeat.turns - turns) / 4 * 2; /* even, as pairs of draws need */
    const ad_repeat sample = {.cuts = x->repeat.cuts + skipped, .turns = turns};
    AD_TRY(ad_plan_loop(c->outline, &sample, &x->plan));
    c->effort_left -= ad_repeat_length(&sample) / 2 + x->plan.alignment.cells / 8 +
                      (int64_t)(x->plan.sources.count * (turns + 16) / 8);
    x->cost = INFINITY;
    x->is_impossible = x->plan.alignment.slots && !x->plan.is_possible;
    /* A plan is impossible where two arrays change places after each turn, but not for two turns.
     */
    *hint = (grouping){.period = x->is_impossible ? 2 : 0};
    if (x->plan.is_possible) {
        const ad_price p = ad_price_of(c->outline, &x->plan);
        *hint = (grouping){.period = x->plan.period, .phase = x->plan.phase + skipped};
        if (p.splits_draws)
            *hint = (grouping){.period = 2, .pairs_draws = true};
        if (turns < x->repeat.turns || pays(c, match, p))
            x->cost = cost_with_loop(c, match, ad_repeat_length(&x->repeat),
                                     ad_repeat_length(&sample), p);
    }
    if (turns < x->repeat.turns || isinf(x->cost))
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

/* Drops the turns at both ends that a chosen loop has a part of. */
static ad_repeat without_taken_ends(const chooser *c, ad_repeat repeat)
{
    while (repeat.turns && (c->is_taken[repeat.cuts[0]] || c->is_taken[repeat.cuts[1] - 1])) {
        repeat.cuts++;
        repeat.turns--;
    }
    while (repeat.turns && (c->is_taken[repeat.cuts[repeat.turns] - 1] ||
                            c->is_taken[repeat.cuts[repeat.turns - 1]]))
        repeat.turns--;
    return repeat;
}

/* Enters a grouping of a proposal's turns, and then replaces *group by the hint that it gives. */
static ad_status enter(chooser *c, contest *match, ad_repeat repeat, grouping *group)
{
    const uint32_t period = group->period, first = group->phase % period;
    const bool may_move = period > 1 && !group->pairs_draws;
    uint32_t turns = (repeat.turns - AD_MIN(first, repeat.turns)) / period;
    *group = (grouping){0};
    if (turns < AD_LEAST_TURNS)
        return AD_OK;
    const contender unpriced = {
        .repeat.turns = turns, .may_be_grouped = period == 1, .cost = INFINITY};
    if (!ad_vector_push(&match->contenders, unpriced))
        return ad_fail_memory();
    contender *x = &match->contenders.items[match->contenders.count - 1];
    x->repeat.cuts = ad_array_new(turns + 1, sizeof *x->repeat.cuts);
    if (!x->repeat.cuts)
        return ad_fail_memory();
    for (uint32_t t = 0; t <= turns; t++)
        x->repeat.cuts[t] = repeat.cuts[first + t * period];
    if (may_move) {
        AD_TRY(ad_place_cuts(c->outline, &x->repeat));
        const ad_repeat free_part = without_taken_ends(c, x->repeat);
        turns = x->repeat.turns = free_part.turns;
        memmove(x->repeat.cuts, free_part.cuts, (turns + 1) * sizeof *x->repeat.cuts);
        if (turns < AD_LEAST_TURNS)
            return AD_OK;
    }
    const uint64_t sampled = (uint64_t)turns * SAMPLE_STATEMENTS / ad_repeat_length(&x->repeat);
    return price(c, match, x, (uint32_t)AD_MIN(turns, AD_MAX(sampled, SAMPLE_TURNS)), group);
}

/* Enters the grouping that the pricing of contender k has hinted at. */
static ad_status follow_hint(chooser *c, contest *match, size_t k, grouping hint)
{
    contender *x = &match->contenders.items[k];
    if (!hint.period || !x->may_be_grouped || hint.period == x->tried_period)
        return AD_OK;
    x->tried_period = hint.period;
    const ad_repeat repeat = x->repeat;
    const bool was_for_pairs = hint.pairs_draws;
    AD_TRY(enter(c, match, repeat, &hint));
    /* The pairs of draws may begin in the other turns. */
    hint.phase = 1;
    return was_for_pairs && hint.pairs_draws ? enter(c, match, repeat, &hint) : AD_OK;
}

/* The price of a loop that adds no more work than any loop does. */
static ad_price least_price(const ad_repeat *repeat)
{
    return (ad_price){.body_size = (double)ad_repeat_length(repeat) / repeat->turns,
                      .added_work = AD_LEAST_WORK_OF_TURN * (double)repeat->turns};
}

static ad_status enter_rival(chooser *c, contest *match, ad_repeat *repeat)
{
    const contender *best = cheapest(match);
    const uint32_t length = ad_repeat_length(repeat);
    const double least = cost_with_loop(c, match, length, length, least_price(repeat));
    if (best && (least + NEGLIGIBLE_COST >= best->cost || c->effort_left < 0))
        return AD_OK;
    c->effort_left -= length / 16;
    AD_TRY(ad_place_cuts(c->outline, repeat));
    const size_t k = match->contenders.count;
    grouping group = {.period = 1};
    AD_TRY(enter(c, match, without_taken_ends(c, *repeat), &group));
    return k < match->contenders.count ? follow_hint(c, match, k, group) : AD_OK;
}

static bool have_similar_turns(const ad_repeat *a, const ad_repeat *b)
{
    const double ratio = (double)ad_repeat_length(a) * b->turns / ad_repeat_length(b) / a->turns;
    return ratio > 0.8 && ratio < 1.25;
}

/* The part of the contested range that a proposal spans. */
static double share_of(const contest *match, const ad_repeat *repeat)
{
    const double first = AD_MAX(match->first, repeat->cuts[0]);
    const double end = AD_MIN(match->first + match->statements, repeat->cuts[repeat->turns]);
    return (end - first) / match->statements;
}

/* Enters the leader and its rivals, which span a good part of its range. One that spans nearly all
 * of it has had its chance then. */
static ad_status enter_rivals(chooser *c, contest *match)
{
    ad_repeat *repeats = c->repeats->items;
    size_t rivals[MOST_RIVALS], count = 0;
    c->effort_left -= (int64_t)(c->repeats->count - match->leader) / 16;
    for (size_t r = match->leader; r < c->repeats->count; r++) {
        if (c->is_settled[r] || share_of(match, &repeats[r]) < LEAST_SHARE)
            continue;
        size_t similar = 0;
        for (size_t k = 0; k < count; k++)
            similar += have_similar_turns(&repeats[r], &repeats[rivals[k]]);
        if (count < MOST_RIVALS && similar < MOST_SIMILAR_RIVALS)
            rivals[count++] = r;
        c->is_settled[r] = share_of(match, &repeats[r]) > 1 - LEAST_SHARE;
    }
    for (size_t k = 0; k < count; k++)
        AD_TRY(enter_rival(c, match, &repeats[rivals[k]]));
    return AD_OK;
}

/* What the range would cost if it were left to the proposals that are too short to be rivals. They
 * do better where it holds many different loops. */
static double cost_of_short_loops(chooser *c, const contest *match)
{
    AD_SCOPED bool *is_covered = ad_array_new(match->statements, sizeof *is_covered);
    const ad_ref *position = c->outline->position + match->first;
    const double instructions = position[match->statements] - position[0];
    double size = match->statements, added_work = 0;
    for (size_t r = match->leader; is_covered && r < c->repeats->count; r++) {
        const ad_repeat *repeat = &c->repeats->items[r];
        const uint32_t length = ad_repeat_length(repeat), first = repeat->cuts[0] - match->first;
        if (c->is_settled[r] || repeat->cuts[0] < match->first ||
            first + length > match->statements || share_of(match, repeat) >= LEAST_SHARE ||
            !repeat->is_regular || memchr(is_covered + first, true, length))
            continue;
        memset(is_covered + first, true, length);
        const ad_price p = least_price(repeat);
        size -= length - p.body_size - SIZE_OF_SHORT_LOOP;
        added_work += 2 * p.added_work;
    }
    return added_work ? cost_of(c, match, size * instructions / match->statements, added_work)
                      : INFINITY;
}

static ad_status take(chooser *c, contender *winner)
{
    const uint32_t first = winner->repeat.cuts[0], length = ad_repeat_length(&winner->repeat);
    if (memchr(c->is_taken + first, true, length))
        return AD_OK;
    if (!ad_vector_push(c->plans, winner->plan))
        return ad_fail_memory();
    winner->plan = (ad_loop_plan){0};
    memset(c->is_taken + first, true, length);
    for (size_t r = 0; r < c->repeats->count; r++) {
        const ad_repeat *other = &c->repeats->items[r];
        const bool surrounds = other->cuts[0] < first && other->cuts[other->turns] > first + length;
        c->is_settled[r] |= surrounds || ad_repeats_overlap(&winner->repeat, other) >
                                             LEAST_SHARE * ad_repeat_length(other);
    }
    return AD_OK;
}

/* A turn at either end may have the keys of the others by chance, and make the plan impossible. So
 * a contender whose sample had a plan gets a second try without its ends. */
static ad_status price_in_full(chooser *c, const contest *match, contender *x, grouping *hint)
{
    AD_TRY(price(c, match, x, x->repeat.turns, hint));
    if (!x->is_impossible || x->repeat.turns < 4 + AD_LEAST_TURNS)
        return AD_OK;
    x->repeat.turns -= 4;
    memmove(x->repeat.cuts, x->repeat.cuts + 2, (x->repeat.turns + 1) * sizeof *x->repeat.cuts);
    return price(c, match, x, x->repeat.turns, hint);
}

/* A sample may flatter a contender, so the cheapest wins only once it is priced in full. */
static ad_status hold_contest(chooser *c, contest *match)
{
    AD_TRY(enter_rivals(c, match));
    const double to_beat = cheapest(match) ? cost_of_short_loops(c, match) : 0;
    int priced = 0;
    for (contender *best; (best = cheapest(match)) && best->cost < to_beat; priced++) {
        if (best->plan.is_possible)
            return take(c, best);
        grouping hint = {0};
        best->cost = INFINITY;
        if (c->effort_left > 0 || priced < LEAST_PRICED)
            AD_TRY(price_in_full(c, match, best, &hint));
        AD_TRY(follow_hint(c, match, (size_t)(best - match->contenders.items), hint));
    }
    return AD_OK;
}

static ad_status settle(chooser *c, size_t leader)
{
    const ad_repeat *repeat = &c->repeats->items[leader];
    contest match = {.leader = leader,
                     .region = ad_region_of_cut(c->outline, repeat->cuts[0]),
                     .first = repeat->cuts[0],
                     .statements = ad_repeat_length(repeat)};
    const ad_status status = match.statements ? hold_contest(c, &match) : AD_OK;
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

static bool spans(const ad_loop_plan *plan, ad_ref value)
{
    return value >= plan->alignment.begin && value < plan->alignment.end;
}

/* A loop that takes a value for each turn from the loop before it would get a copy of them. One
 * that takes over that loop's work, but for a few values, would do it twice. In the next round
 * either can read that loop's own array. */
static bool had_better_wait(const ad_outline *outline, const ad_loop_plan *consumer,
                            const ad_loop_plan *producer)
{
    size_t taken = 0;
    for (size_t k = 0; k < consumer->fills.count; k++)
        taken += spans(producer, consumer->fills.items[k].value);
    for (size_t k = 0; k < consumer->sources.count; k++) {
        const ad_source *source = &consumer->sources.items[k];
        taken += source->kind == AD_FROM_OUTSIDE && spans(producer, source->index) &&
                 !ad_is_cheap(outline, source->index);
    }
    const bool is_copy = taken >= LONG_COPY && 2 * taken >= consumer->alignment.turns;
    return is_copy || (taken && producer->array_exits.count && consumer->moved_size >= LONG_COPY);
}

static void postpone_consumers(const ad_outline *outline, ad_loop_plans *plans)
{
    size_t kept = 0;
    for (size_t k = 0; k < plans->count; k++) {
        ad_loop_plan *consumer = &plans->items[k];
        if (!kept || !had_better_wait(outline, consumer, &plans->items[kept - 1]))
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
    AD_SCOPED bool *is_taken = ad_array_new(outline->count, sizeof *is_taken);
    if (!is_settled || !is_taken)
        return ad_fail_memory();
    chooser c = {.outline = outline,
                 .policy = policy,
                 .repeats = &repeats,
                 .is_settled = is_settled,
                 .is_taken = is_taken,
                 .effort_left = EFFORT_PER_STATEMENT * (int64_t)outline->count + SPARE_EFFORT,
                 .plans = plans};
    for (size_t r = 0; r < repeats.count && c.effort_left > 0; r++)
        if (!is_settled[r])
            AD_TRY(settle(&c, r));
    if (plans->count)
        qsort(plans->items, plans->count, sizeof *plans->items, by_position);
    postpone_consumers(outline, plans);
    return AD_OK;
}

void ad_loop_plans_free(ad_loop_plans *plans)
{
    for (size_t k = 0; k < plans->count; k++)
        ad_loop_plan_free(&plans->items[k]);
    free(plans->items);
}
