/* Copies the code instruction by instruction, and rewrites its accesses and guards as bind_batch.h
 * shows. */
#include "batch/bind_batch.h"

#include "batch/gradient.h"
#include "batch/unrolling.h"
#include "ir/builder.h"
#include "ir/fixpoint.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/passes/relax.h"
#include "ir/regions.h"

#include <math.h>

/* A double times this overflows exactly if the double would overflow when rounded to a float. */
#define FLOAT_SCALE 0x1.0000008000004p896

/* A store of the code, with its operand renamed. */
typedef struct output {
    ad_instr store;
    ad_ref nans; /* see prepare_rows */
} output;

/* The state of the copy. A flag that is still the reference 0 is the constant 0, or false. */
typedef struct writer {
    ad_builder *builder;
    const ad_batch_signature *signature;
    bool listed;     /* the batch has a list of the items to run */
    ad_ref row;      /* the item's entry in that list, if so */
    ad_ref diverged; /* whether a guard or check has failed so far */
    ad_ref poison;   /* 0, or NaN once a value that is not finite has been stored */
    ad_ref rounded;  /* whether an integer that was loaded may have lost bits */
    /* If not 0, a local array whose one element stands in for `rounded` within regions. */
    ad_ref rounded_in_regions;
    /* These serve code that is not straight-line. */
    bool uses_checks;
    uint32_t depth;    /* of the regions that are open */
    unsigned statuses; /* bit s is set if there is a check with the status s */
    ad_ref last_check; /* the position of the last guard or check in the original code */
    ad_ref status;     /* the item's, once that is behind; until then AD_REF_NONE */
    ad_ref skips_call; /* whether it had failed before the call that is being copied */
    /* Has an entry for each store. Those from `written` up to `reached` wait for the last check. */
    AD_VECTOR(output) outputs;
    size_t written, reached;
    /* The row of sums, as sums.h lays it out. */
    uint32_t row_port, columns;
    uint32_t starts[AD_MAX_BATCH_PORTS]; /* each summed port's first column */
    bool counted;                        /* count_items has run */
} writer;

static void writer_free(writer *w)
{
    free(w->outputs.items);
}

/* Notes whether a value that was read from the port may be an integer that has lost bits. */
static void test_integer(writer *w, uint32_t port, ad_ref value)
{
    if (w->signature->ports[port].type != AD_INT64)
        return;
    const ad_ref inexact = ad_emit_exceeds_exact_integers(w->builder, value);
    if (w->depth)
        ad_emit_write(w->builder, AD_ADD_TO, w->rounded_in_regions, AD_REF_ZERO, inexact);
    else
        w->rounded = ad_emit_binary(w->builder, AD_OP_OR, w->rounded, inexact);
}

static ad_ref load(writer *w, ad_instr instr)
{
    if (w->signature->ports[instr.port].shared) {
        instr.kind = AD_UNIFORM;
    } else if (w->listed) {
        instr.kind = AD_GATHER;
        instr.args[AD_ROW] = w->row;
    }
    const ad_ref value = ad_emit(w->builder, instr);
    test_integer(w, instr.port, value);
    return value;
}

static ad_ref declare_columns(const writer *w, ad_instr instr)
{
    if (w->signature->ports[instr.port].shared)
        instr.kind = AD_SHARED_COLUMNS;
    else
        instr.args[AD_ROW] = w->row;
    return ad_emit(w->builder, instr);
}

static ad_ref get(writer *w, ad_ref array, ad_ref index)
{
    const ad_instr declared = *ad_builder_at(w->builder, array);
    const ad_ref value = ad_emit_get(w->builder, array, index);
    if (ad_has_port(&declared))
        test_integer(w, declared.port, value);
    return value;
}

static ad_ref read_status(const writer *w)
{
    return ad_emit(w->builder, (ad_instr){.kind = AD_STATUS});
}

