/* Finds the shapes of lists, and weighs the methods of looking them up: see table_shapes.h. */
#include "ir/passes/table_shapes.h"

#include <math.h>
#include <string.h>

enum {
    /* The most lists that one table is taken apart into. It keeps the analysis linear in the size
     * of the tables, and a longer expression is seldom worth repeating for each look-up. */
    MOST_LISTS_PER_TABLE = 32,
    /* How deep two operands are compared, to tell whether the builder has swapped them. */
    MATCHING_DEPTH = 2,
    /* The adjoint of an array of columns costs something for each, so the array may be at most this
     * many times as wide as the number of columns that are loaded from its port anyway. */
    MOST_COLUMNS_PER_LOAD = 4
};

/* Rough times in multiplications, which include the reverse sweep. */
enum {
    COST_OF_SELECT = 4, /* with its comparison */
    COST_OF_CONSTANT_GET = 5,
    COST_OF_COLUMN = 10, /* at a constant index or a computed one */
    /* Each item has its own copy of a local array, which crowds the cache. So reading two columns
     * and combining them is cheaper, however often it is done. */
    COST_OF_LOCAL_GET = 24,
    COST_OF_SET = 12,
    /* Each look-up repeats its code, so these bound how much longer the code can get. */
    MOST_SELECTS = 16,
    MOST_COST_BY_SHAPE = 256
};

ad_status ad_lists_init(ad_lists *lists, const ad_ir *function)
{
    lists->ir = function;
    lists->ending_at = ad_array_new(function->code.count, sizeof *lists->ending_at);
    lists->loads = ad_array_new(function->ports.count, sizeof *lists->loads);
    if (!lists->ending_at || !lists->loads || !ad_vector_push(&lists->all, (ad_list){0}))
        return ad_fail_memory();
    for (size_t i = 0; i < function->code.count; i++)
        if (function->code.items[i].kind == AD_LOAD)
            lists->loads[function->code.items[i].port]++;
    return AD_OK;
}

void ad_lists_free(ad_lists *lists)
{
    free(lists->all.items);
    free(lists->entries.items);
    free(lists->ending_at);
    free(lists->loads);
}

static ad_list_shape shape_of(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->kind == AD_CONSTANT)
        return AD_LIST_CONSTANTS;
    if (instr->kind == AD_APPLY)
        return AD_LIST_OPERATION;
    const bool is_plain_load = instr->kind == AD_LOAD && instr->args[AD_ROW] == AD_REF_UNUSED &&
                               ad_is_rematerialisable(ir, instr);
    return is_plain_load ? AD_LIST_COLUMNS : AD_LIST_UNRELATED;
}

/* A constant factor of 0 cancels even an infinite derivative. One that is looked up would not. */
static bool has_zero_factor(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->op != AD_OP_MUL && instr->op != AD_OP_DIV && instr->op != AD_OP_FMA)
        return false;
    const ad_instr *a = &ir->code.items[instr->args[0]], *b = &ir->code.items[instr->args[1]];
    return (a->kind == AD_CONSTANT && a->constant == 0) ||
           (b->kind == AD_CONSTANT && b->constant == 0);
}

/* Whether one look-up can serve both values. */
static bool are_alike(const ad_ir *ir, ad_ref first, ad_ref second)
{
    const ad_instr *a = &ir->code.items[first], *b = &ir->code.items[second];
    const ad_list_shape shape = shape_of(ir, a);
    if (shape != shape_of(ir, b) || shape == AD_LIST_UNRELATED)
        return false;
    if (shape != AD_LIST_OPERATION)
        return shape == AD_LIST_CONSTANTS || a->port == b->port;
    /* A power by a constant becomes a few products, but any other is a loop. */
    return a->op == b->op && a->marks == b->marks &&
           has_zero_factor(ir, a) == has_zero_factor(ir, b) &&
           (a->op != AD_OP_POWI || a->args[1] == b->args[1]);
}

bool ad_list_fits(const ad_lists *lists, const ad_list *list, ad_ref entry)
{
    if (entry == AD_ANY_ENTRY)
        return false;
    return list->shape == AD_LIST_REPEATED ? entry == list->model
                                           : are_alike(lists->ir, list->model, entry);
}

/* Gives the list the model that most of its entries fit, if most do fit one, by Boyer and Moore's
 * vote. Then counts the exceptions. */
static void elect_model(const ad_lists *lists, ad_list *list)
{
    const ad_ref *entries = ad_list_entries(lists, list);
    uint32_t lead = 0;
    for (uint32_t j = 0; j < list->size; j++) {
        if (entries[j] == AD_ANY_ENTRY)
            continue;
        if (lead == 0)
            list->model = entries[j];
        lead = lead == 0 || ad_list_fits(lists, list, entries[j]) ? lead + 1 : lead - 1;
    }
    list->exceptions = 0;
    for (uint32_t j = 0; j < list->size; j++) {
        if (entries[j] == AD_ANY_ENTRY || ad_list_fits(lists, list, entries[j]))
            continue;
        if (list->exceptions < AD_MOST_EXCEPTIONS)
            list->exception_at[list->exceptions] = j;
        list->exceptions++;
    }
}

