/* Communicators, and how a tape that has joined one comes to its agreements. */
#include "mpi/endpoint.h"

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
    ad_team_drop(communicator->team);
    free(communicator);
}

static ad_status check_given(const ad_mpi_communicator *communicator)
{
    if (!communicator)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the communicator is NULL; make one with ad_mpi_communicator_new");
    return communicator->team->period == AD_PERIOD_FREED ? ad_team_check(communicator->team)
                                                         : AD_OK;
}

ad_status ad_call_enter(const ad_mpi_communicator *communicator, bool *recorded)
{
    AD_TRY(check_given(communicator));
    AD_TRY(ad_team_check(communicator->team));
    AD_TRY(ad_tape_probe_(recorded));
    if (*recorded && communicator->team->period == AD_PERIOD_PLAIN)
        return ad_fail(AD_ERROR_STATE,
                       "the recording has not joined this communicator; call ad_mpi_join after "
                       "ad_tape_begin, and make any others with ad_mpi_communicator_part");
    return AD_OK;
}

ad_status ad_call_leave(const ad_mpi_communicator *communicator, ad_status status)
{
    return ad_tape_keep_error_(communicator ? ad_team_fail(communicator->team, status) : status);
}

ad_status ad_call_check_alone(const ad_mpi_communicator *communicator, const char *caller)
{
    AD_TRY(check_given(communicator));
    if (communicator->context)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the communicator is a part; give the whole", caller);
    if (communicator->team->period != AD_PERIOD_PLAIN)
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
    int started, stopped, between;
    MPI_Initialized(&started);
    MPI_Finalized(&stopped);
    if (!started || stopped)
        return ad_fail(AD_ERROR_STATE, "MPI is not running; make communicators between MPI_Init "
                                       "and MPI_Finalize");
    if (ranks == MPI_COMM_NULL)
        return ad_fail(AD_ERROR_ARGUMENT, "the ranks are MPI_COMM_NULL; leave this process out");
    AD_TRY(ad_mpi_status(NULL, MPI_Comm_test_inter(ranks, &between)));
    if (between)
        return ad_fail(AD_ERROR_UNSUPPORTED, "the ranks are an intercommunicator; join its two "
                                             "groups with MPI_Intercomm_merge");
    return AD_OK;
}

/* Returns whether the team has every one of the ranks. */
static bool find_members(ad_mpi_communicator *communicator, MPI_Comm ranks)
{
    MPI_Group some, all;
    MPI_Comm_group(ranks, &some);
    MPI_Comm_group(communicator->team->comm, &all);
    bool found = true;
    for (int k = 0; k < communicator->size && found; k++) {
        int *member = &communicator->members[k];
        *member = k;
        if (ranks != communicator->team->comm)
            MPI_Group_translate_ranks(some, 1, &k, all, member);
        found = *member != MPI_UNDEFINED;
    }
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return found;
}

/* Collective. The context is one that none of the ranks has used. */
static ad_status make(ad_team *team, MPI_Comm ranks, ad_mpi_communicator **result)
{
    int rank, size;
    MPI_Comm_rank(ranks, &rank);
    MPI_Comm_size(ranks, &size);
    ad_mpi_communicator *made = malloc(sizeof *made + (size_t)size * sizeof *made->members);
    if (made)
        *made = (ad_mpi_communicator){ad_team_hold(team), 1, .rank = rank, .size = size};
    struct {
        int context, lacking, strangers;
    } worst = {team->contexts, !made, made && !find_members(made, ranks)};
    ad_status status =
        ad_mpi_status(NULL, MPI_Allreduce(MPI_IN_PLACE, &worst, 3, MPI_INT, MPI_MAX, ranks));
    if (status == AD_OK && (worst.lacking || !made))
        status = ad_fail_memory();
    if (status == AD_OK && worst.strangers)
        status = ad_fail(AD_ERROR_ARGUMENT, "the part has ranks that the whole lacks; make the "
                                            "whole from a communicator that has them all");
    if (status != AD_OK) {
        ad_communicator_drop(made);
        return status;
    }
    made->context = worst.context;
    team->contexts = worst.context + 1;
    *result = made;
    return AD_OK;
}

ad_status ad_mpi_communicator_new(MPI_Comm ranks, ad_mpi_communicator **communicator)
{
    AD_TRY(check_ranks(ranks, communicator));
    MPI_Comm own;
    AD_TRY(ad_mpi_status(NULL, MPI_Comm_dup(ranks, &own)));
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    ad_team *team;
    AD_TRY(ad_team_new(own, &team));
    const ad_status status = make(team, own, communicator);
    if (status != AD_OK)
        MPI_Comm_free(&own);
    ad_team_drop(team);
    return status;
}

