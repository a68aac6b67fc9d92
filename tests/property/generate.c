/* Makes a random sample from a seed: its ports, its points, and a program of the operations in
 * operations.def.
 *
 * No argument list here holds two random draws, since compilers could differ in their order, and a
 * seed must give the same sample everywhere. */
#include "base/memory.h"
#include "property/sample.h"
#include "workloads/random.h"

#include <string.h>

enum {
    LONG_EVERY = 64, /* one seed in this many gives a long program, and one a middling one */
    MAX_POOL = 64,
    NODES_PER_STEP = 128 /* the room that is left for one more step of a long program */
};

typedef struct generator {
    sample *s;
    uint64_t draws;
    bool guards;
    int pool[MAX_POOL], pool_size; /* the nodes that later steps may use */
} generator;

int sample_choice(const sample *s, uint64_t question, int bound)
{
    return (int)(random_uniform(~s->seed, question) * bound);
}

static double uniform(generator *g)
{
    return random_uniform(g->s->seed, g->draws++);
}

static int below(generator *g, size_t bound)
{
    return (int)(uniform(g) * (double)bound);
}

static bool chance(generator *g, double probability)
{
    return uniform(g) < probability;
}

#define ONE_OF(g, array) (array)[below(g, AD_LENGTH(array))]

/* A random input or constant. Some are round numbers, which make ties and give the folding rules
 * something to do. */
static double number(generator *g, double round_fraction)
{
    static const double round[] = {0, -0.0, 1, 1, -1, 2, -2, 0.5, 3};
    static const double special[] = {0, -0.0, INFINITY, -INFINITY, NAN, DBL_MAX, 5e-324, 40, -750};
    if (g->s->special && chance(g, 0.2))
        return ONE_OF(g, special);
    return chance(g, round_fraction) ? ONE_OF(g, round) : 4 * uniform(g) - 2;
}

static int append(generator *g, node n)
{
    g->s->nodes[g->s->node_count] = n;
    return g->s->node_count++;
}

