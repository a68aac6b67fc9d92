/* Odd powers that a root undoes at 0, as in cbrt(x * x * x).
 *
 * The power's derivative of 0 would stop the root's infinite one, and give x the derivative 0. So
 * the root gets an *indirect* entry for x in the list of singular.h, which makes that NaN. `order`
 * is the root's exponent, and `root` is the tape's last node. */
#ifndef AD_TAPE_UNDONE_POWERS_H
#define AD_TAPE_UNDONE_POWERS_H

#include "tape/reader.h"

/* The order of a node that has an infinite derivative, or NaN if it is no such root. The tape keeps
 * neither an active exponent nor what a rule or a preaccumulation computes. Those give 0, which
 * undoes every odd power. */
double ad_root_order(const ad_tape *tape, uint64_t root);

/* Lists the base of each power that the root undoes in the entry, an operation behind the root. */
void ad_list_if_undone(ad_tape *tape, uint64_t root, double order, const ad_entry *entry);

/* Lists all such powers behind the root's operand, however far back.
 *
 * Roots of every partial sum would take quadratic time, so the searches of a recording have a
 * budget for reading nodes again. Past that, one that comes to a node which a root of no higher
 * order has read lists that root in place of its powers. That can give NaN where 0 is right. */
void ad_list_distant_powers(ad_tape *tape, uint64_t root, double order, uint64_t operand);

#endif
