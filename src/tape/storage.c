/* The blocks that hold a tape's records and adjoints, and the caps on them. */
#include "tape/storage.h"

#include <inttypes.h>
#include <string.h>

/* Each block is twice as large as the one before, up to 32 MiB. So a small tape stays small, and a
 * large one wastes little. */
enum {
    FIRST_BLOCK_BYTES = 32 << 10,
    DOUBLINGS = 10
};

/* Small blocks come from the heap. ad_implicit makes a tape for every item of a
 * batch, and mapping pages for each would cost far more than the work, and stall
 * the other threads. */
static ad_block block_new(size_t bytes)
{
    if (bytes > FIRST_BLOCK_BYTES)
        return ad_block_new(bytes);
    void *memory = malloc(bytes);
    return (ad_block){.memory = memory, .bytes = memory ? bytes : 0};
}

static void block_free(ad_block *block)
{
    if (block->bytes > FIRST_BLOCK_BYTES) {
        ad_block_free(block);
        return;
    }
    ad_unpoison(block->memory, block->bytes);
    free(block->memory);
    *block = (ad_block){0};
}

/* How many nodes the cap on bytes allows, beside what has been charged to it. */
static uint64_t nodes_within_bytes(const ad_tape *tape)
{
    return tape->max_bytes ? (tape->max_bytes - tape->call_bytes) / AD_NODE_BYTES : UINT64_MAX;
}

uint64_t ad_storage_nodes_allowed(const ad_tape *tape)
{
    const uint64_t cap = tape->max_nodes ? AD_MIN(tape->max_nodes, AD_MAX_NODES) : AD_MAX_NODES;
    return AD_MIN(cap, nodes_within_bytes(tape));
}

static ad_status fail_memory_cap(const ad_tape *tape)
{
    return ad_fail(AD_ERROR_LIMIT,
                   "the recording passed the tape's memory cap of %zu bytes; record less, or "
                   "raise the cap with ad_tape_set_limits",
                   tape->max_bytes);
}

static ad_status add_block(ad_tape *tape, uint64_t first)
{
    const size_t wanted = (size_t)FIRST_BLOCK_BYTES << AD_MIN(tape->blocks.count, DOUBLINGS);
    const size_t bytes = AD_MIN(wanted, (ad_storage_nodes_allowed(tape) - first) * AD_RECORD_BYTES);
    ad_tape_block block = {
        .block = block_new(bytes), .first = first, .capacity = bytes / AD_RECORD_BYTES};
    if (block.block.memory && ad_vector_push(&tape->blocks, block))
        return AD_OK;
    block_free(&block.block);
    return ad_fail_memory();
}

/* Points the cursor at what is left of the last block in use. */
static void point_cursor(const ad_tape *tape, ad_cursor_ *cursor)
{
    const ad_tape_block *block = &tape->blocks.items[tape->blocks_used - 1];
    const uint64_t end = AD_MIN(block->first + block->capacity, ad_storage_nodes_allowed(tape));
    ad_unpoison(block->block.memory, block->block.bytes);
    cursor->limit = cursor->first + end;
    const uint64_t id = cursor->first + block->first;
    cursor->records = (uintptr_t)ad_block_records(block) - id * sizeof(ad_tape_record_);
    cursor->codes = (uintptr_t)ad_block_codes(block) - id;
}

ad_status ad_storage_grow(ad_tape *tape)
{
    const uint64_t length = ad_tape_length(tape);
    if (length >= nodes_within_bytes(tape))
        return fail_memory_cap(tape);
    if (length >= ad_storage_nodes_allowed(tape))
        return ad_fail(AD_ERROR_LIMIT,
                       "the recording passed the limit of %" PRIu64 " nodes; split the work into "
                       "several recordings%s",
                       length,
                       length < AD_MAX_NODES ? ", or raise the limit with ad_tape_set_limits" : "");
    if (tape->blocks_used == tape->blocks.count)
        AD_TRY(add_block(tape, length));
    tape->blocks_used++;
    point_cursor(tape, &ad_thread_cursor_);
    return AD_OK;
}

