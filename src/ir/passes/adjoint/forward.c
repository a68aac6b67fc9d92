/* Copies the function's code, with the writes that keep what the storage plan asks for.
 *
 * A body may be copied several times, and each copy overwrites the names of its values. All but the
 * function's own run leave out stores, checks, and writes to arrays that they have no copy of. They
 * still copy every computation, and pruning drops those that no kept value needs. */
#include "ir/passes/adjoint/sweep.h"

#include "ir/passes/adjoint/undo.h"

ad_ref ad_declare_parts(ad_sweep *s, uint64_t count, uint64_t size, ad_ref needed)
{
    if (!size)
        return AD_REF_NONE;
    if (AD_MAX(count, 1) * size > INT32_MAX) {
        ad_builder_fail(s->builder,
                        ad_fail(AD_ERROR_LIMIT,
                                "the derivative of a loop could need more than 2^31 numbers for "
                                "one item; give the loop less state or smaller tables to write, or "
                                "lower its limit with ad_tape_set_max_turns"));
        return AD_REF_FAILED;
    }
    return ad_emit_array(s->builder, (uint32_t)(AD_MAX(count, 1) * size),
                         ad_emit_with_constant(s->builder, AD_INT_MUL, needed, size), false);
}

static bool is_integer(const ad_instr *instr)
{
    return instr->type == AD_I64 || instr->kind == AD_END;
}

static ad_ref converted(ad_builder *builder, ad_integer_op op, ad_ref value)
{
    return ad_emit_integer(builder, op, value, AD_REF_UNUSED);
}

/* An integer that takes two doubles is kept as the nearest double, and the difference from that. */
static void store_value(ad_sweep *s, ad_ref i, ad_place place)
{
    ad_builder *builder = s->builder;
    const ad_ref nearest = ad_emit_to_real(builder, s->names[i]);
    ad_emit_write(builder, AD_SET, place.array, place.index, nearest);
    if (ad_doubles_for(s->function, i) == 1)
        return;
    const ad_ref rest = ad_emit_integer(builder, AD_INT_SUB, s->names[i],
                                        converted(builder, AD_INT_FROM_REAL, nearest));
    ad_emit_write(builder, AD_SET, place.array, ad_place_at(builder, place, 1).index,
                  ad_emit_to_real(builder, rest));
}

ad_ref ad_load_value(ad_sweep *s, ad_ref i, ad_place place)
{
    ad_builder *builder = s->builder;
    const ad_ref first = ad_emit_get(builder, place.array, place.index);
    if (!is_integer(&s->code[i]))
        return first;
    const ad_ref nearest = converted(builder, AD_INT_FROM_REAL, first);
    if (ad_doubles_for(s->function, i) == 1)
        return nearest;
    const ad_ref rest = ad_emit_get(builder, place.array, ad_place_at(builder, place, 1).index);
    return ad_emit_integer(builder, AD_INT_ADD, nearest,
                           converted(builder, AD_INT_FROM_REAL, rest));
}

void ad_copy_elements(ad_builder *builder, ad_place from, ad_place to, ad_ref count, uint32_t most)
{
    const ad_ref k = ad_begin_loop(builder, (ad_loop_bounds){.upper = count, .most_turns = most},
                                   (ad_carried){0});
    const ad_ref element =
        ad_emit_get(builder, from.array, ad_place_of_part(builder, from, k, 1).index);
    ad_emit_write(builder, AD_SET, to.array, ad_place_of_part(builder, to, k, 1).index, element);
    ad_end_region(builder, k, AD_REF_UNUSED, NULL);
}

/* How many elements the item has of a local array of the function. */
static ad_ref length_of(const ad_sweep *s, const ad_instr *array)
{
    return array->args[0] != AD_REF_UNUSED ? s->names[array->args[0]]
                                           : ad_emit_integer_constant(s->builder, array->size);
}

ad_ref ad_copy_array(ad_sweep *s, ad_ref array, ad_place from)
{
    const ad_instr *instr = &s->code[array];
    const ad_ref copy = ad_emit_array(s->builder, instr->size, s->names[instr->args[0]], false);
    ad_copy_elements(s->builder, from, (ad_place){.array = copy}, length_of(s, instr), instr->size);
    return copy;
}

