/* Bodies made from bodies: the reverse of a loop, and lists of its scattered accesses. */
#include "ir/passes/passes.h"
#include "kernel/body.h"
#include "kernel/reverse/steep.h"

typedef struct ad_body_copy {
    const ad_body *body;
    ad_body *target;
    ad_builder builder;
    ad_ref *names;
} ad_body_copy;

static void ad_body_copy_free(ad_body_copy *copy)
{
    ad_builder_free(&copy->builder);
    free(copy->names);
}
#define AD_SCOPED_BODY_COPY __attribute__((cleanup(ad_body_copy_free))) ad_body_copy

/* Starts a body with the same accesses, for code that will be copied from `function`. */
static ad_status ad_body_copy_begin(ad_body_copy *copy, const ad_body *body, const ad_ir *function,
                                    ad_body *target)
{
    *target = (ad_body){.box = body->box};
    *copy = (ad_body_copy){body, target, ad_builder_new(NULL),
                           ad_array_new(function->code.count, sizeof(ad_ref))};
    for (size_t k = 0; k < body->accesses.count; k++)
        ad_body_add_access(target, &copy->builder, body->accesses.items[k]);
    return copy->names ? copy->builder.status : ad_fail_memory();
}

static ad_ref ad_body_copy_load(ad_body_copy *copy, ad_body_port port, const ad_instr *instr)
{
    return ad_body_load(copy->target, &copy->builder, port, copy->names[instr->args[AD_ROW]],
                        copy->names[instr->args[AD_SKIP]]);
}

/* Copies an instruction of the body, unless it is a store. */
static void ad_body_copy_value(ad_body_copy *copy, const ad_instr *instr, ad_ref *name)
{
    if (instr->kind == AD_LOAD)
        *name = ad_body_copy_load(copy, copy->body->ports.items[instr->port], instr);
    else if (!ad_has_effect(instr))
        *name = ad_emit_copy(&copy->builder, instr, copy->names);
}

static ad_body_port ad_body_copy_access(ad_body_copy *copy, ad_body_port_kind kind, uint32_t access,
                                        uint32_t slot)
{
    ad_access moved = copy->body->accesses.items[access];
    moved.slot = slot;
    return (ad_body_port){.kind = kind,
                          .which = ad_body_add_access(copy->target, &copy->builder, moved)};
}

/* The position of the load of an access in the body's code, or 0. */
static ad_ref load_of(const ad_body *body, const ad_ir *function, uint32_t access)
{
    for (ad_ref i = 0; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (instr->kind == AD_LOAD && instr->port < body->ports.count &&
            body->ports.items[instr->port].kind == AD_PORT_ELEMENT &&
            body->ports.items[instr->port].which == access)
            return i;
    }
    return 0;
}

ad_status ad_body_count_assignments(const ad_body *body, uint32_t slot, uint32_t counts,
                                    ad_body *counting)
{
    AD_SCOPED_BODY_COPY copy;
    const ad_ir *function = &body->function;
    AD_TRY(ad_body_copy_begin(&copy, body, function, counting));
    for (ad_ref i = 1; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        const ad_body_port port = ad_body_port_of(body, instr);
        ad_body_copy_value(&copy, instr, &copy.names[i]);
        if (port.kind != AD_PORT_ASSIGN || !instr->args[AD_ROW] ||
            body->accesses.items[port.which].slot != slot)
            continue;
        /* An item that only reads the element would race with one that writes it. */
        const ad_ref read = load_of(body, function, port.which);
        if (read && port.raw)
            continue; /* the other half of its store has counted the item */
        ad_body_store(counting, &copy.builder,
                      ad_body_copy_access(&copy, AD_PORT_ADD, port.which, counts),
                      ad_emit_constant(&copy.builder, 1), copy.names[instr->args[AD_ROW]],
                      copy.names[function->code.items[read ? read : i].args[AD_SKIP]]);
    }
    return ad_builder_finish(&copy.builder, "duplicate_check", &counting->function);
}

static bool loads_indirectly(const ad_body *body, const ad_instr *instr, uint32_t slot)
{
    if (instr->kind != AD_LOAD || !instr->args[AD_ROW])
        return false;
    return body->accesses.items[body->ports.items[instr->port].which].slot == slot;
}

