/* ADOL-C. Its buffers hold the whole trace, so nothing goes to files, and the trace keeps
 * its values, so the reverse sweep needs no forward one. */
#include "peers/peer.hpp"

#include <adolc/adolc.h>
#include <vector>

namespace
{

class Adolc
{
public:
    explicit Adolc(const bench_problem &problem)
        : problem(problem), bound(peer::operation_bound(problem)), x(problem.inputs[0].columns),
          work(SCALAR_WORK * x.size())
    {
    }

    double run(const double *values, double *gradient)
    {
        const short tag = 1;
        const int keep = 1;
        double value = 0, seed = 1;
        trace_on(tag, keep, bound, 3 * bound, bound, bound);
        for (size_t i = 0; i < x.size(); i++)
            x[i] <<= values[i];
        peer::evaluate(problem, x.data(), work.data()) >>= value;
        trace_off();
        fos_reverse(tag, 1, static_cast<int>(x.size()), &seed, gradient);
        return value;
    }

private:
    const bench_problem &problem;
    unsigned bound;
    std::vector<adouble> x, work;
};

} // namespace

int main()
{
    return peer::serve_scalar<Adolc>("adol-c");
}
