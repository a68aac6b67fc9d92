/* Spells the accesses and the draws of the CPU's kernels, in the terms of prelude/memory.h.
 *
 * An element's address is a scalar base, plus a distance for each lane. Of its row and its column,
 * those that are scalars go into the base. Where no distance is left, or it is that of neighbouring
 * lanes, a plain load or store takes the place of a gather or a scatter. */
#include "backend/cpu/dialect.h"

#include "ir/integers.h"

enum {
    /* The gets of two neighbours are made together if they are at most this far apart. */
    PAIR_DISTANCE = 32
};

static const ad_holding scalar_integer = {.type = AD_I64, .is_scalar = true};
static const ad_holding vector_integer = {.type = AD_I64};

/* An element of a port, or of the constants. */
typedef struct element {
    uint32_t access;
    ad_type type;
    bool is_in_own_row;
    bool are_rows_adjacent, are_columns_adjacent; /* the stride is known to be 1 */
    ad_ref row, column, skip;                     /* AD_REF_UNUSED where it has none */
} element;

/* The element that a load or a store names, or the first of a read-only array. */
static element element_of(const ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    element e = {.access = state->notes[ref].access,
                 .type = AD_FLOAT64,
                 .are_columns_adjacent = instr->kind == AD_CONSTANTS,
                 .row = instr->args[AD_ROW],
                 .skip = instr->args[AD_SKIP]};
    if (instr->kind == AD_CONSTANTS)
        return e;
    const ad_port *port = &printer->ir->ports.items[instr->port];
    e.type = port->type;
    e.are_columns_adjacent = port->order == AD_ORDER_COLUMNS;
    e.is_in_own_row =
        instr->kind == AD_LOAD || instr->kind == AD_STORE || (instr->kind == AD_COLUMNS && !e.row);
    e.are_rows_adjacent =
        port->order == AD_ORDER_ITEMS && (e.is_in_own_row || printer->ir->rank == 1);
    return e;
}

static const char *c_type(element e)
{
    static const char *const types[] = {
        [AD_FLOAT64] = "double", [AD_FLOAT32] = "float", [AD_INT32] = "int", [AD_INT64] = "long"};
    return types[e.type];
}

static bool varies(const ad_printer *printer, ad_ref ref)
{
    return ref && !ad_holding_of(printer, ref).is_scalar;
}

/* Whether a vector's elements lie side by side from the base on. */
static bool is_contiguous(const ad_printer *printer, element e)
{
    return e.is_in_own_row && e.are_rows_adjacent && e.type == AD_FLOAT64 &&
           !varies(printer, e.column);
}

/* Adds a number of rows to an address, or to distances if it is a vector. */
static void add_rows(ad_printer *printer, element e, ad_ref rows)
{
    const bool is_vector = varies(printer, rows);
    if (e.are_rows_adjacent)
        ad_print(printer, " + (");
    else
        ad_print(printer, " + %sROWS(%u, ", is_vector ? "ALL_" : "", e.access);
    ad_print_as(printer, rows, is_vector ? vector_integer : scalar_integer, ")");
}

static void add_columns(ad_printer *printer, element e)
{
    const bool is_vector = varies(printer, e.column);
    if (e.are_columns_adjacent)
        ad_print(printer, " + (");
    else
        ad_print(printer, " + %sCOLUMNS(%u, ", is_vector ? "ALL_" : "", e.access);
    ad_print_as(printer, e.column, is_vector ? vector_integer : scalar_integer, ")");
}

static void print_base(ad_printer *printer, element e, const char *after)
{
    ad_print(printer, "BASE(%s, %u)", c_type(e), e.access);
    if (e.is_in_own_row)
        ad_print(printer, e.are_rows_adjacent ? " + LANE(@)" : " + ROWS(%u, LANE(@))", e.access);
    if (e.row && !varies(printer, e.row))
        add_rows(printer, e, e.row);
    if (e.column && !varies(printer, e.column))
        add_columns(printer, e);
    ad_print(printer, after);
}

static void print_distances(ad_printer *printer, element e)
{
    if (e.is_in_own_row)
        ad_print(printer, "ALL_ROWS(%u, LANE_NUMBERS)", e.access);
    else
        ad_print(printer, "all_integers(0)");
    if (varies(printer, e.row))
        add_rows(printer, e, e.row);
    if (varies(printer, e.column))
        add_columns(printer, e);
    ad_print(printer, ", ");
}

/* Writes the mask of the lanes that make the access of instruction `ref`. */
static void print_wanted(ad_printer *printer, ad_ref ref, element e, const char *after)
{
    if (e.skip) {
        ad_print(printer, "all_only_second(");
        ad_print_as(printer, e.skip, (ad_holding){.type = AD_BOOL}, ", ");
    }
    ad_print(printer, "m%u_@%s%s", ad_mask_around(printer, ref), e.skip ? ")" : "", after);
}

