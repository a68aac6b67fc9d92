/* Decides whether an addition can be interchanged (interchange.h), and chooses the pivots.
 *
 * The indices and bounds are read from the code, and not from the access, since the adjoint pass
 * may have changed the loops that analysis saw. */
#include "ir/integers.h"
#include "ir/liveness.h"
#include "kernel/schedule/interchange.h"

enum {
    /* An index is a short expression, and this bounds the time to find that a value is none. */
    MOST_DEPTH = 12,
    /* The new loops may visit this many points for each that adds, as in a triangle. */
    MOST_WASTE = 4
};

static ad_affine combined(ad_affine x, int64_t factor, const ad_affine *y)
{
    x.constant += factor * y->constant;
    for (int d = 0; d < AD_MAX_RANK; d++)
        x.coefficients[d] += factor * y->coefficients[d];
    return x;
}

static bool is_constant(const ad_affine *x)
{
    return ad_affine_dimension(x) == AD_NO_DIMENSION;
}

/* Reads an integer of the code as an affine function of the point, if it is one. */
static bool read_affine(const ad_body *body, const ad_interchange *x, ad_ref value, int depth,
                        ad_affine *y)
{
    const ad_instr *instr = &body->function.code.items[value];
    const ad_body_port port = ad_body_port_of(body, instr);
    *y = (ad_affine){0};
    if (ad_is_constant(instr) || port.kind == AD_PORT_LITERAL) {
        y->constant = ad_is_constant(instr) ? instr->integer : (int64_t)port.value;
        return true;
    }
    if (port.kind == AD_PORT_INDEX) {
        y->coefficients[port.which] = 1;
        return true;
    }
    for (int d = body->rank; d < x->dimensions; d++)
        if (x->loops[d] == value) {
            *y = x->counters[d];
            return true;
        }
    const ad_integer_op op = instr->kind == AD_INTEGER ? ad_integer_op_of(instr) : AD_INT_COUNT;
    ad_affine a, b;
    if ((op != AD_INT_ADD && op != AD_INT_SUB && op != AD_INT_MUL) || !depth ||
        !read_affine(body, x, instr->args[0], depth - 1, &a) ||
        !read_affine(body, x, instr->args[1], depth - 1, &b))
        return false;
    if (op != AD_INT_MUL)
        *y = combined(a, op == AD_INT_ADD ? 1 : -1, &b);
    else
        *y = is_constant(&a) ? combined(*y, a.constant, &b) : combined(*y, b.constant, &a);
    return op != AD_INT_MUL || is_constant(&a) || is_constant(&b);
}

/* Reads the indices from a row (kernel/body.h). Those that it lacks are 0. */
static bool read_row(const ad_body *body, const ad_interchange *x, ad_ref row, ad_affine *index)
{
    const ad_instr *code = body->function.code.items, *instr = &code[row];
    if (ad_applies_integer(instr, AD_INT_ADD))
        return read_row(body, x, instr->args[0], index) && read_row(body, x, instr->args[1], index);
    if (ad_body_port_of(body, instr).kind == AD_PORT_STRIDE) {
        index[ad_body_port_of(body, instr).which] = (ad_affine){.constant = 1};
        return true;
    }
    for (int k = 0; k < 2 && ad_applies_integer(instr, AD_INT_MUL); k++) {
        const ad_body_port stride = ad_body_port_of(body, &code[instr->args[k]]);
        if (stride.kind == AD_PORT_STRIDE)
            return read_affine(body, x, instr->args[1 - k], MOST_DEPTH, &index[stride.which]);
    }
    return row == AD_REF_ZERO;
}

/* Adds a dimension for each loop around the instruction, if their bounds are affine. */
static bool add_loops(const ad_body *body, const ad_regions *regions, ad_ref inside,
                      ad_interchange *x)
{
    const ad_ref opener = regions->owner[inside];
    const ad_instr *code = body->function.code.items, *loop = &code[opener];
    if (opener == AD_REF_NONE)
        return true;
    if (!add_loops(body, regions, opener, x))
        return false;
    if (loop->kind != AD_LOOP)
        return true;
    ad_affine lower, upper;
    if (x->dimensions == AD_MAX_RANK || code[regions->end[opener]].args[AD_VALUE] ||
        !read_affine(body, x, loop->args[AD_LOWER_BOUND], MOST_DEPTH, &lower) ||
        !read_affine(body, x, loop->args[AD_UPPER_BOUND], MOST_DEPTH, &upper))
        return false;
    const int d = x->dimensions++;
    const ad_affine turns = combined(upper, -1, &lower);
    x->loops[d] = opener;
    x->is_full[d] = is_constant(&turns);
    x->counters[d] = x->is_full[d] ? lower : (ad_affine){0};
    x->counters[d].coefficients[d] = 1;
    x->points.along[d] = x->is_full[d] ? (ad_range){0, turns.constant}
                                       : (ad_range){ad_affine_range(&lower, &x->points).begin,
                                                    ad_affine_range(&upper, &x->points).end - 1};
    return x->points.along[d].begin < x->points.along[d].end;
}

