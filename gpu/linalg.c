/* Dense linear algebra on the GPU: ad_cuda_blas (see base/dense/blas.h) in terms of cuBLAS and
 * cuSOLVER, which are loaded on first use. Work is queued on the thread's stream. */
#include "gpu/linalg.h"

#include "base/dense/blas.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shared_library.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/context.h"
#include "view/view.h"

static struct {
    AD_CUBLAS_FUNCTIONS(AD_FUNCTION_POINTER)
    AD_CUSOLVER_FUNCTIONS(AD_FUNCTION_POINTER)
} cuda;

#define SYMBOL(name, suffix, ...) {#name suffix, &cuda.name},
#define OF_THE_TOOLKIT                                                                             \
    .purpose = "linear algebra", .absent = AD_ERROR_UNAVAILABLE,                                   \
    .remedy = "install the CUDA toolkit and put its lib64 folder on LD_LIBRARY_PATH"

static const ad_library_symbol blas_symbols[] = {AD_CUBLAS_FUNCTIONS(SYMBOL){NULL, NULL}};
static const ad_library_symbol solver_symbols[] = {AD_CUSOLVER_FUNCTIONS(SYMBOL){NULL, NULL}};

/* A handle of cuBLAS or cuSOLVER. It remembers its stream, so it serves one thread at a time. A
 * context gets as many as have been in use at once, and keeps them until the process ends. */
typedef struct handle {
    void *opaque;
    const ad_context *context;
    atomic_bool taken;
    struct handle *next;
} handle;

/* One of the two libraries, with the handles that have been created for it. */
typedef struct provider {
    ad_library library;
    const char *files[3]; /* of CUDA 13, then of CUDA 12 */
    int (**create)(void **);
    int (**set_stream)(void *, void *);
    int out_of_memory;       /* the library's status for that */
    handle *_Atomic handles; /* only ever grows, at its head */
} provider;

static provider blas = {
    .library = {.name = "cuBLAS", OF_THE_TOOLKIT, .symbols = blas_symbols},
    .files = {"libcublas.so.13", "libcublas.so.12"},
    .create = &cuda.cublasCreate,
    .set_stream = &cuda.cublasSetStream,
    .out_of_memory = CUBLAS_STATUS_ALLOC_FAILED,
};

static provider solver = {
    .library = {.name = "cuSOLVER", OF_THE_TOOLKIT, .symbols = solver_symbols},
    .files = {"libcusolver.so.12", "libcusolver.so.11"},
    .create = &cuda.cusolverDnCreate,
    .set_stream = &cuda.cusolverDnSetStream,
    .out_of_memory = CUSOLVER_STATUS_ALLOC_FAILED,
};

static ad_status status_of(const provider *from, int result, const char *action)
{
    if (result == 0)
        return AD_OK;
    if (result == from->out_of_memory)
        return ad_fail(AD_ERROR_MEMORY, "out of GPU memory: %s could not %s; free some",
                       from->library.name, action);
    return ad_fail(AD_ERROR_DEVICE,
                   "%s could not %s (status %d); check that the stream and the views belong to "
                   "the current GPU, and look for an earlier fault with compute-sanitizer",
                   from->library.name, action, result);
}

static ad_status add_handle(provider *to, const ad_context *context, handle **added)
{
    handle *made = ad_array_new(1, sizeof *made);
    if (!made)
        return ad_fail_memory();
    AD_RELAX_CAPTURE_MODE;
    int result = (*to->create)(&made->opaque);
    if (result != 0 && ad_context_trim(context))
        result = (*to->create)(&made->opaque);
    if (result != 0) {
        free(made);
        return status_of(to, result, "start");
    }
    made->context = context;
    made->taken = true;
    do
        made->next = to->handles;
    while (!atomic_compare_exchange_weak(&to->handles, &made->next, made));
    *added = made;
    return AD_OK;
}

/* A handle in use. Both libraries may allocate, load kernels or wait inside any call, so the
 * thread's capture mode is relaxed meanwhile. */
typedef struct loan {
    handle *handle;
    int capture_mode;
} loan;

/* Loads the library, and borrows a handle for the thread's context and stream. */
static ad_status take(provider *from, loan *taken)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_TRY(ad_stream_check_queue());
    /* A driver does not run the code of a later major version. */
    AD_TRY(ad_library_load(&from->library, from->files + (ad_driver.version < 13000)));
    handle *found = from->handles;
    while (found && (found->context != context || atomic_exchange(&found->taken, true)))
        found = found->next;
    if (!found)
        AD_TRY(add_handle(from, context, &found));
    *taken = (loan){.handle = found, .capture_mode = ad_capture_mode_relax()};
    return status_of(from, (*from->set_stream)(found->opaque, ad_stream_current()),
                     "use the thread's stream");
}

static void give_back(loan *taken)
{
    if (!taken->handle)
        return;
    ad_capture_mode_restore(&taken->capture_mode);
    taken->handle->taken = false;
}