/* The offset that a scattered load reads, or -1 if it is skipped. */
static ad_ref offset_of(ad_body_copy *copy, const ad_instr *instr, const ad_view_spec *spec)
{
    ad_ref offset = 0, chain = instr->args[AD_ROW];
    for (int v = spec->rank; v-- > 0;) {
        const ad_instr *link = &copy->body->function.code.items[chain];
        const ad_body_port stride = {.kind = AD_PORT_LITERAL, .value = (double)spec->strides[v]};
        offset = ad_emit_op(&copy->builder, AD_OP_MULADD, copy->names[link->args[0]],
                            ad_body_load(copy->target, &copy->builder, stride, 0, 0), offset);
        chain = link->args[2];
    }
    return ad_emit_op(&copy->builder, AD_OP_SELECT, copy->names[instr->args[AD_SKIP]],
                      ad_emit_constant(&copy->builder, -1), offset);
}

ad_status ad_body_list_indirect_loads(const ad_body *body, uint32_t slot, const ad_view *view,
                                      uint32_t list, ad_body *listing)
{
    AD_SCOPED_BODY_COPY copy;
    const ad_ir *function = &body->function;
    AD_TRY(ad_body_copy_begin(&copy, body, function, listing));
    ad_access entry = {.slot = list, .domain = body->box};
    int64_t items = 1;
    for (int k = AD_MAX_RANK; k-- > 0;) {
        const ad_range range = body->box.along[k];
        entry.index[0].coefficients[k] = range.end - range.begin > 1 ? items : 0;
        entry.index[0].constant -= entry.index[0].coefficients[k] * range.begin;
        items *= range.end - range.begin;
    }
    for (ad_ref i = 1; i < function->code.count; i++)
        ad_body_copy_value(&copy, &function->code.items[i], &copy.names[i]);
    for (ad_ref i = 1; i < function->code.count; i++) {
        if (!loads_indirectly(body, &function->code.items[i], slot))
            continue;
        const ad_body_port store = {.kind = AD_PORT_ASSIGN,
                                    .which = ad_body_add_access(listing, &copy.builder, entry)};
        const ad_ref offset = offset_of(&copy, &function->code.items[i], &view->spec);
        ad_body_store(listing, &copy.builder, store, offset, 0, 0);
        entry.index[0].constant += items;
    }
    return ad_builder_finish(&copy.builder, "list_lookups", &listing->function);
}

/* Seeds the terms and the active stores to seeded views; if `seeded` is NULL, the passive stores.
 */
