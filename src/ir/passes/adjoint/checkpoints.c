/* Checkpointing, for a loop whose frames do not fit the budget.
 *
 * The turns are cut into *blocks* of a constant length, so that SIMD lanes stay in step. The stack
 * holds one block, and a *checkpoint* holds the state at the start of one. The reverse is:
 *
 *     for each block, from last to first
 *         unless the stack holds it, as it does the last
 *             run it again from its checkpoint
 *         reverse its turns
 *
 * For a constant count n, the length is about sqrt(n). Otherwise it is what the budget allows, and
 * past some number of blocks they form *groups* of about the square root of their number. The first
 * block of each group has a checkpoint, and the others share theirs with other groups. The reverse
 * runs a whole group again when it gets to its last block. That takes one more forward pass, but no
 * more code, and memory still grows as sqrt(n).
 *
 * A while loop cannot size its checkpoints until it has ended, so it saves only its first state. If
 * it took just one block, the stack is all that it needs. If not, the reverse of the last block
 * begins by running all the blocks again. */
#include "ir/passes/adjoint/sweep.h"

#include <math.h>

static bool may_stop(const ad_sweep *s, ad_ref loop)
{
    return ad_may_stop_early(s->function, s->regions, loop);
}

static uint32_t most_blocks(const ad_sweep *s, ad_ref loop)
{
    return (s->code[loop].size - 1) / ad_plan_of_region(s->plan, loop)->block + 1;
}

static ad_ref lower_bound(const ad_sweep *s, ad_ref loop)
{
    return s->names[s->code[loop].args[AD_LOWER_BOUND]];
}

/* The operand `needed` of an array, which is left out where the number is known. */
static ad_ref unless_constant(const ad_sweep *s, ad_ref count)
{
    return ad_is_constant(ad_builder_at(s->builder, count)) ? AD_REF_UNUSED : count;
}

/* Counts the turns and the blocks of a loop whose counter ends at `upper`. */
static void count_blocks(ad_sweep *s, ad_ref loop, ad_ref upper)
{
    ad_builder *builder = s->builder;
    const uint32_t length = ad_plan_of_region(s->plan, loop)->block;
    ad_region_run *run = ad_run_of(s, loop);
    const ad_ref difference = ad_emit_integer(builder, AD_INT_SUB, upper, lower_bound(s, loop));
    run->turns = ad_emit_with_constant(builder, AD_INT_MIN,
                                       ad_emit_with_constant(builder, AD_INT_MAX, difference, 0),
                                       s->code[loop].size);
    run->blocks = ad_emit_with_constant(
        builder, AD_INT_DIV, ad_emit_with_constant(builder, AD_INT_ADD, run->turns, length - 1),
        length);
}

static ad_ref has_several_blocks(const ad_sweep *s, ad_ref loop)
{
    return ad_emit_integer(s->builder, AD_INT_LT, ad_emit_integer_constant(s->builder, 1),
                           ad_run_of(s, loop)->blocks);
}

/* Chooses the size of a group, and declares the checkpoints. */
static void declare_checkpoints(ad_sweep *s, ad_ref loop)
{
    ad_builder *builder = s->builder;
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    ad_region_run *run = ad_run_of(s, loop);
    uint64_t most = most_blocks(s, loop);
    ad_ref needed = run->blocks;
    if (region->least_group) {
        const ad_ref root = ad_emit_to_integer(
            builder, ad_emit_unary(builder, AD_OP_SQRT, ad_emit_to_real(builder, run->blocks)));
        run->group = ad_emit_with_constant(builder, AD_INT_MAX,
                                           ad_emit_with_constant(builder, AD_INT_ADD, root, 1),
                                           region->least_group);
        /* The first group's checkpoints come first, and each later group adds one. */
        const ad_ref last = ad_emit_with_constant(builder, AD_INT_SUB, run->blocks, 1);
        needed = ad_emit_integer(
            builder, AD_INT_MIN, run->blocks,
            ad_emit_integer(builder, AD_INT_ADD, run->group,
                            ad_emit_integer(builder, AD_INT_DIV, last, run->group)));
        const uint64_t most_root = (uint64_t)sqrt((double)most) + 1;
        most = AD_MAX(most_root, region->least_group) + most_root;
    }
    if (may_stop(s, loop))
        needed = ad_emit_integer_op(builder, AD_INT_SELECT, has_several_blocks(s, loop), needed,
                                    AD_REF_ZERO);
    run->checkpoints =
        ad_declare_parts(s, most, region->checkpoint.doubles, unless_constant(s, needed));
}

