/* Bodies made from bodies: the reverse of a loop, and lists of its scattered accesses. */
#include "ir/passes/passes.h"
#include "kernel/body.h"
#include "kernel/reverse/steep.h"

typedef struct derivation {
    const ad_body *body;
    ad_body *new;
    ad_builder builder;
    ad_ref *names;
} derivation;

static void derivation_free(derivation *d)
{
    ad_builder_free(&d->builder);
    free(d->names);
}
#define SCOPED_DERIVATION __attribute__((cleanup(derivation_free))) derivation

/* Starts a body with the same accesses, for code that will be copied from `function`. */
static ad_status start(derivation *d, const ad_body *body, const ad_ir *function, ad_body *new)
{
    *new = (ad_body){.box = body->box};
    *d = (derivation){body, new, ad_builder_new(NULL),
                      ad_array_new(function->code.count, sizeof(ad_ref))};
    for (size_t k = 0; k < body->accesses.count; k++)
        ad_body_add_access(new, &d->builder, body->accesses.items[k]);
    return d->names ? d->builder.status : ad_fail_memory();
}

static ad_ref load(derivation *d, ad_body_port terminal, const ad_instr *instr)
{
    return ad_body_load(d->new, &d->builder, terminal, d->names[instr->args[AD_ROW]],
                        d->names[instr->args[AD_SKIP]]);
}

/* Copies an instruction of the body, unless it is a store. */
static void copy_value(derivation *d, const ad_instr *instr, ad_ref *name)
{
    if (instr->kind == AD_LOAD)
        *name = load(d, d->body->terminals.items[instr->port], instr);
    else if (!ad_has_effect(instr))
        *name = ad_emit_copy(&d->builder, instr, d->names);
}

static ad_body_port moved(derivation *d, ad_body_port_kind kind, uint32_t access, uint32_t slot)
{
    ad_access copy = d->body->accesses.items[access];
    copy.slot = slot;
    return (ad_body_port){.kind = kind, .which = ad_body_add_access(d->new, &d->builder, copy)};
}

/* The position of the load of an access in the body's code, or 0. */
static ad_ref load_of(const ad_body *body, const ad_ir *function, uint32_t access)
{
    for (ad_ref i = 0; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (instr->kind == AD_LOAD && instr->port < body->terminals.count &&
            body->terminals.items[instr->port].kind == AD_PORT_ELEMENT &&
            body->terminals.items[instr->port].which == access)
            return i;
    }
    return 0;
}

ad_status ad_body_census(const ad_body *body, uint32_t slot, uint32_t counts, ad_body *census)
{
    SCOPED_DERIVATION d;
    const ad_ir *function = &body->function;
    AD_TRY(start(&d, body, function, census));
    for (ad_ref i = 1; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        const ad_body_port terminal = ad_body_port_of(body, instr);
        copy_value(&d, instr, &d.names[i]);
        if (terminal.kind != AD_PORT_ASSIGN || !instr->args[AD_ROW] ||
            body->accesses.items[terminal.which].slot != slot)
            continue;
        /* An item that only reads the element would race with one that writes it. */
        const ad_ref read = load_of(body, function, terminal.which);
        if (read && terminal.raw)
            continue; /* the other half of its store has counted the item */
        ad_body_store(census, &d.builder, moved(&d, AD_PORT_ADD, terminal.which, counts),
                      ad_emit_constant(&d.builder, 1), d.names[instr->args[AD_ROW]],
                      d.names[function->code.items[read ? read : i].args[AD_SKIP]]);
    }
    return ad_builder_finish(&d.builder, "duplicate_check", &census->function);
}

static bool looks_up(const ad_body *body, const ad_instr *instr, uint32_t slot)
{
    if (instr->kind != AD_LOAD || !instr->args[AD_ROW])
        return false;
    return body->accesses.items[body->terminals.items[instr->port].which].slot == slot;
}

/* The offset that a scattered load reads, or -1 if it is skipped. */
static ad_ref offset_of(derivation *d, const ad_instr *instr, const ad_view_spec *spec)
{
    ad_ref offset = 0, chain = instr->args[AD_ROW];
    for (int v = spec->rank; v-- > 0;) {
        const ad_instr *link = &d->body->function.code.items[chain];
        const ad_body_port stride = {.kind = AD_PORT_FIXED, .value = (double)spec->strides[v]};
        offset = ad_emit_op(&d->builder, AD_OP_MULADD, d->names[link->args[0]],
                            ad_body_load(d->new, &d->builder, stride, 0, 0), offset);
        chain = link->args[2];
    }
    return ad_emit_op(&d->builder, AD_OP_SELECT, d->names[instr->args[AD_SKIP]],
                      ad_emit_constant(&d->builder, -1), offset);
}

