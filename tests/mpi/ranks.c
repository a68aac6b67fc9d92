/* The helpers that ranks.h declares. */
#include "ranks.h"

ad_tape *joined_tape(void)
{
    ad_tape *tape = begun_tape();
    OK(ad_mpi_join(world));
    return tape;
}

void check_still_works(void)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(rank), y;
    OK(ad_mpi_send_receive(world, ad_mpi_reals(&x, 1), after, 0, ad_mpi_reals(&y, 1), before, 0,
                           NULL));
    SAME(ad_value(y), before);
    y = ad_mul(y, rank + 1);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), after + 1);
}

void check_culprit(int culprit, const char *file, int line)
{
    char words[32];
    snprintf(words, sizeof words, "rank %d: ", culprit);
    check_contains(ad_last_error(), words, file, line);
}
