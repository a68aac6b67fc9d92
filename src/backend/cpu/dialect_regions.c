/* Spells the regions and the checks of a nest. A region that does not diverge is plain C on
 * scalars. One that does has a mask of the lanes that take the turn, and goes on while that has
 * any:
 *
 *     all_real v2_@ = v1_@;
 *     one_integer v3 = 0;
 *     all_truth m4_@ = m0_@;
 *     for (;;) {
 *     m4_@ = all_both(m4_@, all_ilt(all_integers(v3), n_@));
 *     if (!ANY_OF_2(all_, m4_)) break;
 *     ...
 *     v2_@ = all_pick(m4_@, v7_@, v2_@);
 *     v3++;
 *     } */
#include "backend/cpu/dialect.h"

uint32_t ad_mask_around(const ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_ref owner = state->facts[ref].owner;
    return owner >= state->kernel->begin ? state->notes[owner].mask : state->live;
}

/* What the statements of one region are written from. */
typedef struct region {
    ad_ref opener, lower, upper;
    bool descends, diverges;
    ad_holding integers, truths; /* of the lanes */
    const char *prefix;          /* of operations on those */
    uint32_t mask;
} region;

static region region_of(const ad_printer *printer, ad_ref opener)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[opener];
    return (region){.opener = opener,
                    .lower = instr->args[AD_LOWER_BOUND],
                    .upper = instr->args[AD_UPPER_BOUND],
                    .descends = instr->descending,
                    .diverges = state->facts[opener].diverges && !state->is_lone,
                    .integers = ad_in_lanes(printer, AD_I64),
                    .truths = ad_in_lanes(printer, AD_BOOL),
                    .prefix = ad_prefix(ad_in_lanes(printer, AD_BOOL)),
                    .mask = state->notes[opener].mask};
}

/* Whether the mask around a region could be empty where it begins, or come to be so within it. */
static bool may_lose_lanes(const ad_printer *printer, ad_ref opener)
{
    const ad_kernel_printing *state = printer->state;
    return state->has_checks || opener == state->kernel->begin;
}

/* Declares the region's mask as a copy of the one around it. Where it would stay so, it is that. */
static region begin_mask(ad_printer *printer, ad_ref opener)
{
    const ad_kernel_printing *state = printer->state;
    const uint32_t outer = ad_mask_around(printer, opener);
    const bool is_new = state->has_checks || region_of(printer, opener).diverges;
    state->notes[opener].mask = is_new ? ad_printer_new_number(printer) : outer;
    const region r = region_of(printer, opener);
    if (is_new)
        ad_print(printer, "%s m%u_@ = m%u_@;\n", ad_c_type(r.truths), r.mask, outer);
    return r;
}

static void drop_failed_lanes(ad_printer *printer, region r, const char *letter)
{
    const ad_kernel_printing *state = printer->state;
    if (state->has_checks)
        ad_print(printer, "%s%u_@ = %sboth(%s%u_@, ok_@);\n", letter, r.mask, r.prefix, letter,
                 r.mask);
}

static void print_any(ad_printer *printer, const char *before, const char *letter, region r,
                      const char *after)
{
    const ad_kernel_printing *state = printer->state;
    ad_print(printer, "%sANY_OF_%u(%s, %s%u_)%s", before, state->vectors, r.prefix, letter, r.mask,
             after);
}

/* Writes a statement that sets the mask `to` to those lanes of the mask `from` in which a < b. */
static void keep_less(ad_printer *printer, region r, const char *to, const char *from, ad_ref a,
                      ad_ref b)
{
    ad_print(printer, "%s%u_@ = all_both(%s%u_@, all_ilt(", to, r.mask, from, r.mask);
    ad_print_as(printer, a, r.integers, ", ");
    ad_print_as(printer, b, r.integers, "));\n");
}

void ad_print_cpu_if(ad_printer *printer, ad_ref ref)
{
    const region r = begin_mask(printer, ref);
    const ad_ref condition = printer->ir->code.items[ref].args[AD_VALUE];
    drop_failed_lanes(printer, r, "m");
    if (r.diverges) {
        ad_print(printer, "m%u_@ = all_both(m%u_@, ", r.mask, r.mask);
        ad_print_as(printer, condition, r.truths, ");\n");
        print_any(printer, "if (", "m", r, ") {\n");
        return;
    }
    ad_print(printer, "if (");
    ad_print_as(printer, condition, (ad_holding){.type = AD_BOOL, .is_scalar = true}, "");
    if (may_lose_lanes(printer, ref))
        print_any(printer, " && ", "m", r, "");
    ad_print(printer, ") {\n");
}

