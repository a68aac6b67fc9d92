/* Runs a recipe. */
#include "kernel/analyse/integers.h"
#include "kernel/run/accumulate.h"
#include "kernel/run/sparse.h"
#include "kernel/schedule/phase.h"
#include "view/layout.h"
#include "view/state/copy.h"

#include <string.h>

void ad_planned_launch_free(ad_planned_launch *launch)
{
    free(launch->places.items);
    free(launch->numbers.items);
    free(launch->results.items);
    ad_ir_free(&launch->code);
}

void ad_launch_plan_free(ad_launch_plan *recipe)
{
    for (size_t l = 0; l < recipe->launches.count; l++)
        ad_planned_launch_free(&recipe->launches.items[l]);
    free(recipe->launches.items);
    free(recipe->spreads.items);
    free(recipe->shadows.items);
    free(recipe->zeroed.items);
}

typedef struct run {
    const ad_launch_plan *recipe;
    const ad_view *slots;
    const double *numbers;
    int threads;
    ad_view *spreads, *shadows;
    double *totals;
    bool *started; /* by result */
} run;

static const ad_view *view_in(const run *r, uint32_t slot)
{
    const uint32_t spread = AD_SLOT_SPREAD(0) - slot, shadow = slot - r->recipe->slot_count;
    if (spread < r->recipe->spreads.count)
        return &r->spreads[spread];
    return shadow < r->recipe->shadows.count ? &r->shadows[shadow] : &r->slots[slot];
}

static char *address_of(const run *r, const ad_planned_place *place)
{
    if (place->slot == AD_SLOT_RESULTS)
        return NULL;
    const ad_view *view = view_in(r, place->slot);
    const ad_buffer *buffer = place->unrounded ? view->buffer->unrounded : view->buffer;
    const size_t size = place->unrounded ? sizeof(double) : ad_type_size(view->spec.type);
    /* The corner of a launch may lie outside the buffer, where its accesses are skipped. */
    const uintptr_t bytes = (uintptr_t)(view->offset + place->offset) * size;
    return (char *)((uintptr_t)buffer->data + bytes); /* NOLINT(performance-no-int-to-ptr) */
}

static ad_status run_launch(const run *r, const ad_planned_launch *step, ad_place *places,
                            double *numbers, double *results)
{
    for (size_t p = 0; p < step->places.count; p++) {
        places[p].data = address_of(r, &step->places.items[p]);
        places[p].column_stride = 0;
        memcpy(places[p].strides, step->places.items[p].strides, sizeof places->strides);
    }
    for (size_t k = 0; k < step->numbers.count; k++) {
        const ad_planned_number *number = &step->numbers.items[k];
        numbers[k] = number->which == UINT32_MAX ? number->value : r->numbers[number->which];
    }
    int64_t tallies[AD_MAX_TALLIES] = {0};
    ad_launch launch = {.places = places,
                        .numbers = numbers,
                        .totals = results,
                        .threads = r->threads,
                        .tallies = step->may_fault ? tallies : NULL};
    memcpy(launch.extents, step->extents, sizeof launch.extents);
    AD_TRY(ad_plan_run(step->plan, &launch));
    if (tallies[AD_FAULT_INDEX])
        return ad_fail(AD_ERROR_ARGUMENT,
                       "an index is out of range, or is not a whole number; check the indices, or "
                       "protect the access with ad_select or ad_where_begin");
    if (tallies[AD_FAULT_INTEGER])
        return ad_fail_integer_overflow();
    if (tallies[AD_FAULT_ROUNDED])
        return ad_fail_integer_rounded();
    return AD_OK;
}

static ad_status run_and_collect(const run *r, const ad_planned_launch *step)
{
    const size_t count = step->results.count;
    AD_SCOPED ad_place *places = malloc(step->places.count * sizeof *places +
                                        (step->numbers.count + count + 1) * sizeof(double));
    if (!places)
        return ad_fail_memory();
    double *numbers = (double *)(places + step->places.count),
           *results = numbers + step->numbers.count;
    AD_TRY(run_launch(r, step, places, numbers, count ? results : NULL));
    for (size_t k = 0; k < count; k++) {
        const ad_planned_result result = step->results.items[k];
        double *total = &r->totals[result.which];
        *total =
            r->started[result.which] ? ad_op_value(result.op, *total, results[k], 0) : results[k];
        r->started[result.which] = true;
    }
    return AD_OK;
}

