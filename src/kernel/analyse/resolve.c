/* Writes the code of a parallel loop's body (kernel/body.h) from its raw code (raw.h). It notes
 * which values are affine functions of the index, and turns each load and store of a view into an
 * access to an element:
 *
 *     v1 = load indices[0]                  v1 = load (index 0)            affine: i
 *     v3 = add v1, 1                  =>    v3 = add v1, (literal 1)       affine: i + 1
 *     v4 = load subscripts, row v3
 *     v5 = load x, row v4                   v4 = load (element of x at i + 1)
 *
 * Nothing uses the new v3, since the access holds the affine function, so it is later dropped.
 *
 * An element that is the same in every turn of a region leaves it. It is loaded before the region
 * and stored after it, and the region carries its value:
 *
 *     for k: y[i] += a[i][k]          =>    s = 0;   for k: s += a[i][k];   y[i] += s
 */
#include "ir/integers.h"
#include "ir/regions.h"
#include "kernel/analyse/analysis.h"
#include "kernel/analyse/raw.h"

#include <math.h>

enum {
    /* A constant number of turns above this is taken for the size of a problem. It becomes a number
     * of the launch, so that other sizes can share the compiled code. */
    MOST_FIXED_TURNS = 32
};

/* What is known of one instruction of the raw code. */
typedef struct raw_facts {
    ad_ref home;     /* the innermost region whose turn it depends on, or AD_REF_NONE */
    bool is_address; /* the indices of a view that the body writes are computed from it */
    bool is_done;    /* it has been written, perhaps ahead of its place */
} raw_facts;

/* The first and the last instruction that touch a buffer. */
typedef struct span {
    ad_ref first, last;
} span;

typedef struct resolver {
    ad_analysis *a;
    const ad_trace *trace;
    const ad_instr *code;
    const ad_regions *regions;
    const span *spans; /* by slot */
    /* By instruction of the raw code. */
    raw_facts *facts;
    ad_body_value *values;
} resolver;

static bool is_access(const ad_instr *instr)
{
    return ad_has_port(instr) && instr->port >= AD_RAW_VIEWS;
}

static bool touches_written_view(const ad_analysis *a, const ad_instr *instr)
{
    return is_access(instr) && a->is_written[instr->port - AD_RAW_VIEWS];
}

/* Follows the list of an access's subscripts, from the last to the first. */
static void find_indices(const resolver *r, const ad_instr *access, ad_body_value *index)
{
    ad_ref list = access->args[AD_ROW];
    for (int v = r->a->views[access->port - AD_RAW_VIEWS].spec.rank; v-- > 0;) {
        const ad_instr *link = &r->code[list];
        if (link->kind != AD_LOAD || link->port != AD_RAW_SUBSCRIPTS)
            ad_builder_fail(r->a->builder, ad_fail(AD_ERROR_UNSUPPORTED,
                                                   "a pass has hidden the indices of an access"));
        index[v] = r->values[link->args[AD_ROW]];
        list = link->args[AD_SKIP];
    }
}

static ad_element *element_of(const resolver *r, const ad_instr *access)
{
    ad_body_value index[AD_MAX_RANK];
    find_indices(r, access, index);
    ad_element *element = ad_element_at(r->a, access->port - AD_RAW_VIEWS, index);
    if (!element)
        return NULL;
    ad_ref time = (ad_ref)(access - r->code);
    for (ad_ref region = r->regions->owner[time]; region; region = r->regions->owner[region])
        time = r->code[region].kind == AD_LOOP ? region : time;
    ad_access *noted = &r->a->body->accesses.items[element - r->a->elements.items];
    if (access->kind == AD_LOAD)
        noted->last_read = AD_MAX(noted->last_read, time);
    else if (!noted->first_write)
        noted->first_write = time;
    return element;
}

static ad_body_value constant(const ad_analysis *a, double number, ad_ref ref)
{
    ad_body_value y = {0};
    if (fabs(number) < AD_EXACT_INTEGER_LIMIT && number == floor(number))
        y = ad_affine_value(a, (ad_affine){.constant = (int64_t)number});
    y.ref = ref;
    return y;
}

/* An integer that is a value of the IR, with nothing known of it. */
static ad_body_value any_integer(ad_ref ref)
{
    return (ad_body_value){.ref = ref,
                           .is_whole = true,
                           .has_integer = true,
                           .integer = ref,
                           .least = -INFINITY,
                           .most = INFINITY};
}

