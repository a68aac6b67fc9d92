/* Equilibration and condition estimates for views: see conditioning.h. The estimates need only
 * products and solves with vectors. So the matrices stay in their space, and only vectors are
 * copied between that and the host. */
#include "library/linalg/conditioning.h"

#include "base/error.h"
#include "base/memory.h"
#include "view/state/copy.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>
#include <string.h>

/* The context of the two ad_vector_map functions below. */
typedef struct workspace {
    ad_view left, right;       /* `multiply` applies left * right; `right` may be absent */
    ad_view on_host;           /* a column through which vectors are copied */
    ad_view columns[2];        /* in the matrices' space: the operand and the result of a product */
    const ad_factors *factors; /* those that `solve` uses */
} workspace;

static void workspace_drop(workspace *w)
{
    ad_view *const views[] = {&w->left, &w->right, &w->on_host, &w->columns[0], &w->columns[1]};
    for (size_t v = 0; v < AD_LENGTH(views); v++)
        ad_view_drop(views[v]);
}

#define SCOPED_WORKSPACE __attribute__((cleanup(workspace_drop))) workspace

static ad_status make_columns(workspace *w, const ad_view *matrix)
{
    for (size_t c = 0; c < AD_LENGTH(w->columns); c++)
        AD_TRY(ad_matrix_temporary(matrix->spec.space, ad_rows(matrix), 1, &w->columns[c]));
    return ad_matrix_temporary(AD_HOST, ad_rows(matrix), 1, &w->on_host);
}

static ad_status upload(const workspace *w, const double *x, const ad_view *column)
{
    memcpy(ad_view_address(&w->on_host), x, (size_t)ad_rows(column) * sizeof *x);
    return ad_copy_values(column, &w->on_host);
}

static ad_status download(const workspace *w, const ad_view *column, double *x)
{
    AD_TRY(ad_copy_values(&w->on_host, column));
    memcpy(x, ad_view_address(&w->on_host), (size_t)ad_rows(column) * sizeof *x);
    return AD_OK;
}

static ad_status multiply(const void *context, bool transpose, double *x)
{
    const workspace *w = context;
    const ad_view *const in_order[] = {transpose ? &w->left : &w->right,
                                       transpose ? &w->right : &w->left};
    size_t current = 0;
    AD_TRY(upload(w, x, &w->columns[current]));
    for (size_t k = 0; k < AD_LENGTH(in_order); k++) {
        if (!in_order[k]->buffer)
            continue;
        const ad_view matrix = ad_matrix_of(in_order[k], transpose);
        AD_TRY(ad_matrix_multiply(&w->columns[!current], false, 1, &matrix, &w->columns[current]));
        current = !current;
    }
    return download(w, &w->columns[current], x);
}

static ad_status solve(const void *context, bool transpose, double *x)
{
    const workspace *w = context;
    AD_TRY(upload(w, x, &w->columns[0]));
    AD_TRY(ad_factors_solve(w->factors, transpose, &w->columns[0]));
    return download(w, &w->columns[0], x);
}

/* The views of fill_magnitudes. They are transposed, since a parallel loop's last index runs
 * fastest and temporaries are column-major. */
typedef struct splitting {
    ad_view from, left, right;
} splitting;

static void take_magnitude(const ad_real *index, void *user)
{
    splitting *s = user;
    ad_store_at(&s->left, index, 2, ad_fabs(ad_load_at(&s->from, index, 2)));
}

static void split_magnitude(const ad_real *index, void *user)
{
    splitting *s = user;
    const ad_real column = index[0], row = index[1];
    const ad_real magnitude = ad_fabs(ad_load_at(&s->from, index, 2));
    const ad_real is_below = ad_gt(row, column);
    ad_store_at(&s->left, index, 2, ad_select(is_below, magnitude, ad_eq(row, column)));
    ad_store_at(&s->right, index, 2, ad_select(is_below, 0, magnitude));
}

/* Sets left = |from|. If the workspace has a `right`, then `from` holds LU factors, and it sets
 * left = |L| and right = |U|. */
static ad_status fill_magnitudes(const workspace *w, const ad_view *from)
{
    const int64_t n = ad_rows(from);
    splitting s = {.from = ad_matrix_of(from, true), .left = ad_matrix_of(&w->left, true)};
    if (w->right.buffer)
        s.right = ad_matrix_of(&w->right, true);
    return ad_parallel_for(AD_BOX({0, n}, {0, n}),
                           w->right.buffer ? split_magnitude : take_magnitude, &s, NULL);
}

ad_status ad_find_row_scales(const ad_view *a, ad_view *scales)
{
    const int64_t n = ad_rows(a);
    SCOPED_WORKSPACE w = {0};
    AD_SCOPED double *found = ad_array_new((size_t)n, sizeof *found);
    if (!found)
        return ad_fail_memory();
    AD_TRY(make_columns(&w, a));
    AD_TRY(ad_matrix_temporary(a->spec.space, n, n, &w.left));
    AD_TRY(fill_magnitudes(&w, a));
    bool needed;
    AD_TRY(ad_equilibrate(&w, (size_t)n, multiply, found, &needed));
    if (!needed)
        return AD_OK;
    AD_TRY(ad_matrix_temporary(a->spec.space, n, 1, scales));
    return upload(&w, found, scales);
}

/* Writes pivots that exchange no rows. LAPACK counts rows from 1. */
static void number_row(const ad_real *index, void *pivots)
{
    ad_store(pivots, index[0], ad_add(index[0], 1));
}

ad_status ad_factors_condition(const ad_factors *factors, ad_condition *condition)
{
    const ad_view *matrix = &factors->matrix;
    const int64_t n = ad_rows(matrix);
    /* The magnitudes are those of L and U alone, so the solves leave out scales and exchanges. */
    AD_SCOPED_FACTORS bare = {.structure = factors->structure, .matrix = ad_view_hold(matrix)};
    SCOPED_WORKSPACE w = {.factors = &bare};
    AD_TRY(make_columns(&w, matrix));
    AD_TRY(ad_matrix_temporary(matrix->spec.space, n, n, &w.left));
    if (factors->structure == AD_GENERAL) {
        AD_TRY(ad_matrix_temporary(matrix->spec.space, n, n, &w.right));
        AD_TRY(ad_view_temporary_like(&factors->pivots, matrix->spec.space, &bare.pivots));
        AD_TRY(ad_parallel_for(AD_BOX({0, n}), number_row, &bare.pivots, NULL));
    }
    AD_TRY(fill_magnitudes(&w, matrix));
    if (factors->structure == AD_POSITIVE_DEFINITE) {
        const ad_view transposed = ad_matrix_of(&w.left, true);
        w.right = ad_view_hold(&transposed);
    }
    return ad_estimate_condition(&w, (size_t)n, multiply, solve, condition);
}

ad_status ad_factors_are_accurate(const ad_factors *factors, const ad_view *a, bool *are)
{
    SCOPED_WORKSPACE w = {.factors = factors};
    AD_TRY(make_columns(&w, a));
    AD_TRY(ad_matrix_copy(a, &w.left));
    if (factors->structure == AD_POSITIVE_DEFINITE) {
        /* Only the lower triangle was given, so the upper is filled from it. */
        const ad_view mirrored = ad_matrix_of(&w.left, true);
        AD_TRY(ad_matrix_assign(&w.left, (ad_triangle_weights){.below = 1, .on = 1}, &w.left));
        AD_TRY(ad_matrix_add(&mirrored, (ad_triangle_weights){.below = 1}, a));
    }
    return ad_refinement_converges(&w, (size_t)ad_rows(a), multiply, solve, are);
}
