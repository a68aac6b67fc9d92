/* Eigenvalues and singular values, where Eigen's iterations end before the slopes converge. The
 * functions do not depend on the signs, phases or order of the vectors. */
#include "cpp/differences.hpp"

/* Eigen 5 deprecates options at run time, which are the only ones that 3.4 has. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

constexpr unsigned thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
constexpr unsigned full = Eigen::ComputeFullU | Eigen::ComputeFullV;

template <class Solver> static auto projections(const Solver &solver)
{
    const auto vectors = solver.eigenvectors().eval();
    return weighted(vectors.cwiseAbs2() * solver.eigenvalues().cwiseAbs2());
}

template <class Svd> static auto polar_factor(const Svd &svd)
{
    const Eigen::Index n = svd.singularValues().size();
    return weighted(svd.matrixU().leftCols(n) * svd.matrixV().leftCols(n).adjoint());
}

TEST(symmetric_eigenvectors_have_slopes_at_a_diagonal_matrix)
{
    AGREES(definite, return projections(Eigen::SelfAdjointEigenSolver<matrix<T>>(a)));
    AGREES(definite, return weighted(a.template selfadjointView<Eigen::Lower>().eigenvalues()));
}

TEST(a_repeated_eigenvalue_has_a_slope_and_its_vectors_have_no_finite_one)
{
    const point identity = {2, {1, 0, 0, 1, 0, 0}};
    using solver = Eigen::SelfAdjointEigenSolver<matrix<real>>;
    const auto squares = OF_A_AND_B(return solver(a).eigenvalues().squaredNorm());
    NEAR(derivatives(squares, identity), {2, 0, 0, 2, 0, 0, 2});
    CHECK(!std::isfinite(derivatives(squares, identity, {0, 1, 0, 0, 0, 0})[1]));
    const numbers root = derivatives(OF_A_AND_B(return solver(a).operatorSqrt().sum()), identity);
    CHECK(std::isnan(root[1]) && root.back() == 2);
}

TEST(general_eigenvectors_have_slopes_at_a_triangular_matrix)
{
    AGREES(unsymmetric, return projections(Eigen::EigenSolver<matrix<T>>(a)));
}

TEST(singular_vectors_have_slopes_at_a_diagonal_matrix)
{
    AGREES(definite, return polar_factor(Eigen::JacobiSVD<matrix<T>>(a, thin)));
    AGREES(wide, return weighted(Eigen::JacobiSVD<matrix<T>>(a, thin).solve(b)));
    AGREES(tall, return weighted(Eigen::JacobiSVD<matrix<T>>(a).singularValues()));
    AGREES(tall, const matrix<T> free =
                     Eigen::JacobiSVD<matrix<T>>(a, full).matrixU().rightCols(a.rows() - 2);
           return weighted(free * free.transpose()));
}