/* Whether an integer is a sum of scalars and of multiples of the item's indices, as far as a few
 * operations show. */
static bool follows_index(const ad_printer *printer, ad_ref ref, int depth)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (!varies(printer, ref) || instr->kind == AD_INDEX)
        return true;
    return depth > 0 && instr->kind == AD_INTEGER && ad_integer_op_of(instr) <= AD_INT_MUL &&
           follows_index(printer, instr->args[0], depth - 1) &&
           follows_index(printer, instr->args[1], depth - 1);
}

static void print_read(ad_printer *printer, ad_ref ref, element e)
{
    const ad_holding held = ad_holding_of(printer, ref);
    ad_print_definition(printer, ref, "");
    if (held.is_scalar) {
        if (e.skip)
            ad_print_as(printer, e.skip, (ad_holding){.type = AD_BOOL, .is_scalar = true},
                        " ? 0 : ");
        ad_print(printer, "*(");
        print_base(printer, e, ");\n");
        return;
    }
    if (is_contiguous(printer, e)) {
        ad_print(printer, "all_load(");
        print_base(printer, e, ", ");
        print_wanted(printer, ref, e, ");\n");
        return;
    }
    const bool converts = held.type != AD_I64 && (e.type == AD_INT32 || e.type == AD_INT64);
    const bool may_be_neighbours =
        e.type == AD_FLOAT64 && varies(printer, e.row) && follows_index(printer, e.row, 8);
    ad_print(printer, "%s(gather_%s(", converts ? "all_to_real" : "",
             may_be_neighbours ? "neighbours" : c_type(e));
    print_base(printer, e, ", ");
    print_distances(printer, e);
    print_wanted(printer, ref, e, "));\n");
}

void ad_print_cpu_load(ad_printer *printer, ad_ref ref)
{
    print_read(printer, ref, element_of(printer, ref));
}

void ad_print_cpu_store(ad_printer *printer, ad_ref ref)
{
    const ad_instr *store = &printer->ir->code.items[ref];
    const element e = element_of(printer, ref);
    const ad_ref value = store->args[AD_VALUE];
    const ad_holding stored =
        ad_in_lanes(printer, printer->ir->code.items[value].type == AD_I64 ? AD_I64 : AD_F64);
    const bool adds = store->kind == AD_SCATTER_ADD;
    if (stored.is_scalar) {
        ad_print(printer, "if (!");
        ad_print_as(printer, e.skip, ad_in_lanes(printer, AD_BOOL), ") ");
        ad_print(printer, "%s(%s, ", adds ? "ADD_ONE" : "ASSIGN_ONE", c_type(e));
        print_base(printer, e, ", ");
        ad_print_as(printer, value, stored, ")\n");
        return;
    }
    if (is_contiguous(printer, e))
        ad_print(printer, "all_store(");
    else if (e.type == AD_FLOAT64)
        ad_print(printer, adds ? "ADD_DOUBLES(" : "scatter(");
    else
        ad_print(printer, "WRITE_EACH(%s, %s, ", adds ? "ADD_ONE" : "ASSIGN_ONE", c_type(e));
    print_base(printer, e, ", ");
    if (!is_contiguous(printer, e))
        print_distances(printer, e);
    ad_print_as(printer, value, stored, ", ");
    print_wanted(printer, ref, e, ");\n");
}

static bool is_local(const ad_printer *printer, ad_ref array)
{
    const ad_kernel_printing *state = printer->state;
    return state->facts[array].is_local;
}

/* Only a local array has variables, a, which point at its element 0. One that a nest declares ends
 * with its turn, so every group uses the memory of the first. */
void ad_print_cpu_array(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *array = &printer->ir->code.items[ref];
    const uint32_t number = ad_printer_new_number(printer), access = state->notes[ref].access;
    ad_printer_bind(printer, ref, number);
    if (!is_local(printer, ref))
        return;
    if (ref < state->kernel->begin) {
        ad_print(printer, "double *const a%u_@ = LOCAL(accesses[%u], LANE(@));\n", number, access);
        return;
    }
    const ad_holding needed = ad_in_lanes(printer, AD_I64);
    ad_print(printer, "long n%u = %u;\n", number, array->args[0] ? 0 : array->size);
    if (array->args[0]) {
        ad_print(printer, "n%u = %sgreatest(n%u, ", number, ad_prefix(needed), number);
        ad_print_as(printer, array->args[0], needed, ", ");
        ad_print(printer, "m%u_@);\n", ad_mask_around(printer, ref));
    }
    ad_print(printer,
             "const ad_cpu_access d%u = context->declare(context->tile, accesses[%u].instr, n%u, "
             "GROUP);\n"
             "if (!d%u.data) { CLEAR_UPPER_HALVES return; }\n"
             "double *const a%u_@ = LOCAL(d%u, @ * WIDTH);\n",
             number, access, number, number, number, number);
}

