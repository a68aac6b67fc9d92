/* Lays out the fingerprints of a buffer (fingerprints.h), and turns each request about a part of it
 * into a scan (view/fingerprint_scan.h), which the buffer's memory space runs. */
#include "view/state/fingerprints.h"

#include "base/error.h"
#include "view/fingerprint_scan.h"
#include "view/layout.h"

enum {
    /* Larger buffers are hashed. A copy tells exactly which element changed, where a hash blames a
     * whole block. Up to this size a copy stays in the processor's cache, and costs no more. */
    MOST_COPIED_BYTES = 1 << 18,
    POOL_CAPACITY = 32, /* so that a tape's pool holds at most 8 MiB */
    FLAG_WORDS = 16     /* two flags, and padding that keeps the fingerprints aligned */
};

_Static_assert(AD_SCAN_RANK == AD_MAX_RANK, "a scan has room for every dimension");

/* The 64-bit words that hold the flags and this many bytes of fingerprints. */
static int64_t words_for(size_t bytes)
{
    return FLAG_WORDS + (int64_t)(bytes + 7) / 8;
}

static ad_status allocate(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints, ad_space space,
                          size_t bytes)
{
    const int64_t words = words_for(bytes);
    for (size_t k = space == AD_HOST ? pool->count : 0; k-- > 0;)
        if (pool->items[k].spec.extents[0] == words) {
            fingerprints->memory = pool->items[k];
            pool->items[k] = pool->items[--pool->count];
            return AD_OK;
        }
    return ad_view_temporary(&(ad_view_spec){AD_SHAPE(words), .space = space, .type = AD_INT64},
                             &fingerprints->memory);
}

static unsigned long long *flags_of(const ad_fingerprints *fingerprints)
{
    return (unsigned long long *)ad_view_address(&fingerprints->memory);
}

/* The index among the copies of the element at this offset in the buffer. It is affine in the
 * element's indices, so any part of the buffer has strides among the copies too. */
static int64_t place_of_copy(const ad_fingerprints *fingerprints, const ad_buffer *buffer,
                             int64_t offset)
{
    if (!fingerprints->packed)
        return offset;
    int order[AD_MAX_RANK];
    ad_spec_order(&buffer->whole, order);
    int64_t place = 0;
    for (int k = buffer->whole.rank; k-- > 0;) {
        const int64_t extent = buffer->whole.extents[order[k]],
                      stride = buffer->whole.strides[order[k]];
        if (extent > 1) {
            place = place * extent + offset / stride;
            offset %= stride;
        }
    }
    return place;
}

/* Describes the part to the scan as rows. From the smallest stride up, a dimension joins the row if
 * it continues it, and otherwise counts rows. With hashes, a row may also pass over gaps that are
 * shorter than a block, since those blocks are visited anyway. */
static void plan_rows(const ad_fingerprints *fingerprints, const ad_view *part, ad_scan *scan)
{
    int order[AD_MAX_RANK];
    ad_spec_order(&part->spec, order);
    int64_t rows = 1;
    bool solid = true; /* every element of a row belongs to the part */
    scan->length = scan->step = scan->copy_step = 1;
    scan->offset = part->offset;
    scan->copy_offset = place_of_copy(fingerprints, part->buffer, part->offset);
    for (int k = 0; k < part->spec.rank; k++) {
        const int64_t extent = part->spec.extents[order[k]], stride = part->spec.strides[order[k]];
        if (extent == 1 || stride == 0)
            continue;
        const int64_t copy_stride =
            place_of_copy(fingerprints, part->buffer, part->offset + stride) - scan->copy_offset;
        if (scan->length == 1 && !scan->hashed) {
            scan->length = extent;
            scan->step = stride;
            scan->copy_step = copy_stride;
        } else if (stride == scan->length * scan->step &&
                   copy_stride == scan->length * scan->copy_step) {
            scan->length *= extent;
        } else if (scan->step == 1 && !fingerprints->packed &&
                   (stride < scan->length || (scan->hashed && stride <= AD_SCAN_BLOCK))) {
            solid &= stride < scan->length;
            scan->length += (extent - 1) * stride;
        } else {
            scan->extents[scan->rank] = extent;
            scan->copy_strides[scan->rank] = copy_stride;
            scan->strides[scan->rank] = stride;
            scan->rank++;
            rows *= extent;
        }
    }
    if (!solid && scan->action == AD_SCAN_CHECK_EDGES)
        scan->action = AD_SCAN_CHECK;
    /* A row may begin anywhere in a block, so this many elements before it may be scanned too. */
    const int64_t lead = scan->hashed ? AD_SCAN_BLOCK - 1 : 0;
    scan->chunks = (lead + scan->length + AD_SCAN_CHUNK - 1) / AD_SCAN_CHUNK;
    scan->tasks = rows * scan->chunks;
}

