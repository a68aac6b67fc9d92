#include "gpu/pieces.h"

/* In units of ad_instr_cost. */
enum {
    WORTH_HOISTING = 24,
    SHORT_ITEM = 32,
    ONE_PIECE = 1200, /* up to here, what the sweep needs stays in registers */
    /* Each warp runs each instruction once, so a piece should fit the instruction cache.
     * But where cutting would only halve the code, its scratch traffic costs more. */
    PIECE = 2000,
    FEW_PIECES = 3 * PIECE,
    STRETCH = 120,
    WORTH_CALLING = 50 /* in long code, which it keeps small and quick to compile */
};

static uint64_t cost_of(const ad_ir *ir, const bool *uniform, bool of_uniform)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        if (uniform[i] == of_uniform &&
            (ir->code.items[i].kind == AD_DRAW || !ad_is_source(ir, &ir->code.items[i])))
            cost += ad_instr_cost(&ir->code.items[i]);
    return cost;
}

/* With one short item per thread, too few loads are under way to fill the memory bus. */
static uint32_t choose_repeats(const ad_ir *ir, uint64_t cost)
{
    for (size_t p = 0; p < ir->ports.count; p++)
        if (ir->ports.items[p].order == AD_ORDER_COLUMNS)
            return 1;
    return cost <= SHORT_ITEM ? 2 : 1;
}

static ad_status hoist(const ad_ir *ir, ad_pieces *pieces)
{
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED bool *varying = ad_array_new(length, sizeof *varying);
    AD_SCOPED uint32_t *home = ad_array_new(length, sizeof *home);
    if (!varying || !home)
        return ad_fail_memory();
    for (ad_ref i = 0; i < length; i++)
        varying[i] = !pieces->uniform[i];
    if (cost_of(ir, pieces->uniform, true) > WORTH_HOISTING)
        AD_TRY(ad_ir_cut(ir, 0, length, varying, PIECE, home, &pieces->hoisted));
    for (ad_ref i = 0; i < length; i++)
        if (ad_is_source(ir, &ir->code.items[i]) || (pieces->uniform[i] && !pieces->hoisted))
            pieces->home[i] = AD_NO_HOME;
        else
            pieces->home[i] = pieces->uniform[i] ? home[i] : pieces->hoisted + pieces->home[i];
    pieces->count += pieces->hoisted;
    return AD_OK;
}

/* A slot is taken again only by a later piece than the last one that reads it. */
static ad_status assign_slots(const ad_ir *ir, ad_pieces *pieces)
{
    ad_lifetime *lifetimes = pieces->lifetimes;
    for (size_t i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        pieces->reductions += instr->kind == AD_REDUCE;
        pieces->has_tallies |= instr->kind == AD_TALLY;
        for (int k = 0; k < 3; k++) {
            const ad_ref arg = instr->args[k];
            const uint32_t home = pieces->home[arg];
            if (!pieces->uniform[arg] && home != AD_NO_HOME && home != pieces->home[i])
                lifetimes[arg] = (ad_lifetime){.born = home, .dies = pieces->home[i] + 1};
        }
    }
    AD_TRY(ad_slots_assign(lifetimes, ir->code.count, pieces->count, &pieces->slots));
    for (size_t i = 0; i < ir->code.count; i++)
        for (int k = 0; k < 3; k++) {
            const ad_ref arg = ir->code.items[i].args[k];
            const uint32_t home = pieces->home[arg];
            if (home < pieces->hoisted && home != pieces->home[i] && !lifetimes[arg].dies)
                lifetimes[arg] = (ad_lifetime){home, pieces->count, pieces->uniforms++};
        }
    return AD_OK;
}

ad_status ad_pieces_cut(ad_ir *ir, ad_pieces *pieces)
{
    *pieces = (ad_pieces){0};
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    if (!uniform)
        return ad_fail_memory();
    const uint64_t cost = cost_of(ir, uniform, false);
    const bool is_long = cost > ONE_PIECE;
    pieces->called = is_long ? WORTH_CALLING : UINT32_MAX;
    pieces->repeats = choose_repeats(ir, cost);
    if (is_long)
        AD_TRY(ad_ir_recompute(ir, (ad_recompute_policy){STRETCH, UINT32_MAX, true}));

    const ad_ref length = (ad_ref)ir->code.count;
    pieces->uniform = ad_ir_uniform(ir);
    pieces->home = ad_array_new(length, sizeof *pieces->home);
    pieces->lifetimes = ad_array_new(length, sizeof *pieces->lifetimes);
    if (!pieces->uniform || !pieces->home || !pieces->lifetimes)
        return ad_fail_memory();
    /* Within one kernel, the compiler would merge what is recomputed with its original. */
    const ad_ref turn = is_long ? ad_ir_turn(ir) : 0;
    const unsigned piece = cost <= FEW_PIECES ? 2 * PIECE : PIECE;
    AD_TRY(ad_ir_cut(ir, 0, turn, pieces->uniform, piece, pieces->home, &pieces->count));
    AD_TRY(ad_ir_cut(ir, turn, length, pieces->uniform, piece, pieces->home, &pieces->count));
    AD_TRY(hoist(ir, pieces));
    return assign_slots(ir, pieces);
}

void ad_pieces_free(ad_pieces *pieces)
{
    free(pieces->uniform);
    free(pieces->home);
    free(pieces->lifetimes);
    free(pieces->steps.items);
}
