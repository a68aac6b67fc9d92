/* Bounds-check elimination for a parallel loop's body (kernel/body.h). An index out of range is an
 * error only if the item needs the element, and a load on the unused side of a select is not
 * needed:
 *
 *     for i in [0, 100):    y[i] = select(i > 0, x[i - 1], 0)
 *
 * The tests of indices cut the box into *cells*, here [0, 1) and [1, 100), in each of which they
 * are constant. The code is evaluated once for each cell, with everything else unknown, and then a
 * walk back finds which values are needed there. For each access, "needed and out of range" is one
 * of:
 *
 *     false in every cell    no check is left, as here
 *     true in some cell      the loop is refused before it runs
 *     otherwise unknown      the code checks it at run time, as a fault
 */
#include "kernel/analyse/bounds.h"

#include "ir/integers.h"
#include "ir/regions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define UNKNOWN ((double)NAN) /* the value of what is not constant within a cell */

enum {
    /* Bounds cells times instructions, and so the time of this pass. Past it, a dimension is left
     * uncut, and its checks are made at run time. */
    MAX_WORK = 1 << 24
};

/* Returns which operand of an `and` or `or` is needed only if the other does not decide the result,
 * as with short-circuit evaluation in `i > 0 && x[i - 1] > 0`. The builder may have swapped the
 * operands, so this is the side with more loads behind it. Between equals, a chain of such
 * conditions protects its newest link. */
static int protected_side(const ad_instr *code, const uint32_t *depths, const ad_instr *instr)
{
    const ad_ref *sides = instr->args;
    if (depths[sides[0]] != depths[sides[1]])
        return depths[sides[0]] < depths[sides[1]];
    return ad_applies(&code[sides[0]], instr->op) || !ad_applies(&code[sides[1]], instr->op);
}

ad_gate ad_operand_gate(const ad_instr *code, const uint32_t *depths, ad_ref user, int k)
{
    const ad_instr *instr = &code[user];
    if (k && (ad_applies(instr, AD_OP_SELECT) || ad_applies_integer(instr, AD_INT_SELECT)))
        return (ad_gate){.kind = k == 1 ? AD_GATE_IF : AD_GATE_UNLESS, .value = instr->args[0]};
    const bool is_and = ad_applies(instr, AD_OP_AND);
    if (k == 2 || !(is_and || ad_applies(instr, AD_OP_OR)))
        return (ad_gate){.kind = AD_GATE_OPEN};
    if (k == protected_side(code, depths, instr))
        return (ad_gate){.kind = is_and ? AD_GATE_IF : AD_GATE_UNLESS, .value = instr->args[1 - k]};
    return (ad_gate){.kind = is_and && depths[instr->args[k]] ? AD_GATE_PRECONDITION : AD_GATE_OPEN,
                     .value = instr->args[1 - k]};
}

/* What a carry or an array holds may have come from a load in an earlier turn. */
static void find_depths(const ad_body *body, const ad_ir *ir, uint32_t *depths)
{
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        for (int k = 0; k < AD_MAX_OPERANDS && instr->kind != AD_LOOP; k++)
            depths[i] = AD_MAX(depths[i], depths[instr->args[k]]);
        depths[i] += ad_body_port_of(body, instr).kind == AD_PORT_ELEMENT ||
                     instr->kind == AD_CARRY || instr->kind == AD_ARRAY;
    }
}

/* Logic in three values: 0, 1 and UNKNOWN. Any other number counts as 1. */
static double both(double x, double y)
{
    if (x == 0 || y == 0)
        return 0;
    return isnan(x) || isnan(y) ? UNKNOWN : 1;
}

static double opposite(double x)
{
    return isnan(x) ? UNKNOWN : x == 0;
}

static double either(double x, double y)
{
    return opposite(both(opposite(x), opposite(y)));
}

/* What holds of one instruction for all the items of a cell. Each may be UNKNOWN. */
typedef struct in_cell {
    double value; /* for an opener, whether the items take a turn of it */
    double precondition;
    double needed;
} in_cell;

