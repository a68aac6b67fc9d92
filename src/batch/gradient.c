/* Chooses how a batch is differentiated.
 *
 * Reverse mode must keep the state of each turn of a loop in memory. Where few columns are active,
 * forward mode can be faster, since it keeps nothing. The choice depends only on the program, the
 * space and which views have adjoints, so it changes no bit from one run or part to another. */
#include "batch/gradient.h"

#include "ir/passes/passes.h"
#include "ir/passes/relax.h"
#include "ir/regions.h"

/* What an executor's memory is worth beside its arithmetic. Costs are in multiplications. */
typedef struct economy {
    ad_adjoint_policy policy;
    double keep_cost; /* of storing one value in a turn, and loading it in the sweep */
} economy;

/* On the CPU, a load from the cache beats a quotient. On a GPU it takes as long as a tanh, but
 * overlaps with arithmetic. That budget leaves room for a dozen warps on each multiprocessor. */
static const economy on_cpu = {.policy = {.budget = 32768, .keep = 10}, .keep_cost = 4};
static const economy on_gpu = {.policy = {.budget = 12288, .keep = 25}, .keep_cost = 60};

enum {
    /* With more active columns than this, forward mode is not even written. */
    MOST_FORWARD_COLUMNS = 16,
    MOST_SHARED_SUMMANDS = 4, /* see ad_tangent_callbacks */
    /* A loop that may take more turns is taken to need this many, since that is only its limit. */
    USUAL_TURNS = 256,
    DRAW_COST = 100, /* ad_instr_cost gives the size of a draw's code, and not its time */
    SWEEP_COST = 2   /* for each operation: about one fused product for each operand */
};

double ad_batch_time_of(const ad_instr *instr)
{
    return instr->kind == AD_DRAW ? DRAW_COST : ad_instr_cost(instr);
}

/* The time for one instruction, in forward code, and then with what reverse mode adds to it: it is
 * kept or computed again, and swept. */
static double time_forwards(const ad_instr *instr, const economy *e)
{
    (void)e;
    return ad_batch_time_of(instr);
}

static double time_with_sweep(const ad_instr *instr, const economy *e)
{
    const double time = ad_batch_time_of(instr);
    const bool is_kept = instr->kind == AD_CARRY || time >= e->policy.keep;
    return time + (is_kept ? e->keep_cost : time) + (instr->kind == AD_APPLY ? SWEEP_COST : 0);
}

/* Adds up the instructions' times, each as often as its loops run it. */
static ad_status estimate(const ad_ir *ir, double (*time)(const ad_instr *, const economy *),
                          const economy *e, double *total)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED double *turns = ad_array_new(ir->code.count, sizeof *turns); /* by opener */
    if (!turns)
        return ad_fail_memory();
    turns[AD_REF_NONE] = 1;
    *total = 0;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const double runs = turns[regions.owner[i]];
        turns[i] = instr->kind == AD_LOOP ? runs * AD_MIN(instr->size, USUAL_TURNS) : runs;
        *total += runs * time(instr, e);
    }
    return AD_OK;
}

/* The same for forward code as it will run, with fused products and without repairs. */
static ad_status estimate_relaxed(const ad_ir *ir, const economy *e, double *total)
{
    AD_SCOPED_IR copy = {0};
    AD_TRY(ad_ir_copy(ir, &copy));
    AD_TRY(ad_ir_contract(&copy));
    AD_TRY(ad_ir_relax(&copy, &(bool){false}));
    AD_TRY(ad_ir_prune(&copy));
    return estimate(&copy, time_forwards, e, total);
}

/* Writes the gradient by forward mode, if the adjoint keeps state and that is likely to be faster.
 * Otherwise *gradient stays empty. */
static ad_status try_forward_mode(const ad_ir *function, const ad_port_role *roles,
                                  const economy *e, const ad_ir *adjoint, ad_ir *gradient)
{
    size_t columns = 0;
    for (size_t p = 0; p < function->ports.count; p++)
        columns += roles[p] == AD_ROLE_ACTIVE ? function->ports.items[p].width : 0;
    if (columns > MOST_FORWARD_COLUMNS ||
        ad_ir_count(adjoint, AD_ARRAY) <= ad_ir_count(function, AD_ARRAY) ||
        !ad_ir_allows_forward_gradient(function, roles))
        return AD_OK;
    double best;
    AD_TRY(estimate(function, time_with_sweep, e, &best));
    /* How far preaccumulation should go depends on the code's shape, so a few ways are tried. */
    for (size_t shared = 1; shared <= MOST_SHARED_SUMMANDS && shared <= columns; shared *= 2) {
        AD_SCOPED_IR forward = {0};
        double time;
        AD_TRY(ad_ir_forward_gradient(function, roles, shared, &forward));
        AD_TRY(ad_ir_hoist(&forward));
        AD_TRY(estimate_relaxed(&forward, e, &time));
        if (time < best) {
            best = time;
            ad_ir_move(&forward, gradient);
        }
    }
    return AD_OK;
}

static ad_status contract_primitives(ad_ir *ir)
{
    AD_TRY(ad_ir_to_primitives(ir, ir));
    return ad_ir_contract(ir);
}

ad_status ad_batch_differentiate(const ad_program *program, const ad_batch_signature *signature,
                                 ad_ir *gradient, bool *is_forward)
{
    const size_t count = program->argument_count + program->result_count;
    ad_port_role roles[2 * AD_MAX_ARGUMENTS] = {0};
    bool seeded = false;
    for (size_t p = 0; p < count; p++)
        if (signature->ports[count + p].present) {
            roles[p] = p < program->argument_count ? AD_ROLE_ACTIVE : AD_ROLE_SEEDED;
            seeded |= roles[p] == AD_ROLE_SEEDED;
        }
    for (size_t p = program->argument_count; p < count && !seeded; p++)
        roles[p] = AD_ROLE_SUMMED;
    const economy *e = signature->on_gpu ? &on_gpu : &on_cpu;
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(ad_ir_adjoint(&program->function, roles, e->policy, &adjoint));
    AD_TRY(try_forward_mode(&program->function, roles, e, &adjoint, gradient));
    *is_forward = gradient->code.count != 0;
    if (!*is_forward) {
        ad_ir_move(&adjoint, gradient);
        return AD_OK;
    }
    AD_TRY(contract_primitives(gradient));
    if (signature->relax)
        return AD_OK;
    AD_TRY(contract_primitives(&adjoint));
    return ad_ir_fall_back_on_adjoint(gradient, &adjoint);
}