static ad_place checkpoint_of(const ad_sweep *s, ad_ref loop, ad_ref block)
{
    ad_builder *builder = s->builder;
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    const ad_region_run *run = ad_run_of(s, loop);
    ad_ref number = block;
    if (region->least_group) {
        /* The first blocks of the groups take the numbers 0, group, group + 1 and so on. */
        const ad_ref within = ad_emit_integer(builder, AD_INT_MOD, block, run->group);
        const ad_ref later = ad_emit_integer(
            builder, AD_INT_ADD, ad_emit_with_constant(builder, AD_INT_SUB, run->group, 1),
            ad_emit_integer(builder, AD_INT_DIV, block, run->group));
        number = ad_emit_integer_op(builder, AD_INT_SELECT,
                                    ad_emit_with_constant(builder, AD_INT_EQ, within, 0),
                                    ad_emit_integer(builder, AD_INT_MIN, block, later), within);
    }
    return ad_place_of_part(builder, (ad_place){.array = run->checkpoints}, number,
                            region->checkpoint.doubles);
}

static ad_ref turns_before(const ad_sweep *s, ad_ref loop, ad_ref block)
{
    return ad_emit_with_constant(s->builder, AD_INT_MUL, block,
                                 ad_plan_of_region(s->plan, loop)->block);
}

static ad_loop_bounds turns_of_block(const ad_sweep *s, ad_ref loop, ad_ref block)
{
    const uint32_t length = ad_plan_of_region(s->plan, loop)->block;
    const ad_ref left = ad_emit_integer(s->builder, AD_INT_SUB, ad_run_of(s, loop)->turns,
                                        turns_before(s, loop, block));
    return (ad_loop_bounds){.upper = ad_emit_with_constant(s->builder, AD_INT_MIN, left, length),
                            .most_turns = length};
}

ad_ref ad_counter_in_block(ad_sweep *s, ad_ref loop, ad_ref block, ad_ref turn)
{
    ad_builder *builder = s->builder;
    const ad_ref taken = ad_emit_integer(builder, AD_INT_ADD, turns_before(s, loop, block), turn);
    if (!s->code[loop].descending)
        return ad_emit_integer(builder, AD_INT_ADD, lower_bound(s, loop), taken);
    const ad_ref upper = s->names[s->code[loop].args[AD_UPPER_BOUND]];
    return ad_emit_integer(builder, AD_INT_SUB,
                           ad_emit_with_constant(builder, AD_INT_SUB, upper, 1), taken);
}

/* Takes the turns of one block from the current state, and keeps their frames. */
static void run_block(ad_sweep *s, ad_ref loop, ad_ref block)
{
    ad_builder *builder = s->builder;
    const ad_ref turn = ad_begin_loop(builder, turns_of_block(s, loop, block), (ad_carried){0});
    ad_carry_state(s, loop, turn);
    s->names[loop] = ad_counter_in_block(s, loop, block, turn);
    ad_copy_turn(s, loop,
                 ad_place_of_part(builder, (ad_place){.array = ad_run_of(s, loop)->stack}, turn,
                                  ad_plan_of_region(s->plan, loop)->frame));
    ad_end_region(builder, turn, AD_REF_UNUSED, &s->names[loop + 1]);
}

/* Does so for the blocks from `first` up to `end`, and saves their checkpoints. */
static void run_blocks(ad_sweep *s, ad_ref loop, ad_ref first, ad_ref end)
{
    const ad_ref block = ad_begin_loop(
        s->builder,
        (ad_loop_bounds){.lower = first, .upper = end, .most_turns = most_blocks(s, loop)},
        (ad_carried){0});
    ad_carry_state(s, loop, block);
    ad_save_state(s, &ad_plan_of_region(s->plan, loop)->checkpoint, checkpoint_of(s, loop, block));
    run_block(s, loop, block);
    ad_end_region(s->builder, block, AD_REF_UNUSED, &s->names[loop + 1]);
}

