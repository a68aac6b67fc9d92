/* ad_user_kernel: checks a user's own code on views, which may be a C loop or a CUDA launch, and
 * runs it as an operation of operation.h whose callbacks see addresses in place of views. */
#include "kernel/run/accumulate.h"
#include "library/array/operands.h"
#include "library/array/operation.h"
#include "tape/rules/call.h"
#include "tape/tape.h"
#include "view/state/copy.h"
#include "view/state/track.h"

enum {
    MAX_VIEWS = 1024, /* since each pair is tested for overlap */
    EVERY_ACCESS = AD_UPDATES | AD_SAVES_BEFORE | AD_SAVES_AFTER | AD_STOPS_GRADIENT
};

static void *address_of(const ad_view *view)
{
    return view->buffer ? ad_view_address(view) : NULL;
}

/* Calls the user's forward function or pullback, and turns what goes wrong there into errors. */
static ad_status call_back(ad_operation *operation, bool forward)
{
    const ad_user_kernel_spec *spec = &operation->spec;
    AD_SCOPED ad_user_array *arrays = ad_array_new(operation->count, sizeof *arrays);
    if (!arrays)
        return ad_fail_memory();
    for (size_t k = 0; k < operation->count; k++) {
        const ad_operation_view *view = &operation->views[k];
        arrays[k] = (ad_user_array){.spec = &view->values.spec,
                                    .values = forward ? address_of(&view->values) : NULL,
                                    .before = address_of(&view->before),
                                    .after = address_of(&view->after),
                                    .adjoint = address_of(&view->adjoint)};
    }
    const ad_user_call call = {.arrays = arrays,
                               .count = operation->count,
                               .x = operation->x,
                               .x_adjoint = forward ? NULL : operation->x_adjoint,
                               .n = operation->n,
                               .y = operation->y,
                               .y_adjoint = operation->y_adjoint,
                               .m = operation->m,
                               .stream = ad_stream_current(),
                               .user = spec->user};
    const int code = (forward ? spec->forward : spec->pullback)(&call);
    /* Queued work may still be writing the scalars. */
    const ad_status fenced =
        (forward ? call.m : call.n) ? ad_memory_of(arrays[0].spec->space)->fence() : AD_OK;
    const char *const which = forward ? "forward function" : "pullback";
    if (ad_end_leaked_recordings())
        return ad_fail(AD_ERROR_STATE,
                       "the %s of \"%.100s\" left a tape recording; it must end the recordings "
                       "that it begins",
                       which, spec->name);
    if (code != 0)
        return ad_fail(AD_ERROR_CALLBACK, "the %s of \"%.100s\" failed with code %d", which,
                       spec->name, code);
    return fenced;
}

static ad_status call_forward(ad_operation *operation)
{
    return call_back(operation, true);
}

/* Calls the user's pullback. A float32 adjoint may have a copy in doubles (`unrounded` in
 * view/view.h), which the user's code would not update. So each such adjoint among the first
 * `count` views is replaced by a zeroed temporary, which a loop adds to the adjoint and its copy
 * afterwards. The function recurses once for each. */
static ad_status pull_back_through_temporaries(ad_operation *operation, size_t count)
{
    ad_operation_view *view = operation->views + count;
    do {
        if (view == operation->views)
            return call_back(operation, false);
        view--;
    } while (ad_access_writes(view->access) || !view->adjoint.buffer ||
             !view->adjoint.buffer->unrounded);
    const ad_view adjoint = view->adjoint;
    AD_SCOPED_VIEW contribution = {0};
    AD_TRY(ad_view_temporary_same_strides(&adjoint, &contribution));
    AD_TRY(ad_zero_values(&contribution));
    view->adjoint = contribution;
    const ad_status status =
        pull_back_through_temporaries(operation, (size_t)(view - operation->views));
    view->adjoint = adjoint;
    return status == AD_OK ? ad_view_accumulate(&adjoint, &contribution) : status;
}

static ad_status call_pullback(ad_operation *operation)
{
    return pull_back_through_temporaries(operation, operation->count);
}

static const ad_operation_kind user_kind = {
    .forward = call_forward, .pullback = call_pullback, .same_strides = true};

/* Whether two views may share memory. Neither may be written, and at most one differentiated, since
 * a pullback cannot know that two adjoints are one, and would race. */
static bool may_overlap(const ad_user_view *a, const ad_user_view *b)
{
    return !ad_access_writes(a->access) && !ad_access_writes(b->access) &&
           !(ad_access_differentiates(a->view, a->access) &&
             ad_access_differentiates(b->view, b->access));
}

static ad_status check_view(const char *name, const ad_user_view *views, size_t k)
{
    const ad_user_view *given = &views[k];
    AD_TRY(ad_check_view("ad_user_kernel", given->view));
    AD_TRY(ad_check_same_space(name, views[0].view, given->view));
    if (!(given->access & AD_UPDATES) || given->access & ~EVERY_ACCESS)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%.100s: view %zu has the access %d; give AD_READS, AD_OVERWRITES or "
                       "AD_UPDATES, and join any other flags to it with |",
                       name, k, given->access);
    if (!may_overlap(given, given) && ad_view_overlaps_itself(given->view))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%.100s: view %zu overlaps itself, and is written or differentiated; pass "
                       "each element once, or a copy",
                       name, k);
    for (size_t j = 0; j < k; j++)
        if (!may_overlap(&views[j], given) && ad_views_overlap(views[j].view, given->view))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "%.100s: views %zu and %zu overlap, and so would writes to them or to "
                           "their adjoints; pass the memory once, with AD_UPDATES if it is read "
                           "and written, or pass a copy",
                           name, j, k);
    return AD_OK;
}

static ad_status check_arguments(const ad_user_kernel_spec *spec, const ad_user_view *views,
                                 size_t count)
{
    if (!spec->name || !spec->forward || !spec->pullback || (spec->user_bytes && !spec->user))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_user_kernel: the spec's name, forward and pullback must not be NULL, "
                       "nor its user if user_bytes is set");
    if (!views || count == 0)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%.100s: no views were given; for scalars alone, use ad_external",
                       spec->name);
    if (count > MAX_VIEWS || spec->user_bytes > PTRDIFF_MAX)
        return ad_fail(AD_ERROR_LIMIT,
                       "%.100s: %zu views and %zu bytes of user data are too many; a kernel takes "
                       "up to %d views",
                       spec->name, count, spec->user_bytes, MAX_VIEWS);
    for (size_t k = 0; k < count; k++)
        AD_TRY(check_view(spec->name, views, k));
    return AD_OK;
}

static ad_status run(const ad_user_kernel_spec *spec, const ad_user_view *views, size_t count,
                     const ad_real *x, size_t n, ad_real *y, size_t m)
{
    if (!spec)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_user_kernel: the spec must not be NULL");
    ad_status status = check_arguments(spec, views, count);
    if (status == AD_OK)
        status = ad_call_check_arrays("ad_user_kernel", x, n, y, m);
    if (status == AD_OK)
        return ad_operation_run(&user_kind, spec, views, count, x, n, y, m);
    if (spec->release)
        spec->release(spec->user);
    return status;
}

ad_status ad_user_kernel(const ad_user_kernel_spec *spec, const ad_user_view *views, size_t count,
                         const ad_real *x, size_t n, ad_real *y, size_t m)
{
    return ad_call_finish(run(spec, views, count, x, n, y, m), y, m);
}
