/* Writes the look-ups of lists, and the arrays that they read: see table_lookups.h. */
#include "ir/passes/table_lookups.h"

#include "ir/integers.h"
#include "ir/regions.h"

/* The columns that one list reads. */
typedef struct column_span {
    uint32_t port, least, most;
    ad_list_id list;
} column_span;

static int compare_spans(const void *first, const void *second)
{
    const column_span *a = first, *b = second;
    if (a->port != b->port)
        return a->port < b->port ? -1 : 1;
    if (a->least != b->least)
        return a->least < b->least ? -1 : 1;
    return (a->most > b->most) - (a->most < b->most);
}

/* Lists whose columns overlap or lie close together share one array. The rows of a matrix are then
 * told apart by an offset alone, so the steps that read them can be rolled into a loop. */
static ad_status declare_columns(const ad_lookups *l)
{
    AD_SCOPED column_span *spans = ad_array_new(l->lists->all.count, sizeof *spans);
    if (!spans)
        return ad_fail_memory();
    size_t count = 0;
    for (ad_list_id id = 1; id < l->lists->all.count; id++) {
        const ad_list *list = &l->lists->all.items[id];
        if (list->method == AD_LOOKUP_BY_SHAPE && list->shape == AD_LIST_COLUMNS)
            spans[count++] = (column_span){.port = l->lists->ir->code.items[list->model].port,
                                           .least = list->least_column,
                                           .most = list->most_column,
                                           .list = id};
    }
    qsort(spans, count, sizeof *spans, compare_spans);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        column_span all = spans[begin];
        for (; end < count && spans[end].port == all.port; end++) {
            const uint32_t widest_gap = spans[end].most - spans[end].least + 1;
            if (spans[end].least > all.most + 1 + widest_gap)
                break;
            all.most = AD_MAX(all.most, spans[end].most);
        }
        const ad_ref array = ad_emit(l->builder, (ad_instr){.kind = AD_COLUMNS,
                                                            .size = all.most - all.least + 1,
                                                            .port = all.port,
                                                            .column = all.least});
        for (size_t k = begin; k < end; k++)
            l->sources[spans[k].list] =
                (ad_lookup_source){.array = array, .first_column = all.least};
    }
    return AD_OK;
}

/* A constant is written afresh, since an array may be filled before the place where the old code
 * has it. */
ad_ref ad_emit_entry(const ad_lookups *l, ad_ref entry)
{
    const ad_instr *instr = &l->lists->ir->code.items[entry];
    return instr->kind == AD_CONSTANT ? ad_emit_constant(l->builder, instr->constant)
                                      : l->names[entry];
}

void ad_lookups_fill_arrays(const ad_lookups *l, ad_ref newest)
{
    ad_builder *builder = l->builder;
    for (ad_list_id id = l->lists->ending_at[newest]; id; id = l->lists->all.items[id].sibling) {
        const ad_list *list = &l->lists->all.items[id];
        if (list->method != AD_LOOKUP_BY_ARRAY)
            continue;
        const ad_ref *entries = ad_list_entries(l->lists, list);
        const ad_ref array = ad_emit_array(builder, list->size, AD_REF_UNUSED, false);
        for (uint32_t j = 0; j < list->size; j++) {
            const ad_ref index = ad_emit_integer_constant(builder, j);
            ad_emit_write(builder, AD_SET, array, index,
                          entries[j] == AD_ANY_ENTRY ? AD_REF_ZERO : ad_emit_entry(l, entries[j]));
        }
        l->sources[id].array = array;
    }
}

/* Gives an array with the constant of each entry, or with its place in the array of columns. An
 * entry that does not fit the shape repeats the model's. */
