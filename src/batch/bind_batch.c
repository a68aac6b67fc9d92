/* Copies the code instruction by instruction, and rewrites its accesses and guards as bind_batch.h
 * shows. */
#include "batch/bind_batch.h"

#include "ir/builder.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/passes/relax.h"

#include <math.h>

/* A double times this overflows exactly if the double would overflow when rounded to a float. */
#define FLOAT_SCALE 0x1.0000008000004p896

/* The state of the copy. A flag that is still the reference 0 is the constant 0, or false. */
typedef struct writer {
    ad_builder *builder;
    const ad_batch_signature *signature;
    bool listed;     /* the batch has a list of the items to run */
    ad_ref row;      /* the item's entry in that list, if so */
    ad_ref diverged; /* whether a guard has failed so far */
    ad_ref poison;   /* 0, or NaN once a value that is not finite has been stored */
    ad_ref rounded;  /* whether an integer that was loaded may have lost bits */
    /* The row of sums, as sums.h lays it out. */
    uint32_t row_port, columns;
    uint32_t starts[AD_MAX_BATCH_PORTS]; /* each summed port's first column */
    bool counted;                        /* count_items has run */
} writer;

static ad_ref load(writer *w, ad_instr instr)
{
    if (w->signature->ports[instr.port].shared) {
        instr.kind = AD_UNIFORM;
    } else if (w->listed) {
        instr.kind = AD_GATHER;
        instr.args[AD_ROW] = w->row;
    }
    const ad_ref value = ad_emit(w->builder, instr);
    if (w->signature->ports[instr.port].type == AD_INT64)
        w->rounded = ad_emit_op(w->builder, AD_OP_OR, w->rounded,
                                ad_emit_exceeds_exact_integers(w->builder, value), 0);
    return value;
}

static void sum(const writer *w, ad_ref value, uint32_t column)
{
    ad_emit(w->builder, (ad_instr){.kind = AD_REDUCE,
                                   .op = AD_OP_ADD,
                                   .args = {[AD_VALUE] = value},
                                   .port = w->row_port,
                                   .column = column});
}

/* For moments, sums 1 over the items that have not diverged. AD_REDUCE_M2 needs this count to be
 * the code's first reduction. It must also follow all guards, so it is written just before the
 * first sum. */
static void count_items(writer *w)
{
    if (w->signature->has_moments && !w->counted)
        sum(w, ad_emit_op(w->builder, AD_OP_NOT, w->diverged, 0, 0), 2 * w->columns);
    w->counted = true;
}

/* Sends a summed output to the row of sums, with its M2 if moments are wanted. */
static void add_to_row(writer *w, const ad_instr *store)
{
    const uint32_t column = w->starts[store->port] + store->column;
    count_items(w);
    sum(w, store->args[AD_VALUE], column);
    if (w->signature->has_moments)
        ad_emit(w->builder,
                (ad_instr){.kind = AD_REDUCE_M2,
                           .args = {[AD_VALUE] = store->args[AD_VALUE], [AD_SKIP] = w->diverged},
                           .port = w->row_port,
                           .column = w->columns + column});
}

static void lay_out_row(writer *w, const ad_program *program)
{
    const size_t count = program->argument_count + program->result_count;
    for (size_t p = 0; p < count; p++) {
        const size_t output = p < program->argument_count ? count + p : p;
        w->starts[output] = w->columns;
        if (w->signature->ports[output].shared)
            w->columns += program->function.ports.items[p].width;
    }
    w->row_port = ad_builder_add_port(w->builder, (ad_port){.width = 2 * w->columns + 1});
}

static void store(const writer *w, ad_instr instr)
{
    if (w->signature->ports[instr.port].shared) {
        instr.kind = AD_REDUCE;
        instr.op = AD_OP_ADD;
    } else if (w->listed) {
        instr.kind = AD_SCATTER;
        instr.args[AD_ROW] = w->row;
    }
    ad_emit(w->builder, instr);
}

/* Stores a result or an adjoint, if it has a view. An item that has diverged stores NaN in a row,
 * and adds 0 to a sum. */
static void store_output(writer *w, ad_instr instr)
{
    ad_builder *builder = w->builder;
    const ad_ref value = instr.args[AD_VALUE];
    if (!w->signature->ports[instr.port].present)
        return;
    const bool summed = w->signature->ports[instr.port].shared;
    const bool narrowed = !summed && w->signature->ports[instr.port].type == AD_FLOAT32;
    const ad_ref tested =
        narrowed ? ad_emit_op(builder, AD_OP_MUL, value, ad_emit_constant(builder, FLOAT_SCALE), 0)
                 : value;
    /* The product with 0 is NaN exactly if the value is not finite. */
    w->poison = ad_emit_op(builder, AD_OP_MULADD, tested, 0, w->poison);
    instr.args[AD_VALUE] = ad_emit_op(builder, AD_OP_SELECT, w->diverged,
                                      ad_emit_constant(builder, summed ? 0 : NAN), value);
    if (summed && w->signature->has_row)
        add_to_row(w, &instr);
    else
        store(w, instr);
}

