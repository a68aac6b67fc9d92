/* The reverse sweep through a run of instructions, and through regions.
 *
 * The reverse of a loop is a loop that runs the other way, and that of an if is an if on the same
 * condition. It carries the adjoints of the carries, and also those of the outer values that the
 * body uses, so that nothing but arrays is added to in memory:
 *
 *     loop 0, n                      loop 0, n, descending
 *       p = carry 1                    p' = carry y'
 *       q = mul p, x          ->       x' = carry 0
 *       next q                         p = get stack[i]
 *     y = result of p                  next p' x, of p'
 *                                      next x' + p' p, of x'
 *
 * An adjoint that lies behind a singularity is carried with its influence condition. That starts
 * false for an outer value, so a turn that is not taken contributes exactly 0. */
#include "ir/passes/adjoint/sweep.h"

#include "ir/passes/adjoint/undo.h"

/* The values of the function whose adjoints the reverse of a region carries. */
typedef struct carried_adjoints {
    AD_VECTOR(ad_ref) values;
    ad_ref *state; /* room for the term and the influence of each */
} carried_adjoints;

static void free_carried(carried_adjoints *carried)
{
    free(carried->values.items);
    free(carried->state);
}

/* Lists a value unless it is on the list. An array's adjoint is declared instead. */
static void list_value(ad_sweep *s, ad_ref value, carried_adjoints *carried)
{
    if (!s->activity->useful[value] || s->states[value].listed_in == s->lists)
        return;
    s->states[value].listed_in = s->lists;
    if (ad_instr_has(&s->code[value], AD_IS_ARRAY))
        ad_declare_adjoint(s, value);
    else if (!ad_vector_push(&carried->values, value))
        ad_builder_fail(s->builder, ad_fail_memory());
}

static void list_carried(ad_sweep *s, ad_ref opener, carried_adjoints *carried)
{
    s->lists++;
    ad_ref i = opener + 1;
    for (; s->code[i].kind == AD_CARRY; i++)
        list_value(s, i, carried);
    for (; i < s->regions->end[opener]; i++) {
        const ad_instr *instr = &s->code[i];
        for (int k = 0; s->activity->useful[i] && k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr->args[k];
            const bool is_array = ad_instr_has(&s->code[operand], AD_IS_ARRAY);
            if ((operand < opener || s->code[operand].kind == AD_COLUMNS) &&
                (is_array || ad_passes_adjoint(instr, k)))
                list_value(s, operand, carried);
        }
    }
}

/* Turns the current adjoints into values that a region can carry. */
static ad_carried pack(ad_sweep *s, const carried_adjoints *carried)
{
    size_t count = 0;
    for (size_t k = 0; k < carried->values.count; k++) {
        const ad_ref value = carried->values.items[k];
        const ad_contribution adjoint = s->adjoints[value];
        carried->state[count++] = ad_term_value(s->builder, adjoint.term);
        if (s->activity->singularities[value])
            carried->state[count++] = ad_term_is_zero(adjoint.term)
                                          ? AD_REF_ZERO
                                          : ad_influence_value(&s->influences, adjoint.influence);
    }
    return (ad_carried){.values = carried->state, .count = count};
}

/* Makes the carries or results that have replaced those values the current adjoints. */
static void unpack(ad_sweep *s, const carried_adjoints *carried)
{
    const ad_ref *state = carried->state;
    for (size_t k = 0; k < carried->values.count; k++) {
        const ad_ref value = carried->values.items[k], term = *state++;
        s->adjoints[value] = s->activity->singularities[value]
                                 ? ad_contribution_of(s, term, *state++)
                                 : (ad_contribution){.term.ref = term};
    }
}

static ad_ref begin_loop(ad_sweep *s, ad_loop_bounds bounds, const carried_adjoints *carried)
{
    s->builder->derivative_only = true;
    const ad_ref loop = ad_begin_loop(s->builder, bounds, pack(s, carried));
    unpack(s, carried);
    return loop;
}

static void end_region(ad_sweep *s, ad_ref new_opener, const carried_adjoints *carried)
{
    ad_end_region(s->builder, new_opener, AD_REF_UNUSED, pack(s, carried).values);
    unpack(s, carried);
}

/* Reverses one turn. The adjoints of the carries are those of the state after the turn on entry,
 * and those of the state before it on return. */
static void reverse_turn(ad_sweep *s, ad_ref opener, ad_ref counter, ad_place frame)
{
    const ad_ref carries = (ad_ref)ad_region_carries(s->function, opener);
    const ad_ref end = s->regions->end[opener];
    const ad_place outer_frame = s->frame;
    s->frame = frame;
    s->names[opener] = counter;
    s->states[opener].is_forgotten = false;
    for (ad_ref i = opener + 1; i < end; i++)
        s->states[i].is_forgotten = true;
    for (ad_ref c = 0; c < carries; c++) {
        s->adjoints[end - carries + c] = s->adjoints[opener + 1 + c];
        s->adjoints[opener + 1 + c] = (ad_contribution){0};
    }
    s->builder->derivative_only = true;
    ad_undo_writes(s, opener, true);
    ad_reverse_code(s, opener + 1 + carries, end);
    ad_undo_writes(s, opener, false);
    s->frame = outer_frame;
}