/* Writes the address of the element that an access to a local array names. If the index differs
 * between lanes, that is a base and the distances. */
static void print_local_element(ad_printer *printer, const ad_instr *access, const char *after)
{
    const ad_ref index = access->args[AD_THE_INDEX];
    const bool is_scattered = varies(printer, index);
    ad_print(printer, is_scattered ? "a%u_@, LOCAL_ELEMENTS(" : "a%u_@ + AD_BUNDLE * (",
             printer->printed[access->args[AD_THE_ARRAY]].variable);
    ad_print_as(printer, index, is_scattered ? vector_integer : scalar_integer, ")");
    ad_print(printer, after);
}

/* Whether an access to a local array at a scalar index must leave some lanes alone. Spare lanes
 * have elements of their own, but a sparse array must stay zero wherever its log does not point. An
 * item that has failed may read what it likes, but must keep what it had: a batch's row of NaN,
 * say. */
static bool needs_mask(const ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *access = &printer->ir->code.items[ref];
    return !state->is_lone &&
           (state->facts[ref].is_masked || state->facts[access->args[AD_THE_ARRAY]].is_sparse ||
            (state->may_have_failed && access->kind != AD_GET));
}

/* An integer as a value plus a constant. */
typedef struct sum {
    ad_ref value;
    uint64_t constant;
} sum;

static sum as_sum(const ad_instr *code, ad_ref ref)
{
    for (int k = 0; k < 2 && ad_applies_integer(&code[ref], AD_INT_ADD); k++)
        if (ad_is_constant(&code[code[ref].args[k]]))
            return (sum){code[ref].args[1 - k], (uint64_t)code[code[ref].args[k]].integer};
    return (sum){.value = ref};
}

/* Whether index `high` is one more than index `low`. */
static bool are_neighbours(const ad_instr *code, ad_ref low, ad_ref high)
{
    const sum a = as_sum(code, low), b = as_sum(code, high);
    return (b.value == a.value && b.constant == a.constant + 1) ||
           (b.value == low && b.constant == 1);
}

/* A get of an element next to this one's, which comes soon after it in the same turn and has no
 * partner yet. Sets *is_next if its element is the higher. */
static ad_ref get_of_neighbour(const ad_printer *printer, ad_ref ref, bool *is_next)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items;
    const ad_ref index = code[ref].args[AD_THE_INDEX];
    for (ad_ref i = ref + 1; i < AD_MIN(state->kernel->end, ref + PAIR_DISTANCE); i++) {
        if (code[i].kind != AD_GET || code[i].args[AD_THE_ARRAY] != code[ref].args[AD_THE_ARRAY] ||
            state->facts[i].owner != state->facts[ref].owner ||
            printer->printed[i].function == printer->function_count)
            continue;
        *is_next = are_neighbours(code, index, code[i].args[AD_THE_INDEX]);
        if (*is_next || are_neighbours(code, code[i].args[AD_THE_INDEX], index))
            return i;
    }
    return AD_REF_NONE;
}

static void print_lookup(ad_printer *printer, ad_ref ref)
{
    const ad_instr *get = &printer->ir->code.items[ref];
    element e = element_of(printer, get->args[AD_THE_ARRAY]);
    e.column = get->args[AD_THE_INDEX];
    const bool can_pair = e.are_columns_adjacent && e.type == AD_FLOAT64 &&
                          varies(printer, e.column) && !ad_is_ordered(printer->ir, get);
    bool is_next = false;
    const ad_ref partner = can_pair ? get_of_neighbour(printer, ref, &is_next) : AD_REF_NONE;
    if (!partner) {
        print_read(printer, ref, e);
        return;
    }
    ad_print_variable(printer, partner, "{0};\n");
    ad_print_definition(printer, ref, "gather_with_%s(&%v, ", is_next ? "next" : "previous",
                        partner);
    print_base(printer, e, ", ");
    print_distances(printer, e);
    print_wanted(printer, ref, e, ");\n");
}

