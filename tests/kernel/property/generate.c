/* Most of the loops made here are legal; the rest race, or go out of range. */
#include "script.h"

#include "workloads/random.h"

#include <string.h>

typedef struct generator {
    script *s;
    step *p;
    uint64_t draws;
    int written; /* the array that the loop mostly writes, or NONE */
    bool roomy;  /* the box is so small that sums of indices stay in range */
} generator;

static int below(generator *g, int64_t limit)
{
    return (int)(random_uniform(~g->s->seed, g->draws++) * (double)limit);
}

static bool chance(generator *g, int percent)
{
    return below(g, 100) < percent;
}

static int pick_array(generator *g, bool to_write, int avoided)
{
    for (;;) {
        const int a = below(g, g->s->array_count);
        if (!(to_write && g->s->arrays[a].float32) && a != avoided)
            return a;
    }
}

static window make_window(generator *g, int which)
{
    const array *a = &g->s->arrays[which];
    const bool whole = chance(g, 55);
    window w = {.array = which, .passive = chance(g, 6)};
    for (int d = 0; d < a->rank; d++) {
        int64_t end = a->extents[d];
        w.step[d] = 1;
        if (!whole && chance(g, 12)) {
            w.begin[d] = below(g, end);
            w.step[d] = 0;
            continue;
        }
        if (!whole) {
            w.begin[d] = below(g, end < 3 ? end : 3);
            end -= end > w.begin[d] + 1 && chance(g, 40);
            w.step[d] += chance(g, 20);
        }
        w.along[w.rank] = d;
        w.extents[w.rank++] = (end - w.begin[d] + w.step[d] - 1) / w.step[d];
    }
    return w;
}

static index_rule make_index(generator *g, int d, int64_t extent, bool exclusive)
{
    const step *p = g->p;
    index_rule rule = {AFFINE, d, NONE, 0, 1, 0};
    if (d >= p->rank || (!exclusive && chance(g, 6)))
        return (index_rule){AFFINE, NONE, NONE, below(g, extent), 0, 0};
    const int shape = g->roomy && chance(g, exclusive ? 80 : 40) ? 30 : below(g, 100);
    if (shape < 8) {
        rule.slope = -1;
        rule.constant = extent - 1;
    } else if (shape < 13) {
        rule.slope = 2;
    } else if (shape < 19) {
        rule.kind = SHUFFLED;
    } else if (shape < 28 && !exclusive) {
        rule.kind = chance(g, 40) ? HALVED : REPEATED;
    } else if (shape < 33 && p->rank > 1) {
        rule.second = (d + 1) % p->rank;
        rule.second_slope = chance(g, 70) ? 1 : -1;
        rule.slope =
            exclusive || chance(g, 50) ? p->box[rule.second].end - p->box[rule.second].begin : 1;
        rule.constant = rule.second_slope < 0 ? p->box[rule.second].end - 1 : 0;
    }
    rule.constant += chance(g, 35) ? below(g, 5) - 2 : 0;
    return rule;
}

static int push_access(generator *g, element_rule e)
{
    if (g->p->access_count == MAX_ACCESSES)
        return below(g, MAX_ACCESSES);
    e.guarded = chance(g, 95);
    g->p->accesses[g->p->access_count] = e;
    return g->p->access_count++;
}

static int make_access(generator *g, int which, bool exclusive)
{
    const window *w = &g->p->windows[which];
    element_rule e = {.window = which};
    const int rank = g->p->rank > w->rank ? g->p->rank : w->rank;
    const int turn = !exclusive && chance(g, 15) ? below(g, rank) : 0;
    for (int d = 0; d < w->rank; d++)
        e.index[d] =
            make_index(g, d + turn < rank ? d + turn : d + turn - rank, w->extents[d], exclusive);
    return push_access(g, e);
}

/* The next point of a stencil. */
static int make_neighbour(generator *g, int access)
{
    element_rule e = g->p->accesses[access];
    e.index[below(g, g->p->windows[e.window].rank)].constant += chance(g, 50) ? 1 : -1;
    return push_access(g, e);
}

static int add_window(generator *g, int which)
{
    if (g->p->window_count == MAX_WINDOWS)
        return MAX_WINDOWS - 1;
    g->p->windows[g->p->window_count] = make_window(g, which);
    return g->p->window_count++;
}

static int push(generator *g, statement made)
{
    g->p->statements[g->p->statement_count] = made;
    return g->p->statement_count++;
}

