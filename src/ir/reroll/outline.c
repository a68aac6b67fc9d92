/* The walks that make an outline: see outline.h. */
#include "ir/reroll/outline.h"

#include "ir/integers.h"
#include "ir/reroll/map.h"
#include "ops/special.h"

#include <math.h>

enum {
    SHAPE_DEPTH = 3,
    /* The bound of a loop that is left early says little of its turns. */
    TYPICAL_TURNS = 100
};

static bool is_own_row(const ad_ir *ir, const ad_instr *access)
{
    return access->args[AD_ROW] == AD_REF_UNUSED && access->args[AD_SKIP] == AD_REF_UNUSED &&
           !ir->ports.items[access->port].rewritten;
}

static bool has_plain_stores(const ad_outline *outline)
{
    const ad_ir *ir = outline->ir;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_STORE &&
            (!is_own_row(ir, instr) || outline->regions.owner[i] != AD_REF_NONE ||
             ir->ports.items[instr->port].type != AD_FLOAT64))
            return false;
    }
    return true;
}

bool ad_commutes(const ad_instr *instr)
{
    if (instr->kind == AD_APPLY)
        return ad_op_has(instr->op, AD_COMMUTES);
    if (instr->kind != AD_INTEGER)
        return false;
    const ad_integer_op op = ad_integer_op_of(instr);
    return op == AD_INT_ADD || op == AD_INT_MUL || op == AD_INT_MIN || op == AD_INT_MAX ||
           op == AD_INT_EQ;
}

bool ad_are_joined(const ad_instr *before, const ad_instr *after)
{
    return after->kind == AD_CARRY || after->kind == AD_RESULT || before->kind == AD_NEXT ||
           (ad_is_call_part(after) && after->args[AD_LINK] != AD_REF_UNUSED);
}

bool ad_may_cut(const ad_outline *outline, uint32_t cut)
{
    if (cut == outline->count)
        return true;
    const ad_instr *after = &outline->ir->code.items[outline->position[cut]];
    return !ad_are_joined(after - 1, after);
}

uint64_t ad_function_identity(const ad_function *function)
{
    uint64_t hash = ad_mix(ad_mix(function->inputs, function->outputs), function->spec.replayable);
    hash = ad_mix(ad_mix(hash, (uintptr_t)function->spec.forward), (uintptr_t)function->jacobian);
    hash = ad_mix(hash, (uintptr_t)function->spec.pullback);
    hash = ad_mix(hash, function->wrapped ? 0 : (uintptr_t)function->spec.user);
    const unsigned char *extra = (const unsigned char *)function->extra;
    for (size_t k = 0; k < function->bytes - sizeof *function; k++)
        hash = ad_mix(hash, extra[k]);
    return hash;
}

double ad_region_frequency(const ad_outline *outline, ad_ref region)
{
    const ad_instr *code = outline->ir->code.items;
    double frequency = 1;
    for (; region != AD_REF_NONE; region = outline->regions.owner[region]) {
        const ad_instr *opener = &code[region];
        if (opener->kind != AD_LOOP)
            continue;
        const bool is_counted = ad_is_constant(&code[opener->args[AD_UPPER_BOUND]]) &&
                                code[outline->regions.end[region]].args[AD_VALUE] == AD_REF_UNUSED;
        frequency *= AD_MAX(1, is_counted ? opener->size : AD_MIN(opener->size, TYPICAL_TURNS));
    }
    return frequency;
}

static bool is_leaf(const ad_outline *outline, const ad_instr *instr)
{
    const ad_ir *ir = outline->ir;
    switch (instr->kind) {
    case AD_CONSTANT:
    case AD_INTEGER_CONSTANT:
    case AD_CONSTANTS:
        return true;
    case AD_LOAD:
    case AD_COLUMNS:
        return is_own_row(ir, instr) && instr->type != AD_I64;
    case AD_DRAW:
        return instr->args[AD_ROW] == AD_REF_UNUSED;
    case AD_GET:
        return outline->is_leaf[instr->args[AD_THE_ARRAY]];
    default:
        return ad_applies_integer(instr, AD_INT_ADD) &&
               ad_is_constant(&ir->code.items[instr->args[1]]);
    }
}