ad_status ad_storage_charge(ad_tape *tape, size_t bytes)
{
    if (tape->max_bytes &&
        bytes > tape->max_bytes - tape->call_bytes - ad_tape_length(tape) * AD_NODE_BYTES)
        return fail_memory_cap(tape);
    tape->call_bytes += bytes;
    /* Fewer nodes are allowed after the charge, so the cursor's limit may have to come down. */
    if (tape->blocks_used &&
        tape->blocks.items[tape->blocks_used - 1].first <= ad_storage_nodes_allowed(tape))
        point_cursor(tape, &ad_thread_cursor_);
    return AD_OK;
}

void ad_storage_cap_nodes(ad_tape *tape, uint64_t max_nodes)
{
    tape->max_nodes = max_nodes;
    if (tape->blocks_used)
        point_cursor(tape, &ad_thread_cursor_);
}

void ad_storage_rewind(ad_tape *tape)
{
    const uint64_t allowed = ad_storage_nodes_allowed(tape);
    tape->singular.count = 0;
    tape->odd_powers.count = 0;
    tape->reread_nodes = 0;
    while (tape->blocks.count) {
        ad_tape_block *last = &tape->blocks.items[tape->blocks.count - 1];
        if (last->first + last->capacity <= allowed)
            break;
        block_free(&last->block);
        tape->blocks.count--;
    }
    if (tape->adjoints.bytes / sizeof(double) > allowed)
        block_free(&tape->adjoints);
    for (size_t i = 0; i < tape->blocks.count; i++)
        ad_poison(tape->blocks.items[i].block.memory, tape->blocks.items[i].block.bytes);
    tape->blocks_used = AD_MIN(tape->blocks.count, 1);
    if (tape->blocks_used)
        point_cursor(tape, &tape->cursor);
}

void ad_storage_free(ad_tape *tape)
{
    for (size_t i = 0; i < tape->blocks.count; i++)
        block_free(&tape->blocks.items[i].block);
    free(tape->blocks.items);
    free(tape->singular.items);
    free(tape->odd_powers.items);
    block_free(&tape->adjoints);
}

ad_status ad_storage_adjoints(ad_tape *tape, double **adjoints)
{
    const uint64_t length = AD_MAX(ad_tape_length(tape), 1);
    const size_t needed = length * sizeof(double);
    if (tape->adjoints.bytes < needed) {
        block_free(&tape->adjoints);
        tape->cleared = (ad_node_range){0};
        /* The margin lets a slightly longer recording reuse the array. */
        const uint64_t capacity = AD_MIN(length + length / 4 + 512, ad_storage_nodes_allowed(tape));
        tape->adjoints = block_new(AD_MAX(capacity, length) * sizeof(double));
        if (!tape->adjoints.memory)
            return ad_fail_memory();
    }
    ad_poison(tape->adjoints.memory, tape->adjoints.bytes);
    ad_unpoison(tape->adjoints.memory, needed);
    *adjoints = tape->adjoints.memory;
    /* The last sweep left this range at 0, so only the rest needs clearing. */
    const uint64_t begin = AD_MIN(tape->cleared.begin, length),
                   end = AD_MIN(tape->cleared.end, length);
    memset(*adjoints, 0, begin * sizeof(double));
    memset(*adjoints + end, 0, (length - end) * sizeof(double));
    tape->cleared = (ad_node_range){0};
    return AD_OK;
}

const ad_tape_block *ad_storage_block_of(const ad_tape *tape, uint64_t node)
{
    /* Most nodes that are looked up have just been recorded. */
    const ad_tape_block *last = &tape->blocks.items[tape->blocks_used - 1];
    if (last->first <= node)
        return last;
    size_t low = 0, high = tape->blocks_used;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (tape->blocks.items[middle].first <= node)
            low = middle;
        else
            high = middle;
    }
    return &tape->blocks.items[low];
}
