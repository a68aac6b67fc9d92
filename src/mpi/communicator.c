/* Making and freeing communicators, and the public calls that act on one as a whole. */
#include "mpi/communicator.h"

#include "mpi/agreement.h"

#include <string.h>

ad_mpi_communicator *ad_communicator_hold(ad_mpi_communicator *communicator)
{
    communicator->references++;
    return communicator;
}

void ad_communicator_drop(ad_mpi_communicator *communicator)
{
    if (!communicator || --communicator->references)
        return;
    ad_endpoint_drop(communicator->endpoint);
    free(communicator);
}

static ad_status check_given(const ad_mpi_communicator *communicator)
{
    if (!communicator)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the communicator is NULL; make one with ad_mpi_communicator_new");
    return communicator->endpoint->epoch == AD_EPOCH_FREED
               ? ad_endpoint_check(communicator->endpoint)
               : AD_OK;
}

ad_status ad_communication_begin(const ad_mpi_communicator *communicator, bool *recorded)
{
    AD_TRY(check_given(communicator));
    AD_TRY(ad_endpoint_check(communicator->endpoint));
    AD_TRY(ad_tape_probe_(recorded));
    if (*recorded && communicator->endpoint->epoch == AD_EPOCH_PLAIN)
        return ad_fail(AD_ERROR_STATE,
                       "the recording has not joined this communicator; call ad_mpi_join after "
                       "ad_tape_begin, and make any others with ad_mpi_communicator_part");
    return AD_OK;
}

ad_status ad_communication_end(const ad_mpi_communicator *communicator, ad_status status)
{
    return ad_tape_keep_error_(communicator ? ad_endpoint_fail(communicator->endpoint, status)
                                            : status);
}

ad_status ad_communicator_check_idle(const ad_mpi_communicator *communicator, const char *caller)
{
    AD_TRY(check_given(communicator));
    if (communicator->context)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the communicator is a part; give the whole", caller);
    if (communicator->endpoint->epoch != AD_EPOCH_PLAIN)
        return ad_fail(AD_ERROR_STATE,
                       "%s: the communicator is in use by a recording or a sweep; end that first",
                       caller);
    return AD_OK;
}

static ad_status check_ranks(MPI_Comm ranks, ad_mpi_communicator **result)
{
    if (!result)
        return ad_fail(AD_ERROR_ARGUMENT, "the place for the new communicator must not be NULL");
    *result = NULL;
    if (strcmp(ad_version(), AD_VERSION) != 0)
        return ad_fail(AD_ERROR_STATE,
                       "this is adtape-mpi %s, but adtape %s; install them together", AD_VERSION,
                       ad_version());
    int started, stopped, is_inter;
    MPI_Initialized(&started);
    MPI_Finalized(&stopped);
    if (!started || stopped)
        return ad_fail(AD_ERROR_STATE, "MPI is not running; make communicators between MPI_Init "
                                       "and MPI_Finalize");
    if (ranks == MPI_COMM_NULL)
        return ad_fail(AD_ERROR_ARGUMENT, "the ranks are MPI_COMM_NULL; leave this process out");
    AD_TRY(ad_mpi_status(NULL, MPI_Comm_test_inter(ranks, &is_inter)));
    if (is_inter)
        return ad_fail(AD_ERROR_UNSUPPORTED, "the ranks are an intercommunicator; join its two "
                                             "groups with MPI_Intercomm_merge");
    return AD_OK;
}

/* Fills in `members`. Returns false if some of the ranks do not belong to the whole. */
static bool find_members(ad_mpi_communicator *communicator, MPI_Comm ranks)
{
    MPI_Group some, all;
    MPI_Comm_group(ranks, &some);
    MPI_Comm_group(communicator->endpoint->comm, &all);
    bool found = true;
    for (int k = 0; k < communicator->size && found; k++) {
        int *member = &communicator->members[k];
        *member = k;
        if (ranks != communicator->endpoint->comm)
            MPI_Group_translate_ranks(some, 1, &k, all, member);
        found = *member != MPI_UNDEFINED;
    }
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return found;
}

/* Collective over `ranks`. One allreduce finds a context that none of them has used, and makes all
 * of them fail if one does. */