#define APPLY(g, op, ...)                                                                          \
    append(g, (node){OP_##op, (int)AD_COUNT_(int, __VA_ARGS__), {__VA_ARGS__}, 0})

static int constant(generator *g, double value)
{
    return append(g, (node){.op = OP_CONSTANT, .parameter = value});
}

static int with_constant(generator *g, operation op, int x, double value)
{
    return append(g, (node){op, 2, {x, constant(g, value)}, 0});
}

/* Appends nodes that turn x into a value of `least` or more. */
static int lifted(generator *g, int x, double least)
{
    const int size = g->s->pure || chance(g, 0.5) ? APPLY(g, mul, x, x) : APPLY(g, fabs, x);
    return with_constant(g, OP_add, size, least);
}

/* Appends nodes that turn x into a value between -1 and 1. */
static int squashed(generator *g, int x)
{
    return APPLY(g, div, x, lifted(g, x, 1));
}

/* Appends nodes that bring x into a domain. A sample with special values often leaves it
 * outside. */
static int confined(generator *g, int x, domain where)
{
    if (where < NOT_NAN && g->s->special && chance(g, 0.6))
        return x;
    switch (where) {
    case SMALL:
        return with_constant(g, OP_mul, squashed(g, x), 3);
    case UNIT:
        return squashed(g, x);
    case PROBABILITY:
        return with_constant(g, OP_add, with_constant(g, OP_div, squashed(g, x), 2), 0.5);
    case POSITIVE:
        return lifted(g, x, 0.3);
    case ABOVE_ONE:
        return lifted(g, x, 1.3);
    case NOT_NAN:
        return with_constant(g, OP_fmax, x, -INFINITY);
    case BOUNDED: {
        const int inside = with_constant(g, OP_lt, APPLY(g, fabs, x), 3.7);
        return APPLY(g, select, inside, x, constant(g, 0.5));
    }
    case ANY:
        break;
    }
    return x;
}

/* Chooses an operand: a new constant, or a node from the pool, with a bias towards the latest. */
static int pick(generator *g)
{
    if (chance(g, 0.15))
        return constant(g, number(g, 0.6));
    const int recent = chance(g, 0.5) ? AD_MIN(g->pool_size, 3) : g->pool_size;
    return g->pool[g->pool_size - 1 - below(g, (size_t)recent)];
}

static int operand_count(generator *g, shape kind)
{
    /* The logsumexp of nothing is a special value. */
    if (kind == ARRAY || kind == POLYNOMIAL)
        return (kind == POLYNOMIAL || !g->s->special) + below(g, 5);
    if (kind == TWO_ARRAYS || kind == RULE)
        return (kind == RULE) + 2 * below(g, 4);
    if (kind == TABLE)
        return 3 + 2 * below(g, 4);
    if (kind == UNARY || kind == WITH_INT || kind == WITH_WIDTH || kind == TEST_OF_ONE)
        return 1;
    return kind == TERNARY || kind == CHOICE || kind == BRANCH ? 3 : 2;
}

static double parameter(generator *g, shape kind)
{
    static const double exponents[] = {0, 1, 2, 2, 3, 5, -1, -2, -3}, widths[] = {0.1, 0.5, 1, 3};
    if (kind == WITH_INT)
        return g->s->special && chance(g, 0.3) ? below(g, 81) - 40 : ONE_OF(g, exponents);
    return kind == WITH_WIDTH || kind == TWO_WITH_WIDTH ? ONE_OF(g, widths) : 0;
}

/* Invalid knots are an error on the tape, so these are always valid. */
static void place_knots(generator *g, int *knots, int count)
{
    const bool active = chance(g, 0.5);
    for (int k = 0; k < count; k++) {
        if (!active)
            knots[k] = constant(g, k - 1);
        else if (k == 0)
            knots[k] = confined(g, knots[k], BOUNDED);
        else
            knots[k] = APPLY(g, add, knots[k - 1], lifted(g, confined(g, knots[k], BOUNDED), 0.3));
    }
}

/* A node with random operands, each within the operation's domain. The caller appends it. */
static node draw_node(generator *g, operation op)
{
    const definition *d = &definitions[op];
    node n = {.op = op, .count = operand_count(g, d->shape)};
    n.parameter = parameter(g, d->shape);
    for (int k = 0; k < n.count; k++)
        n.operands[k] = k && chance(g, 0.1) ? n.operands[k - 1] : pick(g);
    for (int k = 0; k < AD_MIN(n.count, 2); k++)
        n.operands[k] = confined(g, n.operands[k], d->domains[k]);
    if (d->shape == TABLE)
        place_knots(g, n.operands + 1, n.count / 2);
    /* Items then share the number that is read, and so the path, now and then. */
    if (op == OP_value && chance(g, 0.8))
        n.operands[0] = APPLY(g, floor, n.operands[0]);
    return n;
}

/* A random row of operations.def, from `first` to `last`. */
static operation between(generator *g, operation first, operation last)
{
    return (operation)((int)first + below(g, (size_t)last - first + 1));
}

/* Appends a comparison, perhaps with some logic after it. */
static int condition(generator *g)
{
    int test = append(g, draw_node(g, between(g, OP_lt, OP_ne))), depth = 0;
    while (chance(g, 0.3) && ++depth < 4) {
        node logic = draw_node(g, between(g, OP_eq, OP_not));
        logic.operands[0] = test;
        test = append(g, logic);
    }
    return test;
}

static operation draw_operation(generator *g, double guard_fraction)
{
    if (g->s->pure || chance(g, 0.25))
        return between(g, OP_add, OP_sqrt);
    if (g->guards && chance(g, guard_fraction))
        return chance(g, 0.7) ? OP_branch : between(g, OP_is_lt, OP_value);
    if (g->s->calls && chance(g, 0.2))
        return between(g, OP_external, OP_implicit);
    if (g->s->preaccumulates && chance(g, 0.2))
        return OP_preaccumulated;
    return chance(g, 0.08) ? OP_select : between(g, OP_fma, OP_rule);
}

/* Appends one random operation, with the nodes that its operands need. */
static int step(generator *g, double guard_fraction)
{
    node n = draw_node(g, draw_operation(g, guard_fraction));
    if (n.op == OP_branch)
        n.operands[0] = append(g, draw_node(g, between(g, OP_is_lt, OP_value)));
    else if (n.op == OP_select && chance(g, 0.8))
        n.operands[0] = condition(g);
    return append(g, n);
}

/* A short program. Some steps repeat an earlier node, for value numbering to merge. */
static void write_short(generator *g)
{
    for (int steps = 1 + below(g, 14); steps > 0; steps--) {
        const node *earlier = &g->s->nodes[g->pool[below(g, (size_t)g->pool_size)]];
        const int made = earlier->count && chance(g, 0.1) ? append(g, *earlier) : step(g, 0.35);
        g->pool[g->pool_size++] = made;
    }
}

/* A long program. Like a time stepper, it nudges a state, so neither values nor errors explode. */
static void write_long(generator *g, int steps)
{
    for (const int size = 8 + below(g, 24); g->pool_size < size; g->pool_size++)
        g->pool[g->pool_size] = with_constant(g, OP_mul, pick(g), 0.9);
    for (int i = 0; i < steps && g->s->node_count < MAX_NODES - NODES_PER_STEP; i++) {
        const int nudge = with_constant(g, OP_mul, squashed(g, step(g, 2.0 / steps)), 0.2);
        const int moved = APPLY(g, add, g->pool[0], nudge);
        memmove(g->pool, g->pool + 1, (size_t)(g->pool_size - 1) * sizeof *g->pool);
        g->pool[g->pool_size - 1] = moved;
    }
}

static void draw_ports(generator *g)
{
    sample *s = g->s;
    s->argument_count = 1 + below(g, 3);
    s->port_count = s->argument_count + 1 + below(g, 3);
    const bool seeded = chance(g, 0.5);
    bool rows = false;
    for (int p = 0; p < s->port_count; p++) {
        const bool is_argument = p < s->argument_count;
        port *made = &s->ports[p];
        made->first = s->column_count;
        made->width = p && p != s->argument_count && chance(g, 0.05) ? 0 : 1 + below(g, 4);
        made->shared = chance(g, 0.3);
        made->adjoint = chance(g, 0.8) && (is_argument || seeded);
        made->layout = (ad_layout)below(g, 3);
        if (chance(g, 0.12))
            made->type = is_argument && !made->adjoint ? (ad_type)below(g, 4) : AD_FLOAT32;
        s->column_count += made->width;
        s->input_count += is_argument ? made->width : 0;
        rows |= !made->shared;
    }
    s->item_count = !rows ? 1 : 1 + below(g, chance(g, 0.8) ? 20 : 700);
    s->point_count = AD_MIN(s->item_count, MAX_POINTS);
}

static double as_stored(double value, ad_type type)
{
    if (type == AD_INT32 || type == AD_INT64)
        return fabs(value) < 1e9 ? (int)(2 * value) : 7;
    return type == AD_FLOAT32 ? (float)value : value;
}

/* A point holds the seeds that are in effect, whether or not a view gives them. */
static void draw_points(generator *g)
{
    sample *s = g->s;
    bool seeded = false;
    for (int p = s->argument_count; p < s->port_count; p++)
        seeded |= s->ports[p].adjoint;
    for (int p = 0; p < s->port_count; p++) {
        const port *view = &s->ports[p];
        const int level = p < s->argument_count ? PRIMAL : ADJOINT;
        for (int c = view->first; c < view->first + view->width; c++)
            for (int i = 0; i < s->point_count; i++) {
                double *made = &s->points[i].numbers[level][c];
                if (level == ADJOINT && !view->adjoint)
                    *made = !seeded;
                else if (i && (view->shared || chance(g, 0.2)))
                    *made = s->points[0].numbers[level][c];
                else
                    *made = as_stored(number(g, 0.2), view->type);
            }
    }
}

/* The first result often adds up the last steps, so that little of the program is dead. */
static void draw_results(generator *g, bool gather)
{
    sample *s = g->s;
    int total = g->pool[g->pool_size - 1];
    for (int i = g->pool_size - 2; gather && i >= 0; i--)
        if (g->pool[i] >= s->input_count)
            total = APPLY(g, add, total, g->pool[i]);
    s->results[s->input_count] = total;
    for (int c = s->input_count + 1; c < s->column_count; c++)
        s->results[c] = pick(g);
}

void sample_generate(uint64_t seed, sample *s)
{
    memset(s, 0, offsetof(sample, nodes));
    s->seed = seed;
    generator g = {.s = s};
    const bool is_short = seed % (LONG_EVERY / 2) != 0;
    s->pure = chance(&g, 0.15);
    s->special = is_short && chance(&g, 0.35);
    s->calls = is_short && !s->pure && chance(&g, 0.06);
    s->preaccumulates = is_short && !s->pure && chance(&g, 0.02);
    s->differentiate = !is_short || chance(&g, 0.9);
    g.guards = chance(&g, 0.4);
    draw_ports(&g);
    draw_points(&g);
    while (g.pool_size < s->input_count)
        g.pool[g.pool_size++] = append(&g, (node){.op = OP_INPUT});
    if (is_short)
        write_short(&g);
    else
        write_long(&g, seed % LONG_EVERY ? 15 + below(&g, 30) : 100 + below(&g, 150));
    draw_results(&g, !is_short || chance(&g, 0.5));
}
