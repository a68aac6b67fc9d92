/* adtape::real, and complex numbers of it, as scalars of Eigen 3.4 and 5. Include it before using
 * the two together.
 *
 * Eigen skips work on a 0, and stops iterating once the values have converged. An active 0 may
 * still have a slope, so these headers restore what either would lose. */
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
