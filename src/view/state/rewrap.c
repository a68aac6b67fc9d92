/* Compares a new wrap of some memory with the abandoned buffers that lay there, and records the
 * links between them. rewrap.h defines these terms. */
#include "view/state/rewrap.h"

#include "view/layout.h"
#include "view/state/copy.h"

/* The data of a link node: the same elements, as views of an abandoned buffer and of a later one.
 * The view state keeps both buffers alive. */
typedef struct ad_rewrap_link {
    ad_view earlier, later; /* in a failing link, `earlier` has no buffer */
    struct ad_rewrap_link *next;
} ad_rewrap_link;

ad_status ad_rewrap_will_write(ad_tracked_buffer *tracked, bool reads)
{
    ad_buffer *buffer = tracked->whole.buffer;
    if (buffer->owned || buffer->whole.stable || tracked->written || tracked->continues ||
        ad_fingerprints_exist(&tracked->first_values))
        return AD_OK;
    if (ad_fingerprints_exist(&tracked->fingerprints))
        return ad_fingerprints_clone(&tracked->first_values, &tracked->fingerprints);
    return reads ? ad_fingerprints_take(&tracked->first_values, buffer, false) : AD_OK;
}

/* Raises AD_FLAG_ABANDONED in the fingerprints, if there are any and the buffer differs from
 * them. */
static ad_status check_all(ad_fingerprints *fingerprints, const ad_tracked_buffer *tracked)
{
    return ad_fingerprints_exist(fingerprints)
               ? ad_fingerprints_check(fingerprints, &tracked->whole, AD_FLAG_ABANDONED, 1)
               : AD_OK;
}

void ad_rewrap_abandon(ad_tracked_buffer *tracked)
{
    if (!tracked->used)
        return;
    tracked->abandoned = true;
    /* Without the copy, any later view of the memory counts as partly changed. */
    if (check_all(&tracked->fingerprints, tracked) == AD_OK &&
        check_all(&tracked->first_values, tracked) == AD_OK)
        (void)ad_fingerprints_take(&tracked->last_values, tracked->whole.buffer, true);
}

/* Whether the tracked buffer is abandoned, and the view has some of its elements. */
static bool abandoned_memory_of(const ad_tracked_buffer *tracked, const ad_view *view)
{
    return tracked->abandoned && tracked->whole.spec.type == view->spec.type &&
           ad_views_overlap(&tracked->whole, view);
}

bool ad_rewrap_reuses_memory(const ad_view_state *state, const ad_view *view)
{
    const ad_tracked_buffer *tracked = state->tracked;
    while (tracked && !abandoned_memory_of(tracked, view))
        tracked = tracked->next;
    return tracked != NULL;
}

static bool have_same_elements(const ad_view *a, const ad_view *b)
{
    return ad_view_address(a) == ad_view_address(b) && ad_specs_match(&a->spec, &b->spec);
}

static uintptr_t begin_of(const ad_view *view)
{
    return (uintptr_t)ad_view_address(view);
}

static uintptr_t end_of(const ad_view *view)
{
    return begin_of(view) + ad_spec_span_bytes(&view->spec);
}

/* Whether `outer` is known to have all the elements of `inner`. */
static bool covers(const ad_view *outer, const ad_view *inner)
{
    return have_same_elements(outer, inner) ||
           (ad_view_is_dense(outer) && begin_of(outer) <= begin_of(inner) &&
            end_of(inner) <= end_of(outer));
}

/* Describes the view's elements as a part of another buffer that has them too. */
static ad_view within(ad_view view, ad_buffer *buffer)
{
    const size_t size = ad_type_size(view.spec.type);
    return (ad_view){.spec = view.spec,
                     .buffer = buffer,
                     .offset = (int64_t)((begin_of(&view) - (uintptr_t)buffer->data) / size)};
}

/* Finds the elements that two overlapping views share. False if no view can describe them. */
static bool find_common(const ad_view *a, const ad_view *b, ad_view *common)
{
    if (covers(a, b) || covers(b, a)) {
        *common = covers(a, b) ? *b : *a;
        return !ad_view_overlaps_itself(common);
    }
    const uintptr_t begin = AD_MAX(begin_of(a), begin_of(b)), end = AD_MIN(end_of(a), end_of(b));
    const size_t size = ad_type_size(a->spec.type);
    *common = (ad_view){.spec = {AD_SHAPE((int64_t)((end - begin) / size)), .strides = {1},
                                 .space = a->spec.space, .type = a->spec.type},
                        .buffer = a->buffer,
                        .offset = (int64_t)((begin - begin_of(a)) / size)};
    return ad_view_is_dense(a) && ad_view_is_dense(b);
}

/* Moves the later view's adjoint to the earlier one. A failing link instead refuses any adjoint
 * that is not 0. */
