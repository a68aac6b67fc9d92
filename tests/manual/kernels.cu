/* Runs the CUDA callback of docs/kernels.md, through the call that the page shows in C. */
#include "marks.h"

#include <stdlib.h>

#include "snippets/kernels-launch.h"

/* Nothing is recorded, so nothing is swept. */
static int pullback(const ad_user_call *)
{
    return 1;
}

int main()
{
    if (ad_space_check(AD_CUDA) != AD_OK) {
        puts(ad_last_error());
        return getenv("ADTAPE_REQUIRE_GPU") ? 1 : 77;
    }
    ad_view_spec shape = {};
    shape.rank = 1;
    shape.extents[0] = 3;
    shape.space = AD_CUDA;
    double values[3] = {1, 2, 3};
    ad_view *x, *y;
    ad_view_new(&shape, &x);
    ad_view_new(&shape, &y);
    ad_view_write(x, values, sizeof values);
#include "snippets/kernels-square.inc"
    ad_view_read(y, values, sizeof values);
    ad_view_free(x);
    ad_view_free(y);
    return values[0] == 1 && values[1] == 4 && values[2] == 9 ? 0 : 1;
}
