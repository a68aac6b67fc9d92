/* Replaying a program at one point, on plain arrays, as a solver's callbacks do. */
#ifndef ADTAPE_WORKSPACE_H
#define ADTAPE_WORKSPACE_H

#include <adtape/program.h>

/* A program made ready to run, with all the memory that a run needs. It outlives the
 * program. One thread may use it at a time; give each thread its own. */
typedef struct ad_workspace ad_workspace;

/* On failure *workspace is NULL. */
AD_API_ ad_status ad_workspace_new(const ad_program *program, ad_workspace **workspace);

/* NULL is ignored. */
AD_API_ void ad_workspace_free(ad_workspace *workspace);

/* Lists of arrays, as a pointer and a count: AD_ARGUMENTS(x, p), AD_RESULTS(&f, g). */
#define AD_ARGUMENTS(...) AD_LIST_(const double *, __VA_ARGS__)
#define AD_RESULTS(...) AD_LIST_(double *, __VA_ARGS__)

/* Computes the results, and allocates nothing. Each array has its argument's or result's
 * width. A result may overwrite an argument, and may be NULL if it is not wanted.
 *
 * AD_ERROR_NUMERIC means that a wanted result holds a NaN or an infinity, as after a
 * domain error; all results are still written. After AD_ERROR_DIVERGED, for a failed
 * guard, or a callback's failure, they are NaN. The workspace stays usable, so a solver
 * can try a shorter step. */
AD_API_ ad_status ad_workspace_eval(ad_workspace *workspace, const double *const *arguments,
                                    size_t argument_count, double *const *results,
                                    size_t result_count);

#endif
