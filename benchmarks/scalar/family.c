#include "scalar/family.h"

#include "workloads/batch.h"

static const batch_workload *const libor = &batch_workloads[BATCH_LIBOR];

static int64_t vector_length(const bench_problem *problem)
{
    switch ((scalar_workload)problem->workload) {
    case SCALAR_LLSQ:
        return LLSQ_COEFFICIENTS;
    case SCALAR_ODE:
        return problem->size.n;
    case SCALAR_DET:
        return problem->size.n * problem->size.n;
    case SCALAR_LIBOR:
        break;
    }
    return (int64_t)libor->shared_width;
}

static void shape(bench_problem *problem)
{
    problem->inputs[0] = problem->outputs[1] = (bench_array){1, vector_length(problem), NULL};
    problem->outputs[0] = (bench_array){1, 1, NULL};
    if (problem->workload == SCALAR_LIBOR)
        problem->inputs[1] = (bench_array){1, (int64_t)libor->item_width, NULL};
}

static void fill(const bench_problem *problem)
{
    if (problem->workload != SCALAR_LIBOR) {
        bench_fill_uniform(&problem->inputs[0], 0, 0, 1);
        return;
    }
    /* A path that ends in the money: on the others the gradient is 0. */
    const uint64_t path = 3;
    libor->fill_shared(problem->inputs[0].data);
    libor->fill_item(path, problem->inputs[1].data);
}

static const bench_case cases[] = {
    {"scalar/llsq-64", SCALAR_LLSQ, .cpu = {64, 0}, .check = {64, 0}},
    {"scalar/llsq-16392", SCALAR_LLSQ, .cpu = {16392, 0}, .check = {257, 0}},
    {"scalar/ode-100", SCALAR_ODE, .cpu = {100, 10}, .check = {12, 3}},
    {"scalar/ode-1000", SCALAR_ODE, .cpu = {1000, 100}, .check = {100, 10}},
    {"scalar/det-7", SCALAR_DET, .cpu = {7, 0}, .check = {4, 0}},
    {"scalar/det-10", SCALAR_DET, .cpu = {DET_MAX_ORDER, 0}, .check = {7, 0}},
    {"scalar/libor", SCALAR_LIBOR, .cpu = {1, 0}, .check = {1, 0}},
};

static const bench_tool *const tools[] = {
    &scalar_plain,
    &scalar_adtape,
    &(const bench_tool){.name = "adept", .peer = "adept"},
    &(const bench_tool){.name = "cppad", .peer = "cppad"},
    &(const bench_tool){.name = "adol-c", .peer = "adolc"},
    &(const bench_tool){.name = "sacado", .peer = "sacado"},
    &bench_casadi,
    &bench_casadi_c,
    NULL,
};

const bench_family scalar_family = {cases, BENCH_COUNT(cases), {[AD_HOST] = tools}, shape,
                                    fill,  scalar_solve};
