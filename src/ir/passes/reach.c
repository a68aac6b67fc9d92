#include "ir/passes/reach.h"

enum {
    /* Products of more active factors than this are rare, but for long recurrences. */
    MOST_OPTIONAL = 8,
    /* The search for a common ancestor ends here, so that deep trees take linear time. */
    MOST_STEPS = 64
};

void ad_reaches_free(ad_reaches *reaches)
{
    free(reaches->nodes.items);
}

static ad_reach_node node_of(const ad_reaches *reaches, ad_reach reach)
{
    return reach ? reaches->nodes.items[reach - 1] : (ad_reach_node){0};
}

ad_ref ad_reach_value(const ad_reaches *reaches, ad_reach reach)
{
    return reach ? node_of(reaches, reach).holds : ad_emit_constant(reaches->builder, 1);
}

static ad_reach add_child(ad_reaches *reaches, ad_reach parent, ad_ref holds, bool optional)
{
    if (holds == ad_reach_value(reaches, parent))
        return parent;
    const ad_reach_node above = node_of(reaches, parent);
    const ad_reach_node child = {.parent = parent,
                                 .depth = above.depth + 1,
                                 .optional = above.optional + optional,
                                 .holds = holds};
    if (ad_vector_push(&reaches->nodes, child))
        return (ad_reach)reaches->nodes.count;
    ad_builder_fail(reaches->builder, ad_fail_memory());
    return 0;
}

ad_reach ad_reach_narrow(ad_reaches *reaches, ad_reach reach, ad_ref gate, bool optional)
{
    if (optional && node_of(reaches, reach).optional == MOST_OPTIONAL)
        return reach;
    const ad_ref both =
        ad_emit_op(reaches->builder, AD_OP_AND, ad_reach_value(reaches, reach), gate, 0);
    return add_child(reaches, reach, both, optional);
}

static ad_reach common_ancestor(const ad_reaches *reaches, ad_reach a, ad_reach b)
{
    for (int step = 0; a != b && step < MOST_STEPS; step++) {
        ad_reach *deeper = node_of(reaches, a).depth > node_of(reaches, b).depth ? &a : &b;
        *deeper = node_of(reaches, *deeper).parent;
    }
    return a == b ? a : 0;
}

/* Whether only optional gates lie between the two. */
static bool may_widen(const ad_reaches *reaches, ad_reach reach, ad_reach ancestor)
{
    const ad_reach_node low = node_of(reaches, reach), high = node_of(reaches, ancestor);
    return low.depth - high.depth == low.optional - high.optional;
}

ad_reach ad_reach_join(ad_reaches *reaches, ad_reach a, ad_reach b)
{
    const ad_ref left = ad_reach_value(reaches, a), right = ad_reach_value(reaches, b);
    if (left == right)
        return a;
    const ad_reach ancestor = common_ancestor(reaches, a, b);
    if (may_widen(reaches, a, ancestor) || may_widen(reaches, b, ancestor))
        return ancestor;
    return add_child(reaches, ancestor, ad_emit_op(reaches->builder, AD_OP_OR, left, right, 0),
                     false);
}
