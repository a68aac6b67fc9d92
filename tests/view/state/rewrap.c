/* Wrapping memory again in one recording, after its view was freed. */
#include "view/state/plain.h"

EXECUTOR_SUITE(view_rewrap)

/* As a function would that is given a plain array: multiplies it by k, and returns its sum. */
static ad_real scale_array(ad_space space, double *array, int64_t count, ad_real k, bool stable)
{
    ad_view *u;
    OK(ad_view_wrap(
        &(ad_view_spec){AD_SHAPE(count), .space = space, .adjoint = true, .stable = stable}, array,
        NULL, &u));
    OK(for_each(scale, (operands){u, u, .s = k}));
    const ad_real sum = total(u);
    ad_view_free(u);
    return sum;
}

EXECUTOR_TEST(view_rewrap, derivatives_go_on_through_the_new_view)
{
    for (int stable = 0; stable < 2; stable++) {
        double *array = array_in(space, DOUBLES(1, 3), 2);
        ad_view *callers = WRAP(array, NULL, AD_SHAPE(2), .space = space, .adjoint = true);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        for (int step = 0; step < 3; step++)
            scale_array(space, array, 2, k, stable);
        const ad_real y = total(callers);
        OK(ad_tape_end(tape));
        for (int sweep = 0; sweep < 2; sweep++) {
            SAME(slope(tape, y, k), 4 * 12);
            ALL_SAME(adjoints_of(callers), 8, 8);
        }
    }
}

EXECUTOR_TEST(view_rewrap, derivatives_go_on_through_parts_that_overlap)
{
    double *array = array_in(space, DOUBLES(1, 10, 100), 3);
    ad_tape *tape = begun_tape();
    const ad_real k = ad_input(2);
    scale_array(space, array, 2, k, false);
    scale_array(space, array + 2, 1, k, false);
    const ad_real y = scale_array(space, array + 1, 2, k, false);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, k), 110 * 4);
}

EXECUTOR_TEST(view_rewrap, memory_that_was_filled_anew_is_a_new_input)
{
    for (int by_library = 0; by_library < 2; by_library++) {
        double *array = array_in(space, DOUBLES(0, 1, 3), 3);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2), first = scale_array(space, array, 3, k, false);
        ad_view *u = WRAP(array, NULL, AD_SHAPE(3), .space = space, .adjoint = true);
        if (by_library)
            OK(write_view(u, DOUBLES(0, 2, 7)));
        else
            write_plainly(space, array, DOUBLES(0, 5, 7), 3);
        const ad_real y = ad_add(first, total(u));
        OK(ad_tape_end(tape));
        SAME(slope(tape, y, k), 4);
        ALL_SAME(adjoints_of(u), 1, 1, 1);
    }
}

EXECUTOR_TEST(view_rewrap, memory_that_changed_in_part_is_refused_only_if_derivatives_reach_it)
{
    for (int assigned = 0; assigned < 2; assigned++) {
        double *array = array_in(space, DOUBLES(1, 3), 2);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        scale_array(space, array, 2, k, false);
        write_plainly(space, array, DOUBLES(5), 1);
        ad_view *u = WRAP(array, NULL, AD_SHAPE(2), .space = space, .adjoint = true);
        for (int i = 0; i < 2 * assigned; i++)
            OK(ad_store(u, i, k));
        const ad_real y = total(u);
        OK(ad_tape_end(tape));
        if (assigned)
            SAME(slope(tape, y, k), 2);
        else
            FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "part of it has changed");
    }
}

EXECUTOR_TEST(view_rewrap, a_write_just_before_the_free_is_not_taken_for_the_librarys)
{
    double *array = array_in(space, DOUBLES(1, 3), 2);
    ad_view *u;
    OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(2), .space = space, .adjoint = true}, array, NULL,
                    &u));
    ad_tape *tape = begun_tape();
    const ad_real k = ad_input(2);
    OK(for_each(scale, (operands){u, u, .s = k}));
    write_plainly(space, array, DOUBLES(5), 1);
    ad_view_free(u);
    const ad_real y = scale_array(space, array, 2, k, false);
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "part of it has changed");
}

EXECUTOR_TEST(view_rewrap, memory_that_was_left_as_it_was_found_may_have_been_filled_anew)
{
    /* Fingerprints of the first size are copies, and of the second are hashes. */
    for (int64_t count = 2; count < 100000; count *= 35000)
        for (int factor = 1; factor <= 2; factor++) {
            double *array = array_in(space, filled((size_t)count, 1), count);
            ad_tape *tape = begun_tape();
            const ad_real k = ad_input(factor);
            scale_array(space, array, count, k, false);
            const ad_real y = scale_array(space, array, count, k, false);
            OK(ad_tape_end(tape));
            if (factor == 1)
                FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "a refill would not show");
            else
                SAME(slope(tape, y, k), 4 * (double)count);
        }
}

/* Adds the sum of an array to the state. With no array, it wraps the state's own memory. */
static int add_a_wrap(ad_checkpoint_step *step, void *array)
{
    const ad_view_spec spec = {AD_SHAPE(1), .space = ad_view_describe(step->views[0])->space,
                               .adjoint = true};
    ad_view *wrap;
    ad_real sum;
    ad_view_wrap(&spec, array ? array : ad_view_data(step->views[0]), NULL, &wrap);
    ad_view_sum(wrap, &sum);
    ad_view_free(wrap);
    return ad_store_add(step->next[0], 0, sum);
}

EXECUTOR_TEST(view_rewrap, a_checkpointed_step_may_wrap_only_memory_that_holds_no_derivatives)
{
    enum {
        UNUSED,
        FREED,
        VIEWED,
        STATE
    };
    for (int kind = UNUSED; kind <= STATE; kind++) {
        double *array = array_in(space, DOUBLES(5), 1);
        ad_view *u = ACTIVE(1);
        ad_tape *tape = begun_tape();
        const ad_real k = ad_input(2);
        if (kind == FREED)
            scale_array(space, array, 1, k, false);
        if (kind == VIEWED)
            OK(ad_view_fill(WRAP(array, NULL, AD_SHAPE(1), .space = space, .adjoint = true), k));
        const ad_checkpoint_spec spec = {"wraps", add_a_wrap, kind == STATE ? NULL : array,
                                         .steps = 3, .budget.snapshots = 2};
        if (kind >= VIEWED) {
            FAILS(ad_checkpoint_loop(&spec, NULL, 0, &u, 1, NULL), AD_ERROR_ARGUMENT,
                  "wrapped separately");
            FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "wrapped separately");
            continue;
        }
        OK(ad_checkpoint_loop(&spec, NULL, 0, &u, 1, NULL));
        const ad_real y = ad_mul(k, total(u));
        OK(ad_tape_end(tape));
        if (kind == UNUSED)
            SAME(slope(tape, y, k), 16);
        else
            FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "step made the wrap");
    }
}
