/* *Raw code* is the trace of a parallel loop (kernel/loop.h) as IR, with nothing yet known of its
 * accesses. It is the form in which the IR's own passes can roll up C loops, unroll short inner
 * loops and simplify tables. For y[i] += x[i][3]:
 *
 *     v1 = load indices[0]
 *     v2 = load subscripts, row v1                  the list of indices (i)
 *     v4 = load subscripts, row 3, skip v2          the list (i, 3)
 *     v5 = load x[AD_RAW_ASSIGNS], row v4
 *     v6 = load subscripts, row v1
 *     v7:  store y[AD_RAW_ADDS], v5, row v6
 *
 * A load from the port of subscripts computes nothing. It appends its row operand to the list in
 * its skip operand, and no pass can fold it. */
#ifndef AD_KERNEL_ANALYSE_RAW_H
#define AD_KERNEL_ANALYSE_RAW_H

#include "ir/ir.h"
#include "kernel/geometry.h"
#include "kernel/trace/trace.h"

/* The ports, and what their columns are. */
enum {
    AD_RAW_INDICES,  /* the item's index in each dimension */
    AD_RAW_NUMBERS,  /* the trace's numbers that are constants */
    AD_RAW_CAPTURES, /* those that are active */
    AD_RAW_LITERALS, /* the literal at each position in the trace's ops */
    AD_RAW_SUBSCRIPTS,
    AD_RAW_TERMS, /* the term of each reduction */
    AD_RAW_EXACT, /* one column, to which ad_require_exact stores */
    AD_RAW_VIEWS  /* slot 0, which the others follow */
};

/* The columns of a view's port. A load uses the first. */
enum {
    AD_RAW_ASSIGNS,
    AD_RAW_ADDS
};

/* Translates a trace to raw code.
 *
 * Ordinarily the literals are loaded from a port, so that bodies which differ in them share
 * compiled code. With `for_rolling` they are constants, and equal operations are not merged, so
 * that the turns of a C loop look alike. */
ad_status ad_trace_to_raw(const ad_trace *trace, bool for_rolling, ad_ir *raw);

/* In code for rolling, replaces the loads of what the item has stored by the stored values, where
 * that is plain from their indices. See raw_forwarding.c. */
ad_status ad_raw_forward_stores(const ad_trace *trace, const ad_box *box, ad_ir *raw);

#endif