/* Runs a turn that needs nothing of earlier ones again, and returns its frame. */
static ad_place repeat_turn(ad_sweep *s, ad_ref loop, ad_ref counter)
{
    const ad_place frame = {
        .array = ad_declare_parts(s, 1, ad_plan_of_region(s->plan, loop)->frame, AD_REF_UNUSED)};
    s->names[loop] = counter;
    for (ad_ref i = loop + 1; s->code[i].kind == AD_CARRY; i++)
        s->names[i] = ad_stand_in(s);
    ad_begin_run(s, &(ad_saved_state){0}, frame);
    ad_copy_turn(s, loop, frame);
    return frame;
}

static void reverse_loop(ad_sweep *s, ad_ref loop, ad_place frames, const carried_adjoints *carried)
{
    const ad_instr *instr = &s->code[loop];
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    const ad_ref upper = ad_may_stop_early(s->function, s->regions, loop)
                             ? s->regions->end[loop]
                             : instr->args[AD_UPPER_BOUND];
    const ad_loop_bounds bounds = {.lower = s->names[instr->args[AD_LOWER_BOUND]],
                                   .upper = ad_recall(s, upper),
                                   .most_turns = instr->size,
                                   .descending = !instr->descending};
    const ad_ref counter = begin_loop(s, bounds, carried);
    const ad_ref turn = ad_emit_integer(s->builder, AD_INT_SUB, counter, bounds.lower);
    reverse_turn(s, loop, counter,
                 region->storage == AD_ONE_TURN
                     ? repeat_turn(s, loop, counter)
                     : ad_place_of_part(s->builder, frames, turn, region->frame));
    end_region(s, counter, carried);
}

static void reverse_blocks(ad_sweep *s, ad_ref loop, ad_place frames,
                           const carried_adjoints *carried)
{
    const ad_ref block = begin_loop(s, ad_prepare_blocks(s, loop), carried);
    const ad_ref turn = begin_loop(s, ad_restore_block(s, loop, block), carried);
    reverse_turn(
        s, loop, ad_counter_in_block(s, loop, block, turn),
        ad_place_of_part(s->builder, frames, turn, ad_plan_of_region(s->plan, loop)->frame));
    end_region(s, turn, carried);
    end_region(s, block, carried);
}

static void reverse_if(ad_sweep *s, ad_ref opener, ad_place frame, const carried_adjoints *carried)
{
    const ad_ref branch =
        ad_begin_if(s->builder, s->names[s->code[opener].args[AD_VALUE]], pack(s, carried));
    unpack(s, carried);
    reverse_turn(s, opener, AD_REF_NONE, frame);
    end_region(s, branch, carried);
}

/* Gives the first of the region's frames, and for an inner nest runs it again to fill them. */
static ad_place find_frames(ad_sweep *s, ad_ref opener)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, opener);
    if (region->storage == AD_IN_OUTER_FRAME)
        return ad_place_at(s->builder, s->frame, region->offset);
    if (s->regions->owner[opener] != AD_REF_NONE)
        ad_run_again(s, opener);
    return (ad_place){.array = ad_run_of(s, opener)->stack};
}

static bool has_useful_code(const ad_sweep *s, ad_ref opener)
{
    for (ad_ref i = opener + 1; i < s->regions->end[opener]; i++)
        if (s->activity->useful[i])
            return true;
    return false;
}

static void reverse_region(ad_sweep *s, ad_ref opener)
{
    if (!has_useful_code(s, opener))
        return;
    ad_recall_inputs(s, opener);
    __attribute__((cleanup(free_carried))) carried_adjoints carried = {0};
    list_carried(s, opener, &carried);
    carried.state = ad_array_new(2 * carried.values.count, sizeof *carried.state);
    if (!carried.state) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return;
    }
    const ad_place frames = find_frames(s, opener);
    if (s->code[opener].kind == AD_IF)
        reverse_if(s, opener, frames, &carried);
    else if (ad_plan_of_region(s->plan, opener)->storage == AD_CHECKPOINTED)
        reverse_blocks(s, opener, frames, &carried);
    else
        reverse_loop(s, opener, frames, &carried);
    for (ad_ref i = opener + 1; s->code[i].kind == AD_CARRY; i++)
        ad_add_adjoint(s, s->code[i].args[AD_VALUE], s->adjoints[i]);
}

static void reverse_instruction(ad_sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->code[i];
    switch (instr->kind) {
    case AD_APPLY:
        ad_reverse_operation(s, i);
        break;
    case AD_CALL:
    case AD_CALL_PULLBACK:
        ad_reverse_call(s, i);
        break;
    case AD_LOAD:
        ad_reverse_load(s, i);
        break;
    case AD_STORE:
        ad_reverse_store(s, i);
        break;
    case AD_STORE_ARRAY:
        ad_reverse_store_array(s, i);
        break;
    case AD_GET:
    case AD_SET:
    case AD_ADD_TO:
        ad_reverse_access(s, i);
        break;
    case AD_NEXT:
        ad_add_adjoint(s, instr->args[AD_VALUE], s->adjoints[i]);
        break;
    case AD_RESULT:
        ad_add_adjoint(s, instr->args[AD_LINK], s->adjoints[i]);
        break;
    default:
        break;
    }
}

/* A value comes before all its users, so its adjoint is complete when the sweep gets to it. */
void ad_reverse_code(ad_sweep *s, ad_ref first, ad_ref end)
{
    for (ad_ref i = end; i-- > first && s->builder->status == AD_OK;) {
        s->builder->label = s->code[i].label;
        if (s->code[i].kind == AD_END) {
            i = s->code[i].args[AD_LINK];
            reverse_region(s, i);
        } else if (s->activity->active[i]) {
            reverse_instruction(s, i);
        }
    }
}
