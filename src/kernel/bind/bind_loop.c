/* Writes the code of one launch: see bind_loop.h. The body is inlined once for each distinct shift
 * (kernel/schedule/groups.c) among the phase's outputs, which for a gather means once for each
 * neighbour. All stores are written last, but for those that lie in regions. */
#include "kernel/bind/bind_loop.h"

#include "ir/integers.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"
#include "kernel/bind/compile.h"
#include "kernel/bind/writer.h"

#include <string.h>

/* Writes the value of a body's port, as the item at the launch's index minus the shift sees it. */
static ad_ref inline_load(ad_launch_writer *w, const ad_instr *instr, const ad_ref *names,
                          const int64_t *shift)
{
    const ad_body_port port = ad_body_port_of(w->phase->body, instr);
    if (port.kind == AD_PORT_INDEX) {
        const int64_t first = w->box->along[port.which].begin - shift[port.which];
        const ad_ref index = ad_bind_index(w, (int)port.which);
        if (port.integer)
            return ad_emit_integer(w->builder, AD_INT_ADD, index,
                                   ad_bind_integer_literal(w, first));
        const ad_ref real = ad_emit_to_real(w->builder, index);
        return AD_EMIT_OP(w, ADD, real, ad_bind_literal(w, (double)first));
    }
    if (port.kind == AD_PORT_INDEX_AT_LEAST)
        return ad_bind_index_at_least(w, (int)port.which, (int64_t)port.value + shift[port.which]);
    if (port.kind == AD_PORT_STRIDE)
        return AD_REF_ZERO; /* ad_bind_row writes the row again, with the view's strides */
    if (port.kind == AD_PORT_LITERAL)
        return port.integer ? ad_bind_integer_literal(w, (int64_t)port.value)
                            : ad_bind_literal(w, port.value);
    if (port.kind == AD_PORT_NUMBER)
        return instr->kind == AD_COLUMNS ? ad_bind_numbers(w, port.which, instr->size)
                                         : ad_bind_number(w, port.which, 0);
    const ad_instr load =
        ad_bind_element(w, &w->phase->body->accesses.items[port.which], instr, names, shift, false);
    return load.args[AD_SKIP] == w->one ? 0 : ad_emit(w->builder, load);
}

/* What is known of the body's instructions while it is inlined. */
typedef struct inlining {
    bool *needed;
    ad_ref *names;             /* for a store that adds to a local array, that array */
    const ad_output **outputs; /* that of each store */
} inlining;

/* Writes the body's values for the item at the launch's index minus the shift, but only those that
 * the outputs with this shift need. Sets `needed` for them and for those outputs' stores. Checks
 * are made in every phase, since they keep a failed item from running on. */
static void inline_body(ad_launch_writer *w, const int64_t *shift, const inlining *in)
{
    const ad_instr *code = w->phase->body->function.code.items;
    const size_t length = w->phase->body->function.code.count;
    for (size_t i = 0; i < length; i++)
        in->needed[i] = code[i].kind == AD_CHECK;
    for (const ad_output *o = w->phase->outputs; o < w->phase->outputs + w->phase->count; o++) {
        const ptrdiff_t i = o->store - code;
        in->outputs[i] = o;
        in->needed[i] = o->phase == w->phase->number && !memcmp(o->shift, shift, sizeof o->shift);
        if (in->needed[i] && o->strategy == AD_STRATEGY_ARRAY)
            in->names[i] = ad_bind_declare_array(w, o);
    }
    const ad_status status = ad_ir_mark_needed(&w->phase->body->function, in->needed);
    if (status != AD_OK) {
        ad_builder_fail(w->builder, status);
        return;
    }
    for (size_t i = 1; i < length; i++) {
        if (!in->needed[i])
            continue;
        w->builder->derivative_only = in->outputs[i] && code[i].derivative_only;
        if (in->outputs[i] && in->outputs[i]->in_region)
            ad_bind_store_in_region(w, in->outputs[i], in->names, in->names[i]);
        else if (!in->outputs[i])
            in->names[i] = ad_has_port(&code[i]) ? inline_load(w, &code[i], in->names, shift)
                                                 : ad_emit_copy(w->builder, &code[i], in->names);
    }
}

