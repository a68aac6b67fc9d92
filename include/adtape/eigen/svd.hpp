/* Singular value decompositions, with slopes from Newton steps. */
#ifndef ADTAPE_EIGEN_SVD_HPP
#define ADTAPE_EIGEN_SVD_HPP

#include <adtape/eigen/newton.hpp>

#include <Eigen/SVD>

namespace adtape::detail
{

/* One Newton step towards orthonormal columns. */
template <class Scalar> void orthonormalise(dense<Scalar> &u)
{
    const dense<Scalar> excess = change<dense<Scalar>>(u.adjoint().lazyProduct(u));
    u -= dense<Scalar>(u.lazyProduct(excess)) / Scalar(2);
}

/* a = u sigma v*, where a has no more columns than rows. u may have columns beyond those of a. */
template <class Scalar> class singular_triple
{
public:
    dense<Scalar> u, v;
    Eigen::Matrix<real, Eigen::Dynamic, 1> sigma;

    /* Gives it the slopes of the matrix that it was computed from. */
    void follow(const dense<Scalar> &a)
    {
        const Eigen::Index n = a.cols();
        const tie_test tied(sigma);
        dense<Scalar> beyond = u.rightCols(u.cols() - n), b, outside;
        u.conservativeResize(Eigen::NoChange, n);
        for (int sweep = 0; sweep < newton_sweeps; sweep++) {
            const dense<Scalar> image = a.lazyProduct(v);
            b = change<dense<Scalar>>(u.adjoint().lazyProduct(image));
            b.diagonal() += sigma.template cast<Scalar>();
            rotate_pairs(b, tied);
            if (a.rows() == n)
                continue;
            /* The columns of u must also follow the range of a. */
            outside = change<dense<Scalar>>(a.lazyProduct(v) - u.lazyProduct(b));
            for (Eigen::Index k = 0; k < n; k++)
                if (!tied(sigma(k), real(0)))
                    u.col(k) += outside.col(k) / b(k, k);
            orthonormalise(u);
        }
        beyond -= u.lazyProduct(change<dense<Scalar>>(u.adjoint().lazyProduct(beyond)));
        orthonormalise(beyond);
        sigma = b.diagonal().real();
        u.conservativeResize(Eigen::NoChange, n + beyond.cols());
        u.rightCols(beyond.cols()) = beyond;
        mark_ties(b, outside, tied);
    }

private:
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
                rows.turn_rows(b);
                rows.turn_columns(u);
                columns.turn_columns(b);
                columns.turn_columns(v);
            }
    }

    /* Equal singular values have no slopes for their vectors, and no second derivatives. Neither
     * has a singular value of 0 for the vectors that a tall matrix leaves free. */
    void mark_ties(const dense<Scalar> &b, const dense<Scalar> &outside, const tie_test &tied)
    {
        for (Eigen::Index p = 0; p < b.rows(); p++) {
            for (Eigen::Index q = 0; q < b.rows(); q++)
                if (q != p && tied(sigma(p), sigma(q))) {
                    mark_undefined(u, p, b(p, q) + b(q, p));
                    mark_undefined(v, p, b(p, q) + b(q, p));
                    sigma(p) += undefined_curvature(b(p, q)) + undefined_curvature(b(q, p));
                }
            if (outside.size() == 0 || !tied(sigma(p), real(0)))
                continue;
            for (Eigen::Index k = 0; k < u.cols(); k++)
                if (k == p || k >= b.rows())
                    mark_undefined(u, k, outside.col(p).sum());
            for (Eigen::Index i = 0; i < outside.rows(); i++)
                sigma(p) += undefined_curvature(outside(i, p));
        }
    }
};

/* The same algorithm for another matrix type, with its options left to run time. */
template <class Svd, class Matrix> struct same_svd;

template <class Old, int Options, class Matrix>
struct same_svd<Eigen::JacobiSVD<Old, Options>, Matrix> {
    using type = Eigen::JacobiSVD<twin<Matrix>>;
};

template <class Old AD_IN_EIGEN_5_(, int Options), class Matrix>
struct same_svd<Eigen::BDCSVD<Old AD_IN_EIGEN_5_(, Options)>, Matrix> {
    using type = Eigen::BDCSVD<twin<Matrix>>;
};

/* Eigen 5 deprecates options at run time, but they are the only ones that 3.4 has. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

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
        Base::compute(twin<Matrix>(stopped(a)));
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
    svd &compute_as_asked(const Matrix &a)
    {
        if constexpr (!(false AD_IN_EIGEN_5_(|| Eigen::internal::get_computation_options(
                                                    Eigen::internal::traits<Base>::Options))))
            Base::compute(twin<Matrix>(stopped(a)), options_);
        else
            Base::compute(twin<Matrix>(stopped(a)));
        return correct(a);
    }

    svd &correct(const Matrix &a)
    {
        if (!is_active(a) || this->info() != Eigen::Success)
            return *this;
        if (this->computeU() && this->computeV())
            return take_from(*this, a);
        /* The steps need both bases. Only a matrix of run-time size can have thin ones. */
        constexpr bool fixed = Matrix::SizeAtCompileTime != Eigen::Dynamic;
        using Plain = std::conditional_t<fixed, Matrix, dense<Scalar>>;
        const unsigned options =
            (fixed || this->m_computeFullU ? Eigen::ComputeFullU : Eigen::ComputeThinU) |
            (fixed || this->m_computeFullV ? Eigen::ComputeFullV : Eigen::ComputeThinV);
        return take_from(typename same_svd<Base, Plain>::type(twin<Plain>(stopped(a)), options), a);
    }

    template <class Solved> svd &take_from(const Solved &solved, const Matrix &a)
    {
        const bool wide = a.cols() > a.rows();
        singular_triple<Scalar> triple;
        dense<Scalar> &u = wide ? triple.v : triple.u, &v = wide ? triple.u : triple.v;
        u = solved.matrixU();
        v = solved.matrixV();
        triple.sigma = solved.singularValues();
        triple.follow(wide ? dense<Scalar>(a.adjoint()) : dense<Scalar>(a));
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
