/* Runs a function and its adjoint on one item, with the reference interpreter. */
#ifndef TESTS_IR_PASSES_ADJOINT_ITEM_H
#define TESTS_IR_PASSES_ADJOINT_ITEM_H

#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

enum {
    MOST_PORTS = 8, /* a function of two ports, differentiated twice */
    MOST_COLUMNS = 16
};

/* The item's row of each port, and what its last run did. */
typedef struct item {
    double rows[MOST_PORTS][MOST_COLUMNS];
    evaluation outcome;
} item;

static inline item run_item(const ad_ir *ir, item given)
{
    double *ports[MOST_PORTS];
    for (size_t p = 0; p < MOST_PORTS; p++)
        ports[p] = given.rows[p];
    given.outcome = evaluate_item(ir, ports);
    return given;
}

/* The ports of the adjoint of a function that begin_function has started. */
enum {
    X,
    Y,
    X_ADJOINT,
    Y_ADJOINT
};

/* Differentiates the builder's function, with seeds, and runs that on the item. */
static inline item run_adjoint(ad_builder *builder, ad_adjoint_policy policy, item given)
{
    AD_SCOPED_IR adjoint = {0};
    OK(builder->status);
    OK(ad_ir_adjoint(&builder->ir, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED}, policy,
                     &adjoint));
    return run_item(&adjoint, given);
}

#endif
