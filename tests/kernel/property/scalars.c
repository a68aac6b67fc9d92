/* The oracle: a script on the scalar tape, with a node for each element and item.
 *
 * A loop runs twice. The first run learns who writes each element. In the second,
 * a value is spoiled if it was out of range or another item's to write, and the
 * loop is illegal if a spoiled value reaches an element or a term. */
#include "script.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEVERAL = -2
};

typedef struct cell {
    ad_real value;
    int64_t writer; /* an item, NONE or SEVERAL */
} cell;

typedef struct value {
    ad_real x;
    bool spoiled;
} value;

typedef struct pending {
    cell *target;
    value stored;
    bool assigned; /* or else `stored` is still to be added */
} pending;

typedef struct machine {
    const script *s;
    cell *cells[MAX_ARRAYS];
    ad_real scalars[SCALARS];
    bool illegal;
} machine;

typedef struct item {
    machine *m;
    const step *p;
    int64_t number, index[MAX_RANK];
    value values[MAX_STATEMENTS];
    pending stores[MAX_STATEMENTS];
    int store_count;
} item;

static cell *cell_at(const machine *m, const window *w, const int64_t *index)
{
    const array *a = &m->s->arrays[w->array];
    int64_t offset = 0;
    for (int d = 0, k = 0; d < a->rank; d++)
        offset = offset * a->extents[d] + w->begin[d] + (w->step[d] ? w->step[d] * index[k++] : 0);
    return &m->cells[w->array][offset];
}

static cell *cell_number(const machine *m, const window *w, int64_t number)
{
    int64_t index[MAX_RANK] = {0};
    for (int d = w->rank; d-- > 0; number /= w->extents[d])
        index[d] = number % w->extents[d];
    return cell_at(m, w, index);
}

static int64_t index_of(const item *it, const index_rule *rule)
{
    if (rule->first == NONE)
        return rule->constant;
    const ad_range range = it->p->box[rule->first];
    int64_t i = it->index[rule->first];
    if (rule->kind != AFFINE)
        i = rule->kind == HALVED
                ? (i - (i < 0)) / 2
                : table_entry(rule->kind, i - range.begin, range.end - range.begin);
    return rule->constant + rule->slope * i +
           (rule->second == NONE ? 0 : rule->second_slope * it->index[rule->second]);
}

/* NULL if it is out of range. */
static cell *locate(const item *it, const element_rule *e)
{
    const window *w = &it->p->windows[e->window];
    int64_t index[MAX_RANK] = {0};
    for (int d = 0; d < w->rank; d++) {
        index[d] = index_of(it, &e->index[d]);
        if (index[d] < 0 || index[d] >= w->extents[d])
            return NULL;
    }
    return cell_at(it->m, w, index);
}

static pending *pending_for(item *it, const cell *target)
{
    for (pending *p = it->stores; p < it->stores + it->store_count; p++)
        if (p->target == target)
            return p;
    return NULL;
}

static ad_real through(const script *s, const window *w, ad_real x)
{
    return window_is_active(s, w) ? x : ad_const(ad_peek(x));
}

static value load(item *it, const element_rule *e)
{
    const cell *source = locate(it, e);
    if (!source)
        return (value){ad_const(0), !e->guarded};
    value got = {source->value, source->writer != NONE && source->writer != it->number};
    const pending *own = pending_for(it, source);
    if (own)
        got = (value){own->assigned ? own->stored.x : ad_add(got.x, own->stored.x),
                      got.spoiled || own->stored.spoiled};
    got.x = through(it->m->s, &it->p->windows[e->window], got.x);
    return got;
}

static bool is_true(value v)
{
    return ad_peek(v.x) != 0;
}

/* Whether the item stores the element's own value, as the unused side of a select does. */
static bool keeps(const item *it, const statement *store)
{
    const statement *all = it->p->statements, *s = &all[store->a];
    while (s->kind == SELECT && (s->a == s->b || !it->values[s->condition].spoiled))
        s = &all[is_true(it->values[s->condition]) ? s->a : s->b];
    const element_rule *e = &it->p->accesses[store->which];
    const window *w = &it->p->windows[e->window];
    if (s->kind != LOAD || store->kind != ASSIGN ||
        it->p->windows[it->p->accesses[s->which].window].passive != w->passive ||
        locate(it, &it->p->accesses[s->which]) != locate(it, e))
        return false;
    while (s < store &&
           (s->kind < ASSIGN || it->p->windows[it->p->accesses[s->which].window].array != w->array))
        s++;
    return !locate(it, e) || (s == store && !(w->passive && it->m->s->arrays[w->array].adjoint));
}

