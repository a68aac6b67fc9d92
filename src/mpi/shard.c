/* Batches over all ranks. Each rank runs its *shard*, a range of the items, into a summary. The
 * summaries are merged up a binomial tree, in which neighbouring subtrees hold neighbouring items,
 * and the summary of the whole batch is sent back down. Merging keeps the order of every sum
 * (batch/sum_tree.h), so the number of ranks changes no bit. */
#include "mpi/agreement.h"
#include "mpi/transfer.h"

#include <inttypes.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The arguments of one of the four public calls. */
typedef struct batch {
    ad_mpi_communicator *communicator;
    const ad_program *program;
    ad_model *model;
    bool is_model, differentiate;
    ad_view *const *arguments;
    size_t argument_count;
    ad_view *const *results;
    size_t result_count;
    const ad_batch_options *options;
} batch;

/* Deals the items to the ranks in whole *grains*, since summaries can be joined only at multiples
 * of the grain. The first ranks get one more if they do not divide evenly. */
static ad_range shard_of(const ad_mpi_communicator *communicator, int64_t items, int64_t grain)
{
    const int64_t grains = (items + grain - 1) / grain, rank = communicator->rank;
    const int64_t each = grains / communicator->size, spare = grains % communicator->size;
    const int64_t begin = rank * each + AD_MIN(rank, spare), end = begin + each + (rank < spare);
    return (ad_range){AD_MIN(begin * grain, items), AD_MIN(end * grain, items)};
}

static ad_status check_count(const char *what, int64_t count, int64_t least)
{
    if (count >= least && count <= AD_MAX_ITEMS)
        return AD_OK;
    return ad_fail(count < least ? AD_ERROR_ARGUMENT : AD_ERROR_LIMIT,
                   "%s is %" PRId64 "; give a number from %" PRId64 " to 2^48", what, count, least);
}

ad_status ad_mpi_shard(const ad_mpi_communicator *communicator, int64_t items, int64_t grain,
                       ad_range *shard)
{
    if (shard)
        *shard = (ad_range){0};
    if (!communicator || !shard)
        return ad_fail_null("the communicator and the shard");
    AD_TRY(check_count("items", items, 0));
    AD_TRY(check_count("the grain", grain, 1));
    *shard = shard_of(communicator, items, grain);
    return AD_OK;
}

/* The rows of the first view that has rank 2, or -1 if none has. The batch itself checks that the
 * views agree. */
static int64_t rows_in(ad_view *const *views, size_t count)
{
    for (size_t k = 0; views && k < count; k++)
        if (views[k] && ad_view_describe(views[k])->rank == 2)
            return ad_view_describe(views[k])->extents[0];
    return -1;
}

static int64_t rows_of(const batch *b)
{
    return AD_MAX(rows_in(b->arguments, b->argument_count), rows_in(b->results, b->result_count));
}

static ad_status check_counts(const batch *b)
{
    AD_TRY(check_count("items", b->options->items, 0));
    AD_TRY(check_count("first_item", b->options->first_item, 0));
    return check_count("the number of rows", AD_MAX(rows_of(b), 0), 0);
}

/* Hashes the values of the arguments that all items share, so that ranks can compare them. */
static ad_status hash_shared_arguments(const batch *b, uint64_t *hash)
{
    *hash = 0;
    for (size_t a = 0; b->arguments && a < b->argument_count; a++) {
        const ad_view_spec *spec = b->arguments[a] ? ad_view_describe(b->arguments[a]) : NULL;
        if (!spec || spec->rank != 1 || !spec->extents[0])
            continue;
        const size_t bytes = (size_t)spec->extents[0] * ad_element_bytes(spec->type);
        void *values = malloc(bytes);
        const ad_status status =
            values ? ad_view_read(b->arguments[a], values, bytes) : ad_fail_memory();
        if (status == AD_OK)
            *hash = XXH3_64bits_withSeed(values, bytes, *hash);
        free(values);
        AD_TRY(status);
    }
    return AD_OK;
}

/* The settings that must be equal on all ranks. */
enum {
    SETTING_CALL,
    SETTING_HAS_ROWS,
    SETTING_ITEMS,
    SETTING_FIRST_ITEM,
    SETTING_SEED,
    SETTING_SHARED,
    SETTING_COUNT
};

/* Fails if the ranks differ in a setting. *end is the number of rows on this rank and those before
 * it, and *total that on all ranks. It calls MPI's own collectives, which cannot be interrupted, so
 * it must come straight after an agreement. */
