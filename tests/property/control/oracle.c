/* Runs a script on jets: see oracle.h. */
#include "property/control/oracle.h"

#include <math.h>
#include <string.h>

typedef struct frame {
    const script *s;
    const double *draws;
    verdict *outcome;
    int depth;
    jet registers[REGISTERS];
    jet *tables[TABLES];
} frame;

/* The partial derivatives of a function of a and b. */
typedef struct slopes {
    double a, b, aa, ab, bb;
} slopes;

static jet chain(double value, const jet *a, const jet *b, slopes d)
{
    const double da = d.aa * a->tangent + d.ab * b->tangent;
    const double db = d.ab * a->tangent + d.bb * b->tangent;
    const double ea = a->first_order, eb = b->first_order;
    jet y = {.value = value,
             .tangent = d.a * a->tangent + d.b * b->tangent,
             .first_order = fabs(d.a) * ea + fabs(d.b) * eb + fabs(value),
             .second_order = fabs(d.a) * a->second_order + fabs(d.b) * b->second_order +
                             fabs(d.aa) * ea * ea + 2 * fabs(d.ab) * ea * eb +
                             fabs(d.bb) * eb * eb};
    for (int k = 0; k < INPUTS; k++) {
        y.gradient[k] = d.a * a->gradient[k] + d.b * b->gradient[k];
        y.product[k] =
            d.a * a->product[k] + d.b * b->product[k] + da * a->gradient[k] + db * b->gradient[k];
    }
    return y;
}

static jet combined(double weight_a, const jet *a, double weight_b, const jet *b)
{
    return chain(weight_a * a->value + weight_b * b->value, a, b,
                 (slopes){.a = weight_a, .b = weight_b});
}

/* Notes that a decision compares a value with an edge. An exact tie is one of equal computations.
 */
static void decide(const frame *f, const jet *x, double edge, double edges_error)
{
    const double gap = fabs(x->value - edge);
    f->outcome->is_near_tie |= gap > 0 && gap < 1e-13 * (x->first_order + edges_error);
}

static int interval_of(const frame *f, const jet *x)
{
    int interval = 0;
    for (int k = 0; k < KNOTS; k++) {
        decide(f, x, script_knots[k], 0);
        if (k < KNOTS - 1 && script_knots[k] <= x->value)
            interval = k;
    }
    return interval;
}

static jet interpolated(const frame *f, const jet *x)
{
    const jet *values = f->tables[SHARED_TABLE];
    const int k = interval_of(f, x);
    if (x->value < script_knots[0] || x->value > script_knots[KNOTS - 1])
        return values[k ? KNOTS - 1 : 0];
    const double width = script_knots[k + 1] - script_knots[k];
    const jet t = chain((x->value - script_knots[k]) / width, x, x, (slopes){.a = 1 / width});
    const jet rise = combined(1, &values[k + 1], -1, &values[k]);
    const jet part =
        chain(t.value * rise.value, &t, &rise, (slopes){.a = rise.value, .b = t.value, .ab = 1});
    return combined(1, &values[k], 1, &part);
}

static jet extreme(const frame *f, bool is_larger, const jet *a, const jet *b)
{
    decide(f, a, b->value, b->first_order);
    if (a->value == b->value)
        return combined(0.5, a, 0.5, b);
    return (a->value > b->value) == is_larger ? *a : *b;
}

static jet computed(const frame *f, verb action, const jet *a, const jet *b)
{
    const double x = a->value, y = b->value;
    switch (action) {
    case ADD:
    case SUBTRACT:
        return combined(1, a, action == ADD ? 1 : -1, b);
    case MULTIPLY:
        return chain(x * y, a, b, (slopes){.a = y, .b = x, .ab = 1});
    case DIVIDE:
        return chain(
            x / y, a, b,
            (slopes){.a = 1 / y, .b = -x / y / y, .ab = -1 / y / y, .bb = 2 * x / y / y / y});
    case ROOT:
        return chain(sqrt(x), a, b, (slopes){.a = 0.5 / sqrt(x), .aa = -0.25 / x / sqrt(x)});
    case SINE:
        return chain(sin(x), a, b, (slopes){.a = cos(x), .aa = -sin(x)});
    case TANH: {
        const double slope = 1 / cosh(x) / cosh(x);
        return chain(tanh(x), a, b, (slopes){.a = slope, .aa = -2 * tanh(x) * slope});
    }
    case LARGER:
    case SMALLER:
        return extreme(f, action == LARGER, a, b);
    case FLOOR:
        decide(f, a, round(x), 0);
        return (jet){.value = floor(x)};
    case LESS:
        decide(f, a, y, b->first_order);
        return (jet){.value = x < y};
    case DRAW:
        return (jet){.value = f->draws[(int)x]};
    case INTERPOLATE:
        return interpolated(f, a);
    case SEARCH:
        return (jet){.value = interval_of(f, a)};
    default:
        return *a;
    }
}

