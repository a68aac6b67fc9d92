/* What a recording knows of foreign work: the copies and kernels that another array library, such
 * as Kokkos, runs by itself. Our adapter for that library reports them through <adtape/foreign.h>,
 * and has *adopted* its allocations (view/adopt.h), so that each is the memory of a buffer of ours.
 * A *kernel* here is one of the other library's parallel loops, which adtape cannot see into.
 *
 * A copy is recorded where that is possible (library/array/foreign_copy.c). Otherwise its
 * destination is *tainted*: it holds active values without their derivatives. A kernel can never be
 * recorded, so foreign_kernels.c works out whether it lost derivatives. A loss of derivatives is
 * harmless if the values are only printed or saved. So it is refused only when the recording next
 * uses a view that the foreign work may have written. */
#ifndef AD_VIEW_STATE_FOREIGN_H
#define AD_VIEW_STATE_FOREIGN_H

#include "base/memory.h"
#include "view/state/fingerprints.h"

#include <adtape/foreign.h>

/* The addresses from `begin` up to `end` are tainted. */
typedef struct ad_tainted_range {
    uintptr_t begin, end;
    const ad_buffer *origin; /* where the values came from; it may be freed, so only compare it */
} ad_tainted_range;

/* A foreign copy that has begun and not ended; all zeros if there is none. It keeps its views
 * alive. */
typedef struct ad_open_copy {
    const void *address; /* of the destination */
    size_t bytes;
    bool by_elements;        /* it goes element by element, with strides that we do not know */
    bool taints;             /* its destination will be tainted */
    const ad_buffer *origin; /* where the tainted values come from */
    ad_view destination;     /* set only if the copy will be recorded */
    ad_view source;          /* set only if the source is active */
    /* Before a copy by elements, the destination is filled with a *sentinel*, an unlikely number,
     * to see afterwards which elements were written. This keeps what the destination held. */
    ad_view saved;
    ad_foreign_kind kind; /* a copy, a fill, or a copy to one number */
    bool first_write;     /* the recording had not used the destination */
} ad_open_copy;

/* An adopted allocation that a kernel may be using, since the other library's count of references
 * to it had risen when the kernel began. */
typedef struct ad_candidate {
    ad_view whole; /* all of it, which this keeps alive */
    int holders;   /* the count when the kernel began */
    /* A copy or hashes of its values from before the kernel (fingerprints.h). They are taken only
     * if the kernel has several candidates, of which one has an adjoint. */
    ad_fingerprints fingerprints;
    bool changed; /* after the kernel, it differed from its fingerprints */
} ad_candidate;

/* The start of a kernel's name, for messages. */
typedef struct ad_kernel_name {
    char text[64];
} ad_kernel_name;

/* Says that a kernel may have computed `written` from `read`, which has an adjoint. */
typedef struct ad_suspicion {
    ad_candidate read, written;
    ad_kernel_name kernel;
} ad_suspicion;

/* The foreign work of one recording. All-zero bytes are the state before any report. */
typedef struct ad_foreign_work {
    AD_VECTOR(ad_tainted_range) tainted; /* in no order */
    ad_open_copy copy;
    bool copying; /* we are recording that copy, so the views in use are not the user's doing */

    /* The kernel that has begun and not ended, if any. */
    AD_VECTOR(ad_candidate) candidates;
    ad_kernel_name kernel;
    bool reduces; /* it is a reduction, whose result is a plain number; it may read active values */

    AD_VECTOR(ad_suspicion) suspicions; /* of kernels since the recording last used a view */
    bool lost;                          /* a kernel has lost derivatives */
    ad_kernel_name culprit;             /* the name of that kernel */
} ad_foreign_work;

/* Gives the foreign work of the current recording, which is made if it has none. */
ad_status ad_foreign_work_open(ad_foreign_work **work);

/* The foreign work of the current recording, or NULL if it has none. */
ad_foreign_work *ad_foreign_work_current(void);

/* Frees the work, and drops its views. NULL is ignored. */
void ad_foreign_work_free(ad_foreign_work *work);

/* Drops the copy's views, and leaves it all zeros. */
void ad_open_copy_drop(ad_open_copy *copy);

/* Refuses a view that foreign work may have left without its derivatives. The current recording
 * calls it at each use of a view, with its `work`, which may be NULL. */
ad_status ad_foreign_use(ad_foreign_work *work, const ad_view *view);

/* Returns all of the adopted allocation, or of the tracked buffer (track.h), that contains the
 * address. The caller drops the view, which is all zeros if there is none. */
ad_view ad_foreign_find(const void *address);

/* Returns a tainted range of the current recording that overlaps the bytes, or NULL. */
const ad_tainted_range *ad_foreign_find_taint(const void *begin, size_t bytes);

/* Notes that the bytes were given active values of `origin`, without their derivatives. */
ad_status ad_foreign_taint(const void *begin, size_t bytes, const ad_buffer *origin);

/* Confirms or dismisses each suspicion, and sets `lost` if one is confirmed. */
void ad_foreign_kernels_judge(ad_foreign_work *work);

/* Drops the views that the open kernel and the suspicions keep alive. */
void ad_foreign_kernels_drop(ad_foreign_work *work);

#endif
