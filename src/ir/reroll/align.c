/* Progressive alignment: see align.h. The body starts as the most frequent variant of the turns.
 * Each other variant is aligned with it once, and adds the statements that found no slot. */
#include "ir/reroll/align.h"

#include "ir/reroll/map.h"

#include <string.h>

enum {
    /* The scores of an alignment. Beginning a gap costs more than a match of keys alone gains, so
     * extra work stays in one piece, and is not matched by chance with other extra work. */
    SAME_KEY = 2,
    SAME_SHAPE = 3, /* or else 1 for each operand that is of the same key */
    NEW_GAP = -6,
    IMPOSSIBLE = INT32_MIN / 2,
    /* How far an alignment may stray beyond what the difference in length forces. */
    BAND = 24,
    /* The cells of dynamic programming, and the entries of `members`, that are allowed for each
     * statement, and besides those. They keep the time linear. */
    CELLS_PER_STATEMENT = 32,
    MEMBERS_PER_STATEMENT = 8,
    SPARE_CELLS = 1 << 18,
    SPARE_MEMBERS = 1 << 21,
    /* A body this many times as long as the longest turn shows that the turns have little in
     * common. */
    MOST_GROWTH = 3
};

/* The turns that have one signature. */
typedef struct variant {
    uint32_t count;
    uint32_t turn; /* the last of them, whose shapes owe the least to the code before the loop */
} variant;

/* The state of the alignment. While the body grows, a slot is named by its first statement. */
typedef struct aligner {
    const ad_outline *outline;
    const ad_repeat *repeat;
    uint32_t *body, *merged; /* the slots in order, and room for the next such list */
    uint32_t slots;
    uint32_t *slot_of; /* for each statement of a variant's turn, from the first cut on */
    int64_t cells_left;
    bool has_given_up;
} aligner;

/* What is left to align once the equal ends are off: statements with slots. */
typedef struct problem {
    uint32_t first, statements;
    const uint32_t *body;
    uint32_t slots;
    int64_t least, width; /* the band: slot - statement is from `least` to `least + width - 1` */
} problem;

/* A cell of the table has the best scores that end in a match and in a gap. These bits say how
 * they were reached. */
enum {
    MATCH_AFTER_GAP = 1,
    GAP_AFTER_GAP = 2,
    GAP_SKIPS_SLOT = 4
};

typedef struct scores {
    int32_t match, gap;
} scores;

static int32_t score_of(const ad_outline *outline, uint32_t a, uint32_t b)
{
    const ad_ref x = outline->position[a], y = outline->position[b];
    if (outline->key[x] != outline->key[y])
        return 0;
    if (outline->shape[x] == outline->shape[y])
        return SAME_KEY + SAME_SHAPE;
    const ad_ref *left = outline->ir->code.items[x].args, *right = outline->ir->code.items[y].args;
    int32_t score = SAME_KEY;
    for (int k = 0; k < 2; k++) {
        const uint32_t key = outline->key[left[k]]; /* 0 for a leaf */
        score += key && (key == outline->key[right[0]] || key == outline->key[right[1]]);
    }
    return score;
}

static void consider_gap(scores from, uint8_t direction, scores *cell, uint8_t *way)
{
    const bool goes_on = from.gap >= from.match + NEW_GAP;
    const int32_t score = goes_on ? from.gap : from.match + NEW_GAP;
    if (score > cell->gap) {
        cell->gap = score;
        *way = (uint8_t)((*way & MATCH_AFTER_GAP) | direction | (goes_on ? GAP_AFTER_GAP : 0));
    }
}

/* Gotoh's algorithm in a band. `row` has the scores of the last row on return. */
static void fill_table(const ad_outline *outline, const problem *p, scores *row, uint8_t *ways)
{
    const scores impossible = {.match = IMPOSSIBLE, .gap = IMPOSSIBLE};
    for (int64_t k = 0; k <= p->width; k++)
        row[k] = impossible;
    for (int64_t i = 0; i <= p->statements; i++)
        for (int64_t k = 0; k < p->width; k++) {
            const int64_t j = i + p->least + k;
            uint8_t *way = &ways[i * p->width + k];
            scores cell = impossible;
            if (j < 0 || j > p->slots) {
                row[k] = cell;
                continue;
            }
            const int32_t gain =
                i && j ? score_of(outline, (uint32_t)(p->first + i - 1), p->body[j - 1]) : 0;
            if (gain) {
                cell.match = AD_MAX(row[k].match, row[k].gap) + gain;
                *way = row[k].gap > row[k].match ? MATCH_AFTER_GAP : 0;
            }
            consider_gap(row[k + 1], 0, &cell, way);
            if (k)
                consider_gap(row[k - 1], GAP_SKIPS_SLOT, &cell, way);
            if (!i && !j)
                cell.match = 0;
            row[k] = cell;
        }
}

