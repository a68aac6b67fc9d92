/* Runs one *block* of a model's batch (model.h), which is at most AD_MODEL_GRAIN items, in
 * *rounds*. Each round records the function at the first item that has no result yet, and replays
 * that path for all such items. For example, with `if (x > 0)`:
 *
 *     x          3    -1     2    -4
 *     round 1    ok   NaN    ok   NaN     recorded at 3; two items diverge
 *     round 2         ok          ok      recorded at -1; replayed for those two
 *
 * Rows are written in place, since a later round overwrites the NaN of an item that diverged. The
 * rounds' sums are added up on the host. Items that are left when the rounds end run on the scalar
 * tape.
 *
 * An item that fails a check in a replay, as with a bad index, may be on another path, where it
 * would pass. So it stays pending, and only the tape flags it.
 *
 * Which items run in which round depends only on the data, and never on which programs the model
 * has kept. So a batch gives the same bits each time. */
#include "batch/launch.h"
#include "batch/model/host_rows.h"
#include "batch/model/model.h"
#include "batch/sum_tree.h"
#include "view/state/copy.h"

#include <string.h>

/* The rounds end after this many in a row that served too few items to be worth compiling.
 * adtape/model.h documents the number. */
enum {
    MAX_POOR_ROUNDS = 4
};

/* The state of one block. */
typedef struct rounds {
    ad_model *model;
    ad_batch_report *report;
    ad_binding binding; /* the block's, and always with a status view */
    ad_view statuses;   /* a temporary for that, if the user gave none */
    double *row;        /* the sums so far */
    /* The `count` items that have no result yet, in rising order; NULL while that is all of them.
     * The first `set_aside` are left for the scalar tape, and the others are pending. */
    int64_t *items;
    int64_t count, set_aside;
} rounds;

static void end_rounds(rounds *r)
{
    ad_view_drop(&r->statuses);
    free(r->items);
}

static size_t status_port(const rounds *r)
{
    return ad_status_port(r->binding.argument_count, r->binding.result_count);
}

static int64_t item_at(const rounds *r, int64_t position)
{
    return r->items ? r->items[position] : position;
}

static ad_status provide_statuses(rounds *r)
{
    const ad_space space = r->binding.space;
    ad_view *statuses = &r->binding.views[status_port(r)];
    if (!statuses->buffer) {
        const ad_view_spec spec = {AD_SHAPE(r->count), .space = space, .type = AD_INT32};
        AD_TRY(ad_view_temporary(&spec, &r->statuses));
        *statuses = r->statuses;
    }
    return AD_OK;
}

/* Replays the program for the pending items. Their sums go to the model's row. */
static ad_status replay_pending(rounds *r, const ad_program *program, ad_batch_report *counts)
{
    uint64_t failed_checks = 0; /* only the tape flags an item */
    if (!r->items)
        return ad_replay(program, &r->binding, r->model->sums, counts, &failed_checks);
    ad_buffer buffer;
    const ad_view list =
        ad_view_of_array(r->items + r->set_aside, r->count - r->set_aside, AD_INT64, &buffer);
    AD_SCOPED_VIEW copy = {0};
    if (r->binding.space != AD_HOST) {
        AD_TRY(ad_view_temporary_like(&list, r->binding.space, &copy));
        AD_TRY(ad_copy_values(&copy, &list));
    }
    r->binding.views[status_port(r) + 1] = copy.buffer ? copy : list;
    const ad_status status =
        ad_replay(program, &r->binding, r->model->sums, counts, &failed_checks);
    r->binding.views[status_port(r) + 1] = (ad_view){0};
    return status;
}

