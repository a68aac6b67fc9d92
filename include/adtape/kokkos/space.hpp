/* Maps Kokkos's memory spaces to ours, and orders our work with that of its execution spaces. */
#ifndef ADTAPE_KOKKOS_SPACE_HPP
#define ADTAPE_KOKKOS_SPACE_HPP

#include <adtape/kokkos/hooks.hpp>

namespace adtape::kokkos
{

namespace detail
{

/* A false that depends on a type, for a static_assert that fails only if it is instantiated. */
template <class> inline constexpr bool never = false;

template <class Memory> constexpr ad_space space_of()
{
#ifdef KOKKOS_ENABLE_CUDA
    constexpr bool device =
        std::is_same_v<Memory, Kokkos::CudaSpace> || std::is_same_v<Memory, Kokkos::CudaUVMSpace>;
    constexpr bool pinned = std::is_same_v<Memory, Kokkos::CudaHostPinnedSpace>;
#else
    constexpr bool device = false, pinned = false;
#endif
    static_assert(device || pinned || std::is_same_v<Memory, Kokkos::HostSpace>,
                  "adtape supports Kokkos's host, CUDA and UVM spaces alone; copy the data to one");
    return device ? AD_CUDA : AD_HOST;
}

/* While this lives, our work is ordered with that of an execution space. A space on the host has no
 * queue, so work there is complete when a call returns. Only HPX needs a fence; with any other back
 * end, a fence inside a plain kernel would wait for the kernel itself. */
template <class Space> class stream_order
{
    static_assert(space_of<typename Space::memory_space>() == AD_HOST);

public:
    explicit stream_order([[maybe_unused]] const Space &space)
    {
#ifdef KOKKOS_ENABLE_HPX
        space.fence();
#endif
    }

    static int threads(const Space &space)
    {
        return space.concurrency();
    }

    /* The Views may have been in CUDA memory all the same. */
    void finish() const
    {
        check(ad_fence());
    }
};

#ifdef KOKKOS_ENABLE_CUDA
/* We run on the space's stream. But sweeps, and the release of what a tape has saved in
 * stream-ordered memory, happen later on the thread's own stream. So each of the two
 * waits for the other as we change over, and no stream of Kokkos is kept past a call. */
template <> class stream_order<Kokkos::Cuda>
{
public:
    explicit stream_order(const Kokkos::Cuda &space) : stream_(space.cuda_stream())
    {
        static thread_local cudaStream_t last;
        unsigned flags = 0;
        require(cudaSetDevice(space.cuda_device()));
        require(cudaStreamGetFlags(stream_, &flags));
        own_ = static_cast<cudaStream_t>(ad_stream_set(nullptr));
        ad_stream_set(own_);
        /* CUDA itself orders the legacy stream with each blocking one, but not those with
         * one another. */
        joined_ = own_ == stream_ || (!own_ && !(flags & cudaStreamNonBlocking));
        if (!joined_ || stream_ != last)
            require(wait(stream_, own_));
        last = stream_;
        ad_stream_set(stream_);
    }

    stream_order(const stream_order &) = delete;
    stream_order &operator=(const stream_order &) = delete;

    ~stream_order()
    {
        ad_stream_set(own_);
        if (!joined_ && wait(own_, stream_) != cudaSuccess)
            cudaStreamSynchronize(stream_);
    }

    static int threads(const Kokkos::Cuda &)
    {
        return 0;
    }

    void finish() const
    {
    }

private:
    static void require(cudaError_t result)
    {
        if (result != cudaSuccess)
            throw error(AD_ERROR_DEVICE, std::string("CUDA could not order work with the stream "
                                                     "of a Kokkos execution space: ") +
                                             cudaGetErrorString(result));
    }

    static cudaError_t wait(cudaStream_t waiter, cudaStream_t worker)
    {
        cudaEvent_t event = nullptr;
        cudaError_t result = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
        if (result != cudaSuccess)
            return result;
        result = cudaEventRecord(event, worker ? worker : cudaStreamLegacy);
        if (result == cudaSuccess)
            result = cudaStreamWaitEvent(waiter ? waiter : cudaStreamLegacy, event, 0);
        cudaEventDestroy(event);
        return result;
    }

    cudaStream_t stream_, own_;
    bool joined_;
};
#endif

/* Waits for a GPU's space if the work is on host memory. We do such work at once, while the space's
 * queued kernels may still be using the memory. */
template <class Space> void fence_if_on_host(const Space &space, bool on_host)
{
    if (on_host && space_of<typename Space::memory_space>() != AD_HOST)
        space.fence();
}

inline bool is_on_host(const ad_view *ours)
{
    return ours && ad_view_describe(ours)->space == AD_HOST;
}

/* Runs `work` in order with the space, and throws its failure. It is given the number of host
 * threads, and returns a status. */
template <class Space, class Work> void run_on(const Space &space, const Work &work)
{
    hooks::install();
    const stream_order<Space> order(space);
    check(work(order.threads(space)));
    order.finish();
}

/* Does the same for the load or store of one element, which all threads of a plain kernel may ask
 * for at once. */
template <class Space, class Work> void run_for_element(const Work &work)
{
    try {
        const stream_order<Space> order{Space()};
        check(work());
        order.finish();
    } catch (const error &) {
        plain_kernels::defer_or_rethrow();
    }
}

} // namespace detail

/* Waits for all work, Kokkos's and ours. */
inline void fence()
{
    Kokkos::fence();
    check(ad_fence());
}

inline void fence(const std::string & /* label */)
{
    fence();
}

} // namespace adtape::kokkos

#endif
