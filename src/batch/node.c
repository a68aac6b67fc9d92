/* Records a batch as an operation on views (library/array/operation.h), or detaches it. */
#include "batch/node.h"

#include "batch/batch.h"
#include "kernel/run/accumulate.h"
#include "library/array/operation.h"
#include "view/state/track.h"

/* The data of the node. The operation's views are the batch's arguments, and then its results. */
typedef struct batch_node {
    ad_program *program; /* held, since the user may free it before the sweep */
    ad_batch_options options;
    /* These two belong to the call, so only `forward` may use them. */
    const ad_binding *binding;
    ad_batch_report *report;
} batch_node;

/* Whether derivatives could pass through the port: it is a result, or an argument with an
 * adjoint. */
static bool carries_derivatives(const ad_binding *b, size_t port)
{
    return port >= b->argument_count || b->views[port].spec.adjoint;
}

bool ad_batch_is_node(const ad_binding *b)
{
    /* A checkpointed step that runs unrecorded takes this route too, so that the checkpointed loop
     * sees the views that the step will use when it is recorded. */
    if (!ad_recording_is_open() && !ad_record_is_passive())
        return false;
    bool related = false;
    for (size_t p = 0; p < b->argument_count + b->result_count; p++) {
        const ad_view *view = &b->views[p];
        if (p >= b->argument_count && !view->spec.adjoint)
            return false;
        /* ad_batch_grad writes the arguments' adjoints itself, so for that call an adjoint alone
         * does not make the batch a part of the recording. */
        related |= p < b->argument_count && view->spec.adjoint && !b->differentiate;
        related |= carries_derivatives(b, p) && ad_view_is_tracked(view);
    }
    return related;
}

static ad_status forward(ad_operation *operation)
{
    const batch_node *node = operation->spec.user;
    return ad_batch_run(node->program, node->binding, node->report);
}

/* A batch overwrites adjoints, but a pullback must add to them. So the batch writes to these
 * temporaries. */
typedef struct argument_adjoints {
    ad_view views[AD_MAX_ARGUMENTS];
} argument_adjoints;

static void drop_adjoints(argument_adjoints *s)
{
    for (size_t a = 0; a < AD_LENGTH(s->views); a++)
        ad_view_drop(&s->views[a]);
}

static ad_status pullback(ad_operation *operation)
{
    const batch_node *node = operation->spec.user;
    const ad_operation_view *views = operation->views;
    const size_t arguments = node->program->argument_count, count = operation->count;
    __attribute__((cleanup(drop_adjoints))) argument_adjoints temporaries = {0};
    ad_binding b = {.argument_count = arguments,
                    .result_count = count - arguments,
                    .space = node->options.offload ? AD_CUDA : views[0].values.spec.space,
                    .first_item = node->options.first_item,
                    .items = node->options.items,
                    .seed = node->options.seed,
                    .offload_bytes = node->options.offload_bytes,
                    .threads = node->options.threads,
                    .offload = node->options.offload,
                    .differentiate = true};
    size_t widths[2 * AD_MAX_ARGUMENTS];
    for (size_t p = 0; p < count; p++) {
        ad_view_spec spec = views[p].values.spec;
        widths[p] = (size_t)spec.extents[spec.rank - 1];
        spec.type = AD_FLOAT64;
        if (p < arguments && views[p].adjoint.buffer)
            AD_TRY(ad_view_temporary(&spec, &temporaries.views[p]));
        b.views[p] = views[p].before;
        b.views[count + p] = p < arguments ? temporaries.views[p] : views[p].adjoint;
    }
    ad_binding_lay_out(&b, widths);
    AD_TRY(ad_batch_run(node->program, &b, &(ad_batch_report){0}));
    for (size_t a = 0; a < arguments; a++)
        if (temporaries.views[a].buffer)
            AD_TRY(ad_view_accumulate(&views[a].adjoint, &temporaries.views[a]));
    return AD_OK;
}

static void release(void *node)
{
    ad_program_free(((batch_node *)node)->program);
}

ad_status ad_batch_record(const ad_program *program, const ad_binding *b, ad_batch_report *report)
{
    static const ad_operation_kind kind = {.forward = forward, .pullback = pullback};
    const size_t count = b->argument_count + b->result_count;
    ad_user_view views[2 * AD_MAX_ARGUMENTS];
    for (size_t p = 0; p < count; p++)
        views[p] =
            (ad_user_view){(ad_view *)&b->views[p],
                           p < b->argument_count ? AD_READS | AD_SAVES_BEFORE : AD_OVERWRITES};
    batch_node node = {.program = ad_program_retain(program),
                       .options = {.threads = b->threads,
                                   .offload = b->offload,
                                   .offload_bytes = b->offload_bytes,
                                   .items = b->items,
                                   .first_item = b->first_item,
                                   .seed = b->seed},
                       .binding = b,
                       .report = report};
    const ad_user_kernel_spec spec = {
        .name = "batch", .user = &node, .user_bytes = sizeof node, .release = release};
    return ad_operation_run(&kind, &spec, views, count, NULL, 0, NULL, 0);
}

ad_status ad_batch_detach(const ad_binding *b)
{
    if (!ad_recording_is_open())
        return AD_OK;
    if (ad_tape_current()->symbolic)
        return ad_fail(AD_ERROR_STATE, "a loop's body cannot hold a batch, which would run once "
                                       "and not for each item; call it before or after");
    const size_t count = b->argument_count + b->result_count;
    for (size_t p = 0; p < count; p++)
        if (carries_derivatives(b, p))
            AD_TRY(ad_refuse_tracked_view(&b->views[p], "a batch"));
    for (size_t p = b->argument_count; p < count; p++)
        AD_TRY(
            ad_track_detached_result(&b->views[p], b->views, b->argument_count, b->differentiate));
    return AD_OK;
}

ad_status ad_batch_keep_error(ad_status status)
{
    return status == AD_ERROR_DIVERGED || status == AD_ERROR_CANCELLED ? status
                                                                       : ad_tape_keep_error(status);
}
