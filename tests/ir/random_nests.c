/* The generator of random_nests.h. */
#include "ir/random_nests.h"

enum {
    WIDTH = NEST_WIDTH,
    MOST_VALUES = 256,
    MOST_ARRAYS = 16,
    MOST_CARRIES = 3,
    MOST_DEPTH = 3
};

/* What is in scope. Leaving a region restores the counts. */
typedef struct scope {
    size_t reals, integers, arrays;
} scope;

typedef struct generator {
    ad_builder *b;
    uint64_t state;
    scope in_scope;
    ad_ref reals[MOST_VALUES], integers[MOST_VALUES], arrays[MOST_ARRAYS];
    ad_ref lengths[MOST_ARRAYS];
    int depth;
} generator;

/* Knuth's linear congruential generator, of which the high bits are used. */
static uint32_t below(generator *g, size_t limit)
{
    g->state = g->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((g->state >> 33) % limit);
}

static double any_number(generator *g)
{
    return below(g, 1 << 20) / (double)(1 << 19) - 1;
}

static void add_real(generator *g, ad_ref value)
{
    if (g->in_scope.reals < MOST_VALUES)
        g->reals[g->in_scope.reals++] = value;
}

static void add_integer(generator *g, ad_ref value)
{
    g->integers[g->in_scope.integers++] = value;
}

static void add_array(generator *g, ad_ref array, ad_ref length)
{
    g->lengths[g->in_scope.arrays] = length;
    g->arrays[g->in_scope.arrays++] = array;
}

/* Mostly a recent value, so that chains are long. */
static ad_ref any_real(generator *g)
{
    const size_t count = g->in_scope.reals, recent = AD_MIN(count, 4);
    return g->reals[count - 1 - below(g, below(g, 3) ? recent : count)];
}

static ad_ref integer(generator *g, int64_t value)
{
    return ad_emit_integer_constant(g->b, value);
}

/* An integer from 0 up to the limit: a constant, or one from a counter, a carry or a real value. */
static ad_ref any_integer(generator *g, ad_ref limit)
{
    ad_ref value = integer(g, below(g, 8));
    const uint32_t choice = below(g, 4);
    if (choice == 0) {
        const ad_ref shifted = ad_emit_op(g->b, AD_OP_FMA, any_real(g), ad_emit_constant(g->b, 5),
                                          ad_emit_constant(g->b, 20.3));
        value = ad_emit_to_integer(g->b, shifted);
    } else if (choice > 1 && g->in_scope.integers) {
        const ad_ref other = g->integers[below(g, g->in_scope.integers)];
        value = ad_emit_integer(g->b, AD_INT_ADD, value, other);
    }
    return ad_emit_integer(g->b, AD_INT_MOD, value, limit);
}

static ad_ref any_condition(generator *g)
{
    const ad_ref value = any_real(g);
    return ad_emit_binary(g->b, AD_OP_LT, value, ad_emit_constant(g->b, 0.7 * any_number(g)));
}

/* Each keeps values from -1 to 1 about that small, so that differences stay accurate. */
static ad_ref any_operation(generator *g)
{
    ad_builder *b = g->b;
    const ad_ref x = any_real(g), y = any_real(g), half = ad_emit_constant(b, 0.5);
    const ad_ref bounded = ad_emit_unary(b, AD_OP_SIN, y);
    switch (below(g, 9)) {
    case 0:
        return ad_emit_binary(b, AD_OP_MUL, ad_emit_binary(b, AD_OP_SUB, x, y), half);
    case 1:
        return ad_emit_op(b, AD_OP_FMA, x, half, ad_emit_constant(b, any_number(g)));
    case 2:
        return ad_emit_unary(b, AD_OP_TANH, ad_emit_binary(b, AD_OP_ADD, x, y));
    case 3:
        return ad_emit_unary(b, AD_OP_SQRT,
                             ad_emit_op(b, AD_OP_FMA, bounded, half, ad_emit_constant(b, 1)));
    case 4:
        return ad_emit_binary(b, AD_OP_DIV, x,
                              ad_emit_op(b, AD_OP_FMA, y, y, ad_emit_constant(b, 1)));
    case 5:
        return ad_emit_op(b, AD_OP_SELECT, any_condition(g), x, y);
    case 6:
        return ad_emit_binary(
            b, AD_OP_MUL, bounded,
            ad_emit(b, (ad_instr){.kind = AD_DRAW, .args = {any_integer(g, integer(g, 9))}}));
    case 7:
        return ad_emit_op(b, AD_OP_FMA, x, bounded, ad_emit_unary(b, AD_OP_COS, y));
    default:
        return ad_emit_binary(b, AD_OP_MUL, x, bounded);
    }
}

static void declare_array(generator *g)
{
    const uint32_t size = 1 + below(g, 4);
    ad_ref length = integer(g, size), needed = AD_REF_UNUSED;
    if (g->in_scope.arrays == MOST_ARRAYS)
        return;
    if (!below(g, 3)) {
        const ad_instr window = {
            .kind = AD_COLUMNS, .size = size, .column = below(g, WIDTH - size + 1)};
        add_array(g, ad_emit(g->b, window), length);
        return;
    }
    if (!below(g, 4))
        length = needed = ad_emit_integer(g->b, AD_INT_ADD, any_integer(g, length), integer(g, 1));
    const bool is_filled = needed == AD_REF_UNUSED && below(g, 2);
    const ad_ref array = ad_emit_array(g->b, size, needed, !is_filled);
    for (uint32_t k = 0; is_filled && k < size; k++)
        ad_emit_write(g->b, AD_SET, array, integer(g, k), any_real(g));
    add_array(g, array, length);
}

