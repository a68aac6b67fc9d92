/* Values come from std::complex<double>, and derivatives from their closed forms in it. */
#include "cpp/check.hpp"

#include <adtape.hpp>

#include <complex>
#include <sstream>

using adtape::real;
using plain = std::complex<double>;
using number = std::complex<real>;

namespace
{

struct holomorphic {
    const char *name;
    number (*recorded)(number);
    plain (*value)(plain), (*first)(plain), (*second)(plain);
};

#define OF_Z(type, ...) []([[maybe_unused]] type z) -> type { return __VA_ARGS__; }
#define FUNCTION(f, first, second)                                                                 \
    holomorphic                                                                                    \
    {                                                                                              \
#f, OF_Z(number, f), OF_Z(plain, f), OF_Z(plain, first), OF_Z(plain, second)               \
    }

/* The value, Jacobian and Hessians of both parts at z, replayed from a recording elsewhere. */
numbers replayed(number (*function)(number), plain z)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const std::vector<real> x = adtape::inputs({0.3, -0.4});
    const number w = function({x[0], x[1]});
    recording.end();
    const adtape::program program(tape, {x}, {{w.real(), w.imag()}});
    ad_program *handle = nullptr;
    adtape::check(ad_program_jacobian(program, nullptr, &handle));
    const adtape::program first(handle);
    ad_derive_options options{};
    options.passive_results = 1;
    adtape::check(ad_program_jacobian(first, &options, &handle));
    const adtape::program second(handle);
    ad_workspace *workspace = nullptr;
    adtape::check(ad_workspace_new(second, &workspace));
    const double at[] = {z.real(), z.imag()};
    numbers all(14);
    ad_workspace_eval(workspace, AD_ARGUMENTS(at), AD_RESULTS(all.data(), &all[2], &all[6]));
    ad_workspace_free(workspace);
    return all;
}

numbers swept(number (*function)(number), plain z)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const std::vector<real> x = adtape::inputs({z.real(), z.imag()});
    const number w = function({x[0], x[1]});
    recording.end();
    return tape.jacobian({w.real(), w.imag()}, x);
}

/* By the Cauchy-Riemann equations. */
void check_at(const holomorphic &f, plain z)
try {
    const plain w = f.value(z), d = f.first(z), dd = f.second(z);
    const double a = d.real(), b = d.imag(), p = dd.real(), q = dd.imag();
    NEAR(swept(f.recorded, z), {a, -b, b, a});
    NEAR(replayed(f.recorded, z), {w.real(), w.imag(), a, -b, b, a, p, -q, -q, -p, q, p, p, -q});
} catch (const std::logic_error &why) {
    std::ostringstream text;
    text << f.name << " at " << z << ", " << why.what();
    throw std::logic_error(text.str());
}

void check_everywhere(std::initializer_list<holomorphic> functions)
{
    for (const holomorphic &f : functions)
        for (const double x : {-2.0, -0.5, -0.0, 0.0, 0.5, 2.0})
            for (const double y : {-2.0, -0.5, -0.0, 0.0, 0.5, 2.0})
                if (x != 0 || y != 0)
                    check_at(f, {x, y});
}

constexpr plain c(0.75, -1.25);

} // namespace

TEST(complex_functions_have_two_derivatives_on_the_axes_and_on_both_sides_of_their_cuts)
{
    const holomorphic sine = FUNCTION(std::sin(z), cos(z), -sin(z));
    const holomorphic arcsine = FUNCTION(std::asin(z), 1. / (sqrt(-(z - 1.)) * sqrt(z + 1.)),
                                         z * pow(sqrt(-(z - 1.)) * sqrt(z + 1.), -3));
    const holomorphic arctangent =
        FUNCTION(std::atan(z), 1. / (1. + z * z), -2. * z * pow(1. + z * z, -2));
    for (const holomorphic &f : {sine, arcsine, arctangent})
        check_at(f, 0);
    check_everywhere({
        sine,
        arcsine,
        arctangent,
        FUNCTION(std::exp(z), exp(z), exp(z)),
        FUNCTION(std::log(z), 1. / z, -1. / (z * z)),
        FUNCTION(std::log10(z), 1. / z / log(10), -1. / (z * z) / log(10)),
        FUNCTION(std::sqrt(z), 0.5 / sqrt(z), -0.25 / (z * sqrt(z))),
        FUNCTION(std::cos(z), -sin(z), -cos(z)),
        FUNCTION(std::tan(z), pow(cos(z), -2), 2. * tan(z) * pow(cos(z), -2)),
        FUNCTION(std::sinh(z), cosh(z), sinh(z)),
        FUNCTION(std::cosh(z), sinh(z), cosh(z)),
        FUNCTION(std::tanh(z), pow(cosh(z), -2), -2. * tanh(z) * pow(cosh(z), -2)),
        FUNCTION(std::acos(z), -1. / sin(acos(z)), -z * pow(sin(acos(z)), -3)),
        FUNCTION(std::asinh(z), 1. / cosh(asinh(z)), -z * pow(cosh(asinh(z)), -3)),
        FUNCTION(std::acosh(z), 1. / sinh(acosh(z)), -z * pow(sinh(acosh(z)), -3)),
        FUNCTION(std::atanh(z), 1. / (1. - z * z), 2. * z * pow(1. - z * z, -2)),
        FUNCTION(std::polar(std::abs(z), std::arg(z)), 1, 0),
        FUNCTION(std::norm(z) / std::conj(std::proj(z)), 1, 0),
    });
}

