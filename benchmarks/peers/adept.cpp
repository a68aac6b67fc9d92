/* Adept, with its manual's two options for speed: a stack that is not thread-local, and
 * no check for room while recording. */
#define ADEPT_FAST 1
#define ADEPT_MANUAL_MEMORY_ALLOCATION 1

#include "peers/peer.hpp"

#include <adept.h>
#include <vector>

namespace
{

class Adept
{
public:
    explicit Adept(const bench_problem &problem) : problem(problem)
    {
        stack.preallocate_statements(static_cast<adept::uIndex>(peer::operation_bound(problem)));
        stack.preallocate_operations(static_cast<adept::uIndex>(peer::operation_bound(problem)));
        x.resize(problem.inputs[0].columns);
        work.resize(SCALAR_WORK * x.size());
    }

    double run(const double *values, double *gradient)
    {
        const auto n = static_cast<adept::Index>(x.size());
        adept::set_values(x.data(), n, values);
        stack.new_recording();
        adept::adouble y = peer::evaluate(problem, x.data(), work.data());
        y.set_gradient(1.0);
        stack.compute_adjoint();
        adept::get_gradients(x.data(), n, gradient);
        return y.value();
    }

private:
    const bench_problem &problem;
    adept::Stack stack;
    std::vector<adept::adouble> x, work;
};

} // namespace

int main()
{
    return peer::serve_scalar<Adept>("adept");
}
