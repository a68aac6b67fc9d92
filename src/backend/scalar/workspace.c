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
#include "program/derive/straight.h"

enum {
    /* The instructions that are reordered together. More give longer runs, but keep more values
     * alive than the first-level cache holds. */
    BLOCK = 4096,
    /* Unrolled turns share runs, and a reverse sweep in them computes nothing twice. That is two
     * to four times as fast for a short body. The limit holds the code to 128 MB meanwhile. */
    MOST_UNROLLED = 1 << 22
};

typedef ad_workspace_step step;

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
    return x->ops != y->ops ? (int)x->ops - (int)y->ops : (int)x->instr - (int)y->instr;
}

static uint32_t ops_of(const lowering *l, ad_ref i)
{
    const ad_instr *instr = &l->ir->code.items[i];
    if (instr->kind != AD_APPLY)
        return AD_OP_COUNT + instr->kind;
    return (uint32_t)l->relaxed->code.items[i].op << AD_KIND_BITS | instr->op;
}

static bool is_step(const ad_instr *instr)
{
    return !ad_is_constant(instr) && instr->kind != AD_LOAD && instr->kind != AD_STORE &&
           instr->kind != AD_COLUMNS && instr->kind != AD_CONSTANTS &&
           instr->kind != AD_BEGIN_REVERSE;
}

static bool touches_local_array(const ad_ir *ir, const ad_instr *instr)
{
    return instr->kind == AD_ARRAY || ir->code.items[instr->args[AD_THE_ARRAY]].kind == AD_ARRAY;
}

/* Lists the steps, and sorts each block of them. Each part of a call or of a region's brackets is a
 * block of its own, so the parts keep their order, and neither begins if a guard before it has
 * failed. Accesses to local arrays keep their order by taking rising levels. */
static ad_status order_steps(lowering *l)
{
    AD_SCOPED uint32_t *levels = ad_array_new(l->ir->code.count, sizeof *levels);
    if (!levels)
        return ad_fail_memory();
    uint32_t first = 0, access_level = 0;
    bool after_barrier = false;
    for (ad_ref i = 1; i < l->ir->code.count; i++) {
        const ad_instr *instr = &l->ir->code.items[i];
        if (!is_step(instr))
            continue;
        const bool is_access = touches_local_array(l->ir, instr);
        const bool is_barrier = !is_access && ad_instr_has(instr, AD_PART_OF_CALL | AD_ORDERED);
        if (is_barrier || after_barrier || l->step_count - first == BLOCK) {
            for (uint32_t s = first; s < l->step_count; s++)
                levels[l->steps[s].instr] = 0;
            qsort(l->steps + first, l->step_count - first, sizeof *l->steps, by_level);
            first = l->step_count;
            access_level = 0;
        }
        levels[i] = is_access ? access_level + 1 : 0;
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            levels[i] = AD_MAX(levels[i], levels[instr->args[k]] + 1);
        if (is_access)
            access_level = levels[i];
        l->steps[l->step_count++] = (step){.level = levels[i], .ops = ops_of(l, i), .instr = i};
        after_barrier = is_barrier;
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
    for (uint32_t s = l->step_count, end = s; s-- > 0;) {
        const ad_ref i = l->steps[s].instr;
        const ad_kind kind = l->ir->code.items[i].kind;
        /* A next may hold its value until the end of its turn. */
        if (kind == AD_END)
            end = s;
        const uint32_t last_use = kind == AD_NEXT ? end : last_uses[i];
        /* An end writes its own slot while those that it reads last are still in use. */
        const bool ends_with_turn =
            last_use < l->step_count && l->ir->code.items[l->steps[last_use].instr].kind == AD_END;
        values[s] = (ad_lifetime){.born = s, .dies = AD_MAX(last_use + ends_with_turn, s + 1)};
    }
    AD_TRY(ad_slots_assign(values, l->step_count, l->step_count, slots));
    for (uint32_t s = 0; s < l->step_count; s++)
        if (!l->offsets[l->steps[s].instr])
            l->offsets[l->steps[s].instr] = first + values[s].slot;
    return AD_OK;
}

/* Gives offsets to all that has no slot, and returns the offset after them. An argument starts at
 * an offset into memory, and a result at an index into result_offsets. */
static size_t lay_out(const lowering *l, uint32_t *starts, uint32_t *results, uint32_t *pool)
{
    const ad_ir *ir = l->ir;
    *pool = 1;
    *results = 0;
    for (size_t p = 0; p < ir->ports.count; p++) {
        uint32_t *next = p < l->workspace->signature.argument_count ? pool : results;
        starts[p] = *next;
        *next += ir->ports.items[p].width;
    }
    size_t size = *pool + ir->constants.count;
    for (size_t i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_LOAD || instr->kind == AD_COLUMNS) {
            l->offsets[i] = starts[instr->port] + instr->column;
        } else if (instr->kind == AD_CONSTANTS) {
            l->offsets[i] = *pool + instr->column;
        } else if (ad_is_constant(instr)) {
            l->offsets[i] = (uint32_t)size++;
        } else if (instr->kind == AD_ARRAY || instr->kind == AD_STORE_ARRAY) {
            l->offsets[i] = (uint32_t)size + 1;
            size += (size_t)instr->size + 1;
        }
    }
    return size;
}

