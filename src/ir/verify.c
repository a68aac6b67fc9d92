/* The rules of the IR, as code. Each function named *_fault returns the rule that an instruction
 * breaks, as a sentence for the message, or NULL. Most of them only read kinds.def. */
#include "ir/verify.h"

#include "base/dump.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/print.h"
#include "ir/verify_regions.h"

#include <stdatomic.h>
#include <string.h>

/* What the walk through the code has met so far. */
typedef struct history {
    bool has_store, has_effect, has_reverse_sweep;
    const ad_instr *first_reduction, *last_reduction;
} history;

/* A load or a store of function form. */
typedef struct column_access {
    uint32_t port, column, width;
    ad_ref position;
} column_access;

static ad_status fail_at(const ad_ir *ir, const char *pass, ad_ref i, const char *rule)
{
    char instruction[128] = "";
    FILE *stream = i < ir->code.count ? fmemopen(instruction, sizeof instruction - 1, "w") : NULL;
    if (stream) {
        ad_ir_print_instr(ir, i, stream);
        fclose(stream);
    }
    return ad_fail(AD_ERROR_INTERNAL,
                   "after the pass \"%s\", \"%s\" breaks a rule of the IR: %s; this is a fault in "
                   "adtape, and ADTAPE_DUMP shows the code",
                   pass, instruction, rule);
}

static bool is_bound(const ad_ir *ir)
{
    return ir->form == AD_FORM_BOUND || ir->form == AD_FORM_SPECULATIVE;
}

static bool is_positive_zero(const ad_instr *instr)
{
    return ad_is_constant(instr) && instr->bits == 0;
}

static const char *order_fault(const ad_instr *instr, ad_ref i)
{
    if ((unsigned)instr->kind >= AD_KIND_COUNT)
        return "its kind is not in kinds.def";
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (instr->args[k] != AD_REF_UNUSED && instr->args[k] >= i)
            return "an operand must come before its user";
    return NULL;
}

static const char *form_fault(const ad_ir *ir, const ad_instr *instr)
{
    unsigned allowed = is_bound(ir) ? AD_IN_BOUND_CODE : AD_IN_FUNCTIONS;
    if (ir->form == AD_FORM_SPECULATIVE)
        allowed |= AD_IN_SPECULATIVE_CODE;
    return ad_instr_has(instr, allowed) ? NULL : "the code's form does not allow this kind";
}

static const char *op_fault(const ad_ir *ir, const ad_instr *instr)
{
    const ad_op op = instr->op;
    if (!ad_instr_has(instr, AD_HAS_OP))
        return op == 0 ? NULL : "this kind has no operation, so `op` must be 0";
    if (instr->kind == AD_INTEGER)
        return ad_integer_op_of(instr) < AD_INT_COUNT ? NULL
                                                      : "its operation is not in integers.def";
    if (op >= AD_OP_COUNT)
        return "its operation is not in table.def";
    if (ad_ops[op].composite && ir->form != AD_FORM_FUNCTION)
        return "only function form has composite operations";
    if (instr->kind == AD_REDUCE && op != AD_OP_ADD && op != AD_OP_FMAX && op != AD_OP_FMIN)
        return "a reduction must be by add, fmax or fmin";
    return NULL;
}

static bool holds_integers(const ad_ir *ir, const ad_instr *access)
{
    const ad_type type = access->port < ir->ports.count ? ir->ports.items[access->port].type : 0;
    return type == AD_INT32 || type == AD_INT64;
}

/* Whether operand k may be of this type. */
static bool accepts(const ad_ir *ir, const ad_instr *instr, int k, ad_value_type type)
{
    const bool is_integer = type == AD_I64;
    switch (ad_kinds[instr->kind].operands[k]) {
    case AD_OPERAND_OF_OP:
        return is_integer == (instr->kind == AD_INTEGER &&
                              ad_integer_ops[ad_integer_op_of(instr)].operands[k] == AD_I64);
    case AD_OPERAND_INTEGER:
    case AD_OPERAND_ROW:
        return is_integer;
    case AD_OPERAND_UNBOUND_ROW:
        return true;
    case AD_OPERAND_ANY:
        if (ad_has_port(instr))
            return !is_integer || holds_integers(ir, instr);
        return is_integer ==
               ((instr->kind == AD_NEXT ? &ir->code.items[instr->args[AD_LINK]] : instr)->type ==
                AD_I64);
    default:
        return !is_integer;
    }
}

