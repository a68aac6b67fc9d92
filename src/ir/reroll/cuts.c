/* Moves the cuts of a proposal from its anchors to the best places: see ad_place_cuts.
 *
 * An anchor may lie anywhere in the user's turn. A loop that began there would be right, but would
 * carry the turn's temporaries, and leave half a turn of straight code on each side. */
#include "ir/reroll/repeats.h"

#include "ir/reroll/map.h"

#include <math.h>

enum {
    SAMPLES = 64 /* of the cuts, from which the live values are counted */
};

/* Whether the statement at this distance has one key for all the inner cuts. The outer two are
 * left out, since the code beyond them is no part of the loop. */
static bool all_agree_at(const ad_outline *outline, const ad_repeat *repeat, int64_t distance)
{
    const uint32_t key = ad_statement_key(outline, (uint32_t)(repeat->cuts[1] + distance));
    for (uint32_t t = 2; t < repeat->turns; t++)
        if (ad_statement_key(outline, (uint32_t)(repeat->cuts[t] + distance)) != key)
            return false;
    return true;
}

static bool is_usable(const ad_outline *outline, int64_t cut, ad_ref region)
{
    return cut >= 0 && cut <= outline->count && ad_may_cut(outline, (uint32_t)cut) &&
           ad_region_of_cut(outline, (uint32_t)cut) == region;
}

/* The mean of the live values at a sample of the moved cuts, or infinity if any of those cannot be
 * used. Values that pile up for later code, or were piled up before, are no reason to move the
 * cuts. So it takes off their growth over the distance, and rounds. */
static double live_at(const ad_outline *outline, const ad_repeat *repeat, int64_t distance)
{
    const uint32_t *cuts = repeat->cuts, last = repeat->turns - 1;
    const ad_ref region = ad_region_of_cut(outline, cuts[0]);
    double live = 0, samples = 0;
    for (uint32_t t = 1; t <= last; t += repeat->turns / SAMPLES | 1) {
        if (!is_usable(outline, cuts[t] + distance, region))
            return INFINITY;
        live += outline->live[cuts[t] + distance];
        samples++;
    }
    const double growth = (double)outline->live[cuts[last]] - outline->live[cuts[1]];
    const double span = AD_MAX(cuts[last] - cuts[1], 1);
    return round(live / samples - (double)distance * growth / span);
}

/* How far from a cut, in the direction -1 or 1, the keys go on repeating with this period. */
static int64_t periodic_reach(const ad_outline *outline, int64_t cut, int64_t period, int direction)
{
    int64_t reach = 0;
    for (int64_t s = direction < 0 ? cut - 1 : cut; s >= 0 && s < outline->count; s += direction) {
        if (reach == 2 * period ||
            ad_statement_key(outline, (uint32_t)s) !=
                ad_statement_key(outline, (uint32_t)(s - direction * period)))
            break;
        reach++;
    }
    return reach;
}

/* The distance with the fewest live values. Of several, it is the one that leaves the most turns,
 * unless the turns differ. It is then the first, just after the work that only some turns have, so
 * that each carry takes its next value from that work or from what came before it. */
static int64_t best_distance(const ad_outline *outline, const ad_repeat *repeat)
{
    const uint32_t *cuts = repeat->cuts, turns = repeat->turns;
    int64_t shortest = UINT32_MAX;
    for (uint32_t t = 0; t < turns; t++)
        shortest = AD_MIN(shortest, cuts[t + 1] - cuts[t]);
    int64_t least = 0, most = 0;
    while (1 - least < shortest && all_agree_at(outline, repeat, least - 1))
        least--;
    while (most - least + 1 < shortest && all_agree_at(outline, repeat, most))
        most++;

    const bool turns_differ =
        most - least + 1 < shortest || cuts[turns] - cuts[0] != turns * shortest;
    const int64_t first = AD_MAX(cuts[1] - cuts[0], 1);
    const int64_t last = AD_MAX(cuts[turns] - cuts[turns - 1], 1);
    const int64_t before = periodic_reach(outline, cuts[0], first, -1) + first;
    const int64_t after = periodic_reach(outline, cuts[turns], last, 1) + last;
    int64_t best = 0, most_turns = 0;
    double fewest_live = INFINITY;
    for (int64_t distance = least; distance <= most; distance++) {
        const double live = live_at(outline, repeat, distance);
        const int64_t outer_turns =
            turns_differ ? 0 : (before + distance) / first + (after - distance) / last;
        if (live < fewest_live ||
            (live == fewest_live && isfinite(live) && outer_turns > most_turns)) {
            fewest_live = live;
            most_turns = outer_turns;
            best = distance;
        }
    }
    return best;
}

