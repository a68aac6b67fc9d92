/* Writes random scripts. Their assignments keep values near 1, so that most can be compared
 * closely. A few have an index or a count that is bad for some items, and a few a loop that is long
 * enough to be rolled up, or to be reversed in two levels. */
#include "property/control/script.h"

#include "workloads/random.h"

const double script_knots[KNOTS] = {-0.83, -0.37, 0.11, 0.29, 0.91};

enum {
    ROOM = 64, /* more statements than one choice writes, with the ends of all open blocks */
    VERY_LONG = 9000
};

typedef struct writer {
    script *s;
    uint64_t questions;
    int depth, counters;
    double turns; /* about how often the current block runs */
    bool has_block_table, is_risky;
} writer;

static double uniform(writer *w, double low, double high)
{
    return low + (high - low) * random_uniform(w->s->seed, w->questions++);
}

static int below(writer *w, int bound)
{
    return (int)uniform(w, 0, bound);
}

static operand in(int place)
{
    return (operand){.place = place};
}

static operand number(double value)
{
    return (operand){.place = CONSTANT, .number = value};
}

static statement *put(writer *w, statement next)
{
    w->s->statements[w->s->count] = next;
    return &w->s->statements[w->s->count++];
}

static operand apply(writer *w, int target, verb action, operand a, operand b)
{
    put(w, (statement){.verb = action, .target = target, .a = a, .b = b});
    return in(target);
}

static operand apply1(writer *w, int target, verb action, operand a)
{
    return apply(w, target, action, a, number(0));
}

static operand variable(writer *w)
{
    return in(below(w, VARIABLES));
}

static operand counter(writer *w)
{
    return w->counters ? in(COUNTER + below(w, w->counters)) : number(below(w, 3));
}

/* A whole number from 0 to `most`, in a temporary or as a constant. */
static operand whole(writer *w, int temporary, int most)
{
    operand x;
    const int form = below(w, w->s->is_static ? 3 : 6);
    if (form == 0)
        return number(below(w, most + 1));
    if (form == 1) {
        x = apply(w, temporary, MULTIPLY, counter(w), number(1 + below(w, 2)));
        x = apply(w, temporary, ADD, x, number(below(w, 2)));
    } else if (form == 2) {
        x = apply(w, temporary, SUBTRACT, number(most), counter(w));
    } else if (form == 3) {
        x = apply1(w, temporary, SEARCH, variable(w));
    } else {
        x = apply(w, temporary, MULTIPLY, variable(w), number(uniform(w, 0.5, 1) * most));
        x = apply1(w, temporary, FLOOR, apply(w, temporary, ADD, x, number(0.37 * most)));
    }
    return apply(w, temporary, SMALLER, apply(w, temporary, LARGER, x, number(0)), number(most));
}

static int size_of(table_name table)
{
    const int sizes[] = {[SHARED_TABLE] = SHARED, [OWN_TABLE] = OWN, [KNOT_TABLE] = KNOTS};
    return table < FIXED_TABLE ? sizes[table] : LOCAL_SIZE;
}

static operand look_up(writer *w, table_name table, operand index)
{
    put(w, (statement){.verb = GET, .target = TEMPORARY, .table = table, .a = index});
    return in(TEMPORARY);
}

/* A value to mix into a variable. It may take the first temporary. */
static operand source(writer *w)
{
    const int form = below(w, 10);
    if (form < 4) {
        const table_name table = below(w, w->has_block_table ? TABLES : BLOCK_TABLE);
        return look_up(w, table, whole(w, TEMPORARY, size_of(table) - 1));
    }
    if (form == 4 && w->s->has_draws)
        return apply1(w, TEMPORARY, DRAW, whole(w, TEMPORARY, DRAWS - 1));
    if (form == 5)
        return apply1(w, TEMPORARY, INTERPOLATE, variable(w));
    if (form == 6)
        return apply1(w, TEMPORARY, SINE, counter(w));
    return variable(w);
}

static operand condition(writer *w)
{
    if (w->s->is_static || !below(w, 4))
        return apply(w, TEMPORARY + 1, LESS, apply1(w, TEMPORARY + 1, SINE, counter(w)),
                     number(uniform(w, -0.9, 0.9)));
    return apply(w, TEMPORARY + 1, LESS, variable(w), number(uniform(w, -0.4, 0.4)));
}

