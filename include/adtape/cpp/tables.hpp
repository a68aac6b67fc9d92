/* The tables of adtape/table.h, and the curves and surfaces of adtape/interpolate.h. Making or
 * writing one throws on failure. Reading one is an operation, so its error is kept on the tape.
 *
 * Copies are shallow, as those of a Kokkos View are, so a loop's body may capture one by value.
 * Each converts to its C handle. */
#ifndef ADTAPE_CPP_TABLES_HPP
#define ADTAPE_CPP_TABLES_HPP

#include <adtape/cpp/handles.hpp>
#include <atomic>

namespace adtape
{

namespace detail
{

/* Counts this thread's writes to tables, so that the Kokkos adapter can tell that a call made some.
 */
__attribute__((visibility("default"))) inline thread_local size_t table_writes;

/* Shares a C handle as std::shared_ptr would, but __host__ __device__ code may copy it. */
template <class Handle, void (*release)(Handle *)> class shared_owner
{
public:
    AD_PORTABLE_ shared_owner(const shared_owner &other) : state_(other.state_)
    {
#ifndef __CUDA_ARCH__
        state_->count++;
#endif
    }

    AD_PORTABLE_ shared_owner &operator=(shared_owner other)
    {
        state *const old = state_;
        state_ = other.state_;
        other.state_ = old;
        return *this;
    }

    AD_PORTABLE_ ~shared_owner()
    {
#ifndef __CUDA_ARCH__
        if (--state_->count == 0)
            destroy(state_);
#endif
    }

    Handle *get() const noexcept
    {
        return state_->handle;
    }

    operator Handle *() const noexcept
    {
        return get();
    }

protected:
    struct state {
        owner<Handle, release> handle;
        std::atomic<size_t> count;
    };

    AD_PORTABLE_ explicit shared_owner(state *made) : state_(made)
    {
    }

    /* Calls a C function whose last parameter receives a new handle. */
    template <class Function, class... Arguments>
    static state *share(Function function, Arguments... arguments)
    {
        owner<Handle, release> handle(make<Handle>(function, arguments...));
        return new state{std::move(handle), {1}};
    }

private:
    /* If this is inlined, GCC loses track of the count and warns of a use after the free. */
    __attribute__((noinline)) static void destroy(state *last)
    {
        delete last;
    }

    state *state_;
};

/* Returns `expected`, which must be the number of values. */
inline size_t require_values(size_t given, size_t expected)
{
    if (given != expected)
        throw error(AD_ERROR_SHAPE, "interpolation got " + std::to_string(given) + " values for " +
                                        std::to_string(expected) + " points; give one for each");
    return expected;
}

} // namespace detail

/* Makes constants of numbers, such as the knots of a curve. */
inline std::vector<real> constants(const std::vector<double> &values)
{
    return {values.begin(), values.end()};
}

class table : public detail::shared_owner<ad_table, ad_table_free>
{
public:
    /* A copy of the values. */
    AD_PORTABLE_ explicit table(span values) : table(values.values, values.width)
    {
    }

    /* A table of zeros. */
    AD_PORTABLE_ static table zeros(size_t size)
    {
        return {nullptr, size};
    }

    /* As ad_table_get. The result is const so that assigning to it does not compile. */
    AD_PORTABLE_ const real operator()(real index) const /* NOLINT(readability-const-return-type) */
    {
        return AD_ON_HOST_(ad_table_get(get(), index));
    }

    /* As ad_table_set and ad_table_add. A body need not carry a table that it writes. */
    AD_PORTABLE_ void set(real index, real value) const
    {
        AD_ON_HOST_(wrote(ad_table_set(get(), index, value)));
    }

    AD_PORTABLE_ void add(real index, real value) const
    {
        AD_ON_HOST_(wrote(ad_table_add(get(), index, value)));
    }

    /* As ad_table_search, for a table of knots. */
    AD_PORTABLE_ real search(real x) const
    {
        return AD_ON_HOST_(ad_table_search(get(), x));
    }

private:
    AD_PORTABLE_ table(const ad_real *values, size_t size)
        : shared_owner(AD_ON_HOST_(share(ad_table_new, values, size)))
    {
    }

    static void wrote(ad_status status)
    {
        detail::table_writes++;
        check(status);
    }
};

class curve : public detail::shared_owner<ad_curve, ad_curve_free>
{
public:
    /* As ad_curve_new. */
    curve(ad_interpolation method, span knots, span values)
        : shared_owner(share(ad_curve_new, method, knots.values, values.values,
                             detail::require_values(values.width, knots.width)))
    {
    }

    AD_PORTABLE_ real operator()(real x) const
    {
        return AD_ON_HOST_(ad_curve_at(get(), x));
    }
};

class surface : public detail::shared_owner<ad_surface, ad_surface_free>
{
public:
    /* As ad_surface_new: the values have a row for each x knot. */
    surface(ad_interpolation method, span x_knots, span y_knots, span values)
        : shared_owner(checked(method, x_knots, y_knots, values))
    {
    }

    AD_PORTABLE_ real operator()(real x, real y) const
    {
        return AD_ON_HOST_(ad_surface_at(get(), x, y));
    }

private:
    static state *checked(ad_interpolation method, span x_knots, span y_knots, span values)
    {
        detail::require_values(values.width, x_knots.width * y_knots.width);
        return share(ad_surface_new, method, x_knots.values, x_knots.width, y_knots.values,
                     y_knots.width, values.values);
    }
};

} // namespace adtape

#endif
