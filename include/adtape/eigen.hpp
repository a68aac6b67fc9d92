/* adtape::real as a scalar of Eigen. Include it before using the two together. */
#ifndef ADTAPE_EIGEN_HPP
#define ADTAPE_EIGEN_HPP

#include <adtape.hpp>

#include <Eigen/Core>

namespace Eigen
{

template <> struct NumTraits<adtape::real> : GenericNumTraits<adtape::real> {
    /* Every operation is a node, so Eigen should keep a result rather than compute it twice. */
    enum {
        ReadCost = 2,
        AddCost = 10,
        MulCost = 10
    };

    static adtape::real dummy_precision()
    {
        return NumTraits<double>::dummy_precision();
    }
};

template <class Operation> struct ScalarBinaryOpTraits<adtape::real, double, Operation> {
    using ReturnType = adtape::real;
};

template <class Operation> struct ScalarBinaryOpTraits<double, adtape::real, Operation> {
    using ReturnType = adtape::real;
};

/* Eigen asks these before it skips work on a 0 or a 1. An active value may be 0 and still
 * have a slope, so only constants count as strictly equal. */
namespace numext
{

template <> inline bool equal_strict(const adtape::real &x, const adtape::real &y)
{
    return !x.id_ && !y.id_ && equal_strict(x.peek(), y.peek());
}

template <> inline bool not_equal_strict(const adtape::real &x, const adtape::real &y)
{
    return !equal_strict(x, y);
}

} // namespace numext

} // namespace Eigen

#endif
