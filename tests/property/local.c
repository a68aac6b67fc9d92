/* The oracle's estimates of one operation's value and slopes.
 *
 * Each operand is known only within its radius, so together they lie in a box. The operation is
 * evaluated at the centre, and at the places in the box where it could differ most. */
#include "property/oracle.h"

#include <string.h>

/* What a function of the library may be off by, in relation to its size. */
#define ACCURACY 1e-13

typedef struct box {
    const node *n;
    const definition *d;
    estimate operands[MAX_OPERANDS];
} box;

/* Evaluates the value, or the slope for operand k, at the point x of the box. */
typedef estimate measure(const box *b, const double *x, int k);

static bool is_ordinary(double x)
{
    return !isfinite(x) || x == 0 || (fabs(x) < HUGE_NUMBER && fabs(x) > 1 / HUGE_NUMBER);
}

/* The size of what may have cancelled in the result y. */
static double hidden_size(const box *b, const double *x, double y)
{
    double size = 1 + fabs(y);
    for (int k = 0; k < b->n->count; k++)
        size += isfinite(x[k]) ? fabs(x[k]) : 0;
    return b->d->form == CANCELLING ? size : 0;
}

static void widen(const box *b, const double *x, wide *at)
{
    for (int k = 0; k < MAX_OPERANDS; k++)
        at[k] = k < b->n->count ? x[k] : 0;
}

/* Evaluates the smooth piece that holds at `at`, at the point `from` with operand k set to `to`. */
static wide piece_with(const box *b, const wide *at, const wide *from, int k, wide to)
{
    wide x[MAX_OPERANDS];
    memcpy(x, from, sizeof x);
    x[k] = to;
    return b->d->piece(x, at, b->n->count, b->n->parameter);
}

static estimate value_at(const box *b, const double *x, int unused)
{
    (void)unused;
    if (b->d->exact)
        return (estimate){b->d->exact(x, b->n->count, b->n->parameter), 0};
    wide at[MAX_OPERANDS];
    widen(b, x, at);
    const wide y = piece_with(b, at, at, 0, at[0]);
    if (WIDE(isnan)(y) || WIDE(isinf)(y))
        return (estimate){(double)y, 0};
    const double value = (double)y;
    return (estimate){value, ACCURACY * (fabs(value) + hidden_size(b, x, value)) + TINY_NUMBER};
}

/* The slope of an operation that is linear in operand k. Any step will do along a line, and a very
 * long one makes the rounding of the other operands negligible. */
static estimate straight_slope(const box *b, const wide *at, int k)
{
    static const wide zeros[MAX_OPERANDS];
    const wide *from = b->d->form == MULTILINEAR ? at : zeros, step = WIDE(ldexp)(1, 6000);
    const wide slope =
        (piece_with(b, at, from, k, step) - piece_with(b, at, from, k, -step)) / (2 * step);
    const double value = (double)slope;
    if (slope == 0 || WIDE(isinf)(slope))
        return (estimate){value, 0};
    return fabs(value) < HUGE_NUMBER ? (estimate){value, 0x1p-49 * fabs(value) + TINY_NUMBER}
                                     : UNKNOWN;
}

/* A slope by central differences with two steps, which must agree. */
static estimate difference(const box *b, const wide *at, int k, double scale, double hidden)
{
    const double step = ldexp(scale, -WIDE_DIGITS / 3 - 2);
    wide slopes[2], size = hidden;
    for (int i = 0; i < 2; i++) {
        const wide right = at[k] + step * (1 + i), left = at[k] - step * (1 + i);
        const wide high = piece_with(b, at, at, k, right), low = piece_with(b, at, at, k, left);
        slopes[i] = (high - low) / (right - left);
        size += WIDE(fabs)(high) + WIDE(fabs)(low);
    }
    const double slope = (double)slopes[0], gap = (double)WIDE(fabs)(slopes[1] - slopes[0]);
    const double noise = ldexp((double)size / step, 3 - WIDE_DIGITS) + TINY_NUMBER;
    if (!(gap <= 1e-3 * fabs(slope) + noise && fabs(slope) + noise < HUGE_NUMBER))
        return UNKNOWN;
    return (estimate){slope, gap + noise};
}

/* The slope of any other operation. A step that shrinks with the operand is safe near a pole at 0.
 * Where there is no pole, a longer one is more precise. */
static estimate curved_slope(const box *b, const double *x, const wide *at, int k)
{
    /* The rule for the one pole that arithmetic alone can reach. */
    if (b->n->op == OP_sqrt && x[0] == 0)
        return (estimate){INFINITY, 0};
    const double size = fabs(x[k]), y = value_at(b, x, 0).value, hidden = hidden_size(b, x, y);
    if (!(size < 0x1p20) || !isfinite(y))
        return UNKNOWN;
    estimate slope = difference(b, at, k, size > 0 ? fmin(size, 1) : 1, hidden);
    if (size > 0 && size < 0x1p-6 && is_known(slope)) {
        const estimate other = difference(b, at, k, 1, hidden);
        if (other.radius < slope.radius && fabs(other.value - slope.value) <= slope.radius)
            slope = other;
    }
    slope.radius += ACCURACY * (fabs(slope.value) + hidden);
    return slope.radius < HUGE_NUMBER ? slope : UNKNOWN;
}

