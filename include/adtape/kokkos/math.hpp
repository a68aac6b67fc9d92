/* Kokkos's math functions and atomic sums, for our types. A template sees these only if
 * it is defined after them, so include the adapter before your own headers. */
#ifndef ADTAPE_KOKKOS_MATH_HPP
#define ADTAPE_KOKKOS_MATH_HPP

#include <adtape.hpp>
#include <adtape/kokkos/element.hpp>

/* clang-format off */
#define AD_KOKKOS_FUNCTIONS_(EACH)                                                                 \
    AD_STANDARD_FUNCTIONS_(EACH, EACH) EACH(fma) EACH(abs) EACH(nearbyint) EACH(isnan)             \
    EACH(isinf) EACH(isfinite) EACH(signbit) EACH(ldexp) EACH(scalbn) EACH(modf) EACH(frexp)       \
    EACH(isnormal) EACH(lround) EACH(llround) EACH(lrint) EACH(llrint) EACH(ilogb) EACH(logb)      \
    EACH(fpclassify) EACH(remquo) EACH(nextafter)
/* clang-format on */

#define AD_USE_OURS_(name) using adtape::name;
#define AD_USE_STANDARD_(name) using std::name;

namespace Kokkos
{

AD_KOKKOS_FUNCTIONS_(AD_USE_OURS_)
using adtape::clamp;
using adtape::max;
using adtape::min;
using adtape::rsqrt;

/* Before 3.7 the functions were experimental, and ours would hide the C library's. */
#if KOKKOS_VERSION < 30700
AD_KOKKOS_FUNCTIONS_(AD_USE_STANDARD_)

namespace Experimental
{
AD_STANDARD_FUNCTIONS_(AD_USE_OURS_, AD_USE_OURS_)
} // namespace Experimental
#endif

template <class Space, class Value>
AD_PORTABLE_ void atomic_add(const adtape::kokkos::detail::element_address<Space> &at,
                             const Value &value)
{
    AD_ON_HOST_(at.add_atomically(adtape::real(value)));
}

template <class Space, class Value>
AD_PORTABLE_ void atomic_sub(const adtape::kokkos::detail::element_address<Space> &at,
                             const Value &value)
{
    atomic_add(at, -adtape::real(value));
}

} // namespace Kokkos

#undef AD_KOKKOS_FUNCTIONS_
#undef AD_USE_OURS_
#undef AD_USE_STANDARD_

#endif
