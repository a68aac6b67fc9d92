/* What ad_matmul, ad_solve, ad_cholesky and ad_logdet share. Each is one node on the tape, and
 * supplies only its computation and its adjoint rule. It goes through these steps:
 *
 * 1. ad_matrix_node_open checks the views, and reports them to the recording.
 * 2. The operation computes its result, and saves the values that its rule will need.
 * 3. ad_matrix_node_record puts the node on the tape, if a sweep could need it. */
#ifndef AD_LIBRARY_LINALG_NODE_H
#define AD_LIBRARY_LINALG_NODE_H

#include "library/linalg/factors.h"
#include "view/state/track.h"

typedef struct ad_matrix_node ad_matrix_node;

/* The adjoint rule of one operation. */
typedef struct ad_matrix_rule {
    const char *name; /* of the public function */
    /* Adds to the adjoints of the operands, of which at least one has one. `seeds` is the result's
     * adjoint. If the result is a scalar, `seeds` is NULL and `seed` is its adjoint. */
    ad_status (*pull_back)(const ad_matrix_node *node, const ad_view *seeds, double seed);
    bool overwrites_seeds; /* pull_back writes to `seeds`, so it gets a copy of them */
    bool is_product;       /* the operation is linear in each operand */
} ad_matrix_rule;

/* One call of an operation, with what its rule needs. */
struct ad_matrix_node {
    const ad_matrix_rule *rule;
    /* The result and the operands, as matrices whose buffers the node keeps alive. One that the
     * operation lacks is all-zero bytes. */
    ad_view result, a, b;
    bool adds; /* the operation adds to `result`, whose adjoint is thus not cleared */
    /* The operand is *steep*: it was computed from a function, such as sqrt at 0, at a point where
     * the derivative is infinite. See influence_markers.h. */
    bool steep_a, steep_b;
    ad_structure structure;     /* of `a` */
    ad_saved_values *saved[2];  /* values for pull_back, whose comment names them */
    ad_view pivots, row_scales; /* as in ad_factors, if saved[0] holds factors */
};

/* Releases all that the node holds. */
void ad_matrix_node_drop(ad_matrix_node *node);
#define AD_SCOPED_MATRIX_NODE __attribute__((cleanup(ad_matrix_node_drop))) ad_matrix_node

/* Whether a sweep will need the operand's adjoint from an operation that is called now. */
static inline bool ad_needs_adjoint(const ad_view *operand)
{
    return operand->spec.adjoint && ad_recording_is_open();
}

/* Fails unless the view has a floating type and can be written. */
ad_status ad_check_floating_destination(const char *caller, const ad_view *result);

/* Checks the views, except for their extents, reports them to the recording, and holds them in the
 * node. `a` must be a matrix. `result` and `b` may be NULL, and are otherwise both vectors or both
 * matrices. */
ad_status ad_matrix_node_open(ad_matrix_node *node, const ad_view *result, const ad_view *a,
                              const ad_view *b);

/* Checks that `a` is square, and factorises it as ad_factorise does. If the rule may need the
 * factors, they are also saved in saved[0]. */
ad_status ad_matrix_node_factorise(ad_matrix_node *node, ad_factors *factors,
                                   ad_log_determinant *determinant);

/* In a rule, gives the factors that ad_matrix_node_factorise saved. They must not be dropped. */
ad_status ad_matrix_node_factors(const ad_matrix_node *node, ad_factors *factors);

/* Tells the recording that the result has been written. If a sweep could need the node, it moves to
 * the tape and *node is left empty. */
ad_status ad_matrix_node_record(ad_matrix_node *node);

#endif
