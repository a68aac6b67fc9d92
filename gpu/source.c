/* Writes the CUDA source of each kernel of a partition. A kernel that doubles a column reads:
 *
 *     #define AD_RANK 1
 *     #define AD_NUMBERS 0
 *     #define AD_GROWING_ARRAYS 0
 *     #define AD_PORTS 2
 *     #include "prelude.cuh"
 *     AD_KERNEL_OF(AD_BLOCK, 4) {
 *     const double v0 = 0;
 *     ad_item item(f);
 *     if (item.warp_first >= f.end) return;
 *     const double v1 = __ldg(...);
 *     const double v2 = ADD(v1, v1);
 *     if (item.stores(f) && v0 == 0) *(...) = (double)v2;
 *     }
 *
 * The instructions that belong to a kernel are its *members*. This file orders them, so that the
 * latency of memory is hidden, and dialect.c spells them. */
#include "gpu/dialect.h"
#include "gpu/spread.h"

enum {
    /* How many blocks must fit on a multiprocessor, which limits a thread to 128 registers. A
     * staged window needs more of them, and gets the most that there are. */
    RESIDENT_BLOCKS = 4,
    RESIDENT_BLOCKS_WITH_WINDOWS = 2,
    /* So does a loop with more live values than this, each in two registers. */
    MANY_LIVE_VALUES = 80,
    /* A loop with few, which waits for its arrays in storage, does better with more warps and 80
     * registers. */
    FEW_LIVE_VALUES = 48,
    RESIDENT_BLOCKS_WITH_STORAGE = 6,
    /* A region keeps up to this many shared values in registers. If it has more, each use loads its
     * value from the cache. */
    KEPT_SHARED_VALUES = 16,
    /* The interpreter's kernel has every operation that costs less than this, whether its code uses
     * it or not. Those compile quickly, and much code then shares one kernel. */
    ALWAYS_INTERPRETED_COST = 25
};

/* Prints a loop over the thread's items, up to its opening brace and the item. */
static void print_item_loop(ad_printer *printer, uint32_t items)
{
    ad_print(printer,
             "#pragma unroll\nfor (int k = 0; k < %u; k++) {\nconst ad_item item(f, k, %u);\n",
             items, items);
}

static const char *member_for(const ad_instr *value)
{
    return value->type == AD_I64 ? "integer" : "real";
}

/* Prints a kernel whose threads take several items each. One loop computes all of them, and keeps
 * the operands of the effects. A second loop has the effects. So no load waits for a store. */
static void print_several_items(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    const uint32_t items = state->partition->items_per_thread;
    ad_print(printer, "union { double real; long long integer; } kept[%u][%u][%d];\n", items,
             count + 1, AD_MAX_OPERANDS);
    print_item_loop(printer, items);
    for (uint32_t m = 0; m < count; m++) {
        const ad_instr *instr = &code[members[m]];
        if (!ad_has_effect(instr)) {
            ad_print_instr(printer, members[m]);
            continue;
        }
        for (int a = 0; a < AD_MAX_OPERANDS; a++)
            if (instr->args[a]) {
                ad_print_instr(printer, instr->args[a]);
                ad_print(printer, "kept[k][%u][%d].%s = %v;\n", m, a,
                         member_for(&code[instr->args[a]]), instr->args[a]);
            }
    }
    ad_print(printer, "}\n");
    print_item_loop(printer, items);
    for (uint32_t m = 0; m < count; m++) {
        const ad_instr *instr = &code[members[m]];
        if (!ad_has_effect(instr))
            continue;
        for (int a = 0; a < AD_MAX_OPERANDS; a++)
            if (instr->args[a])
                ad_print_definition(printer, instr->args[a], "kept[k][%u][%d].%s;\n", m, a,
                                    member_for(&code[instr->args[a]]));
        ad_print_instr(printer, members[m]);
    }
    ad_print(printer, "}\n");
}

/* Prints those operands of a later member that come from the item's own part of global memory. */
static void print_early_reads(ad_printer *printer, ad_ref member)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_ref operand = code[member].args[k];
        if (state->partition->home[operand] != state->kernel &&
            !state->partition->uniform[operand] && code[operand].kind != AD_DRAW &&
            !ad_instr_has(&code[operand], AD_IS_ARRAY) &&
            !ad_cuda_is_staged(printer, &code[operand]))
            ad_print_instr(printer, operand);
    }
}

