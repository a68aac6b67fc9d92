/* Finds the arrays that can be warps' tables, and masks their terms: see tables.h. */
#include "gpu/tables.h"

#include "ir/passes/passes.h"

enum {
    /* Up to this size an item's own array stays in registers or in the cache, and adding to it is
     * faster than meeting the other lanes. */
    SMALL_ARRAY = 16,
    /* The most instructions that are repeated to know a skip early. */
    MOST_REPEATED = 32
};

/* How the code uses one local array. */
typedef struct array_use {
    bool is_ruled_out;
    ad_ref first_addition; /* or the outermost region that holds it */
    ad_ref sum;
} array_use;

/* Returns an entry for each instruction, or NULL if memory is short. */
static array_use *survey(const ad_ir *ir)
{
    array_use *uses = ad_array_new(ir->code.count, sizeof *uses);
    for (ad_ref i = 1, outermost = 0, depth = 0; uses && i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        outermost = depth ? outermost : i;
        depth += ad_instr_has(instr, AD_OPENS_REGION);
        depth -= instr->kind == AD_END;
        if (instr->kind == AD_ARRAY)
            uses[i].is_ruled_out = !instr->zeroed || instr->size <= SMALL_ARRAY;
        if (ad_kinds[instr->kind].operands[AD_THE_ARRAY] != AD_OPERAND_ARRAY ||
            instr->kind == AD_REDUCE_ARRAY_M2)
            continue;
        array_use *use = &uses[instr->args[AD_THE_ARRAY]];
        if (use->sum || (instr->kind != AD_ADD_TO && instr->kind != AD_REDUCE_ARRAY))
            use->is_ruled_out = true;
        else if (instr->kind == AD_REDUCE_ARRAY)
            use->sum = i;
        else if (!use->first_addition)
            use->first_addition = outermost;
    }
    return uses;
}

static bool is_only_summed(const array_use *use)
{
    return use->sum && !use->is_ruled_out;
}

bool *ad_tables_find(const ad_ir *ir)
{
    AD_SCOPED array_use *uses = survey(ir);
    bool *is_table = uses ? ad_array_new(ir->code.count, sizeof *is_table) : NULL;
    for (size_t i = 0; is_table && i < ir->code.count; i++)
        is_table[i] =
            is_only_summed(&uses[i]) && ir->code.items[uses[i].sum].args[AD_SKIP] == AD_REF_UNUSED;
    return is_table;
}

/* Whether a value outside all regions would be the same if it were computed just before `place`. */
static bool is_known_before(const ad_ir *ir, ad_ref value, ad_ref place, int *repeated)
{
    const ad_instr *code = ir->code.items, *instr = &code[value];
    if (value < place)
        return true;
    if (++*repeated > MOST_REPEATED)
        return false;
    if (instr->kind == AD_STATUS) {
        while (place < value && code[place].kind != AD_CHECK)
            place++;
        return place == value;
    }
    if (instr->kind != AD_APPLY && instr->kind != AD_INTEGER && !ad_is_constant(instr))
        return false;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (!is_known_before(ir, instr->args[k], place, repeated))
            return false;
    return true;
}

typedef struct rewrite {
    const ad_ir *old;
    ad_ir *new;
    ad_ref *names;
    ad_ref *skips; /* for an array whose terms are masked, the skip in the new code */
    /* The arrays whose first addition is at one place form a list. These are its start, by the
     * place, and its links, by the array. */
    ad_ref *first_array, *next_array;
    const array_use *uses;
} rewrite;

/* Appends a value for which is_known_before holds, where the copy has reached `place`. */
static ad_status append_early(const rewrite *r, ad_ref value, ad_ref place, ad_ref *name)
{
    if (value < place) {
        *name = r->names[value];
        return AD_OK;
    }
    ad_instr copy = r->old->code.items[value];
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        AD_TRY(append_early(r, copy.args[k], place, &copy.args[k]));
    return ad_ir_append(r->new, copy, name);
}

/* Whether the skip only asks if the item has failed. Such an item adds nothing to a table anyway.
 */
static bool is_failure(const ad_ir *ir, ad_ref skip)
{
    const ad_instr *instr = &ir->code.items[skip];
    if (ad_applies(instr, AD_OP_NE) && instr->args[1] == AD_REF_ZERO)
        instr = &ir->code.items[instr->args[0]];
    return instr->kind == AD_STATUS;
}

static ad_status copy_instr(const rewrite *r, ad_ref i)
{
    const ad_instr *code = r->old->code.items;
    for (ad_ref array = r->first_array[i]; array; array = r->next_array[array])
        AD_TRY(append_early(r, code[r->uses[array].sum].args[AD_SKIP], i, &r->skips[array]));
    ad_instr copy = ad_instr_renamed(code[i], r->names);
    const ad_ref skip = r->skips[code[i].args[AD_THE_ARRAY]];
    if (skip && copy.kind == AD_REDUCE_ARRAY)
        copy.args[AD_SKIP] = AD_REF_UNUSED;
    if (skip && copy.kind == AD_ADD_TO && !is_failure(r->new, skip))
        AD_TRY(ad_ir_append(r->new,
                            (ad_instr){.kind = AD_APPLY,
                                       .op = AD_OP_SELECT,
                                       .derivative_only = copy.derivative_only,
                                       .label = copy.label,
                                       .args = {skip, AD_REF_ZERO, copy.args[AD_THE_ELEMENT]}},
                            &copy.args[AD_THE_ELEMENT]));
    return ad_ir_append(r->new, copy, &r->names[i]);
}

/* Lists the arrays whose terms are to be masked, and returns whether there are any. */
static bool list_arrays(const rewrite *r)
{
    bool has_any = false;
    for (ad_ref i = 1; i < r->old->code.count; i++) {
        const array_use *use = &r->uses[i];
        const ad_ref skip = r->old->code.items[use->sum].args[AD_SKIP];
        if (!is_only_summed(use) || skip == AD_REF_UNUSED || !use->first_addition ||
            !is_known_before(r->old, skip, use->first_addition, &(int){0}))
            continue;
        r->next_array[i] = r->first_array[use->first_addition];
        r->first_array[use->first_addition] = i;
        has_any = true;
    }
    return has_any;
}

ad_status ad_tables_mask_terms(ad_ir *ir)
{
    if (ad_ir_is_straight_line(ir))
        return AD_OK;
    const size_t length = ir->code.count;
    AD_SCOPED array_use *uses = survey(ir);
    AD_SCOPED ad_ref *refs = ad_array_new(4 * length, sizeof *refs);
    if (!uses || !refs)
        return ad_fail_memory();
    AD_SCOPED_IR new = {0};
    const rewrite r = {.old = ir,
                       .new = &new,
                       .names = refs,
                       .skips = refs + length,
                       .first_array = refs + 2 * length,
                       .next_array = refs + 3 * length,
                       .uses = uses};
    if (!list_arrays(&r))
        return AD_OK;
    AD_TRY(ad_ir_copy_declarations(ir, &new));
    for (ad_ref i = 0; i < length; i++)
        AD_TRY(copy_instr(&r, i));
    AD_TRY(ad_ir_finish_pass(&new, "mask_terms"));
    ad_ir_move(&new, ir);
    return AD_OK;
}
