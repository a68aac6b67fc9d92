/* The four batch workloads, written with ad_real, and their inputs. The tests
 * and the benchmarks share them. */
#ifndef WORKLOADS_BATCH_H
#define WORKLOADS_BATCH_H

#include <adtape.h>

/* Bounds on the widths below, for arrays on the stack. */
enum {
    BATCH_MAX_SHARED = 160,
    BATCH_MAX_ITEM = 256
};

typedef struct batch_workload {
    const char *name;
    size_t shared_width;      /* of p, which is differentiated; 0 if there is none */
    size_t item_width;        /* of x or z */
    bool item_differentiated; /* true for x, false for the normals z */

    /* One item's value. It records no guard. */
    ad_real (*record)(const ad_real *shared, const ad_real *item);

    /* Writes the standard p; nothing if there is none. */
    void (*fill_shared)(double *shared);

    /* Writes a random item, which depends on `index` alone. */
    void (*fill_item)(uint64_t index, double *item);
} batch_workload;

enum {
    BATCH_BLACK_SCHOLES,
    BATCH_LJ13,
    BATCH_HESTON,
    BATCH_LIBOR,
    BATCH_WORKLOADS
};

extern const batch_workload batch_workloads[BATCH_WORKLOADS];

/* Records item 0 and freezes it. The program's arguments are (shared, item), or
 * (item) if there is no shared part, and its one result has width 1. */
ad_status batch_workload_compile(const batch_workload *workload, ad_program **program);

/* The same on the caller's tape, which then holds the recording. */
ad_status batch_workload_compile_on(const batch_workload *workload, ad_tape *tape,
                                    ad_program **program);

#endif
