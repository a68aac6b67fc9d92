/* ad_load, ad_store and ad_store_add. Inside a parallel loop's body they add an access to its trace
 * (loop.h). Outside one, each runs as a loop of one item over a view of one element, so it works in
 * any memory space and is differentiated as any loop is. In the body of a tape's ad_for, ad_while
 * or ad_if, that is put off until a turn reaches the access. */
#include "kernel/loop.h"
#include "kernel/trace/tangents.h"
#include "tape/record.h"

#include <math.h>

/* An access outside a body. `code` is AD_TRACED_LOAD, AD_TRACED_ASSIGN or AD_TRACED_ADD. */
typedef struct single {
    int code;
    ad_view element;
    ad_real value;
} single;

static void touch(const ad_real *index, ad_real *terms, void *context)
{
    const single *s = context;
    terms[0] = ad_trace_element(s->code, &s->element, index, s->value);
}

/* Makes the access as a loop of its own. A load's value is that loop's one reduction. */
static ad_status access_now(int code, const ad_view *view, const ad_real *index, ad_real *value)
{
    single s = {.code = code, .element = *view, .value = *value};
    s.element.spec.rank = 0;
    for (int d = 0; d < view->spec.rank; d++) {
        const double i = ad_value(index[d]);
        if (!(i >= 0 && i < (double)view->spec.extents[d] && i == floor(i)))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "index %.17g is out of range, or not a whole number, in dimension %d of "
                           "a view, %s",
                           i, d, ad_view_to_text(view).text);
        s.element.offset += (int64_t)i * view->spec.strides[d];
        s.element.spec.extents[d] = s.element.spec.strides[d] = 0;
    }
    /* The maximum of one term has exactly that term's bits, but only a sum is differentiated. */
    const bool has_slope = view->spec.adjoint || view->spec.tangents;
    const ad_op op = has_slope && ad_tape_current() ? AD_OP_ADD : AD_OP_FMAX;
    const ad_loop loop = {.body = touch,
                          .user = &s,
                          .reductions = &op,
                          .count = code == AD_TRACED_LOAD,
                          .threads = 1};
    return ad_loop_run(&loop, value);
}

/* An access that the body of ad_for, ad_while or ad_if makes on a tape, in each turn that reaches
 * it. Its operands are the indices, and then the value that it stores. */
typedef struct deferred_access {
    int code;
    ad_view view; /* held */
} deferred_access;

static ad_status make_deferred(void *data, const ad_real *x, ad_real *y)
{
    const deferred_access *deferred = data;
    const bool loads = deferred->code == AD_TRACED_LOAD;
    ad_real value = loads ? ad_const(0) : x[deferred->view.spec.rank];
    AD_TRY(access_now(deferred->code, &deferred->view, x, &value));
    if (loads)
        *y = value;
    return AD_OK;
}

static bool is_same_access(const void *a, const void *b)
{
    const deferred_access *p = a, *q = b;
    return p->code == q->code && ad_is_same_view(&p->view, &q->view);
}

static void release_deferred(void *data)
{
    ad_view_drop(&((deferred_access *)data)->view);
    free(data);
}

static ad_status defer(int code, const ad_view *view, const ad_real *index, ad_real *value)
{
    static const ad_deferred repeatable = {.make = make_deferred, .is_same = is_same_access};
    static const ad_deferred other = {
        .make = make_deferred, .is_same = is_same_access, .has_effect = true};
    deferred_access *deferred = malloc(sizeof *deferred);
    if (!deferred)
        return ad_fail_memory();
    *deferred = (deferred_access){.code = code, .view = ad_view_hold(view)};
    ad_real x[AD_MAX_RANK + 1];
    const size_t rank = (size_t)view->spec.rank;
    for (size_t d = 0; d < rank; d++)
        x[d] = index[d];
    x[rank] = *value;
    const bool loads = code == AD_TRACED_LOAD;
    /* A load of tangents needs a recording, so it cannot be repeated without one. */
    const ad_call call = {.name = loads ? "ad_load" : "ad_store",
                          .release = release_deferred,
                          .data = deferred,
                          .deferred = loads && !view->spec.tangents ? &repeatable : &other};
    return ad_record_deferred(call, sizeof *deferred, x, loads ? rank : rank + 1, value, loads);
}

static ad_status access(int code, const ad_view *view, const ad_real *index, size_t rank,
                        ad_real *value)
{
    if (!view || (rank && !index))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the view and the indices of an element must not be NULL");
    if (rank != (size_t)view->spec.rank)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu indices were given for a view, %s; give one for each dimension", rank,
                       ad_view_to_text(view).text);
    if (ad_tape_current() && ad_tape_current()->is_trace)
        return defer(code, view, index, value);
    if (!ad_trace_current())
        return access_now(code, view, index, value);
    *value = ad_trace_element(code, view, index, *value);
    return ad_record_check();
}

ad_real ad_load_at(ad_view *view, const ad_real *index, size_t rank)
{
    ad_real value = {0};
    const ad_status status = access(AD_TRACED_LOAD, view, index, rank, &value);
    return status == AD_OK ? value : ad_record_failure(status, NAN);
}

ad_status ad_store_at(ad_view *view, const ad_real *index, size_t rank, ad_real value)
{
    return ad_tape_keep_error(access(AD_TRACED_ASSIGN, view, index, rank, &value));
}

ad_status ad_store_add_at(ad_view *view, const ad_real *index, size_t rank, ad_real value)
{
    return ad_tape_keep_error(access(AD_TRACED_ADD, view, index, rank, &value));
}