/* A small exponent gives faster code, and limits at roots, but only while it is a constant. So it
 * is part of the key. Other operations give 0. */
static uint64_t fixed_exponent(const ad_instr *code, const ad_instr *instr)
{
    const ad_instr *exponent = &code[instr->args[1]];
    if ((instr->op != AD_OP_POW && instr->op != AD_OP_POWI) || exponent->kind != AD_CONSTANT)
        return 0;
    const double halves = 2 * exponent->constant;
    const double most = instr->op == AD_OP_POW ? 2 : AD_SMALL_EXPONENT;
    return fabs(halves) <= 2 * most && halves == floor(halves) ? ad_mix(0, exponent->bits) : 0;
}

static uint32_t key_of(const ad_outline *outline, const ad_instr *instr, size_t depth)
{
    const ad_ir *ir = outline->ir;
    uint64_t immediate = instr->bits;
    if (instr->kind == AD_APPLY)
        immediate ^= fixed_exponent(ir->code.items, instr);
    else if (ad_instr_has(instr, AD_CALLS))
        immediate = ad_function_identity(ir->functions.items[instr->function]);
    else if (instr->kind == AD_STORE && outline->has_plain_stores)
        immediate = instr->port;
    const uint64_t fields = (uint64_t)instr->size << 32 | (depth & 0xff) << 24 |
                            (unsigned)instr->type << 16 | (unsigned)instr->op << 8 | instr->kind;
    return (uint32_t)ad_mix(fields, immediate);
}

static uint8_t cost_from_leaves(const ad_outline *outline, ad_ref i)
{
    const ad_instr *instr = &outline->ir->code.items[i];
    if (!outline->is_leaf[i] && !ad_is_speculable(instr))
        return UINT8_MAX;
    unsigned cost = outline->is_leaf[i] ? 0 : ad_instr_cost(instr);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        cost += outline->cost_from_leaves[instr->args[k]];
    return (uint8_t)AD_MIN(cost, UINT8_MAX);
}

static void list_statements(ad_outline *outline)
{
    const ad_ir *ir = outline->ir;
    size_t depth = 0;
    double frequency = 1;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        outline->is_leaf[i] = is_leaf(outline, instr);
        outline->statement[i] = outline->count;
        outline->cost_from_leaves[i] = cost_from_leaves(outline, i);
        outline->has_checks |= instr->kind == AD_CHECK;
        outline->work += frequency * ad_instr_cost(instr);
        if (outline->is_leaf[i])
            continue;
        outline->key[i] = key_of(outline, instr, depth);
        outline->position[outline->count++] = i;
        if (ad_instr_has(instr, AD_OPENS_REGION)) {
            depth++;
            frequency = ad_region_frequency(outline, i);
        } else if (instr->kind == AD_END) {
            depth--;
            frequency = ad_region_frequency(outline, outline->regions.owner[instr->args[AD_LINK]]);
        }
    }
    outline->position[outline->count] = (ad_ref)ir->code.count;
}

/* Each walk from last to first makes the shapes one level deeper. Leaves all have the shape 0. The
 * first two operands are combined by a sum, since the builder may have swapped them. */
static void hash_shapes(ad_outline *outline)
{
    uint32_t *shape = outline->shape;
    for (int level = 0; level < SHAPE_DEPTH; level++)
        for (uint32_t s = outline->count; s-- > 0;) {
            const ad_ref i = outline->position[s], *args = outline->ir->code.items[i].args;
            const uint64_t operands =
                (uint64_t)shape[args[2]] << 32 | (uint32_t)(shape[args[0]] + shape[args[1]]);
            shape[i] = (uint32_t)ad_mix(outline->key[i], operands);
        }
}

