/* ad_tape_find_nonfinite, which finds the node where a NaN or an infinity arose.
 *
 * The first such value on a tape is often harmless, as on the unused side of a select. So the
 * search follows the chain that reached the result. If y is not finite, it walks back from y
 * through values. If only the gradient is not, it walks forward from the input through adjoints. */
#include "base/fpu.h"
#include "ops/scalar.h"
#include "tape/influence.h"
#include "tape/inspect/graph.h"
#include "tape/sweep.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

typedef struct search {
    const ad_tape *tape;
    const double *values, *adjoints;
    uint64_t length, result;
} search;

/* The entry whose operands gave the node its value: its call if it is an output, and otherwise its
 * own. */
static ad_entry source_of(const search *s, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(s->tape, node);
    if (entry.code != AD_CODE_OUTPUT)
        return entry;
    return ad_tape_entry(s->tape, ad_tape_call_at(s->tape, node)->node);
}

static double operand_value(const search *s, const ad_entry *entry, size_t k)
{
    const ad_operand operand = ad_entry_operand(s->tape, entry, k);
    return operand.active ? s->values[operand.node] : operand.constant;
}

/* Whether operand k flows into the node's value. One that only chooses, or that was not chosen,
 * does not. */
static bool feeds_value(const search *s, const ad_entry *entry, size_t k)
{
    if (entry->code == AD_OP_SELECT)
        return k == (operand_value(s, entry, 0) != 0 ? 1 : 2);
    if (entry->code == AD_OP_COPYSIGN || entry->code == AD_CODE_FUSED + AD_FUSED_RULE)
        return k == 0;
    if (entry->code == AD_CODE_FUSED + AD_FUSED_INTERPOLATE) {
        const ad_operand operand = ad_entry_operand(s->tape, entry, k);
        return k == 0 ? isnan(operand_value(s, entry, 0)) : operand.active && operand.slope != 0;
    }
    return true;
}

/* Ranks an operand as the cause of a value that is not finite: 2 if it is the same infinity or also
 * NaN, 1 if it is otherwise not finite, and 0 if it is finite. */
static int suspicion(double operand, double value)
{
    if (isfinite(operand))
        return 0;
    return operand == value || (isnan(operand) && isnan(value)) ? 2 : 1;
}

/* Walks back from the result, and returns the first node of the chain of values that are not
 * finite. */
static uint64_t trace_value(const search *s)
{
    for (uint64_t node = s->result;;) {
        const ad_entry entry = source_of(s, node);
        ad_operand suspect = {0};
        int highest = 0;
        for (size_t k = 0; k < entry.count; k++) {
            const int level = suspicion(operand_value(s, &entry, k), s->values[node]);
            if (level > highest && feeds_value(s, &entry, k)) {
                highest = level;
                suspect = ad_entry_operand(s->tape, &entry, k);
            }
        }
        if (!suspect.active)
            return node;
        node = suspect.node;
    }
}

/* Whether the sweep passed something that is not finite from the entry to `target`. */
static bool passes_nonfinite(const search *s, const ad_entry *entry, uint64_t target)
{
    const double *operand_adjoints = entry->code == AD_CODE_CALL
                                         ? ad_tape_call_at(s->tape, entry->node)->operand_adjoints
                                         : NULL;
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(s->tape, entry, k);
        if (operand.active && operand.node == target &&
            !isfinite(operand_adjoints ? operand_adjoints[k]
                                       : MULZ(s->adjoints[entry->node], operand.slope)))
            return true;
    }
    return false;
}

/* A call has no adjoint of its own. Returns the output that stands for it: one whose adjoint is
 * NaN, or else the largest. */
static uint64_t leading_output(const search *s, uint64_t call)
{
    uint64_t leader = call + 1;
    for (uint64_t node = leader;
         node < s->length && ad_tape_entry(s->tape, node).code == AD_CODE_OUTPUT; node++)
        if (isnan(s->adjoints[node]) || fabs(s->adjoints[node]) > fabs(s->adjoints[leader]))
            leader = node;
    return leader;
}