/* Whether the outermost region that begins here uses more shared values than it can keep. */
static bool has_many_shared_values(const ad_printer *printer, ad_ref opener)
{
    const ad_cuda_printing *state = printer->state;
    ad_ref seen[KEPT_SHARED_VALUES];
    size_t count = 0;
    for (ad_ref i = opener; i < state->survey->regions.end[opener]; i++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = printer->ir->code.items[i].args[k];
            size_t s = 0;
            while (s < count && seen[s] != operand)
                s++;
            if (s < count || !ad_cuda_is_shared_load(printer, operand))
                continue;
            if (count == KEPT_SHARED_VALUES)
                return true;
            seen[count++] = operand;
        }
    return false;
}

/* Prints the members. Reads are moved ahead here, since the compiler moves no load across a
 * division. They are not moved across a region, in which they would only take up registers. */
static void print_members(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    for (uint32_t m = 0, ahead = 0; m < count; m++) {
        if (state->survey->regions.owner[members[m]] != AD_REF_NONE)
            continue;
        for (ahead = AD_MAX(ahead, m); ahead < AD_MIN(m + AD_LOOKAHEAD, count) &&
                                       !ad_instr_has(&code[members[ahead]], AD_OPENS_REGION);
             ahead++)
            print_early_reads(printer, members[ahead]);
        state->reloads_shared = ad_instr_has(&code[members[m]], AD_OPENS_REGION) &&
                                !state->survey->facts[members[m]].turns_in_round &&
                                has_many_shared_values(printer, members[m]);
        ad_print_instr(printer, members[m]);
    }
}

/* What a kernel's members need of the kernel around them. */
typedef struct kernel_needs {
    int widest;              /* as ad_cuda_survey_windows returns */
    uint32_t region_columns; /* of the tile, that one region needs */
    uint32_t computed_draws;
    uint32_t live_values; /* the most in any loop, or 0 if there is no loop */
} kernel_needs;

static kernel_needs find_needs(const ad_printer *printer, const ad_ref *members, uint32_t count)
{
    const ad_cuda_printing *state = printer->state;
    kernel_needs needs = {.widest = ad_cuda_survey_windows(printer, members, count)};
    for (uint32_t m = 0; m < count; m++) {
        const ad_instr *instr = &printer->ir->code.items[members[m]];
        const ad_surveyed *facts = &state->survey->facts[members[m]];
        const uint32_t columns = facts->turns_in_round
                                     ? AD_SPREAD_COLUMNS
                                     : facts->sliding_windows * (AD_WINDOW_COLUMNS | 1);
        needs.region_columns = AD_MAX(needs.region_columns, columns);
        needs.computed_draws += instr->kind == AD_DRAW && instr->args[0] != AD_REF_UNUSED;
        if (instr->kind == AD_LOOP)
            needs.live_values = AD_MAX(needs.live_values, facts->most_live);
    }
    return needs;
}

/* Prints a kernel whose threads take one item each. */
static void print_one_item(ad_printer *printer, const ad_ref *members, uint32_t count,
                           kernel_needs needs)
{
    const ad_cuda_printing *state = printer->state;
    const ad_partition *partition = state->partition;
    if (partition->refilled_loop != AD_REF_NONE)
        ad_cuda_begin_refills(printer, partition->refilled_loop);
    else
        ad_print(printer, "ad_item item(f);\nif (item.warp_first >= f.end) return;\n");
    if (partition->has_control)
        ad_print(printer, "const unsigned m0 = AD_WHOLE_WARP;\n");
    if (partition->has_control && state->kernel > partition->hoisted)
        ad_print(printer, "item.resume((int)item.slot(%u));\n", partition->status_slot);
    if (ad_arrays_need_storage(&partition->arrays))
        ad_print(printer, "const ad_share share(f, item);\n");
    if (needs.computed_draws)
        ad_print(printer, "ad_last_pair last_pairs[%u];\n", needs.computed_draws);
    /* The rows of a tile have the odd pitch that ad_window gives them. Those windows are used only
     * outside regions, so regions can use the same tile. */
    const int columns = AD_MAX(needs.widest | 1, (int)needs.region_columns);
    if (needs.widest || needs.region_columns)
        ad_print(printer,
                 "__shared__ double tiles[AD_BLOCK / AD_WARP][AD_WARP * %d];\n"
                 "double *const tile = tiles[threadIdx.x / AD_WARP];\n",
                 columns);
    print_members(printer, members, count);
    if (partition->has_control && state->kernel + 1 < partition->count)
        ad_print(printer, "item.slot(%u) = item.status;\n", partition->status_slot);
    if (partition->refilled_loop != AD_REF_NONE)
        ad_print(printer, "}\n");
}

