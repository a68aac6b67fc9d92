/* The local arrays of a loop, which hold the values that no carry can: those that wait for many
 * turns, as the cells of a grid do for the next time step; those from before the loop that differ
 * by the turn; and those of which later code uses many.
 *
 * Values that one source reads share an array. A turn writes its values last, and each takes the
 * element that was freed most recently, as in a register allocator. So an array that the user
 * updates in place comes back with its own size:
 *
 *     turn        0       1       2       3       4       5
 *     reads       a       b       c       v1      v2      v4
 *     writes      v0      v1      v2      v3      v4      v5
 *     element     0       1       2       1       2       2 */
#include "ir/reroll/planner.h"

#include <string.h>

/* The life of a value in an array. Lives are numbered from 1: first those of the loop's statements,
 * and then those of the plan's fills. */
typedef struct life {
    uint32_t end; /* 1 more than the last turn that reads it, or 0 if it is in no array */
    uint32_t array, element;
    uint32_t next; /* in the list of those that end in one turn, or of an array's free elements */
} life;

/* The state of the allocation. */
typedef struct allocator {
    ad_planner *p;
    ad_loop_plan *plan;
    /* A forest whose trees are the arrays. Its nodes are the slots, then one for the values from
     * before the loop that share an array with no slot, and then one for the program's results. */
    uint32_t *parent;
    uint32_t *array_of; /* for a root, its array plus 1 */
    life *lives;
    uint32_t statements;
} allocator;

static uint32_t root_of(allocator *a, uint32_t node)
{
    while (a->parent[node] != node)
        node = a->parent[node] = a->parent[a->parent[node]];
    return node;
}

static uint32_t slot_of(const allocator *a, ad_ref value)
{
    return ad_home_of(a->p->outline, a->plan, value).slot;
}

static uint32_t array_of(allocator *a, uint32_t node)
{
    uint32_t *number = &a->array_of[root_of(a, node)];
    if (!*number && ad_planner_has(a->p, ad_vector_push(&a->plan->arrays, (ad_local_array){0})))
        *number = (uint32_t)a->plan->arrays.count;
    return *number ? *number - 1 : 0;
}

static life *life_of_statement(const allocator *a, ad_ref value)
{
    return &a->lives[1 + a->p->outline->statement[value] - a->plan->alignment.first_statement];
}

/* Joins the slots that a source reads, and notes when it reads their values. Returns a node of its
 * array. */
static uint32_t note_reads(allocator *a, const ad_source *source)
{
    const uint32_t no_slot = a->plan->alignment.slots;
    uint32_t node = no_slot;
    for (uint32_t t = 0; t < a->p->turns; t++) {
        const ad_ref value = (ad_ref)source->series[t];
        if (source->series[t] == AD_ANY_NUMBER || ad_turn_of(a->p, value) < 0)
            continue;
        if (node != no_slot)
            a->parent[root_of(a, node)] = root_of(a, slot_of(a, value));
        node = slot_of(a, value);
        life *its = life_of_statement(a, value);
        its->end = AD_MAX(its->end, t + 1);
    }
    return node;
}

/* Results that no turn reads share an array, which can then be stored whole. */
static void note_exit(allocator *a, ad_ref value)
{
    life *its = life_of_statement(a, value);
    const uint32_t slot = slot_of(a, value), results = a->plan->alignment.slots + 1;
    if (!its->end && !a->array_of[root_of(a, slot)] &&
        a->p->code[a->p->outline->last_use[value]].kind == AD_STORE)
        a->parent[root_of(a, slot)] = root_of(a, results);
    its->end = a->p->turns + 1;
}

static int by_array_and_value(const void *a, const void *b)
{
    const ad_placed_value *x = a, *y = b;
    if (x->array != y->array)
        return x->array < y->array ? -1 : 1;
    return (x->value > y->value) - (x->value < y->value);
}

