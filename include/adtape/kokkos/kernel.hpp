/* Compiled Kokkos kernels with a hand-written adjoint, through ad_user_kernel. */
#ifndef ADTAPE_KOKKOS_KERNEL_HPP
#define ADTAPE_KOKKOS_KERNEL_HPP

#include <adtape/kokkos/copy.hpp>
#include <exception>
#include <tuple>

namespace adtape::kokkos
{

/* A View as a pullback gets it, valid for the work that the pullback queues. What was
 * not asked for, or does not exist, has a null data(). */
template <class Plain> struct view_record {
    using writable = std::conditional_t<std::is_const_v<typename Plain::value_type>,
                                        typename Plain::non_const_type, Plain>;
    Plain before, after;
    writable adjoint;
};

/* A scalar as a pullback gets it. It writes the adjoint of an input, and reads an output's. */
template <class Adjoint> struct scalar_record {
    double value;
    Adjoint adjoint;
};

namespace detail
{

/* The operands of a kernel, sorted into the three arrays that ad_user_kernel takes. */
struct operands {
    std::vector<ad_user_view> views;
    std::vector<real> inputs;
    std::vector<real *> outputs;
};

/* Each of the three kinds of operand adds itself to those arrays, at `slot`. It then turns the C
 * call into its argument for the user's forward function, or for the pullback. */
template <class Plain> struct view_operand {
    Wrapped<Plain> wrapped;
    int access;
    size_t slot;

    void add_to(operands &all)
    {
        slot = all.views.size();
        all.views.push_back({wrapped.get(), access});
    }

    Plain forward(const ad_user_call &call) const
    {
        return moved_to(wrapped_access::plain(wrapped), call.arrays[slot].values);
    }

    view_record<Plain> pullback(const ad_user_call &call) const
    {
        using writable = typename view_record<Plain>::writable;
        const ad_user_array &array = call.arrays[slot];
        const Plain &model = wrapped_access::plain(wrapped);
        const Plain before = moved_to(model, array.before), after = moved_to(model, array.after);
        if constexpr (std::is_same_v<writable, Plain>)
            return {before, after, moved_to(model, array.adjoint)};
        else
            return {before, after, plain_over<writable>(*array.spec, array.adjoint)};
    }
};

struct input_operand {
    real value;
    size_t slot;

    void add_to(operands &all)
    {
        slot = all.inputs.size();
        all.inputs.push_back(value);
    }

    double forward(const ad_user_call &call) const
    {
        return call.x[slot];
    }

    scalar_record<double &> pullback(const ad_user_call &call) const
    {
        return {call.x[slot], call.x_adjoint[slot]};
    }
};

struct output_operand {
    real *result;
    size_t slot;

    void add_to(operands &all)
    {
        slot = all.outputs.size();
        all.outputs.push_back(result);
    }

    double &forward(const ad_user_call &call) const
    {
        return call.y[slot];
    }

    scalar_record<double> pullback(const ad_user_call &call) const
    {
        return {call.y[slot], call.y_adjoint[slot]};
    }
};

/* What the tape keeps of a kernel. */
template <class Space, class Forward, class Pullback, class... Operands> struct kernel_node {
    Space space;
    Forward forward;
    Pullback pullback;
    std::tuple<Operands...> each;
    std::exception_ptr *thrown; /* valid during the forward call alone */

    template <bool forwards> static int call(const ad_user_call *made)
    {
        const auto &node = *static_cast<const kernel_node *>(made->user);
        const auto work = [&](const Operands &...operand) {
            if constexpr (forwards)
                node.forward(operand.forward(*made)...);
            else
                node.pullback(operand.pullback(*made)...);
            return AD_OK;
        };
        constexpr bool runs_on_host = space_of<typename Space::memory_space>() == AD_HOST;
        try {
            /* Either kind of space may be given the other's memory, managed or pinned. */
            if constexpr (runs_on_host)
                check(ad_fence());
            run_on(node.space, [&](int) { return std::apply(work, node.each); });
            if (runs_on_host || made->arrays[0].spec->space == AD_HOST)
                node.space.fence();
            return 0;
        } catch (...) {
            if constexpr (forwards)
                *node.thrown = std::current_exception();
            return 1;
        }
    }
};

} // namespace detail

/* How a kernel uses each operand. `saves` joins the AD_SAVES_ flags of ad_user_kernel. */
template <class Plain> detail::view_operand<Plain> reads(const Wrapped<Plain> &v, int saves = 0)
{
    return {v, AD_READS | saves, 0};
}

template <class Plain>
detail::view_operand<Plain> overwrites(const Wrapped<Plain> &v, int saves = 0)
{
    return {v, AD_OVERWRITES | saves, 0};
}

template <class Plain> detail::view_operand<Plain> updates(const Wrapped<Plain> &v, int saves = 0)
{
    return {v, AD_UPDATES | saves, 0};
}

inline detail::input_operand reads(real x)
{
    return {x, 0};
}

inline detail::output_operand overwrites(real &y)
{
    return {&y, 0};
}

/* Calls `forward` with a plain View, a double or a double& for each operand, and records one
 * node. A sweep calls `pullback` with a view_record or a scalar_record for each. Both launch
 * their work on `space`. The tape keeps a copy of both, and of the space. */
template <class Space, class Forward, class Pullback, class... Operands,
          detail::if_execution_space<Space> = 0>
void kernel(const std::string &label, const Space &space, Forward forward, Pullback pullback,
            Operands... each)
{
    using node = detail::kernel_node<Space, Forward, Pullback, Operands...>;
    detail::operands all;
    (each.add_to(all), ...);
    std::vector<real> results(all.outputs.size());
    std::exception_ptr thrown;
    detail::fence_if_on_host(space, !all.views.empty() && detail::is_on_host(all.views[0].view));
    detail::run_on(space, [&](int) {
        ad_user_kernel_spec spec{};
        spec.name = label.c_str();
        spec.forward = node::template call<true>;
        spec.pullback = node::template call<false>;
        spec.release = detail::release<node>;
        spec.user = new node{space, std::move(forward), std::move(pullback), {each...}, &thrown};
        const ad_status status =
            ad_user_kernel(&spec, all.views.data(), all.views.size(), all.inputs.data(),
                           all.inputs.size(), results.data(), results.size());
        for (size_t k = 0; k < results.size(); k++)
            *all.outputs[k] = results[k];
        if (thrown)
            std::rethrow_exception(thrown);
        return status;
    });
}

} // namespace adtape::kokkos

#endif
