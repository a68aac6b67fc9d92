/* Differentiates a body's code, and maps the adjoint's ports to adjoint views. See adjoint.h.
 *
 * If the body has p ports, the adjoint code has 2 p: port p + k is the adjoint of port k. */
#include "kernel/reverse/adjoint.h"

#include "ir/passes/passes.h"
#include "kernel/analyse/races.h"
#include "kernel/body_copy.h"
#include "kernel/reverse/steep.h"

/* Writes the adjoint code, with seeds for the sums and for the active stores to seeded views. If
 * `seeded` is NULL, the seeds are for the stores to passive views instead. */
static ad_status differentiate(const ad_body *body, const bool *seeded, bool steep, ad_ir *adjoint)
{
    AD_SCOPED ad_port_role *roles = ad_array_new(body->ports.count, sizeof *roles);
    if (!roles)
        return ad_fail_memory();
    for (size_t p = 0; p < body->ports.count; p++) {
        const ad_body_port port = body->ports.items[p];
        if (!ad_body_port_is_output(port))
            roles[p] = port.steep    ? AD_ROLE_ACTIVE_SINGULAR
                       : port.active ? AD_ROLE_ACTIVE
                                     : AD_ROLE_NONE;
        else if (!ad_body_port_is_access(port))
            roles[p] = port.active && seeded ? AD_ROLE_SIGNED : AD_ROLE_NONE;
        else if (seeded ? port.active && seeded[body->accesses.items[port.which].slot]
                        : !port.active)
            roles[p] = steep ? AD_ROLE_SIGNED : AD_ROLE_SEEDED;
    }
    return ad_ir_adjoint(&body->function, roles, AD_DEFAULT_ADJOINT_POLICY, adjoint);
}

ad_status ad_body_find_passive_store(const ad_body *body, int64_t *slot)
{
    const size_t ports = body->ports.count;
    *slot = -1;
    /* A seed survives pruning only if some adjoint depends on it. */
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(differentiate(body, NULL, false, &adjoint));
    for (size_t i = 0; i < adjoint.code.count; i++) {
        const ad_instr *instr = &adjoint.code.items[i];
        if (instr->kind == AD_LOAD && instr->port >= ports)
            *slot = body->accesses.items[body->ports.items[instr->port - ports].which].slot;
    }
    return AD_OK;
}

/* A reverse body that is being written. */
typedef struct reversal {
    ad_body_copy *copy;
    const ad_ir *adjoint;
    const ad_view *views;
    bool steep;
    uint32_t n, m; /* how many views and numbers the body has */
    /* By access: the instruction of the adjoint code that stores the adjoint of its load, or 0. */
    ad_ref *contributions;
    const bool *seeded; /* by view, as is `cleared` */
    bool *cleared;
    /* These are of accesses inside regions. By access: whether the adjoint code loads its seed, and
     * whether the reverse must zero the element's adjoint. */
    bool *loads_seed, *is_undone;
    /* By view: whether a load contributes to its adjoint, and whether the body may have loaded an
     * element through one access and then assigned it through another. */
    bool *contributes, *is_read_first;
} reversal;

/* Returns a port for the same elements as the access, in the adjoint of its view. */
static ad_body_port in_adjoint(const reversal *r, ad_body_port_kind kind, uint32_t access)
{
    return ad_body_copy_access(r->copy, kind, access,
                               r->n + r->copy->body->accesses.items[access].slot);
}

static ad_influence_marker marker_for(const reversal *r, uint32_t access)
{
    return ad_influence_marker_of(r->views[r->copy->body->accesses.items[access].slot].spec.type);
}

/* Loads the adjoint of a stored element. An influence marker (steep.h) becomes -0, which is what
 * the adjoint code takes for a 0 with an influence. */
static ad_ref load_seed(const reversal *r, uint32_t access, const ad_instr *instr)
{
    ad_builder *builder = &r->copy->builder;
    const ad_ref seed = ad_body_copy_load(r->copy, in_adjoint(r, AD_PORT_ELEMENT, access), instr);
    if (!r->steep)
        return seed;
    const ad_ref is_tiny =
        ad_emit_op(builder, AD_OP_LT, ad_emit_op(builder, AD_OP_FABS, seed, 0, 0),
                   ad_emit_constant(builder, marker_for(r, access).most), 0);
    const ad_ref zero = ad_emit_op(builder, AD_OP_SELECT, seed, ad_emit_constant(builder, -0.0), 0);
    return ad_emit_op(builder, AD_OP_SELECT, is_tiny, zero, seed);
}

/* Returns what the item adds to the adjoint of an element that it loaded. For a steep view, -0
 * becomes an influence marker. */
