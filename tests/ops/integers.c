/* Calls that take an integer, given a number that is none. */
#include "support/check.h"

TEST(ops_integers, a_fractional_exponent_is_not_cut_short)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(4), y = ad_powi(x, 1.5);
    OK(ad_tape_end(tape));
    double slope;
    OK(ad_grad(tape, y, &x, 1, &slope));
    SAME(ad_value(y), 8);
    SAME(slope, 3);
    SAME(ad_value(ad_powi(-2, 3.0)), -8);
    SAME(ad_value(ad_ldexp(3, -1.0)), 1.5);
    SAME(ad_value(ad_powi(1, INT32_MIN)), 1);
}

TEST(ops_integers, a_number_that_no_integer_holds_is_refused)
{
    ad_tape *tape = begun_tape();
    SAME(ad_peek(ad_powi(2, (INT64_C(1) << 32) + 1)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "ad_powi is 4294967297");
    tape = begun_tape();
    SAME(ad_peek(ad_ldexp(2, 0.5)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "ad_ldexp is 0.5");
    tape = begun_tape();
    SAME(ad_peek(ad_random_normal(1.5)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "draw is 1.5");
}
