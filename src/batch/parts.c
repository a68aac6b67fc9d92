/* Chooses the parts of a batch, runs them in order, and adds their sums to a summary. See parts.h.
 * A *grain* is the number of items in the smallest whole part: AD_BATCH_GRAIN, or the runner's
 * `block`. */
#include "batch/parts.h"

#include "base/fpu.h"
#include "batch/offload.h"
#include "batch/sum_tree.h"

#include <inttypes.h>
#include <omp.h>

/* With a progress callback, parts start at one grain and double until one takes this long. A
 * cancellation then seems immediate to a person, and the cost of starting a part stays small. */
#define SECONDS_PER_PART 0.05

/* One call of ad_parts_run. */
typedef struct job {
    const ad_part_runner *runner;
    const ad_binding *binding;
    ad_summary *summary; /* the user's, or a temporary one */
    ad_offload offload;
    int64_t size_limit; /* the most items in the next part, for the sake of progress reports */
    ad_binding part;    /* the views of the part that is running */
    double subtree[];   /* its range and sums, laid out as a subtree of sum_tree.h */
} job;

ad_batch_report *ad_batch_begin(const ad_batch_options *options, ad_batch_report *spare)
{
    ad_batch_report *report = options && options->report ? options->report : spare;
    *report = (ad_batch_report){0};
    ad_summary_clear(options ? options->summary : NULL);
    return report;
}

/* The part that follows `before`: the largest subtree that starts there and fits the limits. If the
 * batch starts within a grain, its first part is the rest of that grain. */
static ad_row_range part_after(const job *j, ad_row_range before)
{
    const int64_t row = before.first + before.count, left = j->binding->items - row;
    const int64_t item = j->binding->first_item + row;
    int64_t size = j->runner->block ? j->runner->block : AD_BATCH_GRAIN;
    while (!j->runner->block && item % (2 * size) == 0 &&
           2 * size <= AD_MIN(left, AD_MIN(j->size_limit, j->offload.capacity)))
        size *= 2;
    return (ad_row_range){row, AD_MIN(size - item % size, left)};
}

static ad_status run_part(job *j, ad_row_range rows)
{
    ad_summary *summary = j->summary;
    if (!ad_vector_reserve(&summary->subtrees,
                           summary->subtrees.count + ad_subtree_length(&summary->head)))
        return ad_fail_memory();
    ad_offload_bind(&j->offload, rows, &j->part);
    ad_batch_report counts = {0};
    const double start = omp_get_wtime();
    AD_TRY(j->runner->run(j->runner->context, &j->part, j->subtree + AD_SUBTREE_ROW, &counts));
    if (rows.count == j->size_limit && omp_get_wtime() - start < SECONDS_PER_PART)
        j->size_limit *= 2;
    j->subtree[AD_SUBTREE_FIRST] = (double)j->part.first_item;
    j->subtree[AD_SUBTREE_END] = (double)(j->part.first_item + rows.count);
    ad_sum_tree_push(summary, j->subtree);
    counts.items = rows.count;
    ad_report_add(&summary->head.report, &counts);
    return AD_OK;
}

/* While one part runs, the outputs of the one before and the inputs of the next are being
 * copied. */
static ad_status run_parts(job *j)
{
    const ad_binding *b = j->binding;
    ad_row_range done = {0}, current = part_after(j, done);
    ad_offload_start(&j->offload, done, current);
    AD_TRY(ad_offload_wait(&j->offload, AD_OK));
    bool cancelled = false;
    while (current.count && !cancelled) {
        const ad_row_range next = part_after(j, current);
        ad_offload_start(&j->offload, done, next);
        AD_TRY(ad_offload_wait(&j->offload, run_part(j, current)));
        if (b->progress) {
            AD_RESUME_TRAPS;
            cancelled = b->progress(current.first + current.count, b->items, b->user);
        }
        done = current;
        current = next;
    }
    ad_offload_start(&j->offload, done, (ad_row_range){0});
    AD_TRY(ad_offload_wait(&j->offload, AD_OK));
    if (cancelled)
        return ad_fail(AD_ERROR_CANCELLED,
                       "the progress callback cancelled the batch after %" PRId64 " of %" PRId64
                       " items; to go on, run the rest with `first_item` and merge the summaries",
                       done.first + done.count, b->items);
    return AD_OK;
}

static ad_status write_sums(const ad_binding *binding, const ad_summary *summary)
{
    const ad_view *outputs[2 * AD_MAX_ARGUMENTS];
    for (size_t p = 0; p < binding->sums.port_count; p++)
        outputs[p] = ad_binding_output(binding, p);
    return ad_sum_tree_write(summary, outputs);
}

ad_status ad_parts_run(const ad_part_runner *runner, const ad_binding *binding,
                       ad_batch_report *report)
{
    ad_summary own = {0}, *summary = binding->summary ? binding->summary : &own;
    const ad_summary_head head = {.seed = binding->seed,
                                  .grain = runner->block ? runner->block : AD_BATCH_GRAIN,
                                  .sums = binding->sums,
                                  .report.first_item = binding->first_item};
    AD_SCOPED job *j = calloc(1, sizeof *j + ad_subtree_length(&head) * sizeof(double));
    if (!j)
        return ad_fail_memory();
    j->runner = runner;
    j->binding = binding;
    j->summary = summary;
    j->size_limit = binding->progress ? AD_BATCH_GRAIN : AD_MAX_ITEMS;
    summary->head = head;
    ad_status status = ad_offload_open(&j->offload, binding, head.grain);
    if (status == AD_OK)
        status = run_parts(j);
    ad_offload_close(&j->offload);
    if (status == AD_OK)
        status = write_sums(binding, summary);
    *report = summary->head.report;
    if (status != AD_OK && status != AD_ERROR_CANCELLED)
        ad_summary_clear(summary);
    free(own.subtrees.items);
    return status;
}
