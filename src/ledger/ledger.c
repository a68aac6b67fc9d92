/* The buffers with adjoints that a recording has used. */
#include "ledger/ledger.h"

#include "ledger/copy.h"
#include "ledger/detached.h"

#include <adtape/loop.h>
#include <search.h>

typedef struct account {
    ad_view whole;
    uint64_t writes; /* that the recording has seen */
    struct account *next;
    bool owed; /* a redo has used it with writes unseen, and has yet to write it */
    bool redone;
    bool lent; /* the lender's sweep has the adjoint, and this one goes on with it */
    struct account *next_redone;
} account;

typedef struct ledger {
    ad_tape_guest guest;
    account *accounts;
    void *tree; /* the same, by buffer */
    ad_tape *paused;
    size_t redos, owed; /* how many are open, and how many accounts are */
    account *redone;    /* those written since the outermost redo began */
    ad_view_text leak;  /* a view without an adjoint that forward mode put active values into */
    ad_detached_results detached;
    bool has_lender;
} ledger;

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
    const uintptr_t x = (uintptr_t)((const account *)a)->whole.buffer,
                    y = (uintptr_t)((const account *)b)->whole.buffer;
    return (x > y) - (x < y);
}

static ledger *current_ledger(void)
{
    return ad_tape_current() ? (ledger *)ad_tape_current()->guest : NULL;
}

static account *account_in(const ledger *book, const ad_view *view)
{
    account key;
    key.whole.buffer = view->buffer;
    account *const *found = book ? tfind(&key, &book->tree, compare) : NULL;
    return found ? *found : NULL;
}

static account *account_of(const ad_view *view)
{
    return account_in(current_ledger(), view);
}

static bool is_visible(const ad_buffer *buffer)
{
    return buffer->adoption || atomic_load(&buffer->handles) ||
           atomic_load(&buffer->adjoint->handles);
}

static ad_status claim(const account *entry)
{
    ad_buffer *adjoint = entry->whole.buffer->adjoint;
    if (!adjoint->owned && !is_visible(entry->whole.buffer))
        return ad_fail(AD_ERROR_STATE,
                       "a view that wraps your adjoint, %s, was freed before the sweep; keep it "
                       "until afterwards",
                       ad_view_words(&entry->whole).text);
    if (atomic_exchange(&adjoint->swept, true))
        return ad_fail(AD_ERROR_STATE,
                       "another sweep is writing the adjoint of a view, %s; give each thread its "
                       "own, or share the values through ad_view_passive",
                       ad_view_words(&entry->whole).text);
    const ad_view all = ad_buffer_view(adjoint);
    const ad_status status = ad_view_will_write(&all);
    adjoint->unwritten = status == AD_OK;
    atomic_store(&adjoint->swept, status == AD_OK);
    return status;
}

/* Ends the sweep for the accounts before `end`. Even after a failure, an adjoint that the
 * user can write must not be left to be zeroed later. */
static ad_status settle(const ledger *book, const account *end, ad_status status)
{
    bool on_gpu = false;
    for (const account *entry = book->accounts; entry != end; entry = entry->next) {
        ad_buffer *adjoint = entry->whole.buffer->adjoint;
        if (entry->lent)
            continue;
        /* One that no view shows yet is zeroed by ad_view_reveal_adjoint, if ever. */
        if (atomic_load(&adjoint->exposed) || atomic_load(&adjoint->handles)) {
            const ad_status opened = ad_adjoint_open(&entry->whole, &(ad_view){0});
            status = status == AD_OK ? opened : status;
        }
        atomic_store(&adjoint->swept, false);
        on_gpu |= entry->whole.spec.space == AD_CUDA;
    }
    return status == AD_OK && on_gpu && !book->has_lender ? ad_fence() : status;
}

static ad_status before_sweep(ad_tape_guest *guest)
{
    ledger *book = (ledger *)guest;
    if (*book->leak.text)
        return ad_fail(AD_ERROR_STATE,
                       "the recording put active values into a view without an adjoint, %s, so it "
                       "serves forward mode alone; give the view one",
                       book->leak.text);
    for (account *entry = book->accounts; entry; entry = entry->next) {
        entry->lent = book->has_lender && atomic_load(&entry->whole.buffer->adjoint->swept);
        const ad_status status = entry->lent ? AD_OK : claim(entry);
        if (status != AD_OK)
            return settle(book, entry, status);
    }
    book->paused = ad_tape_switch(NULL);
    return AD_OK;
}

static ad_status after_sweep(ad_tape_guest *guest, ad_status status)
{
    const ledger *book = (ledger *)guest;
    status = settle(book, NULL, status);
    ad_tape_switch(book->paused);
    return status;
}

static void close_account(void *entry)
{
    ad_view_drop(&((account *)entry)->whole);
    free(entry);
}

