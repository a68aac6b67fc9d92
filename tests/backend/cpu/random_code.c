/* Writes and binds random functions: see random_code.h. */
#include "backend/cpu/random_code.h"

#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"
#include "ops/draws.h"
#include "support/check.h"

enum {
    POOL = 6,
    MOST_CARRIES = 3,
    MOST_TURNS = 7,
    DEEPEST = 3
};

/* The values in scope from which operands are chosen. A region works on a copy. */
typedef struct scope {
    ad_ref reals[POOL], integers[POOL];
    ad_ref array, length; /* a zeroed local array, and how many elements it has */
    int depth;
} scope;

typedef struct writer {
    ad_builder *builder;
    uint64_t state;
    bool approximate;
    int padding; /* additions that lengthen the next outermost region */
    ad_ref tables[3];
} writer;

static unsigned below(writer *w, unsigned limit)
{
    w->state = w->state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(w->state >> 33) % limit;
}

static ad_ref real(writer *w, const scope *s)
{
    return s->reals[below(w, POOL)];
}

static ad_ref integer(writer *w, const scope *s)
{
    return s->integers[below(w, POOL)];
}

static ad_ref whole(const writer *w, int64_t value)
{
    return ad_emit_integer_constant(w->builder, value);
}

static ad_ref integer_below(writer *w, const scope *s, ad_ref limit)
{
    return ad_emit_integer(w->builder, AD_INT_MOD, integer(w, s), limit);
}

static ad_ref condition(writer *w, const scope *s)
{
    const bool of_integers = below(w, 2);
    const ad_ref a = of_integers ? integer(w, s) : real(w, s);
    if (of_integers)
        return ad_emit_integer(w->builder, AD_INT_LT + below(w, 3), a, integer(w, s));
    return below(w, 8) ? ad_emit_binary(w->builder, AD_OP_LT, a, real(w, s)) : a;
}

static ad_ref operation(writer *w, const scope *s)
{
    static const ad_op ops[] = {AD_OP_ADD,  AD_OP_SUB,   AD_OP_MUL,  AD_OP_DIV,  AD_OP_FMA,
                                AD_OP_FMAX, AD_OP_FLOOR, AD_OP_MULZ, AD_OP_SIN,  AD_OP_SELECT,
                                AD_OP_EXP,  AD_OP_FMOD,  AD_OP_AND,  AD_OP_ATAN2};
    ad_instr instr = {.kind = AD_APPLY, .op = ops[below(w, COUNT(ops))]};
    for (int k = 0; k < ad_ops[instr.op].arity; k++)
        instr.args[k] =
            below(w, 8) && (k || instr.op != AD_OP_SELECT) ? real(w, s) : condition(w, s);
    if (!w->approximate && ad_op_has(instr.op, AD_APPROXIMATE))
        instr.marks = AD_BIT_EXACT;
    return ad_emit(w->builder, instr);
}

static ad_ref load_from_list(writer *w, const scope *s, ad_value_type type)
{
    const ad_ref row = integer_below(w, s, whole(w, RANDOM_WIDTH));
    const ad_ref skip = below(w, 2) ? condition(w, s) : AD_REF_UNUSED;
    return ad_emit(
        w->builder,
        (ad_instr){.kind = AD_LOAD, .type = type, .args = {0, row, skip}, .port = RANDOM_LIST});
}

/* Reads an element of a table, or the difference of two neighbours in either order. */
static ad_ref look_up(writer *w, const scope *s)
{
    ad_builder *builder = w->builder;
    const ad_ref table = w->tables[below(w, COUNT(w->tables))];
    const ad_ref index = integer_below(w, s, whole(w, RANDOM_WIDTH - 1));
    if (below(w, 2))
        return ad_emit_get(builder, table, index);
    const ad_ref next = ad_emit_integer(builder, AD_INT_ADD, index, whole(w, 1));
    const bool descends = below(w, 2);
    const ad_ref first = ad_emit_get(builder, table, descends ? next : index);
    return ad_emit_binary(builder, AD_OP_SUB, ad_emit_get(builder, table, descends ? index : next),
                          first);
}

