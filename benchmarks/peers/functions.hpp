/* The functions of scalar/plain.c for any active type. What does not depend on the inputs
 * stays a double, and each statement is one expression, which expression templates record
 * as one. */
#ifndef PEERS_FUNCTIONS_HPP
#define PEERS_FUNCTIONS_HPP

extern "C" {
#include "scalar/family.h"
}

#include <algorithm>
#include <cmath>

namespace peer
{

template <class Real> Real llsq(const Real *x, int64_t n)
{
    Real total = 0.0;
    for (int64_t i = 0; i < n; i++) {
        const double t = -1 + 2 * static_cast<double>(i) / static_cast<double>(n - 1);
        Real residual = static_cast<double>((t > 0) - (t < 0));
        double power = 1;
        for (int j = 0; j < LLSQ_COEFFICIENTS; j++) {
            residual -= x[j] * power;
            power *= t;
        }
        total += residual * residual;
    }
    return total / 2.0;
}

template <class Real>
void ode_stage(const Real *x, const Real *y, double scale, const Real *previous, Real *slope,
               int64_t n)
{
    slope[0] = x[0];
    for (int64_t i = 1; i < n; i++)
        slope[i] = x[i] * (y[i - 1] + scale * previous[i - 1]);
}

template <class Real> Real ode(const Real *x, int64_t n, int64_t steps, Real *work)
{
    Real *y = work, *a = y + n, *b = a + n, *c = b + n, *d = c + n;
    const double h = 2 / static_cast<double>(steps);
    std::fill(y, y + n, 0.0);
    for (int64_t step = 0; step < steps; step++) {
        a[0] = x[0];
        for (int64_t i = 1; i < n; i++)
            a[i] = x[i] * y[i - 1];
        ode_stage(x, y, h / 2, a, b, n);
        ode_stage(x, y, h / 2, b, c, n);
        ode_stage(x, y, h, c, d, n);
        for (int64_t i = 0; i < n; i++)
            y[i] += h / 6 * (a[i] + 2.0 * (b[i] + c[i]) + d[i]);
    }
    return y[ODE_OUTPUT];
}

template <class Real> Real expand(const Real *row, int *next, int order, int size)
{
    if (size == 1)
        return row[next[order]];
    Real total = 0.0;
    for (int k = 0, before = order; k < size; k++) {
        const int column = next[before];
        next[before] = next[column];
        if (k % 2)
            total -= row[column] * expand(row + order, next, order, size - 1);
        else
            total += row[column] * expand(row + order, next, order, size - 1);
        next[before] = column;
        before = column;
    }
    return total;
}

template <class Real> Real det(const Real *matrix, int order)
{
    int next[DET_MAX_ORDER + 1];
    det_link_columns(next, order);
    return expand(matrix, next, order, order);
}

template <class Real> Real swaption_portfolio(const Real *rates)
{
    Real bond = 1.0, annuity = 0.0, value = 0.0;
    for (int k = 1; k <= 40; k++) {
        bond /= 1.0 + 0.25 * rates[39 + k];
        annuity += 0.25 * bond;
        if (k != 4 && k != 8 && k != 20 && k != 28 && k != 40)
            continue;
        for (const double strike : {0.045, 0.05, 0.055}) {
            const Real swap = 1.0 - bond - strike * annuity;
            if (swap > 0.0)
                value += 100.0 * swap;
        }
    }
    for (int i = 0; i < 40; i++)
        value /= 1.0 + 0.25 * rates[i];
    return value;
}

template <class Real> Real libor(const Real *p, const double *z, Real *rates)
{
    using std::exp;
    std::copy(p, p + 80, rates);
    for (int n = 0; n < 40; n++) {
        Real u = 0.0;
        for (int i = n + 1; i < 80; i++) {
            const Real &lambda = p[80 + i - n - 1];
            const Real c = 0.25 * lambda;
            u += c * rates[i] / (1.0 + 0.25 * rates[i]);
            rates[i] *= exp(c * u + 0.5 * lambda * (z[n] - c));
        }
    }
    return swaption_portfolio(rates);
}

/* `work` has SCALAR_WORK elements for each of x. */
template <class Real> Real evaluate(const bench_problem &problem, const Real *x, Real *work)
{
    switch (static_cast<scalar_workload>(problem.workload)) {
    case SCALAR_LLSQ:
        return llsq(x, problem.size.n);
    case SCALAR_ODE:
        return ode(x, problem.size.n, problem.size.steps, work);
    case SCALAR_DET:
        return det(x, static_cast<int>(problem.size.n));
    case SCALAR_LIBOR:
        break;
    }
    return libor(x, problem.inputs[1].data, work);
}

/* A bound on the operations and copies of one evaluation, for tapes that are sized first. */
inline unsigned operation_bound(const bench_problem &problem)
{
    const auto n = static_cast<unsigned>(problem.size.n);
    const unsigned spare = 1 << 16;
    switch (static_cast<scalar_workload>(problem.workload)) {
    case SCALAR_LLSQ:
        return spare + 3 * LLSQ_COEFFICIENTS * n;
    case SCALAR_ODE:
        return spare + 24 * n * static_cast<unsigned>(problem.size.steps);
    case SCALAR_DET:
        return spare + 8 * static_cast<unsigned>(std::tgamma(n + 1));
    case SCALAR_LIBOR:
        break;
    }
    return spare;
}

} // namespace peer

#endif
