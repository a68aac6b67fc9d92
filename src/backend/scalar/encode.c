/* Encodes a workspace's ordered steps as the runs of workspace.h. A loop becomes:
 *
 *     copy        counter = lower bound, and each carry = its first value
 *     enter_up    if counter >= upper bound, go to the exit
 *     ...         the body
 *     copy        each carry = its next value
 *     repeat_up   add 1 to the counter, and go back to enter_up
 *     copy        each result = its carry */
#include "backend/scalar/workspace.h"

#include "ir/regions.h"

/* The words of a step, as a pointer and a count. */
#define WORDS(...)                                                                                 \
    (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

enum {
    HEAD_WORDS = 2, /* a run's kinds and its count */
    JUMP_WORDS = 3  /* of a step that jumps, of which the last is its target */
};

typedef struct encoder {
    ad_workspace *workspace;
    const ad_instr *code;
    const uint32_t *offsets;
    uint32_t *entries; /* for an opener, the first word of the run that enters its region */
    size_t head;       /* of the latest run */
    bool is_open;      /* another step may join that run */
    bool failed;
} encoder;

/* Appends a step. `kinds` is the first word of its run. */
static void add_step(encoder *e, uint32_t kinds, const uint32_t *words, size_t count)
{
    __typeof__(e->workspace->runs) *runs = &e->workspace->runs;
    e->failed |= !ad_vector_reserve(runs, runs->count + HEAD_WORDS + count);
    if (e->failed)
        return;
    if (!e->is_open || runs->items[e->head] != kinds) {
        e->head = runs->count;
        runs->items[runs->count++] = kinds;
        runs->items[runs->count++] = 0;
        e->is_open = true;
    }
    runs->items[e->head + 1]++;
    for (size_t k = 0; k < count; k++)
        runs->items[runs->count++] = words[k];
}

/* The same for a kind that relaxing does not change. */
static void add(encoder *e, uint32_t kind, const uint32_t *words, size_t count)
{
    add_step(e, kind << AD_KIND_BITS | kind, words, count);
}

/* Writes the run that begins each turn. It follows the region's last carry. */
static void enter(encoder *e, ad_ref opener)
{
    const ad_instr *instr = &e->code[opener];
    const bool is_loop = instr->kind == AD_LOOP;
    const ad_ref bound = instr->args[instr->descending ? AD_LOWER_BOUND : AD_UPPER_BOUND];
    const uint32_t kind = instr->descending ? AD_RUN_ENTER_DOWN : AD_RUN_ENTER_UP;
    e->entries[opener] = (uint32_t)e->workspace->runs.count;
    e->is_open = false;
    add(e, is_loop ? kind : AD_RUN_ENTER_IF, WORDS(e->offsets[opener], e->offsets[bound], 0));
}

/* Whether the operand of a next or an end is a carry of the same region. All of those change at
 * once, so it must first be copied to the instruction's own slot. */
static bool must_be_held(const encoder *e, const ad_instr *instr)
{
    const ad_instr *operand = &e->code[instr->args[AD_VALUE]];
    const ad_ref link = instr->args[AD_LINK];
    return operand->kind == AD_CARRY &&
           operand->args[AD_LINK] == (instr->kind == AD_END ? link : e->code[link].args[AD_LINK]);
}

static void end_region(encoder *e, ad_ref end)
{
    const ad_ref opener = e->code[end].args[AD_LINK];
    const ad_ref count = (ad_ref)ad_region_carries(&e->workspace->declarations, opener);
    for (ad_ref next = end - count; next < end; next++) {
        const ad_instr *instr = &e->code[next];
        const ad_ref source = must_be_held(e, instr) ? next : instr->args[AD_VALUE];
        add(e, AD_RUN_COPY, WORDS(e->offsets[instr->args[AD_LINK]], e->offsets[source]));
    }
    if (e->code[opener].kind == AD_LOOP) {
        const ad_ref stop = e->code[end].args[AD_VALUE];
        e->is_open = false;
        add(e, e->code[opener].descending ? AD_RUN_REPEAT_DOWN : AD_RUN_REPEAT_UP,
            WORDS(e->offsets[opener], e->offsets[must_be_held(e, &e->code[end]) ? end : stop],
                  e->entries[opener]));
    }
    e->is_open = false;
    if (!e->failed)
        e->workspace->runs.items[e->entries[opener] + HEAD_WORDS + JUMP_WORDS - 1] =
            (uint32_t)e->workspace->runs.count;
}

/* A region's own slot holds its counter, or its condition. */
static void encode_bracket(encoder *e, ad_ref i)
{
    const ad_instr *instr = &e->code[i];
    const bool opens = ad_instr_has(instr, AD_OPENS_REGION);
    ad_ref source = instr->args[instr->kind == AD_RESULT ? AD_LINK : AD_VALUE];
    if (instr->kind == AD_LOOP && instr->descending)
        source = instr->args[AD_UPPER_BOUND];
    if ((instr->kind != AD_NEXT && instr->kind != AD_END) || must_be_held(e, instr))
        add(e, AD_RUN_COPY, WORDS(e->offsets[i], e->offsets[source]));
    if ((opens || instr->kind == AD_CARRY) && instr[1].kind != AD_CARRY)
        enter(e, opens ? i : instr->args[AD_LINK]);
    if (instr->kind == AD_END)
        end_region(e, i);
}

static void encode(encoder *e, ad_workspace_step step)
{
    const ad_instr instr = ad_instr_renamed(e->code[step.instr], e->offsets);
    const uint32_t y = e->offsets[step.instr], a = instr.args[0], b = instr.args[1],
                   c = instr.args[2];
    switch (instr.kind) {
    case AD_APPLY:
        add_step(e, step.ops, (const uint32_t[]){y, a, b, c}, 1 + (size_t)ad_ops[instr.op].arity);
        break;
    case AD_INTEGER:
        add(e, AD_RUN_INTEGER, WORDS(y, instr.op, a, b, c));
        break;
    case AD_GUARD:
    case AD_CHECK:
        add(e, AD_RUN_CHECK,
            WORDS(a, instr.kind == AD_GUARD ? AD_ITEM_DIVERGED : (uint32_t)instr.status));
        break;
    case AD_ARRAY:
        if (instr.zeroed)
            add(e, AD_RUN_ZERO, WORDS(y, a ? a : y - 1));
        break;
    case AD_GET:
        add(e, AD_RUN_GET, WORDS(y, a, b));
        break;
    case AD_SET:
    case AD_ADD_TO:
        add(e, instr.kind == AD_SET ? AD_RUN_SET : AD_RUN_ADD_TO, WORDS(a, b, c));
        break;
    case AD_STORE_ARRAY:
        add(e, AD_RUN_COPY_ARRAY, WORDS(y, a, instr.size));
        break;
    case AD_CALL_ARGUMENT:
        add(e, AD_RUN_CALL_ARGUMENT, WORDS(instr.position, a));
        break;
    case AD_CALL:
    case AD_CALL_PULLBACK:
        add(e, AD_RUN_CALL, WORDS(instr.function, instr.kind == AD_CALL_PULLBACK));
        break;
    case AD_CALL_RESULT:
        add(e, AD_RUN_CALL_RESULT, WORDS(y, instr.position));
        break;
    default:
        encode_bracket(e, step.instr);
    }
}

ad_status ad_workspace_encode(ad_workspace *workspace, const ad_workspace_step *steps, size_t count,
                              const uint32_t *offsets)
{
    const ad_ir *ir = &workspace->declarations;
    AD_SCOPED uint32_t *entries = ad_array_new(ir->code.count, sizeof *entries);
    encoder e = {.workspace = workspace,
                 .code = ir->code.items,
                 .offsets = offsets,
                 .entries = entries,
                 .failed = !entries};
    for (size_t s = 0; s < count && !e.failed; s++)
        encode(&e, steps[s]);
    return e.failed ? ad_fail_memory() : AD_OK;
}
