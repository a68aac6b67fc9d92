/* Classes of anchors, and the proposals that they give: see repeats.h.
 *
 * The run of statements from one anchor to the next is a *gap*, and gaps with the same keys are of
 * one *variant*. Where letters stand for variants, a class with these gaps gives two proposals:
 *
 *     x  a a b a a b a  y  c c c c  z
 *        ^^^^^^^^^^^^^     ^^^^^^^
 *
 * A proposal ends where no variant occurs on both sides. That leaves out first and last turns that
 * were folded or lost dead code, and parts loops that have anchors of one class. */
#include "ir/reroll/repeats.h"

#include "ir/reroll/map.h"

#include <math.h>
#include <string.h>

enum {
    /* Gaps of which no two are alike make a proposal if there are this many, of similar lengths. */
    LEAST_UNLIKE_TURNS = 8,
    /* A gap that occurs once, and is this much longer than eight usual ones, is no turn. */
    LONGEST_EXTRA_WORK = 256,
    /* A value with this many users, which a turn does not compute, can name a class. */
    MANY_USERS = AD_LEAST_TURNS,
    /* How many statements name a class by their keys. */
    KEYS_AHEAD = 24,
    /* In code of more statements, the search ends once it has found one loop for nearly all. */
    LONG_CODE = 1 << 17,
    /* The discount for each turn, in sixteenths of a statement. */
    USUAL_TURN = 4,
    OTHER_TURN = 16
};

/* The ways in which statements are sorted into classes. */
typedef enum classing {
    BY_KEY,
    BY_KEYS_AHEAD,
    BY_SHAPE,
    BY_SHARED_OPERAND,
    CLASSINGS
} classing;

/* A variant of the gaps of one class. */
typedef struct variant {
    uint32_t last_gap, count;
    uint32_t counted_for; /* the number of the proposal that last counted it */
} variant;

/* The state of the search. The last three arrays are for the class at hand. */
typedef struct search {
    const ad_outline *outline;
    size_t least_run;
    const uint32_t *users;
    ad_repeats *repeats;
    bool has_found_all; /* one proposal has one variant, and spans nearly all of the code */
    ad_map listed; /* from a rough description of a proposal to its index in `repeats`, plus 1 */
    uint32_t proposals; /* how many have been weighed */
    uint32_t *next_anchor;
    uint32_t *anchors, *variant_of;
    variant *variants;
} search;

/* Returns the class of a statement, or 0 if it has none. */
static uint64_t class_of(const search *s, classing way, uint32_t statement)
{
    const ad_outline *outline = s->outline;
    const ad_ref i = outline->position[statement], *args = outline->ir->code.items[i].args;
    uint64_t detail = way == BY_SHAPE ? outline->shape[i] : 0;
    if (way == BY_KEYS_AHEAD)
        detail = ad_signature(outline, statement, AD_MIN(statement + KEYS_AHEAD, outline->count));
    for (int k = 0; way == BY_SHARED_OPERAND && k < AD_MAX_OPERANDS; k++)
        if (s->users[args[k]] >= MANY_USERS && outline->cost_from_leaves[args[k]] < UINT8_MAX)
            detail += (uint64_t)args[k] * args[k];
    if ((way == BY_SHARED_OPERAND && !detail) || !ad_may_cut(outline, statement))
        return 0;
    return ad_mix((uint64_t)outline->regions.owner[i] << 32 | outline->key[i], detail);
}

static uint32_t gap_length(const search *s, uint32_t gap)
{
    return s->anchors[gap + 1] - s->anchors[gap];
}

/* The statements that the gaps span, less a guess at those of the body. Each variant is taken to
 * add its difference in length from the most frequent one, and a few statements more. A discount
 * for the number of turns puts a whole step of the user's ahead of its parts. */
static double promise_of(search *s, uint32_t first, uint32_t end)
{
    uint32_t usual = first;
    s->proposals++;
    for (uint32_t gap = first; gap < end; gap++)
        if (s->variants[s->variant_of[gap]].count > s->variants[s->variant_of[usual]].count)
            usual = gap;
    const double usual_length = gap_length(s, usual);
    double longest = 0, differences = 0, overhead = 0;
    for (uint32_t gap = first; gap < end; gap++) {
        overhead += s->variant_of[gap] == s->variant_of[usual] ? USUAL_TURN : OTHER_TURN;
        variant *v = &s->variants[s->variant_of[gap]];
        if (v->counted_for == s->proposals)
            continue;
        v->counted_for = s->proposals;
        longest = fmax(longest, gap_length(s, gap));
        differences += fabs(gap_length(s, gap) - usual_length) + 4;
    }
    const double length = s->anchors[end] - s->anchors[first];
    return (length - longest - fmin(differences, 4 * longest)) * length / (length + overhead / 16);
}

