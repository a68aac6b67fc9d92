/* Random numbers as operations. A draw is a function of a seed, an item and its own number,
 * so a batch computes it where it is needed, and stores none.
 *
 * A draw has the same bits on the tape, on the CPU and on the GPU. The generator is
 * Random123's Philox4x32-10; docs/monte-carlo.md says how its words become draws. */
#ifndef ADTAPE_RANDOM_H
#define ADTAPE_RANDOM_H

#include <adtape/real.h>

/* Draws are numbered from 0 to one less than this. */
#define AD_MAX_DRAWS (INT64_C(1) << 48)

/* Draw number `draw` of the current item: uniform on (0, 1) without the ends, or standard
 * normal. The same number gives the same value again. Other numbers, items and seeds, and the
 * other distribution, give independent ones. Draws 2k and 2k + 1 together cost as much as one.
 *
 * Like an input, a draw needs a recording; unlike one, it is no argument of a program, and no
 * derivative is taken for it. A batch or a model takes the seed from its options, and makes
 * each item's own draws. They are refused in a parallel loop's body, in an external function, by
 * ad_workspace_new and by ad_export.
 *
 * The number may be a C number or an ad_real, such as one computed from a loop's turn. If that is
 * not a whole number in range, the call fails, or in a replay the item is flagged. */
AD_API_ ad_real ad_random_uniform(int64_t draw);
AD_API_ ad_real ad_random_normal(int64_t draw);
#define ad_random_uniform(draw) ad_draw_(false, AD_REAL(draw))
#define ad_random_normal(draw) ad_draw_(true, AD_REAL(draw))

/* Private: either draw, by a number that has not been cut off to an integer. */
AD_API_ ad_real ad_draw_(bool is_normal, ad_real draw);

/* Chooses the seed and the item, both 0 at first, for what this thread records from now on.
 * A program does not keep them, and a recording whose draws had several cannot be compiled.
 * A failure is also kept on the current recording. */
AD_API_ ad_status ad_random_set(uint64_t seed, int64_t item);

#endif
