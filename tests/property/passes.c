/* Runs each pass over a sample's code, and checks the result with the interpreter of interpret.c.
 *
 * A pass that must keep every bit is checked by is_unchanged, and one that may round derivatives
 * differently by is_right, against the oracle. */
#include "ir/passes/passes.h"
#include "batch/bind_batch.h"
#include "ir/passes/relax.h"
#include "property/interpret.h"

/* What one stage's code gives at each point. */
typedef struct stage {
    const char *name;
    int levels;
    outcome outcomes[MAX_POINTS];
} stage;

/* Questions for sample_choice, past those that pick the items' points. */
enum {
    ASK_PRUNED = 1 << 20,
    ASK_SEGMENT,
    ASK_KEEP,
    ASK_RELOAD,
    ASK_CUT
};

/* Interprets the code at each point. It calls the same libm as the tape, so values and guards must
 * have the tape's bits. */
static bool run(const trial *t, const ad_ir *ir, const ad_partition *partition, stage *result)
{
    for (int at = 0; at < t->sample.point_count; at++) {
        outcome *got = &result->outcomes[at];
        const char *fault = interpret(&t->sample, ir, partition, at, got);
        if (fault)
            return trial_fail(t, at, "%s: %s", result->name, fault);
        if (got->diverged != t->tape[at].diverged)
            return trial_fail(t, at, "%s: the guards disagree with the tape's", result->name);
        if (!got->diverged &&
            !check_same(t, result->name, at, 1, &t->tape[at].memory, &got->memory))
            return false;
    }
    return true;
}

/* For a pass that may change the roundings of derivatives. */
static bool is_right(const trial *t, const ad_ir *ir, stage *result)
{
    bool passed = run(t, ir, NULL, result);
    for (int at = 0; passed && at < t->sample.point_count; at++)
        passed = result->outcomes[at].diverged ||
                 check_outputs(t, result->name, at, result->levels, &result->outcomes[at].memory);
    return passed;
}

/* For a pass that may change nothing. */
static bool is_unchanged(const trial *t, const char *name, const ad_ir *ir,
                         const ad_partition *partition, const stage *before)
{
    stage after = {.name = name};
    bool passed = run(t, ir, partition, &after);
    for (int at = 0; passed && at < t->sample.point_count; at++)
        passed = after.outcomes[at].diverged ||
                 check_same(t, name, at, before->levels, &before->outcomes[at].memory,
                            &after.outcomes[at].memory);
    return passed;
}

static bool has_nan_output(const sample *s, const point *memory)
{
    for (int c = 0; c < s->column_count; c++)
        if (isnan(memory->numbers[c < s->input_count ? ADJOINT : PRIMAL][c]))
            return true;
    return false;
}

/* Relaxed code must have the same bits at each point where it gives no NaN. */
static bool check_relax(trial *t, const ad_ir *ir, const stage *before)
{
    AD_SCOPED_IR relaxed = {0};
    stage after = {.name = "relax"};
    bool passed = REQUIRE(t, ad_ir_copy(ir, &relaxed)) &&
                  REQUIRE(t, ad_ir_relax(&relaxed, &(bool){0})) && run(t, &relaxed, NULL, &after);
    for (int at = 0; passed && at < t->sample.point_count; at++) {
        const point *want = &before->outcomes[at].memory, *got = &after.outcomes[at].memory;
        if (has_nan_output(&t->sample, got))
            t->counts[COUNT_RELAXED_TO_NAN] += !has_nan_output(&t->sample, want);
        else
            passed = check_same(t, after.name, at, before->levels, want, got);
    }
    return passed;
}

/* Puts a dead copy after each operation, which must all go again. */
static bool check_prune(const trial *t, const ad_ir *ir, const stage *before)
{
    AD_SCOPED_IR padded = {0};
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    bool passed = names && REQUIRE(t, ad_ir_copy_declarations(ir, &padded));
    for (size_t i = 0; passed && i < ir->code.count; i++) {
        ad_instr instr = ad_instr_renamed(ir->code.items[i], names);
        passed = REQUIRE(t, ad_ir_append(&padded, instr, &names[i]));
        for (int copies = sample_choice(&t->sample, ASK_PRUNED * (i + 2), 3);
             passed && instr.kind == AD_APPLY && copies > 0; copies--)
            passed = REQUIRE(t, ad_ir_append(&padded, instr, &instr.args[0]));
    }
    if (!passed || !REQUIRE(t, ad_ir_prune(&padded)))
        return false;
    if (padded.code.count != ir->code.count)
        return trial_fail(t, 0, "prune: %zu instructions are left, and should be %zu",
                          padded.code.count, ir->code.count);
    return is_unchanged(t, "prune", &padded, NULL, before);
}

/* Checks code in function form, and then the passes that prepare it for an executor. It rewrites
 * the code. */
static bool check_function(trial *t, ad_ir *ir, const char *name, int levels)
{
    stage first = {.name = name, .levels = levels};
    stage contracted = {.name = "contract", .levels = levels};
    return is_right(t, ir, &first) && check_prune(t, ir, &first) &&
           REQUIRE(t, ad_ir_to_primitives(ir, ir)) &&
           is_unchanged(t, "primitives", ir, NULL, &first) && REQUIRE(t, ad_ir_contract(ir)) &&
           is_right(t, ir, &contracted) && check_relax(t, ir, &contracted);
}

