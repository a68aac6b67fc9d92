/* The oracle for scripts. It shares no code with the library: it runs every turn in C, on numbers
 * that carry their first and second derivatives forward. */
#ifndef TESTS_PROPERTY_CONTROL_ORACLE_H
#define TESTS_PROPERTY_CONTROL_ORACLE_H

#include "property/control/script.h"

#include <adtape.h>

/* A value with its derivatives. */
typedef struct jet {
    double value, gradient[INPUTS];
    double tangent, product[INPUTS]; /* of those two, along the script's direction */
    /* What rounding errors are amplified by: the sums of the absolute terms of the chain rule, of
     * the first and of the second order, for a unit change in every value on the way. */
    double first_order, second_order;
} jet;

/* What one item gives. */
typedef struct verdict {
    jet result; /* unless it fails */
    ad_item_status status;
    bool is_near_tie; /* a rounding error could have changed a decision */
    int deepest;      /* nesting that it reached */
    int64_t most_turns;
} verdict;

verdict oracle_run(const script *s, int item, const double draws[DRAWS]);

#endif
