/* Finds the source of a bundle: see plan.h.
 *
 * The values of a bundle are sorted into *groups* that one kind of source can give, such as the
 * constants, or the members of one slot. Most bundles have one group. Where there are more, as when
 * a product by 1 was folded in some turns, a choice by the turn picks among them. */
#include "ir/reroll/planner.h"

#include "ir/integers.h"
#include "ops/draws.h"

enum {
    MOST_GROUPS = 24
};

/* A group: a kind of source, and a slot or a port. */
typedef struct group {
    ad_source_kind kind;
    uint32_t detail;
} group;

/* The detail of a group of reads from the code's constants. */
#define FROM_CONSTANTS UINT32_MAX

/* The window that a load or a get reads. */
static ad_window window_of(const ad_planner *p, const ad_instr *read)
{
    const ad_instr *array = read->kind == AD_GET ? &p->code[read->args[AD_THE_ARRAY]] : read;
    return (ad_window){.kind = array->kind == AD_CONSTANTS ? AD_CONSTANTS : AD_COLUMNS,
                       .port = array->port,
                       .first = array->column,
                       .end = array->column + AD_MAX(array->size, 1)};
}

/* The element that a leaf reads, or the number of its draw, or else the integer itself. */
static ad_shifted address_of(const ad_planner *p, ad_source_kind kind, ad_ref value)
{
    const ad_instr *instr = &p->code[value];
    if (kind == AD_FROM_OFFSETS)
        return ad_split_integer(p, value);
    ad_shifted address = ad_split_integer(p, instr->args[kind == AD_FROM_DRAWS ? 0 : AD_THE_INDEX]);
    const int64_t start = kind == AD_FROM_DRAWS ? (int64_t)(instr->draw & ~AD_DRAW_NORMAL)
                                                : window_of(p, instr).first;
    address.shift = ad_iadd(address.shift, start, 0);
    return address;
}

/* The value is of its own turn, or from outside. */
static group group_of(const ad_planner *p, ad_ref value, bool is_integer)
{
    const ad_instr *instr = &p->code[value];
    if (!p->outline->is_leaf[value]) {
        if (value < p->plan->alignment.begin)
            return is_integer ? (group){AD_FROM_OUTSIDE, value} : (group){AD_FROM_ARRAY, 0};
        return (group){AD_FROM_SLOT, ad_home_of(p->outline, p->plan, value).slot};
    }
    if (ad_is_constant(instr))
        return (group){is_integer ? AD_FROM_OUTSIDE : AD_FROM_NUMBERS, 0};
    if (instr->kind == AD_DRAW)
        return (group){AD_FROM_DRAWS, (instr->draw & AD_DRAW_NORMAL) != 0};
    const ad_window window = window_of(p, instr);
    return (group){AD_FROM_WINDOW, window.kind == AD_CONSTANTS ? FROM_CONSTANTS : window.port};
}

static bool is_same_group(group a, group b)
{
    return a.kind == b.kind && a.detail == b.detail;
}

/* Gives a source of a kind that has a base and a series of offsets. */
static ad_source_ref addressed_source(ad_planner *p, const ad_ref *bundle, group g)
{
    AD_SCOPED ad_ref *bases = ad_new_bundle(p);
    ad_source source = {
        .kind = g.kind, .index = g.detail, .series = bases ? ad_new_series(p) : NULL};
    if (!source.series)
        return 0;
    ad_window hull = {.first = UINT32_MAX};
    for (uint32_t t = 0; t < p->turns; t++) {
        if (bundle[t] == AD_ABSENT)
            continue;
        const ad_shifted address = address_of(p, g.kind, bundle[t]);
        bases[t] = address.value;
        source.series[t] = address.shift;
        if (g.kind == AD_FROM_WINDOW) {
            ad_window window = window_of(p, &p->code[bundle[t]]);
            window.first = AD_MIN(window.first, hull.first);
            window.end = AD_MAX(window.end, hull.end);
            hull = window;
        }
    }
    if (g.kind == AD_FROM_WINDOW)
        source.index = ad_add_window(p, hull);
    source.args[0] = ad_source_of(p, bases);
    return ad_add_source(p, source);
}

static ad_source_ref carried_source(ad_planner *p, const ad_ref *bundle)
{
    return ad_add_source(p, (ad_source){.kind = AD_FROM_CARRY, .index = ad_carry_of(p, bundle)});
}

