/* What we keep for each CUDA context that we meet, until the process ends. */
#ifndef AD_GPU_RUNTIME_CONTEXT_H
#define AD_GPU_RUNTIME_CONTEXT_H

#include "base/cache/cache.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/loader.h"

#include <stdatomic.h>

enum {
    AD_STAGING_SLOTS = 16
};

typedef struct ad_context {
    ad_device device;
    int ordinal;
    void *anchor;  /* a byte of device memory, which lasts as long as the context does */
    void *stream;  /* non-blocking, for work that must stay off the thread's stream */
    void *pool;    /* of transient memory; NULL if the device has no pools */
    char *staging; /* slots of page-locked host memory; NULL if there was none */
    atomic_bool staging_taken[AD_STAGING_SLOTS];
    ad_cache kernels; /* those that are loaded in it; see module.h */
    struct ad_context *next;
} ad_context;

/* As ad_device_enter. */
ad_status ad_context_enter(ad_context **context);

/* The thread's context, or NULL if it has none that we have met. Makes none current. */
ad_context *ad_context_current(void);

/* The head of the list of all that we have met. */
const ad_context *ad_context_first(void);

/* The context that has this pool, or NULL. */
const ad_context *ad_context_of_pool(const void *pool);

/* The driver's handle, or NULL if the context has been destroyed. */
void *ad_context_handle(const ad_context *context);

/* Makes a handle current until the variable that takes the result goes out of scope. The result is
 * NULL if the handle is NULL or its context has been destroyed. */
void *ad_context_push(void *handle);
void ad_context_pop(void **pushed);
#define AD_SCOPED_CONTEXT __attribute__((cleanup(ad_context_pop)))

/* Waits for every stream of the current context that is not being captured. */
void ad_context_drain(void);

/* Gives the unused memory of the current context's pool back to the device.
 * False if there is no pool. */
bool ad_context_trim(const ad_context *context);

/* The result of a driver call, which is made again if the pool may hold the
 * memory that it lacked. */
#define AD_WITH_ROOM(context, call)                                                                \
    __extension__({                                                                                \
        const int first_ = (call);                                                                 \
        first_ == CUDA_ERROR_OUT_OF_MEMORY &&ad_context_trim(context) ? (call) : first_;           \
    })

#endif
