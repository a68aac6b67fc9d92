/* Chooses the storage plan of plan.h, from the outermost regions inwards.
 *
 * A *nest* is a region that has its own stack, with the inner regions whose frames lie on that. Its
 * turn is planned up to four times, each time with less kept, until its frames fit the budget. If
 * they never do, it is checkpointed. */
#include "ir/passes/adjoint/plan.h"

#include "ir/passes/adjoint/undo.h"
#include "ir/ranges.h"

#include <math.h>

enum {
    /* A loop of unknown length keeps costly values only if this many frames fit the budget. */
    COMMON_TURNS = 256,
    /* A while loop's stack cannot be cut to the count, so every item pays for this many frames. An
     * adaptive solver takes a few hundred steps. */
    MOST_TURNS_OF_WHILE = 512,
    /* Outermost regions share the budget, but each gets at least this fraction of it. */
    LEAST_SHARE = 8,
    /* A stack of more than this fraction of the budget is in a slower cache, so a value must cost
     * twice as much to be kept there. */
    NEAR_SHARE = 4,
    /* Running an inner loop again also writes and reads its frames, if nearer in the cache. So
     * keeping them pays for this many times less work than keeping a single value does. */
    NESTING_DISCOUNT = 4,
    /* Philox and half of a Box-Muller transform. A call of a user's function counts the same. */
    DRAW_COST = 100
};

/* Sizes stop growing here, so that their products cannot overflow. No array is this large. */
#define TOO_LARGE (UINT64_C(1) << 31)

typedef struct planner {
    const ad_ir *function;
    const ad_instr *code;
    const ad_regions *regions;
    ad_storage_plan *plan;
    ad_code_slice *slice;
    unsigned keep;
    ad_ref nest;
    bool is_short_of_memory;
} planner;

/* What a turn keeps beyond what it must. */
typedef struct allowance {
    double least_cost;     /* of a value that is kept; infinite if none is */
    uint64_t inner_frames; /* the most doubles for those of any one inner loop */
} allowance;

static const allowance bare = {.least_cost = INFINITY};

uint32_t ad_doubles_for(const ad_ir *function, ad_ref i)
{
    const ad_instr *instr = &function->code.items[i];
    if (instr->kind == AD_ARRAY)
        return instr->size;
    if (ad_instr_has(instr, AD_WRITES_ARRAY))
        return AD_LOGGED_DOUBLES;
    const ad_ref value = instr->kind == AD_END ? instr->args[AD_LINK] : i;
    const bool is_wide = function->code.items[value].type == AD_I64 &&
                         !ad_range_is_exact_integer(ad_ir_range(function, value));
    return is_wide ? 2 : 1;
}

/* The table of operations prices every composite and every rounding as a call of libm, though most
 * of those that are exact take an instruction or two. */
static unsigned cost_of(const ad_instr *code, ad_ref i)
{
    const ad_instr *instr = &code[i];
    if (instr->kind == AD_DRAW || instr->kind == AD_CALL_RESULT)
        return DRAW_COST;
    const bool is_overpriced =
        instr->kind == AD_APPLY && !(ad_ops[instr->op].flags & AD_APPROXIMATE) &&
        (ad_ops[instr->op].composite || ad_ops[instr->op].flags & AD_FLAT ||
         (instr->op == AD_OP_POWI && code[instr->args[1]].kind == AD_CONSTANT));
    return is_overpriced ? 2 : ad_instr_cost(instr);
}

/* Sets the costs of the region and those within it, and returns the first. */
static double price_region(const planner *p, ad_ref opener)
{
    double turn = 0;
    for (ad_ref i = opener + 1; i < p->regions->end[opener]; i++) {
        if (ad_instr_has(&p->code[i], AD_OPENS_REGION)) {
            turn += price_region(p, i);
            i = p->regions->end[i];
        } else {
            turn += cost_of(p->code, i);
        }
    }
    return ad_plan_of_region(p->plan, opener)->cost = turn * ad_most_turns(&p->code[opener]);
}

