/* A script on views. Between the recording and its sweeps, every array is overwritten or freed. */
#include "script.h"
#include "support/transfer.h"

#include <stdlib.h>
#include <string.h>

typedef struct machine {
    const script *s;
    ad_space space;
    ad_tape *tape;
    ad_view *arrays[MAX_ARRAYS];
    ad_view *owners[MAX_ARRAYS]; /* of wrapped memory, which the library sees as the user's */
    ad_real inputs[SCALARS], scalars[SCALARS];
} machine;

typedef struct loop {
    const machine *m;
    const step *p;
    ad_view *windows[MAX_WINDOWS], *tables[2][MAX_RANK];
} loop;

typedef struct place {
    ad_real index[MAX_RANK], inside;
} place;

static void fill(const script *s, ad_view *view, int stream, int64_t size)
{
    void *values = allocate(size, sizeof(double));
    for (int64_t i = 0; i < size; i++)
        if (ad_view_describe(view)->type == AD_FLOAT32)
            ((float *)values)[i] = (float)script_number(s, stream, i);
        else
            ((double *)values)[i] = script_number(s, stream, i);
    REQUIRE(s, write_view(view, values));
    free(values);
}

static double *fetch(const machine *m, int a, ad_status (*read)(ad_view *, void *))
{
    const array *shape = &m->s->arrays[a];
    void *raw = allocate(shape->size, sizeof(double));
    double *values = allocate(shape->size, sizeof *values);
    REQUIRE(m->s, read(m->arrays[a], raw));
    for (int64_t i = 0; i < shape->size; i++)
        values[i] = shape->float32 ? ((float *)raw)[i] : ((double *)raw)[i];
    free(raw);
    return values;
}

static void make_array(machine *m, int which)
{
    const array *a = &m->s->arrays[which];
    ad_view_spec spec = {.rank = a->rank,
                         .layout = a->layout,
                         .space = m->space,
                         .type = a->float32 ? AD_FLOAT32 : AD_FLOAT64,
                         .adjoint = a->adjoint && a->memory == OWNED};
    for (int64_t d = a->rank, stride = 2; d-- > 0; stride = stride * a->extents[d] + 1) {
        spec.extents[d] = a->extents[d];
        spec.strides[d] = a->layout == AD_LAYOUT_STRIDED ? stride : 0;
    }
    ad_view **view = &m->arrays[which], **owner = &m->owners[which];
    REQUIRE(m->s, ad_view_new(&spec, a->memory == OWNED ? view : owner));
    spec.adjoint = a->adjoint;
    spec.stable = a->memory == WRAPPED_STABLE;
    if (a->memory != OWNED)
        REQUIRE(m->s, ad_view_wrap(&spec, ad_view_data(*owner), NULL, view));
    fill(m->s, *view, which, a->size);
}

static ad_view *open_window(const machine *m, const window *w)
{
    const int rank = m->s->arrays[w->array].rank;
    ad_slice slices[MAX_RANK];
    for (int d = 0, k = 0; d < rank; d++) {
        const int64_t begin = w->begin[d], stride = w->step[d];
        slices[d] = stride ? (ad_slice)AD_SLICE_EVERY(
                                 begin, begin + (w->extents[k++] - 1) * stride + 1, stride)
                           : (ad_slice)AD_AT(begin);
    }
    ad_view *part = NULL, *passive = NULL;
    REQUIRE(m->s, ad_subview(m->arrays[w->array], slices, (size_t)rank, &part));
    if (!w->passive)
        return part;
    REQUIRE(m->s, ad_view_passive(part, &passive));
    ad_view_free(part);
    return passive;
}

static ad_view *make_table(const machine *m, index_kind kind, ad_range range)
{
    const int64_t length = range.end > range.begin ? range.end - range.begin : 0;
    int32_t *entries = allocate(length, sizeof *entries);
    for (int64_t i = 0; i < length; i++)
        entries[i] = (int32_t)table_entry(kind, i, length);
    ad_view *table = NULL;
    const ad_view_spec spec = {AD_SHAPE(length), .space = m->space, .type = AD_INT32};
    REQUIRE(m->s, ad_view_new(&spec, &table));
    REQUIRE(m->s, write_view(table, entries));
    free(entries);
    return table;
}

static ad_real index_of(const loop *l, const index_rule *rule, const ad_real *index)
{
    if (rule->first == NONE)
        return ad_const(rule->constant);
    ad_real i = index[rule->first];
    if (rule->kind == HALVED)
        i = ad_floor(ad_div(i, 2));
    else if (rule->kind != AFFINE)
        i = ad_load(l->tables[rule->kind - SHUFFLED][rule->first],
                    ad_sub(i, l->p->box[rule->first].begin));
    i = ad_add(ad_mul(rule->slope, i), rule->constant);
    return rule->second == NONE ? i : ad_fma(index[rule->second], rule->second_slope, i);
}

