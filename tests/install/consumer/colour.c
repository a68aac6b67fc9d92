/* A user's sparse Jacobian, which needs the ColPack module. A diagonal takes one colour. */
#include <adtape.h>
#include <stdio.h>

int main(void)
{
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_real x[2];
    ad_inputs(x, (double[]){3, 4}, 2);
    ad_real y[2] = {ad_sin(x[0]), ad_exp(x[1])};

    ad_program *program = NULL, *jacobian = NULL;
    ad_pattern *pattern = NULL;
    const bool right =
        ad_tape_end(tape) == AD_OK &&
        ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({y, 2}), NULL, &program) == AD_OK &&
        ad_program_sparse_jacobian(program, NULL, &jacobian, &pattern) == AD_OK &&
        pattern->entry_count == 2 && pattern->directions == 1;
    puts(ad_last_error());

    ad_pattern_free(pattern);
    ad_program_free(jacobian);
    ad_program_free(program);
    ad_tape_free(tape);
    return right ? 0 : 1;
}
