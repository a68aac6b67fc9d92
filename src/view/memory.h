/* The interface of a memory space. host_memory.c implements it for AD_HOST, and gpu/ for AD_CUDA.
 * Work on a GPU is only queued on the thread's stream, unless its comment says otherwise. */
#ifndef AD_VIEW_MEMORY_H
#define AD_VIEW_MEMORY_H

#include <adtape/view.h>

/* The functions of one space. */
typedef struct ad_memory {
    /* Fails if the space cannot be used. Otherwise writes the name of its device, unless `size` is
     * 0. */
    ad_status (*describe)(char *name, size_t size);
    /* Fails unless the space's executor can reach all of this memory of the user's. */
    ad_status (*check_pointer)(const void *data, size_t bytes);
    /* Allocates memory. Ordinary memory holds zeros on return, and any thread may release it.
     * `transient` memory is not zeroed, and is used and released on this thread's stream alone,
     * which lets a GPU serve it from a pool without waiting. */
    ad_status (*allocate)(size_t bytes, bool transient, void **data);
    /* Frees memory. Transient memory that other streams may have used is released as ordinary. */
    void (*release)(void *data, size_t bytes, bool transient);
    /* Allocate and free host memory, not zeroed, that the space copies to and from at full
     * speed. */
    ad_status (*allocate_pinned)(size_t bytes, void **data);
    void (*release_pinned)(void *data, size_t bytes);
    /* Sets the bytes to 0. */
    ad_status (*zero)(void *data, size_t bytes);
    /* Copies within the space. The ranges do not overlap. */
    ad_status (*copy)(void *destination, const void *source, size_t bytes);
    /* Copy from and to the host. On return from either, the host's memory is free to use. */
    ad_status (*from_host)(void *destination, const void *host, size_t bytes);
    ad_status (*to_host)(void *host, const void *source, size_t bytes);
    /* Waits for the work that this thread has queued. */
    ad_status (*fence)(void);
    /* Gives back to the device what the pool of transient memory holds unused. NULL where there
     * is no pool. */
    void (*trim)(void);

    /* Calls work(argument), which uses the memory at `data`, for a thread that is freeing it. If
     * that thread has another GPU or none, or its stream is being captured, the work is done on a
     * stream of the memory's own GPU, and waited for. NULL where any thread can do the work. */
    void (*run_on_owning_device)(const void *data, void (*work)(void *), void *argument);
} ad_memory;

/* The two spaces. */
extern const ad_memory ad_host_memory, ad_cuda_memory;

/* Refuses a number that is not an ad_space. */
ad_status ad_space_validate(ad_space space);

/* The functions of a valid space. */
static inline const ad_memory *ad_memory_of(ad_space space)
{
    return space == AD_CUDA ? &ad_cuda_memory : &ad_host_memory;
}

/* The stream that this thread last gave to ad_stream_set, or NULL. */
void *ad_stream_current(void);

/* "host" or "CUDA", for messages. */
const char *ad_space_to_text(ad_space space);

#endif
