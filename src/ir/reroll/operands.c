/* The bundles of the operands of a bundle. The builder orders the operands of a commutative
 * operation by where they lie in the code, which may differ from turn to turn, so those are sorted
 * out. */
#include "ir/reroll/planner.h"

/* How well `value` goes on from `before`, which an operand had in an earlier turn. */
static int likeness(const ad_planner *p, ad_ref before, uint32_t then, ad_ref value, uint32_t now)
{
    if (value == before)
        return 4;
    const int64_t old_turn = ad_turn_of(p, before), new_turn = ad_turn_of(p, value);
    if (old_turn >= 0 && new_turn >= 0) {
        const bool has_same_slot = ad_home_of(p->outline, p->plan, before).slot ==
                                   ad_home_of(p->outline, p->plan, value).slot;
        return 2 * has_same_slot + (then - old_turn == now - new_turn) +
               ((then == old_turn) == (now == new_turn));
    }
    const ad_instr *a = &p->code[before], *b = &p->code[value];
    if (p->outline->is_leaf[before] && p->outline->is_leaf[value])
        return a->kind != b->kind ? 0 : a->kind == AD_CONSTANT || a->port == b->port ? 3 : 1;
    /* A carry starts with a value from outside. */
    return old_turn < then && new_turn < now ? 1 + (a->kind == b->kind && a->op == b->op) : 0;
}

/* Of two loads from one port, the builder puts first the one that was used first. The order of
 * their columns is the more regular. */
static bool are_loads_out_of_order(const ad_planner *p, ad_ref a, ad_ref b)
{
    const ad_instr *x = &p->code[a], *y = &p->code[b];
    return x->kind == AD_LOAD && y->kind == AD_LOAD && x->port == y->port && x->column > y->column;
}

/* Whether an operand is the same as before, or as far from its user. That is the usual case. */
static bool goes_on(const ad_ref *users, const ad_ref *operands, uint32_t then, uint32_t now)
{
    return operands[now] == operands[then] ||
           users[now] - operands[now] == users[then] - operands[then];
}

/* Swaps the two operands in the turns where that makes them go on from the turn before. */
static void untangle(const ad_planner *p, const ad_ref *users, ad_ref *a, ad_ref *b)
{
    for (uint32_t t = 0, last = AD_ABSENT; t < p->turns; t++) {
        if (a[t] == AD_ABSENT)
            continue;
        int gain = 0;
        if (last != AD_ABSENT && goes_on(users, a, last, t) && goes_on(users, b, last, t)) {
            gain = -1;
        } else if (last != AD_ABSENT) {
            const int kept =
                likeness(p, a[last], last, a[t], t) + likeness(p, b[last], last, b[t], t);
            gain = likeness(p, a[last], last, b[t], t) + likeness(p, b[last], last, a[t], t) - kept;
        }
        if (gain > 0 || (!gain && are_loads_out_of_order(p, a[t], b[t]))) {
            const ad_ref first = a[t];
            a[t] = b[t];
            b[t] = first;
        }
        last = t;
    }
}

void ad_sources_of_operands(ad_planner *p, const ad_ref *bundle, ad_source_ref *args)
{
    AD_SCOPED ad_ref *a = ad_new_bundle(p);
    AD_SCOPED ad_ref *b = ad_new_bundle(p);
    AD_SCOPED ad_ref *c = ad_new_bundle(p);
    if (!a || !b || !c)
        return;
    ad_ref *operands[AD_MAX_OPERANDS] = {a, b, c}, used[AD_MAX_OPERANDS] = {0};
    for (uint32_t t = 0; t < p->turns; t++)
        for (int k = 0; k < AD_MAX_OPERANDS && bundle[t] != AD_ABSENT; k++)
            used[k] |= operands[k][t] = p->code[bundle[t]].args[k];
    const ad_instr *model = &p->code[bundle[ad_first_turn(p, bundle)]];
    if (ad_commutes(model)) {
        untangle(p, bundle, a, b);
        used[0] = used[1] |= used[0];
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        args[k] = used[k] ? ad_source_of(p, operands[k]) : 0;
        const ad_operand_role role = ad_kinds[model->kind].operands[k];
        const ad_source_kind kind = p->plan->sources.items[args[k]].kind;
        if ((role == AD_OPERAND_ARRAY || role == AD_OPERAND_LINK) && kind != AD_FROM_OUTSIDE &&
            kind != AD_FROM_SLOT)
            ad_give_up(p);
    }
}
