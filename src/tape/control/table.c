/* The public functions of adtape/table.h.
 *
 * On a recording, an access at a constant index just moves a value, as one to a C array does. Any
 * other, and any to a table that such accesses have written, is kept as an event (tape/events.h),
 * so that a program can make it again. traced_tables.h handles accesses in a traced body. */
#include "tape/control/traced_tables.h"
#include "tape/events.h"
#include "tape/record.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>

/* Gives x in a form that the current recording may use, or fails the recording if x is stale. */
static ad_real checked(ad_real x)
{
    const ad_tape *tape = x.id_ ? ad_tape_current() : NULL;
    return !tape || ad_tape_owns(tape, x.id_) ? x : ad_record_identity(x);
}

/* Makes the table stale whenever the value is, which it holds or was written with. */
static void depend_on(ad_table *table, ad_real value)
{
    if (value.id_ && (ad_tape_current() || !ad_is_unrecorded_id(table->witness)))
        table->witness = value.id_;
}

static ad_status fill(ad_table *table, const ad_real *values)
{
    const ad_tape *tape = ad_tape_current();
    AD_TRY(tape ? ad_record_check() : AD_OK);
    if (tape && tape->symbolic)
        return ad_traced_table_declare(table, values);
    AD_TRY(ad_table_fill(table, values));
    for (size_t i = 0; values && i < table->size; i++) {
        table->entries->values[i] = checked(values[i]);
        depend_on(table, table->entries->values[i]);
    }
    return tape ? ad_record_check() : AD_OK;
}

static ad_status make(const ad_real *values, size_t size, ad_table **table)
{
    if (!table)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_table_new: table must not be NULL");
    *table = NULL;
    if (size < 1 || size > AD_MAX_TABLE_SIZE)
        return ad_fail(size ? AD_ERROR_LIMIT : AD_ERROR_ARGUMENT,
                       "a table of %zu entries; give it from 1 to %d", size, AD_MAX_TABLE_SIZE);
    ad_table *made = ad_table_without_entries(size);
    const ad_status status = made ? fill(made, values) : ad_fail_memory();
    if (status == AD_OK)
        *table = made;
    else
        ad_table_free(made);
    return status;
}

ad_status ad_table_new(const ad_real *values, size_t size, ad_table **table)
{
    return ad_tape_keep_error(make(values, size, table));
}

/* Whether the current recording, or with none the caller, may make this access to the table. Only
 * the recording that has the events of a computed table may add to them. */
static bool is_usable(int code, const ad_table *table)
{
    const ad_tape *tape = ad_tape_current();
    if (!table->entries)
        return tape && ad_tape_owns(tape, table->witness);
    if (table->is_computed && ad_code_writes_table(code))
        return tape && ad_tape_owns(tape->is_trace ? tape->holder : tape, table->witness);
    return !tape || !table->witness || ad_tape_owns(tape, table->witness) ||
           ad_record_can_capture(table->witness);
}

static ad_status check_access(int code, const ad_table *table)
{
    if (!table)
        return ad_fail(AD_ERROR_ARGUMENT, "the table is NULL; make one with ad_table_new");
    if (code == AD_CODE_SEARCH && table->size < 2)
        return ad_fail(AD_ERROR_ARGUMENT, "a search among one knot; give it two or more");
    if (!is_usable(code, table))
        return ad_fail(AD_ERROR_STALE,
                       "a table is stale: a body that has returned made it, or its values belong "
                       "to another recording; make it again with ad_table_new");
    return AD_OK;
}

/* Reads the entry or finds the interval, as `code` says. */
static ad_status look_up(int code, const ad_table *table, double key, ad_real *found)
{
    size_t k;
    AD_TRY(code == AD_CODE_GET ? ad_table_position(table, key, &k)
                               : ad_table_interval(table, key, &k));
    *found = code == AD_CODE_GET ? table->entries->values[k] : ad_const((double)k);
    return AD_OK;
}

