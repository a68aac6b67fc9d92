/* Spells each instruction in CUDA C++, in the terms of prelude.cuh. In a kernel, `f` is the
 * parameters and `item` is the thread's item. The text holds only the names of operations and
 * integers, so nothing that a user wrote reaches the compiler. */
#include "gpu/dialect.h"

enum {
    /* Staging a window costs two synchronisations of the warp and a trip through shared memory,
     * which one or two columns do not repay. */
    WORTH_STAGING = 3
};

const char *ad_cuda_op_name(ad_op op)
{
    static const char *const names[] = {
#define PRIMITIVE(NAME, ...) #NAME,
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    };
    return names[op];
}

const char *ad_cuda_element_type(const ad_printer *printer, const ad_instr *access)
{
    static const char *const types[] = {[AD_FLOAT64] = "double",
                                        [AD_FLOAT32] = "float",
                                        [AD_INT32] = "int",
                                        [AD_INT64] = "long long"};
    return types[printer->ir->ports.items[access->port].type];
}

/* The current kernel's use of the instruction's window, or NULL if the instruction has none. One
 * within a region has none, since the whole warp must move a window. Nor has one in a kernel that
 * refills its lanes, whose items are not neighbours. */
static ad_window_use *window_of(const ad_printer *printer, const ad_instr *instr)
{
    const ad_cuda_printing *state = printer->state;
    if ((instr->kind != AD_LOAD && instr->kind != AD_STORE) ||
        printer->ir->ports.items[instr->port].order != AD_ORDER_COLUMNS ||
        state->partition->refilled_loop != AD_REF_NONE ||
        state->survey->regions.owner[instr - printer->ir->code.items] != AD_REF_NONE)
        return NULL;
    ad_window_use *window =
        &state->windows[state->first_window[instr->port] + instr->column / AD_WINDOW_COLUMNS];
    if (window->kernel_plus_one != state->kernel + 1)
        *window = (ad_window_use){.kernel_plus_one = state->kernel + 1};
    return window;
}

bool ad_cuda_is_staged(const ad_printer *printer, const ad_instr *instr)
{
    const ad_window_use *window = window_of(printer, instr);
    return window && __builtin_popcount(window->columns) >= WORTH_STAGING;
}

static int first_column(const ad_window_use *window)
{
    return __builtin_ctz(window->columns);
}

/* How many columns there are from the first that is used to the last. */
static int span_of(const ad_window_use *window)
{
    return 32 - __builtin_clz(window->columns) - first_column(window);
}

/* A load belongs to no kernel, so it is found as an operand of a member. */
int ad_cuda_survey_windows(const ad_printer *printer, const ad_ref *members, size_t count)
{
    const ad_instr *code = printer->ir->code.items;
    int widest = 0;
    for (size_t m = 0; m < count; m++) {
        const ad_instr *member = &code[members[m]];
        if (ad_cuda_stores_windows(printer->ir, member))
            widest = AD_WINDOW_COLUMNS;
        for (int k = 0; k <= AD_MAX_OPERANDS; k++) {
            const ad_instr *instr = k < AD_MAX_OPERANDS ? &code[member->args[k]] : member;
            ad_window_use *window = window_of(printer, instr);
            if (!window)
                continue;
            window->columns |= 1U << instr->column % AD_WINDOW_COLUMNS;
            window->last_store = members[m];
            if (ad_cuda_is_staged(printer, instr))
                widest = AD_MAX(widest, span_of(window));
        }
    }
    return widest;
}

/* Declares the instruction's window as the variable w<number>, and returns the number. */
static uint32_t declare_window(ad_printer *printer, const ad_instr *instr)
{
    const ad_window_use *window = window_of(printer, instr);
    const uint32_t number = ad_printer_new_number(printer);
    const uint32_t start = instr->column - instr->column % AD_WINDOW_COLUMNS;
    ad_print(printer, "const ad_window<%s, %d> w%u(f, f.places[%u], item, %u, tile);\n",
             ad_cuda_element_type(printer, instr), span_of(window), number, instr->port,
             start + (uint32_t)first_column(window));
    return number;
}