static ad_ref new_real(writer *w, const scope *s)
{
    ad_builder *builder = w->builder;
    switch (below(w, 10)) {
    case 0:
        return ad_emit_to_real(builder, integer_below(w, s, whole(w, 9)));
    case 1:
        return ad_emit_get(builder, s->array, integer_below(w, s, s->length));
    case 2:
        return look_up(w, s);
    case 3: {
        const ad_ref number = integer_below(w, s, whole(w, 2000));
        const uint64_t first = below(w, 3);
        return ad_emit(builder, (ad_instr){.kind = AD_DRAW,
                                           .args = {number},
                                           .draw = first + below(w, 2) * AD_DRAW_NORMAL});
    }
    case 4:
        return s->depth ? load_from_list(w, s, AD_F64) : condition(w, s);
    default:
        return operation(w, s);
    }
}

static ad_ref new_integer(writer *w, const scope *s)
{
    ad_builder *builder = w->builder;
    const unsigned choice = below(w, 6);
    if (choice == 0) {
        const ad_ref scaled =
            ad_emit_binary(builder, AD_OP_MUL, real(w, s), ad_emit_constant(builder, 4));
        return ad_emit_integer_op(builder, AD_INT_FROM_REAL, scaled, 0, 0);
    }
    if (choice == 1 && s->depth)
        return load_from_list(w, s, AD_I64);
    const ad_ref a = integer(w, s), b = integer(w, s);
    if (choice == 2)
        return ad_emit_integer_op(builder, AD_INT_SELECT, condition(w, s), a, b);
    return ad_emit_integer(builder, (ad_integer_op)below(w, AD_INT_MAX + 1), a, b);
}

static void write_effect(writer *w, scope *s)
{
    ad_builder *builder = w->builder;
    const unsigned choice = below(w, 12);
    const ad_ref value = real(w, s);
    if (choice == 0) {
        const ad_ref rare = integer_below(w, s, whole(w, 11));
        ad_emit_check(builder, ad_emit_integer(builder, AD_INT_LT, rare, whole(w, 10)),
                      below(w, 2) ? AD_ITEM_BAD_INDEX : AD_ITEM_BAD_COUNT);
    } else if (choice < 4 && s->depth) {
        const ad_ref row = integer_below(w, s, whole(w, RANDOM_WIDTH));
        const ad_ref skip = below(w, 2) ? condition(w, s) : AD_REF_UNUSED;
        ad_emit(builder,
                (ad_instr){.kind = AD_STORE, .args = {value, row, skip}, .port = RANDOM_TOTALS});
    } else if (choice == 4) {
        s->length =
            ad_emit_integer(builder, AD_INT_ADD, integer_below(w, s, whole(w, 40)), whole(w, 1));
        s->array = ad_emit_array(builder, 40, s->length, true);
    } else {
        const ad_ref index = integer_below(w, s, s->length);
        ad_emit_write(builder, below(w, 2) ? AD_SET : AD_ADD_TO, s->array, index, value);
    }
}

static ad_ref begin_region(writer *w, const scope *s, ad_carried carried)
{
    if (!below(w, 3))
        return ad_begin_if(w->builder, condition(w, s), carried);
    ad_loop_bounds bounds = {.most_turns = MOST_TURNS, .descending = !below(w, 3)};
    bounds.lower = below(w, 3) ? whole(w, below(w, 2)) : integer_below(w, s, whole(w, 4));
    bounds.upper =
        below(w, 2) ? whole(w, 2 + below(w, 3)) : integer_below(w, s, whole(w, MOST_TURNS));
    return ad_begin_loop(w->builder, bounds, carried);
}

static void write_statements(writer *w, scope *s);

