/* The oracle's forward and reverse walks over a sample. They apply the chain rule to the estimates
 * of local.c, and carry the error bounds along. */
#include "property/oracle.h"

#include <string.h>

/* The estimate, unless it is huge or NaN. Two infinities of opposite sign may or may not cancel
 * before they arise, so a derivative is never known to be NaN. */
static estimate checked(double value, double radius)
{
    return fabs(value) + radius < HUGE_NUMBER ? (estimate){value, radius} : UNKNOWN;
}

estimate estimate_add(estimate a, estimate b, int roundings)
{
    if (!is_known(a) || !is_known(b))
        return UNKNOWN;
    if (is_exactly_zero(a) && is_exactly_zero(b))
        return (estimate){0, 0};
    if ((isinf(a.value) && (a.value == b.value || fabs(b.value) < HUGE_NUMBER)) ||
        (isinf(b.value) && fabs(a.value) < HUGE_NUMBER))
        return (estimate){a.value + b.value, 0};
    return checked(a.value + b.value,
                   a.radius + b.radius + roundings * DBL_EPSILON * (fabs(a.value) + fabs(b.value)));
}

/* A factor of exactly 0 gives 0, even against what is unknown. The caller handles infinite
 * slopes. */
static estimate multiply(estimate a, estimate b)
{
    if (is_exactly_zero(a) || is_exactly_zero(b))
        return (estimate){0, 0};
    if (!is_known(a) || !is_known(b))
        return UNKNOWN;
    const double product = a.value * b.value;
    if (isinf(product))
        return fabs(a.value) > a.radius && fabs(b.value) > b.radius ? (estimate){product, 0}
                                                                    : UNKNOWN;
    return checked(product, fabs(a.value) * b.radius + a.radius * (fabs(b.value) + b.radius) +
                                DBL_EPSILON * fabs(product) + TINY_NUMBER);
}

static void forward(const sample *s, const point *at, estimate *values, bool *active)
{
    for (int p = 0; p < s->argument_count; p++)
        for (int c = s->ports[p].first; c < s->ports[p].first + s->ports[p].width; c++) {
            values[c] = (estimate){at->numbers[PRIMAL][c], 0};
            active[c] = sample_has_output(s, p);
        }
    for (int i = s->input_count; i < s->node_count; i++) {
        const node *n = &s->nodes[i];
        values[i] = n->op == OP_CONSTANT ? (estimate){n->parameter, 0} : local_value(n, values);
        for (int k = 0; k < n->count; k++)
            active[i] |= active[n->operands[k]];
    }
}

static void add_to(estimate *adjoint, estimate term)
{
    *adjoint = estimate_add(*adjoint, term, 8);
}

/* Whether the node may be at a point where its slope for operand k is infinite. */
static bool may_be_singular(const node *n, const estimate *values, int k)
{
    static const bool singular[OPERATIONS] = {
        [OP_div] = true,   [OP_sqrt] = true,      [OP_cbrt] = true,   [OP_pow] = true,
        [OP_powi] = true,  [OP_asin] = true,      [OP_acos] = true,   [OP_acosh] = true,
        [OP_atanh] = true, [OP_log] = true,       [OP_log2] = true,   [OP_log10] = true,
        [OP_log1p] = true, [OP_lgamma] = true,    [OP_tgamma] = true, [OP_digamma] = true,
        [OP_rule] = true,  [OP_normcdfinv] = true};
    if (!singular[n->op])
        return false;
    const estimate slope = local_slope(n, values, k);
    return !is_known(slope) || !isfinite(slope.value);
}

/* Whether operand k has no influence on the node: it is passed over, or its factor is a constant 0.
 */
static bool is_ignored(const sample *s, const node *n, const estimate *values, int k)
{
    const form kind = definitions[n->op].form;
    if (n->op == OP_mul) {
        const int factor = n->operands[1 - k];
        return factor >= s->input_count && s->nodes[factor].op == OP_CONSTANT &&
               is_exactly_zero(values[factor]);
    }
    if (n->op == OP_rule)
        return k == 0 || k > n->count / 2;
    /* At its kink the magnitude has the slope 0, and still an influence. */
    if (n->op == OP_fabs || n->op == OP_copysign)
        return k == 1;
    return (kind == FLAT || kind == PIECEWISE) && is_exactly_zero(local_slope(n, values, k));
}

void oracle_judge(const sample *s, const point *at, verdict *v)
{
    bool active[MAX_NODES] = {0}, has_influence[MAX_NODES] = {0};
    estimate adjoints[MAX_NODES];
    memset(adjoints, 0, (size_t)s->node_count * sizeof *adjoints);
    memset(v->bears, 0, sizeof v->bears);
    forward(s, at, v->values, active);
    for (int c = s->input_count; c < s->column_count; c++) {
        v->numbers[PRIMAL][c] = v->values[s->results[c]];
        add_to(&adjoints[s->results[c]], (estimate){at->numbers[ADJOINT][c], 0});
        has_influence[s->results[c]] |= at->numbers[ADJOINT][c] != 0;
    }
    for (int i = s->node_count; i-- > s->input_count;) {
        const node *n = &s->nodes[i];
        if (!active[i] || !has_influence[i])
            continue;
        for (int k = 0; k < n->count; k++) {
            if (!active[n->operands[k]])
                continue;
            has_influence[n->operands[k]] |= !is_ignored(s, n, v->values, k);
            /* A zero that merely happened gives a limit here, or NaN. */
            if (is_exactly_zero(adjoints[i]) && may_be_singular(n, v->values, k))
                adjoints[n->operands[k]] = UNKNOWN;
        }
        if (is_exactly_zero(adjoints[i]))
            continue;
        /* Within such a node, an infinity may take several ways and meet its opposite. */
        if (isinf(adjoints[i].value) && definitions[n->op].form >= CURVED)
            adjoints[i] = UNKNOWN;
        v->bears[n->op] |= is_known(v->values[i]) && is_known(adjoints[i]);
        for (int k = 0; k < n->count; k++)
            if (active[n->operands[k]])
                add_to(&adjoints[n->operands[k]],
                       multiply(adjoints[i], local_slope(n, v->values, k)));
    }
    for (int c = 0; c < s->input_count; c++)
        v->numbers[ADJOINT][c] = if_tight(adjoints[c]);
}
