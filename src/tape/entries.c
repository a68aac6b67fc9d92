/* The storage of tables: see entries.h. */
#include "tape/entries.h"

#include "base/error.h"
#include "base/memory.h"
#include "tape/errors.h"

#include <adtape/detail/integer_arguments.h>
#include <math.h>
#include <string.h>

ad_table *ad_table_without_entries(size_t size)
{
    ad_table *table = calloc(1, sizeof *table);
    if (table) {
        atomic_init(&table->references, 1);
        table->size = size;
    }
    return table;
}

ad_table *ad_table_retain(const ad_table *table)
{
    /* The count is no part of the table's value. */
    ad_table *shared = (ad_table *)table;
    atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

void ad_table_free(ad_table *table)
{
    if (!table || atomic_fetch_sub(&table->references, 1) > 1)
        return;
    ad_entries_release(table->entries);
    free(table);
}

ad_entries *ad_entries_retain(ad_entries *entries)
{
    atomic_fetch_add_explicit(&entries->references, 1, memory_order_relaxed);
    return entries;
}

void ad_entries_release(ad_entries *entries)
{
    if (entries && atomic_fetch_sub(&entries->references, 1) == 1)
        free(entries);
}

/* Gives the table entries that nothing else refers to, with the values that it had, if any. */
static ad_status unshare(ad_table *table)
{
    ad_entries *shared = table->entries;
    if (shared && atomic_load(&shared->references) == 1)
        return AD_OK;
    const size_t bytes = table->size * sizeof(ad_real);
    ad_entries *own = malloc(sizeof *own + bytes);
    if (!own)
        return ad_fail_memory();
    atomic_init(&own->references, 1);
    if (shared) {
        own->disorder = shared->disorder;
        memcpy(own->values, shared->values, bytes);
    }
    table->entries = own;
    ad_entries_release(shared);
    return AD_OK;
}

/* The comparison is the quiet one, so a NaN does not trap. */
static bool is_out_of_order(const ad_real *values, size_t left, size_t right)
{
    return !islessequal(values[left].value_, values[right].value_);
}

ad_status ad_table_fill(ad_table *table, const ad_real *values)
{
    AD_TRY(unshare(table));
    ad_entries *entries = table->entries;
    const size_t last = table->size - 1;
    if (!values) {
        memset(entries->values, 0, table->size * sizeof *values);
        entries->disorder = 0;
        return AD_OK;
    }
    memcpy(entries->values, values, table->size * sizeof *values);
    size_t disorder = is_out_of_order(values, 0, 0);
    for (size_t k = 0; k <= last; k++)
        disorder += is_out_of_order(values, k, AD_MIN(k + 1, last));
    entries->disorder = disorder;
    return AD_OK;
}

ad_status ad_table_position(const ad_table *table, double index, size_t *position)
{
    if (!ad_is_whole_(index, 0, (double)(table->size - 1))) {
        ad_tape_blame_item(AD_ITEM_BAD_INDEX);
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the index %.17g is out of range, or not a whole number, for a table of %zu "
                       "entries; clamp it, round it with ad_floor, or use it under ad_if",
                       index, table->size);
    }
    *position = (size_t)index;
    return AD_OK;
}

/* The part of the disorder that involves entry k. */
static size_t disorder_around(const ad_table *table, size_t k)
{
    const ad_real *values = table->entries->values;
    return (size_t)is_out_of_order(values, k ? k - 1 : 0, k) +
           is_out_of_order(values, k, AD_MIN(k + 1, table->size - 1));
}

ad_status ad_table_assign(ad_table *table, size_t position, ad_real value)
{
    AD_TRY(unshare(table));
    table->entries->disorder -= disorder_around(table, position);
    table->entries->values[position] = value;
    table->entries->disorder += disorder_around(table, position);
    table->version++;
    return AD_OK;
}

static ad_status refuse_disorder(const ad_real *knots, size_t size)
{
    size_t k = 0;
    while (k + 2 < size && !is_out_of_order(knots, k, k + 1))
        k++;
    ad_tape_blame_item(AD_ITEM_BAD_INDEX);
    return ad_fail(AD_ERROR_ARGUMENT,
                   "the knots of a search are not in order: knot %zu is %g, and the next is %g; "
                   "sort them, and leave out any NaN",
                   k, knots[k].value_, knots[k + 1].value_);
}

ad_status ad_table_interval(const ad_table *knots, double x, size_t *interval)
{
    const ad_real *values = knots->entries->values;
    if (knots->entries->disorder)
        return refuse_disorder(values, knots->size);
    size_t k = 0;
    for (size_t n = knots->size - 1; n > 1; n -= n / 2)
        k += islessequal(values[k + n / 2].value_, x) ? n / 2 : 0;
    *interval = k;
    return AD_OK;
}
