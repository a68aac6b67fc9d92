/* Writes through a pointer, between two recorded uses. */
#include "view/state/plain.h"

EXECUTOR_SUITE(view_external_writes)

#define FINDS_WRITE(tape, y)                                                                       \
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "through a pointer")

/* Fingerprints of the first size are copies, and of the second are hashes. */
static const int64_t sizes[] = {5, 70001};

static ad_view *wrapped(ad_space space, double *array, int64_t count)
{
    return WRAP(array, NULL, AD_SHAPE(count), .space = space, .adjoint = true);
}

EXECUTOR_TEST(view_external_writes, a_write_to_any_element_of_wrapped_memory_fails_the_sweep)
{
    for (size_t s = 0; s < COUNT(sizes); s++)
        for (int64_t n = sizes[s], at = 0; at < n; at += n / 2) {
            double *array = array_in(space, filled((size_t)n, 1), n);
            ad_view *u = wrapped(space, array, n);
            ad_tape *tape = begun_tape();
            OK(for_each(scale, (operands){u, u, .s = ad_input(2)}));
            write_plainly(space, array + at, DOUBLES(5), 1);
            const ad_real y = total(u);
            OK(ad_tape_end(tape));
            FINDS_WRITE(tape, y);
        }
}

EXECUTOR_TEST(view_external_writes, a_write_to_an_address_given_out_during_the_recording_is_found)
{
    for (int writes = 0; writes < 2; writes++) {
        ad_view *u = ACTIVE(1, 2), *copy = BLANK(2);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        OK(for_each(scale, (operands){u, u, .s = k}));
        write_plainly(space, ad_view_data(u), DOUBLES(7), writes);
        OK(ad_deep_copy(copy, u));
        const ad_real y = total(copy);
        OK(ad_tape_end(tape));
        if (writes)
            FINDS_WRITE(tape, y);
        else
            SAME(slope(tape, y, k), 3);
    }
}

EXECUTOR_TEST(view_external_writes, a_write_is_found_though_it_is_undone_or_added_to)
{
    for (int adds = 0; adds < 2; adds++) {
        double *array = array_in(space, DOUBLES(1, 2), 2);
        ad_view *u = wrapped(space, array, 2);
        ad_tape *tape = begun_tape();
        total(u);
        write_plainly(space, array, DOUBLES(0), 1);
        if (adds)
            OK(for_each(accumulate, (operands){u, ACTIVE(3, 4)}));
        const ad_real y = total(u);
        write_plainly(space, array, DOUBLES(1), !adds);
        OK(ad_tape_end(tape));
        FINDS_WRITE(tape, y);
    }
}

EXECUTOR_TEST(view_external_writes, an_assignment_beside_a_write_does_not_hide_it)
{
    for (size_t s = 0; s < COUNT(sizes); s++) {
        double *array = array_in(space, NULL, sizes[s]);
        ad_view *u = wrapped(space, array, sizes[s]);
        ad_tape *tape = begun_tape();
        total(u);
        write_plainly(space, array, DOUBLES(5), 1);
        OK(ad_view_fill(PART(u, AD_SLICE(1, sizes[s])), ad_input(2)));
        const ad_real y = total(u);
        OK(ad_tape_end(tape));
        FINDS_WRITE(tape, y);
    }
}

EXECUTOR_TEST(view_external_writes, linear_algebra_finds_a_write_too)
{
    double *array = array_in(space, DOUBLES(1, 2, 3, 4), 4);
    ad_view *a = WRAP(array, NULL, AD_SHAPE(2, 2), .space = space, .adjoint = true), *b = BLANK(2);
    ad_tape *tape = begun_tape();
    total(a);
    write_plainly(space, array, DOUBLES(5), 1);
    OK(ad_matmul(b, a, ACTIVE(1, 1), NULL));
    const ad_real y = total(b);
    OK(ad_tape_end(tape));
    FINDS_WRITE(tape, y);
}

EXECUTOR_TEST(view_external_writes, writes_that_no_derivative_passes_through_are_allowed)
{
    for (size_t s = 0; s < COUNT(sizes); s++) {
        const int64_t n = sizes[s];
        double *data = array_in(space, NULL, n), *scratch = array_in(space, NULL, n);
        ad_view *input = wrapped(space, data, n), *work = wrapped(space, scratch, n);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        ad_real y = ad_const(0);
        for (int batch = 1; batch <= 3; batch++) {
            write_plainly(space, data, filled((size_t)n, batch), n);
            write_plainly(space, scratch, filled((size_t)n, -batch), n);
            OK(for_each(scale, (operands){work, passive(input), .s = k}));
            y = ad_add(y, total(work));
        }
        write_plainly(space, scratch, DOUBLES(9), 1);
        const ad_real logged = total(work);
        OK(ad_tape_end(tape));
        SAME(slope(tape, y, k), 6 * (double)n);
        FINDS_WRITE(tape, logged);
    }
}

