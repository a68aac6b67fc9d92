/* A view is a window on a buffer. The adjoint belongs to the buffer, so aliases
 * share it: it is a second buffer, in which elements have the same offsets. */
#ifndef AD_VIEW_VIEW_H
#define AD_VIEW_VIEW_H

#include "view/memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* A link of a circular list. */
typedef struct ad_ring {
    struct ad_ring *next, *previous;
} ad_ring;

typedef struct ad_buffer {
    _Atomic size_t references;
    ad_space space;
    bool owned, transient; /* not owned: the user can write it without our knowledge */
    bool exchanged;        /* for transient memory, which any stream may so be using */
    bool has_tangents;     /* the last dimension of `whole` counts its planes */
    char *data;
    size_t bytes;
    struct ad_buffer *adjoint; /* a counted reference, or NULL */
    ad_view_spec whole;        /* the view that made it, flat; any gaps in that are the user's */
    _Atomic size_t handles;    /* the references that the user holds */
    _Atomic bool exposed;      /* the user has its address */
    _Atomic bool exposing;     /* and recordings are still being prepared for that */
    _Atomic uint64_t writes;   /* by the library */

    /* 1 more than `writes`, until the first write, if the memory holds leftovers that must not be
     * taken for values; see ad_buffer_mark_unassigned. */
    uint64_t unassigned;

    /* See tape/worker_tags.h. */
    _Atomic pthread_t thread;    /* that made the buffer, or last began to record with it */
    _Atomic uint32_t worker_tag; /* that its values carry, or 0 */

    uint64_t
        steep_since; /* the id of the node that made it steep, or 0: see kernel/reverse/steep.h */

    _Atomic uint64_t last_recording; /* to use it unexposed; see view/state/stale_tangents.h */

    /* Of adopted memory, which counts as owned but may never be exchanged for other memory. */
    struct ad_adoption *adoption;

    pthread_mutex_t lock;              /* of the watches and the accounts */
    struct ad_tracked_buffer *tracked; /* in open recordings */
    struct ad_saved_values *saved_values;
    const char *saved_begin, *saved_end; /* around all of them */

    /* Of a stable buffer, which is on a list of the process while it has watches. */
    size_t saved_count;
    struct ad_buffer *next_stable, **stable_link;

    /* Of values whose adjoint a sweep has written; see view/state/stale_adjoints.h. */
    _Atomic bool in_swept_set;
    bool outlives_tape; /* the set's tape has been freed */
    ad_ring swept_ring;
    uint64_t swept_writes; /* the adjoint's, after that sweep */

    /* Of an adjoint. */
    _Atomic bool claimed;      /* a sweep is using it */
    bool unwritten;            /* it counts as zero, whatever its memory holds */
    _Atomic bool used_as_data; /* a recording has used it as data since its last sweep */

    /* Of a float32 adjoint that a sweep has opened many times: doubles at the same offsets, in
     * which loops keep their totals before rounding them. Any other writer may ignore the copy,
     * since an element of it counts only while it rounds to the adjoint's. A counted reference, or
     * NULL. */
    struct ad_buffer *unrounded;
    unsigned openings;
} ad_buffer;

/* The library also keeps views by value. A plain copy borrows the buffer. */
struct ad_view {
    ad_view_spec spec; /* with its strides, and the layout that they amount to */
    ad_buffer *buffer;
    int64_t offset; /* of the first element, in elements */
};

/* Borrows all of a buffer. */
static inline ad_view ad_buffer_view(ad_buffer *buffer)
{
    return (ad_view){buffer->whole, buffer, 0};
}

/* A copy that keeps the buffer alive until it is dropped. */
ad_view ad_view_hold(const ad_view *view);

/* Leaves the view all zeros. Such a view is ignored. */
void ad_view_drop(ad_view *view);

/* Takes the place of releasing the memory of an adopted buffer. */
void ad_buffer_disown(ad_buffer *buffer);

/* A handle for the user, which holds the buffer. NULL on failure. */
ad_status ad_view_new_handle(const ad_view *view, ad_view **handle);

#define AD_SCOPED_VIEW __attribute__((cleanup(ad_view_drop))) ad_view

/* Views of transient memory that is not zeroed, without adjoint or gaps. The
 * first takes a valid spec; the second has the view's order of dimensions. */
ad_status ad_view_temporary(const ad_view_spec *spec, ad_view *view);
ad_status ad_view_temporary_like(const ad_view *model, ad_space space, ad_view *view);

/* The same with the view's own strides, gaps and all. */
ad_status ad_view_temporary_same_strides(const ad_view *model, ad_view *view);

/* Outside a sweep, comes before any use of the view's adjoint: one that nobody could
 * see was left unwritten, and is zeroed now. */
ad_status ad_view_materialise_adjoint(const ad_view *view);

/* Borrows the adjoint of a view that has one, as a view without. */
ad_view ad_view_adjoint_part(const ad_view *view);

/* Both borrow, and give a view without tangents; one that has none is its own plane 0,
 * and already flat. The functions below count only the values, but for the overlap tests. */
ad_view ad_view_plane_part(const ad_view *view, int plane);
ad_view ad_view_flat_part(const ad_view *view);

size_t ad_type_size(ad_type type);

static inline char *ad_view_address(const ad_view *view)
{
    return view->buffer->data + (size_t)view->offset * ad_type_size(view->spec.type);
}

int64_t ad_view_size(const ad_view *view);

/* The bytes that the elements take, without the gaps between them. */
static inline size_t ad_view_bytes(const ad_view *view)
{
    return (size_t)ad_view_size(view) * ad_type_size(view->spec.type);
}

/* Whether the elements fill a range of memory, each once, in any order of dimensions. */
bool ad_view_is_dense(const ad_view *view);

/* Whether they so fill all of the buffer. */
static inline bool ad_view_fills_buffer(const ad_view *view)
{
    return ad_view_bytes(view) == view->buffer->bytes && ad_view_is_dense(view);
}

/* Both go by address, so they see through separate wraps of one array. They are
 * exact, but for rare strides where a bounded search gives up and answers true. */
bool ad_views_overlap(const ad_view *a, const ad_view *b);
bool ad_view_overlaps_itself(const ad_view *view);

/* Such as "(3, 4) float64 in CUDA memory", for messages. */
typedef struct ad_view_text {
    char text[128];
} ad_view_text;
ad_view_text ad_view_to_text(const ad_view *view);

#endif
