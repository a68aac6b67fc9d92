#include "harness/floor.h"

#include "harness/rates.h"

#include <math.h>

/* Each input is read once and each output written once. Each operation takes one instruction, and
 * its adjoint another. */
void floor_describe(const bench_problem *problem, double operations, json_t *row)
{
#ifdef BENCH_HAS_KERNELS
    static gpu_rates rates;
    const char *failure = rates.bytes > 0 ? NULL : rates_measure(&rates);
    if (failure) {
        json_object_set_new(row, "floor_missing", json_string(failure));
        return;
    }
    double bytes = 0;
    for (int k = 0; k < BENCH_INPUTS; k++)
        bytes += (double)bench_length(&problem->inputs[k]) * sizeof(double);
    for (int k = 0; k < BENCH_OUTPUTS; k++)
        bytes += (double)bench_length(&problem->outputs[k]) * sizeof(double);
    json_object_set_new(row, "floor_seconds",
                        json_real(fmax(bytes / rates.bytes, 2 * operations / rates.instructions)));
#else
    (void)problem, (void)operations, (void)row;
#endif
}
