/* Your own kernels on the memory of views, in CUDA or on the host, each recorded as one node. */
#ifndef ADTAPE_KERNEL_H
#define ADTAPE_KERNEL_H

#include <adtape/real.h>
#include <adtape/view.h>

/* What a kernel does with a view: one of the first three, with any of the rest. */
enum ad_user_access {
    AD_READS = 1,      /* the pullback adds to the adjoint */
    AD_OVERWRITES = 2, /* every element; the pullback reads the adjoint, and we then clear it */
    AD_UPDATES = 3,    /* the pullback turns the new values' adjoint into the old ones', in place */
    AD_SAVES_BEFORE = 4,   /* the pullback needs the values from before the kernel */
    AD_SAVES_AFTER = 8,    /* the pullback needs the values from after it */
    AD_STOPS_GRADIENT = 16 /* the values count as constants, so the view needs no adjoint */
};

/* One view that a kernel uses, and how it does. */
typedef struct ad_user_view {
    ad_view *view;
    int access; /* of enum ad_user_access */
} ad_user_view;

/* A list, as a pointer and a count:
 * AD_USER_VIEWS({out, AD_OVERWRITES}, {in, AD_READS | AD_SAVES_BEFORE}). */
#define AD_USER_VIEWS(...) AD_LIST_(ad_user_view, __VA_ARGS__)

/* A view as a callback sees it. Each address is that of the first element, in the
 * view's space, with the type and strides of the spec, or is NULL. */
typedef struct ad_user_array {
    const ad_view_spec *spec;
    void *values;               /* in `forward` */
    const void *before, *after; /* in `pullback`, if they were saved */
    void *adjoint;              /* in `pullback`, if the view is differentiated */
} ad_user_array;

/* All that it points to is valid during the callback. Work that the callback queues on the
 * stream may use the views' memory, and copy to the scalars, which are in host memory. */
typedef struct ad_user_call {
    const ad_user_array *arrays; /* one for each view, in order */
    size_t count;
    const double *x;   /* the n scalar inputs */
    double *x_adjoint; /* in `pullback`, which writes it; it starts as zeros */
    size_t n;
    double *y;               /* the m scalar outputs; `forward` writes them */
    const double *y_adjoint; /* in `pullback` */
    size_t m;
    void *stream; /* the cudaStream_t from ad_stream_set: queue GPU work there */
    void *user;
} ad_user_call;

/* Callbacks return 0 on success, and run with no recording open. The struct and the name
 * are copied. */
typedef struct ad_user_kernel_spec {
    const char *name; /* for messages */
    int (*forward)(const ad_user_call *call);
    /* It may be left uncalled when the adjoints of all outputs are 0. */
    int (*pullback)(const ad_user_call *call);
    /* If user_bytes is not 0, callbacks get a copy of that many bytes, one copy for each
     * call. Else they get `user` itself, which must last until `release` would be called. */
    void *user;
    size_t user_bytes;
    /* May be NULL. Gets the callbacks' `user` once, when the tape is begun again or freed;
     * or before the call returns, if it fails or has nothing to record. */
    void (*release)(void *user);
} ad_user_kernel_spec;

/* Runs `forward` on one or more views of one space, and records it as one node from the
 * scalars x to the scalars y. A view that is written or differentiated must overlap neither
 * itself nor another such, and a written one no other at all. Failures are also kept on
 * the tape, and make y NaN. */
AD_API_ ad_status ad_user_kernel(const ad_user_kernel_spec *spec, const ad_user_view *views,
                                 size_t count, const ad_real *x, size_t n, ad_real *y, size_t m);

#endif
