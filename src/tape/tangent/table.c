/* The tangent table, and the public functions that attach and read tangents: see table.h. */
#include "tape/tangent/table.h"

#include "base/fpu.h"
#include "tape/events.h"
#include "tape/record.h"
#include "tape/tangent/nesting.h"
#include "tape/tangent/node.h"

#include <adtape/view.h>
#include <math.h>
#include <string.h>

/* What the table knows of a node. */
typedef struct visited {
    double value;
    size_t end; /* of its tangents in `rows`, or 0 if it has none */
    ad_nesting_stamp stamp;
} visited;

/* A recording's tangent table. The tape points to its first field. */
typedef struct table {
    ad_tangent_table tangent_table;
    size_t k;                    /* the number of directions; 0 until a scalar has tangents */
    AD_VECTOR(visited) nodes;    /* by node, as far as the table has caught up */
    AD_VECTOR(ad_real) rows;     /* k tangents for each node that has any */
    AD_VECTOR(ad_dual) operands; /* scratch for the node being visited */
} table;

static table *table_of(const ad_tape *tape)
{
    return tape ? (table *)tape->tangent_table : NULL;
}

/* Whether the tape's own nodes can have tangents: it is the user's, or a parallel loop's. */
static bool can_hold_tangents(const ad_tape *tape)
{
    return !tape->captures || (tape->symbolic && !tape->is_trace);
}

static const ad_real *row_of(const table *t, uint64_t node)
{
    const size_t end = t->nodes.items[node].end;
    return end ? t->rows.items + end - t->k : NULL;
}

static bool are_zero(const ad_real *tangents, size_t k)
{
    for (size_t d = 0; d < k; d++)
        if (tangents[d].id_ || tangents[d].value_ != 0)
            return false;
    return true;
}

static ad_status check_count(const table *t, size_t k)
{
    if (t && t->k && t->k != k)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu tangents meet %zu in one loop or recording; give all views and "
                       "scalars there the same number",
                       k, t->k);
    return AD_OK;
}

/* Sets the tangents of a visited node. Tangents that are all the constant 0 are stored as none. */
static ad_status store_row(table *t, uint64_t node, const ad_real *tangents, size_t k)
{
    AD_TRY(check_count(t, k));
    t->k = k;
    t->nodes.items[node].end = 0;
    if (are_zero(tangents, k))
        return AD_OK;
    AD_TRY(ad_storage_charge(ad_tape_current(), k * sizeof *tangents));
    if (!ad_vector_reserve(&t->rows, t->rows.count + k))
        return ad_fail_memory();
    memcpy(t->rows.items + t->rows.count, tangents, k * sizeof *tangents);
    t->rows.count += k;
    t->nodes.items[node].end = t->rows.count;
    return AD_OK;
}

static ad_status refuse(const char *name)
{
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "\"%.100s\" has no rule for tangents, but an operand has some; write it with "
                   "our operations or ad_rule, or drop them with ad_stop_gradient",
                   name);
}

static ad_status find(ad_real x, ad_real *tangents, size_t *k, ad_nesting_stamp *stamp);

/* The nesting stamp that a node gets from its operands. An output, a carry or a result has that of
 * the node before it, and so of its call or its bracket. */
static ad_nesting_stamp inherited(const table *t, const ad_tape *tape, const ad_entry *entry)
{
    if (entry->code == AD_CODE_OUTPUT || entry->code == AD_CODE_CARRY ||
        entry->code == AD_CODE_RESULT)
        return t->nodes.items[entry->node - 1].stamp;
    ad_nesting_stamp stamp = {0};
    for (size_t i = 0; i < entry->count && ad_nesting_propagates(entry->code); i++) {
        const ad_operand operand = ad_entry_operand(tape, entry, i);
        if (operand.active)
            stamp = ad_nesting_merge(stamp, t->nodes.items[operand.node].stamp);
    }
    return stamp;
}

/* Visits the next node, and computes its value. If it is one of the user's nodes, and not one that
 * was recorded to compute a tangent, this also records its tangents. */
