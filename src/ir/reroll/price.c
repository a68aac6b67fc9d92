/* The prices of a loop's parts. They are rough, and are for a value and its gradient together, in
 * units of what one multiplication costs in those. */
#include "ir/reroll/price.h"

#include <math.h>

enum {
    TURN = 2,  /* counting, and branching */
    CARRY = 2, /* the reverse sweep keeps most carried values in memory */
    /* Straight code has a value and its adjoint in registers. A read of an array is a load, and
     * adds to the adjoint in memory. */
    READ = 3,
    WRITE = 3,
    CHOICE = 3,
    TABLE = 1, /* the look-up of an entry of a series, which all items share */
    /* A parallel loop can analyse an access in an inner loop well only if it is made in every turn,
     * at a row that is arithmetic on the counter. */
    IRREGULAR_ACCESS = 1000,
    PAIR = 80,     /* making two draws */
    REGISTERS = 64 /* straight code keeps any more values than this in memory too */
};

static bool is_affine(const int64_t *series, uint32_t turns)
{
    return ad_series_is_affine(series, turns, &(int64_t){0}, &(int64_t){0});
}

static double work_of(const ad_outline *outline, const ad_source *source, uint32_t turns)
{
    switch (source->kind) {
    case AD_FROM_ARRAY:
    case AD_FROM_WINDOW:
        return READ + (is_affine(source->series, turns) ? 0 : TABLE);
    case AD_FROM_NUMBERS:
    case AD_FROM_OFFSETS:
    case AD_FROM_DRAWS:
        return TABLE;
    case AD_FROM_FORMULA:
        return ad_instr_cost(&outline->ir->code.items[source->index]);
    case AD_FROM_CHOICE:
        return CHOICE;
    default:
        return 0;
    }
}

static double size_of(const ad_source *source, uint32_t turns)
{
    if (!source->series)
        return source->kind == AD_FROM_FORMULA;
    return source->kind != AD_FROM_CHOICE && is_affine(source->series, turns) ? 2 : 4;
}

/* Whether two sources of draws give the two of one pair in every turn. */
static bool are_pair(const ad_source *even, const ad_source *odd, uint32_t turns)
{
    if (odd->kind != AD_FROM_DRAWS || odd->index != even->index)
        return false;
    for (uint32_t t = 0; t < turns; t++)
        if (even->series[t] != AD_ANY_NUMBER && odd->series[t] != AD_ANY_NUMBER &&
            (even->series[t] % 2 || odd->series[t] != even->series[t] + 1))
            return false;
    return even != odd;
}

/* Adds the work of the draws whose partners the loop makes too, but in another turn. */
static void price_draws(const ad_loop_plan *plan, ad_price *price)
{
    const ad_source *sources = plan->sources.items;
    const uint32_t turns = plan->alignment.turns;
    double lone_draws = 0, draws = 0;
    int64_t least = INT64_MAX, most = 0;
    for (size_t s = 0; s < plan->sources.count; s++) {
        if (sources[s].kind != AD_FROM_DRAWS || sources[s].args[0])
            continue;
        /* A turn uses the two of a pair close together. */
        bool has_partner = false;
        const size_t reach = 256, end = AD_MIN(plan->sources.count, s + reach);
        for (size_t other = s > reach ? s - reach : 0; other < end && !has_partner; other++)
            has_partner = sources[other].kind == AD_FROM_DRAWS &&
                          (are_pair(&sources[s], &sources[other], turns) ||
                           are_pair(&sources[other], &sources[s], turns));
        for (uint32_t t = 0; t < turns; t++)
            if (sources[s].series[t] != AD_ANY_NUMBER) {
                least = AD_MIN(least, sources[s].series[t]);
                most = AD_MAX(most, sources[s].series[t]);
                draws++;
                lone_draws += !has_partner;
            }
    }
    if (!draws)
        return;
    /* The old code made no more pairs than the range of the numbers holds. */
    const double pairs = (draws + lone_draws) / 2, old_pairs = (double)(most - least + 1) / 2;
    price->splits_draws = lone_draws && pairs > old_pairs;
    price->added_work += PAIR * fmax(0, pairs - old_pairs);
}

/* How many of the loop's reads cost the old code as much: those at computed indices, and the first
 * of each element that did not fit in a register. */
