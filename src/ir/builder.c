/* The builder's life cycle, and its value numbering: an instruction that equals an earlier one is
 * not written again.
 *
 * Probing a hash table for every instruction of a long program would miss the cache each time. But
 * an instruction's newest operand was usually written a moment ago. So each value has room for the
 * first three instructions of which it is the newest operand, and only the others, and those with
 * no operand, go into the hash table. */
#include "ir/builder.h"

#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

void ad_builder_fail(ad_builder *builder, ad_status status)
{
    if (builder->status == AD_OK)
        builder->status = status;
}

ad_builder ad_builder_new(const ad_ir *model)
{
    ad_builder builder = {.ir.rank = 1};
    if (model)
        builder.status = ad_ir_copy_declarations(model, &builder.ir);
    if (builder.status == AD_OK)
        builder.status = ad_ir_append(&builder.ir, (ad_instr){0}, &(ad_ref){AD_REF_ZERO});
    return builder;
}

void ad_builder_free(ad_builder *builder)
{
    ad_ir_free(&builder->ir);
    free(builder->users.items);
    free(builder->table);
    free(builder->constant_arrays.items);
}

ad_status ad_builder_finish(ad_builder *builder, const char *pass, ad_ir *ir)
{
    AD_TRY(builder->status);
    AD_TRY(ad_ir_finish_pass(&builder->ir, pass));
    ad_ir_move(&builder->ir, ir);
    return AD_OK;
}

uint32_t ad_builder_add_port(ad_builder *builder, ad_port port)
{
    if (ad_vector_push(&builder->ir.ports, port))
        return (uint32_t)builder->ir.ports.count - 1;
    ad_builder_fail(builder, ad_fail_memory());
    return 0;
}

static bool is_same(const ad_instr *a, const ad_instr *b)
{
    return a->args[0] == b->args[0] && a->args[1] == b->args[1] && a->args[2] == b->args[2] &&
           a->bits == b->bits && a->kind == b->kind && a->op == b->op && a->type == b->type &&
           a->size == b->size;
}

static ad_ref newest_operand(const ad_instr *instr)
{
    return AD_MAX(AD_MAX(instr->args[0], instr->args[1]), instr->args[2]);
}

/* Returns the entry of the hash table that holds the instruction, or the empty one where it
 * belongs. The table has open addressing with linear probing, and is at most half full. */
static ad_ref *find_in_table(const ad_builder *builder, const ad_instr *instr)
{
    const uint64_t words[] = {instr->bits, (uint64_t)instr->args[0] << 32 | instr->args[1],
                              (uint64_t)instr->args[2] << 32 | instr->op << 8 | instr->kind};
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15); /* for Fibonacci hashing */
    uint64_t hash = 0;
    for (size_t w = 0; w < AD_LENGTH(words); w++) {
        hash = (hash ^ words[w]) * golden_ratio;
        hash ^= hash >> 32;
    }
    /* An equal instruction must come after these operands. Testing that first rules out most
     * collisions without reading their instructions. */
    const ad_ref newest = newest_operand(instr);
    for (hash = hash * golden_ratio >> 30;; hash++) {
        ad_ref *entry = &builder->table[hash & (builder->table_size - 1)];
        if (*entry == AD_REF_NONE ||
            (*entry > newest && is_same(&builder->ir.code.items[*entry], instr)))
            return entry;
    }
}

/* The same, but it looks among the users of the newest operand first. The caller fills an empty
 * entry. */
static ad_ref *find(ad_builder *builder, const ad_instr *instr)
{
    const ad_ref newest = newest_operand(instr);
    ad_users *users = &builder->users.items[newest];
    for (size_t k = 0; newest != AD_REF_ZERO && k < AD_LENGTH(users->first); k++)
        if (users->first[k] == AD_REF_NONE ||
            is_same(&builder->ir.code.items[users->first[k]], instr))
            return &users->first[k];
    ad_ref *entry = find_in_table(builder, instr);
    builder->table_used += *entry == AD_REF_NONE;
    return entry;
}

/* Whether an equal instruction may stand for this one. Of the effects, only a guard or a check
 * does nothing more the second time. */
