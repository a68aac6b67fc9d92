/* Finds the interval of x among knots, in one of three ways that give the same integer.
 *
 * Constant knots that are about evenly spaced need no search. Rounding finds a knot next to x, and
 * one comparison tells on which side of it x lies. For the knots 0, 0.1 ... 1:
 *
 *     v2 = mul x, 10
 *     v3 = add v2, 0.5
 *     v4 = fmax v3, 1                  a NaN becomes 1 too
 *     v5 = fmin v4, 9
 *     v6 = floor v5
 *     v7 = to_integer v6               the nearest knot, other than the first and the last
 *     v8 = get knots, v7
 *     v9 = le v8, x
 *     v10 = iselect v9, 0, -1
 *     v11 = iadd v7, v10
 *
 * Uneven constant knots are covered with even cells, so small that no two knots come near one cell.
 * A table then names the knot that each cell must compare with. All other knots are bisected. */
#include "ir/search.h"

#include "ir/integers.h"
#include "ir/regions.h"

#include <math.h>

enum {
    /* Bisection loads no more knots than the other ways do, up to these many intervals. Its first
     * knot is a constant. */
    FEW_FOR_ROUNDING = 4,
    FEW_FOR_CELLS = 8,
    /* The table of cells takes at most 8 KiB or this many cells a knot, so that it stays cached. */
    MOST_CELLS = 1024,
    MOST_CELLS_PER_KNOT = 4
};

/* Code may run in another rounding direction than its compiler did. So a knot counts as possibly on
 * either side of a cell's border if it lies within this fraction of a cell from there. */
#define MARGIN 0x1p-6
/* The errors of x * scale + offset are far below that margin while its terms are below this. */
#define LARGEST_TERM 0x1p40

