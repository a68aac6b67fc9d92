/* Views: arrays in host or CUDA memory, with an optional adjoint of the same
 * shape. Subviews share memory, which lives until the last of them is freed.
 * Threads may share a view, as long as none writes what another is using. */
#ifndef ADTAPE_VIEW_H
#define ADTAPE_VIEW_H

#include <adtape/status.h>

/* A handle to an array. It counts as one reference to the array's memory. */
typedef struct ad_view ad_view;

/* The most dimensions of a view. */
#define AD_MAX_RANK 8

/* Where a view's memory lies, and so where operations on it run. */
typedef enum ad_space {
    AD_HOST = 0,
    AD_CUDA = 1 /* device or managed memory of the thread's current GPU */
} ad_space;

/* How the indices of a view map to its memory. */
typedef enum ad_layout {
    AD_LAYOUT_RIGHT = 0, /* the last index is contiguous, as in C */
    AD_LAYOUT_LEFT = 1,  /* the first index is contiguous, as in Fortran */
    AD_LAYOUT_STRIDED = 2
} ad_layout;

/* How elements are stored. Arithmetic on them is done in double precision. */
typedef enum ad_type {
    AD_FLOAT64 = 0,
    AD_FLOAT32 = 1,
    AD_INT32 = 2,
    AD_INT64 = 3
} ad_type;

/* Where the tangents of a view's elements lie. */
typedef enum ad_tangent_layout {
    AD_TANGENTS_IN_PLANES = 0, /* all values, then all first tangents, and so on */
    AD_TANGENTS_TOGETHER = 1   /* each value is followed by its tangents */
} ad_tangent_layout;

/* The most tangents of an element. */
#define AD_MAX_TANGENTS 255

/* Describes a view. A field that is left 0 has its default: doubles on the host, laid out as in
 * C. */
typedef struct ad_view_spec {
    int rank; /* 0 to AD_MAX_RANK */
    int64_t extents[AD_MAX_RANK];
    /* In elements, not negative. Strides that you give hold with any layout. Without
     * AD_LAYOUT_STRIDED they may be left 0, or as a description has them, and follow from it. */
    int64_t strides[AD_MAX_RANK];
    ad_layout layout;
    ad_space space;
    ad_type type;
    bool adjoint; /* the view has an adjoint, and so is differentiated */
    /* Your promise that from a recording's first use of the view to its last sweep, only
     * the library writes the values. Without it, a recording copies what its sweep will
     * need from memory that you wrapped or whose address you asked for, and checks that memory
     * for your writes at each use. */
    bool stable;
    /* Each element carries this many tangents, which <adtape/tangent.h> explains. They do
     * not count in the rank, which must be below AD_MAX_RANK. The adjoint has them too. */
    int tangents;
    ad_tangent_layout tangent_layout;
    int64_t tangent_stride; /* from a value to its first tangent, and on; as `strides` */
    uint64_t described_;    /* private: it tells a description's strides from yours */
} ad_view_spec;

/* Sets the rank and the extents in C: (ad_view_spec){AD_SHAPE(1000, 256), .space = AD_CUDA}. */
#define AD_SHAPE(...) .rank = (int)AD_COUNT_(int64_t, __VA_ARGS__), .extents = {__VA_ARGS__}

/* A list of views, as a pointer and a count: AD_VIEWS(params, normals). */
#define AD_VIEWS(...) AD_LIST_(ad_view *, __VA_ARGS__)

/* A view that owns its memory. Values and adjoint start as zeros. Here and
 * below, a view that could not be made is set to NULL. */
AD_API_ ad_status ad_view_new(const ad_view_spec *spec, ad_view **view);

/* A view of your memory, which must outlive it. If the open recording has used that memory through
 * a view that is now freed, and it is unchanged, derivatives go on through this one. `adjoint` is
 * your memory for the adjoint, with the same strides; if it is NULL and spec->adjoint is set, the
 * library makes a zeroed one. */
AD_API_ ad_status ad_view_wrap(const ad_view_spec *spec, void *data, void *adjoint, ad_view **view);

/* Frees the handle, and the memory if no other view shares it. NULL is ignored. */
AD_API_ void ad_view_free(ad_view *view);