void ad_print_cpu_get(ad_printer *printer, ad_ref ref)
{
    const ad_instr *get = &printer->ir->code.items[ref];
    if (!is_local(printer, get->args[AD_THE_ARRAY])) {
        print_lookup(printer, ref);
        return;
    }
    const bool is_scattered = varies(printer, get->args[AD_THE_INDEX]);
    if (printer->ir->code.items[get->args[AD_THE_ARRAY]].kind == AD_COLUMNS && !is_scattered) {
        const ad_kernel_printing *state = printer->state;
        ad_print(printer, "FETCH_AHEAD(%u, @, ", state->notes[get->args[AD_THE_ARRAY]].access + 1);
        ad_print_as(printer, get->args[AD_THE_INDEX], scalar_integer, ")\n");
    }
    if (!is_scattered && !needs_mask(printer, ref)) {
        ad_print_definition(printer, ref, "*(%s *)(", ad_c_type(ad_holding_of(printer, ref)));
        print_local_element(printer, get, ");\n");
        return;
    }
    ad_print_definition(printer, ref, is_scattered ? "gather_double(" : "all_load(");
    print_local_element(printer, get, ", ");
    ad_print(printer, "m%u_@);\n", ad_mask_around(printer, ref));
}

static void print_log(ad_printer *printer, ad_ref ref)
{
    const ad_ref *args = printer->ir->code.items[ref].args;
    const ad_holding index = ad_in_lanes(printer, AD_I64);
    ad_print(printer, "%slog(a%u_@, %uL, ", ad_prefix(index),
             printer->printed[args[AD_THE_ARRAY]].variable,
             printer->ir->code.items[args[AD_THE_ARRAY]].size);
    ad_print_as(printer, args[AD_THE_INDEX], index, ", ");
    ad_print(printer, "m%u_@)\n", ad_mask_around(printer, ref));
}

void ad_print_cpu_write(ad_printer *printer, ad_ref ref)
{
    const ad_instr *write = &printer->ir->code.items[ref];
    const ad_holding reals = ad_in_lanes(printer, AD_F64);
    const bool adds = write->kind == AD_ADD_TO;
    const bool is_scattered = varies(printer, write->args[AD_THE_INDEX]);
    if (((const ad_kernel_printing *)printer->state)->facts[write->args[AD_THE_ARRAY]].is_sparse)
        print_log(printer, ref);
    if (!is_scattered && !needs_mask(printer, ref)) {
        ad_print(printer, "*(%s *)(", ad_c_type(reals));
        print_local_element(printer, write, adds ? ") += " : ") = ");
        ad_print_as(printer, write->args[AD_THE_ELEMENT], reals, ";\n");
        return;
    }
    if (is_scattered)
        ad_print(printer, adds ? "scatter_add(" : "scatter(");
    else
        ad_print(printer, adds ? "add_where(" : "set_where(");
    print_local_element(printer, write, ", ");
    ad_print_as(printer, write->args[AD_THE_ELEMENT], reals, ", ");
    ad_print(printer, "m%u_@);\n", ad_mask_around(printer, ref));
}

/* Declares an array of the group's values of an integer, with this letter and number. */
static void print_list(ad_printer *printer, const char *letter, uint32_t number, ad_ref value)
{
    ad_print(printer, "long %s%u[GROUP];\n((all_integer *)%s%u)[@] = ", letter, number, letter,
             number);
    ad_print_as(printer, value, vector_integer, ";\n");
}

void ad_print_cpu_draw(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *draw = &printer->ir->code.items[ref];
    const uint32_t n = ad_printer_new_number(printer), access = state->notes[ref].access;
    if (draw->args[AD_ROW])
        print_list(printer, "r", n, draw->args[AD_ROW]);
    else
        ad_print(printer, "const long *const r%u = 0;\n", n);
    if (varies(printer, draw->args[0])) {
        print_list(printer, "n", n, draw->args[0]);
        ad_print(
            printer,
            "double d%u[GROUP];\n"
            "context->draw_each(context->tile, accesses[%u].instr, i, GROUP, r%u, n%u, d%u);\n",
            n, access, n, n, n);
    } else {
        ad_print(printer,
                 "const double *const d%u = "
                 "context->draw_shared(context->tile, accesses[%u].instr, i, GROUP, r%u, ",
                 n, access, n);
        ad_print_as(printer, draw->args[0], scalar_integer, ");\n");
    }
    ad_print_definition(printer, ref, "((const all_real *)d%u)[@];\n", n);
}

/* Its access holds the index of lane 0 as its column stride, and its rise as its row stride. */
void ad_print_cpu_index(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_holding held = ad_holding_of(printer, ref);
    const uint32_t access = state->notes[ref].access;
    ad_print_definition(printer, ref, "(COLUMNS(%u, 1) + ROWS(%u, LANE(@)%s));\n", access, access,
                        held.is_scalar ? "" : " + LANE_NUMBERS");
}
