/* The two calls on views that end what we can know of their memory. */
#include "ledger/account.h"
#include "ledger/rewrap.h"

/* A thread that asks for an address waits here while another is preparing for the same. */
static pthread_mutex_t exposure_lock = PTHREAD_MUTEX_INITIALIZER;

static void tell_accounts(ad_buffer *buffer, void (*tell)(ad_account *account))
{
    pthread_mutex_lock(&buffer->lock);
    for (ad_account *account = buffer->accounts; account; account = account->next_open)
        tell(account);
    pthread_mutex_unlock(&buffer->lock);
}

static void expose(ad_buffer *buffer)
{
    pthread_mutex_lock(&exposure_lock);
    atomic_store(&buffer->exposing, true);
    if (!atomic_exchange(&buffer->exposed, true) && !buffer->whole.stable) {
        ad_tape_keep(ad_ledger_spoil_unassigned(buffer));
        ad_buffer_save_watched(buffer);
        tell_accounts(buffer, ad_unseen_expose);
    }
    atomic_store(&buffer->exposing, false);
    pthread_mutex_unlock(&exposure_lock);
}

void *ad_view_data(ad_view *view)
{
    if (!view) {
        (void)ad_fail_null("view");
        return NULL;
    }
    if (!atomic_load(&view->buffer->exposed) || atomic_load(&view->buffer->exposing))
        expose(view->buffer);
    return ad_view_address(view);
}

void ad_view_free(ad_view *view)
{
    if (!view)
        return;
    ad_buffer *buffer = view->buffer;
    if (atomic_fetch_sub(&buffer->handles, 1) == 1) {
        ad_swept_remove(buffer);
        /* The user's memory need not outlive the last view of it. */
        if (!buffer->owned) {
            ad_buffer_save_watched(buffer);
            tell_accounts(buffer, ad_rewrap_abandon);
        }
    }
    ad_view_drop(view);
    free(view);
}
