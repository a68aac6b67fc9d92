/* Adopting another array library's allocations, and giving them back. */
#include "support/check.h"

#include <adtape/adopt.h>

static void count_release(void *count)
{
    ++*(int *)count;
}

TEST(view_adopt, an_allocation_is_shared_and_released_after_its_last_use)
{
    double data[] = {1, 2, 3}, slopes[] = {NAN, NAN, NAN}, got[2];
    int released = 0;
    const ad_allocation all = {data, slopes, 3, .owner = &released, .release = count_release};
    const ad_view_spec two = {AD_SHAPE(2), .adjoint = true};
    ad_view *whole, *again, *part, *adjoint;
    OK(ad_view_adopt(&all, &whole));
    OK(ad_view_adopt(&all, &again));
    cr_assert_eq(released, 1, "the second owner is not kept");
    cr_assert_eq(ad_view_owner(again), &released);
    ad_view_free(again);

    ad_tape *tape = ad_tape_new();
    OK(ad_tape_begin(tape));
    const ad_real y = ad_mul(ad_load(whole, 1), ad_load(whole, 2));
    OK(ad_tape_end(tape));
    ad_view_free(whole);
    OK(ad_grad(tape, y, NULL, 0, NULL));

    OK(ad_view_find(&two, data + 2, &part));
    cr_assert_null(part, "it reaches past the end");
    OK(ad_view_find(&two, data + 1, &part));
    OK(ad_view_adjoint(part, &adjoint));
    ad_view_free(part);
    ad_tape_free(tape);
    OK(read_view(adjoint, got));
    ALL_SAME(got, 3, 2);
    cr_assert_eq(released, 1);
    ad_view_free(adjoint);
    cr_assert_eq(released, 2);
    OK(ad_view_find(&two, data + 1, &part));
    cr_assert_null(part);
}

TEST(view_adopt, a_refused_allocation_is_released_at_once)
{
    double data[3] = {0};
    int released = 0;
    ad_view *first, *second;
    OK(ad_view_adopt(&(ad_allocation){data, .count = 2}, &first));
    ad_allocation other = {data + 1, NULL, 2, .owner = &released, .release = count_release};
    FAILS(ad_view_adopt(&other, &second), AD_ERROR_ARGUMENT, "already wrapped");
    other.count = 0;
    FAILS(ad_view_adopt(&other, &second), AD_ERROR_ARGUMENT, "empty");
    cr_assert_eq(released, 2);
    cr_assert_null(second);
    ad_view_free(first);
}
