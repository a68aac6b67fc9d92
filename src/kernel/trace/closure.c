/* Refuses a C++ closure that is the body of a parallel loop, if it cannot be run from a single
 * trace (trace.h).
 *
 * We trace a body once and start each item's accumulators afresh. That is right only if the body
 * has no state, and if it treats an accumulator as its reduction does:
 *
 *     sum += x(i);                     if (x(i) > most) most = x(i);      are right
 *     sum = x(i);    sum *= x(i);      y(i) = most;                       are not
 *
 * There are three checks. State shows as traces that differ. For the other two, the body is traced
 * with a node in the place of each accumulator. A sum must flow to its own term through additions
 * alone, which a dataflow analysis decides. A minimum or maximum (an *extreme*) can be written in
 * too many ways for that, so the trace is evaluated on pseudo-random data, with and without the
 * effect of earlier items. That evaluation takes one turn of each inner loop. */
#include "kernel/trace/closure.h"

#include "base/cache/hash.h"
#include "kernel/integers.h"

#include <adtape/control.h>
#include <adtape/ops.h>
#include <math.h>
#include <string.h>

enum {
    REPEATS = 8, /* a tossed coin gives the same side in all nine traces once in 256 times */
    TRIALS = 32  /* a branch that half of the data take is missed once in 10^9 times */
};

static bool same_bytes(const void *a, const void *b, size_t bytes)
{
    return !bytes || !memcmp(a, b, bytes);
}

static bool traces_agree(const ad_trace *a, const ad_trace *b)
{
    bool same = a->ops.count == b->ops.count && a->numbers.count == b->numbers.count &&
                a->views.count == b->views.count;
    for (size_t v = 0; same && v < a->views.count; v++)
        same = ad_view_address(&a->views.items[v]) == ad_view_address(&b->views.items[v]);
    return same && same_bytes(a->ops.items, b->ops.items, a->ops.count * sizeof(ad_traced_op)) &&
           same_bytes(a->numbers.items, b->numbers.items, a->numbers.count * sizeof(double));
}

#define SCOPED_TRACE __attribute__((cleanup(ad_trace_free))) ad_trace

static ad_status check_stateless(const ad_loop *loop, const ad_trace *first)
{
    SCOPED_TRACE own = {0};
    if (!first) {
        AD_TRY(
            ad_trace_body(loop->rank, loop->body, loop->user, loop->reductions, loop->count, &own));
        first = &own;
    }
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        SCOPED_TRACE again = {0};
        AD_TRY(ad_trace_body(loop->rank, loop->body, loop->user, loop->reductions, loop->count,
                             &again));
        if (!traces_agree(first, &again))
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "a loop's body is not run for each item, and did something else the "
                           "second time, as with a counter or a random generator; use the index, "
                           "or fill a view with the numbers before the loop");
    }
    return AD_OK;
}

/* Calls the user's body with a placeholder node for each accumulator: number k is node rank + k. */
static void with_accumulators(const ad_real *index, ad_real *terms, void *context)
{
    const ad_loop *loop = context;
    for (size_t k = 0; k < loop->count; k++)
        terms[k] = ad_floor(index[0]);
    loop->body(index, terms, loop->user);
}

/* One node of a trace. */
typedef struct trace_node {
    ad_traced_op op;
    const ad_traced_op *operands;
    size_t count;
} trace_node;

/* Moves to the next node of the trace, starting from all zeros. Returns false after the last. */
static bool next_node(const ad_trace *trace, trace_node *s)
{
    s->operands = s->operands ? s->operands + s->count + 1 : trace->ops.items;
    if (s->operands == trace->ops.items + trace->ops.count)
        return false;
    for (s->count = 0; ad_traced_is_operand(s->operands[s->count]);)
        s->count++;
    s->op = s->operands[s->count];
    return true;
}

/* The regions that are open at a node, and what follows their brackets. */
typedef struct brackets {
    trace_node openers[2 * AD_MAX_NESTING + 1]; /* ad_where_begin may add an if to each */
    int depth;
    trace_node opener, end; /* of the latest region to begin or end */
    size_t position;        /* of the latest carry or result, in its state */
} brackets;