/* The first load from a window defines a variable for every column that the kernel uses. */
static void print_staged_load(ad_printer *printer, ad_ref ref)
{
    const ad_instr *load = &printer->ir->code.items[ref];
    ad_window_use *window = window_of(printer, load);
    if (!window->loaded[load->column % AD_WINDOW_COLUMNS]) {
        const uint32_t number = declare_window(printer, load);
        ad_print(printer, "w%u.load();\n", number);
        for (int k = 0; k < AD_WINDOW_COLUMNS; k++)
            if (window->columns >> k & 1)
                window->loaded[k] = ad_print_definition(printer, AD_REF_NONE, "w%u[%d];\n", number,
                                                        k - first_column(window));
    }
    ad_printer_bind(printer, ref, window->loaded[load->column % AD_WINDOW_COLUMNS]);
}

/* The last store to a window writes all of its columns. */
static void print_staged_store(ad_printer *printer, ad_ref ref)
{
    const ad_instr *store = &printer->ir->code.items[ref];
    ad_window_use *window = window_of(printer, store);
    window->stored[store->column % AD_WINDOW_COLUMNS] = store->args[AD_VALUE];
    if (window->last_store != ref)
        return;
    const uint32_t number = declare_window(printer, store);
    const int first = first_column(window);
    for (int k = first; k < AD_WINDOW_COLUMNS; k++)
        if (window->columns >> k & 1)
            ad_print(printer, "w%u[%d] = %v;\n", number, k - first, window->stored[k]);
    ad_print(printer, "w%u.store<%u>(f);\n", number, window->columns >> first);
}

/* What all items share has the row 0. */
void ad_cuda_print_address(ad_printer *printer, const ad_instr *access)
{
    const ad_port *port = &printer->ir->ports.items[access->port];
    const bool may_name_row = access->kind == AD_COLUMNS || access->kind == AD_STORE_ARRAY;
    if (access->kind == AD_LOAD || access->kind == AD_STORE ||
        (may_name_row && access->args[AD_ROW] == AD_REF_UNUSED))
        ad_print(printer, "ad_element<%s, %d>(f.places[%u], f.places[%u], item, %u)",
                 ad_cuda_element_type(printer, access), port->order == AD_ORDER_ITEMS, access->port,
                 access->port - port->same_strides_distance, access->column);
    else
        ad_print(printer, "ad_row<%s, %d, %d>(f.places[%u], %i, %u)",
                 ad_cuda_element_type(printer, access),
                 port->order == AD_ORDER_ITEMS && printer->ir->rank == 1,
                 port->order == AD_ORDER_COLUMNS, access->port, access->args[AD_ROW],
                 access->column);
}

static void print_load(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *load = &printer->ir->code.items[ref];
    if (ad_cuda_is_staged(printer, load)) {
        print_staged_load(printer, ref);
        return;
    }
    /* Memory that the kernel writes cannot go through the read-only cache, as __ldg does. A thread
     * past the end must not read it at all, since that would race with the last item's store. Nor
     * may it gather at a row that comes from regions which it has left out. */
    const bool is_rewritten = printer->ir->ports.items[load->port].rewritten;
    const bool stays_in_place = load->kind == AD_UNIFORM
                                    ? printer->depth && state->reloads_shared
                                    : load->kind == AD_LOAD && state->partition->count > 1;
    const bool needs_live_item =
        is_rewritten || (load->kind == AD_GATHER && ad_survey_may_be_idle(state->survey, ref));
    ad_print_definition(printer, ref, "%s(ad_unless(%s%v != 0, ",
                        is_rewritten     ? "*"
                        : stays_in_place ? "ad_load_now"
                                         : "__ldg",
                        needs_live_item ? "!item.live || " : "", load->args[AD_SKIP]);
    ad_cuda_print_address(printer, load);
    ad_print(printer, "));\n");
}

