/* Labels, and statistics by region. */
#include "support/check.h"

/* Two inputs; in "outer" two operations and a guarded test; in "inner" one operation. */
static ad_real record_regions(ad_real *x)
{
    OK(ad_inputs(x, DOUBLES(1, 2), 2));
    ad_region_begin("outer");
    ad_real y = ad_sin(x[0]);
    ad_region_begin("inner");
    y = ad_fma(y, x[1], x[0]);
    ad_region_end();
    cr_assert(ad_is_lt(x[0], x[1]));
    ad_region_end();
    char equal[] = "outer";
    ad_region_begin(equal);
    y = ad_exp(y);
    ad_region_end();
    return y;
}

TEST(stats, a_node_counts_in_its_innermost_region)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    record_regions(x);
    OK(ad_tape_end(tape));
    const ad_stats all = tape_stats(tape, NULL), none = tape_stats(tape, "");
    const ad_stats outer = tape_stats(tape, "outer"), inner = tape_stats(tape, "inner");
    cr_expect(all.nodes == 7 && all.inputs == 2 && all.guards == 1);
    cr_expect(none.nodes == 2 && none.inputs == 2 && none.guards == 0);
    cr_expect(outer.nodes == 4 && outer.inputs == 0 && outer.guards == 1);
    cr_expect_eq(inner.nodes, 1);
    cr_expect_eq(none.bytes, 66);
    cr_expect_eq(none.bytes + outer.bytes + inner.bytes, all.bytes);
    cr_expect_geq(all.bytes_held, all.bytes);
}

TEST(stats, labels_are_listed_once_and_last_until_the_next_begin)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    record_regions(x);
    cr_expect_str_eq(ad_tape_label(tape, 0), "");
    cr_expect_str_eq(ad_tape_label(tape, 1), "outer");
    cr_expect_str_eq(ad_tape_label(tape, 2), "inner");
    cr_expect_null(ad_tape_label(tape, 3));
    OK(ad_tape_begin(tape));
    cr_expect_null(ad_tape_label(tape, 1));
    ad_region_begin(AD_HERE);
    CONTAINS(ad_tape_label(tape, 1), "stats.c:");
}

TEST(stats, a_wide_node_counts_once_but_takes_more_bytes)
{
    ad_tape *tape = begun_tape();
    ad_real x[100];
    OK(ad_inputs(x, filled(100, 1), 100));
    ad_region_begin("sum");
    ad_sum(x, 100);
    cr_expect_eq(tape_stats(tape, "sum").nodes, 1);
    cr_expect_geq(tape_stats(tape, "sum").bytes, 1200);
}

TEST(stats, a_program_keeps_the_regions_of_its_tape)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    const ad_real y = record_regions(x);
    ad_region_begin("unused");
    ad_cos(y);
    ad_region_end();
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}));
    OK(ad_tape_begin(tape));
    cr_expect_str_eq(ad_program_label(program, 0), "");
    cr_expect_str_eq(ad_program_label(program, 2), "inner");
    cr_expect_null(ad_program_label(program, 4));
    const ad_stats all = program_stats(program, NULL), outer = program_stats(program, "outer");
    cr_expect(all.inputs == 2 && all.guards == 1 && outer.guards == 1);
    cr_expect_eq(program_stats(program, "inner").nodes, 1);
    cr_expect_eq(program_stats(program, "unused").nodes, 0);
    cr_expect_eq(program_stats(program, "").nodes + outer.nodes + 1, all.nodes);
    cr_expect(all.bytes > outer.bytes && all.bytes_held >= all.bytes);
}

TEST(stats, bad_arguments_are_errors)
{
    ad_stats stats;
    ad_tape *tape = new_tape();
    FAILS(ad_tape_stats(NULL, NULL, &stats), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_program_stats(NULL, NULL, &stats), AD_ERROR_ARGUMENT, "NULL");
    cr_expect_null(ad_program_label(NULL, 0));
    FAILS(ad_tape_stats(tape, NULL, &stats), AD_ERROR_STATE, "no recording");
    OK(ad_tape_begin(tape));
    FAILS(ad_tape_stats(tape, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_tape_stats(tape, "misspelt", &stats), AD_ERROR_ARGUMENT, "misspelt");
    ad_region_end();
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "no region is open");
}