static ad_body_port number_port(const resolver *r, const ad_instr *instr)
{
    const bool active = instr->port == AD_RAW_CAPTURES;
    return (ad_body_port){.kind = AD_PORT_NUMBER,
                          .which = instr->column + (active ? r->a->body->first_active_number : 0),
                          .active = active};
}

static ad_body_value resolve_load(const resolver *r, const ad_instr *load)
{
    ad_analysis *a = r->a;
    if (load->port == AD_RAW_INDICES) {
        ad_affine index = {0};
        index.coefficients[load->column] = 1;
        ad_body_value y = ad_affine_value(a, index);
        y.ref = ad_analysis_input(a, (ad_body_port){.kind = AD_PORT_INDEX, .which = load->column});
        return y;
    }
    if (load->port == AD_RAW_LITERALS) {
        const ad_body_port port = {.kind = AD_PORT_LITERAL,
                                   .value = r->trace->ops.items[load->column].literal};
        return constant(a, port.value, ad_analysis_input(a, port));
    }
    if (load->port == AD_RAW_NUMBERS || load->port == AD_RAW_CAPTURES)
        return (ad_body_value){.ref = ad_analysis_input(a, number_port(r, load))};
    ad_element *element = is_access(load) ? element_of(r, load) : NULL;
    return element ? ad_element_load(a, element) : (ad_body_value){0};
}

static void resolve_store(const resolver *r, const ad_instr *store)
{
    ad_analysis *a = r->a;
    const ad_ref value = r->values[store->args[AD_VALUE]].ref;
    const ad_ref mask = AD_EMIT_OP(a, NOT, r->values[store->args[AD_SKIP]].ref);
    if (store->port == AD_RAW_EXACT) {
        const ad_ref is_large = ad_emit_exceeds_exact_integers(a->builder, value);
        ad_analysis_add_fault(a, AD_FAULT_ROUNDED, AD_EMIT_OP(a, AND, mask, is_large));
    } else if (store->port == AD_RAW_TERMS) {
        const ad_op op = ad_trace_reduction(r->trace, store->column);
        const ad_body_port term = {
            .kind = AD_PORT_TERM, .which = store->column, .op = op, .active = op == AD_OP_ADD};
        ad_body_store(a->body, a->builder, term, value, 0, 0);
    } else {
        ad_element *element = element_of(r, store);
        if (element)
            ad_element_store(a, element, value, mask, store->column == AD_RAW_ADDS);
    }
}

static ad_ref copy(const resolver *r, const ad_instr *original)
{
    ad_instr instr = *original;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = r->values[instr.args[k]].ref;
    if (instr.kind != AD_CHECK)
        return ad_emit(r->a->builder, instr);
    ad_emit_check(r->a->builder, instr.args[AD_VALUE], (ad_item_status)instr.status);
    return AD_REF_NONE;
}

static ad_body_value resolve_value(const resolver *r, const ad_instr *instr)
{
    ad_analysis *a = r->a;
    if (instr->kind == AD_LOAD)
        return resolve_load(r, instr);
    if (instr->kind == AD_APPLY || instr->kind == AD_INTEGER) {
        const ad_ref *args = instr->args;
        const ad_body_value x[] = {r->values[args[0]], r->values[args[1]], r->values[args[2]]};
        return ad_analysis_compute(a, instr, x);
    }
    if (instr->kind == AD_CONSTANT)
        return constant(a, instr->constant, copy(r, instr));
    if (instr->kind == AD_INTEGER_CONSTANT) {
        ad_body_value y = constant(a, (double)instr->integer, copy(r, instr));
        y.has_integer = true;
        y.integer = y.ref;
        return y.is_whole ? y : any_integer(y.ref);
    }
    if (instr->kind == AD_COLUMNS &&
        (instr->port == AD_RAW_NUMBERS || instr->port == AD_RAW_CAPTURES))
        return (ad_body_value){.ref = ad_body_columns(a->body, a->builder, number_port(r, instr),
                                                      AD_COLUMNS, AD_REF_UNUSED, instr->size)};
    if (ad_has_port(instr) || instr->kind == AD_DRAW || ad_is_call_part(instr))
        ad_builder_fail(a->builder, ad_fail(AD_ERROR_UNSUPPORTED,
                                            "a loop's body cannot hold the instruction %s",
                                            ad_kinds[instr->kind].name));
    const ad_ref ref = copy(r, instr);
    return instr->type == AD_I64 ? any_integer(ref) : (ad_body_value){.ref = ref};
}

