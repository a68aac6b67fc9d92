/* Sorts the boxes by slot and then along each dimension in turn, and splits the list wherever there
 * is a gap. It then does the same with the remainders of their indices, which tell x[8 i + 1] from
 * x[8 i + 2]. A box that ends up by itself is alone. See lone_boxes.h. */
#include "kernel/lone_boxes.h"

#include "kernel/cache.h"
#include "kernel/run/footprint.h"

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

ad_slot_box ad_slot_box_of(const ad_access *access, const ad_view *slots)
{
    ad_slot_box box = {.slot = access->slot};
    if (ad_box_size(&access->domain))
        box.elements = ad_footprint_box(access, &slots[access->slot].spec);
    for (int v = 0; v < AD_MAX_RANK; v++) {
        box.steps[v] = access->indirect;
        for (int d = 0; d < AD_MAX_RANK; d++)
            box.steps[v] = common_divisor(box.steps[v], llabs(access->index[v].coefficients[d]));
    }
    return box;
}

/* A box, and its range in the dimension by which it is being sorted. */
typedef struct entry {
    ad_range range;
    ad_slot_box *box;
} entry;

static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return (a->range.begin > b->range.begin) - (a->range.begin < b->range.begin);
}

/* Returns how many of the sorted entries come before the first gap. */
static size_t before_gap(const entry *entries, size_t count)
{
    size_t k = 1;
    for (int64_t end = entries->range.end; k < count && entries[k].range.begin < end; k++)
        end = AD_MAX(end, entries[k].range.end);
    return k;
}

/* Sets each range to the remainder of the box's indices in dimension v, by a step that all share.
 */
static void take_remainders(entry *entries, size_t count, int v)
{
    int64_t step = 0;
    for (size_t k = 0; k < count; k++)
        step = common_divisor(step, entries[k].box->steps[v]);
    for (size_t k = 0; k < count; k++) {
        const int64_t first = entries[k].box->elements.along[v].begin;
        const int64_t remainder = step ? (first % step + step) % step : 0;
        entries[k].range = (ad_range){remainder, remainder + 1};
    }
}

/* Splits boxes of one slot by the keys from d on: first the ranges, and then the remainders. */
static void split(entry *entries, size_t count, int d)
{
    entries->box->is_alone = count == 1;
    if (count == 1 || d == 2 * AD_MAX_RANK)
        return;
    if (d >= AD_MAX_RANK)
        take_remainders(entries, count, d - AD_MAX_RANK);
    else
        for (size_t k = 0; k < count; k++)
            entries[k].range = entries[k].box->elements.along[d];
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t first = 0, part; first < count; first += part) {
        part = before_gap(entries + first, count - first);
        split(entries + first, part, d + 1);
    }
}

/* Whether different indices, of this slot or of another with a box, may name one element. */
static bool has_aliases(const entry *entries, size_t count, uint32_t slot, const ad_view *slots)
{
    for (const entry *e = entries; e < entries + count; e++)
        if (e->box->slot != slot &&
            ad_buffers_may_share(slots[e->box->slot].buffer, slots[slot].buffer))
            return true;
    return ad_view_overlaps_itself(&slots[slot]);
}

ad_status ad_find_lone_boxes(ad_slot_box *boxes, size_t count, const ad_view *slots)
{
    AD_SCOPED entry *entries = ad_array_new(count, sizeof *entries);
    if (!entries)
        return ad_fail_memory();
    size_t used = 0;
    for (ad_slot_box *box = boxes; box < boxes + count; box++)
        if (ad_box_size(&box->elements))
            entries[used++] = (entry){.range = {box->slot, (int64_t)box->slot + 1}, .box = box};
    qsort(entries, used, sizeof *entries, compare_entries);
    for (size_t first = 0, part; first < used; first += part) {
        part = before_gap(entries + first, used - first);
        if (!has_aliases(entries, used, entries[first].box->slot, slots))
            split(entries + first, part, 0);
    }
    return AD_OK;
}
