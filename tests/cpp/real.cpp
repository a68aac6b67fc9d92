/* Expected values follow from calculus, or come from the same template run on doubles. */
#include "cpp/check.hpp"

#include <adtape.hpp>
#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>

using adtape::real;

template <class Function> static numbers gradient(const numbers &at, Function function)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const std::vector<real> x = adtape::inputs(at);
    const real y = function(x);
    recording.end();
    return tape.grad(y, x);
}

/* Compares with the same function on doubles, and with its central differences. */
template <class Function> static void check_generic(int line, const numbers &at, Function function)
{
    numbers slopes;
    for (size_t i = 0; i < at.size(); i++) {
        numbers up = at, down = at;
        up[i] += 1e-6;
        down[i] -= 1e-6;
        slopes.push_back((function(up) - function(down)) / 2e-6);
    }
    check_near(line, 1e-7, gradient(at, function), slopes);
    check_near(line, 1e-14, {function(std::vector<real>(at.begin(), at.end())).value()},
               {function(at)});
}

static ad_stats stats_of(const adtape::tape &tape)
{
    ad_stats stats{};
    adtape::check(ad_tape_stats(tape, nullptr, &stats));
    return stats;
}

TEST(operators_mix_with_plain_numbers)
{
    check_generic(__LINE__, {3, 4}, [](const auto &x) {
        auto y = -x[0] * 2 + 1.5F / x[1] - (+x[0] - 7U);
        y += x[1];
        y *= y;
        y -= 2;
        y /= x[0];
        const auto before = y++;
        --y;
        return y * before + (x[0] > 0) * x[1] + ((x[0] > 0) - (x[0] < 0));
    });
}

TEST(every_standard_function_is_found_by_its_arguments)
{
#define UNARY(name)                                                                                \
    check_generic(__LINE__, {std::strcmp(#name, "acosh") == 0 ? 1.3 : 0.3}, [](const auto &x) {    \
        using std::name;                                                                           \
        return name(x[0]);                                                                         \
    });
#define BINARY(name)                                                                               \
    check_generic(__LINE__, {1.7, 0.6}, [](const auto &x) {                                        \
        using std::name;                                                                           \
        return name(x[0], x[1]);                                                                   \
    });
    AD_STANDARD_FUNCTIONS_(UNARY, BINARY)
    UNARY(abs)
    UNARY(nearbyint)
    BINARY(min)
    BINARY(max)
    check_generic(__LINE__, {-1.7, 0.6, 5.25}, [](const auto &x) {
        using namespace std;
        auto whole = x[0];
        int exponent = 0;
        const auto parts = modf(x[2], &whole) * frexp(x[2], &exponent);
        return fma(x[0], x[1], x[2]) + pow(x[0], 3) + pow(2, x[1]) + pow(x[1], 2.5) +
               scalbn(x[0], 2) + hypot(x[0], x[1], x[2]) + parts * whole * exponent;
    });
}

TEST(functions_that_read_bits_agree_with_the_standard_ones)
{
    for (const double at : {2.4, -6.7, 0.3})
        check_generic(__LINE__, {at, 0.9}, [](const auto &x) {
            using namespace std;
            using T = std::decay_t<decltype(x[0])>;
            int quotient = 0;
            const T rest = remquo(x[0], x[1], &quotient);
            const long long whole = lround(x[0]) + llround(x[0]) + lrint(x[0]) + llrint(x[0]);
            return rest * quotient + x[1] * (logb(x[0]) + ilogb(x[0]) + static_cast<int>(whole)) +
                   nextafter(x[0], x[1]) * clamp(x[0], T(-1), x[1]);
        });
    for (const double at : {0.0, 1.0, -0x1p-1030, DBL_MAX, -HUGE_VAL}) {
        const real x = at;
        CHECK(fpclassify(x) == std::fpclassify(at) && ilogb(x) == std::ilogb(at));
        CHECK(logb(x) == std::logb(at) && nextafter(x, 5) == std::nextafter(at, 5));
    }
    SAME(gradient({2, 7, 0.25}, [](const auto &x) { return lerp(x[0], x[1], x[2]); }),
         {0.75, 0.25, 5});
}

TEST(a_rounded_integer_is_guarded)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const real x = adtape::input(2.2), y = x * double(lround(x)) + ilogb(x);
    recording.end();
    const adtape::program program(tape, {x}, {y});
    double at = 2.25, value = 0;
    const adtape::view item(adtape::view_spec({1, 1}), &at),
        result(adtape::view_spec({1, 1}), &value);
    program.eval({item}, {result});
    SAME({value}, {5.5});
    for (const double other : {2.6, 1.9}) {
        at = other;
        THROWS(AD_ERROR_DIVERGED, "", program.eval({item}, {result}));
    }
}

TEST(our_own_functions_have_their_slopes)
{
    NEAR(gradient({0, 0, 0, 1, 2},
                  [](const auto &x) {
                      return sigmoid(x[0]) + softplus(x[1]) + normcdf(x[2]) + digamma(x[3]) +
                             stop_gradient(x[4]) * x[4];
                  }),
         {0.25, 0.5, 1 / std::sqrt(2 * M_PI), M_PI * M_PI / 6, 2});
}

TEST(limits_and_classes_are_those_of_double)
{
    using limits = std::numeric_limits<real>;
    static_assert(limits::is_specialized && limits::digits == 53);
    static_assert(limits::epsilon().peek() == 0x1p-52);
    CHECK(isinf(limits::infinity()) && isnan(limits::quiet_NaN()) && isfinite(limits::max()));
    CHECK(!isfinite(limits::quiet_NaN()) && signbit(real(-0.0)) && !signbit(real()));
    CHECK(static_cast<int>(real(-2.7)) == -2 && static_cast<double>(real(0.1)) == 0.1);
    std::stringstream text;
    real read;
    text << real(2.5);
    text >> read;
    CHECK(read == 2.5);
}