static ad_ref contribution_of(const reversal *r, const ad_instr *store)
{
    ad_builder *builder = &r->copy->builder;
    const ad_body_port port = r->copy->body->ports.items[store->port - r->copy->body->ports.count];
    const ad_ref contribution = r->copy->names[store->args[AD_VALUE]];
    if (!port.steep)
        return contribution;
    const ad_ref has_influence =
        ad_emit_op(builder, AD_OP_SAME, contribution, ad_emit_constant(builder, -0.0), 0);
    return ad_emit_op(builder, AD_OP_SELECT, has_influence,
                      ad_emit_constant(builder, marker_for(r, port.which).value), contribution);
}

static void store_to_adjoint(const reversal *r, ad_body_port_kind kind, uint32_t access,
                             ad_ref value, const ad_instr *at)
{
    ad_body_copy *copy = r->copy;
    ad_body_store(copy->target, &copy->builder, in_adjoint(r, kind, access), value,
                  copy->names[at->args[AD_ROW]], copy->names[at->args[AD_SKIP]]);
}

/* Reverses an access inside a region, where the adjoint code has its counterpart. The adjoint of an
 * assigned element is zeroed as soon as it has been loaded, or in the forward code if it never is.
 * What a load of the element contributes must follow that, so it is an assignment too. */
static void reverse_in_region(const reversal *r, const ad_instr *instr, uint32_t access)
{
    ad_body_copy *copy = r->copy;
    const bool is_forward = instr->port < copy->body->ports.count;
    copy->builder.derivative_only = true;
    if (is_forward || instr->kind == AD_LOAD) {
        if (r->is_undone[access] && is_forward != r->loads_seed[access])
            store_to_adjoint(r, AD_PORT_ASSIGN, access, AD_REF_ZERO, instr);
        return;
    }
    if (!copy->names[instr->args[AD_VALUE]])
        return;
    ad_ref value = contribution_of(r, instr);
    const bool assigns =
        r->is_undone[access] || r->is_read_first[copy->body->accesses.items[access].slot];
    if (assigns) {
        const ad_ref old = ad_body_copy_load(copy, in_adjoint(r, AD_PORT_ELEMENT, access), instr);
        value = ad_emit_binary(&copy->builder, AD_OP_ADD, old, value);
    }
    store_to_adjoint(r, assigns ? AD_PORT_ASSIGN : AD_PORT_ADD, access, value, instr);
}

/* Makes the adjoint of a scalar, or of an array of them, a term of the reverse's sums. */
static void sum_adjoint(const reversal *r, const ad_instr *store, uint32_t number)
{
    ad_body_copy *copy = r->copy;
    const ad_ref value = copy->names[store->args[AD_VALUE]];
    const ad_body_port term = {.kind = AD_PORT_TERM,
                               .which = number + store->column - copy->body->first_active_number,
                               .op = AD_OP_ADD};
    if (store->kind == AD_STORE_ARRAY)
        ad_body_columns(copy->target, &copy->builder, term, AD_STORE_ARRAY, value, store->size);
    else if (value)
        ad_body_store(copy->target, &copy->builder, term, value, 0, 0);
}

/* Copies the adjoint code, with its seeds and the scalars' adjoints mapped to ports of the reverse.
 * Outside regions, the stores to the adjoints of elements are only noted in `contributions`. */
static void copy_adjoint_code(const reversal *r)
{
    ad_body_copy *copy = r->copy;
    const size_t ports = copy->body->ports.count;
    for (ad_ref i = 1; i < r->adjoint->code.count && copy->builder.status == AD_OK; i++) {
        const ad_instr *instr = &r->adjoint->code.items[i];
        const bool is_forward = !ad_has_port(instr) || instr->port < ports;
        if (is_forward && instr->kind != AD_STORE) {
            ad_body_copy_value(copy, instr, &copy->names[i]);
            continue;
        }
        const ad_body_port port = copy->body->ports.items[instr->port % ports];
        const bool in_region =
            ad_body_port_is_access(port) && copy->body->accesses.items[port.which].in_region;
        if (!is_forward && port.kind == AD_PORT_TERM)
            copy->names[i] = ad_body_copy_load(
                copy, (ad_body_port){.kind = AD_PORT_NUMBER, .which = r->m + port.which}, instr);
        else if (instr->kind == AD_LOAD)
            copy->names[i] = load_seed(r, port.which, instr);
        else if (port.kind == AD_PORT_NUMBER)
            sum_adjoint(r, instr, port.which);
        else if (port.kind == AD_PORT_ELEMENT && !in_region)
            r->contributions[port.which] = copy->names[instr->args[AD_VALUE]] ? i : 0;
        if (in_region)
            reverse_in_region(r, instr, port.which);
    }
}