#define SCOPED_LOAN __attribute__((cleanup(give_back))) loan

static int operation(bool transpose)
{
    return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
}

static ad_status gemm(bool transpose_a, bool transpose_b, int m, int n, int k, double alpha,
                      ad_blas_array a, ad_blas_array b, double beta, ad_blas_array c)
{
    SCOPED_LOAN taken = {0};
    AD_TRY(take(&blas, &taken));
    const int result =
        cuda.cublasDgemm(taken.handle->opaque, operation(transpose_a), operation(transpose_b), m, n,
                         k, &alpha, a.data, a.leading, b.data, b.leading, &beta, c.data, c.leading);
    return status_of(&blas, result, "multiply matrices");
}

static ad_status gemv(bool transpose, int m, int n, double alpha, ad_blas_array a, ad_blas_array x,
                      double beta, ad_blas_array y)
{
    SCOPED_LOAN taken = {0};
    AD_TRY(take(&blas, &taken));
    const int result =
        cuda.cublasDgemv(taken.handle->opaque, operation(transpose), m, n, &alpha, a.data,
                         a.leading, x.data, x.leading, &beta, y.data, y.leading);
    return status_of(&blas, result, "multiply a matrix and a vector");
}

static ad_status trsm(bool right, bool upper, bool transpose, int m, int n, ad_blas_array a,
                      ad_blas_array b)
{
    SCOPED_LOAN taken = {0};
    AD_TRY(take(&blas, &taken));
    const int result = cuda.cublasDtrsm(
        taken.handle->opaque, right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT,
        upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER, operation(transpose),
        CUBLAS_DIAG_NON_UNIT, m, n, &(double){1}, a.data, a.leading, b.data, b.leading);
    return status_of(&blas, result, "solve a triangular system");
}

/* Device memory for `size` doubles, and after them for the int in which cuSOLVER reports. */
typedef struct workspace {
    ad_view memory;
    double *work;
    int *info;
} workspace;

static ad_status workspace_new(int size, workspace *made)
{
    AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE((int64_t)size + 1), .space = AD_CUDA},
                             &made->memory));
    made->work = (double *)ad_view_address(&made->memory);
    made->info = (int *)(made->work + size);
    return AD_OK;
}

static void workspace_free(workspace *made)
{
    ad_view_drop(&made->memory);
}

#define SCOPED_WORKSPACE __attribute__((cleanup(workspace_free))) workspace

static ad_status potrf(int n, ad_blas_array a, int *failed)
{
    const char *const action = "find a Cholesky factor";
    SCOPED_LOAN taken = {0};
    SCOPED_WORKSPACE room = {0};
    int size = 0;
    AD_TRY(take(&solver, &taken));
    AD_TRY(ad_stream_check_wait()); /* cuSOLVER may wait for its stream */
    int result = cuda.cusolverDnDpotrf_bufferSize(taken.handle->opaque, CUBLAS_FILL_MODE_LOWER, n,
                                                  a.data, a.leading, &size);
    AD_TRY(status_of(&solver, result, action));
    AD_TRY(workspace_new(size, &room));
    result = cuda.cusolverDnDpotrf(taken.handle->opaque, CUBLAS_FILL_MODE_LOWER, n, a.data,
                                   a.leading, room.work, size, room.info);
    AD_TRY(status_of(&solver, result, action));
    return ad_cuda_memory.to_host(failed, room.info, sizeof *failed);
}

static ad_status getrf(int n, ad_blas_array a, int *pivots)
{
    const char *const action = "find LU factors";
    SCOPED_LOAN taken = {0};
    SCOPED_WORKSPACE room = {0};
    int size = 0;
    AD_TRY(take(&solver, &taken));
    AD_TRY(ad_stream_check_wait()); /* cuSOLVER may wait for its stream */
    int result =
        cuda.cusolverDnDgetrf_bufferSize(taken.handle->opaque, n, n, a.data, a.leading, &size);
    AD_TRY(status_of(&solver, result, action));
    AD_TRY(workspace_new(size, &room));
    result = cuda.cusolverDnDgetrf(taken.handle->opaque, n, n, a.data, a.leading, room.work, pivots,
                                   room.info);
    return status_of(&solver, result, action);
}

static ad_status getrs(bool transpose, int n, int count, ad_blas_array a, const int *pivots,
                       ad_blas_array b)
{
    SCOPED_LOAN taken = {0};
    SCOPED_WORKSPACE room = {0};
    AD_TRY(take(&solver, &taken));
    AD_TRY(workspace_new(0, &room));
    const int result =
        cuda.cusolverDnDgetrs(taken.handle->opaque, operation(transpose), n, count, a.data,
                              a.leading, pivots, b.data, b.leading, room.info);
    return status_of(&solver, result, "solve with LU factors");
}

const ad_blas ad_cuda_blas = {
    .gemm = gemm, .gemv = gemv, .trsm = trsm, .potrf = potrf, .getrf = getrf, .getrs = getrs};
