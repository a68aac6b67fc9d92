/* Newton steps that give slopes to the decompositions that iterate: eigenvalues, Schur forms and
 * singular values.
 *
 * Eigen's iteration ends when the values have converged. For [1 e; e 2] at e = 0 that is at once,
 * so the eigenvectors would get the slope 0 with respect to e, where the true one is 1 in size. So
 * Eigen is run on the values alone, and the active matrix is then expressed in the basis that Eigen
 * found. Entries that should vanish there have the value 0, but not yet the slope 0. Newton steps,
 * in the form of plane rotations, remove those slopes. Every angle has the value 0, so the steps
 * change no value. */
#ifndef ADTAPE_EIGEN_NEWTON_HPP
#define ADTAPE_EIGEN_NEWTON_HPP

#include <adtape/eigen/decomposition.hpp>

namespace adtape::detail
{

/* A Newton sweep rotates each pair of rows and columns once, and doubles the order of the remaining
 * error. Two make the derivatives of the vectors exact up to the third. */
inline constexpr int newton_sweeps = 2;

/* The rotation in the plane (p, q) whose angle has this tangent. To first order, it adds `tangent`
 * times column q to column p. */
template <class Scalar> class plane_rotation
{
public:
    plane_rotation(Eigen::Index p, Eigen::Index q, const Scalar &tangent)
        : p_(p), q_(q), cosine_(rsqrt(1 + Eigen::numext::abs2(tangent))), sine_(tangent * cosine_)
    {
    }

    /* Multiplies by the rotation from the right. */
    void rotate_columns(dense<Scalar> &a) const
    {
        for (Eigen::Index i = 0; i < a.rows(); i++)
            rotate(a(i, p_), a(i, q_), sine_);
    }

    /* Multiplies by its conjugate transpose from the left. */
    void rotate_rows(dense<Scalar> &a) const
    {
        for (Eigen::Index j = 0; j < a.cols(); j++)
            rotate(a(p_, j), a(q_, j), Eigen::numext::conj(sine_));
    }

private:
    void rotate(Scalar &x, Scalar &y, const Scalar &sine) const
    {
        const Scalar rotated = cosine_ * x + sine * y;
        y = cosine_ * y - Eigen::numext::conj(sine) * x;
        x = rotated;
    }

    Eigen::Index p_, q_;
    real cosine_;
    Scalar sine_;
};

/* The tangents of the rotations from the left and from the right that together remove the entries
 * (p, q) and (q, p), to first order. The entries (p, p) and (q, q) must be real, and differ in
 * size. */
template <class Scalar>
std::pair<Scalar, Scalar> two_sided_tangents(const dense<Scalar> &b, Eigen::Index p, Eigen::Index q)
{
    const real a = Eigen::numext::real(b(p, p)), d = Eigen::numext::real(b(q, q));
    const Scalar below = b(q, p), above = Eigen::numext::conj(b(p, q));
    const Scalar together = (below + above) / (a - d), opposed = (below - above) / (a + d);
    return {(together + opposed) / 2, (together - opposed) / 2};
}

/* The largest absolute value of the entries. It has no slope, and records no branch. */
template <class Derived> real largest(const Eigen::MatrixBase<Derived> &entries)
{
    real most = 0;
    for (Eigen::Index j = 0; j < entries.cols(); j++)
        for (Eigen::Index i = 0; i < entries.rows(); i++)
            most = fmax(most, Eigen::numext::abs(entries(i, j)));
    return value_only(most);
}

/* Tells whether two eigenvalues or singular values are too close for their vectors to have
 * slopes. */
class tie_test
{
public:
    /* The entries set the level of noise, which is a few times the error of Eigen's iterations. */
    template <class Derived>
    explicit tie_test(const Eigen::MatrixBase<Derived> &entries)
        : noise_(32 * DBL_EPSILON * largest(entries))
    {
    }

    /* Slopes divide by the gap, so a relative gap of 1e-10 still leaves them six digits. */
    template <class Scalar> bool operator()(const Scalar &a, const Scalar &b) const
    {
        using Eigen::numext::abs;
        return abs(a - b) <= noise_ + 1e-10 * abs(a);
    }

private:
    real noise_;
};

/* Marks a column as having no derivative with respect to whatever `cause` depends on. */
template <class Scalar>
void mark_undefined(dense<Scalar> &vectors, Eigen::Index column, const Scalar &cause)
{
    vectors.col(column).array() += undefined_slope(cause);
}

/* Returns a matrix with the slopes of u* a v, and with the `value` that Eigen found for that. */
template <class Scalar>
dense<Scalar> in_basis(const dense<Scalar> &value, const dense<Scalar> &u, const dense<Scalar> &a,
                       const dense<Scalar> &v)
{
    const dense<Scalar> moved = slopes_only(a).lazyProduct(v);
    return value + u.adjoint().lazyProduct(moved);
}

} // namespace adtape::detail

#endif
