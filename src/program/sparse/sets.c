/* The graph of unions that sets.h describes. */
#include "program/sparse/sets.h"

/* The most members of a set that is written out. It bounds the work for each union. */
enum {
    SMALL = 16
};

/* Stores a set with its members, and returns its index. */
static ad_input_set add_set(ad_input_sets *sets, ad_input_set_node node, const int32_t *members)
{
    node.first = sets->members.count;
    for (uint32_t i = 0; i < node.count; i++)
        sets->failed |= !ad_vector_push(&sets->members, members[i]);
    sets->failed |= !ad_vector_push(&sets->nodes, node);
    return sets->failed ? AD_NO_INPUTS : (ad_input_set)sets->nodes.count - 1;
}

ad_status ad_input_sets_open(ad_input_sets *sets, size_t inputs)
{
    sets->listed = ad_array_new(inputs, sizeof *sets->listed);
    add_set(sets, (ad_input_set_node){0}, NULL);
    return sets->listed && !sets->failed ? AD_OK : ad_fail_memory();
}

void ad_input_sets_free(ad_input_sets *sets)
{
    free(sets->nodes.items);
    free(sets->members.items);
    free(sets->pending.items);
    free(sets->positions.items);
    free(sets->listed);
}

ad_input_set ad_set_of_input(ad_input_sets *sets, int32_t input)
{
    return add_set(sets, (ad_input_set_node){.count = 1}, &input);
}

ad_input_set ad_set_union(ad_input_sets *sets, ad_input_set a, ad_input_set b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    const ad_input_set_node x = sets->nodes.items[a], y = sets->nodes.items[b];
    int32_t merged[2 * SMALL];
    uint32_t count = 0;
    for (size_t i = 0, j = 0; x.count && y.count && (i < x.count || j < y.count);) {
        const int32_t left = i < x.count ? sets->members.items[x.first + i] : INT32_MAX;
        const int32_t right = j < y.count ? sets->members.items[y.first + j] : INT32_MAX;
        merged[count++] = AD_MIN(left, right);
        i += left <= right;
        j += right <= left;
    }
    if (count && (count == x.count || count == y.count))
        return count == x.count ? a : b;
    /* A loop unites the same large sets again and again. */
    if (x.of[0] == b || x.of[1] == b)
        return a;
    if (y.of[0] == a || y.of[1] == a)
        return b;
    const ad_input_set_node both = {.count = count <= SMALL ? count : 0, .of = {a, b}};
    return add_set(sets, both, merged);
}

ad_input_set ad_set_open(ad_input_sets *sets, ad_input_set start)
{
    return add_set(sets, (ad_input_set_node){.of = {start}}, NULL);
}

void ad_set_extend(ad_input_sets *sets, ad_input_set open, ad_input_set more)
{
    if (sets->failed || more == open)
        return;
    const ad_input_set added = ad_set_union(sets, sets->nodes.items[open].of[1], more);
    sets->nodes.items[open].of[1] = added;
}

void ad_set_list_row(ad_input_sets *sets, int32_t row, ad_input_set set)
{
    const uint32_t mark = (uint32_t)row + 1;
    sets->failed |= set && !ad_vector_push(&sets->pending, set);
    while (sets->pending.count && !sets->failed) {
        ad_input_set_node *node = &sets->nodes.items[sets->pending.items[--sets->pending.count]];
        if (node->seen == mark)
            continue;
        node->seen = mark;
        for (int k = 0; !node->count && k < 2; k++)
            sets->failed |= !ad_vector_push(&sets->pending, node->of[k]);
        for (size_t i = node->first; i < node->first + node->count; i++) {
            const int32_t input = sets->members.items[i];
            if (sets->listed[input] != mark)
                sets->failed |=
                    !ad_vector_push(&sets->positions, (ad_position){.row = row, .column = input});
            sets->listed[input] = mark;
        }
    }
}