void ad_save_state(ad_sweep *s, const ad_saved_state *state, ad_place place)
{
    for (size_t k = 0; k < state->parts.count; k++) {
        const ad_ref part = state->parts.items[k];
        const ad_instr *instr = &s->code[part];
        if (instr->kind == AD_ARRAY)
            ad_copy_elements(s->builder, (ad_place){.array = s->names[part]}, place,
                             length_of(s, instr), instr->size);
        else
            store_value(s, part, place);
        place = ad_place_at(s->builder, place, ad_doubles_for(s->function, part));
    }
}

void ad_begin_run(ad_sweep *s, const ad_saved_state *state, ad_place place)
{
    s->run = ++s->runs_begun;
    for (size_t k = 0; k < state->parts.count; k++) {
        const ad_ref part = state->parts.items[k];
        if (s->code[part].kind == AD_ARRAY) {
            s->names[part] = ad_copy_array(s, part, place);
            s->states[part].run = s->run;
        } else {
            s->names[part] = ad_load_value(s, part, place);
        }
        place = ad_place_at(s->builder, place, ad_doubles_for(s->function, part));
    }
}

/* If the function is itself a derivative, its reverse sweep becomes part of the forward code. */
static void copy_instruction(ad_sweep *s, ad_ref i)
{
    ad_instr instr = s->code[i];
    if (instr.kind == AD_BEGIN_REVERSE || (s->run && ad_has_effect(&instr)))
        return;
    if (ad_instr_has(&instr, AD_WRITES_ARRAY) && s->states[instr.args[AD_THE_ARRAY]].run != s->run)
        return;
    if (instr.kind == AD_ARRAY) {
        s->states[i].run = s->run;
        instr.zeroed |= s->plan->values[i].is_saved; /* saving it reads every element */
    }
    s->names[i] = ad_emit_copy(s->builder, &instr, s->names);
}

/* Writes the kept values among those from `first` up to `end` to their frame. */
static void keep_values(ad_sweep *s, ad_ref first, ad_ref end, ad_place frame)
{
    for (ad_ref i = first; i < end && frame.array != AD_REF_NONE; i++)
        if (s->plan->values[i].is_kept)
            store_value(s, i, ad_place_at(s->builder, frame, s->plan->values[i].offset));
}

void ad_name_outcome(ad_sweep *s, ad_ref outcome)
{
    s->names[outcome] = s->names[s->code[outcome].args[AD_LINK]];
}

/* Names all outcomes of a region, and returns the position after them. */
static ad_ref name_outcomes(ad_sweep *s, ad_ref opener)
{
    const ad_ref after = ad_after_outcomes(s->function, s->regions->end[opener]);
    for (ad_ref i = s->regions->end[opener]; i < after; i++)
        ad_name_outcome(s, i);
    return after;
}

/* Copies a region within a turn, and returns the position after its outcomes. */
static ad_ref copy_inner_region(ad_sweep *s, ad_ref opener, ad_place frame)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, opener);
    const ad_place own = ad_place_at(s->builder, frame, region->offset);
    if (frame.array != AD_REF_NONE)
        ad_save_state(s, &region->snapshot, own);
    ad_copy_region(s, opener, region->storage == AD_IN_OUTER_FRAME ? own : (ad_place){0},
                   UINT32_MAX);
    const ad_ref after = name_outcomes(s, opener);
    keep_values(s, s->regions->end[opener], after, frame);
    return after;
}

static void copy_write(ad_sweep *s, ad_ref write, ad_place frame)
{
    if (frame.array != AD_REF_NONE && s->plan->values[write].is_kept)
        ad_log_write(s, write, ad_place_at(s->builder, frame, s->plan->values[write].offset));
    copy_instruction(s, write);
}

/* Copies an instruction, and returns the position after it. A call takes its results with it, since
 * nothing may come between them. */
