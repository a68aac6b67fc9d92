/* Finding regions, and writing them and arrays: see regions.h. */
#include "ir/regions.h"

#include "ir/integers.h"
#include "ir/ranges.h"

#include <string.h>

ad_status ad_regions_find(const ad_ir *ir, ad_regions *regions)
{
    regions->owner = ad_array_new(ir->code.count, sizeof *regions->owner);
    regions->end = ad_array_new(ir->code.count, sizeof *regions->end);
    if (!regions->owner || !regions->end)
        return ad_fail_memory();
    ad_ref open = AD_REF_NONE;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        regions->owner[i] = open;
        if (ad_instr_has(instr, AD_OPENS_REGION)) {
            open = i;
        } else if (instr->kind == AD_END) {
            regions->end[open] = i;
            open = regions->owner[open];
        }
    }
    return AD_OK;
}

void ad_regions_free(ad_regions *regions)
{
    free(regions->owner);
    free(regions->end);
}

size_t ad_region_carries(const ad_ir *ir, ad_ref opener)
{
    size_t count = 0;
    while (opener + 1 + count < ir->code.count &&
           ir->code.items[opener + 1 + count].kind == AD_CARRY)
        count++;
    return count;
}

uint32_t ad_estimate_turns(const ad_instr *code, ad_ref opener, ad_ref end, uint32_t guess)
{
    const ad_instr *loop = &code[opener];
    const bool is_exact = ad_is_constant(&code[loop->args[AD_LOWER_BOUND]]) &&
                          ad_is_constant(&code[loop->args[AD_UPPER_BOUND]]) &&
                          code[end].args[AD_VALUE] == AD_REF_UNUSED;
    return is_exact ? loop->size : AD_MIN(loop->size, guess);
}

size_t ad_ir_count(const ad_ir *ir, ad_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == kind;
    return count;
}

/* Whether the instruction can differ between items, given those that are known to. For an end, that
 * is whether they can take different numbers of turns. `last_end` is the latest end before it. */
static bool can_differ(const ad_ir *ir, const ad_instr *instr, const bool *differs, ad_ref last_end)
{
    const ad_ref *args = instr->args;
    const ad_instr *linked = &ir->code.items[args[AD_LINK]];
    switch (instr->kind) {
    case AD_APPLY:
    case AD_INTEGER:
    case AD_GET:
    case AD_IF:
    case AD_NEXT:
        return differs[args[0]] || differs[args[1]] || differs[args[2]];
    case AD_LOOP:
        return differs[args[AD_LOWER_BOUND]];
    case AD_CARRY: {
        /* In a loop that runs downwards, items may join late. */
        const bool joins_late =
            linked->kind == AD_LOOP && linked->descending &&
            (differs[linked->args[AD_LOWER_BOUND]] || differs[linked->args[AD_UPPER_BOUND]]);
        return differs[args[AD_VALUE]] || joins_late;
    }
    case AD_END:
        return differs[args[AD_VALUE]] || differs[linked->args[0]] || differs[linked->args[1]];
    case AD_RESULT:
        return differs[args[AD_LINK]] || differs[last_end];
    default:
        return instr->kind != AD_SHARED_COLUMNS && instr->kind != AD_CONSTANTS &&
               !ad_instr_has(instr, AD_SHARED_VALUE);
    }
}

bool *ad_ir_same_in_step(const ad_ir *ir)
{
    bool *differs = ad_array_new(ir->code.count, sizeof *differs);
    if (!differs)
        return NULL;
    /* A next value that differs makes its carry differ, and then the walk must be repeated. */
    for (bool changed = true; changed;) {
        changed = false;
        ad_ref last_end = AD_REF_NONE;
        for (ad_ref i = 1; i < ir->code.count; i++) {
            const ad_instr *instr = &ir->code.items[i];
            differs[i] |= can_differ(ir, instr, differs, last_end);
            if (instr->kind == AD_END)
                last_end = i;
            if (instr->kind == AD_NEXT && differs[i] && !differs[instr->args[AD_LINK]]) {
                differs[instr->args[AD_LINK]] = true;
                changed = true;
            }
        }
    }
    for (size_t i = 0; i < ir->code.count; i++)
        differs[i] = !differs[i];
    return differs;
}

