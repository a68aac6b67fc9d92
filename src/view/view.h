/* Views and buffers, as the library sees them.
 *
 * A *buffer* is a counted block of memory in one space. A *view* is a window on a buffer: extents,
 * strides and an offset. The adjoint belongs to the buffer, so that all aliases share it. It is a
 * second buffer, in which each element has the same offset.
 *
 * The user has views through *handles*, on the heap. The library also passes them by value. Such a
 * view is *held* if it counts as a reference to its buffer, and must then be dropped; a plain copy
 * is *borrowed*, and lasts only as long as some reference does. A function that *borrows* a view
 * returns such a copy. */
#ifndef AD_VIEW_VIEW_H
#define AD_VIEW_VIEW_H

#include "view/memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* A link of a circular list. */
typedef struct ad_ring {
    struct ad_ring *next, *previous;
} ad_ring;

/* The memory behind views, and what recordings need to know of it (view/state/track.h). A view with
 * tangents has several *planes*: one of values, and one for each tangent. A buffer is *stable* if
 * the user has promised, by that flag of its spec, that only the library writes it. */
typedef struct ad_buffer {
    _Atomic size_t references; /* handles and held views */
    _Atomic size_t handles;    /* those of the references that are the user's */
    ad_space space;
    bool owned;        /* the memory lives as long as the buffer; false if the user wrapped it */
    bool transient;    /* it was allocated as transient: see ad_memory */
    bool exchanged;    /* ad_view_will_replace gave it transient memory, which any stream may use */
    bool has_tangents; /* the last dimension of `whole` counts its planes */
    char *data;
    size_t bytes;
    struct ad_buffer *adjoint; /* a counted reference, or NULL */
    ad_view_spec whole;        /* the flat spec of the view that made it; its gaps are the user's */
    _Atomic bool exposed;      /* the user has its address, and can write it unnoticed */
    _Atomic bool exposing;     /* the recordings are still being told that it is exposed */
    _Atomic uint64_t writes;   /* how many times the library has written it */

    /* Set if the memory is another array library's (adopt.h). It then counts as owned, but can
     * never be exchanged for other memory. */
    struct ad_adoption *adoption;

    /* The buffer holds leftovers while this is `writes` + 1: see view/state/unassigned.h. */
    uint64_t unassigned;

    /* For tape/worker_tags.h. */
    _Atomic pthread_t thread;    /* the thread that made the buffer, or last began to track it */
    _Atomic uint32_t worker_tag; /* the tag that its values carry, or 0 */

    /* The id of the node that made the buffer steep, or 0: see kernel/reverse/steep.h. */
    uint64_t steep_since;

    /* The serial of the last recording that used its tangents before it was exposed: see
     * view/state/stale_tangents.h. */
    _Atomic uint64_t last_recording;

    pthread_mutex_t lock;                 /* guards the two lists below */
    struct ad_tracked_buffer *tracked;    /* a list of its records in the open recordings */
    struct ad_saved_values *saved_values; /* a list of those that have no copy yet */
    const char *saved_begin, *saved_end;  /* a range that contains all of their elements */

    /* A stable buffer is on a global list while its count of saved values is not 0. */
    size_t saved_count;
    struct ad_buffer *next_stable, **stable_link;

    /* For a buffer whose adjoint a sweep has written: see view/state/stale_adjoints.h. */
    _Atomic bool in_swept_set;
    bool outlives_tape;    /* the set's tape has been freed */
    ad_ring swept_ring;    /* its link in the set */
    uint64_t swept_writes; /* the adjoint's count of writes after that sweep */

    /* The rest is for a buffer that is an adjoint. */
    _Atomic bool claimed;      /* a sweep has exclusive use of it */
    bool unwritten;            /* it counts as zero, whatever its memory holds */
    _Atomic bool used_as_data; /* a recording has used it as an operand since its last sweep */

    /* A float32 adjoint that a sweep adds to many times would collect rounding errors. So it gets
     * this copy in doubles, at the same offsets, in which loops keep their totals. Any other writer
     * may ignore the copy, since an element of it counts only while it rounds to the adjoint's. It
     * is a counted reference, or NULL. */
    struct ad_buffer *unrounded;
    unsigned openings; /* the sweep's calls of ad_adjoint_open, until the copy is made */
} ad_buffer;

