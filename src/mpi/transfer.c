#include "mpi/transfer.h"

/* What the tape keeps of either end. */
typedef struct message {
    ad_team *team;
    ad_link link;
    ad_packing packing;
} message;

static ad_status check_sweep(const ad_team *team)
{
    if (team->period == AD_PERIOD_PLAIN)
        return ad_fail(AD_ERROR_STATE, "the tape holds messages, so all ranks must sweep it "
                                       "together; use ad_grad, ad_vjp or ad_jacobian");
    return ad_team_check(team);
}

ad_status ad_adjoint_take(ad_team *team, ad_link link, ad_parcel **parcel)
{
    AD_TRY(check_sweep(team));
    ad_slot slot = {.kind = AD_MAIL_ADJOINT, .peer = link.peer, .serial = link.serial};
    ad_mail_expect(team, &slot);
    return ad_mail_wait(team, &slot, parcel);
}

ad_status ad_adjoint_give(ad_team *team, ad_link link, ad_parcel **parcel)
{
    AD_TRY(check_sweep(team));
    (*parcel)->envelope.kind = AD_MAIL_ADJOINT;
    (*parcel)->envelope.serial = link.serial;
    return ad_mail_send(team, parcel, link.peer, NULL);
}

static ad_status pull_sent(void *user, ad_view *adjoint)
{
    const message *sent = user;
    AD_SCOPED_PARCEL *parcel = NULL;
    AD_TRY(ad_adjoint_take(sent->team, sent->link, &parcel));
    return ad_hook_add_(adjoint, parcel->payload);
}

static ad_status pull_received(void *user, ad_view *adjoint)
{
    const message *received = user;
    AD_SCOPED_PARCEL *parcel = NULL;
    AD_TRY(ad_parcel_new(received->team, &(ad_envelope){.packing = received->packing}, &parcel));
    AD_TRY(ad_deep_copy(parcel->payload, adjoint));
    return ad_adjoint_give(received->team, received->link, &parcel);
}

static void release(void *user)
{
    ad_team_drop(((message *)user)->team);
    free(user);
}

/* Fills in the rest of a tap that has its name and pullback. */
static ad_status complete_tap(ad_team *team, const ad_envelope *envelope, int peer,
                              ad_adjoint_hook_ *tap)
{
    message *kept = malloc(sizeof *kept);
    if (!kept)
        return ad_fail_memory();
    *kept = (message){ad_team_hold(team), {peer, envelope->serial}, envelope->packing};
    *tap = (ad_adjoint_hook_){tap->name, tap->pullback, release, kept, sizeof *kept};
    return AD_OK;
}

ad_status ad_route_open(ad_mpi_communicator *communicator, int collective, int root,
                        ad_route *route)
{
    *route = (ad_route){communicator, .kind = AD_MAIL_COLLECTIVE};
    AD_TRY(ad_call_enter(communicator, &route->recorded));
    if (root < 0 || root >= communicator->size)
        return ad_fail(AD_ERROR_ARGUMENT, "the root is %d; give a rank from 0 to %d", root,
                       communicator->size - 1);
    route->tag = root * AD_COLLECTIVE_COUNT + collective;
    return AD_OK;
}

ad_status ad_route_parcel(const ad_route *route, const ad_packing *packing, ad_parcel **parcel)
{
    const ad_mpi_communicator *communicator = route->communicator;
    const ad_envelope envelope = {.kind = route->kind,
                                  .context = communicator->context,
                                  .source = communicator->rank,
                                  .tag = route->tag,
                                  .serial = communicator->team->serials++,
                                  .recorded = route->recorded,
                                  .packing = *packing};
    return ad_parcel_new(communicator->team, &envelope, parcel);
}

/* Waits for a slot that was being sent into. */
static ad_status see_off(ad_team *team, ad_slot *slot, ad_status status)
{
    if (status == AD_OK)
        return ad_mail_wait(team, slot, NULL);
    ad_mail_abandon(team, slot);
    return status;
}

