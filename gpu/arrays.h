/* Where the local arrays of some code lie on the GPU.
 *
 * A small array that one kernel uses is an array of C, so it is in registers if its indices are
 * constant. The others are in *storage*, which is global memory of which each warp has a *share*. A
 * share consists of *rows*, with a double for each lane. The arrays of fixed size come first.
 *
 * The rest are *growing* arrays, whose size each item computes. Each launch says how many rows they
 * have. An item that needs more gives up, and the launch is run again with more (see launch.c). */
#ifndef AD_GPU_ARRAYS_H
#define AD_GPU_ARRAYS_H

#include "ir/ir.h"

enum {
    /* The rows that a growing array has at first. An array that can need no more is fixed. */
    AD_FIRST_ROWS = 256
};

/* The memory of an array, or of a warp's table (see tables.h). */
typedef enum ad_array_memory {
    AD_IN_NO_MEMORY,
    AD_IN_THREAD,        /* an array of C */
    AD_IN_SHARED_MEMORY, /* only for a table */
    AD_IN_FIXED_ROWS,
    AD_IN_GROWING_ROWS
} ad_array_memory;

typedef struct ad_array_place {
    ad_array_memory memory;
    uint32_t start; /* the first of its fixed rows, or else its number among those in its memory */
} ad_array_place;

/* Where an AD_ARRAY lies. A table is in both places if its M2 is wanted. */
typedef struct ad_array_places {
    ad_array_place own, table;
} ad_array_places;

/* The places of all the code's arrays. All-zero bytes are those of code that has none. */
typedef struct ad_array_layout {
    ad_array_places *places; /* by instruction; NULL for straight-line code */
    uint32_t fixed_rows;
    AD_VECTOR(uint32_t) growing; /* the most rows that each growing array can need */
} ad_array_layout;

/* Places the arrays. `home` gives each instruction's kernel. It is NULL for the interpreter, which
 * keeps all in storage. The layout must be freed after a failure too. */
ad_status ad_arrays_place(const ad_ir *ir, const uint32_t *home, ad_array_layout *layout);

/* Frees the layout's arrays. Its counts stay valid. */
void ad_array_layout_free(ad_array_layout *layout);

/* Whether the instruction declares a growing array. */
static inline bool ad_array_grows(const ad_instr *instr)
{
    return instr->kind == AD_ARRAY && instr->args[0] != AD_REF_UNUSED &&
           instr->size > AD_FIRST_ROWS;
}

/* Whether kernels need storage. */
static inline bool ad_arrays_need_storage(const ad_array_layout *layout)
{
    return layout->fixed_rows || layout->growing.count;
}

#endif