static const char *operand_fault(const ad_ir *ir, const ad_instr *instr)
{
    const int arity = instr->kind == AD_INTEGER ? ad_integer_ops[ad_integer_op_of(instr)].arity
                                                : ad_ops[instr->op].arity;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_operand_role role = ad_kinds[instr->kind].operands[k];
        const ad_instr *operand = &ir->code.items[instr->args[k]];
        const bool is_unused = role == AD_OPERAND_UNUSED ||
                               (role == AD_OPERAND_OF_OP && k >= arity) ||
                               (role == AD_OPERAND_UNBOUND_ROW && is_bound(ir));
        if (is_unused && instr->args[k] != AD_REF_UNUSED)
            return "an operand that it does not take must be AD_REF_UNUSED";
        if (role == AD_OPERAND_ARRAY && !ad_instr_has(operand, AD_IS_ARRAY))
            return "its first operand must be an array";
        if (role == AD_OPERAND_LINK || role == AD_OPERAND_ARRAY || instr->args[k] == AD_REF_ZERO)
            continue;
        if (!ad_instr_has(operand, AD_HAS_VALUE))
            return "an operand must have a value";
        if (!accepts(ir, instr, k, operand->type))
            return "an operand is of the wrong type";
    }
    return NULL;
}

static const char *type_fault(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->type != ad_instr_type(instr))
        return "its type is not that of its kind and operation";
    if (ad_instr_has(instr, AD_CHOOSES_TYPE) && instr->type != AD_F64 && instr->type != AD_I64)
        return "its type must be f64 or i64";
    if (ad_instr_has(instr, AD_READS_PORT) && instr->type == AD_I64 && !holds_integers(ir, instr))
        return "only a port of integers can be loaded as i64";
    return instr->size && !ad_instr_has(instr, AD_HAS_SIZE) ? "this kind has no size" : NULL;
}

static const char *column_fault(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->port >= ir->ports.count)
        return "its port is not declared";
    const ad_port *port = &ir->ports.items[instr->port];
    if ((uint64_t)instr->column + AD_MAX(instr->size, 1) > port->width)
        return "its column is past the width of its port";
    if (port->same_strides_distance > instr->port)
        return "its port has the strides of one that is not declared";
    const bool is_in_own_row = instr->kind == AD_LOAD || instr->kind == AD_STORE;
    if (is_in_own_row && port->order == AD_ORDER_COLUMNS &&
        (ir->rank != 1 || instr->args[AD_SKIP] != AD_REF_UNUSED))
        return "a port with adjacent columns needs rank 1, and no access to it may be skipped";
    return NULL;
}

static const char *immediate_fault(const ad_ir *ir, const ad_instr *instr)
{
    /* Value numbering and the caches of compiled code compare whole instructions. */
    static const char stray[] = "the bytes of the immediate that it does not use must be 0";
    bool in_range = true;
    switch (ad_kinds[instr->kind].immediate) {
    case AD_IMMEDIATE_NONE:
        return instr->bits ? stray : NULL;
    case AD_IMMEDIATE_STATUS:
        return instr->status != AD_ITEM_OK && instr->status <= AD_ITEM_ENDLESS
                   ? NULL
                   : "a check needs the status of an item that has failed";
    case AD_IMMEDIATE_DIRECTION:
    case AD_IMMEDIATE_ZEROED:
        return instr->bits > 1 ? stray : NULL;
    case AD_IMMEDIATE_FIRST_CONSTANT:
        if ((uint64_t)instr->column + instr->size > ir->constants.count)
            return "its constants are not declared";
        break;
    case AD_IMMEDIATE_CONSTANT:
    case AD_IMMEDIATE_INTEGER:
        return is_positive_zero(instr) ? "the constant +0 must be AD_REF_ZERO" : NULL;
    case AD_IMMEDIATE_MARKS:
        return instr->marks & ~ad_op_marks(instr->op) ? "its operation cannot have this mark"
                                                      : NULL;
    case AD_IMMEDIATE_DRAW:
        return NULL;
    case AD_IMMEDIATE_COLUMN:
        return column_fault(ir, instr);
    case AD_IMMEDIATE_DIMENSION:
        in_range = (int64_t)instr->dimension < ir->rank;
        break;
    case AD_IMMEDIATE_NUMBER:
        in_range = instr->number < ir->numbers;
        break;
    case AD_IMMEDIATE_TALLY:
        in_range = instr->tally < AD_MAX_TALLIES;
        break;
    case AD_IMMEDIATE_FUNCTION:
        if (instr->function >= ir->functions.count)
            return "its function is not declared";
        return instr->column ? stray : NULL;
    case AD_IMMEDIATE_POSITION:
        break; /* call_fault checks it */
    }
    if (instr->port)
        return stray;
    return in_range ? NULL : "its dimension, number or tally is not declared";
}

