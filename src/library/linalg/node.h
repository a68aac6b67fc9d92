/* What the nodes of dense linear algebra share: checks, the ledger, and the way in to a rule. */
#ifndef AD_LIBRARY_LINALG_NODE_H
#define AD_LIBRARY_LINALG_NODE_H

#include "library/linalg/factors.h"
#include "view/state/track.h"

typedef struct ad_matrix_node ad_matrix_node;

typedef struct ad_matrix_rule {
    const char *name; /* of the public function */
    /* Adds to the operands' adjoints, of which there is at least one. `seeds` holds the
     * result's, or is NULL if the result is a scalar with the adjoint `seed`. */
    ad_status (*pull_back)(const ad_matrix_node *node, const ad_view *seeds, double seed);
    bool overwrites_seeds; /* so it gets them in a temporary */
    bool is_product;       /* it is linear in each operand */
} ad_matrix_rule;

struct ad_matrix_node {
    const ad_matrix_rule *rule;
    ad_view result, a, b;  /* held, as matrices; all zeros if there is none */
    bool adds;             /* to the result, which so keeps its adjoint */
    bool steep_a, steep_b; /* see kernel/reverse/steep.h */
    ad_structure structure;
    ad_saved_values *saved[2];
    ad_view pivots, row_scales; /* of the factors in kept[0] */
};

void ad_matrix_node_drop(ad_matrix_node *node);
#define AD_SCOPED_MATRIX_NODE __attribute__((cleanup(ad_matrix_node_drop))) ad_matrix_node

/* Whether a sweep can reach the operand through this node. */
static inline bool ad_needs_adjoint(const ad_view *operand)
{
    return operand->spec.adjoint && ad_recording_is_open();
}

/* Whether the view can hold a result. */
ad_status ad_check_floating_destination(const char *caller, const ad_view *result);

/* `a` must be a matrix. The other two are NULL, or of one rank, 1 or 2. Checks all but
 * the extents, and enters the views in the ledger. */
ad_status ad_matrix_node_open(ad_matrix_node *node, const ad_view *result, const ad_view *a,
                              const ad_view *b);

/* Checks that `a` is square and factorises it, and keeps the factors in kept[0] if the
 * rule may need them. */
ad_status ad_matrix_node_factorise(ad_matrix_node *node, ad_factors *factors,
                                   ad_log_determinant *determinant);

/* Borrows what that kept. */
ad_status ad_matrix_node_factors(const ad_matrix_node *node, ad_factors *factors);

/* Follows the work. If the node is needed, it moves to the tape. */
ad_status ad_matrix_node_record(ad_matrix_node *node);

#endif
