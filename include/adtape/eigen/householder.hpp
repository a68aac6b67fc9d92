/* QR, Hessenberg and tridiagonal decompositions, which are made of Householder reflections.
 *
 * Eigen skips the reflection of a column that is already 0 below its first entry. If those zeros
 * are active, their slopes are lost. We then factorise again with the same pivots, and do reflect.
 * That changes the sign of a row of R, as any small change to the zeros would. */
#ifndef ADTAPE_EIGEN_HOUSEHOLDER_HPP
#define ADTAPE_EIGEN_HOUSEHOLDER_HPP

#include <adtape/eigen/decomposition.hpp>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

/* Eigen's blocked QR takes blocks of its matrix, and those of a twin have the plain matrix's type.
 * So the twin uses the plain matrix's routine. */
template <class Plain, class Taus, class Scalar, bool UnitStride>
struct Eigen::internal::householder_qr_inplace_blocked<adtape::detail::matrix_twin<Plain>, Taus,
                                                       Scalar, UnitStride>
    : householder_qr_inplace_blocked<Plain, Taus> {
};

namespace adtape::detail
{

/* Finds the reflection that clears x below its first entry, and returns its coefficient tau. It
 * overwrites x as Eigen does: with the first entry of the image, and then the rest of the
 * reflection's vector. */
template <class Vector> auto make_reflection(Vector &&x)
{
    using Scalar = typename std::decay_t<Vector>::Scalar;
    auto rest = x.tail(x.size() - 1);
    const Scalar first = x(0);
    const real squared = Eigen::numext::abs2(first) + rest.squaredNorm();
    Scalar tau = 0;
    real beta = 0;
    if (!is_active(rest) && !is_active(Eigen::numext::imag(first))) {
        x.makeHouseholderInPlace(tau, beta);
    } else if (squared <= DBL_MIN) {
        /* A vector of zeros has no direction, and so no derivative. Eigen would not apply a
         * reflection whose coefficient is exactly 0, and the NaN slope would be lost. */
        tau = DBL_MIN + undefined_slope(rest.sum() + first);
        beta = Eigen::numext::real(first * (1 - tau));
        rest.setZero();
    } else {
        beta = select(Eigen::numext::real(first) >= 0, -1, 1) * sqrt(squared);
        rest /= first - beta;
        tau = Eigen::numext::conj((beta - first) / beta);
    }
    x(0) = beta;
    return tau;
}

/* Whether Eigen skipped a reflection, given its coefficients and the length of the first column. A
 * last column of one real entry needs no reflection, so it does not count. */
template <class Taus> bool has_skipped(const Taus &taus, Eigen::Index length)
{
    const Eigen::Index count = is_complex<typename Taus::Scalar> ? length : length - 1;
    for (Eigen::Index k = 0; k < std::min(count, taus.size()); k++)
        if (is_constant_zero(taus(k)))
            return true;
    return false;
}

/* One step of QR: clears the column below (row, column), and reflects the columns to its right. */
template <class Matrix> auto reflect_column(Matrix &a, Eigen::Index row, Eigen::Index column)
{
    const Eigen::Index length = a.rows() - row;
    const auto tau = make_reflection(a.col(column).tail(length));
    dense<typename Matrix::Scalar> scratch(a.cols(), 1);
    a.bottomRightCorner(length, a.cols() - column - 1)
        .applyHouseholderOnTheLeft(a.col(column).tail(length - 1), tau, scratch.data());
    return tau;
}

/* QR without pivoting, in place, packed as Eigen does. */
template <class Matrix, class Taus> void factor_qr(Matrix &a, Taus &taus)
{
    for (Eigen::Index k = 0; k < taus.size(); k++)
        taus(k) = reflect_column(a, k, k);
}

/* The base of the classes below. After Eigen's compute() on an active matrix, it calls
 * Self::correct, which factorises again if a reflection was skipped. */
template <class Self, class Matrix, class Base> class householder_base : public Base
{
public:
    using Base::Base;

    template <class Input> Self &compute(const Eigen::EigenBase<Input> &input)
    {
        const Matrix a = input.derived();
        Base::compute(a);
        Self &self = static_cast<Self &>(*this);
        if (is_active(a))
            self.correct(a);
        return self;
    }
};

/* Corrects HouseholderQR. */
template <class Matrix, class Base> struct qr : householder_base<qr<Matrix, Base>, Matrix, Base> {
    using qr::householder_base::householder_base;

    void correct(const Matrix &a)
    {
        if (has_skipped(this->m_hCoeffs, a.rows()))
            factor_qr(this->m_qr = a, this->m_hCoeffs);
    }
};

/* Corrects ColPivHouseholderQR. */
template <class Matrix, class Base>
struct column_qr : householder_base<column_qr<Matrix, Base>, Matrix, Base> {
    using column_qr::householder_base::householder_base;

