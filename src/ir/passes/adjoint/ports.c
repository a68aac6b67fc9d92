/* Where the sweep begins and ends. A store of a result becomes a load of its seed, and a load of an
 * argument becomes a store of its adjoint, in the same region and with the same row.
 *
 * A column may be stored only once, but arrays of columns may overlap each other and plain loads.
 * So each range that they cover has one adjoint array, which all of them add to:
 *
 *     columns port0[0], size 4            array of 6, zeroed
 *     columns port0[2], size 4     ->     ...
 *     load port0[5]                       store_array port2[0] */
#include "ir/passes/adjoint/sweep.h"

static uint32_t adjoint_port(const ad_sweep *s, uint32_t port)
{
    return port + (uint32_t)s->function->ports.count;
}

static int by_first_column(const void *a, const void *b)
{
    const ad_column_range *x = a, *y = b;
    if (x->port != y->port)
        return x->port < y->port ? -1 : 1;
    return (x->first > y->first) - (x->first < y->first);
}

/* Orders ranges likewise, but those that overlap are equal. */
static int by_overlap(const void *a, const void *b)
{
    const ad_column_range *x = a, *y = b;
    const bool overlap =
        x->port == y->port && x->first < y->first + y->size && y->first < x->first + x->size;
    return overlap ? 0 : by_first_column(a, b);
}

static void refuse_row(const ad_sweep *s)
{
    ad_builder_fail(s->builder,
                    ad_fail(AD_ERROR_UNSUPPORTED,
                            "a table of an argument's columns has a derivative only in the item's "
                            "own row; read the elements of other rows one by one"));
}

void ad_find_column_ranges(ad_sweep *s)
{
    for (ad_ref i = 1; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->code[i];
        if (instr->kind != AD_COLUMNS || !s->activity->useful[i])
            continue;
        if (instr->args[AD_ROW] != AD_REF_UNUSED)
            refuse_row(s);
        const ad_column_range window = {
            .port = instr->port, .first = instr->column, .size = instr->size};
        if (!ad_vector_push(&s->ranges, window))
            ad_builder_fail(s->builder, ad_fail_memory());
    }
    if (!s->ranges.count)
        return;
    ad_column_range *last = s->ranges.items, *end = last + s->ranges.count;
    qsort(last, s->ranges.count, sizeof *last, by_first_column);
    for (const ad_column_range *next = last + 1; next < end; next++) {
        if (by_overlap(last, next))
            *++last = *next;
        else
            last->size = AD_MAX(last->size, next->first + next->size - last->first);
    }
    s->ranges.count = (size_t)(last - s->ranges.items) + 1;
}

ad_column_range *ad_column_range_of(const ad_sweep *s, const ad_instr *instr)
{
    const ad_column_range column = {.port = instr->port, .first = instr->column, .size = 1};
    return s->ranges.count
               ? bsearch(&column, s->ranges.items, s->ranges.count, sizeof column, by_overlap)
               : NULL;
}

/* Writes the counterpart of an access, at the same place of the port's adjoint: for a load, a store
 * of `value`; for a store, a load, whose `value` is AD_REF_UNUSED. */
static ad_ref mirror(ad_sweep *s, const ad_instr *access, ad_ref value)
{
    const ad_ref row = ad_recall(s, access->args[AD_ROW]);
    const ad_ref skip = ad_recall(s, access->args[AD_SKIP]);
    return ad_emit(s->builder, (ad_instr){.kind = access->kind == AD_LOAD ? AD_STORE : AD_LOAD,
                                          .args = {value, row, skip},
                                          .port = adjoint_port(s, access->port),
                                          .column = access->column});
}

static bool has_seeds(ad_port_role role)
{
    return role == AD_ROLE_SEEDED || role == AD_ROLE_SIGNED;
}

/* What a store adds to the adjoint of what it stores. If its port has seeds, `given` is its own. */
static ad_contribution seed(ad_sweep *s, const ad_instr *store, ad_ref given)
{
    const ad_port_role role = s->roles[store->port];
    if (!has_seeds(role))
        return (ad_contribution){.term.ref = ad_emit_constant(s->builder, role == AD_ROLE_SUMMED)};
    ad_contribution x = {.term.ref = given, .incidental = role == AD_ROLE_SIGNED};
    if (!s->activity->singularities[store->args[AD_VALUE]])
        return x;
    ad_ref has_influence = given;
    if (role == AD_ROLE_SIGNED)
        has_influence = ad_emit_unary(s->builder, AD_OP_NOT,
                                      ad_emit_binary(s->builder, AD_OP_SAME, given, AD_REF_ZERO));
    x.influence = ad_influence_narrow(&s->influences, AD_INFLUENCE_ALWAYS, has_influence, false);
    return x;
}

void ad_reverse_store(ad_sweep *s, ad_ref i)
{
    const ad_instr *store = &s->code[i];
    const ad_ref given =
        has_seeds(s->roles[store->port]) ? mirror(s, store, AD_REF_UNUSED) : AD_REF_UNUSED;
    ad_add_adjoint(s, store->args[AD_VALUE], seed(s, store, given));
}

