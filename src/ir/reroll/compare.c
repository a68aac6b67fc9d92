/* The symbolic interpreter of compare.h. Regions that the old code had are walked once in both, as
 * a run of effects. */
#include "ir/reroll/compare.h"

#include "ir/integers.h"
#include "ir/reroll/map.h"
#include "ir/verify.h"

/* A value. An integer is symbol + number, where symbols add up as the integers do, so the order of
 * a sum does not matter. Any value whose symbol is 0 is known, and `number` has its bits. */
typedef struct value {
    uint64_t symbol;
    int64_t number;
} value;

/* Numbers that mark symbolic real values of two special sorts. */
enum {
    UNSET = 1,  /* an element of an added array that has not been written */
    GUARDED = 2 /* a conjunction of guards, whose symbol is the sum of their hashes */
};

/* What code does. */
typedef struct behaviour {
    uint64_t sequence; /* a hash of the ordered instructions, in their order */
    uint64_t guards;   /* the sums of the hashes of those whose order is free */
    uint64_t stores;
    bool is_broken; /* it left an array, read what was not set, or had an unknown flag or bound */
} behaviour;

/* What is known of an instruction beforehand. */
typedef struct note {
    bool is_added;
    ad_ref index;    /* for an access, its index before any clamp */
    size_t elements; /* for an added array, where its elements begin */
} note;

/* A run of one piece of code. */
typedef struct machine {
    const ad_ir *ir;
    bool has_plain_stores;
    const note *notes; /* NULL for the old code */
    const ad_ref *ends;
    value *values, *elements;
    behaviour did;
} machine;

static uint64_t hash_of(value x)
{
    return x.number ? ad_mix(x.symbol, (uint64_t)x.number) : x.symbol;
}

static value symbolic(uint64_t hash)
{
    return (value){.symbol = hash};
}

static value known_real(double x)
{
    return (value){.number = (ad_scalar){.real = x}.integer};
}

static double real_of(value x)
{
    return (ad_scalar){.integer = x.number}.real;
}

static bool is_added(const machine *m, ad_ref i)
{
    return m->notes && m->notes[i].is_added;
}

static uint64_t hash_of_instr(const machine *m, const ad_instr *instr)
{
    uint64_t a = hash_of(m->values[instr->args[0]]), b = hash_of(m->values[instr->args[1]]);
    if (a > b && ad_commutes(instr)) {
        const uint64_t greater = a;
        a = b;
        b = greater;
    }
    const uint64_t immediate = ad_instr_has(instr, AD_CALLS)
                                   ? ad_function_identity(m->ir->functions.items[instr->function])
                                   : instr->bits;
    uint64_t hash = (uint64_t)instr->size << 32 | (unsigned)instr->type << 16 |
                    (unsigned)instr->op << 8 | instr->kind;
    hash = immediate ? ad_mix(hash, immediate) : hash;
    hash = ad_relies_on_guards(instr) ? ad_mix(hash, m->did.guards) : hash;
    hash = ad_mix(ad_mix(hash, a), b);
    const uint64_t c = hash_of(m->values[instr->args[2]]);
    return c ? ad_mix(hash, c) : hash;
}

static uint64_t hash_of_guard(value condition)
{
    if (condition.number == GUARDED && condition.symbol)
        return condition.symbol;
    return !condition.symbol && real_of(condition) != 0 ? 0 : ad_mix(AD_GUARD, hash_of(condition));
}

static uint64_t hash_of_store(uint32_t port, uint32_t column, value x)
{
    return ad_mix((uint64_t)port << 32 | column, hash_of(x));
}

/* The element of a port at this index. */
static value column_at(uint32_t port, uint32_t first, value index)
{
    const uint64_t column = (uint64_t)index.number + first;
    return symbolic(ad_mix(ad_mix((uint64_t)port << 8 | AD_LOAD, column), index.symbol));
}

static value run_integer(const machine *m, const ad_instr *instr)
{
    const value a = m->values[instr->args[0]], b = m->values[instr->args[1]],
                c = m->values[instr->args[2]];
    const ad_integer_op op = ad_integer_op_of(instr);
    if (op == AD_INT_ADD)
        return (value){.symbol = a.symbol + b.symbol, .number = ad_iadd(a.number, b.number, 0)};
    if (op == AD_INT_SELECT && !a.symbol)
        return real_of(a) != 0 ? b : c;
    if (a.symbol || b.symbol || c.symbol)
        return symbolic(hash_of_instr(m, instr));
    const ad_scalar y =
        ad_integer_op_value(op, (ad_scalar){.integer = a.number}, (ad_scalar){.integer = b.number},
                            (ad_scalar){.integer = c.number});
    return (value){.number = y.integer};
}

