/* Keeps fingerprints of the values, plane 0, of each buffer with tangents whose address the user
 * has. See stale_tangents.h. Operations see such a buffer as flat, with a last dimension that
 * counts its planes, so most of the work is to find which values belong to the part that an
 * operation touches. */
#include "view/state/stale_tangents.h"

#include "view/layout.h"
#include "view/state/state.h"

/* The fingerprints of one buffer's values. */
typedef struct ad_value_plane {
    ad_view whole;    /* all of the buffer, which this keeps alive */
    ad_buffer values; /* describes plane 0 as if it were a buffer, to take its fingerprints */
    ad_fingerprints fingerprints; /* of `values` */
    bool nested;     /* ad_spec_is_nested holds for the buffer, so an offset tells its plane */
    uint64_t writes; /* the buffer's count of writes, when this recording last saw it */
} plane;

static void plane_free(plane *p)
{
    ad_fingerprints_drop(&p->fingerprints);
    ad_view_drop(&p->whole);
    free(p);
}

void ad_value_planes_free(ad_value_planes *list, ad_fingerprint_pool *pool)
{
    for (size_t k = 0; k < list->planes.count; k++) {
        ad_fingerprints_drop_pooled(pool, &list->planes.items[k]->fingerprints);
        plane_free(list->planes.items[k]);
    }
    free(list->planes.items);
    *list = (ad_value_planes){0};
}

/* The plane that an offset lies in, in a nested buffer. */
static int64_t plane_at(const ad_view_spec *flat, int64_t offset)
{
    const int last = flat->rank - 1;
    int order[AD_MAX_RANK];
    ad_spec_order(flat, order);
    for (int k = last; order[k] != last; k--)
        if (flat->extents[order[k]] > 1)
            offset %= flat->strides[order[k]];
    return offset / flat->strides[last];
}

/* What a part of a buffer touches. */
typedef struct touched {
    ad_view values;          /* the values of the elements that it has in any plane */
    bool has_first_tangents; /* it includes plane 1 */
    bool replaces_element;   /* it includes the values, or all of their tangents */
} touched;

/* Where the part cannot be taken apart into elements and planes, it counts as touching
 * everything. */
static touched touched_by(plane *p, const ad_view *part)
{
    const touched everything = {
        .values = ad_buffer_view(&p->values), .has_first_tangents = true, .replaces_element = true};
    if (!p->nested)
        return everything;
    const ad_view_spec *flat = &p->whole.spec;
    const int64_t planes = flat->extents[flat->rank - 1], step = flat->strides[flat->rank - 1];
    const int64_t first = plane_at(flat, part->offset);
    ad_view values = {
        .spec = part->spec, .buffer = &p->values, .offset = part->offset - first * step};
    int64_t last = first, end = part->offset;
    for (int d = 0; d < part->spec.rank; d++) {
        const int64_t steps = part->spec.extents[d] - 1, stride = part->spec.strides[d];
        const int64_t rise = steps ? plane_at(flat, part->offset + stride) - first : 0;
        end += steps * stride;
        last += steps * rise;
        /* A dimension that runs through elements and planes alike cannot be taken apart. */
        if (rise && stride != rise * step)
            return everything;
        if (rise)
            values.spec.extents[d] = 1;
    }
    if (last != plane_at(flat, end))
        return everything;
    const bool has_first = first <= 1 && last >= 1;
    return (touched){.values = values,
                     .has_first_tangents = has_first,
                     .replaces_element = first == 0 || (has_first && last == planes - 1)};
}

/* Returns the buffer's entry, or NULL. On the way it drops the entries of buffers that nothing else
 * keeps alive. */
static plane *find(ad_value_planes *list, const ad_buffer *buffer)
{
    for (size_t k = list->planes.count; k-- > 0;) {
        plane *p = list->planes.items[k];
        if (p->whole.buffer == buffer)
            return p;
        if (atomic_load(&p->whole.buffer->references) == 1) {
            list->planes.items[k] = list->planes.items[--list->planes.count];
            plane_free(p);
        }
    }
    return NULL;
}

