/* Finds the sparsity pattern of a Jacobian, by working out the set of inputs that each value can
 * vary with. A value's set is the union of its operands' sets, except where their slope is always
 * 0:
 *
 *     v1 = load port0[0]       {0}
 *     v2 = load port0[1]       {1}
 *     v3 = floor v2            {}
 *     v4 = mul v1, v3          {0}
 *     store port1[0], v4       row 0 has an entry in column 0
 *
 * This is abstract interpretation: the code is run, and what depends on no argument is computed. So
 * a loop with constant bounds takes its turns one by one, its indices are known, and the pattern is
 * that of the unrolled code. A region whose turns depend on the point is *uncertain*. It is walked
 * once, for all turns together, with open sets (sets.h) for what one turn hands to the next. */
#include "program/sparse/pattern.h"

#include "ir/integers.h"
#include "ir/ranges.h"
#include "ir/regions.h"
#include "program/sparse/arrays.h"

/* After a few seconds' work, or 1 GiB of sets, all further turns count as uncertain. */
enum {
    MOST_WORK = 1 << 28,
    MOST_SETS = 1 << 25
};

/* What is known of one array, and where it was declared and opened. */
typedef struct array_state {
    ad_array_facts facts;
    uint32_t uncertainty;
    ad_ref opened_by;
} array_state;

typedef struct detector {
    const ad_derivative_builder *derivation;
    const ad_instr *code;
    ad_regions regions; /* empty for straight-line code */
    bool has_slope[AD_OP_COUNT][AD_MAX_OPERANDS];
    ad_input_sets sets;
    ad_fact *facts;        /* by instruction, for its latest turn */
    uint32_t *array_index; /* by instruction, for local arrays and columns */
    array_state *arrays;
    size_t array_count;
    uint32_t uncertainty; /* how many uncertain regions are open */
    size_t work;
} detector;

static void detector_free(detector *t)
{
    for (size_t a = 0; t->arrays && a < t->array_count; a++)
        free(t->arrays[a].facts.elements.items);
    free(t->arrays);
    free(t->array_index);
    free(t->facts);
    ad_input_sets_free(&t->sets);
    ad_regions_free(&t->regions);
}

/* Fills in has_slope. It writes each rule of the table for operands that are not constants, and
 * sees which fold to 0. */
static ad_status find_zero_slopes(detector *t)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    ad_ref any[4];
    for (uint32_t k = 0; k < AD_LENGTH(any); k++)
        any[k] = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .column = k});
    for (int op = 0; op < AD_OP_COUNT; op++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            t->has_slope[op][k] = ad_emit_slope(&builder, (ad_op)op, any, any[3], k) != AD_REF_ZERO;
    return builder.status;
}

static bool is_zero(ad_fact fact)
{
    return ad_fact_is_known(fact) && fact.least == 0;
}

static ad_fact apply(detector *t, const ad_instr *instr, const ad_fact x[3])
{
    const ad_op op = instr->op;
    if (op == AD_OP_SELECT && ad_fact_is_known(x[0]))
        return x[is_zero(x[0]) ? 2 : 1];
    /* The builder folds such products in unrolled derivative code. */
    if (op == AD_OP_MULZ && instr->derivative_only && (is_zero(x[0]) || is_zero(x[1])))
        return ad_fact_known(0);
    /* An executor may round an approximate function in another way. */
    ad_fact y = ad_fact_unknown(AD_NO_INPUTS);
    if (ad_fact_is_known(x[0]) && ad_fact_is_known(x[1]) && ad_fact_is_known(x[2]) &&
        !ad_op_has(op, AD_APPROXIMATE))
        y = ad_fact_known(ad_op_value(op, x[0].least, x[1].least, x[2].least));
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (t->has_slope[op][k])
            y.inputs = ad_set_union(&t->sets, y.inputs, x[k].inputs);
    return y;
}

/* An integer between two bounds. Large ones may have been rounded, or have wrapped around. */
static ad_fact between(double least, double most)
{
    if (fabs(least) < AD_EXACT_INTEGER_LIMIT && fabs(most) < AD_EXACT_INTEGER_LIMIT)
        return (ad_fact){.least = least, .most = most};
    return ad_fact_unknown(AD_NO_INPUTS);
}

