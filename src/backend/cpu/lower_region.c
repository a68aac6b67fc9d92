/* Lowers the brackets of a region to the steps that control.c describes. A carry has one location
 * from its first value on, which then also serves as its result. */
#include "backend/cpu/lowering.h"
#include "ir/regions.h"

static void assign(ad_lowering *l, ad_ref instr, uint32_t to, uint32_t from)
{
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_ASSIGN,
                                      .instr = instr,
                                      .out = ad_lowering_use(l, to),
                                      .in = {ad_lowering_use(l, from)}});
}

/* Returns a new location with a copy of the value. It is a scalar if the instruction `like` is. */
static uint32_t copy(ad_lowering *l, ad_ref like, ad_ref value)
{
    const uint32_t location = ad_lowering_new_location(l, like);
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_ASSIGN,
                                      .instr = like,
                                      .out = location,
                                      .in = {ad_lowering_use(l, l->locations[value])}});
    return location;
}

static void enter(ad_lowering *l, ad_ref opener, uint32_t region)
{
    const ad_instr *instr = &l->code[opener];
    const ad_ref carries = (ad_ref)ad_region_carries(&l->plan->ir, opener);
    for (ad_ref c = opener + 1; c <= opener + carries; c++)
        l->locations[c] = copy(l, c, l->code[c].args[AD_VALUE]);
    ad_step step = {.handler = AD_ARITHMETIC_HANDLERS + AD_DO_ENTER, .instr = region};
    for (int k = 0; k < (instr->kind == AD_LOOP ? 2 : 1); k++)
        step.in[k] = l->facts[opener].diverges ? ad_lowering_in_slot(l, instr->args[k])
                                               : l->locations[instr->args[k]];
    if (instr->kind == AD_LOOP)
        l->locations[opener] = ad_lowering_new_location(l, opener);
    step.out = l->locations[opener];
    l->plan->regions.items[region].enter = (uint32_t)l->plan->steps.count;
    ad_lowering_add_step(l, step);
}

/* All carries change at once, so a next value or a stop that is itself a carry is copied first. */
static uint32_t assign_next_values(ad_lowering *l, ad_ref opener)
{
    const ad_ref end = l->facts[opener].end;
    const ad_ref first = end - (ad_ref)ad_region_carries(&l->plan->ir, opener);
    for (ad_ref i = first; i <= end; i++) {
        const ad_ref value = l->code[i].args[AD_VALUE];
        const bool changes = l->code[value].kind == AD_CARRY && l->facts[value].owner == opener &&
                             value != l->code[i].args[AD_LINK];
        l->locations[i] = changes ? copy(l, value, value) : l->locations[value];
    }
    for (ad_ref i = first; i < end; i++)
        if (l->locations[i] != l->locations[l->code[i].args[AD_LINK]])
            assign(l, i, l->locations[l->code[i].args[AD_LINK]], l->locations[i]);
    return l->locations[end];
}

/* The next turn needs the bounds, the counter, the carries and all that comes from outside. */
static void repeat(ad_lowering *l, ad_ref opener, uint32_t region, uint32_t stop)
{
    l->plan->regions.items[region].repeat = (uint32_t)l->plan->steps.count;
    const ad_step entry = l->plan->steps.items[l->plan->regions.items[region].enter];
    ad_lowering_use(l, entry.in[0]);
    ad_lowering_use(l, entry.in[1]);
    ad_lowering_use(l, entry.out);
    for (ad_ref i = opener + 1; i <= l->facts[opener].end; i++) {
        const ad_instr *instr = &l->code[i];
        if (instr->kind == AD_CARRY && l->facts[i].owner == opener)
            ad_lowering_use(l, l->locations[i]);
        else
            for (int k = 0; k < AD_MAX_OPERANDS && l->code[opener].kind == AD_LOOP; k++)
                if (instr->args[k] < opener)
                    ad_lowering_use(l, l->locations[instr->args[k]]);
    }
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_REPEAT,
                                      .instr = region,
                                      .in = {ad_lowering_use(l, stop)}});
}

static void lower_result(ad_lowering *l, ad_ref i, uint32_t region)
{
    const ad_ref link = l->code[i].args[AD_LINK];
    if (l->facts[link].diverges) {
        l->locations[i] = ad_lowering_new_value(l);
        ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_FINAL_COUNTER,
                                          .instr = region,
                                          .out = l->locations[i]});
    } else {
        l->locations[i] = l->facts[i].is_scalar ? l->locations[link] : ad_lowering_in_slot(l, link);
    }
}

ad_ref ad_lower_region(ad_lowering *l, ad_ref opener)
{
    ad_cpu_plan *plan = l->plan;
    const uint32_t region = (uint32_t)plan->regions.count;
    const ad_ref end = l->facts[opener].end, carries = (ad_ref)ad_region_carries(&plan->ir, opener);
    l->failed |=
        !ad_vector_push(&plan->regions, (ad_cpu_region){.opener = opener, .depth = l->depth});
    if (l->failed)
        return end + 1;
    enter(l, opener, region);
    l->depth++;
    plan->depth = AD_MAX(plan->depth, l->depth);
    ad_lower_between(l, opener + 1 + carries, end - carries);
    l->depth--;
    const uint32_t stop = assign_next_values(l, opener);
    if (!l->failed)
        repeat(l, opener, region, stop);
    ad_ref i = end + 1;
    for (; i < plan->ir.code.count && l->code[i].kind == AD_RESULT; i++)
        lower_result(l, i, region);
    return i;
}
