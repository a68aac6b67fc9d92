/* Spells loops and ifs in CUDA C++. regions.cuh explains the cooperative ones. The mask of the
 * region at depth d is the variable m<d>, and m0 is the whole warp. */
#include "gpu/dialect.h"
#include "gpu/indices.h"

static bool is_cooperative(const ad_printer *printer, ad_ref opener)
{
    const ad_cuda_printing *state = printer->state;
    return state->survey->facts[opener].is_cooperative;
}

/* Opens a block around the region, and declares there what a cooperative one needs. */
static void begin_block(ad_printer *printer, ad_ref opener)
{
    const ad_cuda_printing *state = printer->state;
    ad_print(printer, "{\n");
    if (is_cooperative(printer, opener))
        ad_print(printer, "unsigned m%u = m%u;\n", printer->depth + 1, printer->depth);
    for (unsigned w = 0; w < state->survey->facts[opener].sliding_windows; w++)
        ad_print(printer, "ad_sliding_window s%u = {tile + %u};\n", w,
                 w * AD_WARP * (AD_WINDOW_COLUMNS | 1));
}

/* Prints the start of the test for a turn. The caller adds its own condition and a parenthesis. */
static void begin_test(ad_printer *printer, ad_ref opener)
{
    if (is_cooperative(printer, opener))
        ad_print(printer, "ad_takes_turn(m%u, !item.status && ", printer->depth + 1);
    else
        ad_print(printer, "(!item.status && ");
}

/* The lanes that have not failed run the counter down together, and each takes the turns that lie
 * within its own bounds. */
static void print_loop_from_greatest_bound(ad_printer *printer, ad_ref ref)
{
    const ad_instr *loop = &printer->ir->code.items[ref];
    const ad_ref lower = loop->args[AD_LOWER_BOUND], upper = loop->args[AD_UPPER_BOUND];
    const uint32_t depth = printer->depth + 1;
    ad_print(printer,
             "if (unsigned entered = m%u; ad_takes_turn(entered, !item.status))\n"
             "for (%v = ad_greatest_bound(entered, %i, %i); %v > %i;)\n"
             "if (%v--, m%u = entered; ",
             depth, ref, lower, upper, ref, lower, ref, depth);
    begin_test(printer, ref);
    ad_print(printer, "%v < %i)) {\n", ref, upper);
}

/* Copies the counter and the carries of the refilled loop from or to the variables r0, r1 and so
 * on, which outlast its pauses. */
static void print_copies(ad_printer *printer, ad_ref loop, bool saves)
{
    for (uint32_t c = 0; c <= ad_region_carries(printer->ir, loop); c++)
        if (saves)
            ad_print(printer, "r%u = %v;\n", c, loop + c);
        else
            ad_print(printer, "%v = r%u;\n", loop + c, c);
}

void ad_cuda_begin_refills(ad_printer *printer, ad_ref loop)
{
    for (uint32_t c = 0; c <= ad_region_carries(printer->ir, loop); c++)
        ad_print(printer, "%s r%u = 0;\n",
                 printer->ir->code.items[loop + c].type == AD_I64 ? "long long" : "double", c);
    ad_print(printer, "for (ad_refill refill; refill.take_items(f);) {\n"
                      "ad_item item(refill.own, f);\n");
}

static void print_refilled_loop(ad_printer *printer, ad_ref ref)
{
    ad_print(printer, "if (refill.resumes) {\n");
    print_copies(printer, ref, false);
    ad_print(
        printer,
        "}\nbool stops = false;\n"
        "for (int turns = 0; refill.goes_on(!item.status && !stops && %v < %i, turns); turns++)\n"
        "if (refill.resumes) {\n",
        ref, printer->ir->code.items[ref].args[AD_UPPER_BOUND]);
}

static void end_refilled_loop(ad_printer *printer, ad_ref loop)
{
    ad_print(printer, "%v++;\n}\n", loop);
    print_copies(printer, loop, true);
    ad_print(printer, "if (refill.resumes) item.resume(AD_IDLE);\n}\n");
}

/* A counter that runs down is tested before it is lowered, so no bound makes it overflow. */
static void print_plain_loop(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *code = printer->ir->code.items, *loop = &code[ref];
    const bool can_stop = code[state->survey->regions.end[ref]].args[AD_VALUE] != AD_REF_UNUSED;
    ad_print(printer, can_stop ? "for (bool stops = false; " : "for (; ");
    begin_test(printer, ref);
    if (loop->descending)
        ad_print(printer, "%v > %i);) {\n%v--;\n", ref, loop->args[AD_LOWER_BOUND], ref);
    else
        ad_print(printer, "%s%v < %i); %v++) {\n", can_stop ? "!stops && " : "", ref,
                 loop->args[AD_UPPER_BOUND], ref);
}

void ad_cuda_print_loop(ad_printer *printer, ad_ref ref)
{
    const ad_cuda_printing *state = printer->state;
    const ad_instr *loop = &printer->ir->code.items[ref];
    ad_print_variable(printer, ref, "%i;\n",
                      loop->args[loop->descending ? AD_UPPER_BOUND : AD_LOWER_BOUND]);
    begin_block(printer, ref);
    if (ref == state->partition->refilled_loop)
        print_refilled_loop(printer, ref);
    else if (state->survey->facts[ref].turns_in_round)
        ad_cuda_print_spread_loop(printer, ref);
    else if (is_cooperative(printer, ref) && ad_starts_at_greatest_bound(loop, state->survey->same))
        print_loop_from_greatest_bound(printer, ref);
    else
        print_plain_loop(printer, ref);
    printer->depth++;
    ad_cuda_read_ahead(printer, ref, ref);
    printer->depth--;
}

void ad_cuda_print_if(ad_printer *printer, ad_ref ref)
{
    begin_block(printer, ref);
    ad_print(printer, "if (");
    begin_test(printer, ref);
    ad_print(printer, "%v != 0)) {\n", printer->ir->code.items[ref].args[AD_VALUE]);
}

void ad_cuda_print_end(ad_printer *printer, ad_ref ref)
{
    ad_cuda_printing *state = printer->state;
    const ad_instr *end = &printer->ir->code.items[ref];
    if (end->args[AD_VALUE] != AD_REF_UNUSED)
        ad_print(printer, "stops = %v != 0;\n", ref);
    if (end->args[AD_LINK] == state->partition->refilled_loop)
        end_refilled_loop(printer, end->args[AD_LINK]);
    else
        ad_print(printer,
                 state->survey->facts[end->args[AD_LINK]].turns_in_round ? "}\n}\n}\n" : "}\n}\n");
    if (is_cooperative(printer, end->args[AD_LINK]))
        ad_print(printer, "__syncwarp(m%u);\n", printer->depth);
    state->pair_count = 0; /* recent pairs of draws may have gone out of scope */
}
