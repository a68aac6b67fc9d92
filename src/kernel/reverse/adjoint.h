/* Reverse-mode differentiation of a parallel loop's body (kernel/body.h). The result is another
 * body over the same box, which is scheduled and run like any other.
 *
 * ad_ir_adjoint does the calculus. This pass says where the adjoints lie in memory:
 *
 *     the body                     its reverse
 *     loads x[i + 1]               adds to x_adj[i + 1]
 *     adds to y[i]                 loads y_adj[i]
 *     assigns y[i]                 loads y_adj[i], and zeroes it
 *     uses an active scalar        has a sum, which is that scalar's adjoint
 *     has a sum                    uses a number, which is that sum's seed
 *
 * The reverse recomputes the body's intermediate values from the saved views. */
#ifndef AD_KERNEL_REVERSE_ADJOINT_H
#define AD_KERNEL_REVERSE_ADJOINT_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* Writes the reverse of a body with n views and m numbers.
 *
 * In the reverse, slot v holds the values that view v had before the loop, and slot n + v its
 * adjoint. What the body stored to view v has a seed only if seeded[v]. The seeds of the body's
 * results are the numbers from m on. Result k is the adjoint of the k-th active number.
 *
 * If the body replaces all of view v and no adjoint flows back to it, the reverse does not zero
 * that adjoint, but sets cleared[v] for the caller to do so, which costs nothing. If `steep`, seeds
 * may be the influence markers of steep.h. */
ad_status ad_body_reverse(const ad_body *body, const ad_view *views, size_t n, size_t m,
                          const bool *seeded, bool steep, bool *cleared, ad_body *reverse);

/* Writes the reverse of a traced loop's body as if a sweep seeded all its outputs. That shows the
 * most that any sweep will do. */
ad_status ad_body_reverse_all(const ad_body *body, const ad_trace *trace, bool steep,
                              ad_body *reverse);

/* Finds a view without an adjoint to which the body stores active values, whose derivatives would
 * be lost. Sets *slot to it, or to -1 if there is none. */
ad_status ad_body_find_passive_store(const ad_body *body, int64_t *slot);

#endif
