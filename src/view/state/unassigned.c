/* Marks a buffer as holding leftovers, and fills it with NaN if they could be read. See
 * unassigned.h. */
#include "view/state/unassigned.h"

#include "view/state/fingerprints.h"

void ad_buffer_mark_unassigned(ad_buffer *buffer)
{
    buffer->unassigned = atomic_load(&buffer->writes) + 1;
}

ad_status ad_buffer_poison_unassigned(ad_buffer *buffer)
{
    if (!buffer->unassigned)
        return AD_OK;
    const bool written = buffer->unassigned != atomic_load(&buffer->writes) + 1;
    const ad_view whole = ad_buffer_view(buffer);
    buffer->unassigned = 0;
    return written ? AD_OK : ad_poison_values(&whole);
}
