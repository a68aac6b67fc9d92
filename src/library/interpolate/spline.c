/* A spline's first derivative is continuous. With h[i] the width of piece i and d[i] the slope of
 * its chord, that gives the second derivatives m an equation at each inner knot:
 *
 *     h[i-1] m[i-1] + 2 (h[i-1] + h[i]) m[i] + h[i] m[i+1] = 6 (d[i] - d[i-1])
 *
 * A natural spline has m = 0 at both ends. The matrix is tridiagonal and diagonally dominant, so
 * elimination without pivoting (the Thomas algorithm) is stable, and has no branch to guard. */
#include "library/interpolate/spline.h"

#include "base/error.h"
#include "base/memory.h"

#include <adtape/ops.h>

/* The elimination at knot i, which all splines on the same knots share. */
typedef struct row {
    ad_real width; /* of the piece to its right */
    ad_real pivot;
    ad_real ratio; /* the width over the pivot; 0 at the first knot, which has no equation */
} row;

static void factorise(const ad_real *knots, size_t size, row *rows)
{
    for (size_t i = 0; i + 1 < size; i++)
        rows[i].width = ad_sub(knots[i + 1], knots[i]);
    for (size_t i = 1; i + 1 < size; i++) {
        const ad_real diagonal = ad_mul(ad_add(rows[i - 1].width, rows[i].width), 2);
        rows[i].pivot = ad_sub(diagonal, ad_mul(rows[i - 1].width, rows[i - 1].ratio));
        rows[i].ratio = ad_div(rows[i].width, rows[i].pivot);
    }
}

static void solve(const row *rows, size_t size, size_t stride, const ad_real *y, ad_real *m)
{
    m[0] = m[(size - 1) * stride] = ad_const(0);
    ad_real earlier_chord = ad_const(0);
    for (size_t i = 0; i + 1 < size; i++) {
        const ad_real chord = ad_div(ad_sub(y[(i + 1) * stride], y[i * stride]), rows[i].width);
        if (i > 0) {
            const ad_real kink = ad_mul(ad_sub(chord, earlier_chord), 6);
            const ad_real carried = ad_mul(rows[i - 1].width, m[(i - 1) * stride]);
            m[i * stride] = ad_div(ad_sub(kink, carried), rows[i].pivot);
        }
        earlier_chord = chord;
    }
    for (size_t i = size - 1; i-- > 1;)
        m[i * stride] = ad_sub(m[i * stride], ad_mul(rows[i].ratio, m[(i + 1) * stride]));
}

ad_status ad_solve_splines(const ad_real *knots, size_t size, ad_spline_layout layout,
                           const ad_real *values, ad_real *second_derivatives)
{
    AD_SCOPED row *rows = ad_array_new(size, sizeof *rows);
    if (!rows)
        return ad_fail_memory();
    factorise(knots, size, rows);
    for (size_t s = 0; s < layout.splines; s++)
        solve(rows, size, layout.knot_stride, values + s * layout.spline_stride,
              second_derivatives + s * layout.spline_stride);
    return AD_OK;
}