static int64_t length_of(ad_range range)
{
    return range.end - range.begin;
}

/* Chooses the pivot of index v, and writes the new items' range and index for it. `seen` has a bit
 * for each dimension that an earlier index uses. */
static bool choose_pivot(ad_interchange *x, int v, int64_t extent, unsigned *seen)
{
    ad_affine *index = &x->access.index[v];
    int pivot = ad_affine_dimension(index);
    const bool slides = pivot == AD_MANY_DIMENSIONS;
    for (int d = 0; d < x->dimensions; d++) {
        if (!index->coefficients[d])
            continue;
        if (*seen >> d & 1)
            return false;
        *seen |= 1U << d;
        if (slides && llabs(index->coefficients[d]) == 1 &&
            (pivot < 0 || length_of(x->points.along[d]) > length_of(x->points.along[pivot])))
            pivot = d;
    }
    if (pivot < 0)
        return !slides && index->constant >= 0 && index->constant < extent;
    ad_range *range = &x->access.domain.along[pivot];
    *range = slides ? ad_affine_range(index, &x->points) : x->points.along[pivot];
    x->is_pivot[pivot] = true;
    x->slides[pivot] = slides;
    if (slides) {
        x->sliding[pivot] = *index;
        *index = (ad_affine){0};
        index->coefficients[pivot] = 1;
    }
    /* Only elements that exist are items. */
    const ad_affine room = combined((ad_affine){.constant = extent - 1}, -1, index);
    const ad_range sides[] = {ad_affine_where_not_negative(index),
                              ad_affine_where_not_negative(&room)};
    for (int side = 0; side < 2; side++)
        *range = (ad_range){AD_MAX(range->begin, sides[side].begin),
                            AD_MIN(range->end, sides[side].end)};
    return range->begin < range->end;
}

static bool is_cheap(const ad_body *body, const ad_interchange *x, double turns)
{
    double visits = 1;
    for (int d = 0; d < x->dimensions; d++) {
        const int64_t length =
            length_of((x->is_pivot[d] ? &x->access.domain : &x->points)->along[d]);
        if (!x->is_pivot[d] && length > INT32_MAX)
            return false;
        visits *= (double)length;
    }
    return visits <= MOST_WASTE * turns * (double)ad_box_size(&body->box);
}

/* Whether an instruction that the term needs can be computed for one point alone. That rules out
 * what earlier turns have left, and a loop that many points would each have to run again. */
static bool is_of_one_point(const ad_body *body, const ad_regions *regions, const ad_interchange *x,
                            ad_ref i)
{
    const ad_instr *code = body->function.code.items, *instr = &code[i];
    const ad_ref innermost = x->loops[x->dimensions - 1];
    if (instr->kind == AD_CARRY) {
        const ad_ref opener = instr->args[AD_LINK];
        return code[opener].kind == AD_IF || opener > innermost;
    }
    if (instr->kind == AD_LOOP)
        return i > innermost || regions->end[i] > x->store;
    if (instr->kind == AD_GET || ad_instr_has(instr, AD_WRITES_ARRAY))
        return code[instr->args[AD_THE_ARRAY]].kind != AD_ARRAY ||
               instr->args[AD_THE_ARRAY] > innermost;
    const ad_access *access = ad_body_access_of(body, instr);
    return !access || ad_access_has_row(access);
}

ad_status ad_interchange_plan(const ad_body *body, const ad_regions *regions, ad_ref store,
                              const ad_view *view, ad_interchange *x, bool *possible)
{
    const ad_instr *code = body->function.code.items;
    const ad_access *access = ad_body_access_of(body, &code[store]);
    *x = (ad_interchange){.store = store,
                          .dimensions = body->rank,
                          .points = body->box,
                          .access = {.slot = access->slot, .certain = true}};
    for (int d = 0; d < AD_MAX_RANK; d++)
        x->access.domain.along[d] = (ad_range){0, 1};
    *possible = !access->from_data && add_loops(body, regions, store, x) &&
                x->dimensions > body->rank &&
                read_row(body, x, code[store].args[AD_ROW], x->access.index);
    unsigned seen = 0;
    for (int v = 0; *possible && v < view->spec.rank; v++)
        *possible = choose_pivot(x, v, view->spec.extents[v], &seen);
    /* The new bodies run first, so they could not rely on the checks of this one. */
    *possible = *possible && is_cheap(body, x, access->turns) && !ad_body_has(body, AD_CHECK);
    if (!*possible)
        return AD_OK;
    AD_SCOPED bool *needed = ad_array_new(body->function.code.count, sizeof *needed);
    if (!needed)
        return ad_fail_memory();
    needed[store] = true;
    AD_TRY(ad_ir_mark_needed(&body->function, needed));
    ad_ref outermost = store;
    while (regions->owner[outermost] != AD_REF_NONE)
        outermost = regions->owner[outermost];
    for (ad_ref i = outermost; *possible && i < regions->end[outermost]; i++)
        *possible = !needed[i] || is_of_one_point(body, regions, x, i);
    return AD_OK;
}
