/* Determinants with the right derivatives at singular matrices.
 *
 * Eigen multiplies the pivots of an LU factorisation. That gives the right value, but where a pivot
 * is 0 the elimination skips a step, and the slopes are not the cofactors. The slopes are then
 * taken from a formula that does not divide by small pivots. */
#ifndef ADTAPE_EIGEN_DETERMINANT_HPP
#define ADTAPE_EIGEN_DETERMINANT_HPP

#include <adtape/eigen/decomposition.hpp>

#include <Eigen/LU>

namespace adtape::detail
{

/* The algorithm of Bird, "A simple division-free algorithm for computing determinants" (2011). It
 * takes n^4 steps, so it suits only small matrices. */
template <class Scalar> Scalar determinant_without_division(const dense<Scalar> &a)
{
    const Eigen::Index n = a.rows();
    dense<Scalar> x = a;
    for (Eigen::Index round = 1; round < n; round++) {
        dense<Scalar> upper = x.template triangularView<Eigen::StrictlyUpper>();
        for (Eigen::Index i = n - 1; i-- > 0;)
            upper(i, i) = upper(i + 1, i + 1) - x(i + 1, i + 1);
        x = upper.lazyProduct(a);
    }
    return n % 2 ? x(0, 0) : -x(0, 0);
}

/* Eliminates with full pivoting, which leaves the singular part of the matrix in a small corner.
 * The determinant of that corner is found without division. */
template <class Scalar> Scalar determinant_at_any_rank(dense<Scalar> a)
{
    /* The determinant of a k by k block of zeros has no derivatives but 0 below the order k. So a
     * block of zeros that is larger than this affects no derivative that anyone takes, and the
     * product of its diagonal can stand for it. */
    constexpr Eigen::Index corner = 6;
    Scalar product = 1;
    for (Eigen::Index n = a.rows(), row = 0, column = 0; n > corner; n--) {
        if (a.topLeftCorner(n, n).cwiseAbs().maxCoeff(&row, &column) == 0)
            return product * a.diagonal().head(n).prod();
        const Eigen::Index last = n - 1;
        a.row(row).swap(a.row(last));
        a.col(column).swap(a.col(last));
        product *= (row == last) == (column == last) ? a(last, last) : -a(last, last);
        for (Eigen::Index j = 0; j < last; j++)
            a.col(j).head(last) -= a(last, j) / a(last, last) * a.col(last).head(last);
    }
    const Eigen::Index rest = std::min(a.rows(), corner);
    return product * determinant_without_division<Scalar>(a.topLeftCorner(rest, rest));
}

/* Corrects determinant() of PartialPivLU and FullPivLU. It keeps the matrix for that. */
template <class Matrix, class Base> class lu : public Base
{
public:
    using Base::Base;
    using typename Base::Scalar;

    template <class Input> lu &compute(const Eigen::EigenBase<Input> &a)
    {
        matrix_ = a.derived();
        Base::compute(matrix_);
        return *this;
    }

    Scalar determinant() const
    {
        const Scalar value = Base::determinant();
        if (!is_active(matrix_) || !has_small_pivot())
            return value;
        return value_only(value) + slopes_only(determinant_at_any_rank<Scalar>(matrix_));
    }

private:
    /* A pivot that is p times the largest magnifies the rounding error of a second derivative by 1
     * / p. The threshold thus keeps about ten digits. */
    bool has_small_pivot() const
    {
        real least = HUGE_VAL, most = 0;
        for (Eigen::Index k = 0; k < matrix_.rows(); k++) {
            const real size = Eigen::numext::abs(this->matrixLU()(k, k));
            least = fmin(least, size);
            most = fmax(most, size);
        }
        return least <= 1e-6 * most;
    }

    Matrix matrix_;
};

} // namespace adtape::detail

AD_SPECIALISE_PIVOTED_(PartialPivLU, lu)
AD_SPECIALISE_PIVOTED_(FullPivLU, lu)

#endif