    void correct(const Matrix &a)
    {
        if (has_skipped(this->m_hCoeffs, a.rows()))
            factor_qr(this->m_qr = a * this->colsPermutation(), this->m_hCoeffs);
    }
};

/* Corrects FullPivHouseholderQR. */
template <class Matrix, class Base>
struct full_qr : householder_base<full_qr<Matrix, Base>, Matrix, Base> {
    using full_qr::householder_base::householder_base;

    void correct(const Matrix &a)
    {
        if (!has_skipped(this->m_hCoeffs, a.rows()))
            return;
        auto &packed = this->m_qr = a * this->colsPermutation();
        for (Eigen::Index k = 0; k < this->m_hCoeffs.size(); k++) {
            const Eigen::Index width = a.cols() - k, other = this->rowsTranspositions()(k);
            packed.row(k).tail(width).swap(packed.row(other).tail(width));
            this->m_hCoeffs(k) = reflect_column(packed, k, k);
        }
    }
};

/* Corrects CompleteOrthogonalDecomposition. After QR, reflections from the right clear the columns
 * beyond the rank, from the last row up. */
template <class Matrix, class Base>
struct complete_qr : householder_base<complete_qr<Matrix, Base>, Matrix, Base> {
    using complete_qr::householder_base::householder_base;

    void correct(const Matrix &a)
    {
        const Eigen::Index rank = this->rank(), width = a.cols() - rank + 1;
        if (width == 1 && !has_skipped(this->hCoeffs(), a.rows()))
            return;
        auto &packed = writable(this->matrixQTZ()) = a * this->colsPermutation();
        factor_qr(packed, writable(this->hCoeffs()));
        dense<typename Matrix::Scalar> scratch(a.rows(), 1);
        for (Eigen::Index k = rank - 1; width > 1 && k >= 0; k--) {
            packed.col(k).head(k + 1).swap(packed.col(rank - 1).head(k + 1));
            this->m_zCoeffs(k) = make_reflection(packed.row(k).tail(width));
            packed.topRightCorner(k, width).applyHouseholderOnTheRight(
                packed.row(k).tail(width - 1).adjoint(), this->m_zCoeffs(k), scratch.data());
            packed.col(k).head(k + 1).swap(packed.col(rank - 1).head(k + 1));
        }
    }
};

/* Reduces `a` to Hessenberg form in place, packed as Eigen does. */
template <class Matrix, class Taus> void reduce_to_hessenberg(Matrix &a, Taus &taus)
{
    dense<typename Matrix::Scalar> scratch(a.rows(), 1);
    for (Eigen::Index k = 0; k + 1 < a.rows(); k++) {
        const Eigen::Index length = a.rows() - k - 1;
        taus(k) = reflect_column(a, k + 1, k);
        a.rightCols(length).applyHouseholderOnTheRight(
            a.col(k).tail(length - 1), Eigen::numext::conj(taus(k)), scratch.data());
    }
}

/* Corrects HessenbergDecomposition. */
template <class Matrix, class Base>
struct hessenberg : householder_base<hessenberg<Matrix, Base>, Matrix, Base> {
    void correct(const Matrix &a)
    {
        if (has_skipped(this->m_hCoeffs, a.rows() - 1))
            reduce_to_hessenberg(this->m_matrix = a, this->m_hCoeffs);
    }
};

/* Corrects Tridiagonalization. The Hessenberg form of a Hermitian matrix is tridiagonal. */
template <class Matrix, class Base>
struct tridiagonal : householder_base<tridiagonal<Matrix, Base>, Matrix, Base> {
    void correct(const Matrix &a)
    {
        if (!has_skipped(this->m_hCoeffs, a.rows() - 1))
            return;
        Matrix whole = a.template selfadjointView<Eigen::Lower>();
        reduce_to_hessenberg(whole, this->m_hCoeffs);
        this->m_matrix.template triangularView<Eigen::Lower>() = whole;
    }
};

} // namespace adtape::detail

AD_FOR_EACH_SCALAR_(AD_SPECIALISE_FACTORS_, HouseholderQR, qr, (), ())
AD_SPECIALISE_PIVOTED_(ColPivHouseholderQR, column_qr)
AD_SPECIALISE_PIVOTED_(FullPivHouseholderQR, full_qr)
AD_SPECIALISE_PIVOTED_(CompleteOrthogonalDecomposition, complete_qr)
AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, HessenbergDecomposition, hessenberg, (), ())
AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, Tridiagonalization, tridiagonal, (), ())

#endif