/* After a replay, removes from the pending items all but those that diverged. */
static ad_status keep_diverged(rounds *r, int64_t diverged)
{
    if (!diverged) {
        r->count = r->set_aside;
        return AD_OK;
    }
    AD_SCOPED_VIEW host = {0};
    AD_TRY(ad_host_copy_open(&r->binding.views[status_port(r)], &host));
    const int32_t *statuses = (const int32_t *)ad_view_address(&host);
    int64_t *kept = r->items ? r->items : ad_array_new((size_t)diverged, sizeof *kept);
    if (!kept)
        return ad_fail_memory();
    int64_t count = r->set_aside;
    for (int64_t i = r->set_aside; i < r->count && count < r->set_aside + diverged; i++) {
        const int64_t item = item_at(r, i);
        const int32_t status = statuses[item * host.spec.strides[0]];
        if (status != AD_ITEM_OK && status != AD_ITEM_NONFINITE)
            kept[count++] = item;
    }
    r->items = kept;
    r->count = count;
    return AD_OK;
}

/* Leaves the first pending item for the scalar tape. */
static ad_status set_lowest_aside(rounds *r)
{
    if (!r->items) {
        r->items = ad_array_new((size_t)r->count, sizeof *r->items);
        if (!r->items)
            return ad_fail_memory();
        for (int64_t i = 0; i < r->count; i++)
            r->items[i] = i;
    }
    r->set_aside++;
    return AD_OK;
}

/* Compiles the last recording and replays it for the pending items. If the path cannot be compiled,
 * or cannot run in this space, that is no failure: it just serves no item. */
static ad_status run_recorded_path(rounds *r)
{
    ad_model *model = r->model;
    ad_program *program;
    ad_status status = ad_model_compile(model, &program);
    if (status != AD_OK)
        return status == AD_ERROR_UNSUPPORTED || status == AD_ERROR_LIMIT ? AD_OK : status;
    AD_SCOPED_PATH *path = NULL;
    AD_TRY(ad_paths_intern(&model->paths, program, &path));
    /* If this block has run the path before, every pending item has diverged from it already. */
    if (path->last_block == model->blocks)
        return AD_OK;
    path->last_block = model->blocks;
    ad_batch_report counts;
    status = replay_pending(r, path->program, &counts);
    if (status != AD_OK)
        return status == AD_ERROR_UNSUPPORTED ? AD_OK : status;
    r->report->paths++;
    r->report->nonfinite += counts.nonfinite;
    ad_sums_join(&r->binding.sums, r->row, model->sums);
    return keep_diverged(r, counts.diverged);
}

/* A round is poor if it serves at most one item, or so few that max_paths such rounds would not
 * serve a quarter of the pending items. */
static bool is_poor(const rounds *r, int64_t served, int64_t pending)
{
    return served <= 1 || served < pending / 4 / r->model->max_paths;
}

static ad_status run_rounds(rounds *r)
{
    for (int poor = 0; r->set_aside < r->count && r->report->paths < r->model->max_paths &&
                       poor < MAX_POOR_ROUNDS;) {
        const int64_t lowest = item_at(r, r->set_aside), before = r->count;
        ad_item_status flag = AD_ITEM_OK;
        AD_TRY(ad_model_record(r->model, &r->binding, lowest, &flag));
        if (flag == AD_ITEM_OK) {
            AD_TRY(run_recorded_path(r));
            poor = is_poor(r, before - r->count, before - r->set_aside) ? poor + 1 : 0;
        }
        /* An item can also fail the path that was recorded at it, as when the executor rounds a
         * function differently from the tape. Recording it again would not help. */
        if (r->set_aside < r->count && item_at(r, r->set_aside) == lowest)
            AD_TRY(set_lowest_aside(r));
    }
    return AD_OK;
}

ad_status ad_model_run_block(void *context, const ad_binding *binding, double *row,
                             ad_batch_report *report)
{
    ad_model *model = context;
    __attribute__((cleanup(end_rounds))) rounds r = {
        .model = model, .report = report, .binding = *binding, .row = row, .count = binding->items};
    model->blocks++;
    memset(row, 0, ad_sums_length(&binding->sums) * sizeof *row);
    AD_TRY(provide_statuses(&r));
    AD_TRY(run_rounds(&r));
    if (r.count)
        AD_TRY(ad_model_run_scalar(model, binding, r.items, r.count, row, report));
    if (binding->summary)
        binding->summary->head.failed_checks = model->failed_checks;
    return AD_OK;
}
