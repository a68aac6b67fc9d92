/* The buffers with adjoints that a recording has used. */
#include "view/state/foreign.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

#include <adtape/loop.h>
#include <search.h>

static _Thread_local ad_access_observer *current_witness;

ad_access_observer *ad_access_observer_set(ad_access_observer *witness)
{
    ad_access_observer *const previous = current_witness;
    current_witness = witness;
    return previous;
}

void ad_recording_resume(ad_tape **paused)
{
    ad_tape_switch(*paused);
}

bool ad_end_leaked_recordings(void)
{
    const bool any = ad_tape_current();
    for (ad_tape *open = NULL; ad_tape_current() && ad_tape_current() != open;)
        ad_tape_end(open = ad_tape_current());
    return any;
}

bool ad_recording_is_open(void)
{
    return ad_tape_current() != NULL;
}

static int compare(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const ad_tracked_buffer *)a)->whole.buffer,
                    y = (uintptr_t)((const ad_tracked_buffer *)b)->whole.buffer;
    return (x > y) - (x < y);
}

ad_view_state *ad_view_state_current(void)
{
    return ad_view_state_of(ad_tape_current());
}

static ad_tracked_buffer *account_in(const ad_view_state *book, const ad_view *view)
{
    ad_tracked_buffer key;
    key.whole.buffer = view->buffer;
    ad_tracked_buffer *const *found = book ? tfind(&key, &book->tree, compare) : NULL;
    return found ? *found : NULL;
}

ad_tracked_buffer *ad_tracked_buffer_of(const ad_view *view)
{
    return account_in(ad_view_state_current(), view);
}

bool ad_buffer_is_visible(const ad_buffer *buffer)
{
    return buffer->adoption || atomic_load(&buffer->handles) ||
           atomic_load(&buffer->adjoint->handles);
}

static void unlist(ad_tracked_buffer *entry)
{
    pthread_mutex_lock(&entry->whole.buffer->lock);
    if (entry->open_link && (*entry->open_link = entry->next_open))
        entry->next_open->open_link = entry->open_link;
    entry->open_link = NULL;
    pthread_mutex_unlock(&entry->whole.buffer->lock);
}

static void end_recording(ad_view_hooks *view_hooks)
{
    ad_view_state *book = (ad_view_state *)view_hooks;
    for (ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next)
        unlist(entry);
    ad_sealed_values_free(&book->sealed_values, &book->spares);
}

static void spoil(ad_view_hooks *view_hooks)
{
    ad_view_state *book = (ad_view_state *)view_hooks;
    for (const ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next)
        ad_swept_add(&book->swept, entry->whole.buffer);
    ad_swept_spoil(&book->swept);
}

static void close_account(void *data)
{
    ad_tracked_buffer *entry = data;
    unlist(entry);
    ad_fingerprints_drop(&entry->seal);
    ad_fingerprints_drop(&entry->first_values);
    ad_fingerprints_drop(&entry->last_values);
    ad_view_drop(&entry->whole);
    free(entry);
}

static ad_view_hooks *forget(ad_view_hooks *view_hooks, bool for_good)
{
    ad_view_state *book = (ad_view_state *)view_hooks;
    ad_sealed_values_free(&book->sealed_values, &book->spares);
    /* A recording of views has had its chance to use the old spares. */
    if (book->accounts || for_good)
        ad_fingerprint_pool_free(&book->spares);
    for (ad_tracked_buffer *entry = book->accounts; entry && !for_good; entry = entry->next)
        ad_fingerprints_drop_pooled(&book->spares, &entry->seal);
    tdestroy(book->tree, close_account);
    ad_detached_free(&book->detached);
    ad_foreign_work_free(book->foreign);
    const size_t lasting = offsetof(ad_view_state, accounts);
    memset((char *)book + lasting, 0, sizeof *book - lasting);
    if (!for_good && (book->spares.items || !ad_swept_is_empty(&book->swept)))
        return view_hooks;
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

static ad_status check_aliases(const ad_view_state *book, const ad_view *view)
{
    const ad_buffer *adjoint = view->buffer->adjoint;
    if (!book ||
        !(atomic_load(&view->buffer->exposed) || (adjoint && atomic_load(&adjoint->exposed))))
        return AD_OK;
    for (const ad_tracked_buffer *entry = book->accounts; entry; entry = entry->next)
        if (is_rival(entry->whole.buffer, view) && share_memory(view->buffer, entry->whole.buffer))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "two views of one recording overlap, but were wrapped separately, so "
                           "derivatives cannot pass between them; wrap the memory once, and take "
                           "parts of it with ad_subview");
    return AD_OK;
}

