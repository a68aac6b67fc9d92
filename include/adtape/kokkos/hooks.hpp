/* Reports plain copies and kernels to the library, through the hooks of Kokkos Tools. Nothing here
 * is for users.
 *
 * Kokkos has one function for each hook, which the user or a tool may set, save and restore at any
 * time. So we put ours back at each call of the adapter, and it calls the one that it replaced. */
#ifndef ADTAPE_KOKKOS_HOOKS_HPP
#define ADTAPE_KOKKOS_HOOKS_HPP

#include <adtape/cpp/handles.hpp>
#include <adtape/foreign.h>

#include <Kokkos_Core.hpp>

#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <string_view>
#ifdef KOKKOS_ENABLE_OPENMP
#include <omp.h>
#endif

/* All of a program's shared libraries have the same hooks, or each would replace the others'. */
#pragma GCC visibility push(default)

namespace adtape::kokkos::detail
{

namespace tools = Kokkos::Tools::Experimental;

inline void fence_kokkos() noexcept
{
    Kokkos::fence();
}

/* Unless it is told otherwise as it starts, Kokkos fences before each hook of a kernel, which would
 * make all plain kernels synchronous. We ask it not to, unless a tool has set hooks by then. */
inline std::atomic<bool> fences_waived;

/* NOLINTNEXTLINE(cert-err58-cpp): it only copies the table of hooks */
inline const bool asks_to_waive_fences = []() noexcept {
    tools::EventSet events = tools::get_callbacks();
    if (events.request_tool_settings || Kokkos::is_initialized())
        return false;
    events.request_tool_settings = [](uint32_t, tools::ToolSettings *settings) {
        const tools::EventSet set = tools::get_callbacks();
        fences_waived = !set.init && !set.begin_parallel_for && !set.begin_parallel_reduce &&
                        !set.begin_parallel_scan && !set.push_region && !set.start_profile_section;
        settings->requires_global_fencing = !fences_waived;
    };
    tools::set_callbacks(events);
    return true;
}();

/* Manages one member of Kokkos's table of hooks. Our function there calls `report`, and then the
 * function that it replaced. `fenced` says that the replaced one may count on a fence by Kokkos. */
template <auto member, auto report, bool fenced, class = decltype(report)> class hook;

template <auto member, auto report, bool fenced, class... Arguments>
class hook<member, report, fenced, void (*)(Arguments...)>
{
    using function = void (*)(Arguments...);

public:
    static bool is_in(const tools::EventSet &events)
    {
        return events.*member == &call<0> || link_of(events.*member) < links;
    }

    static void add_to(tools::EventSet &events)
    {
        if (is_in(events))
            return;
        size_t link = 0;
        while (link < used && replaced[link] != events.*member)
            link++;
        if (link == links)
            throw error(AD_ERROR_LIMIT, "a hook of Kokkos Tools has been set to more different "
                                        "functions than adtape can chain; set one that dispatches");
        if (link == used)
            replaced[used++] = events.*member;
        events.*member = ours(std::make_index_sequence<links>())[link];
    }

    static void remove_from(tools::EventSet &events)
    {
        if (is_in(events))
            events.*member = replaced[link_of(events.*member)];
    }

private:
    /* Each function that we have replaced is called by a function of its own, a *link*. So a table
     * that the user saves means the same when it is restored. A program has few tools, so few links
     * do. */
    static constexpr size_t links = 8;
    static inline function replaced[links];
    static inline size_t used;
    static inline thread_local bool reported;

    /* The replaced function may in turn call an earlier link, which must not report the event
     * again. */
    template <size_t link> static void call(Arguments... arguments)
    {
        const bool again = reported;
        if (!again)
            report(arguments...);
        if (!replaced[link])
            return;
        if (fenced && fences_waived && !again)
            Kokkos::fence();
        const auto restore = [again](bool *flag) { *flag = again; };
        const std::unique_ptr<bool, decltype(restore)> scope(&reported, restore);
        reported = true;
        replaced[link](arguments...);
    }

    template <size_t... link>
    static constexpr std::array<function, links> ours(std::index_sequence<link...>)
    {
        return {&call<link>...};
    }

    static size_t link_of(function set)
    {
        const auto all = ours(std::make_index_sequence<links>());
        size_t link = 0;
        while (link < links && all[link] != set)
            link++;
        return link;
    }
};

/* An exception that leaves an OpenMP region ends the program. So one that is thrown inside a plain
 * kernel waits, and is thrown from the call that launched the kernel. */
class plain_kernels
{
public:
    static void begin()
    {
        running_++;
    }

