/* Loop interchange: orders the dimensions of a parallel loop's launch so that the innermost runs
 * along memory.
 *
 * Each dimension gets a weight, the sum of the logarithms of its strides in all affine accesses, in
 * which a store counts twice as much as a load. The heaviest goes outermost. So a loop over (i, j)
 * on column-major views is launched over (j, i). Dimensions with a single index are left out. */
#include "kernel/bind/writer.h"

#include <math.h>

enum {
    /* The CPU's vectors and tiles end with each row, so a row shorter than this leaves them mostly
     * empty. */
    SHORT_ROW = 16
};

int ad_bind_order_dimensions(ad_launch_writer *w)
{
    double weights[AD_MAX_RANK] = {0};
    const ad_body *body = w->phase->body;
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port port = ad_body_port_of(body, &body->function.code.items[i]);
        if (!ad_body_port_is_access(port) || body->accesses.items[port.which].indirect)
            continue;
        const ad_access *access = &body->accesses.items[port.which];
        const ad_affine offset = ad_access_offset(access, &w->phase->slots[access->slot]);
        for (int d = 0; d < AD_MAX_RANK; d++)
            weights[d] += log2(fmax(fabs((double)offset.coefficients[d]), 1)) *
                          (port.kind == AD_PORT_ELEMENT ? 1 : 2);
    }
    int64_t extents[AD_MAX_RANK];
    for (int d = 0; d < AD_MAX_RANK; d++) {
        extents[d] = w->box->along[d].end - w->box->along[d].begin;
        /* On the CPU, short dimensions go outermost whatever their strides, the shortest first. */
        if (w->plan->space == AD_HOST && extents[d] < SHORT_ROW)
            weights[d] = 1e9 - (double)extents[d];
    }
    /* A dimension's position is the number of those that are heavier, or as heavy and earlier. */
    int rank = 0;
    w->launch->extents[0] = 1;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        w->position[d] = extents[d] > 1 ? 0 : -1;
        for (int e = 0; extents[d] > 1 && e < AD_MAX_RANK; e++)
            w->position[d] +=
                extents[e] > 1 && (weights[e] > weights[d] || (weights[e] == weights[d] && e < d));
        if (extents[d] > 1)
            w->launch->extents[w->position[d]] = extents[d];
        rank += extents[d] > 1;
    }
    return AD_MAX(rank, 1);
}
