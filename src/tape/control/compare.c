/* Compares two traces of one loop, to refuse a body that keeps state in C from call to call:
 *
 *     state[0] = ad_add(state[0], weights[k++]);
 *
 * Every turn would otherwise get the weight that one trace happened to see. */
#include "tape/control/control.h"
#include "tape/reader.h"

typedef struct comparison {
    const ad_tape *tape;
    ad_node_range first;
    uint32_t *twins; /* for each node of the first trace so far, its node in the second */
} comparison;

static bool is_same_operand(const comparison *c, ad_operand a, ad_operand b)
{
    if (a.active != b.active)
        return false;
    if (!a.active)
        return ad_same_bits(a.constant, b.constant);
    return b.node == (a.node < c->first.begin ? a.node : c->twins[a.node - c->first.begin]);
}

static bool is_same_node(const comparison *c, const ad_entry *a, const ad_entry *b)
{
    if (a->code != b->code || a->count != b->count || a->origin != b->origin)
        return false;
    for (size_t k = 0; k < a->count; k++)
        if (!is_same_operand(c, ad_entry_operand(c->tape, a, k), ad_entry_operand(c->tape, b, k)))
            return false;
    if (a->code != AD_CODE_CALL)
        return true;
    const ad_call *p = ad_tape_call_at(c->tape, a->node), *q = ad_tape_call_at(c->tape, b->node);
    return p->deferred == q->deferred && (!p->deferred || p->deferred->is_same(p->data, q->data));
}

/* The first node at or after this record. A trace ends with a node, so there is one. */
static ad_entry next_node(const ad_tape *tape, uint64_t record)
{
    while (ad_tape_code(tape, record) == AD_CODE_EXTRA_OPERANDS)
        record++;
    return ad_tape_entry(tape, record);
}

static bool are_same(const comparison *c)
{
    const uint64_t end = ad_tape_length(c->tape);
    uint64_t left = c->first.begin, right = c->first.end;
    while (left < c->first.end && right < end) {
        const ad_entry a = next_node(c->tape, left), b = next_node(c->tape, right);
        if (!is_same_node(c, &a, &b))
            return false;
        c->twins[a.node - c->first.begin] = (uint32_t)b.node;
        left = a.node + 1;
        right = b.node + 1;
    }
    return left == c->first.end && right == end;
}

ad_status ad_compare_traces(const ad_tape *tape, ad_node_range first, const char *name)
{
    AD_SCOPED uint32_t *twins = ad_array_new(first.end - first.begin, sizeof *twins);
    if (!twins)
        return ad_fail_memory();
    if (are_same(&(comparison){.tape = tape, .first = first, .twins = twins}))
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "%s: the body is not called for each turn, and did something else the second "
                   "time, as with a counter, rand() or a C variable that it assigns; use the turn, "
                   "the state, a table or a draw",
                   name);
}
