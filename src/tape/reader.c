/* Decoding a tape's records: see reader.h, and format.h for the format. */
#include "tape/reader.h"

#include <string.h>

static const ad_tape_record_ *record_at(const ad_tape *tape, uint64_t node, int *code)
{
    const ad_tape_block *block = ad_storage_block_of(tape, node);
    *code = ad_block_codes(block)[node - block->first].op;
    return &ad_block_records(block)[node - block->first];
}

int ad_tape_code(const ad_tape *tape, uint64_t node)
{
    int code;
    record_at(tape, node, &code);
    return code;
}

static size_t operand_count(int code, const ad_tape_record_ *record)
{
    if (code < AD_OP_COUNT)
        return (size_t)ad_ops[code].arity;
    if (code == AD_CODE_GUARD)
        return 2;
    return code == AD_CODE_CAPTURE || code == AD_CODE_EXTRA_OPERANDS ? 0
                                                                     : (size_t)record->partial[0];
}

/* The entry is made in one piece. Copying one that was filled field by field would stall on
 * those narrower stores, and take several times as long. */
ad_entry ad_tape_entry(const ad_tape *tape, uint64_t node)
{
    int code;
    const ad_tape_record_ *record = record_at(tape, node, &code);
    uint64_t bits;
    memcpy(&bits, &record->partial[0], sizeof bits);
    return (ad_entry){.node = node,
                      .code = code,
                      .count = operand_count(code, record),
                      .value = record->partial[1],
                      .origin = code == AD_CODE_CAPTURE ? bits : 0};
}

ad_operand ad_entry_operand(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    /* The records before the node's own. An elementwise node keeps its last operands in its own. */
    const size_t leading =
        (ad_code_stores_value(entry->code) ? entry->count + 1 : entry->count - 1) / 2;
    const uint64_t at = entry->node - leading + k / 2;
    int code;
    const ad_tape_record_ *record = record_at(tape, at, &code);
    const size_t distance = ad_operand_distance(record, k % 2);
    const double slot = record->partial[k % 2];
    return distance ? (ad_operand){.active = true, .node = at - distance, .slope = slot}
                    : (ad_operand){.constant = slot};
}

size_t ad_count_up_to(const void *items, size_t count, size_t size, uint64_t node)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) <= node)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

const ad_call *ad_tape_call_at(const ad_tape *tape, uint64_t node)
{
    const ad_call *calls = tape->calls.items;
    return &calls[ad_count_up_to(calls, tape->calls.count, sizeof *calls, node) - 1];
}

uint32_t ad_tape_label_at(const ad_tape *tape, uint64_t node)
{
    const ad_label_span *spans = tape->spans.items;
    const size_t count = ad_count_up_to(spans, tape->spans.count, sizeof *spans, node);
    return count ? spans[count - 1].label : 0;
}

const char *ad_entry_name(const ad_tape *tape, const ad_entry *entry)
{
    if (entry->code < AD_OP_COUNT)
        return ad_ops[entry->code].name;
    if (entry->code == AD_CODE_GUARD)
        return "guard";
    if (ad_code_is_fused(entry->code))
        return ad_fused_ops[entry->code - AD_CODE_FUSED].name;
    if (entry->code == AD_CODE_INPUT || entry->code == AD_CODE_CAPTURE)
        return "input";
    return ad_tape_call_at(tape, entry->node)->name;
}

ad_status ad_tape_values(const ad_tape *tape, double **values)
{
    const uint64_t length = ad_tape_length(tape);
    double *all = *values = ad_array_new(length, sizeof *all);
    if (!all)
        return ad_fail_memory();
    for (uint64_t node = 0; node < length; node++) {
        const ad_entry entry = ad_tape_entry(tape, node);
        if (entry.code >= AD_OP_COUNT) {
            all[node] = entry.code == AD_CODE_EXTRA_OPERANDS || entry.code == AD_CODE_GUARD
                            ? 0
                            : entry.value;
            continue;
        }
        double x[3] = {0};
        for (size_t k = 0; k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(tape, &entry, k);
            x[k] = operand.active ? all[operand.node] : operand.constant;
        }
        all[node] = ad_op_value((ad_op)entry.code, x[0], x[1], x[2]);
    }
    return AD_OK;
}
