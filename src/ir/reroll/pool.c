/* Places the arrays by a linear scan, and rewrites their accesses: see pool.h. */
#include "ir/reroll/pool.h"

#include "ir/integers.h"
#include "ir/regions.h"
#include "ir/reroll/map.h"

/* What is known of an instruction that declares an array. */
typedef struct member {
    /* The instruction outside all regions with which its life ends, or AD_REF_NONE if it stays out
     * of the pool. */
    ad_ref last;
    uint32_t offset;
    ad_ref next; /* in the list of those that die together, or of the dead ones of one size */
} member;

static bool is_access(const ad_instr *instr)
{
    return instr->kind == AD_GET || ad_instr_has(instr, AD_WRITES_ARRAY);
}

/* Returns how many arrays join the pool. */
static size_t find_members(const ad_ir *ir, const ad_regions *regions, member *members)
{
    size_t count = 0;
    ad_ref outermost = AD_REF_NONE;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        member *accessed = &members[instr->args[AD_THE_ARRAY]];
        if (regions->owner[i] == AD_REF_NONE)
            outermost = ad_instr_has(instr, AD_OPENS_REGION) ? regions->end[i] : i;
        if (instr->kind == AD_ARRAY && outermost == i && !instr->zeroed && !instr->args[0]) {
            members[i].last = i;
            count++;
        } else if (accessed->last != AD_REF_NONE) {
            accessed->last = is_access(instr) ? outermost : AD_REF_NONE;
            count -= !is_access(instr);
        }
    }
    return count;
}

/* Gives each member its offset, and sets *size to that of the pool. */
static ad_status place_members(const ad_ir *ir, member *members, uint64_t *size)
{
    AD_SCOPED ad_ref *dying = ad_array_new(ir->code.count, sizeof *dying);
    AD_SCOPED_MAP dead = {0}; /* from a size to the first dead member that has it, plus 1 */
    if (!dying)
        return ad_fail_memory();
    for (ad_ref i = 1; i < ir->code.count; i++) {
        if (members[i].last != AD_REF_NONE) {
            uint32_t *first = ad_map_at(&dead, ir->code.items[i].size);
            if (!first)
                return ad_fail_memory();
            const ad_ref before = *first ? *first - 1 : AD_REF_NONE;
            members[i].offset = before ? members[before].offset : (uint32_t)*size;
            *size += before ? 0 : ir->code.items[i].size;
            *first = members[before].next + 1;
            members[i].next = dying[members[i].last];
            dying[members[i].last] = i;
        }
        for (ad_ref array = dying[i], next; array != AD_REF_NONE; array = next) {
            uint32_t *first = ad_map_at(&dead, ir->code.items[array].size);
            if (!first)
                return ad_fail_memory();
            next = members[array].next;
            members[array].next = *first - 1;
            *first = array + 1;
        }
    }
    return AD_OK;
}

/* Checks the placement, as compare.h checks the rounds: no array may be accessed once another has
 * been declared on any of its elements. It uses only the offsets, and not the lives. Members are
 * declared outside all regions, so the order of the code is the order in which that happens. */
static ad_status check_placement(const ad_ir *ir, const member *members, uint64_t size,
                                 bool *is_sound)
{
    AD_SCOPED ad_ref *holders = ad_array_new(size, sizeof *holders);
    AD_SCOPED bool *is_evicted = ad_array_new(ir->code.count, sizeof *is_evicted);
    if (!holders || !is_evicted)
        return ad_fail_memory();
    *is_sound = true;
    for (ad_ref i = 1; i < ir->code.count && *is_sound; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref array = instr->args[AD_THE_ARRAY];
        const uint64_t end =
            members[i].last == AD_REF_NONE ? 0 : (uint64_t)members[i].offset + instr->size;
        *is_sound = end <= size && (array == AD_REF_NONE || !is_evicted[array]);
        for (uint64_t k = members[i].offset; k < end && *is_sound; k++) {
            is_evicted[holders[k]] = true;
            holders[k] = i;
        }
    }
    return AD_OK;
}

ad_status ad_ir_pool_arrays(const ad_ir *ir, ad_ir *pooled)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED member *members = ad_array_new(ir->code.count, sizeof *members);
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    if (!members || !names)
        return ad_fail_memory();
    if (find_members(ir, &regions, members) < 2)
        return AD_OK;
    uint64_t size = 0;
    AD_TRY(place_members(ir, members, &size));
    bool is_sound = false;
    if (size <= AD_MAX_INSTRUCTIONS)
        AD_TRY(check_placement(ir, members, size, &is_sound));
    if (!is_sound)
        return AD_OK;

    AD_SCOPED_BUILDER builder = ad_builder_new(ir);
    const ad_ref pool = ad_emit_array(&builder, (uint32_t)size, AD_REF_UNUSED, false);
    for (ad_ref i = 1; i < ir->code.count; i++) {
        ad_instr instr = ad_instr_renamed(ir->code.items[i], names);
        const member *accessed = &members[ir->code.items[i].args[AD_THE_ARRAY]];
        builder.label = instr.label;
        if (accessed->last != AD_REF_NONE)
            instr.args[AD_THE_INDEX] =
                ad_emit_integer(&builder, AD_INT_ADD, instr.args[AD_THE_INDEX],
                                ad_emit_integer_constant(&builder, accessed->offset));
        names[i] = members[i].last != AD_REF_NONE ? pool : ad_emit(&builder, instr);
    }
    return ad_builder_finish(&builder, "pool_arrays", pooled);
}