static ad_status visit(table *t, const ad_tape *tape, bool is_users_node)
{
    const uint64_t node = t->nodes.count, first = ad_tape_cursor(tape)->first;
    const ad_entry entry = ad_tape_entry(tape, node);
    if (!ad_vector_reserve(&t->operands, entry.count + 3) ||
        !ad_vector_push(&t->nodes, (visited){.value = entry.value}))
        return ad_fail_memory();
    ad_dual *x = memset(t->operands.items, 0, 3 * sizeof *x);
    bool reached = false;
    for (size_t i = 0; i < entry.count; i++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, i);
        x[i] = !operand.active
                   ? (ad_dual){.value = ad_const(operand.constant)}
                   : (ad_dual){.value = ad_make_real_(t->nodes.items[operand.node].value,
                                                      first + operand.node),
                               .tangents = row_of(t, operand.node)};
        reached |= x[i].tangents != NULL;
    }
    double *value = &t->nodes.items[node].value;
    if (entry.code < AD_OP_COUNT)
        *value =
            ad_op_value((ad_op)entry.code, x[0].value.value_, x[1].value.value_, x[2].value.value_);

    ad_real tangents[AD_MAX_TANGENTS];
    size_t k = 0;
    ad_nesting_stamp *stamp = &t->nodes.items[node].stamp;
    if (is_users_node && entry.code == AD_CODE_CAPTURE)
        AD_TRY(find(ad_make_real_(*value, entry.origin), tangents, &k, stamp));
    else if (is_users_node)
        *stamp = inherited(t, tape, &entry);
    /* A preaccumulated row has no rule for tangents. In a parallel loop's body, a node with that
     * code is an access to a view, whose tangents the loop handles. */
    if (is_users_node && reached && entry.code == AD_CODE_LINEAR && !tape->symbolic)
        return refuse(ad_entry_name(tape, &entry));
    if (is_users_node && reached && ad_code_is_operation(entry.code) &&
        !ad_code_is_draw(entry.code)) {
        k = t->k;
        AD_TRY(ad_record_tangents(&entry, ad_make_real_(*value, first + node), x, k, tangents));
    }
    return k ? store_row(t, node, tangents, k) : AD_OK;
}

/* Catches up with the current recording. The nodes that this itself records are visited too. */
static ad_status visit_new_nodes(table *t)
{
    AD_HOLD_TRAPS_IF_ON;
    ad_tape *tape = ad_tape_current();
    const uint64_t end = ad_tape_length(tape);
    AD_TRY(ad_record_check());
    const size_t before = t->nodes.count;
    while (t->nodes.count < ad_tape_length(tape))
        AD_TRY(ad_tape_keep_error(visit(t, tape, t->nodes.count < end)));
    return ad_storage_charge(tape, (t->nodes.count - before) * sizeof(visited));
}

static ad_status check_call(const ad_call *call, const ad_real *x, size_t n)
{
    ad_real tangents[AD_MAX_TANGENTS];
    for (size_t i = 0, k; i < n && !call->carries_tangents; i++) {
        AD_TRY(ad_tangents_of(x[i], tangents, &k));
        if (k)
            return refuse(call->name);
    }
    return AD_OK;
}

/* A node that has not been visited has given its tangents to no other. */
static bool has_row(const ad_tape *tape, uint64_t id)
{
    const uint64_t node = id - ad_tape_cursor(tape)->first;
    return node < table_of(tape)->nodes.count && row_of(table_of(tape), node);
}

/* Values enter events as the captures of traces, as the first entries of tables, and by writes. */
static bool events_use_tangents(const ad_tape *tape)
{
    const ad_events *events = tape->events;
    if (!events || tape->status != AD_OK)
        return false;
    for (size_t b = 0; b < events->bindings.count; b++) {
        const ad_table_binding *bound = &events->bindings.items[b];
        for (size_t k = 0; bound->initial && bound->table->witness && k < bound->table->size; k++)
            if (has_row(tape, bound->initial->values[k].id_))
                return true;
    }
    for (size_t e = 0; e < events->list.count; e++) {
        const ad_event *event = &events->list.items[e];
        if (ad_code_writes_table(event->code) && has_row(tape, event->operands[1].id_))
            return true;
        if (!ad_code_opens_region(event->code))
            continue;
        for (uint64_t node = event->trace.begin; node < event->trace.end; node++) {
            const ad_entry entry = ad_tape_entry(tape->traces, node);
            if (entry.code == AD_CODE_CAPTURE && has_row(tape, entry.origin))
                return true;
        }
    }
    return false;
}

static void release(ad_tangent_table *tangent_table)
{
    table *t = (table *)tangent_table;
    free(t->nodes.items);
    free(t->rows.items);
    free(t->operands.items);
    free(t);
}

