#include "kernels.h"

#include <algorithm>

namespace
{
constexpr int warp = 32, block = 256, largest_block = 1024, max_sum_blocks = 1024;

/* The threads that share a sparse row or a neighbour list. Rows have about 27 entries, so a whole
 * warp would spend more on its sum than on its products. */
constexpr int row_lanes = 8;

/* A thread of the wave loads 8 planes before its first point, and this many make up for that. */
constexpr int wave_planes = 32;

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

/* The sum over each group of `lanes` neighbouring threads, in the group's first thread. Every
 * thread of the warp must call it. */
template <int lanes> __device__ double group_sum(double term)
{
#pragma unroll
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        term += __shfl_down_sync(0xffffffff, term, distance, lanes);
    return term;
}

/* Replaces the field before `current` by the field after it. A thread walks along the first axis
 * through wave_planes points, and keeps their neighbours on that axis in registers. */
__global__ void leapfrog(const double *__restrict__ current, const double *__restrict__ c,
                         const double *__restrict__ damping, double *__restrict__ other, int n,
                         double source)
{
    constexpr double weights[] = WAVE_WEIGHTS;
    const int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (k < WAVE_HALO || k >= n - WAVE_HALO || j < WAVE_HALO || j >= n - WAVE_HALO)
        return;
    const int first = WAVE_HALO + blockIdx.z * wave_planes;
    const int end = min(first + wave_planes, n - WAVE_HALO), plane = n * n;
    const int centre = (n / 2 * n + n / 2) * n + n / 2;
    int p = first * plane + j * n + k;

    /* Once shifted, window[WAVE_HALO + r] is the field r planes after p. */
    double window[2 * WAVE_HALO + 1];
#pragma unroll
    for (int r = -WAVE_HALO; r < WAVE_HALO; r++)
        window[WAVE_HALO + r + 1] = current[p + r * plane];
    for (int i = first; i < end; i++, p += plane) {
#pragma unroll
        for (int r = 0; r < 2 * WAVE_HALO; r++)
            window[r] = window[r + 1];
        window[2 * WAVE_HALO] = current[p + WAVE_HALO * plane];
        const double u = window[WAVE_HALO], d = damping[p];
        double curvature = 3 * weights[0] * u;
#pragma unroll
        for (int r = 1; r <= WAVE_HALO; r++)
            curvature +=
                weights[r] * (window[WAVE_HALO - r] + window[WAVE_HALO + r] + current[p - r * n] +
                              current[p + r * n] + current[p - r] + current[p + r]);
        other[p] = d * (2 * u - d * other[p] + c[p] * curvature) + (p == centre ? source : 0);
    }
}

__global__ void sample(const double *__restrict__ plane, const int32_t *__restrict__ places,
                       const double *__restrict__ observed, double *__restrict__ misfits, int n,
                       int receivers)
{
    const int r = blockIdx.x * block + threadIdx.x;
    if (r < receivers)
        misfits[r] = plane[places[2 * r] * n + places[2 * r + 1]] - observed[r];
}

__global__ void multiply_rows(const int32_t *__restrict__ starts,
                              const int32_t *__restrict__ columns,
                              const double *__restrict__ entries, const double *__restrict__ b,
                              double *__restrict__ y, int rows)
{
    const int row = (blockIdx.x * block + threadIdx.x) / row_lanes, lane = threadIdx.x % row_lanes;
    double total = 0;
    if (row < rows) {
        for (int k = starts[row] + lane; k < starts[row + 1]; k += row_lanes)
            total += entries[k] * b[columns[k]];
    }
    total = group_sum<row_lanes>(total);
    if (row < rows && lane == 0)
        y[row] = total;
}

__global__ void sum_forces(const double *__restrict__ x, const int32_t *__restrict__ counts,
                           const int32_t *__restrict__ neighbours, double *__restrict__ forces,
                           int atoms, double box)
{
    const int i = (blockIdx.x * block + threadIdx.x) / row_lanes, lane = threadIdx.x % row_lanes;
    const int count = i < atoms ? counts[i] : 0;
    const double per_box = 1 / box;
    double force[3] = {};
    for (int k = lane; k < count; k += row_lanes) {
        const int j = neighbours[i * MD_ROOM + k];
        double s[3], squared = 0;
        for (int axis = 0; axis < 3; axis++) {
            s[axis] = x[3 * i + axis] - x[3 * j + axis];
            s[axis] -= box * rint(s[axis] * per_box);
            squared += s[axis] * s[axis];
        }
        if (squared >= MD_CUTOFF * MD_CUTOFF)
            continue;
        const double q = 1 / squared, q3 = q * q * q, g = 48 * q3 * (q3 - 0.5) * q;
        for (int axis = 0; axis < 3; axis++)
            force[axis] += g * s[axis];
    }
    for (int axis = 0; axis < 3; axis++) {
        const double total = group_sum<row_lanes>(force[axis]);
        if (i < atoms && lane == 0)
            forces[3 * i + axis] = total;
    }
}

/* A warp takes a row. */
__global__ void sum_pairs(const double *__restrict__ x, const double *__restrict__ w,
                          double *__restrict__ rows, int n)
{
    const int i = (blockIdx.x * block + threadIdx.x) / warp, lane = threadIdx.x % warp;
    if (i >= n)
        return;
    const double here[3] = {x[3 * i], x[3 * i + 1], x[3 * i + 2]};
    double total = 0;
    for (int j = lane; j < n; j += warp) {
        const double a = here[0] - x[3 * j], b = here[1] - x[3 * j + 1], c = here[2] - x[3 * j + 2];
        total += w[j] * exp(-10 * (a * a + b * b + c * c));
    }
    total = group_sum<warp>(total);
    if (lane == 0)
        rows[i] = w[i] * total;
}

/* One block takes all the steps, with two fields of n cells in its shared memory. */
__global__ void __launch_bounds__(largest_block)
    fisher(const double *__restrict__ first, const double *__restrict__ r,
           double *__restrict__ last, int n, int steps)
{
    extern __shared__ double fields[];
    for (int i = threadIdx.x; i < n; i += largest_block)
        fields[i] = fields[n + i] = first[i];
    __syncthreads();
    for (int step = 0; step < steps; step++) {
        const double *u = fields + step % 2 * n;
        double *next = fields + (1 - step % 2) * n;
        for (int i = 1 + threadIdx.x; i < n - 1; i += largest_block)
            next[i] =
                u[i] + 0.2 * (u[i - 1] - 2 * u[i] + u[i + 1]) + 0.01 * r[i] * u[i] * (1 - u[i]);
        __syncthreads();
    }
    for (int i = threadIdx.x; i < n; i += largest_block)
        last[i] = fields[steps % 2 * n + i];
}

template <char operation>
__global__ void statement(double *__restrict__ out, const double *__restrict__ a,
                          const double *__restrict__ b, int n)
{
    map(out, n, [=](int i) {
        return operation == '+'   ? a[i] + b[i]
               : operation == '-' ? a[i] - b[i]
               : operation == '*' ? a[i] * b[i]
                                  : a[i] / b[i];
    });
}

/* The terms that `finish` can sum. */
struct element_of {
    const double *x;
    __device__ double operator()(int i) const
    {
        return x[i];
    }
};

struct square_of {
    const double *x;
    __device__ double operator()(int i) const
    {
        return x[i] * x[i];
    }
};

struct all_statements {
    const double *x, *y;
    __device__ double operator()(int i) const
    {
        const double a = x[i] * y[i], b = a + x[i];
        return (b * b - y[i]) / x[i] * a;
    }
};

template <typename Term> __global__ void sum_terms(Term term, double *block_sums, int n)
{
    __shared__ double warp_sums[block / warp];
    double total = 0;
#pragma unroll 4
    for (int i = blockIdx.x * block + threadIdx.x; i < n; i += gridDim.x * block)
        total += term(i);
    total = group_sum<warp>(total);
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

/* Sums n terms, and reports any failure of the launches before it. The blocks write to the host,
 * which adds their sums: that spares a copy and a kernel. */
template <typename Term>
const char *finish(const kernel_memory *memory, Term term, int n, double *value)
{
    const int blocks = std::min(divide_up(n, per_block), max_sum_blocks);
    sum_terms<<<blocks, block>>>(term, memory->block_sums, n);
    cudaError_t error = cudaGetLastError();
    if (error == cudaSuccess)
        error = cudaStreamSynchronize(nullptr);
    *value = 0;
    for (int k = 0; k < blocks; k++)
        *value += memory->block_sums[k];
    return message(error);
}

const char *residual(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int n = arrays.n;
    double *y = arrays.scratch[0], *r = arrays.scratch[1];
    triple<<<divide_up(n, per_block), block>>>(arrays.inputs[0], y, n);
    difference<<<divide_up(n, per_block), block>>>(y, arrays.inputs[1], r, n);
    return finish(memory, square_of{r}, n, value);
}

const char *diffusion(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int n = arrays.n;
    const dim3 tile(64, block / 64), tiles(divide_up(n, tile.x), divide_up(n, tile.y));
    const double *u = arrays.inputs[0];
    for (int step = 0; step < arrays.steps; step++) {
        diffuse<<<tiles, tile>>>(u, arrays.inputs[1], arrays.scratch[step % 2], n);
        u = arrays.scratch[step % 2];
    }
    const char *failure = finish(memory, square_of{u}, n * n, value);
    *value /= 2;
    return failure;
}

/* Two scratch arrays are the fields, and the third collects the misfits of all steps. */
const char *wave(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int n = arrays.n, receivers = wave_receiver_count(n);
    if (arrays.steps * receivers > n * n * n)
        return "the misfits of so many steps do not fit in a field";
    const dim3 tile(warp, block / warp);
    const dim3 tiles(divide_up(n, tile.x), divide_up(n, tile.y),
                     divide_up(n - 2 * WAVE_HALO, wave_planes));
    double *misfits = arrays.scratch[2];
    for (int k = 0; k < 2; k++)
        cudaMemsetAsync(arrays.scratch[k], 0, sizeof(double) * n * n * n);
    for (int step = 0; step < arrays.steps; step++) {
        double *next = arrays.scratch[step % 2];
        leapfrog<<<tiles, tile>>>(arrays.scratch[1 - step % 2], arrays.inputs[0],
                                  arrays.reals[WAVE_DAMPING], next, n, wave_source(step));
        sample<<<divide_up(receivers, block), block>>>(
            next + wave_depth(n) * n * n, arrays.integers[WAVE_RECEIVERS],
            arrays.reals[WAVE_OBSERVED] + step * receivers, misfits + step * receivers, n,
            receivers);
    }
    return finish(memory, square_of{misfits}, arrays.steps * receivers, value);
}

const char *spmv(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int rows = arrays.n * arrays.n * arrays.n;
    multiply_rows<<<divide_up(rows, block / row_lanes), block>>>(
        arrays.integers[SPMV_STARTS], arrays.integers[SPMV_COLUMNS], arrays.inputs[0],
        arrays.reals[SPMV_VECTOR], arrays.scratch[0], rows);
    return finish(memory, square_of{arrays.scratch[0]}, rows, value);
}

const char *md(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int atoms = 4 * arrays.n * arrays.n * arrays.n;
    sum_forces<<<divide_up(atoms, block / row_lanes), block>>>(
        arrays.inputs[0], arrays.integers[MD_COUNTS], arrays.integers[MD_NEIGHBOURS],
        arrays.scratch[0], atoms, MD_CELL * arrays.n);
    return finish(memory, square_of{arrays.scratch[0]}, 3 * atoms, value);
}

const char *pairs(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    sum_pairs<<<divide_up(arrays.n, block / warp), block>>>(arrays.inputs[0], arrays.inputs[1],
                                                            arrays.scratch[0], arrays.n);
    return finish(memory, element_of{arrays.scratch[0]}, arrays.n, value);
}

const char *small(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    fisher<<<1, largest_block, 2 * sizeof(double) * arrays.n>>>(
        arrays.inputs[0], arrays.inputs[1], arrays.scratch[0], arrays.n, arrays.steps);
    return finish(memory, square_of{arrays.scratch[0]}, arrays.n, value);
}

const char *statements(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    const int n = arrays.n, blocks = divide_up(n, per_block);
    const double *x = arrays.inputs[0], *y = arrays.inputs[1];
    double *a = arrays.scratch[0], *b = arrays.scratch[1], *c = arrays.scratch[2];
    double *d = arrays.scratch[3], *e = arrays.scratch[4], *f = arrays.scratch[5];
    statement<'*'><<<blocks, block>>>(a, x, y, n);
    statement<'+'><<<blocks, block>>>(b, a, x, n);
    statement<'*'><<<blocks, block>>>(c, b, b, n);
    statement<'-'><<<blocks, block>>>(d, c, y, n);
    statement<'/'><<<blocks, block>>>(e, d, x, n);
    statement<'*'><<<blocks, block>>>(f, e, a, n);
    return finish(memory, element_of{f}, n, value);
}
} // namespace

const char *kernels_open(kernel_memory *memory)
{
    return message(cudaMallocHost(&memory->block_sums, max_sum_blocks * sizeof(double)));
}

const char *kernels_allocate(void **device, const void *host, size_t bytes)
{
    if (bytes == 0)
        return nullptr;
    cudaError_t error = cudaMalloc(device, bytes);
    if (error == cudaSuccess && host)
        error = cudaMemcpy(*device, host, bytes, cudaMemcpyHostToDevice);
    return message(error);
}

void kernels_close(kernel_memory *memory)
{
    for (double *array : memory->arrays.inputs)
        cudaFree(array);
    for (int32_t *array : memory->arrays.integers)
        cudaFree(array);
    for (double *array : memory->arrays.reals)
        cudaFree(array);
    for (double *array : memory->arrays.scratch)
        cudaFree(array);
    cudaFreeHost(memory->block_sums);
}

const char *kernels_run(const kernel_memory *memory, view_workload workload, double *value)
{
    switch (workload) {
    case VIEW_RESIDUAL:
        return residual(memory, value);
    case VIEW_DIFFUSION:
        return diffusion(memory, value);
    case VIEW_WAVE:
        return wave(memory, value);
    case VIEW_SPMV:
        return spmv(memory, value);
    case VIEW_MD:
        return md(memory, value);
    case VIEW_PAIRS:
        return pairs(memory, value);
    case VIEW_SMALL:
        return small(memory, value);
    case VIEW_STATEMENTS:
        return statements(memory, value);
    }
    return "no kernel computes this workload";
}

const char *kernels_run_fused(const kernel_memory *memory, double *value)
{
    const view_arrays &arrays = memory->arrays;
    return finish(memory, all_statements{arrays.inputs[0], arrays.inputs[1]}, arrays.n, value);
}
