/* Moving numbers in and out of Views with plain Kokkos, in whatever space is the default. */
#ifndef TESTS_KOKKOS_SUPPORT_HPP
#define TESTS_KOKKOS_SUPPORT_HPP

#include "cpp/check.hpp"

#include <adtape/kokkos.hpp>

namespace ak = adtape::kokkos;
using adtape::real;
using Field = Kokkos::View<double *>;
using Space = Kokkos::DefaultExecutionSpace;

template <class Element = double> Kokkos::View<Element *> filled(const numbers &values)
{
    Kokkos::View<Element *> made("filled", values.size());
    const auto host = Kokkos::create_mirror_view(made);
    for (size_t i = 0; i < values.size(); i++)
        host(i) = static_cast<Element>(values[i]);
    Kokkos::deep_copy(made, host);
    return made;
}

/* From the first element to the last, with any gaps. */
template <class Plain> numbers memory_of(const Plain &plain)
{
    using flat = Kokkos::View<typename Plain::const_value_type *, typename Plain::memory_space>;
    const Kokkos::View<typename Plain::non_const_value_type *, typename flat::array_layout,
                       Kokkos::HostSpace>
        host("host", plain.span());
    Kokkos::deep_copy(host, flat(plain.data(), plain.span()));
    return numbers(host.data(), host.data() + host.size());
}

template <class Wrapped> numbers slopes_of(const Wrapped &wrapped)
{
    return memory_of(wrapped.adjoint());
}

/* Records the function, sweeps, and gives its value and then its slopes for the scalars. */
template <class Function> numbers differentiate(const numbers &scalars, Function function)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const std::vector<real> x = adtape::inputs(scalars);
    const real y = function(x);
    recording.end();
    numbers all = tape.grad(y, x);
    all.insert(all.begin(), y.value());
    return all;
}

template <class Function> numbers differentiate(Function function)
{
    return differentiate({}, [&](const std::vector<real> &) { return function(); });
}

template <class Wrapped> real sum_of_squares(const Wrapped &x)
{
    real total;
    ak::fence();
    adtape::check(ad_view_dot(x.get(), x.get(), &total));
    return total;
}

#endif
