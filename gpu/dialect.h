/* The printer's dialect for CUDA, and the state that it shares with source.c. That file writes each
 * kernel and chooses the order of its statements. The dialect spells the statements. */
#ifndef AD_GPU_DIALECT_H
#define AD_GPU_DIALECT_H

#include "backend/printer.h"
#include "gpu/partition.h"

enum {
    /* A window is this many neighbouring columns of a port whose rows lie together. Its doubles
     * fill one 128-byte line of the GPU's cache. */
    AD_WINDOW_COLUMNS = 16,
    /* Draws are made in pairs. The other half of this many recent pairs is kept in registers; an
     * older pair is made again. */
    AD_RECENT_DRAW_PAIRS = 8
};

/* What one kernel loads or stores of a window. If that is enough columns, the window is *staged*:
 * the warp moves them all at once through shared memory (see ad_window in prelude.cuh). */
typedef struct ad_window_use {
    uint32_t kernel_plus_one; /* the other members are valid for this kernel alone */
    uint32_t columns;         /* a bit for each that the kernel accesses */
    ad_ref last_store;        /* at which a window of results is complete, and is written */
    uint32_t loaded[AD_WINDOW_COLUMNS]; /* the variable of each column, or 0 before the load */
    ad_ref stored[AD_WINDOW_COLUMNS];   /* the value for each column */
} ad_window_use;

/* A pair of draws that the current kernel has made. */
typedef struct ad_recent_draws {
    uint32_t variable; /* the pair is d<variable> */
    uint64_t even_draw;
} ad_recent_draws;

/* The state of a printer whose dialect is ad_cuda_dialect. */
typedef struct ad_cuda_printing {
    const ad_partition *partition;
    uint32_t kernel;     /* that is being printed */
    uint32_t reductions; /* printed so far, in all kernels */
    ad_window_use *windows;
    const size_t *first_window;                         /* for each port, an index into `windows` */
    ad_recent_draws recent_pairs[AD_RECENT_DRAW_PAIRS]; /* a ring */
    size_t pair_count;                                  /* made so far in this kernel */
} ad_cuda_printing;

/* CUDA C++, in the terms of prelude.cuh. */
extern const ad_dialect ad_cuda_dialect;

/* An operation's name in capitals, as in the macros and constants of device code. */
const char *ad_cuda_op_name(ad_op op);

/* Finds the columns that the current kernel accesses in each window, given the kernel's members. It
 * must come before any of them is printed. Returns how many columns the widest staged window spans,
 * or 0 if none is staged. */
int ad_cuda_survey_windows(const ad_printer *printer, const ad_ref *members, size_t count);

/* Whether the instruction is a load or a store in a window that the current kernel stages. */
bool ad_cuda_is_staged(const ad_printer *printer, const ad_instr *instr);

#endif
