/* Store-to-load forwarding in raw code (raw.h), ahead of rolling up its C loops. An inner loop
 * cannot load what another turn has stored, but while it is still unrolled such a load can be
 * replaced by the value. Rolling then makes a carry or a local array of that:
 *
 *     y[i][1] = y[i][0] + a          v = y[i][0] + a;    y[i][1] = v
 *     y[i][2] = y[i][1] + b    =>    w = v + b;          y[i][2] = w
 *
 * A store that a later one overwrites is dropped, too. This is done for a view only if any two of
 * its accesses are sure to be the same element or sure to differ, as when their indices are affine
 * and differ by constants. store_forwarding.c handles all other cases, later. */
#include "base/cache/hash.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "kernel/analyse/analysis.h"
#include "kernel/analyse/raw.h"
#include "kernel/integers.h"

#include <math.h>

/* What the code does with one slot. */
typedef struct slot_use {
    bool is_used, is_assigned, is_unclear;
    ad_hash coefficients; /* those of its first access */
} slot_use;

/* An entry of a hash table with linear probing. It is free while `latest` is AD_REF_NONE. */
typedef struct known_element {
    ad_hash key;
    ad_ref latest; /* its last store, or else its first load */
} known_element;

static bool is_same_hash(ad_hash a, ad_hash b)
{
    return a.low == b.low && a.high == b.high;
}

static bool is_access(const ad_instr *instr)
{
    return ad_has_port(instr) && instr->port >= AD_RAW_VIEWS;
}

static ad_body_value affine_value(const ad_analysis *a, const ad_instr *instr,
                                  const ad_body_value *values)
{
    ad_affine affine = {0};
    if (instr->kind == AD_APPLY) {
        const ad_ref *x = instr->args;
        return ad_affine_result(a, instr->op,
                                (ad_body_value[]){values[x[0]], values[x[1]], values[x[2]]});
    }
    if (instr->kind == AD_LOAD && instr->port == AD_RAW_INDICES)
        affine.coefficients[instr->column] = 1;
    else if (instr->kind == AD_CONSTANT && fabs(instr->constant) < AD_EXACT_INTEGER_LIMIT &&
             instr->constant == floor(instr->constant))
        affine.constant = (int64_t)instr->constant;
    else
        return (ad_body_value){0};
    return ad_affine_value(a, affine);
}

/* Notes an access in its slot's use, and returns the key of its element. */
static ad_hash note_access(const ad_instr *code, const ad_instr *access, int rank,
                           const ad_body_value *values, slot_use *use)
{
    ad_hash key = {.low = access->port}, coefficients = {0};
    for (ad_ref list = access->args[AD_ROW]; rank-- > 0; list = code[list].args[AD_SKIP]) {
        const ad_body_value *index = &values[code[list].args[AD_ROW]];
        use->is_unclear |= !index->is_affine;
        key = ad_hash_add(key, &index->affine.constant, sizeof index->affine.constant);
        coefficients = ad_hash_add(coefficients, index->affine.coefficients,
                                   sizeof index->affine.coefficients);
    }
    use->is_unclear |= (use->is_used && !is_same_hash(coefficients, use->coefficients)) ||
                       access->column == AD_RAW_ADDS || access->args[AD_SKIP] != AD_REF_UNUSED;
    use->is_used = true;
    use->is_assigned |= access->kind == AD_STORE;
    use->coefficients = coefficients;
    return key;
}

/* Fills in the use of each slot, and the key of each access. A store to a view of integers changes
 * its value, so those are left alone. */
static ad_status survey(const ad_trace *trace, const ad_box *box, const ad_ir *raw, slot_use *uses,
                        ad_hash *keys)
{
    AD_SCOPED ad_body_value *values = ad_array_new(raw->code.count, sizeof *values);
    if (!values)
        return ad_fail_memory();
    const ad_view *views = trace->views.items;
    const ad_analysis a = {.nest.box = *box};
    int depth = 0;
    for (ad_ref i = 0; i < raw->code.count; i++) {
        const ad_instr *instr = &raw->code.items[i];
        depth += ad_instr_has(instr, AD_OPENS_REGION) - (instr->kind == AD_END);
        values[i] = affine_value(&a, instr, values);
        if (!is_access(instr))
            continue;
        const uint32_t v = instr->port - AD_RAW_VIEWS;
        keys[i] = note_access(raw->code.items, instr, views[v].spec.rank, values, &uses[v]);
        uses[v].is_unclear |= depth > 0;
    }
    for (size_t v = 0; v < trace->views.count; v++) {
        uses[v].is_unclear |= ad_holds_integers(&views[v]) || ad_view_overlaps_itself(&views[v]);
        for (size_t w = 0; uses[v].is_assigned && w < trace->views.count; w++)
            uses[v].is_unclear |= w != v && ad_views_overlap(&views[v], &views[w]);
    }
    return AD_OK;
}

ad_status ad_raw_forward_stores(const ad_trace *trace, const ad_box *box, ad_ir *raw)
{
    const size_t length = raw->code.count, size = 2 * length;
    AD_SCOPED slot_use *uses = ad_array_new(trace->views.count, sizeof *uses);
    AD_SCOPED ad_hash *keys = ad_array_new(length, sizeof *keys);
    AD_SCOPED known_element *table = ad_array_new(size, sizeof *table);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    if (!uses || !keys || !table || !names)
        return ad_fail_memory();
    AD_TRY(survey(trace, box, raw, uses, keys));
    ad_instr *code = raw->code.items;
    for (ad_ref i = 1; i < length; i++) {
        names[i] = i;
        code[i] = ad_instr_renamed(code[i], names);
        const slot_use *use = is_access(&code[i]) ? &uses[code[i].port - AD_RAW_VIEWS] : NULL;
        if (!use || !use->is_assigned || use->is_unclear)
            continue;
        size_t k = keys[i].low % size;
        while (table[k].latest && !is_same_hash(table[k].key, keys[i]))
            k = (k + 1) % size;
        ad_instr *earlier = &code[table[k].latest];
        if (code[i].kind == AD_LOAD && table[k].latest) {
            names[i] = earlier->kind == AD_STORE ? earlier->args[AD_VALUE] : table[k].latest;
            continue;
        }
        if (earlier->kind == AD_STORE)
            *earlier = (ad_instr){.kind = AD_CONSTANT}; /* which nothing uses */
        table[k] = (known_element){.key = keys[i], .latest = i};
    }
    return ad_ir_finish_pass(raw, "forward_stores");
}