static ad_ref *pool_of(scope *s, ad_value_type type)
{
    return type == AD_I64 ? s->integers : s->reals;
}

/* Makes the region too long to be compiled as one function. */
static void pad(writer *w, scope *s)
{
    ad_ref sum = ad_emit_get(w->builder, s->array, AD_REF_ZERO);
    for (; w->padding > 0; w->padding--)
        sum = ad_emit_binary(w->builder, AD_OP_ADD, sum, s->reals[0]);
    ad_emit_write(w->builder, AD_SET, s->array, AD_REF_ZERO, sum);
    write_statements(w, s);
}

static void write_region(writer *w, scope *s)
{
    ad_ref values[MOST_CARRIES];
    ad_value_type types[MOST_CARRIES];
    const size_t count = below(w, MOST_CARRIES + 1);
    for (size_t c = 0; c < count; c++) {
        types[c] = below(w, 3) ? AD_F64 : AD_I64;
        values[c] = pool_of(s, types[c])[below(w, POOL)];
    }
    const ad_ref opener =
        begin_region(w, s, (ad_carried){.values = values, .count = count, .types = types});
    const ad_instr region = *ad_builder_at(w->builder, opener);
    const bool rises = region.kind == AD_LOOP && !region.descending;
    scope inner = *s;
    inner.depth++;
    for (size_t c = 0; c < count; c++)
        pool_of(&inner, types[c])[c] = values[c];
    if (region.kind == AD_LOOP)
        inner.integers[POOL - 1] = inner.integers[POOL - 2] = opener;
    write_statements(w, &inner);
    if (!s->depth && w->padding)
        pad(w, &inner);
    for (size_t c = 0; c < count; c++)
        values[c] = pool_of(&inner, types[c])[below(w, POOL)];
    ad_end_region(w->builder, opener, rises && !below(w, 3) ? condition(w, &inner) : 0, values);
    if (rises && below(w, 2))
        s->integers[below(w, POOL)] = ad_emit_final_counter(w->builder, opener);
    for (size_t c = 0; c < count; c++)
        pool_of(s, types[c])[below(w, POOL)] = values[c];
}

static void write_statements(writer *w, scope *s)
{
    for (unsigned left = 4 + below(w, 12); left > 0; left--) {
        const unsigned choice = below(w, 12), place = below(w, POOL);
        if (choice < 5)
            s->reals[place] = new_real(w, s);
        else if (choice < 7)
            s->integers[place] = new_integer(w, s);
        else if (choice < 10 || s->depth == DEEPEST)
            write_effect(w, s);
        else
            write_region(w, s);
    }
}

static void write_outputs(const writer *w, const scope *s, ad_ref first_array)
{
    ad_builder *builder = w->builder;
    for (uint32_t k = 0; k < RANDOM_WIDTH; k++) {
        const ad_ref last_digits =
            ad_emit_integer(builder, AD_INT_MOD, s->integers[k], whole(w, 1000));
        const ad_ref sum =
            ad_emit_binary(builder, AD_OP_ADD, s->reals[k], ad_emit_to_real(builder, last_digits));
        ad_emit(builder,
                (ad_instr){.kind = AD_STORE, .args = {sum}, .port = RANDOM_OUTPUTS, .column = k});
    }
    for (uint32_t port = RANDOM_ARRAY; port <= RANDOM_SUMS; port++)
        ad_emit(builder, (ad_instr){.kind = AD_STORE_ARRAY,
                                    .args = {first_array},
                                    .size = RANDOM_WIDTH,
                                    .port = port});
}

