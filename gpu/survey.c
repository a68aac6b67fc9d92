/* Finds the cooperative regions, the groups of additions and the sliding windows: see survey.h. */
#include "gpu/survey.h"

#include "gpu/indices.h"
#include "gpu/parameters.h"
#include "gpu/spread.h"

enum {
    /* Each takes 17 KiB of a block's shared memory, of which a kernel may declare 48. */
    MOST_SLIDING_WINDOWS = 1,
    /* A loop that walks along an array of this size or more finds little of it in the cache. */
    WORTH_PREFETCHING = 128,
    /* How many turns ahead it prefetches. A turn shares its multiprocessor with those of other
     * warps, so two of them outlast a read from memory, and so does one of this many instructions.
     */
    TURNS_AHEAD = 2,
    LONG_TURN = 500,
    MOST_PREFETCHED_ROWS = 64,
    /* 1 / b is computed with a / b only if it follows within this many instructions. It saves too
     * little to hold a register for longer. */
    LONGEST_WAIT_OF_INVERSE = 16
};

static void mark_cooperative(const ad_survey *survey, ad_ref region)
{
    for (; region != AD_REF_NONE; region = survey->regions.owner[region])
        survey->facts[region].is_cooperative = true;
}

/* Whether the addition can be made at once with the group that ends at `last`. */
static bool can_join(const ad_ir *ir, const ad_survey *survey, ad_ref last, ad_ref addition)
{
    const ad_instr *code = ir->code.items;
    const ad_ref index = code[addition].args[AD_THE_INDEX];
    const ad_ref varying = ad_index_varying_part(ir, survey->same, index);
    if (survey->facts[last].place_in_group + 1 == AD_MOST_IN_GROUP ||
        ad_index_varying_part(ir, survey->same, code[last].args[AD_THE_INDEX]) != varying)
        return false;
    /* Where all lanes have one index, the group's sums are added side by side. */
    const ad_split_index own = ad_index_split(ir, index);
    for (; varying == AD_REF_ZERO && last; last = survey->facts[last].previous_in_group) {
        const ad_split_index other = ad_index_split(ir, code[last].args[AD_THE_INDEX]);
        if (other.base != own.base || other.offset == own.offset)
            return false;
    }
    return true;
}

/* Whether no addition may wait past the instruction, because the lanes that add may change there.
 */
static bool ends_groups(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_OPENS_REGION) || instr->kind == AD_END ||
           instr->kind == AD_CHECK || instr->kind == AD_ARRAY;
}

/* Additions outside all regions stay apart, since kernels may be cut between them. */
static ad_status find_groups(const ad_ir *ir, const ad_array_layout *arrays,
                             const ad_survey *survey)
{
    AD_SCOPED ad_ref *last_addition = ad_array_new(ir->code.count, sizeof *last_addition);
    if (!last_addition)
        return ad_fail_memory();
    for (ad_ref i = 1, barrier = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref array = instr->args[AD_THE_ARRAY], last = last_addition[array];
        const ad_ref owner = survey->regions.owner[i];
        barrier = ends_groups(instr) ? i : barrier;
        if (instr->kind != AD_ADD_TO || arrays->places[array].table.memory == AD_IN_NO_MEMORY)
            continue;
        mark_cooperative(survey, owner);
        survey->facts[i].ends_group = true;
        if (owner != AD_REF_NONE && last > barrier && can_join(ir, survey, last, i)) {
            survey->facts[last].ends_group = false;
            survey->facts[i].previous_in_group = last;
            survey->facts[i].place_in_group = survey->facts[last].place_in_group + 1;
        }
        last_addition[array] = i;
    }
    return AD_OK;
}

ad_ref ad_survey_loop_around(const ad_ir *ir, const ad_survey *survey, ad_ref i)
{
    do
        i = survey->regions.owner[i];
    while (i != AD_REF_NONE && ir->code.items[i].kind != AD_LOOP);
    return i;
}

/* Whether the instruction reads the item's own row, whose columns are adjacent, at an index that is
 * the same in all lanes. The lanes' elements are then far apart. */
static bool reads_along_row(const ad_ir *ir, const ad_survey *survey, const ad_instr *instr)
{
    const ad_instr *array = &ir->code.items[instr->args[AD_THE_ARRAY]];
    return instr->kind == AD_GET && array->kind == AD_COLUMNS &&
           array->args[AD_ROW] == AD_REF_UNUSED && array->size >= AD_WINDOW_COLUMNS &&
           ir->ports.items[array->port].order == AD_ORDER_COLUMNS &&
           !ir->ports.items[array->port].rewritten && survey->same[instr->args[AD_THE_INDEX]];
}

