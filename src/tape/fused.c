/* Records the fused operations, such as ad_sum and ad_dot, each as one node with any number of
 * operands. ops/fused.h computes their values and partial derivatives. */
#include "base/fpu.h"
#include "tape/record.h"
#include "tape/singular.h"

#include <adtape/fused.h>
#include <adtape/rules.h>
#include <math.h>

/* Up to this many operands, their values and derivatives (4 KiB) need no allocation. */
enum {
    ON_STACK = 256
};

static ad_status count_operands(ad_fused op, const ad_operands *groups, size_t group_count,
                                size_t *count)
{
    const char *name = ad_fused_ops[op].name;
    for (size_t g = 0; g < group_count; g++) {
        if (groups[g].count && !groups[g].values)
            return ad_fail(AD_ERROR_ARGUMENT, "ad_%s: the arrays must not be NULL", name);
        if (groups[g].count > AD_MAX_NODES)
            return ad_fail(AD_ERROR_LIMIT, "ad_%s: %zu operands are more than a tape can hold",
                           name, groups[g].count);
        *count += groups[g].count;
    }
    return AD_OK;
}

/* Checks the knots of an interpolation as far as their values are known. Those that a parallel
 * loop's body loads or computes have none while it is traced. They are left to the loop's own code,
 * which gives NaN for a bad table. `known` is scratch with room for all the knots. */
static bool could_be_valid(const ad_operands *knots, double *known)
{
    const ad_tape *tape = ad_tape_current();
    const bool in_body = tape && tape->symbolic;
    size_t count = 0;
    for (size_t k = 0; k < knots->count; k++)
        if (!in_body || !ad_tape_owns(tape, knots->values[k].id_))
            known[count++] = knots->values[k].value_;
    return count > 0 ? ad_knots_are_valid(known, count) : knots->count > 0;
}

static ad_real record(ad_fused op, const ad_operands *groups, size_t group_count)
{
    AD_HOLD_TRAPS_IF_ON;
    size_t count = 0;
    const ad_status status = count_operands(op, groups, group_count, &count);
    if (status != AD_OK)
        return ad_record_failure(status, NAN);

    double stack[2 * ON_STACK];
    AD_SCOPED double *heap = count > ON_STACK ? ad_array_new(count, 2 * sizeof *heap) : NULL;
    double *values = count > ON_STACK ? heap : stack;
    if (!values)
        return ad_record_failure(ad_fail_memory(), NAN);
    uint64_t active = 0;
    double *next = values;
    for (size_t g = 0; g < group_count; g++)
        for (size_t i = 0; i < groups[g].count; i++) {
            *next++ = groups[g].values[i].value_;
            active |= groups[g].values[i].id_;
        }
    double *slopes = values + count;

    if (op == AD_FUSED_INTERPOLATE && !could_be_valid(&groups[1], slopes))
        return ad_record_failure(ad_fail(AD_ERROR_ARGUMENT,
                                         "ad_interpolate needs at least one knot, and knots that "
                                         "are finite and strictly increasing"),
                                 NAN);
    const double value = ad_fused_ops[op].evaluate(values, count, slopes);
    if (!active)
        return ad_const(value);
    const ad_real y = ad_record_node(AD_CODE_FUSED + (int)op, value, groups, group_count, slopes);
    return op == AD_FUSED_RULE ? ad_singular_check(y, slopes, count) : y;
}

ad_real ad_record_fused(ad_fused op, const ad_real *x, size_t count)
{
    if (op != AD_FUSED_INTERPOLATE)
        return record(op, &(ad_operands){x, count}, 1);
    const size_t knots = count / 2;
    return ad_interpolate(x[0], x + 1, x + 1 + knots, knots);
}

#define RECORD(op, ...) record(op, AD_LIST_(ad_operands, __VA_ARGS__))

ad_real ad_sum(const ad_real *x, size_t n)
{
    return RECORD(AD_FUSED_SUM, {x, n});
}

ad_real ad_dot(const ad_real *x, const ad_real *y, size_t n)
{
    return RECORD(AD_FUSED_DOT, {x, n}, {y, n});
}

ad_real ad_product(const ad_real *x, size_t n)
{
    return RECORD(AD_FUSED_PRODUCT, {x, n});
}

ad_real ad_squared_norm(const ad_real *x, size_t n)
{
    return RECORD(AD_FUSED_SQUARED_NORM, {x, n});
}

ad_real ad_norm(const ad_real *x, size_t n)
{
    return RECORD(AD_FUSED_NORM, {x, n});
}

ad_real ad_logsumexp(const ad_real *x, size_t n)
{
    return RECORD(AD_FUSED_LOGSUMEXP, {x, n});
}

ad_real(ad_polynomial)(ad_real x, const ad_real *coefficients, size_t n)
{
    return RECORD(AD_FUSED_POLYNOMIAL, {&x, 1}, {coefficients, n});
}

ad_real(ad_interpolate)(ad_real x, const ad_real *knots, const ad_real *values, size_t n)
{
    return RECORD(AD_FUSED_INTERPOLATE, {&x, 1}, {knots, n}, {values, n});
}

ad_real ad_rule(ad_real value, const ad_real *x, const ad_real *partials, size_t n)
{
    return RECORD(AD_FUSED_RULE, {&value, 1}, {x, n}, {partials, n});
}
