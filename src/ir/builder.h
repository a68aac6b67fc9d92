/* Writes code, folding constants and merging common subexpressions on the way.
 * The first failure sticks, and from then on every value is the constant 0. */
#ifndef AD_IR_BUILDER_H
#define AD_IR_BUILDER_H

#include "ir/ir.h"
#include "ops/fused.h"

typedef struct ad_users {
    ad_ref first[3];
} ad_users;

typedef struct ad_builder {
    ad_ir ir;
    /* A value is listed with its newest operand, which is likely to be in the cache. Only when that
     * is full, or if it has none, does it go into the table, hashed by its instruction. */
    AD_VECTOR(ad_users) users;
    ad_ref *table;
    size_t table_size, table_used;
    ad_status status;
    /* Stamped on what is written. */
    bool derived;
    uint32_t label;
    uint64_t marks; /* on the operations that can have them; 0 between calls */
} ad_builder;

/* Empty code, with the frame of `model` unless that is NULL. */
ad_builder ad_builder_new(const ad_ir *model);
void ad_builder_free(ad_builder *builder);
#define AD_SCOPED_BUILDER __attribute__((cleanup(ad_builder_free))) ad_builder

/* Ends the pass with this name, as ad_ir_finish_pass does, and replaces *ir by its code. */
ad_status ad_builder_finish(ad_builder *builder, const char *pass, ad_ir *ir);

void ad_builder_fail(ad_builder *builder, ad_status status);
uint32_t ad_builder_add_port(ad_builder *builder, ad_port port);

/* The pointer is valid until the next instruction is written. */
static inline const ad_instr *ad_builder_at(const ad_builder *builder, ad_ref ref)
{
    static const ad_instr zero;
    return ref ? &builder->ir.code.items[ref] : &zero;
}

/* Merges, but does not fold. */
ad_ref ad_emit(ad_builder *builder, ad_instr instr);

ad_ref ad_emit_constant(ad_builder *builder, double value);
ad_ref ad_emit_op(ad_builder *builder, ad_op op, ad_ref a, ad_ref b, ad_ref c);

/* An instruction of other code, whose values have the given names here. Its
 * stamps become the builder's. */
ad_ref ad_emit_copy(ad_builder *builder, const ad_instr *instr, const ad_ref *names);

/* Calls a function, or its pullback, and names the results. */
void ad_emit_call(ad_builder *builder, ad_kind kind, uint32_t function, const ad_ref *operands,
                  size_t operand_count, ad_ref *results, size_t result_count);

/* From the table: a composite's value, and the slope of y = op(args) for operand k. */
ad_ref ad_emit_composite(ad_builder *builder, ad_op op, const ad_ref args[3]);
ad_ref ad_emit_slope(ad_builder *builder, ad_op op, const ad_ref args[3], ad_ref y, int k);

ad_ref ad_emit_fused(ad_builder *builder, ad_fused op, const ad_ref *operands, size_t count);

#endif
