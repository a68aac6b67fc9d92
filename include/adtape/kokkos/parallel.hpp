/* parallel_for and parallel_reduce, in Kokkos's call shapes.
 *
 * The body gets adtape::integer indices and real accumulators, and runs on this thread,
 * once for each path through its branches. The items then run where the Views lie, under
 * the rules of ad_parallel_for. */
#ifndef ADTAPE_KOKKOS_PARALLEL_HPP
#define ADTAPE_KOKKOS_PARALLEL_HPP

#include <adtape/kokkos/captures.hpp>
#include <adtape/kokkos/view.hpp>
#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <optional>
#include <tuple>

namespace adtape::kokkos
{

namespace detail
{

/* What a policy says of a loop: its execution space, its work tag, and the ranges of its
 * indices. */
template <class Space, class Tag, size_t rank> struct domain {
    Space space;
    std::array<ad_range, rank> box;
};

/* The execution space for a loop that is given only a count: the functor's own, or the default. */
template <class Body, class = void> struct preferred_space {
    using type = Kokkos::DefaultExecutionSpace;
};

template <class Body> struct preferred_space<Body, std::void_t<typename Body::execution_space>> {
    using type = typename Body::execution_space;
};

template <class Body, class Count> auto domain_of([[maybe_unused]] const Count &count)
{
    domain<typename preferred_space<Body>::type, void, 1> all{};
    static_assert(std::is_integral_v<Count>,
                  "adtape supports a count, a RangePolicy or an MDRangePolicy; put a kernel with "
                  "a team policy on the tape with adtape::kokkos::kernel and its own adjoint");
    if constexpr (std::is_integral_v<Count>)
        all.box[0].end = static_cast<int64_t>(count);
    return all;
}

template <class Body, class... Traits> auto domain_of(const Kokkos::RangePolicy<Traits...> &range)
{
    using policy = Kokkos::RangePolicy<Traits...>;
    return domain<typename policy::execution_space, typename policy::work_tag, 1>{
        range.space(), {{{int64_t(range.begin()), int64_t(range.end())}}}};
}

template <class Body, class... Traits> auto domain_of(const Kokkos::MDRangePolicy<Traits...> &range)
{
    using policy = Kokkos::MDRangePolicy<Traits...>;
    domain<typename policy::execution_space, typename policy::work_tag, size_t(policy::rank)> all{
        range.space(), {}};
    for (size_t d = 0; d < all.box.size(); d++)
        all.box[d] = {int64_t(range.m_lower[d]), int64_t(range.m_upper[d])};
    return all;
}

/* Detects a functor with its own init, join or final. In a class derived from both the functor and
 * this struct, such a name is ambiguous. */
struct reduction_names {
    int init, join, final;
};

template <class Body> struct with_reduction_names : Body, reduction_names {
};

template <class Both, class = void> inline constexpr bool lacks_own_reduction = false;

template <class Both>
inline constexpr bool lacks_own_reduction<
    Both, std::void_t<decltype(&Both::init), decltype(&Both::join), decltype(&Both::final)>> = true;

/* Where a reduction's result goes, and how its terms are combined. */
struct target {
    ad_reduction operation;
    void *result;
    ad_status (*deliver)(void *result, real value);
};

/* A target, together with the type of the accumulator that the body gets for it. */
template <class Number> struct typed_target : target {
    using accumulator = Number;
};

template <class Number>
using if_scalar_result =
    std::enable_if_t<std::is_same_v<Number, real> || adtape::detail::is_assignable_integer<Number>,
                     int>;

template <class Number> ad_status deliver(void *result, real value)
{
    *static_cast<Number *>(result) = Number(value);
    return AD_OK;
}

template <class Number> typed_target<Number> scalar_target(ad_reduction operation, Number &result)
{
    return {{operation, &result, deliver<Number>}};
}

template <class Result> typed_target<real> target_of(const Result &)
{
    static_assert(never<Result>,
                  "the result of a reduction must be an adtape::real or integer, a wrapped "
                  "View of rank 0, or Kokkos::Sum, Min or Max of adtape::real or integer");
    return {};
}

template <class Number, if_scalar_result<Number> = 0> auto target_of(Number &result)
{
    return scalar_target(AD_SUM, result);
}

template <class Plain> typed_target<real_t<Wrapped<Plain>>> target_of(const Wrapped<Plain> &result)
{
    return {{AD_SUM, result.get(), [](void *to, real value) {
                 return ad_store_at(static_cast<ad_view *>(to), nullptr, 0, value);
             }}};
}

template <class Number, class Space, if_scalar_result<Number> = 0>
auto target_of(const Kokkos::Sum<Number, Space> &reducer)
{
    return scalar_target(AD_SUM, reducer.reference());
}

template <class Number, class Space, if_scalar_result<Number> = 0>
auto target_of(const Kokkos::Min<Number, Space> &reducer)
{
    return scalar_target(AD_MINIMUM, reducer.reference());
}

template <class Number, class Space, if_scalar_result<Number> = 0>
auto target_of(const Kokkos::Max<Number, Space> &reducer)
{
    return scalar_target(AD_MAXIMUM, reducer.reference());
}

/* Calls the body, with a helpful message if it does not take our types. */
template <class Body, class... Arguments> void invoke(const Body &body, Arguments &&...arguments)
{
    constexpr bool fits = std::is_invocable_v<const Body &, Arguments...>;
    static_assert(fits, "a tape cannot see inside a body that takes int or double: declare its "
                        "indices and accumulators as auto, template parameters, or index_t<View> "
                        "and real_t<View>, or give the kernel an adjoint with kokkos::kernel");
    if constexpr (fits)
        body(std::forward<Arguments>(arguments)...);
}

/* Runs a C++ body as a loop of the C interface. `run` passes indices and accumulators to the
 * body. */
struct tracing {
    std::function<void(const ad_real *index, real *accumulators)> run;
    std::vector<ad_reduction> operations;
    std::exception_ptr thrown;

