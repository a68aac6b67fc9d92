/* How the interpreter calls a compiled kernel. The text of this file also begins every generated
 * source, so it includes nothing. */
#ifndef AD_BACKEND_CPU_KERNEL_CALL_H
#define AD_BACKEND_CPU_KERNEL_CALL_H

enum {
    /* The lanes whose local arrays are interleaved, and whose draws are made together. */
    AD_BUNDLE = 8,
    /* A smaller array is soon zeroed and summed whole. */
    AD_SMALLEST_SPARSE = 256
};

/* A sparse array (see lanes.h) has a *log* after the elements of each bundle: a count, and then the
 * places that have been added to, as distances from the bundle's first element. This gives how many
 * it holds. Beyond that the count still rises, and it is faster to go through the whole array. */
static inline unsigned long ad_log_length(unsigned long size)
{
    return size;
}

/* Where the elements of a port or an array lie. The strides count elements. For a local array, the
 * row stride leads from one bundle to the next. */
typedef struct ad_cpu_access {
    void *data;
    long row_stride, column_stride;
    unsigned instr; /* the instruction that it is for, which the callbacks below take */
} ad_cpu_access;

/* A function on vectors, such as one of libmvec. It is cast to its real type to be called. */
typedef void ad_vector_math(void);

struct ad_tile;

/* What a kernel knows of the tile. Its lanes are counted from the first that the tile runs. */
typedef struct ad_kernel_context {
    double *scalars, *slots; /* the thread's memory, and the same at lane 0 */
    long count;              /* the lanes [0, count) are items, and the others touch no port */
    const long *mask;        /* as in ad_lane_range */
    double *statuses;
    unsigned long *failures;
    long is_threaded;
    struct ad_tile *tile;

    ad_vector_math *const *math; /* by operation */
    /* Takes an operation and three vectors. It gives libm's bits, and has every operation. */
    ad_vector_math *by_lane;
    double (*scalar)(unsigned op, double a, double b, double c);
    /* Runs an AD_ARRAY for the first `lanes` lanes. Its data are NULL if memory is short. */
    ad_cpu_access (*declare)(struct ad_tile *tile, unsigned instr, long needed, long lanes);
    /* These run an AD_DRAW for whole bundles of lanes, from `first` on. `rows` is NULL if it has
     * none. The first returns draws that last until the next call of either. */
    const double *(*draw_shared)(struct ad_tile *tile, unsigned instr, long first, long lanes,
                                 const long *rows, long number);
    void (*draw_each)(struct ad_tile *tile, unsigned instr, long first, long lanes,
                      const long *rows, const long *numbers, double *draws);
} ad_kernel_context;

/* A kernel's function, which runs the lanes from `first`, which may be negative, up to `last`. It
 * finds its k-th scalar or slot at offsets[k], and its k-th load, store or array at accesses[k].
 * Its text thus names no slot, port or real constant, and equal code shares one function. */
#define AD_KERNEL_PARAMETERS                                                                       \
    const ad_kernel_context *restrict context, const unsigned *restrict offsets,                   \
        const ad_cpu_access *restrict accesses, long first, long last
typedef void ad_cpu_kernel_function(AD_KERNEL_PARAMETERS);

#endif
