/* For adapters to array libraries whose own copies and kernels can run during a recording.
 *
 * The adapter reports each on the thread that launches it, before it runs. A copy that the
 * recording can follow is recorded. Other work that would lose derivatives fails the recording
 * when that next uses a view which the work may have written. Outside a recording, reports are
 * ignored. Each takes a function that waits for all of the array library's work, which is called
 * only if the work concerns the recording. Failures are kept on the tape. */
#ifndef ADTAPE_FOREIGN_H
#define ADTAPE_FOREIGN_H

#include <adtape/adopt.h>

/* Waits for all work that the array library has queued. */
typedef void (*ad_foreign_fence)(void);

/* These enclose a kernel, which is taken to use the adopted allocations that have gained a holder;
 * see ad_allocation. One that `reduces` may read active values: its result is a plain number. */
AD_API_ void ad_foreign_kernel_begin(const char *name, bool reduces, ad_foreign_fence fence);
AD_API_ void ad_foreign_kernel_end(ad_foreign_fence fence);

/* What a copy goes from and to. */
typedef enum ad_foreign_kind {
    AD_FOREIGN_COPY = 0,
    AD_FOREIGN_FILL = 1, /* the source is one number */
    AD_FOREIGN_TO_SCALAR = 2
} ad_foreign_kind;

/* These enclose a copy, which moves `bytes` contiguous bytes. If it turns out to go element by
 * element instead, with strides that are unknown, call the second before anything is written;
 * that returns false if no copy has begun. A fill stays within its `bytes` even then. */
AD_API_ void ad_foreign_copy_begin(const void *destination, const void *source, size_t bytes,
                                   ad_foreign_kind kind, ad_foreign_fence fence);
AD_API_ bool ad_foreign_copy_by_elements(ad_foreign_fence fence);
AD_API_ void ad_foreign_copy_end(ad_foreign_fence fence);

/* New memory holds nothing of what was copied to its address before. */
AD_API_ void ad_foreign_allocated(const void *begin, size_t bytes);

/* Whether this thread has a recording open. */
AD_API_ bool ad_foreign_is_recording(void);

/* The size of the allocation that has the address, if that has an adjoint and this thread is
 * recording; else 0. */
AD_API_ size_t ad_foreign_active_bytes(const void *address);

#endif
