/* Spells draws in CUDA C++, so that each pair is made once where that is possible.
 *
 * A draw with a constant number looks for its pair among the recent ones. Those of a region whose
 * numbers are one integer plus nearby constants form a *run*, and are all made at the first of
 * them. A run of whole pairs, such as 2k and 2k + 1, is made pair by pair. Any other, such as 3k,
 * 3k + 1 and 3k + 2, shares a pair with a neighbouring turn. It goes through an ad_last_pair
 * (draws.cuh), in the direction of its loop. */
#include "gpu/dialect.h"
#include "gpu/indices.h"
#include "ir/ranges.h"
#include "ops/draws.h"

enum {
    /* How far the numbers of a run may lie from that of its first draw. All of its draws wait in
     * registers. */
    REACH = 7,
    /* How many instructions ahead the rest of a run is sought. */
    SEARCH_LENGTH = 2000,
    /* How many pairs a kernel makes inline, in its regions. The compiler can then overlap one with
     * the work around it, but takes 20 ms longer. */
    MOST_INLINED_PAIRS = 6
};

/* The draws of a run, by their distance from the first one plus REACH. */
typedef struct run {
    ad_ref draws[2 * REACH + 1];
    int lowest, highest;
} run;

/* Prints a call of ad_pair_of or ad_last_pair::draw, from its template arguments on. The draw has
 * the instruction's name plus `distance`. */
static void print_arguments(ad_printer *printer, const ad_instr *draw, int distance)
{
    ad_cuda_printing *state = printer->state;
    const bool is_inlined = printer->depth && state->inlined_pairs < MOST_INLINED_PAIRS;
    state->inlined_pairs += is_inlined;
    ad_print(printer, "<%d, %d>(f, ", (draw->draw & AD_DRAW_NORMAL) != 0, is_inlined);
    ad_print(printer, draw->args[AD_ROW] ? "%v" : "item.draw_row", draw->args[AD_ROW]);
    ad_print(printer, ", %UULL + %i);\n", draw->draw + (uint64_t)distance, draw->args[0]);
}

/* Declares the pair of a draw as the variable d<number>, and returns the number. */
static uint32_t print_pair(ad_printer *printer, const ad_instr *draw, int distance)
{
    const uint32_t number = ad_printer_new_number(printer);
    ad_print(printer, "const ad_draws d%u = ad_pair_of", number);
    print_arguments(printer, draw, distance);
    return number;
}

static void print_half(ad_printer *printer, ad_ref ref, uint32_t pair, bool is_odd)
{
    ad_print_definition(printer, ref, is_odd ? "d%u.odd;\n" : "d%u.even;\n", pair);
}

/* Returns the variable that holds the pair of a draw with a constant number. */
static uint32_t provide_pair(ad_printer *printer, const ad_instr *draw)
{
    ad_cuda_printing *state = printer->state;
    ad_recent_draws pair = {.row = draw->args[AD_ROW], .even_draw = draw->draw - draw->draw % 2};
    for (size_t k = 0; k < AD_MIN(state->pair_count, AD_RECENT_DRAW_PAIRS); k++)
        if (state->recent_pairs[k].even_draw == pair.even_draw &&
            state->recent_pairs[k].row == pair.row)
            return state->recent_pairs[k].variable;
    pair.variable = print_pair(printer, draw, 0);
    state->recent_pairs[state->pair_count % AD_RECENT_DRAW_PAIRS] = pair;
    state->pair_count++;
    return pair.variable;
}

/* A draw's name as an integer of the code plus a constant. */
static ad_split_index split_name(const ad_ir *ir, const ad_instr *draw)
{
    ad_split_index name = ad_index_split(ir, draw->args[0]);
    name.offset += (int64_t)draw->draw;
    return name;
}

