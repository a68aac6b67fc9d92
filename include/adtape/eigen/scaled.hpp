/* Keeps the slope of a scalar factor whose value is 1, in products with Eigen 3.4.
 *
 * Eigen takes the factor s out of a product such as (s * A) * B. If the operand is a triangle with
 * a unit diagonal, it must then correct for that diagonal, and Eigen 3.4 skips the correction when
 * s is 1. These traits stop Eigen from taking out a factor of our scalars. Eigen 5 asks
 * is_exactly_one instead, which scalar.hpp specialises. */
#ifndef ADTAPE_EIGEN_SCALED_HPP
#define ADTAPE_EIGEN_SCALED_HPP

#include <adtape/eigen/scalar.hpp>

#if EIGEN_MAJOR_VERSION < 5

namespace adtape::detail
{

/* The blas_traits of an operand that Eigen must evaluate as it is. */
template <class Operand> struct opaque_operand {
    using Scalar = typename Eigen::internal::traits<Operand>::Scalar;
    using ExtractType = const Operand &;
    using _ExtractType = Operand; // NOLINT(bugprone-reserved-identifier): the name is Eigen's.
    using DirectLinearAccessType = typename Operand::PlainObject;
    enum {
        IsComplex = Eigen::NumTraits<Scalar>::IsComplex,
        IsTransposed = false,
        NeedToConjugate = false,
        HasUsableDirectAccess = false,
        HasScalarFactor = false
    };

    static ExtractType extract(const Operand &x)
    {
        return x;
    }

    static Scalar extractScalarFactor(const Operand &)
    {
        return 1;
    }
};

/* The types of Eigen's expressions for a scalar factor, and for an elementwise product. */
template <class Scalar, class Plain>
using factor = const Eigen::CwiseNullaryOp<Eigen::internal::scalar_constant_op<Scalar>, Plain>;

template <class Scalar, class Left, class Right>
using scaled = Eigen::CwiseBinaryOp<Eigen::internal::scalar_product_op<Scalar>, Left, Right>;

} // namespace adtape::detail

#define AD_OPAQUE_(...)                                                                            \
    template <class Left, class Right>                                                             \
    struct Eigen::internal::blas_traits<adtape::detail::scaled<__VA_ARGS__>>                       \
        : adtape::detail::opaque_operand<adtape::detail::scaled<__VA_ARGS__>> {                    \
    };

/* The factor may be on the left, on the right, or on both sides. */
#define AD_SCALED_(Scalar, ...)                                                                    \
    AD_OPAQUE_(Scalar, adtape::detail::factor<Scalar, Left>, Right)                                \
    AD_OPAQUE_(Scalar, Left, adtape::detail::factor<Scalar, Right>)                                \
    AD_OPAQUE_(Scalar, adtape::detail::factor<Scalar, Left>, adtape::detail::factor<Scalar, Right>)

AD_FOR_EACH_SCALAR_(AD_SCALED_, )

#undef AD_OPAQUE_
#undef AD_SCALED_

#endif

#endif