    /* Runs the body once for each of its paths, and returns the item's term for each reduction. An
     * active `start` is the library's stand-in for what earlier items have accumulated. */
    std::vector<real> trace_paths(const ad_real *index, const ad_real *start) const
    {
        paths all;
        std::vector<real> own(operations.size()), terms(own.size());
        for (bool first = true; first || all.next(); first = false) {
            for (size_t k = 0; k < own.size(); k++)
                own[k] = start[k].id_                  ? real(start[k])
                         : operations[k] == AD_SUM     ? 0
                         : operations[k] == AD_MINIMUM ? HUGE_VAL
                                                       : -HUGE_VAL;
            run(index, own.data());
            /* The first path's terms remain for the items that take no other. */
            const real taken = first || own.empty() ? real(1) : all.taken();
            for (size_t k = 0; k < own.size(); k++)
                terms[k] = first ? ad_real(own[k]) : ad_select(taken, own[k], terms[k]);
        }
        return terms;
    }

    /* The body that the C loop calls. No exception may pass through the library, so one is kept
     * here and fails the trace. */
    static void trace(const ad_real *index, ad_real *terms, void *user) noexcept
    {
        auto &self = *static_cast<tracing *>(user);
        try {
            const std::vector<real> merged = self.trace_paths(index, terms);
            std::copy(merged.begin(), merged.end(), terms);
        } catch (const std::exception &thrown) {
            self.thrown = std::current_exception();
            ad_recording_fail(thrown.what());
        } catch (...) {
            self.thrown = std::current_exception();
            ad_recording_fail("a loop's body threw an exception");
        }
    }

