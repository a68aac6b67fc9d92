/* The walks of activity analysis: see activity.h. */
#include "ir/passes/adjoint/activity.h"

#include "ir/singular.h"

/* A bit for ad_activity.singularities, beside those of ad_singularity: the value follows a pole
 * that some operation makes finite again. It outlives AD_POLE, so that the adjoints of all later
 * values keep track of their influence. */
enum {
    AFTER_POLE = 1 << 7
};
_Static_assert((int)AFTER_POLE > (int)AD_QUANTILE, "the bit must be free");

typedef struct analysis {
    const ad_instr *code;
    ad_ref length;
    const ad_port_role *roles;
    ad_activity *found;
    bool *inverted; /* whether a later operation can make a pole in the value finite */
} analysis;

/* The carry or the array that receives the instruction's value, or AD_REF_NONE. */
static ad_ref fed_by(const ad_instr *instr)
{
    if (instr->kind == AD_NEXT)
        return instr->args[AD_LINK];
    return ad_instr_has(instr, AD_WRITES_ARRAY) ? instr->args[AD_THE_ARRAY] : AD_REF_NONE;
}

static bool reads_argument(const ad_instr *instr)
{
    return instr->kind == AD_LOAD || instr->kind == AD_COLUMNS;
}

bool ad_passes_adjoint(const ad_instr *instr, int k)
{
    switch (instr->kind) {
    case AD_APPLY:
        return ad_op_zero_kind(instr->op, k) != AD_ZERO_ALWAYS;
    case AD_STORE:
    case AD_STORE_ARRAY:
    case AD_CARRY:
    case AD_NEXT:
    case AD_GET:
        return k == 0;
    case AD_SET:
    case AD_ADD_TO:
        return k == AD_THE_ELEMENT;
    case AD_RESULT:
        return k == AD_LINK;
    default:
        return ad_is_call_part(instr) && k != AD_SKIP;
    }
}

/* This and the next three make one walk, and return whether another is needed. */
static bool mark_active(const analysis *a)
{
    bool *active = a->found->active, changed = false;
    for (ad_ref i = 1; i < a->length; i++) {
        const ad_instr *instr = &a->code[i];
        if (instr->type == AD_I64 || instr->kind == AD_IF)
            continue;
        active[i] |= reads_argument(instr) ? ad_role_is_active(a->roles[instr->port])
                                           : active[instr->args[0]] || active[instr->args[1]] ||
                                                 active[instr->args[2]];
        const ad_ref fed = fed_by(instr);
        if (fed != AD_REF_NONE && active[i] && !active[fed] && a->code[fed].type != AD_I64) {
            active[fed] = true;
            changed = true;
        }
    }
    return changed;
}

static bool mark_useful(const analysis *a)
{
    bool *useful = a->found->useful, changed = false;
    for (ad_ref i = a->length; i-- > 1;) {
        const ad_instr *instr = &a->code[i];
        if (instr->kind == AD_STORE || instr->kind == AD_STORE_ARRAY)
            useful[i] = a->found->active[i] && a->roles[instr->port] != AD_ROLE_NONE;
        useful[i] |= useful[fed_by(instr)];
        for (int k = 0; useful[i] && k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr->args[k];
            if (useful[operand] || !a->found->active[operand] || !ad_passes_adjoint(instr, k))
                continue;
            useful[operand] = true;
            changed |= a->code[operand].kind == AD_CARRY || a->code[operand].kind == AD_ARRAY;
        }
    }
    return changed;
}

static bool inverts_operand(const analysis *a, ad_ref i, int k)
{
    const ad_instr *instr = &a->code[i];
    if (instr->kind != AD_APPLY)
        return a->inverted[i] && ad_passes_adjoint(instr, k);
    return ad_use_inverts_poles((ad_use){.code = a->code, .user = i, .k = k}) ||
           (a->inverted[i] && ad_op_keeps_poles(instr->op));
}

static bool mark_inverted(const analysis *a)
{
    bool changed = false;
    for (ad_ref i = a->length; i-- > 1;) {
        const ad_instr *instr = &a->code[i];
        if (!a->found->active[i] || ad_is_call_part(instr))
            continue;
        if (fed_by(instr) != AD_REF_NONE)
            a->inverted[i] = a->inverted[fed_by(instr)];
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr->args[k];
            if (a->inverted[operand] || !inverts_operand(a, i, k))
                continue;
            a->inverted[operand] = true;
            changed |= a->code[operand].kind == AD_CARRY || a->code[operand].kind == AD_ARRAY;
        }
    }
    return changed;
}

/* A pole that nothing inverts is left out, since any slope of 0 that follows it outweighs it. */
static unsigned singularities_of(const analysis *a, ad_ref i)
{
    const ad_instr *instr = &a->code[i];
    /* What other code has computed may have come through a root. */
    const bool is_unknown =
        instr->kind == AD_CALL_RESULT ||
        (reads_argument(instr) && a->roles[instr->port] == AD_ROLE_ACTIVE_SINGULAR);
    unsigned all = is_unknown ? AD_BRANCH_POINT : AD_SMOOTH;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const unsigned inherited = a->found->singularities[instr->args[k]];
        if (a->found->active[instr->args[k]])
            all |= instr->kind == AD_APPLY
                       ? ad_use_passes_on((ad_use){.code = a->code, .user = i, .k = k}, inherited)
                       : inherited;
    }
    if (!a->inverted[i])
        return all & ~AD_POLE;
    return all & AD_POLE ? all | AFTER_POLE : all;
}

static bool mark_singularities(const analysis *a)
{
    uint8_t *singularities = a->found->singularities;
    bool changed = false;
    for (ad_ref i = 1; i < a->length; i++) {
        if (!a->found->active[i])
            continue;
        singularities[i] |= (uint8_t)singularities_of(a, i);
        const ad_ref fed = fed_by(&a->code[i]);
        if (fed != AD_REF_NONE && singularities[i] & ~singularities[fed]) {
            singularities[fed] |= singularities[i];
            changed = true;
        }
    }
    return changed;
}

ad_status ad_activity_find(const ad_ir *function, const ad_port_role *roles, ad_activity *activity)
{
    const size_t length = function->code.count;
    activity->active = ad_array_new(length, sizeof *activity->active);
    activity->useful = ad_array_new(length, sizeof *activity->useful);
    activity->singularities = ad_array_new(length, sizeof *activity->singularities);
    AD_SCOPED bool *inverted = ad_array_new(length, sizeof *inverted);
    if (!activity->active || !activity->useful || !activity->singularities || !inverted)
        return ad_fail_memory();
    const analysis a = {.code = function->code.items,
                        .length = (ad_ref)length,
                        .roles = roles,
                        .found = activity,
                        .inverted = inverted};
    bool (*const walks[])(const analysis *) = {mark_active, mark_useful, mark_inverted,
                                               mark_singularities};
    for (size_t w = 0; w < AD_LENGTH(walks); w++)
        for (bool again = true; again;)
            again = walks[w](&a);
    return AD_OK;
}

void ad_activity_free(ad_activity *activity)
{
    free(activity->active);
    free(activity->useful);
    free(activity->singularities);
}
