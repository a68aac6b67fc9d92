/* Makes a workspace: it reorders a program's code into runs, and gives each value an offset.
 *
 * Neighbouring instructions seldom have the same operation, so the code is sorted, a block at a
 * time. An instruction's *level* is one more than the highest level of its operands. Instructions
 * of one level do not depend on one another, so they can be grouped by operation:
 *
 *                     level
 *     v3 = mul v1, v1   1          mul x 2:  v3, v5
 *     v4 = sin v3       2    ->    sin x 2:  v4, v6
 *     v5 = mul v2, v2   1
 *     v6 = sin v5       2 */
#include "backend/scalar/workspace.h"

#include "base/fpu.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"

/* The instructions that are reordered together. More give longer runs, but keep more
 * values alive than the first-level cache holds. */
enum {
    BLOCK = 4096
};

/* An instruction that does work at run time. Constants, loads and stores only name offsets. */
typedef struct step {
    uint32_t level; /* the longest chain of operands within its block */
    uint32_t kind;  /* both kinds, as in the first word of a run */
    ad_ref instr;
} step;

typedef struct lowering {
    ad_workspace *workspace;
    const ad_ir *ir, *relaxed;
    step *steps;
    uint32_t step_count;
    uint32_t *offsets; /* by instruction */
} lowering;

static int by_level(const void *a, const void *b)
{
    const step *x = a, *y = b;
    if (x->level != y->level)
        return x->level < y->level ? -1 : 1;
    return x->kind != y->kind ? (int)x->kind - (int)y->kind : (int)x->instr - (int)y->instr;
}

static uint32_t kind_of(const ad_instr *instr)
{
    if (ad_instr_has(instr, AD_CALLS))
        return AD_RUN_CALL;
    if (ad_is_call_part(instr))
        return instr->kind == AD_CALL_ARGUMENT ? AD_RUN_CALL_ARGUMENT : AD_RUN_CALL_RESULT;
    return instr->kind == AD_GUARD ? AD_RUN_GUARD : instr->op;
}

/* Lists the steps, and sorts each block of them. Each part of a call is a block of its own, so the
 * parts keep their order, and a function is not called if a guard before it has failed. */
static ad_status order_steps(lowering *l)
{
    AD_SCOPED uint32_t *levels = ad_array_new(l->ir->code.count, sizeof *levels);
    if (!levels)
        return ad_fail_memory();
    uint32_t first = 0;
    bool after_call = false;
    for (ad_ref i = 1; i < l->ir->code.count; i++) {
        const ad_instr *instr = &l->ir->code.items[i];
        const bool calls = ad_is_call_part(instr);
        if (!calls && instr->kind != AD_APPLY && instr->kind != AD_GUARD)
            continue;
        if (calls || after_call || l->step_count - first == BLOCK) {
            for (uint32_t s = first; s < l->step_count; s++)
                levels[l->steps[s].instr] = 0;
            qsort(l->steps + first, l->step_count - first, sizeof *l->steps, by_level);
            first = l->step_count;
        }
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            levels[i] = AD_MAX(levels[i], levels[instr->args[k]] + 1);
        const uint32_t relaxed = kind_of(&l->relaxed->code.items[i]);
        l->steps[l->step_count++] = (step){
            .level = levels[i], .kind = relaxed << AD_KIND_BITS | kind_of(instr), .instr = i};
        after_call = calls;
    }
    qsort(l->steps + first, l->step_count - first, sizeof *l->steps, by_level);
    return AD_OK;
}

/* Gives the steps' values slots, which begin at the offset `first`. Time counts steps in their new
 * order. Results are copied out after the last step, so stores run then. */
static ad_status assign_offsets(const lowering *l, uint32_t first, uint32_t *slots)
{
    AD_SCOPED uint32_t *times = ad_array_new(l->ir->code.count, sizeof *times);
    AD_SCOPED ad_lifetime *values = ad_array_new(l->step_count, sizeof *values);
    if (!times || !values)
        return ad_fail_memory();
    for (uint32_t s = 0; s < l->step_count; s++)
        times[l->steps[s].instr] = s;
    for (size_t i = 0; i < l->ir->code.count; i++)
        if (l->ir->code.items[i].kind == AD_STORE)
            times[i] = l->step_count;
    AD_SCOPED uint32_t *last_uses = ad_ir_last_uses(l->ir, times);
    if (!last_uses)
        return ad_fail_memory();
    for (uint32_t s = 0; s < l->step_count; s++)
        values[s] = (ad_lifetime){.born = s, .dies = AD_MAX(last_uses[l->steps[s].instr], s + 1)};
    AD_TRY(ad_slots_assign(values, l->step_count, l->step_count, slots));
    for (uint32_t s = 0; s < l->step_count; s++)
        l->offsets[l->steps[s].instr] = first + values[s].slot;
    return AD_OK;
}

