/* What a sweep does with the adjoints of views, before and after its nodes. */
#include "view/state/rewrap.h"
#include "view/state/state.h"

static ad_status claim(const ad_tracked_buffer *entry)
{
    ad_buffer *adjoint = entry->whole.buffer->adjoint;
    if (!adjoint->owned && !ad_buffer_is_visible(entry->whole.buffer))
        return ad_fail(AD_ERROR_STATE,
                       "a view that wraps your adjoint, %s, was freed before the sweep; keep it "
                       "until afterwards",
                       ad_view_to_text(&entry->whole).text);
    if (atomic_exchange(&adjoint->swept, true))
        return ad_fail(AD_ERROR_STATE,
                       "another sweep is writing the adjoint of a view, %s; give each thread its "
                       "own, or share the values through ad_view_passive",
                       ad_view_to_text(&entry->whole).text);
    const ad_view all = ad_buffer_view(adjoint);
    const ad_status status = ad_view_will_write(&all);
    adjoint->unwritten = status == AD_OK;
    atomic_store(&adjoint->swept, status == AD_OK);
    return status;
}

/* Ends the sweep for the accounts before `end`. Even after a failure, an adjoint that the
 * user can write must not be left to be zeroed later. */
static ad_status settle(ad_view_state *book, const ad_tracked_buffer *end, ad_status status)
{
    bool on_gpu = false;
    for (const ad_tracked_buffer *entry = book->accounts; entry != end; entry = entry->next) {
        ad_buffer *adjoint = entry->whole.buffer->adjoint;
        if (entry->lent)
            continue;
        ad_adjoint_drop_unrounded(adjoint);
        /* One that no view shows yet is zeroed by ad_view_materialise_adjoint, if ever. */
        if (atomic_load(&adjoint->exposed) || atomic_load(&adjoint->handles)) {
            const ad_status opened = ad_adjoint_open(&entry->whole, &(ad_view){0});
            status = status == AD_OK ? opened : status;
        }
        if (!book->has_lender)
            ad_swept_add(&book->swept, entry->whole.buffer);
        atomic_store(&adjoint->swept, false);
        on_gpu |= entry->whole.spec.space == AD_CUDA;
    }
    return status == AD_OK && on_gpu && !book->has_lender ? ad_fence() : status;
}

static ad_status expire_earlier(ad_view_state *book)
{
    for (const ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next)
        AD_TRY(ad_swept_expire_with(entry->whole.buffer));
    return ad_swept_expire(&book->swept);
}

ad_status ad_view_state_begin_sweep(ad_view_hooks *view_hooks, uint64_t end)
{
    ad_view_state *book = (ad_view_state *)view_hooks;
    if (*book->leak.text)
        return ad_fail(AD_ERROR_STATE,
                       "the recording put active values into a view without an adjoint, %s, so it "
                       "serves forward mode alone; give the view one",
                       book->leak.text);
    for (const ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next)
        AD_TRY(ad_unseen_refuse(entry, end));
    for (ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next) {
        entry->lent = book->has_lender && atomic_load(&entry->whole.buffer->adjoint->swept);
        const ad_status status = entry->lent ? AD_OK : claim(entry);
        if (status != AD_OK)
            return settle(book, entry, status);
    }
    const ad_status status = book->has_lender ? AD_OK : expire_earlier(book);
    if (status != AD_OK)
        return settle(book, NULL, status);
    book->paused = ad_tape_switch(NULL);
    return AD_OK;
}

ad_status ad_view_state_end_sweep(ad_view_hooks *view_hooks, ad_status status)
{
    ad_view_state *book = (ad_view_state *)view_hooks;
    status = settle(book, NULL, status == AD_OK ? ad_rewrap_deliver(book) : status);
    ad_tape_switch(book->paused);
    return status;
}
