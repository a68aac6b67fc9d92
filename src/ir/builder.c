/* Value numbering: equal instructions are written once. */
#include "ir/builder.h"

#include "ir/passes/passes.h"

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
        builder.status = ad_ir_append(&builder.ir, (ad_instr){0}, &(ad_ref){0});
    return builder;
}

void ad_builder_free(ad_builder *builder)
{
    ad_ir_free(&builder->ir);
    free(builder->users.items);
    free(builder->table);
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
           a->bits == b->bits && a->kind == b->kind && a->op == b->op;
}

static ad_ref newest_operand(const ad_instr *instr)
{
    return AD_MAX(AD_MAX(instr->args[0], instr->args[1]), instr->args[2]);
}

/* Both finds return the entry that holds the instruction, or the empty one where it belongs. */
static ad_ref *find_in_table(const ad_builder *builder, const ad_instr *instr)
{
    const uint64_t words[] = {instr->bits, (uint64_t)instr->args[0] << 32 | instr->args[1],
                              (uint64_t)instr->args[2] << 32 | instr->op << 5 | instr->kind};
    uint64_t hash = 0;
    for (size_t w = 0; w < AD_LENGTH(words); w++) {
        hash = (hash ^ words[w]) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    /* An equal one follows these operands, which spares most collisions a cache miss. */
    const ad_ref newest = newest_operand(instr);
    for (hash = hash * UINT64_C(0x9e3779b97f4a7c15) >> 30;; hash++) {
        ad_ref *entry = &builder->table[hash & (builder->table_size - 1)];
        if (!*entry || (*entry > newest && is_same(&builder->ir.code.items[*entry], instr)))
            return entry;
    }
}

static ad_ref *find(ad_builder *builder, const ad_instr *instr)
{
    const ad_ref newest = newest_operand(instr);
    ad_users *users = &builder->users.items[newest];
    for (size_t k = 0; newest && k < AD_LENGTH(users->first); k++)
        if (!users->first[k] || is_same(&builder->ir.code.items[users->first[k]], instr))
            return &users->first[k];
    ad_ref *entry = find_in_table(builder, instr);
    builder->table_used += !*entry;
    return entry;
}

static bool is_merged(const ad_builder *builder, const ad_instr *instr)
{
    if (instr->kind == AD_APPLY)
        return instr->derived || !builder->ir.keep_duplicates;
    return instr->kind != AD_BEGIN_REVERSE && !ad_is_call_part(instr) &&
           (!ad_has_effect(instr) || instr->kind == AD_GUARD);
}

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
        if (old[e])
            *find_in_table(builder, &builder->ir.code.items[old[e]]) = old[e];
    return true;
}

ad_ref ad_emit(ad_builder *builder, ad_instr instr)
{
    if (builder->status == AD_OK && !make_room(builder))
        builder->status = ad_fail_memory();
    if (builder->status != AD_OK || (instr.kind == AD_CONSTANT && !instr.bits))
        return 0;
    instr.derived = builder->derived;
    instr.label = builder->label;
    ad_ref unlisted = 0, *entry = is_merged(builder, &instr) ? find(builder, &instr) : &unlisted;
    if (*entry) {
        builder->ir.code.items[*entry].derived &= instr.derived;
        return *entry;
    }
    ad_ref ref = 0;
    if ((builder->status = ad_ir_append(&builder->ir, instr, &ref)) != AD_OK)
        return 0;
    return *entry = ref;
}

ad_ref ad_emit_constant(ad_builder *builder, double value)
{
    return ad_emit(builder, (ad_instr){.kind = AD_CONSTANT, .constant = value});
}

ad_ref ad_emit_copy(ad_builder *builder, const ad_instr *instr, const ad_ref *names)
{
    const ad_instr copy = ad_instr_renamed(*instr, names);
    builder->derived = copy.derived;
    builder->label = copy.label;
    if (copy.kind != AD_APPLY)
        return ad_emit(builder, copy);
    builder->marks = copy.marks;
    const ad_ref name = ad_emit_op(builder, copy.op, copy.args[0], copy.args[1], copy.args[2]);
    builder->marks = 0;
    return name;
}

void ad_emit_call(ad_builder *builder, ad_kind kind, uint32_t function, const ad_ref *operands,
                  size_t operand_count, ad_ref *results, size_t result_count)
{
    ad_ref last = 0;
    for (uint32_t k = 0; k < operand_count; k++)
        last = ad_emit(
            builder,
            (ad_instr){.kind = AD_CALL_ARGUMENT, .args = {operands[k], last}, .position = k});
    last = ad_emit(builder, (ad_instr){.kind = kind, .args = {0, last}, .function = function});
    for (uint32_t k = 0; k < result_count; k++)
        results[k] =
            ad_emit(builder, (ad_instr){.kind = AD_CALL_RESULT, .args = {0, last}, .position = k});
}