/* Decides which assignments inside regions the reverse must undo. */
static void plan_regions(const reversal *r)
{
    const ad_body *body = r->copy->body;
    const size_t ports = body->ports.count;
    /* A walk back meets an element's contribution before its assignment. */
    for (ad_ref i = (ad_ref)r->adjoint->code.count; i-- > 1;) {
        const ad_instr *instr = &r->adjoint->code.items[i];
        const ad_body_port port =
            ad_has_port(instr) ? body->ports.items[instr->port % ports] : (ad_body_port){0};
        if (!ad_body_port_is_access(port) || !body->accesses.items[port.which].in_region)
            continue;
        const uint32_t slot = body->accesses.items[port.which].slot;
        if (instr->port >= ports) {
            r->loads_seed[port.which] |= instr->kind == AD_LOAD;
            r->contributes[slot] |= instr->kind == AD_STORE;
        } else if (port.kind == AD_PORT_ASSIGN && r->seeded[slot]) {
            const bool clears = !r->contributes[slot] && ad_body_replaces(body, instr, r->views);
            r->cleared[slot] |= clears;
            r->is_undone[port.which] = !clears;
            r->is_read_first[slot] = ad_slot_stays_with_items(body, r->views, slot);
        }
    }
}

/* Zeroes the adjoint of an assigned element. If the item also loaded the element, the same store
 * gives it that load's contribution, and where the assignment was skipped it keeps its old adjoint
 * too. */
static void undo_assignment(const reversal *r, const ad_instr *store, uint32_t access)
{
    ad_body_copy *copy = r->copy;
    const ad_instr own = ad_instr_renamed(*store, copy->names);
    ad_ref value = 0, skip = own.args[AD_SKIP];
    if (r->contributions[access]) {
        const ad_instr *contribution = &r->adjoint->code.items[r->contributions[access]];
        const ad_ref old =
            ad_body_copy_load(copy, in_adjoint(r, AD_PORT_ELEMENT, access), contribution);
        const ad_ref kept = ad_emit_op(&copy->builder, AD_OP_SELECT, skip, old, 0);
        value = contribution_of(r, contribution);
        value = kept ? ad_emit_op(&copy->builder, AD_OP_ADD, kept, value, 0) : value;
        skip = copy->names[contribution->args[AD_SKIP]];
        r->contributions[access] = 0;
    }
    ad_body_store(copy->target, &copy->builder, in_adjoint(r, AD_PORT_ASSIGN, access), value,
                  own.args[AD_ROW], skip);
}

ad_status ad_body_reverse(const ad_body *body, const ad_view *views, size_t n, size_t m,
                          const bool *seeded, bool steep, bool *cleared, ad_body *reverse)
{
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(differentiate(body, seeded, steep, &adjoint));
    AD_SCOPED_BODY_COPY copy;
    AD_TRY(ad_body_copy_begin(&copy, body, &adjoint, reverse));
    AD_SCOPED ad_ref *contributions = ad_array_new(body->accesses.count, sizeof *contributions);
    const size_t accesses = body->accesses.count;
    AD_SCOPED bool *flags = ad_array_new(2 * (accesses + n), sizeof *flags);
    if (!contributions || !flags)
        return ad_fail_memory();
    const reversal r = {.copy = &copy,
                        .adjoint = &adjoint,
                        .views = views,
                        .steep = steep,
                        .n = (uint32_t)n,
                        .m = (uint32_t)m,
                        .contributions = contributions,
                        .seeded = seeded,
                        .cleared = cleared,
                        .loads_seed = flags,
                        .is_undone = flags + accesses,
                        .contributes = flags + 2 * accesses,
                        .is_read_first = flags + 2 * accesses + n};
    reverse->results = body->active_numbers;
    plan_regions(&r);
    copy_adjoint_code(&r);
    copy.builder.derivative_only = true;
    for (size_t i = 0; i < adjoint.code.count; i++) {
        const ad_instr *store = &adjoint.code.items[i];
        if (store->kind != AD_STORE || store->port >= body->ports.count)
            continue;
        const ad_body_port port = body->ports.items[store->port];
        if (port.kind != AD_PORT_ASSIGN || !seeded[body->accesses.items[port.which].slot] ||
            body->accesses.items[port.which].in_region)
            continue;
        if (!contributions[port.which] && ad_body_replaces(body, store, views))
            cleared[body->accesses.items[port.which].slot] = true;
        else
            undo_assignment(&r, store, port.which);
    }
    for (uint32_t access = 0; access < body->accesses.count; access++) {
        const ad_instr *store = &adjoint.code.items[contributions[access]];
        if (contributions[access])
            store_to_adjoint(&r, AD_PORT_ADD, access, contribution_of(&r, store), store);
    }
    return ad_builder_finish(&copy.builder, "reverse_body", &reverse->function);
}

ad_status ad_body_reverse_all(const ad_body *body, const ad_trace *trace, bool steep,
                              ad_body *reverse)
{
    const size_t n = trace->views.count;
    AD_SCOPED bool *seeded = ad_array_new(n, sizeof *seeded);
    AD_SCOPED bool *cleared = ad_array_new(n, sizeof *cleared);
    if (!seeded || !cleared)
        return ad_fail_memory();
    for (size_t v = 0; v < n; v++)
        seeded[v] = trace->views.items[v].buffer->adjoint != NULL;
    return ad_body_reverse(body, trace->views.items, n, trace->numbers.count, seeded, steep,
                           cleared, reverse);
}