/* Whether the nest's reverse may find the array gone, or with other elements than a turn read. An
 * inner nest is run again on copies of the arrays, which nothing after it writes. */
static bool is_volatile(const planner *p, ad_ref array)
{
    if (p->code[array].kind != AD_ARRAY)
        return false;
    const bool is_outermost = p->regions->owner[p->nest] == AD_REF_NONE;
    const ad_ref last = is_outermost ? (ad_ref)p->function->code.count : p->regions->end[p->nest];
    return array > p->nest || ad_is_written_between(p->slice, array, p->nest, last);
}

/* The nest's undo log for an array, or NULL. */
static const ad_undo_log *log_of(const planner *p, ad_ref array)
{
    const ad_region_plan *nest = ad_plan_of_region(p->plan, p->nest);
    for (size_t k = 0; k < nest->logs.count; k++)
        if (nest->logs.items[k].array == array)
            return &nest->logs.items[k];
    return NULL;
}

/* Whether the reverse cannot read what the array held at this position of a turn. */
static bool is_lost(const planner *p, ad_ref array, ad_ref position)
{
    const ad_undo_log *log = log_of(p, array);
    return log ? !ad_log_restores(log, position) : is_volatile(p, array);
}

static void keep(const planner *p, ad_ref i, uint64_t *frame)
{
    p->plan->values[i].is_kept = true;
    p->plan->values[i].offset = (uint32_t)*frame;
    *frame = AD_MIN(*frame + ad_doubles_for(p->function, i), TOO_LARGE);
}

/* Starts a slice with all that the adjoint code reads of the region's turns. */
static void slice_reads(const planner *p, ad_ref opener)
{
    ad_slice_begin(p->slice, opener);
    for (ad_ref i = opener + 1; i < p->regions->end[opener]; i++)
        if (p->plan->values[i].is_read)
            ad_slice_add(p->slice, i);
}

/* Adds the outcomes that are wanted and not kept. */
static void slice_outcomes(const planner *p, ad_ref opener)
{
    const ad_ref end = p->regions->end[opener], after = ad_after_outcomes(p->function, end);
    for (ad_ref i = end; i < after; i++) {
        if (p->plan->values[i].is_wanted && !p->plan->values[i].is_kept) {
            ad_slice_add(p->slice, end);
            ad_slice_add(p->slice, p->code[i].args[AD_LINK]);
        }
    }
}

/* Slices a run of the whole region that gives its reverse, and the turn around it, all they need.
 */
static void slice_run(const planner *p, ad_ref opener)
{
    slice_reads(p, opener);
    if (p->slice->count)
        ad_slice_add(p->slice, p->regions->end[opener]);
    slice_outcomes(p, opener);
}

/* Lists what the slice needs and could not have. For the nest's own, that is a checkpoint: its
 * carries and the volatile arrays. For an inner region's it is a snapshot of the lost arrays. */
static void list_state(planner *p, ad_saved_state *state)
{
    const ad_ref opener = p->slice->opener;
    state->parts.count = 0;
    state->doubles = 0;
    for (size_t m = 0; m < p->slice->count; m++) {
        const ad_ref i = p->slice->members[m];
        const bool is_carry = p->code[i].kind == AD_CARRY && p->code[i].args[AD_LINK] == opener;
        const bool is_part = opener == p->nest ? is_carry || (i < opener && is_volatile(p, i))
                                               : i < opener && is_lost(p, i, opener);
        if (!is_part)
            continue;
        p->is_short_of_memory |= !ad_vector_push(&state->parts, i);
        state->doubles = AD_MIN(state->doubles + ad_doubles_for(p->function, i), TOO_LARGE);
    }
}

