/* Wrapped, which stands in for a Kokkos View so that a recording can follow it, and the functions
 * that make one. */
#ifndef ADTAPE_KOKKOS_VIEW_HPP
#define ADTAPE_KOKKOS_VIEW_HPP

#include <adtape/kokkos/adopt.hpp>
#include <adtape/kokkos/element.hpp>
#include <atomic>

namespace adtape::kokkos
{

template <class Plain> class Wrapped;

/* Asks a constructor for tangents in each element. Together, they leave gaps between the
 * values, so the View's type must have Kokkos::LayoutStride. */
struct Tangents {
    int count;
    ad_tangent_layout layout = AD_TANGENTS_IN_PLANES;
};

namespace detail
{

/* The first word of a wrapped View, by which one is known in a closure. It spells "adtape", and is
 * no address. */
inline constexpr uintptr_t wrapped_tag = 0xffff616474617065;

/* A counted reference to our view and to Kokkos's memory. It acts as a shared_ptr, but __host__
 * __device__ code may copy it. */
class shared_view
{
public:
    shared_view() = default;

    shared_view(view handle, shared_tracker memory)
        : state_(new state{std::move(handle), std::move(memory), {1}})
    {
    }

    AD_PORTABLE_ shared_view(const shared_view &other) : state_(other.state_)
    {
#ifndef __CUDA_ARCH__
        if (state_)
            state_->count++;
#endif
    }

    AD_PORTABLE_ shared_view &operator=(shared_view other)
    {
        state *const old = state_;
        state_ = other.state_;
        other.state_ = old;
        return *this;
    }

    AD_PORTABLE_ ~shared_view()
    {
#ifndef __CUDA_ARCH__
        /* NOLINTBEGIN(clang-analyzer-cplusplus.NewDelete): it cannot follow the count */
        if (state_ && --state_->count == 0)
            delete state_;
            /* NOLINTEND(clang-analyzer-cplusplus.NewDelete) */
#endif
    }

    ad_view *get() const
    {
        return state_ ? state_->handle.get() : nullptr;
    }

    /* Null if the memory is not Kokkos's. */
    shared_tracker memory() const
    {
        return state_ ? state_->memory : nullptr;
    }

private:
    struct state {
        view handle;
        shared_tracker memory;
        std::atomic<size_t> count;
    };
    [[maybe_unused]] uintptr_t tag_ = wrapped_tag;
    state *state_ = nullptr;
};

/* The adapter's own access to a wrapped View's plain one. Unlike values(), it does not tell the
 * library that the user can write the memory. */
struct wrapped_access {
    template <class Wrapped> static const auto &plain(const Wrapped &wrapped)
    {
        return wrapped.plain_;
    }

