/* Adjoint hooks: tape nodes that hand an adjoint to a callback during each sweep, to read or to add
 * to. adtape-mpi uses them to send adjoints between ranks. The functions are declared in
 * <adtape/detail/extension.h>. */
#include "kernel/run/accumulate.h"
#include "tape/reader.h"
#include "view/state/copy.h"
#include "view/state/track.h"

typedef struct hook_node {
    ad_adjoint_hook_ hook;
    ad_view view;    /* has no buffer if the hook is on scalars, or on a view without an adjoint */
    bool scalars;    /* the hook is on scalars, not on a view */
    bool results;    /* the scalars are the node's outputs, not its operands */
    size_t count, k; /* each scalar has k tangents; `count` counts the scalars and their tangents */
    double adjoints[];
} hook_node;

ad_status ad_tape_probe_(bool *recording)
{
    const ad_tape *tape = ad_tape_current();
    *recording = tape != NULL;
    if (!tape)
        return AD_OK;
    AD_TRY(ad_record_check());
    if (tape->symbolic || tape->preaccumulation || ad_track_is_in_rerun())
        return ad_fail(AD_ERROR_STATE, "%s cannot hold communication; do it before or after",
                       tape->symbolic          ? "a loop's body"
                       : tape->preaccumulation ? "a preaccumulation"
                                               : "a solver's step or operator");
    return AD_OK;
}

static void release(void *data)
{
    hook_node *node = data;
    node->hook.release(node->hook.user);
    ad_view_drop(&node->view);
    free(node);
}

/* Shows the scalars' adjoints to the callback as a host view, and passes on to the operands what it
 * adds there. */
static ad_status pull_back_scalars(hook_node *node, const ad_call *call, const ad_tape *tape,
                                   double *adjoints)
{
    for (size_t i = 0; i < node->count; i++)
        node->adjoints[i] = node->results ? adjoints[call->node + 1 + i] : 0;
    const int64_t planes = (int64_t)node->k + 1;
    const ad_view_spec spec = {.rank = node->k ? 2 : 1,
                               .extents = {(int64_t)node->count / planes, planes}};
    ad_view *view;
    AD_TRY(ad_view_wrap(&spec, node->adjoints, NULL, &view));
    const ad_status status = node->hook.pullback(node->hook.user, view);
    ad_view_free(view);
    const ad_entry entry = ad_tape_entry(tape, call->node);
    for (size_t i = 0; i < entry.count; i++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, i);
        if (operand.active)
            adjoints[operand.node] += node->adjoints[i];
    }
    return status;
}

static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    AD_PAUSE_RECORDING;
    hook_node *node = call->data;
    if (node->scalars)
        return pull_back_scalars(node, call, tape, adjoints);
    ad_view adjoint;
    if (node->view.buffer)
        AD_TRY(ad_adjoint_open(&node->view, &adjoint));
    return node->hook.pullback(node->hook.user, node->view.buffer ? &adjoint : NULL);
}

/* Records a copy of the prototype with the operands x, unless `status` is a failure. It takes over
 * the prototype's view and user data in either case. */
static ad_status record(ad_status status, hook_node prototype, const ad_real *x)
{
    const size_t bytes = sizeof prototype + prototype.count * sizeof(double);
    hook_node *node = status == AD_OK ? malloc(bytes) : NULL;
    if (!node) {
        prototype.hook.release(prototype.hook.user);
        ad_view_drop(&prototype.view);
        return ad_tape_keep_error(status == AD_OK ? ad_fail_memory() : status);
    }
    *node = prototype;
    const ad_call call = {.name = node->hook.name,
                          .pullback = pull_back,
                          .release = release,
                          .data = node,
                          .carries_tangents = node->k > 0};
    AD_TRY(ad_record_call(call, bytes + prototype.hook.bytes, x, x ? prototype.count : 0));
    ad_tape_current()->swept_whole = true;
    return AD_OK;
}

ad_status ad_hook_view_(const ad_adjoint_hook_ *hook, ad_view *view)
{
    const ad_view held = view->spec.adjoint ? ad_view_hold(view) : (ad_view){0};
    return record(ad_track_use_and_access(view, AD_READS), (hook_node){.hook = *hook, .view = held},
                  NULL);
}

ad_status ad_hook_operands_(const ad_adjoint_hook_ *hook, const ad_real *x, size_t count, size_t k)
{
    return record(AD_OK,
                  (hook_node){.hook = *hook, .scalars = true, .count = count * (k + 1), .k = k}, x);
}

ad_status ad_hook_results_(const ad_adjoint_hook_ *hook, ad_real *y, size_t count, size_t k)
{
    const hook_node prototype = {
        .hook = *hook, .scalars = true, .results = true, .count = count * (k + 1), .k = k};
    AD_TRY(record(AD_OK, prototype, NULL));
    for (size_t i = 0; i < prototype.count; i++)
        y[i] = ad_record_leaf(AD_CODE_OUTPUT, y[i].value_);
    return ad_record_check();
}

void ad_hook_unrecorded_(ad_real *y, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] = ad_result_without_node(y[i].value_, true);
}

ad_status ad_hook_add_(ad_view *adjoint, ad_view *terms)
{
    if (adjoint->spec.space == terms->spec.space)
        return ad_view_accumulate(adjoint, terms);
    AD_SCOPED_VIEW moved;
    AD_TRY(ad_view_temporary_like(terms, adjoint->spec.space, &moved));
    AD_TRY(ad_copy_values(&moved, terms));
    return ad_view_accumulate(adjoint, &moved);
}