static void resolve_instruction(const resolver *r, ad_ref i)
{
    if (r->facts[i].is_done)
        return;
    r->facts[i].is_done = true;
    if (r->code[i].kind == AD_STORE)
        resolve_store(r, &r->code[i]);
    else
        r->values[i] = resolve_value(r, &r->code[i]);
}

/* The elements from outside that a region touches, by their numbers. */
typedef AD_VECTOR(uint32_t) element_list;

static void free_list(element_list *list)
{
    free(list->items);
}

/* Whether an access at indices from data is better left inside an if. Nothing else touches the
 * buffer, and the duplicate check then counts only the items that take this side. */
static bool stays_in_if(const resolver *r, ad_ref opener, const ad_instr *access)
{
    const uint32_t slot = access->port - AD_RAW_VIEWS;
    if (r->code[opener].kind != AD_IF || r->spans[slot].first < opener ||
        r->spans[slot].last > r->regions->end[opener])
        return false;
    ad_body_value index[AD_MAX_RANK];
    find_indices(r, access, index);
    bool from_data = false;
    for (int v = 0; v < r->a->views[slot].spec.rank; v++)
        from_data |= !index[v].is_affine;
    return from_data;
}

/* Writes, ahead of a region, what does not depend on its turn: all of that for a loop, and for an
 * if only the indices of written views. Then lists the elements of those that are known by now. */
static void find_outer_elements(const resolver *r, ad_ref opener, element_list *outer)
{
    ad_analysis *a = r->a;
    for (ad_ref i = opener + 1; i < r->regions->end[opener]; i++) {
        const ad_instr *instr = &r->code[i];
        if (r->facts[i].home < opener &&
            (r->code[opener].kind == AD_LOOP || r->facts[i].is_address))
            resolve_instruction(r, i);
        if (!touches_written_view(a, instr) || r->facts[instr->args[AD_ROW]].home >= opener ||
            stays_in_if(r, opener, instr))
            continue;
        ad_element *element = element_of(r, instr);
        if (!element)
            return;
        if (element->depth == a->nest.depth) {
            element->depth++;
            element->uses = 0;
            if (!ad_vector_push(outer, (uint32_t)(element - a->elements.items)))
                ad_builder_fail(a->builder, ad_fail_memory());
        }
        element->uses |= instr->kind == AD_LOAD         ? AD_ELEMENT_LOADED
                         : instr->column == AD_RAW_ADDS ? AD_ELEMENT_ADDED_TO
                                                        : AD_ELEMENT_ASSIGNED;
    }
}

/* Adds a loop to the nest, and returns what is known of its counter. If the bounds are a constant
 * distance apart, the new dimension counts from the lower one, so that a counter from 4 i to
 * 4 i + 4 is seen to be the item's own. */
static ad_body_value enter_loop(ad_analysis *a, const ad_body_value *bounds, uint32_t limit,
                                bool stops_early)
{
    ad_nest *nest = &a->nest;
    const ad_body_value *lower = &bounds[AD_LOWER_BOUND], *upper = &bounds[AD_UPPER_BOUND];
    const ad_body_value turns = ad_affine_result(a, AD_OP_SUB, (ad_body_value[]){*upper, *lower});
    const bool is_fixed = turns.is_affine && turns.least == turns.most;
    nest->certain &= is_fixed && !stops_early && turns.least > 0;
    nest->turns *= turns.is_affine && !stops_early ? fmax((turns.least + turns.most) / 2, 1) : 0;
    ad_body_value counter = {.is_whole = true, .least = lower->least};
    counter.most = fmax(fmin(upper->most, lower->most + limit) - 1, counter.least);
    const int d = a->body->rank + nest->loops++;
    if (d >= AD_MAX_RANK)
        return counter;
    if (!(fmax(-counter.least, counter.most) < AD_EXACT_INTEGER_LIMIT)) {
        nest->box.along[d] = (ad_range){0, 2};
        return counter;
    }
    const bool slides = is_fixed && lower->least != lower->most;
    nest->box.along[d] = slides ? (ad_range){0, AD_MAX((int64_t)turns.most, 1)}
                                : (ad_range){(int64_t)counter.least, (int64_t)counter.most + 1};
    ad_affine affine = slides ? lower->affine : (ad_affine){0};
    affine.coefficients[d] = 1;
    return ad_affine_value(a, affine);
}

