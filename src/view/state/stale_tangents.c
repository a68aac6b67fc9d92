#include "view/state/stale_tangents.h"

#include "view/layout.h"
#include "view/state/state.h"

typedef struct ad_value_plane {
    ad_view whole;    /* held */
    ad_buffer values; /* describes plane 0 as if it were a buffer, for the seal */
    ad_fingerprints seal;
    bool nested;     /* the buffer is, so an offset tells its plane */
    uint64_t writes; /* of the buffer, when the seal was last renewed */
} plane;

static void plane_free(plane *p)
{
    ad_fingerprints_drop(&p->seal);
    ad_view_drop(&p->whole);
    free(p);
}

void ad_sealed_values_free(ad_sealed_values *sealed, ad_fingerprint_pool *spares)
{
    for (size_t k = 0; k < sealed->planes.count; k++) {
        ad_fingerprints_drop_pooled(spares, &sealed->planes.items[k]->seal);
        plane_free(sealed->planes.items[k]);
    }
    free(sealed->planes.items);
    *sealed = (ad_sealed_values){0};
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
typedef struct reach {
    ad_view values; /* of its elements */
    bool has_first_tangents;
    bool settles; /* to assign it is to replace the values, or all of their tangents */
} reach;

static reach reach_of(plane *p, const ad_view *part)
{
    const reach everything = {ad_buffer_view(&p->values), true, true};
    if (!p->nested)
        return everything;
    const ad_view_spec *flat = &p->whole.spec;
    const int64_t planes = flat->extents[flat->rank - 1], step = flat->strides[flat->rank - 1];
    const int64_t first = plane_at(flat, part->offset);
    ad_view values = {part->spec, &p->values, part->offset - first * step};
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
    return (reach){values, has_first, first == 0 || (has_first && last == planes - 1)};
}

/* On the way, it drops the planes that nothing else holds. */
static plane *find(ad_sealed_values *sealed, const ad_buffer *buffer)
{
    for (size_t k = sealed->planes.count; k-- > 0;) {
        plane *p = sealed->planes.items[k];
        if (p->whole.buffer == buffer)
            return p;
        if (atomic_load(&p->whole.buffer->references) == 1) {
            sealed->planes.items[k] = sealed->planes.items[--sealed->planes.count];
            plane_free(p);
        }
    }
    return NULL;
}

static ad_status add(ad_sealed_values *sealed, ad_buffer *buffer)
{
    plane *p = calloc(1, sizeof *p);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (!p || !ad_vector_push(&sealed->planes, p)) {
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
        ad_fingerprints_take_pooled(&ad_view_state_current()->spares, &p->seal, &p->values);
    if (status != AD_OK)
        plane_free(sealed->planes.items[--sealed->planes.count]);
    return status;
}

/* The steps of a checkpointed loop are recorded again for a sweep, which needs no such check. */
static bool is_followed(const ad_buffer *buffer)
{
    return ad_recording_is_open() && !ad_tape_current()->parent && !buffer->whole.stable &&
           buffer->bytes;
}

static ad_status check(plane *p, const ad_view *part, int access)
{
    const reach r = reach_of(p, part);
    /* Forward mode reads all tangents of an element, so the first stands for them. */
    if (access & AD_READS && r.has_first_tangents)
        AD_TRY(ad_fingerprints_check(&p->seal, &r.values, 0, 1));
    else if (access & AD_OVERWRITES && r.settles)
        AD_TRY(ad_fingerprints_check_around(&p->seal, &r.values, 1));
    else
        return AD_OK;
    uint64_t changed;
    AD_TRY(ad_fingerprints_read_flag(&p->seal, 0, &changed));
    if (!changed)
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "the values of a view with tangents, %s, were written through a pointer between "
                   "two recorded uses, so their tangents are unknown; write them with ad_store, "
                   "or with ad_view_write to plane 0",
                   ad_view_to_text(&(ad_view){.spec = p->values.whole}).text);
}

ad_status ad_values_access(const ad_view *part, int access)
{
    static _Atomic uint64_t last_serial;
    ad_buffer *buffer = part->buffer;
    if (!is_followed(buffer) || part->spec.stable || !ad_view_size(part))
        return AD_OK;
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_sealed_values *sealed = &ad_view_state_current()->sealed_values;
    if (!atomic_load(&buffer->exposed)) {
        if (!sealed->serial)
            sealed->serial = atomic_fetch_add(&last_serial, 1) + 1;
        atomic_store(&buffer->last_recording, sealed->serial);
        return AD_OK;
    }
    plane *p = find(sealed, buffer);
    if (!p)
        return add(sealed, buffer);
    if (p->writes == atomic_load(&buffer->writes))
        return check(p, part, access);
    /* The library has written it apart from this recording, tangents and all. */
    const ad_view values = ad_buffer_view(&p->values);
    p->writes = atomic_load(&buffer->writes);
    return ad_fingerprints_update(&p->seal, &values);
}

ad_status ad_values_wrote(const ad_view *part)
{
    ad_view_state *book = ad_view_state_current();
    plane *p = book ? find(&book->sealed_values, part->buffer) : NULL;
    if (!p)
        return AD_OK;
    p->writes = atomic_load(&part->buffer->writes);
    if (!ad_view_size(part))
        return AD_OK;
    const reach r = reach_of(p, part);
    return r.settles ? ad_fingerprints_update(&p->seal, &r.values) : AD_OK;
}

ad_status ad_values_expose(ad_buffer *buffer)
{
    ad_view_state *book = ad_view_state_current();
    const uint64_t serial = book ? book->sealed_values.serial : 0;
    if (!serial || serial != atomic_load(&buffer->last_recording))
        return AD_OK;
    return add(&book->sealed_values, buffer);
}
