/* Preaccumulation, which replaces a part of a recording by its Jacobian.
 *
 * The part is recorded on an inner tape, which captures the outer values that it uses. When it
 * ends, one sweep for each result gives a row of the Jacobian. The outer recording then gets a call
 * that only holds the name, and an AD_CODE_LINEAR node for each row:
 *
 *     inner:  a = capture(x), b = sin(a), c = capture(x), y = b * c
 *     outer:  call "name", y = linear(x), with the derivative x cos(x) + sin(x) */
#include "base/fpu.h"
#include "ops/singular.h"
#include "tape/influence.h"
#include "tape/record.h"
#include "tape/rules/call.h"
#include "tape/sweep.h"

#include <string.h>

/* One capture of an outer value: its node on the inner tape, and the value's position in
 * `operands`. */
typedef struct use {
    uint32_t node, operand;
} use;

/* An inner recording that has ended, and the outer values that it used. */
typedef struct preaccumulation {
    ad_tape *tape;
    AD_VECTOR(use) uses;
    AD_VECTOR(ad_real) operands; /* the outer values, in the order of their first uses */
    uint32_t *table;             /* a hash table from their ids to their positions plus one */
    size_t table_size;
} preaccumulation;

/* Whether the two calls do nothing. The body of a loop or a branch has no values while it is
 * traced, and so no Jacobian. Its operations are recorded as they are. */
static bool is_ignored(void)
{
    return ad_record_is_passive() || (ad_tape_current() && ad_tape_current()->is_trace);
}

static ad_status begin(const char *name)
{
    if (!name)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_preaccumulate_begin: the name must not be NULL");
    if (is_ignored())
        return AD_OK;
    AD_TRY(ad_record_check());
    char *copy = strdup(name);
    ad_tape *inner;
    const ad_status status = copy ? ad_tape_begin_inner(&inner) : ad_fail_memory();
    if (status == AD_OK)
        inner->preaccumulation = copy;
    else
        free(copy);
    return status;
}

ad_status ad_preaccumulate_begin(const char *name)
{
    return ad_tape_keep_error(begin(name));
}

/* Returns the hash table's entry for the id, or the empty one where it belongs. It uses Fibonacci
 * hashing and linear probing. */
static uint32_t *find(const preaccumulation *inner, uint64_t id)
{
    for (uint64_t hash = id * UINT64_C(0x9e3779b97f4a7c15) >> 30;; hash++) {
        uint32_t *entry = &inner->table[hash & (inner->table_size - 1)];
        if (!*entry || inner->operands.items[*entry - 1].id_ == id)
            return entry;
    }
}

/* Notes that the node captures the value. Returns false if memory is short. */
static bool add_use(preaccumulation *inner, ad_real value, uint64_t node)
{
    if (2 * inner->operands.count >= inner->table_size) {
        free(inner->table);
        inner->table_size = AD_MAX(4 * inner->table_size, 64);
        inner->table = ad_array_new(inner->table_size, sizeof *inner->table);
        if (!inner->table)
            return false;
        for (uint32_t k = 0; k < inner->operands.count; k++)
            *find(inner, inner->operands.items[k].id_) = k + 1;
    }
    uint32_t *entry = find(inner, value.id_);
    if (!*entry) {
        if (!ad_vector_push(&inner->operands, value))
            return false;
        *entry = (uint32_t)inner->operands.count;
    }
    return ad_vector_push(&inner->uses, (use){.node = (uint32_t)node, .operand = *entry - 1});
}

static ad_status find_captures(preaccumulation *inner)
{
    const uint64_t length = ad_tape_length(inner->tape);
    for (uint64_t node = 0; node < length; node++) {
        const ad_entry entry = ad_tape_entry(inner->tape, node);
        if (entry.code == AD_CODE_INPUT)
            return ad_fail(AD_ERROR_STATE,
                           "an input was made inside the preaccumulation \"%.100s\", where its "
                           "derivative would be lost; make it before ad_preaccumulate_begin",
                           inner->tape->preaccumulation);
        if (entry.code == AD_CODE_CAPTURE &&
            !add_use(inner, ad_make_real_(entry.value, entry.origin), node))
            return ad_fail_memory();
    }
    return AD_OK;
}

/* Finds which outer values have influence on the result, even if its derivative for them is 0. Such
 * a 0 must stay in the row, since it may meet an infinite derivative on the outer tape. */
