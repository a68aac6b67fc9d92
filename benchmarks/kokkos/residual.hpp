/* The workload `residual` as Kokkos code. One source serves plain Views and wrapped ones. */
#ifndef KOKKOS_RESIDUAL_HPP
#define KOKKOS_RESIDUAL_HPP

#include <adtape/kokkos.hpp>

/* Sends each loop to Kokkos or to adtape, by the type of the Views. */
template <class Field> struct loops_for {
    template <class... Arguments> static void each(const Arguments &...arguments)
    {
        Kokkos::parallel_for(arguments...);
    }

    template <class... Arguments> static void sum(Arguments &&...arguments)
    {
        Kokkos::parallel_reduce(arguments...);
    }
};

template <class Plain> struct loops_for<adtape::kokkos::Wrapped<Plain>> {
    template <class... Arguments> static void each(const Arguments &...arguments)
    {
        adtape::kokkos::parallel_for(arguments...);
    }

    template <class... Arguments> static void sum(Arguments &&...arguments)
    {
        adtape::kokkos::parallel_reduce(arguments...);
    }
};

/* y and r are scratch. */
template <class Field>
adtape::kokkos::real_t<Field> residual(const Field &x, const Field &b, const Field &y,
                                       const Field &r)
{
    using index = adtape::kokkos::index_t<Field>;
    using real = adtape::kokkos::real_t<Field>;
    const int n = x.extent_int(0);
    loops_for<Field>::each(
        "scale", n, KOKKOS_LAMBDA(index i) { y(i) = 3 * x(i); });
    loops_for<Field>::each(
        "stencil", n, KOKKOS_LAMBDA(index i) {
            real value = 2 * y(i) - b(i);
            if (i > 0)
                value -= y(i - 1);
            if (i < n - 1)
                value -= y(i + 1);
            r(i) = value;
        });
    real total = 0;
    loops_for<Field>::sum(
        "squares", n, KOKKOS_LAMBDA(index i, real & sum) { sum += r(i) * r(i); }, total);
    return total;
}

#endif
