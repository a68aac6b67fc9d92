/* The stamps that detect nested forward mode: see nesting.h. */
#include "tape/tangent/nesting.h"

/* A clock for each thread is enough, since a recording and the loop bodies within it stay on one
 * thread. */
static _Thread_local uint64_t now, latest_seed;

ad_nesting_stamp ad_nesting_seed(void)
{
    latest_seed = ++now;
    return (ad_nesting_stamp){.oldest_seed = latest_seed};
}

ad_nesting_stamp ad_nesting_read(void)
{
    return (ad_nesting_stamp){.newest_read = ++now};
}

ad_nesting_stamp ad_nesting_merge(ad_nesting_stamp a, ad_nesting_stamp b)
{
    const bool a_is_older = a.oldest_seed && (!b.oldest_seed || a.oldest_seed < b.oldest_seed);
    return (ad_nesting_stamp){.oldest_seed = a_is_older ? a.oldest_seed : b.oldest_seed,
                              .newest_read = AD_MAX(a.newest_read, b.newest_read)};
}

bool ad_nesting_propagates(int code)
{
    return code != AD_OP_STOP_GRADIENT && !ad_op_has(code, AD_ROUNDS | AD_COMPARISON);
}

bool ad_nesting_has_earlier_seed(ad_nesting_stamp stamp)
{
    return stamp.oldest_seed && stamp.oldest_seed != latest_seed;
}

ad_status ad_nesting_check(ad_nesting_stamp stamp)
{
    if (stamp.oldest_seed >= stamp.newest_read)
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "forward mode does not nest, but this value depends on a tangent that was read "
                   "before; for a second derivative sweep from that tangent with ad_grad, or "
                   "attach zeros to it to hold it constant");
}
