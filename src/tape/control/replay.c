/* Runs the steps of steps.h. Each one calls what the body called, so the recording gets the nodes
 * that C's own loop would have given it, and none for the turn or for other constants.
 *
 * A while loop that does not end would fill memory long before it reached the limit on turns. So
 * once a call with such a loop has recorded many nodes, the rest of it is *rehearsed*: run on a
 * copy of the registers with the recording paused. Only if that ends does recording go on. A call
 * with effects, such as stores, cannot be run twice, so its while loops get a limit on memory. */
#include "tape/control/control.h"
#include "tape/control/steps.h"

/* The records after which a call is rehearsed. They take 25 MB. */
#define REHEARSE_AFTER (UINT64_C(1) << 20)

/* That limit, for a tape that has no cap of the user's. */
#define MAX_UNREHEARSED_BYTES (UINT64_C(1) << 30)

typedef struct machine {
    ad_steps *steps;
    ad_real *registers;
    const ad_tape *tape;  /* the recording, which a rehearsal pauses */
    uint32_t label;       /* under which the recording is */
    uint64_t rehearse_at; /* the id of the node from which on a rehearsal is due */
    /* The steps of the latest while loop that no other encloses, and the bytes that the recording
     * held as it began. */
    size_t while_opener, while_end;
    uint64_t bytes_before_while;
    /* In a rehearsal: its first failure, and the nodes that the recording still has room for. */
    const ad_failure *failure; /* NULL in any other run */
    int64_t nodes_left;
} machine;

static const uint32_t *operands_of(const machine *m, const ad_step *step)
{
    return m->steps->operands.items + step->first;
}

/* Copies the operands of the step, from operand k on, to consecutive places. */
static ad_real *gather(const machine *m, const ad_step *step, size_t k, ad_real *values)
{
    const uint32_t *x = operands_of(m, step);
    for (size_t i = k; i < step->count; i++)
        values[i - k] = m->registers[x[i]];
    return values;
}

AD_INLINE_ ad_real operate(const machine *m, const ad_step *step)
{
    const uint32_t *x = operands_of(m, step);
    const ad_real *r = m->registers;
    switch (step->code) {
    case AD_OP_ADD:
        return ad_add_(r[x[0]], r[x[1]]);
    case AD_OP_SUB:
        return ad_sub_(r[x[0]], r[x[1]]);
    case AD_OP_MUL:
        return ad_mul_(r[x[0]], r[x[1]]);
    case AD_OP_DIV:
        return ad_div_(r[x[0]], r[x[1]]);
    default:
        break;
    }
    const ad_real *values = gather(m, step, 0, m->steps->gathered.items);
    if (step->code < AD_OP_COUNT)
        return ad_record_operation((ad_op)step->code, values);
    const ad_fused op = (ad_fused)(step->code - AD_CODE_FUSED);
    return ad_code_is_draw(step->code) ? ad_record_draw(op, values)
                                       : ad_record_fused(op, values, step->count);
}

static ad_status declare_table(const machine *m, const ad_step *step)
{
    const ad_step_table *local = &m->steps->tables.items[step->table];
    if (local->table->entries && local->has_fixed_entries && !local->is_written)
        return AD_OK;
    return ad_table_fill(local->table,
                         step->count > 1 ? gather(m, step, 1, m->steps->gathered.items) : NULL);
}

static ad_status access_table(const machine *m, const ad_step *step)
{
    ad_table *table = m->steps->tables.items[step->table].table;
    const uint32_t *x = operands_of(m, step);
    ad_real *r = m->registers;
    size_t k;
    if (step->code == AD_CODE_SEARCH) {
        AD_TRY(ad_table_interval(table, r[x[1]].value_, &k));
        r[step->target] = ad_const((double)k);
        return AD_OK;
    }
    AD_TRY(ad_table_position(table, r[x[1]].value_, &k));
    const ad_real entry = table->entries->values[k];
    if (step->code == AD_CODE_GET) {
        r[step->target] = entry;
        return AD_OK;
    }
    return ad_table_assign(table, k, step->code == AD_CODE_SET ? r[x[2]] : ad_add_(entry, r[x[2]]));
}

