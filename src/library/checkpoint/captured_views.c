#include "library/checkpoint/captured_views.h"

#include "library/array/measure.h"
#include "library/checkpoint/compare.h"
#include "tape/reader.h"
#include "tape/tangent/table.h"
#include "view/state/copy.h"

#include <search.h>

typedef struct ad_outside_view {
    ad_view whole;
    uint64_t writes;    /* of the buffer, before the loop; later, before the sweep */
    uint64_t when_used; /* the buffer's writes, before the last operation on it */
    bool active;        /* a step used it with its adjoint */
    bool scratch, rewound;
    bool rewritten;        /* by a step that every sweep repeats */
    bool used;             /* by a step of this sweep */
    uint64_t when_rewound; /* the buffer's writes */
    ad_saved_values *kept; /* the values as the loop left them */
    ad_view met;           /* those that the sweep met, if they may be others */
} entry;

static int compare(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const entry *)a)->whole.buffer,
                    y = (uintptr_t)((const entry *)b)->whole.buffer;
    return (x > y) - (x < y);
}

static bool is_written(const entry *e)
{
    return atomic_load(&e->whole.buffer->writes) != e->writes;
}

/* The user's memory need not outlive the last view of it. */
static bool is_gone(const entry *e)
{
    return !e->whole.buffer->owned && !atomic_load(&e->whole.buffer->handles);
}

/* A view without an adjoint cannot stand for one that has: it is for output. */
static void compare_with_state(const ad_outside *outside, const entry *e)
{
    for (size_t v = 0; outside->state && v < outside->count && is_written(e); v++) {
        const ad_view *lent = &outside->lent[v];
        if (ad_view_size(&e->whole) != ad_view_size(&outside->state[v]) ||
            e->whole.spec.type != lent->spec.type || (lent->spec.adjoint && !e->active))
            continue;
        outside->uses[v].other_written = true;
        outside->uses[v].other_discarded |= atomic_load(&e->whole.buffer->writes) != e->when_used;
    }
}

/* Forgets entries from `first` on: all, or those that no later step can use. */
static void forget(ad_outside *outside, size_t first, bool all)
{
    size_t count = first;
    for (size_t k = first; k < outside->entries.count; k++) {
        entry *e = outside->entries.items[k];
        if (!all && !is_gone(e) && atomic_load(&e->whole.buffer->references) > 1) {
            outside->entries.items[count++] = e;
            continue;
        }
        compare_with_state(outside, e);
        tdelete(e, &outside->tree, compare);
        ad_saved_values_free(e->kept);
        ad_view_drop(&e->whole);
        free(e);
    }
    outside->entries.count = count;
}

static ad_status note(ad_outside *outside, ad_buffer *buffer, uint64_t writes, bool active)
{
    for (size_t v = 0; v < 2 * outside->count; v++)
        if (outside->lent[v].buffer == buffer)
            return AD_OK;
    entry key;
    key.whole.buffer = buffer;
    entry *const *known = tfind(&key, &outside->tree, compare);
    if (known) {
        (*known)->used = true;
        (*known)->active |= active;
        (*known)->when_used = atomic_load(&buffer->writes);
        return AD_OK;
    }
    forget(outside, outside->settled, false);
    entry *e = malloc(sizeof *e);
    if (e)
        *e = (entry){ad_buffer_view(buffer), .writes = writes,
                     .when_used = atomic_load(&buffer->writes), .active = active};
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!e || !ad_vector_reserve(&outside->entries, outside->entries.count + 1) ||
        !tsearch(e, &outside->tree, compare)) {
        free(e);
        return ad_fail_memory();
    }
    ad_view_hold(&e->whole);
    outside->entries.items[outside->entries.count++] = e;
    return AD_OK;
}

static ad_status see(ad_access_observer *witness, const ad_view *view)
{
    ad_outside *outside = (ad_outside *)witness;
    for (const ad_outside *loop = outside; loop; loop = loop->enclosing)
        for (size_t v = 0; loop->state && v < loop->count; v++)
            if (ad_views_overlap(view, &loop->state[v]))
                return ad_fail(
                    AD_ERROR_ARGUMENT,
                    "a step of \"%.100s\" uses view %zu of the state itself; use the views "
                    "that the step is lent, or a copy made before the loop",
                    loop->name, v);
    return note(outside, view->buffer, atomic_load(&view->buffer->writes), view->spec.adjoint);
}