static ad_fact compute_integer(ad_integer_op op, const ad_fact x[3])
{
    ad_scalar operands[AD_MAX_OPERANDS];
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        operands[k] = ad_integer_ops[op].operands[k] == AD_I64
                          ? (ad_scalar){.integer = (int64_t)x[k].least}
                          : (ad_scalar){.real = x[k].least};
    const ad_scalar y = ad_integer_op_value(op, operands[0], operands[1], operands[2]);
    return ad_integer_ops[op].result == AD_I64 ? between((double)y.integer, (double)y.integer)
                                               : ad_fact_known(y.real);
}

/* Bounds follow an index such as 4 i + k, where i is known and k comes from the point. */
static ad_fact apply_integer(const detector *t, ad_ref i, const ad_fact x[3])
{
    const ad_integer_op op = ad_integer_op_of(&t->code[i]);
    if (ad_fact_is_known(x[0]) && ad_fact_is_known(x[1]) && ad_fact_is_known(x[2]))
        return compute_integer(op, x);
    if (op == AD_INT_ADD)
        return between(x[0].least + x[1].least, x[0].most + x[1].most);
    if (op == AD_INT_SUB)
        return between(x[0].least - x[1].most, x[0].most - x[1].least);
    if (op == AD_INT_MUL && ad_fact_is_known(x[1]) && x[1].least > 0)
        return between(x[0].least * x[1].least, x[0].most * x[1].least);
    if (op == AD_INT_MIN)
        return (ad_fact){.least = fmin(x[0].least, x[1].least), .most = fmin(x[0].most, x[1].most)};
    if (op == AD_INT_MAX)
        return (ad_fact){.least = fmax(x[0].least, x[1].least), .most = fmax(x[0].most, x[1].most)};
    if (op == AD_INT_SELECT && ad_fact_is_known(x[0]))
        return x[is_zero(x[0]) ? 2 : 1];
    if (t->code[i].type != AD_I64)
        return ad_fact_unknown(AD_NO_INPUTS);
    const ad_range_of_value range = ad_ir_range(&t->derivation->ir, i);
    return between(range.least, range.most);
}

static array_state *state_of(const detector *t, ad_ref array)
{
    return &t->arrays[t->array_index[array]];
}

static ad_fact load(detector *t, const ad_instr *access, uint32_t k)
{
    const int64_t place = ad_derivative_place(t->derivation, &t->derivation->inputs, access);
    return ad_fact_unknown(place < 0 ? AD_NO_INPUTS
                                     : ad_set_of_input(&t->sets, (int32_t)(place + k)));
}

/* Columns never change, so they are filled only in the first turn that declares them. */
static void declare(detector *t, ad_ref i)
{
    const ad_instr *instr = &t->code[i];
    array_state *array = state_of(t, i);
    if (instr->kind == AD_COLUMNS && array->facts.size)
        return;
    ad_array_facts_reset(&array->facts, instr->size, instr->kind == AD_ARRAY && instr->zeroed);
    array->uncertainty = t->uncertainty;
    for (uint32_t k = 0; instr->kind == AD_COLUMNS && k < instr->size; k++)
        ad_array_facts_write(&t->sets, &array->facts, ad_fact_known(k), load(t, instr, k),
                             AD_REPLACES, &t->work);
}

static ad_fact get(detector *t, ad_ref array, ad_fact index)
{
    const ad_instr *declared = &t->code[array];
    if (declared->kind != AD_CONSTANTS)
        return ad_array_facts_read(&t->sets, &state_of(t, array)->facts, index, &t->work);
    if (!ad_fact_is_known(index) || index.least < 0 || index.least >= declared->size)
        return ad_fact_unknown(AD_NO_INPUTS);
    return ad_fact_known(t->derivation->ir.constants.items[declared->column + (size_t)index.least]);
}

static void write_element(detector *t, const ad_instr *instr, ad_fact index, ad_fact value)
{
    array_state *array = state_of(t, instr->args[AD_THE_ARRAY]);
    ad_write_effect effect = array->uncertainty == t->uncertainty ? AD_REPLACES : AD_MAY_REPLACE;
    if (instr->kind == AD_ADD_TO)
        effect = AD_ADDS;
    ad_array_facts_write(&t->sets, &array->facts, index, value, effect, &t->work);
}