    static void end()
    {
        /* The hooks may have been set while the kernel ran. */
        for (int count = running_; count && !running_.compare_exchange_weak(count, count - 1);)
            ;
        if (!has_thrown_)
            return;
        const std::lock_guard<std::mutex> lock(throwing_);
        if (has_thrown_.exchange(false))
            std::rethrow_exception(std::exchange(thrown_, nullptr));
    }

    /* Call it in a catch block. It keeps the exception for `end` inside a plain kernel, and
     * otherwise throws it on. */
    static void defer_or_rethrow()
    {
#ifdef KOKKOS_ENABLE_OPENMP
        if (running_ && omp_get_level()) {
            const std::lock_guard<std::mutex> lock(throwing_);
            if (!has_thrown_.exchange(true))
                thrown_ = std::current_exception();
            return;
        }
#endif
        throw;
    }

private:
    static inline std::atomic<int> running_;
    static inline std::atomic<bool> has_thrown_;
    static inline std::mutex throwing_;
    static inline std::exception_ptr thrown_;
};

inline bool starts_with(std::string_view name, std::string_view prefix)
{
    return name.substr(0, prefix.size()) == prefix;
}

inline void report_for(const char *name, uint32_t /* device */, uint64_t * /* id */)
{
    plain_kernels::begin();
    /* Kokkos's own kernels make and destroy Views, or carry out a copy that it has reported. */
    if (starts_with(name, "Kokkos::View::") || starts_with(name, "Kokkos::Impl::host_space_deep"))
        return;
    const bool copies =
        starts_with(name, "Kokkos::ViewFill") || starts_with(name, "Kokkos::ViewCopy");
    if (!copies || !ad_foreign_copy_by_elements(fence_kokkos))
        ad_foreign_kernel_begin(name, false, fence_kokkos);
}

inline void report_reduce(const char *name, uint32_t /* device */, uint64_t * /* id */)
{
    plain_kernels::begin();
    ad_foreign_kernel_begin(name, true, fence_kokkos);
}

inline void report_end(uint64_t /* id */)
{
    ad_foreign_kernel_end(fence_kokkos);
    plain_kernels::end();
}

inline void report_copy(Kokkos::Tools::SpaceHandle /* space */, const char *to_label,
                        const void *to, Kokkos::Tools::SpaceHandle /* space */,
                        const char *from_label, const void *from, uint64_t bytes)
{
    const auto is_scalar = [](std::string_view label) {
        return label == "Scalar" || label == "(none)";
    };
    ad_foreign_copy_begin(to, from, bytes,
                          is_scalar(from_label) ? AD_FOREIGN_FILL
                          : is_scalar(to_label) ? AD_FOREIGN_TO_SCALAR
                                                : AD_FOREIGN_COPY,
                          fence_kokkos);
}

inline void report_copy_end()
{
    ad_foreign_copy_end(fence_kokkos);
}

inline void report_allocation(Kokkos::Tools::SpaceHandle /* space */, const char * /* label */,
                              const void *begin, uint64_t bytes)
{
    /* The address is that of Kokkos's header, which the size leaves out. */
    ad_foreign_allocated(begin, bytes + sizeof(Kokkos::Impl::SharedAllocationHeader));
}

/* Installs all of our hooks together, and removes them when the program or its library is
 * unloaded. */
template <class... Hook> class hook_set
{
public:
    static void install()
    {
        tools::EventSet events = tools::get_callbacks();
        if ((Hook::is_in(events) && ...))
            return;
        static hook_set installed;
        const std::lock_guard<std::mutex> lock(installed.changing_);
        events = tools::get_callbacks();
        (Hook::add_to(events), ...);
        tools::set_callbacks(events);
    }

    /* Kokkos may go on after this code has been unloaded, so it must not keep our functions. */
    ~hook_set()
    {
        tools::EventSet events = tools::get_callbacks();
        (Hook::remove_from(events), ...);
        tools::set_callbacks(events);
    }

private:
    std::mutex changing_;
};

using hooks = hook_set<hook<&tools::EventSet::begin_parallel_for, report_for, true>,
                       hook<&tools::EventSet::begin_parallel_scan, report_for, true>,
                       hook<&tools::EventSet::begin_parallel_reduce, report_reduce, true>,
                       hook<&tools::EventSet::end_parallel_for, report_end, true>,
                       hook<&tools::EventSet::end_parallel_scan, report_end, true>,
                       hook<&tools::EventSet::end_parallel_reduce, report_end, true>,
                       hook<&tools::EventSet::begin_deep_copy, report_copy, false>,
                       hook<&tools::EventSet::end_deep_copy, report_copy_end, false>,
                       hook<&tools::EventSet::allocate_data, report_allocation, false>>;

} // namespace adtape::kokkos::detail

#pragma GCC visibility pop

#endif