static void want_inputs(const planner *p)
{
    for (size_t m = 0; m < p->slice->count; m++)
        if (p->slice->members[m] < p->slice->opener)
            p->plan->values[p->slice->members[m]].is_wanted = true;
}

static void keep_outcomes(const planner *p, ad_ref opener, uint64_t *frame)
{
    const ad_ref end = p->regions->end[opener], after = ad_after_outcomes(p->function, end);
    for (ad_ref i = end; i < after; i++)
        if (p->plan->values[i].is_wanted && !p->plan->values[i].is_kept)
            keep(p, i, frame);
}

static uint64_t plan_turn(planner *p, ad_ref opener, allowance allowed);

/* Whether an inner region's frames, of this size in all, are better kept than a snapshot for
 * running it again. As for a single value, each double must save enough work. */
static bool is_worth_nesting(const planner *p, ad_ref opener, uint64_t size, allowance allowed)
{
    const ad_region_plan *region = ad_plan_of_region(p->plan, opener);
    if (p->code[opener].kind == AD_IF || size <= region->snapshot.doubles)
        return true;
    return size <= allowed.inner_frames &&
           region->cost >=
               (double)p->keep / NESTING_DISCOUNT * (double)(size - region->snapshot.doubles);
}

/* Plans a region within a turn, and adds what it takes to the size of that turn's frame. */
static void plan_inner_region(planner *p, ad_ref opener, allowance allowed, uint64_t *frame)
{
    ad_region_plan *region = ad_plan_of_region(p->plan, opener);
    region->logs.count = 0;
    if (region->cost >= allowed.least_cost)
        keep_outcomes(p, opener, frame);
    const uint64_t turns = AD_MAX(ad_most_turns(&p->code[opener]), 1);
    allowance each = allowed;
    each.inner_frames /= turns;
    region->frame = plan_turn(p, opener, each);
    uint64_t size = AD_MIN(turns * region->frame, TOO_LARGE);
    slice_run(p, opener);
    list_state(p, &region->snapshot);
    if (is_worth_nesting(p, opener, size, allowed)) {
        region->storage = AD_IN_OUTER_FRAME;
        ad_slice_begin(p->slice, opener);
        slice_outcomes(p, opener);
        list_state(p, &region->snapshot);
        if (region->snapshot.doubles)
            keep_outcomes(p, opener, frame);
        else
            want_inputs(p);
        region->snapshot.parts.count = 0;
    } else {
        region->storage = AD_WHOLE_STACK; /* until it is planned as a nest */
        size = region->snapshot.doubles;
        want_inputs(p);
    }
    region->offset = *frame;
    *frame = AD_MIN(*frame + size, TOO_LARGE);
}

static bool must_keep(const planner *p, ad_ref i)
{
    const ad_instr *instr = &p->code[i];
    if (ad_instr_has(instr, AD_WRITES_ARRAY))
        return log_of(p, instr->args[AD_THE_ARRAY]) != NULL;
    if (!p->plan->values[i].is_wanted)
        return false;
    if (instr->kind == AD_CARRY)
        return p->code[instr->args[AD_LINK]].kind == AD_LOOP;
    return instr->kind == AD_GET && is_lost(p, instr->args[AD_THE_ARRAY], i);
}

/* A load is never kept, since that would only trade it for another. */
static bool is_worth_keeping(const planner *p, ad_ref i, allowance allowed)
{
    const ad_kind kind = p->code[i].kind;
    return p->plan->values[i].is_wanted && cost_of(p->code, i) >= allowed.least_cost &&
           (kind == AD_APPLY || kind == AD_DRAW || kind == AD_CALL_RESULT);
}

