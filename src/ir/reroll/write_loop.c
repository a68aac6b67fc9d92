/* Writes the loop of one plan.
 *
 * The slots come in their order, and each source is written where it is first needed. A run of
 * slots that are active in the same few turns goes into an if, unless it is cheap and pure. It then
 * runs in every turn, and choices ignore what it gives in the others.
 *
 * Guards must lie outside all regions, so the loop carries their conjunction, which is guarded
 * after it. Likewise it gathers stored values in an array, which is stored after it. */
#include "ir/reroll/writer.h"

#include "ir/integers.h"
#include "ops/draws.h"

#include <string.h>

enum {
    /* An if pays where it skips this much work in the average turn. */
    COST_OF_IF = 8,
    EARLY_DRAWS = 8 /* more would crowd the registers */
};

/* The state of writing one loop. The arrays hold new values. */
typedef struct loop_writer {
    ad_roll_writer *w;
    ad_builder *builder;
    const ad_loop_plan *plan;
    ad_series_writer series;
    ad_ref *slots, *arrays, *sources, *windows;
    ad_ref *carries; /* the plan's, and then the conjunction of the guards */

    ad_ref holds; /* that conjunction so far */
} loop_writer;

static const ad_instr *model_of(const loop_writer *l, uint32_t slot)
{
    return &l->w->code[l->plan->slots[slot].model];
}

static ad_ref add_constant(ad_builder *builder, ad_ref integer, int64_t constant)
{
    return ad_emit_integer(builder, AD_INT_ADD, integer,
                           ad_emit_integer_constant(builder, constant));
}

/* Gives a series of indices, less `first`. */
static ad_ref write_index(loop_writer *l, const int64_t *series, int64_t first)
{
    const ad_shifted index = ad_emit_integer_series(l->series, series);
    return add_constant(l->builder, index.value, index.shift - first);
}

static bool matters_in_every_turn(const loop_writer *l, const int64_t *series)
{
    for (uint32_t t = 0; t < l->series.turns; t++)
        if (series[t] == AD_ANY_NUMBER)
            return false;
    return true;
}

/* For the kinds of source that add a series to a base. */
static ad_ref write_addressed(loop_writer *l, const ad_source *source, ad_ref base)
{
    ad_builder *builder = l->builder;
    const ad_shifted offset = ad_emit_integer_series(l->series, source->series);
    const ad_ref sum = ad_emit_integer(builder, AD_INT_ADD, base, offset.value);
    if (source->kind == AD_FROM_OFFSETS)
        return add_constant(builder, sum, offset.shift);
    if (source->kind == AD_FROM_DRAWS) {
        /* The instruction has as much of the number as it can, so that a pair shares the rest. */
        const int64_t number = offset.shift >= 0 ? offset.shift : offset.shift & 1;
        return ad_emit(builder,
                       (ad_instr){.kind = AD_DRAW,
                                  .args = {add_constant(builder, sum, offset.shift - number)},
                                  .draw = (uint64_t)number + (source->index ? AD_DRAW_NORMAL : 0)});
    }
    const ad_window *window = &l->plan->windows.items[source->index];
    const ad_ref index = add_constant(builder, sum, offset.shift - window->first);
    return ad_write_instr(l->w,
                          (ad_instr){.kind = AD_GET, .args = {l->windows[source->index], index}},
                          base != AD_REF_ZERO && !matters_in_every_turn(l, source->series));
}

static ad_ref write_source(loop_writer *l, ad_source_ref ref);

