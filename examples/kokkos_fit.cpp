/* Fits the height and the decay of a smoothed pulse to measurements, by gradient descent.
 *
 * `misfit_before` is an ordinary Kokkos function. `misfit` is the same with three changes:
 * wrapped Views, `auto` or `real` for `int` and `double`, and our namespace on the calls. */
#include <adtape/kokkos.hpp>
#include <cstdio>

namespace ak = adtape::kokkos;
using adtape::real;

constexpr int cells = 200;
constexpr double width = 4.0 / cells;
constexpr std::pair<int, int> window(0, 150); /* where there are measurements */

double misfit_before(const Kokkos::View<double *> &parameters, const Kokkos::View<double *> &data,
                     const Kokkos::View<double *> &signal)
{
    const Kokkos::View<double *> pulse("pulse", cells);
    Kokkos::parallel_for(
        "pulse", cells, KOKKOS_LAMBDA(int i) {
            pulse(i) = parameters(0) * Kokkos::exp(-parameters(1) * i * width);
        });
    Kokkos::parallel_for(
        "smooth", cells, KOKKOS_LAMBDA(int i) {
            double sum = pulse(i);
            if (i > 0)
                sum += pulse(i - 1);
            signal(i) = sum / 2;
        });
    const auto seen = Kokkos::subview(signal, window);
    double total = 0;
    Kokkos::parallel_reduce(
        "misfit", seen.extent(0),
        KOKKOS_LAMBDA(int i, double &sum) { sum += Kokkos::pow(seen(i) - data(i), 2); }, total);
    return total * width;
}

real misfit(const ak::View<double *> &parameters, const ak::View<double *> &data,
            const ak::View<double *> &signal)
{
    const ak::View<double *> pulse("pulse", cells);
    ak::parallel_for("pulse", cells, [=](auto i) {
        pulse(i) = parameters(0) * Kokkos::exp(-parameters(1) * i * width);
    });
    ak::parallel_for("smooth", cells, [=](auto i) {
        real sum = pulse(i);
        if (i > 0)
            sum += pulse(i - 1);
        signal(i) = sum / 2;
    });
    const auto seen = ak::subview(signal, window);
    real total = 0;
    ak::parallel_reduce(
        "misfit", seen.extent(0),
        [=](auto i, real &sum) { sum += Kokkos::pow(seen(i) - data(i), 2); }, total);
    return total * width;
}

static bool fit()
{
    const Kokkos::View<double *> parameters("parameters", 2), data("data", cells);
    const Kokkos::View<double *> signal("signal", cells);
    const auto guess = Kokkos::create_mirror_view(parameters);

    /* The measurements are the signal of the true parameters. */
    const double truth[] = {2, 1.5};
    guess(0) = truth[0];
    guess(1) = truth[1];
    Kokkos::deep_copy(parameters, guess);
    misfit_before(parameters, data, signal);
    Kokkos::deep_copy(data, signal);

    const auto unknowns = ak::wrap(parameters);
    const auto mirror = ak::create_mirror_view(unknowns); /* over `parameters` itself on a CPU */
    const auto point = mirror.values();
    const auto slopes = mirror.adjoint();
    point(0) = point(1) = 1;
    adtape::tape tape;
    bool agrees = true;
    for (int step = 0; step <= 200; step++) {
        adtape::recording recording(tape);
        ak::deep_copy(unknowns, mirror);
        const real value = misfit(unknowns, ak::wrap_passive(data), ak::wrap(signal));
        recording.end();
        tape.grad(value);
        if (step % 40 == 0) {
            const double before = misfit_before(parameters, data, signal);
            std::printf("step %3d: height %.6f, decay %.6f, misfit %.3e (plain Kokkos: %.3e)\n",
                        step, point(0), point(1), value.value(), before);
            agrees = agrees && std::fabs(value.value() - before) < 1e-12;
        }
        for (int k = 0; k < 2; k++)
            point(k) -= 0.8 * slopes(k);
    }
    return agrees && std::fabs(point(0) - truth[0]) < 1e-6 && std::fabs(point(1) - truth[1]) < 1e-6;
}

int main(int argc, char **argv)
try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    if (fit())
        return 0;
    std::fprintf(stderr, "the fit did not find the true parameters\n");
    return 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