static ad_status compare_ranks(const batch *b, uint64_t shared, int64_t rows, int64_t *end,
                               int64_t *total)
{
    static const char *const names[SETTING_COUNT] = {
        "the call", "whether any view has rows",         "`items`", "`first_item`",
        "`seed`",   "the values of the shared arguments"};
    ad_endpoint *endpoint = b->communicator->endpoint;
    *end = AD_MAX(rows, 0);
    AD_TRY(ad_mpi_status(endpoint,
                         MPI_Scan(MPI_IN_PLACE, end, 1, MPI_INT64_T, MPI_SUM, endpoint->comm)));
    /* A setting is equal on all ranks if its maximum is also its minimum, which is the complement
     * of the largest complement. */
    struct {
        int64_t settings[SETTING_COUNT], complements[SETTING_COUNT], end;
    } largest = {.settings = {[SETTING_CALL] = 2 * b->is_model + b->differentiate,
                              [SETTING_HAS_ROWS] = rows >= 0,
                              [SETTING_ITEMS] = b->options->items,
                              [SETTING_FIRST_ITEM] = b->options->first_item,
                              [SETTING_SEED] = (int64_t)b->options->seed,
                              [SETTING_SHARED] = (int64_t)shared},
                 .end = *end};
    for (int t = 0; t < SETTING_COUNT; t++)
        largest.complements[t] = ~largest.settings[t];
    AD_TRY(ad_mpi_status(endpoint,
                         MPI_Allreduce(MPI_IN_PLACE, &largest, sizeof largest / sizeof(int64_t),
                                       MPI_INT64_T, MPI_MAX, endpoint->comm)));
    for (int t = 0; t < SETTING_COUNT; t++)
        if (largest.settings[t] != ~largest.complements[t])
            return ad_fail(AD_ERROR_ARGUMENT,
                           "the ranks differ in %s; describe the whole batch alike on all of them",
                           names[t]);
    *total = largest.end;
    return AD_OK;
}

/* Finds this rank's items, numbered as `first_item` numbers them. If the views have rows, those
 * decide. Otherwise the items are cut evenly, at multiples of the grain. */
static ad_status find_shard(const batch *b, uint64_t shared, ad_range *shard)
{
    const int64_t grain = b->is_model ? AD_MODEL_GRAIN : AD_BATCH_GRAIN, rows = rows_of(b);
    const int64_t items = b->options->items, first = b->options->first_item;
    int64_t end, total;
    AD_TRY(compare_ranks(b, shared, rows, &end, &total));
    if (rows < 0) {
        const int64_t skipped = first % grain, origin = first - skipped;
        const ad_range even_shard = shard_of(b->communicator, skipped + AD_MAX(items, 1), grain);
        *shard = (ad_range){AD_MAX(origin + even_shard.begin, first), origin + even_shard.end};
        return AD_OK;
    }
    if (items && items != total)
        return ad_fail(AD_ERROR_SHAPE,
                       "the options ask for %" PRId64 " items, but the ranks have %" PRId64
                       " rows in all; give each rank the rows of its ad_mpi_shard",
                       items, total);
    *shard = (ad_range){first + end - rows, first + end};
    if (rows && rows < end && shard->begin % grain)
        return ad_fail(AD_ERROR_SHAPE,
                       "this rank's rows begin at item %" PRId64 ", which would change the sums' "
                       "last bits; cut at multiples of %" PRId64 ", as ad_mpi_shard does",
                       shard->begin, grain);
    return AD_OK;
}

/* Wraps the user's progress callback, so that another rank's failure stops this rank's work
 * early. */
static int poll_and_report(int64_t done, int64_t total, void *user)
{
    const batch *b = user;
    ad_endpoint *endpoint = b->communicator->endpoint;
    ad_endpoint_poll(endpoint);
    return endpoint->failure.status != AD_OK || b->options->progress(done, total, b->options->user);
}

static ad_status run_shard(const batch *b, ad_range shard, ad_summary *summary)
{
    ad_batch_options options = *b->options;
    options.first_item = shard.begin;
    options.items = shard.end - shard.begin;
    options.summary = summary;
    options.report = NULL;
    options.progress = options.progress ? poll_and_report : NULL;
    options.user = (void *)b;
    /* An empty shard must not be run: without rows, a count of 0 means the default of one item. */
    if (!options.items && rows_of(b) < 0)
        return AD_OK;
    /* If the caller gave no count, the rank with that one item gives none either, so that random
     * draws are refused as in a batch on one process. */
    if (!b->options->items && rows_of(b) < 0)
        options.items = 0;
    const ad_status status =
        b->is_model
            ? (b->differentiate ? ad_model_grad : ad_model_eval)(
                  b->model, b->arguments, b->argument_count, b->results, b->result_count, &options)
            : (b->differentiate ? ad_batch_grad : ad_batch_eval)(b->program, b->arguments,
                                                                 b->argument_count, b->results,
                                                                 b->result_count, &options);
    if (status == AD_ERROR_CANCELLED)
        return ad_fail(status, "the progress callback cancelled the batch; run it again, or in "
                               "several calls with `first_item`");
    return status == AD_ERROR_DIVERGED ? AD_OK : status;
}

/* A packed summary is a whole number of 8-byte words, so it travels as int64 values. */
static ad_status send_summary(const ad_route *route, const ad_summary *summary, int rank)
{
    size_t size;
    AD_TRY(ad_summary_pack(summary, NULL, 0, &size));
    const ad_payload_format format = {
        .shape = {AD_SHAPE((int64_t)(size / sizeof(int64_t))), .type = AD_INT64}, .type = AD_INT64};
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_route_new_message(route, &format, &message));
    AD_TRY(ad_summary_pack(summary, ad_view_data(message->payload), size, &size));
    return ad_route_send(route, &message, rank);
}

