/* Uses of views for which other tools have given wrong derivatives. */
#include "shorthand.h"

#include <adtape/array.h>
#include <sys/mman.h>

EXECUTOR_SUITE(loop_faults)

EXECUTOR_TEST(loop_faults, a_new_view_that_the_loss_does_not_use_has_a_zero_adjoint)
{
    ad_view *x =
        VIEW(NULL, AD_SHAPE(2, 3), .layout = AD_LAYOUT_LEFT, .space = space, .adjoint = true);
    ALL_SAME(adjoints_of(x), 0, 0, 0, 0, 0, 0);
    const ad_view_spec *spec = ad_view_describe(adjoint_view(dirtied(x)));
    cr_expect(spec->space == space && spec->layout == AD_LAYOUT_LEFT && spec->extents[1] == 3);
    ad_tape *tape = begun_tape();
    OK(ad_input_view(x));
    end_and_sweep(tape, ad_input(1));
    ALL_SAME(adjoints_of(x), 0, 0, 0, 0, 0, 0);
}

EXECUTOR_TEST(loop_faults, a_fill_passes_on_the_slopes_of_the_elements_that_are_read)
{
    ad_view *view = BLANK(7);
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(2), ad_input(5)};
    OK(ad_view_fill(view, ad_add(ad_mul(3, x[0]), x[1])));
    const ad_real y[] = {ad_load(view, 4), total(view)};
    OK(ad_tape_end(tape));
    double jacobian[4];
    OK(ad_jacobian(tape, y, 2, x, 2, jacobian));
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1])), 11, 77);
    ALL_SAME(jacobian, 3, 1, 21, 7);
}

EXECUTOR_TEST(loop_faults, a_copy_takes_the_adjoint_from_what_it_overwrites)
{
    ad_view *a = ACTIVE(1, 2), *source = ACTIVE(3, 4), *destination = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){destination, a}));
    OK(ad_deep_copy(destination, source));
    end_and_sweep(tape, sum_by_weights(destination, DOUBLES(5, 7)));
    ALL_SAME(adjoints_of(source), 5, 7);
    ALL_SAME(adjoints_of(destination), 0, 0);
    ALL_SAME(adjoints_of(a), 0, 0);
}

EXECUTOR_TEST(loop_faults, a_copy_adds_to_the_adjoint_of_its_source)
{
    ad_view *x = ACTIVE(1, 2), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(ad_deep_copy(y, x));
    end_and_sweep(tape, ad_add(total(y), sum_by_weights(x, DOUBLES(2, 2))));
    ALL_SAME(adjoints_of(x), 3, 3);
}

EXECUTOR_TEST(loop_faults, of_two_copies_from_the_host_only_the_second_has_a_gradient)
{
    ad_view *first = VIEW(DOUBLES(1, 2), AD_SHAPE(2), .adjoint = true);
    ad_view *second = VIEW(DOUBLES(3, 4), AD_SHAPE(2), .adjoint = true);
    ad_view *buffer = BLANK(2), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(ad_deep_copy(buffer, first));
    OK(ad_deep_copy(buffer, second));
    OK(for_each(square, (operands){y, buffer}));
    end_and_sweep(tape, ad_add(total(y), total(second)));
    ALL_SAME(adjoints_of(first), 0, 0);
    ALL_SAME(adjoints_of(second), 7, 9);
}

EXECUTOR_TEST(loop_faults, a_later_store_does_not_change_an_earlier_slope)
{
    ad_view *x = ACTIVE(2, 3), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){y, x}));
    OK(ad_store(x, 0, 7));
    end_and_sweep(tape, total(y));
    ALL_SAME(values_of(x), 7, 3);
    ALL_SAME(adjoints_of(x), 4, 6);
}

EXECUTOR_TEST(loop_faults, squaring_in_place_uses_the_old_value)
{
    ad_view *a = ACTIVE(5, 3);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){a, a}));
    end_and_sweep(tape, total(a));
    ALL_SAME(values_of(a), 25, 9);
    ALL_SAME(adjoints_of(a), 10, 6);
}

