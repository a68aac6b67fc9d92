/* The parts of running a script that the views and the scalar oracle have in common. */
#include "script.h"

#include "workloads/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void *allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        abort();
    return memory;
}

void require(const script *s, ad_status status, const char *call)
{
    if (status == AD_OK)
        return;
    printf("seed %" PRIu64 ": %s gave status %d: %s\n", s->seed, call, status, ad_last_error());
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

void outcome_free(outcome *o)
{
    for (int a = 0; a < MAX_ARRAYS; a++) {
        free(o->values[a]);
        free(o->adjoints[a]);
    }
    *o = (outcome){0};
}

/* Exact in float32. */
double script_number(const script *s, int stream, int64_t i)
{
    return (float)(2 * random_uniform(s->seed * 16 + (uint64_t)stream, (uint64_t)i) - 1);
}

int64_t step_items(const step *loop)
{
    int64_t items = 1;
    for (int d = 0; d < loop->rank; d++)
        items *= loop->box[d].end > loop->box[d].begin ? loop->box[d].end - loop->box[d].begin : 0;
    return items;
}

int64_t window_size(const window *w)
{
    int64_t size = 1;
    for (int d = 0; d < w->rank; d++)
        size *= w->extents[d];
    return size;
}

bool window_is_active(const script *s, const window *w)
{
    return s->arrays[w->array].adjoint && !w->passive;
}

int64_t table_entry(index_kind kind, int64_t i, int64_t length)
{
    const uint64_t prime = 1000003;
    return (int64_t)((kind == SHUFFLED ? (uint64_t)i * prime + 1 : random_mix((uint64_t)i + 1)) %
                     (uint64_t)length);
}

/* None of these magnifies rounding errors much. */
ad_real arithmetic(const statement *s, ad_real a, ad_real b)
{
    switch (s->kind) {
    case SUM:
        return ad_add(a, b);
    case DIFFERENCE:
        return ad_sub(a, ad_mul(0.75, b));
    case PRODUCT:
        return ad_mul(a, b);
    case RATIO:
        return ad_div(a, ad_fma(b, b, 1));
    case ARCTANGENT:
        return ad_atan(a);
    case GREATER_ONE:
        return ad_fmax(a, ad_add(b, 0.0123));
    case SAFE_ROOT:
        return ad_select(ad_gt(a, 0.123), ad_sqrt(a), a);
    default:
        return ad_gt(a, s->number);
    }
}

static void print_step(const step *p)
{
    for (int d = 0; d < p->rank; d++)
        printf("  range %" PRId64 " to %" PRId64 "\n", p->box[d].begin, p->box[d].end);
    for (const window *w = p->windows; w < p->windows + p->window_count; w++) {
        printf("  window of array %d%s:", w->array, w->passive ? ", passive" : "");
        for (int d = 0; d < w->rank; d++)
            printf(" %" PRId64 " from %" PRId64 " by %" PRId64 " along %d;", w->extents[d],
                   w->begin[w->along[d]], w->step[w->along[d]], w->along[d]);
        puts("");
    }
    for (const element_rule *e = p->accesses; e < p->accesses + p->access_count; e++) {
        printf("  access to window %d%s:", e->window, e->guarded ? ", guarded" : "");
        for (const index_rule *i = e->index; i < e->index + p->windows[e->window].rank; i++)
            printf(" %" PRId64 " + %" PRId64 " f%d(i%d) + %" PRId64 " i%d;", i->constant, i->slope,
                   i->kind, i->first, i->second_slope, i->second);
        puts("");
    }
    for (int k = 0; k < p->statement_count; k++) {
        const statement *t = &p->statements[k];
        printf("  %d: kind %d of %d, from %d and %d if %d, number %g\n", k, t->kind, t->which, t->a,
               t->b, t->condition, t->number);
    }
    for (const term *t = p->terms; t < p->terms + p->term_count; t++)
        printf("  scalar %d is reduction %d of %d\n", t->scalar, t->reduction, t->statement);
}

void script_print(const script *s)
{
    for (const array *a = s->arrays; a < s->arrays + s->array_count; a++)
        printf("array (%" PRId64 ", %" PRId64 ", %" PRId64 "): layout %d, memory %d, adjoint %d, "
               "float32 %d, in the loss %d, freed %d\n",
               a->extents[0], a->extents[1], a->extents[2], a->layout, a->memory, a->adjoint,
               a->float32, a->in_loss, a->freed);
    for (int k = 0; k < s->step_count; k++) {
        printf("step %d, of kind %d%s\n", k, s->steps[k].kind,
               s->steps[k].dropped ? ", dropped" : "");
        if (!s->steps[k].dropped)
            print_step(&s->steps[k]);
    }
}
