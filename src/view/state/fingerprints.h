/* A seal holds fingerprints of a buffer's elements, and so shows later whether something wrote
 * them. A check on a GPU is only queued: a difference leaves a mark, which is read afterwards. */
#ifndef AD_VIEW_STATE_FINGERPRINTS_H
#define AD_VIEW_STATE_FINGERPRINTS_H

#include "base/memory.h"
#include "view/view.h"

/* All-zero bytes are no seal. */
typedef struct ad_fingerprints {
    ad_view memory; /* two marks, and then the fingerprints */
    bool hashed;    /* the fingerprints are hashes of blocks, and not copies of elements */
    bool packed;    /* the copies leave out the gaps of the buffer; else they have its offsets */
    bool checked;   /* the marks have been zeroed, and a check may have raised them */
    int threads;    /* for scans on the host; 0 leaves it to OpenMP */
} ad_fingerprints;

static inline bool ad_fingerprints_exist(const ad_fingerprints *fingerprints)
{
    return fingerprints->memory.buffer != NULL;
}

/* Seals all of a floating buffer. With `exact`, the seal is a copy, whatever the size. The
 * functions below take parts of the same buffer. */
ad_status ad_fingerprints_take(ad_fingerprints *fingerprints, ad_buffer *buffer, bool exact);
ad_status ad_fingerprints_clone(ad_fingerprints *fingerprints, const ad_fingerprints *model);
void ad_fingerprints_drop(ad_fingerprints *fingerprints);

/* The memory of some small seals on the host, kept for a tape's next recording. If it were freed,
 * malloc would return its pages to the system, and faulting them in again would cost several times
 * as much as the copies. All-zero bytes are none. */
typedef AD_VECTOR(ad_view) ad_fingerprint_pool;

/* These are ad_fingerprints_take without `exact`, and ad_fingerprints_drop, but they take and leave
 * a spare. */
ad_status ad_fingerprints_take_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints,
                                      ad_buffer *buffer);
void ad_fingerprints_drop_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints);

void ad_fingerprint_pool_free(ad_fingerprint_pool *pool);

/* Accepts what the part holds now. */
ad_status ad_fingerprints_update(ad_fingerprints *fingerprints, const ad_view *part);

/* If the part has changed, makes mark `which`, 0 or 1, at least `stamp`. */
ad_status ad_fingerprints_check(ad_fingerprints *fingerprints, const ad_view *part, int which,
                                uint64_t stamp);

/* Comes before every element of the part is assigned. It checks, on mark 0, only what renewing
 * the part would accept besides: other elements of the same blocks. */
ad_status ad_fingerprints_check_around(ad_fingerprints *fingerprints, const ad_view *part,
                                       uint64_t stamp);

/* The largest stamp that was left on a mark, or 0. It waits for a GPU. */
ad_status ad_fingerprints_read_flag(const ad_fingerprints *fingerprints, int which,
                                    uint64_t *stamp);

typedef struct ad_changes {
    bool changed; /* some element has */
    bool kept;    /* some element has not, and is not 0 */
} ad_changes;

/* For an exact seal, whose marks it uses up. It waits for a GPU. */
ad_status ad_fingerprints_find_changes(ad_fingerprints *fingerprints, const ad_view *part,
                                       ad_changes *changes);

/* Whether any element of a floating view is not 0. It waits for a GPU. */
ad_status ad_view_find_nonzero(const ad_view *view, bool *found);

/* Fills a floating view with NaN, unseen by any tape or watch. On the host it allocates nothing,
 * so it serves after memory has run out. */
ad_status ad_poison_values(const ad_view *view);

#endif
