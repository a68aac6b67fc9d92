/* A script's statements as calls of the library: see record.h. */
#include "property/control/record.h"

#include <string.h>

/* A table, in either spelling. */
typedef struct table {
    ad_table *handle;
    ad_real entries[SHARED];
} table;

typedef struct frame {
    const script *s;
    spelling how;
    const ad_real *inputs;
    ad_real registers[REGISTERS];
    table *tables[TABLES];
    int at; /* the statement whose blocks are being run */
} frame;

static void make(const frame *f, table *t, const ad_real *values, size_t size)
{
    memcpy(t->entries, values, size * sizeof *values);
    if (f->how == WITH_CALLS)
        ad_table_new(values, size, &t->handle);
}

static ad_real read_operand(const frame *f, operand x)
{
    return x.place == CONSTANT ? ad_const(x.number) : f->registers[x.place];
}

static ad_real search(const frame *f, ad_real x)
{
    if (f->how == WITH_CALLS)
        return ad_table_search(f->tables[KNOT_TABLE]->handle, x);
    int k = 0;
    while (k < KNOTS - 2 && ad_is_le(script_knots[k + 1], x))
        k++;
    return ad_const(k);
}

static ad_real computed(const frame *f, const statement *s, ad_real a, ad_real b)
{
    switch (s->verb) {
    case ADD:
        return ad_add(a, b);
    case SUBTRACT:
        return ad_sub(a, b);
    case MULTIPLY:
        return ad_mul(a, b);
    case DIVIDE:
        return ad_div(a, b);
    case ROOT:
        return ad_sqrt(a);
    case SINE:
        return ad_sin(a);
    case TANH:
        return ad_tanh(a);
    case LARGER:
        return ad_fmax(a, b);
    case SMALLER:
        return ad_fmin(a, b);
    case FLOOR:
        return ad_floor(a);
    case LESS:
        return ad_lt(a, b);
    case SELECT:
        return ad_select(a, b, read_operand(f, s->c));
    case DRAW:
        return f->how == WITH_CALLS ? ad_random_normal(a) : ad_random_normal(ad_value(a));
    case INTERPOLATE:
        return ad_interpolate(a, f->tables[KNOT_TABLE]->entries, f->inputs, KNOTS);
    case SEARCH:
        return search(f, a);
    default:
        return a;
    }
}

static void access_table(frame *f, const statement *s, ad_real index, ad_real value)
{
    table *t = f->tables[s->table];
    if (f->how == UNROLLED) {
        ad_real *entry = &t->entries[(int)ad_value(index)];
        if (s->verb == GET)
            f->registers[s->target] = *entry;
        else
            *entry = s->verb == SET ? value : ad_add(*entry, value);
    } else if (s->verb == GET) {
        f->registers[s->target] = ad_table_get(t->handle, index);
    } else if (s->verb == SET) {
        ad_table_set(t->handle, index, value);
    } else {
        ad_table_add(t->handle, index, value);
    }
}

static ad_real run(frame *f, int begin, int end, bool is_outermost);

static void run_block(const frame *outer, bool is_second, const ad_real *turn, ad_real *state)
{
    frame inner = *outer;
    const statement *s = &outer->s->statements[outer->at];
    ad_real *carried = inner.registers + s->first_carried;
    memcpy(carried, state, (size_t)s->carried * sizeof *state);
    if (turn)
        inner.registers[s->target] = *turn;
    run(&inner, is_second ? s->middle : outer->at + 1, is_second ? s->end : s->middle, false);
    memcpy(state, carried, (size_t)s->carried * sizeof *state);
}

static void take_turn(ad_real turn, ad_real *state, void *user)
{
    run_block(user, false, &turn, state);
}

static void take_first_side(ad_real *state, void *user)
{
    run_block(user, false, NULL, state);
}

static void take_second_side(ad_real *state, void *user)
{
    run_block(user, true, NULL, state);
}

static ad_real goes_on(const ad_real *state, void *user)
{
    const frame *f = user;
    return ad_lt(state[0], f->s->statements[f->at].a.number);
}

/* The blocks see the registers as they were before the statement, but for those that it carries. */
static void run_control(frame *f, const statement *s, ad_real a, ad_real b)
{
    ad_real state[VARIABLES];
    const size_t count = (size_t)s->carried;
    memcpy(state, f->registers + s->first_carried, count * sizeof *state);
    if (f->how == WITH_CALLS && s->verb == FOR)
        ad_for(a, b, state, count, take_turn, f);
    else if (f->how == WITH_CALLS && s->verb == WHILE)
        ad_while(goes_on, state, count, take_turn, f);
    else if (f->how == WITH_CALLS)
        ad_if(a, state, count, take_first_side, s->end > s->middle ? take_second_side : NULL, f);
    else if (s->verb == FOR)
        for (int64_t turn = (int64_t)ad_value(a), end = (int64_t)ad_value(b); turn < end; turn++)
            take_turn(ad_const((double)turn), state, f);
    else if (s->verb == WHILE)
        for (int64_t turn = 0; ad_is_true(goes_on(state, f)); turn++)
            take_turn(ad_const((double)turn), state, f);
    else
        run_block(f, !ad_is_true(a), NULL, state);
    memcpy(f->registers + s->first_carried, state, count * sizeof *state);
}

static ad_real result_of(frame *f)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < VARIABLES + LOCAL_SIZE; k++) {
        if (k >= VARIABLES)
            access_table(f, &(statement){.verb = GET, .target = TEMPORARY, .table = OPEN_TABLE},
                         ad_const(k - VARIABLES), sum);
        sum = ad_add(sum, ad_mul(script_weight(k), f->registers[k < VARIABLES ? k : TEMPORARY]));
    }
    return sum;
}

/* Returns the script's result if the block is the outermost. */
static ad_real run(frame *f, int begin, int end, bool is_outermost)
{
    table made[TABLES] = {0};
    for (f->at = begin; f->at < end;) {
        const statement *s = &f->s->statements[f->at];
        const ad_real a = read_operand(f, s->a), b = read_operand(f, s->b);
        if (s->verb >= FOR) {
            run_control(f, s, a, b);
        } else if (s->verb == MAKE) {
            f->tables[s->table] = &made[s->table];
            make(f, &made[s->table], f->registers, LOCAL_SIZE);
        } else if (s->verb >= GET) {
            access_table(f, s, a, b);
        } else {
            f->registers[s->target] = computed(f, s, a, b);
        }
        f->at = s->verb >= FOR ? s->end : f->at + 1;
    }
    const ad_real result = is_outermost ? result_of(f) : ad_const(0);
    for (int t = FIXED_TABLE; t < TABLES; t++) {
        ad_table_free(made[t].handle);
        f->tables[t] = NULL;
    }
    return result;
}

ad_real script_record(const script *s, spelling how, const ad_real inputs[INPUTS])
{
    table shared = {0}, own = {0}, knots = {0};
    frame f = {.s = s,
               .how = how,
               .inputs = inputs,
               .tables = {[SHARED_TABLE] = &shared, [OWN_TABLE] = &own, [KNOT_TABLE] = &knots}};
    ad_real numbers[KNOTS];
    ad_consts(numbers, script_knots, KNOTS);
    make(&f, &shared, inputs, SHARED);
    make(&f, &own, inputs + SHARED, OWN);
    make(&f, &knots, numbers, KNOTS);
    for (int v = 0; v < VARIABLES; v++)
        f.registers[v] = inputs[script_first_input(v)];
    const ad_real result = run(&f, 0, s->count, true);
    ad_table_free(shared.handle);
    ad_table_free(own.handle);
    ad_table_free(knots.handle);
    return result;
}
