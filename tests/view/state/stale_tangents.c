/* Writes through a pointer to a view with tangents and no adjoint. */
#include "tape/tangent/scenario.h"
#include "view/state/plain.h"

EXECUTOR_SUITE(view_stale_tangents)

#define FINDS_WRITE(call) FAILS(call, AD_ERROR_STATE, "through a pointer")

/* A view whose values are all 1, and whose tangents are 2 and 3. */
typedef struct dual {
    ad_view *view, *planes[3];
} dual;

static dual dual_of(ad_view *view)
{
    dual made = {.view = view};
    for (int p = 0; p < 3; p++) {
        made.planes[p] = plane_of(view, p);
        OK(ad_view_fill(made.planes[p], p + 1));
    }
    return made;
}

static dual wrapped(ad_space space, int64_t count, ad_tangent_layout layout)
{
    return dual_of(WRAP(array_in(space, NULL, 3 * count), NULL, AD_SHAPE(count), .space = space,
                        .tangents = 2, .tangent_layout = layout));
}

static void write_element(ad_space space, ad_view *plane, int64_t at, double value)
{
    write_plainly(space, ad_view_data(PART(plane, AD_SLICE(at, at + 1))), &value, 1);
}

static double first_tangent(ad_real y)
{
    ad_real tangents[2];
    OK(ad_tangents_read(y, tangents, 2));
    return ad_peek(tangents[0]);
}

EXECUTOR_TEST(view_stale_tangents, a_write_to_a_value_fails_the_next_use_of_its_tangents)
{
    for (int k = 0; k < 8; k++) {
        const int64_t n = k & 1 ? 70001 : 5;
        const dual u = wrapped(space, n, k & 2 ? AD_TANGENTS_TOGETHER : AD_TANGENTS_IN_PLANES);
        ad_view *copy = VIEW(NULL, AD_SHAPE(n), .space = space, .tangents = 2);
        ad_tape *tape = begun_tape();
        OK(for_each(square, (operands){u.view, u.view}));
        write_element(space, u.planes[0], n - 1, 5);
        ad_real y;
        FINDS_WRITE(k & 4 ? ad_deep_copy(copy, u.view) : ad_view_sum(u.view, &y));
        FINDS_WRITE(ad_tape_end(tape));
    }
}

EXECUTOR_TEST(view_stale_tangents, a_write_to_an_address_given_out_during_the_recording_is_found)
{
    for (int used = 0; used < 2; used++) {
        const dual u = dual_of(VIEW(NULL, AD_SHAPE(4), .space = space, .tangents = 2));
        ad_tape *tape = begun_tape();
        if (used)
            total(u.view);
        write_element(space, u.planes[0], 1, 5);
        ad_real y;
        if (used)
            FINDS_WRITE(ad_view_sum(u.view, &y));
        else
            SAME(first_tangent(total(u.view)), 8);
        ad_tape_end(tape);
    }
}

EXECUTOR_TEST(view_stale_tangents, writes_that_leave_no_tangent_stale_are_allowed)
{
    for (int k = 0; k < 4; k++) {
        const int64_t n = k & 1 ? 70001 : 5;
        const dual u = wrapped(space, n, k & 2 ? AD_TANGENTS_TOGETHER : AD_TANGENTS_IN_PLANES);
        ad_tape *tape = begun_tape();
        total(u.view);
        write_element(space, u.planes[1], 0, 7);
        SAME(first_tangent(total(u.view)), 2 * (double)n + 5);

        write_element(space, u.planes[0], 0, 4);
        SAME(ad_peek(total(u.planes[0])), (double)n + 3);
        SAME(first_tangent(total(PART(u.view, AD_SLICE(n - 2, n)))), 4);

        OK(ad_view_fill(u.planes[0], 3));
        OK(for_each(square, (operands){u.view, u.view}));
        SAME(first_tangent(total(u.view)), 6 * (2 * (double)n + 5));
        OK(ad_tape_end(tape));
    }
}