/* Rounds a number to its three leading bits, at most. */
static uint32_t leading_bits(uint32_t x)
{
    const int dropped = AD_MAX(0, 29 - __builtin_clz(x | 1));
    return x >> dropped << dropped;
}

/* Lists the gaps from `first` up to `end` as a proposal, unless a similar one is better. */
static ad_status propose(search *s, uint32_t first, uint32_t end)
{
    const ad_ref *position = s->outline->position;
    const uint32_t turns = end - first, from = s->anchors[first], to = s->anchors[end];
    if (turns < AD_LEAST_TURNS - 1 ||
        position[to] - position[from] < s->least_run * turns / (turns + 1))
        return AD_OK;
    const double promise = promise_of(s, first, end);
    if (promise <= 0)
        return AD_OK;
    bool is_regular = true;
    for (uint32_t gap = first; gap < end; gap++)
        is_regular &= s->variant_of[gap] == s->variant_of[first];
    s->has_found_all |= is_regular && promise > 0.95 * s->outline->count;
    const uint32_t length = leading_bits(to - from);
    const uint64_t description =
        ad_mix((uint64_t)leading_bits(turns) << 32 | length, (from + to) / length);
    uint32_t *listed = ad_map_at(&s->listed, description);
    if (!listed || (!*listed && !ad_vector_push(s->repeats, (ad_repeat){0})))
        return ad_fail_memory();
    if (!*listed)
        *listed = (uint32_t)s->repeats->count;
    ad_repeat *repeat = &s->repeats->items[*listed - 1];
    if (promise <= repeat->promise)
        return AD_OK;
    free(repeat->cuts);
    *repeat = (ad_repeat){.cuts = ad_array_new(turns + 1, sizeof *repeat->cuts),
                          .turns = turns,
                          .is_regular = is_regular,
                          .promise = promise};
    if (!repeat->cuts)
        return ad_fail_memory();
    memcpy(repeat->cuts, s->anchors + first, (turns + 1) * sizeof *repeat->cuts);
    return AD_OK;
}

/* Proposes gaps among which variants recur. Those that are far too long part the proposal. */
static ad_status propose_recurring(search *s, uint32_t first, uint32_t end)
{
    uint64_t total = 0, count = 0;
    for (uint32_t gap = first; gap < end; gap++)
        if (s->variants[s->variant_of[gap]].count > 1) {
            total += gap_length(s, gap);
            count++;
        }
    const uint64_t longest = 8 * total / AD_MAX(count, 1) + LONGEST_EXTRA_WORK;
    for (uint32_t gap = first; gap < end; gap++)
        if (gap_length(s, gap) > longest && s->variants[s->variant_of[gap]].count == 1) {
            AD_TRY(propose(s, first, gap));
            first = gap + 1;
        }
    return propose(s, first, end);
}

/* Folding by the data can make every turn differ a little. So this proposes the runs of gaps whose
 * lengths are within a factor of 1.5 of the mean so far, if few of them are alike. */
static ad_status propose_unlike(search *s, uint32_t gaps)
{
    for (uint32_t first = 0, end; first < gaps; first = end) {
        uint32_t unlike = 0;
        for (end = first + 1; end < gaps; end++) {
            const double mean = (double)(s->anchors[end] - s->anchors[first]) / (end - first);
            if (gap_length(s, end) > 1.5 * mean || 1.5 * gap_length(s, end) < mean)
                break;
            unlike += s->variants[s->variant_of[end]].count == 1;
        }
        if (unlike >= LEAST_UNLIKE_TURNS)
            AD_TRY(propose(s, first, end));
    }
    return AD_OK;
}

