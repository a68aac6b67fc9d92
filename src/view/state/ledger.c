/* The buffers with adjoints that a recording has used. */
#include "view/state/account.h"
#include "view/state/foreign.h"
#include "view/state/rewrap.h"

#include <adtape/loop.h>
#include <search.h>

static _Thread_local ad_witness *current_witness;

ad_witness *ad_ledger_set_witness(ad_witness *witness)
{
    ad_witness *const previous = current_witness;
    current_witness = witness;
    return previous;
}

void ad_ledger_resume(ad_tape **paused)
{
    ad_tape_switch(*paused);
}

bool ad_ledger_end_strays(void)
{
    const bool any = ad_tape_current();
    for (ad_tape *open = NULL; ad_tape_current() && ad_tape_current() != open;)
        ad_tape_end(open = ad_tape_current());
    return any;
}

bool ad_ledger_is_open(void)
{
    return ad_tape_current() != NULL;
}

static int compare(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const ad_account *)a)->whole.buffer,
                    y = (uintptr_t)((const ad_account *)b)->whole.buffer;
    return (x > y) - (x < y);
}

ad_ledger *ad_current_ledger(void)
{
    return ad_ledger_of(ad_tape_current());
}

static ad_account *account_in(const ad_ledger *book, const ad_view *view)
{
    ad_account key;
    key.whole.buffer = view->buffer;
    ad_account *const *found = book ? tfind(&key, &book->tree, compare) : NULL;
    return found ? *found : NULL;
}

ad_account *ad_account_of(const ad_view *view)
{
    return account_in(ad_current_ledger(), view);
}

bool ad_buffer_is_visible(const ad_buffer *buffer)
{
    return buffer->adoption || atomic_load(&buffer->handles) ||
           atomic_load(&buffer->adjoint->handles);
}

static void unlist(ad_account *entry)
{
    pthread_mutex_lock(&entry->whole.buffer->lock);
    if (entry->open_link && (*entry->open_link = entry->next_open))
        entry->next_open->open_link = entry->open_link;
    entry->open_link = NULL;
    pthread_mutex_unlock(&entry->whole.buffer->lock);
}

static void end_recording(ad_tape_guest *guest)
{
    ad_ledger *book = (ad_ledger *)guest;
    for (ad_account *entry = book->accounts; entry; entry = entry->next)
        unlist(entry);
    ad_sealed_values_free(&book->sealed_values, &book->spares);
}

static void spoil(ad_tape_guest *guest)
{
    ad_ledger *book = (ad_ledger *)guest;
    for (const ad_account *entry = book->accounts; entry; entry = entry->next)
        ad_swept_add(&book->swept, entry->whole.buffer);
    ad_swept_spoil(&book->swept);
}

static void close_account(void *data)
{
    ad_account *entry = data;
    unlist(entry);
    ad_seal_drop(&entry->seal);
    ad_seal_drop(&entry->first_values);
    ad_seal_drop(&entry->last_values);
    ad_view_drop(&entry->whole);
    free(entry);
}

static ad_tape_guest *forget(ad_tape_guest *guest, bool for_good)
{
    ad_ledger *book = (ad_ledger *)guest;
    ad_sealed_values_free(&book->sealed_values, &book->spares);
    /* A recording of views has had its chance to use the old spares. */
    if (book->accounts || for_good)
        ad_spare_seals_free(&book->spares);
    for (ad_account *entry = book->accounts; entry && !for_good; entry = entry->next)
        ad_seal_retire(&book->spares, &entry->seal);
    tdestroy(book->tree, close_account);
    ad_detached_free(&book->detached);
    ad_foreign_work_free(book->foreign);
    const size_t lasting = offsetof(ad_ledger, accounts);
    memset((char *)book + lasting, 0, sizeof *book - lasting);
    if (!for_good && (book->spares.items || !ad_swept_is_empty(&book->swept)))
        return guest;
    ad_swept_release(&book->swept);
    free(book);
    return NULL;
}

static bool share_memory(ad_buffer *a, ad_buffer *b)
{
    for (ad_buffer *x = a; x; x = x->adjoint)
        for (ad_buffer *y = b; y; y = y->adjoint) {
            const ad_view first = ad_buffer_view(x), second = ad_buffer_view(y);
            if (x != y && atomic_load(&x->exposed) && atomic_load(&y->exposed) &&
                ad_views_overlap(&first, &second))
                return true;
        }
    return false;
}

/* Whether an overlap with the view is no mere reuse of an address. The views that a checkpointed
 * step is lent have no handles, but the account keeps their memory alive. */
static bool is_rival(const ad_buffer *buffer, const ad_view *view)
{
    return ad_buffer_is_visible(buffer) || (buffer->owned && view->spec.adjoint);
}