/* Lists the values from before the loop that the sources read, each once for each array. */
static void list_fills(allocator *a)
{
    ad_loop_plan *plan = a->plan;
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        for (uint32_t t = 0; source->kind == AD_FROM_ARRAY && t < a->p->turns; t++) {
            const ad_placed_value fill = {.value = (ad_ref)source->series[t],
                                          .array = source->index};
            if (source->series[t] == AD_ANY_NUMBER)
                plan->arrays.items[source->index].is_zeroed = true;
            else if (ad_turn_of(a->p, fill.value) < 0 &&
                     !ad_planner_has(a->p, ad_vector_push(&plan->fills, fill)))
                return;
        }
    }
    if (!plan->fills.count)
        return;
    ad_placed_value *fills = plan->fills.items;
    qsort(fills, plan->fills.count, sizeof *fills, by_array_and_value);
    size_t count = 0;
    for (size_t k = 0; k < plan->fills.count; k++)
        if (!count || by_array_and_value(&fills[k], &fills[count - 1])) {
            fills[count] = fills[k];
            fills[count].element = plan->arrays.items[fills[count].array].size++;
            count++;
        }
    plan->fills.count = count;
}

static life *life_of(const allocator *a, uint32_t array, ad_ref value)
{
    if (ad_turn_of(a->p, value) >= 0)
        return life_of_statement(a, value);
    const ad_placed_value *fills = a->plan->fills.items, key = {.value = value, .array = array};
    const ad_placed_value *fill =
        bsearch(&key, fills, a->plan->fills.count, sizeof *fills, by_array_and_value);
    return &a->lives[1 + a->statements + (fill - fills)];
}

/* Gives the fills their lives. It returns false if it cannot. */
static bool begin_lives_of_fills(allocator *a)
{
    const ad_loop_plan *plan = a->plan;
    life *lives = ad_array_new(1 + a->statements + plan->fills.count, sizeof *lives);
    if (!ad_planner_has(a->p, lives))
        return false;
    memcpy(lives, a->lives, (1 + a->statements) * sizeof *lives);
    free(a->lives);
    a->lives = lives;
    for (size_t k = 0; k < plan->fills.count; k++)
        lives[1 + a->statements + k] =
            (life){.array = plan->fills.items[k].array, .element = plan->fills.items[k].element};
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        for (uint32_t t = 0; source->kind == AD_FROM_ARRAY && t < a->p->turns; t++)
            if (source->series[t] != AD_ANY_NUMBER) {
                life *its = life_of(a, source->index, (ad_ref)source->series[t]);
                its->end = AD_MAX(its->end, t + 1);
            }
    }
    return true;
}

/* Takes an element for a statement's value. `free_lives` has the first ended life of each array. */
static void place(allocator *a, ad_home home, life *its, uint32_t *free_lives)
{
    ad_slot *slot = &a->plan->slots[home.slot];
    if (!slot->elements)
        slot->elements = ad_new_series(a->p);
    if (!slot->elements)
        return;
    its->array = slot->array;
    const uint32_t ended = free_lives[its->array];
    its->element = ended ? a->lives[ended].element : a->plan->arrays.items[its->array].size++;
    free_lives[its->array] = a->lives[ended].next;
    slot->elements[home.turn] = its->element;
}

static void allocate_elements(allocator *a)
{
    const ad_home *homes = a->plan->alignment.homes;
    AD_SCOPED uint32_t *ending = ad_array_new(a->p->turns + 2, sizeof *ending);
    AD_SCOPED uint32_t *free_lives = ad_array_new(a->plan->arrays.count, sizeof *free_lives);
    if (!ad_planner_has(a->p, ending && free_lives))
        return;
    for (uint32_t k = 1; k <= a->statements + a->plan->fills.count; k++) {
        a->lives[k].next = ending[a->lives[k].end];
        ending[a->lives[k].end] = k;
    }
    for (uint32_t t = 0, s = 0; t < a->p->turns; t++) {
        for (uint32_t k = ending[t + 1], next; k; k = next) {
            next = a->lives[k].next;
            a->lives[k].next = free_lives[a->lives[k].array];
            free_lives[a->lives[k].array] = k;
        }
        for (; s < a->statements && homes[s].turn == t; s++)
            if (a->lives[1 + s].end)
                place(a, homes[s], &a->lives[1 + s], free_lives);
    }
}

