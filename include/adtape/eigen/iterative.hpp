/* Eigen's iterative solvers, and SparseQR, for matrices of our scalars.
 *
 * An iteration ends when the values have converged, but their slopes need not have: from a
 * right-hand side of 0 it takes no step at all. So a solution that has converged is given the
 * slopes of the exact solution (solution.hpp). One that was cut short keeps the slopes of the steps
 * that were taken. */
#ifndef ADTAPE_EIGEN_ITERATIVE_HPP
#define ADTAPE_EIGEN_ITERATIVE_HPP

#include <adtape/eigen/matrix_free.hpp>

#include <Eigen/SparseQR>

namespace Eigen
{

/* The solvers of unsupported/Eigen/IterativeSolvers are declared here, so that they can be
 * specialised whether or not the user includes them. */
template <class, class> class BiCGSTABL;
template <class, class> class DGMRES;
template <class, class> class GMRES;
template <class, class> class IDRS;
template <class, class> class IDRSTABL;
template <class, int, class> class MINRES;

/* A solver keeps a reference to the user's matrix. These make a solver for the twin type
 * (decomposition.hpp) accept the plain matrix without a copy. */
template <class Plain>
struct internal::is_ref_compatible<adtape::detail::matrix_twin<Plain>> : std::true_type {
};

template <class Plain>
class internal::generic_matrix_wrapper<adtape::detail::matrix_twin<Plain>, false>
    : public generic_matrix_wrapper<Plain>
{
public:
    using generic_matrix_wrapper<Plain>::generic_matrix_wrapper;
};

} // namespace Eigen

namespace adtape::detail
{

/* The triangles of its matrix that a solver reads. */
template <class Solver> inline constexpr int triangles_read = Eigen::Lower | Eigen::Upper;

template <template <class, int, class> class Solver, class Matrix, int UpLo, class Preconditioner>
inline constexpr int triangles_read<Solver<Matrix, UpLo, Preconditioner>> = UpLo;

/* Wraps Eigen's solve() and solveWithGuess(), and replaces the slopes of their results. `Self`
 * supplies whole_matrix() and has_converged(). */
template <class Self, class Base> class solver_base : public Base
{
public:
    using typename Base::Scalar;

    template <class Sides> auto solve(const Eigen::MatrixBase<Sides> &b) const
    {
        const solution<Sides> sides = b;
        return corrected<Sides>(Base::solve(sides), sides);
    }

    template <class Sides> sparse<Scalar> solve(const Eigen::SparseMatrixBase<Sides> &b) const
    {
        return solve(dense<Scalar>(b)).sparseView();
    }

    template <class Sides, class Guess>
    auto solveWithGuess(const Eigen::MatrixBase<Sides> &b, const Guess &guess) const
    {
        const solution<Sides> sides = b;
        return corrected<Sides>(Base::solveWithGuess(sides, guess), sides);
    }

private:
    template <class Sides>
    using solution = Eigen::Matrix<Scalar, Eigen::Dynamic, Sides::ColsAtCompileTime>;

    template <class Sides>
    solution<Sides> corrected(const solution<Sides> &x, const solution<Sides> &b) const
    {
        const Self &self = static_cast<const Self &>(*this);
        if (!self.has_converged())
            return x;
        const dense<Scalar> value = value_only(x);
        return value + slopes_of_solution<Scalar>(self.whole_matrix(), b, value);
    }
};

/* Corrects any of the iterative solvers. */
template <class Matrix, class Base>
class iterative : public solver_base<iterative<Matrix, Base>, Base>
{
public:
/* These return our class, so that a chained call of solve() is corrected too. */
#define AD_CHAINED_(name)                                                                          \
    template <class Input> iterative &name(const Eigen::EigenBase<Input> &a)                       \
    {                                                                                              \
        Base::name(a);                                                                             \
        return *this;                                                                              \
    }

    AD_CHAINED_(analyzePattern)
    AD_CHAINED_(compute)
    AD_CHAINED_(factorize)

#undef AD_CHAINED_

    bool has_converged() const
    {
        return detail::has_converged(*this);
    }

    /* The matrix of the system, with both triangles even if the solver reads only one. */
    sparse<typename Matrix::Scalar> whole_matrix() const
    {
        sparse<typename Matrix::Scalar> stored;
        if constexpr (std::is_base_of_v<Eigen::MatrixBase<Matrix>, Matrix>)
            stored = this->m_matrixWrapper.matrix().sparseView();
        else
            stored = this->m_matrixWrapper.matrix();
        if constexpr (triangles_read<Base> == (Eigen::Lower | Eigen::Upper))
            return stored;
        else
            return stored.template selfadjointView<triangles_read<Base>>();
    }
};

/* Corrects SparseQR. It is a direct method, but skips the reflections of zeros both as it
 * factorises and as it solves. */
template <class Matrix, class Base>
class sparse_qr : public solver_base<sparse_qr<Matrix, Base>, Base>
{
public:
    void compute(const Matrix &a)
    {
        this->analyzePattern(a);
        factorize(a);
    }

    void factorize(const Matrix &a)
    {
        matrix_ = a;
        Base::factorize(a);
    }

    bool has_converged() const
    {
        return true;
    }

    const sparse<typename Matrix::Scalar> &whole_matrix() const
    {
        return matrix_;
    }

private:
    sparse<typename Matrix::Scalar> matrix_;
};

} // namespace adtape::detail

#define AD_SPECIALISE_SPARSE_(Scalar, ...)                                                         \
    AD_SPECIALISE_((int Layout, class Stored), (Eigen::SparseMatrix<Scalar, Layout, Stored>),      \
                   __VA_ARGS__)

/* Specialises a solver for dense matrices, for sparse ones, and for a user's operator. */
#define AD_SPECIALISE_SOLVER_(Name, parameters, arguments)                                         \
    AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, Name, iterative, parameters, arguments)              \
    AD_FOR_EACH_SCALAR_(AD_SPECIALISE_SPARSE_, Name, iterative, parameters, arguments)             \
    AD_FOR_EACH_SCALAR_(AD_MATRIX_FREE_, (class Operator AD_UNWRAP_ parameters),                   \
                        Eigen::Name<Operator AD_UNWRAP_ arguments>)

AD_SPECIALISE_SOLVER_(BiCGSTAB, (, class P), (, P))
AD_SPECIALISE_SOLVER_(BiCGSTABL, (, class P), (, P))
AD_SPECIALISE_SOLVER_(ConjugateGradient, (, int Triangles, class P), (, Triangles, P))
AD_SPECIALISE_SOLVER_(DGMRES, (, class P), (, P))
AD_SPECIALISE_SOLVER_(GMRES, (, class P), (, P))
AD_SPECIALISE_SOLVER_(IDRS, (, class P), (, P))
AD_SPECIALISE_SOLVER_(IDRSTABL, (, class P), (, P))
AD_SPECIALISE_SOLVER_(LeastSquaresConjugateGradient, (, class P), (, P))
AD_SPECIALISE_SOLVER_(MINRES, (, int Triangles, class P), (, Triangles, P))
AD_FOR_EACH_SCALAR_(AD_SPECIALISE_SPARSE_, SparseQR, sparse_qr, (, class Ordering), (, Ordering))

#undef AD_ASSIGN_SOLUTION_
#undef AD_EVALUATE_SOLUTION_
#undef AD_MATRIX_FREE_
#undef AD_SPECIALISE_SOLVER_
#undef AD_SPECIALISE_SPARSE_

#endif