static ad_status new_communicator(ad_endpoint *endpoint, MPI_Comm ranks,
                                  ad_mpi_communicator **result)
{
    int rank, size;
    MPI_Comm_rank(ranks, &rank);
    MPI_Comm_size(ranks, &size);
    ad_mpi_communicator *made = malloc(sizeof *made + (size_t)size * sizeof *made->members);
    if (made)
        *made = (ad_mpi_communicator){
            .endpoint = ad_endpoint_hold(endpoint), .references = 1, .rank = rank, .size = size};
    struct {
        int context, out_of_memory, has_outsiders;
    } worst = {.context = endpoint->next_context,
               .out_of_memory = !made,
               .has_outsiders = made && !find_members(made, ranks)};
    ad_status status =
        ad_mpi_status(NULL, MPI_Allreduce(MPI_IN_PLACE, &worst, 3, MPI_INT, MPI_MAX, ranks));
    if (status == AD_OK && (worst.out_of_memory || !made))
        status = ad_fail_memory();
    if (status == AD_OK && worst.has_outsiders)
        status = ad_fail(AD_ERROR_ARGUMENT, "the part has ranks that the whole lacks; make the "
                                            "whole from a communicator that has them all");
    if (status != AD_OK) {
        ad_communicator_drop(made);
        return status;
    }
    made->context = worst.context;
    endpoint->next_context = worst.context + 1;
    *result = made;
    return AD_OK;
}

ad_status ad_mpi_communicator_new(MPI_Comm ranks, ad_mpi_communicator **communicator)
{
    AD_TRY(check_ranks(ranks, communicator));
    MPI_Comm own;
    AD_TRY(ad_mpi_status(NULL, MPI_Comm_dup(ranks, &own)));
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    ad_endpoint *endpoint;
    AD_TRY(ad_endpoint_new(own, &endpoint));
    const ad_status status = new_communicator(endpoint, own, communicator);
    if (status != AD_OK)
        MPI_Comm_free(&own);
    ad_endpoint_drop(endpoint);
    return status;
}

ad_status ad_mpi_communicator_part(ad_mpi_communicator *whole, MPI_Comm ranks,
                                   ad_mpi_communicator **part)
{
    AD_TRY(check_ranks(ranks, part));
    AD_TRY(check_given(whole));
    return new_communicator(whole->endpoint, ranks, part);
}

ad_status ad_mpi_communicator_free(ad_mpi_communicator *communicator)
{
    ad_status status = AD_OK;
    if (communicator && !communicator->context) {
        ad_endpoint *endpoint = communicator->endpoint;
        int stopped;
        MPI_Finalized(&stopped);
        if (stopped) {
            status = ad_fail(AD_ERROR_STATE, "MPI has stopped; free communicators before that");
        } else {
            status = ad_agree(endpoint, AD_AT_FREE, 0,
                              ad_communicator_check_idle(communicator, __func__));
            MPI_Comm_free(&endpoint->comm);
        }
        endpoint->epoch = AD_EPOCH_FREED;
    }
    ad_communicator_drop(communicator);
    return status;
}

ad_status ad_mpi_fail(ad_mpi_communicator *communicator, const char *reason)
{
    ad_status status = check_given(communicator);
    if (status == AD_OK)
        status = ad_fail(AD_ERROR_CALLBACK, "%s", reason ? reason : "ad_mpi_fail was called");
    return ad_communication_end(communicator, status);
}

ad_status ad_mpi_agree(ad_mpi_communicator *communicator)
{
    const ad_status status = ad_communicator_check_idle(communicator, __func__);
    return status == AD_OK ? ad_agree(communicator->endpoint, AD_AT_AGREE, 0, AD_OK)
                           : ad_communication_end(communicator, status);
}

/* Deals the GPUs of each machine to its ranks in turn. */
static ad_status select_gpu(ad_endpoint *endpoint)
{
    MPI_Comm machine;
    int local_rank, count;
    AD_TRY(ad_mpi_status(endpoint, MPI_Comm_split_type(endpoint->comm, MPI_COMM_TYPE_SHARED, 0,
                                                       MPI_INFO_NULL, &machine)));
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);
    AD_TRY(ad_device_count(&count));
    return ad_device_select(local_rank % AD_MAX(count, 1));
}

/* MPI_Comm_split_type cannot be interrupted, so a first agreement makes sure that all ranks will
 * call it. */
ad_status ad_mpi_select_device(ad_mpi_communicator *communicator)
{
    const ad_status status = ad_communicator_check_idle(communicator, __func__);
    if (status != AD_OK)
        return ad_communication_end(communicator, status);
    ad_endpoint *endpoint = communicator->endpoint;
    AD_TRY(ad_agree(endpoint, AD_AT_SELECT_DEVICE, 0, AD_OK));
    return ad_agree(endpoint, AD_AT_SELECT_DEVICE, 0, select_gpu(endpoint));
}
