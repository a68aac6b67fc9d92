#include "mpi/matching.h"

int64_t ad_shape_size(const ad_shape *shape)
{
    int64_t size = 1;
    for (int d = 0; d < shape->rank; d++)
        size *= shape->extents[d];
    return size;
}

static size_t bytes_of(const ad_packing *packing)
{
    return (size_t)ad_shape_size(&packing->shape) * ad_element_bytes(packing->type);
}

static int piece_bytes(size_t bytes, size_t offset)
{
    return (int)AD_MIN(bytes - offset, (size_t)AD_PIECE_BYTES);
}

ad_status ad_parcel_new(const ad_team *team, const ad_envelope *envelope, ad_parcel **parcel)
{
    const ad_packing *packing = &envelope->packing;
    ad_view_spec spec = {.rank = packing->shape.rank, .type = packing->type};
    for (int d = 0; d < spec.rank; d++)
        spec.extents[d] = packing->shape.extents[d];
    if (packing->space == AD_CUDA && team->takes_device_pointers &&
        ad_space_check(AD_CUDA) == AD_OK)
        spec.space = AD_CUDA;
    const size_t requests = 2 + bytes_of(packing) / AD_PIECE_BYTES;
    ad_parcel *made = malloc(sizeof *made + requests * sizeof(MPI_Request));
    *parcel = NULL;
    if (!made)
        return ad_fail_memory();
    *made = (ad_parcel){.envelope = *envelope};
    const ad_status status = ad_view_new(&spec, &made->payload);
    if (status == AD_OK)
        *parcel = made;
    else
        free(made);
    return status;
}

static bool is_on_device(const ad_parcel *parcel)
{
    return ad_view_describe(parcel->payload)->space == AD_CUDA;
}

void ad_parcel_free(ad_parcel **parcel)
{
    if (!*parcel)
        return;
    if (is_on_device(*parcel))
        (void)ad_fence();
    ad_view_free((*parcel)->payload);
    free(*parcel);
    *parcel = NULL;
}

/* MPI knows nothing of streams, on which the payload may still be being zeroed or filled. */
static ad_status hand_to_mpi(const ad_parcel *parcel)
{
    return is_on_device(parcel) ? ad_fence() : AD_OK;
}

static bool has_landed(ad_team *team, ad_parcel *parcel)
{
    int done = 0;
    const int code =
        MPI_Testall(parcel->request_count, parcel->requests, &done, MPI_STATUSES_IGNORE);
    return ad_team_fail(team, ad_mpi_status(team, code)) == AD_OK && done;
}

static ad_status start_pieces(ad_team *team, ad_parcel *parcel, bool incoming)
{
    char *const data = ad_view_data(parcel->payload);
    const size_t bytes = bytes_of(&parcel->envelope.packing);
    for (size_t at = 0; at < bytes; at += AD_PIECE_BYTES) {
        MPI_Request *request = &parcel->requests[parcel->request_count];
        const int count = piece_bytes(bytes, at), peer = parcel->peer;
        AD_TRY(ad_mpi_status(team, incoming ? MPI_Irecv(data + at, count, MPI_BYTE, peer,
                                                        AD_TAG_PIECE, team->comm, request)
                                            : MPI_Isend(data + at, count, MPI_BYTE, peer,
                                                        AD_TAG_PIECE, team->comm, request)));
        parcel->request_count++;
    }
    return AD_OK;
}

static void open_slot(ad_team *team, ad_slot *slot)
{
    slot->open = true;
    TAILQ_INSERT_TAIL(&team->slots, slot, link);
}

ad_status ad_mail_send(ad_team *team, ad_parcel **given, int peer, ad_slot *slot)
{
    AD_SCOPED_PARCEL *unsent = *given;
    *given = NULL;
    ad_mail_poll(team);
    AD_TRY(ad_team_check(team));
    AD_TRY(hand_to_mpi(unsent));
    AD_TRY(ad_mpi_status(team, MPI_Isend(&unsent->envelope, sizeof unsent->envelope, MPI_BYTE, peer,
                                         AD_TAG_ENVELOPE, team->comm, unsent->requests)));
    ad_parcel *parcel = unsent;
    unsent = NULL;
    parcel->peer = peer;
    parcel->request_count = 1;
    team->sent[peer]++;
    team->balance++;
    if (slot) {
        *slot = (ad_slot){.parcel = parcel};
        open_slot(team, slot);
    } else {
        TAILQ_INSERT_TAIL(&team->retiring, parcel, link);
    }
    return start_pieces(team, parcel, false);
}

static bool matches(const ad_slot *slot, const ad_parcel *parcel)
{
    const ad_envelope *envelope = &parcel->envelope;
    if (slot->parcel || slot->kind != envelope->kind ||
        (slot->peer != MPI_ANY_SOURCE && slot->peer != parcel->peer))
        return false;
    if (slot->kind == AD_MAIL_ADJOINT)
        return slot->serial == envelope->serial;
    return slot->communicator->context == envelope->context &&
           (slot->tag == MPI_ANY_TAG || slot->tag == envelope->tag);
}

void ad_mail_expect(ad_team *team, ad_slot *slot)
{
    slot->incoming = true;
    open_slot(team, slot);
    ad_parcel *parcel = TAILQ_FIRST(&team->inbox);
    while (parcel && !matches(slot, parcel))
        parcel = TAILQ_NEXT(parcel, link);
    if ((slot->parcel = parcel))
        TAILQ_REMOVE(&team->inbox, parcel, link);
}