/* A value that always comes from the same number of turns back hints at the user's true turn. */
static void note_distance(ad_planner *p, const ad_ref *bundle)
{
    const uint32_t last = p->turns - 1, middle = last / 2;
    if (bundle[last] == AD_ABSENT || bundle[middle] == AD_ABSENT)
        return;
    const int64_t distance = last - ad_turn_of(p, bundle[last]);
    if (distance > 1 && distance < middle && distance == middle - ad_turn_of(p, bundle[middle]) &&
        !p->plan->period)
        p->plan->period = (uint32_t)distance;
}

/* So does a value that many turns use before they all move on to the next, as the units of a layer
 * do with the layer before. That is the stronger hint. */
static void note_changes(ad_planner *p, const ad_ref *bundle)
{
    uint32_t changes[2] = {0}, count = 0;
    for (uint32_t t = p->turns - 1; t > 0 && count < 2 && bundle[t] != AD_ABSENT; t--)
        if (bundle[t] != bundle[t - 1])
            changes[count++] = t;
    if (count == 2 && changes[0] - changes[1] > p->plan->period && changes[0] - changes[1] > 1) {
        p->plan->period = changes[0] - changes[1];
        p->plan->phase = changes[0] % p->plan->period;
    }
}

/* Gives the source of a bundle whose values are all of one group. */
static ad_source_ref source_of_group(ad_planner *p, const ad_ref *bundle, group g)
{
    if (g.kind == AD_FROM_WINDOW || g.kind == AD_FROM_DRAWS)
        return addressed_source(p, bundle, g);
    ad_source source = {.kind = g.kind, .series = ad_new_series(p)};
    for (uint32_t t = 0; source.series && t < p->turns; t++) {
        if (bundle[t] == AD_ABSENT)
            continue;
        source.series[t] = g.kind == AD_FROM_NUMBERS ? p->code[bundle[t]].integer : bundle[t];
        if (ad_turn_of(p, bundle[t]) >= 0)
            ad_need_slot(p, ad_home_of(p->outline, p->plan, bundle[t]).slot);
    }
    return ad_add_source(p, source);
}

/* Gives one source for the values in `part`, and another for the rest of the bundle. */
static ad_source_ref choose_part(ad_planner *p, const ad_ref *bundle, const ad_ref *part,
                                 bool is_integer)
{
    AD_SCOPED ad_ref *rest = ad_new_bundle(p);
    int64_t *flags = rest ? ad_new_series(p) : NULL;
    if (!flags)
        return 0;
    for (uint32_t t = 0; t < p->turns; t++)
        if (bundle[t] != AD_ABSENT) {
            flags[t] = part[t] != AD_ABSENT;
            rest[t] = flags[t] ? AD_ABSENT : bundle[t];
        }
    const ad_source_ref a = ad_source_of(p, part), b = ad_source_of(p, rest);
    return ad_choose(p, flags, a, b, is_integer);
}

/* Copies to `part` the values of earlier turns, and those from outside with which a carry of them
 * would start. Returns how many there are. */
static uint32_t take_carried(const ad_planner *p, const ad_ref *bundle, ad_ref *part)
{
    uint32_t count = 0, first = p->turns;
    for (uint32_t t = p->turns; t-- > 0;) {
        const int64_t turn = bundle[t] == AD_ABSENT ? -1 : ad_turn_of(p, bundle[t]);
        if (turn >= 0 && turn < t) {
            part[t] = bundle[t];
            first = t;
            count++;
        }
    }
    /* A first value that comes again, as when a sum starts anew, is better chosen every time. */
    for (uint32_t t = first; t < p->turns; t++)
        if (first == 1 && bundle[t] == bundle[0] && part[t] == AD_ABSENT)
            return count;
    for (uint32_t t = 0; count && t < first; t++)
        if (bundle[t] != AD_ABSENT && ad_turn_of(p, bundle[t]) < 0 && ad_is_outside(p, bundle[t])) {
            part[t] = bundle[t];
            count++;
        }
    return count;
}

/* Copies to `part` what an array is to give, where a bundle has `waiting` values from far back.
 * That is all but those of the same turn, and the leaves if they are many. Returns how many there
 * are. */
static uint32_t take_stored(const ad_planner *p, const ad_ref *bundle, uint32_t waiting,
                            ad_ref *part)
{
    uint32_t leaves = 0, count = 0;
    for (uint32_t t = 0; t < p->turns; t++)
        leaves += bundle[t] != AD_ABSENT && p->outline->is_leaf[bundle[t]] &&
                  (!t || bundle[t] != bundle[t - 1]);
    for (uint32_t t = 0; t < p->turns; t++) {
        const ad_ref value = bundle[t];
        const bool is_stored =
            value != AD_ABSENT &&
            (p->outline->is_leaf[value] ? 2 * leaves <= waiting && ad_is_outside(p, value)
                                        : ad_turn_of(p, value) < t);
        part[t] = is_stored ? value : AD_ABSENT;
        count += is_stored;
    }
    return count;
}

