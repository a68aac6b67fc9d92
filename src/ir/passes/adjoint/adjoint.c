/* The adjoint pass: reverse mode, from code to code. sweep.h has a map of its files.
 *
 * It copies the function, and then visits its instructions from last to first. Each passes its
 * adjoint, times its slopes, on to its operands. A store of a result becomes a load of its seed,
 * and a load of an argument becomes a store of its adjoint:
 *
 *     v1 = load port0[0]             v1 = load port0[0]
 *     v2 = sin v1                    v2 = sin v1
 *     store port1[0], v2       ->    store port1[0], v2
 *                                    begin_reverse
 *                                    v5 = load port3[0]
 *                                    v6 = cos v1
 *                                    v7 = mulz v5, v6
 *                                    store port2[0], v7
 *
 * What a loop must keep depends on what its reverse reads, which only the derivative rules and
 * pruning can tell. So a sweep uses a *stand-in* for each value of a turn that the storage plan
 * does not provide, which at first is all of them. If a stand-in turns out to be live, the plan is
 * made anew with its value, and the sweep is written again. The second is nearly always the last.
 */
#include "ir/liveness.h"
#include "ir/passes/adjoint/sweep.h"

static void free_sweep(ad_sweep *s)
{
    for (size_t r = 0; s->runs && r < s->plan->regions.count; r++) {
        free(s->runs[r].copies.items);
        free(s->runs[r].rewound.items);
    }
    free(s->runs);
    free(s->names);
    free(s->adjoints);
    free(s->states);
    free(s->ranges.items);
    free(s->to_recall.items);
    ad_influence_tree_free(&s->influences);
}

#define SCOPED_SWEEP __attribute__((cleanup(free_sweep))) ad_sweep

/* Writes the function and its reverse sweep with the builder. */
static ad_status write_adjoint(ad_sweep *s, ad_builder *builder)
{
    const size_t length = s->function->code.count;
    s->builder = s->influences.builder = builder;
    s->names = ad_array_new(length, sizeof *s->names);
    s->adjoints = ad_array_new(length, sizeof *s->adjoints);
    if (!s->names || !s->adjoints)
        return ad_fail_memory();
    if (s->plan) {
        s->states = ad_array_new(length, sizeof *s->states);
        s->runs = ad_array_new(s->plan->regions.count, sizeof *s->runs);
        if (!s->states || !s->runs)
            return ad_fail_memory();
        s->unavailable = ad_emit_array(builder, 1, AD_REF_UNUSED, false);
        ad_find_column_ranges(s);
        ad_find_companions(s);
        ad_find_first_writes(s);
    }
    for (size_t p = 0; p < s->function->ports.count; p++)
        ad_builder_add_port(builder, s->function->ports.items[p]);
    ad_copy_function(s);
    builder->derivative_only = true;
    ad_emit(builder, (ad_instr){.kind = AD_BEGIN_REVERSE});
    ad_reverse_code(s, 1, (ad_ref)length);
    ad_store_remaining_adjoints(s);
    return builder->status;
}

/* Marks as read the values whose stand-ins are live. *is_complete tells whether there was none. */
static ad_status find_reads(const ad_sweep *s, ad_storage_plan *plan, bool *is_complete)
{
    const ad_ir *ir = &s->builder->ir;
    AD_SCOPED bool *live = ad_array_new(ir->code.count, sizeof *live);
    if (!live)
        return ad_fail_memory();
    for (size_t i = 0; i < ir->code.count; i++)
        live[i] = ad_has_effect(&ir->code.items[i]);
    AD_TRY(ad_ir_mark_needed(ir, live));
    *is_complete = !live[s->unavailable];
    bool has_new_reads = false;
    for (size_t i = 0; i < s->function->code.count; i++) {
        const ad_ref stand_in = s->states[i].stand_in;
        if (stand_in != AD_REF_NONE && live[stand_in] && !plan->values[i].is_read)
            has_new_reads = plan->values[i].is_read = true;
    }
    if (*is_complete || has_new_reads)
        return AD_OK;
    return ad_fail(AD_ERROR_INTERNAL, "the reverse of a loop reads a value that was not kept; this "
                                      "is a fault in adtape, so please report it");
}

/* Sweeps until the plan provides all that is read. `model` holds the inputs of each sweep. */
static ad_status differentiate_with_plan(ad_sweep model, ad_adjoint_policy policy, ad_ir *adjoint)
{
    __attribute__((cleanup(ad_storage_plan_free))) ad_storage_plan plan = {0};
    AD_TRY(ad_storage_plan_init(&plan, model.function));
    model.plan = &plan;
    for (;;) {
        AD_SCOPED_BUILDER builder = ad_builder_new(model.function);
        SCOPED_SWEEP s = model;
        bool is_complete = false;
        AD_TRY(write_adjoint(&s, &builder));
        AD_TRY(find_reads(&s, &plan, &is_complete));
        if (is_complete) {
            AD_TRY(ad_builder_finish(&builder, "adjoint", adjoint));
            return plan.regions.count ? ad_ir_hoist(adjoint) : AD_OK;
        }
        AD_TRY(ad_storage_plan_choose(&plan, model.function, model.regions, policy));
    }
}

ad_status ad_ir_adjoint(const ad_ir *function, const ad_port_role *roles, ad_adjoint_policy policy,
                        ad_ir *adjoint)
{
    AD_SCOPED_IR with_limits = {0};
    AD_TRY(ad_ir_take_limits(function, &with_limits));
    if (with_limits.code.count)
        function = &with_limits;
    AD_SCOPED_REGIONS regions = {0};
    __attribute__((cleanup(ad_activity_free))) ad_activity activity = {0};
    SCOPED_SWEEP s = {
        .function = function, .code = function->code.items, .roles = roles, .activity = &activity};
    if (!ad_ir_is_straight_line(function)) {
        AD_TRY(ad_regions_find(function, &regions));
        s.regions = &regions;
    }
    AD_TRY(ad_activity_find(function, s.regions, roles, &activity));
    if (s.regions)
        return differentiate_with_plan(s, policy, adjoint);
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_TRY(write_adjoint(&s, &builder));
    return ad_builder_finish(&builder, "adjoint", adjoint);
}
