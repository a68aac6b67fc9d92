/* The parts of the CUDA driver and of NVRTC that we call, found at run time so
 * that the library builds and runs without either. Handles and device addresses
 * are `void *` here and enumerations are `int`, which a 64-bit ABI passes alike. */
#ifndef AD_GPU_RUNTIME_LOADER_H
#define AD_GPU_RUNTIME_LOADER_H

#include <adtape/status.h>

_Static_assert(sizeof(void *) == sizeof(unsigned long long), "a CUdeviceptr is passed as void *");

/* The constants of cuda.h and nvrtc.h that are used, under their own names. */
enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906,

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
    CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5,
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,

    NVRTC_SUCCESS = 0,
    NVRTC_ERROR_OUT_OF_MEMORY = 1,
    NVRTC_ERROR_INVALID_OPTION = 5,
    NVRTC_ERROR_BUILTIN_OPERATION_FAILURE = 7
};

/* The layout of CUmemPoolProps. The fields that follow the location must be 0. */
typedef struct ad_pool_properties {
    int allocation_type, handle_types, location_type, location_id;
    uint64_t defaults[9];
} ad_pool_properties;

/* clang-format off */
/* The functions to bind. Each row has the name, the suffix that cuda.h adds to it, and the
 * parameters. */
#define AD_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuInit, "", unsigned flags)                                                                  \
    X(cuDriverGetVersion, "", int *version)                                                        \
    X(cuGetErrorString, "", int error, const char **text)                                          \
    X(cuDeviceGet, "", int *device, int ordinal)                                                   \
    X(cuDeviceGetCount, "", int *count)                                                            \
    X(cuDeviceGetName, "", char *name, int size, int device)                                       \
    X(cuDeviceGetAttribute, "", int *value, int attribute, int device)                             \
    X(cuDeviceTotalMem, "_v2", size_t *bytes, int device)                                          \
    X(cuDevicePrimaryCtxRetain, "", void **context, int device)                                    \
    X(cuCtxGetCurrent, "", void **context)                                                         \
    X(cuCtxSetCurrent, "", void *context)                                                          \
    X(cuCtxPushCurrent, "_v2", void *context)                                                      \
    X(cuCtxPopCurrent, "_v2", void **context)                                                      \
    X(cuCtxGetId, "", void *context, unsigned long long *id)                                       \
    X(cuCtxGetDevice, "", int *device)                                                             \
    X(cuThreadExchangeStreamCaptureMode, "", int *mode)                                            \
    X(cuStreamCreate, "", void **stream, unsigned flags)                                           \
    X(cuStreamDestroy, "_v2", void *stream)                                                        \
    X(cuStreamSynchronize, "", void *stream)                                                       \
    X(cuStreamIsCapturing, "", void *stream, int *status)                                          \
    X(cuMemAlloc, "_v2", void **data, size_t bytes)                                                \
    X(cuMemFree, "_v2", void *data)                                                                \
    X(cuMemHostAlloc, "", void **host, size_t bytes, unsigned flags)                               \
    X(cuMemFreeHost, "", void *host)                                                               \
    X(cuMemPoolCreate, "", void **pool, const ad_pool_properties *properties)                      \
    X(cuMemPoolSetAttribute, "", void *pool, int attribute, void *value)                           \
    X(cuMemPoolGetAttribute, "", void *pool, int attribute, void *value)                           \
    X(cuMemPoolTrimTo, "", void *pool, size_t bytes)                                               \
    X(cuMemAllocFromPoolAsync, "", void **data, size_t bytes, void *pool, void *stream)            \
    X(cuMemFreeAsync, "", void *data, void *stream)                                                \
    X(cuMemsetD8Async, "", void *data, unsigned char value, size_t bytes, void *stream)            \
    X(cuMemcpyAsync, "", void *destination, const void *source, size_t bytes, void *stream)        \
    X(cuPointerGetAttributes, "", unsigned count, int *attributes, void **values,                  \
      const void *data)                                                                            \
    X(cuModuleLoadData, "", void **module, const void *image)                                      \
    X(cuModuleUnload, "", void *module)                                                            \
    X(cuModuleGetFunction, "", void **function, void *module, const char *name)                    \
    X(cuFuncGetAttribute, "", int *value, int attribute, void *function)                           \
    X(cuFuncSetAttribute, "", void *function, int attribute, int value)                            \
    X(cuLaunchKernel, "", void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, \
      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,           \
      void *stream, void **parameters, void **extra)

#define AD_NVRTC_FUNCTIONS(X)                                                                      \
    X(nvrtcVersion, "", int *major, int *minor)                                                    \
    X(nvrtcGetNumSupportedArchs, "", int *count)                                                   \
    X(nvrtcGetSupportedArchs, "", int *architectures)                                              \
    X(nvrtcCreateProgram, "", void **program, const char *source, const char *name,                \
      int header_count, const char *const *headers, const char *const *header_names)               \
    X(nvrtcDestroyProgram, "", void **program)                                                     \
    X(nvrtcCompileProgram, "", void *program, int option_count, const char *const *options)        \
    X(nvrtcGetProgramLogSize, "", void *program, size_t *size)                                     \
    X(nvrtcGetProgramLog, "", void *program, char *log)                                            \
    X(nvrtcGetCUBINSize, "", void *program, size_t *size)                                          \
    X(nvrtcGetCUBIN, "", void *program, char *cubin)
/* clang-format on */

/* Turns a row into a member of a struct. All the functions return a status. */
#define AD_FUNCTION_POINTER(name, suffix, ...) int (*(name))(__VA_ARGS__);

/* The functions and the version of each library, valid once it is loaded. The version of CUDA 12.8
 * is written 12080. */
extern struct ad_driver {
    AD_DRIVER_FUNCTIONS(AD_FUNCTION_POINTER)
    int version;
} ad_driver;

extern struct ad_nvrtc {
    AD_NVRTC_FUNCTIONS(AD_FUNCTION_POINTER)
    int version;
} ad_nvrtc;

/* Load the driver or NVRTC. After a success they cost little, and after a failure they try again.
 */
ad_status ad_driver_load(void);
ad_status ad_nvrtc_load(void);

/* Whether ad_driver_load has succeeded. It does not start CUDA. */
bool ad_driver_is_loaded(void);

/* Reads an attribute of an address whose value is a handle, such as its context or its pool.
 * Returns NULL if the address has none. */
void *ad_pointer_attribute(const void *data, int attribute);

/* Turns a result of the driver into a status and a message. `action` completes "CUDA could not
 * ...". */
ad_status ad_driver_status(int result, const char *action);

#endif
