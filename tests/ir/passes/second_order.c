/* The adjoint of a program is a program, and its own adjoint is right: a repaired
 * product must not hide a second derivative where a first one is 0. */
#include "ir/passes/passes.h"
#include "program/program.h"
#include "support/check.h"

EXECUTOR_SUITE(program_second_order)

EXECUTOR_TEST(program_second_order, second_derivatives_are_right_where_the_first_is_0)
{
    ad_real x[5];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(5, 0.5), 5));
    const ad_real sine = ad_sin(x[0]), shifted = ad_sub(x[1], 1);
    const ad_real y[] = {ad_mul(sine, sine), ad_mul(shifted, shifted), ad_pow(x[2], 2),
                         ad_expm1(ad_powi(x[3], 2)), ad_lgamma(x[4])};
    OK(ad_tape_end(tape));
    ad_program *program = compiled(tape, AD_SPANS({x, 5}), AD_SPANS({y, 5}));

    /* Make the results y and dy / dx. The last port, for seeds, is not used. */
    ad_ir adjoint = {0};
    OK(ad_ir_adjoint(&program->function, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    ad_ir_move(&adjoint, &program->function);
    program->function.ports.count = 3;
    program->result_count = 2;

    const ad_view_spec row = {AD_SHAPE(1, 5), .space = space, .adjoint = true};
    ad_view *in = new_view(DOUBLES(0, 1, 0, 0, 1), row);
    ad_view *values = new_view(NULL, row), *slopes = new_view(NULL, row);
    OK(write_view(adjoint_view(slopes), filled(5, 1)));
    OK(ad_batch_grad(program, AD_VIEWS(in), AD_VIEWS(values, slopes), NULL));
    const double euler = 0.5772156649015329;
    ALL_NEAR(values_of(slopes), DOUBLES(0, 0, 0, 0, -euler), 5, 1e-13);
    ALL_NEAR(adjoints_of(in), DOUBLES(2, 2, 2, 2, M_PI * M_PI / 6), 5, 1e-13);
}