/* Only the operations that series and choices are written with are computed. */
static value run_apply(const machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const value a = m->values[instr->args[0]], b = m->values[instr->args[1]];
    if (instr->op == AD_OP_AND && is_added(m, i))
        return (value){.symbol = hash_of_guard(a) + hash_of_guard(b), .number = GUARDED};
    if (instr->op == AD_OP_SELECT && !a.symbol)
        return real_of(a) != 0 ? b : m->values[instr->args[2]];
    const bool is_computed = instr->op == AD_OP_ADD || instr->op == AD_OP_SUB ||
                             instr->op == AD_OP_MUL || instr->op == AD_OP_NEG ||
                             instr->op == AD_OP_NE;
    if (is_computed && !a.symbol && !b.symbol)
        return known_real(ad_op_value(instr->op, real_of(a), real_of(b), 0));
    return symbolic(hash_of_instr(m, instr));
}

static value run_ordered(machine *m, uint64_t hash)
{
    m->did.sequence = ad_mix(m->did.sequence, hash);
    return symbolic(m->did.sequence);
}

/* Runs a get, a set or an add_to. */
static value run_access(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const ad_ref declared = instr->args[AD_THE_ARRAY];
    const ad_instr *array = &m->ir->code.items[declared];
    const value clamped = m->values[instr->args[AD_THE_INDEX]];
    const value index = m->notes ? m->values[m->notes[i].index] : clamped;
    const value element = m->values[instr->args[AD_THE_ELEMENT]];
    const bool is_in_range = !index.symbol && (uint64_t)index.number < array->size;
    if (!clamped.symbol && (uint64_t)clamped.number >= array->size)
        m->did.is_broken = true;
    if (is_added(m, declared)) {
        m->did.is_broken |= !is_in_range || instr->kind == AD_ADD_TO;
        value *place = &m->elements[m->notes[declared].elements + (is_in_range ? index.number : 0)];
        if (instr->kind == AD_SET)
            *place = element;
        m->did.is_broken |= place->symbol && place->number == UNSET;
        return *place;
    }
    if (array->kind == AD_CONSTANTS && is_in_range)
        return known_real(m->ir->constants.items[array->column + index.number]);
    if (array->kind == AD_CONSTANTS)
        return column_at(UINT32_MAX, array->column, index);
    if (array->kind == AD_COLUMNS && array->args[AD_ROW] == AD_REF_UNUSED)
        return column_at(array->port, array->column, index);
    const uint64_t hash = ad_mix(ad_mix(hash_of(m->values[declared]), hash_of(index)),
                                 hash_of(element) + instr->kind);
    return array->kind == AD_ARRAY ? run_ordered(m, hash) : symbolic(hash);
}

static void run_added_array(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const ad_ref declared = instr->kind == AD_ARRAY ? i : instr->args[AD_THE_ARRAY];
    value *elements = &m->elements[m->notes[declared].elements];
    for (uint32_t k = 0; k < instr->size; k++) {
        if (instr->kind == AD_ARRAY)
            elements[k] = instr->zeroed ? (value){0} : (value){.symbol = 1, .number = UNSET};
        else
            m->did.stores += hash_of_store(instr->port, instr->column + k, elements[k]);
    }
}

static value run_other(machine *m, const ad_instr *instr)
{
    const value operand = m->values[instr->args[0]];
    const bool is_in_own_row = !instr->args[AD_ROW] && !instr->args[AD_SKIP];
    const bool is_rewritten = ad_has_port(instr) && m->ir->ports.items[instr->port].rewritten;
    if (instr->kind == AD_LOAD && is_in_own_row && !is_rewritten && instr->type != AD_I64)
        return column_at(instr->port, instr->column, (value){0});
    if (instr->kind == AD_DRAW) {
        const uint64_t number = instr->draw + (uint64_t)operand.number;
        return symbolic(ad_mix(ad_mix(ad_mix(AD_DRAW, number), operand.symbol),
                               hash_of(m->values[instr->args[AD_ROW]])));
    }
    if (instr->kind == AD_GUARD)
        m->did.guards += hash_of_guard(operand);
    else if (instr->kind == AD_STORE && m->has_plain_stores)
        m->did.stores += hash_of_store(instr->port, instr->column, operand);
    else if (ad_is_ordered(m->ir, instr) || is_rewritten)
        return run_ordered(m, hash_of_instr(m, instr));
    return symbolic(hash_of_instr(m, instr));
}

