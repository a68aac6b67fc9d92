/* Spells the start of a spread loop (spread.h) in CUDA C++:
 *
 *     for (ad_round round; round.begin(the item's remaining turns, ...);) {
 *         for (each place of the round, a lane for each) {
 *             the counter, the item and the outer values of the lane that owns the place
 *             all of the turn but its serial part, and then terms[place] = ...
 *         }
 *         for (int place = round.first; place < round.first + round.count; place++, counter++) {
 *             the terms of the place
 *
 * The printer then finds only the serial part unwritten, and goes on as in any loop. */
#include "gpu/dialect.h"
#include "gpu/spread.h"

enum {
    /* A turn with fewer instructions waits for memory, so several are under way at once. */
    SHORT_TURN = 60
};

/* Prints the element for the current place of the term that lies this many bytes into each turn's.
 */
static void print_term(ad_printer *printer, ad_ref loop, ad_ref term, unsigned offset)
{
    const ad_cuda_printing *state = printer->state;
    const ad_value_type type = printer->ir->code.items[term].type;
    ad_print(printer, "((%s *)((char *)tile + %u))[place]",
             type == AD_BOOL  ? "bool"
             : type == AD_I64 ? "long long"
                              : "double",
             offset * state->survey->facts[loop].turns_in_round);
}

static void print_terms(ad_printer *printer, ad_ref loop, bool writes)
{
    const ad_cuda_printing *state = printer->state;
    unsigned offset = 0;
    for (ad_ref i = loop + 1; i < state->survey->regions.end[loop]; i++) {
        if (!state->survey->facts[i].is_term)
            continue;
        if (writes)
            ad_print(printer, "if (place < round.total) ");
        else
            ad_print_definition(printer, i, "");
        print_term(printer, loop, i, offset);
        ad_print(printer, writes ? " = %v;\n" : ";\n", i);
        offset += ad_term_bytes(&printer->ir->code.items[i]);
    }
}

/* Lets each value of the item that the parallel part takes from outside stand for the owner's. The
 * variables that stood for them are left in `own`, by instruction. */
static void borrow_outer_values(ad_printer *printer, ad_ref loop, uint32_t *own)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    for (ad_ref i = loop + 1; i < state->survey->regions.end[loop]; i++)
        for (int k = 0; k < AD_MAX_OPERANDS && !state->survey->facts[i].is_serial; k++) {
            const ad_ref value = code[i].args[k];
            if (value >= loop || own[value] || state->survey->uniform[value] ||
                !ad_instr_has(&code[value], AD_HAS_VALUE))
                continue;
            own[value] = printer->printed[value].variable;
            ad_print_definition(printer, value, "__shfl_sync(AD_WHOLE_WARP, v%u, turn.owner);\n",
                                own[value]);
        }
}

/* Shared values are written again if the serial part needs them, so they are no terms. */
static void print_parallel_part(ad_printer *printer, ad_ref loop, uint32_t *own)
{
    ad_cuda_printing *state = printer->state;
    const ad_ref end = state->survey->regions.end[loop];
    own[loop] = printer->printed[loop].variable;
    ad_print(
        printer,
        "#pragma unroll %d\nfor (int start = 0; start < round.total; start += AD_WARP) {\n"
        "const int place = start + item.lane;\n"
        "const ad_turn turn = round.turn_at(place);\n"
        "const ad_item owners_item = round.item_of(f, item, turn, place), &item = owners_item;\n",
        end - loop < SHORT_TURN ? 4 : 1);
    ad_print_definition(printer, loop,
                        "__shfl_sync(AD_WHOLE_WARP, v%u, turn.owner) %s turn.number;\n", own[loop],
                        printer->ir->code.items[loop].descending ? "- 1 -" : "+");
    borrow_outer_values(printer, loop, own);
    printer->depth++;
    for (ad_ref i = loop + 1; i < end; i++)
        if (!state->survey->facts[i].is_serial && state->survey->regions.owner[i] == loop)
            ad_print_instr(printer, i);
    printer->depth--;
    print_terms(printer, loop, true);
    ad_print(printer, "}\n__syncwarp();\n");
    state->pair_count = 0;
    for (ad_ref i = 1; i < end; i++)
        if (i <= loop && own[i])
            ad_printer_bind(printer, i, own[i]);
        else if (i > loop && state->survey->uniform[i])
            printer->printed[i].function = 0;
}

void ad_cuda_print_spread_loop(ad_printer *printer, ad_ref loop)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[loop];
    AD_SCOPED uint32_t *own = ad_array_new(loop + 1, sizeof *own);
    if (!own) {
        printer->failed = true;
        return;
    }
    ad_print(printer, "for (ad_round round; round.begin(item, %i, %i, %u);) {\n",
             instr->descending ? instr->args[AD_LOWER_BOUND] : loop,
             instr->descending ? loop : instr->args[AD_UPPER_BOUND],
             state->survey->facts[loop].turns_in_round);
    print_parallel_part(printer, loop, own);
    ad_print(printer, "for (int place = round.first; place < round.first + round.count; place++");
    ad_print(printer, instr->descending ? ") {\n%v--;\n" : ", %v++) {\n", loop);
    print_terms(printer, loop, false);
}