static ad_ref constants_of(const ad_lookups *l, ad_list_id id)
{
    const ad_list *list = &l->lists->all.items[id];
    const ad_ref *entries = ad_list_entries(l->lists, list);
    AD_SCOPED double *numbers = ad_array_new(list->size, sizeof *numbers);
    if (!numbers) {
        ad_builder_fail(l->builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    for (uint32_t j = 0; j < list->size; j++) {
        const bool fits = ad_list_fits(l->lists, list, entries[j]);
        const ad_instr *entry = &l->lists->ir->code.items[fits ? entries[j] : list->model];
        numbers[j] =
            entry->kind == AD_LOAD ? entry->column - l->sources[id].first_column : entry->constant;
    }
    return ad_emit_constants(l->builder, numbers, list->size);
}

/* Finds whether entry j lies at offset + j * stride in the list's array of columns, and whether
 * that is within the array for the exceptions too. */
static bool find_stride(const ad_lookups *l, ad_list_id id, int64_t *offset, int64_t *stride)
{
    const ad_list *list = &l->lists->all.items[id];
    const ad_ref *entries = ad_list_entries(l->lists, list);
    const ad_lookup_source *from = &l->sources[id];
    int64_t seen = 0, first = 0;
    *offset = *stride = 0;
    for (int64_t j = 0; j < list->size; j++) {
        if (!ad_list_fits(l->lists, list, entries[j]))
            continue;
        const int64_t place = l->lists->ir->code.items[entries[j]].column - from->first_column;
        if (seen == 0) {
            first = j;
            *offset = place;
        } else if (seen == 1) {
            *stride = (place - *offset) / (j - first);
            *offset -= first * *stride;
        }
        if (place != *offset + j * *stride)
            return false;
        seen++;
    }
    const int64_t last = *offset + (list->size - 1) * *stride;
    return AD_MIN(*offset, last) >= 0 &&
           AD_MAX(*offset, last) < ad_builder_at(l->builder, from->array)->size;
}

ad_status ad_lookups_begin(ad_lookups *l)
{
    l->sources = ad_array_new(l->lists->all.count, sizeof *l->sources);
    if (!l->sources)
        return ad_fail_memory();
    AD_TRY(declare_columns(l));
    for (ad_list_id id = 1; id < l->lists->all.count && l->builder->status == AD_OK; id++) {
        const ad_list *list = &l->lists->all.items[id];
        ad_lookup_source *source = &l->sources[id];
        if (list->method != AD_LOOKUP_BY_SHAPE)
            continue;
        if (list->shape == AD_LIST_CONSTANTS)
            source->array = constants_of(l, id);
        if (list->shape == AD_LIST_COLUMNS && !find_stride(l, id, &source->offset, &source->stride))
            source->places = constants_of(l, id);
    }
    return l->builder->status;
}

/* Adds a constant, even 0, by an instruction of its own. The code that reads one row of a matrix
 * then differs from that for another in a single constant, so the two can be turns of a loop. */
static ad_ref add_unfolded(ad_builder *builder, ad_ref integer, int64_t constant)
{
    const ad_ref term = ad_emit_integer_constant(builder, constant);
    return ad_emit(
        builder, (ad_instr){.kind = AD_INTEGER, .op = (ad_op)AD_INT_ADD, .args = {integer, term}});
}

static ad_ref look_up_column(const ad_lookups *l, ad_list_id id, ad_ref index)
{
    ad_builder *builder = l->builder;
    const ad_lookup_source *source = &l->sources[id];
    if (source->places != AD_REF_NONE) {
        const ad_ref place = ad_emit_get(builder, source->places, index);
        return ad_emit_get(builder, source->array, ad_emit_to_integer(builder, place));
    }
    /* Entry k + 1 is found from the place of entry k, which shows that the two are neighbours. */
    const ad_instr sum = *ad_builder_at(builder, index),
                   term = *ad_builder_at(builder, sum.args[1]);
    const bool has_term = ad_applies_integer(&sum, AD_INT_ADD) && ad_is_constant(&term);
    const ad_ref scaled = ad_emit_integer(builder, AD_INT_MUL, has_term ? sum.args[0] : index,
                                          ad_emit_integer_constant(builder, source->stride));
    ad_ref place = add_unfolded(builder, scaled, source->offset);
    if (has_term)
        place = add_unfolded(builder, place, ad_imul(term.integer, source->stride, 0));
    return ad_emit_get(builder, source->array, place);
}

/* Gives the entry at the index, unless that is an exception. */
static ad_ref look_up_by_shape(const ad_lookups *l, ad_list_id id, ad_ref index)
{
    const ad_list *list = &l->lists->all.items[id];
    ad_builder *builder = l->builder;
    if (list->shape == AD_LIST_CONSTANTS)
        return ad_emit_get(builder, l->sources[id].array, index);
    if (list->shape == AD_LIST_COLUMNS)
        return look_up_column(l, id, index);
    if (list->shape != AD_LIST_OPERATION)
        return ad_emit_entry(l, list->model);
    ad_ref x[AD_MAX_OPERANDS] = {0};
    for (int k = 0; k < AD_MAX_OPERANDS && list->operands[k]; k++)
        x[k] = ad_emit_lookup(l, list->operands[k], index);
    const ad_instr *model = &l->lists->ir->code.items[list->model];
    const uint32_t readers_label = builder->label;
    builder->label = model->label;
    builder->marks = model->marks;
    const ad_ref y = ad_emit_op(builder, model->op, x[0], x[1], x[2]);
    builder->marks = 0;
    builder->label = readers_label;
    return y;
}

ad_ref ad_emit_lookup(const ad_lookups *l, ad_list_id id, ad_ref index)
{
    const ad_list *list = &l->lists->all.items[id];
    ad_builder *builder = l->builder;
    if (list->method == AD_LOOKUP_BY_ARRAY)
        return ad_emit_get(builder, l->sources[id].array, index);
    const bool by_shape = list->method == AD_LOOKUP_BY_SHAPE;
    ad_ref y = by_shape ? look_up_by_shape(l, id, index) : ad_emit_entry(l, list->model);
    const ad_ref *entries = ad_list_entries(l->lists, list);
    for (uint32_t k = 0; k < (by_shape ? list->exceptions : list->size); k++) {
        const uint32_t j = by_shape ? list->exception_at[k] : k;
        if (entries[j] == AD_ANY_ENTRY || entries[j] == list->model)
            continue;
        const ad_ref is_here =
            ad_emit_integer(builder, AD_INT_EQ, index, ad_emit_integer_constant(builder, j));
        y = ad_emit_op(builder, AD_OP_SELECT, is_here, ad_emit_entry(l, entries[j]), y);
    }
    return y;
}
