/* Eigen's direct dense factorisations, at matrices and right-hand sides with zeros. */
#include "cpp/differences.hpp"

TEST(a_singular_matrix_has_its_cofactors_as_the_determinants_slopes)
{
    std::vector<point> singular = {{2, {0, 0, 2, 3, 0, 0}},
                                   {2, {0, 0, 0, 0, 0, 0}},
                                   {3, {1, 2, 4, 2, 4, 8, 1, 1, 3, 0, 0, 0}},
                                   {3, {0.1, 0.2, 0.7, 0.3, 0.6, 2.1, 0.7, 1.4, 4.9, 0, 0, 0}},
                                   {8, numbers(72)}};
    for (size_t k = 8; k < 64; k++)
        singular.back().entries[k] = std::sin(double(k * k));
    AGREES(singular, return 1 + a.determinant());
    AGREES(singular, return 1 + a.fullPivLu().determinant());
    AGREES(definite, return Eigen::PartialPivLU<matrix<T>>().compute(a).determinant());
}

TEST(dense_solves_and_rank_updates_keep_the_slopes_of_zeros)
{
    AGREES(definite, return weighted(a.partialPivLu().solve(b)) + weighted(a.inverse()));
    AGREES(definite, return weighted(a.fullPivLu().solve(b)));
    AGREES(definite, auto factor = a.ldlt(); return weighted(factor.rankUpdate(b).solve(a.col(0))));
    AGREES(definite, auto factor = a.llt();
           return weighted(factor.rankUpdate(b).matrixL().toDenseMatrix()));
    AGREES(definite, auto factor = a.llt(); return weighted(factor.rankUpdate(b, -0.01).solve(b)));
}

TEST(a_unit_triangle_keeps_the_slope_of_a_factor_of_one)
{
    const point at_one[] = {{2, {2, 3, 5, 7, 1, 4}}};
    AGREES(at_one, const column<T> y = (b(0) * a).template triangularView<Eigen::UnitLower>() * b;
           return weighted(y) +
                  weighted(a * (a * b(0)).template triangularView<Eigen::UnitUpper>()));
}

TEST(householder_reflections_keep_the_slopes_of_zeros)
{
    AGREES(definite, return weighted(a.householderQr().solve(b)));
    AGREES(tall, return weighted(a.colPivHouseholderQr().solve(b)));
    AGREES(tall, matrix<T> work = a;
           return weighted(Eigen::HouseholderQR<Eigen::Ref<matrix<T>>>(work).solve(b)));
    AGREES(tall, return weighted(a.fullPivHouseholderQr().solve(b)));
    AGREES(wide, return weighted(a.completeOrthogonalDecomposition().solve(b)));
    const point reduced[] = {{3, {2, 1, 0, 1, 3, 2, 0, 2, 5, 0, 0, 0}}};
    AGREES(reduced,
           return weighted(
               matrix<T>(Eigen::HessenbergDecomposition<matrix<T>>(a).matrixH()).cwiseAbs2()));
    AGREES(reduced, return weighted(
                        matrix<T>(Eigen::Tridiagonalization<matrix<T>>(a).matrixQ()).cwiseAbs2()));
}

TEST(an_active_zero_turns_no_value_into_nan)
{
    const point at = {3, {1, 2, 4, 2, 4, 8, 1, 1, 3, 0, 0, 1}};
    NEAR(derivatives(OF_A_AND_B(return b.hypotNorm() + b.stableNorm()), at),
         {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2});
    const point rank_one = {2, {2, 0, 0, 0, 4, 0}};
    CHECK(derivatives(OF_A_AND_B(return a.colPivHouseholderQr().solve(b).sum()), rank_one).back() ==
          2);
}

TEST(the_rotation_vector_of_no_rotation_has_no_finite_slope)
{
    const auto turned =
        OF_A_AND_B(const Eigen::AngleAxis<T> turn(Eigen::Quaternion<T>(1, b(0), b(1), b(2)));
                   return turn.angle() * turn.axis()(1));
    CHECK(std::isnan(derivatives(turned, definite[0])[10]));
    check_by_differences(__LINE__, turned, definite[1]);
    const auto from_vector =
        OF_A_AND_B(const Eigen::Matrix<T, 3, 1> v = b;
                   return Eigen::AngleAxis<T>(v.norm(), v.normalized()).matrix()(0, 2));
    CHECK(std::isnan(derivatives(from_vector, definite[0])[10]));
    check_by_differences(__LINE__, from_vector, definite[1]);
}