/* Returns a bound on a loop's turns that similar sizes share. The loop's own limit may be a little
 * lower, but a check enforces that. */
static uint32_t most_turns(const ad_analysis *a, const ad_body_value *bounds, uint32_t limit)
{
    const ad_body_value *lower = &bounds[AD_LOWER_BOUND], *upper = &bounds[AD_UPPER_BOUND];
    const ad_body_value turns = ad_affine_result(a, AD_OP_SUB, (ad_body_value[]){*upper, *lower});
    const double most = fmin(turns.is_affine ? turns.most : upper->most - lower->least, limit);
    if (most <= MOST_FIXED_TURNS || !turns.is_affine)
        return (uint32_t)fmax(most, 0);
    return (uint32_t)fmin(exp2(ceil(log2(most))), INT32_MAX);
}

/* Writes the opener, and adds the region to the nest. */
static void open_region(const resolver *r, ad_ref opener)
{
    ad_analysis *a = r->a;
    ad_instr instr = r->code[opener];
    a->nest.depth++;
    if (instr.kind == AD_IF) {
        a->nest.certain = false;
        r->values[opener].ref = copy(r, &instr);
        return;
    }
    const ad_body_value bounds[] = {r->values[instr.args[0]], r->values[instr.args[1]]};
    const bool stops_early = r->code[r->regions->end[opener]].args[AD_VALUE] != AD_REF_UNUSED;
    ad_body_value counter = enter_loop(a, bounds, instr.size, stops_early);
    instr.args[AD_LOWER_BOUND] = bounds[AD_LOWER_BOUND].ref;
    instr.args[AD_UPPER_BOUND] = bounds[AD_UPPER_BOUND].ref;
    const ad_instr *upper = ad_builder_at(a->builder, instr.args[AD_UPPER_BOUND]);
    if (ad_is_constant(upper) && instr.size > MOST_FIXED_TURNS)
        instr.args[AD_UPPER_BOUND] = ad_analysis_integer_literal(a, upper->integer);
    instr.size = most_turns(a, bounds, instr.size);
    counter.ref = counter.integer = ad_emit(a->builder, instr);
    counter.has_integer = true;
    r->values[opener] = counter;
}

/* Writes a carry, a next or a result for the state of each element that the region stores to. They
 * are the region's first carries. */
static void carry_elements(ad_analysis *a, const element_list *stored, ad_kind kind, ad_ref opener)
{
    for (ad_ref k = 0; k < 2 * stored->count; k++) {
        ad_element *element = &a->elements.items[stored->items[k / 2]];
        ad_ref *part = k % 2 ? &element->written : &element->value;
        const ad_instr instr = {.kind = kind,
                                .args = {kind == AD_RESULT ? AD_REF_UNUSED : *part,
                                         kind == AD_CARRY ? opener : opener + 1 + k}};
        *part = ad_emit(a->builder, instr);
    }
}

static void resolve_range(const resolver *r, ad_ref begin, ad_ref end);

static void resolve_region(const resolver *r, ad_ref opener)
{
    ad_analysis *a = r->a;
    __attribute__((cleanup(free_list))) element_list outer = {0}, stored = {0};
    find_outer_elements(r, opener, &outer);
    for (size_t k = 0; k < outer.count && a->builder->status == AD_OK; k++) {
        ad_element *element = &a->elements.items[outer.items[k]];
        ad_element_prepare(a, element);
        if (element->uses != AD_ELEMENT_LOADED && !ad_vector_push(&stored, outer.items[k]))
            ad_builder_fail(a->builder, ad_fail_memory());
    }
    const ad_nest around = a->nest;
    const size_t first_own = a->elements.count;
    const ad_ref end = r->regions->end[opener];
    ad_ref nexts = end;
    while (r->code[nexts - 1].kind == AD_NEXT)
        nexts--;
    open_region(r, opener);
    const ad_ref opened = r->values[opener].ref;
    carry_elements(a, &stored, AD_CARRY, opened);
    resolve_range(r, opener + 1, nexts);
    ad_elements_flush(a, first_own);
    carry_elements(a, &stored, AD_NEXT, opened);
    resolve_range(r, nexts, end + 1);
    carry_elements(a, &stored, AD_RESULT, opened);
    a->nest = around;
    for (size_t k = 0; k < outer.count; k++)
        a->elements.items[outer.items[k]].depth = around.depth;
}

