/* Undo logs, for an array that a loop reads far more often than it writes.
 *
 * Keeping what a convolution reads of its own history would take n^2 doubles. So each write keeps
 * its index and the element that it overwrites. The reverse starts from a copy of the array as the
 * loop left it, undoes the writes of each turn, and reads the copy:
 *
 *     loop 0, n                          loop 0, n, descending
 *       loop 0, i                          set copy[stack[2 i]], stack[2 i + 1]
 *         s += w[i - j] h[j]               loop 0, i, descending
 *       set stack[2 i], i                    w'[i - j] += s' copy[j]
 *       set stack[2 i + 1], h[i]             ...
 *       set h[i], f(s)
 *
 * The copy has one state for the whole reverse of a turn, since values are recalled in any order.
 * That is the state before the turn or the state after it, and reads of any other are kept. */
#include "ir/passes/adjoint/undo.h"

/* How often an instruction can run in all the turns of a loop around it. */
static double runs_within(const ad_code_slice *slice, ad_ref i)
{
    double runs = 1;
    for (ad_ref region = slice->regions->owner[i]; region >= slice->opener;
         region = slice->regions->owner[region])
        runs *= ad_most_turns(&slice->function->code.items[region]);
    return runs;
}

/* How many of the slice's reads the log would spare. It is 0 if an inner region makes one of the
 * others, since that would need a snapshot after all. */
static double spared_reads(const ad_code_slice *slice, const ad_undo_log *log)
{
    double spared = 0;
    for (size_t m = 0; m < slice->count; m++) {
        const ad_ref i = slice->members[m];
        const ad_instr *instr = &slice->function->code.items[i];
        if (i < slice->opener || instr->kind != AD_GET || instr->args[AD_THE_ARRAY] != log->array)
            continue;
        if (ad_log_restores(log, i))
            spared += runs_within(slice, i);
        else if (slice->regions->owner[i] != slice->opener)
            return 0;
    }
    return spared;
}

bool ad_plan_undo_log(const ad_code_slice *slice, ad_ref array, ad_undo_log *log)
{
    const ad_ref loop = slice->opener, end = slice->regions->end[loop];
    double kept = slice->function->code.items[array].size;
    *log = (ad_undo_log){.array = array, .first_write = end};
    for (ad_ref write = slice->fed_from[array]; write > loop; write = slice->fed_from[write]) {
        if (write > end)
            continue;
        if (slice->regions->owner[write] != loop)
            return false;
        log->first_write = write;
        log->last_write = AD_MAX(log->last_write, write);
        kept += AD_LOGGED_DOUBLES * runs_within(slice, write);
    }
    const double after = spared_reads(slice, log);
    log->undoes_first = true;
    const double before = spared_reads(slice, log);
    log->undoes_first = before >= after;
    return AD_MAX(before, after) > kept;
}

void ad_log_write(ad_sweep *s, ad_ref write, ad_place place)
{
    ad_builder *builder = s->builder;
    const ad_instr instr = ad_instr_renamed(s->code[write], s->names);
    const ad_ref index = instr.args[AD_THE_INDEX];
    const ad_ref old = ad_emit_get(builder, instr.args[AD_THE_ARRAY], index);
    ad_emit_write(builder, AD_SET, place.array, place.index, ad_emit_to_real(builder, index));
    ad_emit_write(builder, AD_SET, place.array, ad_place_at(builder, place, 1).index, old);
}

void ad_copy_logged_arrays(ad_sweep *s, ad_ref loop)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    ad_region_run *run = ad_run_of(s, loop);
    for (size_t k = 0; k < region->logs.count; k++) {
        const ad_ref array = region->logs.items[k].array;
        if (!ad_vector_push(&run->rewound,
                            ad_copy_array(s, array, (ad_place){.array = s->names[array]})))
            ad_builder_fail(s->builder, ad_fail_memory());
    }
}

static void undo_write(ad_sweep *s, ad_ref write, ad_ref copy)
{
    ad_builder *builder = s->builder;
    const ad_place place = ad_place_at(builder, s->frame, s->plan->values[write].offset);
    const ad_ref index = ad_emit_get(builder, place.array, place.index);
    const ad_ref old = ad_emit_get(builder, place.array, ad_place_at(builder, place, 1).index);
    ad_emit_write(builder, AD_SET, copy, ad_emit_to_integer(builder, index), old);
}

void ad_undo_writes(ad_sweep *s, ad_ref loop, bool is_first)
{
    const ad_region_plan *region = ad_plan_of_region(s->plan, loop);
    const ad_region_run *run = ad_run_of(s, loop);
    for (size_t k = 0; k < run->rewound.count; k++) {
        const ad_undo_log *log = &region->logs.items[k];
        s->names[log->array] = run->rewound.items[k];
        for (ad_ref i = log->last_write; log->undoes_first == is_first && i >= log->first_write;
             i--)
            if (ad_is_write_to(&s->code[i], log->array))
                undo_write(s, i, run->rewound.items[k]);
    }
}
