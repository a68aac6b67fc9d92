/* The reference interpreter: see evaluate.h. */
#include "ir/evaluate.h"

#include "ir/integers.h"
#include "ir/regions.h"
#include "ops/draws.h"
#include "support/check.h"

/* A passing cr_assert sends a message to the runner, which is too slow for each instruction. */
#define REQUIRE(holds, ...)                                                                        \
    do {                                                                                           \
        if (!(holds)) {                                                                            \
            cr_assert_fail(__VA_ARGS__);                                                           \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

typedef struct local_array {
    double *elements;
    bool *is_set;
    int64_t size;
} local_array;

typedef struct machine {
    const ad_ir *ir;
    double *const *ports;
    ad_regions regions;
    ad_scalar *values;   /* by instruction */
    local_array *arrays; /* by instruction */
    size_t elements;
    evaluation outcome;
} machine;

static double real_of(const machine *m, ad_ref ref)
{
    const ad_scalar x = m->values[ref];
    return m->ir->code.items[ref].type == AD_I64 ? (double)x.integer : x.real;
}

static double *column_of(const machine *m, const ad_instr *access)
{
    const int64_t row = (int64_t)real_of(m, access->args[AD_ROW]);
    return m->ports[access->port] + row * m->ir->ports.items[access->port].width + access->column;
}

static void declare(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const int64_t size = instr->args[0] ? m->values[instr->args[0]].integer : instr->size;
    REQUIRE(size >= 0 && size <= instr->size, "v%u needs %ld elements", i, (long)size);
    local_array *array = &m->arrays[i];
    *array = (local_array){.elements = ad_array_new((size_t)size, sizeof(double)),
                           .is_set = ad_array_new((size_t)size, sizeof(bool)),
                           .size = size};
    for (int64_t k = 0; k < size; k++)
        array->is_set[k] = instr->zeroed;
    m->elements += (size_t)size;
    m->outcome.peak_elements = AD_MAX(m->outcome.peak_elements, m->elements);
}

/* A failed item may read what a loop that it left out should have set. */
static double *element_of(const machine *m, ad_ref i, int64_t index)
{
    const ad_instr *access = &m->ir->code.items[i];
    const ad_instr *declared = &m->ir->code.items[access->args[AD_THE_ARRAY]];
    const local_array *array = &m->arrays[access->args[AD_THE_ARRAY]];
    const int64_t size = declared->kind == AD_ARRAY ? array->size : declared->size;
    REQUIRE(index >= 0 && index < size, "v%u has the index %ld, of %ld", i, (long)index,
            (long)size);
    if (declared->kind == AD_CONSTANTS)
        return &m->ir->constants.items[declared->column + index];
    if (declared->kind != AD_ARRAY)
        return column_of(m, declared) + index;
    array->is_set[index] |= access->kind == AD_SET;
    REQUIRE(array->is_set[index] || m->outcome.status, "v%u reads element %ld, which is unset", i,
            (long)index);
    return &array->elements[index];
}

static double draw(ad_word which)
{
    ad_word x[4] = {0, 0, which / 2, which / 2 >> 32};
    AD_PHILOX(ad_word, AD_WORD_PRODUCT, x, 0ULL)
    ad_draws pair = {ad_double_of(AD_FROM_ONE_TO_TWO(x[0], x[1])) - AD_BELOW_ONE,
                     ad_double_of(AD_FROM_ONE_TO_TWO(x[2], x[3])) - AD_BELOW_ONE};
    if (which & AD_DRAW_NORMAL)
        pair = ad_normals_of(pair);
    return which % 2 ? pair.odd : pair.even;
}

static void call(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const ad_function *function = m->ir->functions.items[instr->function];
    const size_t n = ad_call_argument_count(m->ir, instr),
                 count = ad_call_result_count(m->ir, instr);
    AD_SCOPED double *x = ad_array_new(n + count, sizeof *x), *kept = NULL;
    for (size_t k = 0; k < n; k++)
        x[k] = m->values[m->ir->code.items[i - n + k].args[AD_VALUE]].real;
    const double *y = x + function->inputs;
    if (!m->outcome.status)
        OK(instr->kind == AD_CALL
               ? ad_function_forward(function, x, x + n)
               : ad_function_pullback(function, x, x + n, y, y + function->outputs, &kept));
    for (size_t k = 0; k < count; k++)
        m->values[i + 1 + k].real = x[n + k];
}

static void access_port(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const bool is_skipped = m->values[instr->args[AD_SKIP]].real != 0;
    if (instr->kind == AD_LOAD) {
        const double x = is_skipped ? 0 : *column_of(m, instr);
        m->values[i] =
            instr->type == AD_I64 ? (ad_scalar){.integer = (int64_t)x} : (ad_scalar){.real = x};
    } else if (!is_skipped) {
        const double x = real_of(m, instr->args[AD_VALUE]);
        double *column = column_of(m, instr);
        *column = instr->args[AD_ROW] || m->regions.owner[i] ? *column + x : x;
    }
}

static void run_instr(machine *m, ad_ref i)
{
    const ad_instr *instr = &m->ir->code.items[i];
    const ad_scalar a = m->values[instr->args[0]], b = m->values[instr->args[1]],
                    c = m->values[instr->args[2]];
    ad_scalar *y = &m->values[i];
    switch (instr->kind) {
    case AD_CONSTANT:
    case AD_INTEGER_CONSTANT:
        y->integer = instr->integer;
        break;
    case AD_APPLY:
        y->real = ad_op_value(instr->op, a.real, b.real, c.real);
        break;
    case AD_INTEGER:
        *y = ad_integer_op_value(ad_integer_op_of(instr), a, b, c);
        break;
    case AD_DRAW:
        y->real = draw(instr->draw + (ad_word)a.integer);
        break;
    case AD_LOAD:
    case AD_STORE:
        access_port(m, i);
        break;
    case AD_GUARD:
    case AD_CHECK:
        if (a.real == 0 && !m->outcome.status)
            m->outcome.status = instr->kind == AD_GUARD ? AD_ITEM_DIVERGED : instr->status;
        break;
    case AD_RESULT:
        *y = b;
        break;
    case AD_ARRAY:
        declare(m, i);
        break;
    case AD_GET:
        y->real = *element_of(m, i, b.integer);
        break;
    case AD_SET:
        *element_of(m, i, b.integer) = c.real;
        break;
    case AD_ADD_TO:
        *element_of(m, i, b.integer) += c.real;
        break;
    case AD_STORE_ARRAY:
        for (uint32_t k = 0; k < instr->size; k++)
            column_of(m, instr)[k] = *element_of(m, i, k);
        break;
    case AD_CALL:
    case AD_CALL_PULLBACK:
        call(m, i);
        break;
    default:
        REQUIRE(ad_instr_has(instr, AD_IN_FUNCTIONS), "v%u is of bound code", i);
    }
}

static void run(machine *m, ad_ref begin, ad_ref end);

static void run_region(machine *m, ad_ref opener)
{
    const ad_instr *code = m->ir->code.items, *region = &code[opener];
    const ad_ref count = (ad_ref)ad_region_carries(m->ir, opener), end = m->regions.end[opener];
    const ad_ref carries = opener + 1, nexts = end - count;
    const ad_scalar first = m->values[region->args[0]], second = m->values[region->args[1]];
    const bool is_loop = region->kind == AD_LOOP;
    const int64_t lower = is_loop ? first.integer : 0;
    const int64_t upper = is_loop ? second.integer : first.real != 0;
    for (ad_ref c = 0; c < count; c++)
        m->values[carries + c] = m->values[code[carries + c].args[AD_VALUE]];
    int64_t turns = 0;
    for (bool stops = false; !stops && lower + turns < upper && !m->outcome.status; turns++) {
        REQUIRE(!is_loop || turns < region->size, "v%u takes more turns than its size", opener);
        m->values[opener].integer = region->descending ? upper - 1 - turns : lower + turns;
        run(m, carries + count, nexts);
        stops = m->values[code[end].args[AD_VALUE]].real != 0;
        for (ad_ref c = 0; c < count; c++)
            m->values[nexts + c] = m->values[code[nexts + c].args[AD_VALUE]];
        for (ad_ref c = 0; c < count; c++)
            m->values[carries + c] = m->values[nexts + c];
    }
    m->values[opener].integer = lower + turns;
}

/* Runs one turn, or the whole code, and then frees the arrays that it declared. */
static void run(machine *m, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end; i++) {
        m->outcome.instructions++;
        if (ad_instr_has(&m->ir->code.items[i], AD_OPENS_REGION)) {
            run_region(m, i);
            i = m->regions.end[i];
        } else {
            run_instr(m, i);
        }
    }
    for (ad_ref i = begin; i < end; i++) {
        m->elements -= (size_t)m->arrays[i].size;
        free(m->arrays[i].elements);
        free(m->arrays[i].is_set);
        m->arrays[i] = (local_array){0};
    }
}

evaluation evaluate_item(const ad_ir *ir, double *const *ports)
{
    AD_SCOPED ad_scalar *values = ad_array_new(ir->code.count, sizeof *values);
    AD_SCOPED local_array *arrays = ad_array_new(ir->code.count, sizeof *arrays);
    machine m = {.ir = ir, .ports = ports, .values = values, .arrays = arrays};
    REQUIRE(values && arrays && ad_regions_find(ir, &m.regions) == AD_OK, "memory is short");
    run(&m, 1, (ad_ref)ir->code.count);
    ad_regions_free(&m.regions);
    return m.outcome;
}
