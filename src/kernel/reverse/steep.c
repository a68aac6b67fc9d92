/* Notes which buffers are steep, and defines the influence markers: see steep.h. A buffer holds the
 * id of the node that made it steep, so it stops being steep when another recording begins. */
#include "kernel/reverse/steep.h"

#include "tape/record.h"

#include <math.h>

_Thread_local uint64_t ad_loops_at_branch_points;

/* The marker of a double is the least normal number, and is still recognised when it has grown four
 * million times. A float has no range to spare, so its marker lies amid the subnormal numbers. */
ad_influence_marker ad_influence_marker_of(ad_type type)
{
    return type == AD_FLOAT32 ? (ad_influence_marker){.value = 0x1p-138, .most = 0x1p-126}
                              : (ad_influence_marker){.value = 0x1p-1022, .most = 0x1p-1000};
}

double ad_seed_with_influence_marker(double seed)
{
    return seed == 0 && signbit(seed) ? ad_influence_marker_of(AD_FLOAT64).value : seed;
}

bool ad_view_is_steep(const ad_view *view)
{
    if (!view->buffer || !view->spec.adjoint || !view->buffer->steep_since)
        return false;
    const ad_tape *tape = ad_tape_current();
    while (tape && !ad_tape_owns(tape, view->buffer->steep_since))
        tape = tape->parent;
    return tape != NULL;
}

void ad_view_set_steep(const ad_view *view, bool steep, bool replaced)
{
    if (!ad_tape_current() || !view->buffer || !view->buffer->adjoint)
        return;
    if (steep && !ad_view_is_steep(view))
        view->buffer->steep_since = ad_tape_cursor(ad_tape_current())->next - 1;
    else if (!steep && replaced)
        view->buffer->steep_since = 0;
}