/* Checks instruction i against the one before it. `instr` is NULL at the end of the code. */
static const char *call_fault(const ad_ir *ir, ad_ref i, const ad_instr *instr)
{
    const ad_instr *code = ir->code.items, *before = &code[i - 1];
    /* The call whose results may still be due, and how many of them have come. */
    ad_ref call = ad_instr_has(before, AD_CALLS) ? i - 1 : AD_REF_NONE;
    if (before->kind == AD_CALL_RESULT)
        call = before->args[AD_LINK];
    const size_t results = i - 1 - call;
    const bool is_result = instr && instr->kind == AD_CALL_RESULT;
    if (call != AD_REF_NONE && results < ad_call_result_count(ir, &code[call])) {
        const bool is_next =
            is_result && instr->position == results && instr->args[AD_LINK] == call;
        return is_next ? NULL : "a call must be followed by all its results, in order";
    }
    if (is_result)
        return "a result must follow its call";

    const size_t arguments = before->kind == AD_CALL_ARGUMENT ? (size_t)before->position + 1 : 0;
    if (!instr || !ad_is_call_part(instr))
        return arguments ? "nothing may come between a call and its arguments" : NULL;
    if (instr->args[AD_LINK] != (arguments ? i - 1 : AD_REF_UNUSED))
        return "it must link to the argument before it";
    if (instr->kind == AD_CALL_ARGUMENT)
        return instr->position == arguments ? NULL : "a call's arguments must be in order";
    return arguments == ad_call_argument_count(ir, instr)
               ? NULL
               : "a call must have as many arguments as its function takes";
}

static bool is_sum(const ad_instr *reduction)
{
    return reduction && reduction->kind == AD_REDUCE && reduction->op == AD_OP_ADD;
}

static const char *effect_fault(const ad_ir *ir, const ad_instr *instr, const history *seen)
{
    if (instr->kind == AD_GUARD && seen->has_store)
        return "guards must come before stores";
    if (instr->kind == AD_GUARD && is_bound(ir) && seen->has_effect)
        return "the guard of speculative code must be its first effect";
    if (instr->kind == AD_BEGIN_REVERSE && seen->has_reverse_sweep)
        return "code has at most one reverse sweep";
    if (instr->kind == AD_REDUCE_M2 &&
        (!is_sum(seen->first_reduction) || !is_sum(seen->last_reduction) ||
         seen->first_reduction == seen->last_reduction))
        return "an M2 needs a count as the first reduction, and a sum as the one before it";
    if (instr->kind == AD_REDUCE_ARRAY_M2 &&
        (!is_sum(seen->first_reduction) || seen->last_reduction->kind != AD_REDUCE_ARRAY ||
         seen->last_reduction->args[AD_THE_ARRAY] != instr->args[AD_THE_ARRAY]))
        return "an array's M2 needs a count as the first reduction, and its sum before it";
    return NULL;
}

static void remember(const ad_instr *instr, history *seen)
{
    seen->has_store |= instr->kind == AD_STORE || instr->kind == AD_STORE_ARRAY;
    seen->has_effect |= ad_has_effect(instr);
    seen->has_reverse_sweep |= instr->kind == AD_BEGIN_REVERSE;
    if (ad_instr_has(instr, AD_REDUCES))
        seen->last_reduction = instr;
    if (!seen->first_reduction)
        seen->first_reduction = seen->last_reduction;
}