static ad_status open_table(ad_tape *tape)
{
    if (tape->tangent_table)
        return AD_OK;
    table *t = calloc(1, sizeof *t);
    if (!t)
        return ad_fail_memory();
    t->tangent_table = (ad_tangent_table){
        .check_call = check_call, .events_use_tangents = events_use_tangents, .release = release};
    tape->tangent_table = &t->tangent_table;
    return AD_OK;
}

ad_status ad_tangents_begin(void)
{
    ad_tape *tape = ad_tape_current();
    return tape && !tape->captures ? open_table(tape) : AD_OK;
}

bool ad_tangents_exist(void)
{
    for (const ad_tape *tape = ad_tape_current(); tape; tape = tape->captures ? tape->outer : NULL)
        if (table_of(tape) && table_of(tape)->rows.count)
            return true;
    return false;
}

ad_status ad_tangents_catch_up(void)
{
    ad_tape *tape = ad_tape_current();
    if (!ad_tangents_exist() || !can_hold_tangents(tape))
        return AD_OK;
    AD_TRY(open_table(tape));
    return visit_new_nodes(table_of(tape));
}

size_t ad_tangent_count_(void)
{
    const ad_tape *tape = ad_tape_current();
    return table_of(tape) && !tape->captures ? table_of(tape)->k : 0;
}

/* The nesting stamp of a node of the current recording that has been visited. */
static ad_nesting_stamp *stamp_of(ad_real x)
{
    const ad_tape *tape = ad_tape_current();
    return &table_of(tape)->nodes.items[x.id_ - ad_tape_cursor(tape)->first].stamp;
}

static ad_status replace_row(ad_real x, const ad_real *tangents, size_t k)
{
    AD_TRY(ad_record_check());
    ad_tape *tape = ad_tape_current();
    if (!can_hold_tangents(tape) || tape->preaccumulation)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "a scalar cannot take tangents inside a preaccumulation, or a step or a "
                       "body that the library records; attach them before it, or keep them in a "
                       "view with tangents");
    AD_TRY(open_table(tape));
    AD_TRY(visit_new_nodes(table_of(tape)));
    return store_row(table_of(tape), x.id_ - ad_tape_cursor(tape)->first, tangents, k);
}

ad_status ad_tangents_set(ad_real x, const ad_real *tangents, size_t k)
{
    AD_TRY(replace_row(x, tangents, k));
    *stamp_of(x) = ad_nesting_merge(*stamp_of(x), ad_nesting_seed());
    return AD_OK;
}

ad_status ad_tangents_refuse_unrecorded(void)
{
    return ad_fail(AD_ERROR_STATE,
                   "a scalar comes from views with tangents, but can keep its "
                   "tangents only in a recording, and not in a checkpointed step; begin one, "
                   "add into a view with tangents, or use ad_view_plane 0");
}

static ad_status read_row(ad_real x, ad_real *tangents, size_t *k, ad_nesting_stamp *stamp)
{
    ad_tape *tape = ad_tape_current();
    if (!ad_tangents_exist() || !can_hold_tangents(tape))
        return AD_OK;
    AD_TRY(open_table(tape));
    table *t = table_of(tape);
    const uint64_t node = x.id_ - ad_tape_cursor(tape)->first;
    if (node >= t->nodes.count)
        AD_TRY(visit_new_nodes(t));
    *stamp = t->nodes.items[node].stamp;
    if (row_of(t, node)) {
        *k = t->k;
        memcpy(tangents, row_of(t, node), t->k * sizeof *tangents);
    }
    return AD_OK;
}

/* Finds the tangents and the stamp of x, in the table of whichever open recording x belongs to. It
 * recurses through `visit` at most once, since only a parallel loop's body both has a table and
 * captures values. */
static ad_status find(ad_real x, ad_real *tangents, size_t *k, ad_nesting_stamp *stamp)
{
    *k = 0;
    *stamp = (ad_nesting_stamp){0};
    ad_tape *owner = x.id_ ? ad_tape_current() : NULL;
    while (owner && !ad_tape_owns(owner, x.id_))
        owner = owner->captures ? owner->outer : NULL;
    if (!owner)
        return AD_OK;
    ad_tape *innermost = ad_tape_switch(owner);
    const ad_status status = read_row(x, tangents, k, stamp);
    ad_tape_switch(innermost);
    return status;
}

ad_status ad_tangents_of(ad_real x, ad_real *tangents, size_t *k)
{
    ad_nesting_stamp stamp;
    return find(x, tangents, k, &stamp);
}