EXECUTOR_TEST(view_external_writes, gaps_and_elements_that_are_not_read_are_the_users)
{
    double *array = array_in(space, DOUBLES(1, 2, 3, 4, 5), 5);
    ad_view *u = WRAP(array, NULL, AD_SHAPE(3), .strides = {2}, .layout = AD_LAYOUT_STRIDED,
                      .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_input_view(u));
    write_plainly(space, array, DOUBLES(6), 1);
    const ad_real first = total(u);
    write_plainly(space, array + 3, DOUBLES(7, 8), 2);
    end_and_sweep(tape, ad_add(first, total(PART(u, AD_SLICE(0, 2)))));
    ALL_SAME(adjoints_of(u), 2, 2, 1);
}

static int double_plainly(ad_checkpoint_step *step, void *user)
{
    (void)user;
    const ad_space space = ad_view_describe(step->next[0])->space;
    const double doubled = 2 * *(double *)values_of(step->views[0]);
    write_plainly(space, ad_view_data(step->next[0]), &doubled, 1);
    return 0;
}

EXECUTOR_TEST(view_external_writes, a_checkpointed_step_may_write_plainly_only_what_has_no_adjoint)
{
    for (int active = 0; active < 2; active++) {
        ad_view *u = VIEW(DOUBLES(1), AD_SHAPE(1), .space = space, .adjoint = active);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(3);
        const ad_checkpoint_spec spec = {"plain", double_plainly, .steps = 3,
                                         .budget.snapshots = 2};
        OK(ad_checkpoint_loop(&spec, NULL, 0, &u, 1, NULL));
        const ad_real y = ad_mul(k, total(u));
        OK(ad_tape_end(tape));
        if (active)
            FINDS_WRITE(tape, y);
        else
            SAME(slope(tape, y, k), 8);
    }
}

TEST(view_external_writes, a_gather_of_few_rows_minds_writes_to_those_rows_alone)
{
    enum {
        ROWS = 600,
        COLUMNS = 128
    };
    for (int64_t changed = 7; changed <= 9; changed++) {
        double *array = filled((size_t)ROWS * COLUMNS, 1);
        ad_view *table = WRAP(array, NULL, AD_SHAPE(ROWS, COLUMNS), .adjoint = true);
        ad_view *rows = VIEW(NULL, AD_SHAPE(2, COLUMNS), .adjoint = true);
        ad_view *list = VIEW(((int32_t[]){9, 7}), AD_SHAPE(2), .type = AD_INT32);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        OK(ad_view_fill(table, k));
        array[changed * COLUMNS + COLUMNS - 1] = 5;
        OK(ad_view_gather(rows, table, list, 0, NULL));
        const ad_real y = total(rows);
        OK(ad_tape_end(tape));
        if (changed == 8)
            SAME(slope(tape, y, k), 2 * COLUMNS);
        else
            FINDS_WRITE(tape, y);
    }
}

TERMS(look_up)
{
    const ad_real row = ad_load(o->other, i[0]);
    t[0] = ad_select(ad_lt(row, o->n), ad_load(o->in, row, ad_add(i[1], 1)), 0);
}

TEST(view_external_writes, a_loop_with_few_indices_from_data_minds_writes_to_those_elements_alone)
{
    enum {
        ROWS = 2000,
        COLUMNS = 16
    };
    const struct {
        int at;
        bool is_read;
    } writes[] = {{0, false},
                  {7 * COLUMNS, false},
                  {7 * COLUMNS + 1, true},
                  {7 * COLUMNS + 4, false},
                  {900 * COLUMNS + 3, true}};
    for (size_t w = 0; w < COUNT(writes); w++) {
        double *array = filled((size_t)ROWS * COLUMNS, 1);
        ad_view *table = WRAP(array, NULL, AD_SHAPE(ROWS, COLUMNS), .adjoint = true);
        ad_view *list = VIEW(((int32_t[]){900, ROWS, 7}), AD_SHAPE(3), .type = AD_INT32);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        OK(ad_view_fill(table, k));
        array[writes[w].at] = 5;
        ad_real y;
        OK(ad_parallel_reduce(AD_BOX({0, 3}, {0, 3}), look_up,
                              &(operands){.in = table, .other = list, .n = ROWS},
                              AD_REDUCTIONS(AD_SUM), NULL, &y));
        OK(ad_tape_end(tape));
        if (writes[w].is_read)
            FINDS_WRITE(tape, y);
        else
            SAME(slope(tape, y, k), 6);
    }
}
