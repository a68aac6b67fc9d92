/* Runs the snippets of docs/optimisation.md. */
#include "marks.h"
#include "support/check.h"

#include <stdlib.h>

#include "snippets/optimisation-callback.h"

/* f = p x0^3 and g = x0 x1, so the lower triangle is 6 factor p x0 and the multiplier. */
TEST(optimisation, the_callback_gives_the_hessian_of_the_lagrangian)
{
    const size_t n = 2, k = 1, m = 1;
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(1), ad_input(1)}, p[] = {ad_input(1)};
    const ad_real f = ad_mul(p[0], ad_powi(x[0], 3)), g[] = {ad_mul(x[0], x[1])};
    OK(ad_tape_end(tape));
#include "snippets/optimisation-hessian.inc"
    double values[2];
    cr_assert_eq(pattern->entry_count, 2);
    cr_assert(lagrangian_hessian(workspace, DOUBLES(2, 3), DOUBLES(5), 0.5, DOUBLES(7), values));
    ALL_SAME(values, 30, 7);

    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
#include "snippets/optimisation-export.inc"
    fclose(file);
    CONTAINS(text, "int plant(");
    CONTAINS(text, "int plant_hessian(");
    CONTAINS(text, "plant_hessian_entry_count = 2");
    free(text);
    ad_workspace_free(workspace);
    ad_pattern_free(pattern);
    ad_program_free(hessian);
    ad_program_free(problem);
}