static ad_status find_influence(const preaccumulation *inner, const double *adjoints,
                                bool *has_influence)
{
    const uint64_t length = ad_tape_length(inner->tape);
    AD_SCOPED_TAPE_INFLUENCE influence = {
        .tape = inner->tape, .end = length, .captures_roots = true};
    AD_TRY(ad_tape_influence_open(&influence));
    /* The sweep has added the limits already, so the search gets a copy to add them to. */
    AD_SCOPED double *copy = ad_array_new(length, sizeof *copy);
    if (!copy)
        return ad_fail_memory();
    memcpy(copy, adjoints, length * sizeof *copy);
    memset(has_influence, 0, inner->operands.count * sizeof *has_influence);
    for (size_t u = inner->uses.count; u-- > 0;)
        has_influence[inner->uses.items[u].operand] |=
            ad_node_has_influence(&influence, copy, inner->uses.items[u].node, AD_BRANCH_POINT);
    return AD_OK;
}

/* Makes a row of the Jacobian by summing the adjoints of each outer value's captures. It leaves out
 * the values with the derivative 0 and no influence, and returns how many remain. */
static size_t gather_row(const preaccumulation *inner, const double *adjoints,
                         const bool *has_influence, ad_real *operands, double *slopes)
{
    memset(slopes, 0, inner->operands.count * sizeof *slopes);
    for (size_t u = 0; u < inner->uses.count; u++)
        slopes[inner->uses.items[u].operand] += adjoints[inner->uses.items[u].node];
    size_t count = 0;
    for (size_t k = 0; k < inner->operands.count; k++) {
        operands[count] = inner->operands.items[k];
        slopes[count] = slopes[k];
        count += slopes[k] != 0 || has_influence[k];
    }
    return count;
}

/* Records the call that holds the name. It also makes ad_compile refuse the outer recording. So it
 * is needed even if there is no row, because the inner tape's guards are lost. */
static ad_status record_name(const preaccumulation *inner)
{
    char *name = strdup(inner->tape->preaccumulation);
    if (!name)
        return ad_fail_memory();
    return ad_record_call((ad_call){.name = name, .release = free, .data = name}, strlen(name) + 1,
                          NULL, 0);
}

static ad_status record_rows(const preaccumulation *inner, ad_real *y, size_t m)
{
    AD_SCOPED ad_real *operands = ad_array_new(inner->operands.count, sizeof *operands);
    AD_SCOPED double *slopes = ad_array_new(inner->operands.count, sizeof *slopes);
    AD_SCOPED bool *has_influence = ad_array_new(inner->operands.count, sizeof *has_influence);
    if (!operands || !slopes || !has_influence)
        return ad_fail_memory();
    for (size_t j = 0; j < m; j++) {
        if (!ad_tape_owns(inner->tape, y[j].id_))
            continue;
        const double *adjoints;
        AD_TRY(ad_sweep(inner->tape, &y[j], &(double){1}, 1, &adjoints));
        if (ad_singularity_is_in_scope(ad_tape_current()))
            AD_TRY(find_influence(inner, adjoints, has_influence));
        const ad_operands row = {operands,
                                 gather_row(inner, adjoints, has_influence, operands, slopes)};
        y[j] = ad_singular_check(ad_record_node(AD_CODE_LINEAR, y[j].value_, &row, 1, slopes),
                                 slopes, row.count);
        AD_TRY(ad_record_check());
    }
    return AD_OK;
}

/* Constants and outer values among the results stay as they are. */
static ad_status check_results(const ad_tape *inner, const ad_real *y, size_t m)
{
    AD_TRY(ad_call_check_arrays("ad_preaccumulate_end", NULL, 0, y, m));
    uint64_t node;
    for (size_t j = 0; j < m; j++)
        if (y[j].id_ && !ad_record_can_capture(y[j].id_))
            AD_TRY(ad_tape_locate(inner, y[j], "y", j, &node));
    return AD_OK;
}

static ad_status replace_by_jacobian(preaccumulation *inner, ad_real *y, size_t m)
{
    ad_tape_keep_error(check_results(inner->tape, y, m));
    AD_TRY(ad_tape_end(inner->tape));
    if (ad_tape_length(inner->tape) == 0)
        return AD_OK;
    AD_TRY(find_captures(inner));
    AD_TRY(record_name(inner));
    return record_rows(inner, y, m);
}

static ad_status end(ad_real *y, size_t m)
{
    if (is_ignored())
        return AD_OK;
    preaccumulation inner = {.tape = ad_tape_current()};
    if (!inner.tape || !inner.tape->preaccumulation) {
        AD_TRY(ad_record_check());
        return ad_fail(AD_ERROR_STATE,
                       "the innermost recording is not a preaccumulation; call "
                       "ad_preaccumulate_begin first, and end what was begun after it");
    }
    const ad_status status = replace_by_jacobian(&inner, y, m);
    free(inner.uses.items);
    free(inner.operands.items);
    free(inner.table);
    return status;
}

ad_status ad_preaccumulate_end(ad_real *y, size_t m)
{
    AD_HOLD_TRAPS_IF_ON;
    return ad_tape_keep_error(end(y, m));
}
