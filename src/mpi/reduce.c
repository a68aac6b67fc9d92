/* Reductions over ranks. Partial results go up a binomial tree to rank 0, which sends the result to
 * the root, so the order of a sum does not depend on the root. Each rank records one node, whose
 * pullback hands the adjoint down the same tree.
 *
 * A minimum or maximum splits its derivative evenly among the ranks that tie. So each element of a
 * partial result comes with the count of those ranks, and its tangents are the sums of theirs. Rank
 * 0 divides the tangents, and in the sweep the adjoint, by the count. For example, the maximum of
 * 5, 2 and 5 has the count 2, and gives the three ranks 1/2, 0 and 1/2 of its adjoint. */
#include "mpi/transfer.h"

#include <math.h>

/* Ranks are ints, so none has more children in a binomial tree. */
enum {
    MAX_CHILDREN = 31
};

/* What one rank keeps of a reduction for the sweep. */
typedef struct reduction_node {
    ad_endpoint *endpoint;
    ad_remote_end parent;
    size_t elements;
    size_t planes; /* the numbers in each element: its value and its tangents */
    /* For each element of a minimum or maximum, who attains it: bit 0 stands for this rank, and
     * bit k + 1 for the subtree of child k. NULL for a sum. */
    uint32_t *winners;
    double *ties;             /* for each such element, how many ranks do; on rank 0 only */
    uint32_t active_children; /* bit k is set if child k waits for an adjoint */
    int child_count;
    ad_remote_end children[MAX_CHILDREN];
} reduction_node;

static void release(void *user)
{
    reduction_node *node = user;
    ad_endpoint_drop(node->endpoint);
    free(node->winners);
    free(node->ties);
    free(node);
}

/* Writes what is due from the adjoint to the operand with this bit in `winners`. The two arrays may
 * be the same. */
static void select_contribution(const reduction_node *node, int bit, double *contribution,
                                const double *adjoint)
{
    for (size_t e = 0; e < node->elements; e++) {
        const bool wins = !node->winners || node->winners[e] >> bit & 1;
        const double weight = node->ties ? 1 / node->ties[e] : 1;
        for (size_t i = e * node->planes; i < (e + 1) * node->planes; i++)
            contribution[i] = wins ? weight * adjoint[i] : 0;
    }
}

static ad_status pull_back(void *user, ad_view *adjoint)
{
    const reduction_node *node = user;
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_adjoint_receive(node->endpoint, node->parent, &message));
    double *given = ad_view_data(message->payload);
    for (int k = node->child_count; k-- > 0;) {
        if (!(node->active_children >> k & 1))
            continue;
        AD_SCOPED_MESSAGE *contribution = NULL;
        AD_TRY(ad_message_new(node->endpoint, &message->envelope, &contribution));
        select_contribution(node, k + 1, ad_view_data(contribution->payload), given);
        AD_TRY(ad_adjoint_send(node->endpoint, node->children[k], &contribution));
    }
    select_contribution(node, 0, given, given);
    return adjoint ? ad_hook_add_(adjoint, message->payload) : AD_OK;
}

/* The result over a subtree of ranks, as the messages that carry it. */
typedef struct partial {
    ad_message *values;
    ad_message *ties; /* the count of ranks that attain each value; NULL for a sum */
} partial;

static void free_partial(partial *part)
{
    ad_message_free(&part->values);
    ad_message_free(&part->ties);
}

#define SCOPED_PARTIAL __attribute__((cleanup(free_partial))) partial

static ad_shape shape_of_ties(const reduction_node *node)
{
    return (ad_shape){AD_SHAPE((int64_t)node->elements)};
}

