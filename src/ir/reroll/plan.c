/* Makes the plan of a loop. It starts from the slots that have effects and the values that later
 * code uses, and finds sources for operands until no needed slot lacks them. */
#include "ir/reroll/planner.h"

#include <string.h>

enum {

    /* A slot with more values than this that later code uses keeps them in an array. */
    FEW_EXITS = 4
};

ad_source_ref ad_give_up(ad_planner *p)
{
    p->plan->is_possible = false;
    return 0;
}

ad_ref *ad_new_bundle(ad_planner *p)
{
    const size_t bytes = ((size_t)p->turns + 1) * sizeof(ad_ref);
    ad_ref *bundle = ad_array_new(bytes, 1);
    _Static_assert(AD_ABSENT == UINT32_MAX, "every byte of an absent value is 0xff");
    return ad_planner_has(p, bundle) ? memset(bundle, 0xff, bytes) : NULL;
}

int64_t *ad_new_series(ad_planner *p)
{
    int64_t *series = ad_array_new(p->turns, sizeof *series);
    if (!ad_planner_has(p, series))
        return NULL;
    for (uint32_t t = 0; t < p->turns; t++)
        series[t] = AD_ANY_NUMBER;
    return series;
}

ad_source_ref ad_add_source(ad_planner *p, ad_source source)
{
    source.frequency = p->frequency;
    if (ad_is_planning(p) && ad_planner_has(p, ad_vector_push(&p->plan->sources, source)))
        return (ad_source_ref)p->plan->sources.count - 1;
    free(source.series);
    return 0;
}

ad_source_ref ad_choose(ad_planner *p, int64_t *flags, ad_source_ref a, ad_source_ref b,
                        bool is_integer)
{
    return ad_add_source(
        p, (ad_source){
               .kind = AD_FROM_CHOICE, .args = {a, b}, .series = flags, .is_integer = is_integer});
}

void ad_need_slot(ad_planner *p, uint32_t slot)
{
    if (!p->plan->slots[slot].is_needed)
        p->plan->slots[slot].is_needed = ad_planner_has(p, ad_vector_push(&p->waiting, slot));
}

uint32_t ad_add_window(ad_planner *p, ad_window window)
{
    __typeof__(p->plan->windows) *windows = &p->plan->windows;
    for (uint32_t w = 0; window.kind != AD_CONSTANTS && w < windows->count; w++) {
        ad_window *known = &windows->items[w];
        if (known->kind == window.kind && known->port == window.port) {
            known->first = AD_MIN(known->first, window.first);
            known->end = AD_MAX(known->end, window.end);
            return w;
        }
    }
    return ad_planner_has(p, ad_vector_push(windows, window)) ? (uint32_t)windows->count - 1 : 0;
}

bool ad_is_outside(const ad_planner *p, ad_ref value)
{
    if (value < p->plan->alignment.begin || ad_is_cheap(p->outline, value))
        return true;
    const ad_ref *args = p->code[value].args;
    return p->outline->is_leaf[value] && ad_is_outside(p, args[0]) && ad_is_outside(p, args[1]);
}

/* Counts each slot's members, and marks those that must run even if nothing uses them. */
static void describe_slots(ad_planner *p)
{
    for (uint32_t s = 0; s < p->plan->alignment.slots; s++) {
        ad_slot *slot = &p->plan->slots[s];
        const ad_ref *members = ad_members_of(&p->plan->alignment, s);
        for (uint32_t t = 0; t < p->turns; t++)
            if (members[t] != AD_ABSENT) {
                slot->model = members[t];
                slot->active++;
            }
        const ad_instr *model = &p->code[slot->model];
        if (ad_is_ordered(p->outline->ir, model) ||
            (model->kind == AD_LOAD && p->outline->ir->ports.items[model->port].rewritten))
            ad_need_slot(p, s);
    }
}

/* The slot of an instruction that the loop spans, or AD_ABSENT. */
static uint32_t slot_or_absent(const ad_planner *p, ad_ref i)
{
    return ad_turn_of(p, i) < 0 ? AD_ABSENT : ad_home_of(p->outline, p->plan, i).slot;
}

/* The regions and calls of the old code must be aligned whole. So a slot lies in one region in all
 * turns, and one that is joined to the instruction before it is so in the body too. What is more
 * than arithmetic must run whenever its region does, since only whole regions are put into ifs. */
