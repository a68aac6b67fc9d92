/* The passes over the IR. Each has a file in this folder, which opens with an example.
 * tangent/tangent.h and relax.h declare two more. docs/contributing.md tells how to add one.
 *
 * A pass that fails may leave its code half rewritten, so the code can then only be freed. */
#ifndef AD_IR_PASSES_PASSES_H
#define AD_IR_PASSES_PASSES_H

#include "ir/ir.h"

/* Ends a pass that has rewritten its code in place: drops what no effect depends on, and then dumps
 * and verifies the code under the pass's name, as ad_ir_check_pass does. */
ad_status ad_ir_finish_pass(ad_ir *ir, const char *pass);

/* Drops what no effect depends on, as a pass of its own. */
ad_status ad_ir_prune(ad_ir *ir);

/* Writes out the turns of the loops with constant bounds, from first to last, while that adds no
 * more than about `growth` instructions in all. Regions that take one turn or none always go. It
 * ends with ad_ir_scalarise. `unrolled` may be the code itself. Each turn repeats its accesses to
 * ports, which function form forbids outside regions unless the port is `rewritten`. So code that
 * accesses any other port within a loop takes a growth of 0. */
ad_status ad_ir_unroll(const ad_ir *ir, size_t growth, ad_ir *unrolled);

/* How often unrolling has written out a region, and how many turns those copies took in all. */
typedef struct ad_unrolled_turns {
    double entries, turns;
} ad_unrolled_turns;

/* Unrolls likewise, and adds to `counts`, which has an entry for each instruction of `ir`. */
ad_status ad_ir_unroll_and_count(const ad_ir *ir, size_t growth, ad_ir *unrolled,
                                 ad_unrolled_turns *counts);

/* Unrolls just enough of the code that its local arrays, if they are large, all become values. That
 * suits a GPU, whose cache cannot hold the arrays of all the items in flight. If it would take too
 * much code, or there is no need, *unrolled is left empty. */
ad_status ad_ir_unroll_arrays_away(const ad_ir *ir, ad_ir *unrolled);

/* Replaces the local arrays that have only constant indices by values, and reads of columns at
 * constant indices, outside regions, by loads. */
ad_status ad_ir_scalarise(ad_ir *ir);

/* Moves what does not depend on the turn out of loops, and drops the carries that never change. It
 * takes a load with no row and no skip to be safe anywhere. It ends with ad_ir_unroll, for a growth
 * of 0. */
ad_status ad_ir_hoist(ad_ir *ir);

/* Replaces the local arrays that are filled once, and then only read, by cheaper look-ups. The code
 * is in function form. */
ad_status ad_ir_simplify_tables(ad_ir *function);

/* Marks AD_BIT_EXACT the approximate functions whose last bits may reach a discontinuity. The code
 * is in function form. */
ad_status ad_ir_mark_bit_exact(ad_ir *function);

/* The marks that an AD_APPLY of this operation may have. */
uint64_t ad_op_marks(ad_op op);

/* Writes a function with the same values, in which a root that is squared again has the finite
 * derivatives of the two together. If there is nothing to rewrite, *rewritten is left empty. The
 * adjoint and tangent passes begin with this one, root_limits.c. */
ad_status ad_ir_take_limits(const ad_ir *function, ad_ir *rewritten);

/* The last step of that pass. It makes the slope NaN where a root undoes the slope 0 of a power. If
 * none can, *rewritten is left as it is. `rewritten` may be the function itself. */
ad_status ad_ir_flag_undone_powers(const ad_ir *function, ad_ir *rewritten);

/* What the adjoint pass does with one port of a function.
 *
 * Two of the roles let separate pieces of code, such as two loops, tell each other which adjoints
 * of 0 still have an influence (see influence.h). Such an adjoint is -0, and one without is +0. */
