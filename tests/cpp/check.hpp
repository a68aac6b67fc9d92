/* Tests with a plain main. Criterion gives each test a process, in which Kokkos and CUDA
 * would start anew. */
#ifndef TESTS_CPP_CHECK_HPP
#define TESTS_CPP_CHECK_HPP

#include "support/transfer.h"

#include <adtape/cpp/handles.hpp>
#include <cmath>
#include <cstdio>
#include <cstring>

using numbers = std::vector<double>;

struct test_case {
    const char *name;
    void (*body)();
    test_case *next = nullptr;

    static inline test_case *first, **end = &first;

    test_case(const char *claim, void (*check)()) noexcept : name(claim), body(check)
    {
        *std::exchange(end, &next) = this;
    }
};

#define TEST(name)                                                                                 \
    void name();                                                                                   \
    static test_case name##_case(#name, name);                                                     \
    void name()

[[noreturn]] inline void fail(int line, const std::string &why)
{
    throw std::logic_error("line " + std::to_string(line) + ": " + why);
}

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__LINE__, #__VA_ARGS__))

/* Relative to the largest expected entry. */
inline void check_near(int line, double tolerance, const numbers &got, const numbers &want)
{
    if (got.size() != want.size())
        fail(line, std::to_string(got.size()) + " numbers, not " + std::to_string(want.size()));
    double scale = 0;
    for (const double each : want)
        scale = std::fmax(scale, std::fabs(each));
    for (size_t i = 0; i < got.size(); i++)
        if (!(got[i] == want[i] || std::fabs(got[i] - want[i]) <= tolerance * scale)) {
            char text[96];
            std::snprintf(text, sizeof text, "entry %zu is %.17g, not %.17g", i, got[i], want[i]);
            fail(line, text);
        }
}

#define SAME(...) check_near(__LINE__, 0, __VA_ARGS__)
#define NEAR(...) check_near(__LINE__, 1e-10, __VA_ARGS__)

template <class Work> void check_throws(int line, ad_status status, const char *words, Work work)
{
    try {
        work();
    } catch (const adtape::error &thrown) {
        if (thrown.status() != status || !std::strstr(thrown.what(), words))
            fail(line, "status " + std::to_string(thrown.status()) + ": " + thrown.what());
        return;
    }
    fail(line, "nothing was thrown");
}

#define THROWS(status, words, ...) check_throws(__LINE__, status, words, [&] { __VA_ARGS__; })

/* Runs the tests whose names contain `filter`, and gives the exit status. */
inline int run_tests(const char *where, const char *filter = "")
{
    int count = 0, failed = 0;
    for (const test_case *test = test_case::first; test; test = test->next)
        try {
            if (!std::strstr(test->name, filter))
                continue;
            count++;
            test->body();
        } catch (const std::exception &thrown) {
            std::printf("FAILED %s: %s\n", test->name, thrown.what());
            std::fflush(stdout);
            failed++;
        }
    std::printf("%s: %d tests, %d failed\n", where, count, failed);
    return failed > 0 || count == 0;
}

#endif
