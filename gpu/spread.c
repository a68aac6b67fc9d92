/* Decides which loops are spread, and finds their serial parts and terms: see spread.h. */
#include "gpu/spread.h"

#include "gpu/indices.h"
#include "gpu/parameters.h"

enum {
    /* A loop that takes fewer turns does not repay a round. */
    LEAST_TURNS = 8,
    /* With more bytes of terms, a round would have too few turns of each row to coalesce. */
    MOST_TERM_BYTES = 40,
    /* The most that the serial part may cost, in units of ad_instr_cost. Few lanes may be busy in
     * it.
     */
    MOST_SERIAL_COST = 24
};

/* Whether the turns may run in any order and on any lane, as far as the instruction is concerned.
 */
static bool can_run_anywhere(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->kind == AD_SCATTER_ADD)
        return true;
    if (ad_has_port(instr) && ir->ports.items[instr->port].rewritten)
        return false;
    if (instr->kind == AD_GET) {
        const ad_instr *array = &ir->code.items[instr->args[AD_THE_ARRAY]];
        return array->kind != AD_ARRAY && array->args[AD_ROW] == AD_REF_UNUSED &&
               can_run_anywhere(ir, array);
    }
    return !ad_has_effect(instr) && !ad_instr_has(instr, AD_WRITES_ARRAY) &&
           instr->kind != AD_ARRAY && instr->kind != AD_STATUS;
}

/* Whether the instruction accesses neighbouring rows in successive turns, and other rows for each
 * item. */
static bool walks_own_rows(const ad_ir *ir, const ad_survey *survey, const ad_instr *instr,
                           ad_ref loop)
{
    int64_t stride;
    return (instr->kind == AD_GATHER || instr->kind == AD_SCATTER_ADD) &&
           !survey->same[instr->args[AD_ROW]] &&
           ad_index_stride(ir, instr->args[AD_ROW], loop, &stride) && llabs(stride) == 1;
}

/* Marks the operands of a serial instruction that are terms, and returns their bytes. */
static unsigned mark_terms(const ad_ir *ir, const ad_survey *survey, const ad_instr *instr,
                           ad_ref loop)
{
    unsigned bytes = 0;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_ref operand = instr->args[k];
        ad_surveyed *facts = &survey->facts[operand];
        if (operand <= loop || facts->is_serial || facts->is_term || survey->uniform[operand])
            continue;
        facts->is_term = true;
        bytes += ad_term_bytes(&ir->code.items[operand]);
    }
    return bytes;
}

void ad_spread_survey(const ad_ir *ir, const ad_survey *survey, ad_ref loop)
{
    const ad_instr *code = ir->code.items;
    const ad_ref end = survey->regions.end[loop];
    unsigned term_bytes = 0, serial_cost = 0;
    bool gains = false;
    if (code[end].args[AD_VALUE] != AD_REF_UNUSED || code[loop].size < LEAST_TURNS)
        return;
    for (ad_ref i = loop + 1; i < end; i++) {
        const ad_instr *instr = &code[i];
        const bool is_own = survey->regions.owner[i] == loop;
        const bool is_bracket = is_own && (instr->kind == AD_CARRY || instr->kind == AD_NEXT);
        bool is_serial = is_bracket;
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            is_serial |= instr->args[k] > loop && survey->facts[instr->args[k]].is_serial;
        const bool is_arithmetic = instr->kind == AD_APPLY || instr->kind == AD_INTEGER;
        if (!can_run_anywhere(ir, instr) ||
            (is_serial && !is_bracket && !(is_own && is_arithmetic)))
            return;
        gains |= is_own && walks_own_rows(ir, survey, instr, loop);
        survey->facts[i].is_serial = is_serial;
        if (is_serial) {
            serial_cost += ad_instr_cost(instr);
            term_bytes += mark_terms(ir, survey, instr, loop);
        }
    }
    if (!gains || term_bytes > MOST_TERM_BYTES || serial_cost > MOST_SERIAL_COST)
        return;
    const unsigned turns_per_lane = AD_SPREAD_COLUMNS * sizeof(double) / AD_MAX(term_bytes, 1);
    survey->facts[loop].turns_in_round = (uint16_t)(turns_per_lane * AD_WARP);
}
