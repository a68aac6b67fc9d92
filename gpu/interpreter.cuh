/* The GPU's interpreted tier: one kernel that runs any code, given as the bytecode of bytecode.c.
 * Each thread steps through it for its own item, with every value in scratch memory. It calls the
 * same functions as compiled kernels do, so it gives the same bits. prelude.cuh must come first. */
#ifndef AD_GPU_INTERPRETER_CUH
#define AD_GPU_INTERPRETER_CUH

/* The value of a step's operand: a constant, or one of the item's slots. */
AD_DEVICE double ad_operand(const ad_parameters &f, const ad_item &item, unsigned operand)
{
    return operand & AD_CONSTANT_OPERAND
               ? ad_double_of(__ldg(&f.steps[operand ^ AD_CONSTANT_OPERAND].bits))
               : item.slot(operand);
}

/* Applies any operation. It is not inlined, so that the interpreter's loop stays small. */
static __device__ __noinline__ double ad_apply_rare(int op, double a, double b, double c)
{
    switch (op) {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    case AD_OP_##NAME:                                                                             \
        return AD_CALL_ROW(CALL_##NAME, shape, a, b, c);
#define COMPOSITE(...)
#include "ops/table.def"
    }
    return NAN;
}

/* Applies an operation that is marked AD_BIT_EXACT. */
static __device__ __noinline__ double ad_apply_exact(int op, double a, double b)
{
    return ad_round_correctly(op, a, b, ad_apply_rare(op, a, b, 0));
}

/* Applies an operation, without a call for the four that most code consists of. */
AD_DEVICE double ad_apply(int op, double a, double b, double c)
{
    return op == AD_OP_ADD      ? ADD(a, b)
           : op == AD_OP_MUL    ? MUL(a, b)
           : op == AD_OP_MULADD ? MULADD(a, b, c)
           : op == AD_OP_SUB    ? SUB(a, b)
                                : ad_apply_rare(op, a, b, c);
}

/* Runs a step that accesses a port of T. It returns what a load has read, and 0 for a store. */
template <class T>
AD_DEVICE double ad_move(const ad_parameters &f, const ad_item &item, const ad_gpu_step &step,
                         double value, double row)
{
    const ad_place &place = f.places[(unsigned)step.bits];
    const long long column = step.bits >> 32;
    T *const element = step.action == AD_STEP_LOAD || step.action == AD_STEP_STORE
                           ? ad_element<T, false>(place, place, item, column)
                           : ad_row<T>(place, row, column);
    if (step.action == AD_STEP_LOAD || step.action == AD_STEP_GATHER)
        return *element;
    if (step.action == AD_STEP_SCATTER_ADD)
        atomicAdd(element, (T)value);
    else
        *element = (T)value;
    return 0;
}

/* Makes the step's pair of draws, and keeps the half that it asks for. */
AD_DEVICE double ad_interpret_draw(const ad_parameters &f, const ad_item &item,
                                   const ad_gpu_step &step, double row)
{
    const ad_word number = f.first_item + (step.has_row ? (long long)row : item.index[0]);
    const ad_draws pair = step.bits & AD_DRAW_NORMAL
                              ? ad_draw_pair<true>(f.seed, number, step.bits / 2)
                              : ad_draw_pair<false>(f.seed, number, step.bits / 2);
    return step.bits % 2 ? pair.odd : pair.even;
}

/* The interpreter's kernel. The macro declares its parameter, `const ad_parameters f`. */
AD_KERNEL_OF(AD_BLOCK)
{
    const ad_item item(f);
    if (item.warp_first >= f.end)
        return;
    long long reductions = 0;
    const ad_gpu_step *at = f.steps;
    for (ad_gpu_step step = *at, next; step.action != AD_STEP_STOP; step = next) {
        next = *++at;
        /* When there are few warps, nothing else hides the latency of reading the bytecode. */
        asm volatile("prefetch.global.L1 [%0];" : : "l"(at + AD_STEPS_AHEAD));
        const double a = ad_operand(f, item, step.in[0]), b = ad_operand(f, item, step.in[1]),
                     c = ad_operand(f, item, step.in[2]);
        const long long column = step.bits >> 32;
        if (step.action == AD_STEP_APPLY) {
            item.slot(step.out) = ad_apply(step.op, a, b, c);
        } else if (step.action == AD_STEP_APPLY_EXACT) {
            item.slot(step.out) = ad_apply_exact(step.op, a, b);
        } else if (step.action == AD_STEP_INDEX) {
            item.slot(step.out) = item.index[column];
        } else if (step.action == AD_STEP_NUMBER) {
            item.slot(step.out) = f.numbers[column];
        } else if (step.action == AD_STEP_DRAW) {
            item.slot(step.out) = ad_interpret_draw(f, item, step, b);
        } else if (step.action == AD_STEP_TALLY) {
            ad_tally(f, item, (int)column, a);
        } else if (step.action == AD_STEP_REDUCE_M2) {
            ad_reduce_m2(f, item, reductions++, a, c);
        } else if (step.action == AD_STEP_REDUCE) {
            ad_reduce(f, item, reductions++, step.op, a);
        } else {
            /* A load or a store, which c may skip. A thread past the end skips them all, since it
             * would race with the last item's stores. */
            const double value =
                !item.live || c != 0           ? 0
                : step.type == AD_STEP_FLOAT64 ? ad_move<double>(f, item, step, a, b)
                : step.type == AD_STEP_FLOAT32 ? ad_move<float>(f, item, step, a, b)
                : step.type == AD_STEP_INT32   ? ad_move<int>(f, item, step, a, b)
                                               : ad_move<long long>(f, item, step, a, b);
            if (step.action == AD_STEP_LOAD || step.action == AD_STEP_GATHER)
                item.slot(step.out) = value;
        }
    }
}

#endif
