/* The carries of a loop, which pass values from one turn to a later one.
 *
 * A carry holds one value at a time, for as many turns as it must. Where the next value is made
 * before the last has been used, as x[t - 1] is before x[t - 2] is, the carry takes it from another
 * carry, so that a scheme of several steps gets a chain of them. A long chain would only move
 * values about, so those that wait longer go to an array: see arrays.c. */
#include "ir/reroll/planner.h"

#include <string.h>

enum {
    LONGEST_CHAIN = 8,
    /* Each new carry is compared with all the others, so their number needs a bound. Turns with
     * more state than this are better cut finer, with arrays. */
    MOST_CARRIES = 2048
};

bool ad_can_carry(const ad_planner *p, const ad_ref *bundle)
{
    uint32_t changes = 0;
    int64_t last = -1; /* the last turn with a value */
    for (uint32_t t = 0; t < p->turns; t++) {

        if (bundle[t] == AD_ABSENT)
            continue;
        if (last < 0 || bundle[t] != bundle[last]) {
            /* A value needs a chain if another is used after it is made. One that also waits long
             * would need a choice in each link. */
            const int64_t turn = ad_turn_of(p, bundle[t]);

            if (last > turn && t - turn > LONGEST_CHAIN && (turn >= 0 || changes >= LONGEST_CHAIN))
                return false;
            changes++;
        }
        last = t;
    }
    return true;
}

/* The old code's value that a source is known to give in a turn, or AD_ABSENT. */
static ad_ref value_of(const ad_planner *p, ad_source_ref ref, uint32_t turn)
{
    const ad_source *source = &p->plan->sources.items[ref];
    switch (source->kind) {
    case AD_FROM_OUTSIDE:
        return source->index;
    case AD_FROM_SLOT:
        return ad_members_of(&p->plan->alignment, source->index)[turn];
    case AD_FROM_CARRY:
        return p->plan->carries.items[source->index].values[turn];
    case AD_FROM_CHOICE:
        if (source->series[turn] == AD_ANY_NUMBER)
            return AD_ABSENT;
        return value_of(p, source->args[source->series[turn] ? 0 : 1], turn);
    default:
        return AD_ABSENT;
    }
}

/* No turn needs what the last turn carries on, so its choices are free. They take the newest value,
 * which is the one that later code is likely to use. */
static void choose_newest(const ad_planner *p, ad_source_ref ref, uint32_t turn)
{
    const ad_source *source = &p->plan->sources.items[ref];
    if (source->kind != AD_FROM_CHOICE || source->series[turn] != AD_ANY_NUMBER)
        return;
    choose_newest(p, source->args[0], turn);
    choose_newest(p, source->args[1], turn);
    const ad_ref a = value_of(p, source->args[0], turn), b = value_of(p, source->args[1], turn);
    if (a != AD_ABSENT || b != AD_ABSENT)
        source->series[turn] = b == AD_ABSENT || (a != AD_ABSENT && a > b);
}

static bool gives(const ad_planner *p, const ad_carry *carry, const ad_ref *bundle, uint32_t first)
{
    for (uint32_t t = first; t <= p->turns; t++)
        if (bundle[t] != AD_ABSENT && bundle[t] != carry->values[t])
            return false;
    return true;
}

/* Gives the source of a carry's next value: a new one in some turns, and itself in the others. */
static ad_source_ref next_of(ad_planner *p, uint32_t number)
{
    const ad_carry carry = p->plan->carries.items[number];
    AD_SCOPED ad_ref *fresh = ad_new_bundle(p);
    if (!fresh)
        return 0;
    bool holds = false;
    for (uint32_t t = 0; t < p->turns; t++) {
        if (carry.values[t + 1] != carry.values[t])
            fresh[t] = carry.values[t + 1];
        else
            holds |= carry.values[t] != AD_ABSENT;
    }
    const ad_source_ref next = ad_source_of(p, fresh);
    int64_t *flags = holds ? ad_new_series(p) : NULL;
    if (!flags)
        return next;
    /* It also takes the new values that no turn asks for, since the last may leave the loop. */
    for (uint32_t t = 0; t < p->turns; t++)
        flags[t] = fresh[t] != AD_ABSENT ||
                   (carry.values[t + 1] == AD_ABSENT && value_of(p, next, t) != AD_ABSENT);
    const ad_source_ref itself =
        ad_add_source(p, (ad_source){.kind = AD_FROM_CARRY, .index = number});
    return ad_choose(p, flags, next, itself, carry.is_integer);
}

uint32_t ad_carry_of(ad_planner *p, const ad_ref *bundle)
{
    ad_loop_plan *plan = p->plan;
    uint32_t first = 0;
    while (bundle[first] == AD_ABSENT)
        first++;
    for (uint32_t c = 0; c < plan->carries.count; c++)
        if (gives(p, &plan->carries.items[c], bundle, first))
            return c;
    if (plan->carries.count == MOST_CARRIES)
        return ad_give_up(p);

    ad_ref *values = ad_new_bundle(p);
    if (!values ||
        !ad_planner_has(p, ad_vector_push(&plan->carries, (ad_carry){.values = values}))) {
        free(values);
        return 0;
    }
    const uint32_t number = (uint32_t)plan->carries.count - 1;
    memcpy(values, bundle, (p->turns + 1) * sizeof *values);
    for (uint32_t t = p->turns; t > 0; t--) {
        if (values[t] == AD_ABSENT)
            continue;
        plan->carries.items[number].is_integer |= p->code[values[t]].type == AD_I64;
        if (values[t - 1] == AD_ABSENT && ad_turn_of(p, values[t]) < t - 1)
            values[t - 1] = values[t];
    }
    const uint32_t frequency = p->frequency;
    p->frequency = p->turns;
    const ad_source_ref next = next_of(p, number);
    p->frequency = frequency;
    plan->carries.items[number].next = next;
    choose_newest(p, next, p->turns - 1);
    /* What it holds in the other turns may serve another bundle, or an exit. */
    for (uint32_t t = 0; t < p->turns && ad_is_planning(p); t++)
        if (values[t + 1] == AD_ABSENT)
            values[t + 1] = value_of(p, next, t);
    return number;
}
