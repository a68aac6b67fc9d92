/* Straight code can beat a loop in two ways. What it computes from shared arguments alone, such as
 * a discount factor for each date, is computed once for a launch, whereas a loop computes it for
 * each item. And it has values in registers where a loop has arrays.
 *
 * So the function is unrolled on trial, and the times of the two forms are estimated. The choice
 * depends only on the program, the space, and which views are shared or have adjoints, so it
 * changes no bit from one run or part to another. */
#include "batch/unrolling.h"

#include "batch/gradient.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"
#include "program/derive/straight.h"

/* The times, in multiplications, that instructions take besides their arithmetic. They are fitted
 * to those of about fifty models on one core. */
typedef struct prices {
    double sweep;   /* of an operation that has an adjoint */
    double carry;   /* which the sweep needs from each turn */
    double element; /* an access to a local array */
    double column;  /* a read of the item's own row */
    double stored;  /* each element of an array that is stored whole */
    double fetch;   /* of each instruction, once: long code does not stay in the cache */
} prices;

static const prices of_values = {.element = 4, .column = 4, .stored = 10, .fetch = 1};
static const prices of_gradients = {
    .sweep = 2, .carry = 4, .element = 13, .column = 20, .stored = 20, .fetch = 3.5};

enum {
    MOST_GROWTH = 1 << 19, /* the trial then takes less than a tenth of a second */
    LONG_CODE = 50000,     /* longer code is interpreted for many seconds, while it is compiled */
    /* Unrolling copies each inner region that stays, and every copy is slow to compile. */
    MOST_ADDED_REGIONS = 16,
    USUAL_TURNS = 16 /* of a loop whose size is only a limit */
};

/* How many times as fast the unrolled code must promise to be. A GPU's compiler is much slower.
 * Beyond LONG_CODE, it rises with the length: on the CPU, until even the interpreter would gain. */
#define LEAST_GAIN 1.3
#define LEAST_GAIN_ON_GPU 2.0
#define INTERPRETED_OVER_COMPILED 2.0

/* What is known of one instruction. */
typedef struct fact {
    bool is_shared; /* it is computed once for a launch, as ad_ir_uniform will find */
    bool is_active; /* it may depend on an argument that has an adjoint */
    double turns;   /* for an opener, how many its region takes in all for one item */
} fact;

typedef struct estimate {
    double time;   /* for one item */
    size_t length; /* the instructions that give code to run for each item */
} estimate;

/* A guess at the turns of a region that was not unrolled. */
static double usual_turns(const ad_ir *ir, const ad_regions *regions, ad_ref opener)
{
    const ad_instr *code = ir->code.items, *loop = &code[opener];
    if (loop->kind == AD_IF)
        return 0.5;
    return ad_estimate_turns(code, opener, regions->end[opener], USUAL_TURNS);
}

static fact fact_of(const ad_ir *ir, const ad_batch_signature *signature, const fact *facts,
                    const ad_instr *instr)
{
    if (instr->kind == AD_LOAD || instr->kind == AD_COLUMNS)
        return (fact){.is_shared = signature->ports[instr->port].shared,
                      .is_active = signature->differentiate &&
                                   signature->ports[ir->ports.count + instr->port].present};
    if (ad_is_constant(instr) || instr->kind == AD_CONSTANTS)
        return (fact){.is_shared = true};
    if (instr->kind != AD_APPLY && instr->kind != AD_INTEGER && instr->kind != AD_GET)
        return (fact){.is_active = signature->differentiate && instr->kind != AD_DRAW &&
                                   instr->kind != AD_LOOP};
    fact all = {.is_shared = true};
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        all.is_shared &= facts[instr->args[k]].is_shared;
        all.is_active |= facts[instr->args[k]].is_active;
    }
    return all;
}

