/* Provides the reverse of a turn with the forward values that it reads.
 *
 * The values outside all regions keep their names. Those of a turn are *forgotten* where its
 * reverse begins, and each is *recalled* just before its first use: loaded from the turn's frame
 * if it was kept, and otherwise computed again, after its operands. An outcome of an inner region
 * is computed by running that region again. Recalled code keeps its flags, so it has the bits of
 * the original, and takes the same branches. */
#include "ir/passes/adjoint/sweep.h"

ad_ref ad_stand_in(ad_sweep *s)
{
    return ad_emit_get(s->builder, s->unavailable, AD_REF_ZERO);
}

/* Puts a forgotten value on the list of those to recall. */
static void request(ad_sweep *s, ad_ref i)
{
    if (!s->states[i].is_forgotten)
        return;
    s->states[i].is_forgotten = false;
    if (!ad_vector_push(&s->to_recall, i))
        ad_builder_fail(s->builder, ad_fail_memory());
}

static void request_inputs(ad_sweep *s, ad_ref opener)
{
    for (ad_ref i = opener; i <= s->regions->end[opener]; i++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            if (s->code[i].args[k] < opener)
                request(s, s->code[i].args[k]);
}

static bool is_computed_again(const ad_sweep *s, ad_ref i)
{
    const ad_value_plan plan = s->plan->values[i];
    return plan.is_wanted && !plan.is_kept;
}

/* Requests what is needed to recall value i. A local array is never recalled, but its copies and
 * its adjoint need its length. */
static void request_needs(ad_sweep *s, ad_ref i)
{
    const ad_ref region = ad_region_of_outcome(s->code, i);
    if (!is_computed_again(s, i) && s->code[i].kind != AD_ARRAY)
        return;
    if (region != AD_REF_NONE) {
        request_inputs(s, region);
        return;
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        request(s, s->code[i].args[k]);
}

void ad_run_again(ad_sweep *s, ad_ref opener)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, opener);
    const ad_ref *arrays = region->snapshot.parts.items;
    ad_region_run *run = ad_run_of(s, opener);
    if (run->has_run_again) {
        for (size_t k = 0; k < run->copies.count; k++)
            s->names[arrays[k]] = run->copies.items[k];
        return;
    }
    run->has_run_again = true;
    ad_begin_run(s, &region->snapshot, ad_place_at(s->builder, s->frame, region->offset));
    for (size_t k = 0; k < region->snapshot.parts.count; k++)
        if (!ad_vector_push(&run->copies, s->names[arrays[k]]))
            ad_builder_fail(s->builder, ad_fail_memory());
    if (region->storage == AD_IN_OUTER_FRAME)
        ad_copy_region(s, opener, (ad_place){0}, UINT32_MAX);
    else
        ad_copy_nest(s, opener);
    const ad_ref end = s->regions->end[opener], after = ad_after_outcomes(s->function, end);
    for (ad_ref i = end; i < after; i++) {
        if (is_computed_again(s, i)) {
            ad_name_outcome(s, i);
            s->states[i].is_forgotten = false;
        }
    }
}

/* A call is followed by all its results, of which those that were kept keep their names. */
static void call_again(ad_sweep *s, ad_ref call)
{
    s->names[call] = ad_emit_copy(s->builder, &s->code[call], s->names);
    for (ad_ref i = call + 1; s->code[i].kind == AD_CALL_RESULT; i++) {
        const ad_ref result = ad_emit_copy(s->builder, &s->code[i], s->names);
        if (is_computed_again(s, i)) {
            s->names[i] = result;
            s->states[i].is_forgotten = false;
        }
    }
}

/* Recalls a value whose needs have been recalled. */
static void recall_value(ad_sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->code[i];
    const ad_value_plan plan = s->plan->values[i];
    const ad_ref region = ad_region_of_outcome(s->code, i);
    if (instr->kind == AD_ARRAY)
        return;
    if (plan.is_kept)
        s->names[i] = ad_load_value(s, i, ad_place_at(s->builder, s->frame, plan.offset));
    else if (!plan.is_wanted && !ad_is_constant(instr))
        s->names[i] = s->states[i].stand_in = ad_stand_in(s);
    else if (region != AD_REF_NONE)
        ad_run_again(s, region);
    else if (instr->kind == AD_CARRY)
        s->names[i] = s->names[instr->args[AD_VALUE]]; /* of an if, since a loop's is kept */
    else if (ad_instr_has(instr, AD_CALLS))
        call_again(s, i);
    else if (instr->kind != AD_CALL_RESULT)
        s->names[i] = ad_emit_copy(s->builder, instr, s->names);
}

static int by_position(const void *a, const void *b)
{
    const ad_ref i = *(const ad_ref *)a, j = *(const ad_ref *)b;
    return (i > j) - (i < j);
}

/* Adds the needs of the requested values to the list, and puts it in the order of the function. A
 * chain of needs can be as long as the body, so this does not recurse. */
static void complete_list(ad_sweep *s)
{
    for (size_t k = 0; k < s->to_recall.count; k++)
        request_needs(s, s->to_recall.items[k]);
    if (s->to_recall.count)
        qsort(s->to_recall.items, s->to_recall.count, sizeof *s->to_recall.items, by_position);
}

/* Recalls the values on the list, and empties it. */
static void recall_list(ad_sweep *s, bool forget_again)
{
    const uint32_t label = s->builder->label;
    for (size_t k = 0; k < s->to_recall.count; k++) {
        recall_value(s, s->to_recall.items[k]);
        s->states[s->to_recall.items[k]].is_forgotten = forget_again;
    }
    s->to_recall.count = 0;
    s->builder->label = label;
    s->builder->derivative_only = true;
}

ad_ref ad_recall(ad_sweep *s, ad_ref i)
{
    if (s->states) {
        request(s, i);
        complete_list(s);
        recall_list(s, false);
    }
    return s->names[i];
}

void ad_recall_inputs(ad_sweep *s, ad_ref opener)
{
    request_inputs(s, opener);
    complete_list(s);
    recall_list(s, false);
}

ad_ref ad_begin_if_recalling(ad_sweep *s, ad_ref condition, ad_carried carried, ad_ref i)
{
    request(s, i);
    complete_list(s);
    /* A region or a call is run again only once, so what comes of it must outlive the if. */
    for (size_t k = 0; k < s->to_recall.count; k++) {
        const ad_ref listed = s->to_recall.items[k];
        if (is_computed_again(s, listed) && ad_is_ordered(s->function, &s->code[listed]))
            recall_list(s, false);
    }
    const ad_ref branch = ad_begin_if(s->builder, condition, carried);
    recall_list(s, true);
    return branch;
}
