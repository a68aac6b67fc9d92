/* Loops and branches that a replay follows, each item for itself.
 *
 * A body is ordinary C on ad_real, and works on `state`: the `count` values that pass from one turn
 * to the next, and out of the call. It is not called for each turn. It is *traced*: called with
 * symbolic values, and what it did is then done for every turn. So it must do the same at each
 * call, and may not branch in C on its turn or its state. It may use constants, tables, draws and
 * any earlier value, and make more of these calls. Its own values are stale afterwards.
 * Whatever else it does in C happens when it is traced, even if no turn is taken, so results must
 * leave in the state or in a table.
 *
 * The calls work on a tape, in the programs made from it, and in the body of a parallel loop. With
 * no recording open, they just compute. A failure makes the state NaN, and is also kept on the
 * tape.
 */
#ifndef ADTAPE_CONTROL_H
#define ADTAPE_CONTROL_H

#include <adtape/tape.h>

/* The most of these calls that may be open at once. */
#define AD_MAX_NESTING 16

/* The limit on a loop's turns, unless ad_tape_set_max_turns has set another. */
#define AD_DEFAULT_MAX_TURNS 10000000

/* The bounds of a counted loop are at most this in size. */
#define AD_MAX_BOUND (INT64_C(1) << 48)

/* One turn of a loop. `turn` is the counter, a whole number. */
typedef void (*ad_turn_function)(ad_real turn, ad_real *state, void *user);

/* Takes a turn for each whole number with begin <= turn < end. The bounds may be computed. If they
 * are not whole, or end < begin, the call fails, or in a replay the item is flagged. */
AD_API_ ad_status ad_for(ad_real begin, ad_real end, ad_real *state, size_t count,
                         ad_turn_function body, void *user);
#define ad_for(begin, end, ...) ad_for(AD_REAL(begin), AD_REAL(end), __VA_ARGS__)

/* Whether a loop goes on: any value but 0 says that it does. */
typedef ad_real (*ad_condition_function)(const ad_real *state, void *user);

/* Takes turns, counted from 0, while the condition holds. */
AD_API_ ad_status ad_while(ad_condition_function condition, ad_real *state, size_t count,
                           ad_turn_function body, void *user);

/* One side of a branch. */
typedef void (*ad_side_function)(ad_real *state, void *user);

/* Does `then` if the condition is not 0, and else `otherwise`. Either may be NULL. The side that is
 * not taken is skipped, so it costs nothing and cannot fail. */
AD_API_ ad_status ad_if(ad_real condition, ad_real *state, size_t count, ad_side_function then,
                        ad_side_function otherwise, void *user);
#define ad_if(condition, ...) ad_if(AD_REAL(condition), __VA_ARGS__)

/* Sets the most turns of a while loop, and of a loop whose bounds are computed, for what this tape
 * records from now on and for the programs made from that. A loop that would take more fails, or in
 * a replay the item is flagged. `turns` is from 1 to INT32_MAX. */
AD_API_ ad_status ad_tape_set_max_turns(ad_tape *tape, int64_t turns);

#endif
