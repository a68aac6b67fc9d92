/* Writes the CUDA source of each kernel of a partition. A kernel that doubles a column reads:
 *
 *     #define AD_RANK 1
 *     #define AD_NUMBERS 0
 *     #define AD_PORTS 2
 *     #include "prelude.cuh"
 *     AD_KERNEL_OF(AD_BLOCK, 4) {
 *     const double v0 = 0;
 *     const ad_item item(f);
 *     if (item.warp_first >= f.end) return;
 *     const double v1 = __ldg(...);
 *     const double v2 = ADD(v1, v1);
 *     if (item.live && v0 == 0) *(...) = (double)v2;
 *     }
 *
 * The instructions that belong to a kernel are its *members*. This file orders them, so that the
 * latency of memory is hidden, and dialect.c spells them. */
#include "gpu/dialect.h"

enum {
    /* How many instructions ahead of its use a value is read from memory. Further ahead would hide
     * more latency, but each value that waits takes two registers. */
    LOOKAHEAD = 96,
    /* How many blocks must fit on a multiprocessor, which limits a thread to 128 registers. A
     * staged window needs more of them, and gets the most that there are. */
    RESIDENT_BLOCKS = 4,
    RESIDENT_BLOCKS_WITH_WINDOWS = 2
};

/* Prints a loop over the thread's items, up to its opening brace and the item. */
static void print_item_loop(ad_printer *printer, uint32_t items)
{
    ad_print(printer,
             "#pragma unroll\nfor (int k = 0; k < %u; k++) {\nconst ad_item item(f, k, %u);\n",
             items, items);
}

/* Prints a kernel whose threads take several items each. One loop computes all of them, and keeps
 * the operands of the effects. A second loop has the effects. So no load waits for a store. */
static void print_several_items(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    const uint32_t items = state->partition->items_per_thread;
    ad_print(printer, "double kept[%u][%u][%d];\n", items, count + 1, AD_MAX_OPERANDS);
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
                ad_print(printer, "kept[k][%u][%d] = %v;\n", m, a, instr->args[a]);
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
                ad_print_definition(printer, instr->args[a], "kept[k][%u][%d];\n", m, a);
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
            !ad_cuda_is_staged(printer, &code[operand]))
            ad_print_instr(printer, operand);
    }
}

/* Prints a kernel whose threads take one item each, or a hoisted kernel, which has no item. Reads
 * are moved ahead here, since the compiler moves no load across a division. */
static void print_one_item(ad_printer *printer, const ad_ref *members, uint32_t count, int widest)
{
    const ad_cuda_printing *state = printer->state;
    if (state->kernel >= state->partition->hoisted)
        ad_print(printer, "const ad_item item(f);\nif (item.warp_first >= f.end) return;\n");
    /* The tile's rows have the odd pitch that ad_window gives them. */
    if (widest)
        ad_print(printer,
                 "__shared__ double tiles[AD_BLOCK / AD_WARP][AD_WARP * %d];\n"
                 "double *const tile = tiles[threadIdx.x / AD_WARP];\n",
                 widest | 1);
    for (uint32_t m = 0, ahead = 0; m < count; m++) {
        for (; ahead < AD_MIN(m + LOOKAHEAD, count); ahead++)
            print_early_reads(printer, members[ahead]);
        ad_print_instr(printer, members[m]);
    }
}

static void print_kernel(ad_printer *printer, const ad_ref *members, uint32_t count)
{
    ad_cuda_printing *state = printer->state;
    state->pair_count = 0;
    const int widest = ad_cuda_survey_windows(printer, members, count);
    ad_print(printer, "AD_KERNEL_OF(AD_BLOCK, %d) {\n",
             widest ? RESIDENT_BLOCKS_WITH_WINDOWS : RESIDENT_BLOCKS);
    ad_print_begin_body(printer);
    ad_print(printer, "const double v0 = 0;\n");
    if (state->kernel >= state->partition->hoisted && state->partition->items_per_thread > 1)
        print_several_items(printer, members, count);
    else
        print_one_item(printer, members, count, widest);
    ad_print(printer, "}\n");
}

/* Prints the kernel that combines the warps' partial results: a table of the code's reductions, as
 * ad_reduction_target's, and a call. */
static void print_final_reduction(ad_printer *printer)
{
    const ad_ir *ir = printer->ir;
    bool has_m2 = false;
    ad_print(printer, "static __device__ const ad_reduction_target reductions[] = {\n");
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        if (!ad_instr_has(instr, AD_REDUCES))
            continue;
        const bool is_m2 = instr->kind == AD_REDUCE_M2;
        ad_print(printer, "{AD_OP_%s, %u, %u, %d, %d},\n",
                 ad_cuda_op_name(is_m2 ? AD_OP_ADD : instr->op), instr->port, instr->column,
                 ir->ports.items[instr->port].type == AD_FLOAT32, is_m2);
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
    ad_cuda_printing state = {
        .partition = partition, .windows = windows, .first_window = first_window};
    AD_SCOPED_PRINTER printer = {0};
    ad_printer_start(&printer, &ad_cuda_dialect, &state, ir);
    const uint32_t source_count = partition->count + (partition->reductions > 0);
    for (ad_ref next = 0; state.kernel < source_count; state.kernel++) {
        ad_print(&printer,
                 "#define AD_RANK %d\n#define AD_NUMBERS %u\n#define AD_PORTS %u\n"
                 "#include \"prelude.cuh\"\n",
                 ir->rank, ir->numbers, (uint32_t)ir->ports.count);
        if (state.kernel == partition->count)
            print_final_reduction(&printer);
        else if (partition->steps.count)
            ad_print(&printer, "#include \"interpreter.cuh\"\n");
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
