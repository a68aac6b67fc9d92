/* Random programs with plain C loops give the same results once they are rerolled. */
#include "ir/evaluate.h"
#include "ir/passes/passes.h"
#include "ir/reroll/models.h"
#include "ir/reroll/reroll.h"
#include "program/program.h"
#include "support/check.h"

#include <math.h>
#include <string.h>

enum {
    INPUTS = 64,
    STATE = 4,
    CELLS = 24,
    RESULTS = STATE + CELLS,
    MOST_LINES = 10,
    LOOPS = 2
};

/* The variables of a program as it is recorded. */
typedef struct variables {
    const ad_real *inputs;
    ad_real state[STATE], cells[CELLS];
    ad_table *table;
    size_t seed;
    size_t choices; /* how many the line at hand has made */
    size_t turn;
} variables;

/* A choice that a line makes in the same way in every turn. */
static size_t pick(variables *v, size_t count)
{
    return (size_t)((scattered(v->seed + v->choices++) + 1) / 2 * (double)count);
}

/* An index that is fixed, affine, periodic, piecewise constant or irregular in the turn. */
static size_t index_below(variables *v, size_t count)
{
    const size_t start = pick(v, count), step = 1 + pick(v, 5), turn = v->turn;
    const size_t irregular = (size_t)(1000 + 1000 * scattered(turn + step));
    const size_t offsets[] = {0,        turn, turn * step, turn % (step + 1), turn / (3 * step),
                              irregular};
    return (start + offsets[pick(v, COUNT(offsets))]) % count;
}

static ad_real operand(variables *v)
{
    static const double folded[] = {0, 1, -1, 2, 0.25, 0.3, -0.7};
    const size_t kind = pick(v, 10), which = index_below(v, INPUTS);
    const ad_real state = v->state[pick(v, STATE)];
    switch (kind) {
    case 0:
    case 1:
        return v->inputs[which];
    case 2:
        return v->cells[which % CELLS];
    case 3:
        return ad_const(folded[which % COUNT(folded)]);
    case 4:
        return ad_const(0.01 * (double)which);
    case 5:
        return ad_random_uniform((int64_t)(which + 3 * v->turn));
    default:
        return state;
    }
}

static void halve(ad_real *state, void *user)
{
    state[0] = ad_mul(ad_add(state[0], *(const ad_real *)user), 0.5);
}

static void halve_in_turn(ad_real turn, ad_real *state, void *user)
{
    halve(state, user);
    state[0] = ad_sin(ad_add(state[0], turn));
}

/* The results of most operations stay near 1, so that long loops keep finite derivatives. */
static ad_real operation(variables *v)
{
    ad_real a = operand(v), b = operand(v);
    const ad_real c = operand(v);
    switch (pick(v, 16)) {
    case 0:
        return ad_div(a, (double)(v->turn % 9 + 2));
    case 1:
        return ad_select(ad_lt(a, b), c, ad_mul(a, 0.5));
    case 2:
        return ad_fmax(a, b);
    case 3:
        return ad_is_lt(a, 1.2) ? ad_mul(a, 0.9) : b;
    case 4:
        ad_if(ad_lt(c, 0.2), &a, 1, halve, NULL, &b);
        return a;
    case 5:
        ad_for(ad_const(0), ad_const(3), &a, 1, halve_in_turn, &b);
        return a;
    case 6:
        /* The index is out of range for a few items. */
        return ad_table_get(v->table, ad_floor(ad_mul(ad_fabs(ad_fmin(a, 1.4)), 4.5)));
    case 7:
        ad_table_set(v->table, ad_const((double)index_below(v, 6)), ad_sin(b));
        return a;
    case 8:
    case 9:
        return ad_mul(ad_sub(a, b), 0.5);
    case 10:
    case 11:
        return ad_tanh(ad_fma(a, b, c));
    default:
        return ad_sin(ad_add(ad_mul(a, b), c));
    }
}

/* A line runs in all turns or in some, and once or in an inner loop. */
static void record_line(variables *v, size_t turn)
{
    const size_t when = pick(v, 12), period = 2 + pick(v, 6), shape = pick(v, 12);
    const size_t target = pick(v, STATE + 2), first_choice = v->choices;
    if ((when == 0 && turn % period) || (when == 1 && scattered(turn + period) < 0.3))
        return;
    const size_t repeats = shape == 0 ? 2 * period : shape == 1 ? turn % 12 : 1;
    for (size_t k = 0; k < repeats; k++) {
        v->choices = first_choice;
        v->turn = turn + 7 * k;
        const ad_real value = operation(v);
        if (target < STATE)
            v->state[target] = ad_fma(0.5, v->state[target], ad_mul(0.5, value));
        else
            v->cells[index_below(v, CELLS)] = value;
    }
}

