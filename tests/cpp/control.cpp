/* Loops, branches, tables and interpolation. Expected values follow from calculus, or come from the
 * same work in plain C++ loops. */
#include "cpp/check.hpp"

#include <adtape.hpp>
#include <array>

using adtape::carry;
using adtape::real;
using reals = std::vector<real>;

/* The value, and then the gradient. */
template <class Function> static numbers on_tape(const numbers &at, Function function)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const reals x = adtape::inputs(at);
    const real y = function(x);
    recording.end();
    numbers all = tape.grad(y, x);
    all.insert(all.begin(), y.value());
    return all;
}

/* The same from a program that was recorded at another point. */
template <class Function>
static numbers replayed(const numbers &recorded_at, numbers at, Function function)
{
    adtape::tape tape;
    adtape::recording recording(tape);
    const reals x = adtape::inputs(recorded_at);
    const real y = function(x);
    recording.end();
    numbers all(1 + at.size());
    const adtape::view argument(adtape::view_spec({int64_t(at.size())}), at.data(), &all[1]);
    const adtape::view result(adtape::view_spec({1}), all.data());
    adtape::program(tape, {x}, {y}).grad({argument}, {result});
    return all;
}

TEST(a_for_loop_carries_variables_arrays_and_containers)
{
    const auto function = [](auto loop) {
        return [loop](const reals &x) {
            real scalar = x[0], grid[2][2] = {{x[1], 1}, {2, x[0]}};
            std::array<real, 2> pair = {0, x[1]};
            reals now = {x[0], x[1]}, before = {0, 0};
            loop(x[2], carry(scalar, grid, pair, now, before), [&](real turn) {
                scalar = sin(scalar) + turn * grid[1][1];
                grid[1][1] *= grid[0][0];
                pair = {pair[1], pair[0] + scalar};
                before[0] += now[1] * pair[1];
                now.swap(before);
            });
            return scalar + pair[0] + now[0] * before[1] + before[0];
        };
    };
    const auto ours = function(
        [](real turns, const auto &state, auto body) { adtape::for_loop(0, turns, state, body); });
    const auto plain = function([](real turns, const auto &, auto body) {
        for (int turn = 0; turn < int(turns); turn++)
            body(turn);
    });
    const numbers expected = on_tape({0.3, 0.8, 5}, plain);
    NEAR(on_tape({0.3, 0.8, 5}, ours), expected);
    NEAR(replayed({1, 2, 2}, {0.3, 0.8, 5}, ours), expected);
    NEAR({ours(reals{0.3, 0.8, 5}).value()}, {expected[0]});
}

TEST(a_while_loop_takes_each_replays_own_turns)
{
    const auto root = [](const reals &x) {
        real y = x[0];
        adtape::while_loop(
            carry(y), [&] { return abs(y * y - x[0]) > 1e-14 * x[0]; },
            [&] { y = (y + x[0] / y) / 2; });
        return y;
    };
    NEAR(replayed({1}, {1e4}, root), {100, 0.005});
}

TEST(a_branch_skips_the_side_that_is_not_taken)
{
    const auto function = [](const reals &x) {
        const adtape::table entries({x[1], x[1] * x[1]});
        real y = 0;
        adtape::if_else(
            x[0] < 2, carry(y), [&] { y = entries(x[0]); }, [&] { y = x[0] * x[1]; });
        adtape::if_then(y > 10, carry(y), [&] { y = -y; });
        return y;
    };
    SAME(replayed({0, 1}, {1, 3}, function), {9, 0, 6});
    SAME(replayed({0, 1}, {5, 3}, function), {-15, -3, -5});
}

TEST(a_body_may_write_a_table_and_a_copy_shares_it)
{
    const auto function = [](const reals &x) {
        const adtape::table terms(x), bins = adtape::table::zeros(2);
        const adtape::table edges(adtape::constants({0, 2.5, 10}));
        adtape::for_loop(0, 3, carry(),
                         [=](real k) { bins.add(edges.search(terms(k)), terms(k)); });
        bins.set(0, bins(0) * 10);
        return bins(0) + bins(1);
    };
    SAME(replayed({1, 1, 1}, {1, 7, 2}, function), {37, 10, 1, 10});
    static_assert(!std::is_assignable_v<decltype(adtape::table::zeros(1)(0)), real>);
}