static estimate slope_at(const box *b, const double *x, int k)
{
    for (int j = 0; b->d->form >= MULTILINEAR && j < b->n->count; j++)
        if (!is_ordinary(x[j]))
            return UNKNOWN;
    wide at[MAX_OPERANDS];
    widen(b, x, at);
    return b->d->form >= CURVED ? curved_slope(b, x, at, k) : straight_slope(b, at, k);
}

/* How far the other estimate's true value may be from the centre's value. */
static double distance(estimate centre, estimate other)
{
    if (same_bits(centre.value, other.value))
        return other.radius;
    const double gap = fabs(centre.value - other.value) + other.radius + TINY_NUMBER;
    return isnan(gap) ? INFINITY : gap;
}

static bool is_first_use(const node *n, int k)
{
    for (int j = 0; j < k; j++)
        if (n->operands[j] == n->operands[k])
            return false;
    return true;
}

/* How much f varies as operand `moved` goes, wherever the node uses it, to the ends of its range,
 * and to the places within it where something may happen: 0, an integer, or another operand. */
static double variation_of(const box *b, measure *f, int k, estimate centre, int moved)
{
    const estimate range = b->operands[moved];
    double places[5 + MAX_OPERANDS] = {range.value - range.radius, range.value + range.radius, 0,
                                       -0.0, rint(range.value)};
    for (int j = 0; j < b->n->count; j++)
        places[5 + j] = b->operands[j].value;
    double variation = 0, x[MAX_OPERANDS];
    for (int p = 0; p < 5 + b->n->count; p++) {
        if (!(places[p] >= places[0] && places[p] <= places[1]) ||
            same_bits(places[p], range.value))
            continue;
        for (int j = 0; j < b->n->count; j++)
            x[j] = b->n->operands[j] == b->n->operands[moved] ? places[p] : b->operands[j].value;
        variation = fmax(variation, distance(centre, f(b, x, k)));
    }
    return variation;
}

/* An estimate of f that holds over the whole box. */
static estimate over_box(const box *b, measure *f, int k)
{
    double x[MAX_OPERANDS] = {0};
    for (int j = 0; j < b->n->count; j++) {
        if (!is_known(b->operands[j]))
            return UNKNOWN;
        x[j] = b->operands[j].value;
    }
    const estimate centre = f(b, x, k);
    double variation = 0, whole[MAX_OPERANDS] = {0};
    int moved = 0;
    for (int j = 0; j < b->n->count && is_known(centre); j++) {
        whole[j] = fabs(rint(x[j]) - x[j]) <= b->operands[j].radius ? rint(x[j]) : x[j];
        x[j] += b->operands[j].radius > 0 ? b->operands[j].radius : -0.0;
        if (b->operands[j].radius > 0 && is_first_use(b->n, j)) {
            variation += variation_of(b, f, k, centre, j);
            moved++;
        }
    }
    /* A product of zeros, or a logical operation, may move only if all operands do. */
    if (moved > 1)
        variation =
            fmax(variation, fmax(distance(centre, f(b, x, k)), distance(centre, f(b, whole, k))));
    if (variation > 0)
        variation += 0x1p-50 * fabs(centre.value);
    const estimate result = {centre.value, fmax(centre.radius, variation)};
    return result.radius < INFINITY && !isnan(variation) ? result : UNKNOWN;
}

static box box_of(const node *n, const estimate *values)
{
    box b = {.n = n, .d = &definitions[n->op]};
    for (int k = 0; k < n->count; k++)
        b.operands[k] = values[n->operands[k]];
    return b;
}

static bool chooses(const box *b)
{
    return b->d->shape == CHOICE || b->d->shape == BRANCH;
}

static bool is_decided(estimate condition)
{
    return condition.radius == 0 || fabs(condition.value) > condition.radius;
}

estimate local_value(const node *n, const estimate *values)
{
    const box b = box_of(n, values);
    if (chooses(&b))
        return is_decided(b.operands[0]) ? b.operands[b.operands[0].value != 0 ? 1 : 2] : UNKNOWN;
    if (n->op == OP_rule)
        return b.operands[0];
    /* A periodic function could look the same at both ends of a wide range. */
    const estimate y = over_box(&b, value_at, 0);
    return y.radius < 1e-3 ? if_tight(y) : UNKNOWN;
}

estimate local_slope(const node *n, const estimate *values, int k)
{
    box b = box_of(n, values);
    if (b.d->form == FLAT || (chooses(&b) && k == 0))
        return (estimate){0, 0};
    if (chooses(&b) && !is_decided(b.operands[0]))
        return UNKNOWN;
    /* How well the other operands are known has no bearing on these slopes. */
    for (int j = 0; j < n->count; j++)
        if (b.d->form == LINEAR || chooses(&b))
            b.operands[j].radius = 0;
    return over_box(&b, slope_at, k);
}