static bool keeps_structure(const ad_planner *p, uint32_t number)
{
    const ad_slot *slots = p->plan->slots, *slot = &slots[number];
    const ad_ref *owner = p->outline->regions.owner;
    const ad_ref *members = ad_members_of(&p->plan->alignment, number);
    const uint32_t region = slot_or_absent(p, owner[slot->model]);
    const ad_instr *model = &p->code[slot->model];
    if (region == AD_ABSENT && !ad_are_joined(model - 1, model))
        return true;
    if (region != AD_ABSENT && !ad_is_speculable(model) && slots[region].active != slot->active)
        return false;
    for (uint32_t t = 0; t < p->turns; t++) {
        const ad_ref i = members[t];
        if (i != AD_ABSENT && (slot_or_absent(p, owner[i]) != region ||
                               (ad_are_joined(&p->code[i - 1], &p->code[i]) &&
                                (slot_or_absent(p, i - 1) != number - 1 ||
                                 slots[number - 1].active != slot->active))))
            return false;
    }
    return true;
}

static void stage_store(ad_planner *p, ad_slot *slot, const ad_ref *members)
{
    slot->columns = ad_new_series(p);
    for (uint32_t t = 0; t < p->turns && ad_is_planning(p); t++) {
        if (members[t] == AD_ABSENT)
            continue;
        const ad_instr *store = &p->code[members[t]];
        slot->columns[t] = store->column;
        slot->window = ad_add_window(p, (ad_window){.kind = AD_STORE_ARRAY,
                                                    .port = store->port,
                                                    .first = store->column,
                                                    .end = store->column + 1});
    }
}

static void plan_waiting_slots(ad_planner *p)
{
    while (p->waiting.count && ad_is_planning(p)) {
        const uint32_t number = p->waiting.items[--p->waiting.count];
        ad_slot *slot = &p->plan->slots[number];
        const ad_ref *members = ad_members_of(&p->plan->alignment, number);
        const ad_kind kind = p->code[slot->model].kind;
        p->frequency = 2 * slot->active <= p->turns ? slot->active : p->turns;
        ad_sources_of_operands(p, members, slot->args);
        if (kind == AD_STORE && p->outline->has_plain_stores)
            stage_store(p, slot, members);
        if (kind == AD_STORE_ARRAY || kind == AD_BEGIN_REVERSE)
            ad_give_up(p);
    }
}

static bool leaves_loop(const ad_planner *p, ad_ref member)
{
    return member != AD_ABSENT && p->outline->last_use[member] >= p->plan->alignment.end;
}

static void plan_exit(ad_planner *p, ad_ref value, bool is_one_of_many, ad_ref *bundle)
{
    const ad_instr *instr = &p->code[value];
    if (!ad_instr_has(instr, AD_HAS_VALUE) || (is_one_of_many && instr->type == AD_I64)) {
        ad_give_up(p);
    } else if (is_one_of_many) {
        ad_planner_has(p, ad_vector_push(&p->plan->array_exits, (ad_placed_value){.value = value}));
    } else if (ad_is_planning(p)) {
        bundle[p->turns] = value;
        const ad_carried_exit exit = {.value = value, .carry = ad_carry_of(p, bundle)};
        ad_planner_has(p, ad_vector_push(&p->plan->carried_exits, exit));
    }
}

/* The slots go from last to first, and each is planned in full before the next, so that an exit
 * finds the carry that already ends with its value. */
static void plan_exits(ad_planner *p)
{
    AD_SCOPED ad_ref *bundle = ad_new_bundle(p);
    for (uint32_t s = p->plan->alignment.slots; s-- > 0 && ad_is_planning(p);) {
        const ad_ref *members = ad_members_of(&p->plan->alignment, s);
        uint32_t count = 0;
        for (uint32_t t = 0; t < p->turns; t++)
            count += leaves_loop(p, members[t]);
        for (uint32_t t = 0; t < p->turns && count && ad_is_planning(p); t++) {
            const bool is_one_of_many = count > FEW_EXITS;
            if (!leaves_loop(p, members[t]) ||
                (!is_one_of_many && ad_is_cheap(p->outline, members[t])))
                continue;
            ad_need_slot(p, s);
            plan_waiting_slots(p);
            plan_exit(p, members[t], is_one_of_many, bundle);
        }
    }
}