/* The turns of a proposal that have been seen, by which its ends are extended. */
typedef struct known_turns {
    const ad_outline *outline;
    ad_ref region;
    ad_map counts;        /* by signature */
    uint32_t lengths[16]; /* the first few that differ */
    size_t length_count;
} known_turns;

static ad_status remember(known_turns *known, uint32_t first, uint32_t end)
{
    uint32_t *seen = ad_map_at(&known->counts, ad_signature(known->outline, first, end));
    if (!seen)
        return ad_fail_memory();
    if (!*seen && known->length_count < AD_LENGTH(known->lengths))
        known->lengths[known->length_count++] = end - first;
    ++*seen;
    return AD_OK;
}

/* The other end of the most frequent known turn that begins or ends at a cut, or that cut if there
 * is none. */
static uint32_t further_cut(known_turns *known, uint32_t cut, int direction)
{
    uint32_t best = cut, most = 0;
    for (size_t k = 0; k < known->length_count; k++) {
        const int64_t other = cut + direction * (int64_t)known->lengths[k];
        if (!is_usable(known->outline, other, known->region))
            continue;
        const uint32_t *seen =
            ad_map_at(&known->counts, ad_signature(known->outline, (uint32_t)AD_MIN(cut, other),
                                                   (uint32_t)AD_MAX(cut, other)));
        if (seen && *seen > most) {
            best = (uint32_t)other;
            most = *seen;
        }
    }
    return best;
}

typedef AD_VECTOR(uint32_t) cut_list;

/* Lists the cuts beyond one end of the known turns, from the nearest on. */
static ad_status extend(known_turns *known, uint32_t cut, int direction, cut_list *cuts)
{
    for (uint32_t next; (next = further_cut(known, cut, direction)) != cut; cut = next)
        if (!ad_vector_push(cuts, next))
            return ad_fail_memory();
    return AD_OK;
}

static ad_status list_moved_cuts(known_turns *known, const ad_repeat *repeat, cut_list *cuts)
{
    const int64_t distance = best_distance(known->outline, repeat);
    /* One of the outer cuts has moved into code that may be no part of the loop. */
    const uint32_t first = distance < 0, last = repeat->turns - (distance > 0);
    for (uint32_t t = first; t <= last; t++)
        if (!is_usable(known->outline, repeat->cuts[t] + distance, known->region))
            return AD_OK;
    for (uint32_t t = first; t < last; t++)
        AD_TRY(remember(known, (uint32_t)(repeat->cuts[t] + distance),
                        (uint32_t)(repeat->cuts[t + 1] + distance)));
    AD_TRY(extend(known, (uint32_t)(repeat->cuts[first] + distance), -1, cuts));
    for (size_t k = 0; 2 * k + 1 < cuts->count; k++) {
        const uint32_t nearer = cuts->items[k];
        cuts->items[k] = cuts->items[cuts->count - 1 - k];
        cuts->items[cuts->count - 1 - k] = nearer;
    }
    for (uint32_t t = first; t <= last; t++)
        if (!ad_vector_push(cuts, (uint32_t)(repeat->cuts[t] + distance)))
            return ad_fail_memory();
    return extend(known, (uint32_t)(repeat->cuts[last] + distance), 1, cuts);
}

ad_status ad_place_cuts(const ad_outline *outline, ad_repeat *repeat)
{
    if (repeat->turns < 2)
        return AD_OK;
    known_turns known = {.outline = outline, .region = ad_region_of_cut(outline, repeat->cuts[0])};
    cut_list cuts = {0};
    const ad_status status = list_moved_cuts(&known, repeat, &cuts);
    ad_map_free(&known.counts);
    if (status != AD_OK || !cuts.count) {
        free(cuts.items);
        return status;
    }
    free(repeat->cuts);
    repeat->cuts = cuts.items;
    repeat->turns = (uint32_t)cuts.count - 1;
    return AD_OK;
}