static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const ad_rewrap_link *link = call->data;
    (void)tape, (void)adjoints;
    if (ad_adjoint_is_zero(&link->later))
        return AD_OK;
    ad_view seeds, target;
    bool fresh, reached;
    AD_TRY(ad_adjoint_open(&link->later, &seeds));
    if (link->earlier.buffer) {
        AD_TRY(ad_adjoint_open_fresh(&link->earlier, &target, &fresh));
        AD_TRY((fresh ? ad_copy_values : ad_add_values)(&target, &seeds));
        return ad_adjoint_clear(&link->later);
    }
    AD_TRY(ad_view_find_nonzero(&seeds, &reached));
    if (!reached)
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, wraps memory that the recording wrote through a view that was "
                   "freed, and part of it has changed since, a refill would not show, or a "
                   "checkpointed step made the wrap; keep the first view and write with "
                   "ad_store, or fill the new one with ad_view_write",
                   ad_view_to_text(&link->later).text);
}

/* Records a link node, and appends the link to the state's list. */
static ad_status record(ad_view_state *state, ad_rewrap_link prototype)
{
    ad_rewrap_link *link = malloc(sizeof *link);
    if (!link)
        return ad_fail_memory();
    *link = prototype;
    AD_TRY(ad_record_call(
        (ad_call){.name = "view_wrap", .pullback = pull_back, .release = free, .data = link},
        sizeof *link, NULL, 0));
    if (state->last_link)
        state->last_link->next = link;
    else
        state->links = link;
    state->last_link = link;
    return AD_OK;
}

/* Applies the table in rewrap.h to one abandoned buffer. `from_parent` says that it is a parent
 * tape's, to whose sweep this tape cannot pass derivatives. */
static ad_status link_to(ad_view_state *state, ad_tracked_buffer *old, ad_tracked_buffer *later,
                         bool from_parent)
{
    const ad_view *whole = &later->whole;
    ad_rewrap_link link = {.later = *whole};
    ad_changes changes = {.changed = true, .kept = true};
    uint64_t changed_before_free = 0, differs_from_first = 1;
    ad_view common;
    if (ad_fingerprints_exist(&old->last_values) && find_common(&old->whole, whole, &common)) {
        link.later = within(common, whole->buffer);
        common = within(common, old->whole.buffer);
        AD_TRY(ad_fingerprints_find_changes(&old->last_values, &common, &changes));
        AD_TRY(
            ad_fingerprints_read_flag(&old->fingerprints, AD_FLAG_ABANDONED, &changed_before_free));
    }
    /* `differs_from_first` is 0 if the array was abandoned with the values that it had before any
     * write. */
    if (ad_fingerprints_exist(&old->first_values))
        AD_TRY(
            ad_fingerprints_read_flag(&old->first_values, AD_FLAG_ABANDONED, &differs_from_first));
    const bool same = !changes.changed && !changed_before_free;
    if (same && differs_from_first && !from_parent) {
        link.earlier = common;
        later->continues = true;
    } else if (!old->written || !(same || changes.kept)) {
        return AD_OK;
    }
    return record(state, link);
}

static ad_status link_to_parent_tapes(ad_view_state *state, ad_tracked_buffer *later)
{
    for (const ad_tape *tape = ad_tape_current()->parent; tape; tape = tape->parent)
        for (ad_tracked_buffer *old = tape->view_hooks ? ad_view_state_of(tape)->tracked : NULL;
             old; old = old->next)
            if (abandoned_memory_of(old, &later->whole))
                AD_TRY(link_to(state, old, later, true));
    return AD_OK;
}

/* Several abandoned buffers may have had one element. The sweep runs backwards and must meet the
 * newest of them first, so the oldest is recorded first. */
ad_status ad_rewrap_record_links(ad_view_state *state, ad_tracked_buffer *later)
{
    if (!ad_rewrap_reuses_memory(state, &later->whole))
        return link_to_parent_tapes(state, later);
    AD_VECTOR(ad_tracked_buffer *) owners = {0};
    ad_status status = AD_OK;
    for (ad_tracked_buffer *old = state->tracked; old && status == AD_OK; old = old->next) {
        if (!abandoned_memory_of(old, &later->whole))
            continue;
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
        status = ad_vector_push(&owners, old) ? AD_OK : ad_fail_memory();
        if (covers(&old->whole, &later->whole))
            break;
    }
    while (owners.count && status == AD_OK)
        status = link_to(state, owners.items[--owners.count], later, false);
    free(owners.items);
    return status;
}

void ad_rewrap_supersede(const ad_view_state *state, const ad_view *view)
{
    for (ad_tracked_buffer *old = state->tracked; old; old = old->next)
        if (abandoned_memory_of(old, view) && covers(view, &old->whole)) {
            old->abandoned = false;
            ad_fingerprints_drop(&old->first_values);
            ad_fingerprints_drop(&old->last_values);
        }
}

ad_status ad_rewrap_deliver(const ad_view_state *state)
{
    for (const ad_rewrap_link *link = state->links; link; link = link->next) {
        ad_view source, target;
        if (!link->earlier.buffer)
            continue;
        if (ad_adjoint_is_zero(&link->earlier)) {
            AD_TRY(ad_adjoint_clear(&link->later));
            continue;
        }
        AD_TRY(ad_adjoint_open(&link->earlier, &source));
        AD_TRY(ad_adjoint_open_fresh(&link->later, &target, &(bool){false}));
        AD_TRY(ad_copy_values(&target, &source));
    }
    return AD_OK;
}