void ad_copy_checkpointed(ad_sweep *s, ad_ref loop)
{
    ad_builder *builder = s->builder;
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    ad_region_run *run = ad_run_of(s, loop);
    ad_name_first_state(s, loop);
    if (may_stop(s, loop)) {
        run->first_state =
            ad_emit_array(builder, (uint32_t)region->checkpoint.doubles, AD_REF_UNUSED, true);
        ad_save_state(s, &region->checkpoint, (ad_place){.array = run->first_state});
        run->stack = ad_declare_parts(s, region->block, region->frame, AD_REF_UNUSED);
        ad_copy_region(s, loop, (ad_place){.array = run->stack}, region->block - 1);
        count_blocks(s, loop, s->names[loop]);
        return;
    }
    count_blocks(s, loop, s->names[s->code[loop].args[AD_UPPER_BOUND]]);
    const ad_ref frames = ad_emit_with_constant(builder, AD_INT_MIN, run->turns, region->block);
    run->stack = ad_declare_parts(s, region->block, region->frame, unless_constant(s, frames));
    declare_checkpoints(s, loop);
    run_blocks(s, loop, AD_REF_ZERO, run->blocks);
    s->names[loop] = ad_emit_integer(builder, AD_INT_ADD, lower_bound(s, loop), run->turns);
}

ad_loop_bounds ad_prepare_blocks(ad_sweep *s, ad_ref loop)
{
    ad_builder *builder = s->builder;
    const ad_region_run *run = ad_run_of(s, loop);
    if (may_stop(s, loop)) {
        const uint32_t size = (uint32_t)ad_plan_of_region(s->plan, loop)->checkpoint.doubles;
        declare_checkpoints(s, loop);
        const ad_ref branch = ad_begin_if(builder, has_several_blocks(s, loop), (ad_carried){0});
        ad_copy_elements(builder, (ad_place){.array = run->first_state},
                         (ad_place){.array = run->checkpoints},
                         ad_emit_integer_constant(builder, size), size);
        ad_end_region(builder, branch, AD_REF_UNUSED, NULL);
    }
    return (ad_loop_bounds){
        .upper = run->blocks, .most_turns = most_blocks(s, loop), .descending = true};
}

/* The latest block, up to this one, whose checkpoint is valid. `end` is the block after it. */
static ad_ref block_to_resume(const ad_sweep *s, ad_ref loop, ad_ref block, ad_ref end,
                              ad_ref is_last)
{
    ad_builder *builder = s->builder;
    const ad_ref group = ad_run_of(s, loop)->group;
    if (ad_plan_of_region(s->plan, loop)->least_group) {
        const ad_ref ends_group = ad_emit_with_constant(
            builder, AD_INT_EQ, ad_emit_integer(builder, AD_INT_MOD, end, group), 0);
        block = ad_emit_integer_op(builder, AD_INT_SELECT, ends_group,
                                   ad_emit_integer(builder, AD_INT_SUB, end, group), block);
    }
    return may_stop(s, loop)
               ? ad_emit_integer_op(builder, AD_INT_SELECT, is_last, AD_REF_ZERO, block)
               : block;
}

ad_loop_bounds ad_restore_block(ad_sweep *s, ad_ref loop, ad_ref block)
{
    ad_builder *builder = s->builder;
    const ad_ref end = ad_emit_with_constant(builder, AD_INT_ADD, block, 1);
    const ad_ref is_last = ad_emit_integer(builder, AD_INT_EQ, end, ad_run_of(s, loop)->blocks);
    const ad_ref is_missing = may_stop(s, loop) ? has_several_blocks(s, loop)
                                                : ad_emit_unary(builder, AD_OP_NOT, is_last);
    const ad_ref branch = ad_begin_if(builder, is_missing, (ad_carried){0});
    const ad_ref first = block_to_resume(s, loop, block, end, is_last);
    for (ad_ref i = loop + 1; s->code[i].kind == AD_CARRY; i++)
        s->names[i] = ad_stand_in(s);
    ad_begin_run(s, &ad_plan_of_region(s->plan, loop)->checkpoint, checkpoint_of(s, loop, first));
    if (first == block)
        run_block(s, loop, block);
    else
        run_blocks(s, loop, first, end);
    ad_end_region(builder, branch, AD_REF_UNUSED, NULL);
    ad_loop_bounds turns = turns_of_block(s, loop, block);
    turns.descending = true;
    return turns;
}
