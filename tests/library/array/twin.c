/* Makes twins, and compares a view's values and derivatives with those of its scalars. See
 * twin.h. */
#include "twin.h"

#include <string.h>

static size_t size_of(const ad_view_spec *spec)
{
    size_t size = 1;
    for (int d = 0; d < spec->rank; d++)
        size *= (size_t)spec->extents[d];
    return size;
}

/* Of doubles, in C's order. */
static ad_view *host_like(const ad_view *view, const double *values, bool adjoint)
{
    ad_view_spec spec = {.rank = ad_view_describe(view)->rank, .adjoint = adjoint};
    memcpy(spec.extents, ad_view_describe(view)->extents, sizeof spec.extents);
    return new_view(values, spec);
}

static double *doubles_of(ad_view *view)
{
    ad_view *host = host_like(view, NULL, true);
    OK(ad_deep_copy(host, view));
    return values_of(host);
}

twin new_twin(const double *values, int layout, ad_view_spec spec)
{
    static size_t made;
    const size_t size = size_of(&spec), skipped = made++ % 64;
    spec.adjoint = true;
    ad_view *view = laid_out(NULL, layout, spec);
    values = values ? values : uniform(size + skipped, 0.5, 1.5) + skipped;
    OK(ad_deep_copy(view, host_like(view, values, false)));
    OK(ad_deep_copy(adjoint_view(view), host_like(view, filled(size, -77), false)));
    const twin both = {view, size, zeroed(size, sizeof(ad_real)), zeroed(size, sizeof(ad_real))};
    OK(ad_consts(both.at, doubles_of(view), size));
    return both;
}

ad_tape *begin_twins(twin *const *twins, size_t count)
{
    ad_tape *tape = begun_tape();
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < twins[k]->size; i++)
            twins[k]->inputs[i] = twins[k]->at[i] = ad_input(ad_peek(twins[k]->at[i]));
    return tape;
}

static void weigh(const ad_real *index, ad_real *terms, void *user)
{
    ad_view **views = user;
    const size_t rank = (size_t)ad_view_describe(views[0])->rank;
    terms[0] = ad_mul(ad_load_at(views[0], index, rank), ad_load_at(views[1], index, rank));
}

ad_real weighted(ad_view *view, const double *weights)
{
    ad_view *views[] = {host_like(view, NULL, true), host_like(view, weights, false)};
    OK(ad_deep_copy(views[0], view));
    const ad_view_spec *spec = ad_view_describe(view);
    ad_range box[AD_MAX_RANK];
    for (int d = 0; d < spec->rank; d++)
        box[d] = (ad_range){0, spec->extents[d]};
    ad_real sum;
    OK(ad_parallel_reduce(box, (size_t)spec->rank, weigh, views, AD_REDUCTIONS(AD_SUM), NULL,
                          &sum));
    return sum;
}

static double tolerance_of(twin *const *twins, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (ad_view_describe(twins[k]->view)->type == AD_FLOAT32)
            return 3e-7;
    return 1e-13;
}

void check_scalar(ad_tape *tape, ad_real got, ad_real want, twin *const *twins, size_t count)
{
    const double tolerance = tolerance_of(twins, count);
    const ad_real ones[] = {ad_const(1), ad_const(1)};
    /* A later use of each twin, so that no pullback finds an adjoint that is still zero. */
    for (size_t k = 0; k < count; k++) {
        const ad_real by_view = weighted(twins[k]->view, filled(twins[k]->size, 1));
        const ad_real by_scalars = ad_sum(twins[k]->at, twins[k]->size);
        got = ad_rule(got, (ad_real[]){got, by_view}, ones, 2);
        want = ad_rule(want, (ad_real[]){want, by_scalars}, ones, 2);
    }
    OK(ad_tape_end(tape));
    NEAR(ad_value(got), ad_value(want), tolerance);
    for (size_t k = 0; k < count; k++) {
        double *slopes = filled(twins[k]->size, NAN);
        OK(ad_grad(tape, want, twins[k]->inputs, twins[k]->size, slopes));
        OK(ad_grad(tape, got, NULL, 0, NULL));
        ALL_NEAR(doubles_of(adjoint_view(twins[k]->view)), slopes, twins[k]->size, tolerance);
    }
}

void check_twins(ad_tape *tape, twin *const *twins, size_t count)
{
    const twin *result = twins[0];
    const double *weights = uniform(result->size, 1, 2);
    double *values = filled(result->size, NAN);
    ad_real *factors = zeroed(result->size, sizeof *factors);
    for (size_t i = 0; i < result->size; i++) {
        values[i] = ad_peek(result->at[i]);
        factors[i] = ad_const(weights[i]);
    }
    check_scalar(tape, weighted(result->view, weights), ad_dot(result->at, factors, result->size),
                 twins, count);
    ALL_NEAR(doubles_of(result->view), values, result->size, tolerance_of(twins, count));
}

lines lines_of(const ad_view *view, int axis)
{
    const ad_view_spec *spec = ad_view_describe(view);
    lines all = {.count = 1, .length = (size_t)spec->extents[axis], .step = 1};
    for (int d = 0; d < spec->rank; d++) {
        all.count *= d != axis ? (size_t)spec->extents[d] : 1;
        all.step *= d > axis ? (size_t)spec->extents[d] : 1;
    }
    return all;
}

size_t line_element(lines all, size_t line, size_t position)
{
    return (line / all.step * all.length + position) * all.step + line % all.step;
}