/* Each check relies on those before it. */
static const char *first_fault(const ad_ir *ir, ad_ref i, const history *seen)
{
    const ad_instr *instr = &ir->code.items[i];
    const char *fault = form_fault(ir, instr);
    if (!fault)
        fault = op_fault(ir, instr);
    if (!fault)
        fault = type_fault(ir, instr);
    if (!fault)
        fault = operand_fault(ir, instr);
    if (!fault)
        fault = immediate_fault(ir, instr);
    if (!fault)
        fault = call_fault(ir, i, instr);
    return fault ? fault : effect_fault(ir, instr, seen);
}

static int by_column(const void *a, const void *b)
{
    const column_access *x = a, *y = b;
    if (x->port != y->port)
        return x->port < y->port ? -1 : 1;
    if (x->column != y->column)
        return x->column < y->column ? -1 : 1;
    return x->position < y->position ? -1 : 1;
}

/* The adjoint pass turns each load into the one store of that column's adjoint. */
static ad_status verify_single_accesses(const ad_ir *ir, const char *pass)
{
    AD_SCOPED column_access *accesses = ad_array_new(ir->code.count, sizeof *accesses);
    if (!accesses)
        return ad_fail_memory();
    size_t count = 0, depth = 0;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        depth += ad_instr_has(instr, AD_OPENS_REGION);
        depth -= instr->kind == AD_END;
        if (ad_has_port(instr) && instr->kind != AD_COLUMNS && !depth &&
            !ir->ports.items[instr->port].rewritten)
            accesses[count++] = (column_access){.port = instr->port,
                                                .column = instr->column,
                                                .width = AD_MAX(instr->size, 1),
                                                .position = i};
    }
    qsort(accesses, count, sizeof *accesses, by_column);
    for (const column_access *next = accesses + 1; next < accesses + count; next++)
        if (next->port == next[-1].port && next->column < next[-1].column + next[-1].width)
            return fail_at(ir, pass, next->position,
                           "a function accesses each column at most once");
    return AD_OK;
}

ad_status ad_ir_verify_walkable(const ad_ir *ir, const char *pass)
{
    if (!ir->code.count || !is_positive_zero(&ir->code.items[0]))
        return fail_at(ir, pass, 0, "code must begin with the constant +0");
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const char *fault = order_fault(&ir->code.items[i], i);
        if (fault)
            return fail_at(ir, pass, i, fault);
    }
    ad_ref at = AD_REF_NONE;
    const char *fault = ad_brackets_fault(ir, &at);
    return fault ? fail_at(ir, pass, at, fault) : AD_OK;
}

ad_status ad_ir_verify(const ad_ir *ir, const char *pass)
{
    AD_TRY(ad_ir_verify_walkable(ir, pass));
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    history seen = {0};
    for (ad_ref i = 1; i < length; i++) {
        const char *fault = first_fault(ir, i, &seen);
        if (!fault)
            fault = ad_region_fault(ir, &regions, i);
        if (fault)
            return fail_at(ir, pass, i, fault);
        remember(&ir->code.items[i], &seen);
    }
    const char *unfinished_call = call_fault(ir, length, NULL);
    if (unfinished_call)
        return fail_at(ir, pass, length - 1, unfinished_call);
    return is_bound(ir) ? AD_OK : verify_single_accesses(ir, pass);
}

bool ad_ir_verifying(void)
{
    /* Forward mode asks for each node of a tape, which is too often for getenv. */
    enum {
        UNREAD,
        OFF,
        ON
    };
    static atomic_int setting = UNREAD;
    if (atomic_load(&setting) == UNREAD) {
        const char *text = getenv("ADTAPE_VERIFY");
        atomic_store(&setting, text && !strcmp(text, "1") ? ON : OFF);
    }
    return atomic_load(&setting) == ON;
}

ad_status ad_ir_check_pass(const ad_ir *ir, const char *pass)
{
    /* The dump comes first, so that it shows the code that the verifier refuses. */
    FILE *dump = ad_dump_open(pass, "ir");
    if (dump) {
        ad_ir_print(ir, dump);
        fclose(dump);
    }
    return ad_ir_verifying() ? ad_ir_verify(ir, pass) : AD_OK;
}
