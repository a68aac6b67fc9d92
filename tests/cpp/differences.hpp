/* Compares derivatives through Eigen with finite differences of the same code on doubles. */
#ifndef TESTS_CPP_DIFFERENCES_HPP
#define TESTS_CPP_DIFFERENCES_HPP

#include "cpp/check.hpp"

#include <adtape/eigen.hpp>

using adtape::real;
template <class T> using matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T> using column = Eigen::Matrix<T, Eigen::Dynamic, 1>;

/* A function of the matrix a and the column b, for any scalar type T. */
#define OF_A_AND_B(...)                                                                            \
    []([[maybe_unused]] const auto &a, [[maybe_unused]] const auto &b) {                           \
        using T = typename std::decay_t<decltype(a)>::Scalar;                                      \
        return [&]() -> T { __VA_ARGS__; }();                                                      \
    }

/* A sum in which each entry has a weight of its own. */
template <class Derived> auto weighted(const Eigen::MatrixBase<Derived> &entries)
{
    const matrix<typename Derived::Scalar> all = entries;
    typename Derived::Scalar sum = 0;
    for (Eigen::Index k = 0; k < all.size(); k++)
        sum += all(k) * std::sin(1.0 + double(k * k));
    return sum;
}

/* The columns of a, and then b. */
struct point {
    Eigen::Index rows;
    numbers entries;

    template <class Function, class T> T apply(Function function, const std::vector<T> &x) const
    {
        const Eigen::Index columns = Eigen::Index(x.size()) / rows - 1;
        return function(matrix<T>(matrix<T>::Map(x.data(), rows, columns)),
                        column<T>(column<T>::Map(x.data() + rows * columns, rows)));
    }
};

/* The value, the gradient, and the gradient of the derivative along `direction`, if there is one.
 */
template <class Function>
numbers derivatives(Function function, const point &at, const numbers &direction = {})
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const std::vector<real> x = adtape::inputs(at.entries);
    std::vector<real> moving = x;
    for (size_t i = 0; i < direction.size(); i++)
        moving[i] = adtape::with_tangents(x[i], real(direction[i]));
    real y = at.apply(function, moving);
    if (!direction.empty())
        y = adtape::tangents(y, 1)[0];
    recording.end();
    numbers all = tape.grad(y, x);
    all.push_back(y.peek());
    return all;
}

/* Central differences with this step are good to about 1e-7, also for second derivatives. */
template <class Function> void check_by_differences(int line, Function function, const point &at)
{
    const double h = 2e-4;
    const size_t n = at.entries.size();
    numbers direction(n), first(n + 1), second(n + 1);
    for (size_t i = 0; i < n; i++)
        direction[i] = std::cos(double(i * i));
    const auto moved = [&](size_t i, double across, double along) {
        numbers x = at.entries;
        for (size_t k = 0; k < n; k++)
            x[k] += along * direction[k] + (k == i ? across : 0);
        return at.apply(function, x);
    };
    for (size_t i = 0; i < n; i++) {
        first[i] = (moved(i, h, 0) - moved(i, -h, 0)) / (2 * h);
        second[i] =
            (moved(i, h, h) - moved(i, -h, h) - moved(i, h, -h) + moved(i, -h, -h)) / (4 * h * h);
    }
    first[n] = moved(0, 0, 0);
    second[n] = (moved(0, 0, h) - moved(0, 0, -h)) / (2 * h);
    check_near(line, 1e-5, derivatives(function, at), first);
    check_near(-line, 1e-4, derivatives(function, at, direction), second);
}

#define AGREES(points, ...)                                                                        \
    for (const point &at : points)                                                                 \
    check_by_differences(__LINE__, OF_A_AND_B(__VA_ARGS__), at)

/* NOLINTBEGIN(cert-err58-cpp): a test that has no memory for these may as well abort. */

/* Diagonal, partly coupled and full matrices, with right-hand sides of 0 and an eigenvector. */
inline const point definite[] = {{3, {2, 0, 0, 0, 3, 0, 0, 0, 5, 0, 0, 0}},
                                 {3, {2, 0, 0, 0, 3, 0, 0, 0, 5, 0, 1, 0}},
                                 {3, {4, 1, 0, 1, 3, 0, 0, 0, 7, 0, 5, 2}},
                                 {3, {4, 1, 2, 1, 3, -1, 2, -1, 7, 1, 2, 3}}};

/* Triangular, with a complex pair and zeros, and full with a complex pair. */
inline const point unsymmetric[] = {
    {3, {2, 0, 0, 1, 3, 0, -1, 2, 5, 1, 0, 0}},
    {3, {1, 2, 0, -3, 2, 0, 0, 0, 4, 0, 1, 2}},
    {4, {1, 2, 1, 0, -3, 2, 1, 1, 1, 0, 4, 3, 1, 1, -2, 5, 1, 2, 3, 4}}};

inline const point tall[] = {{3, {2, 0, 0, 0, 3, 0, 0, 0, 1}},
                             {4, {2, 1, 0, 3, 0, 3, 1, 1, 1, 0, 2, 0}}};
inline const point wide[] = {{2, {2, 0, 0, 3, 0, 0, 1, 0}}, {2, {2, 1, 0, 3, 1, 1, 1, 2}}};

/* NOLINTEND(cert-err58-cpp) */

#endif
