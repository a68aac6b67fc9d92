#include "ir/passes/influence.h"

enum {
    /* Products of more active factors than this are rare, but for long recurrences. */
    MOST_OPTIONAL = 8,
    /* The search for a common ancestor ends here, so that deep trees take linear time. */
    MOST_STEPS = 64
};

void ad_influence_tree_free(ad_influence_tree *reaches)
{
    free(reaches->nodes.items);
}

static ad_influence_node node_of(const ad_influence_tree *reaches, ad_influence reach)
{
    return reach ? reaches->nodes.items[reach - 1] : (ad_influence_node){0};
}

ad_ref ad_influence_value(const ad_influence_tree *reaches, ad_influence reach)
{
    return reach ? node_of(reaches, reach).holds : ad_emit_constant(reaches->builder, 1);
}

static ad_influence add_child(ad_influence_tree *reaches, ad_influence parent, ad_ref holds,
                              bool optional)
{
    if (holds == ad_influence_value(reaches, parent))
        return parent;
    const ad_influence_node above = node_of(reaches, parent);
    const ad_influence_node child = {.parent = parent,
                                     .depth = above.depth + 1,
                                     .optional = above.optional + optional,
                                     .holds = holds};
    if (ad_vector_push(&reaches->nodes, child))
        return (ad_influence)reaches->nodes.count;
    ad_builder_fail(reaches->builder, ad_fail_memory());
    return 0;
}

ad_influence ad_influence_narrow(ad_influence_tree *reaches, ad_influence reach, ad_ref gate,
                                 bool optional)
{
    if (optional && node_of(reaches, reach).optional == MOST_OPTIONAL)
        return reach;
    const ad_ref both =
        ad_emit_op(reaches->builder, AD_OP_AND, ad_influence_value(reaches, reach), gate, 0);
    return add_child(reaches, reach, both, optional);
}

static ad_influence common_ancestor(const ad_influence_tree *reaches, ad_influence a,
                                    ad_influence b)
{
    for (int step = 0; a != b && step < MOST_STEPS; step++) {
        ad_influence *deeper = node_of(reaches, a).depth > node_of(reaches, b).depth ? &a : &b;
        *deeper = node_of(reaches, *deeper).parent;
    }
    return a == b ? a : 0;
}

/* Whether only optional gates lie between the two. */
static bool may_widen(const ad_influence_tree *reaches, ad_influence reach, ad_influence ancestor)
{
    const ad_influence_node low = node_of(reaches, reach), high = node_of(reaches, ancestor);
    return low.depth - high.depth == low.optional - high.optional;
}

ad_influence ad_influence_join(ad_influence_tree *reaches, ad_influence a, ad_influence b)
{
    const ad_ref left = ad_influence_value(reaches, a), right = ad_influence_value(reaches, b);
    if (left == right)
        return a;
    const ad_influence ancestor = common_ancestor(reaches, a, b);
    if (may_widen(reaches, a, ancestor) || may_widen(reaches, b, ancestor))
        return ancestor;
    return add_child(reaches, ancestor, ad_emit_op(reaches->builder, AD_OP_OR, left, right, 0),
                     false);
}
