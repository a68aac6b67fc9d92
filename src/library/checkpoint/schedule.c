/* The closed forms of the binomial schedule of schedule.h. With s snapshots, and no step advanced
 * more than r times, the most steps that can be reversed are B(s, r) = (s + r)! / (s! r!). */
#include "library/checkpoint/schedule.h"

#include "base/memory.h"

__extension__ typedef __int128 wide;

/* Where a number of steps lies among the B(s, r). */
typedef struct level {
    wide rounds; /* the least r for which B(s, r) is at least the steps */
    wide below;  /* B(s, r - 1) */
} level;

static level level_of(int64_t steps, int64_t snapshots)
{
    if (snapshots == 1)
        return (level){.rounds = steps - 1, .below = steps - 1};
    level found = {.rounds = 0, .below = 0};
    wide reversible = 1;
    while (reversible < steps) {
        found.below = reversible;
        found.rounds++;
        reversible = reversible * (snapshots + found.rounds) / found.rounds;
    }
    return found;
}

/* Let r be the `rounds` of all the steps. A split is optimal if its first part can be reversed with
 * r - 1, and its second with r. */
int64_t ad_schedule_split(int64_t steps, int64_t snapshots)
{
    const level at = level_of(steps, snapshots);
    const wide shortest_rest = at.below * snapshots / (snapshots + at.rounds - 1);
    return (int64_t)AD_MIN(at.below, steps - shortest_rest);
}

/* The count is r * steps - B(s + 1, r - 1). */
int64_t ad_schedule_advances(int64_t steps, int64_t snapshots)
{
    if (steps < 2)
        return 0;
    const level at = level_of(steps, snapshots);
    const wide count = at.rounds * steps - at.below * (snapshots + at.rounds) / (snapshots + 1);
    return (int64_t)AD_MIN(count, INT64_MAX);
}
