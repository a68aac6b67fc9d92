/* The plainest reading of the IR, for one item at a time. */
#ifndef TESTS_PROPERTY_INTERPRET_H
#define TESTS_PROPERTY_INTERPRET_H

#include "gpu/partition.h"
#include "property/trial.h"

/* What an output holds until something is stored in it. */
#define UNWRITTEN (-7777.0)

/* Runs function form, or a batch's bound code, at one of the sample's points. The
 * item's term of a sum is stored like a row. With a partition, its kernels run one after
 * another, and values pass between them through their slots alone.
 *
 * Returns NULL, or what is wrong with the code. */
const char *interpret(const sample *s, const ad_ir *ir, const ad_partition *partition, int at,
                      outcome *result);

#endif
