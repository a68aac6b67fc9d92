/* Turns a parallel loop's additions at neighbouring elements from a scatter into a gather. The
 * adjoint of every stencil has such additions, and made as written they would need atomics:
 *
 *     item i:    y[i] += f(i);    y[i + 1] += g(i)
 *
 * Additions whose indices differ by a constant form a *group*. The first is its *leader*, and the
 * item that touches an element through the leader's access is that element's *owner*. The owner
 * runs the body again as each neighbour that adds to the element, and makes one store:
 *
 *     item j:    y[j] += f(j) + g(j - 1)
 *
 * An addition's *shift* is the distance from the item that makes it to the owner; here the second
 * has the shift 1. The leader's domain grows to hold all the owners.
 *
 * At the border, an owner also runs the body as neighbours that do not exist. An inner loop might
 * not end there, and a check might fail. So in a body with either, only additions without a shift
 * form a group, and phases.c keeps the others apart. */
#include "base/cache/hash.h"
#include "kernel/schedule/steps.h"

#include <string.h>

/* Looks for a shift such that item i of `access` touches what item i + shift of `leader` would.
 * Each index must depend on at most one dimension of the loop, and no two on the same. */
static bool find_shift(const ad_access *leader, const ad_access *access, const ad_view *view,
                       int64_t *shift)
{
    unsigned seen = 0;
    if (leader->slot != access->slot)
        return false;
    for (int v = 0; v < view->spec.rank; v++)
        if (access->index[v].constant != leader->index[v].constant &&
            ad_affine_dimension(&access->index[v]) == AD_NO_DIMENSION)
            return false;
    for (int v = 0; v < view->spec.rank; v++) {
        const ad_affine *own = &access->index[v];
        const int d = ad_affine_dimension(own);
        const int64_t gap = own->constant - leader->index[v].constant;
        if (d == AD_MANY_DIMENSIONS ||
            memcmp(own->coefficients, leader->index[v].coefficients, sizeof own->coefficients) != 0)
            return false;
        if (d != AD_NO_DIMENSION && (seen >> d & 1 || gap % own->coefficients[d] != 0))
            return false;
        if (d != AD_NO_DIMENSION) {
            shift[d] = gap / own->coefficients[d];
            seen |= 1U << d;
        }
    }
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (!(seen >> d & 1) && leader->domain.along[d].begin != access->domain.along[d].begin)
            return false;
    return !ad_view_overlaps_itself(view);
}

/* Hashes what find_shift needs two accesses to have in common. */
static uint64_t hash_of_group(const ad_access *access, const ad_view *view)
{
    ad_hash hash = {.low = access->slot};
    for (int v = 0; v < view->spec.rank; v++) {
        ad_affine index = access->index[v];
        const int d = ad_affine_dimension(&index);
        if (d >= 0) {
            const int64_t step = llabs(index.coefficients[d]);
            index.constant = (index.constant % step + step) % step;
        }
        hash = ad_hash_add(hash, &index, sizeof index);
    }
    return hash.low;
}

/* Adds the output to the group that output l leads, if it fits there. */
static bool join(const ad_schedule *s, ad_output *output, uint32_t l, bool may_shift)
{
    ad_output *leader = &s->outputs[l];
    const ad_access *access = ad_output_access(s, output);
    int64_t shift[AD_MAX_RANK] = {0};
    if (!find_shift(ad_output_access(s, leader), access, &s->slots[access->slot], shift) ||
        (!may_shift && memcmp(shift, output->shift, sizeof shift) != 0))
        return false;
    const ad_box owners = ad_box_shifted(&output->domain, shift);
    leader->domain = ad_box_hull(&leader->domain, &owners);
    output->leader = l;
    memcpy(output->shift, shift, sizeof shift);
    return true;
}

ad_status ad_schedule_form_groups(const ad_schedule *s)
{
    const bool may_shift = !ad_body_has(s->body, AD_LOOP) && !ad_body_has(s->body, AD_CHECK);
    /* A hash table of the leaders, with linear probing. An entry is an output's number plus 1. */
    const size_t size = 2 * s->count + 1;
    AD_SCOPED uint32_t *leaders = ad_array_new(size, sizeof *leaders);
    if (!leaders)
        return ad_fail_memory();
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->leader = o;
        if (output->strategy != AD_STRATEGY_GATHER)
            continue;
        const ad_access *access = ad_output_access(s, output);
        size_t k = hash_of_group(access, &s->slots[access->slot]) % size;
        while (leaders[k] && !join(s, output, leaders[k] - 1, may_shift))
            k = (k + 1) % size;
        if (!leaders[k])
            leaders[k] = o + 1;
    }
    return AD_OK;
}