/* Work, or a write to an array, that comes at even intervals suggests those as the turns. */
static void note_intervals(ad_loop_plan *plan)
{
    for (uint32_t s = 0; s < plan->alignment.slots && !plan->period; s++) {
        const ad_slot *slot = &plan->slots[s];
        const ad_ref *members = ad_members_of(&plan->alignment, s);
        uint32_t last[4], count = 0;
        for (uint32_t t = plan->alignment.turns; t-- > 0 && count < AD_LENGTH(last);)
            if (slot->elements ? slot->elements[t] != AD_ANY_NUMBER : members[t] != AD_ABSENT)
                last[count++] = t;
        if (count < AD_LENGTH(last) || !slot->is_needed)
            continue;
        const uint32_t interval = last[0] - last[1];
        if (interval > 1 && last[1] - last[2] == interval && last[2] - last[3] == interval) {
            plan->period = interval;
            plan->phase = (last[0] + 1) % interval;
        }
    }
}

/* An array is stored whole, so the stores must leave no column of their window out. */
static bool stores_fill_windows(const ad_loop_plan *plan)
{
    uint64_t stores = 0, columns = 0;
    for (uint32_t s = 0; s < plan->alignment.slots; s++)
        stores += plan->slots[s].columns ? plan->slots[s].active : 0;
    for (size_t w = 0; w < plan->windows.count; w++)
        if (plan->windows.items[w].kind == AD_STORE_ARRAY)
            columns += plan->windows.items[w].end - plan->windows.items[w].first;
    return stores == columns;
}

/* The guards of all turns take effect only after the loop. */
static bool may_defer_guards(const ad_planner *p)
{
    bool has_guard = false, relies_on_guards = false;
    for (uint32_t s = 0; s < p->plan->alignment.slots; s++) {
        const ad_instr *model = &p->code[p->plan->slots[s].model];
        has_guard |= model->kind == AD_GUARD;
        relies_on_guards |= ad_relies_on_guards(model);
    }
    return !has_guard || !relies_on_guards;
}

ad_status ad_plan_loop(const ad_outline *outline, const ad_repeat *repeat, ad_loop_plan *plan)
{
    AD_TRY(ad_align(outline, repeat, &plan->alignment));
    if (!plan->alignment.slots)
        return AD_OK;
    plan->slots = ad_array_new(plan->alignment.slots, sizeof *plan->slots);
    if (!plan->slots || !ad_vector_push(&plan->sources, (ad_source){.kind = AD_FROM_OUTSIDE}))
        return ad_fail_memory();
    plan->is_possible = true;
    ad_planner p = {
        .outline = outline, .code = outline->ir->code.items, .plan = plan, .turns = repeat->turns};
    describe_slots(&p);
    plan->is_possible &= may_defer_guards(&p);
    for (uint32_t slot = 0; slot < plan->alignment.slots; slot++)
        plan->is_possible &= keeps_structure(&p, slot);
    plan_waiting_slots(&p);
    plan_exits(&p);
    plan_waiting_slots(&p);
    ad_allocate_arrays(&p);
    note_intervals(plan);
    plan->is_possible &= stores_fill_windows(plan);
    ad_map_free(&p.known);
    free(p.waiting.items);
    return p.status;
}

void ad_loop_plan_free(ad_loop_plan *plan)
{
    for (uint32_t s = 0; plan->slots && s < plan->alignment.slots; s++) {
        free(plan->slots[s].elements);
        free(plan->slots[s].columns);
    }
    for (size_t s = 0; s < plan->sources.count; s++)
        free(plan->sources.items[s].series);
    for (size_t c = 0; c < plan->carries.count; c++)
        free(plan->carries.items[c].values);
    ad_alignment_free(&plan->alignment);
    free(plan->slots);
    free(plan->rows.starts);
    free(plan->sources.items);
    free(plan->carries.items);
    free(plan->windows.items);
    free(plan->arrays.items);
    free(plan->fills.items);
    free(plan->carried_exits.items);
    free(plan->array_exits.items);
    *plan = (ad_loop_plan){0};
}
