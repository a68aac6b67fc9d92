/* Writes the code of one launch: see bind_loop.h. The body is inlined once for each distinct shift
 * (kernel/schedule/groups.c) among the phase's outputs, which for a gather means once for each
 * neighbour. All stores are written last. */
#include "kernel/bind/bind_loop.h"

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
    if (port.kind == AD_PORT_INDEX)
        return AD_EMIT_OP(
            w, ADD, ad_bind_index(w, (int)port.which),
            ad_bind_literal(w, (double)(w->box->along[port.which].begin - shift[port.which])));
    if (port.kind == AD_PORT_INDEX_AT_LEAST)
        return ad_bind_index_at_least(w, (int)port.which, (int64_t)port.value + shift[port.which]);
    if (port.kind != AD_PORT_ELEMENT)
        return ad_bind_number(w, port.kind == AD_PORT_NUMBER ? port.which : AD_NUMBER_LITERAL,
                              port.value);
    const ad_instr load =
        ad_bind_element(w, &w->phase->body->accesses.items[port.which], instr, names, shift, false);
    return load.args[AD_SKIP] == w->one ? 0 : ad_emit(w->builder, load);
}

/* Writes the body's values for the item at the launch's index minus the shift, but only those that
 * the outputs with this shift need. Sets needed[i] for them and for those outputs' stores. */
static void inline_body(ad_launch_writer *w, const int64_t *shift, bool *needed, ad_ref *names)
{
    const ad_instr *code = w->phase->body->function.code.items;
    const size_t length = w->phase->body->function.code.count;
    memset(needed, 0, length * sizeof *needed);
    for (const ad_output *o = w->phase->outputs; o < w->phase->outputs + w->phase->count; o++)
        needed[o->store - code] =
            o->phase == w->phase->number && !memcmp(o->shift, shift, sizeof o->shift);
    ad_ir_mark_needed(&w->phase->body->function, needed);
    for (size_t i = 1; i < length; i++) {
        if (!needed[i] || ad_has_effect(&code[i]))
            continue;
        w->builder->derivative_only = false;
        names[i] = code[i].kind == AD_LOAD ? inline_load(w, &code[i], names, shift)
                                           : ad_emit_copy(w->builder, &code[i], names);
    }
}

static ad_status write_code(ad_launch_writer *w)
{
    const ad_phase *phase = w->phase;
    const size_t length = phase->body->function.code.count;
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *needed = ad_array_new(length, sizeof *needed);
    AD_SCOPED bool *done = ad_array_new(phase->count, sizeof *done);
    /* Output o has stores[o], and stores[count + o] if it needs a second instruction. */
    AD_SCOPED ad_instr *stores = ad_array_new(2 * phase->count, sizeof *stores);
    if (!names || !needed || !done || !stores)
        return ad_fail_memory();
    for (size_t first = 0; first < phase->count; first++) {
        if (done[first] || phase->outputs[first].phase != phase->number)
            continue;
        inline_body(w, phase->outputs[first].shift, needed, names);
        for (size_t o = first; o < phase->count; o++) {
            const ad_output *output = &phase->outputs[o];
            if (!needed[output->store - phase->body->function.code.items])
                continue;
            done[o] = true;
            w->builder->derivative_only = output->store->derivative_only;
            if (output->strategy == AD_STRATEGY_GATHER ||
                output->strategy == AD_STRATEGY_GATHER_FRESH)
                ad_bind_group_term(w, output, names, &stores[output->leader]);
            else if (output->strategy == AD_STRATEGY_SPARSE)
                ad_bind_sparse_term(w, output, names, &stores[o], &stores[phase->count + o]);
            else
                stores[o] = ad_bind_single_store(w, output, names);
        }
    }
    /* The entry of a group's leader holds only the sum so far, and has yet to become a store. */
    for (size_t o = 0; o < phase->count; o++)
        if (done[o] && phase->outputs[o].leader == o && !ad_has_effect(&stores[o]))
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
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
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
    return ad_launch_finish(&ir, plan->space, w.launch);
}