static ad_status check_aliases(const ad_ledger *book, const ad_view *view)
{
    const ad_buffer *adjoint = view->buffer->adjoint;
    if (!book ||
        !(atomic_load(&view->buffer->exposed) || (adjoint && atomic_load(&adjoint->exposed))))
        return AD_OK;
    for (const ad_account *entry = book->accounts; entry; entry = entry->next)
        if (is_rival(entry->whole.buffer, view) && share_memory(view->buffer, entry->whole.buffer))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "two views of one recording overlap, but were wrapped separately, so "
                           "derivatives cannot pass between them; wrap the memory once, and take "
                           "parts of it with ad_subview");
    return AD_OK;
}

ad_status ad_ledger_open(ad_tape *tape)
{
    ad_ledger *book = ad_current_ledger();
    if (!book && (book = calloc(1, sizeof *book)))
        book->guest = (ad_tape_guest){.before = ad_ledger_begin_sweep,
                                      .after = ad_ledger_end_sweep,
                                      .spoil = spoil,
                                      .end = end_recording,
                                      .forget = forget};
    if (!book)
        return ad_fail_memory();
    book->has_lender = tape->lender != NULL;
    tape->guest = &book->guest;
    return AD_OK;
}

/* A step may wrap memory for itself, but no derivative passes from there to a lender's views. */
static ad_status check_lenders(const ad_tape *tape, const ad_view *view, bool *inherits)
{
    if (!tape->lender || view->buffer->owned || !view->spec.adjoint || ad_ledger_tracks(view))
        return AD_OK;
    while ((tape = tape->lender)) {
        AD_TRY(check_aliases(ad_ledger_of(tape), view));
        *inherits |= tape->guest && ad_rewrap_is_heir(ad_ledger_of(tape), view);
    }
    return AD_OK;
}

static ad_status open_account(ad_tape *tape, const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    bool inherits = false;
    AD_TRY(check_lenders(tape, view, &inherits));
    AD_TRY(ad_ledger_open(tape));
    ad_ledger *book = ad_current_ledger();
    AD_TRY(ad_storage_charge(tape, sizeof(ad_account)));
    ad_account *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (ad_account){ad_buffer_view(buffer), atomic_load(&buffer->writes),
                              .next = book->accounts};
    if (!entry || !tsearch(entry, &book->tree, compare)) {
        free(entry);
        return ad_fail_memory();
    }
    ad_view_hold(&entry->whole);
    entry->inherits =
        inherits || (atomic_load(&buffer->exposed) && ad_rewrap_is_heir(book, &entry->whole));
    book->accounts = entry;
    atomic_store(&buffer->thread, pthread_self());
    pthread_mutex_lock(&buffer->lock);
    if ((entry->next_open = buffer->accounts))
        entry->next_open->open_link = &entry->next_open;
    *(entry->open_link = &buffer->accounts) = entry;
    pthread_mutex_unlock(&buffer->lock);
    return AD_OK;
}

static ad_status refuse_unseen(const ad_view *view)
{
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, was written by work that this recording did not see, such as "
                   "another tape's; copy such values in with ad_deep_copy",
                   ad_view_words(view).text);
}

static void set_owed(ad_account *entry, bool owed)
{
    ad_current_ledger()->owed += (size_t)owed - (size_t)entry->owed;
    entry->owed = owed;
}

ad_status ad_refuse_view_tangents(const ad_view *view, const char *what)
{
    if (!view->spec.tangents)
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "%.100s has no rule for forward mode, but was given a view, %s; pass its parts "
                   "from ad_view_plane or ad_view_flat",
                   what, ad_view_words(view).text);
}

/* `used` is false if the view is only named as an input. */
static ad_status enter(const ad_view *view, bool used)
{
    AD_TRY(ad_refuse_view_tangents(view, "this operation"));
    if (current_witness)
        AD_TRY(current_witness->see(current_witness, view));
    ad_tape *tape = ad_tape_current();
    if (!tape)
        return AD_OK;
    AD_TRY(ad_record_check());
    if (tape->symbolic || tape->preaccumulation)
        return ad_fail(AD_ERROR_STATE, "%s; call it before or after",
                       tape->symbolic ? "a loop's body cannot hold an operation on whole views"
                                      : "a preaccumulation cannot hold an operation on views");
    /* A tape with a lender is freed at each new recording of the lender, which needs the pool. */
    if (view->spec.space == AD_CUDA && !tape->lender)
        tape->trim_pool = ad_cuda_memory.trim;
    if (ad_current_ledger())
        AD_TRY(ad_detached_use(&ad_current_ledger()->detached, view));
    AD_TRY(ad_foreign_use(ad_foreign_work_current(), view));
    ad_account *entry = ad_account_of(view);
    if (entry && entry->writes != atomic_load(&view->buffer->writes)) {
        if (!ad_current_ledger()->redos)
            return refuse_unseen(view);
        set_owed(entry, true);
        ad_unseen_accept(entry, &entry->whole);
    }
    if (!entry) {
        AD_TRY(check_aliases(ad_current_ledger(), view));
        if (!view->buffer->adjoint) {
            atomic_store_explicit(&view->buffer->taken, true, memory_order_relaxed);
            return AD_OK;
        }
        AD_TRY(open_account(tape, view));
        entry = ad_current_ledger()->accounts;
    }
    entry->used |= used;
    return AD_OK;
}