ad_outside *ad_outside_observe(ad_outside *outside)
{
    if (outside)
        outside->witness.see = see;
    return (ad_outside *)ad_access_observer_set(outside ? &outside->witness : NULL);
}

void ad_outside_begin(ad_outside *outside)
{
    const ad_outside *enclosing = outside->enclosing = ad_outside_observe(NULL);
    if (ad_tangents_exist())
        outside->with_tangents = ad_tape_current();
    else if (enclosing && ad_recording_is_open())
        outside->with_tangents = enclosing->with_tangents;
}

ad_status ad_outside_refuse_tangents(const ad_outside *outside, const ad_tape *step)
{
    if (!outside->with_tangents)
        return AD_OK;
    AD_PAUSE_RECORDING;
    ad_tape_switch(outside->with_tangents);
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
                           outside->name);
    }
    return AD_OK;
}

void ad_outside_settle(ad_outside *outside)
{
    const bool doubled = outside->entries.count > 2 * outside->reviewed;
    forget(outside, doubled ? 0 : outside->settled, false);
    outside->settled = outside->entries.count;
    if (doubled)
        outside->reviewed = outside->settled;
}

void ad_outside_expect_writes(ad_outside *outside)
{
    for (size_t k = 0; k < outside->entries.count; k++)
        outside->entries.items[k]->rewritten = is_written(outside->entries.items[k]);
}

ad_status ad_outside_check_writes(const ad_outside *outside)
{
    for (size_t k = 0; k < outside->entries.count; k++) {
        const entry *e = outside->entries.items[k];
        if (e->rewound && e->rewritten && e->used &&
            atomic_load(&e->whole.buffer->writes) == e->when_rewound)
            return ad_fail(AD_ERROR_NUMERIC,
                           "\"%.100s\" did not repeat itself: its steps read a view, %s, that "
                           "they wrote only when first called; fill it before the loop",
                           outside->name, ad_view_to_text(&e->whole).text);
    }
    return AD_OK;
}

ad_status ad_outside_check(ad_outside *outside)
{
    ad_status status = AD_OK;
    for (size_t k = outside->settled; k < outside->entries.count; k++) {
        const entry *e = outside->entries.items[k];
        if (e->whole.buffer->adjoint && atomic_load(&e->whole.buffer->handles) && !is_written(e))
            status = ad_fail(AD_ERROR_NUMERIC,
                             "a step of \"%.100s\" did not repeat itself: it read a view, %s, that "
                             "the loop never used; leave `user` as it is until the last sweep",
                             outside->name, ad_view_to_text(&e->whole).text);
    }
    forget(outside, outside->settled, true);
    return status;
}

ad_status ad_outside_check_next(ad_outside *outside, bool due)
{
    bool idle = due;
    for (size_t k = 0; k < outside->entries.count; k++)
        compare_with_state(outside, outside->entries.items[k]);
    for (size_t v = 0; v < outside->count; v++)
        idle = idle && !outside->uses[v].written;
    for (size_t v = 0; v < outside->count; v++) {
        const ad_state_use *use = &outside->uses[v];
        if (!use->written && (idle ? use->other_written : use->other_discarded))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "no step of \"%.100s\" wrote next[%zu], but one wrote another view of "
                           "its size; store the new state in `next`, since a swap does not reach "
                           "it, and keep constant views out of the state",
                           outside->name, v);
    }
    return AD_OK;
}

static ad_status enter(entry *e)
{
    if (!(e->scratch = is_written(e)) && (e->active || e->whole.buffer->has_tangents))
        return ad_track_use_and_access(&e->whole, AD_READS);
    if (!e->scratch || !ad_recording_is_open())
        return ad_track_use(&e->whole);
    AD_TRY(ad_track_begin_rerun());
    AD_TRY(ad_track_use(&e->whole));
    ad_track_wrote(&e->whole);
    return ad_track_end_rerun();
}