typedef enum ad_port_role {
    AD_ROLE_NONE,   /* a passive argument, or a result whose seeds are 0 */
    AD_ROLE_ACTIVE, /* an argument whose adjoint is wanted */
    /* The same, for an argument that other code may have computed with an infinite slope. Its
     * adjoint is -0 where it is 0 but has an influence. */
    AD_ROLE_ACTIVE_SINGULAR,
    AD_ROLE_SEEDED, /* a result whose seeds are loaded */
    AD_ROLE_SIGNED, /* the same, and a seed of -0 counts as having an influence */
    AD_ROLE_SUMMED  /* a result whose seeds are 1 */
} ad_port_role;

/* How the adjoint of a loop or an if trades memory for arithmetic: see adjoint/plan.h. */
typedef struct ad_adjoint_policy {
    /* The doubles that an item may keep for one nest of loops. A loop that would need more is
     * checkpointed, and so takes one more forward pass. */
    uint32_t budget;
    /* While a quarter of the budget is enough, a value that costs this much is kept and not
     * computed again. Beyond that it must cost twice as much. A product costs 1, a quotient or a
     * square root 10, exp 25, tanh 50 and a draw 100. */
    unsigned keep;
} ad_adjoint_policy;

/* For code whose executor is not known. 32 KiB for each item is tolerable on a GPU, and a load from
 * that much memory beats a call of exp everywhere. */
#define AD_DEFAULT_ADJOINT_POLICY ((ad_adjoint_policy){.budget = 4096, .keep = 12})

/* Reverse mode, from function form to function form. `roles` has an entry for each port.
 *
 * The result computes the function, and then its adjoint. It has twice the ports: if there were n,
 * port n + p receives every column of the adjoint of argument p, or holds the seeds of result p. */
ad_status ad_ir_adjoint(const ad_ir *function, const ad_port_role *roles, ad_adjoint_policy policy,
                        ad_ir *adjoint);

/* Gives what ad_ir_adjoint does, by forward mode with a direction for each active column. The roles
 * may not be singular or signed, and the function must pass the test: it calls no user's function,
 * and accesses the ports that have a role one column at a time. `shared_summands` tunes
 * the arithmetic, as tangent/tangent.h says. */
ad_status ad_ir_forward_gradient(const ad_ir *function, const ad_port_role *roles,
                                 size_t shared_summands, ad_ir *gradient);
bool ad_ir_allows_forward_gradient(const ad_ir *function, const ad_port_role *roles);

/* Makes the result of ad_ir_forward_gradient give that of ad_ir_adjoint, for the same function and
 * roles, to each item for which its own gradient is not finite. Both are in the same form. */
ad_status ad_ir_fall_back_on_adjoint(ad_ir *forward, const ad_ir *adjoint);

/* Rewrites composites into primitives, which turns function form into primitive form. `primitive`
 * may be the function itself. */
ad_status ad_ir_to_primitives(const ad_ir *function, ad_ir *primitive);

/* Fuses products into the sums that use them, in derivative code. */
ad_status ad_ir_contract(ad_ir *ir);

/* How an executor wants memory traded for arithmetic. Costs are those of ad_instr_cost. */
typedef struct ad_recompute_policy {
    unsigned segment; /* the cost of each segment of forward code that is computed again */
    unsigned keep;    /* an operation that costs this much or more is kept, not repeated */
    bool reload;      /* rematerialisable instructions, such as loads, are repeated too */
} ad_recompute_policy;

/* Makes the reverse sweep compute forward values again, where it would otherwise keep them. Code
 * that has no reverse sweep, or that calls a user's function, is left as it is. */
ad_status ad_ir_recompute(ad_ir *ir, ad_recompute_policy policy);

/* Cuts the instructions [begin, end) into segments that cost about `cost` each, at places where few
 * of their values are live. It changes no code, and cuts no region that opens in the range. An
 * instruction i with ignored[i] has no cost and keeps nothing alive. The segments are numbered from
 * *count on, which is advanced past them, and segment[i] receives the number of instruction i's. */
ad_status ad_ir_cut(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored, unsigned cost,
                    uint32_t *segment, uint32_t *count);

#endif