ad_status ad_view_state_ensure(ad_tape *tape)
{
    ad_view_state *book = ad_view_state_current();
    if (!book && (book = calloc(1, sizeof *book)))
        book->view_hooks = (ad_view_hooks){.before = ad_view_state_begin_sweep,
                                           .after = ad_view_state_end_sweep,
                                           .spoil = spoil,
                                           .end = end_recording,
                                           .forget = forget};
    if (!book)
        return ad_fail_memory();
    book->has_lender = tape->parent != NULL;
    tape->view_hooks = &book->view_hooks;
    return AD_OK;
}

/* A step may wrap memory for itself, but no derivative passes from there to a parent's views. */
static ad_status check_lenders(const ad_tape *tape, const ad_view *view, bool *inherits)
{
    if (!tape->parent || view->buffer->owned || !view->spec.adjoint || ad_view_is_tracked(view))
        return AD_OK;
    while ((tape = tape->parent)) {
        AD_TRY(check_aliases(ad_view_state_of(tape), view));
        *inherits |= tape->view_hooks && ad_rewrap_is_heir(ad_view_state_of(tape), view);
    }
    return AD_OK;
}

static ad_status open_account(ad_tape *tape, const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    bool inherits = false;
    AD_TRY(check_lenders(tape, view, &inherits));
    AD_TRY(ad_view_state_ensure(tape));
    ad_view_state *book = ad_view_state_current();
    AD_TRY(ad_storage_charge(tape, sizeof(ad_tracked_buffer)));
    ad_tracked_buffer *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (ad_tracked_buffer){ad_buffer_view(buffer), atomic_load(&buffer->writes),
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
                   ad_view_to_text(view).text);
}

static void set_owed(ad_tracked_buffer *entry, bool owed)
{
    ad_view_state_current()->owed += (size_t)owed - (size_t)entry->owed;
    entry->owed = owed;
}

ad_status ad_refuse_view_tangents(const ad_view *view, const char *what)
{
    if (!view->spec.tangents)
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "%.100s has no rule for forward mode, but was given a view, %s; pass its parts "
                   "from ad_view_plane or ad_view_flat",
                   what, ad_view_to_text(view).text);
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
    /* A tape with a parent is freed at each new recording of the parent, which needs the pool. */
    if (view->spec.space == AD_CUDA && !tape->parent)
        tape->trim_pool = ad_cuda_memory.trim;
    if (ad_view_state_current())
        AD_TRY(ad_detached_use(&ad_view_state_current()->detached, view));
    AD_TRY(ad_foreign_use(ad_foreign_work_current(), view));
    ad_tracked_buffer *entry = ad_tracked_buffer_of(view);
    if (entry && entry->writes != atomic_load(&view->buffer->writes)) {
        if (!ad_view_state_current()->redos)
            return refuse_unseen(view);
        set_owed(entry, true);
        ad_unseen_accept(entry, &entry->whole);
    }
    if (!entry) {
        AD_TRY(check_aliases(ad_view_state_current(), view));
        if (!view->buffer->adjoint) {
            atomic_store_explicit(&view->buffer->taken, true, memory_order_relaxed);
            return AD_OK;
        }
        AD_TRY(open_account(tape, view));
        entry = ad_view_state_current()->accounts;
    }
    entry->used |= used;
    return AD_OK;
}

ad_status ad_track_use(const ad_view *view)
{
    return enter(view, true);
}

ad_status ad_track_use_and_access(const ad_view *view, int access)
{
    AD_TRY(ad_track_use(view));
    return ad_track_access(view, access, 0);
}

void ad_track_scalar_results(void)
{
    if (ad_recording_is_open())
        ad_tape_current()->holds_view_values = true;
}