/* Marks what the reverse of a turn wants and what the turn keeps. Returns the frame's size. */
static uint64_t plan_turn(planner *p, ad_ref opener, allowance allowed)
{
    ad_value_plan *values = p->plan->values;
    const ad_ref end = p->regions->end[opener];
    for (ad_ref i = opener + 1; i < end; i++) {
        values[i].is_wanted = values[i].is_read;
        values[i].is_kept = false;
    }
    uint64_t frame = 0;
    for (ad_ref i = end - 1; i > opener; i--) {
        const ad_instr *instr = &p->code[i];
        const ad_ref inner = ad_region_of_outcome(p->code, i);
        if (inner != AD_REF_NONE) {
            plan_inner_region(p, inner, allowed, &frame);
            i = inner;
        } else if (must_keep(p, i) || is_worth_keeping(p, i, allowed)) {
            keep(p, i, &frame);
        } else if (values[i].is_wanted) {
            for (int k = 0; k < AD_MAX_OPERANDS; k++)
                values[instr->args[k]].is_wanted = true;
        }
    }
    return frame;
}

/* Plans the nest's turn with as much kept as lets this many frames fit the budget, or else with
 * the least. Returns whether they fit. */
static bool fit_frames(planner *p, uint64_t turns, uint64_t budget)
{
    const uint64_t room = budget / AD_MAX(turns, 1);
    const uint64_t near = room / NEAR_SHARE;
    const struct {
        allowance allowed;
        uint64_t room;
    } choices[] = {{{.least_cost = p->keep, .inner_frames = room}, near},
                   {{.least_cost = 2.0 * p->keep, .inner_frames = room}, room},
                   {{.least_cost = 2.0 * p->keep}, room},
                   {bare, room}};
    ad_region_plan *region = ad_plan_of_region(p->plan, p->nest);
    for (size_t c = 0; c < AD_LENGTH(choices); c++) {
        region->frame = plan_turn(p, p->nest, choices[c].allowed);
        if (region->frame <= choices[c].room)
            return true;
    }
    return false;
}

static void plan_blocks(planner *p, uint64_t budget)
{
    ad_region_plan *region = ad_plan_of_region(p->plan, p->nest);
    const ad_instr *loop = &p->code[p->nest];
    const bool may_stop = ad_may_stop_early(p->function, p->regions, p->nest);
    const uint64_t state = region->checkpoint.doubles;
    region->storage = AD_CHECKPOINTED;
    if (!may_stop && ad_is_constant(&p->code[loop->args[AD_LOWER_BOUND]]) &&
        ad_is_constant(&p->code[loop->args[AD_UPPER_BOUND]])) {
        /* This length makes the stack as large as the checkpoints, and their sum least. */
        fit_frames(p, (uint64_t)sqrt(loop->size), budget);
        const double block = sqrt((double)loop->size * (double)state / (double)region->frame);
        region->block = (uint32_t)fmin(ceil(block), loop->size);
        return;
    }
    fit_frames(p, COMMON_TURNS, budget);
    const uint64_t most = may_stop ? AD_MIN(MOST_TURNS_OF_WHILE, loop->size) : loop->size;
    region->block = (uint32_t)AD_MAX(AD_MIN(budget / region->frame, most), 1);
    const uint64_t affordable = AD_MAX(budget / state, 1);
    region->least_group = affordable * region->block < loop->size ? (uint32_t)affordable : 0;
}

/* Chooses the nest's undo logs. The slice is that of its reads. */
static void choose_logs(planner *p)
{
    ad_region_plan *region = ad_plan_of_region(p->plan, p->nest);
    region->logs.count = 0;
    for (size_t k = 0; k < region->checkpoint.parts.count; k++) {
        const ad_ref part = region->checkpoint.parts.items[k];
        ad_undo_log log;
        if (p->code[part].kind != AD_ARRAY || !ad_plan_undo_log(p->slice, part, &log))
            continue;
        p->is_short_of_memory |= !ad_vector_push(&region->logs, log);
        p->plan->values[part].is_saved = true;
    }
}