/* The payload must be received even so, or its sender could never finish. */
static ad_status discard_pieces(ad_team *team, const ad_envelope *envelope, int peer)
{
    const size_t bytes = bytes_of(&envelope->packing);
    for (size_t at = 0; at < bytes; at += AD_PIECE_BYTES)
        AD_TRY(ad_mpi_status(team, MPI_Recv(team->sink, piece_bytes(bytes, at), MPI_BYTE, peer,
                                            AD_TAG_PIECE, team->comm, MPI_STATUS_IGNORE)));
    return AD_OK;
}

static ad_status accept_parcel(ad_team *team, const ad_envelope *envelope, int peer)
{
    ad_parcel *parcel = NULL;
    if (team->failure.status == AD_OK && !team->draining)
        ad_team_fail(team, ad_parcel_new(team, envelope, &parcel));
    if (parcel && ad_team_fail(team, hand_to_mpi(parcel)) != AD_OK)
        ad_parcel_free(&parcel);
    if (!parcel)
        return discard_pieces(team, envelope, peer);
    parcel->peer = peer;
    ad_slot *slot = TAILQ_FIRST(&team->slots);
    while (slot && !matches(slot, parcel))
        slot = TAILQ_NEXT(slot, link);
    if (slot)
        slot->parcel = parcel;
    else
        TAILQ_INSERT_TAIL(&team->inbox, parcel, link);
    return start_pieces(team, parcel, true);
}

static ad_status receive_all(ad_team *team)
{
    for (;;) {
        int any;
        MPI_Status probed;
        AD_TRY(ad_mpi_status(
            team, MPI_Iprobe(MPI_ANY_SOURCE, AD_TAG_ENVELOPE, team->comm, &any, &probed)));
        if (!any)
            return AD_OK;
        union {
            ad_envelope envelope;
            ad_notice notice;
        } mail;
        const int peer = probed.MPI_SOURCE;
        AD_TRY(ad_mpi_status(team, MPI_Recv(&mail, sizeof mail, MPI_BYTE, peer, AD_TAG_ENVELOPE,
                                            team->comm, MPI_STATUS_IGNORE)));
        team->arrived++;
        team->from_self += peer == team->rank;
        if (mail.envelope.kind != AD_MAIL_NOTICE) {
            AD_TRY(accept_parcel(team, &mail.envelope, peer));
            continue;
        }
        team->finished[peer] = true;
        if (team->failure.status == AD_OK)
            team->failure = mail.notice;
    }
}

void ad_mail_poll(ad_team *team)
{
    if (team->broken || ad_team_fail(team, receive_all(team)) != AD_OK)
        return;
    for (ad_parcel *first; (first = TAILQ_FIRST(&team->retiring)) && has_landed(team, first);) {
        TAILQ_REMOVE(&team->retiring, first, link);
        ad_parcel_free(&first);
    }
}

static bool may_still_send(const ad_team *team, int peer)
{
    return peer == team->rank ? team->from_self < team->sent[peer] : !team->finished[peer];
}

static ad_status check_hope(const ad_team *team, const ad_slot *slot)
{
    if (slot->peer != MPI_ANY_SOURCE) {
        if (may_still_send(team, slot->peer))
            return AD_OK;
        return ad_fail(AD_ERROR_STATE,
                       "rank %d will never send the %s that this one waits for; match every call, "
                       "and report a failure of your own with ad_mpi_fail",
                       slot->peer, slot->kind == AD_MAIL_ADJOINT ? "adjoint" : "message");
    }
    for (int k = 0; k < slot->communicator->size; k++)
        if (may_still_send(team, slot->communicator->members[k]))
            return AD_OK;
    return ad_fail(AD_ERROR_STATE, "no rank will ever send the message that this one waits for; "
                                   "match every call, and report a failure of your own with "
                                   "ad_mpi_fail");
}

static ad_status wait_for(ad_team *team, const ad_slot *slot)
{
    const double deadline = MPI_Wtime() + ad_team_patience(team);
    for (;; ad_mail_poll(team)) {
        AD_TRY(ad_team_check(team));
        if (!slot->parcel)
            AD_TRY(check_hope(team, slot));
        else if (has_landed(team, slot->parcel) || (!slot->incoming && MPI_Wtime() > deadline))
            return AD_OK;
    }
}

ad_status ad_mail_wait(ad_team *team, ad_slot *slot, ad_parcel **parcel)
{
    const ad_status status = wait_for(team, slot);
    if (status == AD_OK && slot->incoming) {
        *parcel = slot->parcel;
        slot->parcel = NULL;
        team->balance--;
    }
    ad_mail_abandon(team, slot);
    return status;
}

void ad_mail_abandon(ad_team *team, ad_slot *slot)
{
    if (!slot->open)
        return;
    TAILQ_REMOVE(&team->slots, slot, link);
    if (slot->parcel)
        TAILQ_INSERT_TAIL(&team->retiring, slot->parcel, link);
    slot->open = false;
    slot->parcel = NULL;
}

void ad_mail_clear(ad_team *team)
{
    while (!TAILQ_EMPTY(&team->slots))
        ad_mail_abandon(team, TAILQ_FIRST(&team->slots));
    TAILQ_CONCAT(&team->retiring, &team->inbox, link);
    for (ad_parcel *parcel = TAILQ_FIRST(&team->retiring), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        MPI_Waitall(parcel->request_count, parcel->requests, MPI_STATUSES_IGNORE);
        ad_parcel_free(&parcel);
    }
    TAILQ_INIT(&team->retiring);
}