/* Fills in the constants, the sizes of the arrays and the offsets of the results. */
static void fill_memory(const lowering *l, const uint32_t *starts, uint32_t pool)
{
    ad_workspace *w = l->workspace;
    for (size_t k = 0; k < l->ir->constants.count; k++)
        w->memory[pool + k].real = l->ir->constants.items[k];
    for (size_t i = 1; i < l->ir->code.count; i++) {
        const ad_instr *instr = &l->ir->code.items[i];
        if (ad_is_constant(instr))
            w->memory[l->offsets[i]].integer = instr->integer;
        else if (instr->kind == AD_ARRAY)
            w->memory[l->offsets[i] - 1].integer = instr->size;
        else if (instr->kind == AD_STORE)
            w->result_offsets[starts[instr->port] + instr->column] = l->offsets[instr->args[0]];
        for (uint32_t k = 0; instr->kind == AD_STORE_ARRAY && k < instr->size; k++)
            w->result_offsets[starts[instr->port] + instr->column + k] = l->offsets[i] + k;
    }
}

/* An array whose size is computed gets room for the most that it can need, so that no evaluation
 * allocates. The system supplies pages only as they are touched. */
static ad_status make_memory(const lowering *l)
{
    ad_workspace *w = l->workspace;
    uint32_t starts[2 * AD_MAX_ARGUMENTS], results, pool, slots;
    const size_t size = lay_out(l, starts, &results, &pool);
    if (size > INT32_MAX)
        return ad_fail(AD_ERROR_LIMIT,
                       "the program's tables and loops may need %zu numbers, and a workspace holds "
                       "2^31; lower the limit with ad_tape_set_max_turns, or run a batch",
                       size);
    AD_TRY(assign_offsets(l, (uint32_t)size, &slots));
    size_t call_width = 0;
    for (size_t f = 0; f < l->ir->functions.count; f++) {
        const ad_function *function = l->ir->functions.items[f];
        call_width = AD_MAX(call_width, function->inputs + 2 * function->outputs);
    }
    w->memory = ad_array_new(size + slots, sizeof *w->memory);
    w->call_operands = ad_array_new(2 * call_width, sizeof *w->call_operands);
    w->result_offsets = ad_array_new(results, sizeof *w->result_offsets);
    if (!w->memory || !w->call_operands || !w->result_offsets)
        return ad_fail_memory();
    w->call_results = w->call_operands + call_width;
    fill_memory(l, starts, pool);
    return AD_OK;
}

static ad_status write_primitives(const ad_program *program, ad_ir *ir)
{
    ad_program *straight;
    AD_TRY(ad_program_derive_straight(program, &straight));
    const ad_status status = ad_ir_to_primitives(&(straight ? straight : program)->function, ir);
    ad_program_free(straight);
    return status;
}

static ad_status prepare(const ad_program *program, ad_workspace *w)
{
    AD_TRY(ad_program_describe(program, &w->signature));
    AD_TRY(ad_ir_check_no_draws(&program->function, "a workspace"));
    AD_TRY(write_primitives(program, &w->declarations));
    if (!ad_ir_is_straight_line(&w->declarations))
        AD_TRY(ad_ir_unroll(&w->declarations, MOST_UNROLLED, &w->declarations));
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
    AD_TRY(ad_workspace_encode(w, steps, l.step_count, offsets));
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
    free(workspace->call_operands);
    free(workspace);
}
