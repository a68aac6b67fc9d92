/* Finds the source of a bundle: see plan.h.
 *
 * The values of a bundle are sorted into *groups* that one kind of source can give, such as the
 * constants, or the members of one slot. Most bundles have one group. Where there are more, as when
 * a product by 1 was folded in some turns, a choice by the turn picks among them. */
#include "ir/reroll/planner.h"

#include "ir/integers.h"
#include "ops/draws.h"

enum {
    MOST_GROUPS = 24,
    /* The most that a formula may cost. The first allows one exp or a few divisions, to save a
     * carry or an array. The second is for work that is only moved into the loop. */
    COST_OF_REPEATING = 32,
    COST_OF_MOVING = 160
};

/* A group: a kind of source, and a slot or a port. */
typedef struct group {
    ad_source_kind kind;
    uint32_t detail;
} group;

/* The detail of a group of reads from the code's constants. */
#define FROM_CONSTANTS UINT32_MAX

/* An integer as a base and a constant offset. */
static ad_shifted split(const ad_planner *p, ad_ref integer)
{
    int64_t shift = 0;
    for (; integer != AD_REF_ZERO && p->outline->is_leaf[integer];
         integer = p->code[integer].args[0]) {
        const ad_instr *instr = &p->code[integer];
        shift =
            ad_iadd(shift, (ad_is_constant(instr) ? instr : &p->code[instr->args[1]])->integer, 0);
    }
    return (ad_shifted){.value = integer, .shift = shift};
}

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
        return split(p, value);
    ad_shifted address = split(p, instr->args[kind == AD_FROM_DRAWS ? 0 : AD_THE_INDEX]);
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

static uint32_t first_turn(const ad_planner *p, const ad_ref *bundle)
{
    uint32_t t = 0;
    while (t < p->turns && bundle[t] == AD_ABSENT)
        t++;
    return t;
}

/* How well `value` goes on from `before`, which an operand had in an earlier turn. */
static int likeness(const ad_planner *p, ad_ref before, uint32_t then, ad_ref value, uint32_t now)
{
    if (value == before)
        return 4;
    const int64_t old_turn = ad_turn_of(p, before), new_turn = ad_turn_of(p, value);
    if (old_turn >= 0 && new_turn >= 0) {
        const bool has_same_slot = ad_home_of(p->outline, p->plan, before).slot ==
                                   ad_home_of(p->outline, p->plan, value).slot;
        return 2 * has_same_slot + (then - old_turn == now - new_turn) +
               ((then == old_turn) == (now == new_turn));
    }
    const ad_instr *a = &p->code[before], *b = &p->code[value];
    if (p->outline->is_leaf[before] && p->outline->is_leaf[value])
        return a->kind != b->kind ? 0 : a->kind == AD_CONSTANT || a->port == b->port ? 3 : 1;
    /* A carry starts with a value from outside. */
    return old_turn < then && new_turn < now ? 1 + (a->kind == b->kind && a->op == b->op) : 0;
}

/* Of two loads from one port, the builder puts first the one that was used first. The order of
 * their columns is the more regular. */
static bool are_loads_out_of_order(const ad_planner *p, ad_ref a, ad_ref b)
{
    const ad_instr *x = &p->code[a], *y = &p->code[b];
    return x->kind == AD_LOAD && y->kind == AD_LOAD && x->port == y->port && x->column > y->column;
}

/* Swaps the two operands in the turns where that makes them go on from the turn before. */
static void untangle(const ad_planner *p, ad_ref *a, ad_ref *b)
{
    for (uint32_t t = 0, last = AD_ABSENT; t < p->turns; t++) {
        if (a[t] == AD_ABSENT)
            continue;
        int gain = 0;
        if (last != AD_ABSENT) {
            const int kept =
                likeness(p, a[last], last, a[t], t) + likeness(p, b[last], last, b[t], t);
            gain = kept == 8 ? -1
                             : likeness(p, a[last], last, b[t], t) +
                                   likeness(p, b[last], last, a[t], t) - kept;
        }
        if (gain > 0 || (!gain && are_loads_out_of_order(p, a[t], b[t]))) {
            const ad_ref first = a[t];
            a[t] = b[t];
            b[t] = first;
        }
        last = t;
    }
}