/* Follows the best alignment from its end, and writes the merged slots backwards from `end`.
 * Returns where they begin. */
static uint32_t *trace_back(aligner *a, const problem *p, bool in_gap, const uint8_t *ways,
                            uint32_t *end)
{
    for (int64_t i = p->statements, j = p->slots; i || j;) {
        const uint8_t way = ways[i * p->width + j - i - p->least];
        const bool takes_slot = !in_gap || way & GAP_SKIPS_SLOT;
        const bool takes_statement = !in_gap || !takes_slot;
        i -= takes_statement;
        j -= takes_slot;
        *--end = takes_slot ? p->body[j] : (uint32_t)(p->first + i);
        if (takes_statement)
            a->slot_of[p->first + i - a->repeat->cuts[0]] = *end;
        in_gap = way & (in_gap ? GAP_AFTER_GAP : MATCH_AFTER_GAP);
    }
    return end;
}

/* Adds a turn to the body, unless that would use up the cells. */
static ad_status merge(aligner *a, uint32_t turn)
{
    const uint32_t *cuts = a->repeat->cuts;
    problem p = {.first = cuts[turn],
                 .statements = cuts[turn + 1] - cuts[turn],
                 .body = a->body,
                 .slots = a->slots};
    const int32_t alike = SAME_KEY + SAME_SHAPE;
    while (p.statements && p.slots && score_of(a->outline, p.first, *p.body) == alike) {
        a->slot_of[p.first++ - cuts[0]] = *p.body++;
        p.statements--;
        p.slots--;
    }
    while (p.statements && p.slots &&
           score_of(a->outline, p.first + p.statements - 1, p.body[p.slots - 1]) == alike)
        a->slot_of[p.first + --p.statements - cuts[0]] = p.body[--p.slots];

    const int64_t excess = (int64_t)p.slots - p.statements;
    p.least = AD_MAX(AD_MIN(excess, 0) - BAND, -(int64_t)p.statements);
    p.width = AD_MIN(AD_MAX(excess, 0) + BAND, p.slots) - p.least + 1;
    if (!p.slots) { /* The statements are all new, and need no table. */
        const size_t before = (size_t)(p.body - a->body);
        memmove(a->body + before + p.statements, p.body, (a->slots - before) * sizeof *a->body);
        for (uint32_t k = 0; k < p.statements; k++)
            a->body[before + k] = a->slot_of[p.first + k - cuts[0]] = p.first + k;
        a->slots += p.statements;
        return AD_OK;
    }
    a->cells_left -= (p.statements + 1) * p.width + a->slots;
    a->has_given_up = a->cells_left < 0;
    if (a->has_given_up)
        return AD_OK;
    AD_SCOPED scores *row = ad_array_new((size_t)p.width + 1, sizeof *row);
    AD_SCOPED uint8_t *ways = ad_array_new((p.statements + 1) * (size_t)p.width, sizeof *ways);
    if (!row || !ways)
        return ad_fail_memory();
    fill_table(a->outline, &p, row, ways);
    const scores last = row[excess - p.least];
    uint32_t *end = a->merged + p.statements + p.slots;
    const uint32_t *middle = trace_back(a, &p, last.gap > last.match, ways, end);
    const size_t before = (size_t)(p.body - a->body), length = (size_t)(end - middle);
    memmove(a->body + before + length, p.body + p.slots,
            (a->slots - before - p.slots) * sizeof *a->body);
    memcpy(a->body + before, middle, length * sizeof *a->body);
    a->slots += (uint32_t)length - p.slots;
    return AD_OK;
}