ad_status ad_body_lookups(const ad_body *body, uint32_t slot, const ad_view *view, uint32_t list,
                          ad_body *lookups)
{
    SCOPED_DERIVATION d;
    const ad_ir *function = &body->function;
    AD_TRY(start(&d, body, function, lookups));
    ad_access entry = {.slot = list, .domain = body->box};
    int64_t items = 1;
    for (int k = AD_MAX_RANK; k-- > 0;) {
        const ad_range range = body->box.along[k];
        entry.index[0].slopes[k] = range.end - range.begin > 1 ? items : 0;
        entry.index[0].constant -= entry.index[0].slopes[k] * range.begin;
        items *= range.end - range.begin;
    }
    for (ad_ref i = 1; i < function->code.count; i++)
        copy_value(&d, &function->code.items[i], &d.names[i]);
    for (ad_ref i = 1; i < function->code.count; i++) {
        if (!looks_up(body, &function->code.items[i], slot))
            continue;
        const ad_body_port store = {.kind = AD_PORT_ASSIGN,
                                    .which = ad_body_add_access(lookups, &d.builder, entry)};
        const ad_ref offset = offset_of(&d, &function->code.items[i], &view->spec);
        ad_body_store(lookups, &d.builder, store, offset, 0, 0);
        entry.index[0].constant += items;
    }
    return ad_builder_finish(&d.builder, "list_lookups", &lookups->function);
}

/* Seeds the terms and the active stores to seeded views; if `seeded` is NULL, the passive stores.
 */
static ad_status differentiate(const ad_body *body, const bool *seeded, bool steep, ad_ir *adjoint)
{
    AD_SCOPED ad_port_role *roles = ad_array_new(body->terminals.count, sizeof *roles);
    if (!roles)
        return ad_fail_memory();
    for (size_t p = 0; p < body->terminals.count; p++) {
        const ad_body_port t = body->terminals.items[p];
        if (t.kind < AD_PORT_ASSIGN)
            roles[p] = t.steep ? AD_ROLE_ACTIVE_SINGULAR : t.active ? AD_ROLE_ACTIVE : AD_ROLE_NONE;
        else if (!ad_body_port_is_access(t))
            roles[p] = t.active && seeded ? AD_ROLE_SIGNED : AD_ROLE_NONE;
        else if (seeded ? t.active && seeded[body->accesses.items[t.which].slot] : !t.active)
            roles[p] = steep ? AD_ROLE_SIGNED : AD_ROLE_SEEDED;
    }
    return ad_ir_adjoint(&body->function, roles, adjoint);
}

ad_status ad_body_find_leak(const ad_body *body, int64_t *slot)
{
    const size_t ports = body->terminals.count;
    *slot = -1;
    /* A seed survives pruning only if some adjoint depends on it. */
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(differentiate(body, NULL, false, &adjoint));
    for (size_t i = 0; i < adjoint.code.count; i++) {
        const ad_instr *instr = &adjoint.code.items[i];
        if (instr->kind == AD_LOAD && instr->port >= ports)
            *slot = body->accesses.items[body->terminals.items[instr->port - ports].which].slot;
    }
    return AD_OK;
}

typedef struct reversal {
    derivation *d;
    const ad_ir *adjoint;
    const ad_view *views;
    bool steep;
    uint32_t n, m;
    ad_ref *shares; /* by access: the store of what its load adds to the adjoint, or 0 */
} reversal;

static ad_body_port in_adjoint(const reversal *r, ad_body_port_kind kind, uint32_t access)
{
    return moved(r->d, kind, access, r->n + r->d->body->accesses.items[access].slot);
}

static uint32_t active_numbers_before(const ad_body *body, uint32_t number)
{
    uint32_t count = 0;
    for (size_t p = 0; p < body->terminals.count; p++) {
        const ad_body_port t = body->terminals.items[p];
        count += t.kind == AD_PORT_NUMBER && t.active && t.which < number;
    }
    return count;
}

static ad_effect_marker token_for(const reversal *r, uint32_t access)
{
    return ad_effect_marker_of(r->views[r->d->body->accesses.items[access].slot].spec.type);
}

/* Memory has a token where the adjoint code has -0. */
static ad_ref load_seed(const reversal *r, uint32_t access, const ad_instr *instr)
{
    ad_builder *builder = &r->d->builder;
    const ad_ref seed = load(r->d, in_adjoint(r, AD_PORT_ELEMENT, access), instr);
    if (!r->steep)
        return seed;
    const ad_ref is_tiny =
        ad_emit_op(builder, AD_OP_LT, ad_emit_op(builder, AD_OP_FABS, seed, 0, 0),
                   ad_emit_constant(builder, token_for(r, access).most), 0);
    const ad_ref zero = ad_emit_op(builder, AD_OP_SELECT, seed, ad_emit_constant(builder, -0.0), 0);
    return ad_emit_op(builder, AD_OP_SELECT, is_tiny, zero, seed);
}