/* Walks forward from a node whose adjoint is not finite, to the user that made it so, and repeats.
 * It stops at a node whose own adjoint is finite, or for which no single user is to blame. One pass
 * is enough, since users come after their operands. */
static uint64_t trace_adjoint(const search *s, uint64_t target)
{
    for (uint64_t node = target + 1; node <= s->result && !isfinite(s->adjoints[target]); node++) {
        const ad_entry entry = ad_tape_entry(s->tape, node);
        if (passes_nonfinite(s, &entry, target))
            target = entry.code == AD_CODE_CALL ? leading_output(s, node) : node;
    }
    return target;
}

/* How a sweep produced an adjoint that is not finite. */
typedef enum cause {
    PRODUCT,      /* a finite adjoint times a partial derivative */
    SUM,          /* finite contributions overflowed */
    ZERO_ADJOINT, /* an adjoint of 0 met an infinite derivative */
    ZERO_SLOPE,   /* a root cancelled an earlier derivative of 0 */
    PULLBACK      /* a call that does not keep its operand_adjoints */
} cause;

/* Moves the blame from *node to a root that has an infinite derivative with respect to it, if there
 * is one. It prefers a root with influence. */
static ad_status blame_root(const search *s, uint64_t *node, cause *why)
{
    AD_SCOPED_TAPE_INFLUENCE influence = {.tape = s->tape, .end = s->length};
    AD_SCOPED double *adjoints = ad_array_new(s->length, sizeof *adjoints);
    if (!adjoints)
        return ad_fail_memory();
    memcpy(adjoints, s->adjoints, s->length * sizeof *adjoints);
    AD_TRY(ad_tape_influence_open(&influence));
    const uint64_t target = *node;
    for (size_t i = s->tape->singular.count; i-- > 0;) {
        const ad_singular_slope *slope = &s->tape->singular.items[i];
        if (slope->operand != target || slope->node == target)
            continue;
        *node = slope->node;
        *why = slope->is_indirect ? ZERO_SLOPE : ZERO_ADJOINT;
        if (ad_node_has_influence(&influence, adjoints, slope->node, slope->kind))
            break;
    }
    return AD_OK;
}

/* If nothing else explains the adjoint of *node, moves the blame to a call that uses the node and
 * whose contributions are not known. */
static void blame_call(const search *s, uint64_t *node, cause *why)
{
    for (size_t c = s->tape->calls.count; c-- > 0 && *why == SUM;) {
        const ad_call *call = &s->tape->calls.items[c];
        const ad_entry entry = ad_tape_entry(s->tape, call->node);
        for (size_t k = 0;
             k < entry.count && call->pullback && !call->operand_adjoints && *why == SUM; k++) {
            const ad_operand operand = ad_entry_operand(s->tape, &entry, k);
            if (operand.active && operand.node == *node) {
                *node = call->node;
                *why = PULLBACK;
            }
        }
    }
}

__attribute__((format(printf, 2, 3))) static void append_text(ad_finding *finding,
                                                              const char *format, ...)
{
    const size_t used = strlen(finding->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text + used, sizeof finding->text - used, format, arguments);
    va_end(arguments);
}

