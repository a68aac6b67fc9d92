/* Runs the snippets of docs/views.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/views-bodies.h"

/* The differences are d = (1, 2, 3, -7), so e = 63 k^2, with the slopes 2 k^2 (d[i-1] - d[i]). */
TEST(views, the_energy_has_its_closed_form)
{
    ad_tape *tape = new_tape();
#include "snippets/views-loops.inc"
    keep_view(f.u), keep_view(f.du);
    SAME(ad_value(e), 15.75);
    SAME(k_slope, 63);
    ALL_SAME(u_slopes, -0.5, -0.5, -0.5, 5);
}