static void hash_prefixes(ad_outline *outline)
{
    const uint64_t base = UINT64_C(0xb504f333f9de6485);
    outline->powers[0] = 1;
    for (uint32_t s = 0; s < outline->count; s++) {
        outline->powers[s + 1] = outline->powers[s] * base;
        outline->prefix[s + 1] = outline->prefix[s] * base + ad_statement_key(outline, s);
    }
}

static void find_last_uses(ad_outline *outline)
{
    ad_ref *last_use = outline->last_use;
    for (ad_ref i = (ad_ref)outline->ir->code.count; i-- > 1;) {
        const ad_ref user = outline->is_leaf[i] ? AD_MAX(last_use[i], i) : i;
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = outline->ir->code.items[i].args[k];
            last_use[operand] = AD_MAX(last_use[operand], user);
        }
    }
}

/* Counts a value as live at the cuts that lie between two instructions. `live` holds differences.
 */
static void add_lifetime(ad_outline *outline, ad_ref from, ad_ref to, uint32_t weight)
{
    if (to <= from)
        return;
    outline->live[outline->statement[from] + 1] += weight;
    outline->live[outline->statement[to] + 1] -= weight;
}

/* A cut through the life of an integer is to be avoided, since an index is better computed in the
 * turn that uses it. So is one between the two draws of a pair, which are made together. */
static void count_live_values(ad_outline *outline)
{
    const ad_instr *code = outline->ir->code.items;
    ad_ref last_draw = AD_REF_NONE;
    for (ad_ref i = 1; i < outline->ir->code.count; i++) {
        if (code[i].kind == AD_DRAW) {
            if (last_draw != AD_REF_NONE && (code[last_draw].draw ^ code[i].draw) == 1)
                add_lifetime(outline, last_draw, i, 1);
            last_draw = i;
        }
        if (!outline->is_leaf[i] || code[i].kind == AD_DRAW)
            add_lifetime(outline, i, outline->last_use[i], code[i].type == AD_I64 ? 4 : 1);
    }
    for (uint32_t s = 0; s < outline->count; s++)
        outline->live[s + 1] += outline->live[s];
}

ad_status ad_outline_make(const ad_ir *ir, ad_outline *outline)
{
    const size_t n = ir->code.count;
    *outline = (ad_outline){.ir = ir,
                            .is_leaf = ad_array_new(n, sizeof *outline->is_leaf),
                            .statement = ad_array_new(n, sizeof *outline->statement),
                            .key = ad_array_new(n, sizeof *outline->key),
                            .shape = ad_array_new(n, sizeof *outline->shape),
                            .last_use = ad_array_new(n, sizeof *outline->last_use),
                            .cost_from_leaves = ad_array_new(n, sizeof *outline->cost_from_leaves),
                            .position = ad_array_new(n + 1, sizeof *outline->position),
                            .live = ad_array_new(n + 1, sizeof *outline->live),
                            .prefix = ad_array_new(n + 1, sizeof *outline->prefix),
                            .powers = ad_array_new(n + 1, sizeof *outline->powers)};
    if (!outline->is_leaf || !outline->statement || !outline->key || !outline->shape ||
        !outline->last_use || !outline->cost_from_leaves || !outline->position || !outline->live ||
        !outline->prefix || !outline->powers)
        return ad_fail_memory();
    AD_TRY(ad_regions_find(ir, &outline->regions));
    outline->has_plain_stores = has_plain_stores(outline);
    list_statements(outline);
    hash_shapes(outline);
    hash_prefixes(outline);
    find_last_uses(outline);
    count_live_values(outline);
    return AD_OK;
}

void ad_outline_free(ad_outline *outline)
{
    ad_regions_free(&outline->regions);
    free(outline->is_leaf);
    free(outline->statement);
    free(outline->key);
    free(outline->shape);
    free(outline->last_use);
    free(outline->cost_from_leaves);
    free(outline->position);
    free(outline->live);
    free(outline->prefix);
    free(outline->powers);
}