static void describe(ad_finding *finding, cause why)
{
    append_text(finding, "node %" PRIu64, finding->node);
    if (*finding->label)
        append_text(finding, " in \"%.80s\"", finding->label);
    append_text(finding, ": %.40s", finding->operation);
    for (size_t k = 0; k < AD_MIN(finding->operand_count, AD_LENGTH(finding->operands)); k++)
        append_text(finding, "%s%s", k ? ", " : "(", ad_digits_of(finding->operands[k]).text);
    if (finding->operand_count)
        append_text(finding,
                    finding->operand_count > AD_LENGTH(finding->operands) ? ", ...)" : ")");
    append_text(finding, " = %s", ad_digits_of(finding->value).text);
    if (finding->kind == AD_FOUND_IN_VALUE)
        append_text(finding, ", which reaches the result");
    else if (finding->kind == AD_FOUND_DROPPED)
        append_text(finding, ", which fmax, fmin, a comparison or a select drops, or nothing uses");
    else if (why == ZERO_ADJOINT)
        append_text(finding,
                    " has an infinite slope, and the adjoint 0 by chance; use a series near here, "
                    "chosen by ad_select");
    else if (why == ZERO_SLOPE)
        append_text(finding,
                    " has an infinite slope, after a power with the slope 0; simplify the two");
    else if (why == PULLBACK)
        append_text(finding, " passes on an adjoint that is not finite");
    else if (why == PRODUCT)
        append_text(finding, " has the adjoint %s, but passes on one that is not finite",
                    ad_digits_of(finding->adjoint).text);
    else
        append_text(finding, " has adjoints whose sum overflows");
}

static ad_status report(const search *s, ad_finding_kind kind, uint64_t node, ad_finding *finding)
{
    cause why = kind == AD_FOUND_IN_SWEEP && !isfinite(s->adjoints[node]) ? SUM : PRODUCT;
    if (why == SUM && isnan(s->adjoints[node]))
        AD_TRY(blame_root(s, &node, &why));
    blame_call(s, &node, &why);
    const ad_entry entry = source_of(s, node);
    *finding = (ad_finding){
        .kind = kind,
        .node = node,
        .operation = ad_entry_name(s->tape, &entry),
        .label = ad_labels_text(&s->tape->labels, ad_tape_label_at(s->tape, node)),
        .operand_count = entry.count,
        .value = s->values[node],
        .adjoint = kind == AD_FOUND_IN_SWEEP ? s->adjoints[node] : 0,
    };
    for (size_t k = 0; k < AD_MIN(entry.count, AD_LENGTH(finding->operands)); k++)
        finding->operands[k] = operand_value(s, &entry, k);
    describe(finding, why);
    return AD_OK;
}

static ad_status find(ad_tape *tape, ad_real y, ad_finding *finding)
{
    search s = {.tape = tape, .length = ad_tape_length(tape)};
    if (y.id_)
        AD_TRY(ad_tape_locate(tape, y, "y", 0, &s.result));
    if (!y.id_ && !isfinite(y.value_)) {
        *finding = (ad_finding){.kind = AD_FOUND_IN_VALUE,
                                .node = UINT64_MAX,
                                .operation = "constant",
                                .label = "",
                                .value = y.value_};
        append_text(finding,
                    "the result is the constant %s; operations on constants are not recorded",
                    ad_digits_of(y.value_).text);
        return AD_OK;
    }
    AD_SCOPED double *values = NULL;
    AD_TRY(ad_tape_values(tape, &values));
    s.values = values;
    if (!isfinite(y.value_))
        return report(&s, AD_FOUND_IN_VALUE, trace_value(&s), finding);

    AD_TRY(ad_sweep(tape, &y, &(double){1}, 1, &s.adjoints));
    for (uint64_t node = 0; node < s.length; node++)
        if (!isfinite(s.adjoints[node]) && ad_tape_entry(tape, node).code == AD_CODE_INPUT)
            return report(&s, AD_FOUND_IN_SWEEP, trace_adjoint(&s, node), finding);

    for (uint64_t node = 0; node < s.length; node++)
        if (!isfinite(values[node]))
            return report(&s, AD_FOUND_DROPPED, node, finding);
    append_text(finding, "every value, and the gradient, is finite");
    return AD_OK;
}

ad_status ad_tape_find_nonfinite(ad_tape *tape, ad_real y, ad_finding *finding)
{
    AD_HOLD_TRAPS;
    if (!finding)
        return ad_fail_null("the finding");
    *finding = (ad_finding){.operation = "", .label = ""};
    AD_TRY(ad_tape_claim(tape));
    const ad_status status = find(tape, y, finding);
    ad_tape_unclaim(tape);
    return status;
}