ad_ref ad_emit_table(ad_builder *builder, const ad_ref *entries, uint32_t size)
{
    uint32_t constants = 0;
    while (constants < size && ad_builder_at(builder, entries[constants])->kind == AD_CONSTANT)
        constants++;
    if (constants < size) {
        const ad_ref array = ad_emit_array(builder, size, AD_REF_UNUSED, false);
        for (uint32_t k = 0; k < size; k++)
            ad_emit_write(builder, AD_SET, array, ad_emit_integer_constant(builder, k), entries[k]);
        return array;
    }
    AD_SCOPED double *numbers = ad_array_new(size, sizeof *numbers);
    if (!numbers) {
        ad_builder_fail(builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    for (uint32_t k = 0; k < size; k++)
        numbers[k] = ad_builder_at(builder, entries[k])->constant;
    return ad_emit_constants(builder, numbers, size);
}

/* Gives k + `yes` if knots[probe] <= x, and otherwise k + `no`. Adding a choice of constants lets
 * ranges.h bound the result, which it could not do for a long chain of choices between sums. */
static ad_ref step(ad_builder *builder, ad_ref knots, ad_ref probe, ad_ref x, ad_ref k, int64_t yes,
                   int64_t no)
{
    const ad_ref reached = ad_emit_binary(builder, AD_OP_LE, ad_emit_get(builder, knots, probe), x);
    const ad_ref forward = ad_emit_integer_constant(builder, yes);
    const ad_ref back = ad_emit_integer_constant(builder, no);
    return ad_emit_integer(builder, AD_INT_ADD, k,
                           ad_emit_integer_op(builder, AD_INT_SELECT, reached, forward, back));
}

static ad_ref bisect(ad_builder *builder, ad_ref knots, uint32_t intervals, ad_ref x)
{
    ad_ref k = AD_REF_ZERO;
    for (uint32_t n = intervals; n > 1; n -= n / 2) {
        const ad_ref half = ad_emit_integer_constant(builder, n / 2);
        k = step(builder, knots, ad_emit_integer(builder, AD_INT_ADD, k, half), x, k, n / 2, 0);
    }
    return k;
}

/* Even cells: x lies in the one whose number is the whole part of x * scale + offset. */
typedef struct grid {
    double scale, offset;
    uint32_t first, last; /* any x beyond these cells counts as in them, and a NaN in the first */
} grid;

static double position(grid cells, double x)
{
    return x * cells.scale + cells.offset;
}

/* Gives the grid whose first and last cells have the two numbers at their centres. */
static grid grid_between(double low, double high, uint32_t first, uint32_t last)
{
    const double scale = (last - first) / (high - low);
    return (grid){
        .scale = scale, .offset = first + 0.5 - low * scale, .first = first, .last = last};
}

/* Whether positions can be trusted to within the margin. Subnormal numbers may be flushed to 0. */
static bool is_accurate(grid cells)
{
    return cells.scale > 0x1p-900 && cells.scale < 0x1p900 && fabs(cells.offset) < LARGEST_TERM;
}

static ad_ref emit_cell(ad_builder *builder, grid cells, ad_ref x)
{
    ad_ref u = ad_emit_binary(builder, AD_OP_MUL, x, ad_emit_constant(builder, cells.scale));
    u = ad_emit_binary(builder, AD_OP_ADD, u, ad_emit_constant(builder, cells.offset));
    u = ad_emit_binary(builder, AD_OP_FMAX, u, ad_emit_constant(builder, cells.first));
    u = ad_emit_binary(builder, AD_OP_FMIN, u, ad_emit_constant(builder, cells.last));
    /* Unlike the conversion, the rounding can carry the mark AD_CONTINUOUS. */
    return ad_emit_to_integer(builder, ad_emit_unary(builder, AD_OP_FLOOR, u));
}

/* Whether each knot k of the grid's range lies well inside cell k. */
static bool has_a_knot_per_cell(grid cells, const double *knots)
{
    for (uint32_t k = cells.first; k <= cells.last; k++)
        if (!(fabs(position(cells, knots[k]) - (k + 0.5)) < 0.5 - MARGIN))
            return false;
    return is_accurate(cells);
}

/* Gives the knot, of those from 1 to `last`, such that x lies in an interval next to it. Returns
 * AD_REF_NONE if that would take too many cells. */
static ad_ref look_up_knot(ad_builder *builder, const double *knots, uint32_t last, ad_ref x)
{
    double gap = INFINITY;
    for (uint32_t k = 1; k < last; k++)
        gap = fmin(gap, knots[k + 1] - knots[k]);
    /* Knots are then more than a cell and two margins apart. */
    const double count = ceil((knots[last] - knots[1]) / gap * (1 + 4 * MARGIN)) + 1;
    if (!(count <= fmax(MOST_CELLS, (double)MOST_CELLS_PER_KNOT * last)))
        return AD_REF_NONE;
    const grid cells = grid_between(knots[1], knots[last], 0, (uint32_t)count - 1);
    AD_SCOPED double *nearby = ad_array_new(cells.last + 1, sizeof *nearby);
    if (!nearby || !is_accurate(cells))
        return AD_REF_NONE;
    /* Each cell gets the first knot that is not surely before it. The next is surely after it. */
    for (uint32_t cell = 0, k = 1; cell <= cells.last; cell++) {
        while (k < last && position(cells, knots[k]) < cell - MARGIN)
            k++;
        nearby[cell] = k;
    }
    const ad_ref table = ad_emit_constants(builder, nearby, cells.last + 1);
    return ad_emit_to_integer(builder, ad_emit_get(builder, table, emit_cell(builder, cells, x)));
}

/* The same for any array. Returns AD_REF_NONE where it is better bisected. */
static ad_ref guess_knot(ad_builder *builder, ad_instr array, ad_ref x)
{
    const uint32_t intervals = array.size - 1, last = intervals - 1;
    if (array.kind != AD_CONSTANTS || intervals <= FEW_FOR_ROUNDING)
        return AD_REF_NONE;
    const double *knots = builder->ir.constants.items + array.column;
    if (!ad_knots_are_valid(knots + 1, last))
        return AD_REF_NONE;
    const grid cells = grid_between(knots[1], knots[last], 1, last);
    if (has_a_knot_per_cell(cells, knots))
        return emit_cell(builder, cells, x);
    return intervals > FEW_FOR_CELLS ? look_up_knot(builder, knots, last, x) : AD_REF_NONE;
}

ad_ref ad_emit_search(ad_builder *builder, ad_ref knots, ad_ref x)
{
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    const ad_instr array = *ad_builder_at(builder, knots);
    if (array.size <= 2)
        return AD_REF_ZERO;
    const ad_ref guess = guess_knot(builder, array, x);
    return guess != AD_REF_NONE ? step(builder, knots, guess, x, guess, 0, -1)
                                : bisect(builder, knots, array.size - 1, x);
}
