/* Differentiable copies: ad_deep_copy between views, and ad_view_read and ad_view_write between a
 * view and a plain C array. */
#include "library/array/copy.h"

#include "kernel/reverse/steep.h"
#include "kernel/run/accumulate.h"
#include "library/array/linear.h"
#include "view/state/copy.h"
#include "view/state/track.h"

#include <string.h>

typedef struct copy_node {
    ad_view destination, source; /* the source only if it has an adjoint */
    bool keeps_adjoint;
} copy_node;

static void release(void *data)
{
    copy_node *node = data;
    ad_view_drop(&node->destination);
    ad_view_drop(&node->source);
    free(node);
}

static ad_status clear_destination(const copy_node *node)
{
    return node->keeps_adjoint ? AD_OK : ad_adjoint_clear(&node->destination);
}

/* Adds the destination's adjoint to the source's, and clears the former. */
static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const copy_node *node = call->data;
    const ad_view *to = &node->destination, *from = &node->source;
    (void)tape, (void)adjoints;
    if (!from->buffer || ad_adjoint_is_zero(to))
        return clear_destination(node);
    ad_view seeds, target;
    bool fresh;
    AD_TRY(ad_adjoint_open(to, &seeds));
    AD_TRY(ad_adjoint_open_fresh(from, &target, &fresh));
    if (fresh) {
        AD_TRY(ad_copy_values(&target, &seeds));
        return clear_destination(node);
    }
    if (to->spec.space == from->spec.space && !ad_views_overlap(to, from)) {
        AD_TRY(ad_view_accumulate(&target, &seeds));
        return clear_destination(node);
    }
    /* The adjoints overlap or lie in different spaces, so the seeds go through a temporary. */
    AD_SCOPED_VIEW moved;
    AD_TRY(ad_view_temporary_like(&seeds, from->spec.space, &moved));
    AD_TRY(ad_copy_values(&moved, &seeds));
    AD_TRY(clear_destination(node));
    AD_TRY(ad_adjoint_open(from, &target));
    return ad_view_accumulate(&target, &moved);
}

ad_status ad_record_copy(const ad_view *destination, const ad_view *source, bool keeps_adjoint)
{
    copy_node *node = malloc(sizeof *node);
    if (!node)
        return ad_fail_memory();
    *node = (copy_node){.destination = ad_view_hold(destination), .keeps_adjoint = keeps_adjoint};
    if (source->spec.adjoint)
        node->source = ad_view_hold(source);
    AD_TRY(ad_record_call(
        (ad_call){.name = "deep_copy", .pullback = pull_back, .release = release, .data = node},
        sizeof *node, NULL, 0));
    const ad_view whole = ad_buffer_view(destination->buffer);
    ad_view_set_steep(destination, ad_view_is_steep(source),
                      !keeps_adjoint && ad_view_size(destination) == ad_view_size(&whole));
    return AD_OK;
}

/* Copies between views without tangents, and records the copy if derivatives are affected. */
static ad_status copy_flat(const ad_view *destination, const ad_view *source, const void *context)
{
    (void)context;
    AD_TRY(ad_track_use_and_access(source, AD_READS));
    AD_TRY(ad_track_use_and_access(destination, AD_OVERWRITES));
    if (source->spec.adjoint)
        AD_TRY(ad_track_check_active_store(destination, "ad_deep_copy"));
    AD_TRY((destination->buffer == source->buffer ? ad_view_will_write
                                                  : ad_view_will_replace)(destination));
    AD_TRY(ad_copy_values(destination, source));
    ad_track_wrote(destination);
    if (!ad_recording_is_open() || !destination->buffer->adjoint)
        return AD_OK;
    return ad_record_copy(destination, source, false);
}

static ad_status deep_copy(const ad_view *destination, const ad_view *source)
{
    AD_TRY(ad_copy_check(destination, source));
    return ad_linear_apply("ad_deep_copy", copy_flat, destination, source, NULL);
}

ad_status ad_deep_copy(ad_view *destination, ad_view *source)
{
    return ad_tape_keep_error(destination && source ? deep_copy(destination, source)
                                                    : ad_fail_null("the views"));
}

/* Copies a view's values to a wrapped host array, without recording anything. */
static ad_status read_values(const ad_view *host, const ad_view *view)
{
    const ad_view values = ad_view_plane_part(view, 0);
    /* Inside a loop's body, this gives the error for using a whole view there. */
    if (ad_tape_current() && ad_tape_current()->symbolic)
        return ad_tape_keep_error(ad_track_use(&values));
    AD_TRY(ad_view_will_write(host));
    return ad_copy_values(host, &values);
}

/* Copies a wrapped host array into a view. If the recording has not yet used the view, the write
 * sets its inputs and is not recorded: a recorded write would make the sweep clear the very
 * adjoints that the user wants to read. */
static ad_status write_values(const ad_view *view, const ad_view *host)
{
    if (!view->spec.adjoint || !ad_track_can_write_inputs(view))
        return deep_copy(view, host);
    ad_track_write_inputs(view);
    AD_PAUSE_RECORDING;
    return deep_copy(view, host);
}

/* Checks that the row-major C array fits the view, and copies in the given direction. */
static ad_status copy_with_array(const ad_view *view, const void *array, size_t bytes,
                                 bool into_view)
{
    const size_t count = (size_t)ad_view_size(view), each = ad_type_size(view->spec.type);
    if (bytes / each != count || bytes % each)
        return ad_fail(AD_ERROR_SHAPE,
                       "the array has %zu bytes, but the view has %zu elements of %zu bytes each; "
                       "give an array of the view's size and type",
                       bytes, count, each);
    if (!array && count)
        return ad_fail(AD_ERROR_ARGUMENT, "the array of a view's values must not be NULL");
    ad_view_spec spec = {.rank = view->spec.rank, .type = view->spec.type};
    memcpy(spec.extents, view->spec.extents, sizeof spec.extents);
    ad_view *host;
    AD_TRY(ad_view_wrap(&spec, (void *)array, NULL, &host));
    const ad_status status = into_view ? write_values(view, host) : read_values(host, view);
    ad_view_free(host);
    return status;
}

ad_status ad_view_write(ad_view *view, const void *values, size_t bytes)
{
    return ad_tape_keep_error(view ? copy_with_array(view, values, bytes, true)
                                   : ad_fail_null("the view"));
}

ad_status ad_view_read(ad_view *view, void *values, size_t bytes)
{
    return ad_tape_keep_error(view ? copy_with_array(view, values, bytes, false)
                                   : ad_fail_null("the view"));
}

ad_status ad_view_read_adjoint(ad_view *view, void *adjoints, size_t bytes)
{
    ad_view *adjoint;
    AD_TRY(ad_tape_keep_error(ad_view_adjoint(view, &adjoint)));
    const ad_status status = copy_with_array(adjoint, adjoints, bytes, false);
    ad_view_free(adjoint);
    return ad_tape_keep_error(status);
}