static void follow_brackets(brackets *b, const trace_node *s)
{
    if (ad_code_opens_region((int)s->op.code))
        b->opener = b->openers[b->depth++] = *s;
    if (s->op.code == AD_CODE_END) {
        b->opener = b->openers[--b->depth];
        b->end = *s;
    }
    const bool is_of_state = s->op.code == AD_CODE_CARRY || s->op.code == AD_CODE_RESULT;
    b->position = is_of_state ? b->position + 1 : SIZE_MAX;
}

/* Returns a carry or a result as a select between the next and the first value of its state, with
 * the operands in `room`. Any other node is returned as it is. */
static trace_node as_select(const brackets *b, const trace_node *s, ad_traced_op room[3])
{
    const trace_node *bracket = s->op.code == AD_CODE_CARRY ? &b->opener : &b->end;
    if ((s->op.code != AD_CODE_CARRY && s->op.code != AD_CODE_RESULT) || !bracket->operands ||
        !b->opener.operands)
        return *s;
    const int code = (int)b->opener.op.code;
    room[0] = code == AD_CODE_FOR ? (ad_traced_op){.code = AD_TRACED_LITERAL, .literal = 1}
                                  : b->opener.operands[0];
    room[2] = b->opener.operands[ad_operands_before_state(code) + b->position];
    room[1] = s->op.code == AD_CODE_CARRY ? room[2] : bracket->operands[1 + b->position];
    return (trace_node){.op.code = AD_OP_SELECT, .operands = room, .count = 3};
}

/* Returns a bracket without its state, which the carries and results follow. */
static trace_node without_state(trace_node s)
{
    if (ad_code_opens_region((int)s.op.code) || s.op.code == AD_CODE_END)
        s.count = ad_operands_before_state((int)s.op.code);
    return s;
}

/* A walk over the nodes that sees each region as one turn of straight-line code. */
typedef struct flat_walk {
    trace_node node, flat;
    brackets brackets;
    ad_traced_op operands[3];
} flat_walk;

static bool next_flat_node(const ad_trace *trace, flat_walk *w)
{
    if (!next_node(trace, &w->node))
        return false;
    follow_brackets(&w->brackets, &w->node);
    w->flat = without_state(as_select(&w->brackets, &w->node, w->operands));
    return true;
}

static bool is_accumulator(const ad_loop *loop, size_t node)
{
    return node >= loop->rank && node < loop->rank + loop->count;
}

static ad_status refuse_accumulator(const ad_loop *loop, size_t k)
{
    const char *use = loop->reductions[k] == AD_OP_ADD    ? "add to it"
                      : loop->reductions[k] == AD_OP_FMIN ? "lower it to a minimum"
                                                          : "raise it to a maximum";
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "the body uses accumulator %zu in another way than to %s, so the result would "
                   "depend on the order of the items; choose the reducer that fits, and read the "
                   "result after the loop",
                   k, use);
}

/* How a node depends on the accumulators. A set has a bit for each. */
typedef struct flow {
    uint32_t sums;     /* the sums that it depends on */
    uint32_t extremes; /* the extremes that it depends on */
    bool is_total;     /* it is one sum, plus something that depends on none */
} flow;

static flow flow_through(const trace_node *s, const flow *flows)
{
    flow x[3] = {0}, y = {0};
    size_t dependent = 0;
    for (size_t k = 0; k < s->count; k++) {
        const flow each =
            s->operands[k].code == AD_TRACED_NODE ? flows[s->operands[k].which] : (flow){0};
        if (k < AD_LENGTH(x))
            x[k] = each;
        dependent += each.sums != 0;
        y.sums |= each.sums;
        y.extremes |= each.extremes;
    }
    if (s->op.code == AD_OP_ADD)
        y.is_total = dependent == 1 && (x[0].is_total || x[1].is_total);
    else if (s->op.code == AD_OP_SUB || s->op.code == AD_TRACED_TERM)
        y.is_total = dependent == 1 && x[0].is_total;
    else if (s->op.code == AD_OP_FMA)
        y.is_total = dependent == 1 && x[2].is_total;
    else if (s->op.code == AD_OP_SELECT)
        y.is_total = !x[0].sums && x[1].is_total && x[2].is_total && x[1].sums == x[2].sums;
    return y;
}

