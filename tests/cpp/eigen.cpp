/* Expected values are worked by hand, with A = [4 1; 1 3], whose inverse is [3 -1; -1 4] / 11. */
#include "cpp/check.hpp"

#include <adtape/eigen.hpp>

#include <Eigen/Cholesky>
#include <Eigen/LU>

using adtape::real;
using matrix = Eigen::Matrix<real, Eigen::Dynamic, Eigen::Dynamic>;
using column = Eigen::Matrix<real, Eigen::Dynamic, 1>;

template <class Function> static numbers gradient(const numbers &at, Function function)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    std::vector<real> x = adtape::inputs(at);
    const real y = function(matrix(matrix::Map(x.data(), 2, 2)), column(column::Map(&x[4], 2)));
    recording.end();
    return tape.grad(y, x);
}

TEST(products_and_norms_in_eigen)
{
    NEAR(gradient({4, 1, 1, 3, 3, 4},
                  [](const matrix &a, const column &b) {
                      return b.dot(a * b) + (2.0 * b).norm() + b.array().log().maxCoeff();
                  }),
         {9, 12, 12, 16, 32 + 1.2, 30 + 1.6 + 0.25});
}

/* Eigen skips the work for a right-hand side of 0, unless told that it has a slope. */
TEST(a_solve_in_eigen_has_slopes_where_the_right_hand_side_is_zero)
{
    NEAR(gradient({4, 1, 1, 3, 0, 0},
                  [](const matrix &a, const column &b) { return a.llt().solve(b).sum(); }),
         {0, 0, 0, 0, 2.0 / 11, 3.0 / 11});
}

TEST(a_determinant_in_eigen)
{
    NEAR(gradient({4, 1, 1, 3, 0, 0},
                  [](const matrix &a, const column &) { return a.determinant(); }),
         {3, -1, -1, 4, 0, 0});
}

int main()
{
    return run_tests("Eigen");
}
