/* How a decomposition of Eigen is extended for our scalars.
 *
 * We specialise Eigen::HouseholderQR<Matrix<real, ...>>, and the others likewise. The
 * specialisation derives from Eigen's own class, which does the work and keeps its interface, and
 * corrects the slopes after compute(). To name Eigen's own class, it gives it a twin of the matrix
 * type, which the specialisation does not match. */
#ifndef ADTAPE_EIGEN_DECOMPOSITION_HPP
#define ADTAPE_EIGEN_DECOMPOSITION_HPP

#include <adtape/eigen/scalar.hpp>

namespace adtape::detail
{

template <class Plain> struct matrix_twin;

} // namespace adtape::detail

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

template <class Matrix> struct matrix_twin : Matrix {
    using Matrix::Matrix;
    using Matrix::operator=;

    matrix_twin() = default;

    matrix_twin(const Matrix &a) : Matrix(a)
    {
    }

    /* A sequence of reflections expects the rest to keep the type that it was given. */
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

/* A member of Eigen's class that only an accessor reaches. Its owner is not const. */
template <class T> T &writable(const T &member)
{
    return const_cast<T &>(member);
}

/* Adds the constructors to a class that corrects one of Eigen's. */
template <class Matrix, class Corrected> class decomposition : public Corrected
{
public:
    using MatrixType = Matrix;

    decomposition() = default;

    /* The sizes are hints. */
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

/* A setter of Eigen's class would return that class, whose compute() corrects nothing. */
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

/* A decomposition that works in the memory of its matrix, which it must be given at once. */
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

#define AD_UNWRAP_(...) __VA_ARGS__

/* Specialises Eigen's class `Name`. `parameters` and `arguments` are those that follow the matrix
 * type, in parentheses, each after a comma. */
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

#define AD_SPECIALISE_DENSE_(Scalar, ...)                                                          \
    AD_SPECIALISE_((int Rows, int Cols, int Layout, int MostRows, int MostCols),                   \
                   (Eigen::Matrix<Scalar, Rows, Cols, Layout, MostRows, MostCols>), __VA_ARGS__)

/* For a class that can also work in place. */
#define AD_SPECIALISE_FACTORS_(Scalar, ...)                                                        \
    AD_SPECIALISE_DENSE_(Scalar, __VA_ARGS__)                                                      \
    AD_SPECIALISE_(                                                                                \
        (int Rows, int Cols, int Layout, int MostRows, int MostCols, int Alignment, class Steps),  \
        (Eigen::Ref<Eigen::Matrix<Scalar, Rows, Cols, Layout, MostRows, MostCols>, Alignment,      \
                    Steps>),                                                                       \
        __VA_ARGS__)

/* For a class that Eigen 5 gives the type of its permutation's indices. */
#define AD_SPECIALISE_PIVOTED_(Name, corrected)                                                    \
    AD_FOR_EACH_SCALAR_(AD_SPECIALISE_FACTORS_, Name, corrected, (AD_IN_EIGEN_5_(, class Pivot)),  \
                        (AD_IN_EIGEN_5_(, Pivot)))

#endif