static bool is_merged(const ad_builder *builder, const ad_instr *instr)
{
    if (instr->kind == AD_APPLY)
        return instr->derivative_only || !builder->ir.keep_duplicates;
    return instr->kind == AD_GUARD || instr->kind == AD_CHECK ||
           !ad_is_ordered(&builder->ir, instr);
}

/* Gives every instruction its list of users, and the hash table room for one more entry. Returns
 * false if memory is short. */
static bool make_room(ad_builder *builder)
{
    while (builder->users.count < builder->ir.code.count)
        if (!ad_vector_push(&builder->users, (ad_users){0}))
            return false;
    if (2 * builder->table_used < builder->table_size)
        return true;
    const size_t old_size = builder->table_size, size = AD_MAX(4 * old_size, 256);
    ad_ref *table = ad_array_new(size, sizeof *table);
    if (!table)
        return false;
    AD_SCOPED ad_ref *old = builder->table;
    builder->table = table;
    builder->table_size = size;
    for (size_t e = 0; e < old_size; e++)
        if (old[e] != AD_REF_NONE)
            *find_in_table(builder, &builder->ir.code.items[old[e]]) = old[e];
    return true;
}

ad_ref ad_emit(ad_builder *builder, ad_instr instr)
{
    if (builder->status == AD_OK && !make_room(builder))
        builder->status = ad_fail_memory();
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    if (ad_is_constant(&instr) && instr.bits == 0)
        return AD_REF_ZERO;
    if (instr.kind == AD_END)
        for (size_t i = instr.args[AD_LINK]; i < builder->users.count; i++)
            builder->users.items[i].is_out_of_scope = true;
    instr.type = ad_instr_type(&instr);
    instr.derivative_only = builder->derivative_only;
    instr.label = builder->label;
    ad_ref unlisted = AD_REF_NONE;
    ad_ref *entry = is_merged(builder, &instr) ? find(builder, &instr) : &unlisted;
    if (*entry != AD_REF_NONE && !builder->users.items[*entry].is_out_of_scope) {
        /* Once the function itself uses a value, its rounding may not change. */
        builder->ir.code.items[*entry].derivative_only &= instr.derivative_only;
        return *entry;
    }
    ad_ref ref;
    builder->status = ad_ir_append(&builder->ir, instr, &ref);
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    *entry = ref;
    return ref;
}

ad_ref ad_emit_constant(ad_builder *builder, double value)
{
    return ad_emit(builder, (ad_instr){.kind = AD_CONSTANT, .constant = value});
}

ad_ref ad_emit_copy(ad_builder *builder, const ad_instr *instr, const ad_ref *names)
{
    const ad_instr copy = ad_instr_renamed(*instr, names);
    builder->derivative_only = copy.derivative_only;
    builder->label = copy.label;
    if (copy.kind == AD_INTEGER)
        return ad_emit_integer_op(builder, ad_integer_op_of(&copy), copy.args[0], copy.args[1],
                                  copy.args[2]);
    if (copy.kind == AD_GET)
        return ad_emit_get(builder, copy.args[AD_THE_ARRAY], copy.args[AD_THE_INDEX]);
    if (copy.kind != AD_APPLY)
        return ad_emit(builder, copy);
    builder->marks = copy.marks;
    const ad_ref name = ad_emit_op(builder, copy.op, copy.args[0], copy.args[1], copy.args[2]);
    builder->marks = 0;
    return name;
}

void ad_emit_call(ad_builder *builder, ad_kind kind, uint32_t function, const ad_ref *arguments,
                  size_t argument_count, ad_ref *results, size_t result_count)
{
    ad_ref last = AD_REF_UNUSED;
    for (uint32_t k = 0; k < argument_count; k++)
        last = ad_emit(builder, (ad_instr){.kind = AD_CALL_ARGUMENT,
                                           .args = {[AD_VALUE] = arguments[k], [AD_LINK] = last},
                                           .position = k});
    const ad_ref call = ad_emit(
        builder, (ad_instr){.kind = kind, .args = {[AD_LINK] = last}, .function = function});
    for (uint32_t k = 0; k < result_count; k++)
        results[k] = ad_emit(
            builder, (ad_instr){.kind = AD_CALL_RESULT, .args = {[AD_LINK] = call}, .position = k});
}