/* Returns NULL if the recording fails, as it does where an index is out of range. */
static ad_program *random_program(size_t seed, const double *point)
{
    ad_tape *tape = ad_tape_new();
    ad_real inputs[INPUTS], results[RESULTS];
    OK(ad_tape_begin(tape));
    ad_inputs(inputs, point, INPUTS);
    variables v = {.inputs = inputs, .seed = seed << 24};
    memcpy(v.cells, inputs + 8, sizeof v.cells);
    for (size_t k = 0; k < STATE; k++)
        v.state[k] = pick(&v, 3) ? inputs[k] : ad_const((double)pick(&v, 2));
    ad_table_new(inputs + 40, 6, &v.table);
    for (size_t loop = 0; loop < LOOPS; loop++) {
        v.choices = (loop + 1) << 16;
        const size_t turns = 8 + pick(&v, 60), lines = 1 + pick(&v, MOST_LINES);
        for (size_t turn = 0; turn < turns; turn++)
            for (size_t line = 0; line < lines; line++) {
                v.choices = ((loop + 1) << 16) + ((line + 1) << 8);
                record_line(&v, turn);
            }
    }
    ad_table_free(v.table);
    memcpy(results, v.state, sizeof v.state);
    memcpy(results + STATE, v.cells, sizeof v.cells);
    ad_program *program = NULL;
    if (ad_tape_end(tape) == AD_OK)
        OK(ad_compile(tape, AD_SPANS({inputs, INPUTS}), AD_SPANS({results, RESULTS}),
                      &(ad_compile_options){.keep_unrolled = true}, &program));
    ad_tape_free(tape);
    return program;
}

/* The value and the gradient of a function at one point. */
typedef struct outcome {
    bool has_failed;
    double results[RESULTS], gradient[INPUTS];
} outcome;

static outcome outcome_of(const ad_ir *adjoint, double *point)
{
    outcome o = {0};
    double *const ports[] = {point, o.results, o.gradient, NULL};
    o.has_failed = evaluate_item(adjoint, ports).status != AD_ITEM_OK;
    return o;
}

static void check_same_function(const ad_ir *straight, const ad_ir *rolled, double *point,
                                size_t seed)
{
    const ad_port_role roles[] = {AD_ROLE_ACTIVE, AD_ROLE_SUMMED};
    AD_SCOPED_IR old_adjoint = {0};
    AD_SCOPED_IR new_adjoint = {0};
    OK(ad_ir_adjoint(straight, roles, AD_DEFAULT_ADJOINT_POLICY, &old_adjoint));
    OK(ad_ir_adjoint(rolled, roles, AD_DEFAULT_ADJOINT_POLICY, &new_adjoint));
    /* The later points are further off, so that guards and checks fail at some. */
    for (size_t trial = 0; trial < 4; trial++) {
        const outcome want = outcome_of(&old_adjoint, point), got = outcome_of(&new_adjoint, point);
        cr_assert_eq(got.has_failed, want.has_failed, "program %zu, point %zu", seed, trial);
        cr_assert(want.has_failed || same_bits(got.results, want.results, RESULTS),
                  "program %zu, point %zu", seed, trial);
        double largest = 1;
        for (size_t k = 0; k < INPUTS; k++)
            largest = fmax(largest, fabs(want.gradient[k]));
        for (size_t k = 0; k < INPUTS && !want.has_failed; k++)
            cr_assert(fabs(got.gradient[k] - want.gradient[k]) <= 1e-10 * largest,
                      "program %zu, point %zu, derivative %zu", seed, trial, k);
        for (size_t k = 0; k < INPUTS; k++)
            point[k] = scattered(seed + 99 * k + 7777 * trial) * (1 + 0.25 * (double)trial);
    }
}

TEST(ir_reroll_random, rolled_programs_keep_their_values_and_gradients)
{
    const size_t programs = 150;
    /* This policy rolls whatever shrinks, and so tries far worse plans than ad_compile takes. */
    const ad_reroll_policy eager = {.least_run = 16, .worth_doubling = 10, .may_vary_bounds = true};
    size_t halved = 0;
    for (size_t seed = 1; seed <= programs; seed++) {
        double point[INPUTS];
        for (size_t k = 0; k < INPUTS; k++)
            point[k] = 0.9 * scattered(seed * INPUTS + k);
        ad_program *program = random_program(seed, point);
        if (!program)
            continue;
        AD_SCOPED_IR rolled = {0};
        OK(ad_ir_copy(&program->function, &rolled));
        OK(ad_ir_reroll(&rolled, eager, &(bool){false}));
        OK(ad_ir_hoist(&rolled));
        halved += 2 * rolled.code.count < program->function.code.count;
        check_same_function(&program->function, &rolled, point, seed);
        ad_program_free(program);
    }
    cr_expect_geq(halved, 3 * programs / 4, "only %zu programs were halved", halved);
}