static ad_status sort_into_variants(search *s, uint32_t gaps)
{
    AD_SCOPED_MAP numbers = {0};
    uint32_t count = 0, number = 0;
    uint64_t previous = 0;
    for (uint32_t gap = 0; gap < gaps; gap++) {
        const uint64_t signature = ad_signature(s->outline, s->anchors[gap], s->anchors[gap + 1]);
        if (!gap || signature != previous) {
            uint32_t *known = ad_map_at(&numbers, signature);
            if (!known)
                return ad_fail_memory();
            if (!*known) {
                s->variants[count] = (variant){0};
                *known = ++count;
            }
            number = *known - 1;
            previous = signature;
        }
        s->variant_of[gap] = number;
        s->variants[number].last_gap = gap;
        s->variants[number].count++;
    }
    return AD_OK;
}

static ad_status try_class(search *s, uint32_t first_anchor)
{
    uint32_t gaps = 0;
    s->anchors[0] = first_anchor;
    for (uint32_t anchor = first_anchor; (anchor = s->next_anchor[anchor]);)
        s->anchors[++gaps] = anchor;
    if (gaps < AD_LEAST_TURNS - 1)
        return AD_OK;
    AD_TRY(sort_into_variants(s, gaps));
    /* Proposals that follow each other are also proposed as one, from the gap `joint` on. */
    uint32_t joint = 0, joined = 0;
    for (uint32_t gap = 0, first = 0, reach = 0; gap < gaps; gap++) {
        reach = AD_MAX(reach, s->variants[s->variant_of[gap]].last_gap);
        if (gap < reach)
            continue;
        const bool recurs = gap > first;
        if (recurs) {
            AD_TRY(propose_recurring(s, first, gap + 1));
            joined++;
        }
        if (joined > 1 && (!recurs || gap + 1 == gaps))
            AD_TRY(propose_recurring(s, joint, gap + recurs));
        if (!recurs) {
            joint = gap + 1;
            joined = 0;
        }
        first = gap + 1;
    }
    return propose_unlike(s, gaps);
}

/* Links each statement to the next of its class, and tries each class. */
static ad_status try_classes(search *s, classing way)
{
    AD_SCOPED_MAP earliest = {0}; /* for each class, its first anchor so far, plus 1 */
    for (uint32_t statement = s->outline->count; statement-- > 0;) {
        const uint64_t its_class = class_of(s, way, statement);
        if (!its_class)
            continue;
        uint32_t *anchor = ad_map_at(&earliest, its_class);
        if (!anchor)
            return ad_fail_memory();
        s->next_anchor[statement] = *anchor ? *anchor - 1 : 0;
        *anchor = statement + 1;
    }
    for (size_t e = 0; e < earliest.size; e++)
        if (earliest.entries[e].value)
            AD_TRY(try_class(s, earliest.entries[e].value - 1));
    return AD_OK;
}

static int by_falling_promise(const void *a, const void *b)
{
    const ad_repeat *x = a, *y = b;
    if (x->promise != y->promise)
        return x->promise > y->promise ? -1 : 1;
    if (x->cuts[0] != y->cuts[0])
        return x->cuts[0] < y->cuts[0] ? -1 : 1;
    return (x->turns > y->turns) - (x->turns < y->turns);
}

ad_status ad_find_repeats(const ad_outline *outline, size_t least_run, ad_repeats *repeats)
{
    const size_t n = outline->count + 1;
    AD_SCOPED uint32_t *users = ad_ir_use_counts(outline->ir);
    AD_SCOPED uint32_t *next_anchor = ad_array_new(n, sizeof *next_anchor);
    AD_SCOPED uint32_t *anchors = ad_array_new(n, sizeof *anchors);
    AD_SCOPED uint32_t *variant_of = ad_array_new(n, sizeof *variant_of);
    AD_SCOPED variant *variants = ad_array_new(n, sizeof *variants);
    if (!users || !next_anchor || !anchors || !variant_of || !variants)
        return ad_fail_memory();
    search s = {.outline = outline,
                .least_run = least_run,
                .users = users,
                .repeats = repeats,
                .next_anchor = next_anchor,
                .anchors = anchors,
                .variant_of = variant_of,
                .variants = variants};
    ad_status status = AD_OK;
    for (classing way = 0; way < CLASSINGS && status == AD_OK; way++)
        if (!s.has_found_all || outline->count <= LONG_CODE)
            status = try_classes(&s, way);
    ad_map_free(&s.listed);
    if (status == AD_OK && repeats->count)
        qsort(repeats->items, repeats->count, sizeof *repeats->items, by_falling_promise);
    return status;
}

void ad_repeats_free(ad_repeats *repeats)
{
    for (size_t r = 0; r < repeats->count; r++)
        free(repeats->items[r].cuts);
    free(repeats->items);
}
