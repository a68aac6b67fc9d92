/* Iterative solvers whose matrix is the user's own operator. Their type does not show the scalar,
 * so the slopes are corrected where a solution is assigned or evaluated. */
#ifndef ADTAPE_EIGEN_MATRIX_FREE_HPP
#define ADTAPE_EIGEN_MATRIX_FREE_HPP

#include <adtape/eigen/solution.hpp>

#include <Eigen/IterativeLinearSolvers>

namespace adtape::detail
{

/* Rounding often keeps a solver from its default tolerance, which is the machine's epsilon. */
template <class Solver> bool has_converged(const Solver &solver)
{
    return solver.info() == Eigen::Success || solver.error() <= std::sqrt(DBL_EPSILON);
}

/* Reaches a solver's operator, which is protected. */
template <class Solver> struct operator_of : Eigen::IterativeSolverBase<Solver> {
    using column = Eigen::Matrix<typename Solver::Scalar, Eigen::Dynamic, 1>;

    static column times(const Solver &solver, const column &x)
    {
        return (solver.*&operator_of::m_matrixWrapper).matrix() * x;
    }

    static sparse<typename Solver::Scalar> entries(const Solver &solver)
    {
        dense<typename Solver::Scalar> a(solver.rows(), solver.cols());
        for (Eigen::Index j = 0; j < a.cols(); j++)
            a.col(j) = times(solver, column::Unit(a.cols(), j));
        return a.sparseView();
    }
};

/* Solves from the guess in x. Finding the entries of a large operator would cost far more than the
 * solve, so its solution keeps the slopes of the steps, if there were any. */
template <class Solver, class Sides, class Solution>
void solve_from_guess(const Solver &solver, const Sides &b, Solution &x)
{
    using Scalar = typename Solver::Scalar;
    if constexpr (Eigen::internal::is_ref_compatible<typename Solver::MatrixType>::value) {
        solver._solve_with_guess_impl(b, x);
    } else {
        const dense<Scalar> guess = x;
        solver._solve_with_guess_impl(b, x);
        if (!has_converged(solver))
            return;
        const dense<Scalar> value = value_only(x);
        if (solver.rows() * solver.cols() <= most_dense_entries) {
            x = value + slopes_of_solution<Scalar>(operator_of<Solver>::entries(solver), b, value);
            return;
        }
        for (Eigen::Index side = 0; side < x.cols(); side++)
            if (value.col(side) == guess.col(side) || b.col(side).squaredNorm() == 0)
                x.col(side).array() += undefined_slope(
                    (b.col(side) - operator_of<Solver>::times(solver, value.col(side))).sum());
    }
}

template <class Solver, class Sides> auto solution_of(const Eigen::Solve<Solver, Sides> &problem)
{
    typename Eigen::Solve<Solver, Sides>::PlainObject x;
    x.setZero(problem.rows(), problem.cols());
    solve_from_guess(problem.dec(), problem.rhs().eval(), x);
    return x;
}

template <class Solver, class Sides, class Guess>
auto solution_of(const Eigen::SolveWithGuess<Solver, Sides, Guess> &problem)
{
    typename Eigen::SolveWithGuess<Solver, Sides, Guess>::PlainObject x = problem.guess();
    solve_from_guess(problem.dec(), problem.rhs().eval(), x);
    return x;
}

struct solution_assignment {
    template <class Target, class Problem, class Operation>
    static void run(Target &x, const Problem &problem, const Operation &)
    {
        x = solution_of(problem);
    }
};

template <class Plain> struct kept_solution {
    Plain solution;
};

template <class Problem, class Plain = typename Problem::PlainObject>
struct solution_evaluator : kept_solution<Plain>, Eigen::internal::evaluator<Plain> {
    enum {
        Flags = Eigen::internal::evaluator<Plain>::Flags | Eigen::EvalBeforeNestingBit
    };

    explicit solution_evaluator(const Problem &problem)
        : kept_solution<Plain>{solution_of(problem)}, Eigen::internal::evaluator<Plain>(
                                                          this->solution)
    {
    }
};

} // namespace adtape::detail

/* `problem` is a Solve or a SolveWithGuess of the right-hand sides `Sides`, in parentheses. */
#define AD_ASSIGN_SOLUTION_(Scalar, parameters, problem)                                           \
    template <class Target, class Sides, AD_UNWRAP_ parameters>                                    \
    struct Eigen::internal::Assignment<Target, AD_UNWRAP_ problem,                                 \
                                       Eigen::internal::assign_op<Scalar, Scalar>,                 \
                                       Eigen::internal::Dense2Dense>                               \
        : adtape::detail::solution_assignment {                                                    \
    };

/* Within an expression, only plain right-hand sides show the scalar. */
#define AD_EVALUATE_SOLUTION_(parameters, problem)                                                 \
    template <int R, int C, int O, int MR, int MC, AD_UNWRAP_ parameters>                          \
    struct Eigen::internal::evaluator<AD_UNWRAP_ problem>                                          \
        : adtape::detail::solution_evaluator<AD_UNWRAP_ problem> {                                 \
        using evaluator::solution_evaluator::solution_evaluator;                                   \
    };

/* The last argument is the solver's type. */
#define AD_MATRIX_FREE_(Scalar, parameters, ...)                                                   \
    AD_ASSIGN_SOLUTION_(Scalar, parameters, (Eigen::Solve<__VA_ARGS__, Sides>))                    \
    AD_ASSIGN_SOLUTION_(Scalar, (class Guess, AD_UNWRAP_ parameters),                              \
                        (Eigen::SolveWithGuess<__VA_ARGS__, Sides, Guess>))                        \
    AD_EVALUATE_SOLUTION_(parameters,                                                              \
                          (Eigen::Solve<__VA_ARGS__, Eigen::Matrix<Scalar, R, C, O, MR, MC>>))     \
    AD_EVALUATE_SOLUTION_(                                                                         \
        (class Guess, AD_UNWRAP_ parameters),                                                      \
        (Eigen::SolveWithGuess<__VA_ARGS__, Eigen::Matrix<Scalar, R, C, O, MR, MC>, Guess>))

#endif