/* One of the latest statements of the kinds from `first` to `last`, or NONE. */
static int earlier(generator *g, statement_kind first, statement_kind last)
{
    int found = NONE;
    for (int k = g->p->statement_count; k-- > 0 && (found == NONE || chance(g, 55));) {
        const statement_kind kind = g->p->statements[k].kind;
        found = kind >= first && kind <= last ? k : found;
    }
    return found;
}

static int a_number(generator *g)
{
    return earlier(g, LOAD, SAFE_ROOT);
}

static int make_condition(generator *g)
{
    const step *p = g->p;
    statement made = {.kind = INDEX_BELOW + below(g, OPPOSITE - INDEX_BELOW + 1)};
    made.a = earlier(g, INDEX_BELOW, OPPOSITE);
    made.b = earlier(g, INDEX_BELOW, OPPOSITE);
    if (made.kind >= BOTH && made.a == NONE)
        made.kind = INDEX_BELOW;
    if (made.kind == EXCEEDS || (made.kind < EXCEEDS && !p->rank))
        return push(g, (statement){EXCEEDS, .a = a_number(g), .number = 0.137});
    if (made.kind < EXCEEDS) {
        const ad_range range = p->box[made.which = below(g, p->rank)];
        const int inset = below(g, chance(g, 70) ? 3 : range.end - range.begin + 1);
        made.number = (double)(chance(g, 50) ? range.begin + inset : range.end - inset);
    }
    return push(g, made);
}

static int make_load(generator *g)
{
    const step *p = g->p;
    const int last = earlier(g, LOAD, LOAD), access = last == NONE ? 0 : p->statements[last].which;
    int which;
    if (g->written != NONE && chance(g, 12))
        which = 0;
    else if (last != NONE && (access || g->written == NONE) && chance(g, 50))
        which = make_neighbour(g, access);
    else
        which = make_access(
            g, add_window(g, pick_array(g, false, chance(g, 95) ? g->written : NONE)), false);
    return push(g, (statement){LOAD, .which = which});
}

static void make_number(generator *g)
{
    statement made = {.kind = below(g, SAFE_ROOT + 1)};
    made.a = a_number(g);
    made.b = a_number(g);
    made.number = script_number(g->s, STREAM_WRITTEN, (int64_t)g->draws);
    if (made.kind == INDEX && !g->p->rank)
        made.kind = PRODUCT;
    if (made.kind == INDEX) {
        made.which = below(g, g->p->rank);
        made.number /= (double)(g->p->box[made.which].end + 3);
    } else if (made.kind == SCALAR) {
        made.which = below(g, SCALARS);
    } else if (made.kind == SELECT) {
        made.condition = make_condition(g);
    }
    if (made.kind == LOAD)
        make_load(g);
    else
        push(g, made);
}

static void make_store(generator *g, int access, statement_kind kind)
{
    /* A step with no room for the access that was wanted gives any other. */
    if (g->s->arrays[g->p->windows[g->p->accesses[access].window].array].float32)
        return;
    statement made = {kind, access, a_number(g), .condition = NONE};
    if (chance(g, 30))
        made.condition = make_condition(g);
    if (kind == ASSIGN && made.condition != NONE && chance(g, 30)) {
        const int old = push(g, (statement){LOAD, .which = access});
        const bool swap = chance(g, 50);
        made.a = push(g, (statement){SELECT, 0, swap ? old : made.a, swap ? made.a : old,
                                     .condition = made.condition});
        made.condition = NONE;
    }
    push(g, made);
}

static void make_another_store(generator *g, statement_kind kind)
{
    if (chance(g, 30)) {
        make_store(g, 0, chance(g, 50) ? ADD : ASSIGN);
    } else if (kind == ADD && chance(g, 75)) {
        make_store(g, chance(g, 70) ? make_neighbour(g, 0) : make_access(g, 0, false), ADD);
    } else {
        const int w = add_window(g, pick_array(g, true, chance(g, 85) ? g->written : NONE));
        const bool assigns = g->p->windows[w].rank >= g->p->rank && chance(g, 60);
        make_store(g, make_access(g, w, assigns), assigns ? ASSIGN : ADD);
    }
}

