/* The machinery that wraps one of Eigen's decompositions, so that its slopes can be corrected.
 *
 * Eigen has no hook for that. So we specialise Eigen::HouseholderQR<Matrix<real, ...>>, and the
 * others likewise. The specialisation derives from Eigen's own class, which does the work and
 * supplies the interface. But once specialised, that class can no longer be named with this matrix
 * type. It is therefore given a twin: a type that behaves the same, and that the specialisation
 * does not match. For a matrix type M, the chain of bases is:
 *
 *     Eigen::HouseholderQR<M>                 our specialisation, which the user names
 *     decomposition<M, ...>                   the constructors and setters, below
 *     qr<M, ...>                              compute() with the correction, in householder.hpp
 *     Eigen::HouseholderQR<matrix_twin<M>>    Eigen's own class */
#ifndef ADTAPE_EIGEN_DECOMPOSITION_HPP
#define ADTAPE_EIGEN_DECOMPOSITION_HPP

#include <adtape/eigen/scalar.hpp>

namespace adtape::detail
{

template <class Plain> struct matrix_twin;

} // namespace adtape::detail

/* A twin has the traits and the evaluator of its matrix type. */
template <class Plain>
struct Eigen::internal::traits<adtape::detail::matrix_twin<Plain>> : traits<Plain> {
};

template <class Plain>
struct Eigen::internal::evaluator<adtape::detail::matrix_twin<Plain>> : evaluator<Plain> {
    explicit evaluator(const Plain &a) : evaluator<Plain>(a)
    {
    }
};

namespace adtape::detail
{

/* A matrix that differs from `Matrix` only in its type. */
template <class Matrix> struct matrix_twin : Matrix {
    using Matrix::Matrix;
    using Matrix::operator=;

    matrix_twin() = default;

    matrix_twin(const Matrix &a) : Matrix(a)
    {
    }

    /* Eigen's HouseholderSequence needs these members to return the twin, and not its base. */
    using Nested = const matrix_twin &;

    matrix_twin &const_cast_derived() const
    {
        return const_cast<matrix_twin &>(*this);
    }

#if EIGEN_MAJOR_VERSION >= 5
    using Matrix::bottomRightCorner;

    auto bottomRightCorner(Eigen::Index rows, Eigen::Index columns)
    {
        return Eigen::Block<matrix_twin>(*this, this->rows() - rows, this->cols() - columns, rows,
                                         columns);
    }
#endif
};

/* Gives write access to a member of Eigen's class that only a const accessor reaches. That is sound
 * because the object that owns it is not const. */
template <class T> T &writable(const T &member)
{
    return const_cast<T &>(member);
}

/* Gives `Corrected` the constructors of Eigen's class. Inherited ones would call Eigen's compute(),
 * which corrects nothing. */
template <class Matrix, class Corrected> class decomposition : public Corrected
{
public:
    using MatrixType = Matrix;

    decomposition() = default;

    /* The sizes only let Eigen allocate early, so they are ignored. */
    explicit decomposition(Eigen::Index, Eigen::Index = 0)
    {
    }

    decomposition(Eigen::Index, Eigen::Index, unsigned options)
    {
        this->set_options(options);
    }

    template <class Input, class... Others>
    explicit decomposition(const Eigen::EigenBase<Input> &a, const Others &...others)
    {
        this->compute(a.derived(), others...);
    }

/* Eigen's setters return Eigen's class, so a chained call of compute() would correct nothing. These
 * return ours. */
#define AD_CHAINED_(name)                                                                          \
    template <class Value> decomposition &name(const Value &value)                                 \
    {                                                                                              \
        Corrected::name(value);                                                                    \
        return *this;                                                                              \
    }

    AD_CHAINED_(setMaxIterations)
    AD_CHAINED_(setThreshold)
    AD_CHAINED_(setTolerance)

#undef AD_CHAINED_
};

/* The same for a decomposition that works in place, in the memory of an Eigen::Ref. Eigen's
 * constructor overwrites the matrix, so a copy is taken first and factorised again. */
template <class Matrix, int Alignment, class Steps, class Corrected>
class decomposition<Eigen::Ref<Matrix, Alignment, Steps>, Corrected> : public Corrected
{
public:
    template <class Input>
    explicit decomposition(Eigen::EigenBase<Input> &a) : decomposition(a, Matrix(a.derived()))
    {
    }

private:
    template <class Input>
    decomposition(Eigen::EigenBase<Input> &a, const Matrix &copy) : Corrected(a)
    {
        this->compute(copy);
    }
};

} // namespace adtape::detail

/* Removes the parentheses that protect a macro argument with commas. */
#define AD_UNWRAP_(...) __VA_ARGS__

/* Specialises Eigen's class `Name` for the type `Matrix`, whose template parameters are
 * `matrix_parameters`. `corrected` is our class template that corrects the slopes. `parameters` and
 * `arguments` are Name's further template parameters, as declared and as passed, each after a
 * comma. All but `Name` and `corrected` are in parentheses. */
#define AD_SPECIALISE_(matrix_parameters, Matrix, Name, corrected, parameters, arguments)          \
    template <AD_UNWRAP_ matrix_parameters AD_UNWRAP_ parameters>                                  \
    class Eigen::Name<AD_UNWRAP_ Matrix AD_UNWRAP_ arguments>                                      \
        : public adtape::detail::decomposition<                                                    \
              AD_UNWRAP_ Matrix,                                                                   \
              adtape::detail::corrected<typename AD_UNWRAP_ Matrix::PlainObject,                   \
                                        Eigen::Name<adtape::detail::matrix_twin<AD_UNWRAP_ Matrix> \
                                                        AD_UNWRAP_ arguments>>>                    \
    {                                                                                              \
    public:                                                                                        \
        using Name::decomposition::decomposition;                                                  \
    };

/* Specialises a class for every Eigen::Matrix of this scalar. */
#define AD_SPECIALISE_DENSE_(Scalar, ...)                                                          \
    AD_SPECIALISE_((int Rows, int Cols, int Layout, int MostRows, int MostCols),                   \
                   (Eigen::Matrix<Scalar, Rows, Cols, Layout, MostRows, MostCols>), __VA_ARGS__)

/* Does so also for an Eigen::Ref of such a matrix, for a class that can work in place. */
#define AD_SPECIALISE_FACTORS_(Scalar, ...)                                                        \
    AD_SPECIALISE_DENSE_(Scalar, __VA_ARGS__)                                                      \
    AD_SPECIALISE_(                                                                                \
        (int Rows, int Cols, int Layout, int MostRows, int MostCols, int Alignment, class Steps),  \
        (Eigen::Ref<Eigen::Matrix<Scalar, Rows, Cols, Layout, MostRows, MostCols>, Alignment,      \
                    Steps>),                                                                       \
        __VA_ARGS__)

/* Does that for both of our scalars, for a class with pivoting. Eigen 5 gives those one more
 * template parameter, the index type of the permutation. */
#define AD_SPECIALISE_PIVOTED_(Name, corrected)                                                    \
    AD_FOR_EACH_SCALAR_(AD_SPECIALISE_FACTORS_, Name, corrected, (AD_IN_EIGEN_5_(, class Pivot)),  \
                        (AD_IN_EIGEN_5_(, Pivot)))

#endif
