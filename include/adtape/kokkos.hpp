/* adtape for Kokkos: differentiable loops and copies over your own Views.
 *
 * A run-time tape cannot see inside code that was compiled for double. A body must be
 * generic in its index and View types, or come with its adjoint through `kernel`.
 * Nothing here starts or stops Kokkos. */
#ifndef ADTAPE_KOKKOS_HPP
#define ADTAPE_KOKKOS_HPP

#include <adtape/kokkos/copy.hpp>
#include <adtape/kokkos/kernel.hpp>
#include <adtape/kokkos/math.hpp>
#include <adtape/kokkos/parallel.hpp>
#include <adtape/kokkos/tangents.hpp>
#include <adtape/kokkos/view.hpp>

#endif