/* What the store of the adjoint code adds to the adjoint of an element. */
static ad_ref share_of(const reversal *r, uint32_t access)
{
    ad_builder *builder = &r->d->builder;
    const ad_instr *store = &r->adjoint->code.items[r->shares[access]];
    const ad_ref share = r->d->names[store->args[AD_VALUE]];
    if (!r->d->body->terminals.items[store->port - r->d->body->terminals.count].steep)
        return share;
    const ad_ref has_effect =
        ad_emit_op(builder, AD_OP_SAME, share, ad_emit_constant(builder, -0.0), 0);
    return ad_emit_op(builder, AD_OP_SELECT, has_effect,
                      ad_emit_constant(builder, token_for(r, access).value), share);
}

static void copy_adjoint_code(const reversal *r)
{
    derivation *d = r->d;
    const size_t ports = d->body->terminals.count;
    for (ad_ref i = 1; i < r->adjoint->code.count; i++) {
        const ad_instr *instr = &r->adjoint->code.items[i];
        if ((instr->kind != AD_LOAD && instr->kind != AD_STORE) || instr->port < ports) {
            copy_value(d, instr, &d->names[i]);
            continue;
        }
        const ad_body_port t = d->body->terminals.items[instr->port - ports];
        const ad_ref value = d->names[instr->args[AD_VALUE]];
        if (t.kind == AD_PORT_TERM)
            d->names[i] =
                load(d, (ad_body_port){.kind = AD_PORT_NUMBER, .which = r->m + t.which}, instr);
        else if (instr->kind == AD_LOAD)
            d->names[i] = load_seed(r, t.which, instr);
        else if (t.kind == AD_PORT_ELEMENT)
            r->shares[t.which] = value ? i : 0;
        else if (value)
            ad_body_store(d->new, &d->builder,
                          (ad_body_port){.kind = AD_PORT_TERM,
                                         .which = active_numbers_before(d->body, t.which),
                                         .op = AD_OP_ADD},
                          value, 0, 0);
    }
}

/* What was assigned loses its adjoint. If it was also loaded, it gains its share at once. */
static void undo_assignment(const reversal *r, const ad_instr *store, uint32_t access)
{
    derivation *d = r->d;
    const ad_instr own = ad_instr_renamed(*store, d->names);
    ad_ref value = 0, skip = own.args[AD_SKIP];
    if (r->shares[access]) {
        const ad_instr *share = &r->adjoint->code.items[r->shares[access]];
        const ad_ref old = load(d, in_adjoint(r, AD_PORT_ELEMENT, access), share);
        const ad_ref kept = ad_emit_op(&d->builder, AD_OP_SELECT, skip, old, 0);
        value = share_of(r, access);
        value = kept ? ad_emit_op(&d->builder, AD_OP_ADD, kept, value, 0) : value;
        skip = d->names[share->args[AD_SKIP]];
        r->shares[access] = 0;
    }
    ad_body_store(d->new, &d->builder, in_adjoint(r, AD_PORT_ASSIGN, access), value,
                  own.args[AD_ROW], skip);
}

ad_status ad_body_reverse(const ad_body *body, const ad_view *views, size_t n, size_t m,
                          const bool *seeded, bool steep, bool *cleared, ad_body *reverse)
{
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(differentiate(body, seeded, steep, &adjoint));
    SCOPED_DERIVATION d;
    AD_TRY(start(&d, body, &adjoint, reverse));
    AD_SCOPED ad_ref *shares = ad_array_new(body->accesses.count, sizeof *shares);
    if (!shares)
        return ad_fail_memory();
    const reversal r = {&d, &adjoint, views, steep, (uint32_t)n, (uint32_t)m, shares};
    reverse->results = active_numbers_before(body, UINT32_MAX);
    copy_adjoint_code(&r);
    d.builder.derived = true;
    for (size_t i = 0; i < adjoint.code.count; i++) {
        const ad_instr *store = &adjoint.code.items[i];
        if (store->kind != AD_STORE || store->port >= body->terminals.count)
            continue;
        const ad_body_port t = body->terminals.items[store->port];
        if (t.kind != AD_PORT_ASSIGN || !seeded[body->accesses.items[t.which].slot])
            continue;
        if (!shares[t.which] && ad_body_replaces(body, store, views))
            cleared[body->accesses.items[t.which].slot] = true;
        else
            undo_assignment(&r, store, t.which);
    }
    for (uint32_t access = 0; access < body->accesses.count; access++) {
        const ad_instr share = ad_instr_renamed(adjoint.code.items[shares[access]], d.names);
        if (shares[access])
            ad_body_store(reverse, &d.builder, in_adjoint(&r, AD_PORT_ADD, access),
                          share_of(&r, access), share.args[AD_ROW], share.args[AD_SKIP]);
    }
    return ad_builder_finish(&d.builder, "reverse_body", &reverse->function);
}
