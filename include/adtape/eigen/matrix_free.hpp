/* Eigen's iterative solvers with a user's own operator in place of a matrix.
 *
 * The type of such a solver does not name the scalar, so it cannot be specialised as in
 * iterative.hpp. Instead we specialise the assignment and the evaluation of its solve() expression,
 * whose types do name it. */
#ifndef ADTAPE_EIGEN_MATRIX_FREE_HPP
#define ADTAPE_EIGEN_MATRIX_FREE_HPP

#include <adtape/eigen/solution.hpp>

#include <Eigen/IterativeLinearSolvers>

namespace adtape::detail
{

/* Eigen's default tolerance is the machine epsilon, which rounding often keeps a solver from
 * reaching. So half of the digits count as convergence too. */
template <class Solver> bool has_converged(const Solver &solver)
{
    return solver.info() == Eigen::Success || solver.error() <= std::sqrt(DBL_EPSILON);
}

/* Gives access to a solver's operator, which is a protected member. */
template <class Solver> struct operator_of : Eigen::IterativeSolverBase<Solver> {
    using column = Eigen::Matrix<typename Solver::Scalar, Eigen::Dynamic, 1>;

    static column times(const Solver &solver, const column &x)
    {
        return (solver.*&operator_of::m_matrixWrapper).matrix() * x;
    }

    /* Finds the operator's matrix, with one product for each column. */
    static sparse<typename Solver::Scalar> entries(const Solver &solver)
    {
        dense<typename Solver::Scalar> a(solver.rows(), solver.cols());
        for (Eigen::Index j = 0; j < a.cols(); j++)
            a.col(j) = times(solver, column::Unit(a.cols(), j));
        return a.sparseView();
    }
};

/* Solves from the guess in x. With a small operator, the solution gets the slopes of the exact one.
 * Finding the matrix of a large operator would cost far more than the solve, so its solution keeps
 * the slopes of the steps. If no step was taken, they are marked as undefined. */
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

/* Evaluates the expression that solve() or solveWithGuess() returns. */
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

/* Implements `x = solver.solve(b)`. */
struct solution_assignment {
    template <class Target, class Problem, class Operation>
    static void run(Target &x, const Problem &problem, const Operation &)
    {
        x = solution_of(problem);
    }
};

/* A base class, so that the solution is constructed before the evaluator that refers to it. */
template <class Plain> struct kept_solution {
    Plain solution;
};

/* Implements solver.solve(b) inside a larger expression. */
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

/* Specialises assignment. `problem` is a Solve or a SolveWithGuess of the right-hand sides `Sides`,
 * in parentheses. */
#define AD_ASSIGN_SOLUTION_(Scalar, parameters, problem)                                           \
    template <class Target, class Sides, AD_UNWRAP_ parameters>                                    \
    struct Eigen::internal::Assignment<Target, AD_UNWRAP_ problem,                                 \
                                       Eigen::internal::assign_op<Scalar, Scalar>,                 \
                                       Eigen::internal::Dense2Dense>                               \
        : adtape::detail::solution_assignment {                                                    \
    };

/* Specialises evaluation. That can be done only if the right-hand sides are a plain matrix, since
 * nothing else in the type names the scalar. */
#define AD_EVALUATE_SOLUTION_(parameters, problem)                                                 \
    template <int R, int C, int O, int MR, int MC, AD_UNWRAP_ parameters>                          \
    struct Eigen::internal::evaluator<AD_UNWRAP_ problem>                                          \
        : adtape::detail::solution_evaluator<AD_UNWRAP_ problem> {                                 \
        using evaluator::solution_evaluator::solution_evaluator;                                   \
    };

/* Does both for one solver, whose type is the last argument. */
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
