/* Runs the snippets of docs/forward-mode.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/forward-mode-views.h"

TEST(forward_mode, the_tangent_is_the_jacobian_times_v)
{
#include "snippets/forward-mode-views.inc"
    keep_view(x), keep_view(y), keep_view(direction), keep_view(tangent);
    ALL_SAME(jv, 3, 0, -27);
}

/* The norm r has the gradient x / r, and the Hessian (I - x x' / r^2) / r. */
TEST(forward_mode, the_adjoint_holds_the_product_and_the_gradient)
{
    ad_tape *tape = new_tape();
    ad_view *x = VIEW(DOUBLES(3, 4), AD_SHAPE(2), .tangents = 1, .adjoint = true), *v;
    OK(ad_view_plane(x, 1, &v));
    OK(ad_view_write(keep_view(v), DOUBLES(1, 0), 2 * sizeof(double)));
#include "snippets/forward-mode-hessian.inc"
    ALL_NEAR(adjoints_of(x), DOUBLES(16.0 / 125, -12.0 / 125), 2, 1e-13);
    ALL_NEAR(adjoints_of(v), DOUBLES(0.6, 0.8), 2, 1e-13);
}