static void store(detector *t, const ad_instr *instr)
{
    const int64_t place = ad_derivative_place(t->derivation, &t->derivation->outputs, instr);
    for (uint32_t k = 0; place >= 0 && k < AD_MAX(instr->size, 1); k++) {
        const ad_ref stored = instr->args[AD_VALUE];
        const ad_fact fact =
            instr->kind == AD_STORE ? t->facts[stored] : get(t, stored, ad_fact_known(k));
        if (t->sets.positions.count <= AD_MAX_COLUMNS)
            ad_set_list_row(&t->sets, (int32_t)(place + k), fact.inputs);
    }
}

/* Does an instruction that is no part of a region's brackets, but for a result. */
static ad_fact step(detector *t, ad_ref i)
{
    const ad_instr *instr = &t->code[i];
    const ad_fact x[] = {t->facts[instr->args[0]], t->facts[instr->args[1]],
                         t->facts[instr->args[2]]};
    switch (instr->kind) {
    case AD_CONSTANT:
        return ad_fact_known(instr->constant);
    case AD_INTEGER_CONSTANT:
        return between((double)instr->integer, (double)instr->integer);
    case AD_APPLY:
        return apply(t, instr, x);
    case AD_INTEGER:
        return apply_integer(t, i, x);
    case AD_LOAD:
        return load(t, instr, 0);
    case AD_GET:
        return get(t, instr->args[AD_THE_ARRAY], x[AD_THE_INDEX]);
    case AD_RESULT:
        return x[AD_LINK];
    case AD_ARRAY:
    case AD_COLUMNS:
        declare(t, i);
        break;
    case AD_SET:
    case AD_ADD_TO:
        write_element(t, instr, x[AD_THE_INDEX], x[AD_THE_ELEMENT]);
        break;
    case AD_STORE:
    case AD_STORE_ARRAY:
        store(t, instr);
        break;
    default:
        /* The parts of a call are linked, so each of its results varies with each argument. */
        if (ad_is_call_part(instr))
            return ad_fact_unknown(ad_set_union(&t->sets, x[AD_VALUE].inputs, x[AD_LINK].inputs));
    }
    return ad_fact_unknown(AD_NO_INPUTS);
}

/* The positions of a region's parts. */
typedef struct region {
    ad_ref opener, carries, count, nexts, end;
} region;

static void run(detector *t, ad_ref begin, ad_ref end);

/* Walks the body, and leaves each carry's next value as the fact of its next. */
static void run_turn(detector *t, region r)
{
    run(t, r.carries + r.count, r.nexts);
    for (ad_ref next = r.nexts; next < r.end; next++)
        t->facts[next] = t->facts[t->code[next].args[AD_VALUE]];
    t->work += r.count + 1;
}

static void take_turn(detector *t, region r)
{
    run_turn(t, r);
    for (ad_ref c = 0; c < r.count; c++)
        t->facts[r.carries + c] = t->facts[r.nexts + c];
}

static void run_if(detector *t, region r)
{
    const ad_fact condition = t->facts[t->code[r.opener].args[AD_VALUE]];
    if (ad_fact_is_known(condition)) {
        if (!is_zero(condition))
            take_turn(t, r);
        return;
    }
    t->uncertainty++;
    run_turn(t, r);
    t->uncertainty--;
    for (ad_ref c = 0; c < r.count; c++)
        t->facts[r.carries + c] =
            ad_fact_either(&t->sets, t->facts[r.carries + c], t->facts[r.nexts + c]);
}

/* Opens or closes the arrays that a loop writes and does not declare, unless an outer loop has. */
static void set_arrays_open(detector *t, region r, bool open)
{
    for (ad_ref i = r.carries; i < r.end; i++) {
        const ad_ref written = t->code[i].args[AD_THE_ARRAY];
        if (!ad_instr_has(&t->code[i], AD_WRITES_ARRAY) || written > r.opener)
            continue;
        array_state *array = state_of(t, written);
        if (open && !array->facts.is_open) {
            ad_array_facts_open(&t->sets, &array->facts);
            array->opened_by = r.opener;
        } else if (!open && array->opened_by == r.opener) {
            ad_array_facts_close(&array->facts);
        }
    }
}

/* Takes any number of turns, with a counter of which this much is known. */
static void take_uncertain_turns(detector *t, region r, ad_fact counter)
{
    t->facts[r.opener] = counter;
    for (ad_fact *carry = &t->facts[r.carries]; carry < &t->facts[r.carries + r.count]; carry++)
        *carry = ad_fact_unknown(ad_set_open(&t->sets, carry->inputs));
    set_arrays_open(t, r, true);
    t->uncertainty++;
    run_turn(t, r);
    t->uncertainty--;
    set_arrays_open(t, r, false);
    for (ad_ref c = 0; c < r.count; c++)
        ad_set_extend(&t->sets, t->facts[r.carries + c].inputs, t->facts[r.nexts + c].inputs);
}