/* Whether instruction i reads the same array as `first`, at a constant distance. */
static bool reads_beside(const ad_ir *ir, ad_ref first, ad_ref i, int64_t *offset)
{
    const ad_instr *code = ir->code.items;
    if (code[i].kind != AD_GET || code[i].args[AD_THE_ARRAY] != code[first].args[AD_THE_ARRAY])
        return false;
    const ad_split_index split = ad_index_split(ir, code[i].args[AD_THE_INDEX]);
    *offset = split.offset;
    return split.base == ad_index_split(ir, code[first].args[AD_THE_INDEX]).base;
}

/* The reads of a loop that lie beside one of them, from that one on. */
typedef struct neighbours {
    ad_ref end;          /* of the loop */
    int64_t step;        /* what their indices gain from one turn to the next */
    int64_t least, most; /* of their offsets */
    int64_t count;       /* 0 if the step is 0 or is not constant */
} neighbours;

static neighbours find_neighbours(const ad_ir *ir, const ad_survey *survey, ad_ref first)
{
    const ad_ref loop = ad_survey_loop_around(ir, survey, first);
    neighbours n = {.end = survey->regions.end[loop], .least = INT64_MAX, .most = INT64_MIN};
    if (loop == AD_REF_NONE ||
        !ad_index_stride(ir, ir->code.items[first].args[AD_THE_INDEX], loop, &n.step) || !n.step)
        return n;
    n.step = ir->code.items[loop].descending ? -n.step : n.step;
    int64_t offset;
    for (ad_ref i = first; i < n.end; i++)
        if (reads_beside(ir, first, i, &offset)) {
            n.least = AD_MIN(n.least, offset);
            n.most = AD_MAX(n.most, offset);
            n.count++;
        }
    return n;
}

/* Lets the read `first` prefetch for itself and its neighbours, if they read at least half of the
 * rows between them. */
static void try_prefetch(const ad_ir *ir, const ad_survey *survey, ad_ref first)
{
    const neighbours n = find_neighbours(ir, survey, first);
    if (!n.count || n.most - n.least >= AD_MIN(2 * n.count, MOST_PREFETCHED_ROWS) ||
        llabs(n.step) > INT16_MAX)
        return;
    int64_t offset;
    for (ad_ref i = n.end; i-- > first;)
        if (reads_beside(ir, first, i, &offset))
            survey->facts[i].is_prefetched = true;
    offset = ad_index_split(ir, ir->code.items[first].args[AD_THE_INDEX]).offset;
    survey->facts[first].prefetched_rows = (uint8_t)(n.most - n.least + 1);
    survey->facts[first].prefetch_distance =
        (int32_t)((n.end - first < LONG_TURN ? TURNS_AHEAD : 1) * n.step + n.least - offset);
}

/* Gives a window to the read `first` and its neighbours, if they fit one and use at least half of
 * the columns that they pass. */
static void try_window(const ad_ir *ir, const ad_survey *survey, ad_ref first, ad_ref outermost)
{
    const neighbours n = find_neighbours(ir, survey, first);
    if (!n.count || n.most - n.least >= AD_WINDOW_COLUMNS || llabs(n.step) > 2 * n.count)
        return;
    survey->facts[outermost].sliding_windows++;
    int64_t offset;
    for (ad_ref i = first; i < n.end; i++)
        if (reads_beside(ir, first, i, &offset)) {
            survey->facts[i].window_plus_one = survey->facts[outermost].sliding_windows;
            survey->facts[i].lead =
                (uint8_t)(n.step > 0 ? offset - n.least
                                     : AD_WINDOW_COLUMNS - 1 - (n.most - offset));
            mark_cooperative(survey, survey->regions.owner[i]);
        }
}

/* Makes cooperative the loops around a read of storage that start at their lanes' greatest bound.
 * The lanes then read the same rows at the same time. */
static void keep_in_step(const ad_ir *ir, const ad_survey *survey, ad_ref read)
{
    for (ad_ref loop = ad_survey_loop_around(ir, survey, read); loop;
         loop = ad_survey_loop_around(ir, survey, loop))
        if (ad_starts_at_greatest_bound(&ir->code.items[loop], survey->same))
            mark_cooperative(survey, loop);
}

static ad_status find_early_reads(const ad_ir *ir, const ad_array_layout *arrays,
                                  const ad_survey *survey)
{
    AD_SCOPED ad_ref *last_write = ad_array_new(ir->code.count, sizeof *last_write);
    if (!last_write)
        return ad_fail_memory();
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref array = instr->args[AD_THE_ARRAY], loop = survey->regions.owner[i];
        if (ad_instr_has(instr, AD_WRITES_ARRAY))
            last_write[array] = i;
        survey->facts[i].can_be_read_early =
            instr->kind == AD_GET && arrays->places[array].own.memory >= AD_IN_FIXED_ROWS &&
            array < loop && last_write[array] < loop && ir->code.items[loop].kind == AD_LOOP &&
            ad_index_stride(ir, instr->args[AD_THE_INDEX], loop, &(int64_t){0});
    }
    return AD_OK;
}

/* Given a division, finds the square root or the recent quotient whose derivative it is. Returns
 * AD_REF_NONE if there is none. */
