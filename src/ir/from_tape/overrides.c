/* Finds the overrides of overrides.h by interval arithmetic on the recording. A node's *radius*
 * bounds how far its value on another executor may lie from the tape's, at the recorded input. A
 * guard is at risk if the radius of what it tests is not 0. */
#include "ir/from_tape/overrides.h"

#include "base/fpu.h"
#include "ops/fused.h"
#include "ops/special.h"
#include "tape/events.h"

#include <float.h>

/* The relative error that is assumed of a function. It is 4,096 ULP or more, where the worst of
 * CUDA's functions has 10. A bound that is too wide costs only a needless override. */
#define FUNCTION_ERROR 0x1p-40

typedef struct intervals {
    const ad_tape *tape;
    const double *values;
    double *radii;
} intervals;

/* Whether executors may round the node differently. */
static bool is_approximate(const ad_tape *tape, const ad_entry *entry)
{
    if (entry->code == AD_OP_POWI)
        return fabs(ad_entry_operand(tape, entry, 1).constant) > AD_SMALL_EXPONENT;
    return entry->code < AD_OP_COUNT ? ad_op_has(entry->code, AD_APPROXIMATE)
                                     : entry->code == AD_CODE_FUSED + AD_FUSED_LOGSUMEXP;
}

/* The distance between two values. It is 0 only if no guard could tell them apart. */
static double distance(double a, double b)
{
    if (ad_op_value(AD_OP_SAME, a, b, 0) != 0)
        return 0;
    return isnan(a - b) ? INFINITY : fmax(fabs(a - b), DBL_MIN);
}

static double error_of(double value)
{
    return isfinite(value) ? FUNCTION_ERROR * fabs(value) + DBL_MIN : 0;
}

/* The radius that an elementwise node gets from its operands. It evaluates the operation at each
 * corner of their intervals. */
static double radius_through_operation(const intervals *in, const ad_entry *entry)
{
    double x[3] = {0}, radii[3] = {0};
    unsigned uncertain = 0; /* a bit for each operand */
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(in->tape, entry, k);
        x[k] = operand.active ? in->values[operand.node] : operand.constant;
        radii[k] = operand.active ? in->radii[operand.node] : 0;
        uncertain |= (unsigned)(radii[k] > 0) << k;
    }
    if (!uncertain)
        return 0;
    /* Equality may hold between the corners. */
    if (entry->code == AD_OP_EQ || entry->code == AD_OP_NE)
        return !(fabs(x[0] - x[1]) > radii[0] + radii[1]);
    double radius = 0;
    for (unsigned corner = 0; corner <= uncertain; corner++) {
        if (corner & ~uncertain)
            continue;
        double at[3];
        for (int k = 0; k < 3; k++)
            at[k] = corner >> k & 1 ? x[k] + radii[k] : x[k] - radii[k];
        const double value = ad_op_value((ad_op)entry->code, at[0], at[1], at[2]);
        radius = fmax(radius, distance(value, in->values[entry->node]));
    }
    return radius;
}

/* The same for a fused node. These are continuous, so their partial derivatives bound the change.
 * The 1 allows for the value operand of ad_rule, which moves the result but has the derivative
 * 0. */
static double radius_through_fused(const intervals *in, const ad_entry *entry)
{
    double radius = 0;
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(in->tape, entry, k);
        if (operand.active && in->radii[operand.node] > 0)
            radius += (1 + fabs(operand.slope)) * in->radii[operand.node] + error_of(entry->value);
    }
    return isnan(radius) ? INFINITY : radius;
}

/* The node's whole radius. Inputs are exact, and so are calls, since only the host can make
 * them. */