/* What a first look at a bundle finds. */
typedef struct survey {
    uint64_t hash;
    uint32_t count;
    bool is_integer, has_offsets, has_no_value;
} survey;

static survey survey_of(const ad_planner *p, const ad_ref *bundle)
{
    survey s = {0};
    for (uint32_t t = 0; t < p->turns; t++) {
        if (bundle[t] == AD_ABSENT)
            continue;
        const ad_instr *instr = &p->code[bundle[t]];
        s.hash += ad_mix(t, bundle[t]);
        s.count++;
        s.is_integer |= instr->type == AD_I64;
        s.has_offsets |= instr->type == AD_I64 && p->outline->is_leaf[bundle[t]];
        s.has_no_value |= !ad_instr_has(instr, AD_HAS_VALUE);
    }
    return s;
}

static ad_source_ref new_source_of(ad_planner *p, const ad_ref *bundle, survey s)
{
    if (s.has_no_value)
        return ad_give_up(p);
    if (s.has_offsets)
        return addressed_source(p, bundle, (group){.kind = AD_FROM_OFFSETS});
    const ad_source_ref formula = ad_formula_of(p, bundle);
    AD_SCOPED ad_ref *part = formula ? NULL : ad_new_bundle(p);
    if (!part)
        return formula;
    const uint32_t carried = take_carried(p, bundle, part);
    if (carried) {
        note_distance(p, part);
        note_changes(p, bundle);
    }
    if (carried && ad_can_carry(p, part))
        return carried == s.count ? carried_source(p, bundle)
                                  : choose_part(p, bundle, part, s.is_integer);

    if (ad_take_formula(p, bundle, part))
        return choose_part(p, bundle, part, s.is_integer);
    if (carried && s.is_integer)
        return ad_give_up(p);
    if (carried)
        return take_stored(p, bundle, carried, part) == s.count
                   ? source_of_group(p, bundle, (group){.kind = AD_FROM_ARRAY})
                   : choose_part(p, bundle, part, false);

    group groups[MOST_GROUPS];
    uint32_t group_count = 0;
    for (uint32_t t = 0; t < p->turns; t++) {
        part[t] = AD_ABSENT;
        if (bundle[t] == AD_ABSENT)
            continue;
        const group its = group_of(p, bundle[t], s.is_integer);
        uint32_t g = 0;
        while (g < group_count && !is_same_group(groups[g], its))
            g++;
        if (g == MOST_GROUPS)
            return ad_give_up(p);
        groups[g] = its;
        group_count = AD_MAX(group_count, g + 1);
        if (!g)
            part[t] = bundle[t];
    }
    return group_count == 1 ? source_of_group(p, bundle, groups[0])
                            : choose_part(p, bundle, part, s.is_integer);
}

static bool is_constant_bundle(const ad_planner *p, const ad_ref *bundle, ad_ref value)
{
    for (uint32_t t = 0; t < p->turns; t++)
        if (bundle[t] != AD_ABSENT && bundle[t] != value)
            return false;
    return true;
}

static bool is_in_slot(const ad_planner *p, const ad_ref *bundle, uint32_t slot)
{
    const ad_ref *members = ad_members_of(&p->plan->alignment, slot);
    for (uint32_t t = 0; t < p->turns; t++)
        if (bundle[t] != AD_ABSENT && bundle[t] != members[t])
            return false;
    return true;
}

ad_source_ref ad_source_of(ad_planner *p, const ad_ref *bundle)
{
    const uint32_t turn = ad_first_turn(p, bundle);
    if (!ad_is_planning(p) || turn == p->turns)
        return 0;
    const ad_ref value = bundle[turn];
    if (ad_is_outside(p, value) && is_constant_bundle(p, bundle, value))
        return value ? ad_add_source(p, (ad_source){.kind = AD_FROM_OUTSIDE, .index = value}) : 0;
    if (ad_turn_of(p, value) == turn) {
        const uint32_t slot = ad_home_of(p->outline, p->plan, value).slot;
        if (is_in_slot(p, bundle, slot)) {
            ad_need_slot(p, slot);
            return ad_add_source(p, (ad_source){.kind = AD_FROM_SLOT, .index = slot});
        }
    }
    const survey s = survey_of(p, bundle);
    const uint32_t *known = ad_map_at(&p->known, s.hash);
    if (known && *known)
        return *known;
    const ad_source_ref source = new_source_of(p, bundle, s);
    uint32_t *entry = ad_map_at(&p->known, s.hash);
    return ad_planner_has(p, entry) ? *entry = source : 0;
}
