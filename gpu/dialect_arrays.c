/* Spells the instructions on arrays in CUDA C++, in the terms of arrays.cuh and tables.cuh. */
#include "gpu/dialect.h"
#include "gpu/indices.h"

static const ad_array_places *places_of(const ad_printer *printer, ad_ref array)
{
    const ad_cuda_printing *state = printer->state;
    return &state->partition->arrays.places[array];
}

/* Prints an expression for the item's own array. */
static void print_own(ad_printer *printer, ad_ref array)
{
    const ad_array_place place = places_of(printer, array)->own;
    ad_print(printer,
             place.memory == AD_IN_THREAD       ? "a%u"
             : place.memory == AD_IN_FIXED_ROWS ? "share.array(%u)"
                                                : "share.array(f.array_starts[%u])",
             place.start);
}

/* Prints an expression for the warp's table. */
static void print_table(ad_printer *printer, ad_ref array)
{
    const ad_array_place place = places_of(printer, array)->table;
    ad_print(printer,
             place.memory == AD_IN_SHARED_MEMORY
                 ? "ad_warp_table<true>{t%u[threadIdx.x / AD_WARP], %u}"
                 : "ad_warp_table<false>{share.table(%u), %u}",
             place.start, printer->ir->code.items[array].size);
}

void ad_cuda_print_array(ad_printer *printer, ad_ref ref)
{
    const ad_instr *array = &printer->ir->code.items[ref];
    const ad_array_places *places = places_of(printer, ref);
    if (places->table.memory == AD_IN_SHARED_MEMORY)
        ad_print(printer, "__shared__ double t%u[AD_BLOCK / AD_WARP][%u];\n", places->table.start,
                 array->size + 1);
    if (places->table.memory != AD_IN_NO_MEMORY) {
        print_table(printer, ref);
        ad_print(printer, ".clear();\n");
    }
    if (places->own.memory == AD_IN_THREAD)
        ad_print(printer, "double a%u[%u];\n", places->own.start, array->size);
    if (places->own.memory == AD_IN_GROWING_ROWS)
        ad_print(printer, "ad_claim_rows(f, item, %u, %i);\n", places->own.start, array->args[0]);
    if (places->own.memory == AD_IN_NO_MEMORY || !array->zeroed)
        return;
    const bool grows = places->own.memory == AD_IN_GROWING_ROWS;
    ad_print(printer, grows ? "if (item.live) ad_clear(" : "ad_clear(");
    print_own(printer, ref);
    ad_print(printer, grows ? ", %i);\n" : ", %u);\n", grows ? array->args[0] : array->size);
}

/* Whether an access must be left out by an item that is not live, whose index may be wrong. */
static bool needs_live_item(const ad_printer *printer, ad_ref access)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    const ad_ref array = code[access].args[AD_THE_ARRAY];
    const bool has_no_operand =
        code[array].args[0] == AD_REF_UNUSED && code[array].args[AD_ROW] == AD_REF_UNUSED;
    return ad_survey_may_be_idle(state->survey, access) &&
           !(has_no_operand && ad_is_constant(&code[code[access].args[AD_THE_INDEX]]));
}

static void print_get_through_window(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_surveyed *facts = &state->survey->facts[ref];
    const ad_instr *get = &printer->ir->code.items[ref];
    const ad_instr *array = &printer->ir->code.items[get->args[AD_THE_ARRAY]];
    const ad_ref index = get->args[AD_THE_INDEX];
    ad_print_definition(printer, ref,
                        "s%u.get<%s>(f.places[%u], item, m%u, %u + %i, "
                        "%u + min(max((int)%i - %u, 0), %u));\n",
                        facts->window_plus_one - 1U, ad_cuda_element_type(printer, array),
                        array->port, printer->depth, array->column, index, array->column, index,
                        facts->lead, array->size - AD_WINDOW_COLUMNS);
}

/* Prints an element of the item's own array. Within a region the constant part of its index is kept
 * apart, so that the elements of one frame share the arithmetic of their addresses. */
static void print_element(ad_printer *printer, const ad_instr *access)
{
    const ad_cuda_printing *state = printer->state;
    const ad_split_index index = ad_index_split(printer->ir, access->args[AD_THE_INDEX]);
    print_own(printer, access->args[AD_THE_ARRAY]);
    if (printer->depth && !state->partition->uniform[index.base] &&
        ad_scope_of(printer->ir, &state->survey->regions, index.base) != AD_REF_NONE)
        ad_print(printer, "[%i + %L]", index.base, index.offset);
    else
        ad_print(printer, "[%i]", access->args[AD_THE_INDEX]);
}

static void print_prefetch(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_surveyed *facts = &state->survey->facts[ref];
    if (!facts->prefetched_rows)
        return;
    ad_print(printer, "ad_prefetch<%d>(&", facts->prefetched_rows);
    print_element(printer, &printer->ir->code.items[ref]);
    ad_print(printer, ", %d);\n", facts->prefetch_distance);
}