/* Sets model[t] to the turn that stands for the variant of turn t, and merges those turns. */
static ad_status merge_variants(aligner *a, uint32_t *model)
{
    const ad_repeat *repeat = a->repeat;
    AD_SCOPED_MAP numbers = {0};
    AD_SCOPED variant *variants = ad_array_new(repeat->turns, sizeof *variants);
    if (!variants)
        return ad_fail_memory();
    uint32_t count = 0, usual = 0;
    for (uint32_t t = 0; t < repeat->turns; t++) {
        uint32_t *number =
            ad_map_at(&numbers, ad_signature(a->outline, repeat->cuts[t], repeat->cuts[t + 1]));
        if (!number)
            return ad_fail_memory();
        const uint32_t length = repeat->cuts[t + 1] - repeat->cuts[t];
        const uint32_t other = *number ? variants[*number - 1].turn : t;
        if (!*number || repeat->cuts[other + 1] - repeat->cuts[other] != length)
            *number = ++count;
        variant *v = &variants[model[t] = *number - 1];
        *v = (variant){.count = v->count + 1, .turn = t};
        if (v->count > variants[usual].count)
            usual = model[t];
    }
    AD_TRY(merge(a, variants[usual].turn));
    uint32_t longest = a->slots;
    for (uint32_t v = 0; v < count && !a->has_given_up; v++) {
        const uint32_t turn = variants[v].turn;
        AD_TRY(v == usual ? AD_OK : merge(a, turn));
        longest = AD_MAX(longest, repeat->cuts[turn + 1] - repeat->cuts[turn]);
        a->has_given_up |= a->slots > MOST_GROWTH * longest + BAND;
    }
    for (uint32_t t = 0; t < repeat->turns; t++)
        model[t] = variants[model[t]].turn;
    return AD_OK;
}

static ad_status list_members(const aligner *a, const uint32_t *model, ad_alignment *alignment)
{
    const uint32_t *cuts = a->repeat->cuts, turns = a->repeat->turns;
    const size_t count = (size_t)a->slots * turns;
    alignment->members = ad_array_new(count, sizeof *alignment->members);
    alignment->homes = ad_array_new(ad_repeat_length(a->repeat), sizeof *alignment->homes);
    if (!alignment->members || !alignment->homes)
        return ad_fail_memory();
    alignment->slots = a->slots;
    memset(alignment->members, 0xff, count * sizeof *alignment->members);
    uint32_t *number_of = a->merged; /* for each slot's first statement, the slot's number */
    for (uint32_t slot = 0; slot < a->slots; slot++)
        number_of[a->body[slot] - cuts[0]] = slot;
    for (uint32_t t = 0; t < turns; t++)
        for (uint32_t k = 0; k < cuts[t + 1] - cuts[t]; k++) {
            const uint32_t slot = number_of[a->slot_of[cuts[model[t]] + k - cuts[0]] - cuts[0]];
            alignment->members[(size_t)slot * turns + t] = a->outline->position[cuts[t] + k];
            alignment->homes[cuts[t] + k - cuts[0]] = (ad_home){.turn = t, .slot = slot};
        }
    return AD_OK;
}

ad_status ad_align(const ad_outline *outline, const ad_repeat *repeat, ad_alignment *alignment)
{
    const size_t length = ad_repeat_length(repeat);
    *alignment = (ad_alignment){.turns = repeat->turns,
                                .first_statement = repeat->cuts[0],
                                .begin = outline->position[repeat->cuts[0]],
                                .end = outline->position[repeat->cuts[repeat->turns] - 1] + 1};
    AD_SCOPED uint32_t *body = ad_array_new(length, sizeof *body);
    AD_SCOPED uint32_t *merged = ad_array_new(length, sizeof *merged);
    AD_SCOPED uint32_t *slot_of = ad_array_new(length, sizeof *slot_of);
    AD_SCOPED uint32_t *model = ad_array_new(repeat->turns, sizeof *model);
    if (!body || !merged || !slot_of || !model)
        return ad_fail_memory();
    aligner a = {.outline = outline,
                 .repeat = repeat,
                 .body = body,
                 .merged = merged,
                 .slot_of = slot_of,
                 .cells_left = (int64_t)(CELLS_PER_STATEMENT * length + SPARE_CELLS)};
    const int64_t allowed = a.cells_left;
    AD_TRY(merge_variants(&a, model));
    alignment->cells = allowed - AD_MAX(a.cells_left, 0);
    const bool is_too_sparse =
        (size_t)a.slots * repeat->turns > MEMBERS_PER_STATEMENT * length + SPARE_MEMBERS;
    return a.has_given_up || is_too_sparse ? AD_OK : list_members(&a, model, alignment);
}

void ad_alignment_free(ad_alignment *alignment)
{
    free(alignment->members);
    free(alignment->homes);
}
