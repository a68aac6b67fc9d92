/* The linearised residual. */
#ifndef AD_TAPE_RULES_RESIDUAL_H
#define AD_TAPE_RULES_RESIDUAL_H

#include <adtape/rules.h>

/* A row is dF/droot, dF/dx and three residuals. Elimination turns all but the first part into the
 * root's slopes and three Newton steps, negated. */
enum {
    AD_RESIDUAL_WHOLE,       /* F */
    AD_RESIDUAL_SIGNIFICANT, /* F, or 0 if that is only rounding error */
    AD_RESIDUAL_ROUNDING,    /* the bound on that error */
    AD_RESIDUAL_COLUMNS
};

typedef struct ad_implicit_system {
    const ad_implicit_spec *spec;
    const double *x;
    size_t n, m;
    double *rows;
} ad_implicit_system;

static inline double *ad_implicit_row(const ad_implicit_system *p, size_t j)
{
    return p->rows + j * (p->m + p->n + AD_RESIDUAL_COLUMNS);
}

static inline double *ad_implicit_residuals(const ad_implicit_system *p, size_t j)
{
    return ad_implicit_row(p, j) + p->m + p->n;
}

double *ad_implicit_rows_new(size_t n, size_t m);
ad_status ad_implicit_linearise(const ad_implicit_system *p, const double *root,
                                double *log_determinant);
ad_status ad_implicit_fail_singular(const ad_implicit_system *p);

#endif