ad_status ad_ledger_use(const ad_view *view)
{
    return enter(view, true);
}

ad_status ad_ledger_use_all(const ad_view *view, int access)
{
    AD_TRY(ad_ledger_use(view));
    return ad_ledger_access(view, access, 0);
}

void ad_ledger_took_numbers(void)
{
    if (ad_ledger_is_open())
        ad_tape_current()->holds_view_values = true;
}

bool ad_ledger_is_untouched(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    if (!tape || tape->captures || tape->lender || tape->preaccumulation || current_witness)
        return false;
    return !ad_ledger_is_redoing() && !ad_account_of(view) && ad_record_check() == AD_OK &&
           check_aliases(ad_current_ledger(), view) == AD_OK;
}

void ad_ledger_refill(const ad_view *view)
{
    if (ad_current_ledger() && atomic_load(&view->buffer->exposed))
        ad_rewrap_supersede(ad_current_ledger(), view);
}

void ad_ledger_wrote(const ad_view *view)
{
    ad_account *entry = ad_account_of(view);
    ad_unseen_accept(entry, view);
    if (view->buffer->has_tangents)
        ad_tape_keep(ad_values_wrote(view));
    if (!entry)
        return;
    entry->written = true;
    entry->writes = atomic_load(&view->buffer->writes);
    set_owed(entry, false);
    ad_ledger *book = ad_current_ledger();
    if (book->redos && !entry->redone) {
        entry->redone = true;
        entry->next_redone = book->redone;
        book->redone = entry;
    }
}

ad_status ad_ledger_begin_redo(void)
{
    AD_TRY(ad_ledger_open(ad_tape_current()));
    ad_ledger *book = ad_current_ledger();
    for (; !book->redos && book->redone; book->redone = book->redone->next_redone)
        book->redone->redone = false;
    book->redos++;
    return AD_OK;
}

bool ad_ledger_is_redoing(void)
{
    return ad_current_ledger() && ad_current_ledger()->redos;
}

ad_status ad_ledger_list_redone(ad_view **views, size_t *count)
{
    AD_VECTOR(ad_view) list = {0};
    for (const ad_account *entry = ad_current_ledger()->redone; entry; entry = entry->next_redone)
        if (!ad_vector_push(&list, entry->whole)) {
            free(list.items);
            return ad_fail_memory();
        }
    *views = list.items;
    *count = list.count;
    return AD_OK;
}

ad_status ad_ledger_end_redo(void)
{
    ad_ledger *book = ad_current_ledger();
    if (--book->redos || !book->owed)
        return AD_OK;
    const ad_account *entry = book->accounts;
    while (!entry->owed)
        entry = entry->next;
    return refuse_unseen(&entry->whole);
}

ad_status ad_ledger_check_active(const ad_view *destination, const char *what)
{
    if (!ad_ledger_is_open() || destination->spec.adjoint)
        return AD_OK;
    if (ad_tape_current()->follower) {
        AD_TRY(ad_ledger_open(ad_tape_current()));
        ad_current_ledger()->leak = ad_view_words(destination);
        return AD_OK;
    }
    return ad_fail(AD_ERROR_ARGUMENT,
                   "%s puts active values into a view without an adjoint, %s; give it one, or "
                   "drop the derivatives with ad_view_passive or ad_stop_gradient",
                   what, ad_view_words(destination).text);
}

bool ad_ledger_tracks(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && !account_in(ad_ledger_of(tape), view))
        tape = tape->lender;
    return tape != NULL;
}

ad_status ad_ledger_detach(const ad_view *result, const ad_view *arguments, size_t count,
                           bool has_gradient)
{
    if (!ad_ledger_is_open())
        return AD_OK;
    AD_TRY(ad_ledger_open(ad_tape_current()));
    return ad_detached_add(&ad_current_ledger()->detached, result, arguments, count, has_gradient);
}

ad_status ad_ledger_check_untracked(const ad_view *view, const char *what)
{
    if (!ad_ledger_tracks(view))
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "%s is not recorded, but uses a view of the open recording, %s; end the "
                   "recording first, or use ad_batch_eval and give all results adjoints",
                   what, ad_view_words(view).text);
}

ad_status ad_input_view(ad_view *view)
{
    ad_status status = !view                         ? ad_fail_null("view")
                       : ad_record_makes_constants() ? AD_OK
                                                     : ad_record_check();
    const ad_view flat = view ? ad_view_flat_part(view) : (ad_view){0};
    if (status == AD_OK)
        status = view->spec.adjoint
                     ? enter(&flat, false)
                     : ad_fail(AD_ERROR_ARGUMENT,
                               "the view has no adjoint; set `adjoint` in the spec that makes it");
    return ad_tape_keep(status);
}
