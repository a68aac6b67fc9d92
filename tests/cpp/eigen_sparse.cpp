/* Eigen's sparse and iterative solvers, at matrices and right-hand sides with zeros. */
#include "cpp/differences.hpp"

#include <Eigen/SparseCholesky>

template <class T> using sparse = Eigen::SparseMatrix<T>;

template <class Solver, class T> static T solved(const matrix<T> &a, const column<T> &b)
{
    const sparse<T> stored = a.sparseView();
    Solver solver;
    solver.compute(stored);
    return weighted(column<T>(solver.solve(b)));
}

TEST(sparse_factors_keep_the_slopes_of_zeros)
{
    AGREES(definite, return solved<Eigen::SimplicialLDLT<sparse<T>>>(a, b));
    AGREES(tall, return solved<Eigen::SparseQR<sparse<T>, Eigen::COLAMDOrdering<int>>>(a, b));
    AGREES(unsymmetric, const sparse<T> stored = a.sparseView(); matrix<T> x = a;
           auto part = x.col(1); stored.template triangularView<Eigen::Upper>().solveInPlace(part);
           const sparse<T> lower = stored.template triangularView<Eigen::Lower>();
           sparse<T> y = (stored * stored).pruned();
           lower.template triangularView<Eigen::Lower>().solveInPlace(y);
           return weighted(x + y.toDense()));
}

TEST(an_iterative_solver_that_converges_at_once_has_the_slopes_of_the_exact_solution)
{
    AGREES(definite, return solved<Eigen::ConjugateGradient<sparse<T>>>(a, b));
    AGREES(unsymmetric, return solved<Eigen::BiCGSTAB<sparse<T>>>(a, b));
    AGREES(tall, return solved<Eigen::LeastSquaresConjugateGradient<sparse<T>>>(a, b));
}

/* A matrix that a solver can only multiply by. */
template <class T> struct hidden;

template <class T> struct Eigen::internal::traits<hidden<T>> : traits<sparse<T>> {
};

template <class T> struct hidden : Eigen::EigenBase<hidden<T>> {
    using Scalar = T;
    using RealScalar = T;
    using StorageIndex = int;
    enum {
        ColsAtCompileTime = Eigen::Dynamic,
        MaxColsAtCompileTime = Eigen::Dynamic,
        IsRowMajor = false
    };
    matrix<T> a;

    Eigen::Index rows() const
    {
        return a.rows();
    }

    Eigen::Index cols() const
    {
        return a.cols();
    }

    column<T> operator*(const column<T> &x) const
    {
        return a * x;
    }
};

template <class T>
using matrix_free =
    Eigen::ConjugateGradient<hidden<T>, Eigen::Lower | Eigen::Upper, Eigen::IdentityPreconditioner>;

TEST(a_matrix_free_solver_has_the_slopes_of_the_exact_solution)
{
    AGREES(definite, const hidden<T> op{{}, a + a.transpose()}; const matrix_free<T> solver(op);
           const column<T> x = solver.solve(b);
           return weighted(x) + solver.solve(b).sum() + weighted(solver.solveWithGuess(b, x)));
}

TEST(a_large_matrix_free_solve_that_takes_no_step_has_no_finite_slope)
{
    const auto doubled = OF_A_AND_B(const hidden<T> op{{}, matrix<T>::Identity(101, 101) * a(0, 0)};
                                    const column<T> load = column<T>::Constant(101, b(0));
                                    return matrix_free<T>(op).solve(load).mean());
    CHECK(std::isnan(derivatives(doubled, {1, {0.5, 0}})[1]));
    NEAR(derivatives(doubled, {1, {0.5, 3}}), {-12, 2, 6});
}

TEST(an_iteration_that_is_cut_short_has_the_slopes_of_its_steps)
{
    const point full[] = {definite[3]};
    AGREES(full, const sparse<T> stored = a.sparseView();
           Eigen::ConjugateGradient<sparse<T>> solver;
           return weighted(column<T>(solver.setMaxIterations(1).compute(stored).solve(b))));
}

/* A chain of n springs of stiffness k, held at one end: a load on node i moves the last by
 * (i + 1) / k. The solver starts at the solution, and so takes no step. */
TEST(a_large_system_gets_its_slopes_from_an_adjoint_solve)
{
    const int n = 120;
    adtape::tape tape;
    adtape::recording recording(tape);
    numbers at(n + 1), want(n + 1);
    at[n - 1] = 1, at[n] = 2;
    std::vector<real> x = adtape::inputs(at);
    sparse<real> a(n, n);
    column<real> guess(n);
    for (int i = 0; i < n; i++) {
        a.insert(i, i) = i + 1 < n ? 2 * x[n] : x[n];
        if (i + 1 < n)
            a.insert(i + 1, i) = -x[n];
        guess(i) = want[i] = (i + 1) / 2.0;
    }
    want[n] = -n / 4.0;
    const Eigen::ConjugateGradient<sparse<real>> solver(a);
    const real end = solver.solveWithGuess(column<real>::Map(x.data(), n), guess)(n - 1);
    recording.end();
    CHECK(solver.iterations() == 0);
    NEAR(tape.grad(end, x), want);
}
