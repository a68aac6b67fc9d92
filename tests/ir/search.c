/* The search among knots, against a plain loop. */
#include "ir/search.h"

#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/ranges.h"

#include <fenv.h>

enum {
    MOST_KNOTS = 300
};

/* Writes a function of x and the knots that gives the interval. */
static void write_search(const double *knots, uint32_t size, bool are_constant, ad_ir *ir)
{
    ad_ref x[1 + MOST_KNOTS];
    AD_SCOPED_BUILDER builder = begin_function(x, 1 + size);
    for (uint32_t k = 0; are_constant && k < size; k++)
        x[1 + k] = ad_emit_constant(&builder, knots[k]);
    const ad_ref k = ad_emit_search(&builder, ad_emit_table(&builder, x + 1, size), x[0]);
    const ad_range_of_value range = ad_ir_range(&builder.ir, k);
    cr_assert(range.least >= 0 && range.most <= size - 2, "%u knots", size);
    store_result(&builder, 0, ad_emit_to_real(&builder, k));
    OK(ad_builder_finish(&builder, "test", ir));
}

static double found_interval(const ad_ir *ir, const double *knots, uint32_t size, double x)
{
    double row[1 + MOST_KNOTS] = {x}, interval = -1;
    memcpy(row + 1, knots, size * sizeof *knots);
    evaluate_item(ir, (double *[]){row, &interval});
    return interval;
}

static void check_at(const ad_ir *ir, const double *knots, uint32_t size, double x)
{
    uint32_t expected = 0;
    while (expected + 2 < size && knots[expected + 1] <= x)
        expected++;
    const int directions[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST};
    for (size_t d = 0; d < COUNT(directions); d++) {
        fesetround(directions[d]);
        const double found = found_interval(ir, knots, size, x);
        fesetround(FE_TONEAREST);
        cr_assert(found == expected, "%u knots, at %a: %g for %u", size, x, found, expected);
    }
}

/* Checks both forms on, beside and between all knots. Returns the constant form's length. */
static size_t check_everywhere(const double *knots, uint32_t size)
{
    size_t length = 0;
    for (int are_constant = 0; are_constant < 2; are_constant++) {
        AD_SCOPED_IR ir = {0};
        write_search(knots, size, are_constant, &ir);
        const double far[] = {NAN, INFINITY, -INFINITY, 1e308, -1e308, 0, -0.0};
        for (size_t k = 0; k < COUNT(far); k++)
            check_at(&ir, knots, size, far[k]);
        for (uint32_t k = 0; k < size; k++) {
            check_at(&ir, knots, size, knots[k]);
            check_at(&ir, knots, size, nextafter(knots[k], -INFINITY));
            check_at(&ir, knots, size, nextafter(knots[k], INFINITY));
            for (int part = 1; k > 0 && part < 7; part++)
                check_at(&ir, knots, size, knots[k - 1] + (knots[k] - knots[k - 1]) * part / 7);
        }
        length = ir.code.count;
    }
    return length;
}

TEST(ir_search, evenly_spaced_constants_take_code_of_one_length)
{
    const uint32_t sizes[] = {2, 3, 4, 5, 6, 7, 30, 101, MOST_KNOTS};
    double knots[MOST_KNOTS];
    for (size_t s = 0; s < COUNT(sizes); s++) {
        for (uint32_t k = 0; k < sizes[s]; k++)
            knots[k] = 1.5 * (2.0 * k / (sizes[s] - 1) - 1);
        cr_assert_leq(check_everywhere(knots, sizes[s]), 21);
    }
}

TEST(ir_search, uneven_constants_are_found_through_cells)
{
    double knots[100];
    for (uint32_t k = 0; k < COUNT(knots); k++)
        knots[k] = k + 0.4 * sin(k);
    cr_assert_leq(check_everywhere(knots, COUNT(knots)), 25);
    for (uint32_t k = 0; k < COUNT(knots); k++)
        knots[k] = exp(0.03 * k);
    cr_assert_leq(check_everywhere(knots, COUNT(knots)), 25);
}

TEST(ir_search, knots_that_no_grid_can_tell_apart_are_bisected)
{
    double knots[5][40];
    for (int k = 0; k < 40; k++) {
        knots[0][k] = ldexp(1, k);
        knots[1][k] = 1e15 + k;
        knots[2][k] = k * 0x1p-1070;
        knots[3][k] = (k - 20) * 8e306;
        knots[4][k] = floor(k / 3.0);
    }
    for (size_t row = 0; row < COUNT(knots); row++)
        check_everywhere(knots[row], 40);
}

TEST(ir_search, knots_out_of_order_give_the_interval_of_the_bisection)
{
    const double knots[] = {0, 5, 1, NAN, 2, 9, 3, 4, 8};
    for (int are_constant = 0; are_constant < 2; are_constant++) {
        AD_SCOPED_IR ir = {0};
        write_search(knots, COUNT(knots), are_constant, &ir);
        SAME(found_interval(&ir, knots, COUNT(knots), 1.5), 2);
        SAME(found_interval(&ir, knots, COUNT(knots), 2.5), 4);
        SAME(found_interval(&ir, knots, COUNT(knots), 100), 7);
    }
}