EXECUTOR_TEST(loop_faults, adding_keeps_the_earlier_adjoint_and_assigning_drops_it)
{
    for (int adds = 0; adds < 2; adds++) {
        ad_view *in = ACTIVE(1, 2), *out = ACTIVE(10, 20);
        ad_tape *tape = begun_tape();
        OK(for_each(adds ? accumulate : scale, (operands){out, in, .s = ad_const(1)}));
        end_and_sweep(tape, sum_by_weights(out, DOUBLES(3, 4)));
        ALL_SAME(values_of(out), 1 + 10 * adds, 2 + 20 * adds);
        ALL_SAME(adjoints_of(in), 3, 4);
        ALL_SAME(adjoints_of(out), 3 * adds, 4 * adds);
    }
}

EXECUTOR_TEST(loop_faults, a_copy_may_shift_a_view_but_a_loop_may_not)
{
    ad_view *a = ACTIVE(1, 2, 3, 4), *left = PART(a, AD_SLICE(0, 3)),
            *right = PART(a, AD_SLICE(1, 4));
    FAILS(for_each(square, (operands){right, left}), AD_ERROR_ARGUMENT, "race");
    ad_tape *tape = begun_tape();
    OK(ad_deep_copy(right, left));
    end_and_sweep(tape, total(a));
    ALL_SAME(values_of(a), 1, 1, 2, 3);
    ALL_SAME(adjoints_of(a), 2, 1, 1, 0);
}

BODY(from_the_left)
{
    ad_store(o->out, ad_add(i[0], 1), ad_load(o->out, i[0]));
}

EXECUTOR_TEST(loop_faults, reading_what_a_neighbour_writes_is_refused_before_anything_is_written)
{
    ad_view *a = ACTIVE(1, 2, 3, 4);
    ad_tape *tape = begun_tape();
    FAILS(FOR(3, from_the_left, .out = a), AD_ERROR_ARGUMENT, "write to a second view");
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "the loop is a race");
    ALL_SAME(values_of(a), 1, 2, 3, 4);
}

EXECUTOR_TEST(loop_faults, an_element_gathered_twice_gets_both_seeds)
{
    ad_view *x = ACTIVE(1, 2), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(ad_view_gather(y, x, INDICES(0, 0), 0, NULL));
    end_and_sweep(tape, sum_by_weights(y, DOUBLES(2, 5)));
    ALL_SAME(adjoints_of(x), 7, 0);
}

EXECUTOR_TEST(loop_faults, two_values_may_be_added_to_one_slot_but_not_assigned)
{
    ad_view *x = ACTIVE(3, 4), *y = BLANK(2), *slots = INDICES(1, 1);
    FAILS(ad_view_scatter(y, x, slots, 0, NULL), AD_ERROR_ARGUMENT, "");
    OK(write_view(y, DOUBLES(0, 0)));
    ad_tape *tape = begun_tape();
    OK(ad_view_scatter_add(y, x, slots, 0, NULL));
    end_and_sweep(tape, total(y));
    ALL_SAME(values_of(y), 0, 7);
    ALL_SAME(adjoints_of(x), 1, 1);
}

EXECUTOR_TEST(loop_faults, with_no_indices_the_source_gets_zeros)
{
    ad_view *x = dirtied(BLANK(2)), *nothing = BLANK(0), *y = ACTIVE(1, 2);
    ad_view *none = VIEW(NULL, AD_SHAPE(0), .space = space, .type = AD_INT32);
    ad_tape *tape = begun_tape();
    OK(ad_view_gather(nothing, x, none, 0, NULL));
    OK(ad_view_scatter(y, nothing, none, 0, NULL));
    end_and_sweep(tape, ad_add(total(nothing), total(y)));
    ALL_SAME(adjoints_of(x), 0, 0);
    ALL_SAME(adjoints_of(y), 1, 1);
}

EXECUTOR_TEST(loop_faults, an_index_out_of_range_is_an_error_and_writes_nothing_outside)
{
    ad_view *all = ACTIVE(1, 2, 3, 4), *middle = PART(all, AD_SLICE(1, 3)), *x = ACTIVE(8, 9);
    ad_view *indices = INDICES(-1, 2);
    FAILS(ad_view_scatter(middle, x, indices, 0, NULL), AD_ERROR_ARGUMENT, "out of range");
    FAILS(ad_view_scatter_add(middle, x, indices, 0, NULL), AD_ERROR_ARGUMENT, "out of range");
    FAILS(ad_view_gather(x, middle, indices, 0, NULL), AD_ERROR_ARGUMENT, "out of range");
    ALL_SAME(values_of(all), 1, 2, 3, 4);
}

