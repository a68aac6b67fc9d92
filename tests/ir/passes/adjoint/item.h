/* Runs a function and its adjoint on one item, with the reference interpreter. */
#ifndef TESTS_IR_PASSES_ADJOINT_ITEM_H
#define TESTS_IR_PASSES_ADJOINT_ITEM_H

/* This comes first, since it defines a function SAME and the checks a macro of that name. */
#include "ir/symbolic.h"

#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

#include <adtape/control.h>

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

/* The kinds of loop, whose adjoints store their turns in different ways. */
typedef enum loop_kind {
    CONSTANT_COUNT,
    COMPUTED_COUNT,
    UNKNOWN_COUNT,
    LOOP_KINDS
} loop_kind;

/* A loop that is being written. Unless its count is constant, that is the value of `computed`. */
typedef struct test_loop {
    loop_kind kind;
    uint32_t constant;
    ad_ref computed;
    ad_ref counter;
} test_loop;

static inline void begin_test_loop(ad_builder *b, test_loop *loop, ad_ref *state, size_t count)
{
    const uint32_t limit = loop->kind == CONSTANT_COUNT ? loop->constant : AD_DEFAULT_MAX_TURNS;
    const ad_ref upper =
        loop->kind == COMPUTED_COUNT
            ? ad_emit_checked_integer(b, loop->computed, 0, limit, AD_ITEM_BAD_COUNT)
            : ad_emit_integer_constant(b, limit);
    loop->counter = ad_begin_loop(b, (ad_loop_bounds){.upper = upper, .most_turns = limit},
                                  (ad_carried){.values = state, .count = count});
}

static inline void end_test_loop(ad_builder *b, const test_loop *loop, ad_ref *state)
{
    const ad_ref taken =
        ad_emit_binary(b, AD_OP_ADD, ad_emit_to_real(b, loop->counter), ad_emit_constant(b, 1));
    const ad_ref stop = ad_emit_binary(b, AD_OP_LE, loop->computed, taken);
    ad_end_region(b, loop->counter, loop->kind == UNKNOWN_COUNT ? stop : AD_REF_UNUSED, state);
}

#endif