bool ad_track_can_write_inputs(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    if (!tape || tape->captures || tape->parent || tape->preaccumulation || current_witness)
        return false;
    return !ad_track_is_in_rerun() && !ad_tracked_buffer_of(view) && ad_record_check() == AD_OK &&
           check_aliases(ad_view_state_current(), view) == AD_OK;
}

void ad_track_write_inputs(const ad_view *view)
{
    if (ad_view_state_current() && atomic_load(&view->buffer->exposed))
        ad_rewrap_supersede(ad_view_state_current(), view);
}

void ad_track_wrote(const ad_view *view)
{
    ad_tracked_buffer *entry = ad_tracked_buffer_of(view);
    ad_unseen_accept(entry, view);
    if (view->buffer->has_tangents)
        ad_tape_keep_error(ad_values_wrote(view));
    if (!entry)
        return;
    entry->written = true;
    entry->writes = atomic_load(&view->buffer->writes);
    set_owed(entry, false);
    ad_view_state *book = ad_view_state_current();
    if (book->redos && !entry->redone) {
        entry->redone = true;
        entry->next_redone = book->redone;
        book->redone = entry;
    }
}

ad_status ad_track_begin_rerun(void)
{
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_view_state *book = ad_view_state_current();
    for (; !book->redos && book->redone; book->redone = book->redone->next_redone)
        book->redone->redone = false;
    book->redos++;
    return AD_OK;
}

bool ad_track_is_in_rerun(void)
{
    return ad_view_state_current() && ad_view_state_current()->redos;
}

ad_status ad_track_list_rerun_writes(ad_view **views, size_t *count)
{
    AD_VECTOR(ad_view) list = {0};
    for (const ad_tracked_buffer *entry = ad_view_state_current()->redone; entry;
         entry = entry->next_redone)
        if (!ad_vector_push(&list, entry->whole)) {
            free(list.items);
            return ad_fail_memory();
        }
    *views = list.items;
    *count = list.count;
    return AD_OK;
}

ad_status ad_track_end_rerun(void)
{
    ad_view_state *book = ad_view_state_current();
    if (--book->redos || !book->owed)
        return AD_OK;
    const ad_tracked_buffer *entry = book->accounts;
    while (!entry->owed)
        entry = entry->next;
    return refuse_unseen(&entry->whole);
}

ad_status ad_track_check_active_store(const ad_view *destination, const char *what)
{
    if (!ad_recording_is_open() || destination->spec.adjoint)
        return AD_OK;
    if (ad_tape_current()->tangent_table) {
        AD_TRY(ad_view_state_ensure(ad_tape_current()));
        ad_view_state_current()->leak = ad_view_to_text(destination);
        return AD_OK;
    }
    return ad_fail(AD_ERROR_ARGUMENT,
                   "%s puts active values into a view without an adjoint, %s; give it one, or "
                   "drop the derivatives with ad_view_passive or ad_stop_gradient",
                   what, ad_view_to_text(destination).text);
}

bool ad_view_is_tracked(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && !account_in(ad_view_state_of(tape), view))
        tape = tape->parent;
    return tape != NULL;
}

ad_status ad_track_detached_result(const ad_view *result, const ad_view *arguments, size_t count,
                                   bool has_gradient)
{
    if (!ad_recording_is_open())
        return AD_OK;
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    return ad_detached_add(&ad_view_state_current()->detached, result, arguments, count,
                           has_gradient);
}

ad_status ad_refuse_tracked_view(const ad_view *view, const char *what)
{
    if (!ad_view_is_tracked(view))
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "%s is not recorded, but uses a view of the open recording, %s; end the "
                   "recording first, or use ad_batch_eval and give all results adjoints",
                   what, ad_view_to_text(view).text);
}

ad_status ad_input_view(ad_view *view)
{
    ad_status status = !view                    ? ad_fail_null("view")
                       : ad_record_is_passive() ? AD_OK
                                                : ad_record_check();
    const ad_view flat = view ? ad_view_flat_part(view) : (ad_view){0};
    if (status == AD_OK)
        status = view->spec.adjoint
                     ? enter(&flat, false)
                     : ad_fail(AD_ERROR_ARGUMENT,
                               "the view has no adjoint; set `adjoint` in the spec that makes it");
    return ad_tape_keep_error(status);
}
