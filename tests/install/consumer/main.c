/* A user's program. It reaches the tape and the CPU executor, so that it needs
 * all the libraries that adtape does. usage: main EXPECTED_VERSION */
#include <adtape.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s is wrong. %s\n", what, ad_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2 && strcmp(argv[1], ad_version()) == 0, "the version");

    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_real x[2];
    ad_inputs(x, (double[]){3, 0}, 2);
    ad_real y = ad_mul(ad_mul(x[0], x[0]), ad_exp(x[1]));
    require(ad_tape_end(tape) == AD_OK, "the recording");
    double g[2];
    require(ad_grad(tape, y, x, 2, g) == AD_OK && g[0] == 6 && g[1] == 9, "the gradient");

    ad_program *program;
    require(ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}), NULL, &program) == AD_OK,
            "the program");
    double points[2][2] = {{1, 0}, {5, 0}}, slopes[2][2], total;
    ad_view *rows, *sum;
    ad_view_wrap(&(ad_view_spec){AD_SHAPE(2, 2), .adjoint = true}, points, slopes, &rows);
    ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum);
    require(ad_batch_grad(program, AD_VIEWS(rows), AD_VIEWS(sum), NULL) == AD_OK && total == 26 &&
                slopes[1][0] == 10 && slopes[1][1] == 25,
            "the batch");

    ad_view_free(rows);
    ad_view_free(sum);
    ad_program_free(program);
    ad_tape_free(tape);
    return 0;
}