static double radius_of(const intervals *in, const ad_entry *entry)
{
    if (entry->code == AD_CODE_GUARD) {
        const ad_operand tested = ad_entry_operand(in->tape, entry, 0);
        return tested.active ? in->radii[tested.node] : 0;
    }
    if (!ad_code_is_operation(entry->code))
        return 0;
    const double own = is_approximate(in->tape, entry) ? error_of(in->values[entry->node]) : 0;
    return own + (entry->code < AD_OP_COUNT ? radius_through_operation(in, entry)
                                            : radius_through_fused(in, entry));
}

/* Whether the node is an output of a loop or a branch. */
static bool is_output_of_trace(const ad_tape *tape, uint64_t node)
{
    const ad_events *events = tape->events;
    const size_t count =
        events ? ad_count_up_to(events->list.items, events->list.count, sizeof(ad_event), node) : 0;
    if (!count)
        return false;
    const ad_event *event = &events->list.items[count - 1];
    return ad_code_opens_region(event->code) && node < event->nodes.end &&
           node >= event->nodes.end - event->outputs;
}

/* Walks back from the guards at risk, for as long as radii are not 0, and marks the approximate
 * functions on the way. Until a node is visited, its flag says that the walk has reached it. */
static void mark_functions(const intervals *in, bool *overridden)
{
    for (uint64_t node = ad_tape_length(in->tape); node-- > 0;) {
        const ad_entry entry = ad_tape_entry(in->tape, node);
        const bool reached =
            (overridden[node] || entry.code == AD_CODE_GUARD) && in->radii[node] > 0;
        for (size_t k = 0; reached && k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(in->tape, &entry, k);
            if (operand.active)
                overridden[operand.node] = true;
        }
        overridden[node] =
            reached && (is_approximate(in->tape, &entry) || is_output_of_trace(in->tape, node));
    }
}

/* The number of nodes up to the last guard. */
static uint64_t guarded_length(const ad_tape *tape)
{
    uint64_t length = ad_tape_length(tape);
    while (length && ad_tape_entry(tape, length - 1).code != AD_CODE_GUARD)
        length--;
    return length;
}

ad_status ad_overrides_find(const ad_tape *tape, ad_overrides *overrides)
{
    *overrides = (ad_overrides){0};
    const uint64_t guarded = guarded_length(tape);
    if (!guarded)
        return AD_OK;
    AD_HOLD_TRAPS;
    AD_TRY(ad_tape_values(tape, &overrides->values));
    AD_SCOPED double *radii = ad_array_new(ad_tape_length(tape), sizeof *radii);
    overrides->overridden = ad_array_new(ad_tape_length(tape), sizeof *overrides->overridden);
    if (!radii || !overrides->overridden)
        return ad_fail_memory();
    const intervals in = {.tape = tape, .values = overrides->values, .radii = radii};
    for (uint64_t node = 0; node < guarded; node++) {
        const ad_entry entry = ad_tape_entry(tape, node);
        radii[node] = radius_of(&in, &entry);
    }
    mark_functions(&in, overrides->overridden);
    return AD_OK;
}

ad_ref ad_override_condition(ad_builder *builder, const ad_overrides *overrides, ad_ref condition,
                             uint64_t node, ad_ref x)
{
    const ad_ref recorded = ad_emit_constant(builder, overrides->values[node]);
    return ad_emit_binary(builder, AD_OP_AND, condition,
                          ad_emit_binary(builder, AD_OP_SAME, x, recorded));
}

ad_ref ad_override(ad_builder *builder, const ad_overrides *overrides, ad_ref condition,
                   uint64_t node, ad_ref computed)
{
    const ad_ref recorded = ad_emit_constant(builder, overrides->values[node]);
    const ad_ref value = ad_emit_op(builder, AD_OP_SELECT, condition, recorded, computed);
    const ad_ref fixed = ad_emit_unary(builder, AD_OP_STOP_GRADIENT, value);
    return ad_emit_op(builder, AD_OP_ATTACH, fixed, computed, ad_emit_constant(builder, 1));
}

void ad_overrides_free(ad_overrides *overrides)
{
    free(overrides->overridden);
    free(overrides->values);
}
