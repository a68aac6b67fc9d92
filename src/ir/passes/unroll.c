/* Unrolling: writes out the turns of each loop whose bounds are constant, and the side of each if
 * whose condition is. The counter becomes a constant, so the builder folds what depends on it,
 * which may give an inner loop constant bounds too:
 *
 *     v2 = loop 0, 2                   v2 = mul v1, v1
 *       v3 = carry v1, of v2     ->    v3 = mul v2, v1
 *       v4 = mul v3, v1
 *       next v4, of v3
 *     end of v2
 *
 * scalarise.c then turns the arrays that have only constant indices left into values. */
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

enum {
    /* A loop that may take this many turns has its bounds from data, or is too long to unroll. */
    UNBOUNDED_TURNS = 1 << 20
};

typedef struct unroller {
    ad_builder *builder;
    const ad_ir *ir;
    const ad_regions *regions;
    double growth; /* how many more instructions may still be written than are read */
    /* These two have an entry for each instruction. A result takes its name from its carry or its
     * loop, whose entries hold the last values once the region is unrolled. */
    ad_ref *names;
    bool *is_unrolled;
    ad_unrolled_turns *counts; /* or NULL */
} unroller;

static bool stops_early(const unroller *u, ad_ref opener)
{
    return u->ir->code.items[u->regions->end[opener]].args[AD_VALUE] != AD_REF_UNUSED;
}

/* About how long one turn of the region is, with the loops in it unrolled if they may be. */
static double turn_length(const unroller *u, ad_ref opener)
{
    double length = 0;
    for (ad_ref i = opener + 1; i < u->regions->end[opener]; i++) {
        const ad_instr *instr = &u->ir->code.items[i];
        if (!ad_instr_has(instr, AD_OPENS_REGION)) {
            length++;
            continue;
        }
        const bool stays =
            instr->kind == AD_IF || stops_early(u, i) || instr->size >= UNBOUNDED_TURNS;
        length += turn_length(u, i) * (stays ? 1 : instr->size);
        i = u->regions->end[i];
    }
    return length;
}

/* The turns that the region takes, or -1 if that is not a constant. */
static int64_t constant_turns(const unroller *u, ad_ref opener)
{
    const ad_instr instr = ad_instr_renamed(u->ir->code.items[opener], u->names);
    const ad_instr *first = ad_builder_at(u->builder, instr.args[0]);
    const ad_instr *second = ad_builder_at(u->builder, instr.args[1]);
    if (!ad_is_constant(first) || !ad_is_constant(second))
        return -1;
    if (instr.kind == AD_IF)
        return first->constant != 0;
    if (second->integer <= first->integer)
        return 0;
    return stops_early(u, opener) ? -1 : second->integer - first->integer;
}

static void copy(unroller *u, ad_ref begin, ad_ref end);

static void write_turns(unroller *u, ad_ref opener, int64_t turns)
{
    const ad_instr *code = u->ir->code.items, *loop = &code[opener];
    const ad_ref count = (ad_ref)ad_region_carries(u->ir, opener);
    const ad_ref carries = opener + 1, nexts = u->regions->end[opener] - count;
    const bool counts = loop->kind == AD_LOOP;
    const int64_t lower = ad_builder_at(u->builder, u->names[loop->args[AD_LOWER_BOUND]])->integer;
    for (ad_ref c = 0; c < count; c++)
        u->names[carries + c] = u->names[code[carries + c].args[AD_VALUE]];
    for (int64_t turn = 0; turn < turns && u->builder->status == AD_OK; turn++) {
        if (counts)
            u->names[opener] = ad_emit_integer_constant(
                u->builder, lower + (loop->descending ? turns - 1 - turn : turn));
        copy(u, carries + count, nexts);
        /* All carries change at once, so their next values wait in the entries of the nexts. */
        for (ad_ref c = 0; c < count; c++)
            u->names[nexts + c] = u->names[code[nexts + c].args[AD_VALUE]];
        for (ad_ref c = 0; c < count; c++)
            u->names[carries + c] = u->names[nexts + c];
    }
    if (counts)
        u->names[opener] = ad_emit_integer_constant(u->builder, lower + turns);
}

/* Unrolls the region if it can and that fits, and returns whether it has. */
static bool unroll(unroller *u, ad_ref opener)
{
    const int64_t turns = constant_turns(u, opener);
    if (turns < 0 || (turns > 1 && (double)turns * turn_length(u, opener) > u->growth))
        return false;
    if (turns > 1)
        u->growth -= (double)(turns - 1) * (u->regions->end[opener] - opener);
    if (u->counts) {
        u->counts[opener].entries++;
        u->counts[opener].turns += (double)turns;
    }
    write_turns(u, opener, turns);
    return true;
}

static void copy(unroller *u, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end; i++) {
        const ad_instr *instr = &u->ir->code.items[i];
        const ad_ref link = instr->args[AD_LINK];
        if (ad_instr_has(instr, AD_OPENS_REGION)) {
            u->is_unrolled[i] = unroll(u, i);
            if (u->is_unrolled[i]) {
                i = u->regions->end[i];
                continue;
            }
        }
        if (instr->kind == AD_RESULT && u->is_unrolled[ad_scope_of(u->ir, u->regions, link)])
            u->names[i] = u->names[link];
        else if (instr->kind == AD_CHECK)
            ad_emit_check(u->builder, u->names[instr->args[AD_VALUE]], instr->status);
        else
            u->names[i] = ad_emit_copy(u->builder, instr, u->names);
    }
}

ad_status ad_ir_unroll_and_count(const ad_ir *ir, size_t growth, ad_ir *unrolled,
                                 ad_unrolled_turns *counts)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(ir);
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    AD_SCOPED bool *is_unrolled = ad_array_new(ir->code.count, sizeof *is_unrolled);
    if (!names || !is_unrolled)
        return ad_fail_memory();
    unroller u = {.builder = &builder,
                  .ir = ir,
                  .regions = &regions,
                  .growth = (double)growth,
                  .names = names,
                  .is_unrolled = is_unrolled,
                  .counts = counts};
    copy(&u, 1, (ad_ref)ir->code.count);
    AD_TRY(ad_builder_finish(&builder, "unroll", unrolled));
    return ad_ir_scalarise(unrolled);
}

ad_status ad_ir_unroll(const ad_ir *ir, size_t growth, ad_ir *unrolled)
{
    return ad_ir_unroll_and_count(ir, growth, unrolled, NULL);
}
