/* The table of the views that a checkpointed loop's steps capture: see captured_views.h for the
 * terms. A buffer's count of writes (view/view.h) is what tells whether the steps wrote it. */
#include "library/checkpoint/captured_views.h"

#include "library/array/measure.h"
#include "library/checkpoint/compare.h"
#include "tape/reader.h"
#include "tape/tangent/table.h"
#include "view/state/copy.h"

#include <search.h>

/* One captured buffer. */
typedef struct ad_captured_view {
    ad_view whole; /* all of the buffer, which this keeps alive */

    /* The buffer's count of writes at four moments. */
    uint64_t when_captured;    /* before the loop first used it */
    uint64_t when_used;        /* before the latest operation on it */
    uint64_t when_sweep_began; /* before this sweep rewound it */
    uint64_t when_rewound;     /* after this sweep rewound it */

    bool active;           /* a step used it with its adjoint */
    bool scratch;          /* the forward pass wrote it */
    bool rewritten;        /* a step that every sweep repeats wrote it */
    bool rewound;          /* this sweep must restore it */
    bool used;             /* a step of this sweep has used it */
    ad_saved_values *kept; /* its values as the loop left them */
    ad_view before_sweep;  /* its values as this sweep found them, if those were different */
} entry;

static int compare(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const entry *)a)->whole.buffer,
                    y = (uintptr_t)((const entry *)b)->whole.buffer;
    return (x > y) - (x < y);
}

/* Whether a step has written the buffer since the loop first used it. */
static bool is_written(const entry *e)
{
    return atomic_load(&e->whole.buffer->writes) != e->when_captured;
}

/* Whether the buffer wraps memory of the user's that may no longer exist, since its last view has
 * been freed. */
static bool is_gone(const entry *e)
{
    return !e->whole.buffer->owned && !atomic_load(&e->whole.buffer->handles);
}

/* If the steps wrote this buffer, says so in the ad_state_use of each view of the state whose
 * `next` the buffer could have been meant to replace. A buffer used without an adjoint cannot
 * replace a view that has one: it is for output. */
static void compare_with_state(const ad_captured_views *captured, const entry *e)
{
    for (size_t v = 0; captured->state && v < captured->count && is_written(e); v++) {
        const ad_view *lent = &captured->lent[v];
        if (ad_view_size(&e->whole) != ad_view_size(&captured->state[v]) ||
            e->whole.spec.type != lent->spec.type || (lent->spec.adjoint && !e->active))
            continue;
        captured->uses[v].other_written = true;
        captured->uses[v].other_discarded |= atomic_load(&e->whole.buffer->writes) != e->when_used;
    }
}

/* Forgets entries from `first` on: all of them, or only those that no later step can use. */
static void forget(ad_captured_views *captured, size_t first, bool all)
{
    size_t count = first;
    for (size_t k = first; k < captured->entries.count; k++) {
        entry *e = captured->entries.items[k];
        if (!all && !is_gone(e) && atomic_load(&e->whole.buffer->references) > 1) {
            captured->entries.items[count++] = e;
            continue;
        }
        compare_with_state(captured, e);
        tdelete(e, &captured->tree, compare);
        ad_saved_values_free(e->kept);
        ad_view_drop(&e->whole);
        free(e);
    }
    captured->entries.count = count;
}

/* Notes a use of the buffer, unless it is one that the step was lent. `writes` is its count of
 * writes before the loop's first use of it. */
static ad_status note_use(ad_captured_views *captured, ad_buffer *buffer, uint64_t writes,
                          bool active)
{
    for (size_t v = 0; v < 2 * captured->count; v++)
        if (captured->lent[v].buffer == buffer)
            return AD_OK;
    entry key;
    key.whole.buffer = buffer;
    entry *const *known = tfind(&key, &captured->tree, compare);
    if (known) {
        (*known)->used = true;
        (*known)->active |= active;
        (*known)->when_used = atomic_load(&buffer->writes);
        return AD_OK;
    }
    forget(captured, captured->first_new, false);
    entry *e = malloc(sizeof *e);
    if (e)
        *e = (entry){.whole = ad_buffer_view(buffer),
                     .when_captured = writes,
                     .when_used = atomic_load(&buffer->writes),
                     .active = active};
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!e || !ad_vector_reserve(&captured->entries, captured->entries.count + 1) ||
        !tsearch(e, &captured->tree, compare)) {
        free(e);
        return ad_fail_memory();
    }
    ad_view_hold(&e->whole);
    captured->entries.items[captured->entries.count++] = e;
    return AD_OK;
}

/* The access observer's callback. A step may not use the user's own views of the state, in this
 * loop or an enclosing one, since they do not follow the steps. */
