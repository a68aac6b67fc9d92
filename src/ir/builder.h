/* The builder, through which front ends and most passes write code.
 *
 * It simplifies as it writes, so no separate pass has to: constants are folded (fold.c), and an
 * instruction that is there already is not written again (builder.c). Each ad_emit function returns
 * the value that it was asked for, which may be an earlier one that is still in scope. integers.h
 * and regions.h have more of them.
 *
 * Callers need not check each step. The first failure is kept in `status`, every later value is
 * AD_REF_FAILED, and ad_builder_finish reports it. */
#ifndef AD_IR_BUILDER_H
#define AD_IR_BUILDER_H

#include "ir/ir.h"
#include "ops/fused.h"

/* The first few instructions whose newest operand is one value; AD_REF_NONE where there is none. */
typedef struct ad_users {
    ad_ref first[3];
    bool is_out_of_scope; /* the value itself lies in a region that has ended */
} ad_users;

/* Whether fused operations may be written with tables, and for what kind of code, which decides
 * when that pays. A caller that allows them runs ad_ir_simplify_tables afterwards. */
typedef enum ad_table_use {
    AD_TABLES_NEVER,
    AD_TABLES_IN_PROGRAM,
    AD_TABLES_IN_BODY
} ad_table_use;

/* Code that is being written. */
typedef struct ad_builder {
    ad_ir ir; /* unless its form is AD_FORM_FUNCTION, composites are written as primitives */
    ad_status status;
    /* The caller sets these, and they are stamped on every instruction that is written. */
    bool derivative_only;
    uint32_t label;
    ad_table_use tables; /* the caller sets this once */
    /* These marks go on the operations that can have them. They are 0 between calls. */
    uint64_t marks;
    /* Where earlier instructions are found again: see builder.c. */
    AD_VECTOR(ad_users) users;
    ad_ref *table;
    size_t table_size, table_used;
    AD_VECTOR(uint32_t) constant_arrays; /* where each that it has added to the constants begins */
} ad_builder;

/* Starts code that holds only the constant 0. It has the declarations of `model`; if that is NULL,
 * it is in function form, with rank 1 and no ports. */
ad_builder ad_builder_new(const ad_ir *model);

/* Frees the builder, and its code unless ad_builder_finish has taken that. */
void ad_builder_free(ad_builder *builder);

/* Declares a builder that is freed at the end of its scope. */
#define AD_SCOPED_BUILDER __attribute__((cleanup(ad_builder_free))) ad_builder

/* Returns the builder's failure, if it has one. Otherwise it ends the pass with this name, as
 * ad_ir_finish_pass does, and replaces *ir by the code. */
ad_status ad_builder_finish(ad_builder *builder, const char *pass, ad_ir *ir);

/* Makes `status` the builder's, unless it has failed before. AD_OK changes nothing. */
void ad_builder_fail(ad_builder *builder, ad_status status);

/* Declares another port, and returns its number. */
uint32_t ad_builder_add_port(ad_builder *builder, ad_port port);

/* The instruction that gives a value. AD_REF_FAILED gives the constant 0, even if the builder could
 * write nothing at all. The pointer is valid until the next instruction is written. */
static inline const ad_instr *ad_builder_at(const ad_builder *builder, ad_ref ref)
{
    static const ad_instr zero;
    return ref == AD_REF_ZERO ? &zero : &builder->ir.code.items[ref];
}

/* Writes an instruction of any kind, or finds an equal one. It does not fold. */
ad_ref ad_emit(ad_builder *builder, ad_instr instr);

/* Gives a constant. That of +0 is AD_REF_ZERO. */
ad_ref ad_emit_constant(ad_builder *builder, double value);

/* Gives op(a, b, c), folded where that is possible. Operands past the arity are AD_REF_UNUSED. */
ad_ref ad_emit_op(ad_builder *builder, ad_op op, ad_ref a, ad_ref b, ad_ref c);

/* Gives op(a), for an operation with one operand. */
static inline ad_ref ad_emit_unary(ad_builder *builder, ad_op op, ad_ref a)
{
    return ad_emit_op(builder, op, a, AD_REF_UNUSED, AD_REF_UNUSED);
}

/* Gives op(a, b), for an operation with two operands. */
static inline ad_ref ad_emit_binary(ad_builder *builder, ad_op op, ad_ref a, ad_ref b)
{
    return ad_emit_op(builder, op, a, b, AD_REF_UNUSED);
}

/* Copies an instruction of other code, whose value v is names[v] here. The instruction's
 * `derivative_only` and `label` become the builder's, so what is written next inherits them. */
ad_ref ad_emit_copy(ad_builder *builder, const ad_instr *instr, const ad_ref *names);

/* Writes a whole call of a user's function, and fills `results` with its values. `kind` is AD_CALL
 * or AD_CALL_PULLBACK, and `function` an index into the code's functions. */
void ad_emit_call(ad_builder *builder, ad_kind kind, uint32_t function, const ad_ref *arguments,
                  size_t argument_count, ad_ref *results, size_t result_count);

/* Gives the value of a composite operation, written as table.def defines it in other operations. */
ad_ref ad_emit_composite(ad_builder *builder, ad_op op, const ad_ref args[3]);

/* Gives the partial derivative of y = op(args) for operand k, by the rule in table.def. */
ad_ref ad_emit_slope(ad_builder *builder, ad_op op, const ad_ref args[3], ad_ref y, int k);

/* Gives the value of an operation of ops/fused.h, written in elementwise ones: see expand.c. */
ad_ref ad_emit_fused(ad_builder *builder, ad_fused op, const ad_ref *operands, size_t count);

#endif