/* Enters the region whose opener is step *at, or skips to its end. */
static ad_status open_region(const machine *m, size_t *at)
{
    const ad_step *opener = &m->steps->list.items[*at];
    const uint32_t *x = operands_of(m, opener);
    ad_real *r = m->registers;
    bool enters = r[x[0]].value_ != 0;
    r[opener->target] = ad_const(0);
    if (opener->code == AD_CODE_FOR) {
        AD_TRY(ad_check_bounds(r[x[0]].value_, r[x[1]].value_, r[x[2]].value_));
        enters = r[x[0]].value_ < r[x[1]].value_;
        /* The counter is an integer, so it is never -0. */
        r[opener->target] = ad_const((double)(int64_t)r[x[0]].value_);
    }
    if (!enters)
        *at = opener->partner;
    /* The first state goes to the carries, or to the results. */
    if (!enters || opener->code != AD_CODE_IF)
        gather(m, opener, ad_operands_before_state(opener->code),
               r + m->steps->list.items[*at].target + 1);
    return AD_OK;
}

/* Ends a turn at step *at, and goes back to the opener if there is another. */
static ad_status end_turn(const machine *m, size_t *at)
{
    const ad_step *end = &m->steps->list.items[*at], *opener = &m->steps->list.items[end->partner];
    ad_real *r = m->registers;
    /* The next state passes through the results, so that all carries change at once. */
    const ad_real *next = gather(m, end, 1, r + end->target + 1);
    if (opener->code == AD_CODE_IF)
        return AD_OK;
    const int64_t turn = (int64_t)r[opener->target].value_ + 1;
    const double bound = r[operands_of(m, opener)[1]].value_;
    if (opener->code == AD_CODE_FOR ? turn == (int64_t)bound
                                    : r[operands_of(m, end)[0]].value_ == 0)
        return AD_OK;
    if (turn == (int64_t)bound)
        return ad_fail_endless(bound);
    r[opener->target] = ad_const((double)turn);
    for (size_t c = 0; c + 1 < end->count; c++)
        r[opener->target + 1 + c] = next[c];
    *at = end->partner;
    return AD_OK;
}

static ad_status run(machine *m, size_t first);

/* Runs the steps from `first` on, with nothing recorded. The results of active values get
 * unrecorded ids, by which the rehearsal counts the nodes that it stands for. */
static ad_status run_paused(const machine *m, ad_real *registers, size_t first)
{
    ad_failure failure = {.status = AD_OK};
    machine copy = {.steps = m->steps,
                    .registers = registers,
                    .tape = m->tape,
                    .nodes_left =
                        (int64_t)(ad_storage_nodes_allowed(m->tape) - ad_tape_length(m->tape)),
                    .failure = &failure};
    ad_tape *paused = ad_tape_switch(NULL);
    ad_failure *const outer = ad_tape_catch_errors(&failure);
    const bool was_passive = ad_record_set_passive(true);
    const bool had_ids = ad_record_set_unrecorded_ids(true);
    const ad_status status = run(&copy, first);
    ad_record_set_unrecorded_ids(had_ids);
    ad_record_set_passive(was_passive);
    ad_tape_catch_errors(outer);
    ad_tape_switch(paused);
    return status;
}

/* The entries of the tables are held meanwhile, so that the rehearsal writes to copies. */
static ad_status rehearse(const machine *m, size_t first)
{
    const ad_steps *s = m->steps;
    AD_SCOPED ad_real *registers = ad_array_new(s->registers.count, sizeof *registers);
    AD_SCOPED ad_entries **saved =
        (ad_entries **)ad_array_new(s->tables.count, sizeof(ad_entries *));
    if (!registers || !saved)
        return ad_fail_memory();
    memcpy(registers, m->registers, s->registers.count * sizeof *registers);
    for (size_t t = 0; t < s->tables.count; t++)
        if (s->tables.items[t].table->entries)
            saved[t] = ad_entries_retain(s->tables.items[t].table->entries);
    const ad_status status = run_paused(m, registers, first);
    for (size_t t = 0; t < s->tables.count; t++) {
        ad_table *table = s->tables.items[t].table;
        ad_entries_release(table->entries);
        if (table->entries != saved[t])
            table->entries = saved[t];
    }
    return status;
}

static uint64_t recorded_bytes(const ad_tape *tape)
{
    return ad_tape_length(tape) * AD_RECORD_BYTES + tape->call_bytes;
}

static bool is_in_while(const machine *m, size_t at)
{
    return at > m->while_opener && at <= m->while_end;
}

static void note_while(machine *m, size_t opener)
{
    if (is_in_while(m, opener))
        return;
    m->while_opener = opener;
    m->while_end = m->steps->list.items[opener].partner;
    m->bytes_before_while = recorded_bytes(m->tape);
}

