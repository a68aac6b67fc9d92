/* Scalar replacement of arrays. A local array needs no memory if every access has a constant index
 * and lies in the region that declares it, and a column at a constant index is a plain load:
 *
 *     v1 = columns port0[4] (size 3)
 *     v2 = array (size 2)                    v1 = load port0[6]
 *     v3 = get v1, 2                   ->    v2 = sin v1
 *     set v2, 1, v3
 *     v5 = get v2, 1
 *     v6 = sin v5 */
#include "ir/passes/passes.h"
#include "ir/regions.h"

/* The arrays have an entry for each instruction. */
typedef struct scalariser {
    ad_builder *builder;
    const ad_ir *ir;
    const ad_regions *regions;
    ad_ref *names;
    /* For a local array, one more than its greatest index, or IN_MEMORY. */
    uint32_t *extents;
    size_t *first_element; /* for one that is replaced, its place in `elements` */
    ad_ref *elements;      /* the value that each element has at this point */
} scalariser;

#define IN_MEMORY UINT32_MAX

static bool is_access(const ad_instr *instr)
{
    return ad_kinds[instr->kind].operands[AD_THE_ARRAY] == AD_OPERAND_ARRAY;
}

/* The index of a get, set or add_to, if it is a constant in range, and else IN_MEMORY. */
static uint32_t constant_index(const ad_ir *ir, const ad_instr *access)
{
    const ad_instr *index = &ir->code.items[access->args[AD_THE_INDEX]];
    const uint32_t size = ir->code.items[access->args[AD_THE_ARRAY]].size;
    return ad_is_constant(index) && (uint64_t)index->integer < size ? (uint32_t)index->integer
                                                                    : IN_MEMORY;
}

/* The extent that one access to a local array asks for. */
static uint32_t extent_for(const scalariser *s, ad_ref i)
{
    const ad_instr *access = &s->ir->code.items[i];
    if (s->regions->owner[i] != s->regions->owner[access->args[AD_THE_ARRAY]] ||
        ad_instr_has(access, AD_REDUCES))
        return IN_MEMORY;
    if (access->kind == AD_STORE_ARRAY)
        return access->size;
    const uint32_t index = constant_index(s->ir, access);
    return index == IN_MEMORY ? IN_MEMORY : index + 1;
}

/* Fills in `extents` and `first_element`, and returns how many elements are replaced. */
static size_t choose_arrays(const scalariser *s)
{
    const ad_instr *code = s->ir->code.items;
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        const ad_ref array = code[i].args[AD_THE_ARRAY];
        if (is_access(&code[i]) && code[array].kind == AD_ARRAY)
            s->extents[array] = AD_MAX(s->extents[array], extent_for(s, i));
    }
    size_t count = 0;
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        s->first_element[i] = count;
        count += s->extents[i] == IN_MEMORY ? 0 : s->extents[i];
    }
    return count;
}

static void store_elements(const scalariser *s, const ad_instr *store, const ad_ref *elements)
{
    const ad_ref row = s->names[store->args[AD_ROW]];
    for (uint32_t k = 0; k < store->size; k++)
        ad_emit(s->builder, (ad_instr){.kind = row == AD_REF_UNUSED ? AD_STORE : AD_SCATTER,
                                       .args = {[AD_VALUE] = elements[k], [AD_ROW] = row},
                                       .port = store->port,
                                       .column = store->column + k});
}

/* Does an access to an array that is replaced, and returns the value that it gives. */
static ad_ref access_elements(const scalariser *s, const ad_instr *access)
{
    ad_ref *elements = &s->elements[s->first_element[access->args[AD_THE_ARRAY]]];
    if (access->kind == AD_STORE_ARRAY) {
        store_elements(s, access, elements);
        return AD_REF_NONE;
    }
    ad_ref *element = &elements[constant_index(s->ir, access)];
    const ad_ref value = s->names[access->args[AD_THE_ELEMENT]];
    /* Adding to +0 changes only the sign of a zero, which derivative code need not keep. */
    const bool adds =
        access->kind == AD_ADD_TO && (*element != AD_REF_ZERO || !access->derivative_only);
    if (access->kind != AD_GET)
        *element = adds ? ad_emit_binary(s->builder, AD_OP_ADD, *element, value) : value;
    return *element;
}

static ad_ref load_column(const scalariser *s, const ad_instr *columns, uint32_t index)
{
    const ad_ref row = s->names[columns->args[AD_ROW]];
    const ad_kind kind = row == AD_REF_UNUSED ? AD_LOAD : AD_GATHER;
    return ad_emit(s->builder,
                   (ad_instr){.kind = columns->kind == AD_SHARED_COLUMNS ? AD_UNIFORM : kind,
                              .args = {[AD_ROW] = row},
                              .port = columns->port,
                              .column = columns->column + index});
}

static ad_ref rewrite(const scalariser *s, ad_ref i)
{
    const ad_instr *instr = &s->ir->code.items[i];
    const ad_instr *array = &s->ir->code.items[instr->args[AD_THE_ARRAY]];
    s->builder->derivative_only = instr->derivative_only;
    s->builder->label = instr->label;
    if (is_access(instr) && array->kind == AD_ARRAY &&
        s->extents[instr->args[AD_THE_ARRAY]] != IN_MEMORY)
        return access_elements(s, instr);
    if (instr->kind == AD_GET && ad_has_port(array) && s->regions->owner[i] == AD_REF_NONE &&
        constant_index(s->ir, instr) != IN_MEMORY)
        return load_column(s, array, constant_index(s->ir, instr));
    return ad_emit_copy(s->builder, instr, s->names);
}

ad_status ad_ir_scalarise(ad_ir *ir)
{
    if (ad_ir_is_straight_line(ir))
        return AD_OK;
    AD_SCOPED_BUILDER builder = ad_builder_new(ir);
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    AD_SCOPED uint32_t *extents = ad_array_new(ir->code.count, sizeof *extents);
    AD_SCOPED size_t *first_element = ad_array_new(ir->code.count, sizeof *first_element);
    if (!names || !extents || !first_element)
        return ad_fail_memory();
    scalariser s = {.builder = &builder,
                    .ir = ir,
                    .regions = &regions,
                    .names = names,
                    .extents = extents,
                    .first_element = first_element};
    AD_SCOPED ad_ref *elements = ad_array_new(choose_arrays(&s), sizeof *elements);
    if (!elements)
        return ad_fail_memory();
    s.elements = elements;
    for (ad_ref i = 1; i < ir->code.count; i++)
        names[i] = rewrite(&s, i);
    return ad_builder_finish(&builder, "scalarise", ir);
}