typedef struct evaluation {
    const ad_analysis *a;
    const ad_instr *code;
    ad_ref length;
    const ad_regions *regions;
    const uint32_t *depths;
    in_cell *of;    /* by instruction */
    double *wanted; /* by access: whether the items need it */
} evaluation;

/* Whether the items come to the instruction at all. */
static double is_reached(const evaluation *e, ad_ref i)
{
    return e->regions->owner[i] ? e->of[e->regions->owner[i]].value : 1;
}

/* The next value of a carry, which comes at the same distance from the end as the carry from the
 * last of them. */
static ad_ref next_value(const evaluation *e, ad_ref carry)
{
    ad_ref next = e->regions->end[e->code[carry].args[AD_LINK]] - 1;
    next -= e->code[next].args[AD_LINK] - carry;
    return e->code[next].args[AD_VALUE];
}

/* The condition of the if that a carry belongs to, or UNKNOWN for a loop. */
static double condition_of(const evaluation *e, ad_ref carry)
{
    const ad_instr *opener = &e->code[e->code[carry].args[AD_LINK]];
    return e->code[carry].kind == AD_CARRY && opener->kind == AD_IF
               ? e->of[opener->args[AD_VALUE]].value
               : UNKNOWN;
}

static double operation_value(ad_op op, double x, double y, double z)
{
    if (op == AD_OP_AND || op == AD_OP_OR)
        return op == AD_OP_AND ? both(x, y) : either(x, y);
    if (op == AD_OP_SELECT && !isnan(x))
        return x != 0 ? y : z;
    return isnan(x) || isnan(y) || isnan(z) ? UNKNOWN : ad_op_value(op, x, y, z);
}

static double value_in(const evaluation *e, ad_ref i, const ad_box *cell)
{
    const ad_instr *instr = &e->code[i];
    const double x = e->of[instr->args[0]].value, y = e->of[instr->args[1]].value;
    const ad_ref link = instr->args[AD_LINK];
    switch (instr->kind) {
    case AD_CONSTANT:
        return instr->constant;
    case AD_APPLY:
        return operation_value(instr->op, x, y, e->of[instr->args[2]].value);
    case AD_IF:
    case AD_LOOP:
        return both(is_reached(e, i), instr->kind == AD_IF ? x : UNKNOWN);
    case AD_CARRY:
        return e->code[link].kind == AD_IF ? x : UNKNOWN;
    case AD_RESULT:
        if (isnan(condition_of(e, link)))
            return UNKNOWN;
        return condition_of(e, link) != 0 ? e->of[next_value(e, link)].value : y;
    default: {
        const ad_body_port port = ad_body_port_of(e->a->body, instr);
        if (port.kind != AD_PORT_INDEX_AT_LEAST)
            return UNKNOWN;
        const ad_range range = cell->along[port.which];
        return (double)range.begin >= port.value ? 1
               : (double)range.end <= port.value ? 0
                                                 : UNKNOWN;
    }
    }
}

/* Notes that a value is also needed where this holds. */
static void demand(const evaluation *e, ad_ref value, double where)
{
    e->of[value].needed = either(e->of[value].needed, where);
}

/* The skip also tests whether the indices are in range. They are needed only where the item writes
 * the element. */
static void demand_for_store(const evaluation *e, ad_ref i)
{
    const ad_instr *store = &e->code[i];
    const ad_body_port port = ad_body_port_of(e->a->body, store);
    const double reached = is_reached(e, i);
    if (port.kind != AD_PORT_FAULT)
        demand(e, store->args[AD_VALUE],
               both(reached, opposite(e->of[store->args[AD_SKIP]].value)));
    if (!ad_body_port_is_access(port))
        return;
    const ad_element *element = &e->a->elements.items[port.which];
    const double writes = both(reached, e->of[element->written].value);
    demand(e, element->written, reached);
    demand(e, store->args[AD_ROW], writes);
    demand(e, element->inside, writes);
    e->wanted[port.which] = either(e->wanted[port.which], writes);
}

static double is_open(const evaluation *e, ad_gate gate)
{
    const in_cell *x = &e->of[gate.value];
    return gate.kind == AD_GATE_OPEN     ? 1
           : gate.kind == AD_GATE_IF     ? x->value
           : gate.kind == AD_GATE_UNLESS ? opposite(x->value)
                                         : x->precondition;
}

