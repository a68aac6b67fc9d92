/* The library's record of each CUDA context that it has been called in: the device's properties, a
 * memory pool, a private stream and the loaded kernels. The contexts belong to the application,
 * which may destroy them at any time. The records last until the process ends. */
#ifndef AD_GPU_RUNTIME_CONTEXT_H
#define AD_GPU_RUNTIME_CONTEXT_H

#include "base/cache/cache.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/loader.h"

#include <stdatomic.h>

enum {
    /* How many threads can use staging memory at once. Any more take a slower path. */
    AD_STAGING_SLOTS = 16,
    /* The most kernels without a reference that a context keeps. It only bounds the device memory
     * of unused code: an evicted kernel is loaded again from the disk cache. */
    AD_MOST_IDLE_KERNELS = 512
};

/* The record of one context. */
typedef struct ad_context {
    ad_device device;
    int ordinal;   /* of the GPU, as in cudaSetDevice */
    void *anchor;  /* a byte of device memory, by which ad_context_handle finds the context */
    void *stream;  /* non-blocking, for work that must stay off the thread's stream */
    void *pool;    /* of transient memory; NULL if the device has no pools */
    char *staging; /* the slots of ad_staging_take; NULL if they could not be allocated */
    atomic_bool staging_taken[AD_STAGING_SLOTS];
    ad_cache kernels; /* those that are loaded in it; see module.h */
    struct ad_context *next;
} ad_context;

/* Gives the record of the thread's current context, which it creates on first use. If the thread
 * has no context, the primary one of device 0 becomes current. */
ad_status ad_context_enter(ad_context **context);

/* The record of the thread's current context, or NULL if there is none. It changes nothing. */
ad_context *ad_context_current(void);

/* The first of all the records, which are linked by `next`. NULL if there is none. */
const ad_context *ad_context_first(void);

/* The record of the context that has this memory pool, or NULL. */
const ad_context *ad_context_of_pool(const void *pool);

/* The driver's handle of the context, or NULL if the context has been destroyed. */
void *ad_context_handle(const ad_context *context);

/* Makes a context current, and returns its handle. Returns NULL, and changes nothing, if the handle
 * is NULL or the context has been destroyed. */
void *ad_context_push(void *handle);

/* Undoes ad_context_push, given its result. AD_SCOPED_CONTEXT does so at the end of the block. */
void ad_context_pop(void **pushed);
#define AD_SCOPED_CONTEXT __attribute__((cleanup(ad_context_pop)))

/* Waits for every stream of the current context that is not being captured. */
void ad_context_drain(void);

/* Gives the unused memory of the current context's pool back to the device.
 * False if there is no pool. */
bool ad_context_trim(const ad_context *context);

/* Makes a driver call and yields its result. If the device is out of memory, the context's pool is
 * trimmed and the call is made once more. */
#define AD_WITH_ROOM(context, call)                                                                \
    __extension__({                                                                                \
        const int first_ = (call);                                                                 \
        first_ == CUDA_ERROR_OUT_OF_MEMORY &&ad_context_trim(context) ? (call) : first_;           \
    })

#endif