/* Whether a node with this code touches memory, gives a result or decides which turns are taken. */
static bool is_access_or_result(uint32_t code)
{
    return code == AD_TRACED_LOAD || code == AD_TRACED_ASSIGN || code == AD_TRACED_ADD ||
           code == AD_TRACED_EXACT || code == AD_TRACED_TERM || ad_code_is_control((int)code);
}

/* Whether a node with this code only compares, chooses or moves its operands. */
static bool only_orders(uint32_t code)
{
    return ad_op_has(code, AD_COMPARISON | AD_LOGICAL) || code == AD_OP_SELECT ||
           code == AD_OP_FMIN || code == AD_OP_FMAX || is_access_or_result(code);
}

/* Refuses a body in which a sum reaches anything but its own term, or does so other than by
 * addition. Also tells whether the body does arithmetic on an extreme, as in `step * speed >
 * width`. */
static ad_status check_sums(const ad_loop *loop, const ad_trace *trace, bool *has_arithmetic)
{
    AD_SCOPED flow *flows = ad_array_new(trace->ops.count, sizeof *flows);
    if (!flows)
        return ad_fail_memory();
    size_t node = 0, term = 0;
    for (flat_walk w = {0}; term < loop->count && next_flat_node(trace, &w); node++) {
        const trace_node s = w.flat;
        const flow *y = &flows[node];
        flows[node] = flow_through(&s, flows);
        *has_arithmetic |= y->extremes && !only_orders(s.op.code);
        if (is_accumulator(loop, node)) {
            const uint32_t bit = UINT32_C(1) << (node - loop->rank);
            flows[node] = loop->reductions[node - loop->rank] == AD_OP_ADD
                              ? (flow){.sums = bit, .is_total = true}
                              : (flow){.extremes = bit};
        } else if (s.op.code == AD_TRACED_TERM && loop->reductions[term] == AD_OP_ADD) {
            if (!y->is_total || y->sums != UINT32_C(1) << term)
                return refuse_accumulator(loop, term);
        } else if (y->sums && (is_access_or_result(s.op.code) ||
                               (w.node.op.code == AD_CODE_RESULT && !y->is_total))) {
            return refuse_accumulator(loop, (size_t)__builtin_ctz(y->sums));
        }
        term += s.op.code == AD_TRACED_TERM;
    }
    return AD_OK;
}

/* The inputs and outputs of one item, evaluated on pseudo-random data. */
typedef struct trial {
    uint64_t seed;
    bool positive; /* loads are positive, as arithmetic on an extreme may assume */
    double accumulators[AD_MAX_REDUCTIONS], terms[AD_MAX_REDUCTIONS];
    uint64_t stores; /* a hash of the stores made, whatever their order */
} trial;

static uint64_t mix(uint64_t hash, double value)
{
    return ad_hash_add((ad_hash){.low = hash}, &value, sizeof value).low;
}

static double unit_interval(uint64_t hash)
{
    return (double)(hash >> 11) * 0x1p-53;
}

static double operand_value(const ad_trace *trace, ad_traced_op operand, const double *values)
{
    return operand.code == AD_TRACED_NODE     ? values[operand.which]
           : operand.code == AD_TRACED_NUMBER ? trace->numbers.items[operand.which]
                                              : operand.literal;
}

/* Whether the conditions of all the open ifs and while loops hold. */
static bool is_reached(const ad_trace *trace, const brackets *b, const double *values)
{
    for (const trace_node *opener = b->openers; opener < b->openers + b->depth; opener++)
        if (opener->op.code != AD_CODE_FOR &&
            operand_value(trace, opener->operands[0], values) == 0)
            return false;
    return true;
}

/* Interprets the trace for one trial. An index or a load gets a value that is hashed from the seed
 * and its operands, so that the same element always has the same value. */
