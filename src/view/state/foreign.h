/* What a recording knows of an array library's own copies and kernels; see <adtape/foreign.h>. */
#ifndef AD_VIEW_STATE_FOREIGN_H
#define AD_VIEW_STATE_FOREIGN_H

#include "base/memory.h"
#include "view/state/fingerprints.h"

#include <adtape/foreign.h>

/* Memory that was given active values without their derivatives. */
typedef struct ad_tainted_range {
    uintptr_t begin, end;
    const ad_buffer *origin; /* of the values; not held, and only compared */
} ad_tainted_range;

/* A copy that has begun; all zeros if there is none. The views are held. */
typedef struct ad_open_copy {
    const void *address; /* of the destination */
    size_t bytes;
    bool by_elements;
    bool taints;
    const ad_buffer *origin; /* of the taint */
    ad_view destination;     /* only if the recording follows the copy */
    ad_view source;          /* only if it is active */
    ad_view saved;           /* what the destination held, while that is filled with a sentinel */
    ad_foreign_kind kind;
    bool first_write; /* the recording had not used the destination */
} ad_open_copy;

/* An allocation that had gained holders when a kernel began. */
typedef struct ad_held_allocation {
    ad_view whole; /* held */
    int holders;
    ad_fingerprints fingerprints; /* from before the kernel, if it holds other allocations too */
    bool changed;
} ad_held_allocation;

typedef struct ad_kernel_name {
    char text[64];
} ad_kernel_name;

/* A kernel may have computed `written` from `read`. Both are held. */
typedef struct ad_suspicion {
    ad_held_allocation read, written;
    ad_kernel_name kernel;
} ad_suspicion;

/* All-zero bytes are the state before any report. */
typedef struct ad_foreign_work {
    AD_VECTOR(ad_tainted_range) tainted;
    ad_open_copy copy;
    bool copying; /* the library is using views to follow that copy */

    /* The kernel that has begun, if any. */
    AD_VECTOR(ad_held_allocation) held;
    ad_kernel_name kernel;
    bool reduces;

    AD_VECTOR(ad_suspicion) suspicions;
    bool lost;              /* a kernel has dropped derivatives */
    ad_kernel_name culprit; /* that kernel */
} ad_foreign_work;

/* That of the current recording, which is made if need be. */
ad_status ad_foreign_work_open(ad_foreign_work **work);

/* The same, or NULL if it has none. */
ad_foreign_work *ad_foreign_work_current(void);

/* NULL is ignored. */
void ad_foreign_work_free(ad_foreign_work *work);

void ad_open_copy_drop(ad_open_copy *copy);

/* Comes at each use of a view by the current recording, whose `work` may be NULL. Refuses a view
 * that may lack derivatives. */
ad_status ad_foreign_use(ad_foreign_work *work, const ad_view *view);

/* Holds all of the adopted allocation, or of the recording's buffer, that has the address. All
 * zeros if there is none. */
ad_view ad_foreign_find(const void *address);

/* A tainted range that overlaps the bytes, or NULL. */
const ad_tainted_range *ad_foreign_find_taint(const void *begin, size_t bytes);
ad_status ad_foreign_taint(const void *begin, size_t bytes, const ad_buffer *origin);

void ad_foreign_kernels_judge(ad_foreign_work *work);

void ad_foreign_kernels_drop(ad_foreign_work *work);

#endif