static void assign(writer *w, int target)
{
    const int form = below(w, 9), spare = TEMPORARY + 1;
    const operand x = source(w), y = variable(w);
    if (form == 0) {
        apply1(w, target, COPY, x);
    } else if (form == 1) {
        apply1(w, target, below(w, 2) ? SINE : TANH, apply(w, spare, MULTIPLY, x, y));
    } else if (form == 2) {
        const operand sum = apply(w, spare, ADD, apply(w, spare, MULTIPLY, y, y), number(1.25));
        apply(w, target, DIVIDE, x, below(w, 2) ? sum : apply1(w, spare, ROOT, sum));
    } else if (form == 3) {
        apply(w, target, below(w, 2) ? LARGER : SMALLER, x, y);
    } else if (form == 4) {
        put(w, (statement){.verb = SELECT, .target = target, .a = condition(w), .b = x, .c = y});
    } else if (form == 5) {
        apply(w, spare, MULTIPLY, apply(w, spare, MULTIPLY, x, y), number(0.2 / w->turns));
        apply(w, target, ADD, in(target), in(spare));
    } else {
        apply(w, spare, below(w, 2) ? ADD : SUBTRACT, in(target), x);
        apply(w, target, MULTIPLY, in(spare), number(uniform(w, 0.3, 0.55)));
    }
}

static void write_entry(writer *w)
{
    const table_name table = w->has_block_table && below(w, 2) ? BLOCK_TABLE : OPEN_TABLE;
    const operand index = whole(w, TEMPORARY + 1, LOCAL_SIZE - 1);
    /* What `keep` has added must not be overwritten. */
    if (below(w, 2) && !(w->is_risky && table == OPEN_TABLE)) {
        put(w, (statement){.verb = SET, .table = table, .a = index, .b = source(w)});
        return;
    }
    const operand term = apply(w, TEMPORARY, MULTIPLY, source(w), number(0.5 / w->turns));
    put(w, (statement){.verb = ADD_TO, .table = table, .a = index, .b = term});
}

/* Makes the result depend on a value, so that a failure on the way to it is not dead code. */
static void keep(writer *w, operand value)
{
    value = apply(w, TEMPORARY, MULTIPLY, value, number(0.5 / w->turns));
    put(w, (statement){.verb = ADD_TO, .table = OPEN_TABLE, .a = number(0), .b = value});
}

/* A whole number that is negative where a variable is well below 0. */
static operand risky_whole(writer *w)
{
    const operand x =
        apply(w, TEMPORARY, MULTIPLY, apply1(w, TEMPORARY, TANH, variable(w)), number(2));
    return apply1(w, TEMPORARY, FLOOR, apply(w, TEMPORARY, ADD, x, number(1.1)));
}

static void write_block(writer *w, int length);

static statement *open_block(writer *w, statement opener)
{
    opener.carried = 1 + below(w, VARIABLES);
    opener.first_carried = below(w, VARIABLES - opener.carried + 1);
    return put(w, opener);
}

/* Writes the statements of a loop's block, which runs so many times. */
static void write_turn(writer *w, statement *loop, double turns)
{
    loop->target = COUNTER + w->counters++;
    w->turns *= turns;
    write_block(w, 1 + below(w, 4));
    assign(w, loop->first_carried + loop->carried - 1);
    w->turns /= turns;
    w->counters--;
}

static void write_for(writer *w)
{
    const int form = below(w, 400);
    const bool is_risky = w->is_risky && form % 3 == 0;
    operand begin = number(below(w, 3)), end;
    int turns = 3;
    if (is_risky) {
        begin = number(0);
        end = risky_whole(w);
    } else if (w->turns == 1 && form < (w->s->is_static ? 150 : 20)) {
        turns = form == 0 ? VERY_LONG : 30 + below(w, 120);
        end = w->s->is_static ? number(turns)
                              : apply(w, TEMPORARY, ADD, whole(w, TEMPORARY, 20), number(turns));
    } else {
        if (!below(w, 3))
            begin = whole(w, TEMPORARY + 1, 3);
        end = apply(w, TEMPORARY, ADD, begin, whole(w, TEMPORARY, 5));
    }
    statement *loop = open_block(w, (statement){.verb = FOR, .a = begin, .b = end});
    if (is_risky)
        keep(w, variable(w));
    write_turn(w, loop, turns);
    loop->middle = loop->end = w->s->count;
}