void ad_sources_of_operands(ad_planner *p, const ad_ref *bundle, ad_source_ref *args)
{
    AD_SCOPED ad_ref *a = ad_new_bundle(p);
    AD_SCOPED ad_ref *b = ad_new_bundle(p);
    AD_SCOPED ad_ref *c = ad_new_bundle(p);
    if (!a || !b || !c)
        return;
    ad_ref *operands[AD_MAX_OPERANDS] = {a, b, c}, used[AD_MAX_OPERANDS] = {0};
    for (uint32_t t = 0; t < p->turns; t++)
        for (int k = 0; k < AD_MAX_OPERANDS && bundle[t] != AD_ABSENT; k++)
            used[k] |= operands[k][t] = p->code[bundle[t]].args[k];
    const ad_instr *model = &p->code[bundle[first_turn(p, bundle)]];
    if (ad_commutes(model)) {
        untangle(p, a, b);
        used[0] = used[1] |= used[0];
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        args[k] = used[k] ? ad_source_of(p, operands[k]) : 0;
        const ad_operand_role role = ad_kinds[model->kind].operands[k];
        const ad_source_kind kind = p->plan->sources.items[args[k]].kind;
        if ((role == AD_OPERAND_ARRAY || role == AD_OPERAND_LINK) && kind != AD_FROM_OUTSIDE &&
            kind != AD_FROM_SLOT)
            ad_give_up(p);
    }
}

/* What a formula may do. */
typedef struct allowance {
    int cost;
    bool may_load; /* it runs in no turn that has no use for it, so its rows are in range */
} allowance;

/* Whether one formula gives both values, from leaves and from values that the two share. */
static bool are_alike(const ad_planner *p, ad_ref a, ad_ref b, allowance *left)
{
    const ad_outline *outline = p->outline;
    const ad_instr *x = &p->code[a], *y = &p->code[b];
    if (a == b && a < p->plan->alignment.begin)
        return true;
    if (x->type == AD_I64 || y->type == AD_I64) {
        const ad_ref base = split(p, a).value, other_base = split(p, b).value;
        if (base != a || other_base != b)
            return are_alike(p, base, other_base, left);
    }
    if (outline->is_leaf[a] || outline->is_leaf[b]) {
        const int index = x->kind == AD_DRAW ? 0 : AD_THE_INDEX;
        return outline->is_leaf[a] && outline->is_leaf[b] && x->kind == y->kind &&
               are_alike(p, x->args[index], y->args[index], left);
    }
    const bool may_load = x->kind == AD_LOAD && left->may_load && !ad_is_ordered(outline->ir, x) &&
                          !outline->ir->ports.items[x->port].rewritten;
    left->cost -= (int)AD_MAX(ad_instr_cost(x), 2);
    if (outline->key[a] != outline->key[b] || left->cost < 0 ||
        !(ad_is_speculable(x) || may_load) || !are_alike(p, x->args[2], y->args[2], left))
        return false;
    if (are_alike(p, x->args[0], y->args[0], left))
        return are_alike(p, x->args[1], y->args[1], left);
    return ad_commutes(x) && are_alike(p, x->args[0], y->args[1], left) &&
           are_alike(p, x->args[1], y->args[0], left);
}

/* The builder merges equal work of different turns, and users compute arrays before their loops. If
 * that work is cheap, the turn that needs it does it. Returns source 0 if it is not. */
static ad_source_ref formula_of(ad_planner *p, const ad_ref *bundle)
{
    const ad_ref model = bundle[first_turn(p, bundle)];
    bool is_moved = true;
    uint32_t count = 0;
    for (uint32_t t = 0, last = 0; t < p->turns; t++) {
        if (bundle[t] == AD_ABSENT)
            continue;
        if (p->outline->key[bundle[t]] != p->outline->key[model] || p->outline->is_leaf[bundle[t]])
            return 0;
        is_moved &= bundle[t] > last && bundle[t] < p->plan->alignment.begin;
        last = bundle[t];
        count++;
    }
    for (uint32_t t = p->turns; t-- > 0;) {
        allowance left = {.cost = is_moved ? COST_OF_MOVING : COST_OF_REPEATING,
                          .may_load = count == p->turns};
        if (bundle[t] != AD_ABSENT && !are_alike(p, model, bundle[t], &left))
            return 0;
    }
    if (is_moved) {
        p->plan->moved_size += count;
        p->plan->moved_work += (double)count * ad_instr_cost(&p->code[model]);
    }
    ad_source formula = {.kind = AD_FROM_FORMULA, .index = model};
    ad_sources_of_operands(p, bundle, formula.args);
    return ad_add_source(p, formula);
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
    const ad_source_ref formula = formula_of(p, bundle);
    AD_SCOPED ad_ref *part = formula ? NULL : ad_new_bundle(p);
    if (!part)
        return formula;
    const uint32_t carried = take_carried(p, bundle, part);
    if (carried)
        note_distance(p, part);
    if (carried && ad_can_carry(p, part))
        return carried == s.count ? carried_source(p, bundle)
                                  : choose_part(p, bundle, part, s.is_integer);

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
    const uint32_t turn = first_turn(p, bundle);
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
