/* Givens and Jacobi rotations, which rank updates use, and AngleAxis.
 *
 * Eigen treats an operand of 0 as a special case and returns constants, which have no slopes. */
#ifndef ADTAPE_EIGEN_ROTATIONS_HPP
#define ADTAPE_EIGEN_ROTATIONS_HPP

#include <adtape/eigen/scalar.hpp>

#include <Eigen/Geometry>
#include <Eigen/Jacobi>

namespace Eigen
{

/* These three give the same rotations as Eigen, by formulas that also hold for an operand of 0. */
template <>
inline void JacobiRotation<adtape::real>::makeGivens(const adtape::real &p, const adtape::real &q,
                                                     adtape::real *r)
{
    const adtape::real length = hypot(p, q);
    m_c = adtape::select(length == 0, 1, p / length);
    m_s = adtape::select(length == 0, 0, -q / length);
    if (r)
        *r = length;
}

template <>
inline void JacobiRotation<adtape::detail::complex>::makeGivens(const adtape::detail::complex &p,
                                                                const adtape::detail::complex &q,
                                                                adtape::detail::complex *r)
{
    if (!(std::abs(q) < std::abs(p)))
        return makeGivens(p, q, r, internal::true_type());
    const adtape::detail::complex ratio = q / p;
    m_c = adtape::select(p.real() < 0, -1, 1) / sqrt(1 + std::norm(ratio));
    m_s = -m_c * ratio;
    if (r)
        *r = p / m_c;
}

template <>
inline bool JacobiRotation<adtape::real>::makeJacobi(const adtape::real &x, const adtape::real &y,
                                                     const adtape::real &z)
{
    const adtape::real angle =
        (y == 0) & (x == z) ? adtape::detail::undefined_slope(y) : atan(2 * y / (z - x)) / 2;
    m_c = cos(angle);
    m_s = sin(angle);
    return y != 0;
}

/* Eigen does not apply a rotation whose sine is exactly 0. So an active sine of 0 is replaced by
 * the smallest normal number. */
#define AD_SINE_(Type, ...)                                                                        \
    template <> inline Type JacobiRotation<Type>::s() const                                        \
    {                                                                                              \
        if (!adtape::detail::is_active(m_s))                                                       \
            return m_s;                                                                            \
        return m_s + adtape::select(numext::abs(m_s) == 0, DBL_MIN, 0);                            \
    }

AD_FOR_EACH_SCALAR_(AD_SINE_, )

#undef AD_SINE_

/* The identity has no axis, and so no derivatives in this form. normalized() turns a vector of
 * zeros into an axis of zeros, whose slopes are marked as undefined here. The angle is made the
 * smallest normal number, since the sweep would not pass a factor of 0 to reach that mark. */
template <>
template <class Derived>
AngleAxis<adtape::real>::AngleAxis(const Scalar &angle, const MatrixBase<Derived> &axis)
    : m_axis(axis), m_angle(angle)
{
    if (!adtape::detail::is_active(m_axis))
        return;
    const adtape::condition none = m_axis.squaredNorm() == 0;
    m_angle += adtape::select(none, DBL_MIN, 0);
    for (Scalar &part : m_axis)
        part += adtape::detail::undefined_slope(part, none);
}

/* The conversion from a quaternion, which marks the identity in the same way. */
template <>
template <class Derived>
AngleAxis<adtape::real> &AngleAxis<adtape::real>::operator=(const QuaternionBase<Derived> &q)
{
    const adtape::real length = adtape::hypot(q.x(), q.y(), q.z());
    if (length == 0) {
        m_angle = adtape::detail::undefined_slope(q.vec().sum());
        m_axis << 1 + m_angle, m_angle, m_angle;
        m_angle += DBL_MIN;
    } else {
        const adtape::real side = adtape::select(q.w() < 0, -1, 1);
        m_angle = 2 * atan2(length, side * q.w());
        m_axis = q.vec() / (side * length);
    }
    return *this;
}

} // namespace Eigen

#endif
