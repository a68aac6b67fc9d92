/* Loops, branches and tables when allocations fail. */
#include "base/faulty_memory.h"
#include "support/check.h"

static void add_through_a_table(ad_real *state, void *outer)
{
    ad_table *local = NULL;
    ad_table_new(state, 2, &local);
    ad_table_add(outer, state[1], ad_table_get(local, ad_table_search(outer, 0.5)));
    ad_table_free(local);
}

static void take_turn(ad_real turn, ad_real *state, void *table)
{
    ad_region_begin("turn");
    ad_if(ad_gt(turn, 0), state, 20, add_through_a_table, NULL, table);
    state[0] = ad_mul(state[0], ad_table_get(table, 2));
    ad_region_end();
}

/* With x = (2, 2) the result is 3 x (3 + 3 x), from two turns. A failure stays on the tape. */
static ad_status run(ad_tape *tape, double *slope, ad_program **program)
{
    ad_tape_begin(tape);
    ad_real x[] = {ad_input(2), ad_input(2)}, state[20] = {x[0], x[1]};
    ad_table *table = NULL;
    ad_table_new((ad_real[]){ad_const(0), ad_const(1), ad_const(1)}, 3, &table);
    ad_table_add(table, x[1], 2);
    ad_for(0, x[1], state, 20, take_turn, table);
    ad_table_free(table);
    ad_tape_end(tape);
    const ad_status status = ad_grad(tape, state[0], x, 1, slope);
    return status == AD_OK ? ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({state, 1}), NULL, program)
                           : status;
}

TEST(control_out_of_memory, every_failed_allocation_is_reported_and_nothing_leaks)
{
    double slope;
    ad_program *program = NULL;
    OK(run(new_tape(), &slope, &program)); /* what is kept for the whole process is no leak */
    keep_program(program);
    long tries = 0;
    for (bool failed = true; failed; tries++) {
        memory_fail_at(tries / 2, tries % 2);
        ad_tape *tape = ad_tape_new();
        program = NULL;
        const ad_status status = tape ? run(tape, &slope, &program) : AD_ERROR_MEMORY;
        failed = memory_recover();
        if (status == AD_OK)
            SAME(slope, 45);
        else
            cr_assert(failed && status == AD_ERROR_MEMORY, "%ld: %s", tries / 2, ad_last_error());
        ad_program_free(program);
        ad_tape_free(tape);
        cr_assert_eq(memory_leaks(), 0, "blocks leaked after allocation %ld failed", tries / 2);
    }
    cr_expect_gt(tries, 100);
}
