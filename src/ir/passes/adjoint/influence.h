/* Influence conditions: code that tells at run time whether a value bears on a seeded result.
 *
 * The adjoint pass must know this where an adjoint of 0 meets an infinite slope. At x = 0, the
 * adjoint of r = sqrt(x) is 0 in both of these:
 *
 *     y = select(x > 0, r, 0)      r has no influence, and the derivative is 0
 *     y = sin(r) - r               r has an influence, so 0 times infinity cannot be taken for 0
 *
 * So beside such an adjoint goes a condition. It is narrowed at each select or factor on the way
 * back from the result (here to x > 0), and widened where two uses of a value meet. The conditions
 * form a tree in which each implies its parent. Most meetings then need no code, because one use's
 * condition is an ancestor of the other's. */
#ifndef AD_IR_PASSES_ADJOINT_INFLUENCE_H
#define AD_IR_PASSES_ADJOINT_INFLUENCE_H

#include "ir/builder.h"

/* A condition, by its number in the tree. */
typedef uint32_t ad_influence;

enum {
    AD_INFLUENCE_ALWAYS = 0 /* the root of the tree, which always holds */
};

/* A condition other than the root. */
typedef struct ad_influence_node {
    ad_influence parent;
    uint32_t depth;
    uint32_t optional; /* how many of the conditions from the root to here may be dropped */
    ad_ref holds;      /* the value that is not 0 where the condition holds */
} ad_influence_node;

/* The conditions of one adjoint pass. Their code and their failures go to the builder. */
typedef struct ad_influence_tree {
    ad_builder *builder;
    AD_VECTOR(ad_influence_node) nodes; /* condition c is item c - 1 */
} ad_influence_tree;

/* Frees the tree's nodes. */
void ad_influence_tree_free(ad_influence_tree *tree);

/* The condition that holds where `condition` does and the value `gate` is not 0. A gate is, for
 * example, a select's slope or the other factor of a product. An `optional` one, which an active
 * factor is, is dropped where keeping it would take much code. That errs on the safe side: it turns
 * some derivatives of 0 into NaN. */
ad_influence ad_influence_narrow(ad_influence_tree *tree, ad_influence condition, ad_ref gate,
                                 bool optional);

/* The condition that a value is not 0, where nothing more is known of it. */
ad_influence ad_influence_given(ad_influence_tree *tree, ad_ref holds);

/* A condition that holds wherever either of the two does. */
ad_influence ad_influence_join(ad_influence_tree *tree, ad_influence a, ad_influence b);

/* Gives a value that is not 0 exactly where the condition holds. */
ad_ref ad_influence_value(const ad_influence_tree *tree, ad_influence condition);

#endif