TEST(draws_are_numbered_by_the_turn)
{
    const auto ours = [](const reals &x) {
        real sum = 0;
        adtape::for_loop(0, 3, carry(sum), [&](auto k) {
            sum += x[0] * adtape::random_normal(2 * k) + adtape::random_uniform(k);
        });
        return sum;
    };
    const auto plain = [](const reals &x) {
        real sum = 0;
        for (int k = 0; k < 3; k++)
            sum += x[0] * ad_random_normal(2 * k) + ad_random_uniform(k);
        return sum;
    };
    NEAR(on_tape({2}, ours), on_tape({2}, plain));
}

TEST(curves_and_surfaces_are_called_like_functions)
{
    const reals knots = adtape::constants({0, 1, 2});
    NEAR(on_tape({0.5, 2},
                 [&](const reals &x) {
                     return adtape::curve(AD_CUBIC_SPLINE, knots, {0, x[1], 0})(x[0]);
                 }),
         {1.375, 2.25, 0.6875});
    const adtape::surface product(AD_LINEAR, knots, {1, 3}, {0, 0, 1, 3, 2, 6});
    NEAR(on_tape({1.5, 2}, [&](const reals &x) { return product(x[0], x[1]); }), {3, 2, 1.5});
    THROWS(AD_ERROR_SHAPE, "2 values for 3", adtape::curve(AD_LINEAR, knots, {0, 1}));
    THROWS(AD_ERROR_SHAPE, "3 values for 9", adtape::surface(AD_LINEAR, knots, knots, knots));
    THROWS(AD_ERROR_ARGUMENT, "increasing", adtape::curve(AD_LINEAR, {1, 0}, {0, 1}));
}

TEST(an_exception_passes_out_of_nested_bodies_and_fails_the_recording)
{
    for (const bool is_recorded : {false, true}) {
        adtape::tape tape;
        if (is_recorded)
            adtape::check(ad_tape_begin(tape));
        real x = is_recorded ? adtape::input(1) : 1;
        int caught = 0;
        try {
            adtape::for_loop(0, 3, carry(x), [&] {
                adtape::if_then(x > 0, carry(x), [] { throw 7; });
                x += 1;
            });
        } catch (const int thrown) {
            caught = thrown;
        }
        CHECK(caught == 7 && std::isnan(x.peek()));
        if (is_recorded)
            THROWS(AD_ERROR_CALLBACK, "threw an exception", adtape::check(ad_tape_end(tape)));
    }
    SAME(on_tape({3}, [](const reals &x) { return x[0] * x[0]; }), {9, 6});
}

TEST(misused_bodies_are_refused)
{
    const auto record = [](auto misuse) {
        on_tape({1}, [&](const reals &x) {
            real y = x[0];
            misuse(y);
            return y * 2;
        });
    };
    THROWS(AD_ERROR_UNSUPPORTED, "when called again",
           record([](real &y) { adtape::for_loop(0, 3, carry(), [&](real k) { y += k; }); }));
    THROWS(AD_ERROR_UNSUPPORTED, "when called again", record([](real &y) {
               real forgotten = 0;
               adtape::for_loop(0, 3, carry(y), [&] { y += forgotten += 1; });
           }));
    THROWS(AD_ERROR_UNSUPPORTED, "branch",
           record([](real &y) { adtape::for_loop(0, 3, carry(y), [&] { y = y > 0 ? y : -y; }); }));
    THROWS(AD_ERROR_SHAPE, "size of a container", record([](real &y) {
               reals history;
               adtape::for_loop(0, 3, carry(y, history), [&] { history.push_back(y); });
           }));
    THROWS(AD_ERROR_ARGUMENT, "condition of a while loop", record([](real &y) {
               adtape::while_loop(
                   carry(y), [&] { return ++y < 5; }, [] {});
           }));
    THROWS(AD_ERROR_ARGUMENT, "negative",
           record([](real &y) { adtape::for_loop(3, 0, carry(y), [] {}); }));
}
