/* Replaying a program at one point, on plain arrays, as a solver's callbacks do. */
#ifndef ADTAPE_WORKSPACE_H
#define ADTAPE_WORKSPACE_H

#include <adtape/detail/sized_lists.h>
#include <adtape/program.h>

/* A program made ready to run, with all the memory that a run needs. It outlives the
 * program. One thread may use it at a time; give each thread its own. */
typedef struct ad_workspace ad_workspace;

/* Makes a workspace for the program. On failure *workspace is NULL. */
AD_API_ ad_status ad_workspace_new(const ad_program *program, ad_workspace **workspace);

/* Frees a workspace. NULL is ignored. */
AD_API_ void ad_workspace_free(ad_workspace *workspace);

/* Lists of arrays, as a pointer and a count: AD_ARGUMENTS(x, p), AD_RESULTS(&f, g). Where the
 * compiler sees how long an array is, ad_workspace_eval refuses one that is too short. In C, an
 * entry with a compound literal inside it needs parentheses: (x ? x : (double[]){1, 2}). */
#define AD_ARGUMENTS(...) AD_MEASURED_LIST_(ad_note_arguments_, const double, __VA_ARGS__)
#define AD_RESULTS(...) AD_MEASURED_LIST_(ad_note_results_, double, __VA_ARGS__)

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

/* An argument and a result, each with the number of doubles that it holds. */
typedef struct ad_sized_argument {
    const double *values;
    size_t width;
} ad_sized_argument;

typedef struct ad_sized_result {
    double *values;
    size_t width;
} ad_sized_result;

/* Lists of them: AD_SIZED_ARGUMENTS({x, n}, {p, k}), AD_SIZED_RESULTS({&f, 1}, {g, m}). */
#define AD_SIZED_ARGUMENTS(...) AD_LIST_(ad_sized_argument, __VA_ARGS__)
#define AD_SIZED_RESULTS(...) AD_LIST_(ad_sized_result, __VA_ARGS__)

/* As ad_workspace_eval, for arrays that come as pointers, such as a solver's. If a width is not the
 * program's, it returns AD_ERROR_SHAPE and writes nothing. A NULL result may have any width. */
AD_API_ ad_status ad_workspace_eval_sized(ad_workspace *workspace,
                                          const ad_sized_argument *arguments, size_t argument_count,
                                          const ad_sized_result *results, size_t result_count);

#endif
