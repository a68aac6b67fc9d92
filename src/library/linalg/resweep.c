/* Moves adjoints aside and back around the sweeps of a range of nodes. See resweep.h. */
#include "library/linalg/resweep.h"

#include "base/fpu.h"
#include "kernel/run/accumulate.h"
#include "tape/sweep.h"
#include "view/state/copy.h"

struct ad_resweep {
    const ad_recorded_call *recorded;
    const ad_tape *tape;
    double *adjoints;
    uint64_t begin; /* the index of the call's first node */
    /* The sums of the adjoints that have been moved aside: one for each of the call's nodes, and
     * one for each view that it wrote. */
    double *totals;
    ad_view *view_totals;
};

void ad_recorded_call_drop(ad_recorded_call *recorded)
{
    ad_view_drop(&recorded->x);
    ad_view_drop(&recorded->result);
    free(recorded->written);
}

ad_status ad_recorded_call_close(ad_recorded_call *recorded)
{
    AD_TRY(ad_track_list_rerun_writes(&recorded->written, &recorded->written_count));
    recorded->end = ad_tape_length(ad_tape_current());
    return AD_OK;
}

/* Moves the adjoint of a view into `total`, which is made when it is first needed. */
static ad_status set_aside(const ad_view *view, ad_view *total)
{
    if (ad_adjoint_is_zero(view))
        return AD_OK;
    if (ad_view_overlaps_itself(view))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "a step or an operator writes part of a view that overlaps itself, %s; give "
                       "it scratch space of its own",
                       ad_view_to_text(view).text);
    if (!total->buffer)
        AD_TRY(ad_callback_zeros(view, total));
    const ad_view adjoint = ad_view_adjoint_part(view);
    AD_TRY(ad_view_accumulate(total, &adjoint));
    return ad_adjoint_clear(view);
}

static ad_status put_back(const ad_view *view, const ad_view *total)
{
    if (!total->buffer)
        return AD_OK;
    ad_view adjoint;
    AD_TRY(ad_adjoint_open(view, &adjoint));
    return ad_view_accumulate(&adjoint, total);
}

ad_status ad_resweep_once(const ad_resweep *resweep, const ad_view *seeds)
{
    const ad_recorded_call *recorded = resweep->recorded;
    for (uint64_t node = resweep->begin; node < recorded->end; node++) {
        resweep->totals[node - resweep->begin] += resweep->adjoints[node];
        resweep->adjoints[node] = 0;
    }
    for (size_t v = 0; v < recorded->written_count; v++)
        if (recorded->written[v].buffer != recorded->result.buffer)
            AD_TRY(set_aside(&recorded->written[v], &resweep->view_totals[v]));
    ad_view adjoint;
    AD_TRY(ad_adjoint_open_fresh(&recorded->result, &adjoint, &(bool){false}));
    AD_TRY(ad_copy_values(&adjoint, seeds));
    AD_TRY(ad_adjoint_clear(&recorded->x));
    return ad_sweep_range(resweep->tape, resweep->adjoints, resweep->begin, recorded->end);
}

ad_status ad_resweep_with(const ad_call *call, const ad_tape *tape, double *adjoints,
                          const ad_recorded_call *recorded,
                          ad_status (*work)(const ad_resweep *resweep, void *data))
{
    AD_HOLD_TRAPS;
    const uint64_t begin = call->node + 1;
    if (recorded->end == 0)
        return ad_fail(AD_ERROR_STATE,
                       "a callback of \"%.100s\" swept the tape that is recording it", call->name);
    AD_SCOPED double *totals = ad_array_new(recorded->end - begin, sizeof *totals);
    AD_SCOPED ad_view *view_totals = ad_array_new(recorded->written_count, sizeof *view_totals);
    if (!totals || !view_totals)
        return ad_fail_memory();
    const ad_resweep resweep = {.recorded = recorded,
                                .tape = tape,
                                .adjoints = adjoints,
                                .begin = begin,
                                .totals = totals,
                                .view_totals = view_totals};
    ad_status status = work(&resweep, call->data);
    for (size_t v = 0; v < recorded->written_count; v++) {
        if (status == AD_OK)
            status = put_back(&recorded->written[v], &view_totals[v]);
        ad_view_drop(&view_totals[v]);
    }
    AD_TRY(status);
    for (uint64_t node = begin; node < recorded->end; node++)
        adjoints[node] += totals[node - begin];
    AD_TRY(ad_adjoint_clear(&recorded->x));
    return ad_adjoint_clear(&recorded->result);
}
