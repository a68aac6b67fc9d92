/* Finds second derivatives as second differences of the whole sample, in higher precision. Each
 * node follows the smooth piece that holds at the point, so steps and kinks do not get in the way.
 */
#include "property/curvature.h"

#include <stdlib.h>

/* Such a value absorbs the shifts of both steps, which would then agree on 0. */
static bool is_too_large(wide x)
{
    return WIDE(fabs)(x) > WIDE(ldexp)(1, WIDE_DIGITS / 2);
}

/* How far the node's value moves, if those of the nodes before it move by `shifts`. */
static wide shift_of(const node *n, const estimate *values, const wide *shifts)
{
    if (n->op == OP_CONSTANT || definitions[n->op].form == FLAT)
        return 0;
    wide at[MAX_OPERANDS] = {0}, moved[MAX_OPERANDS] = {0};
    bool moves = false;
    for (int k = 0; k < n->count; k++) {
        const wide shift = shifts[n->operands[k]];
        if (n->op == OP_rule && k > n->count / 2 && shift != 0)
            return NAN;
        at[k] = is_known(values[n->operands[k]]) ? values[n->operands[k]].value : NAN;
        moved[k] = shift != 0 ? at[k] + shift : at[k]; /* adding 0 would turn -0 into +0 */
        moves |= shift != 0;
        if (shift != 0 && is_too_large(at[k]))
            return NAN;
    }
    /* A value that is not exact may lie on the other side of a kink. */
    for (int k = 0; definitions[n->op].form == PIECEWISE && k < n->count; k++)
        if (shifts[n->operands[k]] != 0 && !is_known(if_tight(local_slope(n, values, k))))
            return NAN;
    const definition *d = &definitions[n->op];
    /* A zero that merely happened, as in sqrt(x - x), gives a limit or NaN. */
    if (!moves)
        return n->op == OP_sqrt && at[0] == 0 ? NAN : 0;
    const wide before = d->piece(at, at, n->count, n->parameter);
    /* At the tip of a cone the curvature is infinite, so what follows has its limit or NaN. */
    if ((n->op == OP_norm || n->op == OP_hypot || n->op == OP_fabs) && before == 0)
        return NAN;
    const wide after = d->piece(moved, at, n->count, n->parameter);
    return is_too_large(before) || is_too_large(after) ? NAN : after - before;
}

/* The central difference along u and along v, from the four corners at this step. */
static wide difference(const sample *s, const point *at, const estimate *values, const double *u,
                       const double *v, wide step, wide *shifts)
{
    wide total = 0;
    for (int corner = 0; corner < 4; corner++) {
        const int along_u = corner & 1 ? -1 : 1, along_v = corner & 2 ? -1 : 1;
        for (int i = 0; i < s->node_count; i++)
            shifts[i] = i < s->input_count ? step * (along_u * (wide)u[i] + along_v * (wide)v[i])
                                           : shift_of(&s->nodes[i], values, shifts);
        for (int c = s->input_count; c < s->column_count; c++)
            if (at->numbers[ADJOINT][c] != 0)
                total += along_u * along_v * at->numbers[ADJOINT][c] * shifts[s->results[c]];
    }
    return total / (4 * step * step);
}

double oracle_curvature(const sample *s, const point *at, const verdict *first_order,
                        const double *u, const double *v)
{
    wide *shifts = calloc((size_t)s->node_count, sizeof *shifts);
    if (!shifts)
        return NAN;
    const wide step = WIDE(ldexp)(1, -WIDE_DIGITS / 4);
    const double near = (double)difference(s, at, first_order->values, u, v, step, shifts);
    const double far = (double)difference(s, at, first_order->values, u, v, 3 * step, shifts);
    free(shifts);
    return fabs(near - far) <= 1e-8 * fmax(1, fabs(near)) ? near : NAN;
}