    /* Runs the loop, delivers its results, and throws its failure. `type` identifies the closure's
     * type. */
    ad_status launch(const void *type, const char *label, const ad_range *box, size_t rank,
                     int threads, std::initializer_list<target> targets)
    {
        for (const target &each : targets)
            operations.push_back(each.operation);
        std::vector<real> results(targets.size());
        ad_loop_options options{};
        options.threads = threads;
        if (label)
            ad_region_begin(label);
        ad_status status = ad_closure_reduce(type, box, rank, trace, this, operations.data(),
                                             operations.size(), &options, results.data());
        const real *result = results.data();
        for (const target &each : targets) {
            if (status == AD_OK)
                status = each.deliver(each.result, *result);
            else if (each.deliver == deliver<real>)
                deliver<real>(each.result, *result);
            result++;
        }
        const std::string message = status == AD_OK ? "" : ad_last_error();
        if (label)
            ad_region_end();
        try {
            if (thrown)
                std::rethrow_exception(thrown);
            if (status != AD_OK)
                throw error(status, message);
        } catch (error &failure) {
            if (label)
                failure = error(failure.status(), label + (": " + std::string(failure.what())));
            throw;
        }
        return status;
    }
};

/* Gives an accumulator its C++ type. An integer gets the bounds of its starting value, 0, so that
 * only the item's own term is checked for size. */
template <class Number> Number as_accumulator(real value)
{
    if constexpr (std::is_same_v<Number, real>)
        return value;
    else
        return Number(adtape::detail::bounded{value, 0, 0});
}

inline integer as_index(ad_real index, ad_range range)
{
    const auto first = static_cast<double>(range.begin), end = static_cast<double>(range.end);
    return integer(adtape::detail::bounded{index, first, std::fmax(first, end - 1)});
}

/* Calls the body with accumulators of the types that it takes: it may declare real ones for integer
 * results. `leading` is the work tag, if any, and the indices. */
template <class... Numbers, class Body, size_t... k, class... Leading>
void run_body(const Body &body, [[maybe_unused]] real *accumulators, std::index_sequence<k...>,
              Leading... leading)
{
    if constexpr (std::disjunction_v<
                      std::conjunction<std::is_same<Numbers, real>...>,
                      std::negation<std::is_invocable<const Body &, Leading..., Numbers &...>>>) {
        detail::invoke(body, std::move(leading)..., accumulators[k]...);
    } else {
        std::tuple<Numbers...> own(as_accumulator<Numbers>(accumulators[k])...);
        body(std::move(leading)..., std::get<k>(own)...);
        ((accumulators[k] = std::get<k>(own)), ...);
    }
}

template <class Tag, class... Numbers, class Body, size_t... d>
void run_item(const Body &body, const ad_range *box, const ad_real *index, real *accumulators,
              std::index_sequence<d...>)
{
    const std::index_sequence_for<Numbers...> results;
    if constexpr (std::is_void_v<Tag>)
        run_body<Numbers...>(body, accumulators, results, as_index(index[d], box[d])...);
    else
        run_body<Numbers...>(body, accumulators, results, Tag{}, as_index(index[d], box[d])...);
}

/* Runs any parallel_for or parallel_reduce. It is not inlined, so that all of the stack above its
 * frame belongs to its callers: see captures.hpp. */
template <class Space, class Tag, size_t rank, class Body, class... Results>
__attribute__((noinline)) void loop(const char *label, const domain<Space, Tag, rank> &all,
                                    const Body &body, Results &...results)
{
    if constexpr (sizeof...(Results) > 0 && !std::is_final_v<Body>)
        static_assert(lacks_own_reduction<with_reduction_names<Body>>,
                      "adtape cannot follow a functor's own init, join or final; pass "
                      "Kokkos::Sum, Min or Max of adtape::real as the result");
    static_assert(sizeof...(Results) == 0 || !std::is_final_v<Body>,
                  "adtape cannot tell whether a final functor has its own join; remove `final`");
    /* Whether this type of closure has passed a stack scan, outside a recording and inside one.
     * Views are active only inside, so the two count apart. The array's address also identifies the
     * type. */
    static bool stack_scanned[2];
    bool *const passed =
        __libc_single_threaded ? &stack_scanned[ad_foreign_is_recording()] : nullptr;
    const void *const frame = __builtin_frame_address(0);
    std::optional<checked_body<Body>> checked_copy;
    const auto run = [&](const ad_real *index, real *accumulators) {
        if (!checked_copy)
            checked_copy.emplace(body, frame, passed && !*passed);
        checked_copy->run([&](const Body &copy) {
            run_item<Tag, typename decltype(target_of(results))::accumulator...>(
                copy, all.box.data(), index, accumulators, std::make_index_sequence<rank>());
        });
        fence_if_on_host(all.space, paths::open->on_host());
    };
    run_on(all.space, [&](int threads) {
        return tracing{std::cref(run), {}, {}}.launch(stack_scanned, label, all.box.data(), rank,
                                                      threads, {target_of(results)...});
    });
    if (passed)
        *passed = true;
}

template <class Policy>
using unless_label = std::enable_if_t<!std::is_convertible_v<const Policy &, std::string>, int>;

} // namespace detail

/* The policy is a count, a RangePolicy or an MDRangePolicy, with or without a work tag.
 * The label names the loop in errors, and its region of the tape. */
template <class Policy, class Body>
void parallel_for(const std::string &label, const Policy &policy, const Body &body)
{
    detail::loop(label.c_str(), detail::domain_of<Body>(policy), body);
}

template <class Policy, class Body> void parallel_for(const Policy &policy, const Body &body)
{
    detail::loop(nullptr, detail::domain_of<Body>(policy), body);
}

/* Each result is a real or a wrapped View of rank 0, for a sum, or else a Kokkos::Sum, Min
 * or Max of real. Over no items, the extremes are infinite. */
template <class Policy, class Body, class... Results>
void parallel_reduce(const std::string &label, const Policy &policy, const Body &body,
                     Results &&...results)
{
    static_assert(sizeof...(Results) > 0, "a reduction needs a result");
    detail::loop(label.c_str(), detail::domain_of<Body>(policy), body, results...);
}

template <class Policy, class Body, class... Results, detail::unless_label<Policy> = 0>
void parallel_reduce(const Policy &policy, const Body &body, Results &&...results)
{
    static_assert(sizeof...(Results) > 0, "a reduction needs a result");
    detail::loop(nullptr, detail::domain_of<Body>(policy), body, results...);
}

} // namespace adtape::kokkos

#endif
