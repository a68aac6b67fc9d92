/* Aligns the turns of a proposal, as diff aligns files, to find one body that has them all:
 *
 *     turn 0     mul  add            fmax
 *     turn 1          add            fmax        (the product was by 1, and was folded)
 *     turn 2     mul  add  exp  add  fmax        (a date with extra work)
 *
 * Each column is a *slot* of the body, and the statements in it are the slot's *members*. A slot is
 * *active* in the turns in which it has one. The slots keep the order of every turn. */
#ifndef AD_IR_REROLL_ALIGN_H
#define AD_IR_REROLL_ALIGN_H

#include "ir/reroll/repeats.h"

/* Stands for a value in a turn that has none, or needs none. It cannot be AD_REF_NONE, which is
 * also the constant 0. */
#define AD_ABSENT UINT32_MAX

/* The turn and the slot of a statement. */
typedef struct ad_home {
    uint32_t turn, slot;
} ad_home;

/* Turns that are aligned. All-zero bytes can be freed. */
typedef struct ad_alignment {
    uint32_t turns, slots;
    uint32_t first_statement;
    int64_t cells;     /* of dynamic programming, that aligning has taken */
    ad_ref begin, end; /* the instructions that the turns span */
    ad_ref *members;   /* see ad_members_of */
    ad_home *homes;    /* for each statement from the first on */
} ad_alignment;

/* Aligns the turns. If they differ so much that this would take long, it leaves no slots. The
 * alignment must be freed after a failure too. */
ad_status ad_align(const ad_outline *outline, const ad_repeat *repeat, ad_alignment *alignment);

/* Frees the arrays. */
void ad_alignment_free(ad_alignment *alignment);

/* For each turn, the position of the slot's member, or AD_ABSENT. */
static inline const ad_ref *ad_members_of(const ad_alignment *alignment, uint32_t slot)
{
    return alignment->members + (size_t)slot * alignment->turns;
}

#endif