static place place_of(const loop *l, const element_rule *e, const ad_real *index)
{
    const window *w = &l->p->windows[e->window];
    place at = {.inside = ad_const(1)};
    for (int d = 0; d < w->rank; d++) {
        const ad_real i = at.index[d] = index_of(l, &e->index[d], index);
        if (e->guarded)
            at.inside = ad_and(at.inside, ad_and(ad_ge(i, 0), ad_lt(i, w->extents[d])));
    }
    return at;
}

static ad_real load(const loop *l, const element_rule *e, const place *at)
{
    if (l->p->kind == SINGLE && !ad_is_true(at->inside))
        return ad_const(0);
    const size_t rank = (size_t)l->p->windows[e->window].rank;
    return ad_select(at->inside, ad_load_at(l->windows[e->window], at->index, rank), 0);
}

static void store(const loop *l, const statement *s, const place *at, const ad_real *values)
{
    const int which = l->p->accesses[s->which].window;
    const window *w = &l->p->windows[which];
    const ad_real condition = s->condition == NONE ? ad_const(1) : values[s->condition];
    const ad_real x = window_is_active(l->m->s, w) ? values[s->a] : ad_stop_gradient(values[s->a]);
    const bool in_loop = l->p->kind == LOOP;
    if (in_loop) {
        ad_where_begin(at->inside);
        ad_where_begin(condition);
    }
    if (in_loop || ad_is_true(ad_and(at->inside, condition)))
        (s->kind == ADD ? ad_store_add_at : ad_store_at)(l->windows[which], at->index,
                                                         (size_t)w->rank, x);
    for (int k = 0; in_loop && k < 2; k++)
        ad_where_end();
}

static ad_real evaluate(const loop *l, const statement *s, const ad_real *index,
                        const place *places, const ad_real *values)
{
    const ad_real a = s->a == NONE ? ad_const(0) : values[s->a];
    const ad_real b = s->b == NONE ? ad_const(0) : values[s->b];
    switch (s->kind) {
    case LOAD:
        return load(l, &l->p->accesses[s->which], &places[s->which]);
    case SCALAR:
        return l->m->scalars[s->which];
    case NUMBER:
        return ad_const(s->number);
    case INDEX:
        return ad_mul(index[s->which], s->number);
    case SELECT:
        return ad_select(values[s->condition], a, b);
    case INDEX_BELOW:
        return s->which % 2 ? ad_gt(s->number, index[s->which])
                            : ad_le(index[s->which], s->number - 1);
    case INDEX_IS:
        return ad_eq(index[s->which], s->number);
    case ABOVE_DIAGONAL:
        return ad_lt(index[s->which], index[(s->which + 1) % l->p->rank]);
    case BOTH:
        return ad_and(a, b);
    case EITHER:
        return ad_or(a, b);
    case OPPOSITE:
        return ad_not(a);
    case ASSIGN:
    case ADD:
        store(l, s, &places[s->which], values);
        return a;
    default:
        return arithmetic(s, a, b);
    }
}

static void body(const ad_real *index, ad_real *terms, void *user)
{
    const loop *l = user;
    place places[MAX_ACCESSES];
    ad_real values[MAX_STATEMENTS] = {0};
    for (int e = 0; e < l->p->access_count; e++)
        places[e] = place_of(l, &l->p->accesses[e], index);
    for (int k = 0; k < l->p->statement_count; k++)
        values[k] = evaluate(l, &l->p->statements[k], index, places, values);
    for (int t = 0; t < l->p->term_count; t++)
        terms[t] = values[l->p->terms[t].statement];
}

static void run_loop(machine *m, loop *l)
{
    const step *p = l->p;
    ad_reduction reductions[MAX_TERMS] = {p->terms[0].reduction, p->terms[1].reduction};
    ad_real results[MAX_TERMS];
    for (int k = 0; k < 2 * p->rank; k++)
        l->tables[k % 2][k / 2] = make_table(m, SHUFFLED + k % 2, p->box[k / 2]);
    if (p->kind == SINGLE)
        body(results, results, l);
    else
        ad_parallel_reduce(p->box, (size_t)p->rank, body, l, reductions, (size_t)p->term_count,
                           &(ad_loop_options){.threads = p->threads}, results);
    for (int t = 0; step_items(p) && t < p->term_count; t++)
        m->scalars[p->terms[t].scalar] =
            ad_div(results[t], reductions[t] == AD_SUM ? step_items(p) : 1);
    for (int k = 0; k < 2 * p->rank; k++)
        ad_view_free(l->tables[k % 2][k / 2]);
}

