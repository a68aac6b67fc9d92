/* A breadth-first search over dependences, whose queue is the list of members: see slice.h. */
#include "ir/passes/adjoint/slice.h"

ad_status ad_slice_init(ad_code_slice *slice, const ad_ir *function, const ad_regions *regions)
{
    const size_t length = function->code.count;
    *slice = (ad_code_slice){.function = function,
                             .regions = regions,
                             .fed_from = ad_array_new(length, sizeof *slice->fed_from),
                             .marks = ad_array_new(length, sizeof *slice->marks),
                             .members = ad_array_new(length, sizeof *slice->members)};
    if (!slice->fed_from || !slice->marks || !slice->members)
        return ad_fail_memory();
    for (ad_ref i = 1; i < length; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (instr->kind == AD_NEXT) {
            slice->fed_from[instr->args[AD_LINK]] = i;
        } else if (ad_instr_has(instr, AD_WRITES_ARRAY)) {
            slice->fed_from[i] = slice->fed_from[instr->args[AD_THE_ARRAY]];
            slice->fed_from[instr->args[AD_THE_ARRAY]] = i;
        }
    }
    return AD_OK;
}

void ad_slice_free(ad_code_slice *slice)
{
    free(slice->fed_from);
    free(slice->marks);
    free(slice->members);
}

void ad_slice_begin(ad_code_slice *slice, ad_ref opener)
{
    slice->opener = opener;
    slice->number++;
    slice->count = 0;
}

static void enqueue(ad_code_slice *slice, ad_ref i)
{
    if (i == AD_REF_ZERO || i == slice->opener || slice->marks[i] == slice->number)
        return;
    slice->marks[i] = slice->number;
    slice->members[slice->count++] = i;
}

static void enqueue_operands(ad_code_slice *slice, ad_ref i)
{
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        enqueue(slice, slice->function->code.items[i].args[k]);
}

static void enqueue_needs(ad_code_slice *slice, ad_ref i)
{
    const ad_instr *instr = &slice->function->code.items[i];
    const ad_ref end = slice->regions->end[slice->opener];
    if (instr->kind == AD_ARRAY) {
        enqueue_operands(slice, i);
        for (ad_ref write = slice->fed_from[i]; write > slice->opener;
             write = slice->fed_from[write])
            if (write < end)
                enqueue(slice, write);
    }
    if (i < slice->opener)
        return;
    enqueue_operands(slice, i);
    enqueue(slice, slice->regions->owner[i]);
    if (instr->kind == AD_CARRY)
        enqueue(slice, slice->fed_from[i]);
    else if (ad_instr_has(instr, AD_OPENS_REGION))
        enqueue(slice, slice->regions->end[i]);
    else if (i == end)
        enqueue_operands(slice, slice->opener);
}

void ad_slice_add(ad_code_slice *slice, ad_ref i)
{
    size_t done = slice->count;
    enqueue(slice, i);
    while (done < slice->count)
        enqueue_needs(slice, slice->members[done++]);
}

bool ad_is_written_between(const ad_code_slice *slice, ad_ref array, ad_ref first, ad_ref last)
{
    ad_ref write = slice->fed_from[array];
    while (write > last)
        write = slice->fed_from[write];
    return write >= first;
}
