/* Makes a look-up cost the same whatever the size of its table.
 *
 * A table reaches the IR as a local array with a `set` for each entry, so every item would compute
 * and store all the entries, to read one or two. If the array is never written again, the look-up
 * can move through the expression that the entries share, and read the function's arguments:
 *
 *     v1 = array 30                            v1 = columns port0[0], 30
 *     v2 = load port0[0]                       v2 = iadd k, 0
 *     v3 = exp v2                              v3 = get v1, v2
 *     v4:  set v1, 0, v3                ->     v4 = exp v3
 *     ...  the same for 29 more columns
 *     v92 = get v1, k
 *
 * table_shapes.h finds those expressions, and decides by cost how far each look-up moves. A table
 * that is read very often stays an array, which is filled once, outside as many loops as possible.
 * Look-ups do the same arithmetic on the same numbers, so no bit of a value changes. */
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/passes/table_lookups.h"
#include "ir/ranges.h"
#include "ir/regions.h"

enum {
    /* A guess, for a loop that may end early or whose bounds are computed. */
    TYPICAL_TURNS = 100
};

/* What is known of a local array. */
typedef struct table {
    bool is_read;
    bool is_mutable; /* it is no table, and stays as it is */
    size_t first;    /* of its entries, in simplifier.entries */
    double reads;    /* how often an item reads it at a computed index */
    ad_list_id list; /* its entries, if it does so at all */
} table;

typedef struct simplifier {
    const ad_ir *ir;
    float *runs;               /* by instruction: about how often an item runs it */
    uint32_t *table_of;        /* by instruction: its place in `tables` if it is a local array */
    AD_VECTOR(table) tables;   /* the first stands for all that are no local arrays */
    AD_VECTOR(ad_ref) entries; /* of the tables, end to end */
    ad_lists lists;
    ad_builder *builder;
    ad_ref *names;
    ad_lookups lookups;
} simplifier;

static void free_simplifier(simplifier *s)
{
    free(s->runs);
    free(s->table_of);
    free(s->tables.items);
    free(s->entries.items);
    ad_lists_free(&s->lists);
    free(s->names);
    free(s->lookups.sources);
}

static table *table_at(const simplifier *s, ad_ref array)
{
    return &s->tables.items[s->table_of[array]];
}

/* How often an item runs the body of a region, each time that it reaches the opener. */
static float turns_of(const ad_ir *ir, const ad_regions *regions, ad_ref opener)
{
    const ad_instr *code = ir->code.items, *loop = &code[opener];
    if (loop->kind != AD_LOOP)
        return 1;
    return (float)AD_MAX(ad_estimate_turns(code, opener, regions->end[opener], TYPICAL_TURNS), 1);
}

static ad_status count_runs(simplifier *s, const ad_regions *regions)
{
    const float most = 1e12F; /* keeps deep nests finite */
    s->runs = ad_array_new(s->ir->code.count, sizeof *s->runs);
    if (!s->runs)
        return ad_fail_memory();
    for (size_t i = 0; i < s->ir->code.count; i++) {
        const ad_ref owner = regions->owner[i];
        s->runs[i] = owner ? AD_MIN(s->runs[owner] * turns_of(s->ir, regions, owner), most) : 1;
    }
    return AD_OK;
}

/* An entry that is never set is 0 in a zeroed array, and is never read in another. */
static ad_status add_table(simplifier *s, ad_ref array)
{
    const ad_instr *instr = &s->ir->code.items[array];
    const table added = {.is_mutable = instr->args[0] != AD_REF_UNUSED || instr->size == 0,
                         .first = s->entries.count};
    s->table_of[array] = (uint32_t)s->tables.count;
    for (uint32_t j = 0; !added.is_mutable && j < instr->size; j++)
        if (!ad_vector_push(&s->entries, AD_REF_ZERO))
            return ad_fail_memory();
    return ad_vector_push(&s->tables, added) ? AD_OK : ad_fail_memory();
}

/* Where in `entries` an access to a table goes, or NULL if its index is computed. */
static ad_ref *constant_entry(const simplifier *s, const ad_instr *access)
{
    const ad_instr *code = s->ir->code.items, *index = &code[access->args[AD_THE_INDEX]];
    const ad_ref array = access->args[AD_THE_ARRAY];
    if (!ad_is_constant(index) || (uint64_t)index->integer >= code[array].size)
        return NULL;
    return &s->entries.items[table_at(s, array)->first + (size_t)index->integer];
}

/* A table is only set at constant indices, in the region that declares it, before it is read. */
static void note_access(const simplifier *s, const ad_regions *regions, ad_ref access)
{
    const ad_instr *instr = &s->ir->code.items[access];
    const ad_ref array = instr->args[AD_THE_ARRAY];
    table *t = table_at(s, array);
    if (t->is_mutable)
        return;
    if (instr->kind == AD_GET) {
        t->is_read = true;
        t->reads += constant_entry(s, instr) ? 0 : s->runs[access];
    } else if (instr->kind == AD_SET && !t->is_read && constant_entry(s, instr) &&
               regions->owner[access] == regions->owner[array]) {
        *constant_entry(s, instr) = instr->args[AD_THE_ELEMENT];
    } else {
        t->is_mutable = true;
    }
}

