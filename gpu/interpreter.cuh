/* The GPU's interpreted tier: one kernel that runs any code, given as the bytecode of bytecode.c.
 * Each warp steps through it for its own items, with every value in scratch memory. It calls the
 * same functions as compiled kernels do, so it gives the same bits.
 *
 * Compiling all of it would take four seconds, so the kernel's source says what the code needs.
 * AD_USES(op) and AD_USES_EXACTLY(op) say whether it has an operation, without and with the mark
 * AD_BIT_EXACT. AD_ACTIONS and AD_TYPES have a bit for each that its steps have, and AD_HAS_CONTROL
 * says that it is not straight-line. The other headers of device code must come first. */
#ifndef AD_GPU_INTERPRETER_CUH
#define AD_GPU_INTERPRETER_CUH

/* Whether a step has this action, or this type. The compiler drops the code for the others. */
#define ad_is(step, ACTION) (AD_ACTIONS >> (ACTION)&1 && (step).action == (ACTION))
#define ad_has_type(step, TYPE) (AD_TYPES >> (TYPE)&1 && (step).type == (TYPE))

#define ad_integer_in(operand) __double_as_longlong(operand)
#define ad_holding(integer) __longlong_as_double(integer)

/* A step, with the values of its operands. An integer is held as its bits. */
struct ad_loaded_step : ad_gpu_step {
    double a, b, c;

    __device__ unsigned low() const
    {
        return (unsigned)bits;
    }

    __device__ unsigned high() const
    {
        return bits >> 32;
    }

    /* The row operand. */
    __device__ long long row() const
    {
        return ad_integer_in(b);
    }
};

/* The value of a step's operand: a constant, or one of the item's slots. */
AD_DEVICE double ad_operand(const ad_parameters &f, const ad_item &item, unsigned operand)
{
    return operand & AD_CONSTANT_OPERAND ? __ldg(&f.constants[operand ^ AD_CONSTANT_OPERAND])
                                         : item.slot(operand);
}

