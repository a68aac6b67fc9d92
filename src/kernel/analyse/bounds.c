/* Bounds-check elimination for a parallel loop's body (kernel/body.h). An index out of range is an
 * error only if the item needs the element, and a load on the unused side of a select is not
 * needed:
 *
 *     for i in [0, 100):    y[i] = select(i > 0, x[i - 1], 0)
 *
 * First, a backward pass writes for each value the condition under which it is needed; for x[i - 1]
 * that is i >= 1. Then the tests of indices cut the box into *cells*, here [0, 1) and [1, 100), in
 * each of which they are constant. The code is evaluated once for each cell, with everything else
 * unknown. For each access, "needed and out of range" is then one of:
 *
 *     false in every cell    no check is left, as here
 *     true in some cell      the loop is refused before it runs
 *     otherwise unknown      the code checks it at run time, as a fault
 */
#include "kernel/analyse/analysis.h"

#include <inttypes.h>
#include <math.h>

#define UNKNOWN NAN /* the value of what is not constant within a cell */

enum {
    /* Bounds cells times instructions, and so the time of this pass. Past it, a dimension is left
     * uncut, and its checks are made at run time. */
    MAX_WORK = 1 << 24
};

/* Notes that a value is also needed where this condition holds. */
static void demand(ad_analysis *a, ad_ref *needs, ad_ref value, ad_ref where)
{
    needs[value] = value ? AD_EMIT_OP(a, OR, needs[value], where) : 0;
}

/* How a value depends on memory. This tells which side of an `and` protects the other. */
typedef struct origin {
    uint32_t depth;      /* the longest chain of loads behind the value */
    ad_ref precondition; /* needs no load, and holds wherever the value is not 0 */
} origin;

static origin origin_of(ad_analysis *a, ad_ref i, const origin *origins)
{
    const ad_instr instr = *ad_builder_at(a->builder, i);
    uint32_t depth = 0;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        depth = AD_MAX(depth, origins[instr.args[k]].depth);
    depth += ad_body_port_of(a->body, &instr).kind == AD_PORT_ELEMENT;
    if (!depth || !ad_applies(&instr, AD_OP_AND))
        return (origin){.depth = depth, .precondition = depth ? a->one : i};
    return (origin){.depth = depth,
                    .precondition = AD_EMIT_OP(a, AND, origins[instr.args[0]].precondition,
                                               origins[instr.args[1]].precondition)};
}

/* Returns which operand of an `and` or `or` is needed only if the other does not decide the result,
 * as with short-circuit evaluation in `i > 0 && x[i - 1] > 0`. The builder may have swapped the
 * operands, so this is the side with more loads behind it. Between equals, a chain of such
 * conditions protects its newest link. */
static int protected_side(const ad_analysis *a, const ad_instr *instr, const origin *origins)
{
    const ad_ref *sides = instr->args;
    if (origins[sides[0]].depth != origins[sides[1]].depth)
        return origins[sides[0]].depth < origins[sides[1]].depth;
    return ad_applies(ad_builder_at(a->builder, sides[0]), instr->op) ||
           !ad_applies(ad_builder_at(a->builder, sides[1]), instr->op);
}

