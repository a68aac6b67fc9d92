/* The lifetime of an endpoint (endpoint.h), and how a rank reports a failure to the others. */
#include "mpi/endpoint.h"

#include "mpi/matching.h"

#include <mpi-ext.h>
#include <stdarg.h>
#include <stdio.h>

void ad_mpi_error_set(const char *format, ...)
{
    char text[AD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ad_error_set_(text);
}

ad_status ad_mpi_status(ad_endpoint *endpoint, int code)
{
    if (code == MPI_SUCCESS)
        return AD_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    if (endpoint)
        endpoint->broken = true;
    return ad_fail(AD_ERROR_IO, "MPI failed (%.200s), and may not work again; end the job", text);
}

static bool takes_device_pointers(void)
{
#ifdef OMPI_HAVE_MPI_EXT_CUDA
    return MPIX_Query_cuda_support();
#else
    return false;
#endif
}

static ad_endpoint *allocate(MPI_Comm comm)
{
    ad_endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return NULL;
    *endpoint = (ad_endpoint){
        .comm = comm, .references = 1, .takes_device_pointers = takes_device_pointers()};
    MPI_Comm_rank(comm, &endpoint->rank);
    MPI_Comm_size(comm, &endpoint->size);
    TAILQ_INIT(&endpoint->unexpected);
    TAILQ_INIT(&endpoint->in_flight);
    TAILQ_INIT(&endpoint->pending);
    endpoint->notice_requests = calloc((size_t)endpoint->size, sizeof(MPI_Request));
    endpoint->finished = calloc((size_t)endpoint->size, sizeof *endpoint->finished);
    endpoint->sent = calloc((size_t)endpoint->size, sizeof *endpoint->sent);
    endpoint->discard_buffer = malloc(AD_FRAGMENT_BYTES);
    if (endpoint->notice_requests && endpoint->finished && endpoint->sent &&
        endpoint->discard_buffer)
        return endpoint;
    ad_endpoint_drop(endpoint);
    return NULL;
}

ad_status ad_endpoint_new(MPI_Comm comm, ad_endpoint **endpoint)
{
    *endpoint = allocate(comm);
    int out_of_memory = !*endpoint;
    const ad_status status =
        ad_mpi_status(NULL, MPI_Allreduce(MPI_IN_PLACE, &out_of_memory, 1, MPI_INT, MPI_MAX, comm));
    if (status == AD_OK && !out_of_memory && *endpoint)
        return AD_OK;
    ad_endpoint_drop(*endpoint);
    *endpoint = NULL;
    MPI_Comm_free(&comm);
    return status == AD_OK ? ad_fail_memory() : status;
}

ad_endpoint *ad_endpoint_hold(ad_endpoint *endpoint)
{
    endpoint->references++;
    return endpoint;
}

void ad_endpoint_drop(ad_endpoint *endpoint)
{
    if (!endpoint || --endpoint->references)
        return;
    free(endpoint->notice_requests);
    free(endpoint->finished);
    free(endpoint->sent);
    free(endpoint->discard_buffer);
    free(endpoint);
}

/* The timeout grows with the ranks, so that the cost of a notice to each of them stays small beside
 * the time already waited. */
double ad_endpoint_timeout(const ad_endpoint *endpoint)
{
    return 0.1 + 0.001 * endpoint->size;
}

ad_status ad_endpoint_check(const ad_endpoint *endpoint)
{
    if (endpoint->epoch == AD_EPOCH_FREED)
        return ad_fail(AD_ERROR_STATE, "the communicator has been freed; free it after its parts "
                                       "and after the last sweep");
    const ad_notice *failure = &endpoint->failure;
    return failure->status == AD_OK ? AD_OK : ad_fail(failure->status, "%s", failure->message);
}

void ad_endpoint_send_notices(ad_endpoint *endpoint)
{
    if (endpoint->notice_sent)
        return;
    endpoint->notice_sent = true;
    endpoint->notice = endpoint->failure;
    for (int peer = 0; peer < endpoint->size; peer++) {
        endpoint->notice_requests[peer] = MPI_REQUEST_NULL;
        if (peer == endpoint->rank)
            continue;
        endpoint->sent[peer]++;
        endpoint->broken |=
            MPI_Isend(&endpoint->notice, sizeof endpoint->notice, MPI_BYTE, peer, AD_TAG_ENVELOPE,
                      endpoint->comm, &endpoint->notice_requests[peer]);
    }
}

ad_status ad_endpoint_fail(ad_endpoint *endpoint, ad_status status)
{
    if (status == AD_OK)
        return AD_OK;
    if (endpoint->failure.status == AD_OK && endpoint->epoch != AD_EPOCH_FREED) {
        endpoint->failure.status = status;
        endpoint->failed_first = true;
        (void)snprintf(endpoint->failure.message, AD_MESSAGE_SIZE, "rank %d: %s", endpoint->rank,
                       ad_last_error());
        ad_endpoint_send_notices(endpoint);
    }
    return ad_endpoint_check(endpoint);
}