ad_status ad_tangents_check_nesting(ad_real x)
{
    ad_real tangents[AD_MAX_TANGENTS];
    size_t k;
    ad_nesting_stamp stamp;
    AD_TRY(find(x, tangents, &k, &stamp));
    return ad_nesting_check(stamp);
}

static ad_status check_arguments(const ad_real *tangents, size_t k)
{
    if (!tangents)
        return ad_fail(AD_ERROR_ARGUMENT, "the array of tangents must not be NULL");
    if (k < 1 || k > AD_MAX_TANGENTS)
        return ad_fail(k ? AD_ERROR_LIMIT : AD_ERROR_ARGUMENT, "%zu tangents; ask for 1 to %d", k,
                       AD_MAX_TANGENTS);
    return ad_record_check();
}

ad_real ad_tangents_give(ad_real x, const ad_real *tangents, size_t k)
{
    ad_status status = check_arguments(tangents, k);
    ad_real own[AD_MAX_TANGENTS];
    for (size_t d = 0; status == AD_OK && d < k; d++)
        own[d] = tangents[d].id_ ? ad_record_identity(tangents[d]) : tangents[d];
    if (status == AD_OK) {
        x = ad_record_identity(x);
        status = ad_tangents_set(x, own, k);
    }
    return status == AD_OK ? x : ad_record_failure(status, NAN);
}

ad_real ad_tangents_attach(ad_real x, const ad_real *tangents, size_t k)
{
    x = ad_tangents_give(x, tangents, k);
    if (x.id_ != AD_FAILED_ID)
        *stamp_of(x) = are_zero(tangents, k) ? (ad_nesting_stamp){0} : ad_nesting_seed();
    return x;
}

/* Replaces a tangent that is about to be handed out by a copy that has no tangents itself. The
 * original may have some, since it may be one of the user's nodes, as the tangent of exp(x) is. */
static ad_status detach(ad_real *tangent, size_t k, ad_nesting_stamp stamp)
{
    static const ad_real zeros[AD_MAX_TANGENTS];
    *tangent = ad_record_identity(*tangent);
    AD_TRY(replace_row(*tangent, zeros, k));
    *stamp_of(*tangent) = stamp;
    return AD_OK;
}

/* Checks the arguments of a public read, and gets the k tangents of y, which are zeros if it has
 * none. */
static ad_status fetch(ad_real y, ad_real *tangents, size_t k, ad_nesting_stamp *stamp)
{
    AD_TRY(check_arguments(tangents, k));
    const ad_tape *tape = ad_tape_current();
    if (y.id_ && !ad_tape_owns(tape, y.id_))
        y = ad_record_identity(y);
    AD_TRY(ad_record_check());
    if (!can_hold_tangents(tape))
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "a step or a body that the library records cannot read "
                       "tangents; read them before or after it");
    ad_real found[AD_MAX_TANGENTS];
    size_t count;
    AD_TRY(find(y, found, &count, stamp));
    AD_TRY(check_count(table_of(tape), k));
    for (size_t d = 0; d < k; d++)
        tangents[d] = count ? found[d] : ad_const(0);
    return AD_OK;
}

static ad_status read_tangents(ad_real y, ad_real *tangents, size_t k)
{
    ad_nesting_stamp stamp;
    AD_TRY(fetch(y, tangents, k, &stamp));
    AD_TRY(ad_nesting_check(stamp));
    const bool may_be_confused = ad_tangents_exist() && ad_nesting_has_earlier_seed(stamp);
    for (size_t d = 0; d < k; d++)
        if (tangents[d].id_ || may_be_confused)
            AD_TRY(detach(&tangents[d], k, ad_nesting_read()));
    return AD_OK;
}

ad_status ad_tangents_read(ad_real y, ad_real *tangents, size_t k)
{
    const ad_status status = read_tangents(y, tangents, k);
    for (size_t d = 0; status != AD_OK && tangents && k <= AD_MAX_TANGENTS && d < k; d++)
        tangents[d] = ad_make_real_(NAN, AD_FAILED_ID);
    return ad_tape_keep_error(status);
}

ad_status ad_tangents_to_send_(ad_real y, ad_real *tangents, size_t k)
{
    ad_nesting_stamp stamp;
    AD_TRY(ad_tape_keep_error(fetch(y, tangents, k, &stamp)));
    for (size_t d = 0; d < k; d++)
        if (tangents[d].id_)
            AD_TRY(ad_tape_keep_error(detach(&tangents[d], k, (ad_nesting_stamp){0})));
    return AD_OK;
}