/* The view's description, with its strides filled in. It lives as long as the view. */
AD_API_ const ad_view_spec *ad_view_describe(const ad_view *view);

/* The address of the first element, in the view's space. */
AD_API_ void *ad_view_data(ad_view *view);

/* A view of the same values that is not differentiated. Of a view with tangents, take
 * plane 0 first. */
AD_API_ ad_status ad_view_passive(ad_view *view, ad_view **passive);

/* A view whose values are this view's adjoint. */
AD_API_ ad_status ad_view_adjoint(ad_view *view, ad_view **adjoint);

/* An ordinary view that shares the memory and the adjoint of a view with k tangents.
 * Plane 0 holds the values, and planes 1 to k the tangents. */
AD_API_ ad_status ad_view_plane(ad_view *view, int plane, ad_view **part);

/* The same for all planes at once, which a last dimension of extent k + 1 counts. A view
 * without tangents is flat as it is. */
AD_API_ ad_status ad_view_flat(ad_view *view, ad_view **flat);

/* What a subview keeps of one dimension. Make it with the macros below. */
typedef struct ad_slice {
    int64_t begin, end, step;
} ad_slice;

/* clang-format off */
#define AD_ALL {0, INT64_MAX, 1}
#define AD_SLICE(begin, end) {begin, end, 1}            /* begin <= i < end */
#define AD_SLICE_EVERY(begin, end, step) {begin, end, step}   /* step >= 1 */
#define AD_AT(index) {index, INT64_MIN, 0}              /* drops the dimension */
/* clang-format on */

/* One slice per dimension, as a pointer and a count: AD_SLICES(AD_SLICE(2, 5), AD_ALL). */
#define AD_SLICES(...) AD_LIST_(ad_slice, __VA_ARGS__)

/* A part of the view, sharing its values and its adjoint. */
AD_API_ ad_status ad_subview(ad_view *view, const ad_slice *slices, size_t count, ad_view **part);

/* A new, zeroed view in `space` with the same extents, type, tangents and order of
 * dimensions, and an adjoint if this view has one. It has no gaps. */
AD_API_ ad_status ad_view_mirror(const ad_view *view, ad_space space, ad_view **mirror);

/* Copies the values between views of equal extents, in any spaces and layouts.
 * The views may overlap. The types are equal, or the destination's is floating.
 * Tangents are copied too, or zeroed if the source has none. */
AD_API_ ad_status ad_deep_copy(ad_view *destination, ad_view *source);

/* Copy all values from, or all values or adjoints to, a host array of the view's element type
 * with the last index contiguous. `bytes` is its size, which must be exactly that of the
 * elements. Writing zeroes the tangents. Until a recording has used the view in another way,
 * a write gives it inputs, as one before ad_tape_begin does; later it assigns constants. An open
 * recording keeps a failure of any of the three. */
AD_API_ ad_status ad_view_write(ad_view *view, const void *values, size_t bytes);
AD_API_ ad_status ad_view_read(ad_view *view, void *values, size_t bytes);
AD_API_ ad_status ad_view_read_adjoint(ad_view *view, void *adjoints, size_t bytes);

/* AD_OK if views can be made and programs run in the space; else the message
 * says what is missing. */
AD_API_ ad_status ad_space_check(ad_space space);

/* Writes what serves the space, such as the GPU's model, as a C string. */
AD_API_ ad_status ad_space_name(ad_space space, char *name, size_t size);

/* How many GPUs the process can see. On failure, such as with no driver, it is 0. */
AD_API_ ad_status ad_device_count(int *count);

/* Makes one of them, counted from 0, this thread's current GPU, as cudaSetDevice does. A view
 * or a stream is used only while the GPU that it was made on is current. */
AD_API_ ad_status ad_device_select(int index);

/* Puts this thread's later GPU work on a cudaStream_t, and returns the stream
 * it had. NULL, the initial one, is CUDA's legacy default stream. Work that
 * involves host memory or returns numbers is complete on return; other work is
 * only queued. */
AD_API_ void *ad_stream_set(void *stream);

/* Waits for the GPU work that this thread has queued on its stream. */
AD_API_ ad_status ad_fence(void);

#endif
