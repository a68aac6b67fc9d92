/* What becomes of adjoints that an earlier sweep wrote, when a later sweep does not write them. */
#include "view/state/plain.h"

EXECUTOR_SUITE(view_stale_adjoints)

/* Records and sweeps the sum of both views, either of which may be NULL, times an input. */
static void sweep_sum(ad_tape *tape, ad_view *a, ad_view *b)
{
    OK(ad_tape_begin(tape));
    const ad_real sum = ad_add(a ? total(a) : ad_const(1), b ? total(b) : ad_const(1));
    end_and_sweep(tape, ad_mul(sum, ad_input(3)));
}

EXECUTOR_TEST(view_stale_adjoints, a_view_that_the_next_recording_leaves_out_has_slopes_of_zero)
{
    for (int with_views = 0; with_views < 2; with_views++) {
        double *slopes = array_in(space, NULL, 2);
        ad_view *owned = ACTIVE(1, 2), *shown = ACTIVE(1, 2), *adjoint = adjoint_view(shown);
        ad_view *wrapped = WRAP(array_in(space, NULL, 2), slopes, AD_SHAPE(2), .space = space);
        ad_tape *tape = begun_tape();
        end_and_sweep(tape, ad_add(ad_add(total(owned), total(shown)), total(wrapped)));
        ALL_SAME(read_plainly(space, slopes, 2), 1, 1);
        sweep_sum(tape, with_views ? ACTIVE(5) : NULL, NULL);
        ALL_SAME(adjoints_of(owned), 0, 0);
        ALL_SAME(values_of(adjoint), 0, 0);
        ALL_SAME(read_plainly(space, slopes, 2), 0, 0);
    }
}

EXECUTOR_TEST(view_stale_adjoints,
              a_view_left_out_has_slopes_of_zero_if_each_recording_is_on_a_new_tape)
{
    ad_view *always = ACTIVE(1), *sometimes = ACTIVE(1);
    for (int turn = 0; turn < 4; turn++) {
        ad_tape *tape = ad_tape_new();
        sweep_sum(tape, always, turn % 2 ? NULL : sometimes);
        ad_tape_free(tape);
        ALL_SAME(adjoints_of(always), 3);
        ALL_SAME(adjoints_of(sometimes), turn % 2 ? 0 : 3);
    }
}

EXECUTOR_TEST(view_stale_adjoints, the_gradients_of_unrelated_tapes_stay)
{
    ad_view *shared = ACTIVE(1), *of_live = ACTIVE(1), *of_freed = ACTIVE(1);
    ad_tape *freed = ad_tape_new();
    sweep_sum(freed, of_freed, NULL);
    ad_tape_free(freed);
    sweep_sum(new_tape(), of_live, shared);
    sweep_sum(new_tape(), shared, NULL);
    ALL_SAME(adjoints_of(of_live), 3);
    ALL_SAME(adjoints_of(of_freed), 3);
}

EXECUTOR_TEST(view_stale_adjoints, an_adjoint_that_was_written_or_given_back_since_is_left_alone)
{
    double *slopes = array_in(space, NULL, 1);
    ad_view *seeded = ACTIVE(1), *freed;
    OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1), .space = space}, array_in(space, NULL, 1), slopes,
                    &freed));
    ad_tape *tape = new_tape();
    sweep_sum(tape, seeded, freed);
    OK(write_view(adjoint_view(seeded), DOUBLES(7)));
    ad_view_free(freed);
    sweep_sum(tape, ACTIVE(1), NULL);
    ALL_SAME(adjoints_of(seeded), 7);
    ALL_SAME(read_plainly(space, slopes, 1), 3);
}

EXECUTOR_TEST(view_stale_adjoints, a_sweep_of_several_seeds_takes_an_earlier_ones_place_too)
{
    ad_view *u = ACTIVE(1);
    ad_tape *tape = new_tape();
    sweep_sum(tape, u, NULL);
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(2), y = ad_mul(x, x);
    OK(ad_tape_end(tape));
    OK(ad_vjp(tape, &y, DOUBLES(1, 2), 1, &x, 1, 2, DOUBLES(0, 0)));
    ALL_SAME(adjoints_of(u), 0);
}

EXECUTOR_TEST(view_stale_adjoints, a_refused_sweep_leaves_nan_and_not_the_last_gradient)
{
    ad_view *used = ACTIVE(1), *not_reached = ACTIVE(1);
    ad_tape *tape = new_tape();
    sweep_sum(tape, used, not_reached);
    OK(ad_tape_begin(tape));
    const ad_real y = total(used);
    FAILS(ad_view_read(used, DOUBLES(0, 0), 2 * sizeof(double)), AD_ERROR_SHAPE, "bytes");
    FAILS(ad_tape_end(tape), AD_ERROR_SHAPE, "bytes");
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_SHAPE, "bytes");
    ALL_SAME(adjoints_of(used), NAN);
    ALL_SAME(adjoints_of(not_reached), NAN);
    sweep_sum(tape, used, NULL);
    ALL_SAME(adjoints_of(used), 3);
    ALL_SAME(adjoints_of(not_reached), 0);
}

EXECUTOR_TEST(view_stale_adjoints, an_adjoint_that_a_recording_uses_as_data_is_left_alone)
{
    ad_view *first = ACTIVE(1), *second = ACTIVE(1), *slopes = adjoint_view(first);
    ad_tape *tape = new_tape();
    sweep_sum(tape, first, NULL);
    for (int turn = 0; turn < 2; turn++) {
        ad_real y;
        OK(ad_tape_begin(tape));
        OK(ad_view_dot(second, slopes, &y));
        end_and_sweep(tape, y);
        ALL_SAME(adjoints_of(second), 3);
    }
    sweep_sum(tape, first, NULL);
    sweep_sum(tape, second, NULL);
    ALL_SAME(adjoints_of(first), 0);
}