static void release(ad_tape_guest *guest)
{
    tdestroy(((ledger *)guest)->tree, close_account);
    ad_detached_free(&((ledger *)guest)->detached);
    free(guest);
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

static ad_status check_aliases(const ledger *book, const ad_view *view)
{
    const ad_buffer *adjoint = view->buffer->adjoint;
    if (!book ||
        !(atomic_load(&view->buffer->exposed) || (adjoint && atomic_load(&adjoint->exposed))))
        return AD_OK;
    for (const account *entry = book->accounts; entry; entry = entry->next)
        if (is_visible(entry->whole.buffer) && share_memory(view->buffer, entry->whole.buffer))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "two views of one recording overlap, but were wrapped separately, so "
                           "derivatives cannot pass between them; wrap the memory once, and take "
                           "parts of it with ad_subview");
    return AD_OK;
}

static ad_status open_ledger(ad_tape *tape)
{
    ledger *book = current_ledger();
    if (!book && (book = calloc(1, sizeof *book)))
        book->guest = (ad_tape_guest){before_sweep, after_sweep, release};
    if (!book)
        return ad_fail_memory();
    book->has_lender = tape->lender != NULL;
    tape->guest = &book->guest;
    return AD_OK;
}

static ad_status open_account(ad_tape *tape, ad_buffer *buffer)
{
    AD_TRY(open_ledger(tape));
    ledger *book = current_ledger();
    AD_TRY(ad_storage_charge(tape, sizeof(account)));
    account *entry = malloc(sizeof *entry);
    if (entry)
        *entry =
            (account){ad_buffer_view(buffer), atomic_load(&buffer->writes), .next = book->accounts};
    if (!entry || !tsearch(entry, &book->tree, compare)) {
        free(entry);
        return ad_fail_memory();
    }
    ad_view_hold(&entry->whole);
    book->accounts = entry;
    return AD_OK;
}

static ad_status refuse_unseen(const ad_view *view)
{
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, was written by work that this recording did not see, such as "
                   "another tape's; copy such values in with ad_deep_copy",
                   ad_view_words(view).text);
}

static void set_owed(account *entry, bool owed)
{
    current_ledger()->owed += (size_t)owed - (size_t)entry->owed;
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

ad_status ad_ledger_use(const ad_view *view)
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
    if (current_ledger())
        AD_TRY(ad_detached_use(&current_ledger()->detached, view));
    account *entry = account_of(view);
    if (entry && entry->writes != atomic_load(&view->buffer->writes)) {
        if (!current_ledger()->redos)
            return refuse_unseen(view);
        set_owed(entry, true);
    }
    if (entry)
        return AD_OK;
    AD_TRY(check_aliases(current_ledger(), view));
    return view->buffer->adjoint ? open_account(tape, view->buffer) : AD_OK;
}

bool ad_ledger_is_untouched(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    if (!tape || tape->captures || tape->lender || tape->preaccumulation || current_witness)
        return false;
    return !ad_ledger_is_redoing() && !account_of(view) && ad_record_check() == AD_OK &&
           check_aliases(current_ledger(), view) == AD_OK;
}

void ad_ledger_wrote(const ad_view *view)
{
    account *entry = account_of(view);
    if (!entry)
        return;
    entry->writes = atomic_load(&view->buffer->writes);
    set_owed(entry, false);
    ledger *book = current_ledger();
    if (book->redos && !entry->redone) {
        entry->redone = true;
        entry->next_redone = book->redone;
        book->redone = entry;
    }
}

ad_status ad_ledger_begin_redo(void)
{
    AD_TRY(open_ledger(ad_tape_current()));
    ledger *book = current_ledger();
    for (; !book->redos && book->redone; book->redone = book->redone->next_redone)
        book->redone->redone = false;
    book->redos++;
    return AD_OK;
}

bool ad_ledger_is_redoing(void)
{
    return current_ledger() && current_ledger()->redos;
}

ad_status ad_ledger_list_redone(ad_view **views, size_t *count)
{
    AD_VECTOR(ad_view) list = {0};
    for (const account *entry = current_ledger()->redone; entry; entry = entry->next_redone)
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
    ledger *book = current_ledger();
    if (--book->redos || !book->owed)
        return AD_OK;
    const account *entry = book->accounts;
    while (!entry->owed)
        entry = entry->next;
    return refuse_unseen(&entry->whole);
}

ad_status ad_ledger_check_active(const ad_view *destination, const char *what)
{
    if (!ad_ledger_is_open() || destination->spec.adjoint)
        return AD_OK;
    if (ad_tape_current()->follower) {
        AD_TRY(open_ledger(ad_tape_current()));
        current_ledger()->leak = ad_view_words(destination);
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
    while (tape && !account_in((ledger *)tape->guest, view))
        tape = tape->lender;
    return tape != NULL;
}

ad_status ad_ledger_detach(const ad_view *result, const ad_view *arguments, size_t count,
                           bool has_gradient)
{
    if (!ad_ledger_is_open())
        return AD_OK;
    AD_TRY(open_ledger(ad_tape_current()));
    return ad_detached_add(&current_ledger()->detached, result, arguments, count, has_gradient);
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
                     ? ad_ledger_use(&flat)
                     : ad_fail(AD_ERROR_ARGUMENT,
                               "the view has no adjoint; set `adjoint` in the spec that makes it");
    return ad_tape_keep(status);
}
