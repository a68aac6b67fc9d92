/* parallel_for and parallel_reduce, in Kokkos's call shapes.
 *
 * The body gets adtape::integer indices and real accumulators, and runs on this thread,
 * once for each path through its branches. The items then run where the Views lie, under
 * the rules of ad_parallel_for. */
#ifndef ADTAPE_KOKKOS_PARALLEL_HPP
#define ADTAPE_KOKKOS_PARALLEL_HPP

#include <adtape/kokkos/view.hpp>
#include <algorithm>
#include <array>
#include <exception>
#include <functional>

namespace adtape::kokkos
{

namespace detail
{

template <class Space, class Tag, size_t rank> struct domain {
    Space space;
    std::array<ad_range, rank> box;
};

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

/* Naming one of these through both bases is ambiguous if the body has it too. */
struct hooks {
    int init, join, final;
};

template <class Body> struct with_hooks : Body, hooks {
};

template <class Both, class = void> inline constexpr bool lacks_hooks = false;

template <class Both>
inline constexpr bool lacks_hooks<
    Both, std::void_t<decltype(&Both::init), decltype(&Both::join), decltype(&Both::final)>> = true;

/* Where a reduction's result goes, and how its terms are combined. */
struct target {
    ad_reduction operation;
    real *scalar;
    ad_view *view;
};

template <class Result> target target_of(const Result &)
{
    static_assert(never<Result>, "the result of a reduction must be an adtape::real, a wrapped "
                                 "View of rank 0, or Kokkos::Sum, Min or Max of adtape::real");
    return {};
}

inline target target_of(real &result)
{
    return {AD_SUM, &result, nullptr};
}

template <class Plain> target target_of(const Wrapped<Plain> &result)
{
    return {AD_SUM, nullptr, result.get()};
}

template <class Space> target target_of(const Kokkos::Sum<real, Space> &reducer)
{
    return {AD_SUM, &reducer.reference(), nullptr};
}

template <class Space> target target_of(const Kokkos::Min<real, Space> &reducer)
{
    return {AD_MINIMUM, &reducer.reference(), nullptr};
}

template <class Space> target target_of(const Kokkos::Max<real, Space> &reducer)
{
    return {AD_MAXIMUM, &reducer.reference(), nullptr};
}

template <class Body, class... Arguments> void invoke(const Body &body, Arguments &&...arguments)
{
    constexpr bool fits = std::is_invocable_v<const Body &, Arguments...>;
    static_assert(fits, "a tape cannot see inside a body that takes int or double: declare its "
                        "indices and accumulators as auto, template parameters, or index_t<View> "
                        "and real_t<View>, or give the kernel an adjoint with kokkos::kernel");
    if constexpr (fits)
        body(std::forward<Arguments>(arguments)...);
}

/* What the C loop calls back. `run` passes indices and accumulators to the body. */
struct tracing {
    std::function<void(const ad_real *index, real *accumulators)> run;
    std::vector<ad_reduction> operations;
    std::exception_ptr thrown;

    std::vector<real> trace_paths(const ad_real *index) const
    {
        paths all;
        std::vector<real> own(operations.size()), terms(own.size());
        for (bool first = true; first || all.next(); first = false) {
            for (size_t k = 0; k < own.size(); k++)
                own[k] = operations[k] == AD_SUM       ? 0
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

    /* No exception may pass through the library. */
    static void trace(const ad_real *index, ad_real *terms, void *user) noexcept
    {
        auto &self = *static_cast<tracing *>(user);
        try {
            const std::vector<real> merged = self.trace_paths(index);
            std::copy(merged.begin(), merged.end(), terms);
        } catch (const std::exception &thrown) {
            self.thrown = std::current_exception();
            ad_recording_fail(thrown.what());
        } catch (...) {
            self.thrown = std::current_exception();
            ad_recording_fail("a loop's body threw an exception");
        }
    }

    ad_status launch(const char *label, const ad_range *box, size_t rank, int threads,
                     std::initializer_list<target> targets)
    {
        for (const target &each : targets)
            operations.push_back(each.operation);
        std::vector<real> results(targets.size());
        ad_loop_options options{};
        options.threads = threads;
        if (label)
            ad_region_begin(label);
        ad_status status = ad_parallel_reduce(box, rank, trace, this, operations.data(),
                                              operations.size(), &options, results.data());
        const real *result = results.data();
        for (const target &each : targets) {
            if (each.scalar)
                *each.scalar = *result;
            else if (status == AD_OK)
                status = ad_store_at(each.view, nullptr, 0, *result);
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

template <class Tag, class Body, size_t... d, size_t... k>
void run_body(const Body &body, const ad_real *index, [[maybe_unused]] real *accumulators,
              std::index_sequence<d...>, std::index_sequence<k...>)
{
    if constexpr (std::is_void_v<Tag>)
        detail::invoke(body, integer::exact(index[d])..., accumulators[k]...);
    else
        detail::invoke(body, Tag{}, integer::exact(index[d])..., accumulators[k]...);
}

template <class Space, class Tag, size_t rank, class Body, class... Results>
void loop(const char *label, const domain<Space, Tag, rank> &all, const Body &body,
          Results &...results)
{
    if constexpr (sizeof...(Results) > 0 && !std::is_final_v<Body>)
        static_assert(lacks_hooks<with_hooks<Body>>,
                      "adtape cannot follow a functor's own init, join or final; pass "
                      "Kokkos::Sum, Min or Max of adtape::real as the result");
    static_assert(sizeof...(Results) == 0 || !std::is_final_v<Body>,
                  "adtape cannot tell whether a final functor has its own join; remove `final`");
    const auto run = [&](const ad_real *index, real *accumulators) {
        run_body<Tag>(body, index, accumulators, std::make_index_sequence<rank>(),
                      std::index_sequence_for<Results...>());
        fence_if_on_host(all.space, paths::open->on_host());
    };
    run_on(all.space, [&](int threads) {
        return tracing{std::cref(run), {}, {}}.launch(label, all.box.data(), rank, threads,
                                                      {target_of(results)...});
    });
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