static ad_ref write_anew(loop_writer *l, const ad_source *source)
{
    ad_builder *builder = l->builder;
    ad_ref x[AD_MAX_OPERANDS];
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        x[k] = write_source(l, source->args[k]);
    switch (source->kind) {
    case AD_FROM_ARRAY:
        return ad_emit_get(builder, l->arrays[source->index], write_index(l, source->series, 0));
    case AD_FROM_NUMBERS:
        return ad_emit_real_series(l->series, source->series);
    case AD_FROM_FORMULA: {
        ad_instr instr = l->w->code[source->index];
        memcpy(instr.args, x, sizeof x);
        return ad_emit(builder, instr);
    }
    case AD_FROM_CHOICE: {
        const ad_ref flag = ad_emit_flag_series(l->series, source->series);
        return source->is_integer ? ad_emit_integer_op(builder, AD_INT_SELECT, flag, x[0], x[1])
                                  : ad_emit_op(builder, AD_OP_SELECT, flag, x[0], x[1]);
    }
    default:
        return write_addressed(l, source, x[0]);
    }
}

static bool is_in_scope(const ad_builder *builder, ad_ref ref)
{
    return ref >= builder->users.count || !builder->users.items[ref].is_out_of_scope;
}

static ad_ref write_source(loop_writer *l, ad_source_ref ref)
{
    const ad_source *source = &l->plan->sources.items[ref];
    switch (source->kind) {
    case AD_FROM_OUTSIDE:
        return l->w->names[source->index];
    case AD_FROM_SLOT:
        return l->slots[source->index];
    case AD_FROM_CARRY:
        return l->carries[source->index];
    default:
        if (l->sources[ref] == AD_REF_NONE || !is_in_scope(l->builder, l->sources[ref]))
            l->sources[ref] = write_anew(l, source);
        return l->sources[ref];
    }
}

