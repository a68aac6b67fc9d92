/* Listings and Graphviz output. */
#include "tape/rules/specs.h"

TEST(write, the_listing_has_one_line_for_each_node)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(0.1, 0), 2));
    ad_region_begin("step");
    ad_value(ad_add(x[0], 0.2));
    ad_region_end();
    ad_sum((ad_real[]){x[0], ad_const(-INFINITY), x[1]}, 3);
    OK(ad_external(&spec, x, 2, y, 2));
    OK(ad_tape_end(tape));
    cr_expect_str_eq(tape_text(tape, AD_FORMAT_LISTING),
                     "v0 = input = 0.1\n"
                     "v1 = input = 0\n"
                     "v2 = add(v0, 0.2) = 0.30000000000000004  in \"step\"\n"
                     "v3 = guard(v2, 0.30000000000000004)  in \"step\"\n"
                     "v6 = sum(v0, -inf, v1) = -inf\n"
                     "v8 = call \"polar\"(v0, v1)\n"
                     "v9 = output \"polar\"(v8) = 0.1\n"
                     "v10 = output \"polar\"(v8) = 0\n");
}

TEST(write, the_graph_has_an_arrow_for_each_active_operand)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0);
    ad_div(ad_add(x, 2), x);
    cr_expect_str_eq(tape_text(tape, AD_FORMAT_GRAPHVIZ),
                     "digraph adtape {\n"
                     "  node [shape=box];\n"
                     "  v0 [label=\"v0 = input = 0\", shape=ellipse];\n"
                     "  v1 [label=\"v1 = add(v0, 2) = 2\"];\n"
                     "  v0 -> v1;\n"
                     "  v2 [label=\"v2 = div(v1, v0) = inf\", color=red];\n"
                     "  v1 -> v2;\n"
                     "  v0 -> v2;\n"
                     "}\n");
}

TEST(write, a_programs_listing_shows_arguments_calls_guards_and_results)
{
    const ad_external_spec spec = polar_spec(true);
    ad_tape *tape = begun_tape();
    ad_real x[3], y[2];
    OK(ad_inputs(x, DOUBLES(1, 2, 3), 3));
    ad_value(x[0]);
    OK(ad_external(&spec, (ad_real[]){ad_pow(x[2], 2.5), x[0]}, 2, y, 2));
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 1}, {x + 1, 2}), AD_SPANS({y, 2}));
    const char *listing = program_text(program, AD_FORMAT_LISTING);
    const char *parts[] = {"= argument 1[1]\n",  "= guard(v",    ", 2.5)\n",
                           "= call \"polar\"(v", "= output 1(v", "= result 0[1](v"};
    for (size_t i = 0; i < COUNT(parts); i++)
        CONTAINS(listing, parts[i]);
    cr_expect_eq(occurrences(listing, "\n"), program_stats(program, NULL).nodes);
}

static const char odd_label[] = "a\"]; \\N &lt; %s\n\033\\";

static ad_real oddly_labelled(const ad_real *x)
{
    ad_region_begin(odd_label);
    const ad_real y = ad_sin(*x);
    ad_region_end();
    return y;
}

TEST(write, a_label_stays_text)
{
    const char *listed = "in \"a\\\"]; \\\\N &lt; %s\\n\\033\\\\\"\n";
    const char *drawn = "in \\\"a\\\\\\\"]; \\\\\\\\N &amp;lt; %s\\\\n\\\\033\\\\\\\\\\\"\"];\n";
    ad_tape *tape = begun_tape();
    oddly_labelled((ad_real[]){ad_input(1)});
    CONTAINS(tape_text(tape, AD_FORMAT_LISTING), listed);
    CONTAINS(tape_text(tape, AD_FORMAT_GRAPHVIZ), drawn);
    const ad_program *program = compiled_at(oddly_labelled, DOUBLES(1), 1);
    CONTAINS(program_text(program, AD_FORMAT_LISTING), listed);
    CONTAINS(program_text(program, AD_FORMAT_GRAPHVIZ), drawn);
}

TEST(write, a_recording_that_failed_anywhere_can_be_listed)
{
    const ad_external_spec spec = polar_spec(false);
    const size_t lines_within[] = {1, 2, 2, 3, 4};
    ad_tape *tape = new_tape();
    for (size_t cap = 1; cap <= COUNT(lines_within); cap++) {
        OK(ad_tape_set_limits(tape, cap, 0));
        OK(ad_tape_begin(tape));
        ad_real x[] = {ad_input(1), ad_input(2)};
        FAILS(ad_external(&spec, x, 2, x, 2), AD_ERROR_LIMIT, "nodes");
        cr_expect_eq(occurrences(tape_text(tape, AD_FORMAT_LISTING), "\n"), lines_within[cap - 1]);
    }
}

TEST(write, a_full_stream_and_bad_arguments_are_errors)
{
    ad_tape *tape = begun_tape();
    ad_input(1);
    char room[4];
    FILE *stream = fmemopen(room, sizeof room, "w");
    cr_assert_not_null(stream);
    FAILS(ad_tape_print(tape, AD_FORMAT_LISTING, stream), AD_ERROR_IO, "could not be written");
    FAILS(ad_tape_print(tape, (ad_format)2, stream), AD_ERROR_ARGUMENT, "format");
    FAILS(ad_tape_print(tape, AD_FORMAT_LISTING, NULL), AD_ERROR_ARGUMENT, "stream");
    FAILS(ad_tape_print(NULL, AD_FORMAT_LISTING, stream), AD_ERROR_ARGUMENT, "tape");
    FAILS(ad_program_print(NULL, AD_FORMAT_LISTING, stream), AD_ERROR_ARGUMENT, "program");
    fclose(stream);
}
