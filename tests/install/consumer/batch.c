/* A user's batch. It reaches the CPU executor, and so needs all the libraries that adtape does.
 * It prints the library's version if the numbers are right. */
#include <adtape.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ITEMS = 10001
};

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s is wrong. %s\n", what, ad_last_error());
        exit(1);
    }
}

int main(void)
{
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_real x[2];
    ad_inputs(x, (double[]){3, 1}, 2);
    ad_real y = ad_mul(ad_mul(x[0], x[0]), ad_exp(x[1]));
    require(ad_tape_end(tape) == AD_OK, "the recording");
    ad_program *program;
    require(ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}), NULL, &program) == AD_OK,
            "the program");

    /* At (i, 0), the value is i^2 and the gradient (2 i, i^2), with no rounding. */
    static double points[ITEMS][2], slopes[ITEMS][2];
    double total, expected = 0;
    for (int i = 0; i < ITEMS; i++) {
        points[i][0] = i;
        expected += i * i;
    }
    ad_view *rows, *sum;
    ad_view_wrap(&(ad_view_spec){AD_SHAPE(ITEMS, 2), .adjoint = true}, points, slopes, &rows);
    ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum);
    require(ad_batch_grad(program, AD_VIEWS(rows), AD_VIEWS(sum), NULL) == AD_OK, "the batch");
    require(total == expected, "the sum");
    for (int i = 0; i < ITEMS; i++)
        require(slopes[i][0] == 2 * i && slopes[i][1] == i * i, "a gradient");

    ad_view_free(rows);
    ad_view_free(sum);
    ad_program_free(program);
    ad_tape_free(tape);
    puts(ad_version());
    return 0;
}