static double old_reads(const ad_loop_plan *plan)
{
    double fixed = 0, computed = 0, columns = 0;
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        if (source->kind == AD_FROM_WINDOW && source->args[0])
            computed += source->frequency;
        else if (source->kind == AD_FROM_WINDOW)
            fixed += source->frequency;
    }
    for (size_t w = 0; w < plan->windows.count; w++)
        if (plan->windows.items[w].kind == AD_COLUMNS)
            columns += plan->windows.items[w].end - plan->windows.items[w].first;
    return computed + fmax(0, fmin(fixed, columns) + (double)plan->fills.count - REGISTERS);
}

/* Whether a source depends on a table or a choice, other than through a load or a carry. */
static bool is_irregular(const ad_loop_plan *plan, const bool *irregular_slots, ad_source_ref ref)
{
    const ad_source *source = &plan->sources.items[ref];
    const uint32_t turns = plan->alignment.turns;
    switch (source->kind) {
    case AD_FROM_SLOT:
        return irregular_slots[source->index];
    case AD_FROM_CHOICE:
    case AD_FROM_ARRAY:
        return true;
    case AD_FROM_NUMBERS:
        return !ad_real_series_is_affine(source->series, turns, &(double){0}, &(double){0});
    case AD_FROM_FORMULA:
        return is_irregular(plan, irregular_slots, source->args[0]) ||
               is_irregular(plan, irregular_slots, source->args[1]) ||
               is_irregular(plan, irregular_slots, source->args[2]);
    default:
        return false;
    }
}

/* Counts the loads and stores with a row operand that are irregular. */
static uint32_t irregular_accesses(const ad_instr *code, const ad_loop_plan *plan)
{
    AD_SCOPED bool *irregular = ad_array_new(plan->alignment.slots, sizeof *irregular);
    uint32_t count = 0;
    for (uint32_t s = 0; irregular && s < plan->alignment.slots; s++) {
        const ad_slot *slot = &plan->slots[s];
        const ad_instr *model = &code[slot->model];
        for (int k = 0; k < AD_MAX_OPERANDS && ad_is_speculable(model); k++)
            irregular[s] |= is_irregular(plan, irregular, slot->args[k]);
        if (slot->is_needed && ad_has_port(model) && slot->args[AD_ROW])
            count += slot->active < plan->alignment.turns ||
                     is_irregular(plan, irregular, slot->args[AD_ROW]);
    }
    for (size_t s = 0; irregular && s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        if (source->kind == AD_FROM_FORMULA && code[source->index].kind == AD_LOAD)
            count += is_irregular(plan, irregular, source->args[AD_ROW]);
    }
    return count;
}

ad_price ad_price_of(const ad_outline *outline, const ad_loop_plan *plan)
{
    const ad_alignment *alignment = &plan->alignment;
    const ad_instr *code = outline->ir->code.items;
    const double turns = alignment->turns, carries = (double)plan->carries.count;
    ad_price price = {.old_size = alignment->end - alignment->begin + plan->moved_size,
                      .body_size = 4 + 3 * carries,
                      .fixed_size = 4 + 3 * carries,
                      .edge_size = (double)(plan->fills.count + plan->array_exits.count),
                      .added_work =
                          turns * (TURN + CARRY * fmin(carries, REGISTERS)) - plan->moved_work,
                      .fill_size = 2 * (double)plan->fills.count,
                      .edge_work = WRITE * (double)plan->fills.count};
    price.added_work -= READ * old_reads(plan);
    for (uint32_t s = 0; s < alignment->slots; s++) {
        const ad_slot *slot = &plan->slots[s];
        const double cost = ad_instr_cost(&code[slot->model]);
        if (!slot->is_needed) {
            price.added_work -= cost * slot->active;
            continue;
        }
        price.body_size += slot->elements ? 4 : 1;
        price.fixed_size += slot->active < turns;
        if (slot->elements && plan->arrays.items[slot->array].size <= REGISTERS)
            price.added_work += WRITE * slot->active;
        /* Where the slot is not active it runs in vain, or an if skips it. */
        const bool begins_run = !s || plan->slots[s - 1].active != slot->active;
        if (slot->active < turns && begins_run)
            price.added_work += CHOICE * turns;
    }
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        price.body_size += size_of(source, alignment->turns);
        price.fixed_size += source->kind == AD_FROM_CHOICE ? 4 : 0;
        price.added_work += source->frequency * work_of(outline, source, alignment->turns);
    }
    price_draws(plan, &price);
    price.added_work += IRREGULAR_ACCESS * turns * irregular_accesses(code, plan);
    price.added_work = fmax(price.added_work, 0);
    return price;
}
