/* Eigenvalues and Schur forms, with slopes from the Newton steps of newton.hpp. Eigen's other
 * eigensolvers and its matrix functions are built on the four classes that are specialised here. */
#ifndef ADTAPE_EIGEN_EIGENVALUES_HPP
#define ADTAPE_EIGEN_EIGENVALUES_HPP

#include <adtape/eigen/determinant.hpp>
#include <adtape/eigen/newton.hpp>

#include <Eigen/Eigenvalues>

namespace adtape::detail
{

/* Removes the slopes from the entries off the diagonal of the Hermitian t, and rotates its basis u
 * to match. At a repeated eigenvalue the vectors have no derivatives, and are marked so. Those
 * eigenvalues keep first derivatives, whose sum is right, but have no second ones. */
template <class Scalar> void diagonalise(dense<Scalar> &t, dense<Scalar> &u)
{
    const tie_test tied(t.diagonal());
    std::vector<std::pair<Eigen::Index, Eigen::Index>> ties;
    for (int sweep = 0; sweep < newton_sweeps; sweep++) {
        ties.clear();
        for (Eigen::Index p = 0; p < t.rows(); p++)
            for (Eigen::Index q = p + 1; q < t.rows(); q++) {
                if (tied(t(p, p), t(q, q))) {
                    ties.emplace_back(p, q);
                    continue;
                }
                const plane_rotation<Scalar> rotation(
                    p, q, t(q, p) / Eigen::numext::real(t(p, p) - t(q, q)));
                rotation.rotate_rows(t);
                rotation.rotate_columns(t);
                rotation.rotate_columns(u);
            }
    }
    for (const auto &[p, q] : ties)
        for (const Eigen::Index k : {p, q}) {
            mark_undefined(u, k, t(q, p));
            t(k, k) += undefined_curvature(t(q, p));
        }
}

/* Corrects SelfAdjointEigenSolver. */
template <class Matrix, class Base> class symmetric_eigen : public Base
{
public:
    using typename Base::Scalar;

    template <class Input>
    symmetric_eigen &compute(const Eigen::EigenBase<Input> &input,
                             int options = Eigen::ComputeEigenvectors)
    {
        /* NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may be an expression */
        const Matrix a = input.derived();
        Base::compute(value_only(a), with_vectors(a, options));
        return correct(a);
    }

    symmetric_eigen &computeDirect(const Matrix &a, int options = Eigen::ComputeEigenvectors)
    {
        Base::computeDirect(value_only(a), with_vectors(a, options));
        return correct(a);
    }

    symmetric_eigen &computeFromTridiagonal(const typename Base::RealVectorType &diagonal,
                                            const typename Base::SubDiagonalType &below,
                                            int options = Eigen::ComputeEigenvectors)
    {
        Matrix a = diagonal.template cast<Scalar>().asDiagonal();
        for (Eigen::Index k = 0; k + 1 < a.rows(); k++)
            a(k + 1, k) = below(k);
        Base::computeFromTridiagonal(value_only(diagonal), value_only(below),
                                     with_vectors(a, options));
        return correct(a);
    }

private:
    /* The Newton steps need the eigenvectors, even if the user did not ask for them. */
    static int with_vectors(const Matrix &a, int options)
    {
        return is_active(a) ? int(Eigen::ComputeEigenvectors) : options;
    }

    symmetric_eigen &correct(const Matrix &a)
    {
        if (!is_active(a) || this->info() != Eigen::Success)
            return *this;
        dense<Scalar> u = this->m_eivec, whole = a.template selfadjointView<Eigen::Lower>();
        whole.diagonal() = a.diagonal().real().template cast<Scalar>();
        dense<Scalar> t =
            in_basis<Scalar>(this->m_eivalues.template cast<Scalar>().asDiagonal(), u, whole, u);
        diagonalise(t, u);
        this->m_eivalues = t.diagonal().real();
        this->m_eivec = u;
        return *this;
    }
};

/* A generalised Schur form, s = q* a z and t = q* b z, of the pair of matrices (a, b). For the
 * Schur form of a single matrix, t is empty and q equals z. A real s has a 2 by 2 block on its
 * diagonal for each pair of complex eigenvalues. */
template <class Scalar> class schur_form
{
public:
    dense<Scalar> s, t, q, z;

    /* Gives the form, which Eigen computed from the values alone, its slopes with respect to a and
     * b. */
    void attach_slopes(const dense<Scalar> &a, const dense<Scalar> &b)
    {
        std::vector<block> blocks;
        for (Eigen::Index k = 0; k < s.rows(); k += blocks.back().size)
            blocks.push_back({k, k + 1 < s.rows() && s(k + 1, k) != Scalar(0) ? 2 : 1});
        const tie_test tied(s);
        s = in_basis(s, q, a, z);
        if (is_pair()) {
            unit_of_t_ = largest(s) / largest(t);
            t = in_basis(t, q, b, z);
        }
        /* The blocks are cleared column by column, from the bottom up. In that order, a rotation
         * disturbs the blocks that are already clear only to second order. */
        for (int sweep = 0; sweep < newton_sweeps; sweep++)
            for (size_t j = 0; j < blocks.size(); j++)
                for (size_t i = blocks.size() - 1; i > j; i--)
                    clear(blocks[i], blocks[j], tied);
        for (const block &each : blocks) {
            const Eigen::Index end = each.first + each.size;
            s.block(end, each.first, s.rows() - end, each.size).setZero();
            if (is_pair() && each.size == 2)
                diagonalise_block_of_t(each.first);
        }
        t.template triangularView<Eigen::StrictlyLower>().setZero();
    }

private:
    /* The rows and columns of one block on the diagonal. */
    struct block {
        Eigen::Index first, size;
    };

    bool is_pair() const
    {
        return t.size() > 0;
    }

    /* Rotates the rows i and j by the tangent `left`, and those columns by `right`. */
    void rotate(Eigen::Index i, Eigen::Index j, const Scalar &left, const Scalar &right)
    {
        const plane_rotation<Scalar> rows(j, i, left), columns(j, i, right);
        for (dense<Scalar> *form : {&s, &t}) {
            rows.rotate_rows(*form);
            columns.rotate_columns(*form);
        }
        rows.rotate_columns(q);
        if (is_pair())
            columns.rotate_columns(z);
    }

    /* Removes the slopes from the block (I, J) below the diagonal. The tangents L and R of the
     * rotations solve the Sylvester equation L s_JJ - s_II R = s_IJ. A pair adds the same equation
     * for t, and a single matrix has L = R. If the two diagonal blocks have an eigenvalue in
     * common, there is no solution and no derivative. */
    void clear(block rows, block columns, const tie_test &tied)
    {
        const Eigen::Index count = rows.size * columns.size, right = is_pair() ? count : 0;
        const auto at = [&](Eigen::Index i, Eigen::Index j) { return i + rows.size * j; };
        dense<Scalar> system = dense<Scalar>::Zero(count + right, count + right),
                      sides(count + right, 1);
        for (Eigen::Index offset = 0; offset <= right; offset += count) {
            const dense<Scalar> &form = offset ? t : s;
            const real unit = offset ? unit_of_t_ : 1;
            for (Eigen::Index j = 0; j < columns.size; j++)
                for (Eigen::Index i = 0; i < rows.size; i++) {
                    const Eigen::Index equation = offset + at(i, j);
                    sides(equation) = unit * form(rows.first + i, columns.first + j);
                    for (Eigen::Index k = 0; k < columns.size; k++)
                        system(equation, at(i, k)) +=
                            unit * form(columns.first + k, columns.first + j);
                    for (Eigen::Index k = 0; k < rows.size; k++)
                        system(equation, right + at(k, j)) -=
                            unit * form(rows.first + i, rows.first + k);
                }
        }
        const Eigen::FullPivLU<dense<Scalar>> lu(system);
        const Scalar least = lu.matrixLU()(count + right - 1, count + right - 1),
                     own = s(rows.first, rows.first);
        const dense<Scalar> tangents = tied(own, own + least)
                                           ? dense<Scalar>(dense<Scalar>::Constant(
                                                 count + right, 1, undefined_slope(sides.sum())))
                                           : dense<Scalar>(lu.solve(sides));
        for (Eigen::Index j = 0; j < columns.size; j++)
            for (Eigen::Index i = 0; i < rows.size; i++)
                rotate(rows.first + i, columns.first + j, tangents(at(i, j)),
                       tangents(right + at(i, j)));
    }

    /* Where s has a 2 by 2 block, Eigen makes that block of t diagonal. This does so for the
     * slopes. */
    void diagonalise_block_of_t(Eigen::Index k)
    {
        const tie_test tied(t.diagonal());
        for (int sweep = 0; sweep < newton_sweeps; sweep++) {
            if (tied(Eigen::numext::abs(t(k, k)), Eigen::numext::abs(t(k + 1, k + 1)))) {
                const Scalar none = undefined_slope(t(k, k + 1) + t(k + 1, k));
                rotate(k + 1, k, none, none);
                break;
            }
            const auto [left, right] = two_sided_tangents(t, k, k + 1);
            rotate(k + 1, k, left, right);
        }
        t(k, k + 1) = 0;
    }

    /* t may have other units than s. This factor brings its equations to the size of those of s. */
    real unit_of_t_;
};

/* Corrects RealSchur and ComplexSchur. */
template <class Matrix, class Base> class schur : public Base
{
public:
    template <class Input> schur &compute(const Eigen::EigenBase<Input> &input, bool with_u = true)
    {
        /* NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may be an expression */
        const Matrix a = input.derived();
        Base::compute(value_only(a), with_u || is_active(a));
        return correct(a);
    }

    template <class Hessenberg, class Basis>
    schur &computeFromHessenberg(const Hessenberg &h, const Basis &q, bool with_u = true)
    {
        using Form = typename std::decay_t<decltype(this->matrixT())>::PlainObject;
        const Form a = h;
        Base::computeFromHessenberg(value_only(a), Form::Identity(a.rows(), a.cols()), true);
        correct(a);
        if (with_u)
            writable(this->matrixU()) = Form(q) * this->matrixU();
        return *this;
    }

private:
    template <class Input> schur &correct(const Input &a)
    {
        if (!is_active(a) || this->info() != Eigen::Success)
            return *this;
        using Entry = typename std::decay_t<decltype(this->matrixT())>::Scalar;
        schur_form<Entry> form;
        form.s = this->matrixT();
        form.q = form.z = this->matrixU();
        form.attach_slopes(a.template cast<Entry>(), {});
        writable(this->matrixT()) = form.s;
        writable(this->matrixU()) = form.q;
        return *this;
    }
};

/* Corrects RealQZ. */
template <class Matrix, class Base> class qz : public Base
{
public:
    qz &compute(const Matrix &a, const Matrix &b, bool with_bases = true)
    {
        const bool active = is_active(a) || is_active(b);
        Base::compute(value_only(a), value_only(b), with_bases || active);
        if (!active || this->info() != Eigen::Success)
            return *this;
        schur_form<typename Matrix::Scalar> form;
        form.s = this->matrixS();
        form.t = this->matrixT();
        form.q = this->matrixQ();
        form.z = this->matrixZ().adjoint();
        form.attach_slopes(a, b);
        writable(this->matrixS()) = form.s;
        writable(this->matrixT()) = form.t;
        writable(this->matrixQ()) = form.q;
        writable(this->matrixZ()) = form.z.adjoint();
        return *this;
    }
};

} // namespace adtape::detail

AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, SelfAdjointEigenSolver, symmetric_eigen, (), ())
AD_FOR_EACH_SCALAR_(AD_SPECIALISE_DENSE_, ComplexSchur, schur, (), ())
AD_SPECIALISE_DENSE_(adtape::real, RealSchur, schur, (), ())
AD_SPECIALISE_DENSE_(adtape::real, RealQZ, qz, (), ())

#endif
