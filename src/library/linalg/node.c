/* The bookkeeping around a rule of dense linear algebra, when it is recorded and in the sweep. See
 * node.h. */
#include "library/linalg/node.h"

#include "kernel/reverse/steep.h"
#include "library/array/operands.h"
#include "library/linalg/influence_markers.h"

#include <limits.h>
#include <math.h>

void ad_matrix_node_drop(ad_matrix_node *node)
{
    ad_view_drop(&node->result);
    ad_view_drop(&node->a);
    ad_view_drop(&node->b);
    ad_view_drop(&node->pivots);
    ad_view_drop(&node->row_scales);
    for (size_t k = 0; k < AD_LENGTH(node->saved); k++)
        ad_saved_values_free(node->saved[k]);
}

ad_status ad_check_floating_destination(const char *caller, const ad_view *result)
{
    if (result->spec.type != AD_FLOAT64 && result->spec.type != AD_FLOAT32)
        return ad_fail(AD_ERROR_SHAPE, "%s: the destination is %s; give it a floating type", caller,
                       ad_view_to_text(result).text);
    return ad_check_destination(caller, result);
}

static ad_status track_operand(const ad_matrix_node *node, const ad_view *view, int rank,
                               ad_view *held)
{
    const char *caller = node->rule->name;
    const ad_view_spec *spec = &view->spec;
    if (spec->rank != rank)
        return ad_fail(AD_ERROR_SHAPE, "%s: a view is %s, where a %s is needed", caller,
                       ad_view_to_text(view).text, rank == 1 ? "vector" : "matrix");
    if (node->a.buffer)
        AD_TRY(ad_check_same_space(caller, &node->a, view));
    if (spec->extents[0] > INT_MAX || spec->extents[rank - 1] > INT_MAX)
        return ad_fail(AD_ERROR_LIMIT,
                       "%s: a view is %s, but BLAS counts to 2^31 - 1; work on it in blocks",
                       caller, ad_view_to_text(view).text);
    AD_TRY(ad_track_use(view));
    const ad_view matrix = ad_matrix_of(view, false);
    *held = ad_view_hold(&matrix);
    return AD_OK;
}

ad_status ad_matrix_node_open(ad_matrix_node *node, const ad_view *result, const ad_view *a,
                              const ad_view *b)
{
    const int rank = b && b->spec.rank < 2 ? 1 : 2;
    AD_TRY(track_operand(node, a, 2, &node->a));
    if (b)
        AD_TRY(track_operand(node, b, rank, &node->b));
    node->steep_a = ad_view_is_steep(&node->a);
    node->steep_b = ad_view_is_steep(&node->b);
    AD_TRY(ad_track_access(a, AD_READS, 0));
    if (b)
        AD_TRY(ad_track_access(b, AD_READS, 0));
    if (!result)
        return AD_OK;
    AD_TRY(track_operand(node, result, rank, &node->result));
    AD_TRY(ad_check_floating_destination(node->rule->name, result));
    AD_TRY(ad_track_access(result, node->adds ? AD_UPDATES : AD_OVERWRITES, 0));
    const bool active = node->a.spec.adjoint || node->b.spec.adjoint;
    return active ? ad_track_check_active_store(result, node->rule->name) : AD_OK;
}

ad_status ad_matrix_node_factorise(ad_matrix_node *node, ad_factors *factors,
                                   ad_log_determinant *determinant)
{
    const char *caller = node->rule->name;
    if ((unsigned)node->structure > AD_POSITIVE_DEFINITE)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: %d is not a structure; use one of ad_structure",
                       caller, (int)node->structure);
    if (ad_rows(&node->a) != ad_columns(&node->a))
        return ad_fail(AD_ERROR_SHAPE, "%s: the matrix is %s; it must be square", caller,
                       ad_view_to_text(&node->a).text);
    const bool needed = ad_needs_adjoint(&node->a) || ad_needs_adjoint(&node->b);
    AD_PAUSE_RECORDING;
    AD_TRY(ad_factorise(caller, &node->a, node->structure, factors, determinant));
    if (!needed)
        return AD_OK;
    node->pivots = ad_view_hold(&factors->pivots);
    node->row_scales = ad_view_hold(&factors->row_scales);
    return ad_saved_values_new(&factors->matrix, false, &node->saved[0]);
}