EXECUTOR_TEST(loop_faults, a_shared_scalar_gets_the_sum_with_the_same_bits_each_time)
{
    const int64_t n = 300001;
    const double *values = uniform((size_t)n, 0, 1);
    ad_view *x = VIEW(values, AD_SHAPE(n), .space = space, .adjoint = true), *y = BLANK(n);
    long double sum = 0;
    for (int64_t k = 0; k < n; k++)
        sum += values[k];
    double slopes[3];
    for (int run = 0; run < 3; run++) {
        ad_tape *tape = begun_tape();
        operands o = {y, x, .s = ad_input(0.3)};
        OK(ad_parallel_for(AD_BOX({0, n}), scale, &o, &(ad_loop_options){.threads = 1 + run}));
        const ad_real loss = total(y);
        OK(ad_tape_end(tape));
        slopes[run] = slope(tape, loss, o.s);
    }
    NEAR(slopes[0], (double)sum, 1e-14);
    cr_expect(same_bits(slopes, slopes + 1, 2));
}

BODY(halves_and_odds)
{
    const ad_real half = ad_load(o->in, ad_floor(ad_div(i[0], 2)));
    ad_store(o->out, i[0], ad_add(half, ad_load(o->other, ad_add(ad_mul(2, i[0]), 1))));
}

EXECUTOR_TEST(loop_faults, halved_and_doubled_indices_reach_the_right_elements)
{
    ad_view *a = ACTIVE(10, 20), *b = ACTIVE(1, 2, 3, 4, 5, 6), *y = BLANK(3);
    ad_tape *tape = begun_tape();
    OK(FOR(3, halves_and_odds, y, a, b));
    end_and_sweep(tape, sum_by_weights(y, DOUBLES(1, 2, 4)));
    ALL_SAME(values_of(y), 12, 14, 26);
    ALL_SAME(adjoints_of(a), 3, 4);
    ALL_SAME(adjoints_of(b), 0, 1, 0, 2, 0, 4);
}

EXECUTOR_TEST(loop_faults, a_resize_passes_on_the_adjoints_of_the_kept_elements)
{
    ad_view *x = ACTIVE(1, 2), *longer = NULL;
    ad_tape *tape = begun_tape();
    OK(ad_view_resize(x, AD_EXTENTS(4), &longer));
    const ad_real s = ad_input(6);
    OK(ad_store(keep_view(longer), 3, s));
    const ad_real loss = sum_by_weights(longer, DOUBLES(2, 3, 4, 5));
    end_and_sweep(tape, loss);
    SAME(ad_value(loss), 38);
    SAME(slope(tape, loss, s), 5);
    ALL_SAME(adjoints_of(x), 2, 3);
}

/* Only the pages that are touched take memory. */
TEST(loop_faults, elements_more_than_2_to_the_32_apart_are_exact)
{
    const int64_t step = (INT64_C(1) << 31) + 3, span = 2 * step + 2;
    const size_t bytes = 2 * (size_t)span * sizeof(double);
    double *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        cr_skip_test("the system gives no %zu bytes of addresses", bytes);
    const ad_space space = AD_HOST;
    ad_view *whole = WRAP(memory, NULL, AD_SHAPE(span));
    ad_view *x = WRAP(memory + 1, memory + span, AD_SHAPE(3), .layout = AD_LAYOUT_STRIDED,
                      .strides = {step});
    OK(write_view(PART(whole, AD_SLICE_EVERY(1, span, step)), DOUBLES(2, 3, 4)));
    ad_view *y = BLANK(3);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){x, x}));
    OK(ad_view_gather(y, x, INDICES(2, 0, 2), 0, NULL));
    end_and_sweep(tape, sum_by_weights(y, DOUBLES(1, 10, 100)));
    ALL_SAME(DOUBLES(memory[1], memory[1 + step], memory[1 + 2 * step]), 4, 9, 16);
    ALL_SAME(DOUBLES(memory[span], memory[span + step], memory[span + 2 * step]), 40, 0, 808);
    release_fixtures();
    munmap(memory, bytes);
}

