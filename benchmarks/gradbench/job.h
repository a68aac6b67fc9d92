/* One evaluation: its input, all that it holds, and how it fails. */
#ifndef GRADBENCH_JOB_H
#define GRADBENCH_JOB_H

#include <adtape.h>
#include <jansson.h>

typedef struct gb_job gb_job;

/* Runs `work` on a new job, and then frees all that the job holds. Returns NULL, or the
 * reason for a failure, which is valid until the next call. */
const char *gb_attempt(void (*work)(gb_job *job, void *user), void *user);

/* Ends the attempt at once. So a loop's body may call nothing that takes a job. */
_Noreturn void gb_fail(gb_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails with the library's message, unless the status is AD_OK. */
void gb_check(gb_job *job, ad_status status);

/* The job frees what these return. Arrays and new views start as zeros. */
void *gb_array(gb_job *job, int64_t count, size_t size) __attribute__((returns_nonnull));
double *gb_doubles(gb_job *job, int64_t count) __attribute__((returns_nonnull));
ad_real *gb_reals(gb_job *job, int64_t count) __attribute__((returns_nonnull));
json_t *gb_hold_json(gb_job *job, json_t *json);
ad_tape *gb_tape(gb_job *job);
ad_view *gb_view(gb_job *job, ad_view_spec spec);
ad_view *gb_subview(gb_job *job, ad_view *view, const ad_slice *slices, size_t count);
ad_workspace *gb_workspace(gb_job *job, const ad_program *program);

/* A view of the job's arrays. It is differentiated if `adjoint` is not NULL. */
ad_view *gb_wrap(gb_job *job, ad_view_spec spec, void *values, double *adjoint);

/* Begins a recording on a tape that the job keeps for its natural form, and reuses in each run. */
ad_tape *gb_begin_natural(gb_job *job);

/* Ends that recording, and writes the gradient of y for the n inputs x. */
void gb_gradient(gb_job *job, ad_real y, const ad_real *x, int64_t n, double *gradient);

/* Begins a recording for gb_compile. */
ad_tape *gb_record(gb_job *job);

/* Inputs of that recording. They are all 1: a program must serve any values. */
ad_real *gb_inputs(gb_job *job, int64_t count);

/* Ends the recording, and compiles it. */
ad_program *gb_compile(gb_job *job, ad_tape *tape, const ad_span *arguments, size_t argument_count,
                       const ad_span *results, size_t result_count,
                       const ad_compile_options *options);

/* Applies one of the functions of <adtape/derive.h>. */
ad_program *gb_derive(gb_job *job,
                      ad_status (*derive)(const ad_program *, const ad_derive_options *,
                                          ad_program **),
                      const ad_program *program, ad_derive_options options);

#endif