/* Writes what is left of output o once the body has been inlined, but for the stores themselves. */
static void prepare_store(ad_launch_writer *w, size_t o, const ad_ref *names, ad_instr *stores)
{
    const ad_phase *phase = w->phase;
    const ad_output *output = &phase->outputs[o];
    w->builder->derivative_only = output->store->derivative_only;
    if (output->strategy == AD_STRATEGY_GATHER || output->strategy == AD_STRATEGY_GATHER_FRESH)
        ad_bind_group_term(w, output, names, &stores[output->leader]);
    else if (output->strategy == AD_STRATEGY_SPARSE)
        ad_bind_sparse_term(w, output, names, &stores[o], &stores[phase->count + o]);
    else if (output->strategy == AD_STRATEGY_ARRAY)
        stores[o] =
            ad_bind_sum_array(w, output, names[output->store - phase->body->function.code.items]);
    else if (!output->in_region)
        stores[o] = ad_bind_single_store(w, output, names);
}

static ad_status write_code(ad_launch_writer *w)
{
    const ad_phase *phase = w->phase;
    const size_t length = phase->body->function.code.count;
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *needed = ad_array_new(length, sizeof *needed);
    AD_SCOPED const ad_output **outputs = ad_array_new(length, sizeof(const ad_output *));
    AD_SCOPED bool *done = ad_array_new(phase->count, sizeof *done);
    /* Output o has stores[o], and stores[count + o] if it needs a second instruction. */
    AD_SCOPED ad_instr *stores = ad_array_new(2 * phase->count, sizeof *stores);
    if (!names || !needed || !outputs || !done || !stores)
        return ad_fail_memory();
    for (size_t first = 0; first < phase->count; first++) {
        if (done[first] || phase->outputs[first].phase != phase->number)
            continue;
        inline_body(w, phase->outputs[first].shift,
                    &(inlining){.needed = needed, .names = names, .outputs = outputs});
        for (size_t o = first; o < phase->count; o++) {
            if (!needed[phase->outputs[o].store - phase->body->function.code.items])
                continue;
            done[o] = true;
            prepare_store(w, o, names, stores);
        }
    }
    /* The entry of a group's leader holds only the sum so far, and has yet to become a store. */
    for (size_t o = 0; o < phase->count; o++)
        if (done[o] && phase->outputs[o].leader == o && !phase->outputs[o].in_region &&
            !ad_has_effect(&stores[o]))
            ad_bind_group_store(w, &phase->outputs[o], &stores[o], &stores[phase->count + o]);
    for (size_t o = 0; o < 2 * phase->count; o++)
        if (ad_has_effect(&stores[o]) && stores[o].args[AD_SKIP] != w->one)
            ad_emit(w->builder, stores[o]);
    return w->builder->status;
}

/* Returns the longest range of dimension d with no bound inside it that the code tests. */
static ad_range longest_uncut_range(const ad_launch_writer *w, int d)
{
    ad_range best = {0};
    for (int64_t begin = w->box->along[d].begin, end; begin < w->box->along[d].end; begin = end) {
        end = w->box->along[d].end;
        for (size_t b = 0; b < w->bounds.count; b++)
            if (w->bounds.items[b].dimension == d && w->bounds.items[b].value > begin)
                end = AD_MIN(end, w->bounds.items[b].value);
        if (end - begin > best.end - best.begin)
            best = (ad_range){begin, end};
    }
    return best;
}

ad_status ad_bind_phase(const ad_phase *phase, const ad_box *box, ad_launch_plan *plan,
                        ad_box *interior)
{
    if (!ad_vector_push(&plan->launches, (ad_planned_launch){0}))
        return ad_fail_memory();
    AD_SCOPED_BUILDER builder = ad_builder_new(&phase->body->function);
    builder.ir.ports.count = 0; /* it keeps the constants, and has ports of its own */
    ad_launch_writer w = {.phase = phase,
                          .plan = plan,
                          .box = box,
                          .builder = &builder,
                          .launch = &plan->launches.items[plan->launches.count - 1],
                          .one = ad_emit_constant(&builder, 1)};
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = ad_bind_order_dimensions(&w);
    const ad_status status = write_code(&w);
    for (int d = 0; d < AD_MAX_RANK; d++)
        interior->along[d] = longest_uncut_range(&w, d);
    free(w.bounds.items);
    AD_TRY(status);
    AD_SCOPED_IR ir = {0};
    AD_TRY(ad_builder_finish(&builder, "bind_loop", &ir));
    AD_TRY(ad_ir_contract(&ir));
    ad_launch_mark_rewritten(w.launch, &ir, phase->slots, plan->partials.count);
    AD_TRY(ad_ir_hoist(&ir));
    return ad_launch_finish(&ir, plan->space, w.launch);
}