static ad_ref copy_values(ad_sweep *s, ad_ref first, ad_place frame)
{
    ad_ref i = first;
    do
        copy_instruction(s, i++);
    while (s->code[i].kind == AD_CALL_RESULT);
    keep_values(s, first, i, frame);
    return i;
}

ad_ref ad_copy_turn(ad_sweep *s, ad_ref opener, ad_place frame)
{
    const ad_ref carries = (ad_ref)ad_region_carries(s->function, opener);
    const ad_ref body = opener + 1 + carries, nexts = s->regions->end[opener] - carries;
    keep_values(s, opener + 1, body, frame);
    for (ad_ref i = body; i < nexts;) {
        if (ad_instr_has(&s->code[i], AD_OPENS_REGION))
            i = copy_inner_region(s, i, frame);
        else if (ad_instr_has(&s->code[i], AD_WRITES_ARRAY))
            copy_write(s, i++, frame);
        else
            i = copy_values(s, i, frame);
    }
    const ad_ref stop = s->names[s->code[nexts + carries].args[AD_VALUE]];
    for (ad_ref c = 0; c < carries; c++)
        s->names[nexts + c] = s->names[s->code[nexts + c].args[AD_VALUE]];
    for (ad_ref c = 0; c < carries; c++)
        s->names[opener + 1 + c] = s->names[nexts + c];
    return stop;
}

void ad_name_first_state(ad_sweep *s, ad_ref opener)
{
    for (ad_ref i = opener + 1; s->code[i].kind == AD_CARRY; i++)
        s->names[i] = s->names[s->code[i].args[AD_VALUE]];
}

void ad_carry_state(ad_sweep *s, ad_ref opener, ad_ref new_opener)
{
    for (ad_ref i = opener + 1; s->code[i].kind == AD_CARRY; i++)
        s->names[i] = ad_emit(s->builder, (ad_instr){.kind = AD_CARRY,
                                                     .type = s->code[i].type,
                                                     .args = {s->names[i], new_opener}});
}

void ad_copy_region(ad_sweep *s, ad_ref opener, ad_place frames, uint32_t last_frame)
{
    ad_builder *builder = s->builder;
    const ad_instr *instr = &s->code[opener];
    const ad_ref copy = ad_emit_copy(builder, instr, s->names);
    s->names[opener] = copy;
    ad_name_first_state(s, opener);
    ad_carry_state(s, opener, copy);
    if (instr->kind == AD_LOOP && frames.array != AD_REF_NONE) {
        ad_ref turn =
            ad_emit_integer(builder, AD_INT_SUB, copy, s->names[instr->args[AD_LOWER_BOUND]]);
        if (last_frame < instr->size)
            turn = ad_emit_with_constant(builder, AD_INT_MIN, turn, last_frame);
        frames = ad_place_of_part(builder, frames, turn, ad_plan_of_region(s->plan, opener)->frame);
    }
    const ad_ref stop = ad_copy_turn(s, opener, frames);
    ad_end_region(builder, copy, stop, &s->names[opener + 1]);
    if (instr->kind == AD_LOOP && !instr->descending)
        s->names[opener] = ad_emit_final_counter(builder, copy);
}

void ad_copy_nest(ad_sweep *s, ad_ref opener)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, opener);
    ad_region_run *run = ad_run_of(s, opener);
    if (region->storage == AD_WHOLE_STACK)
        run->stack =
            ad_declare_parts(s, ad_most_turns(&s->code[opener]), region->frame, AD_REF_UNUSED);
    if (region->storage == AD_CHECKPOINTED)
        ad_copy_checkpointed(s, opener);
    else
        ad_copy_region(s, opener, (ad_place){.array = run->stack}, UINT32_MAX);
    ad_copy_logged_arrays(s, opener);
}

void ad_copy_function(ad_sweep *s)
{
    for (ad_ref i = 1; i < s->function->code.count;) {
        if (ad_instr_has(&s->code[i], AD_OPENS_REGION)) {
            ad_copy_nest(s, i);
            i = name_outcomes(s, i);
        } else {
            copy_instruction(s, i++);
        }
    }
}
