/* CppAD, with what its manual offers a tape that is used once: held memory, and no
 * assertions, recorded comparisons, checks for NaN or optimisation. */
#ifndef NDEBUG
#define NDEBUG
#endif

#include "peers/peer.hpp"

#include <cppad/cppad.hpp>

namespace
{

class Cppad
{
public:
    explicit Cppad(const bench_problem &problem)
        : problem(problem), point(static_cast<size_t>(problem.inputs[0].columns)), seed(1),
          x(point.size()), work(SCALAR_WORK * point.size()), y(1)
    {
        CppAD::thread_alloc::hold_memory(true);
        function.check_for_nan(false);
        seed[0] = 1;
    }

    double run(const double *values, double *gradient)
    {
        for (size_t i = 0; i < x.size(); i++)
            x[i] = point[i] = values[i];
        const size_t abort_at = 0;
        const bool record_comparisons = false;
        CppAD::Independent(x, abort_at, record_comparisons);
        y[0] = peer::evaluate(problem, x.data(), work.data());
        function.Dependent(x, y);
        const double value = function.Forward(0, point)[0];
        const CppAD::vector<double> result = function.Reverse(1, seed);
        std::copy_n(result.data(), result.size(), gradient);
        return value;
    }

private:
    const bench_problem &problem;
    CppAD::vector<double> point, seed;
    CppAD::vector<CppAD::AD<double>> x, work, y;
    CppAD::ADFun<double> function;
};

} // namespace

int main()
{
    return peer::serve_scalar<Cppad>("cppad");
}