/* All the memory from a view's first element to its last, as a vector. */
static ad_view span_of(const ad_view *view)
{
    const size_t count = ad_spec_span_bytes(&view->spec) / ad_type_size(view->spec.type);
    const ad_view_spec spec = {AD_SHAPE((int64_t)count), .strides = {1}, .space = view->spec.space,
                               .type = view->spec.type};
    return (ad_view){spec, view->buffer, view->offset};
}

static ad_status add_shadow(const run *r, size_t k)
{
    const ad_shadow *kind = &r->recipe->shadows.items[k];
    const ad_view *view = &r->slots[kind->slot], *shadow = &r->shadows[k];
    if (kind->sparse)
        return ad_add_sparse(view, (const ad_sparse_term *)shadow->buffer->data,
                             (size_t)shadow->spec.extents[0]);
    if (!ad_view_overlaps_itself(view))
        return ad_view_accumulate(view, shadow);
    /* Elements that share memory in the view share it in the shadow too, and are added once. */
    const ad_view to = span_of(view), from = span_of(shadow);
    return ad_view_accumulate(&to, &from);
}

static ad_status run_all(const run *r)
{
    const ad_launch_plan *recipe = r->recipe;
    for (size_t z = 0; z < recipe->zeroed.count; z++)
        AD_TRY(ad_zero_values(&r->slots[recipe->zeroed.items[z]]));
    for (size_t s = 0; s < recipe->spreads.count; s++)
        if (recipe->spreads.items[s].result == UINT32_MAX)
            AD_TRY(ad_view_temporary(&recipe->spreads.items[s].shape, &r->spreads[s]));
    for (size_t s = 0; s < recipe->shadows.count; s++) {
        ad_view *shadow = &r->shadows[s];
        AD_TRY(ad_view_temporary_same_strides(&(ad_view){.spec = recipe->shadows.items[s].shape},
                                              shadow));
        AD_TRY(ad_memory_of(recipe->space)->zero(shadow->buffer->data, shadow->buffer->bytes));
    }
    for (size_t l = 0; l < recipe->launches.count; l++)
        AD_TRY(run_and_collect(r, &recipe->launches.items[l]));
    for (size_t s = 0; s < recipe->shadows.count; s++)
        AD_TRY(add_shadow(r, s));
    for (size_t s = 0; s < recipe->spreads.count; s++) {
        const ad_spread *spread = &recipe->spreads.items[s];
        const ad_view region = ad_access_region(&spread->access, &r->slots[spread->access.slot]);
        AD_TRY(spread->result == UINT32_MAX
                   ? ad_view_accumulate(&region, &r->spreads[s])
                   : ad_view_add_to_first(&region, r->totals[spread->result]));
    }
    return AD_OK;
}

ad_status ad_launch_plan_run(const ad_launch_plan *recipe, const ad_view *slots,
                             const double *numbers, int threads, double *results, size_t count)
{
    const size_t temporaries = recipe->spreads.count + recipe->shadows.count;
    AD_SCOPED ad_view *spreads = ad_array_new(temporaries, sizeof *spreads);
    AD_SCOPED double *totals = ad_array_new(recipe->results, sizeof *totals + sizeof(bool));
    if (!spreads || !totals)
        return ad_fail_memory();
    const ad_status status = run_all(&(run){.recipe = recipe,
                                            .slots = slots,
                                            .numbers = numbers,
                                            .threads = threads,
                                            .spreads = spreads,
                                            .shadows = spreads + recipe->spreads.count,
                                            .totals = totals,
                                            .started = (bool *)(totals + recipe->results)});
    for (size_t s = 0; s < temporaries; s++)
        ad_view_drop(&spreads[s]);
    if (count)
        memcpy(results, totals, count * sizeof *results);
    return status;
}
