/* A trace, decoded for an interpreter whose values are ad_real's. Reading a tape's records costs
 * several times as much as recording a node, so it is done once for all turns.
 *
 * Each node of the trace has a *register*, and so has each constant. Those of constants and
 * captures are filled in advance, and every other node is a *step* that fills its own. Carries,
 * results and the outputs of a call are filled by the step before them. */
#ifndef AD_TAPE_CONTROL_STEPS_H
#define AD_TAPE_CONTROL_STEPS_H

#include "tape/events.h"

typedef struct ad_step {
    int code; /* as in tape/format.h */
    uint32_t label;
    uint32_t target;       /* its register */
    uint32_t first, count; /* its operands, in ad_steps.operands */
    union {
        uint32_t partner; /* for an opener the step of its end, and the other way round */
        uint32_t table;   /* in ad_steps.tables */
        uint32_t call;    /* in the trace tape's calls */
    };
} ad_step;

/* A table that steps use. One from outside may be listed more than once. */
typedef struct ad_step_table {
    ad_table *table;
    bool is_local; /* the trace declares it, and this list owns it */
    bool is_written;
    bool has_fixed_entries; /* it is local, and starts with the same entries in every turn */
    /* For a table from outside: its binding, and the kind of access. */
    uint32_t binding;
    int code;
} ad_step_table;

typedef struct ad_steps {
    const ad_tape *traces;
    AD_VECTOR(ad_step) list;
    AD_VECTOR(uint32_t) operands; /* registers */
    AD_VECTOR(ad_real) registers; /* first those of the trace's records, in order */
    /* For each register, whether it is computed from constants and captures alone. */
    AD_VECTOR(bool) is_fixed;
    AD_VECTOR(ad_step_table) tables;
    AD_VECTOR(ad_real) gathered; /* room for the operands of any one step */
    bool has_guards, has_while;
    bool has_effects; /* some deferred call does */
    bool is_constant; /* it uses no capture, draw or call */
} ad_steps;

/* Decodes the nodes of a trace tape, whose scopes have been checked. It refuses what a body may not
 * do. The steps start as zeros or as ad_steps_clear left them, and must be cleared after a failure
 * too. */
ad_status ad_steps_decode(const ad_tape *traces, ad_node_range nodes, ad_steps *steps);

/* Empties the steps, and keeps their memory. */
void ad_steps_clear(ad_steps *steps);

/* Frees empty steps, and the struct. */
void ad_steps_free(ad_steps *steps);

/* The failure for a body that branches in C on a value of its turn. */
ad_status ad_fail_branch_in_body(void);

/* Records, on the current recording, the guards that the body made on fixed values. The trace
 * depends on them whichever turns are taken. */
ad_status ad_steps_record_guards(ad_steps *steps);

/* Runs the steps, which records the turns that they take on the current recording. */
ad_status ad_steps_replay(ad_steps *steps);

#endif
