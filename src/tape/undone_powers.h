/* Odd powers that a root undoes at 0, as in cbrt(x * x * x).
 *
 * The power's derivative of 0 would stop the root's infinite one, and give x the derivative 0. So
 * the root gets an *indirect* entry for x in the list of singular.h, which makes that NaN. `order`
 * is the root's exponent, and `root` is the tape's last node. */
#ifndef AD_TAPE_UNDONE_POWERS_H
#define AD_TAPE_UNDONE_POWERS_H

#include "tape/reader.h"

/* The node's order, or NaN if it is no such root. The tape does not keep an active exponent, so
 * that gives 0, which undoes every odd power. */
double ad_root_order(const ad_tape *tape, uint64_t root);

/* Lists the base of the entry, an operation behind the root, if it is a power that the root undoes.
 */
void ad_list_if_undone(ad_tape *tape, uint64_t root, double order, const ad_entry *entry);

/* Lists all such powers behind the root's operand, however far back. It does nothing for a root
 * that can undo no whole power, as sqrt cannot.
 *
 * The searches of a recording take linear time in all. One that comes to a node which an earlier
 * one has read stops there, and lists that earlier root in place of its powers. */
void ad_list_distant_powers(ad_tape *tape, uint64_t root, double order, uint64_t operand);

#endif
