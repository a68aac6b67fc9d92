/* Classes that own tapes, recordings, programs and views, and that throw adtape::error on failure.
 * The owners convert to their C handles, so any C function can be called as
 * check(ad_function(owner, ...)). */
#ifndef ADTAPE_CPP_HANDLES_HPP
#define ADTAPE_CPP_HANDLES_HPP

#include <adtape/cpp/real.hpp>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace adtape
{

/* what() names the cause and the remedy. */
class error : public std::runtime_error
{
public:
    error(ad_status status, const std::string &message) : runtime_error(message), status_(status)
    {
    }

    ad_status status() const noexcept
    {
        return status_;
    }

private:
    ad_status status_;
};

/* Throws the thread's last error, unless the status is AD_OK. */
inline void check(ad_status status)
{
    if (status != AD_OK)
        throw error(status, ad_last_error());
}

/* Borrows one real, a braced list of them, or any contiguous container, for one call. */
class span : public ad_span
{
public:
    span() : ad_span{}
    {
    }

    span(const real *first, size_t count) : ad_span{first, count}
    {
    }

    span(const real &x) : span(&x, 1)
    {
    }

    span(std::initializer_list<real> list) : span(list.begin(), list.size())
    {
    }

    template <
        class Container,
        std::enable_if_t<
            std::is_same_v<decltype(std::data(std::declval<const Container &>())), const real *>,
            int> = 0>
    span(const Container &all) : span(std::data(all), static_cast<size_t>(std::size(all)))
    {
    }
};

namespace detail
{

/* Owns a C handle as std::unique_ptr would, but converts to it implicitly. */
template <class Handle, void (*release)(Handle *)> class owner
{
public:
    /* Takes over a handle from the C interface. */
    explicit owner(Handle *handle = nullptr) : handle_(handle)
    {
    }

    Handle *get() const noexcept
    {
        return handle_.get();
    }

    operator Handle *() const noexcept
    {
        return get();
    }

private:
    struct deleter {
        void operator()(Handle *handle) const noexcept
        {
            release(handle);
        }
    };
    std::unique_ptr<Handle, deleter> handle_;
};

/* Calls a C function whose last parameter receives a new handle. */
template <class Handle, class Function, class... Arguments>
Handle *make(Function function, Arguments... arguments)
{
    Handle *handle = nullptr;
    check(function(arguments..., &handle));
    return handle;
}

inline const ad_view_spec &describe(const ad_view *view)
{
    const ad_view_spec *spec = ad_view_describe(view);
    check(spec ? AD_OK : AD_ERROR_ARGUMENT);
    return *spec;
}

} // namespace detail

class tape : public detail::owner<ad_tape, ad_tape_free>
{
public:
    tape() : owner(ad_tape_new())
    {
        if (!get())
            check(AD_ERROR_MEMORY);
    }

    /* dy / dx[i]. It also fills the adjoints of the views that the recording used. */
    std::vector<double> grad(real y, span x = {})
    {
        std::vector<double> gradient(x.width);
        check(ad_grad(get(), y, x.values, x.width, gradient.data()));
        return gradient;
    }

    /* The gradient of the sum of seeds[j] * y[j]. */
    std::vector<double> vjp(span y, const std::vector<double> &seeds, span x = {})
    {
        if (seeds.size() != y.width)
            throw error(AD_ERROR_ARGUMENT, "vjp: give one seed for each result");
        std::vector<double> gradient(x.width);
        check(
            ad_vjp(get(), y.values, seeds.data(), y.width, x.values, x.width, 1, gradient.data()));
        return gradient;
    }

    /* The Jacobian in row-major order, with a row for each y. */
    std::vector<double> jacobian(span y, span x)
    {
        std::vector<double> rows(y.width * x.width);
        check(ad_jacobian(get(), y.values, y.width, x.values, x.width, rows.data()));
        return rows;
    }
};

/* Records on the tape, which must outlive it, until end() or the end of its scope. */
class recording
{
public:
    [[nodiscard]] explicit recording(ad_tape *onto) : open_(onto)
    {
        check(ad_tape_begin(onto));
    }

    recording(const recording &) = delete;
    recording &operator=(const recording &) = delete;

    /* A failure stays on the tape, so the next sweep throws it. */
    ~recording()
    {
        if (open_)
            ad_tape_end(open_);
    }

    /* Throws the recording's first error. */
    void end()
    {
        if (!open_)
            throw error(AD_ERROR_STATE, "the recording has already ended; call end() once");
        check(ad_tape_end(std::exchange(open_, nullptr)));
    }

private:
    ad_tape *open_;
};

/* New inputs of this thread's recording. */
inline std::vector<real> inputs(const std::vector<double> &values)
{
    std::vector<real> x(values.size());
    check(ad_inputs(x.data(), values.data(), x.size()));
    return x;
}

inline real input(double value)
{
    real x;
    check(ad_inputs(&x, &value, 1));
    return x;
}

/* As ad_tangents_attach, so a failure is kept on the tape. */
inline real with_tangents(real x, span tangents)
{
    return ad_tangents_attach(x, tangents.values, tangents.width);
}

/* As ad_tangents_read. */
inline std::vector<real> tangents(real y, size_t k)
{
    /* The library refuses any other k before it writes. */
    std::vector<real> all(k >= 1 && k <= AD_MAX_TANGENTS ? k : 1);
    check(ad_tangents_read(y, all.data(), k));
    return all;
}

class view : public detail::owner<ad_view, ad_view_free>
{
public:
    using owner::owner;

    /* As ad_view_new. */
    explicit view(const ad_view_spec &spec) : owner(detail::make<ad_view>(ad_view_new, &spec))
    {
    }

    /* As ad_view_wrap. */
    view(const ad_view_spec &spec, void *data, void *adjoint = nullptr)
        : owner(detail::make<ad_view>(ad_view_wrap, &spec, data, adjoint))
    {
    }

    const ad_view_spec &spec() const
    {
        return detail::describe(get());
    }

    view subview(const std::vector<ad_slice> &slices) const
    {
        return view(detail::make<ad_view>(ad_subview, get(), slices.data(), slices.size()));
    }

    view mirror(ad_space space) const
    {
        return view(detail::make<ad_view>(ad_view_mirror, get(), space));
    }

    view adjoint() const
    {
        return view(detail::make<ad_view>(ad_view_adjoint, get()));
    }

    view passive() const
    {
        return view(detail::make<ad_view>(ad_view_passive, get()));
    }

    /* Of a view with k tangents: 0 for the values, 1 to k for the tangents. */
    view plane(int which) const
    {
        return view(detail::make<ad_view>(ad_view_plane, get(), which));
    }

    view flat() const
    {
        return view(detail::make<ad_view>(ad_view_flat, get()));
    }
};

/* The spec of a row-major view of doubles, whose other fields you may then set. */
inline ad_view_spec view_spec(std::initializer_list<int64_t> extents, bool adjoint = false,
                              ad_space space = AD_HOST)
{
    if (extents.size() > AD_MAX_RANK)
        throw error(AD_ERROR_LIMIT, "a view has at most " AD_QUOTE_(AD_MAX_RANK) " dimensions");
    ad_view_spec spec{};
    for (const int64_t extent : extents)
        spec.extents[spec.rank++] = extent;
    spec.adjoint = adjoint;
    spec.space = space;
    return spec;
}

inline ad_view_spec view_spec(std::initializer_list<int64_t> extents, ad_space space)
{
    return view_spec(extents, false, space);
}

class program : public detail::owner<ad_program, ad_program_free>
{
public:
    using owner::owner;

    /* As ad_compile. */
    program(const ad_tape *recorded, std::initializer_list<span> arguments,
            std::initializer_list<span> results, const ad_compile_options *options = nullptr)
        : owner(detail::make<ad_program>(ad_compile, recorded, arguments.begin(), arguments.size(),
                                         results.begin(), results.size(), options))
    {
    }

    /* As ad_batch_eval and ad_batch_grad. */
    void eval(const std::vector<ad_view *> &arguments, const std::vector<ad_view *> &results,
              const ad_batch_options *options = nullptr) const
    {
        check(ad_batch_eval(get(), arguments.data(), arguments.size(), results.data(),
                            results.size(), options));
    }

    void grad(const std::vector<ad_view *> &arguments, const std::vector<ad_view *> &results,
              const ad_batch_options *options = nullptr) const
    {
        check(ad_batch_grad(get(), arguments.data(), arguments.size(), results.data(),
                            results.size(), options));
    }
};

} // namespace adtape

#endif