static void store(item *it, const statement *s)
{
    const element_rule *e = &it->p->accesses[s->which];
    const value condition =
        s->condition == NONE ? (value){ad_const(1), false} : it->values[s->condition];
    cell *target = locate(it, e);
    if ((!is_true(condition) && !condition.spoiled) || (!target && e->guarded) || keeps(it, s))
        return;
    if (!target) {
        it->m->illegal = true;
        return;
    }
    pending *own = pending_for(it, target);
    if (!own)
        *(own = &it->stores[it->store_count++]) = (pending){.target = target};
    const value *v = &it->values[s->a];
    const ad_real x = through(it->m->s, &it->p->windows[e->window], v->x);
    own->stored = s->kind == ASSIGN
                      ? (value){x, v->spoiled}
                      : (value){ad_add(own->stored.x, x), v->spoiled || own->stored.spoiled};
    own->stored.spoiled |= condition.spoiled;
    own->assigned |= s->kind == ASSIGN;
}

static value choose(value condition, value a, value b)
{
    value chosen = is_true(condition) ? a : b;
    const bool alike = !a.spoiled && !b.spoiled && ad_peek(a.x) == ad_peek(b.x);
    chosen.spoiled |= condition.spoiled && !alike;
    return chosen;
}

/* A sound side that decides the answer protects the other. */
static value logic(bool deciding, value a, value b)
{
    const bool by_a = is_true(a) == deciding, by_b = is_true(b) == deciding;
    return (value){ad_const((by_a || by_b) == deciding),
                   (a.spoiled || b.spoiled) && !(by_a && !a.spoiled) && !(by_b && !b.spoiled)};
}

static value evaluate(item *it, const statement *s)
{
    const value none = {0}, a = s->a == NONE ? none : it->values[s->a],
                b = s->b == NONE ? none : it->values[s->b];
    const double i = (double)it->index[s->which % MAX_RANK];
    switch (s->kind) {
    case LOAD:
        return load(it, &it->p->accesses[s->which]);
    case SCALAR:
        return (value){it->m->scalars[s->which], false};
    case NUMBER:
    case INDEX:
        return (value){ad_const(s->kind == INDEX ? i * s->number : s->number), false};
    case SELECT:
        return choose(it->values[s->condition], a, b);
    case INDEX_BELOW:
    case INDEX_IS:
        return (value){ad_const(s->kind == INDEX_IS ? i == s->number : i < s->number), false};
    case ABOVE_DIAGONAL:
        return (value){ad_const(i < (double)it->index[(s->which + 1) % it->p->rank]), false};
    case BOTH:
    case EITHER:
        return logic(s->kind == EITHER, a, b);
    case OPPOSITE:
        return (value){ad_const(!is_true(a)), a.spoiled};
    case ASSIGN:
    case ADD:
        store(it, s);
        return none;
    default:
        return (value){arithmetic(s, a.x, b.x),
                       a.spoiled || (b.spoiled && s->kind != ARCTANGENT && s->kind < SAFE_ROOT)};
    }
}

static void run_item(item *it, machine *m, const step *p, int64_t number)
{
    *it = (item){.m = m, .p = p, .number = number};
    for (int d = p->rank; d-- > 0; number /= p->box[d].end - p->box[d].begin)
        it->index[d] = p->box[d].begin + number % (p->box[d].end - p->box[d].begin);
    for (int k = 0; k < p->statement_count; k++)
        it->values[k] = evaluate(it, &p->statements[k]);
}

static void find_writers(machine *m, const step *p)
{
    item it;
    for (int a = 0; a < m->s->array_count; a++)
        for (int64_t i = 0; i < m->s->arrays[a].size; i++)
            m->cells[a][i].writer = NONE;
    for (int64_t number = 0; number < step_items(p); number++) {
        run_item(&it, m, p, number);
        for (const pending *own = it.stores; own < it.stores + it.store_count; own++)
            own->target->writer = own->target->writer == NONE ? number : SEVERAL;
    }
}

static ad_real reduce(ad_reduction reduction, const ad_real *terms, int64_t count)
{
    if (reduction == AD_SUM)
        return ad_div(ad_sum(terms, (size_t)count), count);
    double extreme = ad_peek(terms[0]), ties = 0;
    for (int64_t i = 0; i < count; i++)
        extreme = (reduction == AD_MINIMUM ? fmin : fmax)(extreme, ad_peek(terms[i]));
    ad_real moves = ad_const(0);
    for (int64_t i = 0; i < count; i++)
        if (ad_peek(terms[i]) == extreme) {
            moves = ad_add(moves, ad_sub(terms[i], extreme));
            ties++;
        }
    return ad_add(extreme, ad_div(moves, ties));
}