static ad_status check_memory(const machine *m, size_t at)
{
    if (!is_in_while(m, at) || m->tape->max_bytes || m->tape->max_nodes ||
        recorded_bytes(m->tape) - m->bytes_before_while <= MAX_UNREHEARSED_BYTES)
        return AD_OK;
    return ad_fail(AD_ERROR_LIMIT,
                   "ad_while did not end within 1 GiB of recording; check its condition, or set a "
                   "limit of your own with ad_tape_set_limits");
}

/* Comes after each turn, whose successor starts at step `next`. */
static ad_status check_progress(machine *m, size_t next)
{
    if (!m->failure) {
        AD_TRY(ad_tape_first_error(m->tape));
        AD_TRY(m->steps->has_effects ? check_memory(m, next) : AD_OK);
        if (ad_thread_cursor_.next < m->rehearse_at)
            return AD_OK;
        m->rehearse_at = UINT64_MAX;
        return rehearse(m, next);
    }
    if (m->failure->status != AD_OK)
        return ad_fail(m->failure->status, "%s", m->failure->message);
    if (m->nodes_left < 0)
        return ad_fail(AD_ERROR_LIMIT,
                       "ad_while did not end within the tape's limit on nodes or memory; check its "
                       "condition, or raise the limit with ad_tape_set_limits");
    return AD_OK;
}

/* Takes step *at, which is no operation. It may jump, and the step after *at is the next. */
static ad_status take_special(machine *m, size_t *at)
{
    const ad_step *step = &m->steps->list.items[*at];
    switch (step->code) {
    case AD_CODE_WHILE:
        note_while(m, *at);
        return open_region(m, at);
    case AD_CODE_FOR:
    case AD_CODE_IF:
        return open_region(m, at);
    case AD_CODE_END:
        AD_TRY(end_turn(m, at));
        return check_progress(m, *at + 1);
    case AD_CODE_TABLE:
        return declare_table(m, step);
    case AD_CODE_CALL: {
        const ad_call *call = &m->steps->traces->calls.items[step->call];
        return call->deferred->make(call->data, gather(m, step, 0, m->steps->gathered.items),
                                    m->registers + step->target + 1);
    }
    case AD_CODE_GUARD:
        return AD_OK;
    default:
        return access_table(m, step);
    }
}

static ad_status run(machine *m, size_t first)
{
    const ad_step *list = m->steps->list.items;
    for (size_t at = first, count = m->steps->list.count; at < count; at++) {
        const ad_step *step = &list[at];
        if (step->label != m->label && !m->failure) {
            m->label = step->label;
            AD_TRY(ad_tape_switch_label(m->label));
        }
        if (ad_code_is_operation(step->code)) {
            const ad_real y = m->registers[step->target] = operate(m, step);
            m->nodes_left -= y.id_ != 0;
        } else {
            size_t last = at;
            AD_TRY(take_special(m, &last));
            at = last;
        }
    }
    return AD_OK;
}

ad_status ad_steps_replay(ad_steps *steps)
{
    const ad_tape *tape = ad_tape_current();
    const uint32_t label = ad_tape_open_label(tape);
    const bool is_rehearsed = steps->has_while && !steps->has_effects;
    machine m = {.steps = steps,
                 .registers = steps->registers.items,
                 .tape = tape,
                 .label = label,
                 .rehearse_at =
                     is_rehearsed ? ad_thread_cursor_.next + REHEARSE_AFTER : UINT64_MAX};
    AD_TRY(run(&m, 0));
    return m.label == label ? ad_record_check() : ad_tape_switch_label(label);
}

ad_status ad_steps_record_guards(ad_steps *steps)
{
    if (!steps->has_guards)
        return AD_OK;
    const machine m = {.steps = steps, .registers = steps->registers.items};
    AD_SCOPED bool *is_needed = ad_array_new(steps->registers.count, sizeof *is_needed);
    if (!is_needed)
        return ad_fail_memory();
    for (size_t at = steps->list.count; at-- > 0;) {
        const ad_step *step = &steps->list.items[at];
        is_needed[step->target] |= step->code == AD_CODE_GUARD;
        for (size_t k = 0; is_needed[step->target] && k < step->count; k++)
            is_needed[operands_of(&m, step)[k]] = true;
    }
    for (size_t at = 0; at < steps->list.count; at++) {
        const ad_step *step = &steps->list.items[at];
        if (step->code == AD_CODE_GUARD)
            ad_value(m.registers[operands_of(&m, step)[0]]);
        else if (is_needed[step->target])
            m.registers[step->target] = operate(&m, step);
    }
    return ad_record_check();
}