/* Window 0 gives the box, and access 0 is the first store's. */
static void make_loop(generator *g)
{
    step *p = g->p;
    const bool stores = chance(g, 75);
    const statement_kind kind = chance(g, 65) ? ASSIGN : ADD;
    const window *lead = &p->windows[add_window(g, pick_array(g, stores, NONE))];
    p->rank = p->kind == SINGLE ? 0 : lead->rank;
    p->threads = below(g, 3);
    g->roomy = chance(g, 15);
    for (int d = 0; d < p->rank; d++) {
        p->box[d] = (ad_range){0, g->roomy ? (lead->extents[d] + 2) / 3 : lead->extents[d]};
        p->box[d].begin += chance(g, 12) ? below(g, 3) - 1 : 0;
        p->box[d].end += chance(g, 12) ? below(g, 3) - 1 : 0;
    }
    if (p->kind == LOOP && p->rank < MAX_RANK &&
        (g->roomy || ((kind == ADD || !stores) && chance(g, 20))))
        p->box[p->rank++] =
            (ad_range){0, window_size(lead) < 50 && !g->roomy ? 1 + below(g, 40) : 2};
    g->written = stores ? lead->array : NONE;
    if (stores)
        make_access(g, 0, kind == ASSIGN && chance(g, 95));
    make_load(g);
    for (int rounds = 1 + below(g, 3), round = 0; round < rounds; round++) {
        for (int k = below(g, 6); k-- > 0;)
            chance(g, 30) ? (void)make_load(g) : make_number(g);
        if (stores && round)
            make_another_store(g, kind);
        else if (stores)
            make_store(g, 0, kind);
    }
    p->term_count = stores ? chance(g, 20) : 1 + chance(g, 30);
    for (term *t = p->terms; t < p->terms + p->term_count; t++) {
        t->statement = a_number(g);
        t->scalar = below(g, SCALARS);
        t->reduction = chance(g, 70) ? AD_SUM : chance(g, 50) ? AD_MINIMUM : AD_MAXIMUM;
    }
}

static void make_copy(generator *g)
{
    window *to = &g->p->windows[0], *from = &g->p->windows[1];
    g->p->window_count = 2;
    do {
        *to = make_window(g, pick_array(g, true, NONE));
        *from = make_window(g, pick_array(g, false, NONE));
    } while (to->rank != from->rank);
    for (int d = 0; d < to->rank; d++)
        to->extents[d] = from->extents[d] =
            to->extents[d] < from->extents[d] ? to->extents[d] : from->extents[d];
    from->passive |= !window_is_active(g->s, to);
}

/* The large ones have more items than the CPU runs without splitting off the border. */
static void make_arrays(generator *g)
{
    static const int64_t large[] = {2100, 48, 14};
    const int rank = 1 + below(g, MAX_RANK);
    const int64_t side = chance(g, 12) ? large[rank - 1] : 1 + below(g, rank == 1 ? 40 : 7);
    const int spread = chance(g, 50) ? 1 : 3;
    for (int k = 0; k < g->s->array_count; k++) {
        array *a = &g->s->arrays[k];
        a->rank = chance(g, 85) ? rank : below(g, rank + 1);
        a->size = 1;
        for (int d = 0; d < a->rank; d++)
            a->size *= a->extents[d] = side + below(g, spread);
        a->layout = chance(g, 50) ? AD_LAYOUT_RIGHT : (ad_layout)below(g, 3);
        a->memory = chance(g, 40) ? OWNED : (memory_kind)below(g, MEMORY_KINDS);
        a->adjoint = chance(g, 88);
        a->float32 = k > 1 && chance(g, 12);
        a->in_loss = chance(g, 65);
        a->freed = chance(g, 12);
    }
}

/* The item's own element, or that counted from the end, shifted along one dimension. */
static int make_link_access(generator *g, int window_number, int shift, bool backwards)
{
    const window *w = &g->p->windows[window_number];
    element_rule e = {.window = window_number};
    const int shifted = below(g, w->rank);
    for (int d = 0; d < w->rank; d++)
        e.index[d] = (index_rule){AFFINE,
                                  d,
                                  NONE,
                                  backwards * (w->extents[d] - 1) + (d == shifted ? shift : 0),
                                  backwards ? -1 : 1,
                                  0};
    const int access = push_access(g, e);
    /* Only a store without a guard is known to replace an array. */
    g->p->accesses[access].guarded = shift || window_size(w) < g->s->arrays[w->array].size;
    return access;
}