/* Given where instruction i is needed, notes where each of its operands is. What a loop carries and
 * what an array holds may be needed wherever they are reached. */
static void pass_need_on(const evaluation *e, ad_ref i)
{
    const ad_instr *instr = &e->code[i];
    double needed = e->of[i].needed;
    if (instr->kind == AD_STORE) {
        demand_for_store(e, i);
    } else if (instr->kind == AD_RESULT) {
        const ad_ref carry = instr->args[AD_LINK];
        if (e->code[carry].kind != AD_CARRY)
            return;
        demand(e, next_value(e, carry), both(needed, condition_of(e, carry)));
        demand(e, carry, both(needed, opposite(condition_of(e, carry))));
    } else if (instr->kind == AD_NEXT) {
        if (e->code[e->regions->owner[i]].kind == AD_LOOP)
            demand(e, instr->args[AD_VALUE], is_reached(e, i));
    } else if (instr->kind == AD_CARRY) {
        demand(e, instr->args[AD_VALUE], needed);
    } else {
        if (ad_instr_has(instr, AD_ORDERED | AD_HAS_EFFECT))
            needed = both(is_reached(e, i), ad_instr_has(instr, AD_WRITES_ARRAY) ? UNKNOWN : 1);
        for (int k = 0; k < AD_MAX_OPERANDS && needed != 0; k++)
            demand(e, instr->args[k],
                   both(needed, is_open(e, ad_operand_gate(e->code, e->depths, i, k))));
        const ad_body_port port = ad_body_port_of(e->a->body, instr);
        if (port.kind == AD_PORT_ELEMENT)
            e->wanted[port.which] = either(e->wanted[port.which], needed);
    }
}

static void evaluate(const evaluation *e, const ad_box *cell)
{
    for (ad_ref i = 1; i < e->length; i++) {
        const ad_ref *args = e->code[i].args;
        in_cell *own = &e->of[i];
        *own = (in_cell){.value = value_in(e, i, cell), .precondition = 1};
        if (!e->depths[i])
            own->precondition = own->value;
        else if (ad_applies(&e->code[i], AD_OP_AND))
            own->precondition = both(e->of[args[0]].precondition, e->of[args[1]].precondition);
    }
    memset(e->wanted, 0, e->a->elements.count * sizeof *e->wanted);
    for (ad_ref i = e->length; i-- > 1;)
        pass_need_on(e, i);
}

/* Returns the end of the cell that begins at `begin` in dimension d: the next bound that the code
 * tests. */
static int64_t cell_end(const ad_body *body, int d, int64_t begin)
{
    int64_t end = body->box.along[d].end;
    for (size_t k = 0; k < body->shared.count; k++) {
        const ad_body_port *port = &body->ports.items[body->shared.items[k]];
        if (port->kind == AD_PORT_INDEX_AT_LEAST && port->which == (uint32_t)d &&
            port->value > (double)begin)
            end = AD_MIN(end, (int64_t)port->value);
    }
    return end;
}

/* Chooses the dimensions to cut, within MAX_WORK for code of this length, and returns the first
 * cell. */
static ad_box first_cell(const ad_body *body, size_t length, bool *is_cut)
{
    ad_box cell = body->box;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        size_t cells = 0;
        for (int64_t i = cell.along[d].begin; i < cell.along[d].end; i = cell_end(body, d, i))
            cells++;
        is_cut[d] = cells > 1 && length * cells <= MAX_WORK;
        if (is_cut[d]) {
            length *= cells;
            cell.along[d].end = cell_end(body, d, cell.along[d].begin);
        }
    }
    return cell;
}

/* Moves to the next cell in row-major order. Returns false after the last. */
static bool next_cell(const ad_body *body, const bool *is_cut, ad_box *cell)
{
    for (int d = AD_MAX_RANK; d-- > 0;) {
        if (!is_cut[d])
            continue;
        const bool wraps = cell->along[d].end == body->box.along[d].end;
        const int64_t begin = wraps ? body->box.along[d].begin : cell->along[d].end;
        cell->along[d] = (ad_range){begin, cell_end(body, d, begin)};
        if (!wraps)
            return true;
    }
    return false;
}

