/* What a recording keeps of its loops, branches and tables, so that it can be compiled.
 *
 * The tape itself holds only ordinary nodes: those of the turns that were taken, and copies of the
 * entries that were read. That is all that a sweep needs, but it holds only at the recorded point.
 * So beside the nodes lies a list of *events*, each of which says what a run of them stands for:
 *
 *     nodes                     event
 *     n2 = mul(x1, 1)           get(binding 0, i)                   where i was 1
 *     n3 = mul(n2, y)           the trace from node 0 to node 9     a loop of two turns
 *     n4 = mul(n3, y)
 *     n5 = mul(n4, 1)                                               its one output
 *
 * The last nodes of an event are its *outputs*, and no later node uses any of its others. Traces
 * lie on the recording's trace tape, in the form that format.h shows. Events and traces name a
 * table by the number of its *binding*. control/ writes all this, and ir/from_tape reads it. */
#ifndef AD_TAPE_EVENTS_H
#define AD_TAPE_EVENTS_H

#include "tape/entries.h"
#include "tape/tape.h"

typedef struct ad_event {
    ad_node_range nodes;
    uint32_t outputs;
    uint32_t label;
    int code;         /* an access to a table, or for a trace, the code of its first opener */
    uint32_t binding; /* of that table */
    union {
        ad_real operands[2]; /* of an access: those that follow the table */
        ad_node_range trace; /* its last node is no part of it, but lists the outputs' values */
    };
} ad_event;

/* A table that the recording has used, and that no body made. */
typedef struct ad_table_binding {
    ad_table *table;     /* held */
    ad_entries *initial; /* held; the entries before its first event, or NULL if it has none */
    uint64_t version;    /* the table's, after the last event */
    bool is_written, is_searched; /* by some event */
    ad_table *copy; /* held, or NULL; in a parallel loop's body, the copy that is in scope */
} ad_table_binding;

typedef struct ad_events {
    AD_VECTOR(ad_event) list; /* in the order of their nodes */
    AD_VECTOR(ad_table_binding) bindings;
    /* A hash table from a table's address to the number of its latest binding, plus one. */
    uint32_t *lookup;
    size_t lookup_size;
    /* Held tables of a parallel loop's body that need tangents: see control/traced_tables.h. */
    AD_VECTOR(ad_table *) awaiting_tangents;
    /* Memory that each call of control/steps.h uses again, and the function that frees it. */
    struct ad_steps *steps;
    void (*free_steps)(struct ad_steps *steps);
} ad_events;

/* Gives the events of the current recording, which are made at first use. */
ad_status ad_events_open(ad_events **events);

/* Empties the lists for a new recording. */
void ad_events_clear(ad_events *events);

/* Frees all. NULL is ignored. */
void ad_events_free(ad_events *events);

/* The table's binding that knows all its writes, or NULL. `events` may be NULL. */
ad_table_binding *ad_events_find(const ad_events *events, const ad_table *table);

/* Gives the number of that binding in the current recording, and adds one if there is none. */
ad_status ad_events_bind(const ad_table *table, uint32_t *number);

/* Notes that the next event makes an access of this kind to a bound table. It must come before the
 * event writes any entry. */
ad_status ad_events_will_access(uint32_t binding, int code);

/* Adds an event to the current recording. Its nodes end at the last that was recorded. */
ad_status ad_events_add(ad_event event);

#endif
