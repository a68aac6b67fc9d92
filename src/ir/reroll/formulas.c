/* Formulas: work that a turn does for itself, though the old code did it elsewhere.
 *
 * The builder merges equal work of different turns, such as the square of one month's volatility,
 * and users compute arrays before their loops. Where such values come from leaves by one cheap
 * expression, computing them in the turn that needs them saves a carry or an array. */
#include "ir/reroll/planner.h"

#include "ir/integers.h"

enum {
    /* The most that a formula may cost. The first allows one exp or a few divisions, but no draw.
     * The second is for work that is only moved into the loop. */
    COST_OF_REPEATING = 32,
    COST_OF_MOVING = 240,
    COST_OF_DRAW = 40
};

ad_shifted ad_split_integer(const ad_planner *p, ad_ref integer)
{
    int64_t shift = 0;
    for (; integer != AD_REF_ZERO && p->outline->is_leaf[integer];
         integer = p->code[integer].args[0]) {
        const ad_instr *instr = &p->code[integer];
        shift =
            ad_iadd(shift, (ad_is_constant(instr) ? instr : &p->code[instr->args[1]])->integer, 0);
    }
    return (ad_shifted){.value = integer, .shift = shift};
}

/* What a formula may do. */
typedef struct allowance {
    int cost;
    bool may_load; /* it runs in no turn that has no use for it, so its rows are in range */
} allowance;

/* Whether one formula gives both values, from leaves and from values that the two share. */
static bool are_alike(const ad_planner *p, ad_ref a, ad_ref b, allowance *left)
{
    const ad_outline *outline = p->outline;
    const ad_instr *x = &p->code[a], *y = &p->code[b];
    if (a == b && a < p->plan->alignment.begin)
        return true;
    if (x->type == AD_I64 || y->type == AD_I64) {
        const ad_ref base = ad_split_integer(p, a).value, other_base = ad_split_integer(p, b).value;
        if (base != a || other_base != b)
            return are_alike(p, base, other_base, left);
    }
    if (outline->is_leaf[a] || outline->is_leaf[b]) {
        const int index = x->kind == AD_DRAW ? 0 : AD_THE_INDEX;
        left->cost -= x->kind == AD_DRAW ? COST_OF_DRAW : 0;
        return left->cost >= 0 && outline->is_leaf[a] && outline->is_leaf[b] &&
               x->kind == y->kind && are_alike(p, x->args[index], y->args[index], left);
    }
    const bool may_load = x->kind == AD_LOAD && left->may_load && !ad_is_ordered(outline->ir, x) &&
                          !outline->ir->ports.items[x->port].rewritten;
    left->cost -= (int)AD_MAX(ad_instr_cost(x), 2);
    if (outline->key[a] != outline->key[b] || left->cost < 0 ||
        !(ad_is_speculable(x) || may_load) || !are_alike(p, x->args[2], y->args[2], left))
        return false;
    if (are_alike(p, x->args[0], y->args[0], left))
        return are_alike(p, x->args[1], y->args[1], left);
    return ad_commutes(x) && are_alike(p, x->args[0], y->args[1], left) &&
           are_alike(p, x->args[1], y->args[0], left);
}

/* What a formula for the bundle may do. Sets *is_moved to whether each turn has a value of its own
 * from before the loop, whose work the formula would only take over. */
static allowance allowance_for(const ad_planner *p, const ad_ref *bundle, bool *is_moved)
{
    uint32_t count = 0, rising = 0;
    for (uint32_t t = 0, last = 0; t < p->turns; t++)
        if (bundle[t] != AD_ABSENT) {
            rising += bundle[t] > last && bundle[t] < p->plan->alignment.begin;
            last = bundle[t];
            count++;
        }
    *is_moved = rising > count - count / 8 - 1;
    return (allowance){.cost = *is_moved ? COST_OF_MOVING : COST_OF_REPEATING,
                       .may_load = count == p->turns};
}

static bool has_formula_of(const ad_planner *p, ad_ref model, ad_ref value, allowance allowed)
{
    return !p->outline->is_leaf[value] && p->outline->key[value] == p->outline->key[model] &&
           are_alike(p, model, value, &allowed);
}

ad_source_ref ad_formula_of(ad_planner *p, const ad_ref *bundle)
{
    const ad_ref model = bundle[ad_first_turn(p, bundle)];
    bool is_moved;
    const allowance allowed = allowance_for(p, bundle, &is_moved);
    uint32_t count = 0;
    for (uint32_t t = p->turns; t-- > 0;) {
        if (bundle[t] != AD_ABSENT && !has_formula_of(p, model, bundle[t], allowed))
            return 0;
        count += bundle[t] != AD_ABSENT;
    }
    if (is_moved) {
        p->plan->moved_size += count;
        p->plan->moved_work += (double)count * ad_instr_cost(&p->code[model]);
    }
    ad_source formula = {.kind = AD_FROM_FORMULA, .index = model};
    ad_sources_of_operands(p, bundle, formula.args);
    return ad_add_source(p, formula);
}

bool ad_take_formula(const ad_planner *p, const ad_ref *bundle, ad_ref *part)
{
    const ad_ref model = bundle[p->turns / 2];
    allowance allowed = allowance_for(p, bundle, &(bool){false});
    allowed.may_load = false;
    uint32_t taken = 0, left = 0;
    for (uint32_t t = 0; model != AD_ABSENT && t < p->turns && 8 * left <= p->turns; t++) {
        const bool has_it = bundle[t] != AD_ABSENT && has_formula_of(p, model, bundle[t], allowed);
        part[t] = has_it ? bundle[t] : AD_ABSENT;
        taken += has_it;
        left += !has_it && bundle[t] != AD_ABSENT;
    }
    return left && 8 * left <= p->turns && taken > 7 * left;
}