/* Returns the box with the items of another, and its own turns. */
static ad_box with_items(ad_box box, const ad_box *items, int rank)
{
    memcpy(box.along, items->along, (size_t)rank * sizeof *box.along);
    return box;
}

/* Reports an index of the access that is out of range in the cell. */
static ad_status fail_range(const ad_analysis *a, const ad_access *access, const ad_box *cell)
{
    const ad_view *view = &a->views[access->slot];
    int v = 0;
    ad_range range = ad_affine_range(&access->index[0], cell);
    while (v + 1 < view->spec.rank && range.begin >= 0 && range.end <= view->spec.extents[v])
        range = ad_affine_range(&access->index[++v], cell);
    return ad_fail(AD_ERROR_ARGUMENT,
                   "index %" PRId64 " is out of range in dimension %d of a view, %s; shrink the "
                   "box, or protect the access with ad_select or ad_where_begin",
                   range.begin < 0 ? range.begin : range.end - 1, v, ad_view_to_text(view).text);
}

/* Evaluates all cells, narrows the domains, and finds the accesses that may be out of range. */
static ad_status visit_cells(const evaluation *e, bool *doubtful)
{
    const ad_analysis *a = e->a;
    const size_t count = a->elements.count;
    AD_SCOPED ad_box *hulls = ad_array_new(count, sizeof *hulls);
    AD_SCOPED bool *holds = ad_array_new(e->length, sizeof *holds); /* may be true in some cell */
    if (!hulls || !holds)
        return ad_fail_memory();
    ad_access *accesses = a->body->accesses.items;
    bool is_cut[AD_MAX_RANK];
    ad_box cell = first_cell(a->body, e->length, is_cut);
    do {
        evaluate(e, &cell);
        for (size_t i = 1; i < e->length; i++)
            holds[i] |= e->of[i].value != 0;
        for (size_t k = 0; k < count; k++) {
            const double faulty =
                both(e->wanted[k], opposite(e->of[a->elements.items[k].inside].value));
            if (faulty == 1 && !accesses[k].from_data)
                return fail_range(a, &accesses[k], &cell);
            doubtful[k] |= faulty != 0;
            if (e->wanted[k] != 0)
                hulls[k] = ad_box_hull(&hulls[k], &cell);
        }
    } while (next_cell(a->body, is_cut, &cell));

    /* Drop each skip that is false in all cells, as when both sides of a branch store. A store that
     * is always made may replace its view, which is cheaper. */
    ad_instr *code = a->builder->ir.code.items;
    for (ad_instr *store = code; store < code + e->length; store++)
        if (store->kind == AD_STORE && !holds[store->args[AD_SKIP]])
            store->args[AD_SKIP] = 0;
    for (size_t k = 0; k < count; k++) {
        const ad_box needed = with_items(accesses[k].domain, &hulls[k], a->body->rank);
        accesses[k].domain =
            ad_box_size(&hulls[k]) ? ad_box_intersection(&accesses[k].domain, &needed) : hulls[k];
    }
    return AD_OK;
}

ad_status ad_analysis_check_bounds(ad_analysis *a)
{
    const ad_ir *ir = &a->builder->ir;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED uint32_t *depths = ad_array_new(ir->code.count, sizeof *depths);
    AD_SCOPED in_cell *of = ad_array_new(ir->code.count, sizeof *of);
    AD_SCOPED double *wanted = ad_array_new(a->elements.count, sizeof *wanted);
    AD_SCOPED bool *doubtful = ad_array_new(a->elements.count, sizeof *doubtful);
    if (!depths || !of || !wanted || !doubtful)
        return ad_fail_memory();
    find_depths(a->body, ir, depths);
    const evaluation e = {.a = a,
                          .code = ir->code.items,
                          .length = (ad_ref)ir->code.count,
                          .regions = &regions,
                          .depths = depths,
                          .of = of,
                          .wanted = wanted};
    AD_TRY(visit_cells(&e, doubtful));
    for (size_t k = 0; k < a->elements.count; k++)
        if (doubtful[k])
            return ad_analysis_add_index_faults(a, depths, doubtful);
    return AD_OK;
}