/* Makes the partial result of this rank alone. A NaN gets the count 0, so that it never wins. */
static ad_status start_partial(const ad_route *route, const ad_user_buffer *x,
                               ad_reduction reduction, reduction_node *node, partial *own)
{
    const ad_shape shape = ad_user_buffer_format(x).shape;
    node->planes = (size_t)shape.tangents + 1;
    node->elements = (size_t)ad_shape_size(&shape) / node->planes;
    AD_TRY(ad_route_new_message(route, &(ad_payload_format){.shape = shape, .type = AD_FLOAT64},
                                &own->values));
    AD_TRY(ad_user_buffer_pack(x, own->values));
    if (reduction == AD_SUM)
        return AD_OK;
    AD_TRY(ad_route_new_message(
        route, &(ad_payload_format){.shape = shape_of_ties(node), .type = AD_FLOAT64}, &own->ties));
    node->winners = calloc(AD_MAX(node->elements, 1), sizeof *node->winners);
    if (!node->winners)
        return ad_fail_memory();
    const double *values = ad_view_data(own->values->payload);
    double *ties = ad_view_data(own->ties->payload);
    for (size_t e = 0; e < node->elements; e++) {
        node->winners[e] = !isnan(values[e * node->planes]);
        ties[e] = node->winners[e];
    }
    return AD_OK;
}

/* `sign` is 1 for a maximum and -1 for a minimum. A child that wins replaces the value and the
 * tangents. One that ties leaves the value, and adds its tangents. */
static void merge_extremes(reduction_node *node, double sign, const partial *own,
                           const partial *child)
{
    double *a = ad_view_data(own->values->payload), *a_ties = ad_view_data(own->ties->payload);
    const double *b = ad_view_data(child->values->payload);
    const double *b_ties = ad_view_data(child->ties->payload);
    for (size_t e = 0; e < node->elements; e++, a += node->planes, b += node->planes) {
        if (b_ties[e] == 0 || sign * b[0] < sign * a[0])
            continue;
        const bool tied = a[0] == b[0];
        for (size_t p = tied; p < node->planes; p++)
            a[p] = tied ? a[p] + b[p] : b[p];
        a_ties[e] = (tied ? a_ties[e] : 0) + b_ties[e];
        node->winners[e] = (tied ? node->winners[e] : 0) | UINT32_C(2) << node->child_count;
    }
}

/* Receives the partial result of the child with this rank, and merges it into `own`. */
static ad_status merge_child(const ad_route *route, ad_reduction reduction, int rank,
                             reduction_node *node, const partial *own)
{
    SCOPED_PARTIAL child = {0};
    AD_TRY(ad_route_receive(route, rank, &child.values));
    AD_TRY(ad_message_check(child.values, &own->values->envelope.format.shape, route->recorded));
    if (reduction == AD_SUM) {
        double *sums = ad_view_data(own->values->payload);
        const double *terms = ad_view_data(child.values->payload);
        for (size_t i = 0; i < node->elements * node->planes; i++)
            sums[i] += terms[i];
    } else {
        AD_TRY(ad_route_receive(route, rank, &child.ties));
        merge_extremes(node, reduction == AD_MAXIMUM ? 1 : -1, own, &child);
    }
    const ad_envelope *envelope = &child.values->envelope;
    node->active_children |= (uint32_t)envelope->active << node->child_count;
    node->children[node->child_count++] = (ad_remote_end){child.values->peer, envelope->serial};
    return AD_OK;
}

/* On rank 0, keeps the final counts for the sweep, and divides the tangents by them. */
static ad_status split_ties(reduction_node *node, partial *all)
{
    node->ties = malloc(AD_MAX(node->elements, 1) * sizeof *node->ties);
    if (!node->ties)
        return ad_fail_memory();
    AD_TRY(ad_view_read(all->ties->payload, node->ties, node->elements * sizeof *node->ties));
    ad_message_free(&all->ties);
    double *values = ad_view_data(all->values->payload);
    for (size_t e = 0; e < node->elements; e++)
        for (size_t i = e * node->planes + 1; i < (e + 1) * node->planes; i++)
            values[i] = node->ties[e] > 0 ? values[i] * (1 / node->ties[e]) : 0;
    return AD_OK;
}

static ad_status merge_children(const ad_route *route, const ad_user_buffer *x,
                                ad_reduction reduction, reduction_node *node, partial *own)
{
    const int rank = route->communicator->rank, size = route->communicator->size;
    AD_TRY(start_partial(route, x, reduction, node, own));
    for (int bit = 1; !(rank & bit) && rank + bit < size; bit *= 2)
        AD_TRY(merge_child(route, reduction, rank + bit, node, own));
    return rank == 0 && own->ties ? split_ties(node, own) : AD_OK;
}

