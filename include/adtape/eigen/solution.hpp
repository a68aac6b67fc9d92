/* The slopes of a solution of A x = b, or of its least-squares problem, however it was found.
 *
 * If x is the solution's value, with no slopes, then the Newton step A^-1 (b - A x) has the value 0
 * and the slopes of the exact solution. A small system takes that step by a recorded QR. A large
 * one takes it by an external function, whose pullback solves with the transpose of A. */
#ifndef ADTAPE_EIGEN_SOLUTION_HPP
#define ADTAPE_EIGEN_SOLUTION_HPP

#include <adtape/eigen/householder.hpp>

#include <Eigen/SparseLU>

namespace adtape::detail
{

template <class Scalar> using sparse = Eigen::SparseMatrix<Scalar>;

/* The largest matrix for the recorded QR. That has derivatives of every order, but takes about a
 * million nodes at this size. */
inline constexpr Eigen::Index most_dense_entries = 10000;

/* The callbacks of the external function for the step A^-1 r. Its value is 0, and its pullback
 * solves with the transpose in plain doubles. The operands are the m entries of r, and then the
 * row, column and value of each entry of A, so it needs no state. `Number` is always double: the
 * struct is a template only so that it is not compiled where it is not used. */
template <class Number> struct newton_step {
    static int forward(const double *, size_t, double *step, size_t m, void *)
    {
        std::fill_n(step, m, 0.0);
        return 0;
    }

    static int pullback(const double *x, double *x_adjoint, size_t n, const double *,
                        const double *step_adjoint, size_t m, void *)
    try {
        using vector = Eigen::Matrix<Number, Eigen::Dynamic, 1>;
        const auto size = static_cast<Eigen::Index>(m);
        std::vector<Eigen::Triplet<Number>> entries;
        for (size_t k = m; k < n; k += 3)
            entries.emplace_back(static_cast<int>(x[k + 1]), static_cast<int>(x[k]), x[k + 2]);
        sparse<Number> transposed(size, size);
        transposed.setFromTriplets(entries.begin(), entries.end());
        const Eigen::SparseLU<sparse<Number>> lu(transposed);
        if (lu.info() != Eigen::Success)
            return 1;
        const vector seed = vector::Map(step_adjoint, size), solution = lu.solve(seed);
        vector::Map(x_adjoint, size) = solution;
        /* A matrix that is singular but for rounding leaves a residual of the seed's own size. */
        return (transposed * solution - seed).norm() > 1e-6 * seed.norm();
    } catch (const std::bad_alloc &) {
        return 1;
    }
};

/* Records that external function for each column of the residual. A complex system is passed as the
 * real one in which each number is the block [re -im; im re]. */
template <class Scalar>
dense<Scalar> step_by_adjoint(const sparse<Scalar> &a, const dense<Scalar> &residual)
{
    using Eigen::numext::imag;
    constexpr Eigen::Index parts = is_complex<Scalar> ? 2 : 1;
    const auto m = static_cast<size_t>(parts * a.rows());
    std::vector<real> operands(m), step(m);
    for (Eigen::Index j = 0; j < a.cols(); j++)
        for (typename sparse<Scalar>::InnerIterator entry(a, j); entry; ++entry) {
            const real re = Eigen::numext::real(entry.value()), im = imag(entry.value());
            const real block[2][2] = {{re, -im}, {im, re}};
            for (Eigen::Index r = 0; r < parts; r++)
                for (Eigen::Index c = 0; c < parts; c++)
                    operands.insert(operands.end(), {real(double(parts * entry.row() + r)),
                                                     real(double(parts * j + c)), block[r][c]});
        }
    /* The type is double, spelled so that it depends on the template's parameter. */
    using callbacks = newton_step<std::conditional_t<sizeof(Scalar) != 0, double, void>>;
    ad_external_spec spec{};
    spec.name = "Eigen's solution of a large system, which must not be singular";
    spec.forward = callbacks::forward;
    spec.pullback = callbacks::pullback;
    spec.replayable = true;
    dense<Scalar> steps(residual.rows(), residual.cols());
    for (Eigen::Index side = 0; side < residual.cols(); side++) {
        std::copy_n(reinterpret_cast<const real *>(residual.col(side).data()), m, operands.begin());
        ad_external(&spec, operands.data(), operands.size(), step.data(), m);
        std::copy_n(step.begin(), m, reinterpret_cast<real *>(steps.col(side).data()));
    }
    return steps;
}

/* Returns exactly 0, with the slopes of the exact solution. x is the solution's value, with no
 * slopes. */
template <class Scalar>
dense<Scalar> slopes_of_solution(const sparse<Scalar> &a, const dense<Scalar> &b,
                                 const dense<Scalar> &x)
{
    const dense<Scalar> residual = b - a * x;
    if (!is_active(residual))
        return dense<Scalar>::Zero(x.rows(), x.cols());
    if (a.rows() * a.cols() > most_dense_entries)
        return a.rows() == a.cols()
                   ? step_by_adjoint(a, residual)
                   : step_by_adjoint<Scalar>(a.adjoint() * a, a.adjoint() * residual);
    const Eigen::ColPivHouseholderQR<dense<Scalar>> qr(a.toDense());
    if (!qr.isInjective())
        return dense<Scalar>::Constant(x.rows(), x.cols(), undefined_slope(residual.sum()));
    return slopes_only<dense<Scalar>>(qr.solve(residual));
}

} // namespace adtape::detail

#endif