static bool accesses_array(const ad_instr *instr)
{
    return ad_kinds[instr->kind].operands[AD_THE_ARRAY] == AD_OPERAND_ARRAY;
}

static ad_status find_tables(simplifier *s)
{
    const ad_instr *code = s->ir->code.items;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(s->ir, &regions));
    AD_TRY(count_runs(s, &regions));
    s->table_of = ad_array_new(s->ir->code.count, sizeof *s->table_of);
    if (!s->table_of || !ad_vector_push(&s->tables, (table){.is_mutable = true}))
        return ad_fail_memory();
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        if (code[i].kind == AD_ARRAY)
            AD_TRY(add_table(s, i));
        else if (accesses_array(&code[i]))
            note_access(s, &regions, i);
    }
    return AD_OK;
}

static ad_status find_lists(simplifier *s)
{
    AD_TRY(ad_lists_init(&s->lists, s->ir));
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        table *t = table_at(s, i);
        if (t->is_mutable || t->reads == 0)
            continue;
        AD_TRY(ad_lists_add(&s->lists, s->entries.items + t->first, s->ir->code.items[i].size,
                            &t->list));
        s->lists.all.items[t->list].is_table = true;
        s->lists.all.items[t->list].reads += t->reads;
    }
    return ad_lists_choose_methods(&s->lists, s->runs);
}

static ad_ref read_table(const simplifier *s, const ad_instr *get)
{
    const ad_ref *entry = constant_entry(s, get);
    s->builder->label = get->label;
    s->builder->derivative_only = get->derivative_only;
    return entry ? ad_emit_entry(&s->lookups, *entry)
                 : ad_emit_lookup(&s->lookups, table_at(s, get->args[AD_THE_ARRAY])->list,
                                  s->names[get->args[AD_THE_INDEX]]);
}

/* Whether the condition of a check is sure to hold. An index that comes from a table has a range
 * once that table has become constants. Its clamps have then been folded, which leaves a comparison
 * of the index with itself. */
static bool is_proved(ad_builder *builder, ad_ref condition)
{
    const ad_instr test = *ad_builder_at(builder, condition);
    if (ad_applies_integer(&test, AD_INT_EQ))
        return test.args[0] == test.args[1];
    for (int k = 0; k < 2 && ad_applies(&test, AD_OP_EQ); k++) {
        const ad_instr back = *ad_builder_at(builder, test.args[k]);
        const ad_ref value = test.args[!k];
        if (ad_applies_integer(&back, AD_INT_TO_REAL) &&
            ad_range_is_exact_integer(ad_ir_range(&builder->ir, value)))
            return back.args[0] == ad_emit_to_integer(builder, value);
    }
    return false;
}

/* Gives the new name of an instruction that is no part of a table. */
static ad_ref copy(const simplifier *s, const ad_instr *instr)
{
    ad_builder *builder = s->builder;
    const ad_ref operand = s->names[instr->args[0]];
    if (instr->kind == AD_CHECK && is_proved(builder, operand))
        return AD_REF_NONE;
    if (!ad_applies_integer(instr, AD_INT_FROM_REAL))
        return ad_emit_copy(builder, instr, s->names);
    builder->label = instr->label;
    return ad_emit_to_integer(builder, operand);
}

/* Whether nothing may be written between the instruction and the one before it. */
static bool continues_a_run(const ad_instr *instr)
{
    return instr->kind == AD_CARRY || instr->kind == AD_RESULT || instr->kind == AD_CALL_RESULT;
}

static ad_status rewrite(simplifier *s)
{
    s->names = ad_array_new(s->ir->code.count, sizeof *s->names);
    if (!s->names)
        return ad_fail_memory();
    s->lookups = (ad_lookups){.lists = &s->lists, .builder = s->builder, .names = s->names};
    AD_TRY(ad_lookups_begin(&s->lookups));
    for (ad_ref i = 1, filled = 1; i < s->ir->code.count && s->builder->status == AD_OK; i++) {
        const ad_instr *instr = &s->ir->code.items[i];
        while (filled < i && !continues_a_run(instr))
            ad_lookups_fill_arrays(&s->lookups, filled++);
        const ad_ref array = accesses_array(instr) ? instr->args[AD_THE_ARRAY] : i;
        if (table_at(s, array)->is_mutable)
            s->names[i] = copy(s, instr);
        else if (instr->kind == AD_GET)
            s->names[i] = read_table(s, instr);
    }
    return AD_OK;
}

ad_status ad_ir_simplify_tables(ad_ir *function)
{
    size_t first_array = 1;
    while (first_array < function->code.count && function->code.items[first_array].kind != AD_ARRAY)
        first_array++;
    if (first_array == function->code.count)
        return AD_OK;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    __attribute__((cleanup(free_simplifier))) simplifier s = {.ir = function, .builder = &builder};
    AD_TRY(builder.status);
    AD_TRY(find_tables(&s));
    AD_TRY(find_lists(&s));
    AD_TRY(rewrite(&s));
    return ad_builder_finish(&builder, "tables", function);
}
