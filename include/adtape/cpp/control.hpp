/* The loops and branches of adtape/control.h, with lambdas for bodies:
 *
 *     real x = x0, total = 0;
 *     adtape::for_loop(0, steps, adtape::carry(x, total), [&](real turn) {
 *         x += rate * x;
 *         total += turn * x;
 *     });
 *
 * A body is traced, and not called for each turn. So the only variables from outside that it may
 * change are those that are carried, and it may not branch in C++ on them or on its turn. A failure
 * is thrown, as is whatever a body throws. Either leaves NaN in the carried variables, and fails
 * the recording. */
#ifndef ADTAPE_CPP_CONTROL_HPP
#define ADTAPE_CPP_CONTROL_HPP

#include <adtape/cpp/handles.hpp>
#include <cmath>
#include <exception>
#include <functional>

namespace adtape
{

class integer; /* of the Kokkos adapter */

namespace detail
{

/* The Kokkos adapter sets this while it traces a parallel loop's body, because it may run that body
 * several times. It either makes the call, which changes the state, or fills the state in. */
using control_hook = void (*)(std::vector<real> &state, const std::function<void()> &call);
__attribute__((visibility("default"))) inline thread_local control_hook around_control;

template <class T, class = void> inline constexpr bool is_range = false;

template <class T>
inline constexpr bool is_range<T, std::void_t<decltype(std::begin(std::declval<T &>()))>> = true;

/* Appends the address of a real, or those of all the reals in an array or a container. */
template <class T> void list_reals(T &&variable, std::vector<real *> &all)
{
    if constexpr (is_range<std::remove_reference_t<T>>) {
        for (auto &&element : variable)
            list_reals(std::forward<decltype(element)>(element), all);
    } else {
        static_assert(std::is_same_v<T, real &>,
                      "adtape::carry takes variables of type adtape::real, and arrays or "
                      "containers of them, that are not const");
        if constexpr (std::is_same_v<T, real &>)
            all.push_back(&variable);
    }
}

/* What adtape::carry returns: the addresses of its variables. */
template <class... Variables> struct carried {
    const void *variables[sizeof...(Variables) + 1];

    /* A body may swap or assign containers, so their elements are found afresh at each use. */
    std::vector<real *> reals() const
    {
        std::vector<real *> all;
        [[maybe_unused]] size_t next = 0;
        (list_reals(*static_cast<Variables *>(const_cast<void *>(variables[next++])), all), ...);
        return all;
    }
};

/* One call of ad_for, ad_while or ad_if. It moves the state between the library's array and the
 * user's variables, and keeps exceptions from passing through the library. */
class control_call
{
public:
    using function = std::function<void(real turn)>;

    /* The bodies: that of a loop is the first, and a while loop's condition is the second. */
    function bodies[2];
    real condition;

    template <class... Variables>
    explicit control_call(const carried<Variables...> &variables)
        : find_reals_([variables] { return variables.reals(); })
    {
        for (const real *variable : find_reals_())
            state_.push_back(*variable);
    }

    /* `call` gets the state, its size and this object, and returns the library's status. */
    template <class Call> void run(Call call)
    {
        const auto make = [&] {
            const ad_status status = call(state_.data(), state_.size(), this);
            if (status != AD_OK && !thrown_)
                thrown_ = std::make_exception_ptr(error(status, ad_last_error()));
        };
        if (around_control)
            around_control(state_, make);
        else
            make();
        const std::vector<real *> variables = find_reals_();
        for (size_t k = 0; k < variables.size(); k++)
            *variables[k] = thrown_ ? real(ad_make_real_(NAN, AD_FAILED_ID_)) : state_[k];
        if (thrown_)
            std::rethrow_exception(thrown_);
    }

    /* The callbacks of the C interface. The library knows a loop's body by its address, so each
     * type of body has its own. */
    template <class Body> static void take_turn(ad_real turn, ad_real *state, void *self) noexcept
    {
        static_cast<control_call *>(self)->trace(0, turn, state, state);
    }

    template <int side> static void take_side(ad_real *state, void *self) noexcept
    {
        static_cast<control_call *>(self)->trace(side, 0, state, state);
    }

    static ad_real test(const ad_real *state, void *self) noexcept
    {
        auto &call = *static_cast<control_call *>(self);
        call.trace(1, 0, state, nullptr);
        return call.thrown_ ? real(0) : call.condition;
    }

private:
    static bool is_same_number(ad_real a, ad_real b)
    {
        return a.id_ == b.id_ && (a.value_ == b.value_ || std::isnan(a.value_));
    }

    /* Runs a body with the variables set to `before`. If `after` is null, it may change none. */
    void run_body(int which, real turn, const ad_real *before, ad_real *after)
    {
        std::vector<real *> variables = find_reals_();
        for (size_t k = 0; k < variables.size(); k++)
            *variables[k] = before[k];
        bodies[which](turn);
        variables = find_reals_();
        if (variables.size() != state_.size())
            throw error(AD_ERROR_SHAPE, "a body changed the size of a container that is carried; "
                                        "give it its final size before the loop or the branch");
        for (size_t k = 0; k < variables.size(); k++) {
            if (after)
                after[k] = *variables[k];
            else if (!is_same_number(*variables[k], before[k]))
                throw error(AD_ERROR_ARGUMENT, "the condition of a while loop changed a carried "
                                               "variable; change it in the body");
        }
    }