static bool check_frozen(trial *t, const ad_program *program, const char *name)
{
    AD_SCOPED_IR copy = {0};
    return REQUIRE(t, ad_ir_copy(&program->function, &copy)) && check_function(t, &copy, name, 1);
}

static bool check_adjoint(trial *t, const ad_program *program, const char *name)
{
    const sample *s = &t->sample;
    ad_port_role roles[MAX_PORTS] = {0};
    for (int p = 0; p < s->port_count; p++) {
        const port *view = &s->ports[p];
        if (view->adjoint)
            roles[p] = p < s->argument_count ? AD_ROLE_ACTIVE : AD_ROLE_SEEDED;
        else if (p >= s->argument_count && s->points[0].numbers[ADJOINT][view->first] == 1)
            roles[p] = AD_ROLE_SUMMED;
    }
    AD_SCOPED_IR adjoint = {0};
    return !s->differentiate || (REQUIRE(t, ad_ir_adjoint(&program->function, roles,
                                                          AD_DEFAULT_ADJOINT_POLICY, &adjoint)) &&
                                 check_function(t, &adjoint, name, ADJOINT + 1));
}

/* Kernels of any size, so that short programs too have values that wait in slots. */
static ad_status cut(const ad_ir *ir, unsigned cost, ad_partition *partition)
{
    const ad_ref length = (ad_ref)ir->code.count;
    partition->uniform = ad_array_new(length, sizeof *partition->uniform);
    partition->home = ad_array_new(length, sizeof *partition->home);
    partition->lifetimes = ad_array_new(length, sizeof *partition->lifetimes);
    if (!partition->uniform || !partition->home || !partition->lifetimes)
        return ad_fail_memory();
    AD_TRY(ad_ir_cut(ir, 0, length, partition->uniform, cost, partition->home, &partition->count));
    for (ad_ref i = 0; i < length; i++)
        for (int k = 0; k < 3; k++) {
            const ad_ref arg = ir->code.items[i].args[k];
            if (partition->home[arg] != partition->home[i])
                partition->lifetimes[arg] =
                    (ad_lifetime){partition->home[arg], partition->home[i] + 1, 0};
        }
    return ad_slots_assign(partition->lifetimes, length, partition->count, &partition->slots);
}

#define SCOPED_PARTITION __attribute__((cleanup(ad_partition_free))) ad_partition

static bool check_schedule(const trial *t, const ad_ir *bound, const stage *before)
{
    const sample *s = &t->sample;
    const unsigned segment_costs[] = {1, 5, 30, 200}, keeps[] = {1, 10, 25, UINT32_MAX};
    const ad_recompute_policy policy = {.segment = segment_costs[sample_choice(s, ASK_SEGMENT, 4)],
                                        .keep = keeps[sample_choice(s, ASK_KEEP, 4)],
                                        .reload = sample_choice(s, ASK_RELOAD, 2)};
    const unsigned cost = 1 + (unsigned)sample_choice(s, ASK_CUT, 60) + bound->code.count / 8;
    AD_SCOPED_IR ir = {0};
    SCOPED_PARTITION partition = {0};
    return REQUIRE(t, ad_ir_copy(bound, &ir)) && REQUIRE(t, ad_ir_recompute(&ir, policy)) &&
           is_unchanged(t, "recompute", &ir, NULL, before) &&
           REQUIRE(t, cut(&ir, cost, &partition)) &&
           is_unchanged(t, "cut and slots", &ir, &partition, before);
}

static bool check_kernels(trial *t, ad_ir *bound, const stage *before)
{
    SCOPED_PARTITION partition = {0};
    if (!REQUIRE(t, ad_partition_cut(bound, &partition)))
        return false;
    t->counts[COUNT_SEVERAL_KERNELS] += partition.count - partition.hoisted > 2;
    return is_unchanged(t, "the GPU's kernels", bound, &partition, before);
}

static bool check_bound(trial *t)
{
    const sample *s = &t->sample;
    ad_batch_signature signature = {.differentiate = s->differentiate};
    for (int level = 0; level <= (s->differentiate ? ADJOINT : PRIMAL); level++)
        for (int p = 0; p < s->port_count; p++) {
            signature.ports[level * s->port_count + p].present = !level || s->ports[p].adjoint;
            signature.ports[level * s->port_count + p].shared = s->ports[p].shared;
        }
    AD_SCOPED_IR ir = {0};
    stage bound = {.name = "bind", .levels = ADJOINT + 1};
    return REQUIRE(t, ad_bind_batch(&signature, t->program, &ir, &(bool){0})) &&
           is_right(t, &ir, &bound) && check_relax(t, &ir, &bound) &&
           check_schedule(t, &ir, &bound) && (s->calls || check_kernels(t, &ir, &bound));
}

bool check_passes(trial *t)
{
    return check_frozen(t, t->unmerged, "fold") && check_frozen(t, t->program, "merge") &&
           check_adjoint(t, t->unmerged, "adjoint, unmerged") &&
           check_adjoint(t, t->program, "adjoint") && check_bound(t);
}