/* The first carried variable is a clock. It rises by a step that depends on the others, and is
 * never 0, so the loop is sure to end. */
static void write_while(writer *w)
{
    const int form = below(w, 200);
    const double step = w->turns > 1 || form >= 10 ? 0.4 : form ? 0.02 : 1.0 / VERY_LONG;
    statement *loop = open_block(w, (statement){.verb = WHILE, .a = number(uniform(w, 0.3, 1))});
    const int clock = loop->first_carried;
    /* A branch that is always taken carries all but the clock, and so protects it. */
    statement *branch = put(w, (statement){.verb = IF,
                                           .a = number(1),
                                           .first_carried = clock + 1,
                                           .carried = loop->carried - 1});
    write_turn(w, loop, 1 / step);
    branch->middle = branch->end = w->s->count;
    const operand rate =
        apply(w, TEMPORARY, ADD, apply1(w, TEMPORARY, SINE, variable(w)), number(2));
    apply(w, TEMPORARY, MULTIPLY, rate, number(step / 2));
    apply(w, clock, ADD, apply(w, clock, LARGER, in(clock), number(-1)), in(TEMPORARY));
    loop->middle = loop->end = w->s->count;
}

/* Some branches guard a root, which would be NaN on the other side. */
static void write_if(writer *w)
{
    const operand x = variable(w);
    const bool guards = !w->s->is_static && !below(w, 3);
    const operand test = guards ? apply(w, TEMPORARY, LESS, number(0.1), x) : condition(w);
    statement *branch = open_block(w, (statement){.verb = IF, .a = test});
    if (guards)
        apply1(w, branch->first_carried, ROOT, x);
    write_block(w, 1 + below(w, 3));
    branch->middle = w->s->count;
    write_block(w, below(w, 3));
    branch->end = w->s->count;
}

static void write_block(writer *w, int length)
{
    const bool had_table = w->has_block_table;
    w->depth++;
    if (length && w->depth > 1 && !below(w, 5)) {
        put(w, (statement){.verb = MAKE, .table = BLOCK_TABLE});
        w->has_block_table = true;
    }
    for (int k = 0; k < length && w->s->count < MAX_STATEMENTS - DEEPEST * ROOM; k++) {
        const bool may_nest = w->depth <= DEEPEST && w->turns < 200;
        const int form = below(w, may_nest ? 9 + 3 * (w->depth == 1) : 6);
        if (form == 0 && w->is_risky)
            keep(w, look_up(w, SHARED_TABLE, risky_whole(w)));
        else if (form < 5)
            assign(w, below(w, VARIABLES));
        else if (form == 5)
            write_entry(w);
        else if (form % 3 == 0)
            write_if(w);
        else if (form % 3 == 1 || w->s->is_static)
            write_for(w);
        else
            write_while(w);
    }
    w->depth--;
    w->has_block_table = had_table;
}

void script_generate(uint64_t seed, script *s)
{
    s->seed = seed;
    s->count = 0;
    writer w = {.s = s, .turns = 1};
    s->has_draws = !below(&w, 4);
    s->is_static = !below(&w, 4);
    w.is_risky = !s->is_static && !below(&w, 8);
    for (int k = 0; k < INPUTS; k++) {
        s->direction[k] = uniform(&w, -1, 1);
        for (int item = 0; item < ITEMS; item++)
            s->inputs[item][k] = item && k < SHARED ? s->inputs[0][k] : uniform(&w, -1, 1);
    }
    put(&w, (statement){.verb = MAKE, .table = OPEN_TABLE});
    for (int k = 0; k < LOCAL_SIZE; k++)
        if (below(&w, 2))
            apply1(&w, k, SINE, in(k));
    put(&w, (statement){.verb = MAKE, .table = FIXED_TABLE});
    write_block(&w, 2 + below(&w, 4));
}
