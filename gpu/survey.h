/* What the CUDA dialect must know of the code around an instruction, before it prints any. */
#ifndef AD_GPU_SURVEY_H
#define AD_GPU_SURVEY_H

#include "gpu/partition.h"
#include "ir/regions.h"

enum {
    /* The most additions to a table that are made at once. Their terms all wait in registers. */
    AD_MOST_IN_GROUP = 8
};

/* The facts about one instruction. */
typedef struct ad_surveyed {
    /* For the opener of a region. */
    bool is_cooperative;     /* see regions.cuh; then so are the regions around it */
    bool has_growing_array;  /* at any depth, so an item may cease to be live within it */
    uint8_t sliding_windows; /* that its reads go through, if it is outermost */

    uint32_t
        most_live; /* the most real values of an item that are live at once, if it is outermost */
    uint16_t turns_in_round; /* the most, if it is a spread loop (spread.h), and otherwise 0 */

    /* For an instruction in a spread loop. In any other they mean nothing. */
    bool is_serial, is_term;

    /* For a square root or a quotient in a region: its derivative there, which is computed with
     * it, or AD_REF_NONE. */
    ad_ref slope;

    /* For a read of storage in a loop: it would give the same anywhere earlier in the turn. */
    bool can_be_read_early;
    /* For one that walks along a long array: it or an earlier read beside it prefetches for later
     * turns. If it does so itself, these are how many rows, and the first one's distance from its
     * own.
     */
    bool is_prefetched;
    uint8_t prefetched_rows;
    int32_t prefetch_distance;

    /* For a read of the item's columns that goes through a sliding window (regions.cuh). */
    uint8_t window_plus_one;
    uint8_t lead; /* when it moves the window, this many of the window's columns precede its own */

    /* For an addition to a warp's table. Those that follow each other closely, and whose indices
     * differ by the same amount in all lanes, form a *group*, which is made where its last one is.
     */
    bool ends_group;
    uint8_t place_in_group;
    ad_ref previous_in_group;
} ad_surveyed;

/* All-zero bytes can be freed. */
typedef struct ad_survey {
    ad_regions regions;
    bool *same;          /* ad_ir_same_in_step; NULL for straight-line code */
    const bool *uniform; /* the partition's */
    ad_surveyed *facts;  /* by instruction */
} ad_survey;

/* Surveys code as the partitioning left it. The survey must be freed after a failure too. */
ad_status ad_survey_code(const ad_ir *ir, const ad_partition *partition, ad_survey *survey);

/* Frees the arrays. */
void ad_survey_free(ad_survey *survey);

/* The innermost loop around an instruction, or AD_REF_NONE. */
ad_ref ad_survey_loop_around(const ad_ir *ir, const ad_survey *survey, ad_ref i);

/* Whether an item that is not live can reach the instruction, after it has left out regions. Its
 * indices may then be anything. */
static inline bool ad_survey_may_be_idle(const ad_survey *survey, ad_ref ref)
{
    const ad_ref owner = survey->regions.owner[ref];
    return survey->same && (owner == AD_REF_NONE || survey->facts[owner].has_growing_array);
}

#endif
