/* The scalar functions and their gradients, each by another method than the timed one. */
#include "batch/family.h"
#include "scalar/family.h"

#include <math.h>

/* By Horner's rule; the gradient is minus the sum of residual * t^j. */
static double llsq(const double *x, int64_t n, double *gradient)
{
    double total = 0;
    for (int64_t i = 0; i < n; i++) {
        const double t = (double)(2 * i - (n - 1)) / (double)(n - 1);
        double fit = 0;
        for (int j = LLSQ_COEFFICIENTS; j-- > 0;)
            fit = fit * t + x[j];
        const double residual = (t == 0 ? 0 : copysign(1, t)) - fit;
        total += residual * residual / 2;
        for (int j = 0; j < LLSQ_COEFFICIENTS; j++)
            gradient[j] -= residual * pow(t, j);
    }
    return total;
}

/* The system is linear and only shifts, so a step applies the Taylor polynomial P of
 * exp(h * shift) to degree 4. Then y[i] is x[0] * ... * x[i] times the coefficient
 * of degree i + 1 in P^steps. */
static double ode(const double *x, int64_t steps, double *gradient)
{
    const double h = 2 / (double)steps;
    double coefficients[ODE_OUTPUT + 2] = {1};
    for (int64_t step = 0; step < steps; step++) {
        for (int degree = ODE_OUTPUT + 1; degree > 0; degree--) {
            for (int k = 1; k <= 4 && k <= degree; k++)
                coefficients[degree] += coefficients[degree - k] * pow(h, k) / tgamma(k + 1);
        }
    }
    double y = coefficients[ODE_OUTPUT + 1];
    for (int i = 0; i <= ODE_OUTPUT; i++)
        y *= x[i];
    for (int i = 0; i <= ODE_OUTPUT; i++)
        gradient[i] = y / x[i];
    return y;
}

/* By Gaussian elimination with pivoting, in place. */
static double eliminate(double matrix[DET_MAX_ORDER][DET_MAX_ORDER], int order)
{
    double product = 1;
    for (int k = 0; k < order; k++) {
        for (int i = k + 1; i < order; i++) {
            /* A swap that negates one of the rows keeps the determinant. */
            const bool swap = fabs(matrix[i][k]) > fabs(matrix[k][k]);
            for (int j = k; j < order && swap; j++) {
                const double upper = matrix[k][j];
                matrix[k][j] = matrix[i][j];
                matrix[i][j] = -upper;
            }
            const double factor = matrix[i][k] == 0 ? 0 : matrix[i][k] / matrix[k][k];
            for (int j = k; j < order; j++)
                matrix[i][j] -= factor * matrix[k][j];
        }
        product *= matrix[k][k];
    }
    return product;
}

/* An entry's cofactor is the determinant with its row replaced by a unit vector. */
static double det(const double *x, int order, double *gradient)
{
    double total = 0;
    for (int entry = 0; entry < order * order; entry++) {
        double matrix[DET_MAX_ORDER][DET_MAX_ORDER] = {{0}};
        for (int k = 0; k < order * order; k++)
            matrix[k / order][k % order] = k / order == entry / order ? k == entry : x[k];
        gradient[entry] = eliminate(matrix, order);
        total += entry < order ? x[entry] * gradient[entry] : 0;
    }
    return total;
}

void scalar_solve(const bench_problem *problem)
{
    const double *x = problem->inputs[0].data;
    double *value = problem->expected[0], *gradient = problem->expected[1];
    switch ((scalar_workload)problem->workload) {
    case SCALAR_LLSQ:
        *value = llsq(x, problem->size.n, gradient);
        break;
    case SCALAR_ODE:
        *value = ode(x, problem->size.steps, gradient);
        break;
    case SCALAR_DET:
        *value = det(x, (int)problem->size.n, gradient);
        break;
    case SCALAR_LIBOR:
        *value = reference_libor(x, problem->inputs[1].data, gradient);
        break;
    }
}
