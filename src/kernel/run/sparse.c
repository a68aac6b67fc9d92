/* Sums a list of terms by element in a hash table, and adds each total to its element. See
 * sparse.h. */
#include "kernel/run/sparse.h"

#include "base/error.h"
#include "base/memory.h"
#include "ir/integers.h"
#include "kernel/integers.h"

#include <float.h>
#include <math.h>

/* An entry of a hash table with linear probing. */
typedef struct total {
    int64_t key; /* the element's offset plus 1, or 0 if the entry is free */
    double sum;
} total;

/* Returns the entry with this key, or the free one where it belongs. The table has 2^bits
 * entries. */
static total *find(total *table, int bits, int64_t key)
{
    /* The factor is 2^64 over the golden ratio, which spreads keys of any stride evenly. */
    size_t k = (size_t)((uint64_t)key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
    while (table[k].key && table[k].key != key)
        k = (k + 1) & (((size_t)1 << bits) - 1);
    return &table[k];
}

/* Adds to a float, and keeps its unrounded copy in step as unrounded_value in bind/stores.c
 * does. */
static void add_to_float(const ad_buffer *buffer, int64_t at, double sum)
{
    float *element = (float *)buffer->data + at;
    double *kept = buffer->unrounded ? (double *)buffer->unrounded->data + at : NULL;
    const double rounded = *element;
    const bool agrees = kept && fabs(*kept - rounded) < fabs(rounded) * FLT_EPSILON;
    const double value = (agrees ? *kept : rounded) + sum;
    *element = (float)value;
    if (kept)
        *kept = value;
}

static ad_status add_to_element(const ad_view *view, int64_t offset, double sum)
{
    const int64_t at = view->offset + offset;
    if (view->spec.type == AD_FLOAT32) {
        add_to_float(view->buffer, at, sum);
    } else if (view->spec.type == AD_INT32) {
        int32_t *element = (int32_t *)view->buffer->data + at;
        const double value = *element + sum;
        if (!(value >= INT32_MIN && value <= INT32_MAX))
            return ad_fail_integer_overflow();
        *element = (int32_t)value;
    } else {
        int64_t *element = (int64_t *)view->buffer->data + at;
        const double old = (double)*element, value = old + sum;
        if (!(fabs(old) < AD_EXACT_INTEGER_LIMIT && fabs(value) < AD_EXACT_INTEGER_LIMIT))
            return ad_fail_integer_rounded();
        *element = (int64_t)value;
    }
    return AD_OK;
}

ad_status ad_add_sparse(const ad_view *view, const ad_sparse_term *terms, size_t count)
{
    int bits = 1;
    while ((size_t)1 << bits < 2 * count)
        bits++;
    AD_SCOPED total *table = ad_array_new((size_t)1 << bits, sizeof *table);
    if (!table)
        return ad_fail_memory();
    for (const ad_sparse_term *term = terms; term < terms + count; term++) {
        if (term->value == 0)
            continue;
        const int64_t key = (int64_t)term->offset + 1;
        total *entry = find(table, bits, key);
        *entry = (total){.key = key, .sum = entry->sum + term->value};
    }
    for (const total *entry = table; entry < table + ((size_t)1 << bits); entry++)
        if (entry->sum != 0)
            AD_TRY(add_to_element(view, entry->key - 1, entry->sum));
    return AD_OK;
}