static ad_ref value_with_slope(const ad_instr *code, ad_ref i)
{
    const ad_instr *numerator = &code[code[i].args[0]], *divisor = &code[code[i].args[1]];
    if (numerator->kind != AD_CONSTANT)
        return AD_REF_NONE;
    if (numerator->constant == 0.5 && ad_applies(divisor, AD_OP_ADD) &&
        divisor->args[1] == AD_REF_ZERO && ad_applies(&code[divisor->args[0]], AD_OP_SQRT))
        return divisor->args[0];
    if (numerator->constant != 1)
        return AD_REF_NONE;
    for (ad_ref j = i - 1; j > 0 && i - j <= LONGEST_WAIT_OF_INVERSE; j--)
        if (ad_applies(&code[j], AD_OP_DIV) && code[j].args[1] == code[i].args[1])
            return j;
    return AD_REF_NONE;
}

/* Only values in regions are paired, since in a straight reverse sweep the derivative would wait in
 * a register for too long. */
static void pair_values_with_slopes(const ad_ir *ir, const ad_survey *survey)
{
    const ad_instr *code = ir->code.items;
    const ad_ref *owner = survey->regions.owner;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        if (!ad_applies(&code[i], AD_OP_DIV) || owner[i] == AD_REF_NONE || survey->uniform[i])
            continue;
        const ad_ref value = value_with_slope(code, i);
        if (value != AD_REF_NONE && owner[value] == owner[i])
            survey->facts[value].slope = i;
    }
}

static ad_status count_live_values(const ad_ir *ir, const ad_survey *survey)
{
    AD_SCOPED uint32_t *last_uses = ad_ir_last_uses(ir, NULL);
    AD_SCOPED uint32_t *deaths = ad_array_new(ir->code.count, sizeof *deaths);
    if (!last_uses || !deaths)
        return ad_fail_memory();
    /* A next value takes the register of its carry, so it is not counted. */
    for (ad_ref i = 1; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_NEXT &&
            ir->code.items[i].args[AD_VALUE] > ir->code.items[i].args[AD_LINK])
            last_uses[ir->code.items[i].args[AD_VALUE]] = 0;
    for (ad_ref i = 1, outermost = 0, live = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        outermost = survey->regions.owner[i] == AD_REF_NONE ? i : outermost;
        if (ad_instr_has(instr, AD_HAS_VALUE) && instr->type == AD_F64 && !survey->uniform[i] &&
            last_uses[i] > i) {
            live++;
            deaths[last_uses[i]]++;
        }
        live -= deaths[i];
        survey->facts[outermost].most_live = AD_MAX(survey->facts[outermost].most_live, live);
    }
    return AD_OK;
}

ad_status ad_survey_code(const ad_ir *ir, const ad_partition *partition, ad_survey *survey)
{
    const ad_array_layout *arrays = &partition->arrays;
    *survey = (ad_survey){.uniform = partition->uniform,
                          .facts = ad_array_new(ir->code.count, sizeof *survey->facts)};
    AD_TRY(ad_regions_find(ir, &survey->regions));
    survey->same = arrays->places ? ad_ir_same_in_step(ir) : NULL;
    if (!survey->facts || (arrays->places && !survey->same))
        return ad_fail_memory();
    if (arrays->places) {
        pair_values_with_slopes(ir, survey);
        AD_TRY(count_live_values(ir, survey));
    }
    /* Lanes that are refilled are not in step, and their code has no tables and no storage. */
    if (!arrays->places || partition->refilled_loop != AD_REF_NONE)
        return AD_OK;
    const ad_ref *owner = survey->regions.owner;
    for (ad_ref i = 1, outermost = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        outermost = owner[i] == AD_REF_NONE ? i : outermost;
        if (i == outermost && instr->kind == AD_LOOP)
            ad_spread_survey(ir, survey, i);
        if (survey->facts[outermost].turns_in_round)
            continue;
        if (arrays->places[i].own.memory == AD_IN_GROWING_ROWS)
            for (ad_ref region = owner[i]; region != AD_REF_NONE; region = owner[region])
                survey->facts[region].has_growing_array = true;
        const ad_instr *array = &ir->code.items[instr->args[AD_THE_ARRAY]];
        if (instr->kind == AD_GET && array->kind == AD_ARRAY) {
            keep_in_step(ir, survey, i);
            if (array->size >= WORTH_PREFETCHING && !survey->facts[i].is_prefetched)
                try_prefetch(ir, survey, i);
        }
        if (reads_along_row(ir, survey, instr) && !survey->facts[i].window_plus_one &&
            survey->facts[outermost].sliding_windows < MOST_SLIDING_WINDOWS)
            try_window(ir, survey, i, outermost);
    }
    AD_TRY(find_early_reads(ir, arrays, survey));
    return find_groups(ir, arrays, survey);
}

void ad_survey_free(ad_survey *survey)
{
    ad_regions_free(&survey->regions);
    free(survey->same);
    free(survey->facts);
}