/* Starts the event for an access. */
static ad_status begin_event(const ad_table *table, ad_event *event)
{
    AD_TRY(ad_events_bind(table, &event->binding));
    event->nodes.begin = ad_tape_length(ad_tape_current());
    return ad_events_will_access(event->binding, event->code);
}

static ad_status read_table(int code, const ad_table *table, ad_real key, ad_real *found)
{
    const ad_tape *tape = ad_tape_current();
    AD_TRY(tape ? ad_tape_first_error(tape) : AD_OK);
    AD_TRY(check_access(code, table));
    if (tape && tape->symbolic)
        return ad_traced_table_access(code, table, &key, found);
    key = checked(key);
    AD_TRY(tape ? ad_tape_first_error(tape) : AD_OK);
    AD_TRY(look_up(code, table, key.value_, found));
    const bool is_fixed = code == AD_CODE_GET ? !table->is_computed : !table->witness;
    if (!key.id_ && (is_fixed || !tape))
        return AD_OK;
    if (!tape) {
        /* The result gets the id that any operation on the key would get. */
        *found = ad_select(key, *found, *found);
        return AD_OK;
    }
    ad_event event = {.code = code, .outputs = 1, .operands = {key}};
    AD_TRY(begin_event(table, &event));
    *found = ad_record_identity(*found);
    return ad_events_add(event);
}

ad_real(ad_table_get)(const ad_table *table, ad_real index)
{
    ad_real entry;
    const ad_status status = read_table(AD_CODE_GET, table, index, &entry);
    return status == AD_OK ? entry : ad_record_failure(status, NAN);
}

ad_real(ad_table_search)(const ad_table *knots, ad_real x)
{
    ad_real interval;
    const ad_status status = read_table(AD_CODE_SEARCH, knots, x, &interval);
    return status == AD_OK ? interval : ad_record_failure(status, NAN);
}

/* Changes the entry at a position. The index is the one that gave the position. */
static ad_status update(int code, ad_table *table, size_t position, ad_real index, ad_real value)
{
    if (code == AD_CODE_ADD_TO)
        value = ad_add(table->entries->values[position], value);
    AD_TRY(ad_table_assign(table, position, value));
    depend_on(table, value);
    depend_on(table, index);
    return AD_OK;
}

static ad_status write_table(int code, ad_table *table, ad_real index, ad_real value)
{
    const ad_tape *tape = ad_tape_current();
    AD_TRY(tape ? ad_tape_first_error(tape) : AD_OK);
    AD_TRY(check_access(code, table));
    if (tape && tape->symbolic)
        return ad_traced_table_access(code, table, (ad_real[]){index, value}, &(ad_real){0});
    index = checked(index);
    value = checked(value);
    AD_TRY(tape ? ad_tape_first_error(tape) : AD_OK);
    size_t position;
    AD_TRY(ad_table_position(table, index.value_, &position));
    if (!tape)
        return update(code, table, position, index, value);
    table->is_computed |= index.id_ != 0;
    /* The sum must be a node outside the event, since a read at a constant index will return it. */
    if (code == AD_CODE_ADD_TO && !table->is_computed) {
        value = ad_add(table->entries->values[position], value);
        code = AD_CODE_SET;
    }
    const ad_table_binding *binding = ad_events_find(tape->events, table);
    if (!table->is_computed && !(binding && binding->initial)) {
        AD_TRY(update(code, table, position, index, value));
        return ad_record_check();
    }
    ad_event event = {.code = code, .operands = {index, value}};
    AD_TRY(begin_event(table, &event));
    AD_TRY(update(code, table, position, index, value));
    tape->events->bindings.items[event.binding].version = table->version;
    return ad_events_add(event);
}

ad_status(ad_table_set)(ad_table *table, ad_real index, ad_real value)
{
    return ad_tape_keep_error(write_table(AD_CODE_SET, table, index, value));
}

ad_status(ad_table_add)(ad_table *table, ad_real index, ad_real value)
{
    return ad_tape_keep_error(write_table(AD_CODE_ADD_TO, table, index, value));
}
