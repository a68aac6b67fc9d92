/* The comparison with the scalar tape that oracle.h declares. */
#include "oracle.h"

#include <stdio.h>
#include <string.h>

enum {
    VIEWS = 3
};

static size_t size_of(shape s)
{
    return (size_t)s.rows * (size_t)columns_of(s);
}

/* Numbers in [-1, 1) that float32 holds exactly. */
static double *numbers(size_t count, size_t skipped)
{
    double *x = uniform(count + skipped, -1, 1) + skipped;
    for (size_t i = 0; i < count; i++)
        x[i] = (float)x[i];
    return x;
}

double *matrix_for(ad_structure structure, int n)
{
    double *a = numbers(size_of((shape){n, n}), 7);
    for (int i = 0; i < n; i++) {
        const bool negative = structure != AD_POSITIVE_DEFINITE && i == 1;
        a[i * n + (structure == AD_GENERAL ? (i + 1) % n : i)] = negative ? -n - 1 : n + 1;
        for (int j = 0; j < n && structure != AD_GENERAL; j++)
            if (structure == AD_UPPER_TRIANGULAR ? j < i : j > i)
                a[i * n + j] = NAN;
    }
    return a;
}

ad_real *expanded(const ad_real *a, int n, ad_structure structure, bool transpose)
{
    ad_real *whole = zeroed(size_of((shape){n, n}), sizeof *whole);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            ad_real *entry = &whole[transpose ? j * n + i : i * n + j];
            if (structure == AD_GENERAL || (structure == AD_UPPER_TRIANGULAR ? j >= i : j <= i))
                *entry = a[i * n + j];
            else if (structure == AD_POSITIVE_DEFINITE)
                *entry = a[j * n + i];
        }
    return whole;
}

static ad_view_spec plain_spec(const ad_view *view)
{
    ad_view_spec spec = {.rank = ad_view_describe(view)->rank};
    memcpy(spec.extents, ad_view_describe(view)->extents, sizeof spec.extents);
    return spec;
}

static ad_view *on_host(ad_view *view)
{
    ad_view_spec spec = plain_spec(view);
    spec.adjoint = ad_view_describe(view)->adjoint;
    ad_view *copy = new_view(NULL, spec);
    OK(ad_deep_copy(copy, view));
    return copy;
}

ad_real weighted_sum(ad_view *view, const double *weights)
{
    ad_real sum;
    OK(ad_view_dot(on_host(view), new_view(weights, plain_spec(view)), &sum));
    return sum;
}

void check_close(const double *got, const double *want, size_t count, double tolerance,
                 const char *what, const char *file, int line)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(want[i]));
    size_t i = 0;
    while (i < count && fabs(got[i] - want[i]) <= tolerance * largest)
        i++;
    cr_expect(i == count, "%s:%d: entry %zu of %s is %.17g, not %.17g", file, line, i, what, got[i],
              want[i]);
}

void sweep(ad_tape *tape, ad_real y)
{
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
}

static ad_view *view_in(form f, shape s, const double *values, ad_space space)
{
    ad_view_spec spec = {AD_SHAPE(s.rows, columns_of(s)), .space = space, .adjoint = true};
    spec.rank = s.width == VECTOR ? 1 : 2;
    spec.type = f == SINGLE ? AD_FLOAT32 : AD_FLOAT64;
    spec.layout = f == COLUMN_MAJOR ? AD_LAYOUT_LEFT : AD_LAYOUT_RIGHT;
    if (f == PADDED) {
        spec.layout = AD_LAYOUT_STRIDED;
        spec.strides[0] = columns_of(s) + 3;
        spec.strides[1] = 1;
    }
    ad_view *view = f == GAPPED ? laid_out(NULL, AD_LAYOUT_STRIDED, spec) : new_view(NULL, spec);
    OK(ad_deep_copy(view, new_view(values, plain_spec(view))));
    return view;
}

typedef struct answer {
    shape shapes[VIEWS];
    const double *inputs[VIEWS], *weights;
    double *result, *gradients[VIEWS];
} answer;

static answer on_the_scalar_tape(const problem *p)
{
    answer want = {.shapes = {p->result, p->a, p->b}, .weights = numbers(size_of(p->result), 3)};
    ad_real *x[VIEWS], *result = zeroed(size_of(p->result), sizeof *result);
    ad_tape *tape = begun_tape();
    for (int v = 0; v < VIEWS; v++) {
        const size_t size = size_of(want.shapes[v]);
        want.inputs[v] = v == 1 && p->a_values ? p->a_values : numbers(size, 100 * (size_t)v);
        OK(ad_inputs(x[v] = zeroed(size, sizeof *x[v]), want.inputs[v], size));
    }
    memcpy(result, x[0], size_of(p->result) * sizeof *result);
    p->on_scalars(result, x[1], x[2], p);
    OK(ad_tape_end(tape));
    want.result = filled(size_of(p->result), NAN);
    for (size_t i = 0; i < size_of(p->result); i++)
        want.result[i] = ad_value(result[i]);
    for (int v = 0; v < VIEWS; v++) {
        const size_t size = size_of(want.shapes[v]);
        want.gradients[v] = filled(size, NAN);
        OK(ad_vjp(tape, result, want.weights, size_of(p->result), x[v], size, 1,
                  want.gradients[v]));
    }
    return want;
}

static void check_forms(const problem *p, const answer *want, const form *forms, ad_space space)
{
    ad_view *views[VIEWS];
    double tolerance = 1e-12;
    for (int v = 0; v < VIEWS; v++) {
        views[v] = view_in(forms[v], want->shapes[v], want->inputs[v], space);
        tolerance = forms[v] == SINGLE ? 1e-6 : tolerance;
    }
    ad_tape *tape = begun_tape();
    OK(p->on_views(views[0], views[1], views[2], p));
    const ad_real y = weighted_sum(views[0], want->weights);
    sweep(tape, y);
    OK(ad_grad(tape, y, NULL, 0, NULL)); /* a sweep must spoil nothing that the next needs */
    char what[96];
    for (int v = -1; v < VIEWS; v++) {
        snprintf(what, sizeof what, "%s of view %d, with %d rows in forms %d %d %d",
                 v < 0 ? "values" : "adjoint", v < 0 ? 0 : v, p->a.rows, forms[0], forms[1],
                 forms[2]);
        check_close(values_of(on_host(v < 0 ? views[0] : adjoint_view(views[v]))),
                    v < 0 ? want->result : want->gradients[v], size_of(want->shapes[v < 0 ? 0 : v]),
                    tolerance, what, __FILE__, __LINE__);
    }
}

void check_problem(const problem *p, ad_space space)
{
    const answer want = on_the_scalar_tape(p);
    for (int i = 0; i < FORMS; i++)
        for (int j = 0; j < FORMS; j++)
            for (int k = 0; k < FORMS; k++)
                if (space == AD_HOST || (i == j && j == k))
                    check_forms(p, &want, (form[]){i, j, k}, space);
}