TEST(standard_algorithms_run_unchanged)
{
    check_generic(__LINE__, {3, -1, 2, 5}, [](auto x) {
        using T = typename decltype(x)::value_type;
        std::sort(x.begin(), x.end());
        std::partial_sum(x.begin(), x.end(), x.begin());
        return std::inner_product(x.begin(), x.end(), x.begin(), T(0)) +
               std::clamp(x[1], T(0), T(2)) * *std::max_element(x.begin(), x.end());
    });
}

TEST(logical_and_skips_its_second_operand)
{
    int calls = 0;
    const auto second = [&] { return real(++calls) > 0; };
    CHECK(!(real(1) < 0 && second()) && (real(1) > 0 || second()) && calls == 0);
}

TEST(operators_record_what_the_c_calls_do)
{
    adtape::tape ours, theirs;
    {
        const adtape::recording recording(ours);
        const real x = adtape::input(2);
        CHECK(2 * x + sin(x * x) > x);
    }
    const adtape::recording recording(theirs);
    const ad_real x = ad_input(2);
    CHECK(ad_is_gt(ad_add(ad_mul(2, x), ad_sin(ad_mul(x, x))), x));
    CHECK(stats_of(ours).nodes == stats_of(theirs).nodes && stats_of(ours).guards == 1);
}

TEST(a_branch_is_guarded_and_a_select_replays)
{
    adtape::tape tape;
    numbers at = {2, -3}, values(2);
    const adtape::view items(adtape::view_spec({2, 1}, true), at.data());
    const adtape::view results(adtape::view_spec({2, 1}), values.data());
    for (const bool branches : {true, false}) {
        adtape::recording recording(tape);
        const real x = adtape::input(1);
        const real y = branches ? (x > 0 ? x * x : -x) : select((x > 0) & !(x > 9), x * x, -x);
        recording.end();
        const adtape::program program(tape, {x}, {y});
        if (branches)
            THROWS(AD_ERROR_DIVERGED, "", program.eval({items}, {results}));
        else
            program.grad({items}, {results});
    }
    SAME(values, {4, 3});
    adtape::check(read_view(items.adjoint(), values.data()));
    SAME(values, {4, -1});
}

TEST(sweeps_take_lists_and_containers)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const real x = adtape::input(3), y = adtape::input(4);
    const std::array<real, 2> f = {x * y, ad_dot(&x, &x, 1)};
    recording.end();
    SAME(tape.jacobian(f, {x, y}), {4, 3, 6, 0});
    SAME(tape.vjp(f, {1, 10}, {x, y}), {64, 3});
    THROWS(AD_ERROR_ARGUMENT, "one seed", tape.vjp(f, {1}, x));
}

TEST(a_list_evaluates_each_entry_once)
{
    int64_t calls = 0;
    const auto describe = [](const int64_t *list, size_t count) {
        return numbers{double(list[0]), double(list[1]), double(count)};
    };
    const auto next = [&] { return ++calls; };
    SAME(describe(AD_EXTENTS(next(), next())), {1, 2, 2});
    SAME({double(calls)}, {2});
}

TEST(a_space_given_to_a_spec_is_not_taken_for_its_adjoint)
{
    const ad_view_spec spec = adtape::view_spec({4}, AD_CUDA);
    SAME({double(spec.space), double(spec.adjoint)}, {AD_CUDA, 0});
}

TEST(tangents_pass_through_scalars_and_views)
{
    ad_view_spec spec = adtape::view_spec({2}, true);
    spec.tangents = 2;
    spec.tangent_layout = AD_TANGENTS_TOGETHER;
    numbers memory = {3, 1, 0, 4, 0, 0}, got(6);
    const adtape::view v(spec, memory.data());
    adtape::tape tape;
    adtape::recording recording(tape);
    const real s = adtape::input(2);
    real squares;
    adtape::check(ad_view_dot(v, v, &squares));
    const std::vector<real> along = adtape::tangents(with_tangents(s, {0, 1}) * squares, 2);
    recording.end();
    SAME({along[0].value(), along[1].value()}, {12, 25});
    SAME(tape.grad(along[0], s), {6});
    adtape::check(read_view(v.adjoint().flat(), got.data()));
    SAME(got, {4, 12, 0, 0, 16, 0});
    CHECK(ad_view_data(v.plane(2)) == &memory[2]);
    THROWS(AD_ERROR_ARGUMENT, "no plane 3", v.plane(3));
    THROWS(AD_ERROR_LIMIT, "tangents", adtape::tangents(1, SIZE_MAX));
}

TEST(errors_are_exceptions_and_leave_the_thread_clean)
{
    adtape::tape tape;
    real old;
    THROWS(AD_ERROR_ARGUMENT, "", const adtape::recording recording(tape); old = adtape::input(1);
           adtape::view(adtape::view_spec({-1})));
    THROWS(AD_ERROR_STATE, "", adtape::input(1));
    adtape::recording recording(tape);
    const real y = old * adtape::input(2);
    THROWS(AD_ERROR_STALE, "", recording.end());
    THROWS(AD_ERROR_STATE, "already ended", recording.end());
    THROWS(AD_ERROR_STALE, "", tape.grad(y));
}

int main()
{
    return run_tests("C++");
}