static void evaluate(const ad_loop *loop, const ad_trace *trace, double *values, trial *t)
{
    size_t node = 0, term = 0;
    t->stores = 0;
    for (flat_walk w = {0}; term < loop->count && next_flat_node(trace, &w); node++) {
        const trace_node s = w.flat;
        const uint32_t code = s.op.code;
        double x[3] = {0}, last = 0;
        uint64_t hash = t->seed + ((uint64_t)code << 32) + s.op.which * UINT64_C(2) * TRIALS;
        for (size_t k = 0; k < s.count; k++) {
            last = operand_value(trace, s.operands[k], values);
            hash = code < AD_OP_COUNT ? hash : mix(hash, last);
            if (k < AD_LENGTH(x))
                x[k] = last;
        }
        const double u = code < AD_OP_COUNT ? 0 : unit_interval(mix(hash, 0));
        if (is_accumulator(loop, node)) {
            values[node] = t->accumulators[node - loop->rank];
        } else if (code < AD_OP_COUNT) {
            values[node] = ad_op_value((ad_op)code, x[0], x[1], x[2]);
        } else if (code == AD_TRACED_INDEX) {
            const ad_range range = loop->box[s.op.which];
            values[node] = (double)range.begin + floor(u * (double)(range.end - range.begin));
        } else if (code == AD_TRACED_CAPTURE) {
            values[node] = trace->numbers.items[ad_trace_first_capture(trace) + s.op.which];
        } else if (code == AD_TRACED_TERM) {
            t->terms[term++] = x[0];
        } else if (code == AD_TRACED_ASSIGN || code == AD_TRACED_ADD) {
            t->stores += last != 0 && is_reached(trace, &w.brackets, values) ? hash : 0;
        } else if (ad_code_writes_table((int)code) || code == AD_CODE_FOR) {
            t->stores += is_reached(trace, &w.brackets, values) ? hash : 0;
            values[node] = x[0];
        } else {
            const bool is_integer =
                code == AD_TRACED_LOAD && ad_holds_integers(&trace->views.items[s.op.which]);
            const double datum = t->positive ? 2 * u : 4 * u - 2;
            values[node] = is_integer ? floor(datum) : datum;
        }
    }
}

/* Compares with a margin, since arithmetic may round differently on the two sides of a branch. */
static bool differ(double a, double b)
{
    return a != b && !isnan(a) && !isnan(b) && !(fabs(a - b) <= 1e-9 * fmin(fabs(a), fabs(b)));
}

/* Runs an item alone, and again after earlier items have left a value in accumulator k. The second
 * run must give the extreme of that value and the first run's term, and change nothing else. */
static ad_status check_extreme(const ad_loop *loop, const ad_trace *trace, size_t k, bool positive)
{
    AD_SCOPED double *values = ad_array_new(trace->ops.count, sizeof *values);
    if (!values)
        return ad_fail_memory();
    for (trial alone = {.positive = positive}; alone.seed < TRIALS; alone.seed++) {
        for (size_t r = 0; r < loop->count; r++)
            alone.accumulators[r] = loop->reductions[r] == AD_OP_ADD    ? 0
                                    : loop->reductions[r] == AD_OP_FMIN ? INFINITY
                                                                        : -INFINITY;
        evaluate(loop, trace, values, &alone);
        /* What the earlier items left lies on either side of this item's term. */
        trial later = alone;
        const double scale = isnormal(alone.terms[k]) ? alone.terms[k] : 1;
        later.accumulators[k] = 2 * unit_interval(mix(alone.seed, 1)) * scale;
        evaluate(loop, trace, values, &later);
        alone.terms[k] = ad_op_value(loop->reductions[k], later.accumulators[k], alone.terms[k], 0);
        bool wrong = alone.stores != later.stores;
        for (size_t r = 0; r < loop->count; r++)
            wrong |= differ(alone.terms[r], later.terms[r]);
        if (wrong)
            return refuse_accumulator(loop, k);
    }
    return AD_OK;
}

ad_status ad_closure_check(const ad_loop *loop, const ad_trace *first)
{
    AD_TRY(check_stateless(loop, first));
    /* A single item finds its accumulators as we start them. */
    bool has_several = false;
    for (size_t d = 0; d < loop->rank; d++)
        has_several |= loop->box[d].end - loop->box[d].begin > 1;
    if (!loop->count || !has_several)
        return AD_OK;
    SCOPED_TRACE trace = {0};
    ad_loop copy = *loop;
    AD_TRY(
        ad_trace_body(loop->rank, with_accumulators, &copy, loop->reductions, loop->count, &trace));
    bool has_arithmetic = false;
    AD_TRY(check_sums(loop, &trace, &has_arithmetic));
    for (size_t k = 0; k < loop->count; k++)
        if (loop->reductions[k] != AD_OP_ADD)
            AD_TRY(check_extreme(loop, &trace, k, has_arithmetic));
    return AD_OK;
}