static void print_store(ad_printer *printer, ad_ref ref)
{
    const ad_instr *store = &printer->ir->code.items[ref];
    if (ad_cuda_is_staged(printer, store)) {
        print_staged_store(printer, ref);
        return;
    }
    const bool adds = store->kind == AD_SCATTER_ADD;
    ad_print(printer, "if (item.stores(f) && %v == 0) %s(", store->args[AD_SKIP],
             adds ? "atomicAdd" : "*");
    ad_cuda_print_address(printer, store);
    ad_print(printer, adds ? ", (%s)%v);\n" : ") = (%s)%v;\n", ad_cuda_element_type(printer, store),
             store->args[AD_VALUE]);
}

static void print_index(ad_printer *printer, ad_ref ref)
{
    ad_print_definition(printer, ref, "item.index[%u];\n", printer->ir->code.items[ref].dimension);
}

static void print_number(ad_printer *printer, ad_ref ref)
{
    ad_print_definition(printer, ref, "f.numbers[%u];\n", printer->ir->code.items[ref].number);
}

static void print_reduction(ad_printer *printer, ad_ref ref)
{
    ad_cuda_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (instr->kind == AD_REDUCE_M2)
        ad_print(printer, "ad_reduce_m2(f, item, %u, %v, %v);\n", state->reductions,
                 instr->args[AD_VALUE], instr->args[AD_SKIP]);
    else
        ad_print(printer, "ad_reduce(f, item, %u, AD_OP_%s, %v);\n", state->reductions,
                 ad_cuda_op_name(instr->op), instr->args[AD_VALUE]);
    state->reductions++;
}

static void print_tally(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    ad_print(printer, "ad_tally(f, item, %u, %v);\n", instr->tally, instr->args[AD_VALUE]);
}

static void print_check(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    ad_print(printer, "item.check(%v, %U);\n", instr->args[AD_VALUE], instr->status);
}

static void print_status(ad_printer *printer, ad_ref ref)
{
    ad_print_definition(printer, ref, "item.status;\n");
}

/* A read-only array has no variable: each read names its port or its constants. */
static void print_nothing(ad_printer *printer, ad_ref ref)
{
    (void)printer, (void)ref;
}

/* A bit pattern is exact for every double, infinities and NaNs included. */
static void print_constant(ad_printer *printer, ad_ref ref)
{
    ad_print_definition(printer, ref, "AD_BITS(0x%X);\n", printer->ir->code.items[ref].bits);
}

/* Chooses among the three forms of an operation that functions.cuh defines. */
static void print_callee(ad_printer *printer, const ad_instr *instr)
{
    const ad_cuda_printing *state = printer->state;
    const char *name = ad_cuda_op_name(instr->op);
    if (ad_is_bit_exact(instr))
        ad_print(printer, "EXACT_%d(%s, ", ad_ops[instr->op].arity, name);
    else if (ad_instr_cost(instr) >= state->partition->call_threshold &&
             !ad_op_has(instr->op, AD_ROUNDS))
        ad_print(printer, "CALL_%s(", name);
    else
        ad_print(printer, "%s(", name);
}

/* Prints the arguments of a call, and ends its statement. */
static void print_arguments(ad_printer *printer, const ad_instr *instr)
{
    for (int k = 0; k < AD_MIN(ad_ops[instr->op].arity, AD_MAX_OPERANDS); k++)
        ad_print(printer, k ? ", %v" : "%v", instr->args[k]);
    ad_print(printer, ");\n");
}

static void print_operation(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_ref slope = state->survey->facts[ref].slope;
    if (slope == AD_REF_NONE) {
        ad_print_definition(printer, ref, "");
        print_callee(printer, instr);
        print_arguments(printer, instr);
        return;
    }
    const uint32_t both = ad_printer_new_number(printer);
    ad_print(printer, "const ad_value_and_slope q%u = ad_with_slope_%s(", both,
             ad_cuda_op_name(instr->op));
    print_arguments(printer, instr);
    ad_print_definition(printer, ref, "q%u.value;\n", both);
    ad_print_definition(printer, slope, "q%u.slope;\n", both);
}