ad_status ad_matrix_node_factors(const ad_matrix_node *node, ad_factors *factors)
{
    *factors = (ad_factors){
        .structure = node->structure, .pivots = node->pivots, .row_scales = node->row_scales};
    return ad_saved_values_get(node->saved[0], &factors->matrix);
}

/* Runs the rule, and adds influence markers if an operand is steep (influence_markers.h). */
static ad_status apply_rule(const ad_matrix_node *node, const ad_view *seeds, double seed)
{
    if (!node->steep_a && !node->steep_b)
        return node->rule->pull_back(node, seeds, seed);
    __attribute__((cleanup(ad_seed_counts_drop))) ad_seed_counts counts = {.any = true};
    if (seeds)
        AD_TRY(ad_count_seeds(seeds, &counts));
    AD_TRY(node->rule->pull_back(node, seeds, seed));
    return ad_matrix_node_add_influence_markers(node, &counts);
}

static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const ad_matrix_node *node = call->data;
    const ad_view *result = &node->result;
    (void)tape;
    if (!result->buffer) {
        const double seed = adjoints[call->node + 1];
        /* A seed of -0 stands for a 0 that has an influence, which matters to a steep operand. */
        return seed == 0 && !(node->steep_a && signbit(seed)) ? AD_OK
                                                              : apply_rule(node, NULL, seed);
    }
    if (ad_adjoint_is_zero(result) || ad_view_size(result) == 0)
        return AD_OK;
    /* If neither operand has an adjoint, the node only overwrote the result with constants. */
    if (!node->a.spec.adjoint && !node->b.spec.adjoint)
        return ad_adjoint_clear(result);
    ad_view seeds;
    AD_TRY(ad_adjoint_open(result, &seeds));
    /* The rule may read the seeds in place, unless it changes them or adds to the same buffer. */
    if (!node->rule->overwrites_seeds && result->buffer != node->a.buffer &&
        result->buffer != node->b.buffer) {
        AD_TRY(apply_rule(node, &seeds, 0));
        return node->adds ? AD_OK : ad_adjoint_clear(result);
    }
    AD_SCOPED_VIEW copy = {0};
    AD_TRY(ad_matrix_copy(&seeds, &copy));
    if (!node->adds)
        AD_TRY(ad_adjoint_clear(result));
    return apply_rule(node, &copy, 0);
}

static void release(void *node)
{
    ad_matrix_node_drop(node);
    free(node);
}

ad_status ad_matrix_node_record(ad_matrix_node *node)
{
    const ad_view *result = &node->result;
    if (result->buffer)
        ad_track_wrote(result);
    /* Overwriting a view with constants needs a node too, which clears the adjoint behind it. That
     * holds also for a passive view of an active buffer. */
    const bool ends_derivatives = result->buffer && result->buffer->adjoint && !node->adds;
    if (!ad_recording_is_open() ||
        !(node->a.spec.adjoint || node->b.spec.adjoint || ends_derivatives))
        return AD_OK;
    ad_matrix_node *moved = malloc(sizeof *moved);
    if (!moved)
        return ad_fail_memory();
    *moved = *node;
    *node = (ad_matrix_node){0};
    /* The node is named for the public function, without its "ad_". */
    const ad_call call = {.name = moved->rule->name + sizeof "ad",
                          .pullback = pull_back,
                          .release = release,
                          .data = moved};
    AD_TRY(ad_record_call(call, sizeof *moved, NULL, 0));
    ad_view_set_steep(&moved->result, moved->steep_a || moved->steep_b, false);
    return AD_OK;
}
