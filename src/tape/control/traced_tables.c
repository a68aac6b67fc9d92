/* The nodes for tables in a traced body: see traced_tables.h. */
#include "tape/control/traced_tables.h"

#include "tape/events.h"
#include "tape/record.h"
#include "tape/tangent/table.h"

#include <adtape/ops.h>
#include <math.h>

static uint64_t record_table(const ad_real *values, size_t size)
{
    const ad_real count = ad_const((double)size);
    const ad_operands groups[] = {{&count, 1}, {values, values ? size : 0}};
    return ad_record_node(AD_CODE_TABLE, NAN, groups, AD_LENGTH(groups), NULL).id_;
}

static ad_real record_access(int code, ad_real table, const ad_real *operands)
{
    const ad_operands groups[] = {{&table, 1}, {operands, ad_code_writes_table(code) ? 2 : 1}};
    return ad_record_node(code, NAN, groups, AD_LENGTH(groups), NULL);
}

static bool may_meet_tangents(void)
{
    return !ad_tape_current()->is_trace && ad_tangents_exist();
}

/* Declares the second table. `tangents` has table->directions times as many as the first. */
static ad_status record_tangents(ad_table *table, const ad_real *tangents)
{
    if (table->size * table->directions > AD_MAX_TABLE_SIZE)
        return ad_fail(AD_ERROR_LIMIT,
                       "the tangents of a table are more than the limit of %d entries; use a view",
                       AD_MAX_TABLE_SIZE);
    table->tangents = record_table(tangents, table->size * table->directions);
    return ad_record_check();
}

/* Declares the tangents of a table's first values, if any of them has some. */
static ad_status declare_tangents(ad_table *table, const ad_real *values)
{
    AD_SCOPED ad_real *all = NULL;
    for (size_t i = 0; i < table->size; i++) {
        ad_real tangents[AD_MAX_TANGENTS];
        size_t k;
        AD_TRY(ad_tangents_of(values[i], tangents, &k));
        if (k && !all) {
            table->directions = k;
            all = ad_array_new(table->size * k, sizeof *all);
            if (!all)
                return ad_fail_memory();
        }
        for (size_t d = 0; d < AD_MIN(k, table->directions); d++)
            all[d * table->size + i] = tangents[d];
    }
    return all ? record_tangents(table, all) : AD_OK;
}

ad_status ad_traced_table_declare(ad_table *table, const ad_real *values)
{
    ad_tape *tape = ad_tape_current();
    tape->has_control = true;
    table->region = tape->nesting.opener;
    table->witness = record_table(values, table->size);
    AD_TRY(ad_record_check());
    return values && may_meet_tangents() ? declare_tangents(table, values) : AD_OK;
}

/* Where the second table keeps the tangent in direction d of the entry at this index. */
static ad_real tangent_index(const ad_table *table, ad_real index, size_t d)
{
    return d ? ad_add(index, (double)(d * table->size)) : index;
}

static ad_status read_tangents(const ad_table *table, ad_real index, ad_real entry)
{
    ad_real tangents[AD_MAX_TANGENTS];
    for (size_t d = 0; d < table->directions; d++) {
        const ad_real at = tangent_index(table, index, d);
        tangents[d] = record_access(AD_CODE_GET, ad_make_real_(NAN, table->tangents), &at);
    }
    AD_TRY(ad_record_check());
    return ad_tangents_set(entry, tangents, table->directions);
}

static ad_status await_tangents(ad_table *table)
{
    ad_events *events;
    AD_TRY(ad_events_open(&events));
    return ad_vector_push(&events->awaiting_tangents, ad_table_retain(table)) ? AD_OK
                                                                              : ad_fail_memory();
}

static ad_status write_tangents(int code, ad_table *table, const ad_real *operands)
{
    ad_real tangents[AD_MAX_TANGENTS];
    size_t k;
    AD_TRY(ad_tangents_of(operands[1], tangents, &k));
    if (k && !table->tangents) {
        table->directions = k;
        if (table->region != ad_tape_current()->nesting.opener)
            return await_tangents(table);
        AD_TRY(record_tangents(table, NULL));
    }
    for (size_t d = 0; table->tangents && d < table->directions && (k || code == AD_CODE_SET); d++)
        record_access(
            code, ad_make_real_(NAN, table->tangents),
            (ad_real[]){tangent_index(table, operands[0], d), k ? tangents[d] : ad_const(0)});
    return ad_record_check();
}

/* Accesses a table that is a node of the tape. */
static ad_status access_own(int code, ad_table *table, const ad_real *operands, ad_real *result)
{
    *result = record_access(code, ad_make_real_(NAN, table->witness), operands);
    AD_TRY(ad_record_check());
    if (code == AD_CODE_GET && table->tangents)
        return read_tangents(table, operands[0], *result);
    return ad_code_writes_table(code) && may_meet_tangents() ? write_tangents(code, table, operands)
                                                             : AD_OK;
}

/* Reads a table from outside a parallel loop's body, through a copy. */
static ad_status read_copy(int code, const ad_table *table, const ad_real *operands,
                           ad_real *result)
{
    if (ad_code_writes_table(code))
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "a parallel loop's body wrote to a table from outside it, which all items "
                       "share; make the table in the body, or store to a view");
    uint32_t number;
    AD_TRY(ad_events_bind(table, &number));
    ad_table_binding *binding = &ad_tape_current()->events->bindings.items[number];
    if (!binding->copy) {
        binding->copy = ad_table_without_entries(table->size);
        if (!binding->copy)
            return ad_fail_memory();
        AD_TRY(ad_traced_table_declare(binding->copy, table->entries->values));
    }
    return access_own(code, binding->copy, operands, result);
}

ad_status ad_traced_table_access(int code, const ad_table *table, const ad_real *operands,
                                 ad_real *result)
{
    ad_tape *tape = ad_tape_current();
    /* Only a write, whose caller may change the table, gives it tangents. */
    if (!table->entries)
        return access_own(code, (ad_table *)table, operands, result);
    if (!tape->is_trace)
        return read_copy(code, table, operands, result);
    uint32_t number;
    ad_tape_switch(tape->holder);
    const ad_status status = ad_events_bind(table, &number);
    ad_tape_switch(tape);
    AD_TRY(status);
    *result = record_access(code, ad_const(number), operands);
    return ad_record_check();
}

void ad_traced_tables_leave(uint64_t opener)
{
    ad_events *events = ad_tape_current()->events;
    for (size_t b = 0; events && b < events->bindings.count; b++) {
        ad_table **copy = &events->bindings.items[b].copy;
        if (*copy && (*copy)->witness > opener) {
            ad_table_free(*copy);
            *copy = NULL;
        }
    }
}

static bool awaits_tangents_here(const ad_table *table)
{
    return !table->tangents && table->region == ad_tape_current()->nesting.opener;
}

bool ad_traced_tables_await_tangents(void)
{
    const ad_events *events = ad_tape_current()->events;
    for (size_t t = 0; events && t < events->awaiting_tangents.count; t++)
        if (awaits_tangents_here(events->awaiting_tangents.items[t]))
            return true;
    return false;
}

ad_status ad_traced_tables_give_tangents(void)
{
    const ad_events *events = ad_tape_current()->events;
    for (size_t t = 0; events && t < events->awaiting_tangents.count; t++)
        if (awaits_tangents_here(events->awaiting_tangents.items[t]))
            AD_TRY(record_tangents(events->awaiting_tangents.items[t], NULL));
    return AD_OK;
}
