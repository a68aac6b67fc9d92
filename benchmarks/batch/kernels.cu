#include "batch/functions.h"
#include "batch/kernels.h"

namespace
{
constexpr int block = 256;

unsigned blocks_for(int64_t threads)
{
    return static_cast<unsigned>((threads + block - 1) / block);
}

__device__ int64_t thread_number()
{
    return static_cast<int64_t>(blockIdx.x) * block + threadIdx.x;
}

const char *message_of(cudaError_t error)
{
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/* Reports the failure of the latest launch, whether to start or to finish. */
cudaError_t wait_for_launch()
{
    const cudaError_t error = cudaGetLastError();
    return error ? error : cudaDeviceSynchronize();
}

/* An array with no elements stays NULL. */
cudaError_t upload(double **device, const double *host, int64_t length)
{
    const size_t bytes = length * sizeof(double);
    if (bytes == 0)
        return cudaSuccess;
    const cudaError_t error = cudaMalloc(device, bytes);
    return error ? error : cudaMemcpy(*device, host, bytes, cudaMemcpyHostToDevice);
}

__global__ void transpose(const double *rows, double *columns, int64_t items, int64_t width)
{
    const int64_t i = thread_number();
    for (int64_t k = 0; i < items && k < width; k++)
        columns[k * items + i] = rows[i * width + k];
}

cudaError_t upload_columns(device_batch *batch, const double *host_rows, int64_t width)
{
    const int64_t length = batch->items * width;
    if (length == 0)
        return cudaSuccess;
    double *rows = nullptr;
    cudaError_t error = upload(&rows, host_rows, length);
    if (!error)
        error = cudaMalloc(&batch->columns, length * sizeof(double));
    if (!error) {
        transpose<<<blocks_for(batch->items), block>>>(rows, batch->columns, batch->items, width);
        error = wait_for_launch();
    }
    cudaFree(rows);
    return error;
}

#define DEFINE_KERNEL(number, function)                                                            \
    __global__ void __launch_bounds__(block)                                                       \
        function##_kernel(const double *__restrict__ shared, const double *__restrict__ columns,   \
                          double *__restrict__ values, int64_t items, int steps)                   \
    {                                                                                              \
        const int64_t i = thread_number();                                                         \
        if (i < items)                                                                             \
            values[i] = function({shared, columns + i, items, static_cast<uint32_t>(i), steps});   \
    }
EACH_BATCH_FUNCTION(DEFINE_KERNEL)
} // namespace

const char *device_batch_open(device_batch *batch, const double *shared, int64_t shared_width,
                              const double *rows, int64_t items, int64_t width)
{
    batch->items = items;
    cudaError_t error = upload(&batch->shared, shared, shared_width);
    if (!error)
        error = upload_columns(batch, rows, width);
    if (!error)
        error = cudaMalloc(&batch->values, items * sizeof(double));
    return message_of(error);
}

#define LAUNCH(number, function)                                                                   \
    if (workload == (number))                                                                      \
        function##_kernel<<<blocks_for(batch->items), block>>>(                                    \
            batch->shared, batch->columns, batch->values, batch->items, steps);

const char *device_batch_run(const device_batch *batch, int workload, int steps)
{
    EACH_BATCH_FUNCTION(LAUNCH)
    return message_of(wait_for_launch());
}

const char *device_batch_read(const device_batch *batch, double *values)
{
    return message_of(
        cudaMemcpy(values, batch->values, batch->items * sizeof(double), cudaMemcpyDeviceToHost));
}

void device_batch_close(device_batch *batch)
{
    cudaFree(batch->shared);
    cudaFree(batch->columns);
    cudaFree(batch->values);
}
