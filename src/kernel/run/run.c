/* Runs the launch plan of a parallel loop (kernel/schedule/launch_plan.h). It makes the
 * temporaries, fills in the addresses and numbers of each launch and runs it, turns faults into
 * errors, and at the end adds the temporaries to their views. */
#include "kernel/integers.h"
#include "kernel/run/accumulate.h"
#include "kernel/run/footprint.h"
#include "kernel/run/sparse.h"
#include "kernel/schedule/launch_plan.h"
#include "view/layout.h"
#include "view/state/copy.h"

#include <string.h>

/* One run of a plan. */
typedef struct run {
    const ad_launch_plan *plan;
    const ad_view *slots;
    const double *numbers;
    int threads;
    ad_view *partials, *wides; /* the temporaries */
    ad_view *device_numbers;   /* a copy of the numbers, if a GPU loads them from memory */
    double *totals;            /* by result, over the launches so far */
    bool *started;             /* by result: whether any launch has given it a value */
} run;

/* Returns the view or temporary in a slot. The subtractions are unsigned, so a slot of another kind
 * gives a position that is out of range. */
static const ad_view *view_in(const run *r, uint32_t slot)
{
    const uint32_t partial = AD_SLOT_PARTIAL_SUMS(0) - slot, wide = slot - r->plan->slot_count;
    if (partial < r->plan->partials.count)
        return &r->partials[partial];
    return wide < r->plan->wides.count ? &r->wides[wide] : &r->slots[slot];
}

