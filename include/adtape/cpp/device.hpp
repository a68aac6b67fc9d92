/* Our numbers in code that nvcc also compiles for the device. Nothing here is for users.
 *
 * A loop's body is __host__ __device__ so that plain Kokkos can run it, and so must be
 * all that it calls. We only ever run it on the host. A kernel that does reach one of
 * our operations fails to build, on the name of the function below. */
#ifndef ADTAPE_CPP_DEVICE_HPP
#define ADTAPE_CPP_DEVICE_HPP

#ifdef __CUDACC__
#define AD_PORTABLE_ __host__ __device__
#else
#define AD_PORTABLE_
#endif

#ifdef __CUDA_ARCH__
extern "C" __device__ void adtape_types_need_adtape_kokkos_parallel_for_not_a_plain_kernel();

namespace adtape::detail
{

template <class Result> __device__ Result host_only()
{
    adtape_types_need_adtape_kokkos_parallel_for_not_a_plain_kernel();
    __builtin_unreachable();
}

} // namespace adtape::detail

#define AD_ON_HOST_(...) ::adtape::detail::host_only<decltype(__VA_ARGS__)>()
#else
#define AD_ON_HOST_(...) (__VA_ARGS__)
#endif

#endif
