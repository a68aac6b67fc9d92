/* The translator from recorded nodes to IR. It is the one place that knows which instructions
 * each kind of node becomes.
 *
 *     n0 = input                       v1 = load              (from the `leaf` hook)
 *     n1 = lt(n0, 2)                   v2 = lt(v1, 2)
 *     n2 = guard(n1, 1)         =>     v3 = same(v2, 1)
 *                                           guard v3
 *     n3 = dot(n0, 3)                  v4 = mul(v1, 3)        (a fused node is expanded)
 *
 * control.h and tables.h have the instructions for a symbolic tape's regions and tables.
 *
 * The walk has two clients, which supply hooks for what differs between them:
 *
 *     client                     nodes                  a leaf becomes
 *     ir/from_tape/freeze.c      a whole recording      a constant, or a load of an argument
 *     kernel/analyse             a loop body's trace    a constant, or a number of the launch
 *
 * tape/tangent/node.c translates one node at a time, so it needs only ad_translate_operation.
 * Failures, those of hooks included, go to the builder. */
#ifndef AD_IR_FROM_TAPE_TRANSLATE_H
#define AD_IR_FROM_TAPE_TRANSLATE_H

#include "ir/from_tape/tables.h"
#include "tape/reader.h"

/* Codes from this one on are on no tape. A client may use them for nodes of its own, which its
 * `node` hook must translate. Like guards, such nodes are kept even if nothing uses them. */
enum {
    AD_FIRST_CLIENT_CODE = 256
};

typedef struct ad_translator ad_translator;

/* Reads nodes that are not stored on a tape, as ad_tape_entry and ad_entry_operand would. */
typedef struct ad_node_reader {
    ad_entry (*entry)(const ad_translator *translator, uint64_t node);
    ad_operand (*operand)(const ad_translator *translator, const ad_entry *entry, size_t k);
} ad_node_reader;

struct ad_translator {
    ad_builder *builder;

    /* Where the nodes come from. Exactly one of the two is set. A tape must be one that can be
     * replayed: it has no preaccumulation, and each of its calls has a function. */
    const ad_tape *tape;
    const ad_node_reader *reader;

    uint64_t begin,
        length;   /* the walk covers the nodes from `begin` up to, but without, `length` */
    ad_ref *refs; /* receives the value of each in the IR, by its number */

    /* Returns the value of a leaf, which is operand k of `user`. A leaf is an operand that no
     * translated node computes: a constant, an input or a capture. The last two
     * are asked for once, at their first use, which may be inside a region. The constants for which
     * ad_is_structural_operand holds are not asked for. */
    ad_ref (*leaf)(const ad_translator *translator, const ad_entry *user, size_t k,
                   ad_operand operand);

    /* Returns the value of an operation, a fused operation or a node of the client's own. For the
     * first two it may call ad_translate_operation. */
    ad_ref (*node)(const ad_translator *translator, const ad_entry *entry, const ad_ref *operands);

    /* Optional. It is told of each node for which ad_code_is_control holds, once the translator
     * has written its instructions and filled in `refs`. */
    void (*control)(const ad_translator *translator, const ad_entry *entry, const ad_ref *operands);

    void *context; /* for the hooks and the reader */

    /* For a trace tape (see events.h): the translator of the recording that holds it, and that
     * recording's tables, by binding. */
    const ad_translator *holder;
    const ad_translated_table *bound_tables;
};

/* Liveness. On entry, used[node] is true for the nodes whose values the client wants. This
 * also sets it for every node that those depend on, or that a guard, a bracket, a write to a table
 * or a node of the client's own does. */
void ad_translator_find_used(const ad_translator *translator, bool *used);

/* Translates the nodes in order. If `used` is not NULL, it comes from ad_translator_find_used, and
 * dead nodes are left out. Returns the builder's status. */
ad_status ad_translate(const ad_translator *translator, const bool *used);

/* Writes the instructions for one operation or fused operation, and returns its value. `operands`
 * is padded with zeros to at least three. */
ad_ref ad_translate_operation(ad_builder *builder, const ad_entry *entry, const ad_ref *operands);

/* After ad_translate, returns the value of a constant or of a node that was marked as used. If
 * that takes the `leaf` hook, its `user` is NULL. */
ad_ref ad_translate_result(const ad_translator *translator, ad_operand result);

#endif