static void resolve_range(const resolver *r, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end && r->a->builder->status == AD_OK; i++) {
        if (!ad_instr_has(&r->code[i], AD_OPENS_REGION)) {
            resolve_instruction(r, i);
            continue;
        }
        resolve_region(r, i);
        i = r->regions->end[i];
    }
}

/* Fills in `home` and `is_address`. A load of a view is safe anywhere, since it tests its indices,
 * but one of a view that is written must keep its place among the stores. */
static void find_facts(const resolver *r, const ad_ir *raw)
{
    for (ad_ref i = 1; i < raw->code.count; i++) {
        const ad_instr *instr = &r->code[i];
        const bool may_move = instr->kind == AD_LOAD
                                  ? !touches_written_view(r->a, instr)
                                  : !ad_is_ordered(raw, instr) && instr->kind != AD_GET;
        r->facts[i].home = may_move ? AD_REF_NONE : ad_scope_of(raw, r->regions, i);
        for (int k = 0; may_move && k < AD_MAX_OPERANDS; k++)
            r->facts[i].home = AD_MAX(r->facts[i].home, r->facts[instr->args[k]].home);
    }
    for (ad_ref i = (ad_ref)raw->code.count; i-- > 1;) {
        const ad_instr *instr = &r->code[i];
        r->facts[instr->args[AD_ROW]].is_address |= touches_written_view(r->a, instr);
        for (int k = 0; r->facts[i].is_address && k < AD_MAX_OPERANDS; k++)
            r->facts[instr->args[k]].is_address = true;
    }
}

/* Finds which buffers the code stores to, and between which instructions it touches each. */
static void find_spans(const ad_trace *trace, const ad_ir *raw, bool *is_written, span *spans)
{
    for (ad_ref i = 1; i < raw->code.count; i++) {
        const ad_instr *instr = &raw->code.items[i];
        if (!is_access(instr))
            continue;
        const uint32_t v = instr->port - AD_RAW_VIEWS;
        is_written[v] |= instr->kind == AD_STORE;
        spans[v] = (span){.first = spans[v].first ? spans[v].first : i, .last = i};
    }
    for (size_t v = 0; v < trace->views.count; v++)
        for (size_t w = 0; w < trace->views.count; w++) {
            if (trace->views.items[v].buffer != trace->views.items[w].buffer || !spans[w].first)
                continue;
            is_written[v] |= is_written[w];
            spans[v] = (span){.first = AD_MIN(spans[v].first, spans[w].first),
                              .last = AD_MAX(spans[v].last, spans[w].last)};
        }
}

ad_status ad_analysis_resolve(ad_analysis *a, const ad_trace *trace, const ad_ir *raw)
{
    const size_t length = raw->code.count;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(raw, &regions));
    AD_SCOPED raw_facts *facts = ad_array_new(length, sizeof *facts);
    AD_SCOPED ad_body_value *values = ad_array_new(length, sizeof *values);
    AD_SCOPED bool *is_written = ad_array_new(trace->views.count, sizeof *is_written);
    AD_SCOPED span *spans = ad_array_new(trace->views.count, sizeof *spans);
    AD_SCOPED uint32_t *buckets = ad_array_new(length, sizeof *buckets);
    if (!facts || !values || !is_written || !spans || !buckets)
        return ad_fail_memory();
    find_spans(trace, raw, is_written, spans);
    a->is_written = is_written;
    a->buckets = buckets;
    a->bucket_count = length;
    a->has_regions = !ad_ir_is_straight_line(raw);
    a->nest = (ad_nest){.box = a->body->box, .certain = true, .turns = 1};
    const resolver r = {.a = a,
                        .trace = trace,
                        .code = raw->code.items,
                        .regions = &regions,
                        .spans = spans,
                        .facts = facts,
                        .values = values};
    values[AD_REF_ZERO] = constant(a, 0, AD_REF_ZERO);
    find_facts(&r, raw);
    resolve_range(&r, 1, (ad_ref)length);
    ad_elements_flush(a, 0);
    a->is_written = NULL;
    a->buckets = NULL;
    return a->builder->status;
}