static ad_status on_use(ad_access_observer *observer, const ad_view *view)
{
    ad_captured_views *captured = (ad_captured_views *)observer;
    for (const ad_captured_views *loop = captured; loop; loop = loop->enclosing)
        for (size_t v = 0; loop->state && v < loop->count; v++)
            if (ad_views_overlap(view, &loop->state[v]))
                return ad_fail(
                    AD_ERROR_ARGUMENT,
                    "a step of \"%.100s\" uses view %zu of the state itself; use the views "
                    "that the step is lent, or a copy made before the loop",
                    loop->name, v);
    return note_use(captured, view->buffer, atomic_load(&view->buffer->writes), view->spec.adjoint);
}

ad_captured_views *ad_captured_observe(ad_captured_views *captured)
{
    if (captured)
        captured->observer.on_use = on_use;
    return (ad_captured_views *)ad_access_observer_set(captured ? &captured->observer : NULL);
}

void ad_captured_begin(ad_captured_views *captured)
{
    captured->enclosing = ad_captured_observe(NULL);
    const ad_captured_views *enclosing = captured->enclosing;
    if (ad_tangents_exist())
        captured->with_tangents = ad_tape_current();
    else if (enclosing && ad_recording_is_open())
        captured->with_tangents = enclosing->with_tangents;
}

ad_status ad_captured_refuse_tangents(const ad_captured_views *captured, const ad_tape *step)
{
    if (!captured->with_tangents)
        return AD_OK;
    AD_PAUSE_RECORDING;
    ad_tape_switch(captured->with_tangents);
    for (uint64_t node = 0; node < ad_tape_length(step); node++) {
        const ad_entry used = ad_tape_entry(step, node);
        ad_real tangents[AD_MAX_TANGENTS];
        size_t k = 0;
        if (used.code == AD_CODE_CAPTURE)
            AD_TRY(ad_tangents_of(ad_make_real_(used.value, used.origin), tangents, &k));
        if (k)
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "\"%.100s\" cannot carry the tangents of a scalar through its steps; "
                           "keep it in a view with tangents, or drop them with ad_stop_gradient",
                           captured->name);
    }
    return AD_OK;
}

void ad_captured_end_step(ad_captured_views *captured)
{
    /* The step's new entries are checked each time, and all entries only when their number has
     * doubled. That keeps the cost per step constant on average. */
    const bool doubled = captured->entries.count > 2 * captured->reviewed;
    forget(captured, doubled ? 0 : captured->first_new, false);
    captured->first_new = captured->entries.count;
    if (doubled)
        captured->reviewed = captured->first_new;
}

void ad_captured_expect_writes(ad_captured_views *captured)
{
    for (size_t k = 0; k < captured->entries.count; k++)
        captured->entries.items[k]->rewritten = is_written(captured->entries.items[k]);
}

ad_status ad_captured_check_writes(const ad_captured_views *captured)
{
    for (size_t k = 0; k < captured->entries.count; k++) {
        const entry *e = captured->entries.items[k];
        if (e->rewound && e->rewritten && e->used &&
            atomic_load(&e->whole.buffer->writes) == e->when_rewound)
            return ad_fail(AD_ERROR_NUMERIC,
                           "\"%.100s\" did not repeat itself: its steps read a view, %s, that "
                           "they wrote only when first called; fill it before the loop",
                           captured->name, ad_view_to_text(&e->whole).text);
    }
    return AD_OK;
}

ad_status ad_captured_end_repeated_step(ad_captured_views *captured)
{
    ad_status status = AD_OK;
    for (size_t k = captured->first_new; k < captured->entries.count; k++) {
        const entry *e = captured->entries.items[k];
        if (e->whole.buffer->adjoint && atomic_load(&e->whole.buffer->handles) && !is_written(e))
            status = ad_fail(AD_ERROR_NUMERIC,
                             "a step of \"%.100s\" did not repeat itself: it read a view, %s, that "
                             "the loop never used; leave `user` as it is until the last sweep",
                             captured->name, ad_view_to_text(&e->whole).text);
    }
    forget(captured, captured->first_new, true);
    return status;
}

ad_status ad_captured_check_next(ad_captured_views *captured, bool must_advance)
{
    bool stood_still = must_advance;
    for (size_t k = 0; k < captured->entries.count; k++)
        compare_with_state(captured, captured->entries.items[k]);
    for (size_t v = 0; v < captured->count; v++)
        stood_still = stood_still && !captured->uses[v].written;
    for (size_t v = 0; v < captured->count; v++) {
        const ad_state_use *use = &captured->uses[v];
        if (!use->written && (stood_still ? use->other_written : use->other_discarded))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "no step of \"%.100s\" wrote next[%zu], but one wrote another view of "
                           "its size; store the new state in `next`, since a swap does not reach "
                           "it, and keep constant views out of the state",
                           captured->name, v);
    }
    return AD_OK;
}

/* Reports one captured buffer to the current recording: a parameter as read, and scratch space as
 * written. The steps' writes were not recorded, so the recording would refuse them, except in a
 * rerun (view/state/rerun.h). */
