/* The scopes of a symbolic tape: see scopes.h. Every call of a loop or a branch is checked, so this
 * reads the records in place. */
#include "tape/scopes.h"

#include "tape/storage.h"

#include <adtape/control.h>

enum {
    ON_STACK = 1024 /* up to this many records, the check needs no allocation */
};

ad_status ad_fail_unfinished_body(void)
{
    return ad_fail(AD_ERROR_STATE, "the body of ad_for, ad_while or ad_if did not return; a body "
                                   "must not leave by longjmp or an exception");
}

static ad_status fail_escaped(void)
{
    return ad_fail(
        AD_ERROR_STALE,
        "a value or a table is stale: the body of ad_for, ad_while or ad_if made it, and "
        "it was used outside that turn; pass values out in the state, and make tables "
        "before the call");
}

/* usable[i] says whether record begin + i may be an operand at this point. */
static ad_status check(const ad_tape *tape, uint64_t begin, size_t count, bool *usable)
{
    size_t openers[AD_MAX_NESTING], depth = 0;
    const ad_tape_block *block = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!block || begin + i == block->first + block->capacity)
            block = ad_storage_block_of(tape, begin + i);
        const size_t position = begin + i - block->first;
        for (size_t k = 0; k < 2; k++) {
            const size_t distance = ad_operand_distance(&ad_block_records(block)[position], k);
            if (distance > i || (distance && !usable[i - distance]))
                return fail_escaped();
        }
        const int code = ad_block_codes(block)[position].op;
        usable[i] = code != AD_CODE_EXTRA_OPERANDS;
        if (ad_code_opens_region(code)) {
            if (depth == AD_MAX_NESTING)
                return ad_fail_unfinished_body();
            openers[depth++] = i;
        } else if (code == AD_CODE_END && depth) {
            depth--;
            memset(usable + openers[depth], 0, (i - openers[depth]) * sizeof *usable);
        }
    }
    return depth ? ad_fail_unfinished_body() : AD_OK;
}

ad_status ad_check_scopes(const ad_tape *tape, uint64_t begin)
{
    const size_t count = ad_tape_length(tape) - begin;
    bool stack[ON_STACK];
    AD_SCOPED bool *heap = count > ON_STACK ? ad_array_new(count, sizeof *heap) : NULL;
    bool *usable = count > ON_STACK ? heap : stack;
    return usable ? check(tape, begin, count, usable) : ad_fail_memory();
}

void ad_discard_nodes(ad_tape *tape, ad_node_range nodes)
{
    for (uint64_t node = nodes.begin; node < nodes.end; node++) {
        const ad_tape_block *block = ad_storage_block_of(tape, node);
        ad_block_codes(block)[node - block->first].op = AD_CODE_EXTRA_OPERANDS;
        ad_block_records(block)[node - block->first].distances = 0;
    }
}
