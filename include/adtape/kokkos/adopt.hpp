/* Converts between Kokkos Views and our own views. Only view_of is for users.
 *
 * A *plain* View is Kokkos's own type, and a *wrapped* one is the adtape::kokkos::Wrapped that
 * stands in for it. The allocation behind a plain View is adopted once (<adtape/adopt.h>), so that
 * all Views of it share one buffer and one adjoint. */
#ifndef ADTAPE_KOKKOS_ADOPT_HPP
#define ADTAPE_KOKKOS_ADOPT_HPP

#include <adtape/adopt.h>
#include <adtape/kokkos/space.hpp>

namespace adtape::kokkos
{

namespace detail
{

/* A counted reference to a View's allocation. Kokkos has no public type for that. */
using tracker = Kokkos::Impl::SharedAllocationTracker;

/* All wrapped Views of an allocation share one reference to it, so that Kokkos's count shows
 * when plain Views of it come and go. */
using shared_tracker = std::shared_ptr<const tracker>;

/* The owner of an adopted allocation, which keeps its values and its adjoint alive. */
struct trackers {
    shared_tracker values;
    tracker adjoint;
};

/* Kokkos aborts if its memory is freed after it has stopped, so a tape that outlives it leaks. */
template <class Owner> void release(void *owner)
{
    if (Kokkos::is_initialized())
        delete static_cast<Owner *>(owner);
}

/* Whether the type is a DynRankView. */
template <class Plain, class = void> inline constexpr bool has_dynamic_rank = false;

template <class Plain>
inline constexpr bool has_dynamic_rank<Plain, std::void_t<decltype(&Plain::DownCast)>> = true;

template <class Plain>
inline constexpr bool is_strided =
    std::is_same_v<typename Plain::array_layout, Kokkos::LayoutStride>;

/* The layout of new memory for a View of this type. */
template <class Plain>
inline constexpr ad_layout packed_layout =
    std::is_same_v<typename Plain::array_layout, Kokkos::LayoutLeft> ? AD_LAYOUT_LEFT
                                                                     : AD_LAYOUT_RIGHT;

/* The View itself, or for a DynRankView, the View of rank 7 underneath it. */
template <class Plain> decltype(auto) underlying(Plain &plain)
{
    if constexpr (has_dynamic_rank<std::remove_const_t<Plain>>)
        return plain.DownCast();
    else
        return plain;
}

template <class Plain> int rank_of([[maybe_unused]] const Plain &plain)
{
    if constexpr (has_dynamic_rank<Plain>)
        return static_cast<int>(plain.rank());
    else
        return static_cast<int>(Plain::rank);
}

template <class T> constexpr ad_type type_of()
{
    constexpr bool whole = std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4;
    static_assert(std::is_same_v<T, double> || std::is_same_v<T, float> || whole,
                  "adtape supports Views of double, float, and signed integers of 32 or 64 bits");
    if (whole)
        return sizeof(T) == 4 ? AD_INT32 : AD_INT64;
    return sizeof(T) == 4 ? AD_FLOAT32 : AD_FLOAT64;
}

/* Describes a plain View, with explicit strides and no adjoint. */
template <class Plain> ad_view_spec spec_of(const Plain &plain)
{
    ad_view_spec spec{};
    spec.rank = rank_of(plain);
    spec.layout = AD_LAYOUT_STRIDED;
    spec.space = space_of<typename Plain::memory_space>();
    spec.type = type_of<typename Plain::non_const_value_type>();
    for (int d = 0; d < spec.rank; d++) {
        spec.extents[d] = static_cast<int64_t>(plain.extent(d));
        spec.strides[d] = static_cast<int64_t>(underlying(plain).stride(d));
    }
    return spec;
}

template <class Plain> void *address_of(const Plain &plain)
{
    return const_cast<typename Plain::non_const_value_type *>(plain.data());
}

/* Who may write a View's memory, besides adtape. */
enum class writers {
    anyone,
    nobody,     /* the user has promised so, with `stable` */
    adtape_only /* we made the memory, and have not handed out its plain View yet */
};

/* Adopts all of the allocation that the View lies in, and allocates its adjoint if asked. Returns a
 * view of the whole. */
template <class Plain> view adopt_allocation(const Plain &plain, bool adjoint, writers who)
{
    using element = typename Plain::non_const_value_type;
    using memory = typename Plain::memory_space;
    auto owner = std::make_unique<trackers>();
    owner->values = std::make_shared<tracker>(underlying(plain).impl_track());
    ad_allocation allocation{};
    allocation.type = type_of<element>();
    allocation.space = space_of<memory>();
    allocation.data = address_of(plain);
    /* Kokkos's span() may count padding after the last element. */
    const ad_view_spec spec = spec_of(plain);
    allocation.count = 1;
    for (int d = 0; d < spec.rank; d++)
        allocation.count += (spec.extents[d] - 1) * spec.strides[d];
    /* We cannot keep unmanaged memory alive, so recordings copy what they need from it. */
    if (const auto *record = owner->values->template get_record<void>()) {
        allocation.data = record->data();
        allocation.count = static_cast<int64_t>(record->size() / sizeof(element));
        allocation.stable = who == writers::nobody;
        allocation.hidden = who == writers::adtape_only;
        allocation.count_holders = [](void *kept) {
            return static_cast<trackers *>(kept)->values->use_count();
        };
    }
    if (adjoint) {
        const Kokkos::View<element *, memory> room(
            Kokkos::view_alloc("adtape adjoint", Kokkos::WithoutInitializing),
            static_cast<size_t>(allocation.count));
        /* NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the tracker counts it */
        owner->adjoint = room.impl_track();
        allocation.adjoint = room.data();
    }
    allocation.owner = owner.release();
    /* NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks) */
    allocation.release = release<trackers>;
    return view(adtape::detail::make<ad_view>(ad_view_adopt, &allocation));
}

/* Returns the view that the spec describes, starting at the plain View's first element. It is null
 * if the View has elements but lies in no adopted allocation. */
template <class Plain> view find(const ad_view_spec &spec, const Plain &plain)
{
    if (plain.size() == 0)
        return view(spec, nullptr);
    if (!plain.data())
        throw error(AD_ERROR_ARGUMENT, "the Kokkos View has no memory; construct it with a label");
    return view(adtape::detail::make<ad_view>(ad_view_find, &spec, plain.data()));
}

/* Returns our view of a plain View's elements. Its allocation is adopted if that has not been
 * done. */
template <class Plain> view adopt(const Plain &plain, bool adjoint, writers who)
{
    hooks::install();
    ad_view_spec spec = spec_of(plain);
    spec.adjoint = adjoint && std::is_floating_point_v<typename Plain::value_type>;
    if (view found = find(spec, plain); found.get())
        return found;
    const view whole = adopt_allocation(plain, spec.adjoint, who);
    return find(spec, plain);
}

/* Returns a reference that keeps the plain View's memory alive: the adoption's own, if `handle` was
 * adopted from the same allocation. */
template <class Plain> shared_tracker shared_tracker_of(const Plain &plain, const ad_view *handle)
{
    const tracker &own = underlying(plain).impl_track();
    const auto *owner = static_cast<const trackers *>(ad_view_owner(handle));
    if (owner && owner->values->get_record<void>() == own.get_record<void>())
        return owner->values;
    return std::make_shared<tracker>(own);
}

/* Returns a copy of the View that has its label, but that Kokkos does not count as a reference. */
template <class Plain> Plain uncounted(Plain plain)
{
    if constexpr (!Plain::memory_traits::is_unmanaged) {
        auto &own = const_cast<tracker &>(underlying(plain).impl_track());
        own = tracker(own, false);
    }
    return plain;
}

/* Returns a View of the model's type, extents and strides over other memory, which `holder` keeps
 * alive. */
template <class Plain> Plain moved_to(Plain model, const void *data, const tracker &holder = {})
{
    auto &inner = underlying(model);
    inner.assign_data(static_cast<typename Plain::pointer_type>(const_cast<void *>(data)));
    if constexpr (!Plain::memory_traits::is_unmanaged)
        const_cast<tracker &>(inner.impl_track()) = holder;
    return model;
}

inline void require_fit(bool fits, const char *what)
{
    if (!fits)
        throw error(AD_ERROR_SHAPE,
                    std::string("the Kokkos type differs from the view in its ") + what);
}

/* In newer Kokkos, a left or right layout can name its padding. */
template <class Layout, class = void> inline constexpr bool can_be_padded = false;

template <class Layout>
inline constexpr bool
    can_be_padded<Layout, std::enable_if_t<std::is_integral_v<decltype(Layout::stride)>>> = true;

/* Returns a plain View of the memory that a spec describes, which `holder` keeps alive. It throws
 * if the type cannot describe that memory. */
template <class Plain>
Plain plain_over(const ad_view_spec &spec, void *data, const tracker &holder = {})
{
    constexpr bool dynamic = has_dynamic_rank<Plain>;
    require_fit(spec.type == type_of<typename Plain::non_const_value_type>(), "element type");
    require_fit(spec.space == space_of<typename Plain::memory_space>(), "memory space");
    require_fit(dynamic ? spec.rank < AD_MAX_RANK : spec.rank == rank_of(Plain()), "rank");
    typename Plain::array_layout layout;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const auto extent = static_cast<size_t>(spec.extents[d]);
        layout.dimension[d] = d < spec.rank ? extent : KOKKOS_INVALID_INDEX;
        if constexpr (is_strided<Plain>)
            layout.stride[d] = static_cast<size_t>(spec.strides[d]);
        if constexpr (!dynamic)
            if (d >= int(Plain::rank_dynamic) && d < spec.rank)
                require_fit(Plain().extent(d) == extent, "static extents");
    }
    if constexpr (can_be_padded<decltype(layout)> && !dynamic)
        if (spec.rank > 1) {
            const bool left = std::is_same_v<decltype(layout), Kokkos::LayoutLeft>;
            const int inner = left ? 0 : spec.rank - 1, next = left ? 1 : spec.rank - 2;
            if (spec.strides[next] > spec.extents[inner])
                layout.stride = static_cast<size_t>(spec.strides[next]);
        }
    Plain plain(static_cast<typename Plain::pointer_type>(data), layout);
    const ad_view_spec made = spec_of(plain);
    for (int d = 0; d < spec.rank; d++)
        require_fit(spec.extents[d] < 2 || made.strides[d] == spec.strides[d],
                    "strides; use Kokkos::LayoutStride");
    return moved_to(plain, data, holder);
}

/* Returns the spec of a View without gaps that Kokkos's constructor would make of these arguments.
 * Unlike Kokkos, it also takes plain extents for a strided View. */
template <class Plain, class... Extents> ad_view_spec packed_spec(const Extents &...extents)
{
    ad_view_spec spec = spec_of(Plain());
    if constexpr ((std::is_integral_v<Extents> && ...)) {
        constexpr int count = sizeof...(Extents);
        if constexpr (has_dynamic_rank<Plain>)
            spec.rank = count;
        else
            static_assert(count == int(Plain::rank_dynamic) || count == int(Plain::rank),
                          "give one extent for each dynamic dimension");
        [[maybe_unused]] int d = 0;
        ((spec.extents[d++] = static_cast<int64_t>(extents)), ...);
    } else {
        spec = spec_of(Plain(typename Plain::pointer_type(), extents...));
    }
    spec.layout = packed_layout<Plain>;
    return spec;
}

/* Allocates zeroed memory for the values and tangents of a spec without gaps. Returns a plain View
 * of the values, and our view of it all. */
template <class Plain> std::pair<Plain, view> allocate(const std::string &label, ad_view_spec spec)
{
    for (int64_t &stride : spec.strides)
        stride = 0;
    /* The library checks the spec, and the size below cannot overflow once it has. */
    const view none(adtape::detail::make<ad_view>(ad_view_find, &spec, nullptr));
    auto count = static_cast<size_t>(spec.tangents) + 1;
    for (int d = 0; d < spec.rank; d++)
        count *= static_cast<size_t>(spec.extents[d]);
    const Kokkos::View<typename Plain::non_const_value_type *, typename Plain::memory_space> room(
        label, count);
    const view whole = adopt(room, spec.adjoint, writers::adtape_only);
    view handle = find(spec, room);
    return {plain_over<Plain>(handle.spec(), room.data(), room.impl_track()), std::move(handle)};
}

} // namespace detail

/* An unmanaged Kokkos View over the values of one of our views, which must outlive it.
 * LayoutStride fits any view; a type that does not fit is an error. */
template <class Plain> Plain view_of(ad_view *ours)
{
    const ad_view_spec &spec = adtape::detail::describe(ours);
    detail::hooks::install();
    return detail::plain_over<Plain>(spec, ad_view_data(ours));
}

} // namespace adtape::kokkos

#endif
