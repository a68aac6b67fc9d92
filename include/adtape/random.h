/* Random numbers as operations. A draw is a function of a seed, an item and its own number,
 * so a batch computes it where it is needed, and stores none.
 *
 * A draw has the same bits on the tape, on the CPU and on the GPU. The generator is
 * Random123's Philox4x32-10; docs/monte-carlo.md says how its words become draws. */
#ifndef ADTAPE_RANDOM_H
#define ADTAPE_RANDOM_H

#include <adtape/detail/integer_arguments.h>

/* Draws are numbered from 0 to one less than this. */
#define AD_MAX_DRAWS (INT64_C(1) << 48)

/* Draw number `draw` of the current item: uniform on (0, 1) without the ends, or standard
 * normal. The same number gives the same value again. Other numbers, items and seeds, and the
 * other distribution, give independent ones. Draws 2k and 2k + 1 together cost as much as one.
 *
 * Like an input, a draw needs a recording; unlike one, it is no argument of a program, and no
 * derivative is taken for it. A batch or a model takes the seed from its options, and makes
 * each item's own draws. They are refused in a loop's body, in an external function, by
 * ad_workspace_new and by ad_export. */
AD_API_ ad_real ad_random_uniform(int64_t draw);
AD_API_ ad_real ad_random_normal(int64_t draw);
#define ad_random_uniform(draw) ad_draw_(ad_random_uniform, (double)(draw))
#define ad_random_normal(draw) ad_draw_(ad_random_normal, (double)(draw))

/* A fraction would be cut off, and so repeat another draw. The library checks the range. */
AD_INLINE_ ad_real ad_draw_(ad_real (*make)(int64_t), double draw)
{
    return ad_is_whole_(draw, (double)INT64_MIN, (double)(INT64_MAX / 2))
               ? make((int64_t)draw)
               : ad_refuse_number_("the draw", draw);
}

/* Chooses the seed and the item, both 0 at first, for what this thread records from now on.
 * A program does not keep them, and a recording whose draws had several cannot be compiled.
 * A failure is also kept on the current recording. */
AD_API_ ad_status ad_random_set(uint64_t seed, int64_t item);

#endif
