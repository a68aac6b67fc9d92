/* deep_copy, subview, mirrors, resize and realloc for wrapped Views. They have Kokkos's call
 * shapes, and derivatives pass through them. */
#ifndef ADTAPE_KOKKOS_COPY_HPP
#define ADTAPE_KOKKOS_COPY_HPP

#include <adtape/kokkos/view.hpp>
#include <algorithm>

namespace adtape::kokkos
{

namespace detail
{

template <class Space>
using if_execution_space = std::enable_if_t<Kokkos::is_execution_space<Space>::value, int>;

/* Makes a new View for a spec without gaps. It takes its tangents from the model, and if its type
 * is strided, its order of dimensions too. */
template <class Plain, class Model>
Wrapped<Plain> packed_like(const Model &model, const std::string &label, ad_view_spec spec)
{
    const ad_view_spec old = model.get() ? describe(model) : ad_view_spec{};
    if (is_strided<Plain> && old.rank > 1 && old.strides[0] < old.strides[old.rank - 1])
        spec.layout = AD_LAYOUT_LEFT;
    /* Only a strided type can have them together, but any may hold a single element of one. */
    const Tangents each{old.tangents,
                        is_strided<Plain> ? old.tangent_layout : AD_TANGENTS_IN_PLANES};
    return Wrapped<Plain>(allocate<Plain>(label, with(spec, each, !model.get() || old.adjoint)));
}

/* Makes a new View with the model's label and tangents, and with other extents. */
template <class Plain, class... Extents>
Wrapped<Plain> reallocated(const Wrapped<Plain> &model, const Extents &...extents)
{
    if constexpr (!is_strided<Plain> || !(std::is_integral_v<Extents> && ...))
        if (!model.tangents())
            return {Plain(model.label(), extents...), !model.get() || model.has_adjoint(),
                    writers::adtape_only};
    return packed_like<Plain>(model, model.label(), packed_spec<Plain>(extents...));
}

/* Whether Kokkos's resize would find that the View already has these extents, and keep its memory.
 * It never does for a DynRankView. */
template <class Plain, class... Extents>
bool has_shape(const Wrapped<Plain> &wrapped, const Extents &...extents)
{
    [[maybe_unused]] int d = 0;
    constexpr bool numbers = (std::is_integral_v<Extents> && ...);
    if constexpr (has_dynamic_rank<Plain> || (!numbers && KOKKOS_VERSION < 30500))
        return false;
    else if constexpr (numbers)
        return wrapped.get() && ((wrapped.extent(d++) == static_cast<size_t>(extents)) && ...);
    else
        return wrapped.get() && ((wrapped_access::plain(wrapped).layout() == extents) && ...);
}

/* Wraps a mirror that Kokkos made, which is new memory or the model's own. */
template <class Model, class Plain> Wrapped<Plain> mirrored(const Model &model, const Plain &plain)
{
    if (model.get() && plain.data() == wrapped_access::plain(model).data() && plain.data())
        return wrapped_access::alias(model, plain, share(model.get()));
    if (!model.tangents())
        return {plain, model.has_adjoint(), writers::adtape_only};
    ad_view_spec spec = spec_of(plain);
    spec.layout = packed_layout<Plain>;
    return packed_like<Plain>(model, plain.label(), spec);
}

/* Converts an argument of Kokkos::subview. */
template <class Slice> ad_slice slice_of([[maybe_unused]] const Slice &slice)
{
    if constexpr (std::is_integral_v<Slice>)
        return AD_AT(static_cast<int64_t>(slice));
    else if constexpr (std::is_same_v<Slice, std::decay_t<decltype(Kokkos::ALL)>>)
        return AD_ALL;
    else
        return AD_SLICE(static_cast<int64_t>(slice.first), static_cast<int64_t>(slice.second));
}

} // namespace detail

/* Copies one View to another, in order with the space's other work. Any layouts and memory spaces
 * may be mixed. */
template <class Space, class To, class From, detail::if_execution_space<Space> = 0>
void deep_copy(const Space &space, const Wrapped<To> &destination, const Wrapped<From> &source)
{
    static_assert(!std::is_const_v<typename To::value_type>, "the destination is a View of const");
    detail::fence_if_on_host(space, detail::is_on_host(destination.get()) ||
                                        detail::is_on_host(source.get()));
    detail::run_on(space, [&](int) { return ad_deep_copy(destination.get(), source.get()); });
}

/* Fills a View with a number, in order with the space's other work. */
template <class Space, class To, detail::if_execution_space<Space> = 0>
void deep_copy(const Space &space, const Wrapped<To> &destination, real value)
{
    static_assert(!std::is_const_v<typename To::value_type>, "the destination is a View of const");
    detail::fence_if_on_host(space, detail::is_on_host(destination.get()));
    detail::run_on(space, [&](int) { return ad_view_fill(destination.get(), value); });
}

/* Copies from a View or a number. As in Kokkos, it fences before and after. */
template <class To, class Source>
void deep_copy(const Wrapped<To> &destination, const Source &source)
{
    constexpr bool plain = Kokkos::is_view<Source>::value || detail::has_dynamic_rank<Source>;
    static_assert(!plain, "both Views of a differentiated copy must be wrapped; use wrap, or "
                          "wrap_passive for constants");
    fence();
    if constexpr (!plain)
        kokkos::deep_copy(typename To::execution_space(), destination, source);
    fence();
}

/* Reads a View of rank 0. */
template <class From> void deep_copy(real &destination, const Wrapped<From> &source)
{
    fence();
    destination = source();
}

template <class Space, class From, detail::if_execution_space<Space> = 0>
void deep_copy(const Space &space, real &destination, const Wrapped<From> &source)
{
    space.fence();
    destination = source();
}

/* A part of the View, which shares its values and its adjoint. The arguments are Kokkos's own:
 * indices, pairs and Kokkos::ALL. */
template <class Plain, class... Slices> auto subview(const Wrapped<Plain> &whole, Slices... slices)
{
    using Kokkos::subview;
    static_assert(!(std::is_base_of_v<integer, Slices> || ...),
                  "a subview cannot depend on a loop's item; index the whole View instead");
    std::vector<ad_slice> ours = {detail::slice_of(slices)...};
    ours.resize(static_cast<size_t>(whole.rank()), AD_AT(0)); /* as a DynRankView does */
    view part(adtape::detail::make<ad_view>(ad_subview, whole.get(), ours.data(), ours.size()));
    return detail::wrapped_access::alias(
        whole, subview(detail::wrapped_access::plain(whole), slices...), std::move(part));
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define AD_MIRROR_(name)                                                                           \
    template <class Plain> auto name(const Wrapped<Plain> &model)                                  \
    {                                                                                              \
        using Kokkos::name;                                                                        \
        return detail::mirrored(model, name(detail::wrapped_access::plain(model)));                \
    }                                                                                              \
    template <class Space, class Plain> auto name(const Space &space, const Wrapped<Plain> &model) \
    {                                                                                              \
        using Kokkos::name;                                                                        \
        return detail::mirrored(model, name(space, detail::wrapped_access::plain(model)));         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

AD_MIRROR_(create_mirror)
AD_MIRROR_(create_mirror_view)

#undef AD_MIRROR_

template <class Space, class Plain>
auto create_mirror_view_and_copy(const Space &space, const Wrapped<Plain> &model)
{
    auto mirror = kokkos::create_mirror_view(space, model);
    if constexpr (!std::is_const_v<typename decltype(mirror)::value_type>)
        if (detail::wrapped_access::plain(mirror).data() !=
            detail::wrapped_access::plain(model).data())
            kokkos::deep_copy(mirror, model);
    return mirror;
}

/* Gives this View new memory with other dynamic extents, or another layout object, and copies the
 * elements that both have. Other copies keep the old memory. Where Kokkos would find nothing to
 * change, it stays shared. */
template <class Plain, class... Extents>
void resize(Wrapped<Plain> &wrapped, const Extents &...extents)
{
    constexpr bool numbers = (std::is_integral_v<Extents> && ...);
    if (numbers && detail::has_dynamic_rank<Plain> && wrapped.get())
        if (wrapped.rank() != int(sizeof...(extents)))
            throw error(AD_ERROR_SHAPE, "resize cannot change a View's rank; use realloc");
    if (detail::has_shape(wrapped, extents...))
        return;
    const Wrapped<Plain> fresh = detail::reallocated(wrapped, extents...);
    if (wrapped.get()) {
        std::vector<ad_slice> corner(static_cast<size_t>(wrapped.rank()));
        for (int d = 0; d < wrapped.rank(); d++)
            corner[size_t(d)] = {0, int64_t(std::min(wrapped.extent(d), fresh.extent(d))), 1};
        const auto part = [&](ad_view *all) {
            return view(
                adtape::detail::make<ad_view>(ad_subview, all, corner.data(), corner.size()));
        };
        fence();
        detail::run_on(typename Plain::execution_space(),
                       [&](int) { return ad_deep_copy(part(fresh.get()), part(wrapped.get())); });
        fence();
    }
    wrapped = fresh;
}

/* As resize, but the new elements are all 0. */
template <class Plain, class... Extents>
void realloc(Wrapped<Plain> &wrapped, const Extents &...extents)
{
    constexpr int reused_since = (std::is_integral_v<Extents> && ...) ? 30500 : 30600;
    if (KOKKOS_VERSION >= reused_since && detail::has_shape(wrapped, extents...))
        kokkos::deep_copy(wrapped, 0);
    else
        wrapped = detail::reallocated(wrapped, extents...);
}

} // namespace adtape::kokkos

#endif