/* Finds the columns that the list's loads span. Returns whether an array may be that wide. */
static bool find_columns(const ad_lists *lists, ad_list *list)
{
    const ad_ref *entries = ad_list_entries(lists, list);
    const ad_instr *code = lists->ir->code.items;
    list->least_column = UINT32_MAX;
    for (uint32_t j = 0; j < list->size; j++)
        if (ad_list_fits(lists, list, entries[j])) {
            list->least_column = AD_MIN(list->least_column, code[entries[j]].column);
            list->most_column = AD_MAX(list->most_column, code[entries[j]].column);
        }
    const uint32_t width = list->most_column - list->least_column + 1;
    return width / MOST_COLUMNS_PER_LOAD <= lists->loads[code[list->model].port];
}

static void find_shape(const ad_lists *lists, ad_list *list)
{
    ad_list repeated = *list;
    repeated.shape = AD_LIST_REPEATED;
    elect_model(lists, &repeated);
    elect_model(lists, list);
    list->shape = shape_of(lists->ir, &lists->ir->code.items[list->model]);
    /* One more select costs less than any other look-up. */
    if (repeated.exceptions <= list->exceptions + 1)
        *list = repeated;
    if (list->exceptions > AD_MOST_EXCEPTIONS ||
        (list->shape == AD_LIST_COLUMNS && !find_columns(lists, list)))
        list->shape = AD_LIST_UNRELATED;
}

/* How unlike two values are, from 0 for one value to 1 for nothing in common. */
static double distance(const ad_ir *ir, ad_ref first, ad_ref second, int depth)
{
    const ad_instr *a = &ir->code.items[first], *b = &ir->code.items[second];
    if (first == second)
        return 0;
    if (!are_alike(ir, first, second))
        return 1;
    if (a->kind == AD_LOAD) {
        const double apart = fabs((double)a->column - b->column);
        return apart / (apart + 1) / 2;
    }
    if (a->kind != AD_APPLY || depth == 0)
        return 0.5;
    const int ways = ad_op_has(a->op, AD_COMMUTES) ? 2 : 1;
    double least = INFINITY;
    for (int swapped = 0; swapped < ways; swapped++)
        least = fmin(least, distance(ir, a->args[0], b->args[swapped], depth - 1) +
                                distance(ir, a->args[1], b->args[!swapped], depth - 1));
    return (least + distance(ir, a->args[2], b->args[2], depth - 1)) / AD_MAX_OPERANDS;
}

/* The builder orders the operands of a commutative operation by their age. This gives them in the
 * order that is most like that of the entry before. */
static ad_instr oriented(const ad_ir *ir, ad_instr entry, const ad_instr *before)
{
    if (!ad_op_has(entry.op, AD_COMMUTES) || before->kind != AD_APPLY)
        return entry;
    const ad_ref a = entry.args[0], b = entry.args[1], *earlier = before->args;
    const double straight =
        distance(ir, a, earlier[0], MATCHING_DEPTH) + distance(ir, b, earlier[1], MATCHING_DEPTH);
    const double crossed =
        distance(ir, b, earlier[0], MATCHING_DEPTH) + distance(ir, a, earlier[1], MATCHING_DEPTH);
    if (crossed < straight) {
        entry.args[0] = b;
        entry.args[1] = a;
    }
    return entry;
}

static ad_status add_list(ad_lists *lists, const ad_ref *entries, uint32_t size, int *budget,
                          ad_list_id *id);

static ad_status add_operand_lists(ad_lists *lists, ad_list *list, int *budget)
{
    const ad_instr *code = lists->ir->code.items;
    const size_t size = list->size;
    AD_SCOPED ad_ref *operands = ad_array_new(size, AD_MAX_OPERANDS * sizeof *operands);
    if (!operands)
        return ad_fail_memory();
    ad_instr latest = {0};
    for (size_t j = 0; j < size; j++) {
        const ad_ref entry = ad_list_entries(lists, list)[j];
        const bool fits = ad_list_fits(lists, list, entry);
        if (fits)
            latest = oriented(lists->ir, code[entry], &latest);
        for (size_t k = 0; k < AD_MAX_OPERANDS; k++)
            operands[k * size + j] = fits ? latest.args[k] : AD_ANY_ENTRY;
    }
    for (int k = 0; k < ad_ops[code[list->model].op].arity; k++)
        AD_TRY(add_list(lists, operands + k * size, list->size, budget, &list->operands[k]));
    return AD_OK;
}