/* Given where instruction i is needed, notes where each of its operands is. */
static void pass_need_on(ad_analysis *a, ad_ref i, ad_ref *needs, const origin *origins)
{
    const ad_instr instr = *ad_builder_at(a->builder, i);
    ad_ref wheres[3] = {needs[i], needs[i], needs[i]};
    if (instr.kind == AD_STORE) {
        wheres[AD_VALUE] = wheres[AD_ROW] = AD_EMIT_OP(a, NOT, instr.args[AD_SKIP]);
        wheres[AD_SKIP] = a->one;
        const ad_body_port port = ad_body_port_of(a->body, &instr);
        if (ad_body_port_is_access(port)) {
            /* The skip also tests whether the indices are in range. They are needed only where the
             * item writes the element. */
            const ad_element *element = &a->elements.items[port.which];
            demand(a, needs, element->written, a->one);
            wheres[AD_ROW] = element->written;
            wheres[AD_SKIP] = 0;
        }
    } else if (needs[i] && ad_applies(&instr, AD_OP_SELECT)) {
        wheres[1] = AD_EMIT_OP(a, AND, needs[i], instr.args[0]);
        wheres[2] = AD_EMIT_OP(a, AND, needs[i], AD_EMIT_OP(a, NOT, instr.args[0]));
    } else if (needs[i] && (ad_applies(&instr, AD_OP_AND) || ad_applies(&instr, AD_OP_OR))) {
        const int deeper = protected_side(a, &instr, origins);
        const ad_ref other = instr.args[1 - deeper];
        wheres[deeper] =
            AD_EMIT_OP(a, AND, needs[i], instr.op == AD_OP_AND ? other : AD_EMIT_OP(a, NOT, other));
        if (instr.op == AD_OP_AND && origins[other].depth)
            wheres[1 - deeper] =
                AD_EMIT_OP(a, AND, needs[i], origins[instr.args[deeper]].precondition);
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        demand(a, needs, instr.args[k], wheres[k]);
}

/* Writes two conditions for each access: that the item needs it, and that it does so out of
 * range. */
static ad_status write_needs(ad_analysis *a, ad_ref *wanted, ad_ref *faulty)
{
    const ad_ref length = (ad_ref)a->builder->ir.code.count;
    AD_SCOPED ad_ref *needs = ad_array_new(length, sizeof *needs);
    AD_SCOPED origin *origins = ad_array_new(length, sizeof *origins);
    if (!needs || !origins)
        return ad_fail_memory();
    for (ad_ref i = 1; i < length; i++)
        origins[i] = origin_of(a, i, origins);
    for (ad_ref i = length; i-- > 1;)
        pass_need_on(a, i, needs, origins);
    for (size_t e = 0; e < a->elements.count; e++) {
        const ad_element *element = &a->elements.items[e];
        wanted[e] = AD_EMIT_OP(a, OR, needs[element->loaded], element->written);
        faulty[e] = AD_EMIT_OP(a, AND, wanted[e], AD_EMIT_OP(a, NOT, element->inside));
    }
    return a->builder->status;
}

/* Returns the value that the instruction has for all items of the cell, or UNKNOWN. */
static double evaluate(const ad_body *body, const ad_instr *instr, const double *values,
                       const ad_box *cell)
{
    const ad_body_port port = ad_body_port_of(body, instr);
    if (port.kind == AD_PORT_INDEX_AT_LEAST) {
        const ad_range range = cell->along[port.which];
        return (double)range.begin >= port.value ? 1
               : (double)range.end <= port.value ? 0
                                                 : UNKNOWN;
    }
    if (instr->kind != AD_APPLY)
        return instr->kind == AD_CONSTANT ? instr->constant : UNKNOWN;
    const double x = values[instr->args[0]], y = values[instr->args[1]], z = values[instr->args[2]];
    if (instr->op == AD_OP_AND && (x == 0 || y == 0))
        return 0;
    if (instr->op == AD_OP_OR && (fabs(x) > 0 || fabs(y) > 0))
        return 1;
    if (instr->op == AD_OP_SELECT && !isnan(x))
        return x != 0 ? y : z;
    return isnan(x) || isnan(y) || isnan(z) ? UNKNOWN : ad_op_value(instr->op, x, y, z);
}

/* Returns the end of the cell that begins at `begin` in dimension d: the next bound that the code
 * tests. */
static int64_t cell_end(const ad_body *body, int d, int64_t begin)
{
    int64_t end = body->box.along[d].end;
    for (size_t p = 0; p < body->ports.count; p++) {
        const ad_body_port *port = &body->ports.items[p];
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

ad_status ad_analysis_check_bounds(ad_analysis *a)
{
    const size_t count = a->elements.count;
    AD_SCOPED ad_ref *wanted = ad_array_new(2 * count, sizeof *wanted);
    AD_SCOPED ad_box *hulls = ad_array_new(count, sizeof *hulls);
    AD_SCOPED bool *doubtful = ad_array_new(count, sizeof *doubtful);
    if (!wanted || !hulls || !doubtful)
        return ad_fail_memory();
    ad_ref *faulty = wanted + count;
    AD_TRY(write_needs(a, wanted, faulty));
    const size_t length = a->builder->ir.code.count;
    AD_SCOPED double *values = ad_array_new(length, sizeof *values);
    AD_SCOPED bool *holds = ad_array_new(length, sizeof *holds); /* may be true in some cell */
    if (!values || !holds)
        return ad_fail_memory();

    ad_access *accesses = a->body->accesses.items;
    bool is_cut[AD_MAX_RANK];
    ad_box cell = first_cell(a->body, length, is_cut);
    do {
        for (size_t i = 1; i < length; i++) {
            values[i] = evaluate(a->body, &a->builder->ir.code.items[i], values, &cell);
            holds[i] |= values[i] != 0;
        }
        for (size_t e = 0; e < count; e++) {
            if (values[faulty[e]] == 1)
                return fail_range(a, &accesses[e], &cell);
            doubtful[e] |= values[faulty[e]] != 0;
            if (values[wanted[e]] != 0)
                hulls[e] = ad_box_hull(&hulls[e], &cell);
        }
    } while (next_cell(a->body, is_cut, &cell));

    /* Drop each skip that is false in all cells, as when both sides of a branch store. A store that
     * is always made may replace its view, which is cheaper. */
    for (ad_instr *store = a->builder->ir.code.items; store < a->builder->ir.code.items + length;
         store++)
        if (store->kind == AD_STORE && !holds[store->args[AD_SKIP]])
            store->args[AD_SKIP] = 0;

    ad_ref fault = 0;
    for (size_t e = 0; e < count; e++) {
        accesses[e].domain = ad_box_intersection(&accesses[e].domain, &hulls[e]);
        fault = AD_EMIT_OP(a, OR, fault, doubtful[e] ? faulty[e] : 0);
    }
    ad_analysis_add_fault(a, AD_FAULT_INDEX, fault);
    return a->builder->status;
}