/* Lays out the workspace's memory, and fills in the constants and the offsets of the results. */
static ad_status make_memory(const lowering *l)
{
    ad_workspace *w = l->workspace;
    const ad_ir *ir = l->ir;
    /* An argument starts at an offset into memory, and a result at an index into result_offsets. */
    uint32_t starts[2 * AD_MAX_ARGUMENTS], size = 1, results = 0, slots;
    for (size_t p = 0; p < ir->ports.count; p++) {
        uint32_t *next = p < w->signature.argument_count ? &size : &results;
        starts[p] = *next;
        *next += ir->ports.items[p].width;
    }
    for (size_t i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_LOAD)
            l->offsets[i] = starts[instr->port] + instr->column;
        else if (instr->kind == AD_CONSTANT)
            l->offsets[i] = size++;
    }
    AD_TRY(assign_offsets(l, size, &slots));
    size_t call_width = 0;
    for (size_t f = 0; f < ir->functions.count; f++) {
        const ad_function *function = ir->functions.items[f];
        call_width = AD_MAX(call_width, function->inputs + 2 * function->outputs);
    }
    w->memory = ad_array_new((size_t)size + slots + 2 * call_width, sizeof *w->memory);
    w->result_offsets = ad_array_new(results, sizeof *w->result_offsets);
    if (!w->memory || !w->result_offsets)
        return ad_fail_memory();
    w->call_operands = w->memory + size + slots;
    w->call_results = w->call_operands + call_width;
    for (size_t i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_CONSTANT)
            w->memory[l->offsets[i]] = instr->constant;
        else if (instr->kind == AD_STORE)
            w->result_offsets[starts[instr->port] + instr->column] = l->offsets[instr->args[0]];
    }
    return AD_OK;
}

/* Writes the words of one step, and returns their end. */
static uint32_t *write_step(const lowering *l, ad_ref i, uint32_t *words)
{
    const ad_instr instr = ad_instr_renamed(l->ir->code.items[i], l->offsets);
    if (instr.kind == AD_APPLY || instr.kind == AD_CALL_RESULT)
        *words++ = l->offsets[i];
    if (ad_instr_has(&instr, AD_CALLS)) {
        *words++ = instr.function;
        *words++ = instr.kind == AD_CALL_PULLBACK;
    } else if (ad_is_call_part(&instr)) {
        *words++ = instr.position;
    }
    if (instr.kind == AD_CALL_ARGUMENT || instr.kind == AD_GUARD)
        *words++ = instr.args[0];
    for (int k = 0; instr.kind == AD_APPLY && k < ad_ops[instr.op].arity; k++)
        *words++ = instr.args[k];
    return words;
}

/* Encodes the sorted steps, starting a new run wherever the kind changes. */
static ad_status write_runs(const lowering *l)
{
    enum {
        MOST_WORDS = 2 + 1 + AD_MAX_OPERANDS /* a run's head, a result and its operands */
    };
    ad_workspace *w = l->workspace;
    size_t counter = 0; /* the index of the current run's count */
    for (uint32_t s = 0; s < l->step_count; s++) {
        if (!ad_vector_reserve(&w->runs, w->runs.count + MOST_WORDS))
            return ad_fail_memory();
        uint32_t *words = w->runs.items;
        if (!s || l->steps[s].kind != l->steps[s - 1].kind) {
            words[w->runs.count++] = l->steps[s].kind;
            counter = w->runs.count++;
            words[counter] = 0;
        }
        words[counter]++;
        w->runs.count = (size_t)(write_step(l, l->steps[s].instr, words + w->runs.count) - words);
    }
    return AD_OK;
}

static ad_status prepare(const ad_program *program, ad_workspace *w)
{
    AD_TRY(ad_program_describe(program, &w->signature));
    AD_TRY(ad_ir_check_no_draws(&program->function, "a workspace"));
    AD_TRY(ad_ir_to_primitives(&program->function, &w->declarations));
    AD_TRY(ad_ir_contract(&w->declarations));
    AD_SCOPED step *steps = ad_array_new(w->declarations.code.count, sizeof *steps);
    AD_SCOPED uint32_t *offsets = ad_array_new(w->declarations.code.count, sizeof *offsets);
    if (!steps || !offsets)
        return ad_fail_memory();
    AD_SCOPED_IR relaxed = {0};
    AD_TRY(ad_ir_copy(&w->declarations, &relaxed));
    AD_TRY(ad_ir_relax(&relaxed, &w->relaxation.changed));
    lowering l = {.workspace = w,
                  .ir = &w->declarations,
                  .relaxed = &relaxed,
                  .steps = steps,
                  .offsets = offsets};
    AD_TRY(order_steps(&l));
    AD_TRY(make_memory(&l));
    AD_TRY(write_runs(&l));
    free(w->declarations.code.items);
    w->declarations.code = (__typeof__(w->declarations.code)){0};
    return AD_OK;
}

ad_status ad_workspace_new(const ad_program *program, ad_workspace **result)
{
    AD_HOLD_TRAPS;
    if (!result)
        return ad_fail_null("workspace");
    *result = NULL;
    if (!program)
        return ad_fail(AD_ERROR_ARGUMENT, "the program is NULL; make one with ad_compile");
    ad_workspace *workspace = calloc(1, sizeof *workspace);
    if (!workspace)
        return ad_fail_memory();
    const ad_status status = prepare(program, workspace);
    if (status == AD_OK)
        *result = workspace;
    else
        ad_workspace_free(workspace);
    return status;
}

void ad_workspace_free(ad_workspace *workspace)
{
    if (!workspace)
        return;
    ad_ir_free(&workspace->declarations);
    free(workspace->runs.items);
    free(workspace->result_offsets);
    free(workspace->memory);
    free(workspace);
}
