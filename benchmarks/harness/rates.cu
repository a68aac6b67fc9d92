#include "rates.h"

#include <algorithm>

namespace
{
template <typename Work> double least_seconds(Work work)
{
    cudaEvent_t begin, end;
    cudaEventCreate(&begin);
    cudaEventCreate(&end);
    float least = 1e30F;
    for (int run = 0; run < 5; run++) {
        float milliseconds = least;
        cudaEventRecord(begin);
        work();
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&milliseconds, begin, end);
        least = std::min(least, milliseconds);
    }
    cudaEventDestroy(begin);
    cudaEventDestroy(end);
    return least / 1e3;
}

constexpr int blocks = 1 << 15, block = 256, chain = 4096;

__global__ void multiply_and_add(double *out, double factor)
{
    double x = threadIdx.x, y = blockIdx.x;
#pragma unroll 64
    for (int k = 0; k < chain / 2; k++) {
        x = fma(x, factor, factor);
        y = fma(y, factor, factor);
    }
    out[blockIdx.x * block + threadIdx.x] = x + y;
}
} // namespace

const char *rates_measure(gpu_rates *rates)
{
    constexpr size_t bytes = size_t{1} << 30;
    char *memory = nullptr;
    if (cudaMalloc(&memory, 2 * bytes) == cudaSuccess) {
        rates->bytes = 2 * bytes / least_seconds([=] {
                           cudaMemcpyAsync(memory, memory + bytes, bytes, cudaMemcpyDefault);
                       });
        rates->instructions = 1.0 * blocks * block * chain / least_seconds([=] {
                                  multiply_and_add<<<blocks, block>>>((double *)memory, 0.5);
                              });
        cudaFree(memory);
    }
    const cudaError_t error = cudaGetLastError();
    if (error == cudaSuccess)
        return nullptr;
    *rates = {};
    return cudaGetErrorString(error);
}
