/* The parts of a View whose elements carry tangents; see <adtape/tangent.h>. All of
 * them share its memory and its adjoint. */
#ifndef ADTAPE_KOKKOS_TANGENTS_HPP
#define ADTAPE_KOKKOS_TANGENTS_HPP

#include <adtape/kokkos/view.hpp>

namespace adtape::kokkos
{

namespace detail
{

/* Kokkos's data type for a rank: the element type followed by that many stars. */
template <class Element, int rank> struct with_rank {
    using type = typename with_rank<Element, rank - 1>::type *;
};

template <class Element> struct with_rank<Element, 0> {
    using type = Element;
};

/* The type of a strided View like Plain, with `more` further dimensions. */
template <class Plain, int more> struct strided_type;

template <template <class, class...> class Kind, class Data, class... Properties, int more>
struct strided_type<Kind<Data, Properties...>, more> {
    using Plain = Kind<Data, Properties...>;

    static constexpr int rank()
    {
        if constexpr (has_dynamic_rank<Plain>) {
            return 0;
        } else {
            constexpr int wanted = int(Plain::rank) + more;
            static_assert(wanted >= 0 && wanted <= AD_MAX_RANK,
                          "a flat View has rank 1 to 8, since its last dimension counts planes");
            return wanted < 0 ? 0 : wanted;
        }
    }

    using type = Kind<typename with_rank<typename Plain::value_type, rank()>::type,
                      Kokkos::LayoutStride, typename Plain::device_type>;
};

/* Returns a strided View of the model's memory, from its first element on, as the handle describes
 * it. */
template <int more, class Plain> auto reinterpreted(const Wrapped<Plain> &model, view handle)
{
    const Plain &plain = wrapped_access::plain(model);
    if (!handle.get())
        throw error(AD_ERROR_UNSUPPORTED, "this View lies over an ad_view, whose tangents are "
                                          "fixed; set them in the spec that makes it");
    const auto made = plain_over<typename strided_type<Plain, more>::type>(
        handle.spec(), address_of(plain), underlying(plain).impl_track());
    return wrapped_access::alias(model, made, std::move(handle));
}

} // namespace detail

/* An ordinary View of the same type. Plane 0 holds the values, and 1 to k the tangents. */
template <class Plain> Wrapped<Plain> plane(const Wrapped<Plain> &whole, int which)
{
    view part(adtape::detail::make<ad_view>(ad_view_plane, whole.get(), which));
    const Plain &values = detail::wrapped_access::plain(whole);
    const int64_t offset = values.size() ? which * detail::describe(whole).tangent_stride : 0;
    return detail::wrapped_access::alias(
        whole,
        detail::moved_to(values, values.data() + offset, detail::underlying(values).impl_track()),
        std::move(part));
}

/* All planes, as an ordinary strided View whose last dimension has the extent k + 1. */
template <class Plain> auto flat(const Wrapped<Plain> &whole)
{
    if (whole.tangents())
        return detail::reinterpreted<1>(
            whole, view(adtape::detail::make<ad_view>(ad_view_flat, whole.get())));
    ad_view_spec spec = detail::describe(whole);
    spec.layout = AD_LAYOUT_STRIDED;
    spec.strides[spec.rank] = spec.extents[spec.rank] = 1;
    spec.rank++;
    return detail::reinterpreted<1>(whole,
                                    detail::find(spec, detail::wrapped_access::plain(whole)));
}

/* The reverse of `flat`, for memory of your own: the last dimension, of extent k + 1, becomes each
 * element's value and tangents. With LayoutRight they lie together, and with LayoutLeft in planes.
 * The result is strided. */
template <class Plain> auto with_tangents(const Wrapped<Plain> &planes)
{
    ad_view_spec spec = detail::describe(planes);
    if (spec.tangents || spec.rank == 0 || spec.extents[spec.rank - 1] < 1 ||
        spec.extents[spec.rank - 1] > AD_MAX_TANGENTS + 1)
        throw error(AD_ERROR_SHAPE,
                    "with_tangents takes an ordinary View, whose last dimension counts a value "
                    "and up to " AD_QUOTE_(AD_MAX_TANGENTS) " tangents");
    spec.layout = AD_LAYOUT_STRIDED;
    spec.rank--;
    spec.tangents = static_cast<int>(spec.extents[spec.rank] - 1);
    spec.tangent_stride = spec.strides[spec.rank];
    return detail::reinterpreted<-1>(planes,
                                     detail::find(spec, detail::wrapped_access::plain(planes)));
}

} // namespace adtape::kokkos

#endif
