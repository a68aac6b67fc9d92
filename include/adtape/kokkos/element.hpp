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

/* Makes atomic_add atomic outside a traced body, where a plain kernel's threads may call it at
 * once. */
__attribute__((visibility("default"))) inline std::mutex element_lock;

/* A view, which it borrows, and the indices of one element. Inside a body its loads and stores are
 * traced, and outside one each runs as a loop of one item. */
template <class Space> struct element_address {
    ad_view *view = nullptr;
    size_t rank = 0;
    real index[AD_MAX_RANK];

    real load() const
    {
        if (!view)
            throw error(AD_ERROR_ARGUMENT, "the View has no memory; assign a wrapped one to it");
        if (paths::open)
            return paths::open->load(view, index, rank);
        /* ad_load_at returns no status, so the one to throw is worked out here. */
        const ad_view_spec *spec = ad_view_describe(view);
        bool inside = rank == static_cast<size_t>(spec->rank);
        for (size_t d = 0; inside && d < rank; d++)
            inside = index[d].peek() >= 0 && index[d].peek() < double(spec->extents[d]);
        real value;
        run_for_element<Space>([&] {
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
            run_for_element<Space>([&] { return how(view, index, rank, value); });
        else if (paths::open->store())
            how(view, index, rank, value);
    }

    void add_atomically(real value) const
    {
        std::unique_lock<std::mutex> lock(element_lock, std::defer_lock);
        if (!paths::open)
            lock.lock();
        store(ad_store_add_at, value);
    }
};

/* Gives a loaded value its C++ type, and if that is an integer, the bounds of the type. */
template <class Number> AD_PORTABLE_ Number as_number(real value)
{
    if constexpr (adtape::detail::is_integer<Number>) {
        constexpr double end = sizeof(typename Number::plain_type) == 4 ? 0x1p31 : HUGE_VAL;
        return Number(adtape::detail::bounded{value, -end, end - 1});
    } else {
        return value;
    }
}

/* For elements of this type, the `type` of a loaded value, and that of a `variable` to keep one
 * in. */
template <class Element, bool = std::is_integral_v<Element>> struct number_for {
    using type = real;
    using variable = real;
};

template <class Element> struct number_for<Element, true> {
    using type = adtape::detail::integer_for<adtape::detail::arithmetic_type<Element>>;
    using variable = adtape::detail::integer_variable<adtape::detail::arithmetic_type<Element>>;
};

} // namespace detail

/* What v(i) gives for a View that can be written: the value as it is now, a real or an
 * integer, which can also be assigned to. Only v(i) itself can: a named one might have
 * been meant as a copy or as a reference, so assigning to it does not compile. */
template <class Number, class Space> class element : public Number
{
public:
    /* What atomic_add takes. */
    using address = detail::element_address<Space>;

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

    /* For `c ? v(i) : w(i)`, where v holds narrower integers. */
    template <class Own = Number, std::enable_if_t<std::is_same_v<Own, integer>, int> = 0>
    AD_PORTABLE_ element(const element<typed_integer<int32_t>, Space> &other) : Number(other)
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
        return assign(value);
    }

    /* Many items may add to one element, if none uses its value. */
    template <class Value> AD_PORTABLE_ void operator+=(const Value &value) &&
    {
        /* A fraction is dropped from the sum, not from the term. */
        if constexpr (adtape::detail::is_integer<Number> && !adtape::detail::is_whole<Value>)
            assign(real(*this) + value);
        else
            AD_ON_HOST_(at_.store(ad_store_add_at, stored(value)));
    }

    template <class Value> AD_PORTABLE_ void operator-=(const Value &value) &&
    {
        if constexpr (adtape::detail::is_integer<Number> && adtape::detail::is_whole<Value>)
            static_cast<element &&>(*this) += -integer(value);
        else
            static_cast<element &&>(*this) += -real(value);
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

#define AD_UPDATE_(symbol, assignment)                                                             \
    template <class Value> AD_PORTABLE_ void operator assignment(const Value &value) &&            \
    {                                                                                              \
        assign(Number(*this) symbol value);                                                        \
    }                                                                                              \
    AD_REFUSE_NAMED_(assignment)

#define AD_STEP_(symbol, step)                                                                     \
    AD_PORTABLE_ void operator symbol() &&                                                         \
    {                                                                                              \
        static_cast<element &&>(*this) += (step);                                                  \
    }                                                                                              \
    AD_PORTABLE_ void operator symbol(int) &&                                                      \
    {                                                                                              \
        static_cast<element &&>(*this) += (step);                                                  \
    }                                                                                              \
    void operator symbol() & = delete;                                                             \
    void operator symbol(int) & = delete;

    /* NOLINTBEGIN(bugprone-macro-*): operators are arguments */
    AD_REFUSE_NAMED_(=)
    AD_REFUSE_NAMED_(+=)
    AD_REFUSE_NAMED_(-=)
    AD_UPDATE_(*, *=)
    AD_UPDATE_(/, /=)
    AD_UPDATE_(%, %=)
    AD_UPDATE_(&, &=)
    AD_UPDATE_(|, |=)
    AD_UPDATE_(^, ^=)
    AD_UPDATE_(<<, <<=)
    AD_UPDATE_(>>, >>=)
    AD_STEP_(++, 1)
    AD_STEP_(--, -1)
    /* NOLINTEND(bugprone-macro-*) */

#undef AD_REFUSE_NAMED_
#undef AD_UPDATE_
#undef AD_STEP_

private:
    /* An unsigned number wraps around as in C++. Any other that does not fit fails the store. */
    template <class Value> AD_PORTABLE_ static Number stored(const Value &value)
    {
        if constexpr (!adtape::detail::is_integer<Number>)
            return Number(value);
        else if constexpr (!adtape::detail::is_whole<Value>)
            return Number(real(value));
        else if constexpr (std::is_signed_v<adtape::detail::arithmetic_type<Value>>)
            return Number(integer(value).number());
        else
            return Number(integer(value));
    }

    template <class Value> AD_PORTABLE_ Number assign(const Value &given) const
    {
        const Number value = stored(given);
        AD_ON_HOST_(at_.store(ad_store_at, value));
        return value;
    }

    address at_;
};

} // namespace adtape::kokkos

#endif