/* Completes the scan and runs it over the part. The caller has set its action, and for a check its
 * stamp. Its fingerprints and flags are those of the first argument, unless the caller has set
 * others. */
static ad_status run(ad_fingerprints *fingerprints, const ad_view *part, ad_scan scan)
{
    if (!ad_view_size(part))
        return AD_OK;
    if (scan.stamp && !fingerprints->checked) {
        AD_TRY(
            ad_memory_of(part->spec.space)->zero(flags_of(fingerprints), 2 * sizeof *scan.flags));
        fingerprints->checked = true;
    }
    const size_t size = ad_type_size(part->spec.type);
    scan.data = part->buffer->data;
    if (ad_fingerprints_exist(fingerprints)) {
        scan.fingerprints =
            scan.fingerprints ? scan.fingerprints : flags_of(fingerprints) + FLAG_WORDS;
        scan.flags = scan.flags ? scan.flags : flags_of(fingerprints);
    }
    scan.count = (int64_t)(part->buffer->bytes / size);
    scan.hashed = fingerprints->hashed;
    scan.wide = size == 8;
    plan_rows(fingerprints, part, &scan);
    if (part->spec.space == AD_CUDA)
        return ad_cuda_scan(&scan);
    ad_host_scan(&scan, fingerprints->threads);
    return AD_OK;
}

static ad_status make(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints, ad_buffer *buffer,
                      bool exact)
{
    const ad_view whole = ad_buffer_view(buffer);
    /* A view with gaps is not hashed: its blocks would include the gaps, which the user may
     * write. */
    fingerprints->hashed = !exact && buffer->bytes > MOST_COPIED_BYTES && ad_view_is_dense(&whole);
    const size_t blocks = (size_t)ad_view_size(&whole) / AD_SCAN_BLOCK + 1;
    fingerprints->packed = !ad_view_is_dense(&whole) && ad_spec_is_nested(&whole.spec);
    const size_t packed_bytes = ad_view_bytes(&whole);
    AD_TRY(allocate(pool, fingerprints, buffer->space,
                    fingerprints->hashed   ? 8 * blocks
                    : fingerprints->packed ? packed_bytes
                                           : buffer->bytes));
    const ad_status status = ad_fingerprints_update(fingerprints, &whole);
    if (status != AD_OK)
        ad_fingerprints_drop(fingerprints);
    return status;
}

ad_status ad_fingerprints_clone(ad_fingerprints *fingerprints, const ad_fingerprints *prototype)
{
    const ad_buffer *source = prototype->memory.buffer;
    *fingerprints = (ad_fingerprints){.hashed = prototype->hashed, .packed = prototype->packed};
    AD_TRY(ad_view_temporary(&prototype->memory.spec, &fingerprints->memory));
    return ad_memory_of(source->space)->copy(flags_of(fingerprints), source->data, source->bytes);
}

ad_status ad_fingerprints_take(ad_fingerprints *fingerprints, ad_buffer *buffer, bool exact)
{
    return make(&(ad_fingerprint_pool){0}, fingerprints, buffer, exact);
}

ad_status ad_fingerprints_take_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints,
                                      ad_buffer *buffer)
{
    return make(pool, fingerprints, buffer, false);
}