ad_status ad_mpi_communicator_part(ad_mpi_communicator *whole, MPI_Comm ranks,
                                   ad_mpi_communicator **part)
{
    AD_TRY(check_ranks(ranks, part));
    AD_TRY(check_given(whole));
    return make(whole->team, ranks, part);
}

ad_status ad_mpi_communicator_free(ad_mpi_communicator *communicator)
{
    ad_status status = AD_OK;
    if (communicator && !communicator->context) {
        ad_team *team = communicator->team;
        int stopped;
        MPI_Finalized(&stopped);
        if (stopped) {
            status = ad_fail(AD_ERROR_STATE, "MPI has stopped; free communicators before that");
        } else {
            status =
                ad_team_agree(team, AD_AT_FREE, 0, ad_call_check_alone(communicator, __func__));
            MPI_Comm_free(&team->comm);
        }
        team->period = AD_PERIOD_FREED;
    }
    ad_communicator_drop(communicator);
    return status;
}

/* The key is the number of the period in which the tape was recorded. */
static ad_status notify(void *user, uint64_t key, ad_event_ event, ad_status status)
{
    ad_team *team = user;
    const bool open = team->period == AD_PERIOD_RECORDING && team->agreements == key;
    switch (event) {
    case AD_RECORDING_ENDS_:
        if (open)
            return ad_team_agree(team, AD_AT_TAPE_END, key, status);
        return status == AD_OK ? ad_team_check(team) : status;
    case AD_SWEEP_BEGINS_:
        if (team->period == AD_PERIOD_FREED)
            return ad_team_check(team);
        if (team->period != AD_PERIOD_PLAIN)
            return ad_fail(AD_ERROR_STATE, "the tape's communicator is in use by a recording or "
                                           "a sweep; end that first");
        AD_TRY(ad_team_agree(team, AD_AT_SWEEP_BEGIN, key, status));
        team->period = AD_PERIOD_SWEEP;
        return AD_OK;
    case AD_SWEEP_ENDS_:
        return team->period == AD_PERIOD_SWEEP ? ad_team_agree(team, AD_AT_SWEEP_END, key, status)
                                               : ad_team_check(team);
    case AD_TAPE_FORGETS_:
        if (open)
            ad_team_agree(team, AD_AT_TAPE_END, key,
                          ad_fail(AD_ERROR_STATE, "the tape was freed or begun again while it was "
                                                  "recording; call ad_tape_end first"));
        ad_team_drop(team);
        break;
    }
    return status;
}

ad_status ad_mpi_join(ad_mpi_communicator *communicator)
{
    ad_status status = ad_call_check_alone(communicator, __func__);
    if (status != AD_OK)
        return ad_call_leave(communicator, status);
    ad_team *team = communicator->team;
    status = ad_tape_set_extension_(&(ad_extension_){notify, team, team->agreements});
    /* No ad_tape_end will bring this rank to the agreement that the others come to. */
    if (status != AD_OK)
        return ad_tape_keep_error_(ad_team_agree(team, AD_AT_TAPE_END, team->agreements, status));
    ad_team_hold(team)->period = AD_PERIOD_RECORDING;
    return ad_call_leave(communicator, ad_call_enter(communicator, &(bool){false}));
}

ad_status ad_mpi_fail(ad_mpi_communicator *communicator, const char *reason)
{
    ad_status status = check_given(communicator);
    if (status == AD_OK)
        status = ad_fail(AD_ERROR_CALLBACK, "%s", reason ? reason : "ad_mpi_fail was called");
    return ad_call_leave(communicator, status);
}

ad_status ad_mpi_agree(ad_mpi_communicator *communicator)
{
    const ad_status status = ad_call_check_alone(communicator, __func__);
    return status == AD_OK ? ad_team_agree(communicator->team, AD_AT_AGREE, 0, AD_OK)
                           : ad_call_leave(communicator, status);
}

static ad_status select_gpu(ad_team *team)
{
    MPI_Comm machine;
    int turn, count;
    AD_TRY(ad_mpi_status(
        team, MPI_Comm_split_type(team->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine)));
    MPI_Comm_rank(machine, &turn);
    MPI_Comm_free(&machine);
    AD_TRY(ad_device_count(&count));
    return ad_device_select(turn % AD_MAX(count, 1));
}

/* The first agreement shows that all ranks have come, so the split cannot keep one waiting. */
ad_status ad_mpi_select_device(ad_mpi_communicator *communicator)
{
    const ad_status status = ad_call_check_alone(communicator, __func__);
    if (status != AD_OK)
        return ad_call_leave(communicator, status);
    ad_team *team = communicator->team;
    AD_TRY(ad_team_agree(team, AD_AT_SELECTION, 0, AD_OK));
    return ad_team_agree(team, AD_AT_SELECTION, 0, select_gpu(team));
}
