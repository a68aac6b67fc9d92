/* Runs the snippets of docs/gradients.md. */
#include "marks.h"
#include "support/check.h"

TEST(gradients, the_gradient_is_the_closed_form)
{
#include "snippets/gradients-record.inc"
    ALL_NEAR(gradient, DOUBLES(2 + 4 * cos(12), 3 * cos(12)), 2, 1e-14);
}