static ad_status differentiate(const ad_body *body, const bool *seeded, bool steep, ad_ir *adjoint)
{
    AD_SCOPED ad_port_role *roles = ad_array_new(body->ports.count, sizeof *roles);
    if (!roles)
        return ad_fail_memory();
    for (size_t p = 0; p < body->ports.count; p++) {
        const ad_body_port port = body->ports.items[p];
        if (port.kind < AD_PORT_ASSIGN)
            roles[p] = port.steep    ? AD_ROLE_ACTIVE_SINGULAR
                       : port.active ? AD_ROLE_ACTIVE
                                     : AD_ROLE_NONE;
        else if (!ad_body_port_is_access(port))
            roles[p] = port.active && seeded ? AD_ROLE_SIGNED : AD_ROLE_NONE;
        else if (seeded ? port.active && seeded[body->accesses.items[port.which].slot]
                        : !port.active)
            roles[p] = steep ? AD_ROLE_SIGNED : AD_ROLE_SEEDED;
    }
    return ad_ir_adjoint(&body->function, roles, adjoint);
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

typedef struct reversal {
    ad_body_copy *copy;
    const ad_ir *adjoint;
    const ad_view *views;
    bool steep;
    uint32_t n, m;
    ad_ref *contributions; /* by access: the store of what its load adds to the adjoint, or 0 */
} reversal;

static ad_body_port in_adjoint(const reversal *r, ad_body_port_kind kind, uint32_t access)
{
    return ad_body_copy_access(r->copy, kind, access,
                               r->n + r->copy->body->accesses.items[access].slot);
}

static uint32_t active_numbers_before(const ad_body *body, uint32_t number)
{
    uint32_t count = 0;
    for (size_t p = 0; p < body->ports.count; p++) {
        const ad_body_port port = body->ports.items[p];
        count += port.kind == AD_PORT_NUMBER && port.active && port.which < number;
    }
    return count;
}

static ad_effect_marker marker_for(const reversal *r, uint32_t access)
{
    return ad_effect_marker_of(r->views[r->copy->body->accesses.items[access].slot].spec.type);
}

/* Memory has a token where the adjoint code has -0. */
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

/* What the store of the adjoint code adds to the adjoint of an element. */
static ad_ref contribution_of(const reversal *r, uint32_t access)
{
    ad_builder *builder = &r->copy->builder;
    const ad_instr *store = &r->adjoint->code.items[r->contributions[access]];
    const ad_ref contribution = r->copy->names[store->args[AD_VALUE]];
    if (!r->copy->body->ports.items[store->port - r->copy->body->ports.count].steep)
        return contribution;
    const ad_ref has_effect =
        ad_emit_op(builder, AD_OP_SAME, contribution, ad_emit_constant(builder, -0.0), 0);
    return ad_emit_op(builder, AD_OP_SELECT, has_effect,
                      ad_emit_constant(builder, marker_for(r, access).value), contribution);
}

static void copy_adjoint_code(const reversal *r)
{
    ad_body_copy *copy = r->copy;
    const size_t ports = copy->body->ports.count;
    for (ad_ref i = 1; i < r->adjoint->code.count; i++) {
        const ad_instr *instr = &r->adjoint->code.items[i];
        if ((instr->kind != AD_LOAD && instr->kind != AD_STORE) || instr->port < ports) {
            ad_body_copy_value(copy, instr, &copy->names[i]);
            continue;
        }
        const ad_body_port port = copy->body->ports.items[instr->port - ports];
        const ad_ref value = copy->names[instr->args[AD_VALUE]];
        if (port.kind == AD_PORT_TERM)
            copy->names[i] = ad_body_copy_load(
                copy, (ad_body_port){.kind = AD_PORT_NUMBER, .which = r->m + port.which}, instr);
        else if (instr->kind == AD_LOAD)
            copy->names[i] = load_seed(r, port.which, instr);
        else if (port.kind == AD_PORT_ELEMENT)
            r->contributions[port.which] = value ? i : 0;
        else if (value)
            ad_body_store(copy->target, &copy->builder,
                          (ad_body_port){.kind = AD_PORT_TERM,
                                         .which = active_numbers_before(copy->body, port.which),
                                         .op = AD_OP_ADD},
                          value, 0, 0);
    }
}

/* What was assigned loses its adjoint. If it was also loaded, it gains its share at once. */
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
        value = contribution_of(r, access);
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
    if (!contributions)
        return ad_fail_memory();
    const reversal r = {&copy, &adjoint, views, steep, (uint32_t)n, (uint32_t)m, contributions};
    reverse->results = active_numbers_before(body, UINT32_MAX);
    copy_adjoint_code(&r);
    copy.builder.derived = true;
    for (size_t i = 0; i < adjoint.code.count; i++) {
        const ad_instr *store = &adjoint.code.items[i];
        if (store->kind != AD_STORE || store->port >= body->ports.count)
            continue;
        const ad_body_port port = body->ports.items[store->port];
        if (port.kind != AD_PORT_ASSIGN || !seeded[body->accesses.items[port.which].slot])
            continue;
        if (!contributions[port.which] && ad_body_replaces(body, store, views))
            cleared[body->accesses.items[port.which].slot] = true;
        else
            undo_assignment(&r, store, port.which);
    }
    for (uint32_t access = 0; access < body->accesses.count; access++) {
        const ad_instr contribution =
            ad_instr_renamed(adjoint.code.items[contributions[access]], copy.names);
        if (contributions[access])
            ad_body_store(reverse, &copy.builder, in_adjoint(&r, AD_PORT_ADD, access),
                          contribution_of(&r, access), contribution.args[AD_ROW],
                          contribution.args[AD_SKIP]);
    }
    return ad_builder_finish(&copy.builder, "reverse_body", &reverse->function);
}