ad_status ad_outside_enter(ad_outside *outside)
{
    forget(outside, 0, false);
    outside->settled = outside->entries.count;
    outside->state = NULL;
    outside->with_tangents = NULL;
    /* An enclosing loop's witness is told directly, since the writes have been made. */
    outside->enclosing = NULL;
    ad_outside *const enclosing = ad_outside_observe(NULL);
    ad_status status = AD_OK;
    for (size_t k = 0; k < outside->entries.count && status == AD_OK; k++) {
        entry *e = outside->entries.items[k];
        if (enclosing)
            status = note(enclosing, e->whole.buffer, e->writes, e->active);
        if (status == AD_OK)
            status = enter(e);
    }
    ad_outside_observe(enclosing);
    return status;
}

ad_status ad_outside_keep(ad_outside *outside)
{
    for (size_t k = 0; k < outside->entries.count; k++) {
        entry *e = outside->entries.items[k];
        AD_TRY(ad_saved_values_new(&e->whole, false, &e->kept));
    }
    return AD_OK;
}

static ad_status put(const entry *e, const ad_view *values)
{
    AD_TRY(ad_view_will_write(&e->whole));
    return ad_copy_values(&e->whole, values);
}

static ad_status check_unseeded(const ad_outside *outside, const entry *e)
{
    double largest;
    AD_TRY(ad_measure_adjoint(&e->whole, &largest));
    if (largest == 0)
        return AD_OK;
    return ad_fail(AD_ERROR_ARGUMENT,
                   "the result depends on what the steps of \"%.100s\" left in a view, %s, that is "
                   "not in their state; make it part of the state, or add to the step's cost",
                   outside->name, ad_view_to_text(&e->whole).text);
}

/* The user's memory is written only if it really differs, since it may be read-only. */
static ad_status rewind_values(entry *e)
{
    ad_view kept;
    AD_TRY(ad_saved_values_get(e->kept, &kept));
    if (kept.buffer == e->whole.buffer)
        return AD_OK;
    AD_SCOPED_VIEW met = {0};
    AD_SCOPED_MARKS marks = {0};
    double differs;
    AD_TRY(ad_view_temporary_same_strides(&kept, &met));
    AD_TRY(ad_copy_values(&met, &e->whole));
    AD_TRY(ad_compare(&met, &kept, 0, 1, &marks));
    AD_TRY(ad_marks_read(&marks, &differs));
    if (differs == 0)
        return AD_OK;
    e->met = ad_view_hold(&met);
    return put(e, &kept);
}

ad_status ad_outside_rewind(ad_outside *outside)
{
    for (size_t k = 0; k < outside->entries.count; k++) {
        entry *e = outside->entries.items[k];
        if (e->scratch)
            AD_TRY(check_unseeded(outside, e));
        if (is_gone(e))
            continue;
        e->rewound = true;
        e->writes = atomic_load(&e->whole.buffer->writes);
        AD_TRY(rewind_values(e));
        e->when_rewound = atomic_load(&e->whole.buffer->writes);
        e->used = false;
    }
    return AD_OK;
}

/* With the values, the count of writes goes back, so that an open recording can go on. */
static ad_status restore(const entry *e)
{
    ad_view values = e->met;
    if (!values.buffer)
        AD_TRY(ad_saved_values_get(e->kept, &values));
    if (values.buffer != e->whole.buffer)
        AD_TRY(put(e, &values));
    atomic_store(&e->whole.buffer->writes, e->writes);
    return AD_OK;
}

ad_status ad_outside_restore(ad_outside *outside, ad_status status)
{
    for (size_t k = 0; k < outside->entries.count; k++) {
        entry *e = outside->entries.items[k];
        const ad_status restored = e->rewound && is_written(e) && !is_gone(e) ? restore(e) : AD_OK;
        status = restored == AD_OK ? status : restored;
        e->rewound = false;
        ad_view_drop(&e->met);
    }
    return status;
}

void ad_outside_free(ad_outside *outside)
{
    forget(outside, 0, true);
    free(outside->entries.items);
}