static ad_status run_step(machine *m, const step *p)
{
    loop l = {.m = m, .p = p};
    ad_view *mirror = NULL;
    for (int w = 0; w < p->window_count; w++)
        l.windows[w] = open_window(m, &p->windows[w]);
    if (p->kind <= SINGLE) {
        run_loop(m, &l);
    } else if (p->kind == COPY) {
        REQUIRE(m->s, ad_deep_copy(l.windows[0], l.windows[1]));
    } else if (p->kind == COPY_ABROAD) {
        REQUIRE(m->s, ad_view_mirror(l.windows[1], AD_HOST, &mirror));
        REQUIRE(m->s, ad_deep_copy(mirror, l.windows[1]));
        REQUIRE(m->s, ad_deep_copy(l.windows[0], mirror));
    } else if (p->kind == WRITE) {
        /* As the recording's first use of the view, the write would give inputs. */
        if (ad_view_describe(l.windows[0])->adjoint)
            REQUIRE(m->s, ad_input_view(l.windows[0]));
        fill(m->s, l.windows[0], STREAM_WRITTEN, window_size(&p->windows[0]));
    } else if (p->kind == EXPOSE) {
        ad_view_data(l.windows[0]);
    } else {
        REQUIRE(m->s,
                ad_vjp(m->tape, m->scalars, (double[SCALARS]){1, 1, 1}, SCALARS, NULL, 0, 1, NULL));
    }
    ad_view_free(mirror);
    for (int w = 0; w < p->window_count; w++)
        ad_view_free(l.windows[w]);
    /* This returns the recording's first error. */
    return ad_inputs(NULL, NULL, 0);
}

static void weigh(const ad_real *index, ad_real *terms, void *user)
{
    ad_view **views = user;
    const size_t rank = (size_t)ad_view_describe(views[0])->rank;
    terms[0] =
        ad_mul(ad_load_at(views[1], index, rank), ad_atan(ad_load_at(views[0], index, rank)));
}

static ad_real loss_of(const machine *m)
{
    ad_real loss = ad_const(0), part;
    for (int k = 0; k < SCALARS; k++)
        loss = ad_add(loss, ad_mul(k + 1, m->scalars[k]));
    for (int k = 0; k < m->s->array_count; k++) {
        const array *a = &m->s->arrays[k];
        if (!a->in_loss)
            continue;
        ad_view_spec spec = {.rank = a->rank, .space = m->space};
        ad_range box[MAX_RANK];
        for (int d = 0; d < a->rank; d++)
            box[d] = (ad_range){0, spec.extents[d] = a->extents[d]};
        ad_view *views[] = {m->arrays[k], NULL};
        REQUIRE(m->s, ad_view_new(&spec, &views[1]));
        fill(m->s, views[1], STREAM_WEIGHTS, a->size);
        REQUIRE(m->s, ad_parallel_reduce(box, (size_t)a->rank, weigh, views, AD_REDUCTIONS(AD_SUM),
                                         NULL, &part));
        loss = ad_add(loss, part);
        ad_view_free(views[1]);
    }
    return loss;
}

static void spoil(machine *m, int which)
{
    const array *a = &m->s->arrays[which];
    if (a->freed) {
        ad_view_free(m->arrays[which]);
        m->arrays[which] = NULL;
    }
    ad_view *target = m->owners[which] && (a->freed || a->memory == WRAPPED || m->s->seed % 2)
                          ? m->owners[which]
                          : m->arrays[which];
    if (target)
        fill(m->s, target, STREAM_WRITTEN, a->size);
}

static void finish(machine *m, outcome *o)
{
    const script *s = m->s;
    const ad_real loss = loss_of(m);
    REQUIRE(s, ad_tape_end(m->tape));
    o->loss = ad_value(loss);
    if (s->seed % 3 == 0)
        REQUIRE(s, ad_grad(m->tape, loss, m->inputs, SCALARS, o->slopes));
    for (int a = 0; a < s->array_count; a++) {
        o->values[a] = fetch(m, a, read_view);
        if (s->seed % 5)
            spoil(m, a);
    }
    REQUIRE(s, ad_grad(m->tape, loss, m->inputs, SCALARS, o->slopes));
    for (int a = 0; a < s->array_count; a++)
        if (m->arrays[a] && s->arrays[a].adjoint)
            o->adjoints[a] = fetch(m, a, read_view_adjoint);
}

int run_on_views(const script *s, ad_space space, outcome *o)
{
    machine m = {.s = s, .space = space, .tape = ad_tape_new()};
    for (int a = 0; a < s->array_count; a++)
        make_array(&m, a);
    REQUIRE(s, ad_tape_begin(m.tape));
    for (int k = 0; k < SCALARS; k++)
        m.scalars[k] = m.inputs[k] = ad_input(script_number(s, STREAM_SCALARS, k));
    int done = 0;
    for (; done < s->step_count; done++) {
        const ad_status status = s->steps[done].dropped ? AD_OK : run_step(&m, &s->steps[done]);
        if (status == AD_ERROR_ARGUMENT)
            break;
        require(s, status, "a step");
    }
    if (done == s->step_count)
        finish(&m, o);
    ad_tape_free(m.tape);
    for (int a = 0; a < s->array_count; a++) {
        ad_view_free(m.arrays[a]);
        ad_view_free(m.owners[a]);
    }
    return done;
}