static jet read_operand(const frame *f, operand x)
{
    return x.place == CONSTANT ? (jet){.value = x.number} : f->registers[x.place];
}

static void run(frame *f, int begin, int end);

static void run_block(frame *outer, const statement *opener, int begin, int end, int64_t turn)
{
    frame inner = *outer;
    inner.depth++;
    if (inner.depth > outer->outcome->deepest)
        outer->outcome->deepest = inner.depth;
    if (turn >= outer->outcome->most_turns)
        outer->outcome->most_turns = turn + 1;
    if (opener->verb != IF)
        inner.registers[opener->target] = (jet){.value = (double)turn};
    run(&inner, begin, end);
    memcpy(outer->registers + opener->first_carried, inner.registers + opener->first_carried,
           (size_t)opener->carried * sizeof(jet));
}

static void run_control(frame *f, int at, double a, double b)
{
    const statement *s = &f->s->statements[at];
    if (s->verb == IF) {
        run_block(f, s, a != 0 ? at + 1 : s->middle, a != 0 ? s->middle : s->end, 0);
    } else if (s->verb == FOR) {
        if (b < a)
            f->outcome->status = AD_ITEM_BAD_COUNT;
        for (int64_t turn = (int64_t)a; turn < (int64_t)b && !f->outcome->status; turn++)
            run_block(f, s, at + 1, s->end, turn);
    } else {
        const jet *clock = &f->registers[s->first_carried];
        for (int64_t turn = 0; !f->outcome->status; turn++) {
            decide(f, clock, a, 0);
            if (!(clock->value < a))
                break;
            run_block(f, s, at + 1, s->end, turn);
        }
    }
}

/* A table that the block makes lies in `made`. Only the risky look-ups can be out of range. */
static void run_statement(frame *f, int at, jet made[TABLES][LOCAL_SIZE])
{
    const statement *s = &f->s->statements[at];
    const jet a = read_operand(f, s->a), b = read_operand(f, s->b);
    if (s->verb >= FOR) {
        run_control(f, at, a.value, b.value);
    } else if (s->verb == MAKE) {
        f->tables[s->table] = memcpy(made[s->table], f->registers, sizeof made[0]);
    } else if (s->verb >= GET && a.value < 0) {
        f->outcome->status = AD_ITEM_BAD_INDEX;
    } else if (s->verb == GET) {
        f->registers[s->target] = f->tables[s->table][(int)a.value];
    } else if (s->verb > GET) {
        jet *entry = &f->tables[s->table][(int)a.value];
        *entry = s->verb == SET ? b : combined(1, entry, 1, &b);
    } else if (s->verb == SELECT) {
        f->registers[s->target] = a.value != 0 ? b : read_operand(f, s->c);
    } else {
        const bool is_unary = s->verb == ROOT || s->verb == SINE || s->verb == TANH;
        f->registers[s->target] = computed(f, s->verb, &a, is_unary ? &a : &b);
    }
}

static void run(frame *f, int begin, int end)
{
    jet made[TABLES][LOCAL_SIZE];
    for (int at = begin; at < end && !f->outcome->status;) {
        run_statement(f, at, made);
        at = f->s->statements[at].verb >= FOR ? f->s->statements[at].end : at + 1;
    }
    for (int k = 0; !f->depth && k < VARIABLES + LOCAL_SIZE; k++)
        f->outcome->result =
            combined(1, &f->outcome->result, script_weight(k),
                     k < VARIABLES ? &f->registers[k] : &f->tables[OPEN_TABLE][k - VARIABLES]);
    for (int t = FIXED_TABLE; t < TABLES; t++)
        f->tables[t] = NULL;
}

verdict oracle_run(const script *s, int item, const double draws[DRAWS])
{
    verdict outcome = {0};
    jet inputs[INPUTS], knots[KNOTS];
    for (int k = 0; k < INPUTS; k++) {
        inputs[k] =
            (jet){.value = s->inputs[item][k], .tangent = s->direction[k], .first_order = 1};
        inputs[k].gradient[k] = 1;
    }
    for (int k = 0; k < KNOTS; k++)
        knots[k] = (jet){.value = script_knots[k]};
    frame f = {
        .s = s,
        .draws = draws,
        .outcome = &outcome,
        .tables = {[SHARED_TABLE] = inputs, [OWN_TABLE] = inputs + SHARED, [KNOT_TABLE] = knots}};
    for (int v = 0; v < VARIABLES; v++)
        f.registers[v] = inputs[script_first_input(v)];
    run(&f, 0, s->count);
    return outcome;
}