static ad_ref begin(ad_builder *builder, ad_instr instr, ad_carried carried)
{
    const ad_ref opener = ad_emit(builder, instr);
    for (size_t c = 0; c < carried.count; c++)
        carried.values[c] =
            ad_emit(builder, (ad_instr){.kind = AD_CARRY,
                                        .type = carried.types ? carried.types[c] : AD_F64,
                                        .args = {carried.values[c], opener}});
    return opener;
}

ad_ref ad_begin_loop(ad_builder *builder, ad_loop_bounds bounds, ad_carried carried)
{
    double turns = bounds.most_turns;
    if (builder->status == AD_OK) {
        const double least = ad_ir_range(&builder->ir, bounds.lower).least;
        turns = fmin(turns, ad_ir_range(&builder->ir, bounds.upper).most - least);
        turns =
            fmin(turns, ad_ir_range_of_difference(&builder->ir, bounds.upper, bounds.lower).most);
    }
    return begin(builder,
                 (ad_instr){.kind = AD_LOOP,
                            .args = {bounds.lower, bounds.upper},
                            .size = (uint32_t)fmax(turns, 0),
                            .descending = bounds.descending},
                 carried);
}

ad_ref ad_begin_if(ad_builder *builder, ad_ref condition, ad_carried carried)
{
    return begin(builder, (ad_instr){.kind = AD_IF, .args = {condition}}, carried);
}

void ad_end_region(ad_builder *builder, ad_ref opener, ad_ref stop, ad_ref *values)
{
    if (builder->status != AD_OK)
        return;
    const ad_ref count = (ad_ref)ad_region_carries(&builder->ir, opener), first = opener + 1;
    for (ad_ref c = 0; c < count; c++)
        ad_emit(builder, (ad_instr){.kind = AD_NEXT, .args = {values[c], first + c}});
    ad_emit(builder, (ad_instr){.kind = AD_END, .args = {stop, opener}});
    for (ad_ref c = 0; c < count; c++)
        values[c] = ad_emit(builder, (ad_instr){.kind = AD_RESULT,
                                                .type = ad_builder_at(builder, first + c)->type,
                                                .args = {[AD_LINK] = first + c}});
}

ad_ref ad_emit_final_counter(ad_builder *builder, ad_ref loop)
{
    return ad_emit(builder,
                   (ad_instr){.kind = AD_RESULT, .type = AD_I64, .args = {[AD_LINK] = loop}});
}

ad_ref ad_emit_array(ad_builder *builder, uint32_t size, ad_ref needed, bool zeroed)
{
    return ad_emit(builder,
                   (ad_instr){.kind = AD_ARRAY, .args = {needed}, .size = size, .zeroed = zeroed});
}

/* Finds the numbers among the code's constants, or else adds them. Returns false if it cannot. */
static bool place_constants(ad_builder *builder, const double *numbers, uint32_t size,
                            uint32_t *first)
{
    __typeof__(builder->ir.constants) *pool = &builder->ir.constants;
    const size_t bytes = size * sizeof *numbers;
    for (size_t k = builder->constant_arrays.count; k-- > 0;) {
        *first = builder->constant_arrays.items[k];
        if (*first + size <= pool->count && !memcmp(pool->items + *first, numbers, bytes))
            return true;
    }
    *first = (uint32_t)pool->count;
    if (pool->count + size > AD_MAX_INSTRUCTIONS || !ad_vector_reserve(pool, pool->count + size) ||
        !ad_vector_push(&builder->constant_arrays, *first))
        return false;
    memcpy(pool->items + pool->count, numbers, bytes);
    pool->count += size;
    return true;
}

ad_ref ad_emit_constants(ad_builder *builder, const double *numbers, uint32_t size)
{
    uint32_t first = 0;
    if (!place_constants(builder, numbers, size, &first))
        ad_builder_fail(builder, ad_fail_memory());
    return ad_emit(builder, (ad_instr){.kind = AD_CONSTANTS, .size = size, .column = first});
}

ad_ref ad_emit_get(ad_builder *builder, ad_ref array, ad_ref index)
{
    const ad_instr *declared = ad_builder_at(builder, array), *at = ad_builder_at(builder, index);
    if (declared->kind == AD_CONSTANTS && ad_is_constant(at) &&
        (uint64_t)at->integer < declared->size)
        return ad_emit_constant(builder,
                                builder->ir.constants.items[declared->column + at->integer]);
    return ad_emit(builder, (ad_instr){.kind = AD_GET, .args = {array, index}});
}
