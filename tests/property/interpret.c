/* An interpreter of the IR that shares no code with the executors. See interpret.h. */
#include "property/interpret.h"

#include "batch/bind_batch.h"

enum {
    MAX_CALL_NUMBERS = 16
};

typedef struct machine {
    const sample *s;
    const ad_ir *ir;
    const ad_partition *partition;
    outcome *result;
    double *values, *slots;
    double passed[MAX_CALL_NUMBERS], returned[MAX_CALL_NUMBERS];
    const char *fault;
} machine;

static double *element(machine *m, const ad_instr *instr)
{
    const int level = (int)instr->port / m->s->port_count;
    const port *view = &m->s->ports[(int)instr->port % m->s->port_count];
    if (level < LEVELS && instr->column < (uint32_t)view->width)
        return &m->result->memory.numbers[level][view->first + (int)instr->column];
    m->fault = "an access lies outside the ports";
    return m->passed;
}

static void call(machine *m, const ad_instr *instr)
{
    const ad_function *f = m->ir->functions.items[instr->function];
    const double *x = m->passed, *y = x + f->inputs;
    AD_SCOPED double *kept = NULL;
    if ((instr->kind == AD_CALL_PULLBACK
             ? ad_function_pullback(f, x, m->returned, y, y + f->outputs, &kept)
             : ad_function_forward(f, x, m->returned)) != AD_OK)
        m->fault = ad_last_error();
}

static double execute(machine *m, const ad_instr *instr, const double x[3])
{
    switch ((ad_kind)instr->kind) {
    case AD_CONSTANT:
        return instr->constant;
    case AD_APPLY:
        return ad_op_value(instr->op, x[0], x[1], x[2]);
    case AD_UNIFORM:
    case AD_LOAD:
        return *element(m, instr);
    case AD_CALL_ARGUMENT:
        return m->passed[instr->position] = x[0];
    case AD_CALL:
    case AD_CALL_PULLBACK:
        if (x[AD_SKIP] == 0)
            call(m, instr);
        break;
    case AD_CALL_RESULT:
        return m->returned[instr->position];
    case AD_STORE:
    case AD_REDUCE:
        if (*element(m, instr) != UNWRITTEN)
            m->fault = "an input is overwritten, or an output is stored twice";
        return *element(m, instr) = x[AD_VALUE];
    case AD_TALLY:
        m->result->diverged |= instr->tally == AD_TALLY_DIVERGED && x[AD_VALUE] != 0;
        break;
    case AD_GUARD:
        m->result->diverged |= x[AD_VALUE] == 0;
        break;
    case AD_BEGIN_REVERSE:
        break;
    default:
        m->fault = "a whole batch of straight-line code has no use for indices or regions";
    }
    return 0;
}

static uint32_t home_of(const machine *m, ad_ref i)
{
    return m->partition ? m->partition->home[i] : AD_NO_HOME;
}

/* NULL if the value has none. */
static double *slot_of(const machine *m, ad_ref i)
{
    const ad_partition *partition = m->partition;
    if (!partition || partition->lifetimes[i].born >= partition->lifetimes[i].dies)
        return NULL;
    const uint32_t slot = partition->lifetimes[i].slot;
    if (partition->home[i] < partition->hoisted)
        return slot < partition->uniforms ? &m->slots[partition->slots + slot] : NULL;
    return slot < partition->slots ? &m->slots[slot] : NULL;
}

static double operand(machine *m, uint32_t kernel, ad_ref user, ad_ref i)
{
    if (i && i >= user)
        m->fault = "an operand comes after its user";
    else if (home_of(m, i) == AD_NO_HOME || home_of(m, i) == kernel)
        return m->values[i];
    else if (home_of(m, i) > kernel || !slot_of(m, i))
        m->fault = "a value of another kernel is not in a slot";
    else
        return *slot_of(m, i);
    return 0;
}

static void run_kernel(machine *m, uint32_t kernel)
{
    for (ad_ref i = 0; i < m->ir->code.count && !m->fault; i++) {
        if (home_of(m, i) != AD_NO_HOME && home_of(m, i) != kernel)
            continue;
        const ad_instr *instr = &m->ir->code.items[i];
        double x[3];
        for (int k = 0; k < 3; k++)
            x[k] = operand(m, kernel, i, instr->args[k]);
        m->values[i] = execute(m, instr, x);
        if (slot_of(m, i))
            *slot_of(m, i) = m->values[i];
    }
}

const char *interpret(const sample *s, const ad_ir *ir, const ad_partition *partition, int at,
                      outcome *result)
{
    const size_t slots = partition ? (size_t)partition->slots + partition->uniforms : 0;
    AD_SCOPED double *values = ad_array_new(ir->code.count + slots, sizeof *values);
    if (!values)
        return "out of memory";
    *result = (outcome){.memory = s->points[at]};
    for (int c = 0; c < s->column_count; c++)
        result->memory.numbers[c < s->input_count ? ADJOINT : PRIMAL][c] = UNWRITTEN;
    machine m = {s, ir, partition, result, values, .slots = values + ir->code.count};
    for (uint32_t kernel = 0; kernel < (partition ? partition->count : 1); kernel++)
        run_kernel(&m, kernel);
    return m.fault;
}
