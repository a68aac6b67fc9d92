/* Replacements for the sparse kernels of Eigen that drop zeros, and with them their slopes. These
 * are pruned products, and solves with a triangle that is stored by columns, as the sparse Cholesky
 * factors are. */
#ifndef ADTAPE_EIGEN_SPARSE_HPP
#define ADTAPE_EIGEN_SPARSE_HPP

#include <adtape/eigen/decomposition.hpp>

#include <Eigen/SparseCore>

namespace adtape::detail
{

/* Forward or back substitution for dense right-hand sides, in place. It skips a column of the
 * triangle only if its unknown is a constant 0. */
template <int Mode> struct substitution {
    template <class Triangle, class Sides> static void run(const Triangle &triangle, Sides &x)
    {
        using Eigen::Index;
        using entries = typename Eigen::internal::evaluator<Triangle>::InnerIterator;
        constexpr bool lower = Mode & Eigen::Lower, unit = Mode & Eigen::UnitDiag;
        const Eigen::internal::evaluator<Triangle> columns(triangle);
        for (Index side = 0; side < x.cols(); side++)
            for (Index step = 0; step < triangle.cols(); step++) {
                const Index j = lower ? step : triangle.cols() - 1 - step;
                auto &unknown = x.coeffRef(j, side);
                if (is_constant_zero(unknown))
                    continue;
                for (entries entry(columns, j); !unit && entry; ++entry)
                    if (entry.index() == j)
                        unknown /= entry.value();
                for (entries entry(columns, j); entry; ++entry)
                    if (lower ? entry.index() > j : entry.index() < j)
                        x.coeffRef(entry.index(), side) -= entry.value() * unknown;
            }
    }
};

/* The same for sparse right-hand sides, through a dense copy of each column. */
template <int Mode> struct sparse_substitution {
    template <class Triangle, class Sides> static void run(const Triangle &triangle, Sides &x)
    {
        Eigen::SparseMatrix<typename Sides::Scalar, Eigen::ColMajor, typename Sides::StorageIndex>
            solved(x.rows(), x.cols());
        for (Eigen::Index side = 0; side < x.cols(); side++) {
            Eigen::Matrix<typename Sides::Scalar, Eigen::Dynamic, 1> column = x.col(side);
            substitution<Mode>::run(triangle, column);
            solved.col(side) = column.sparseView();
        }
        x = solved;
    }
};

/* Forms the whole product and then prunes it. With the default tolerance, prune() keeps active
 * zeros: see scalar.hpp. */
struct pruned_product {
    template <class Left, class Right, class Product>
    static void run(const Left &left, const Right &right, Product &product, const real &tolerance)
    {
        product = left * right;
        product.prune(typename Product::Scalar(tolerance), real(1));
    }
};

} // namespace adtape::detail

/* Eigen has a kernel for each storage order of the factors and of the product. */
#define AD_PRUNED_PRODUCT_(Scalar, left, right, product)                                           \
    template <class Left, class Right, int Layout, class Stored>                                   \
    struct Eigen::internal::sparse_sparse_product_with_pruning_selector<                           \
        Left, Right, Eigen::SparseMatrix<Scalar, Layout, Stored>, Eigen::left, Eigen::right,       \
        Eigen::product> : adtape::detail::pruned_product {                                         \
    };

#define AD_PRUNED_PRODUCTS_(left, right)                                                           \
    AD_FOR_EACH_SCALAR_(AD_PRUNED_PRODUCT_, left, right, ColMajor)                                 \
    AD_FOR_EACH_SCALAR_(AD_PRUNED_PRODUCT_, left, right, RowMajor)

AD_PRUNED_PRODUCTS_(ColMajor, ColMajor)
AD_PRUNED_PRODUCTS_(ColMajor, RowMajor)
AD_PRUNED_PRODUCTS_(RowMajor, ColMajor)
AD_PRUNED_PRODUCTS_(RowMajor, RowMajor)

/* Specialises one of Eigen's triangular solvers for one type of right-hand sides, the last
 * argument. Only that type lets a specialisation match our scalars, so each such type must be
 * listed. */
#define AD_SUBSTITUTION_(selector, solver, UpLo, parameters, ...)                                  \
    template <class Triangle, int Mode, AD_UNWRAP_ parameters>                                     \
    struct Eigen::internal::selector<Triangle, __VA_ARGS__, Mode, Eigen::UpLo, Eigen::ColMajor>    \
        : adtape::detail::solver<Mode> {                                                           \
    };

#define AD_SIDES_(UpLo, parameters, ...)                                                           \
    AD_SUBSTITUTION_(sparse_solve_triangular_selector, substitution, UpLo,                         \
                     (int R, int C, int O, int MR, int MC AD_UNWRAP_ parameters), __VA_ARGS__)

#define AD_MATRIX_(Scalar) Eigen::Matrix<Scalar, R, C, O, MR, MC>
#define AD_MAP_(View, Scalar) Eigen::View<AD_MATRIX_(Scalar), Alignment, Steps>
#define AD_MAP_PARAMETERS_ , int Alignment, class Steps

/* Covers a dense type, its blocks, and the blocks of those. */
#define AD_WITH_BLOCKS_(UpLo, parameters, ...)                                                     \
    AD_SIDES_(UpLo, parameters, __VA_ARGS__)                                                       \
    AD_SIDES_(UpLo, (AD_UNWRAP_ parameters, int BR, int BC, bool P),                               \
              Eigen::Block<__VA_ARGS__, BR, BC, P>)                                                \
    AD_SIDES_(UpLo, (AD_UNWRAP_ parameters, int BR, int BC, bool P, int IR, int IC, bool IP),      \
              Eigen::Block<Eigen::Block<__VA_ARGS__, BR, BC, P>, IR, IC, IP>)

#define AD_ALL_SIDES_(Scalar, UpLo)                                                                \
    AD_WITH_BLOCKS_(UpLo, (), AD_MATRIX_(Scalar))                                                  \
    AD_WITH_BLOCKS_(UpLo, (AD_MAP_PARAMETERS_), AD_MAP_(Map, Scalar))                              \
    AD_WITH_BLOCKS_(UpLo, (AD_MAP_PARAMETERS_), AD_MAP_(Ref, Scalar))                              \
    AD_WITH_BLOCKS_(UpLo, (), Eigen::Transpose<AD_MATRIX_(Scalar)>)                                \
    AD_SUBSTITUTION_(sparse_solve_triangular_sparse_selector, sparse_substitution, UpLo,           \
                     (int O, class Stored), Eigen::SparseMatrix<Scalar, O, Stored>)

AD_FOR_EACH_SCALAR_(AD_ALL_SIDES_, Lower)
AD_FOR_EACH_SCALAR_(AD_ALL_SIDES_, Upper)

#undef AD_ALL_SIDES_
#undef AD_MAP_
#undef AD_MAP_PARAMETERS_
#undef AD_MATRIX_
#undef AD_PRUNED_PRODUCT_
#undef AD_PRUNED_PRODUCTS_
#undef AD_SIDES_
#undef AD_SUBSTITUTION_
#undef AD_WITH_BLOCKS_

#endif
