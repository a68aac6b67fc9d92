/* Singular value decompositions, with slopes from the Newton steps of newton.hpp. */
#ifndef ADTAPE_EIGEN_SVD_HPP
#define ADTAPE_EIGEN_SVD_HPP

#include <adtape/eigen/newton.hpp>

#include <Eigen/SVD>

namespace adtape::detail
{

/* Takes one Newton step towards orthonormal columns. It changes their slopes, and no value. */
template <class Scalar> void orthonormalise(dense<Scalar> &u)
{
    const dense<Scalar> excess = slopes_only<dense<Scalar>>(u.adjoint().lazyProduct(u));
    u -= dense<Scalar>(u.lazyProduct(excess)) / Scalar(2);
}

/* The decomposition a = u sigma v* of a matrix with no more columns than rows. If u is a full
 * basis, it has more columns than a. */
template <class Scalar> class singular_triple
{
public:
    dense<Scalar> u, v;
    Eigen::Matrix<real, Eigen::Dynamic, 1> sigma;

    /* Gives the decomposition, which Eigen computed from the values alone, its slopes with respect
     * to a. */
    void attach_slopes(const dense<Scalar> &a)
    {
        const Eigen::Index n = a.cols();
        const tie_test tied(sigma);
        dense<Scalar> complement = u.rightCols(u.cols() - n), b, out_of_range;
        u.conservativeResize(Eigen::NoChange, n);
        for (int sweep = 0; sweep < newton_sweeps; sweep++) {
            const dense<Scalar> image = a.lazyProduct(v);
            b = slopes_only<dense<Scalar>>(u.adjoint().lazyProduct(image));
            b.diagonal() += sigma.template cast<Scalar>();
            rotate_pairs(b, tied);
            if (a.rows() == n)
                continue;
            /* The range of a tall matrix can move out of the span of u, which must move with it. */
            out_of_range = slopes_only<dense<Scalar>>(a.lazyProduct(v) - u.lazyProduct(b));
            for (Eigen::Index k = 0; k < n; k++)
                if (!tied(sigma(k), real(0)))
                    u.col(k) += out_of_range.col(k) / b(k, k);
            orthonormalise(u);
        }
        /* The other columns of a full basis must stay orthogonal to those of the range. */
        complement -=
            u.lazyProduct(slopes_only<dense<Scalar>>(u.adjoint().lazyProduct(complement)));
        orthonormalise(complement);
        sigma = b.diagonal().real();
        u.conservativeResize(Eigen::NoChange, n + complement.cols());
        u.rightCols(complement.cols()) = complement;
        mark_ties(b, out_of_range, tied);
    }

private:
    /* One Newton sweep over b = u* a v. It makes the diagonal real, and removes the rest. */
    void rotate_pairs(dense<Scalar> &b, const tie_test &tied)
    {
        for (Eigen::Index p = 0; is_complex<Scalar> && p < b.rows(); p++)
            if (!tied(sigma(p), real(0))) {
                const Scalar phase = b(p, p) / Eigen::numext::abs(b(p, p));
                b.row(p) *= Eigen::numext::conj(phase);
                u.col(p) *= phase;
            }
        for (Eigen::Index p = 0; p < b.rows(); p++)
            for (Eigen::Index q = p + 1; q < b.rows(); q++) {
                if (tied(sigma(p), sigma(q)))
                    continue;
                const auto [left, right] = two_sided_tangents(b, p, q);
                const plane_rotation<Scalar> rows(p, q, left), columns(p, q, right);
                rows.rotate_rows(b);
                rows.rotate_columns(u);
                columns.rotate_columns(b);
                columns.rotate_columns(v);
            }
    }

    /* Marks the derivatives that do not exist. Equal singular values have none for their vectors,
     * and no second derivatives themselves. In a tall matrix, the same holds for a singular value
     * of 0, whose left vector cannot be told from those beyond the range. */
    void mark_ties(const dense<Scalar> &b, const dense<Scalar> &out_of_range, const tie_test &tied)
    {
        for (Eigen::Index p = 0; p < b.rows(); p++) {
            for (Eigen::Index q = 0; q < b.rows(); q++)
                if (q != p && tied(sigma(p), sigma(q))) {
                    mark_undefined(u, p, b(p, q) + b(q, p));
                    mark_undefined(v, p, b(p, q) + b(q, p));
                    sigma(p) += undefined_curvature(b(p, q)) + undefined_curvature(b(q, p));
                }
            if (out_of_range.size() == 0 || !tied(sigma(p), real(0)))
                continue;
            for (Eigen::Index k = 0; k < u.cols(); k++)
                if (k == p || k >= b.rows())
                    mark_undefined(u, k, out_of_range.col(p).sum());
            for (Eigen::Index i = 0; i < out_of_range.rows(); i++)
                sigma(p) += undefined_curvature(out_of_range(i, p));
        }
    }
};

/* Names Eigen's own class for the same algorithm and another matrix type, with its options left to
 * run time. */
template <class Svd, class Matrix> struct same_svd;

template <class Old, int Options, class Matrix>
struct same_svd<Eigen::JacobiSVD<Old, Options>, Matrix> {
    using type = Eigen::JacobiSVD<matrix_twin<Matrix>>;
};

template <class Old AD_IN_EIGEN_5_(, int Options), class Matrix>
struct same_svd<Eigen::BDCSVD<Old AD_IN_EIGEN_5_(, Options)>, Matrix> {
    using type = Eigen::BDCSVD<matrix_twin<Matrix>>;
};

/* Eigen 5 deprecates options at run time, but they are the only ones that 3.4 has. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Corrects JacobiSVD and BDCSVD. */
template <class Matrix, class Base> class svd : public Base
{
public:
    using typename Base::Scalar;

    template <class Input> svd &compute(const Eigen::EigenBase<Input> &input)
    {
        /* NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may be an expression */
        const Matrix a = input.derived();
        if (options_)
            return compute_as_asked(a);
        Base::compute(matrix_twin<Matrix>(value_only(a)));
        return correct(a);
    }

    template <class Input> svd &compute(const Eigen::EigenBase<Input> &input, unsigned options)
    {
        set_options(options);
        return compute_as_asked(input.derived());
    }

protected:
    void set_options(unsigned options)
    {
        options_ = options;
    }

private:
    /* Uses the options that were given at run time, unless the type has options of its own. */
    svd &compute_as_asked(const Matrix &a)
    {
        if constexpr (!(false AD_IN_EIGEN_5_(|| Eigen::internal::get_computation_options(
                                                    Eigen::internal::traits<Base>::Options))))
            Base::compute(matrix_twin<Matrix>(value_only(a)), options_);
        else
            Base::compute(matrix_twin<Matrix>(value_only(a)));
        return correct(a);
    }

    svd &correct(const Matrix &a)
    {
        if (!is_active(a) || this->info() != Eigen::Success)
            return *this;
        if (this->computeU() && this->computeV())
            return correct_from(*this, a);
        /* The Newton steps need both bases, so the matrix is decomposed again. Only a matrix of
         * run-time size can have thin ones. */
        constexpr bool fixed = Matrix::SizeAtCompileTime != Eigen::Dynamic;
        using Plain = std::conditional_t<fixed, Matrix, dense<Scalar>>;
        const unsigned options =
            (fixed || this->m_computeFullU ? Eigen::ComputeFullU : Eigen::ComputeThinU) |
            (fixed || this->m_computeFullV ? Eigen::ComputeFullV : Eigen::ComputeThinV);
        return correct_from(
            typename same_svd<Base, Plain>::type(matrix_twin<Plain>(value_only(a)), options), a);
    }

    /* Takes the slopes from a decomposition that has both bases. A wide matrix is transposed. */
    template <class Solved> svd &correct_from(const Solved &solved, const Matrix &a)
    {
        const bool wide = a.cols() > a.rows();
        singular_triple<Scalar> triple;
        dense<Scalar> &u = wide ? triple.v : triple.u, &v = wide ? triple.u : triple.v;
        u = solved.matrixU();
        v = solved.matrixV();
        triple.sigma = solved.singularValues();
        triple.attach_slopes(wide ? dense<Scalar>(a.adjoint()) : dense<Scalar>(a));
        this->m_singularValues = triple.sigma;
        if (this->computeU())
            this->m_matrixU = u.leftCols(this->m_matrixU.cols());
        if (this->computeV())
            this->m_matrixV = v.leftCols(this->m_matrixV.cols());
        return *this;
    }

    unsigned options_ = 0;
};

#pragma GCC diagnostic pop

} // namespace adtape::detail

AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, JacobiSVD, svd, (, int Choices), (, Choices))
AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, BDCSVD, svd, (AD_IN_EIGEN_5_(, int Choices)),
                    (AD_IN_EIGEN_5_(, Choices)))

#endif