/* Makes an entry for the buffer, with fingerprints of its present values. */
static ad_status add(ad_value_planes *list, ad_buffer *buffer)
{
    plane *p = calloc(1, sizeof *p);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!p || !ad_vector_push(&list->planes, p)) {
        free(p);
        return ad_fail_memory();
    }
    const ad_view whole = ad_buffer_view(buffer);
    p->whole = ad_view_hold(&whole);
    p->writes = atomic_load(&buffer->writes);
    p->nested = ad_spec_is_nested(&whole.spec);
    p->values.whole = whole.spec;
    p->values.whole.rank--;
    p->values.space = buffer->space;
    p->values.data = buffer->data;
    p->values.bytes = ad_spec_span_bytes(&p->values.whole);
    const ad_status status =
        ad_fingerprints_take_pooled(&ad_view_state_current()->pool, &p->fingerprints, &p->values);
    if (status != AD_OK)
        plane_free(list->planes.items[--list->planes.count]);
    return status;
}

/* Whether the current recording checks this buffer. A tape with a parent does not: it records a
 * checkpointed step again for a sweep, which needs no such check. */
static bool is_checked(const ad_buffer *buffer)
{
    return ad_recording_is_open() && !ad_tape_current()->parent && !buffer->whole.stable &&
           buffer->bytes;
}

static ad_status check(plane *p, const ad_view *part, int access)
{
    const touched r = touched_by(p, part);
    /* Forward mode reads all tangents of an element, so the first stands for them. */
    if (access & AD_READS && r.has_first_tangents)
        AD_TRY(ad_fingerprints_check(&p->fingerprints, &r.values, 0, 1));
    else if (access & AD_OVERWRITES && r.replaces_element)
        AD_TRY(ad_fingerprints_check_around(&p->fingerprints, &r.values, 1));
    else
        return AD_OK;
    uint64_t changed;
    AD_TRY(ad_fingerprints_read_flag(&p->fingerprints, 0, &changed));
    if (!changed)
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "the values of a view with tangents, %s, were written through a pointer between "
                   "two recorded uses, so their tangents are unknown; write them with ad_store, "
                   "or with ad_view_write to plane 0",
                   ad_view_to_text(&(ad_view){.spec = p->values.whole}).text);
}

ad_status ad_value_planes_access(const ad_view *part, int access)
{
    static _Atomic uint64_t last_serial;
    ad_buffer *buffer = part->buffer;
    if (!is_checked(buffer) || part->spec.stable || !ad_view_size(part))
        return AD_OK;
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_value_planes *list = &ad_view_state_current()->value_planes;
    /* The user cannot write this buffer yet. Note the use, for ad_value_planes_expose. */
    if (!atomic_load(&buffer->exposed)) {
        if (!list->serial)
            list->serial = atomic_fetch_add(&last_serial, 1) + 1;
        atomic_store(&buffer->last_recording, list->serial);
        return AD_OK;
    }
    plane *p = find(list, buffer);
    if (!p)
        return add(list, buffer);
    if (p->writes == atomic_load(&buffer->writes))
        return check(p, part, access);
    /* The library wrote the buffer outside this recording, and so kept its tangents right. */
    const ad_view values = ad_buffer_view(&p->values);
    p->writes = atomic_load(&buffer->writes);
    return ad_fingerprints_update(&p->fingerprints, &values);
}

ad_status ad_value_planes_wrote(const ad_view *part)
{
    ad_view_state *state = ad_view_state_current();
    plane *p = state ? find(&state->value_planes, part->buffer) : NULL;
    if (!p)
        return AD_OK;
    p->writes = atomic_load(&part->buffer->writes);
    if (!ad_view_size(part))
        return AD_OK;
    const touched r = touched_by(p, part);
    return r.replaces_element ? ad_fingerprints_update(&p->fingerprints, &r.values) : AD_OK;
}

ad_status ad_value_planes_expose(ad_buffer *buffer)
{
    ad_view_state *state = ad_view_state_current();
    const uint64_t serial = state ? state->value_planes.serial : 0;
    if (!serial || serial != atomic_load(&buffer->last_recording))
        return AD_OK;
    return add(&state->value_planes, buffer);
}
