/* view/residual from one Kokkos source: under plain Kokkos, under adtape for the value
 * alone, and under adtape with the gradient. The tools take turns, and are checked first.
 *
 * usage: bench-kokkos [--json] [--check] [N...] */
#include "kokkos/residual.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>

namespace ak = adtape::kokkos;
using Field = Kokkos::View<double *>;

struct tool {
    const char *name;
    std::function<double()> run;
    std::vector<double> seconds;
};

static double input_at(int64_t i, int which)
{
    return static_cast<double>((i * (7919 + which * 104729)) % 2003) / 1001.5 - 1;
}

static Field make_input(int64_t n, int which)
{
    Field field("input", n);
    const auto host = Kokkos::create_mirror_view(field);
    for (int64_t i = 0; i < n; i++)
        host(i) = input_at(i, which);
    Kokkos::deep_copy(field, host);
    return field;
}

static double residual_at(int64_t i, int64_t n)
{
    const auto y = [n](int64_t k) { return k < 0 || k >= n ? 0 : 3 * input_at(k, 0); };
    return i < 0 || i >= n ? 0 : 2 * y(i) - y(i - 1) - y(i + 1) - input_at(i, 1);
}

static void require_near(double got, double want, const char *what)
{
    if (!(std::fabs(got - want) <= 1e-9 * std::fmax(1, std::fabs(want))))
        throw std::runtime_error(std::string(what) + " is wrong: " + std::to_string(got) +
                                 ", not " + std::to_string(want));
}

/* Against the adjoint worked by hand. */
static void check_results(const std::vector<tool> &tools, const ak::View<double *> &x,
                          const ak::View<double *> &b)
{
    std::vector<double> values;
    values.reserve(tools.size());
    for (const tool &each : tools)
        values.push_back(each.run());
    const auto dx = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), x.adjoint());
    const auto db = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), b.adjoint());
    const auto n = static_cast<int64_t>(x.size());
    long double total = 0;
    double before = 0, here = residual_at(0, n);
    for (int64_t i = 0; i < n; i++) {
        const double after = residual_at(i + 1, n);
        total += here * here;
        require_near(dx(i), 6 * (2 * here - before - after), "the gradient for x");
        require_near(db(i), -2 * here, "the gradient for b");
        before = std::exchange(here, after);
    }
    for (size_t k = 0; k < tools.size(); k++)
        require_near(values[k], static_cast<double>(total), tools[k].name);
}

static void time_in_turns(std::vector<tool> &tools)
{
    using clock = std::chrono::steady_clock;
    const auto end = clock::now() + std::chrono::seconds(1);
    for (int round = 0; round < 5 || clock::now() < end; round++)
        for (tool &each : tools) {
            const auto start = clock::now();
            each.run();
            each.seconds.push_back(std::chrono::duration<double>(clock::now() - start).count());
        }
}

static void report(std::vector<tool> &tools, int64_t n, bool json)
{
    const bool on_host = std::is_same_v<Field::memory_space, Kokkos::HostSpace>;
    const int threads = on_host ? Kokkos::DefaultExecutionSpace().concurrency() : 1;
    double plain = 0;
    for (tool &each : tools) {
        std::sort(each.seconds.begin(), each.seconds.end());
        const double median = each.seconds[each.seconds.size() / 2];
        plain = &each == tools.data() ? median : plain;
        if (json)
            std::printf("{\"case\": \"view/residual-%lld\", \"tool\": \"%s\", \"device\": \"%s\", "
                        "\"threads\": %d, \"seconds\": %g}\n",
                        static_cast<long long>(n), each.name, on_host ? "cpu" : "cuda", threads,
                        median);
        else
            std::printf("view/residual-%-9lld %-7s %-20s %12.1f us  %5.2f x plain\n",
                        static_cast<long long>(n), Kokkos::DefaultExecutionSpace::name(), each.name,
                        median * 1e6, median / plain);
    }
    std::fflush(stdout);
}

static void run_case(int64_t n, bool json, bool check_only)
{
    /* NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Views count their references */
    const Field x = make_input(n, 0), b = make_input(n, 1), y("y", n), r("r", n);
    const auto our_x = ak::wrap(x, ak::stable), our_b = ak::wrap(b, ak::stable);
    const auto our_y = ak::wrap(y, ak::stable), our_r = ak::wrap(r, ak::stable);
    adtape::tape tape;
    const auto with_gradient = [&] {
        adtape::recording recording(tape);
        const adtape::real value = residual(our_x, our_b, our_y, our_r);
        recording.end();
        tape.grad(value);
        /* Else the next run would save r for this recording before overwriting it. */
        adtape::recording{tape}.end();
        return value.value();
    };
    std::vector<tool> tools = {
        {"kokkos", [&] { return residual(x, b, y, r); }, {}},
        {"adtape-kokkos-value", [&] { return residual(our_x, our_b, our_y, our_r).value(); }, {}},
        {"adtape-kokkos", with_gradient, {}},
    };
    check_results(tools, our_x, our_b);
    if (check_only)
        return;
    time_in_turns(tools);
    report(tools, n, json);
}

int main(int argc, char **argv)
try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    bool json = false, check_only = false;
    std::vector<int64_t> sizes;
    for (const std::string &word : std::vector<std::string>(argv + 1, argv + argc))
        if (word == "--json")
            json = true;
        else if (word == "--check")
            check_only = true;
        else if (const int n = std::atoi(word.c_str()); n > 0) /* NOLINT(cert-err34-c) */
            sizes.push_back(n);
        else
            throw std::runtime_error("usage: bench-kokkos [--json] [--check] [N...]");
    if (sizes.empty())
        sizes = {10000, check_only ? 300007 : 1 << 26};
    for (const int64_t n : sizes)
        run_case(n, json, check_only);
    return 0;
} catch (const std::exception &thrown) {
    std::fprintf(stderr, "%s\n", thrown.what());
    return 1;
}