bool ad_cuda_is_shared_load(const ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_partition *partition = state->partition;
    return partition->uniform[ref] &&
           (partition->home[ref] != AD_NO_HOME || printer->ir->code.items[ref].kind == AD_UNIFORM);
}

static bool is_reloaded(const ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    return state->reloads_shared && ad_cuda_is_shared_load(printer, ref);
}

/* An earlier kernel left the value among the uniforms, or in the item's scratch memory. An array
 * that it declared is in storage. */
static bool read_live_in(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_partition *partition = state->partition;
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (partition->home[ref] == state->kernel || partition->home[ref] == AD_NO_HOME)
        return false;
    if (instr->kind == AD_ARRAY)
        return true;
    ad_print_definition(printer, ref, instr->type == AD_I64 ? "__double_as_longlong(" : "(");
    ad_print(printer,
             !partition->uniform[ref]                  ? "ad_load_now(&item.slot(%u)));\n"
             : printer->depth && state->reloads_shared ? "ad_load_now(&f.uniforms[%u]));\n"
                                                       : "__ldg(&f.uniforms[%u]));\n",
             partition->lifetimes[ref].slot);
    return true;
}

/* Saves a value that a later kernel needs. Since it follows each instruction, it also forgets the
 * operands that each use reloads, and reads ahead. */
static void write_live_out(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_partition *partition = state->partition;
    const ad_instr *instr = &printer->ir->code.items[ref];
    for (int k = 0; k < AD_MAX_OPERANDS && printer->depth; k++)
        if (is_reloaded(printer, instr->args[k]))
            printer->printed[instr->args[k]].function = 0;
    if (!partition->uniform[ref])
        ad_cuda_read_ahead(printer, state->survey->regions.owner[ref], ref);
    if (!partition->lifetimes[ref].dies)
        return;
    ad_print(printer, partition->uniform[ref] ? "f.uniforms[%u] = " : "item.slot(%u) = ",
             partition->lifetimes[ref].slot);
    ad_print(printer, instr->type == AD_I64 ? "__longlong_as_double(%v);\n" : "%v;\n", ref);
}

/* Code for the GPU has no guards and no calls. */
const ad_dialect ad_cuda_dialect = {.type_of = ad_cuda_type_of,
                                    .by_kind = {[AD_CONSTANT] = print_constant,
                                                [AD_APPLY] = print_operation,
                                                [AD_INTEGER] = ad_cuda_print_integer,
                                                [AD_INDEX] = print_index,
                                                [AD_NUMBER] = print_number,
                                                [AD_DRAW] = ad_cuda_print_draw,
                                                [AD_UNIFORM] = print_load,
                                                [AD_LOAD] = print_load,
                                                [AD_GATHER] = print_load,
                                                [AD_STORE] = print_store,
                                                [AD_SCATTER] = print_store,
                                                [AD_SCATTER_ADD] = print_store,
                                                [AD_REDUCE] = print_reduction,
                                                [AD_REDUCE_M2] = print_reduction,
                                                [AD_TALLY] = print_tally,
                                                [AD_CHECK] = print_check,
                                                [AD_STATUS] = print_status,
                                                [AD_LOOP] = ad_cuda_print_loop,
                                                [AD_IF] = ad_cuda_print_if,
                                                [AD_END] = ad_cuda_print_end,
                                                [AD_ARRAY] = ad_cuda_print_array,
                                                [AD_COLUMNS] = print_nothing,
                                                [AD_SHARED_COLUMNS] = print_nothing,
                                                [AD_CONSTANTS] = print_nothing,
                                                [AD_GET] = ad_cuda_print_get,
                                                [AD_SET] = ad_cuda_print_write,
                                                [AD_ADD_TO] = ad_cuda_print_write,
                                                [AD_STORE_ARRAY] = ad_cuda_print_store_array,
                                                [AD_REDUCE_ARRAY] = ad_cuda_print_reduce_array,
                                                [AD_REDUCE_ARRAY_M2] = ad_cuda_print_reduce_array},
                                    .is_written_at_use = is_reloaded,
                                    .read_live_in = read_live_in,
                                    .write_live_out = write_live_out};