    /* Pairs a plain View with a view of the same elements, which are some of the model's. */
    template <class Plain, class Model>
    static Wrapped<Plain> alias(const Model &model, const Plain &plain, view handle)
    {
        Wrapped<Plain> made;
        made.plain_ = uncounted(plain);
        made.handle_ = shared_view(std::move(handle), model.handle_.memory());
        return made;
    }
};

template <class Plain> const ad_view_spec &describe(const Wrapped<Plain> &wrapped)
{
    return adtape::detail::describe(wrapped.get());
}

/* Returns the spec with these tangents, and with an adjoint if that is asked for and the type
 * allows. */
inline ad_view_spec with(ad_view_spec spec, Tangents each, bool adjoint)
{
    spec.tangents = each.count;
    spec.tangent_layout = each.layout;
    spec.adjoint = adjoint && (spec.type == AD_FLOAT64 || spec.type == AD_FLOAT32);
    return spec;
}

/* Another handle for the same elements. */
inline view share(ad_view *ours)
{
    const auto rank = static_cast<size_t>(adtape::detail::describe(ours).rank);
    const std::vector<ad_slice> all(rank, AD_ALL);
    return view(adtape::detail::make<ad_view>(ad_subview, ours, all.data(), all.size()));
}

} // namespace detail

/* Stands in for a Kokkos::View or DynRankView, and shares its memory. Copies are shallow. */
template <class Plain> class Wrapped
{
public:
    using plain_type = Plain;
    using value_type = typename Plain::value_type;
    using non_const_value_type = typename Plain::non_const_value_type;
    using array_layout = typename Plain::array_layout;
    using memory_space = typename Plain::memory_space;
    using execution_space = typename Plain::execution_space;
    using device_type = typename Plain::device_type;
    using size_type = typename Plain::size_type;
    using const_type = Wrapped<typename Plain::const_type>;
    using non_const_type = Wrapped<typename Plain::non_const_type>;
#if KOKKOS_VERSION < 50000
    using host_mirror_type = Wrapped<typename Plain::HostMirror>;
#else
    using host_mirror_type = Wrapped<typename Plain::host_mirror_type>;
#endif
    using HostMirror = host_mirror_type;

    Wrapped() = default;

    /* A new, zeroed View, from a label and what else Kokkos's constructor takes. */
    template <class... Extents>
    explicit Wrapped(const std::string &label, const Extents &...extents)
        : Wrapped(Plain(label, extents...), true, detail::writers::adtape_only)
    {
    }

    /* The same from Kokkos::view_alloc. */
    template <class... Properties, class... Extents>
    explicit Wrapped(const Kokkos::Impl::ViewCtorProp<Properties...> &how,
                     const Extents &...extents)
        : Wrapped(Plain(how, extents...), true, detail::writers::adtape_only)
    {
    }

    /* A new, zeroed View whose elements carry tangents. */
    template <class... Extents>
    Wrapped(const std::string &label, const Tangents &each, const Extents &...extents)
        : Wrapped(detail::allocate<Plain>(
              label, detail::with(detail::packed_spec<Plain>(extents...), each, true)))
    {
    }

    /* Converts as the plain types do, such as to a View of const. */
    template <class Other, std::enable_if_t<std::is_convertible_v<Other, Plain>, int> = 0>
    Wrapped(const Wrapped<Other> &other) : handle_(other.handle_), plain_(other.plain_)
    {
    }

    /* Not for users, who have `wrap`. */
    Wrapped(const Plain &plain, bool adjoint, detail::writers who)
        : Wrapped(std::pair<Plain, view>(plain, detail::adopt(plain, adjoint, who)))
    {
    }

    explicit Wrapped(std::pair<Plain, view> made) : plain_(detail::uncounted(made.first))
    {
        detail::shared_tracker memory = detail::shared_tracker_of(made.first, made.second);
        handle_ = detail::shared_view(std::move(made.second), std::move(memory));
    }

    /* Works outside a loop too, in any space, at the cost of a loop of one item. */
    template <class... Index> AD_PORTABLE_ auto operator()(const Index &...index) const
    {
        static_assert((std::is_convertible_v<Index, integer> && ...),
                      "an index must be a plain integer or an adtape::integer");
        if constexpr (!detail::has_dynamic_rank<Plain>)
            static_assert(sizeof...(Index) == size_t(Plain::rank), "give one index per dimension");
        using number = typename detail::number_for<non_const_value_type>::type;
        const detail::element_address<execution_space> at{
            AD_ON_HOST_(get()), sizeof...(Index), {real(integer(index))...}};
        if constexpr (std::is_const_v<value_type>)
            return detail::as_number<number>(AD_ON_HOST_(at.load()));
        else
            return element<number, execution_space>(at);
    }

    template <class Index> AD_PORTABLE_ auto operator[](const Index &index) const
    {
        return (*this)(index);
    }

    AD_PORTABLE_ size_t extent(int dimension) const
    {
        return plain_.extent(dimension);
    }

    AD_PORTABLE_ int extent_int(int dimension) const
    {
        return static_cast<int>(extent(dimension));
    }

    AD_PORTABLE_ size_t size() const
    {
        return plain_.size();
    }

    bool is_allocated() const
    {
        return plain_.data() != nullptr;
    }

    int rank() const
    {
        return detail::rank_of(plain_);
    }

    std::string label() const
    {
        return plain_.label();
    }

    bool has_adjoint() const
    {
        return get() && ad_view_describe(get())->adjoint;
    }

    /* How many each element carries. `values` and `adjoint` give plane 0 alone. */
    int tangents() const
    {
        return get() ? ad_view_describe(get())->tangents : 0;
    }

    /* The plain View. From here on recordings copy what they need from the allocation, unless it
     * is `stable`. */
    Plain values() const
    {
        if (detail::paths::open)
            throw error(AD_ERROR_UNSUPPORTED, "a loop's body asks for a plain View, which adtape "
                                              "cannot follow; index the wrapped one");
        detail::run_on(execution_space(), [&](int) {
            return !get() || ad_view_data(get()) ? AD_OK : AD_ERROR_ARGUMENT;
        });
        const detail::shared_tracker memory = handle_.memory();
        return memory ? detail::moved_to(plain_, plain_.data(), *memory) : plain_;
    }

    /* The adjoint itself, with the same strides, which later sweeps overwrite. Unless the
     * type is unmanaged, it keeps its memory alive. */
    Plain adjoint() const
    {
        const view slopes(adtape::detail::make<ad_view>(ad_view_adjoint, get()));
        const auto *owner = static_cast<const detail::trackers *>(ad_view_owner(slopes));
        return detail::moved_to(plain_, ad_view_data(slopes),
                                handle_.memory() && owner ? owner->adjoint : detail::tracker());
    }

    /* For the C interface. It lives as long as any copy of this View. */
    ad_view *get() const
    {
        return handle_.get();
    }

private:
    template <class> friend class Wrapped;
    friend struct detail::wrapped_access;

    detail::shared_view handle_;
    Plain plain_; /* uncounted: the handle keeps its memory alive */
};

template <class Data, class... Properties> using View = Wrapped<Kokkos::View<Data, Properties...>>;

/* Your promise that from a recording's first use of the View's allocation to its last
 * sweep, only adtape writes there. It saves copies. It is taken when the allocation is
 * first wrapped, and stands until no wrapped View or tape refers to it. */
inline constexpr struct stable_t {
} stable;

/* A View that is differentiated, unless it holds integers. Nothing is copied. */
template <class Plain> Wrapped<Plain> wrap(const Plain &plain)
{
    return {plain, true, detail::writers::anyone};
}

template <class Plain> Wrapped<Plain> wrap(const Plain &plain, stable_t)
{
    return {plain, true, detail::writers::nobody};
}

/* One of our views, with its own adjoint, as a View of the given type; see view_of. The
 * plain Views that it gives are valid as long as it or any other view of the memory. */
template <class Plain> Wrapped<Plain> wrap(ad_view *ours)
{
    return detail::wrapped_access::alias(Wrapped<Plain>(), view_of<Plain>(ours),
                                         detail::share(ours));
}

/* A View of constants, which needs no memory for an adjoint. */
template <class Plain> Wrapped<Plain> wrap_passive(const Plain &plain)
{
    return {plain, false, detail::writers::anyone};
}

template <class Plain> Wrapped<Plain> wrap_passive(const Plain &plain, stable_t)
{
    return {plain, false, detail::writers::nobody};
}

/* As ad_input_view: sweeps of this recording write the adjoint even if no loop uses the View. */
template <class Plain> void input(const Wrapped<Plain> &wrapped)
{
    check(ad_input_view(wrapped.get()));
}

namespace detail
{

template <class AnyView> struct numbers {
    using index_type = int64_t;
    using real_type = typename AnyView::non_const_value_type;
};

template <class Plain> struct numbers<Wrapped<Plain>> {
    using index_type = integer;
    using real_type = typename number_for<typename Plain::non_const_value_type>::variable;
};

} // namespace detail

/* The types for indices and for values in a body over Views of this type, plain or wrapped. */
template <class AnyView>
using index_t = typename detail::numbers<std::decay_t<AnyView>>::index_type;
template <class AnyView> using real_t = typename detail::numbers<std::decay_t<AnyView>>::real_type;

} // namespace adtape::kokkos

#endif