/* A slot of which most values are needed writes them all, which saves a test in each turn. */
static void write_unread_values(allocator *a, uint32_t slot)
{
    const ad_ref *members = ad_members_of(&a->plan->alignment, slot);
    const uint32_t turns = a->p->turns, results = a->plan->alignment.slots + 1;
    if (a->plan->slots[slot].active < turns || root_of(a, slot) == root_of(a, results))
        return;
    uint32_t read = 0;
    for (uint32_t t = 0; t < turns; t++)
        read += life_of_statement(a, members[t])->end != 0;
    for (uint32_t t = 0; t < turns && 2 * read > turns; t++) {
        life *its = life_of_statement(a, members[t]);
        its->end = its->end ? its->end : t + 2;
    }
}

static void form_arrays(allocator *a)
{
    ad_loop_plan *plan = a->plan;
    for (uint32_t node = 0; node < plan->alignment.slots + 2; node++)
        a->parent[node] = node;
    for (size_t s = 0; s < plan->sources.count; s++)
        if (plan->sources.items[s].kind == AD_FROM_ARRAY)
            plan->sources.items[s].index = note_reads(a, &plan->sources.items[s]);
    for (size_t s = 0; s < plan->sources.count; s++)
        if (plan->sources.items[s].kind == AD_FROM_ARRAY)
            plan->sources.items[s].index = array_of(a, plan->sources.items[s].index);
    for (size_t k = 0; k < plan->array_exits.count; k++)
        note_exit(a, plan->array_exits.items[k].value);
    for (uint32_t slot = 0; slot < plan->alignment.slots; slot++)
        write_unread_values(a, slot);
    for (uint32_t s = 0; s < a->statements; s++)
        if (a->lives[1 + s].end) {
            const uint32_t slot = plan->alignment.homes[s].slot;
            plan->slots[slot].array = array_of(a, slot);
        }
}

static void replace_values_by_elements(allocator *a)
{
    ad_loop_plan *plan = a->plan;
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        for (uint32_t t = 0; source->kind == AD_FROM_ARRAY && t < a->p->turns; t++)
            if (source->series[t] != AD_ANY_NUMBER)
                source->series[t] = life_of(a, source->index, (ad_ref)source->series[t])->element;
    }
    for (size_t k = 0; k < plan->array_exits.count; k++) {
        ad_placed_value *exit = &plan->array_exits.items[k];
        exit->array = life_of_statement(a, exit->value)->array;
        exit->element = life_of_statement(a, exit->value)->element;
    }
}

void ad_allocate_arrays(ad_planner *p)
{
    ad_loop_plan *plan = p->plan;
    bool is_needed = plan->array_exits.count;
    for (size_t s = 0; s < plan->sources.count; s++)
        is_needed |= plan->sources.items[s].kind == AD_FROM_ARRAY;
    if (!is_needed || !ad_is_planning(p))
        return;
    const uint32_t statements =
        p->outline->statement[plan->alignment.end - 1] + 1 - plan->alignment.first_statement;
    AD_SCOPED uint32_t *parent = ad_array_new(plan->alignment.slots + 2, sizeof *parent);
    AD_SCOPED uint32_t *arrays = ad_array_new(plan->alignment.slots + 2, sizeof *arrays);
    allocator a = {.p = p,
                   .plan = plan,
                   .parent = parent,
                   .array_of = arrays,
                   .lives = ad_array_new(1 + statements, sizeof *a.lives),
                   .statements = statements};
    if (ad_planner_has(p, parent && arrays && a.lives))
        form_arrays(&a);
    if (ad_is_planning(p))
        list_fills(&a);
    if (ad_is_planning(p) && begin_lives_of_fills(&a))
        allocate_elements(&a);
    if (ad_is_planning(p))
        replace_values_by_elements(&a);
    free(a.lives);
}