/* The time of one run of the instruction. A shared value still has an adjoint for each item. */
static double time_of(const ad_ir *ir, const fact *facts, ad_ref i, const prices *price)
{
    const ad_instr *instr = &ir->code.items[i];
    const ad_ref array = instr->args[AD_THE_ARRAY];
    switch (instr->kind) {
    case AD_APPLY:
    case AD_DRAW:
        return (facts[i].is_shared ? 0 : ad_batch_time_of(instr)) +
               (facts[i].is_active ? price->sweep : 0);
    case AD_CARRY:
        return price->carry;
    case AD_LOAD:
        return facts[i].is_shared ? 0 : price->column;
    case AD_GET:
    case AD_SET:
    case AD_ADD_TO:
        if (ir->code.items[array].kind == AD_ARRAY)
            return price->element;
        return facts[array].is_shared ? 0 : price->column;
    case AD_STORE_ARRAY:
        return price->stored * instr->size;
    default:
        return 0;
    }
}

/* `counts` is NULL, or tells what unrolling has found of the code's regions. */
static ad_status estimate_function(const ad_ir *ir, const ad_batch_signature *signature,
                                   const ad_unrolled_turns *counts, estimate *total)
{
    const prices *price = signature->differentiate ? &of_gradients : &of_values;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED fact *facts = ad_array_new(ir->code.count, sizeof *facts);
    if (!facts)
        return ad_fail_memory();
    facts[AD_REF_ZERO] = (fact){.is_shared = true, .turns = 1};
    *total = (estimate){0};
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const double runs = facts[regions.owner[i]].turns;
        facts[i] = fact_of(ir, signature, facts, instr);
        if (ad_instr_has(instr, AD_OPENS_REGION))
            facts[i].turns =
                runs * (counts && counts[i].entries > 0 ? counts[i].turns / counts[i].entries
                                                        : usual_turns(ir, &regions, i));
        total->time += runs * time_of(ir, facts, i, price);
        total->time += facts[i].is_shared ? 0 : price->fetch;
        total->length += !facts[i].is_shared || (facts[i].is_active && instr->kind == AD_APPLY);
    }
    return AD_OK;
}

/* Replaces the trial of a derivative by its straight form, if it has one, which does less work. */
static ad_status derive_straight(const ad_program *program, const ad_batch_signature *signature,
                                 ad_ir *trial, estimate *time)
{
    ad_program *straight;
    AD_TRY(ad_program_derive_straight(program, &straight));
    if (!straight)
        return AD_OK;
    ad_ir_move(&straight->function, trial);
    ad_program_free(straight);
    return estimate_function(trial, signature, NULL, time);
}

ad_status ad_batch_unroll(const ad_program *program, const ad_batch_signature *signature,
                          ad_ir *unrolled)
{
    const ad_ir *function = &program->function;
    if (signature->on_gpu)
        AD_TRY(ad_ir_unroll_arrays_away(function, unrolled));
    const ad_ir *rolled = unrolled->code.count ? unrolled : function;
    const size_t regions = ad_ir_count(rolled, AD_END);
    if (!regions)
        return AD_OK;
    AD_SCOPED_IR trial = {0};
    AD_SCOPED ad_unrolled_turns *counts = ad_array_new(rolled->code.count, sizeof *counts);
    if (!counts)
        return ad_fail_memory();
    /* The unroller bounds its growth by each loop's limit times its whole body. For loops that were
     * rolled from an irregular recording that is far too high, so the true length decides there. */
    const bool fits =
        !signature->on_gpu && program->straight_length && program->straight_length <= MOST_GROWTH;
    AD_TRY(ad_ir_unroll_and_count(rolled, fits ? SIZE_MAX : MOST_GROWTH, &trial, counts));
    estimate before, after;
    AD_TRY(estimate_function(rolled, signature, counts, &before));
    AD_TRY(estimate_function(&trial, signature, NULL, &after));
    if (after.time < before.time)
        AD_TRY(derive_straight(program, signature, &trial, &after));
    const double excess = AD_MAX(1.0, (double)after.length / LONG_CODE);
    const double least_gain = signature->on_gpu
                                  ? LEAST_GAIN_ON_GPU * excess
                                  : LEAST_GAIN * AD_MIN(excess, INTERPRETED_OVER_COMPILED);
    if (before.time > least_gain * after.time &&
        ad_ir_count(&trial, AD_END) <= regions + MOST_ADDED_REGIONS)
        ad_ir_move(&trial, unrolled);
    return AD_OK;
}
