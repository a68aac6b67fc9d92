/* Fingerprints of a buffer, which show later whether something has changed its elements. For a
 * small buffer they are a copy of it, and for a large one a hash of each block of elements.
 *
 * A check on a GPU is only queued, so it returns no verdict. A mismatch raises one of two flags,
 * which lie beside the fingerprints and are read afterwards. A flag is a number: raising it makes
 * it at least the check's `stamp`, by which the caller can tell which check failed. */
#ifndef AD_VIEW_STATE_FINGERPRINTS_H
#define AD_VIEW_STATE_FINGERPRINTS_H

#include "base/memory.h"
#include "view/view.h"

/* All-zero bytes mean that none have been taken. */
typedef struct ad_fingerprints {
    ad_view memory; /* the two flags, and then the fingerprints, in the buffer's space */
    bool hashed;    /* they are hashes of blocks, and not copies of elements */
    bool packed;    /* the copies leave out the buffer's gaps; otherwise they have its offsets */
    bool checked;   /* the flags have been zeroed, and a check may have raised them */
    int threads;    /* for scans on the host; 0 leaves the choice to OpenMP */
} ad_fingerprints;

/* Whether fingerprints have been taken. */
static inline bool ad_fingerprints_exist(const ad_fingerprints *fingerprints)
{
    return fingerprints->memory.buffer != NULL;
}

/* Takes fingerprints of all of a floating buffer. With `exact` they are a copy, whatever the size.
 * A `part` in the functions below is a view of the same buffer. */
ad_status ad_fingerprints_take(ad_fingerprints *fingerprints, ad_buffer *buffer, bool exact);

/* Copies the prototype's fingerprints. The copy's flags are not raised. */
ad_status ad_fingerprints_clone(ad_fingerprints *fingerprints, const ad_fingerprints *prototype);

/* Frees the fingerprints, if there are any. */
void ad_fingerprints_drop(ad_fingerprints *fingerprints);

/* The memory of some small fingerprints on the host, kept for a tape's next recording. If it were
 * freed, malloc would return its pages to the system, and faulting them in again would cost several
 * times as much as the copies. All-zero bytes are an empty pool. */
typedef AD_VECTOR(ad_view) ad_fingerprint_pool;

/* Takes fingerprints that need not be exact, in memory from the pool if it has some that fits. */
ad_status ad_fingerprints_take_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints,
                                      ad_buffer *buffer);

/* Drops the fingerprints, and leaves their memory in the pool if it is worth keeping. */
void ad_fingerprints_drop_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints);

/* Frees the pool's memory, and leaves it empty. */
void ad_fingerprint_pool_free(ad_fingerprint_pool *pool);

/* Takes the fingerprints of the part again, so that what it holds now counts as unchanged. */
ad_status ad_fingerprints_update(ad_fingerprints *fingerprints, const ad_view *part);

/* Raises flag `which`, 0 or 1, to `stamp` if the part has changed. */
ad_status ad_fingerprints_check(ad_fingerprints *fingerprints, const ad_view *part, int which,
                                uint64_t stamp);

/* The check before every element of the part is assigned. The part's old values do not matter. But
 * updating a hash would also accept changes to other elements of the same block, so this checks the
 * blocks that the part covers only partly. It raises flag 0. */
ad_status ad_fingerprints_check_around(ad_fingerprints *fingerprints, const ad_view *part,
                                       uint64_t stamp);

/* Reads the largest stamp that a flag was raised to, or 0. It waits for a GPU. */
ad_status ad_fingerprints_read_flag(const ad_fingerprints *fingerprints, int which,
                                    uint64_t *stamp);

/* How the elements of a part compare with their fingerprints. */
typedef struct ad_changes {
    bool changed; /* some element has changed */
    bool kept;    /* some element has not changed, and is not 0 */
} ad_changes;

/* Compares the part with exact fingerprints, and overwrites both flags. It waits for a GPU. */
ad_status ad_fingerprints_find_changes(ad_fingerprints *fingerprints, const ad_view *part,
                                       ad_changes *changes);

/* Finds whether any element of a floating view is not 0. It waits for a GPU. */
ad_status ad_view_find_nonzero(const ad_view *view, bool *found);

/* Fills a floating view with NaN. That is not recorded, and saved values are not preserved. On the
 * host it allocates nothing, so it works after memory has run out. */
ad_status ad_poison_values(const ad_view *view);

#endif
