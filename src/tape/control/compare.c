/* Compares the traces of one loop, to refuse a body that keeps state in C from call to call:
 *
 *     state[0] = ad_add(state[0], weights[k++]);
 *
 * Every turn would otherwise get the weight that one trace happened to see.
 *
 * Such state may show only after many calls, as in `if (++day % 21 == 0)`. So the first time that
 * the process meets a body, it is traced for each turn, within a budget. After that, twice. */
#include "tape/control/control.h"
#include "tape/reader.h"
#include "tape/storage.h"

enum {
    MOST_TRACES = 400, /* enough for a year of daily steps */
    /* The trials of one loop take at most this many records, and one part in ROOM_FRACTION of the
     * room that the tape has left. */
    MOST_TRIAL_RECORDS = 1 << 15,
    ROOM_FRACTION = 128,
    MOST_BODIES = 1024, /* bodies that find no place in the hash table are always traced twice */
    MOST_PROBES = 16
};

/* A body, and the most traces of it that have been found equal in one call. */
typedef struct known_body {
    _Atomic uintptr_t address;
    atomic_int traces;
} known_body;

/* Finds or adds the body's entry, by Fibonacci hashing and linear probing. Returns NULL if there is
 * no room. */
static known_body *entry_of(ad_turn_function body)
{
    static known_body bodies[MOST_BODIES];
    const uintptr_t address = (uintptr_t)body;
    const uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        known_body *entry = &bodies[(hash + probe) % MOST_BODIES];
        uintptr_t found = entry->address;
        if ((!found && atomic_compare_exchange_strong(&entry->address, &found, address)) ||
            found == address)
            return entry;
    }
    return NULL;
}

int ad_traces_due(const ad_control_call *call, const ad_tape *tape, uint64_t records)
{
    const uint64_t room = ad_storage_nodes_allowed(tape) - ad_tape_length(tape);
    int due = (int)AD_MIN(MOST_TRACES, AD_MIN(MOST_TRIAL_RECORDS, room / ROOM_FRACTION) / records);
    /* A faulty body that walks along an array is not taken past the end that the bounds give. */
    const double turns = call->end.value_ - call->begin.value_;
    if (call->code == AD_CODE_FOR && turns < due)
        due = turns > 0 ? (int)turns : 0;
    const known_body *known = due > 2 ? entry_of(call->body) : NULL;
    return known && known->traces < due ? due : 2;
}

void ad_note_equal_traces(const ad_control_call *call, int traces)
{
    known_body *known = traces > 2 ? entry_of(call->body) : NULL;
    if (known)
        known->traces = traces;
}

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
    return ad_fail(
        AD_ERROR_UNSUPPORTED,
        "%s: the body is not called for each turn, and did something else when called "
        "again, as with a counter, rand() or a C variable that it assigns; use the turn, "
        "the state, a table or a draw",
        name);
}