static void run_loop(machine *m, const step *p)
{
    const int64_t items = step_items(p);
    ad_real *terms = allocate(MAX_TERMS * items, sizeof *terms);
    item it;
    find_writers(m, p);
    for (int64_t number = 0; number < items; number++) {
        run_item(&it, m, p, number);
        for (const pending *own = it.stores; own < it.stores + it.store_count; own++) {
            cell *target = own->target;
            m->illegal |= own->stored.spoiled || (own->assigned && target->writer != number);
            target->value = own->assigned ? own->stored.x : ad_add(target->value, own->stored.x);
        }
        for (int t = 0; t < p->term_count; t++) {
            m->illegal |= it.values[p->terms[t].statement].spoiled;
            terms[t * items + number] = it.values[p->terms[t].statement].x;
        }
    }
    for (int t = 0; items && t < p->term_count; t++)
        m->scalars[p->terms[t].scalar] = reduce(p->terms[t].reduction, terms + t * items, items);
    free(terms);
}

static void run_copy(machine *m, const step *p)
{
    const window *to = &p->windows[0], *from = &p->windows[1];
    const int64_t size = window_size(to);
    ad_real *moved = allocate(size, sizeof *moved);
    for (int64_t i = 0; i < size; i++)
        moved[i] = p->kind == WRITE ? ad_const(script_number(m->s, STREAM_WRITTEN, i))
                                    : through(m->s, from, cell_number(m, from, i)->value);
    for (int64_t i = 0; i < size; i++)
        cell_number(m, to, i)->value = moved[i];
    free(moved);
}

static ad_real loss_of(const machine *m)
{
    ad_real loss = ad_const(0);
    for (int k = 0; k < SCALARS; k++)
        loss = ad_add(loss, ad_mul(k + 1, m->scalars[k]));
    for (int a = 0; a < m->s->array_count; a++)
        for (int64_t i = 0; m->s->arrays[a].in_loss && i < m->s->arrays[a].size; i++)
            loss = ad_add(loss, ad_mul(script_number(m->s, STREAM_WEIGHTS, i),
                                       ad_atan(m->cells[a][i].value)));
    return loss;
}

/* The inputs are the scalars, and then every array. */
static void finish(const machine *m, ad_tape *tape, const ad_real *inputs, int64_t count,
                   outcome *o)
{
    const script *s = m->s;
    const ad_real loss = loss_of(m);
    double *gradient = allocate(count, sizeof *gradient), *next = gradient + SCALARS;
    REQUIRE(s, ad_tape_end(tape));
    REQUIRE(s, ad_grad(tape, loss, inputs, (size_t)count, gradient));
    o->loss = ad_value(loss);
    memcpy(o->slopes, gradient, sizeof o->slopes);
    for (int a = 0; a < s->array_count; a++) {
        o->values[a] = allocate(s->arrays[a].size, sizeof(double));
        o->adjoints[a] = allocate(s->arrays[a].size, sizeof(double));
        for (int64_t i = 0; i < s->arrays[a].size; i++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the script does not change */
            o->values[a][i] = ad_value(m->cells[a][i].value);
            o->adjoints[a][i] = *next++;
        }
    }
    free(gradient);
}

int run_on_scalars(const script *s, outcome *o)
{
    machine m = {.s = s};
    int64_t count = SCALARS;
    for (int a = 0; a < s->array_count; a++)
        count += s->arrays[a].size;
    ad_real *inputs = allocate(count, sizeof *inputs), *next = inputs;
    ad_tape *tape = ad_tape_new();
    REQUIRE(s, ad_tape_begin(tape));
    for (int k = 0; k < SCALARS; k++)
        m.scalars[k] = *next++ = ad_input(script_number(s, STREAM_SCALARS, k));
    for (int a = 0; a < s->array_count; a++) {
        m.cells[a] = allocate(s->arrays[a].size, sizeof(cell));
        for (int64_t i = 0; i < s->arrays[a].size; i++) {
            *next = ad_input(script_number(s, a, i));
            m.cells[a][i].value = s->arrays[a].adjoint ? *next : ad_const(ad_peek(*next));
            next++;
        }
    }
    int done = 0;
    for (; done < s->step_count; done++) {
        const step *p = &s->steps[done];
        if (!p->dropped && p->kind <= WRITE)
            (p->kind <= SINGLE ? run_loop : run_copy)(&m, p);
        if (m.illegal)
            break;
    }
    if (!m.illegal)
        finish(&m, tape, inputs, count, o);
    for (int a = 0; a < s->array_count; a++)
        free(m.cells[a]);
    ad_tape_free(tape);
    free(inputs);
    return done;
}