static ad_status merge_received(const ad_route *route, ad_summary *summary, int rank)
{
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_route_receive(route, rank, &message));
    return ad_summary_merge(summary, ad_view_data(message->payload),
                            (size_t)ad_shape_size(&message->envelope.format.shape) *
                                sizeof(int64_t));
}

/* Replaces each rank's summary with that of the whole batch. */
static ad_status merge_all(ad_mpi_communicator *communicator, ad_summary *summary)
{
    const ad_route route = {
        .communicator = communicator, .kind = AD_ENVELOPE_COLLECTIVE, .tag = AD_COLLECTIVE_BATCH};
    const int rank = communicator->rank, size = communicator->size;
    const int span = ad_subtree_span(rank, size);
    for (int bit = 1; bit < span && rank + bit < size; bit *= 2)
        AD_TRY(merge_received(&route, summary, rank + bit));
    if (rank) {
        AD_TRY(send_summary(&route, summary, rank - span));
        ad_summary_clear(summary);
        AD_TRY(merge_received(&route, summary, rank - span));
    }
    for (int bit = span / 2; bit; bit /= 2)
        if (rank + bit < size)
            AD_TRY(send_summary(&route, summary, rank + bit));
    return AD_OK;
}

static ad_status run_and_merge(const batch *b, uint64_t shared, ad_summary *summary)
{
    ad_range shard;
    AD_TRY(find_shard(b, shared, &shard));
    AD_TRY(run_shard(b, shard, summary));
    AD_TRY(merge_all(b->communicator, summary));
    return ad_summary_sums(summary, b->arguments, b->argument_count, b->results, b->result_count);
}

/* Makes a summary if *summary is NULL. Whatever can fail before the ranks compare their settings
 * comes before the first agreement. */
static ad_status run_between_agreements(const batch *b, ad_summary **summary)
{
    ad_status status = ad_communicator_check_idle(b->communicator, "a batch");
    if (status != AD_OK)
        return ad_communication_end(b->communicator, status);
    ad_endpoint *endpoint = b->communicator->endpoint;
    uint64_t shared = 0;
    status = check_counts(b);
    if (status == AD_OK)
        status = hash_shared_arguments(b, &shared);
    if (status == AD_OK && !*summary)
        status = ad_summary_new(summary);
    AD_TRY(ad_agree(endpoint, AD_AT_BATCH_BEGIN, 0, status));
    return ad_agree(endpoint, AD_AT_BATCH_END, 0, run_and_merge(b, shared, *summary));
}

static ad_status run(batch b)
{
    static const ad_batch_options defaults;
    b.options = b.options ? b.options : &defaults;
    ad_summary *summary = b.options->summary;
    ad_summary_clear(summary);
    ad_batch_report report = {0};
    ad_status status = run_between_agreements(&b, &summary);
    if (status == AD_OK)
        status = ad_summary_report(summary, &report);
    else
        ad_summary_clear(summary);
    if (report.diverged)
        status = ad_summary_fail_diverged_(summary);
    if (summary != b.options->summary)
        ad_summary_free(summary);
    if (b.options->report)
        *b.options->report = report;
    if (report.diverged)
        return status;
    return status == AD_ERROR_CANCELLED ? status : ad_tape_keep_error_(status);
}

ad_status ad_mpi_batch_eval(ad_mpi_communicator *communicator, const ad_program *program,
                            ad_view *const *arguments, size_t argument_count,
                            ad_view *const *results, size_t result_count,
                            const ad_batch_options *options)
{
    return run((batch){.communicator = communicator,
                       .program = program,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count,
                       .options = options});
}

ad_status ad_mpi_batch_grad(ad_mpi_communicator *communicator, const ad_program *program,
                            ad_view *const *arguments, size_t argument_count,
                            ad_view *const *results, size_t result_count,
                            const ad_batch_options *options)
{
    return run((batch){.communicator = communicator,
                       .program = program,
                       .differentiate = true,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count,
                       .options = options});
}

ad_status ad_mpi_model_eval(ad_mpi_communicator *communicator, ad_model *model,
                            ad_view *const *arguments, size_t argument_count,
                            ad_view *const *results, size_t result_count,
                            const ad_batch_options *options)
{
    return run((batch){.communicator = communicator,
                       .model = model,
                       .is_model = true,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count,
                       .options = options});
}

ad_status ad_mpi_model_grad(ad_mpi_communicator *communicator, ad_model *model,
                            ad_view *const *arguments, size_t argument_count,
                            ad_view *const *results, size_t result_count,
                            const ad_batch_options *options)
{
    return run((batch){.communicator = communicator,
                       .model = model,
                       .is_model = true,
                       .differentiate = true,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count,
                       .options = options});
}