ad_status ad_route_put(const ad_route *route, ad_parcel **parcel, int destination)
{
    ad_team *team = route->communicator->team;
    ad_slot slot = {0};
    return see_off(team, &slot,
                   ad_mail_send(team, parcel, route->communicator->members[destination], &slot));
}

ad_status ad_route_take(const ad_route *route, int source, ad_parcel **parcel)
{
    const ad_mpi_communicator *communicator = route->communicator;
    ad_slot slot = {.kind = route->kind,
                    .communicator = communicator,
                    .peer = communicator->members[source],
                    .tag = MPI_ANY_TAG};
    ad_mail_expect(communicator->team, &slot);
    AD_TRY(ad_mail_wait(communicator->team, &slot, parcel));
    if ((*parcel)->envelope.tag != route->tag)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "rank %d is in another collective call than this one, or gave another root "
                       "or reduction; make the same calls in the same order on all ranks",
                       slot.peer);
    return AD_OK;
}

ad_status ad_transfer_post(const ad_route *route, const ad_cargo *cargo, int destination,
                           ad_slot *slot)
{
    ad_team *team = route->communicator->team;
    const int peer = route->communicator->members[destination];
    const ad_packing packing = ad_cargo_packing(cargo);
    AD_SCOPED_PARCEL *parcel = NULL;
    AD_TRY(ad_route_parcel(route, &packing, &parcel));
    AD_TRY(ad_cargo_pack(cargo, parcel));
    if ((parcel->envelope.active = route->recorded && ad_cargo_is_active(cargo))) {
        ad_adjoint_hook_ tap = {"mpi_send", .pullback = pull_sent};
        AD_TRY(complete_tap(team, &parcel->envelope, peer, &tap));
        AD_TRY(ad_cargo_tap(cargo, &tap));
    }
    return ad_mail_send(team, &parcel, peer, slot);
}

ad_status ad_transfer_deliver(const ad_route *route, const ad_cargo *cargo, ad_parcel *parcel)
{
    const bool active = parcel->envelope.active;
    if (active && cargo->view && !ad_cargo_is_active(cargo))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "active values from rank %d would go into a view without an adjoint; give "
                       "it one, or drop the derivatives at the sender with ad_view_passive or "
                       "ad_stop_gradient",
                       parcel->peer);
    ad_adjoint_hook_ tap = {"mpi_receive", .pullback = pull_received};
    if (active)
        AD_TRY(complete_tap(route->communicator->team, &parcel->envelope, parcel->peer, &tap));
    return ad_cargo_unpack(cargo, parcel, active ? &tap : NULL);
}

ad_status ad_transfer_send(const ad_route *route, const ad_cargo *cargo, int destination)
{
    ad_slot slot = {0};
    return see_off(route->communicator->team, &slot,
                   ad_transfer_post(route, cargo, destination, &slot));
}

ad_status ad_transfer_receive(const ad_route *route, const ad_cargo *cargo, int source)
{
    AD_SCOPED_PARCEL *parcel = NULL;
    AD_TRY(ad_route_take(route, source, &parcel));
    AD_TRY(ad_cargo_check(cargo, parcel, route->recorded));
    return ad_transfer_deliver(route, cargo, parcel);
}

int ad_subtree_span(int place, int size)
{
    int bit = 1;
    while (bit < size && !(place & bit))
        bit *= 2;
    return bit;
}

ad_status ad_transfer_broadcast(const ad_route *route, const ad_cargo *cargo, int root)
{
    const int size = route->communicator->size;
    const int place = (route->communicator->rank - root + size) % size;
    int bit = ad_subtree_span(place, size);
    if (place)
        AD_TRY(ad_transfer_receive(route, cargo, (place - bit + root) % size));
    while (bit /= 2)
        if (place + bit < size)
            AD_TRY(ad_transfer_send(route, cargo, (place + bit + root) % size));
    return AD_OK;
}