void random_function(uint64_t seed, bool approximate, ad_ir *function)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    writer w = {
        .builder = &builder, .state = seed * 0x9e3779b97f4a7c15U, .approximate = approximate};
    w.padding = seed % 40 < 4 ? 4100 : 0;
    for (int p = 0; p < RANDOM_PORTS; p++) {
        const bool is_column = p == RANDOM_LIST || p >= RANDOM_TOTALS;
        ad_builder_add_port(&builder, (ad_port){.width = is_column ? 1 : RANDOM_WIDTH,
                                                .type = p == RANDOM_LIST ? AD_INT32 : AD_FLOAT64});
    }
    for (uint32_t port = RANDOM_INPUTS; port <= RANDOM_TABLE; port++)
        w.tables[port] =
            ad_emit(&builder, (ad_instr){.kind = AD_COLUMNS, .size = RANDOM_WIDTH, .port = port});
    w.tables[2] = ad_emit_constants(&builder, DOUBLES(0.5, -2, 0, 3, 1.25), RANDOM_WIDTH);
    const ad_ref array = ad_emit_array(&builder, RANDOM_WIDTH, AD_REF_UNUSED, true);
    scope s = {.array = array, .length = whole(&w, RANDOM_WIDTH)};
    for (uint32_t k = 0; k < POOL; k++) {
        s.reals[k] = k < 4 ? ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .column = k})
                           : ad_emit_constant(&builder, 0.75 * k - 3);
        s.integers[k] =
            k < 3 ? ad_emit_integer_op(&builder, AD_INT_FROM_REAL, s.reals[k], 0, 0) : whole(&w, k);
    }
    write_statements(&w, &s);
    write_region(&w, &s);
    write_outputs(&w, &s, array);
    OK(ad_builder_finish(&builder, "random_function", function));
}

static ad_ref append(ad_ir *ir, ad_instr instr)
{
    ad_ref ref = AD_REF_NONE;
    if (ad_ir_append(ir, instr, &ref) != AD_OK)
        cr_assert_fail("memory is short");
    return ref;
}

static ad_ref append_integer(ad_ir *ir, ad_integer_op op, ad_ref a, ad_ref b)
{
    return append(ir, (ad_instr){.kind = AD_INTEGER, .op = (ad_op)op, .args = {a, b}});
}

void bind_random_function(const ad_ir *function, ad_ir *bound)
{
    OK(ad_ir_copy_declarations(function, bound));
    bound->form = AD_FORM_BOUND;
    bound->ports.items[RANDOM_TABLE].order = AD_ORDER_COLUMNS;
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    append(bound, (ad_instr){0});
    const ad_ref item = append(bound, (ad_instr){.kind = AD_INDEX});
    const ad_ref width =
        append(bound, (ad_instr){.kind = AD_INTEGER_CONSTANT, .integer = RANDOM_WIDTH});
    const ad_ref first_total = append_integer(bound, AD_INT_MUL, item, width);
    const ad_ref item_0 = append_integer(bound, AD_INT_SUB, item, item);
    for (ad_ref i = 1; i < function->code.count; i++) {
        ad_instr instr = ad_instr_renamed(function->code.items[i], names);
        const int port = ad_has_port(&instr) ? (int)instr.port : -1;
        if (instr.kind == AD_DRAW)
            instr.args[AD_ROW] = item_0;
        if (port == RANDOM_TABLE)
            instr.kind = AD_SHARED_COLUMNS;
        if (port == RANDOM_LIST)
            instr.kind = AD_GATHER;
        if (port == RANDOM_TOTALS) {
            instr.kind = AD_SCATTER_ADD;
            instr.args[AD_ROW] = append_integer(bound, AD_INT_ADD, first_total, instr.args[AD_ROW]);
        }
        if (port == RANDOM_SUMS) {
            const ad_ref status = append(bound, (ad_instr){.kind = AD_STATUS});
            append(bound, (ad_instr){.kind = AD_STORE, .args = {status}, .port = RANDOM_STATUS});
            instr.kind = AD_REDUCE_ARRAY;
            instr.args[AD_SKIP] = status;
        }
        names[i] = append(bound, instr);
    }
    OK(ad_ir_finish_pass(bound, "bind_random_function"));
}