/* `budget` is how many more lists may be taken apart. */
static ad_status add_list(ad_lists *lists, const ad_ref *entries, uint32_t size, int *budget,
                          ad_list_id *id)
{
    ad_list list = {.first = lists->entries.count, .size = size};
    const size_t bytes = size * sizeof *entries;
    for (uint32_t j = 0; j < size; j++)
        if (entries[j] != AD_ANY_ENTRY && lists->ir->code.items[entries[j]].kind != AD_CONSTANT)
            list.newest = AD_MAX(list.newest, entries[j]);
    for (*id = lists->ending_at[list.newest]; *id; *id = lists->all.items[*id].sibling) {
        const ad_list *other = &lists->all.items[*id];
        if (other->size == size && !memcmp(ad_list_entries(lists, other), entries, bytes))
            return AD_OK;
    }
    if (!ad_vector_reserve(&lists->entries, list.first + size))
        return ad_fail_memory();
    memcpy(lists->entries.items + list.first, entries, bytes);
    lists->entries.count += size;

    find_shape(lists, &list);
    --*budget;
    if (list.shape == AD_LIST_OPERATION && *budget <= 0)
        list.shape = AD_LIST_UNRELATED;
    if (list.shape == AD_LIST_OPERATION)
        AD_TRY(add_operand_lists(lists, &list, budget));
    *id = (ad_list_id)lists->all.count;
    /* The builder shares equal constants, so lists of them need not be found again. */
    if (list.newest != AD_REF_NONE) {
        list.sibling = lists->ending_at[list.newest];
        lists->ending_at[list.newest] = *id;
    }
    return ad_vector_push(&lists->all, list) ? AD_OK : ad_fail_memory();
}

ad_status ad_lists_add(ad_lists *lists, const ad_ref *entries, uint32_t size, ad_list_id *id)
{
    return add_list(lists, entries, size, &(int){MOST_LISTS_PER_TABLE}, id);
}

/* What a list costs by its best method. */
typedef struct price {
    double lookup; /* for each look-up, with its share of the work that is done only once */
    double entry;  /* for computing one entry, which a look-up by shape makes needless */
} price;

/* The price of a look-up by shape, given the prices of the earlier lists. */
static price price_by_shape(const ad_lists *lists, const ad_list *list, const price *prices)
{
    price total = {.lookup = (double)COST_OF_SELECT * list->exceptions};
    if (list->shape == AD_LIST_UNRELATED)
        total.lookup = INFINITY;
    if (list->shape == AD_LIST_CONSTANTS)
        total.lookup += COST_OF_CONSTANT_GET;
    if (list->shape == AD_LIST_COLUMNS)
        total.entry = COST_OF_COLUMN;
    if (list->shape == AD_LIST_OPERATION)
        total.entry = ad_instr_cost(&lists->ir->code.items[list->model]);
    total.lookup += total.entry;
    for (int k = 0; k < AD_MAX_OPERANDS && list->operands[k]; k++) {
        const ad_list_id operand = list->operands[k];
        total.lookup += prices[operand].lookup;
        total.entry += prices[operand].entry * list->reads / lists->all.items[operand].reads;
    }
    return total;
}

static ad_lookup_method cheapest_method(const ad_list *list, double runs, price *best)
{
    const double entries_per_read = runs * list->size / list->reads;
    const double by_shape = best->lookup <= MOST_COST_BY_SHAPE ? best->lookup : INFINITY;
    const double by_array = COST_OF_LOCAL_GET + entries_per_read * (best->entry + COST_OF_SET);
    const double by_selects = list->size <= MOST_SELECTS ? COST_OF_SELECT * (list->size - 1.0) +
                                                               entries_per_read * best->entry
                                                         : INFINITY;
    best->lookup = fmin(by_shape, fmin(by_array, by_selects));
    if (by_shape == best->lookup)
        return AD_LOOKUP_BY_SHAPE;
    return by_selects == best->lookup ? AD_LOOKUP_BY_SELECTS : AD_LOOKUP_BY_ARRAY;
}

/* An operand list is priced as if all its users went by their shapes, and so shared it. */
ad_status ad_lists_choose_methods(ad_lists *lists, const float *runs)
{
    const double most_reads = 1e15; /* keeps the sums along a long recurrence finite */
    const size_t count = lists->all.count;
    ad_list *all = lists->all.items;
    AD_SCOPED price *prices = ad_array_new(count, sizeof *prices);
    AD_SCOPED bool *is_operand = ad_array_new(count, sizeof *is_operand);
    if (!prices || !is_operand)
        return ad_fail_memory();
    for (size_t id = count; id-- > 1;) {
        all[id].reads = fmin(fmax(all[id].reads, 1), most_reads);
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            all[all[id].operands[k]].reads += all[id].reads;
    }
    for (size_t id = 1; id < count; id++) {
        prices[id] = price_by_shape(lists, &all[id], prices);
        all[id].method = cheapest_method(&all[id], runs[all[id].newest], &prices[id]);
    }
    for (size_t id = count; id-- > 1;) {
        if (!all[id].is_table && !is_operand[id])
            all[id].method = AD_LOOKUP_NEVER;
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            is_operand[all[id].operands[k]] |= all[id].method == AD_LOOKUP_BY_SHAPE;
    }
    return AD_OK;
}