static int add_link_window(generator *g, int which)
{
    const array *a = &g->s->arrays[which];
    window *w = &g->p->windows[g->p->window_count];
    *w = (window){.array = which, .rank = a->rank};
    for (int d = 0; d < a->rank; d++) {
        w->along[d] = d;
        w->extents[d] = a->extents[d];
        w->step[d] = 1;
    }
    if (w->extents[0] > 1 && chance(g, 4)) {
        w->begin[0] = below(g, 2);
        w->extents[0]--;
    }
    return g->p->window_count++;
}

/* A short stencil on the array that the link before wrote. The last link may be a sum. */
static void make_link(generator *g, int from, int to)
{
    step *p = g->p;
    const array *shape = &g->s->arrays[from];
    const bool backwards = chance(g, 10), has_stencil = chance(g, 60);
    p->rank = shape->rank;
    for (int d = 0; d < p->rank; d++)
        p->box[d] = (ad_range){0, shape->extents[d]};
    g->written = to;
    if (to != NONE)
        make_link_access(g, add_link_window(g, to), 0, backwards);
    const int source = add_link_window(g, from);
    int value = NONE;
    for (int k = below(g, 3); k >= 0; k--) {
        const int w = k && chance(g, 25) ? add_link_window(g, pick_array(g, false, to)) : source;
        const int shift = has_stencil && k && w == source && from != to ? below(g, 5) - 2 : 0;
        const int load =
            push(g, (statement){LOAD, .which = make_link_access(g, w, shift, backwards)});
        value =
            value == NONE ? load : push(g, (statement){SUM + below(g, 3), .a = value, .b = load});
        if (chance(g, 50)) {
            const statement factor = {chance(g, 10)   ? SCALAR
                                      : chance(g, 30) ? INDEX
                                                      : NUMBER,
                                      .number = 0.7 / (1 + below(g, 9))};
            const int by = push(g, factor);
            value = push(g, (statement){PRODUCT, .a = value, .b = by});
        }
    }
    if (chance(g, 15))
        push(g, (statement){RATIO + below(g, SAFE_ROOT - RATIO + 1), .a = value, .b = a_number(g)});
    if (to == NONE)
        p->terms[p->term_count++] = (term){a_number(g), 0, AD_SUM};
    else if (chance(g, 15))
        make_store(g, 0, chance(g, 50) ? ASSIGN : ADD);
    else
        push(g, (statement){ASSIGN, 0, a_number(g), .condition = NONE});
}

/* Other scripts seldom have loops whose reverses can be fused. */
static void make_chain(generator *g)
{
    script *s = g->s;
    const int rank = chance(g, 60) ? 1 : 2 + below(g, 2);
    const int64_t side = 1 + below(g, rank > 1 ? 7 : chance(g, 20) ? 2500 : 40);
    const ad_layout layout = (ad_layout)below(g, 3);
    for (array *a = s->arrays; a < s->arrays + s->array_count; a++) {
        a->rank = rank;
        a->size = 1;
        for (int d = 0; d < rank; d++)
            a->size *= a->extents[d] = side + d;
        a->layout = chance(g, 90) ? layout : a->layout;
        a->in_loss = chance(g, 15);
    }
    int from = pick_array(g, false, NONE);
    for (g->p = s->steps; g->p < s->steps + s->step_count; g->p++) {
        const bool sums = g->p == s->steps + s->step_count - 1 && chance(g, 70);
        const int to = sums ? NONE : pick_array(g, true, chance(g, 92) ? from : NONE);
        make_link(g, from, to);
        from = to;
    }
    if (from != NONE)
        s->arrays[from].in_loss = true;
}

void script_generate(script *s, uint64_t seed)
{
    static const step_kind others[] = {SINGLE, SINGLE, SINGLE,      COPY,  COPY,  COPY,
                                       COPY,   WRITE,  COPY_ABROAD, SWEEP, EXPOSE};
    generator g = {.s = memset(s, 0, sizeof *s)};
    s->seed = seed;
    s->array_count = 2 + below(&g, MAX_ARRAYS - 1);
    s->step_count = 1 + below(&g, MAX_STEPS);
    make_arrays(&g);
    if ((s->is_chain = seed % 4 == 3)) {
        make_chain(&g);
        return;
    }
    for (g.p = s->steps; g.p < s->steps + s->step_count; g.p++) {
        g.p->kind = chance(&g, 68) ? LOOP : others[below(&g, sizeof others / sizeof *others)];
        if (g.p->kind <= SINGLE)
            make_loop(&g);
        else
            make_copy(&g);
    }
}