/* Tallies the items of each status, and stores the status if it has a view. */
static void write_statuses(const writer *w, uint32_t port)
{
    ad_builder *builder = w->builder;
    builder->derivative_only = true;
    const ad_ref nonfinite = ad_emit_op(builder, AD_OP_SELECT, w->diverged, 0,
                                        ad_emit_op(builder, AD_OP_NE, w->poison, w->poison, 0));
    const ad_ref flags[] = {[AD_TALLY_DIVERGED] = w->diverged,
                            [AD_TALLY_NONFINITE] = nonfinite,
                            [AD_TALLY_INEXACT_INTEGERS] = w->rounded};
    for (uint32_t t = 0; t < AD_LENGTH(flags); t++)
        /* One tally is always written: executors check the sums for overflow only if there is one.
         */
        if (flags[t] || t == AD_TALLY_NONFINITE)
            ad_emit(builder, (ad_instr){.kind = AD_TALLY, .args = {flags[t]}, .tally = t});
    _Static_assert(AD_ITEM_OK == 0 && AD_ITEM_DIVERGED == 1, "a truth value is a status");
    const ad_ref status = ad_emit_op(builder, AD_OP_SELECT, nonfinite,
                                     ad_emit_constant(builder, AD_ITEM_NONFINITE), w->diverged);
    if (w->signature->ports[port].present)
        store(w, (ad_instr){.kind = AD_STORE, .args = {status}, .port = port});
}

/* `names` maps the references of the original code to those of the copy, and *name receives this
 * instruction's. */
static void write_instr(writer *w, const ad_instr *original, ad_ref *names, ad_ref *name)
{
    ad_builder *builder = w->builder;
    ad_instr instr = ad_instr_renamed(*original, names);
    builder->derivative_only = instr.derivative_only;
    builder->label = instr.label;
    if (instr.kind == AD_LOAD) {
        *name = load(w, instr);
    } else if (instr.kind == AD_DRAW) {
        instr.args[AD_ROW] = w->row;
        *name = ad_emit(builder, instr);
    } else if (instr.kind == AD_STORE) {
        store_output(w, instr);
    } else if (instr.kind == AD_GUARD) {
        w->diverged = ad_emit_op(builder, AD_OP_OR, w->diverged,
                                 ad_emit_op(builder, AD_OP_NOT, instr.args[AD_VALUE], 0, 0), 0);
    } else if (ad_instr_has(&instr, AD_CALLS)) {
        /* A user's function is not called for an item that has diverged, since the guard may be
         * what keeps it within its domain. */
        instr.args[AD_SKIP] = w->diverged;
        *name = ad_emit(builder, instr);
    } else {
        *name = ad_emit_copy(builder, original, names);
    }
}

/* Rewrites `function`, which is the program's code or its adjoint, in bound form. */
static ad_status bind(const ad_program *program, const ad_ir *function,
                      const ad_batch_signature *signature, ad_ir *ir)
{
    const uint32_t status_port =
        (uint32_t)ad_status_port(program->argument_count, program->result_count);
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!names)
        return ad_fail_memory();
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.ports.count = 0;
    for (size_t p = 0; p < status_port + 2; p++) {
        const uint32_t width = p < function->ports.count ? function->ports.items[p].width : 1;
        ad_builder_add_port(&builder, (ad_port){.width = width,
                                                .type = signature->ports[p].type,
                                                .order = signature->ports[p].order});
    }
    writer w = {.builder = &builder,
                .signature = signature,
                .listed = signature->ports[status_port + 1].present};
    lay_out_row(&w, program);
    if (w.listed)
        w.row = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = status_port + 1});
    for (size_t i = 1; i < function->code.count; i++)
        write_instr(&w, &function->code.items[i], names, &names[i]);
    count_items(&w);
    write_statuses(&w, status_port);
    return ad_builder_finish(&builder, "bind_batch", ir);
}

/* Differentiates for the arguments that have adjoints. The results' adjoints are the seeds. If no
 * result has one, the sum of all results is differentiated. */
static ad_status differentiate(const ad_program *program, const ad_batch_signature *signature,
                               ad_ir *adjoint)
{
    const size_t count = program->argument_count + program->result_count;
    ad_port_role roles[2 * AD_MAX_ARGUMENTS] = {0};
    bool seeded = false;
    for (size_t p = 0; p < count; p++)
        if (signature->ports[count + p].present) {
            roles[p] = p < program->argument_count ? AD_ROLE_ACTIVE : AD_ROLE_SEEDED;
            seeded |= roles[p] == AD_ROLE_SEEDED;
        }
    for (size_t p = program->argument_count; p < count && !seeded; p++)
        roles[p] = AD_ROLE_SUMMED;
    return ad_ir_adjoint(&program->function, roles, AD_DEFAULT_ADJOINT_POLICY, adjoint);
}

ad_status ad_bind_batch(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    const ad_batch_signature *signature = key;
    const ad_program *program = context;
    AD_SCOPED_IR adjoint = {0};
    if (signature->uncounted && ad_ir_check_no_draws(&program->function, "a batch") != AD_OK)
        return ad_fail_uncounted();
    if (signature->differentiate)
        AD_TRY(differentiate(program, signature, &adjoint));
    AD_TRY(bind(program, signature->differentiate ? &adjoint : &program->function, signature, ir));
    AD_TRY(ad_ir_contract(ir));
    if (!signature->relax)
        return AD_OK;
    AD_TRY(ad_ir_relax(ir, relaxed));
    return ad_ir_prune(ir);
}
