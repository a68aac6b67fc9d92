/* Your own CUDA kernels on the tape, with your own grid, shared memory and stream.
 *
 * A layer is out = tanh(gain * blur(in)). Several run on two buffers, so each overwrites
 * what an earlier pullback needs, and the library saves it. The gradient is checked
 * against the same layers written as loops, on the host. Exits with 77 if there is no GPU. */
#include <adtape.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int cells = 1000003, layers = 4, block = 256, grid = (cells + block - 1) / block;

/* The (1, 2, 1) / 4 average of value(i), which is 0 outside. A block shares its loads. */
template <typename Value> __device__ double blur(Value value, double *tile)
{
    const int t = threadIdx.x, first = blockIdx.x * blockDim.x - 1;
    for (int k = t; k < block + 2; k += block)
        tile[k] = first + k >= 0 && first + k < cells ? value(first + k) : 0;
    __syncthreads();
    return (tile[t] + 2 * tile[t + 1] + tile[t + 2]) / 4;
}

__global__ void layer(double *out, const double *in, double gain)
{
    extern __shared__ double tile[];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const double blurred = blur([=](int j) { return in[j]; }, tile);
    if (i < cells)
        out[i] = tanh(gain * blurred);
}

/* The blur is its own transpose. */
__global__ void layer_pullback(double *in_adjoint, double *gain_adjoint, const double *in,
                               double gain, const double *out, const double *out_adjoint)
{
    extern __shared__ double tile[];
    const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    const double blurred =
        blur([=](int j) { return out_adjoint[j] * (1 - out[j] * out[j]); }, tile);
    if (i < cells)
        in_adjoint[i] += gain * blurred;
    __syncthreads();
    tile[t] = i < cells ? in[i] * blurred : 0;
    for (int half = block / 2; half > 0; half /= 2) {
        __syncthreads();
        if (t < half)
            tile[t] += tile[t + half];
    }
    if (t == 0)
        atomicAdd(gain_adjoint, tile[0]);
}

constexpr size_t tile_bytes = (block + 2) * sizeof(double);

static int forward(const ad_user_call *call)
{
    const ad_user_array &out = call->arrays[0], &in = call->arrays[1];
    layer<<<grid, block, tile_bytes, (cudaStream_t)call->stream>>>(
        (double *)out.values, (const double *)in.values, call->x[0]);
    return cudaGetLastError();
}

/* `user` is one double of device memory. The library waits for the copy out of it. */
static int pullback(const ad_user_call *call)
{
    const ad_user_array &out = call->arrays[0], &in = call->arrays[1];
    const cudaStream_t stream = (cudaStream_t)call->stream;
    double *sum = (double *)call->user;
    cudaMemsetAsync(sum, 0, sizeof *sum, stream);
    layer_pullback<<<grid, block, tile_bytes, stream>>>(
        (double *)in.adjoint, sum, (const double *)in.before, call->x[0], (const double *)out.after,
        (const double *)out.adjoint);
    cudaMemcpyAsync(call->x_adjoint, sum, sizeof *sum, cudaMemcpyDeviceToHost, stream);
    return cudaGetLastError();
}

static void layer_by_kernel(ad_view *out, ad_view *in, ad_real gain, double *scratch)
{
    ad_user_kernel_spec spec = {};
    spec.name = "layer";
    spec.forward = forward;
    spec.pullback = pullback;
    spec.user = scratch;
    ad_user_kernel(
        &spec,
        AD_USER_VIEWS({out, AD_OVERWRITES | AD_SAVES_AFTER}, {in, AD_READS | AD_SAVES_BEFORE}),
        &gain, 1, nullptr, 0);
}

