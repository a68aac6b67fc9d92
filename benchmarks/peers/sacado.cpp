/* Sacado's reverse mode, Rad. After a sweep it uses the same memory for the next recording. */
#include "peers/peer.hpp"

#include <Sacado_trad.hpp>
#include <vector>

namespace
{

class Rad
{
    using Real = Sacado::Rad::ADvar<double>;

public:
    explicit Rad(const bench_problem &problem)
        : problem(problem), x(problem.inputs[0].columns), work(SCALAR_WORK * x.size())
    {
    }

    double run(const double *values, double *gradient)
    {
        std::copy_n(values, x.size(), x.begin());
        Real y = peer::evaluate(problem, x.data(), work.data());
        Real::Outvar_Gradcomp(y);
        for (size_t i = 0; i < x.size(); i++)
            gradient[i] = x[i].adj();
        return y.val();
    }

private:
    const bench_problem &problem;
    std::vector<Real> x, work;
};

} // namespace

int main()
{
    return peer::serve_scalar<Rad>("sacado");
}