/* Prints a hoisted kernel, which has no item. It has no regions either, though some of its members
 * may lie in those of the code. */
static void print_hoisted(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    for (uint32_t m = 0; m < count; m++)
        ad_print_instr(printer, members[m]);
}

static int resident_blocks(const ad_partition *partition, kernel_needs needs)
{
    if (needs.live_values > MANY_LIVE_VALUES || (needs.widest && !needs.live_values))
        return RESIDENT_BLOCKS_WITH_WINDOWS;
    const bool is_light = needs.live_values && needs.live_values <= FEW_LIVE_VALUES;
    return is_light && ad_arrays_need_storage(&partition->arrays) ? RESIDENT_BLOCKS_WITH_STORAGE
                                                                  : RESIDENT_BLOCKS;
}

static void print_kernel(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    ad_cuda_printing *state = printer->state;
    state->pair_count = state->inlined_pairs = state->last_pairs = 0;
    const kernel_needs needs = find_needs(printer, members, count);
    ad_print(printer, "AD_KERNEL_OF(AD_BLOCK, %d) {\n", resident_blocks(state->partition, needs));
    ad_print_begin_body(printer);
    ad_print(printer, "const double v0 = 0;\n");
    if (state->kernel < state->partition->hoisted)
        print_hoisted(printer, members, count);
    else if (state->partition->items_per_thread > 1)
        print_several_items(printer, members, count);
    else
        print_one_item(printer, members, count, needs);
    ad_print(printer, "}\n");
}

/* Defines a macro that says whether the code has an operation, with or without AD_BIT_EXACT. */
static void print_used_operations(ad_printer *printer, const char *macro, bool exactly)
{
    const ad_ir *ir = printer->ir;
    bool is_used[AD_OP_COUNT] = {0};
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++)
        if (instr->kind == AD_APPLY && ad_is_bit_exact(instr) == exactly)
            is_used[instr->op] = true;
    ad_print(printer, "#define %s(op) (false", macro);
    for (int op = 0; op < AD_OP_COUNT; op++)
        if (is_used[op] || (!exactly && ad_ops[op].cost < ALWAYS_INTERPRETED_COST))
            ad_print(printer, " || op == AD_OP_%s", ad_cuda_op_name(op));
    ad_print(printer, ")\n");
}

static void print_interpreter(ad_printer *printer)
{
    const ad_cuda_printing *state = printer->state;
    const ad_partition *partition = state->partition;
    uint64_t actions = 0, types = 0;
    _Static_assert(AD_STEP_STOP < 64, "each action has a bit");
    for (size_t s = 0; s < partition->steps.count; s++) {
        actions |= UINT64_C(1) << partition->steps.items[s].action;
        types |= UINT64_C(1) << partition->steps.items[s].type;
    }
    print_used_operations(printer, "AD_USES", false);
    print_used_operations(printer, "AD_USES_EXACTLY", true);
    ad_print(printer,
             "#define AD_ACTIONS 0x%XULL\n#define AD_TYPES 0x%X\n#define AD_HAS_CONTROL %d\n"
             "#include \"interpreter.cuh\"\n",
             actions, types, partition->has_control);
}

/* Prints the kernel that combines the warps' partial results: a table of the code's reductions, as
 * ad_reduction_target's, and a call. */
