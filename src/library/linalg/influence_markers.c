/* Adds the markers of influence_markers.h. In a product A B, a row of A has an influence if that
 * row of the result has a seed, and likewise a column of B. In the other operations, every element
 * of A that is read has one. */
#include "library/linalg/influence_markers.h"

#include "kernel/reverse/steep.h"
#include "view/state/copy.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>

void ad_seed_counts_drop(ad_seed_counts *counts)
{
    ad_view_drop(&counts->rows);
    ad_view_drop(&counts->columns);
}

typedef struct counting {
    ad_view seeds;
    ad_seed_counts *counts;
} counting;

static void count_seed(const ad_real *index, ad_real *any, void *user)
{
    counting *c = user;
    const ad_real i = index[0], j = index[1], seed = ad_load(&c->seeds, i, j);
    *any = ad_ne(seed, 0);
    ad_store_add(&c->counts->rows, i, *any);
    ad_store_add(&c->counts->columns, j, *any);
    /* The factor lies between 1 and 3, and has no pattern that a simple stencil would cancel. */
    const ad_real factor = ad_add(2, ad_sin(ad_add(i, ad_mul(2, j))));
    const ad_real is_marker = ad_lt(ad_fabs(seed), ad_influence_marker_of(c->seeds.spec.type).most);
    ad_store(&c->seeds, i, j, ad_select(is_marker, ad_mul(seed, factor), seed));
}

static ad_status zeros(ad_space space, int64_t count, ad_view *vector)
{
    AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE(count), .space = space}, vector));
    return ad_zero_values(vector);
}

ad_status ad_count_seeds(const ad_view *seeds, ad_seed_counts *counts)
{
    AD_TRY(zeros(seeds->spec.space, ad_rows(seeds), &counts->rows));
    AD_TRY(zeros(seeds->spec.space, ad_columns(seeds), &counts->columns));
    ad_real any;
    AD_TRY(ad_parallel_reduce(AD_BOX({0, ad_rows(seeds)}, {0, ad_columns(seeds)}), count_seed,
                              &(counting){.seeds = *seeds, .counts = counts}, AD_REDUCTIONS(AD_SUM),
                              NULL, &any));
    counts->any = ad_peek(any) != 0;
    return AD_OK;
}

/* Which elements of an operand have an influence. */
typedef struct influence {
    ad_view adjoint;   /* of the operand */
    bool below, above; /* whether those on that side of the diagonal can have one */
    ad_view counts;    /* if present, only rows or columns whose count is not 0 have one */
    int axis;          /* 0 if the counts are of rows, and 1 if of columns */
} influence;

static void add_marker(const ad_real *index, void *user)
{
    influence *which = user;
    const ad_real i = index[0], j = index[1];
    ad_real has_influence =
        ad_and(ad_or(which->below, ad_le(i, j)), ad_or(which->above, ad_ge(i, j)));
    if (which->counts.buffer)
        has_influence = ad_and(has_influence, ad_load(&which->counts, index[which->axis]));
    ad_store_add(
        &which->adjoint, i, j,
        ad_select(has_influence, ad_influence_marker_of(which->adjoint.spec.type).value, 0));
}

static ad_status add_markers(const ad_view *operand, influence which)
{
    AD_TRY(ad_adjoint_open(operand, &which.adjoint));
    return ad_parallel_for(AD_BOX({0, ad_rows(operand)}, {0, ad_columns(operand)}), add_marker,
                           &which, NULL);
}

ad_status ad_matrix_node_add_influence_markers(const ad_matrix_node *node,
                                               const ad_seed_counts *counts)
{
    if (!counts->any || !node->steep_a || (node->rule->is_product && !node->steep_b))
        return AD_OK;
    if (node->rule->is_product) {
        influence which = {.below = true, .above = true, .counts = counts->rows};
        AD_TRY(add_markers(&node->a, which));
        which.counts = counts->columns;
        which.axis = 1;
        return add_markers(&node->b, which);
    }
    /* The determinant of a triangular matrix depends on its diagonal alone. */
    const bool diagonal = !node->result.buffer && ad_is_triangular(node->structure);
    return add_markers(&node->a,
                       (influence){.below = !diagonal && node->structure != AD_UPPER_TRIANGULAR,
                                   .above = !diagonal && (node->structure == AD_GENERAL ||
                                                          node->structure == AD_UPPER_TRIANGULAR)});
}
