/* The tree of influence conditions, which influence.h explains. */
#include "ir/passes/adjoint/influence.h"

enum {
    /* Each active factor of a product is an optional gate. More than this many in a row are rare
     * outside long recurrences, where each would cost an instruction. */
    MOST_OPTIONAL = 8,
    /* The search for a common ancestor ends here, so that deep trees take linear time. */
    MOST_STEPS = 64
};

void ad_influence_tree_free(ad_influence_tree *tree)
{
    free(tree->nodes.items);
}

static ad_influence_node node_of(const ad_influence_tree *tree, ad_influence condition)
{
    if (condition == AD_INFLUENCE_ALWAYS)
        return (ad_influence_node){0};
    return tree->nodes.items[condition - 1];
}

ad_ref ad_influence_value(const ad_influence_tree *tree, ad_influence condition)
{
    if (condition == AD_INFLUENCE_ALWAYS)
        return ad_emit_constant(tree->builder, 1);
    return node_of(tree, condition).holds;
}

/* The condition with the value `holds`, which must imply the parent. If folding has made it the
 * parent's value, it is the parent. */
static ad_influence add_child(ad_influence_tree *tree, ad_influence parent, ad_ref holds,
                              bool optional)
{
    if (holds == ad_influence_value(tree, parent))
        return parent;
    const ad_influence_node above = node_of(tree, parent);
    const ad_influence_node child = {.parent = parent,
                                     .depth = above.depth + 1,
                                     .optional = above.optional + optional,
                                     .holds = holds};
    if (ad_vector_push(&tree->nodes, child))
        return (ad_influence)tree->nodes.count;
    ad_builder_fail(tree->builder, ad_fail_memory());
    return AD_INFLUENCE_ALWAYS;
}

ad_influence ad_influence_narrow(ad_influence_tree *tree, ad_influence condition, ad_ref gate,
                                 bool optional)
{
    if (optional && node_of(tree, condition).optional == MOST_OPTIONAL)
        return condition;
    const ad_ref both =
        ad_emit_binary(tree->builder, AD_OP_AND, ad_influence_value(tree, condition), gate);
    return add_child(tree, condition, both, optional);
}

ad_influence ad_influence_given(ad_influence_tree *tree, ad_ref holds)
{
    return add_child(tree, AD_INFLUENCE_ALWAYS, holds, false);
}

/* The nearest condition that both imply, or the root if that is not found soon. */
static ad_influence common_ancestor(const ad_influence_tree *tree, ad_influence a, ad_influence b)
{
    for (int step = 0; a != b && step < MOST_STEPS; step++) {
        ad_influence *deeper = node_of(tree, a).depth > node_of(tree, b).depth ? &a : &b;
        *deeper = node_of(tree, *deeper).parent;
    }
    return a == b ? a : AD_INFLUENCE_ALWAYS;
}

/* Whether the ancestor can stand for the condition, because only optional gates lie between
 * them. */
static bool may_widen(const ad_influence_tree *tree, ad_influence condition, ad_influence ancestor)
{
    const ad_influence_node low = node_of(tree, condition), high = node_of(tree, ancestor);
    return low.depth - high.depth == low.optional - high.optional;
}

ad_influence ad_influence_join(ad_influence_tree *tree, ad_influence a, ad_influence b)
{
    const ad_ref left = ad_influence_value(tree, a), right = ad_influence_value(tree, b);
    if (left == right)
        return a;
    const ad_influence ancestor = common_ancestor(tree, a, b);
    if (may_widen(tree, a, ancestor) || may_widen(tree, b, ancestor))
        return ancestor;
    return add_child(tree, ancestor, ad_emit_binary(tree->builder, AD_OP_OR, left, right), false);
}