/* Chooses the nest's storage, and returns the doubles that it takes of the budget. */
static uint64_t choose_storage(planner *p, uint64_t budget)
{
    ad_region_plan *region = ad_plan_of_region(p->plan, p->nest);
    const ad_instr *opener = &p->code[p->nest];
    const uint64_t turns = ad_most_turns(opener);
    region->storage = AD_WHOLE_STACK;
    if (opener->kind == AD_LOOP) {
        slice_reads(p, p->nest);
        list_state(p, &region->checkpoint);
        choose_logs(p);
        region->frame = plan_turn(p, p->nest, bare);
        if (!region->frame)
            return 0;
        if (!region->checkpoint.doubles) {
            region->storage = AD_ONE_TURN;
            fit_frames(p, 1, budget);
            return 0;
        }
    }
    if (fit_frames(p, turns, budget) || turns <= 1)
        return turns * region->frame;
    plan_blocks(p, budget);
    return region->block * region->frame;
}

static void mark_saved(const planner *p, const ad_saved_state *state)
{
    for (size_t k = 0; k < state->parts.count; k++)
        p->plan->values[state->parts.items[k]].is_saved = true;
}

/* Plans a nest and those within it. Their stacks exist beside its own, so they get half as much. */
static uint64_t plan_nest(planner *p, ad_ref nest, uint64_t budget)
{
    p->nest = nest;
    const uint64_t taken = choose_storage(p, budget);
    const ad_region_plan *region = ad_plan_of_region(p->plan, nest);
    mark_saved(p, &region->snapshot);
    if (region->storage == AD_CHECKPOINTED)
        mark_saved(p, &region->checkpoint);
    for (ad_ref i = nest + 1; i < p->regions->end[nest]; i++) {
        if (ad_instr_has(&p->code[i], AD_OPENS_REGION) &&
            ad_plan_of_region(p->plan, i)->storage != AD_IN_OUTER_FRAME) {
            plan_nest(p, i, budget / 2);
            i = p->regions->end[i];
        }
    }
    return taken;
}

ad_status ad_storage_plan_init(ad_storage_plan *plan, const ad_ir *function)
{
    plan->values = ad_array_new(function->code.count, sizeof *plan->values);
    if (!plan->values)
        return ad_fail_memory();
    for (ad_ref i = 1; i < function->code.count; i++) {
        if (!ad_instr_has(&function->code.items[i], AD_OPENS_REGION))
            continue;
        plan->values[i].region = (uint32_t)plan->regions.count;
        if (!ad_vector_push(&plan->regions, (ad_region_plan){0}))
            return ad_fail_memory();
    }
    return AD_OK;
}

ad_status ad_storage_plan_choose(ad_storage_plan *plan, const ad_ir *function,
                                 const ad_regions *regions, ad_adjoint_policy policy)
{
    __attribute__((cleanup(ad_slice_free))) ad_code_slice slice = {0};
    AD_TRY(ad_slice_init(&slice, function, regions));
    planner p = {.function = function,
                 .code = function->code.items,
                 .regions = regions,
                 .plan = plan,
                 .slice = &slice,
                 .keep = policy.keep};
    uint64_t left = policy.budget;
    for (ad_ref i = 1; i < function->code.count; i++) {
        if (!ad_instr_has(&p.code[i], AD_OPENS_REGION))
            continue;
        price_region(&p, i);
        const uint64_t taken = plan_nest(&p, i, AD_MAX(left, policy.budget / LEAST_SHARE));
        left -= AD_MIN(taken, left);
        i = regions->end[i];
    }
    return p.is_short_of_memory ? ad_fail_memory() : AD_OK;
}

void ad_storage_plan_free(ad_storage_plan *plan)
{
    for (size_t r = 0; r < plan->regions.count; r++) {
        free(plan->regions.items[r].snapshot.parts.items);
        free(plan->regions.items[r].logs.items);
        free(plan->regions.items[r].checkpoint.parts.items);
    }
    free(plan->regions.items);
    free(plan->values);
}