struct ad_view {
    ad_view_spec spec; /* complete, as spec.h defines that */
    ad_buffer *buffer;
    int64_t offset; /* of the first element in the buffer, in elements */
};

/* A borrowed view of all of a buffer. */
static inline ad_view ad_buffer_view(ad_buffer *buffer)
{
    return (ad_view){.spec = buffer->whole, .buffer = buffer, .offset = 0};
}

/* Returns a held copy of the view. */
ad_view ad_view_hold(const ad_view *view);

/* Drops a held view, and leaves it all zeros. A view without a buffer is ignored. */
void ad_view_drop(ad_view *view);

/* Declares a held view that is dropped at the end of its scope. */
#define AD_SCOPED_VIEW __attribute__((cleanup(ad_view_drop))) ad_view

/* Makes a handle of the view for the user. On failure, *handle is NULL. */
ad_status ad_view_new_handle(const ad_view *view, ad_view **handle);

/* Gives the memory of an adopted buffer (adopt.h) back to the array library that owns it, as the
 * buffer dies. */
void ad_buffer_disown(ad_buffer *buffer);

/* Makes a held temporary with a valid spec's extents, type and space. A temporary lies in transient
 * memory, is not zeroed, and has no adjoint. This one has no gaps. */
ad_status ad_view_temporary(const ad_view_spec *spec, ad_view *view);

/* Makes a temporary without gaps in the given space, with the prototype's extents, type and order
 * of dimensions. */
ad_status ad_view_temporary_like(const ad_view *prototype, ad_space space, ad_view *view);

/* Makes a temporary in the prototype's space and with its strides, gaps included. */
ad_status ad_view_temporary_same_strides(const ad_view *prototype, ad_view *view);

/* Zeroes the view's adjoint if it only counts as zero, as it may after a sweep if the user had no
 * view or address of it. This call must precede any use of an adjoint outside a sweep. */
ad_status ad_view_materialise_adjoint(const ad_view *view);

/* A borrowed view whose values are the adjoint of this one, which must have one. */
ad_view ad_view_adjoint_part(const ad_view *view);

/* A borrowed view, without tangents, of one plane: 0 for the values, and from 1 for the
 * tangents. */
ad_view ad_view_plane_part(const ad_view *view, int plane);

/* A borrowed *flat* view: one without tangents, in which a last dimension counts this view's
 * planes. A view without tangents is already flat. */
ad_view ad_view_flat_part(const ad_view *view);

/* The bytes in one element of the type. */
size_t ad_type_size(ad_type type);

/* The name of the type, such as "float64", or NULL for a number that is not an ad_type. */
const char *ad_type_to_text(ad_type type);

/* The address of the first element. Unlike ad_view_data, this does not expose the buffer. */
static inline char *ad_view_address(const ad_view *view)
{
    return view->buffer->data + (size_t)view->offset * ad_type_size(view->spec.type);
}

/* The number of elements. Here and in the next three functions, tangents do not count. */
int64_t ad_view_size(const ad_view *view);

/* The bytes that the elements take, without the gaps between them. */
static inline size_t ad_view_bytes(const ad_view *view)
{
    return (size_t)ad_view_size(view) * ad_type_size(view->spec.type);
}

/* Whether the elements fill a range of memory, each once, in any order of dimensions. */
bool ad_view_is_dense(const ad_view *view);

/* Whether the view is dense and covers all of its buffer. */
static inline bool ad_view_fills_buffer(const ad_view *view)
{
    return ad_view_bytes(view) == view->buffer->bytes && ad_view_is_dense(view);
}

/* Whether two views share any memory, tangents included. It goes by address, so it sees through
 * separate wraps of one array. It is exact, except for rare strides where a bounded search gives up
 * and answers true. */
bool ad_views_overlap(const ad_view *a, const ad_view *b);

/* Whether two elements or tangents of the view share memory. It is as exact as ad_views_overlap. */
bool ad_view_overlaps_itself(const ad_view *view);

/* A string that can be returned by value. */
typedef struct ad_view_text {
    char text[128];
} ad_view_text;

/* Describes the view for a message, as in "(3, 4) float64 in CUDA memory". */
ad_view_text ad_view_to_text(const ad_view *view);

#endif
