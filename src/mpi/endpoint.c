#include "mpi/endpoint.h"

#include "mpi/matching.h"

#include <mpi-ext.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ad_mpi_error_set(const char *format, ...)
{
    char text[AD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ad_error_set_(text);
}

ad_status ad_mpi_status(ad_team *team, int code)
{
    if (code == MPI_SUCCESS)
        return AD_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    if (team)
        team->broken = true;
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

static ad_team *allocate(MPI_Comm comm)
{
    ad_team *team = malloc(sizeof *team);
    if (!team)
        return NULL;
    *team = (ad_team){comm, .references = 1, .takes_device_pointers = takes_device_pointers()};
    MPI_Comm_rank(comm, &team->rank);
    MPI_Comm_size(comm, &team->size);
    TAILQ_INIT(&team->inbox);
    TAILQ_INIT(&team->retiring);
    TAILQ_INIT(&team->slots);
    team->notice_requests = calloc((size_t)team->size, sizeof(MPI_Request));
    team->finished = calloc((size_t)team->size, sizeof *team->finished);
    team->sent = calloc((size_t)team->size, sizeof *team->sent);
    team->sink = malloc(AD_PIECE_BYTES);
    if (team->notice_requests && team->finished && team->sent && team->sink)
        return team;
    ad_team_drop(team);
    return NULL;
}

ad_status ad_team_new(MPI_Comm comm, ad_team **team)
{
    *team = allocate(comm);
    int lacking = !*team;
    const ad_status status =
        ad_mpi_status(NULL, MPI_Allreduce(MPI_IN_PLACE, &lacking, 1, MPI_INT, MPI_MAX, comm));
    if (status == AD_OK && !lacking && *team)
        return AD_OK;
    ad_team_drop(*team);
    *team = NULL;
    MPI_Comm_free(&comm);
    return status == AD_OK ? ad_fail_memory() : status;
}

ad_team *ad_team_hold(ad_team *team)
{
    team->references++;
    return team;
}

void ad_team_drop(ad_team *team)
{
    if (!team || --team->references)
        return;
    free(team->notice_requests);
    free(team->finished);
    free(team->sent);
    free(team->sink);
    free(team);
}

/* Long enough that sending every rank a notice is nothing beside it. */
double ad_team_patience(const ad_team *team)
{
    return 0.1 + 0.001 * team->size;
}

ad_status ad_team_check(const ad_team *team)
{
    if (team->period == AD_PERIOD_FREED)
        return ad_fail(AD_ERROR_STATE, "the communicator has been freed; free it after its parts "
                                       "and after the last sweep");
    const ad_notice *failure = &team->failure;
    return failure->status == AD_OK ? AD_OK : ad_fail(failure->status, "%s", failure->message);
}

static void send_notices(ad_team *team)
{
    if (team->noticed)
        return;
    team->noticed = true;
    team->notice = team->failure;
    for (int peer = 0; peer < team->size; peer++) {
        team->notice_requests[peer] = MPI_REQUEST_NULL;
        if (peer == team->rank)
            continue;
        team->sent[peer]++;
        team->broken |= MPI_Isend(&team->notice, sizeof team->notice, MPI_BYTE, peer,
                                  AD_TAG_ENVELOPE, team->comm, &team->notice_requests[peer]);
    }
}

ad_status ad_team_fail(ad_team *team, ad_status status)
{
    if (status == AD_OK)
        return AD_OK;
    if (team->failure.status == AD_OK && team->period != AD_PERIOD_FREED) {
        team->failure.status = status;
        team->failed_first = true;
        (void)snprintf(team->failure.message, AD_MESSAGE_SIZE, "rank %d: %s", team->rank,
                       ad_last_error());
        send_notices(team);
    }
    return ad_team_check(team);
}

/* Each is the largest over the ranks. */
typedef struct verdict {
    int64_t place, negated_place, negated_culprit, leaves;
} verdict;

/* A rank that is kept waiting says so, since the others may be waiting for its messages. */
static ad_status meet(ad_team *team, verdict *found)
{
    MPI_Request request;
    AD_TRY(ad_mpi_status(team, MPI_Iallreduce(MPI_IN_PLACE, found, sizeof *found / sizeof(int64_t),
                                              MPI_INT64_T, MPI_MAX, team->comm, &request)));
    const double deadline = MPI_Wtime() + ad_team_patience(team);
    for (int done = 0; !done && !team->broken;) {
        ad_mail_poll(team);
        if (team->failure.status == AD_OK && MPI_Wtime() > deadline)
            send_notices(team);
        ad_team_fail(team, ad_mpi_status(team, MPI_Test(&request, &done, MPI_STATUS_IGNORE)));
    }
    return team->broken ? ad_team_check(team) : AD_OK;
}

/* Receives all that was sent. The barrier keeps the next period's mail out of it. */
static ad_status drain(ad_team *team)
{
    int64_t expected;
    team->draining = true;
    AD_TRY(ad_mpi_status(team, MPI_Reduce_scatter_block(team->sent, &expected, 1, MPI_INT64_T,
                                                        MPI_SUM, team->comm)));
    while (team->arrived < expected && !team->broken)
        ad_mail_poll(team);
    if (team->broken)
        return ad_team_check(team);
    if (team->noticed)
        AD_TRY(ad_mpi_status(team,
                             MPI_Waitall(team->size, team->notice_requests, MPI_STATUSES_IGNORE)));
    ad_mail_clear(team);
    return ad_mpi_status(team, MPI_Barrier(team->comm));
}

static ad_status judge(ad_team *team, const verdict *found, int64_t balance)
{
    static const char *const places[AD_OCCASION_COUNT] = {
        "ad_mpi_agree",         "ad_tape_end",
        "the start of a sweep", "the end of a sweep",
        "the start of a batch", "the end of a batch",
        "ad_mpi_select_device", "ad_mpi_communicator_free"};
    if (-found->negated_culprit < team->size) {
        AD_TRY(ad_mpi_status(team, MPI_Bcast(&team->failure, sizeof team->failure, MPI_BYTE,
                                             (int)-found->negated_culprit, team->comm)));
        return ad_team_check(team);
    }
    if (found->place != -found->negated_place)
        return ad_fail(AD_ERROR_STATE,
                       "the ranks are out of step: one is at %s, and another at %s, or on another "
                       "tape; let all ranks join, end and sweep their tapes in the same order",
                       places[found->place % AD_OCCASION_COUNT],
                       places[-found->negated_place % AD_OCCASION_COUNT]);
    if (balance != 0)
        return ad_fail(AD_ERROR_STATE,
                       "a message was sent but not received before %s; receive every message, and "
                       "wait for every request, before it",
                       places[found->place % AD_OCCASION_COUNT]);
    return AD_OK;
}

static ad_status agree(ad_team *team, verdict *found)
{
    AD_TRY(team->broken ? ad_team_check(team) : meet(team, found));
    int64_t sums[] = {team->noticed, team->balance};
    AD_TRY(ad_mpi_status(team,
                         MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT64_T, MPI_SUM, team->comm)));
    if (sums[0] || sums[1])
        AD_TRY(drain(team));
    ad_mail_clear(team);
    return judge(team, found, sums[1]);
}

ad_status ad_team_agree(ad_team *team, ad_occasion occasion, uint64_t key, ad_status status)
{
    ad_team_fail(team, status);
    const int64_t place = (int64_t)(key * AD_OCCASION_COUNT + occasion);
    verdict found = {place, -place, -(team->failed_first ? team->rank : team->size),
                     occasion == AD_AT_FREE};
    status = agree(team, &found);
    team->period = AD_PERIOD_PLAIN;
    team->agreements++;
    if ((team->broken |= found.leaves)) {
        team->failure.status = status;
        (void)snprintf(team->failure.message, AD_MESSAGE_SIZE, "%s", ad_last_error());
        return status;
    }
    team->failure.status = AD_OK;
    team->failed_first = team->noticed = team->draining = false;
    team->arrived = team->from_self = team->balance = 0;
    memset(team->finished, 0, (size_t)team->size * sizeof *team->finished);
    memset(team->sent, 0, (size_t)team->size * sizeof *team->sent);
    return status;
}
