/* Finds the program's plan for the views' types and layouts, and runs it. The code runs without the
 * repairs of 0 times infinity first, and again with them only if an item comes out as NaN: see
 * ir/passes/relax.h. */
#include "batch/launch.h"

#include "batch/bind_batch.h"
#include "view/state/copy.h"

/* Which index of a view is contiguous in memory, if either is. A shared one has only columns. */
static ad_order order_of(const ad_view_spec *spec, bool shared)
{
    if (spec->strides[0] == 1)
        return shared ? AD_ORDER_COLUMNS : AD_ORDER_ITEMS;
    return spec->rank == 2 && spec->strides[1] == 1 && spec->extents[1] > 1 ? AD_ORDER_COLUMNS
                                                                            : AD_ORDER_ANY;
}

/* Splits what is known of each view in two: what the code depends on goes into the signature, and
 * the addresses and strides go into the launch's places. */
static void describe_views(const ad_binding *binding, ad_batch_signature *signature,
                           ad_place *places)
{
    const size_t status_port = ad_status_port(binding->argument_count, binding->result_count);
    for (size_t p = 0; p < status_port + 2; p++) {
        const ad_view *view = &binding->views[p];
        const ad_view_spec *spec = &view->spec;
        places[p] = (ad_place){0};
        if (!view->buffer)
            continue;
        const bool shared = p < status_port && spec->rank == 1;
        signature->ports[p].present = true;
        signature->ports[p].shared = shared;
        signature->ports[p].type = (uint8_t)spec->type;
        signature->ports[p].order = order_of(spec, shared);
        places[p] = (ad_place){.data = ad_view_address(view),
                               .column_stride = spec->strides[spec->rank - 1],
                               .strides = {spec->strides[0]}};
    }
}

/* One launch of a batch, which may be run with and without the repairs of its products. */
typedef struct attempt {
    const ad_program *program;
    ad_space space;
    ad_batch_signature *signature;
    size_t key_size;
    ad_plan *relaxed;
    const ad_launch *launch;
} attempt;

static ad_status find_plan(const attempt *a, bool relaxed, ad_plan **plan)
{
    a->signature->relax = relaxed;
    return ad_plans_get(a->program->plans, a->space, a->signature, a->key_size, ad_bind_batch,
                        a->program, plan);
}

static ad_status run_attempt(void *context, bool relaxed, int64_t *nonfinite)
{
    const attempt *a = context;
    AD_SCOPED_PLAN *repaired = NULL;
    if (!relaxed)
        AD_TRY(find_plan(a, false, &repaired));
    AD_TRY(ad_plan_run(relaxed ? a->relaxed : repaired, a->launch));
    *nonfinite = a->launch->tallies[AD_TALLY_NONFINITE];
    return AD_OK;
}

/* As ad_replay, but the row of sums, if there is one, is a view in the space where the batch
 * runs. */
static ad_status replay(const ad_program *program, const ad_binding *binding, const ad_view *row,
                        ad_batch_report *report, uint64_t *failed_checks)
{
    const size_t list_port = ad_status_port(binding->argument_count, binding->result_count) + 1;
    const ad_view *list = &binding->views[list_port];
    ad_batch_signature signature = {.differentiate = binding->differentiate,
                                    .on_gpu = binding->space == AD_CUDA,
                                    .uncounted = binding->uncounted,
                                    .has_row = row != NULL,
                                    .has_moments = binding->sums.has_moments};
    const size_t key_size =
        offsetof(ad_batch_signature, ports) + (list_port + 1) * sizeof *signature.ports;
    ad_place places[AD_MAX_BATCH_PORTS];
    describe_views(binding, &signature, places);
    places[list_port + 1] =
        (ad_place){.data = row ? ad_view_address(row) : NULL, .column_stride = 1};
    int64_t tallies[AD_MAX_TALLIES] = {0};
    const ad_launch launch = {.extents = {list->buffer ? list->spec.extents[0] : binding->items},
                              .places = places,
                              .seed = binding->seed,
                              .first_item = binding->first_item,
                              .threads = binding->threads,
                              .tallies = tallies};

    attempt a = {.program = program,
                 .space = binding->space,
                 .signature = &signature,
                 .key_size = key_size,
                 .launch = &launch};
    AD_SCOPED_PLAN *relaxed = NULL;
    AD_TRY(find_plan(&a, true, &relaxed));
    a.relaxed = relaxed;
    AD_TRY(ad_run_with_repairs_if_needed(&relaxed->relaxation, run_attempt, &a));
    if (tallies[AD_TALLY_INEXACT_INTEGERS])
        return ad_fail_inexact_integer();
    for (int status = AD_ITEM_BAD_INDEX; status <= AD_ITEM_ENDLESS; status++)
        *failed_checks |= (uint64_t)(tallies[status] != 0) << status;
    *report = (ad_batch_report){.diverged = tallies[AD_TALLY_DIVERGED],
                                .nonfinite = tallies[AD_TALLY_NONFINITE],
                                .paths = 1,
                                .first_item = binding->first_item,
                                .items = binding->items};
    /* Sums that go to a row are checked for overflow later, when all parts have been added. */
    return !row && tallies[AD_TALLY_NONFINITE_TOTALS] && !report->nonfinite ? ad_fail_overflow()
                                                                            : AD_OK;
}

ad_status ad_replay(const ad_program *program, const ad_binding *binding, double *row,
                    ad_batch_report *report, uint64_t *failed_checks)
{
    if (!row)
        return replay(program, binding, NULL, report, failed_checks);
    ad_buffer buffer;
    const ad_view on_host =
        ad_view_of_array(row, (int64_t)ad_sums_length(&binding->sums), AD_FLOAT64, &buffer);
    if (binding->space == AD_HOST || !on_host.spec.extents[0])
        return replay(program, binding, &on_host, report, failed_checks);
    AD_SCOPED_VIEW on_device = {0};
    AD_TRY(ad_view_temporary_like(&on_host, binding->space, &on_device));
    AD_TRY(replay(program, binding, &on_device, report, failed_checks));
    return ad_copy_values(&on_host, &on_device);
}