/* Takes the turns that are certain one by one, and then the rest together. */
static void run_loop(detector *t, region r)
{
    const ad_instr *loop = &t->code[r.opener];
    const ad_fact lower = t->facts[loop->args[AD_LOWER_BOUND]];
    const ad_fact upper = t->facts[loop->args[AD_UPPER_BOUND]];
    /* The counters of the turns that may be left. */
    ad_fact left = {.least = lower.least, .most = fmin(upper.most, lower.most + loop->size) - 1};
    bool is_certain = ad_fact_is_known(lower) && ad_fact_is_known(upper);
    while (is_certain && left.least <= left.most && t->work < MOST_WORK &&
           t->sets.nodes.count < MOST_SETS) {
        t->facts[r.opener] = ad_fact_known(loop->descending ? left.most-- : left.least++);
        take_turn(t, r);
        const ad_fact stop = t->facts[t->code[r.end].args[AD_VALUE]];
        is_certain = ad_fact_is_known(stop);
        if (is_certain && !is_zero(stop))
            left.most = left.least - 1;
    }
    const bool has_ended = left.least > left.most;
    if (!has_ended)
        take_uncertain_turns(t, r, left);
    t->facts[r.opener] =
        between(left.least, has_ended && ad_fact_is_known(lower) ? left.least
                                                                 : fmax(left.most + 1, lower.most));
}

static void run(detector *t, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end && !t->sets.failed; i++, t->work++) {
        if (!ad_instr_has(&t->code[i], AD_OPENS_REGION)) {
            t->facts[i] = step(t, i);
            continue;
        }
        const ad_ref count = (ad_ref)ad_region_carries(&t->derivation->ir, i);
        const region r = {.opener = i,
                          .carries = i + 1,
                          .count = count,
                          .nexts = t->regions.end[i] - count,
                          .end = t->regions.end[i]};
        for (ad_ref carry = r.carries; carry < r.carries + count; carry++)
            t->facts[carry] = t->facts[t->code[carry].args[AD_VALUE]];
        (t->code[i].kind == AD_IF ? run_if : run_loop)(t, r);
        i = r.end;
    }
}

static ad_status prepare_regions_and_arrays(detector *t)
{
    const ad_ir *ir = &t->derivation->ir;
    AD_TRY(ad_regions_find(ir, &t->regions));
    t->array_index = ad_array_new(ir->code.count, sizeof *t->array_index);
    if (!t->array_index)
        return ad_fail_memory();
    for (size_t i = 1; i < ir->code.count; i++)
        if (t->code[i].kind == AD_ARRAY || t->code[i].kind == AD_COLUMNS)
            t->array_index[i] = (uint32_t)t->array_count++;
    t->arrays = ad_array_new(t->array_count, sizeof *t->arrays);
    return t->arrays ? AD_OK : ad_fail_memory();
}

ad_status ad_pattern_detect(const ad_derivative_builder *derivation, ad_pattern **pattern)
{
    const ad_ir *ir = &derivation->ir;
    const size_t n = ad_derivative_width(derivation, &derivation->inputs);
    __attribute__((cleanup(detector_free)))
    detector t = {.derivation = derivation,
                  .code = ir->code.items,
                  .facts = ad_array_new(ir->code.count, sizeof *t.facts)};
    if (!t.facts)
        return ad_fail_memory();
    AD_TRY(ad_input_sets_open(&t.sets, n));
    AD_TRY(find_zero_slopes(&t));
    if (!ad_ir_is_straight_line(ir))
        AD_TRY(prepare_regions_and_arrays(&t));
    run(&t, 1, (ad_ref)ir->code.count);
    if (t.sets.failed)
        return ad_fail_memory();
    if (t.sets.positions.count > AD_MAX_COLUMNS)
        return ad_fail(AD_ERROR_LIMIT,
                       "the matrix has more than the limit of %d entries; use products with it "
                       "instead",
                       AD_MAX_COLUMNS);
    return ad_pattern_new(ad_derivative_width(derivation, &derivation->outputs), n,
                          t.sets.positions.items, t.sets.positions.count, pattern);
}