static void run_range(machine *m, ad_ref begin, ad_ref end);

/* Runs a region that the writer added, and returns the position after its results. */
static ad_ref run_added_region(machine *m, ad_ref opener)
{
    const ad_instr *code = m->ir->code.items;
    value *values = m->values;
    const ad_ref count = (ad_ref)ad_region_carries(m->ir, opener), end = m->ends[opener];
    const value a = values[code[opener].args[0]], b = values[code[opener].args[1]];
    m->did.is_broken |= a.symbol || b.symbol || code[end].args[AD_VALUE] != AD_REF_UNUSED;
    const int64_t turns = code[opener].kind == AD_IF ? real_of(a) != 0 : b.number - a.number;
    for (ad_ref carry = opener + 1; carry <= opener + count; carry++)
        values[carry] = values[code[carry].args[AD_VALUE]];
    for (int64_t turn = 0; turn < turns && !m->did.is_broken; turn++) {
        values[opener] = (value){.number = a.number + turn};
        run_range(m, opener + 1 + count, end - count);
        for (ad_ref next = end - count; next < end; next++)
            values[next] = values[code[next].args[AD_VALUE]];
        for (ad_ref next = end - count; next < end; next++)
            values[code[next].args[AD_LINK]] = values[next];
    }
    for (ad_ref result = end + 1; result <= end + count; result++)
        values[result] = values[code[result].args[AD_LINK]];
    return end + count + 1;
}

static void run_range(machine *m, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end; i++) {
        const ad_instr *instr = &m->ir->code.items[i];
        if (instr->kind == AD_APPLY)
            m->values[i] = run_apply(m, i);
        else if (instr->kind == AD_INTEGER)
            m->values[i] = run_integer(m, instr);
        else if (ad_is_constant(instr))
            m->values[i] = (value){.number = instr->integer};
        else if (instr->kind == AD_GET || ad_instr_has(instr, AD_WRITES_ARRAY))
            m->values[i] = run_access(m, i);
        else if (!is_added(m, i))
            m->values[i] = run_other(m, instr);
        else if (ad_instr_has(instr, AD_OPENS_REGION))
            i = run_added_region(m, i) - 1;
        else
            run_added_array(m, i);
    }
}

static ad_status run(machine *m)
{
    AD_SCOPED value *values = ad_array_new(m->ir->code.count, sizeof *values);
    if (!values)
        return ad_fail_memory();
    m->values = values;
    run_range(m, 1, (ad_ref)m->ir->code.count);
    m->values = NULL;
    return AD_OK;
}

/* Fills in the notes, and returns how many elements the added arrays have. */
static size_t take_notes(const ad_rolled *rolled, note *notes)
{
    const ad_ir *ir = &rolled->builder.ir;
    for (size_t i = 0; i < ir->code.count; i++)
        notes[i].index = ir->code.items[i].args[AD_THE_INDEX];
    for (size_t k = 0; k < rolled->clamped.count; k++)
        notes[rolled->clamped.items[k].access].index = rolled->clamped.items[k].index;
    size_t elements = 0;
    for (size_t k = 0; k < rolled->added.count; k++) {
        const ad_ref i = rolled->added.items[k];
        notes[i] = (note){.is_added = true, .elements = elements};
        elements += ir->code.items[i].kind == AD_ARRAY ? ir->code.items[i].size : 0;
    }
    return elements;
}

ad_status ad_compare_rolled(const ad_outline *outline, const ad_rolled *rolled, bool *is_same)
{
    const ad_ir *ir = &rolled->builder.ir;
    *is_same = false;
    const ad_status validity = ad_ir_verify(ir, "reroll");
    if (validity != AD_OK)
        return validity == AD_ERROR_INTERNAL ? AD_OK : validity;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED note *notes = ad_array_new(ir->code.count, sizeof *notes);
    AD_SCOPED value *elements =
        notes ? ad_array_new(take_notes(rolled, notes), sizeof *elements) : NULL;
    if (!elements)
        return ad_fail_memory();
    machine before = {.ir = outline->ir, .has_plain_stores = outline->has_plain_stores};
    machine after = {.ir = ir,
                     .has_plain_stores = outline->has_plain_stores,
                     .notes = notes,
                     .ends = regions.end,
                     .elements = elements};
    AD_TRY(run(&before));
    AD_TRY(run(&after));
    *is_same = !after.did.is_broken && after.did.sequence == before.did.sequence &&
               after.did.guards == before.did.guards && after.did.stores == before.did.stores;
    return AD_OK;
}