void ad_fingerprints_drop_pooled(ad_fingerprint_pool *pool, ad_fingerprints *fingerprints)
{
    const ad_view_spec *spec = &fingerprints->memory.spec;
    if (ad_fingerprints_exist(fingerprints) && spec->space == AD_HOST &&
        pool->count < POOL_CAPACITY && spec->extents[0] <= words_for(MOST_COPIED_BYTES) &&
        ad_vector_push(pool, fingerprints->memory))
        *fingerprints = (ad_fingerprints){0};
    ad_fingerprints_drop(fingerprints);
}

void ad_fingerprint_pool_free(ad_fingerprint_pool *pool)
{
    for (size_t k = 0; k < pool->count; k++)
        ad_view_drop(&pool->items[k]);
    free(pool->items);
    *pool = (ad_fingerprint_pool){0};
}

void ad_fingerprints_drop(ad_fingerprints *fingerprints)
{
    if (!ad_fingerprints_exist(fingerprints))
        return;
    ad_view_drop(&fingerprints->memory);
    *fingerprints = (ad_fingerprints){0};
}

ad_status ad_fingerprints_update(ad_fingerprints *fingerprints, const ad_view *part)
{
    return run(fingerprints, part, (ad_scan){.action = AD_SCAN_TAKE});
}

ad_status ad_fingerprints_check(ad_fingerprints *fingerprints, const ad_view *part, int which,
                                uint64_t stamp)
{
    return run(fingerprints, part,
               (ad_scan){.action = AD_SCAN_CHECK,
                         .flags = flags_of(fingerprints) + which,
                         .stamp = stamp});
}

ad_status ad_fingerprints_check_around(ad_fingerprints *fingerprints, const ad_view *part,
                                       uint64_t stamp)
{
    if (!fingerprints->hashed || ad_view_fills_buffer(part))
        return AD_OK;
    return run(fingerprints, part, (ad_scan){.action = AD_SCAN_CHECK_EDGES, .stamp = stamp});
}

ad_status ad_fingerprints_read_flag(const ad_fingerprints *fingerprints, int which, uint64_t *stamp)
{
    *stamp = 0;
    if (!fingerprints->checked)
        return AD_OK;
    return ad_memory_of(fingerprints->memory.spec.space)
        ->to_host(stamp, flags_of(fingerprints) + which, sizeof *stamp);
}

/* Compares the part with the copies at `reference`, or if that is NULL, with the fingerprints. */
static ad_status find_changes_against(ad_fingerprints *fingerprints, const ad_view *part,
                                      void *reference, ad_changes *changes)
{
    uint64_t changed, kept;
    fingerprints->checked = false;
    AD_TRY(run(fingerprints, part,
               (ad_scan){.action = AD_SCAN_FIND_CHANGES, .fingerprints = reference, .stamp = 1}));
    AD_TRY(ad_fingerprints_read_flag(fingerprints, 0, &changed));
    AD_TRY(ad_fingerprints_read_flag(fingerprints, 1, &kept));
    *changes = (ad_changes){.changed = changed != 0, .kept = kept != 0};
    return AD_OK;
}

ad_status ad_fingerprints_find_changes(ad_fingerprints *fingerprints, const ad_view *part,
                                       ad_changes *changes)
{
    return find_changes_against(fingerprints, part, NULL, changes);
}

/* Compares the view with its own memory. Nothing differs, so `kept` says whether an element is not
 * 0. */
ad_status ad_view_find_nonzero(const ad_view *view, bool *found)
{
    __attribute__((cleanup(ad_fingerprints_drop))) ad_fingerprints flags = {0};
    ad_changes changes;
    AD_TRY(allocate(&(ad_fingerprint_pool){0}, &flags, view->spec.space, 0));
    AD_TRY(find_changes_against(&flags, view, view->buffer->data, &changes));
    *found = changes.kept;
    return AD_OK;
}

/* The view's own memory stands in for the copies, which this action fills with NaN. */
ad_status ad_poison_values(const ad_view *view)
{
    return run(&(ad_fingerprints){0}, view,
               (ad_scan){.action = AD_SCAN_POISON, .fingerprints = view->buffer->data});
}