static void layer_by_loop(ad_view *out, ad_view *in, ad_real gain)
{
    struct operands {
        ad_view *out, *in;
        ad_real gain;
    } all = {out, in, gain};
    const auto body = [](const ad_real *index, void *user) {
        const operands &p = *(operands *)user;
        const ad_real i = index[0];
        const ad_real left = ad_select(ad_gt(i, 0), ad_load(p.in, ad_sub(i, 1)), 0);
        const ad_real right = ad_select(ad_lt(i, cells - 1), ad_load(p.in, ad_add(i, 1)), 0);
        const ad_real sum = ad_add(ad_add(left, ad_mul(2, ad_load(p.in, i))), right);
        ad_store(p.out, i, ad_tanh(ad_mul(p.gain, ad_div(sum, 4))));
    };
    ad_parallel_for(AD_BOX({0, cells}), body, &all, nullptr);
}

static void check(bool succeeded, const char *(*message)())
{
    if (!succeeded) {
        fprintf(stderr, "cuda_kernel: %s\n", message());
        exit(1);
    }
}

static void check(ad_status status)
{
    check(status == AD_OK, ad_last_error);
}

static void check(cudaError_t error)
{
    check(error == cudaSuccess, [] { return cudaGetErrorString(cudaGetLastError()); });
}

struct result {
    double loss, gain_slope, slopes[cells];
};

/* The loss is the sum of the squares of the last layer's output. */
static void differentiate(ad_space space, const double *start, double *scratch, result *got)
{
    ad_view_spec spec = {};
    spec.rank = 1;
    spec.extents[0] = cells;
    spec.space = space;
    spec.adjoint = true;
    ad_view *buffers[2];
    check(ad_view_new(&spec, &buffers[0]));
    check(ad_view_new(&spec, &buffers[1]));
    check(ad_view_write(buffers[0], start, cells * sizeof *start));

    ad_tape *tape = ad_tape_new();
    check(ad_tape_begin(tape));
    ad_real gain = ad_input(1.25), loss;
    for (int k = 0; k < layers; k++)
        if (space == AD_CUDA)
            layer_by_kernel(buffers[1 - k % 2], buffers[k % 2], gain, scratch);
        else
            layer_by_loop(buffers[1 - k % 2], buffers[k % 2], gain);
    ad_view_dot(buffers[layers % 2], buffers[layers % 2], &loss);
    check(ad_tape_end(tape));

    got->loss = ad_value(loss);
    check(ad_grad(tape, loss, &gain, 1, &got->gain_slope));
    check(ad_view_read_adjoint(buffers[0], got->slopes, sizeof got->slopes));
    ad_tape_free(tape);
    ad_view_free(buffers[0]);
    ad_view_free(buffers[1]);
}

static bool agree(double got, double want)
{
    return fabs(got - want) <= 1e-10 * fmax(1, fabs(want));
}

int main()
{
    if (ad_space_check(AD_CUDA) != AD_OK) {
        printf("Skipped: %s\n", ad_last_error());
        return 77;
    }
    static double start[cells];
    for (int i = 0; i < cells; i++)
        start[i] = sin(0.01 * i) + 0.5 * cos(1.7 * i);

    cudaStream_t stream;
    double *scratch;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&scratch, sizeof *scratch));
    void *previous = ad_stream_set(stream);
    static result kernels, loops;
    differentiate(AD_CUDA, start, scratch, &kernels);
    differentiate(AD_HOST, start, nullptr, &loops);
    ad_stream_set(previous);
    check(cudaFree(scratch));
    check(cudaStreamDestroy(stream));

    int wrong = 0;
    for (int i = 0; i < cells; i++)
        wrong += !agree(kernels.slopes[i], loops.slopes[i]);
    printf("%-10s %18s %18s\n", "", "CUDA kernels", "host loops");
    printf("%-10s %18.9f %18.9f\n", "loss", kernels.loss, loops.loss);
    printf("%-10s %18.9f %18.9f\n", "d/d gain", kernels.gain_slope, loops.gain_slope);
    printf("%d of the %d cells' slopes differ.\n", wrong, cells);
    return wrong || !agree(kernels.loss, loops.loss) ||
           !agree(kernels.gain_slope, loops.gain_slope);
}