static void print_final_reduction(ad_printer *printer)
{
    const ad_ir *ir = printer->ir;
    bool has_m2 = false;
    uint32_t first = 0;
    ad_print(printer, "static __device__ const ad_reduction_target reductions[] = {\n");
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        if (!ad_instr_has(instr, AD_REDUCES))
            continue;
        const bool is_m2 = instr->kind == AD_REDUCE_M2 || instr->kind == AD_REDUCE_ARRAY_M2;
        ad_print(printer, "{%u, %u, AD_OP_%s, %u, %u, %d, %d},\n", first, ad_reductions_of(instr),
                 ad_cuda_op_name(ad_reduction_op(instr)), instr->port, instr->column,
                 ir->ports.items[instr->port].type == AD_FLOAT32, is_m2);
        first += ad_reductions_of(instr);
        has_m2 |= is_m2;
    }
    ad_print(printer,
             "};\nAD_KERNEL_OF(AD_FINAL_BLOCK) { ad_final_reduction<%d>(f, reductions); }\n",
             has_m2);
}

/* Lists the members of a kernel, and returns their count. The hoisted kernels follow one another in
 * the code, and so do the others. So the search goes on from *next, where the last one stopped. */
static uint32_t find_members(const ad_ir *ir, const ad_partition *partition, uint32_t kernel,
                             ad_ref *next, ad_ref *members)
{
    const bool is_hoisted = kernel < partition->hoisted;
    uint32_t count = 0;
    ad_ref i = kernel == partition->hoisted ? 0 : *next;
    for (; i < ir->code.count; i++) {
        if (partition->home[i] == kernel)
            members[count++] = i;
        else if (partition->home[i] != AD_NO_HOME && partition->uniform[i] == is_hoisted)
            break;
    }
    *next = i;
    return count;
}

static ad_status add_source(ad_printer *printer, ad_cuda_sources *sources)
{
    char *text;
    AD_TRY(ad_printer_take(printer, &text));
    if (ad_vector_push(sources, text))
        return AD_OK;
    free(text);
    return ad_fail_memory();
}

ad_status ad_partition_print(const ad_ir *ir, const ad_partition *partition,
                             ad_cuda_sources *sources)
{
    AD_SCOPED size_t *first_window = ad_array_new(ir->ports.count + 1, sizeof *first_window);
    if (!first_window)
        return ad_fail_memory();
    for (size_t p = 0; p < ir->ports.count; p++)
        first_window[p + 1] = first_window[p] + ir->ports.items[p].width / AD_WINDOW_COLUMNS + 1;
    AD_SCOPED ad_window_use *windows = ad_array_new(first_window[ir->ports.count], sizeof *windows);
    AD_SCOPED ad_ref *members = ad_array_new(ir->code.count, sizeof *members);
    if (!windows || !members)
        return ad_fail_memory();
    __attribute__((cleanup(ad_survey_free))) ad_survey survey = {0};
    if (!partition->steps.count)
        AD_TRY(ad_survey_code(ir, partition, &survey));
    ad_cuda_printing state = {.partition = partition,
                              .survey = &survey,
                              .windows = windows,
                              .first_window = first_window};
    AD_SCOPED_PRINTER printer = {0};
    ad_printer_start(&printer, &ad_cuda_dialect, &state, ir);
    const uint32_t source_count = partition->count + (partition->reductions > 0);
    for (ad_ref next = 0; state.kernel < source_count; state.kernel++) {
        ad_print(&printer,
                 "#define AD_RANK %d\n#define AD_NUMBERS %u\n#define AD_GROWING_ARRAYS %u\n"
                 "#define AD_PORTS %u\n#include \"prelude.cuh\"\n",
                 ir->rank, ir->numbers, (uint32_t)partition->arrays.growing.count,
                 (uint32_t)ir->ports.count);
        if (partition->has_control && state.kernel < partition->count)
            ad_print(&printer, "#include \"arrays.cuh\"\n#include \"regions.cuh\"\n"
                               "#include \"tables.cuh\"\n");
        if (state.kernel == partition->count)
            print_final_reduction(&printer);
        else if (partition->steps.count)
            print_interpreter(&printer);
        else
            print_kernel(&printer, members,
                         find_members(ir, partition, state.kernel, &next, members));
        AD_TRY(add_source(&printer, sources));
    }
    return AD_OK;
}

void ad_cuda_sources_free(ad_cuda_sources *sources)
{
    for (size_t k = 0; k < sources->count; k++)
        free(sources->items[k]);
    free(sources->items);
}