/* Applies any operation. It is not inlined, so that the interpreter's loop stays small. */
static __device__ __noinline__ double ad_apply_rare(int op, double a, double b, double c)
{
    switch (op) {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    case AD_OP_##NAME:                                                                             \
        if constexpr (AD_USES(AD_OP_##NAME) || AD_USES_EXACTLY(AD_OP_##NAME))                      \
            return AD_CALL_ROW(NAME, shape, a, b, c);                                              \
        break;
#define COMPOSITE(...)
#include "ops/table.def"
    }
    return NAN;
}

/* Applies an operation that is marked AD_BIT_EXACT. */
AD_DEVICE double ad_apply_exact(int op, double a, double b)
{
    switch (op) {
#define PRIMITIVE(NAME, ...)                                                                       \
    case AD_OP_##NAME:                                                                             \
        if constexpr (AD_USES_EXACTLY(AD_OP_##NAME))                                               \
            return ad_refine<AD_OP_##NAME>(a, b, ad_apply_rare(op, a, b, 0));                      \
        break;
#define COMPOSITE(...)
#include "ops/table.def"
    }
    return NAN;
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

/* Turn what a slot holds into a type of ops/integers.def, and back. */
#define AD_FROM_SLOT_F64(x) (x)
#define AD_FROM_SLOT_BOOL(x) (x)
#define AD_FROM_SLOT_I64(x) ad_integer_in(x)
#define AD_FROM_SLOT_NONE(x) 0
#define AD_FROM_SLOTS(A, B, C) AD_FROM_SLOT_##A(a), AD_FROM_SLOT_##B(b), AD_FROM_SLOT_##C(c)
#define AD_TO_SLOT_F64(x) (x)
#define AD_TO_SLOT_BOOL(x) (x)
#define AD_TO_SLOT_I64(x) ad_holding(x)

static __device__ __noinline__ double ad_apply_integer(int op, double a, double b, double c)
{
    switch (op) {
#define INTEGER(NAME, name, RESULT, operands, ...)                                                 \
    case AD_INT_##NAME:                                                                            \
        return AD_TO_SLOT_##RESULT(ad_##name(AD_FROM_SLOTS operands));
#include "ops/integers.def"
    }
    return 0;
}

/* The offset in its port of the step's row, which is the item's own if it names none. */
AD_DEVICE long long ad_row_offset(const ad_parameters &f, const ad_item &item,
                                  const ad_loaded_step &step)
{
    const ad_place &place = f.places[step.low()];
    if (step.flags & AD_STEP_HAS_ROW)
        return step.row() * place.strides[0];
    long long offset = 0;
#pragma unroll
    for (int d = 0; d < AD_RANK; d++)
        offset += item.index[d] * place.strides[d];
    return offset;
}

/* Loads, stores or adds to an element, as the step says. It returns what a load has read. */
template <class T> AD_DEVICE double ad_access_as(const ad_gpu_step &step, T *element, double value)
{
    const bool is_integer = step.flags & AD_STEP_INTEGER_VALUE;
    if (step.action < AD_STEP_STORE)
        return is_integer ? ad_holding((long long)*element) : (double)*element;
    const T converted = is_integer ? (T)ad_integer_in(value) : (T)value;
    if (ad_is(step, AD_STEP_SCATTER_ADD))
        atomicAdd(element, converted);
    else
        *element = converted;
    return 0;
}

/* The same, for the element that lies `column` columns past the step's, in the row at `offset`. */
AD_DEVICE double ad_access(const ad_parameters &f, const ad_loaded_step &step, long long offset,
                           long long column, double value)
{
    const ad_place &place = f.places[step.low()];
    offset += (step.high() + column) * place.column_stride;
    if (ad_has_type(step, AD_STEP_FLOAT32))
        return ad_access_as(step, (float *)place.data + offset, value);
    if (ad_has_type(step, AD_STEP_INT32))
        return ad_access_as(step, (int *)place.data + offset, value);
    if (ad_has_type(step, AD_STEP_INT64))
        return ad_access_as(step, (long long *)place.data + offset, value);
    return ad_access_as(step, (double *)place.data + offset, value);
}

/* Makes the step's pair of draws, and keeps the half that it asks for. */
AD_DEVICE double ad_interpret_draw(const ad_parameters &f, const ad_item &item,
                                   const ad_loaded_step &step)
{
    const long long row = step.flags & AD_STEP_HAS_ROW ? step.row() : item.index[0];
    const ad_word name = step.bits + ad_integer_in(step.a);
    const ad_draws pair = step.bits & AD_DRAW_NORMAL ? ad_pair_of<true, false>(f, row, name)
                                                     : ad_pair_of<false, false>(f, row, name);
    return name % 2 ? pair.odd : pair.even;
}

/* One thread of the interpreter. A lane that takes no part in a turn *sleeps*, while its warp goes
 * on through the bytecode. */
struct ad_interpreter {
    const ad_parameters &f;
    ad_item &item;
#if AD_HAS_CONTROL
    const ad_share &share;
#endif
    const ad_gpu_step *next;
    long long reductions = 0;
    unsigned sleeps_at = 0;    /* the depth at which it fell asleep, or 0 if it is awake */
    bool is_last_turn = false; /* of the loop whose turn is ending */

    /* Takes a step of those before AD_STEP_REDUCE, and returns its result if it has one. An item
     * that is not live accesses no port or array: its indices may be wrong, and it would race with
     * the last item's stores. */
    __device__ double take_alone(const ad_loaded_step &step)
    {
        switch (step.action) {
        case AD_STEP_APPLY_EXACT:
            return ad_apply_exact(step.op, step.a, step.b);
        case AD_STEP_INTEGER:
            return ad_is(step, AD_STEP_INTEGER) ? ad_apply_integer(step.op, step.a, step.b, step.c)
                                                : 0;
        case AD_STEP_INDEX: {
            long long index = item.index[0];
#pragma unroll
            for (int d = 1; d < AD_RANK; d++)
                index = d == step.high() ? item.index[d] : index;
            return ad_holding(index);
        }
        case AD_STEP_NUMBER:
            return f.numbers[step.high()];
        case AD_STEP_DRAW:
            return ad_is(step, AD_STEP_DRAW) ? ad_interpret_draw(f, item, step) : 0;
        case AD_STEP_STATUS:
            return item.status;
        case AD_STEP_LOAD:
        case AD_STEP_STORE:
        case AD_STEP_SCATTER_ADD: {
            const bool accesses = step.action == AD_STEP_LOAD ? item.live : item.stores(f);
            return accesses && step.c == 0
                       ? ad_access(f, step, ad_row_offset(f, item, step), 0, step.a)
                       : 0;
        }
        default:
            return take_control_step_alone(step);
        }
    }

    /* Takes a step from AD_STEP_REDUCE on. */
    __device__ void take_together(const ad_loaded_step &step)
    {
        if (ad_is(step, AD_STEP_REDUCE))
            ad_reduce(f, item, reductions++, step.op, step.a);
        else if (ad_is(step, AD_STEP_REDUCE_M2))
            ad_reduce_m2(f, item, reductions++, step.a, step.c);
        else if (ad_is(step, AD_STEP_TALLY))
            ad_tally(f, item, step.high(), step.a);
        else
            take_control_step_together(step);
    }

#if AD_HAS_CONTROL
    __device__ double declare_array(const ad_loaded_step &step)
    {
        const bool grows = AD_GROWING_ARRAYS && step.flags & AD_STEP_GROWING;
        const long long start = grows ? f.array_starts[step.low()] : step.low();
        if (grows)
            ad_claim_rows(f, item, step.low(), ad_integer_in(step.a));
        if (item.live && step.flags & AD_STEP_ZEROED)
            ad_clear(share.array(start), grows ? ad_integer_in(step.a) : step.high());
        return ad_holding(start);
    }

    __device__ double take_control_step_alone(const ad_loaded_step &step)
    {
        const long long a = ad_integer_in(step.a), b = ad_integer_in(step.b);
        if (step.action == AD_STEP_MOVE)
            return step.a;
        if (ad_is(step, AD_STEP_ARRAY))
            return declare_array(step);
        if (!item.live)
            return 0;
        switch (step.action) {
        case AD_STEP_COLUMNS:
            return ad_holding(ad_row_offset(f, item, step));
        case AD_STEP_GET_COLUMN:
            return ad_access(f, step, a, b, 0);
        case AD_STEP_GET_CONSTANT:
            return __ldg(&f.constants[step.high() + b]);
        case AD_STEP_GET:
            return share.array(a)[b];
        case AD_STEP_SET:
            return share.array(a)[b] = step.c;
        case AD_STEP_ADD_TO:
            return share.array(a)[b] += step.c;
        case AD_STEP_STORE_ARRAY:
#pragma unroll 1
            for (unsigned k = 0; ad_is(step, AD_STEP_STORE_ARRAY) && k < step.out && item.stores(f);
                 k++)
                ad_access(f, step, ad_row_offset(f, item, step), k, share.array(a)[k]);
            break;
        case AD_STEP_CHECK:
            item.check(step.a, step.low());
            break;
        case AD_STEP_LAST_TURN_IF:
            is_last_turn = step.a != 0;
        }
        return 0;
    }

    /* Takes a step that all lanes take, on an array or a table. */
    __device__ void take_array_step_together(const ad_loaded_step &step)
    {
        const ad_stored_array array = share.array(ad_integer_in(step.a));
        const ad_warp_table<false> table = {share.table(step.low()), (int)step.high()};
        if (ad_is(step, AD_STEP_TABLE)) {
            table.clear();
        } else if (ad_is(step, AD_STEP_ADD_TO_TABLE)) {
            if (unsigned awake = AD_WHOLE_WARP; ad_takes_turn(awake, !sleeps_at))
                table.add_carefully<1>(table, awake, item.status != 0,
                                       {{(int)ad_integer_in(step.b)}, {step.c}});
            __syncwarp();
        } else {
            if (ad_is(step, AD_STEP_REDUCE_TABLE))
                item.slot(step.out) = table.reduce(f, item, reductions);
            if (ad_is(step, AD_STEP_REDUCE_ARRAY))
                item.slot(step.out) =
                    ad_reduce_array(f, item, reductions, array, step.high(), step.c);
            if (ad_is(step, AD_STEP_REDUCE_ARRAY_M2))
                ad_reduce_array_m2(f, item, reductions, array, step.high(), step.c);
            reductions += step.high();
        }
    }

    __device__ void take_control_step_together(const ad_loaded_step &step)
    {
        if (step.action == AD_STEP_SLEEP_UNLESS) {
            if (!sleeps_at && (step.a == 0 || item.status || is_last_turn))
                sleeps_at = step.high();
            is_last_turn = false;
            if (!__any_sync(AD_WHOLE_WARP, !sleeps_at))
                next = f.steps + step.low();
        } else if (step.action == AD_STEP_WAKE) {
            sleeps_at = sleeps_at == step.high() ? 0 : sleeps_at;
        } else if (step.action == AD_STEP_JUMP) {
            next = f.steps + step.low();
        } else if (ad_is(step, AD_STEP_GREATEST_BOUND)) {
            if (unsigned awake = AD_WHOLE_WARP; ad_takes_turn(awake, !sleeps_at && !item.status))
                item.slot(step.out) = ad_holding(
                    ad_greatest_bound(awake, ad_integer_in(step.a), ad_integer_in(step.b)));
        } else {
            take_array_step_together(step);
        }
    }
#else
    __device__ double take_control_step_alone(const ad_loaded_step &)
    {
        return 0;
    }

    __device__ void take_control_step_together(const ad_loaded_step &)
    {
    }
#endif

    __device__ void run()
    {
        for (ad_gpu_step fetched = *next; fetched.action != AD_STEP_STOP;) {
            const ad_loaded_step step = {fetched, ad_operand(f, item, fetched.in[0]),
                                         ad_operand(f, item, fetched.in[1]),
                                         ad_operand(f, item, fetched.in[2])};
            fetched = *++next;
            /* When there are few warps, nothing else hides the latency of reading the bytecode. */
            asm volatile("prefetch.global.L1 [%0];" : : "l"(next + AD_STEPS_AHEAD));
            if (step.action == AD_STEP_APPLY) {
                if (!sleeps_at)
                    item.slot(step.out) = ad_apply(step.op, step.a, step.b, step.c);
            } else if (step.action >= AD_STEP_REDUCE) {
                take_together(step);
                fetched = *next;
            } else if (!sleeps_at) {
                const double result = take_alone(step);
                if (step.action < AD_STEP_STORE)
                    item.slot(step.out) = result;
            }
        }
    }
};

/* The interpreter's kernel. The macro declares its parameter, `const ad_parameters f`. */
AD_KERNEL_OF(AD_BLOCK)
{
    ad_item item(f);
    if (item.warp_first >= f.end)
        return;
#if AD_HAS_CONTROL
    const ad_share share(f, item);
    ad_interpreter{f, item, share, f.steps}.run();
#else
    ad_interpreter{f, item, f.steps}.run();
#endif
}

#endif