/* Merges the children's partial results with this rank's operand, records the node if any of them
 * is active, and sends the outcome to the parent. The parent of rank 0 is the root. */
static ad_status reduce_up_tree(const ad_route *route, const ad_user_buffer *x,
                                ad_reduction reduction, int root)
{
    const ad_mpi_communicator *communicator = route->communicator;
    const int rank = communicator->rank, parent = rank ? rank & (rank - 1) : root;
    size_t bytes = sizeof(reduction_node);
    reduction_node *node = malloc(bytes);
    if (!node)
        return ad_fail_memory();
    *node = (reduction_node){.endpoint = ad_endpoint_hold(communicator->endpoint)};
    SCOPED_PARTIAL own = {0};
    const ad_status status = merge_children(route, x, reduction, node, &own);
    if (status == AD_OK && route->recorded &&
        (node->active_children || ad_user_buffer_is_active(x))) {
        own.values->envelope.active = true;
        node->parent = (ad_remote_end){communicator->members[parent], own.values->envelope.serial};
        bytes += node->elements * ((node->winners ? sizeof *node->winners : 0) +
                                   (node->ties ? sizeof *node->ties : 0));
        AD_TRY(ad_user_buffer_add_hook(x, &(ad_adjoint_hook_){.name = "mpi_reduce",
                                                              .pullback = pull_back,
                                                              .release = release,
                                                              .user = node,
                                                              .bytes = bytes}));
    } else {
        release(node);
        AD_TRY(status);
    }
    AD_TRY(ad_route_send(route, &own.values, parent));
    return own.ties ? ad_route_send(route, &own.ties, parent) : AD_OK;
}

static ad_status reduce(ad_mpi_communicator *communicator, ad_mpi_buffer result, ad_mpi_buffer x,
                        ad_reduction reduction, int root, bool to_all)
{
    if ((unsigned)reduction > AD_MAXIMUM)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%d is not a reduction; use AD_SUM, AD_MINIMUM or AD_MAXIMUM",
                       (int)reduction);
    ad_route route;
    AD_SCOPED_USER_BUFFER from = {0};
    AD_SCOPED_USER_BUFFER to = {0};
    AD_TRY(ad_route_open(communicator,
                         (to_all ? AD_COLLECTIVE_ALLREDUCE : AD_COLLECTIVE_REDUCE) + (int)reduction,
                         root, &route));
    AD_TRY(ad_user_buffer_open(x, false, &from));
    if (from.shape.type != AD_FLOAT64 && from.shape.type != AD_FLOAT32)
        return ad_fail(AD_ERROR_SHAPE, "integers have no derivatives, and are not reduced here; "
                                       "call MPI_Reduce or MPI_Allreduce yourself");
    if (to_all || communicator->rank == root)
        AD_TRY(ad_user_buffer_open(result, true, &to));
    AD_TRY(reduce_up_tree(&route, &from, reduction, root));
    if (communicator->rank == root)
        AD_TRY(ad_transfer_receive(&route, &to, 0));
    return to_all ? ad_transfer_broadcast(&route, &to, root) : AD_OK;
}

ad_status ad_mpi_reduce(ad_mpi_communicator *communicator, ad_mpi_buffer result, ad_mpi_buffer x,
                        ad_reduction reduction, int root)
{
    const ad_status status =
        ad_communication_end(communicator, reduce(communicator, result, x, reduction, root, false));
    return communicator && communicator->rank == root ? ad_poison_on_failure(result, status)
                                                      : status;
}

ad_status ad_mpi_allreduce(ad_mpi_communicator *communicator, ad_mpi_buffer result, ad_mpi_buffer x,
                           ad_reduction reduction)
{
    const ad_status status = reduce(communicator, result, x, reduction, 0, true);
    return ad_poison_on_failure(result, ad_communication_end(communicator, status));
}