static char *address_of(const run *r, const ad_planned_place *place)
{
    if (place->slot == AD_SLOT_RESULTS)
        return NULL;
    if (place->slot == AD_SLOT_NUMBERS)
        return r->plan->space == AD_HOST ? (char *)r->numbers : ad_view_address(r->device_numbers);
    const ad_view *view = view_in(r, place->slot);
    const ad_buffer *buffer = place->unrounded ? view->buffer->unrounded : view->buffer;
    const size_t size = place->unrounded ? sizeof(double) : ad_type_size(view->spec.type);
    /* The corner of a launch may lie outside the buffer, where its accesses are skipped. */
    const uintptr_t bytes = (uintptr_t)(view->offset + place->offset) * size;
    return (char *)((uintptr_t)buffer->data + bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* Fills the arrays `places` and `numbers` with the launch's arguments, and runs it. */
static ad_status run_launch(const run *r, const ad_planned_launch *planned, ad_place *places,
                            double *numbers, double *results)
{
    for (size_t p = 0; p < planned->places.count; p++) {
        places[p].data = address_of(r, &planned->places.items[p]);
        places[p].column_stride = planned->places.items[p].slot == AD_SLOT_NUMBERS;
        memcpy(places[p].strides, planned->places.items[p].strides, sizeof places->strides);
    }
    for (size_t k = 0; k < planned->numbers.count; k++) {
        const ad_planned_number *number = &planned->numbers.items[k];
        numbers[k] = number->which == AD_NUMBER_LITERAL ? number->value : r->numbers[number->which];
    }
    int64_t tallies[AD_MAX_TALLIES] = {0};
    ad_launch launch = {.places = places,
                        .numbers = numbers,
                        .totals = results,
                        .threads = r->threads,
                        .tallies = planned->may_fault ? tallies : NULL};
    memcpy(launch.extents, planned->extents, sizeof launch.extents);
    AD_TRY(ad_plan_run(planned->compiled, &launch));
    if (tallies[AD_FAULT_INDEX])
        return ad_fail(AD_ERROR_ARGUMENT,
                       "an index is out of range, or is not a whole number; check the indices, or "
                       "protect the access with ad_select or ad_where_begin");
    for (ad_item_status s = AD_ITEM_BAD_INDEX; s <= AD_ITEM_ENDLESS; s++)
        if (tallies[ad_tally_of_check(s)])
            return ad_fail_check(s, "an item of the loop");
    if (tallies[AD_FAULT_INTEGER])
        return ad_fail_integer_overflow();
    if (tallies[AD_FAULT_ROUNDED])
        return ad_fail_integer_rounded();
    return AD_OK;
}

/* Runs a launch, and combines its reductions into the plan's results. */
static ad_status run_and_collect(const run *r, const ad_planned_launch *planned)
{
    const size_t count = planned->results.count;
    AD_SCOPED ad_place *places = malloc(planned->places.count * sizeof *places +
                                        (planned->numbers.count + count + 1) * sizeof(double));
    if (!places)
        return ad_fail_memory();
    double *numbers = (double *)(places + planned->places.count),
           *results = numbers + planned->numbers.count;
    AD_TRY(run_launch(r, planned, places, numbers, count ? results : NULL));
    for (size_t k = 0; k < count; k++) {
        const ad_planned_result result = planned->results.items[k];
        double *total = &r->totals[result.which];
        *total =
            r->started[result.which] ? ad_op_value(result.op, *total, results[k], 0) : results[k];
        r->started[result.which] = true;
    }
    return AD_OK;
}

/* Borrows all the memory from a view's first element to its last, as a vector. */
static ad_view span_of(const ad_view *view)
{
    const size_t count = ad_spec_span_bytes(&view->spec) / ad_type_size(view->spec.type);
    const ad_view_spec spec = {AD_SHAPE((int64_t)count), .strides = {1}, .space = view->spec.space,
                               .type = view->spec.type};
    return (ad_view){.spec = spec, .buffer = view->buffer, .offset = view->offset};
}

static ad_status add_wide_temporary(const run *r, size_t k)
{
    const ad_wide_temporary *kind = &r->plan->wides.items[k];
    const ad_view *view = &r->slots[kind->slot], *wide = &r->wides[k];
    if (kind->sparse)
        return ad_add_sparse(view, (const ad_sparse_term *)wide->buffer->data,
                             (size_t)wide->spec.extents[0]);
    if (!ad_view_overlaps_itself(view))
        return ad_view_accumulate(view, wide);
    /* Elements that share memory in the view share it in the temporary too, and are added once. */
    const ad_view to = span_of(view), from = span_of(wide);
    return ad_view_accumulate(&to, &from);
}

/* Makes a dense temporary with the given numbers. */
static ad_status upload(const ad_view_spec *shape, const double *numbers, ad_view *view)
{
    AD_TRY(ad_view_temporary(shape, view));
    return ad_memory_of(shape->space)
        ->from_host(ad_view_address(view), numbers, ad_view_bytes(view));
}

static ad_status add_partial_sums(const run *r, size_t k)
{
    const ad_partial_sums *partial = &r->plan->partials.items[k];
    const ad_view *view = &r->slots[partial->access.slot];
    if (partial->access.in_region) {
        const ad_box elements = ad_footprint_box(&partial->access, &view->spec);
        const ad_view window = ad_footprint_window(view, &elements);
        AD_TRY(upload(&partial->shape, &r->totals[partial->result], &r->partials[k]));
        return ad_view_accumulate(&window, &r->partials[k]);
    }
    const ad_view region = ad_access_region(&partial->access, view);
    return partial->result == AD_NO_RESULT
               ? ad_view_accumulate(&region, &r->partials[k])
               : ad_view_add_to_first(&region, r->totals[partial->result]);
}

static ad_status run_stage(const run *r, const ad_stage *stage)
{
    const size_t n = r->plan->slot_count;
    AD_SCOPED ad_view *slots = ad_array_new(n + 1, sizeof *slots);
    if (!slots)
        return ad_fail_memory();
    AD_SCOPED_VIEW saved = {0};
    if (stage->saved_count)
        AD_TRY(ad_view_temporary(
            &(ad_view_spec){AD_SHAPE(stage->saved_count), .space = r->plan->space}, &saved));
    memcpy(slots, r->slots, n * sizeof *slots);
    slots[n] = saved;
    AD_TRY(ad_launch_plan_run(&stage->plans[0], slots, r->numbers, r->threads, NULL, 0));
    return ad_launch_plan_run(&stage->plans[1], slots, r->numbers, r->threads, NULL, 0);
}

static ad_status run_all(const run *r)
{
    const ad_launch_plan *plan = r->plan;
    if (plan->numbers_in_memory && plan->space != AD_HOST)
        AD_TRY(upload(&(ad_view_spec){AD_SHAPE(plan->numbers_in_memory), .space = plan->space},
                      r->numbers, r->device_numbers));
    for (size_t z = 0; z < plan->zeroed.count; z++)
        AD_TRY(ad_zero_values(&r->slots[plan->zeroed.items[z]]));
    for (size_t s = 0; s < plan->stages.count; s++)
        AD_TRY(run_stage(r, &plan->stages.items[s]));
    for (size_t s = 0; s < plan->partials.count; s++)
        if (plan->partials.items[s].result == AD_NO_RESULT)
            AD_TRY(ad_view_temporary(&plan->partials.items[s].shape, &r->partials[s]));
    for (size_t s = 0; s < plan->wides.count; s++) {
        ad_view *wide = &r->wides[s];
        AD_TRY(
            ad_view_temporary_same_strides(&(ad_view){.spec = plan->wides.items[s].shape}, wide));
        AD_TRY(ad_memory_of(plan->space)->zero(wide->buffer->data, wide->buffer->bytes));
    }
    for (size_t l = 0; l < plan->launches.count; l++)
        AD_TRY(run_and_collect(r, &plan->launches.items[l]));
    for (size_t s = 0; s < plan->wides.count; s++)
        AD_TRY(add_wide_temporary(r, s));
    for (size_t s = 0; s < plan->partials.count; s++)
        AD_TRY(add_partial_sums(r, s));
    return AD_OK;
}

ad_status ad_launch_plan_run(const ad_launch_plan *plan, const ad_view *slots,
                             const double *numbers, int threads, double *results, size_t count)
{
    const size_t temporaries = plan->partials.count + plan->wides.count;
    AD_SCOPED ad_view *partials = ad_array_new(temporaries, sizeof *partials);
    AD_SCOPED double *totals = ad_array_new(plan->results, sizeof *totals + sizeof(bool));
    if (!partials || !totals)
        return ad_fail_memory();
    AD_SCOPED_VIEW device_numbers = {0};
    const ad_status status = run_all(&(run){.plan = plan,
                                            .slots = slots,
                                            .numbers = numbers,
                                            .threads = threads,
                                            .partials = partials,
                                            .wides = partials + plan->partials.count,
                                            .device_numbers = &device_numbers,
                                            .totals = totals,
                                            .started = (bool *)(totals + plan->results)});
    for (size_t s = 0; s < temporaries; s++)
        ad_view_drop(&partials[s]);
    if (count)
        memcpy(results, totals, count * sizeof *results);
    return status;
}