void ad_cuda_print_get(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    if (state->survey->facts[ref].window_plus_one) {
        print_get_through_window(printer, ref);
        return;
    }
    const ad_instr *get = &printer->ir->code.items[ref];
    const ad_instr *array = &printer->ir->code.items[get->args[AD_THE_ARRAY]];
    const ad_ref index = get->args[AD_THE_INDEX];
    print_prefetch(printer, ref);
    if (array->kind == AD_COLUMNS)
        ad_print_instr(printer, array->args[AD_ROW]);
    ad_print_definition(printer, ref, needs_live_item(printer, ref) ? "!item.live ? 0 : " : "");
    if (array->kind == AD_ARRAY) {
        print_element(printer, get);
        ad_print(printer, ";\n");
    } else if (array->kind == AD_CONSTANTS) {
        ad_print(printer, "__ldg(f.constants + %u + %i);\n", array->column, index);
    } else {
        const ad_port *port = &printer->ir->ports.items[array->port];
        ad_print(printer, port->rewritten ? "*(" : "__ldg(");
        ad_cuda_print_address(printer, array);
        ad_print(printer,
                 port->order == AD_ORDER_COLUMNS ? " + %i);\n"
                                                 : " + %i * f.places[%u].column_stride);\n",
                 index, array->port);
    }
}

/* The compiler moves no read above a branch or a barrier, so each would wait in its turn. The
 * search stops at a nested loop, which reads ahead for itself. */
void ad_cuda_read_ahead(ad_printer *printer, ad_ref loop, ad_ref reached)
{
    ad_cuda_printing *state = printer->state;
    const ad_survey *survey = state->survey;
    const ad_instr *code = printer->ir->code.items;
    if (code[loop].kind != AD_LOOP || state->is_reading_ahead)
        return;
    state->is_reading_ahead = true;
    const ad_ref end = AD_MIN(survey->regions.end[loop], reached + AD_LOOKAHEAD);
    ad_ref i = AD_MAX(state->read_up_to, reached + 1);
    for (; i < end && code[i].kind != AD_LOOP; i++)
        if (survey->facts[i].can_be_read_early && survey->regions.owner[i] == loop)
            ad_print_instr(printer, i);
    state->read_up_to = i;
    state->is_reading_ahead = false;
}

/* Prints one operand of each addition of the group that ends at `last`, first to last. */
static void print_list(ad_printer *printer, ad_ref last, int operand)
{
    const ad_cuda_printing *state = printer->state;
    const ad_ref previous = state->survey->facts[last].previous_in_group;
    if (previous != AD_REF_NONE) {
        print_list(printer, previous, operand);
        ad_print(printer, ", ");
    }
    ad_print(printer, operand == AD_THE_INDEX ? "(int)%i" : "%v",
             printer->ir->code.items[last].args[operand]);
}

static void print_group(ad_printer *printer, ad_ref last)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *addition = &printer->ir->code.items[last];
    print_table(printer, addition->args[AD_THE_ARRAY]);
    ad_print(printer, ".add<%d, %d>(item, m%u, {{",
             state->survey->same[addition->args[AD_THE_INDEX]],
             state->survey->facts[last].place_in_group + 1, printer->depth);
    print_list(printer, last, AD_THE_INDEX);
    ad_print(printer, "}, {");
    print_list(printer, last, AD_THE_ELEMENT);
    ad_print(printer, "}});\n");
}

void ad_cuda_print_write(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *write = &printer->ir->code.items[ref];
    if (state->survey->facts[ref].ends_group)
        print_group(printer, ref);
    if (places_of(printer, write->args[AD_THE_ARRAY])->own.memory == AD_IN_NO_MEMORY)
        return;
    ad_print(printer, needs_live_item(printer, ref) ? "if (item.live) " : "");
    print_element(printer, write);
    ad_print(printer, write->kind == AD_SET ? " = %v;\n" : " += %v;\n",
             write->args[AD_THE_ELEMENT]);
}

void ad_cuda_print_store_array(ad_printer *printer, ad_ref ref)
{
    const ad_instr *store = &printer->ir->code.items[ref];
    if (ad_cuda_stores_windows(printer->ir, store)) {
        ad_print(printer, "ad_store_windows<%s, %u>(f, f.places[%u], item, %u, tile, ",
                 ad_cuda_element_type(printer, store), store->size, store->port, store->column);
        print_own(printer, store->args[AD_THE_ARRAY]);
        ad_print(printer, ");\n");
        return;
    }
    ad_print(printer, "if (item.stores(f)) ad_store_array(");
    ad_cuda_print_address(printer, store);
    ad_print(printer, ", f.places[%u].column_stride, ", store->port);
    print_own(printer, store->args[AD_THE_ARRAY]);
    ad_print(printer, ", %u);\n", store->size);
}

void ad_cuda_print_reduce_array(ad_printer *printer, ad_ref ref)
{
    ad_cuda_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_ref array = instr->args[AD_THE_ARRAY];
    const bool is_m2 = instr->kind == AD_REDUCE_ARRAY_M2;
    if (!is_m2)
        ad_print_definition(printer, ref, "");
    if (!is_m2 && places_of(printer, array)->table.memory != AD_IN_NO_MEMORY) {
        print_table(printer, array);
        ad_print(printer, ".reduce(f, item, %u);\n", state->reductions);
    } else {
        ad_print(printer, "ad_reduce_array%s(f, item, %u, ", is_m2 ? "_m2" : "", state->reductions);
        print_own(printer, array);
        ad_print(printer, ", %u, %v);\n", instr->size, instr->args[AD_SKIP]);
    }
    state->reductions += instr->size;
}
