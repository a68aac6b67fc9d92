#include "worked.h"

#include <string.h>

static void check_case(const worked_case *worked, double value, const double *slopes)
{
    cr_expect(is_near(value, worked->value, 1e-13), "%s: the value is %.17g, not %.17g",
              worked->claim, value, worked->value);
    for (int k = 0; k < WORKED_WIDTH; k++)
        cr_expect(is_near(slopes[k], worked->slopes[k], 1e-13), "%s: slope %d is %.17g, not %.17g",
                  worked->claim, k, slopes[k], worked->slopes[k]);
}

void check_worked_on_tape(const worked_case *cases, size_t count)
{
    ad_tape *tape = new_tape();
    for (size_t i = 0; i < count; i++) {
        ad_real x[WORKED_WIDTH];
        OK(ad_tape_begin(tape));
        OK(ad_inputs(x, cases[i].at, WORKED_WIDTH));
        const ad_real y = cases[i].function(x);
        OK(ad_tape_end(tape));
        double *slopes = filled(WORKED_WIDTH, NAN);
        OK(ad_grad(tape, y, x, WORKED_WIDTH, slopes));
        check_case(&cases[i], ad_value(y), slopes);
    }
}

void check_worked_in_replay(ad_space space, const worked_case *cases, size_t count)
{
    const size_t width = count * WORKED_WIDTH;
    ad_real *x = zeroed(width, sizeof *x), *y = zeroed(count, sizeof *y);
    double *row = filled(width, 0);
    ad_tape *tape = begun_tape();
    for (size_t i = 0; i < count; i++) {
        OK(ad_inputs(&x[i * WORKED_WIDTH], DOUBLES(1, 2, 3, 4, 5, 6, 7), WORKED_WIDTH));
        y[i] = cases[i].function(&x[i * WORKED_WIDTH]);
        memcpy(&row[i * WORKED_WIDTH], cases[i].at, sizeof cases[i].at);
    }
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, width}), AD_SPANS({y, count}));
    const replay run = replay_rows(program, space, row, 1, (int64_t)width, (int64_t)count);
    OK(run.status);
    for (size_t i = 0; i < count; i++)
        check_case(&cases[i], run.y[i], &run.gradient[i * WORKED_WIDTH]);
}