/* Brings `diverged` up to date, after the last check and outside all regions. */
static void settle_status(writer *w)
{
    if (!w->statuses || w->status != AD_REF_NONE)
        return;
    w->status = read_status(w);
    w->diverged = ad_emit_binary(w->builder, AD_OP_NE, w->status, AD_REF_ZERO);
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

/* Returns `poison`, or NaN if the value will not be finite in the port. */
static ad_ref test_finite(const writer *w, uint32_t port, ad_ref value, ad_ref poison)
{
    ad_builder *builder = w->builder;
    if (!w->signature->ports[port].shared && w->signature->ports[port].type == AD_FLOAT32)
        value = ad_emit_binary(builder, AD_OP_MUL, value, ad_emit_constant(builder, FLOAT_SCALE));
    /* The product with 0 is NaN exactly if the value is not finite. */
    return ad_emit_op(builder, AD_OP_MULADD, value, AD_REF_ZERO, poison);
}

/* Stores a result or an adjoint. An item that has diverged stores NaN in a row, and adds 0 to a
 * sum. */
static void store_output(writer *w, ad_instr instr)
{
    ad_builder *builder = w->builder;
    const ad_ref value = instr.args[AD_VALUE];
    const bool summed = w->signature->ports[instr.port].shared;
    w->poison = test_finite(w, instr.port, value, w->poison);
    instr.args[AD_VALUE] = ad_emit_op(builder, AD_OP_SELECT, w->diverged,
                                      ad_emit_constant(builder, summed ? 0 : NAN), value);
    if (summed && w->signature->has_row)
        add_to_row(w, &instr);
    else
        store(w, instr);
}

/* Sums a whole array over the items that have not diverged. */
static void sum_array(writer *w, ad_instr instr)
{
    instr.kind = AD_REDUCE_ARRAY;
    instr.args[AD_SKIP] = w->diverged;
    if (w->signature->has_row) {
        count_items(w);
        instr.column += w->starts[instr.port];
        instr.port = w->row_port;
    }
    w->poison = ad_emit_binary(w->builder, AD_OP_ADD, w->poison, ad_emit(w->builder, instr));
    if (w->signature->has_row && w->signature->has_moments) {
        instr.kind = AD_REDUCE_ARRAY_M2;
        instr.column += w->columns;
        ad_emit(w->builder, instr);
    }
}

/* Opens a loop over the elements of an array. */
static ad_ref begin_elements(ad_builder *builder, uint32_t size, ad_carried carried)
{
    const ad_ref upper = ad_emit_integer_constant(builder, size);
    return ad_begin_loop(builder, (ad_loop_bounds){.upper = upper, .most_turns = size}, carried);
}

/* Stores a whole array in the item's row. */
static void store_array(writer *w, output out)
{
    ad_builder *builder = w->builder;
    const ad_ref loop = begin_elements(builder, out.store.size, (ad_carried){&w->poison, 1, NULL});
    const ad_ref element = ad_emit_get(builder, out.store.args[AD_THE_ARRAY], loop);
    w->poison = test_finite(w, out.store.port, element, w->poison);
    if (out.nans != AD_REF_NONE) {
        ad_emit_write(builder, AD_SET, out.nans, loop, element);
        out.store.args[AD_THE_ARRAY] = out.nans;
    }
    ad_end_region(builder, loop, AD_REF_UNUSED, &w->poison);
    out.store.args[AD_ROW] = w->row;
    ad_emit(builder, out.store);
}

/* An item that has failed enters no loop, so it cannot fill an array with NaN. Each array that goes
 * to a row therefore gets a twin, which is filled with NaN before any check. Only the items that do
 * not fail copy their elements to it, and all store it. */
static void prepare_rows(const writer *w)
{
    ad_builder *builder = w->builder;
    for (output *out = w->outputs.items; out < w->outputs.items + w->outputs.count; out++) {
        if (out->store.kind != AD_STORE_ARRAY || w->signature->ports[out->store.port].shared)
            continue;
        out->nans = ad_emit_array(builder, out->store.size, AD_REF_UNUSED, false);
        const ad_ref loop = begin_elements(builder, out->store.size, (ad_carried){0});
        ad_emit_write(builder, AD_SET, out->nans, loop, ad_emit_constant(builder, NAN));
        ad_end_region(builder, loop, AD_REF_UNUSED, NULL);
    }
}

/* Writes the outputs that have been reached. No check may follow. */
static void write_outputs(writer *w)
{
    settle_status(w);
    for (; w->written < w->reached; w->written++) {
        const output out = w->outputs.items[w->written];
        w->builder->derivative_only = out.store.derivative_only;
        w->builder->label = out.store.label;
        if (out.store.kind == AD_STORE)
            store_output(w, out.store);
        else if (w->signature->ports[out.store.port].shared)
            sum_array(w, out.store);
        else
            store_array(w, out);
    }
}

/* Whether the array of the AD_STORE_ARRAY i changes after it. */
static bool changes_later(const ad_ir *function, ad_ref i)
{
    const ad_instr *code = function->code.items;
    for (size_t later = i + 1; later < function->code.count; later++)
        if (ad_assigned_by(&code[later]) == code[i].args[AD_THE_ARRAY])
            return true;
    return false;
}

/* Gives a local array with the same elements, which are unset for an item that has failed. */
static ad_ref copy_array(ad_builder *builder, ad_ref array, uint32_t size)
{
    const ad_ref copy = ad_emit_array(builder, size, AD_REF_UNUSED, false);
    const ad_ref loop = begin_elements(builder, size, (ad_carried){0});
    ad_emit_write(builder, AD_SET, copy, loop, ad_emit_get(builder, array, loop));
    ad_end_region(builder, loop, AD_REF_UNUSED, NULL);
    return copy;
}

/* Handles the store i, given the copy's name for what it stores. */
static void reach_output(writer *w, const ad_ir *function, ad_ref i, ad_ref stored)
{
    ad_instr *store = &w->outputs.items[w->reached++].store;
    const bool waits = i < w->last_check;
    if (waits && store->kind == AD_STORE_ARRAY && changes_later(function, i))
        stored = copy_array(w->builder, stored, store->size);
    store->args[AD_VALUE] = stored;
    if (!waits)
        write_outputs(w);
}

static void tally(const writer *w, ad_ref flag, uint32_t index)
{
    ad_emit(w->builder, (ad_instr){.kind = AD_TALLY, .args = {flag}, .tally = index});
}

/* Tallies the items of each status, and stores the status if it has a view. */
static void write_statuses(writer *w, uint32_t port)
{
    ad_builder *builder = w->builder;
    builder->derivative_only = true;
    if (w->rounded_in_regions != AD_REF_NONE)
        w->rounded = ad_emit_binary(builder, AD_OP_OR, w->rounded,
                                    ad_emit_get(builder, w->rounded_in_regions, AD_REF_ZERO));
    const ad_ref nonfinite = ad_emit_op(builder, AD_OP_SELECT, w->diverged, 0,
                                        ad_emit_op(builder, AD_OP_NE, w->poison, w->poison, 0));
    const ad_ref flags[] = {[AD_TALLY_DIVERGED] = w->diverged,
                            [AD_TALLY_NONFINITE] = nonfinite,
                            [AD_TALLY_INEXACT_INTEGERS] = w->rounded};
    for (uint32_t t = 0; t < AD_LENGTH(flags); t++)
        /* One tally is always written: executors check the sums for overflow only if there is one.
         */
        if (flags[t] || t == AD_TALLY_NONFINITE)
            tally(w, flags[t], t);
    for (uint32_t s = AD_ITEM_BAD_INDEX; s <= AD_ITEM_ENDLESS; s++)
        if (w->statuses & 1U << s)
            tally(w, ad_emit_binary(builder, AD_OP_EQ, w->status, ad_emit_constant(builder, s)), s);
    _Static_assert(AD_ITEM_OK == 0 && AD_ITEM_DIVERGED == 1, "a truth value is a status");
    const ad_ref status =
        ad_emit_op(builder, AD_OP_SELECT, nonfinite, ad_emit_constant(builder, AD_ITEM_NONFINITE),
                   w->statuses ? w->status : w->diverged);
    if (w->signature->ports[port].present)
        store(w, (ad_instr){.kind = AD_STORE, .args = {status}, .port = port});
}

static void write_guard(writer *w, ad_ref condition)
{
    if (w->uses_checks)
        ad_emit_check(w->builder, condition, AD_ITEM_DIVERGED);
    else
        w->diverged = ad_emit_binary(w->builder, AD_OP_OR, w->diverged,
                                     ad_emit_unary(w->builder, AD_OP_NOT, condition));
}

/* A user's function is not called for an item that has diverged, since the guard or check may be
 * what keeps it within its domain. Nothing may come between the parts of a call, so the status is
 * read before the first. */
static ad_ref write_call_part(writer *w, ad_instr instr)
{
    if (w->statuses && instr.args[AD_LINK] == AD_REF_UNUSED)
        w->skips_call = ad_emit_binary(w->builder, AD_OP_NE, read_status(w), AD_REF_ZERO);
    if (ad_instr_has(&instr, AD_CALLS))
        instr.args[AD_SKIP] = w->statuses ? w->skips_call : w->diverged;
    return ad_emit(w->builder, instr);
}

/* Copies instruction i. `names` maps the references of the original code to those of the copy. */
static void write_instr(writer *w, const ad_ir *function, ad_ref i, ad_ref *names)
{
    ad_builder *builder = w->builder;
    ad_instr instr = ad_instr_renamed(function->code.items[i], names);
    builder->derivative_only = instr.derivative_only;
    builder->label = instr.label;
    w->depth += ad_instr_has(&instr, AD_OPENS_REGION);
    w->depth -= instr.kind == AD_END;
    if (instr.kind == AD_LOAD) {
        names[i] = load(w, instr);
    } else if (instr.kind == AD_COLUMNS) {
        names[i] = declare_columns(w, instr);
    } else if (instr.kind == AD_GET) {
        names[i] = get(w, instr.args[AD_THE_ARRAY], instr.args[AD_THE_INDEX]);
    } else if (instr.kind == AD_DRAW) {
        instr.args[AD_ROW] = w->row;
        names[i] = ad_emit(builder, instr);
    } else if (ad_is_store(&instr)) {
        if (w->signature->ports[instr.port].present)
            reach_output(w, function, i, instr.args[AD_VALUE]);
    } else if (instr.kind == AD_GUARD) {
        write_guard(w, instr.args[AD_VALUE]);
    } else if (ad_is_call_part(&instr)) {
        names[i] = write_call_part(w, instr);
    } else {
        names[i] = ad_emit_copy(builder, &function->code.items[i], names);
    }
}

/* Finds the code's checks and the stores that have views, and writes what must precede them. */
static ad_status survey(writer *w, const ad_ir *function)
{
    bool reads_int64 = false;
    w->uses_checks = !ad_ir_is_straight_line(function);
    for (ad_ref i = 1; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (w->uses_checks && (instr->kind == AD_GUARD || instr->kind == AD_CHECK)) {
            w->statuses |= 1U << (instr->kind == AD_CHECK ? instr->status : AD_ITEM_DIVERGED);
            w->last_check = i;
        }
        reads_int64 |= ad_has_port(instr) && w->signature->ports[instr->port].type == AD_INT64;
        if (ad_is_store(instr) && w->signature->ports[instr->port].present &&
            !ad_vector_push(&w->outputs, (output){.store = *instr}))
            return ad_fail_memory();
    }
    if (w->uses_checks && reads_int64)
        w->rounded_in_regions = ad_emit_array(w->builder, 1, AD_REF_UNUSED, true);
    if (w->statuses && w->outputs.count)
        prepare_rows(w);
    return AD_OK;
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
    __attribute__((cleanup(writer_free)))
    writer w = {.builder = &builder,
                .signature = signature,
                .listed = signature->ports[status_port + 1].present};
    lay_out_row(&w, program);
    if (w.listed)
        w.row =
            ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .type = AD_I64, .port = status_port + 1});
    AD_TRY(survey(&w, function));
    for (ad_ref i = 1; i < function->code.count; i++)
        write_instr(&w, function, i, names);
    write_outputs(&w);
    count_items(&w);
    write_statuses(&w, status_port);
    return ad_builder_finish(&builder, "bind_batch", ir);
}

ad_status ad_bind_batch(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    const ad_batch_signature *signature = key;
    const ad_program *program = context;
    AD_SCOPED_IR adjoint = {0};
    if (signature->uncounted && ad_ir_check_no_draws(&program->function, "a batch") != AD_OK)
        return ad_fail_uncounted();
    AD_SCOPED_IR unrolled = {0};
    AD_TRY(ad_batch_unroll(program, signature, &unrolled));
    const ad_program variant = {.function = unrolled,
                                .argument_count = program->argument_count,
                                .result_count = program->result_count};
    program = unrolled.code.count ? &variant : program;
    bool is_forward = false;
    if (signature->differentiate)
        AD_TRY(ad_batch_differentiate(program, signature, &adjoint, &is_forward));
    AD_TRY(bind(program, signature->differentiate ? &adjoint : &program->function, signature, ir));
    if (!is_forward)
        AD_TRY(ad_ir_contract(ir));
    if (!signature->relax)
        return AD_OK;
    AD_TRY(ad_ir_relax(ir, relaxed));
    *relaxed |= is_forward; /* its fallback is a repair too */
    return ad_ir_prune(ir);
}
