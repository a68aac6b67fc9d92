/* Makes new, wrapped, mirrored and temporary views, counts the references to their buffers, and
 * describes them for messages. */
#include "base/error.h"
#include "base/memory.h"
#include "view/spec.h"

#include <inttypes.h>
#include <stdio.h>

static void buffer_release(ad_buffer *buffer)
{
    while (buffer && atomic_fetch_sub(&buffer->references, 1) == 1) {
        ad_buffer *const adjoint = buffer->adjoint;
        if (buffer->adoption)
            ad_buffer_disown(buffer);
        else if (buffer->owned)
            ad_memory_of(buffer->space)
                ->release(buffer->data, buffer->bytes, buffer->transient && !buffer->exchanged);
        buffer_release(buffer->unrounded);
        free(buffer);
        buffer = adjoint;
    }
}

/* Makes a buffer that spans a complete spec: over `data`, or if that is NULL, over new memory. */
static ad_status buffer_new(const ad_view_spec *spec, void *data, bool transient, ad_buffer **made)
{
    ad_buffer *buffer = ad_array_new(1, sizeof *buffer);
    if (!buffer)
        return ad_fail_memory();
    atomic_init(&buffer->references, 1);
    atomic_init(&buffer->exposed, data != NULL);
    atomic_init(&buffer->thread, pthread_self());
    buffer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    buffer->whole = ad_view_flat_part(&(ad_view){.spec = *spec}).spec;
    buffer->space = spec->space;
    buffer->owned = !data;
    buffer->has_tangents = spec->tangents > 0;
    buffer->transient = transient;
    buffer->bytes = ad_spec_span_bytes(spec);
    const ad_status status =
        data ? AD_OK : ad_memory_of(spec->space)->allocate(buffer->bytes, transient, &data);
    if (status != AD_OK) {
        free(buffer);
        return status;
    }
    buffer->data = data;
    *made = buffer;
    return AD_OK;
}

ad_view ad_view_hold(const ad_view *view)
{
    if (view->buffer)
        atomic_fetch_add_explicit(&view->buffer->references, 1, memory_order_relaxed);
    return *view;
}

void ad_view_drop(ad_view *view)
{
    /* Most scoped views stay empty, and clearing one costs a small loop 1% of its time. */
    if (!view->buffer)
        return;
    buffer_release(view->buffer);
    *view = (ad_view){0};
}

ad_status ad_view_new_handle(const ad_view *view, ad_view **handle)
{
    *handle = malloc(sizeof **handle);
    if (!*handle)
        return ad_fail_memory();
    **handle = ad_view_hold(view);
    atomic_fetch_add(&view->buffer->handles, 1);
    return AD_OK;
}

/* Makes a view and its handle. Values or an adjoint whose address is NULL get new, zeroed
 * memory. */
static ad_status make_view(const ad_view_spec *spec, void *data, void *adjoint, ad_view **handle)
{
    AD_SCOPED_VIEW view = {.spec = *spec};
    AD_TRY(buffer_new(spec, data, false, &view.buffer));
    if (spec->adjoint)
        AD_TRY(buffer_new(spec, adjoint, false, &view.buffer->adjoint));
    return ad_view_new_handle(&view, handle);
}

ad_status ad_view_new(const ad_view_spec *spec, ad_view **view)
{
    if (view)
        *view = NULL;
    if (!spec || !view)
        return ad_fail_null(spec ? "view" : "spec");
    ad_view shape = {.spec = *spec};
    AD_TRY(ad_spec_accept(&shape.spec, false));
    if (ad_view_overlaps_itself(&shape))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the strides make elements of the new view overlap; give each element its "
                       "own address, or wrap memory of yours to repeat values");
    return make_view(&shape.spec, NULL, NULL, view);
}

