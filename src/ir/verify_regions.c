/* The rules of regions.h, and those of kinds.def for arrays, as code. */
#include "ir/verify_regions.h"

const char *ad_brackets_fault(const ad_ir *ir, ad_ref *at)
{
    size_t depth = 0;
    for (*at = 1; *at < ir->code.count; ++*at) {
        const ad_instr *instr = &ir->code.items[*at];
        if (instr->kind == AD_END && !depth)
            return "an end needs an opener";
        depth += ad_instr_has(instr, AD_OPENS_REGION);
        depth -= instr->kind == AD_END;
    }
    --*at;
    return depth ? "a region must end" : NULL;
}

static bool is_upward_loop(const ad_instr *opener)
{
    return opener->kind == AD_LOOP && !opener->descending;
}

static const char *end_fault(const ad_ir *ir, ad_ref opener, ad_ref end)
{
    const ad_instr *code = ir->code.items;
    if (code[end].args[AD_LINK] != opener)
        return "an end must link to the opener of the innermost region";
    if (code[end].args[AD_VALUE] != AD_REF_UNUSED && !is_upward_loop(&code[opener]))
        return "only a loop that runs upwards can stop early";
    const ad_ref count = (ad_ref)ad_region_carries(ir, opener);
    for (ad_ref c = 0; c < count; c++)
        if (code[end - count + c].kind != AD_NEXT ||
            code[end - count + c].args[AD_LINK] != opener + 1 + c)
            return "a region must end with a next for each carry, in their order";
    return code[end - count - 1].kind == AD_NEXT ? "a carry has only one next" : NULL;
}

static const char *result_fault(const ad_ir *ir, ad_ref i)
{
    const ad_instr *code = ir->code.items, *linked = &code[code[i].args[AD_LINK]];
    if (linked->kind != AD_CARRY && !is_upward_loop(linked))
        return "a result must link to a carry, or to a loop that runs upwards";
    if (code[i].type != linked->type)
        return "a result must have the type of what it links to";
    const ad_ref opener = linked->kind == AD_CARRY ? linked->args[AD_LINK] : code[i].args[AD_LINK];
    ad_ref end = i - 1;
    while (code[end].kind == AD_RESULT)
        end--;
    return code[end].kind == AD_END && code[end].args[AD_LINK] == opener
               ? NULL
               : "results must directly follow the end of their region";
}

static const char *place_fault(const ad_ir *ir, ad_ref owner, ad_ref i)
{
    const ad_instr *instr = &ir->code.items[i];
    switch (instr->kind) {
    case AD_CARRY: {
        const bool follows = i - 1 == owner || instr[-1].kind == AD_CARRY;
        if (owner == AD_REF_NONE || !follows || instr->args[AD_LINK] != owner)
            return "carries must directly follow their opener, and link to it";
        return instr->args[AD_VALUE] < owner ? NULL : "a first value must come before the region";
    }
    case AD_NEXT:
        return owner != AD_REF_NONE && (instr[1].kind == AD_NEXT || instr[1].kind == AD_END)
                   ? NULL
                   : "a next must come last in its region";
    case AD_END:
        return end_fault(ir, owner, i);
    case AD_RESULT:
        return result_fault(ir, i);
    default: {
        const bool is_outermost_only = ad_instr_has(instr, AD_REDUCES) || instr->kind == AD_GUARD ||
                                       instr->kind == AD_TALLY || instr->kind == AD_STORE_ARRAY ||
                                       instr->kind == AD_BEGIN_REVERSE;
        return is_outermost_only && owner != AD_REF_NONE ? "this kind must lie outside all regions"
                                                         : NULL;
    }
    }
}

static const char *array_fault(const ad_ir *ir, const ad_instr *instr)
{
    if (ad_instr_has(instr, AD_IS_ARRAY))
        return instr->size ? NULL : "an array must have an element";
    if (ad_kinds[instr->kind].operands[0] != AD_OPERAND_ARRAY || instr->kind == AD_GET)
        return NULL;
    const ad_instr *array = &ir->code.items[instr->args[AD_THE_ARRAY]];
    if (array->kind != AD_ARRAY)
        return "its array must be local";
    if (ad_has_port(instr) && (array->args[0] != AD_REF_UNUSED || array->size != instr->size))
        return "its array must have a fixed size, which is its own";
    return NULL;
}

const char *ad_region_fault(const ad_ir *ir, const ad_regions *regions, ad_ref i)
{
    const ad_instr *instr = &ir->code.items[i];
    for (int k = 0; k < AD_MAX_OPERANDS && instr->kind != AD_RESULT; k++) {
        const ad_ref scope = ad_scope_of(ir, regions, instr->args[k]);
        if (scope != AD_REF_NONE && regions->end[scope] < i)
            return "a value of a region can leave it only as a result";
    }
    const char *fault = place_fault(ir, regions->owner[i], i);
    return fault ? fault : array_fault(ir, instr);
}