TEST(complex_powers_and_arithmetic_mix_with_plain_numbers)
{
    check_everywhere({
        FUNCTION(std::pow(z, 1.5), 1.5 * sqrt(z), 0.75 / sqrt(z)),
        FUNCTION(std::pow(z, -2), -2. * pow(z, -3), 6. * pow(z, -4)),
        FUNCTION(std::pow(z, c), c * pow(z, c) / z, c * (c - 1.) * pow(z, c) / (z * z)),
        FUNCTION(std::pow(c, z), log(c) * pow(c, z), log(c) * log(c) * pow(c, z)),
        FUNCTION(std::pow(3., z), log(3) * pow(3., z), log(3) * log(3) * pow(3., z)),
        FUNCTION(pow(z, z), pow(z, z) * (log(z) + 1.), pow(z, z) * (pow(log(z) + 1., 2) + 1. / z)),
        FUNCTION((2. - z * c) / z + (c - z / 4.), -2. / (z * z) - 0.25, 4. * pow(z, -3)),
        FUNCTION(z.real() * c + c * plain(0, 1) * z.imag(), c, 0),
    });
    number sum = 0;
    sum += 2 * (c * real(2));
    CHECK(sum == 4.0 * c && sum != 3 && std::polar(2, real(0)) == 2.0);
    static_assert(std::is_same_v<decltype(std::pow(real(2), 0.5)), real>);
}

TEST(a_complex_power_at_the_origin_has_its_derivatives_or_none_that_is_finite)
{
    check_at(FUNCTION(std::pow(z, 2.0) + z, 1, 2), 0);
    const auto active_exponent = OF_Z(number, std::pow(z, 2 + stop_gradient(z.real() * 0)));
    SAME(replayed(active_exponent, 0), {0, 0, 0, 0, 0, 0, 2, 0, 0, -2, 0, 2, 2, 0});
    SAME(swept(OF_Z(number, std::pow(z, 1.5)), 0), {0, 0, 0, 0});
    CHECK(std::sqrt(number(0)) == 0);
    for (const double slope : swept(OF_Z(number, std::sqrt(z)), 0))
        CHECK(!std::isfinite(slope));
}

TEST(undoing_a_complex_root_or_logarithm_at_the_origin_gives_no_finite_slope)
{
    using function = number (*)(number);
    for (const function undone : std::initializer_list<function>{
             OF_Z(number, std::pow(std::sqrt(z), 2)), OF_Z(number, std::cos(std::sqrt(z))),
             OF_Z(number, std::pow(std::pow(z, 0.5), 2)), OF_Z(number, std::exp(std::log(z)))}) {
        for (const double slope : swept(undone, 0))
            CHECK(!std::isfinite(slope));
        const numbers all = replayed(undone, 0);
        for (size_t k = 2; k < 6; k++)
            CHECK(!std::isfinite(all[k]));
    }
    SAME(swept(OF_Z(number, z * std::sqrt(z)), 0), {0, 0, 0, 0});
}

TEST(complex_quotients_and_tangents_do_not_overflow)
{
    const number quotient = number(3e200, 4e200) / number(0, 1e200),
                 far = std::tanh(number(800, 1));
    NEAR({quotient.real().peek(), quotient.imag().peek(), far.real().peek(), far.imag().peek()},
         {4, -3, 1, 0});
}

TEST(a_workspace_refuses_a_short_array_in_cpp)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const real x = adtape::input(1), y[] = {x, 2 * x};
    recording.end();
    ad_workspace *workspace = nullptr;
    adtape::check(ad_workspace_new(adtape::program(tape, {x}, {y, x}), &workspace));
    double one[1] = {}, two[2] = {};
    const ad_status refused =
        ad_workspace_eval(workspace, AD_ARGUMENTS(two), AD_RESULTS(one, nullptr));
    const ad_status accepted =
        ad_workspace_eval(workspace, AD_ARGUMENTS(numbers{3, 4}.data()), AD_RESULTS(two, NULL));
    ad_workspace_free(workspace);
    CHECK(refused == AD_ERROR_SHAPE && accepted == AD_OK && two[1] == 6);
}