static const ad_holding scalar_integer = {.type = AD_I64, .is_scalar = true};

static void open_plain_loop(ad_printer *printer, region r)
{
    const ad_kernel_printing *state = printer->state;
    if (may_lose_lanes(printer, r.opener) && !state->has_checks)
        print_any(printer, "if (", "m", r, ")\n");
    ad_print(printer, r.descends ? "while (%v > " : "while (%v < ", r.opener);
    ad_print_as(printer, r.descends ? r.lower : r.upper, scalar_integer, ") {\n");
    drop_failed_lanes(printer, r, "m");
    if (state->has_checks)
        print_any(printer, "if (!", "m", r, ") break;\n");
    if (r.descends)
        ad_print(printer, "%v--;\n", r.opener);
}

/* The scalar counter starts at the greatest upper bound, and each lane waits for its own. */
static void open_waiting_loop(ad_printer *printer, region r)
{
    const ad_kernel_printing *state = printer->state;
    ad_print(printer, "all_truth p%u_@ = m%u_@;\n", r.mask, r.mask);
    drop_failed_lanes(printer, r, "p");
    ad_print(printer, "%v = all_greatest(%v, ", r.opener, r.opener);
    ad_print_as(printer, r.upper, r.integers, ", ");
    ad_print(printer, "p%u_@);\nwhile (%v > ", r.mask, r.opener);
    ad_print_as(printer, r.lower, scalar_integer, ") {\n");
    ad_print(printer, "%v--;\n", r.opener);
    drop_failed_lanes(printer, r, "p");
    keep_less(printer, r, "m", "p", r.opener, r.upper);
    if (state->has_checks) {
        print_any(printer, "if (!", "p", r, ") break;\n");
        print_any(printer, "if (!", "m", r, ") continue;\n");
    }
}

/* Whether the lanes' final counters are needed, and differ from a scalar counter. */
static bool counts_in_lanes(const ad_printer *printer, region r)
{
    const ad_kernel_printing *state = printer->state;
    const ad_ir *ir = printer->ir;
    if (!r.diverges || !state->facts[r.opener].is_scalar)
        return false;
    for (ad_ref i = state->facts[r.opener].end + 1;
         i < ir->code.count && ir->code.items[i].kind == AD_RESULT; i++)
        if (ir->code.items[i].args[AD_LINK] == r.opener)
            return true;
    return false;
}

static void open_diverging_loop(ad_printer *printer, region r)
{
    const ad_kernel_printing *state = printer->state;
    if (counts_in_lanes(printer, r))
        ad_print(printer, "all_integer r%u_@ = all_integers(%v);\n", r.mask, r.opener);
    const bool has_scalar_bounds =
        state->facts[r.lower].is_scalar && state->facts[r.upper].is_scalar;
    if (has_scalar_bounds) {
        ad_print(printer, "while (%v < ", r.opener);
        ad_print_as(printer, r.upper, scalar_integer, ") {\n");
    } else {
        ad_print(printer, "for (;;) {\n");
        keep_less(printer, r, "m", "m", r.descends ? r.lower : r.opener,
                  r.descends ? r.opener : r.upper);
    }
    drop_failed_lanes(printer, r, "m");
    print_any(printer, "if (!", "m", r, ") break;\n");
    if (r.descends)
        ad_print(printer, "%v = isub_(all_, %v, all_integers(1));\n", r.opener, r.opener);
}

void ad_print_cpu_loop(ad_printer *printer, ad_ref ref)
{
    const region r = begin_mask(printer, ref);
    const ad_holding counter = ad_holding_of(printer, ref);
    const bool waits = r.diverges && r.descends && counter.is_scalar;
    ad_print_variable(printer, ref, "");
    ad_print_as(printer, r.descends && !waits ? r.upper : r.lower, counter, ";\n");
    if (waits)
        open_waiting_loop(printer, r);
    else if (r.diverges)
        open_diverging_loop(printer, r);
    else
        open_plain_loop(printer, r);
}

