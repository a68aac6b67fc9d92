/* The value and gradient of y = 2 a + sin(a b), at a = 3 and b = 4. */
#include <adtape.h>
#include <math.h>
#include <stdio.h>

int main(void)
{
    ad_tape *tape = ad_tape_new();

    ad_tape_begin(tape);
    ad_real x[2];
    ad_inputs(x, (double[]){3, 4}, 2);
    ad_real y = ad_add(ad_mul(2, x[0]), ad_sin(ad_mul(x[0], x[1])));

    double g[2];
    if (ad_tape_end(tape) != AD_OK || ad_grad(tape, y, x, 2, g) != AD_OK) {
        fprintf(stderr, "%s\n", ad_last_error());
        return 1;
    }
    printf("y = %g, dy/da = %g, dy/db = %g\n", ad_value(y), g[0], g[1]);
    ad_tape_free(tape);

    /* The same derivatives, by hand. */
    return fabs(g[0] - (2 + 4 * cos(12))) < 1e-14 && fabs(g[1] - 3 * cos(12)) < 1e-14 ? 0 : 1;
}
