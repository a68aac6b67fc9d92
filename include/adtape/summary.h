/* Summaries: what a batch added up, with means and standard errors, in a form that can be
 * sent to another process and joined to the summary of the items before it. */
#ifndef ADTAPE_SUMMARY_H
#define ADTAPE_SUMMARY_H

#include <adtape/view.h>

/* Covers a range of items, and holds the outputs that are summed over them: the results of
 * rank 1, and the adjoints of shared arguments. A batch overwrites the summary in its
 * options. Threads may share one, as long as none is changing it. */
typedef struct ad_summary ad_summary;

/* Makes an empty summary. On failure *summary is NULL. */
AD_API_ ad_status ad_summary_new(ad_summary **summary);

/* Frees a summary. NULL is ignored. */
AD_API_ void ad_summary_free(ad_summary *summary);

/* Makes a summary empty again. NULL is ignored. */
AD_API_ void ad_summary_clear(ad_summary *summary);

/* Write, for each column of a result or of an argument's adjoint, the mean over the n items that
 * did not diverge, and its standard error: the sample standard deviation, with the divisor n - 1,
 * over the square root of n. With one item the error is NaN, and with none the mean is too. Each
 * array has the width of the result or argument, or is NULL. A sum, or a sum of squares, that
 * overflowed although no item did is an AD_ERROR_NUMERIC. */
AD_API_ ad_status ad_summary_result(const ad_summary *summary, size_t result, double *means,
                                    double *errors);
AD_API_ ad_status ad_summary_adjoint(const ad_summary *summary, size_t argument, double *means,
                                     double *errors);

/* Writes the sums where a batch would have: to the results of rank 1, and to the adjoints of
 * the shared arguments that were differentiated. It leaves all other views alone. An overflow is
 * reported as above, and failures are also kept on the tape. */
AD_API_ ad_status ad_summary_sums(const ad_summary *summary, ad_view *const *arguments,
                                  size_t argument_count, ad_view *const *results,
                                  size_t result_count);

/* What became of the items of a batch. */
typedef struct ad_batch_report {
    int64_t diverged, nonfinite; /* the items with each status */
    int64_t paths;               /* the programs that ran: 1, except for an ad_model */
    int64_t scalar_items;        /* the items that an ad_model ran on the scalar tape */
    int64_t first_item, items;   /* the range that was run, diverged items included */
} ad_batch_report;

/* Gives the counts over all of the summary's items. `paths` is the largest of any part. */
AD_API_ ad_status ad_summary_report(const ad_summary *summary, ad_batch_report *report);

/* Sets *size to the size of the summary as bytes, and unless `bytes` is NULL writes them
 * there; `capacity` must then be enough. They need no alignment, and suit any process with
 * this version of the library and this byte order. */
AD_API_ ad_status ad_summary_pack(const ad_summary *summary, void *bytes, size_t capacity,
                                  size_t *size);

/* Adds a packed summary of the same batch, whose items begin where this one's end. That must
 * be at a multiple of AD_BATCH_GRAIN, or of AD_MODEL_GRAIN for a model. Either summary may be
 * without items. The outcome has the bits of one batch over all the items, provided that all
 * parts ran on the same kind of executor. After a failure the summary is unchanged. */
AD_API_ ad_status ad_summary_merge(ad_summary *summary, const void *bytes, size_t size);

#endif
