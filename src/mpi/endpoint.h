/* The ranks of a whole communicator, their failures and their agreements.
 *
 * Agreements cut time into periods. A rank that fails sends every other a notice, which ends
 * their waits; from then on nobody sends or waits. The next agreement picks one failure,
 * receives what is still under way, and leaves all ranks as new. */
#ifndef AD_MPI_ENDPOINT_H
#define AD_MPI_ENDPOINT_H

#include "base/macros.h"

#include <adtape/detail/extension.h>
#include <adtape/mpi.h>
#include <stdlib.h>
#include <sys/queue.h>

typedef enum ad_period {
    AD_PERIOD_PLAIN,
    AD_PERIOD_RECORDING,
    AD_PERIOD_SWEEP,
    AD_PERIOD_FREED
} ad_period;

/* Where a rank is when it agrees. All must be at the same place. */
typedef enum ad_occasion {
    AD_AT_AGREE,
    AD_AT_TAPE_END,
    AD_AT_SWEEP_BEGIN,
    AD_AT_SWEEP_END,
    AD_AT_BATCH_BEGIN,
    AD_AT_BATCH_END,
    AD_AT_SELECTION,
    AD_AT_FREE,
    AD_OCCASION_COUNT
} ad_occasion;

typedef enum ad_mail_kind {
    AD_MAIL_NOTICE,
    AD_MAIL_POINT,
    AD_MAIL_COLLECTIVE,
    AD_MAIL_ADJOINT
} ad_mail_kind;

/* Its sender sends nothing more in this period. AD_OK means that it is waiting to agree. */
typedef struct ad_notice {
    ad_mail_kind kind;
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_notice;

typedef struct ad_team {
    MPI_Comm comm; /* a duplicate, which returns its errors */
    int rank, size;
    size_t references;
    bool takes_device_pointers;
    /* MPI has failed, or a rank has left, so the failure lasts and nothing more is waited for. */
    bool broken;

    ad_period period;
    uint64_t agreements; /* so far, which is the same on all ranks */
    uint64_t serials;
    int contexts;

    /* Of this period. */
    ad_notice failure;
    bool failed_first, noticed; /* the failure is this rank's own; it has sent `notice` */
    bool draining;              /* the verdict is in, so what still comes is thrown away */
    ad_notice notice;
    MPI_Request *notice_requests;
    bool *finished;                      /* by rank: its notice has come */
    int64_t *sent;                       /* by rank: envelopes and notices */
    int64_t arrived, from_self, balance; /* balance: parcels sent, less parcels taken */

    TAILQ_HEAD(, ad_parcel) inbox, retiring;
    TAILQ_HEAD(, ad_slot) slots;
    void *sink; /* for one piece of a payload that nobody can keep */
} ad_team;

struct ad_mpi_communicator {
    ad_team *team;
    size_t references;
    int context; /* 0 for the whole */
    int rank, size;
    int members[]; /* each one's rank in the team */
};

/* For ad_fail, since the core does not export its own. */
__attribute__((cold, format(printf, 1, 2))) void ad_mpi_error_set(const char *format, ...);
#define ad_error_set ad_mpi_error_set

/* The status for a result of MPI. `team` may be NULL. */
ad_status ad_mpi_status(ad_team *team, int code);

/* Collective. It takes the duplicate, and frees it on failure. */
ad_status ad_team_new(MPI_Comm comm, ad_team **team);
ad_team *ad_team_hold(ad_team *team);
void ad_team_drop(ad_team *team);

/* The period's failure, if there is one, with its message. */
ad_status ad_team_check(const ad_team *team);

/* Tells all ranks of a failure, unless one is known already, and returns the known one. AD_OK
 * is passed on. */
ad_status ad_team_fail(ad_team *team, ad_status status);

/* Ends the period, and begins a plain one. `key` names a recording, or is 0. */
ad_status ad_team_agree(ad_team *team, ad_occasion occasion, uint64_t key, ad_status status);

/* How long a rank waits before it does something about it, in seconds. */
double ad_team_patience(const ad_team *team);

/* The first and the last step of each public call that communicates. */
ad_status ad_call_enter(const ad_mpi_communicator *communicator, bool *recorded);
ad_status ad_call_leave(const ad_mpi_communicator *communicator, ad_status status);

/* Refuses a part, and any period but a plain one. */
ad_status ad_call_check_alone(const ad_mpi_communicator *communicator, const char *caller);

ad_mpi_communicator *ad_communicator_hold(ad_mpi_communicator *communicator);
void ad_communicator_drop(ad_mpi_communicator *communicator);

#endif
