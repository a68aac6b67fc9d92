/* Joins a recording to a communicator. The tape then reports its events here, and the ranks agree
 * (agreement.h) at the end of the recording and at both ends of every sweep. */
#include "mpi/agreement.h"
#include "mpi/communicator.h"

/* `key` is the number of the epoch (endpoint.h) in which the tape was recorded, so it tells the
 * recording that is open on the communicator from earlier ones. */
static ad_status on_tape_event(void *user, uint64_t key, ad_event_ event, ad_status status)
{
    ad_endpoint *endpoint = user;
    const bool open = endpoint->epoch == AD_EPOCH_RECORDING && endpoint->agreements == key;
    switch (event) {
    case AD_RECORDING_ENDS_:
        if (open)
            return ad_agree(endpoint, AD_AT_TAPE_END, key, status);
        return status == AD_OK ? ad_endpoint_check(endpoint) : status;
    case AD_SWEEP_BEGINS_:
        if (endpoint->epoch == AD_EPOCH_FREED)
            return ad_endpoint_check(endpoint);
        if (endpoint->epoch != AD_EPOCH_PLAIN)
            return ad_fail(AD_ERROR_STATE, "the tape's communicator is in use by a recording or "
                                           "a sweep; end that first");
        AD_TRY(ad_agree(endpoint, AD_AT_SWEEP_BEGIN, key, status));
        endpoint->epoch = AD_EPOCH_SWEEP;
        return AD_OK;
    case AD_SWEEP_ENDS_:
        return endpoint->epoch == AD_EPOCH_SWEEP ? ad_agree(endpoint, AD_AT_SWEEP_END, key, status)
                                                 : ad_endpoint_check(endpoint);
    case AD_TAPE_FORGETS_:
        if (open)
            ad_agree(endpoint, AD_AT_TAPE_END, key,
                     ad_fail(AD_ERROR_STATE, "the tape was freed or begun again while it was "
                                             "recording; call ad_tape_end first"));
        ad_endpoint_drop(endpoint);
        break;
    }
    return status;
}

ad_status ad_mpi_join(ad_mpi_communicator *communicator)
{
    ad_status status = ad_communicator_check_idle(communicator, __func__);
    if (status != AD_OK)
        return ad_communication_end(communicator, status);
    ad_endpoint *endpoint = communicator->endpoint;
    status = ad_tape_set_extension_(
        &(ad_extension_){.notify = on_tape_event, .user = endpoint, .key = endpoint->agreements});
    /* Without the extension, ad_tape_end will not agree on this rank. The other ranks will, so this
     * one meets them now. */
    if (status != AD_OK)
        return ad_tape_keep_error_(
            ad_agree(endpoint, AD_AT_TAPE_END, endpoint->agreements, status));
    ad_endpoint_hold(endpoint); /* for the tape, until it forgets the recording */
    endpoint->epoch = AD_EPOCH_RECORDING;
    return ad_communication_end(communicator, ad_communication_begin(communicator, &(bool){false}));
}