/* The GPU needs real memory behind the span: 2^32 elements of 4 bytes. */
TEST(loop_faults, elements_more_than_2_to_the_32_apart_are_exact_on_cuda)
{
    require_gpu();
    const ad_space space = AD_CUDA;
    const int64_t step = (INT64_C(1) << 31) + 3, span = 2 * step + 2;
    ad_view *whole = NULL, *y = BLANK(3);
    const ad_status status =
        ad_view_new(&(ad_view_spec){AD_SHAPE(span), .space = space, .type = AD_FLOAT32}, &whole);
    if (status == AD_ERROR_MEMORY)
        cr_skip_test("%s", ad_last_error());
    OK(status);
    ad_view *x = PART(keep_view(whole), AD_SLICE_EVERY(1, span, step));
    OK(write_view(x, (float[]){2, 3, 4}));
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(1);
    OK(for_each(scale, (operands){y, x, .s = s}));
    const ad_real loss = sum_by_weights(y, DOUBLES(1, 10, 100));
    OK(ad_tape_end(tape));
    SAME(slope(tape, loss, s), 432);
    SAME(ad_value(ad_load(whole, span - 1)), 4);
}

EXECUTOR_TEST(loop_faults, buffers_may_be_changed_or_freed_before_the_sweep)
{
    for (int way = 0; way < 6; way++) {
        const bool frees = way % 2, wraps = way >= 2, stable = way >= 4;
        const ad_view_spec spec = {AD_SHAPE(2), .space = space, .stable = stable};
        ad_view *owner = NULL, *wrap = NULL, *x = ACTIVE(1, 1);
        OK(ad_view_new(&spec, &owner));
        OK(write_view(owner, DOUBLES(2, 3)));
        if (wraps)
            OK(ad_view_wrap(&spec, ad_view_data(owner), NULL, &wrap));
        ad_tape *tape = begun_tape();
        const ad_real s = ad_input(1);
        OK(for_each(scale, (operands){x, wraps ? wrap : owner, .s = s}));
        const ad_real loss = sum_by_weights(x, DOUBLES(1, 10));
        OK(ad_tape_end(tape));
        ad_view_free(frees ? wrap : NULL);
        OK(write_view(owner, DOUBLES(-5, -5)));
        ad_view_free(frees ? owner : NULL);
        cr_expect_eq(slope(tape, loss, s), 32, "way %d", way);
        keep_view(frees ? NULL : owner);
        keep_view(frees ? NULL : wrap);
    }
}

EXECUTOR_TEST(loop_faults, one_array_wrapped_twice_is_refused)
{
    double *data = ad_view_data(ACTIVE(1, 2, 3));
    for (int first = 0; first < 2; first++) {
        ad_view *whole = WRAP(data, NULL, AD_SHAPE(3), .space = space, .adjoint = true);
        ad_view *again =
            WRAP(data + first, NULL, AD_SHAPE(3 - first), .space = space, .adjoint = true);
        ad_tape *tape = begun_tape();
        total(whole);
        FAILS(ad_input_view(again), AD_ERROR_ARGUMENT, "wrap the memory once");
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "ad_subview");
    }
}

EXECUTOR_TEST(loop_faults, a_body_that_runs_again_uses_its_new_factor)
{
    ad_view *x = ACTIVE(1, 1), *twice = BLANK(2), *thrice = BLANK(2);
    ad_tape *tape = begun_tape();
    operands o = {twice, x, .s = ad_const(2)};
    OK(ad_parallel_for(AD_BOX({0, 2}), scale, &o, NULL));
    o = (operands){thrice, x, .s = ad_const(3)};
    OK(ad_parallel_for(AD_BOX({0, 2}), scale, &o, NULL));
    const ad_real second = total(thrice);
    end_and_sweep(tape, total(twice));
    ALL_SAME(adjoints_of(x), 2, 2);
    OK(ad_grad(tape, second, NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 3, 3);
}

EXECUTOR_TEST(loop_faults, views_that_do_not_match_are_both_named)
{
    ad_view *three = BLANK(3), *two = BLANK(2), *host = VIEW(NULL, AD_SHAPE(3));
    FAILS(ad_deep_copy(three, two), AD_ERROR_SHAPE, "(2) float64");
    CONTAINS(ad_last_error(), "(3) float64");
    FAILS(for_each(square, (operands){three, two}), AD_ERROR_ARGUMENT,
          "index 2 is out of range in dimension 0 of a view, (2) float64");
    if (space == AD_HOST)
        return;
    FAILS(for_each(square, (operands){three, host}), AD_ERROR_SHAPE, "(3) float64 in host memory");
    CONTAINS(ad_last_error(), "(3) float64 in CUDA memory");
}