/* Gives the condition that a slot is active. */
static ad_ref write_is_active(loop_writer *l, uint32_t slot)
{
    AD_SCOPED int64_t *flags = ad_array_new(l->series.turns, sizeof *flags);
    if (!flags) {
        ad_builder_fail(l->builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    for (uint32_t t = 0; t < l->series.turns; t++)
        flags[t] = ad_members_of(&l->plan->alignment, slot)[t] != AD_ABSENT;
    return ad_emit_flag_series(l->series, flags);
}

/* The label of a slot's members, or none if they differ. */
static uint32_t label_of(const loop_writer *l, uint32_t slot)
{
    const ad_ref *members = ad_members_of(&l->plan->alignment, slot);
    const uint32_t label = model_of(l, slot)->label;
    for (uint32_t t = 0; label && t < l->series.turns; t++)
        if (members[t] != AD_ABSENT && l->w->code[members[t]].label != label)
            return 0;
    return label;
}

static void write_slot(loop_writer *l, uint32_t number)
{
    const ad_slot *slot = &l->plan->slots[number];
    ad_instr instr = *model_of(l, number);
    l->builder->label = label_of(l, number);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = write_source(l, slot->args[k]);
    if (instr.kind == AD_GUARD) {
        const ad_instr both = {
            .kind = AD_APPLY, .op = AD_OP_AND, .args = {l->holds, instr.args[0]}};
        l->holds = ad_note_added(l->w, ad_emit(l->builder, both));
    } else if (slot->columns) {
        const ad_ref index =
            write_index(l, slot->columns, l->plan->windows.items[slot->window].first);
        ad_emit_write(l->builder, AD_SET, l->windows[slot->window], index, instr.args[AD_VALUE]);
    } else {
        l->slots[number] = ad_write_instr(l->w, instr, false);
    }
}

static bool is_joined_to_last(const loop_writer *l, uint32_t slot)
{
    return slot && slot < l->plan->alignment.slots &&
           ad_are_joined(model_of(l, slot - 1), model_of(l, slot));
}

static void write_slots(loop_writer *l, uint32_t first, uint32_t end)
{
    for (uint32_t s = first; s < end; s++) {
        if (!l->plan->slots[s].is_needed)
            continue;
        /* Nothing may be written between joined instructions, so their sources come first. */
        if (!is_joined_to_last(l, s))
            for (uint32_t later = s + 1; is_joined_to_last(l, later); later++)
                write_source(l, l->plan->slots[later].args[AD_VALUE]);
        write_slot(l, s);
    }
}

static bool are_active_together(const loop_writer *l, uint32_t a, uint32_t b)
{
    const ad_alignment *alignment = &l->plan->alignment;
    if (l->plan->slots[a].active != l->plan->slots[b].active)
        return false;
    for (uint32_t t = 0; l->plan->slots[a].active < alignment->turns && t < alignment->turns; t++)
        if ((ad_members_of(alignment, a)[t] == AD_ABSENT) !=
            (ad_members_of(alignment, b)[t] == AD_ABSENT))
            return false;
    return true;
}

/* A run of slots that are active together. The regions that it opens are part of it. */
typedef struct run {
    uint32_t first, end;
    double cost;
    bool is_speculable;
} run;

static run run_from(const loop_writer *l, uint32_t first)
{
    run r = {.first = first, .end = first, .is_speculable = true};
    for (int depth = 0; r.end < l->plan->alignment.slots; r.end++) {
        const ad_instr *model = model_of(l, r.end);
        if (!l->plan->slots[r.end].is_needed)
            continue;
        if (!depth && !is_joined_to_last(l, r.end) && !are_active_together(l, first, r.end))
            break;
        depth += ad_instr_has(model, AD_OPENS_REGION) - (model->kind == AD_END);
        r.cost += ad_instr_cost(model);
        r.is_speculable &= ad_is_speculable(model);
    }
    return r;
}

/* Every value of the run leaves the if. Those that nothing uses are dropped as dead code. */
static void write_run_in_if(loop_writer *l, run r)
{
    const size_t most = r.end - r.first + 1;
    AD_SCOPED uint32_t *leaving = ad_array_new(most, sizeof *leaving);
    AD_SCOPED ad_ref *values = ad_array_new(most, sizeof *values);
    AD_SCOPED ad_value_type *types = ad_array_new(most, sizeof *types);
    if (!leaving || !values || !types) {
        ad_builder_fail(l->builder, ad_fail_memory());
        return;
    }
    const ad_ref *owner = l->w->outline->regions.owner, region = owner[l->plan->alignment.begin];
    size_t count = 0;
    bool has_guard = false;
    for (uint32_t s = r.first; s < r.end; s++) {
        const ad_instr *model = model_of(l, s);
        has_guard |= model->kind == AD_GUARD;
        if (l->plan->slots[s].is_needed && owner[l->plan->slots[s].model] == region &&
            ad_instr_has(model, AD_HAS_VALUE) && model->kind != AD_LOOP) {
            types[count] = model->type == AD_I64 ? AD_I64 : AD_F64;
            leaving[count++] = s;
        }
    }
    values[count] = l->holds;
    const ad_carried carried = {.values = values, .count = count + has_guard, .types = types};
    const ad_ref opener =
        ad_note_added(l->w, ad_begin_if(l->builder, write_is_active(l, r.first), carried));
    write_slots(l, r.first, r.end);
    for (size_t k = 0; k < count; k++)
        values[k] = l->slots[leaving[k]];
    values[count] = l->holds;
    ad_end_region(l->builder, opener, AD_REF_UNUSED, values);
    for (size_t k = 0; k < count; k++)
        l->slots[leaving[k]] = values[k];
    l->holds = values[count];
}

/* Draws take long and depend on no carry, so a few are made first, where they overlap the end of
 * the turn before. They go in the order of their numbers, which keeps each pair together. */
static void write_draws(loop_writer *l)
{
    const ad_source *sources = l->plan->sources.items;
    ad_source_ref draws[EARLY_DRAWS];
    size_t count = 0;
    for (ad_source_ref s = 0; s < l->plan->sources.count; s++) {
        if (sources[s].kind != AD_FROM_DRAWS || sources[s].args[0] ||
            !matters_in_every_turn(l, sources[s].series))
            continue;
        if (count == EARLY_DRAWS)
            return;
        size_t place = count++;
        for (; place && sources[draws[place - 1]].series[0] > sources[s].series[0]; place--)
            draws[place] = draws[place - 1];
        draws[place] = s;
    }
    for (size_t k = 0; k < count; k++)
        write_source(l, draws[k]);
}

static void write_body(loop_writer *l)
{
    write_draws(l);
    for (uint32_t s = 0; s < l->plan->alignment.slots;) {
        if (!l->plan->slots[s].is_needed) {
            s++;
            continue;
        }
        const run r = run_from(l, s);
        const double idle = 1 - (double)l->plan->slots[s].active / l->series.turns;
        if (idle > 0 && (!r.is_speculable || r.cost * idle >= COST_OF_IF))
            write_run_in_if(l, r);
        else
            write_slots(l, r.first, r.end);
        s = r.end;
    }
}

/* The arrays are written last, when the turn has read all that it needs. */
static void write_elements(loop_writer *l, uint32_t number)
{
    const ad_slot *slot = &l->plan->slots[number];
    const bool is_always_written = matters_in_every_turn(l, slot->elements);
    ad_ref opener = AD_REF_NONE;
    if (!is_always_written)
        opener =
            ad_note_added(l->w, ad_begin_if(l->builder, ad_emit_matters(l->series, slot->elements),
                                            (ad_carried){0}));
    const ad_ref index = write_index(l, slot->elements, 0);
    ad_emit_write(l->builder, AD_SET, l->arrays[slot->array], index, l->slots[number]);
    if (!is_always_written)
        ad_end_region(l->builder, opener, AD_REF_UNUSED, NULL);
}

static ad_ref write_array(loop_writer *l, size_t size, bool zeroed)
{
    return ad_note_added(l->w, ad_emit_array(l->builder, (uint32_t)size, AD_REF_UNUSED, zeroed));
}

/* Writes the arrays, and names all that the body takes from outside. */
static void write_prologue(loop_writer *l)
{
    const ad_loop_plan *plan = l->plan;
    for (size_t k = 0; k < plan->windows.count; k++) {
        const ad_window *window = &plan->windows.items[k];
        const ad_instr read_only = {.kind = window->kind,
                                    .size = window->end - window->first,
                                    .port = window->port,
                                    .column = window->first};
        l->windows[k] = window->kind == AD_STORE_ARRAY ? write_array(l, read_only.size, false)
                                                       : ad_emit(l->builder, read_only);
    }
    for (size_t k = 0; k < plan->arrays.count; k++)
        l->arrays[k] = write_array(l, plan->arrays.items[k].size, plan->arrays.items[k].is_zeroed);
    for (size_t k = 0; k < plan->fills.count; k++) {
        const ad_placed_value fill = plan->fills.items[k];
        const ad_ref value = ad_new_name(l->w, fill.value);
        ad_emit_write(l->builder, AD_SET, l->arrays[fill.array],
                      ad_emit_integer_constant(l->builder, fill.element), value);
    }
    for (size_t k = 0; k < plan->sources.count; k++)
        if (plan->sources.items[k].kind == AD_FROM_OUTSIDE)
            ad_name_single_value(l->w, plan->sources.items[k].index);
}

static void write_epilogue(loop_writer *l, const ad_ref *results, bool has_guard)
{
    const ad_loop_plan *plan = l->plan;
    for (size_t k = 0; k < plan->carried_exits.count; k++) {
        const ad_carried_exit exit = plan->carried_exits.items[k];
        l->w->names[exit.value] = results[exit.carry];
    }
    for (size_t k = 0; k < plan->array_exits.count; k++) {
        const ad_placed_value exit = plan->array_exits.items[k];
        l->w->names[exit.value] = AD_REF_NONE;
        l->w->arrays[exit.value] = l->arrays[exit.array];
        l->w->elements[exit.value] = exit.element;
    }
    if (has_guard)
        ad_emit(l->builder, (ad_instr){.kind = AD_GUARD, .args = {results[plan->carries.count]}});
    for (size_t k = 0; k < plan->windows.count; k++) {
        const ad_window *window = &plan->windows.items[k];
        if (window->kind == AD_STORE_ARRAY)
            ad_write_store_array(l->w, l->windows[k], window->port, window->first);
    }
}

static ad_ref begin_loop(loop_writer *l, ad_ref upper, uint32_t most_turns, ad_carried carried)
{
    const ad_loop_bounds bounds = {.upper = upper, .most_turns = most_turns};
    return ad_note_added(l->w, ad_begin_loop(l->builder, bounds, carried));
}

/* Begins the loop, or the two of a nest, which both carry all the values. */
static void begin_loops(loop_writer *l, ad_carried carried)
{
    const ad_rows rows = l->plan->rows;
    const uint32_t turns = rows.count ? rows.count : l->series.turns;
    l->series.counter = begin_loop(l, ad_emit_integer_constant(l->builder, turns), turns, carried);
    if (!rows.count)
        return;
    uint32_t longest = 0;
    for (uint32_t r = 0; r < rows.count; r++)
        longest = AD_MAX(longest, rows.starts[r + 1] - rows.starts[r]);
    l->series.rows = rows;
    l->series.row = l->series.counter;
    l->series.counter = begin_loop(l, ad_emit_row_length(l->series), longest, carried);
}

/* `next` and `types` have room for the carries. */
static void write_all(loop_writer *l, ad_ref *next, ad_value_type *types)
{
    const ad_loop_plan *plan = l->plan;
    const size_t count = plan->carries.count;
    l->builder->label = 0;
    write_prologue(l);
    bool has_guard = false;
    for (uint32_t s = 0; s < plan->alignment.slots; s++)
        has_guard |= model_of(l, s)->kind == AD_GUARD;
    for (size_t c = 0; c < count; c++) {
        const ad_carry *carry = &plan->carries.items[c];
        l->carries[c] = carry->values[0] == AD_ABSENT
                            ? AD_REF_ZERO
                            : ad_name_single_value(l->w, carry->values[0]);
        types[c] = carry->is_integer ? AD_I64 : AD_F64;
    }
    l->carries[count] = ad_emit_constant(l->builder, 1);
    l->builder->label = 0;
    begin_loops(l, (ad_carried){.values = l->carries, .count = count + has_guard, .types = types});
    l->holds = l->carries[count];
    write_body(l);
    l->builder->label = 0;
    for (size_t c = 0; c < count; c++)
        next[c] = write_source(l, plan->carries.items[c].next);
    next[count] = l->holds;
    for (uint32_t s = 0; s < plan->alignment.slots; s++)
        if (plan->slots[s].elements)
            write_elements(l, s);
    ad_end_region(l->builder, l->series.counter, AD_REF_UNUSED, next);
    if (plan->rows.count)
        ad_end_region(l->builder, l->series.row, AD_REF_UNUSED, next);
    write_epilogue(l, next, has_guard);
}

void ad_write_loop(ad_roll_writer *w, const ad_loop_plan *plan)
{
    AD_SCOPED ad_ref *slots = ad_array_new(plan->alignment.slots, sizeof *slots);
    AD_SCOPED ad_ref *arrays = ad_array_new(plan->arrays.count, sizeof *arrays);
    AD_SCOPED ad_ref *sources = ad_array_new(plan->sources.count, sizeof *sources);
    AD_SCOPED ad_ref *windows = ad_array_new(plan->windows.count, sizeof *windows);
    AD_SCOPED ad_ref *carries = ad_array_new(plan->carries.count + 1, sizeof *carries);
    AD_SCOPED ad_ref *next = ad_array_new(plan->carries.count + 1, sizeof *next);
    AD_SCOPED ad_value_type *types = ad_array_new(plan->carries.count + 1, sizeof *types);
    if (!slots || !arrays || !sources || !windows || !carries || !next || !types) {
        ad_builder_fail(w->builder, ad_fail_memory());
        return;
    }
    loop_writer l = {.w = w,
                     .builder = w->builder,
                     .plan = plan,
                     .series = {.builder = w->builder, .turns = plan->alignment.turns},
                     .slots = slots,
                     .arrays = arrays,
                     .sources = sources,
                     .windows = windows,
                     .carries = carries};
    write_all(&l, next, types);
}