    void trace(int which, real turn, const ad_real *before, ad_real *after) noexcept
    {
        try {
            if (!thrown_)
                run_body(which, turn, before, after);
        } catch (const std::exception &exception) {
            thrown_ = std::current_exception();
            ad_recording_fail(exception.what());
        } catch (...) {
            thrown_ = std::current_exception();
            ad_recording_fail("the body of a loop or a branch threw an exception");
        }
    }

    std::function<std::vector<real *>()> find_reals_;
    std::vector<real> state_;
    std::exception_ptr thrown_;
};

/* Calls a loop's body, which may leave its parameter out. `Turn` is the type that it gets, unless
 * it takes only the Kokkos adapter's `Integer`. */
template <class Turn, class Integer = integer, class Body> void call_body(Body &body, real turn)
{
    if constexpr (std::is_invocable_v<Body &>)
        body();
    else if constexpr (!std::is_same_v<Turn, real>)
        body(Turn::exact(turn));
    else if constexpr (std::is_invocable_v<Body &, real>)
        body(turn);
    else
        call_body<Integer>(body, turn);
}

/* Whether the type is one of the Kokkos adapter's integers. */
template <class T, class = void> inline constexpr bool is_traced_integer = false;

template <class T> inline constexpr bool is_traced_integer<T, decltype(void(&T::exact))> = true;

template <class Turn, class State, class Body>
void run_for(real begin, real end, const State &state, Body &body)
{
    control_call call(state);
    call.bodies[0] = [&](real turn) { call_body<Turn>(body, turn); };
    call.run([&](ad_real *values, size_t count, void *self) {
        return ad_for(begin, end, values, count, control_call::take_turn<Body>, self);
    });
}

template <class State, class Condition, class Body>
void run_while(const State &state, Condition &condition, Body &body)
{
    control_call call(state);
    call.bodies[0] = [&](real turn) { call_body<real>(body, turn); };
    call.bodies[1] = [&](real) { call.condition = real(condition()); };
    call.run([&](ad_real *values, size_t count, void *self) {
        return ad_while(control_call::test, values, count, control_call::take_turn<Body>, self);
    });
}

template <class State, class Then, class Otherwise>
void run_if(real condition, const State &state, Then &then, Otherwise *otherwise)
{
    control_call call(state);
    call.bodies[0] = [&](real) { then(); };
    call.bodies[1] = [&](real) { (*otherwise)(); };
    call.run([&](ad_real *values, size_t count, void *self) {
        return ad_if(condition, values, count, control_call::take_side<0>,
                     otherwise ? control_call::take_side<1> : nullptr, self);
    });
}

} // namespace detail

/* Names the variables that a body changes: reals, and arrays or containers of reals, to any depth.
 * The body captures them by reference. */
template <class... Variables> AD_PORTABLE_ detail::carried<Variables...> carry(Variables &...each)
{
    return {{&each..., nullptr}};
}

/* As ad_for. The body takes the turn as a real, or takes nothing. With the Kokkos adapter it may
 * take an adtape::integer, and a parameter of type auto gets one if either bound is one. */
template <class Begin, class End, class... Variables, class Body>
AD_PORTABLE_ void for_loop(const Begin &begin, const End &end,
                           const detail::carried<Variables...> &state, Body &&body)
{
    constexpr bool is_integer = detail::is_traced_integer<Begin> || detail::is_traced_integer<End>;
    using turn = std::conditional_t<is_integer, integer, real>;
    AD_ON_HOST_(detail::run_for<turn>(real(begin), real(end), state, body));
}

/* As ad_while. The condition takes nothing, and returns a comparison of reals or several joined by
 * &, | and !. The body takes the turn, or nothing. */
template <class... Variables, class Condition, class Body>
AD_PORTABLE_ void while_loop(const detail::carried<Variables...> &state, Condition &&condition,
                             Body &&body)
{
    AD_ON_HOST_(detail::run_while(state, condition, body));
}

/* As ad_if, with two sides or with one. They take nothing. */
template <class... Variables, class Then, class Otherwise>
AD_PORTABLE_ void if_else(real condition, const detail::carried<Variables...> &state, Then &&then,
                          Otherwise &&otherwise)
{
    AD_ON_HOST_(detail::run_if(condition, state, then, &otherwise));
}

template <class... Variables, class Then>
AD_PORTABLE_ void if_then(real condition, const detail::carried<Variables...> &state, Then &&then)
{
    using no_side = std::remove_reference_t<Then> *;
    AD_ON_HOST_(detail::run_if(condition, state, then, no_side()));
}

} // namespace adtape

#endif