static ad_status register_entry(entry *e)
{
    e->scratch = is_written(e);
    if (!e->scratch && (e->active || e->whole.buffer->has_tangents))
        return ad_track_use_and_access(&e->whole, AD_READS);
    if (!e->scratch || !ad_recording_is_open())
        return ad_track_use(&e->whole);
    AD_TRY(ad_track_begin_rerun());
    AD_TRY(ad_track_use(&e->whole));
    ad_track_wrote(&e->whole);
    return ad_track_end_rerun();
}

ad_status ad_captured_register(ad_captured_views *captured)
{
    forget(captured, 0, false);
    captured->first_new = captured->entries.count;
    captured->state = NULL;
    captured->with_tangents = NULL;
    /* An enclosing loop is told directly, with each count of writes from before this loop. As the
     * observer, it would see the present count and miss those writes. */
    captured->enclosing = NULL;
    ad_captured_views *const enclosing = ad_captured_observe(NULL);
    ad_status status = AD_OK;
    for (size_t k = 0; k < captured->entries.count && status == AD_OK; k++) {
        entry *e = captured->entries.items[k];
        if (enclosing)
            status = note_use(enclosing, e->whole.buffer, e->when_captured, e->active);
        if (status == AD_OK)
            status = register_entry(e);
    }
    ad_captured_observe(enclosing);
    return status;
}

ad_status ad_captured_save(ad_captured_views *captured)
{
    for (size_t k = 0; k < captured->entries.count; k++) {
        entry *e = captured->entries.items[k];
        AD_TRY(ad_saved_values_new(&e->whole, false, &e->kept));
    }
    return AD_OK;
}

/* Overwrites the captured buffer with the values. */
static ad_status put(const entry *e, const ad_view *values)
{
    AD_TRY(ad_view_will_write(&e->whole));
    return ad_copy_values(&e->whole, values);
}

/* Refuses scratch space that has an adjoint other than 0. */
static ad_status check_unseeded(const ad_captured_views *captured, const entry *e)
{
    double largest;
    AD_TRY(ad_measure_adjoint(&e->whole, &largest));
    if (largest == 0)
        return AD_OK;
    return ad_fail(AD_ERROR_ARGUMENT,
                   "the result depends on what the steps of \"%.100s\" left in a view, %s, that is "
                   "not in their state; make it part of the state, or add to the step's cost",
                   captured->name, ad_view_to_text(&e->whole).text);
}

/* Gives the buffer its saved values. It is written only if they differ from what it holds, since
 * the user's memory may be read-only. */
static ad_status rewind_values(entry *e)
{
    ad_view kept;
    AD_TRY(ad_saved_values_get(e->kept, &kept));
    if (kept.buffer == e->whole.buffer)
        return AD_OK;
    AD_SCOPED_VIEW before_sweep = {0};
    AD_SCOPED_MISMATCH mismatch = {0};
    double differs;
    AD_TRY(ad_view_temporary_same_strides(&kept, &before_sweep));
    AD_TRY(ad_copy_values(&before_sweep, &e->whole));
    AD_TRY(ad_compare_views(&before_sweep, &kept, 0, 1, &mismatch));
    AD_TRY(ad_mismatch_read(&mismatch, &differs));
    if (differs == 0)
        return AD_OK;
    e->before_sweep = ad_view_hold(&before_sweep);
    return put(e, &kept);
}

ad_status ad_captured_rewind(ad_captured_views *captured)
{
    for (size_t k = 0; k < captured->entries.count; k++) {
        entry *e = captured->entries.items[k];
        if (e->scratch)
            AD_TRY(check_unseeded(captured, e));
        if (is_gone(e))
            continue;
        e->rewound = true;
        e->when_sweep_began = atomic_load(&e->whole.buffer->writes);
        AD_TRY(rewind_values(e));
        e->when_rewound = atomic_load(&e->whole.buffer->writes);
        e->used = false;
    }
    return AD_OK;
}

/* Undoes the sweep's writes to the buffer. Its count of writes goes back too, or a recording that
 * is still open would take them for external writes. */
static ad_status restore(const entry *e)
{
    ad_view values = e->before_sweep;
    if (!values.buffer)
        AD_TRY(ad_saved_values_get(e->kept, &values));
    if (values.buffer != e->whole.buffer)
        AD_TRY(put(e, &values));
    atomic_store(&e->whole.buffer->writes, e->when_sweep_began);
    return AD_OK;
}

ad_status ad_captured_restore(ad_captured_views *captured, ad_status status)
{
    for (size_t k = 0; k < captured->entries.count; k++) {
        entry *e = captured->entries.items[k];
        const bool sweep_wrote =
            e->rewound && atomic_load(&e->whole.buffer->writes) != e->when_sweep_began;
        const ad_status restored = sweep_wrote && !is_gone(e) ? restore(e) : AD_OK;
        status = restored == AD_OK ? status : restored;
        e->rewound = false;
        ad_view_drop(&e->before_sweep);
    }
    return status;
}

void ad_captured_free(ad_captured_views *captured)
{
    forget(captured, 0, true);
    free(captured->entries.items);
}
