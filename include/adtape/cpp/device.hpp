/* Lets adtape::real appear in code that nvcc also compiles for the device. Nothing here is for
 * users.
 *
 * A Kokkos loop's body is __host__ __device__, and so must be every function that it calls. Ours
 * are marked AD_PORTABLE_ for that reason, although adtape runs a body only on the host, to trace
 * it. AD_ON_HOST_ wraps each call into the library. In device code it becomes a call of an
 * undefined function, so a plain kernel that reaches one of our operations fails to build, with
 * that function's name as the explanation. */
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
