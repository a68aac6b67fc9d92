/* One element of a wrapped View, in a loop's body or outside it. */
#ifndef ADTAPE_KOKKOS_ELEMENT_HPP
#define ADTAPE_KOKKOS_ELEMENT_HPP

#include <adtape/kokkos/integer.hpp>
#include <adtape/kokkos/paths.hpp>
#include <adtape/kokkos/space.hpp>

namespace adtape::kokkos
{

namespace detail
{

/* Where an element is. It borrows the view. */
template <class Space> struct place {
    ad_view *view = nullptr;
    size_t rank = 0;
    real index[AD_MAX_RANK];

    real load() const
    {
        if (!view)
            throw error(AD_ERROR_ARGUMENT, "the View has no memory; assign a wrapped one to it");
        if (paths::open)
            return paths::open->load(view, index, rank);
        /* A failed load has no status of its own to throw. */
        const ad_view_spec *spec = ad_view_describe(view);
        bool inside = rank == static_cast<size_t>(spec->rank);
        for (size_t d = 0; inside && d < rank; d++)
            inside = index[d].peek() >= 0 && index[d].peek() < double(spec->extents[d]);
        real value;
        run_on(Space(), [&](int) {
            value = ad_load_at(view, index, rank);
            return !inside                      ? AD_ERROR_ARGUMENT
                   : value.id_ == AD_FAILED_ID_ ? AD_ERROR_STATE
                                                : AD_OK;
        });
        return value;
    }

    void store(decltype(ad_store_at) *how, real value) const
    {
        if (!paths::open)
            run_on(Space(), [&](int) { return how(view, index, rank, value); });
        else if (paths::open->store())
            how(view, index, rank, value);
    }
};

template <class Number> AD_PORTABLE_ Number as_number(real value)
{
    if constexpr (std::is_same_v<Number, integer>)
        return integer::exact(value);
    else
        return value;
}

} // namespace detail

/* What v(i) gives for a View that can be written: the value as it is now, a real or an
 * integer, which can also be assigned to. Only v(i) itself can: a named one might have
 * been meant as a copy or as a reference, so assigning to it does not compile. */
template <class Number, class Space> class element : public Number
{
public:
    /* What atomic_add takes. */
    using address = detail::place<Space>;

    AD_PORTABLE_ explicit element(const address &at)
        : Number(detail::as_number<Number>(AD_ON_HOST_(at.load()))), at_(at)
    {
    }

    /* For the other side of `i > 0 ? v(i - 1) : 0`. */
    template <class Plain, adtape::detail::if_arithmetic<Plain> = 0,
              std::enable_if_t<std::is_constructible_v<Number, Plain>, int> = 0>
    AD_PORTABLE_ element(Plain value) : Number(value)
    {
    }

    element(const element &) = default;

    /* NOLINTNEXTLINE(bugprone-unhandled-self-assignment, cert-oop54-cpp): it stores a value */
    AD_PORTABLE_ Number operator=(const element &other) &&
    {
        return assign(other);
    }

    template <class Value> AD_PORTABLE_ Number operator=(const Value &value) &&
    {
        return assign(Number(value));
    }

    /* Many items may add to one element, if none uses its value. */
    template <class Value> AD_PORTABLE_ void operator+=(const Value &value) &&
    {
        /* A fraction is dropped from the sum, not from the term. */
        if constexpr (std::is_same_v<Number, integer> && !adtape::detail::is_whole<Value>)
            assign(Number(real(*this) + value));
        else
            AD_ON_HOST_(at_.store(ad_store_add_at, Number(value)));
    }

    template <class Value> AD_PORTABLE_ void operator-=(const Value &value) &&
    {
        using term = std::conditional_t<adtape::detail::is_whole<Value>, integer, real>;
        static_cast<element &&>(*this) += -term(value);
    }

    template <class Value> AD_PORTABLE_ void operator*=(const Value &value) &&
    {
        assign(Number(Number(*this) * value));
    }

    template <class Value> AD_PORTABLE_ void operator/=(const Value &value) &&
    {
        assign(Number(Number(*this) / value));
    }

    AD_PORTABLE_ address operator&() const
    {
        return at_;
    }

#define AD_REFUSE_NAMED_(symbol)                                                                   \
    template <class Value> AD_PORTABLE_ void operator symbol(const Value &) &                      \
    {                                                                                              \
        static_assert(detail::never<Value>,                                                        \
                      "this variable was declared with `auto` from an element of a View; for a "   \
                      "copy, declare it as real_t<View>, and to write the View, assign to v(i)");  \
    }

    AD_REFUSE_NAMED_(=)
    AD_REFUSE_NAMED_(+=)
    AD_REFUSE_NAMED_(-=)
    AD_REFUSE_NAMED_(*=)
    AD_REFUSE_NAMED_(/=)
    void operator++() = delete;
    void operator--() = delete;
    void operator++(int) = delete;
    void operator--(int) = delete;

#undef AD_REFUSE_NAMED_

private:
    AD_PORTABLE_ Number assign(Number value) const
    {
        AD_ON_HOST_(at_.store(ad_store_at, value));
        return value;
    }

    address at_;
};

} // namespace adtape::kokkos

#endif
