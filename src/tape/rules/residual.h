/* Linearises the equations F(root, x) = 0 of ad_implicit at one point, and solves the linear
 * system.
 *
 * The residual F is recorded on a tape of its own, which captures nothing. It can therefore run on
 * any thread, and an active value that it takes from elsewhere is an error and not a lost
 * derivative. */
#ifndef AD_TAPE_RULES_RESIDUAL_H
#define AD_TAPE_RULES_RESIDUAL_H

#include <adtape/rules.h>

/* The system has a row for each equation: m entries of dF/droot, n of dF/dx, and then these three
 * forms of F. Elimination multiplies all but the first part by the inverse of dF/droot. So dF/dx
 * becomes minus the root's Jacobian, and each form of F becomes minus a Newton step. */
enum {
    AD_RESIDUAL_WHOLE,       /* F */
    AD_RESIDUAL_SIGNIFICANT, /* F, or 0 if that is only rounding error */
    AD_RESIDUAL_ROUNDING,    /* the bound on that error */
    AD_RESIDUAL_COLUMNS
};

/* The m equations of `spec` at the n parameters x, and the rows to work in. */
typedef struct ad_implicit_system {
    const ad_implicit_spec *spec;
    const double *x;
    size_t n, m;
    double *rows;
} ad_implicit_system;

/* The start of row j. */
static inline double *ad_implicit_row(const ad_implicit_system *p, size_t j)
{
    return p->rows + j * (p->m + p->n + AD_RESIDUAL_COLUMNS);
}

/* The last three entries of row j. */
static inline double *ad_implicit_residuals(const ad_implicit_system *p, size_t j)
{
    return ad_implicit_row(p, j) + p->m + p->n;
}

/* Allocates the rows, for the caller to free. Returns NULL if memory is short. */
double *ad_implicit_rows_new(size_t n, size_t m);

/* Records and differentiates the residual at `root`, fills the rows, and eliminates.
 * *log_determinant receives log |det dF/droot|. It fails with AD_ERROR_NUMERIC if that matrix is
 * singular, or if the root or the residual is not finite. */
ad_status ad_implicit_linearise(const ad_implicit_system *p, const double *root,
                                double *log_determinant);

/* The failure for a singular dF/droot. */
ad_status ad_implicit_fail_singular(const ad_implicit_system *p);

#endif
