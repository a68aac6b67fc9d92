/* Eigen's traits for our scalars, and the helpers with which the other headers separate a value
 * from its slopes. */
#ifndef ADTAPE_EIGEN_SCALAR_HPP
#define ADTAPE_EIGEN_SCALAR_HPP

#include <adtape.hpp>

#include <Eigen/Core>

/* Keeps its arguments for Eigen 5, and drops them for Eigen 3.4. */
#if EIGEN_MAJOR_VERSION >= 5
#define AD_IN_EIGEN_5_(...) __VA_ARGS__
#else
#define AD_IN_EIGEN_5_(...)
#endif

/* Expands `macro` once for our real type and once for our complex type, given as its first
 * argument. */
#define AD_FOR_EACH_SCALAR_(macro, ...)                                                            \
    macro(adtape::real, __VA_ARGS__) macro(adtape::detail::complex, __VA_ARGS__)

namespace adtape::detail
{

/* Whether a scalar, or any entry of a matrix, depends on the recording's inputs. */
inline bool is_active(real x)
{
    return x.id_ != 0;
}

inline bool is_active(const complex &z)
{
    return is_active(z.real()) || is_active(z.imag());
}

template <class Derived> bool is_active(const Eigen::DenseBase<Derived> &a)
{
    for (Eigen::Index j = 0; j < a.cols(); j++)
        for (Eigen::Index i = 0; i < a.rows(); i++)
            if (is_active(a(i, j)))
                return true;
    return false;
}

/* Whether x is 0 and has no slopes. Only then may work on it be skipped. */
template <class Scalar> bool is_constant_zero(const Scalar &x)
{
    return !is_active(x) && x == Scalar(0);
}

/* The value of x, with no slopes. It is not a constant: a replay computes it again. */
inline real value_only(real x)
{
    return stop_gradient(x);
}

inline complex value_only(const complex &z)
{
    return {value_only(z.real()), value_only(z.imag())};
}

template <class Derived>
typename Derived::PlainObject value_only(const Eigen::MatrixBase<Derived> &a)
{
    return a.unaryExpr([](const typename Derived::Scalar &x) { return value_only(x); });
}

/* Exactly 0, with the slopes of x. So value_only(a) + slopes_only(b) has the value of a and the
 * derivatives of b. */
template <class T> T slopes_only(const T &x)
{
    return x - value_only(x);
}

/* Exactly 0, with a slope of NaN with respect to x wherever the condition holds. Adding it to a
 * result says that the result has no derivative there. */
inline real undefined_slope(real x, condition where = condition(real(1)))
{
    const real partial = select(where, NAN, 0);
    return ad_rule(real(0), &x, &partial, 1);
}

inline complex undefined_slope(const complex &z)
{
    const real both = undefined_slope(z.real()) + undefined_slope(z.imag());
    return {both, both};
}

/* Exactly 0, with a slope of 0 and an infinite second derivative with respect to x. Adding it to a
 * result says that only the first derivative exists. */
inline real undefined_curvature(real x)
{
    return pow(slopes_only(x), real(1.5));
}

inline real undefined_curvature(const complex &z)
{
    return undefined_curvature(z.real()) + undefined_curvature(z.imag());
}

/* The matrix type in which the corrections are computed. */
template <class Scalar> using dense = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

} // namespace adtape::detail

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

/* These let an expression mix our scalars with doubles. */
template <class Operation> struct ScalarBinaryOpTraits<adtape::real, double, Operation> {
    using ReturnType = adtape::real;
};

template <class Operation> struct ScalarBinaryOpTraits<double, adtape::real, Operation> {
    using ReturnType = adtape::real;
};

/* Eigen's dense triangular solves call these tests before they skip work on a 0, and Eigen 5 before
 * it skips a factor of 1. For an active number the answer must be no. Eigen's other exact tests
 * also guard divisions, so they are left to go by the value. */
#if EIGEN_MAJOR_VERSION >= 5
#define AD_EXACT_TESTS_(Scalar, ...)                                                               \
    template <> struct internal::is_identically_zero_impl<Scalar> {                                \
        static bool run(const Scalar &x)                                                           \
        {                                                                                          \
            return adtape::detail::is_constant_zero(x);                                            \
        }                                                                                          \
    };                                                                                             \
    template <> inline bool numext::is_exactly_one(const Scalar &x)                                \
    {                                                                                              \
        return !adtape::detail::is_active(x) && x == 1;                                            \
    }
#else
#define AD_EXACT_TESTS_(Scalar, ...)                                                               \
    template <> inline bool numext::not_equal_strict(const Scalar &x, const Scalar &y)             \
    {                                                                                              \
        return adtape::detail::is_active(x) || adtape::detail::is_active(y) || x != y;             \
    }
#endif

/* sparseView() and prune() drop the entries that are much smaller than a reference value, which is
 * 0 by default. With that default, an active 0 must be kept. */
#define AD_FUZZY_TESTS_(Scalar, ...)                                                               \
    template <>                                                                                    \
    struct internal::scalar_fuzzy_impl<Scalar>                                                     \
        : scalar_fuzzy_default_impl<Scalar, NumTraits<Scalar>::IsComplex, false> {                 \
        template <class Other>                                                                     \
        static bool isMuchSmallerThan(const Scalar &x, const Other &reference,                     \
                                      const adtape::real &precision)                               \
        {                                                                                          \
            return !(adtape::detail::is_active(x) &&                                               \
                     adtape::detail::is_constant_zero(Scalar(reference))) &&                       \
                   scalar_fuzzy_default_impl::isMuchSmallerThan(x, reference, precision);          \
        }                                                                                          \
    };

AD_FOR_EACH_SCALAR_(AD_EXACT_TESTS_, )
AD_FOR_EACH_SCALAR_(AD_FUZZY_TESTS_, )

#undef AD_EXACT_TESTS_
#undef AD_FUZZY_TESTS_

/* Eigen's own hypot takes absolute values first, which loses the second derivative where an operand
 * is 0. */
template <> struct internal::hypot_impl<adtape::real> {
    static adtape::real run(const adtape::real &x, const adtape::real &y)
    {
        return adtape::hypot(x, y);
    }
};

} // namespace Eigen

#endif
