/* The outline of code: what the search for repeats knows of it.
 *
 * The builder writes a constant, a load or a draw once, at its first use, so where these lie says
 * nothing of a loop's turns. They are *leaves*, and so are reads of read-only arrays and sums of an
 * integer and a constant. All other instructions are *statements*. Each turn of the user's loop
 * leaves nearly the same run of statements, but has leaves of its own.
 *
 * Statements are numbered in their order. A *cut* is the place just before one. */
#ifndef AD_IR_REROLL_OUTLINE_H
#define AD_IR_REROLL_OUTLINE_H

#include "ir/regions.h"

/* The outline. All-zero bytes can be freed. */
typedef struct ad_outline {
    const ad_ir *ir;
    ad_regions regions;
    bool has_checks;
    /* Whether every store is to the item's own row, and happens always. Their order is then free,
     * and all those to one port have one key. */
    bool has_plain_stores;
    double work; /* the cost of running the code, with each region weighed by its turns */

    /* For each instruction. */
    bool *is_leaf;
    uint32_t *statement; /* its number, or for a leaf that of the next statement */
    uint32_t *key;       /* equal for statements that one instruction of a body can stand for */
    uint32_t *shape;     /* a hash of the keys of it and its operands, three levels deep */
    ad_ref *last_use;    /* its last user, where a leaf's users count as users of its operands */
    /* The cost of computing it again from leaves that have no operands, or UINT8_MAX if that is
     * higher or cannot be done. */
    uint8_t *cost_from_leaves;

    /* For each statement, and for the end of the code. */
    uint32_t count;
    ad_ref *position;
    uint32_t *live;            /* how many computed values and draws cross the cut */
    uint64_t *prefix, *powers; /* for ad_signature */
} ad_outline;

/* Makes the outline, which refers to the code. It must be freed after a failure too. */
ad_status ad_outline_make(const ad_ir *ir, ad_outline *outline);

/* Frees the arrays. AD_SCOPED_OUTLINE does so at the end of the block. */
void ad_outline_free(ad_outline *outline);
#define AD_SCOPED_OUTLINE __attribute__((cleanup(ad_outline_free))) ad_outline

/* A hash of the keys of the statements from `first` up to, but without, `end`. */
static inline uint64_t ad_signature(const ad_outline *outline, uint32_t first, uint32_t end)
{
    return outline->prefix[end] - outline->prefix[first] * outline->powers[end - first];
}

/* Whether a value costs so little to compute from leaves that it may be done twice, outside loops.
 */
static inline bool ad_is_cheap(const ad_outline *outline, ad_ref value)
{
    return outline->cost_from_leaves[value] <= 64;
}

/* The key of a statement, given its number. */
static inline uint32_t ad_statement_key(const ad_outline *outline, uint32_t statement)
{
    return outline->key[outline->position[statement]];
}

/* The region that holds a cut, or AD_REF_NONE. */
static inline ad_ref ad_region_of_cut(const ad_outline *outline, uint32_t cut)
{
    return cut < outline->count ? outline->regions.owner[outline->position[cut]] : AD_REF_NONE;
}

/* Whether nothing may come between these two instructions, as in a call or a region's brackets. */
bool ad_are_joined(const ad_instr *before, const ad_instr *after);

/* Whether a turn may begin at this cut. */
bool ad_may_cut(const ad_outline *outline, uint32_t cut);

/* Whether the instruction may run in a turn that has no use for it, whatever its operands are. */
static inline bool ad_is_speculable(const ad_instr *instr)
{
    return instr->kind == AD_APPLY || instr->kind == AD_INTEGER;
}

/* Whether an item that has failed a guard must not get to the instruction: a user's function may be
 * outside its domain then, and a check would give the item another status. */
static inline bool ad_relies_on_guards(const ad_instr *instr)
{
    return instr->kind == AD_CHECK || ad_instr_has(instr, AD_CALLS);
}

/* Whether the first two operands of the instruction may change places. */
bool ad_commutes(const ad_instr *instr);

/* A hash that is equal for calls of the same callbacks with the same data. Each recorded call has
 * an ad_function of its own. */
uint64_t ad_function_identity(const ad_function *function);

/* How often the code in a region is taken to run. AD_REF_NONE gives 1. */
double ad_region_frequency(const ad_outline *outline, ad_ref region);

#endif
