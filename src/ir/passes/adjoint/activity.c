/* The walks of activity analysis: see activity.h. */
#include "ir/passes/adjoint/activity.h"

#include "ir/fixpoint.h"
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
    const ad_regions *regions;
    const ad_port_role *roles;
    ad_activity *found;
    bool *inverted; /* whether a later operation can make a pole in the value finite */
} analysis;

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

/* Analyses one instruction. Returns whether that changed what is known of a carry or an array, so
 * that instructions which the walk has passed must be looked at again. */
typedef bool step(const analysis *a, ad_ref i);

static bool mark_active(const analysis *a, ad_ref i)
{
    const ad_instr *instr = &a->code[i];
    bool *active = a->found->active;
    if (instr->type == AD_I64 || instr->kind == AD_IF)
        return false;
    active[i] |= reads_argument(instr)
                     ? ad_role_is_active(a->roles[instr->port])
                     : active[instr->args[0]] || active[instr->args[1]] || active[instr->args[2]];
    const ad_ref fed = ad_assigned_by(instr);
    if (fed == AD_REF_NONE || !active[i] || active[fed])
        return false;
    active[fed] = true;
    return true;
}

static bool mark_useful(const analysis *a, ad_ref i)
{
    const ad_instr *instr = &a->code[i];
    bool *useful = a->found->useful, changed = false;
    if (instr->kind == AD_STORE || instr->kind == AD_STORE_ARRAY)
        useful[i] = a->found->active[i] && a->roles[instr->port] != AD_ROLE_NONE;
    useful[i] |= useful[ad_assigned_by(instr)];
    for (int k = 0; useful[i] && k < AD_MAX_OPERANDS; k++) {
        const ad_ref operand = instr->args[k];
        if (useful[operand] || !a->found->active[operand] || !ad_passes_adjoint(instr, k))
            continue;
        useful[operand] = true;
        changed |= ad_is_assignable(&a->code[operand]);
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

static bool mark_inverted(const analysis *a, ad_ref i)
{
    const ad_instr *instr = &a->code[i];
    bool changed = false;
    if (!a->found->active[i] || ad_is_call_part(instr))
        return false;
    if (ad_assigned_by(instr) != AD_REF_NONE)
        a->inverted[i] = a->inverted[ad_assigned_by(instr)];
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_ref operand = instr->args[k];
        if (a->inverted[operand] || !inverts_operand(a, i, k))
            continue;
        a->inverted[operand] = true;
        changed |= ad_is_assignable(&a->code[operand]);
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

static bool mark_singularities(const analysis *a, ad_ref i)
{
    uint8_t *singularities = a->found->singularities;
    if (!a->found->active[i])
        return false;
    singularities[i] |= (uint8_t)singularities_of(a, i);
    const ad_ref fed = ad_assigned_by(&a->code[i]);
    if (fed == AD_REF_NONE || !(singularities[i] & ~singularities[fed]))
        return false;
    singularities[fed] |= singularities[i];
    return true;
}

/* Walks from first to last until nothing changes. A region is walked again at once, or else a chain
 * of n loops could take n walks of the whole code. */
static void walk_forwards(const analysis *a, step *visit)
{
    for (bool again = true; again;) {
        bool changed = false;
        again = false;
        for (ad_ref i = 1; i < a->length; i++) {
            changed |= visit(a, i);
            again |= changed;
            if (changed && a->code[i].kind == AD_END) {
                changed = false;
                i = a->code[i].args[AD_LINK];
            }
        }
    }
}

/* The same from last to first. */
static void walk_backwards(const analysis *a, step *visit)
{
    for (bool again = true; again;) {
        bool changed = false;
        again = false;
        for (ad_ref i = a->length - 1; i > 0; i--) {
            changed |= visit(a, i);
            again |= changed;
            if (changed && ad_instr_has(&a->code[i], AD_OPENS_REGION)) {
                changed = false;
                i = a->regions->end[i];
            }
        }
    }
}

ad_status ad_activity_find(const ad_ir *function, const ad_regions *regions,
                           const ad_port_role *roles, ad_activity *activity)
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
                        .regions = regions,
                        .roles = roles,
                        .found = activity,
                        .inverted = inverted};
    walk_forwards(&a, mark_active);
    walk_backwards(&a, mark_useful);
    walk_backwards(&a, mark_inverted);
    walk_forwards(&a, mark_singularities);
    return AD_OK;
}

void ad_activity_free(ad_activity *activity)
{
    free(activity->active);
    free(activity->useful);
    free(activity->singularities);
}