/* Lanes that leave or fail keep their carries. Those that a region around this one masks need not,
 * since that one keeps all that it carries itself. */
void ad_print_cpu_next(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_ref carry = printer->ir->code.items[ref].args[AD_LINK];
    const region r = region_of(printer, state->facts[ref].owner);
    const ad_holding held = ad_holding_of(printer, carry);
    if ((r.diverges || state->has_checks) && !held.is_scalar)
        ad_print(printer, "%v = all_%s(m%u_@, %v, %v);\n", carry,
                 held.type == AD_I64 ? "ipick" : "pick", r.mask, ref, carry);
    else
        ad_print(printer, "%v = %v;\n", carry, ref);
}

static void advance_counter(ad_printer *printer, region r)
{
    if (!ad_holding_of(printer, r.opener).is_scalar) {
        ad_print(printer, "%v = all_ipick(m%u_@, iadd_(all_, %v, all_integers(1)), %v);\n",
                 r.opener, r.mask, r.opener, r.opener);
        return;
    }
    ad_print(printer, "%v++;\n", r.opener);
    if (counts_in_lanes(printer, r))
        ad_print(printer, "r%u_@ = all_ipick(m%u_@, all_integers(%v), r%u_@);\n", r.mask, r.mask,
                 r.opener, r.mask);
}

void ad_print_cpu_end(ad_printer *printer, ad_ref ref)
{
    const ad_instr *end = &printer->ir->code.items[ref];
    const region r = region_of(printer, end->args[AD_LINK]);
    if (printer->ir->code.items[r.opener].kind == AD_LOOP && !r.descends)
        advance_counter(printer, r);
    if (end->args[AD_VALUE] && ad_holding_of(printer, ref).is_scalar)
        ad_print(printer, "if (%v) break;\n", ref);
    else if (end->args[AD_VALUE])
        ad_print(printer, "m%u_@ = all_only_second(%v, m%u_@);\n", r.mask, ref, r.mask);
    ad_print(printer, "}\n");
}

/* An item that had failed before the nest gets the first values, as if it had been left out. */
void ad_print_cpu_result(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_ref link = printer->ir->code.items[ref].args[AD_LINK];
    const ad_instr *linked = &printer->ir->code.items[link];
    const ad_holding held = ad_holding_of(printer, ref);
    ad_print_definition(printer, ref, "");
    if (linked->kind == AD_LOOP && counts_in_lanes(printer, region_of(printer, link))) {
        ad_print(printer, "r%u_@;\n", region_of(printer, link).mask);
    } else if (state->may_have_failed && state->facts[link].owner == state->kernel->begin &&
               linked->kind == AD_CARRY && !held.is_scalar) {
        ad_print(printer, "all_%s(m%u_@, ", held.type == AD_I64 ? "ipick" : "pick", state->live);
        ad_print_as(printer, link, held, ", ");
        ad_print_as(printer, linked->args[AD_VALUE], held, ");\n");
    } else {
        ad_print_as(printer, link, held, ";\n");
    }
}

void ad_print_cpu_check(ad_printer *printer, ad_ref ref)
{
    const ad_instr *check = &printer->ir->code.items[ref];
    const ad_ref condition = check->args[AD_VALUE];
    const ad_holding truths = ad_in_lanes(printer, AD_BOOL);
    const uint32_t mask = ad_mask_around(printer, ref);
    if (ad_holding_of(printer, condition).is_scalar) {
        ad_print(printer, "if (RARELY(!");
        ad_print_as(printer, condition, (ad_holding){.type = AD_BOOL, .is_scalar = true}, ")) {\n");
        ad_print(printer, "FAIL(%s, @, ok_@, m%u_@, %U)\n}\n", ad_prefix(truths), mask,
                 check->status);
    } else {
        ad_print(printer, "FAIL(all_, @, ok_@, all_only_second(");
        ad_print_as(printer, condition, truths, ", ");
        ad_print(printer, "m%u_@), %U)\n", mask, check->status);
    }
}

void ad_print_cpu_status(ad_printer *printer, ad_ref ref)
{
    ad_print_definition(printer, ref, "STATUS(%s, @);\n", ad_prefix(ad_in_lanes(printer, AD_F64)));
}
