#include "view/family.h"

void view_shape_input(bench_problem *problem, int input, int64_t rows, int64_t columns)
{
    problem->outputs[0] = (bench_array){1, 1, NULL};
    problem->inputs[input] = problem->outputs[1 + input] = (bench_array){rows, columns, NULL};
}

int32_t *view_integers(const bench_array *array)
{
    const int64_t length = bench_length(array);
    int32_t *integers = bench_allocate(length, sizeof *integers);
#pragma omp parallel for
    for (int64_t i = 0; i < length; i++)
        integers[i] = (int32_t)array->data[i];
    return integers;
}

view_scratch view_plain_scratch(const bench_problem *problem)
{
    static const int counts[] = {
        [VIEW_RESIDUAL] = 2, [VIEW_DIFFUSION] = 2, [VIEW_WAVE] = 3,  [VIEW_SPMV] = 1,
        [VIEW_MD] = 1,       [VIEW_PAIRS] = 1,     [VIEW_SMALL] = 2, [VIEW_STATEMENTS] = 6};
    const bench_array *model =
        problem->workload == VIEW_SPMV ? &problem->tables[SPMV_VECTOR] : &problem->inputs[0];
    return (view_scratch){counts[problem->workload], bench_length(model)};
}