static ad_status check_memory(const ad_view_spec *spec, const void *memory, const char *what)
{
    const size_t size = ad_type_size(spec->type);
    if ((uintptr_t)memory % size != 0)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the %s at %p is not aligned; put it at a multiple of its element size, %zu",
                       what, memory, size);
    return ad_memory_of(spec->space)->check_pointer(memory, ad_spec_span_bytes(spec));
}

static ad_status check_adjoint(const ad_view_spec *spec, void *data, void *adjoint)
{
    AD_TRY(check_memory(spec, adjoint, "adjoint"));
    if (ad_views_overlap(&(ad_view){.spec = *spec, .buffer = &(ad_buffer){.data = data}},
                         &(ad_view){.spec = *spec, .buffer = &(ad_buffer){.data = adjoint}}))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the adjoint overlaps the data; give it memory of its own");
    return AD_OK;
}

ad_status ad_view_wrap(const ad_view_spec *spec, void *data, void *adjoint, ad_view **view)
{
    /* Stands in for the NULL of an empty array, on which C allows no arithmetic. */
    static int64_t nothing;
    if (view)
        *view = NULL;
    if (!spec || !view)
        return ad_fail_null(spec ? "view" : "spec");
    ad_view_spec complete = *spec;
    complete.adjoint = spec->adjoint || adjoint;
    AD_TRY(ad_spec_accept(&complete, true));
    if (!data && ad_spec_span_bytes(&complete) > 0)
        return ad_fail_null("data");
    data = data ? data : &nothing;
    AD_TRY(check_memory(&complete, data, "data"));
    if (adjoint)
        AD_TRY(check_adjoint(&complete, data, adjoint));
    return make_view(&complete, data, adjoint, view);
}

ad_status ad_view_mirror(const ad_view *view, ad_space space, ad_view **mirror)
{
    if (mirror)
        *mirror = NULL;
    if (!view || !mirror)
        return ad_fail_null(view ? "mirror" : "view");
    AD_TRY(ad_space_validate(space));
    ad_view_spec spec = view->spec;
    spec.space = space;
    spec.stable = false; /* the promise was made for other memory */
    ad_spec_pack(&spec);
    return make_view(&spec, NULL, NULL, mirror);
}

ad_status ad_view_temporary(const ad_view_spec *spec, ad_view *view)
{
    ad_view prototype = {.spec = *spec};
    *view = (ad_view){0};
    prototype.spec.adjoint = false;
    AD_TRY(ad_spec_complete(&prototype.spec));
    ad_spec_pack(&prototype.spec);
    return ad_view_temporary_same_strides(&prototype, view);
}

ad_status ad_view_temporary_same_strides(const ad_view *prototype, ad_view *view)
{
    ad_view made = {.spec = prototype->spec};
    *view = (ad_view){0};
    made.spec.adjoint = false;
    AD_TRY(buffer_new(&made.spec, NULL, true, &made.buffer));
    *view = made;
    return AD_OK;
}

ad_status ad_view_temporary_like(const ad_view *prototype, ad_space space, ad_view *view)
{
    ad_view_spec spec = prototype->spec;
    spec.space = space;
    return ad_view_temporary(&spec, view);
}

const ad_view_spec *ad_view_describe(const ad_view *view)
{
    if (view)
        return &view->spec;
    (void)ad_fail_null("view");
    return NULL;
}

/* The limit on elements keeps the extents to 25 digits in all, so the text fits. */
ad_view_text ad_view_to_text(const ad_view *view)
{
    const ad_view_spec *spec = &view->spec;
    ad_view_text result = {"("};
    size_t length = 1;
    for (int d = 0; d < spec->rank; d++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   d ? ", " : "", spec->extents[d]);
    length +=
        (size_t)snprintf(result.text + length, sizeof result.text - length, ") %s in %s memory",
                         ad_type_to_text(spec->type), ad_space_to_text(spec->space));
    if (spec->tangents)
        snprintf(result.text + length, sizeof result.text - length, " with %d tangent%s",
                 spec->tangents, spec->tangents > 1 ? "s" : "");
    return result;
}
