#include "kernels.h"

#include <algorithm>

namespace
{
constexpr int warp = 32, block = 256, max_sum_blocks = 1024;

/* With one 8-byte load per thread too few are in flight to fill the memory bus. */
constexpr int per_thread = 4, per_block = block * per_thread;

int divide_up(int n, int size)
{
    return (n + size - 1) / size;
}

/* out[i] = function(i) for this thread's elements, with all loads before any store. */
template <typename Function> __device__ void map(double *out, int n, Function function)
{
    const int first = blockIdx.x * per_block + threadIdx.x;
    double values[per_thread];
#pragma unroll
    for (int k = 0; k < per_thread; k++)
        values[k] = function(min(first + k * block, n - 1));
#pragma unroll
    for (int k = 0; k < per_thread; k++) {
        if (first + k * block < n)
            out[first + k * block] = values[k];
    }
}

__global__ void triple(const double *__restrict__ x, double *__restrict__ y, int n)
{
    map(y, n, [=](int i) { return 3 * x[i]; });
}

__global__ void difference(const double *__restrict__ y, const double *__restrict__ b,
                           double *__restrict__ r, int n)
{
    map(r, n, [=](int i) {
        return 2 * y[i] - (i > 0 ? y[i - 1] : 0) - (i < n - 1 ? y[i + 1] : 0) - b[i];
    });
}

__global__ void diffuse(const double *__restrict__ u, const double *__restrict__ kappa,
                        double *__restrict__ next, int n)
{
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y, i = row * n + column;
    if (row >= n || column >= n)
        return;
    double value = u[i];
    if (row > 0 && row < n - 1 && column > 0 && column < n - 1) {
        const double curvature = u[i - n] + u[i + n] + u[i + 1] + u[i - 1] - 4 * value;
        value += 0.1 * kappa[i] * (1 + value * value) * curvature;
    }
    next[i] = value;
}

__global__ void sum_squares(const double *__restrict__ x, double *block_sums, int n)
{
    __shared__ double warp_sums[block / warp];
    double total = 0;
#pragma unroll 4
    for (int i = blockIdx.x * block + threadIdx.x; i < n; i += gridDim.x * block)
        total += x[i] * x[i];
    for (int distance = warp / 2; distance > 0; distance /= 2)
        total += __shfl_down_sync(0xffffffff, total, distance);
    if (threadIdx.x % warp == 0)
        warp_sums[threadIdx.x / warp] = total;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int k = 1; k < block / warp; k++)
            total += warp_sums[k];
        block_sums[blockIdx.x] = total;
    }
}

const char *message(cudaError_t error)
{
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/* The blocks write to the host, which adds their sums: that spares a copy and a kernel. */
const char *finish(const kernel_memory *memory, const double *x, int n, double scale, double *value)
{
    const int blocks = std::min(divide_up(n, per_block), max_sum_blocks);
    sum_squares<<<blocks, block>>>(x, memory->block_sums, n);
    cudaError_t error = cudaGetLastError();
    if (error == cudaSuccess)
        error = cudaStreamSynchronize(nullptr);
    double total = 0;
    for (int k = 0; k < blocks; k++)
        total += memory->block_sums[k];
    *value = scale * total;
    return message(error);
}
} // namespace

const char *kernels_open(kernel_memory *memory, const double *first, const double *second,
                         int64_t length)
{
    const size_t bytes = length * sizeof(double);
    cudaError_t error = cudaMallocHost(&memory->block_sums, max_sum_blocks * sizeof(double));
    for (int k = 0; k < 2 && error == cudaSuccess; k++) {
        error = cudaMalloc(&memory->inputs[k], bytes);
        if (error == cudaSuccess)
            error = cudaMalloc(&memory->buffers[k], bytes);
        if (error == cudaSuccess)
            error = cudaMemcpy(memory->inputs[k], k ? second : first, bytes, cudaMemcpyDefault);
    }
    return message(error);
}

void kernels_close(kernel_memory *memory)
{
    for (int k = 0; k < 2; k++) {
        cudaFree(memory->inputs[k]);
        cudaFree(memory->buffers[k]);
    }
    cudaFreeHost(memory->block_sums);
}

const char *kernels_residual(const kernel_memory *memory, int n, double *value)
{
    double *y = memory->buffers[0], *r = memory->buffers[1];
    triple<<<divide_up(n, per_block), block>>>(memory->inputs[0], y, n);
    difference<<<divide_up(n, per_block), block>>>(y, memory->inputs[1], r, n);
    return finish(memory, r, n, 1, value);
}

const char *kernels_diffusion(const kernel_memory *memory, int n, int steps, double *value)
{
    const dim3 tile(64, block / 64), tiles(divide_up(n, tile.x), divide_up(n, tile.y));
    const double *u = memory->inputs[0];
    for (int step = 0; step < steps; step++) {
        diffuse<<<tiles, tile>>>(u, memory->inputs[1], memory->buffers[step % 2], n);
        u = memory->buffers[step % 2];
    }
    return finish(memory, u, n * n, 0.5, value);
}
