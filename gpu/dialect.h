/* The printer's dialect for CUDA, and the state that it shares with source.c. That file writes each
 * kernel and chooses the order of its statements. The dialect spells the statements: dialect.c
 * those of straight-line code, and a file each those of integers, arrays, draws and regions. */
#ifndef AD_GPU_DIALECT_H
#define AD_GPU_DIALECT_H

#include "backend/printer.h"
#include "gpu/partition.h"
#include "gpu/survey.h"

enum {
    /* How many instructions ahead of its use a value is read from memory. Further ahead would hide
     * more latency, but each value that waits takes two registers. */
    AD_LOOKAHEAD = 96,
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
    ad_ref row;
    uint64_t even_draw;
} ad_recent_draws;

/* The state of a printer whose dialect is ad_cuda_dialect. */
typedef struct ad_cuda_printing {
    const ad_partition *partition;
    const ad_survey *survey;
    uint32_t kernel;     /* that is being printed */
    uint32_t reductions; /* printed so far, in all kernels */
    ad_window_use *windows;
    const size_t *first_window;                         /* for each port, an index into `windows` */
    ad_recent_draws recent_pairs[AD_RECENT_DRAW_PAIRS]; /* a ring */
    size_t pair_count;                                  /* in the ring, or that have left it */
    uint32_t inlined_pairs, last_pairs; /* see dialect_draws.c; counted in each kernel */
    ad_ref read_up_to;                  /* where ad_cuda_read_ahead goes on */
    bool is_reading_ahead;
    bool reloads_shared; /* the region that is being printed loads a shared value at each use */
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

/* Whether the instruction stores an array through windows. */
static inline bool ad_cuda_stores_windows(const ad_ir *ir, const ad_instr *instr)
{
    return instr->kind == AD_STORE_ARRAY && instr->args[AD_ROW] == AD_REF_UNUSED &&
           ir->ports.items[instr->port].order == AD_ORDER_COLUMNS;
}

/* Whether the value is one that all items share, and that their kernels load from memory. */
bool ad_cuda_is_shared_load(const ad_printer *printer, ad_ref ref);

/* The C type of the elements of the instruction's port. */
const char *ad_cuda_element_type(const ad_printer *printer, const ad_instr *access);

/* Prints the address of the element that the instruction accesses, or of its array's first. */
void ad_cuda_print_address(ad_printer *printer, const ad_instr *access);

/* If `loop` is a loop, whose turn has been printed up to `reached`, prints the reads of storage
 * that follow soon. */
void ad_cuda_read_ahead(ad_printer *printer, ad_ref loop, ad_ref reached);

/* Opens the loop that a kernel which refills its lanes consists of, and declares the item there. */
void ad_cuda_begin_refills(ad_printer *printer, ad_ref loop);

/* The entries of the dialect that the other files hold. */
const char *ad_cuda_type_of(const ad_printer *printer, ad_ref ref);
ad_instr_printer ad_cuda_print_integer;
ad_instr_printer ad_cuda_print_array, ad_cuda_print_get, ad_cuda_print_write,
    ad_cuda_print_store_array, ad_cuda_print_reduce_array;
ad_instr_printer ad_cuda_print_draw;
ad_instr_printer ad_cuda_print_spread_loop; /* for ad_cuda_print_loop, after the counter */
ad_instr_printer ad_cuda_print_loop, ad_cuda_print_if, ad_cuda_print_end;

#endif
