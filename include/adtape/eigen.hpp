/* adtape::real, and complex numbers of it, as scalars of Eigen 3.4 and 5. Include it before using
 * the two together.
 *
 * Eigen skips work on a 0, and stops iterating once the values have converged. Both would lose
 * derivatives: an active 0 may have a derivative that is not 0, and derivatives converge later than
 * values. These headers specialise the parts of Eigen where that happens. They call a partial
 * derivative a slope. */
#ifndef ADTAPE_EIGEN_HPP
#define ADTAPE_EIGEN_HPP

#include <adtape/eigen/determinant.hpp>
#include <adtape/eigen/eigenvalues.hpp>
#include <adtape/eigen/householder.hpp>
#include <adtape/eigen/iterative.hpp>
#include <adtape/eigen/rotations.hpp>
#include <adtape/eigen/scalar.hpp>
#include <adtape/eigen/scaled.hpp>
#include <adtape/eigen/sparse.hpp>
#include <adtape/eigen/svd.hpp>

#endif