static ad_ref begin_loop_over(ad_builder *builder, uint32_t size)
{
    const ad_loop_bounds bounds = {.upper = ad_emit_integer_constant(builder, size),
                                   .most_turns = size};
    return ad_begin_loop(builder, bounds, (ad_carried){0});
}

void ad_reverse_store_array(ad_sweep *s, ad_ref i)
{
    const ad_instr *store = &s->code[i];
    const ad_ref array = store->args[AD_THE_ARRAY];
    if (!s->activity->useful[i] || !s->activity->useful[array])
        return;
    ad_declare_adjoint(s, array);
    const ad_instr seeds = {.kind = AD_COLUMNS,
                            .args = {[AD_ROW] = s->names[store->args[AD_ROW]]},
                            .size = store->size,
                            .port = adjoint_port(s, store->port),
                            .column = store->column};
    const ad_ref columns = ad_emit(s->builder, seeds);
    const ad_ref k = begin_loop_over(s->builder, store->size);
    ad_add_to_element(s, s->states[array].adjoint, k,
                      seed(s, store, ad_emit_get(s->builder, columns, k)));
    ad_end_region(s->builder, k, AD_REF_UNUSED, NULL);
}

/* For AD_ROLE_ACTIVE_SINGULAR: an adjoint of 0 becomes -0 where it has an influence, and +0
 * elsewhere. */
static ad_ref with_signed_zero(ad_builder *builder, ad_ref adjoint, ad_ref influence)
{
    const ad_ref zero =
        ad_emit_op(builder, AD_OP_SELECT, influence, ad_emit_constant(builder, -0.0), AD_REF_ZERO);
    return ad_emit_op(builder, AD_OP_SELECT, adjoint, adjoint, zero);
}

void ad_reverse_load(ad_sweep *s, ad_ref i)
{
    const ad_instr *load = &s->code[i];
    const ad_contribution adjoint = s->adjoints[i];
    const bool is_in_region = s->regions && s->regions->owner[i] != AD_REF_NONE;
    if (is_in_region && ad_term_is_zero(adjoint.term))
        return;
    ad_column_range *range = ad_column_range_of(s, load);
    if (range && (is_in_region || load->args[AD_ROW] || load->args[AD_SKIP])) {
        refuse_row(s);
    } else if (range) {
        ad_add_to_element(s, ad_adjoint_of_range(s, range),
                          ad_emit_integer_constant(s->builder, load->column - range->first),
                          adjoint);
    } else {
        ad_ref value = ad_term_value(s->builder, adjoint.term);
        if (value != AD_REF_ZERO && s->roles[load->port] == AD_ROLE_ACTIVE_SINGULAR)
            value = with_signed_zero(s->builder, value,
                                     ad_influence_value(&s->influences, adjoint.influence));
        mirror(s, load, value);
    }
}

static void store_range(ad_sweep *s, ad_column_range *range)
{
    ad_builder *builder = s->builder;
    const ad_adjoint_array adjoint = ad_adjoint_of_range(s, range);
    if (adjoint.influences != AD_REF_NONE) {
        const ad_ref k = begin_loop_over(builder, range->size);
        const ad_ref term = ad_emit_get(builder, adjoint.terms, k);
        ad_emit_write(builder, AD_SET, adjoint.terms, k,
                      with_signed_zero(builder, term, ad_emit_get(builder, adjoint.influences, k)));
        ad_end_region(builder, k, AD_REF_UNUSED, NULL);
    }
    ad_emit(builder, (ad_instr){.kind = AD_STORE_ARRAY,
                                .args = {adjoint.terms},
                                .size = range->size,
                                .port = adjoint_port(s, range->port),
                                .column = range->first});
}

/* Stores the adjoint 0 for each column of an argument that no active load or range covers. A loop's
 * body has a port for each access, so all ports are looked at in one walk. */
static void zero_unused(ad_sweep *s)
{
    const size_t ports = s->function->ports.count;
    AD_SCOPED size_t *firsts = ad_array_new(ports + 1, sizeof *firsts); /* in `loaded` */
    for (size_t p = 0; firsts && p < ports; p++)
        firsts[p + 1] =
            firsts[p] + (ad_role_is_active(s->roles[p]) ? s->function->ports.items[p].width : 0);
    AD_SCOPED bool *loaded = firsts ? ad_array_new(firsts[ports], sizeof *loaded) : NULL;
    if (!loaded) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return;
    }
    for (size_t i = 0; i < s->function->code.count; i++)
        if (s->code[i].kind == AD_LOAD && ad_role_is_active(s->roles[s->code[i].port]) &&
            s->activity->active[i])
            loaded[firsts[s->code[i].port] + s->code[i].column] = true;
    for (uint32_t p = 0; p < ports; p++)
        for (uint32_t column = 0; column < firsts[p + 1] - firsts[p]; column++) {
            const ad_instr load = {.kind = AD_LOAD, .port = p, .column = column};
            if (!loaded[firsts[p] + column] && !ad_column_range_of(s, &load))
                mirror(s, &load, AD_REF_ZERO);
        }
}

void ad_store_remaining_adjoints(ad_sweep *s)
{
    for (size_t r = 0; r < s->ranges.count; r++)
        store_range(s, &s->ranges.items[r]);
    zero_unused(s);
}