static void access_array(generator *g)
{
    const size_t which = below(g, g->in_scope.arrays);
    const ad_ref array = g->arrays[which], index = any_integer(g, g->lengths[which]);
    const uint32_t choice = below(g, 4);
    if (choice != 0 || ad_builder_at(g->b, array)->kind != AD_ARRAY)
        add_real(g, ad_emit_unary(g->b, AD_OP_SIN, ad_emit_get(g->b, array, index)));
    if (choice < 3 && ad_builder_at(g->b, array)->kind == AD_ARRAY)
        ad_emit_write(g->b, below(g, 3) ? AD_SET : AD_ADD_TO, array, index, any_operation(g));
}

/* Constant or computed bounds, with a limit on the turns that is tight or far too large. */
static ad_loop_bounds any_bounds(generator *g)
{
    const uint32_t most = g->depth || below(g, 3) ? 5 : 20;
    ad_loop_bounds bounds = {.lower = below(g, 2) ? AD_REF_ZERO : any_integer(g, integer(g, 3)),
                             .most_turns = 1000000,
                             .descending = !below(g, 4)};
    ad_ref count = below(g, 2) ? integer(g, 1 + below(g, most)) : any_integer(g, integer(g, most));
    if (!below(g, 3)) {
        /* A round trip through an array hides the count's range. */
        const ad_ref array = ad_emit_array(g->b, 2, AD_REF_UNUSED, false);
        const ad_ref index = any_integer(g, integer(g, 2));
        ad_emit_write(g->b, AD_SET, array, index, ad_emit_to_real(g->b, count));
        count = ad_emit_to_integer(g->b, ad_emit_get(g->b, array, index));
    }
    bounds.upper = ad_emit_integer(g->b, AD_INT_ADD, bounds.lower, count);
    return bounds;
}

static void write_statements(generator *g, uint32_t count);

/* The last carry is an integer, which soon grows past what a double can hold. */
static void write_region(generator *g)
{
    const scope outside = g->in_scope;
    const size_t reals = below(g, MOST_CARRIES + 1);
    ad_ref state[MOST_CARRIES + 1];
    ad_value_type types[MOST_CARRIES + 1] = {0};
    for (size_t c = 0; c < reals; c++)
        state[c] = any_real(g);
    state[reals] = any_integer(g, integer(g, 7));
    types[reals] = AD_I64;
    const ad_carried carried = {.values = state, .count = reals + 1, .types = types};
    const bool is_loop = below(g, 3);
    const ad_loop_bounds bounds = any_bounds(g);
    const ad_ref opener = is_loop ? ad_begin_loop(g->b, bounds, carried)
                                  : ad_begin_if(g->b, any_condition(g), carried);
    const bool rises = is_loop && !bounds.descending;
    for (size_t c = 0; c < reals; c++)
        add_real(g, state[c]);
    if (is_loop)
        add_integer(g, opener);
    if (!below(g, 3))
        add_integer(g, state[reals]);
    g->depth++;
    write_statements(g, 1 + below(g, 5));
    g->depth--;
    for (size_t c = 0; c < reals; c++)
        state[c] = below(g, 3)
                       ? any_real(g)
                       : ad_emit_binary(g->b, AD_OP_ADD, state[c],
                                        ad_emit_binary(g->b, AD_OP_MUL,
                                                       ad_emit_unary(g->b, AD_OP_SIN, any_real(g)),
                                                       ad_emit_constant(g->b, 0.125)));
    state[reals] = ad_emit_integer(g->b, AD_INT_MUL, state[reals], integer(g, 1000000007));
    ad_end_region(g->b, opener, rises && !below(g, 3) ? any_condition(g) : AD_REF_UNUSED, state);
    g->in_scope = outside;
    if (rises)
        add_integer(g, ad_emit_final_counter(g->b, opener));
    if (!below(g, 3))
        add_integer(g, state[reals]);
    for (size_t c = 0; c < reals; c++)
        add_real(g, state[c]);
}

static void write_statements(generator *g, uint32_t count)
{
    while (count--) {
        const uint32_t choice = below(g, 10);
        if (choice < 3 && g->depth < MOST_DEPTH)
            write_region(g);
        else if (choice == 3)
            declare_array(g);
        else if (choice < 7 && g->in_scope.arrays)
            access_array(g);
        else
            add_real(g, any_operation(g));
    }
}

/* The last three results are a whole array. */
static void write_function(generator *g)
{
    g->in_scope.reals = WIDTH;
    const ad_ref results = ad_emit_array(g->b, 3, AD_REF_UNUSED, true);
    if (below(g, 2))
        add_array(g, results, integer(g, 3));
    declare_array(g);
    write_region(g);
    write_statements(g, 1 + below(g, 5));
    for (uint32_t k = 0; k < 3; k++)
        store_result(g->b, k, g->reals[g->in_scope.reals - 1 - k]);
    ad_emit(
        g->b,
        (ad_instr){.kind = AD_STORE_ARRAY, .args = {results}, .size = 3, .port = Y, .column = 3});
}

item random_nest(uint64_t seed, ad_ir *function)
{
    generator g = {.state = seed * 0x9e3779b97f4a7c15U};
    AD_SCOPED_BUILDER builder = begin_function(g.reals, WIDTH);
    g.b = &builder;
    write_function(&g);
    OK(ad_builder_finish(&builder, "random", function));
    item at = {0};
    for (size_t p = 0; p < MOST_PORTS; p++)
        for (size_t k = 0; k < WIDTH; k++)
            at.rows[p][k] = any_number(&g);
    return at;
}