/* A draw outside all regions is a run by itself. */
static run find_run(const ad_printer *printer, ad_ref first)
{
    const ad_cuda_printing *state = printer->state;
    const ad_regions *regions = &state->survey->regions;
    const ad_instr *code = printer->ir->code.items;
    const ad_split_index name = split_name(printer->ir, &code[first]);
    const ad_ref owner = regions->owner[first];
    const ad_ref end = owner ? AD_MIN(regions->end[owner], first + SEARCH_LENGTH) : first;
    run r = {.draws = {[REACH] = first}, .lowest = REACH, .highest = REACH};
    for (ad_ref i = first + 1; i < end; i++) {
        if (code[i].kind != AD_DRAW || regions->owner[i] != owner ||
            code[i].args[AD_ROW] != code[first].args[AD_ROW] ||
            printer->printed[i].function == printer->function_count)
            continue;
        const ad_split_index other = split_name(printer->ir, &code[i]);
        if (other.base != name.base || llabs(other.offset - name.offset) > REACH)
            continue;
        const int place = REACH + (int)(other.offset - name.offset);
        r.draws[place] = r.draws[place] ? r.draws[place] : i;
        r.lowest = AD_MIN(r.lowest, place);
        r.highest = AD_MAX(r.highest, place);
    }
    return r;
}

static bool is_whole_pairs(const ad_ir *ir, const run *r)
{
    const ad_split_index lowest = split_name(ir, &ir->code.items[r->draws[r->lowest]]);
    return ad_ir_is_even(ir, lowest.base) && lowest.offset % 2 == 0 &&
           (r->highest - r->lowest) % 2 == 1;
}

static void print_whole_pairs(ad_printer *printer, const run *r)
{
    const ad_instr *first = &printer->ir->code.items[r->draws[REACH]];
    for (int even = r->lowest; even < r->highest; even += 2) {
        if (!r->draws[even] && !r->draws[even + 1])
            continue;
        const uint32_t pair = print_pair(printer, first, even - REACH);
        for (int half = 0; half < 2; half++)
            if (r->draws[even + half])
                print_half(printer, r->draws[even + half], pair, half);
    }
}

/* Whether the numbers of a run fall from one turn to the next. */
static bool falls(const ad_printer *printer, ad_ref draw)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    const ad_ref loop = ad_survey_loop_around(printer->ir, state->survey, draw);
    int64_t stride;
    const bool opposes_counter =
        ad_index_stride(printer->ir, code[draw].args[0], loop, &stride) && stride < 0;
    return opposes_counter != (code[loop].descending != 0);
}

static bool is_in_spread_loop(const ad_survey *survey, ad_ref ref)
{
    while (survey->regions.owner[ref] != AD_REF_NONE)
        ref = survey->regions.owner[ref];
    return survey->facts[ref].turns_in_round > 0;
}

/* The last pair is of use only within a region, and only while the lane's item and the row stay the
 * same. */
static void print_through_last_pair(ad_printer *printer, const run *r)
{
    ad_cuda_printing *state = printer->state;
    const ad_ref ref = r->draws[REACH], *owner = state->survey->regions.owner;
    const ad_instr *first = &printer->ir->code.items[ref];
    const bool lasts =
        owner[ref] != AD_REF_NONE && !is_in_spread_loop(state->survey, ref) &&
        ad_scope_of(printer->ir, &state->survey->regions, first->args[AD_ROW]) == AD_REF_NONE;
    const uint32_t number = ad_printer_new_number(printer);
    if (lasts)
        ad_print(printer, "ad_last_pair &p%u = last_pairs[%u];\n", number, state->last_pairs++);
    else
        ad_print(printer, "ad_last_pair p%u;\n", number);
    const bool backwards = falls(printer, ref);
    for (int k = 0; k <= r->highest - r->lowest; k++) {
        const int place = backwards ? r->highest - k : r->lowest + k;
        if (!r->draws[place])
            continue;
        ad_print_definition(printer, r->draws[place], "p%u.draw", number);
        print_arguments(printer, first, place - REACH);
    }
}

void ad_cuda_print_draw(ad_printer *printer, ad_ref ref)
{
    const ad_instr *draw = &printer->ir->code.items[ref];
    if (draw->args[0] == AD_REF_UNUSED) {
        print_half(printer, ref, provide_pair(printer, draw), draw->draw % 2);
        return;
    }
    const run r = find_run(printer, ref);
    if (is_whole_pairs(printer->ir, &r))
        print_whole_pairs(printer, &r);
    else
        print_through_last_pair(printer, &r);
}
