/* Preaccumulation keeps the rules about 0 times infinity: at points where roots, poles and kinks
 * meet zeros, its gradient is that of plain forward mode. */
#include "ir/passes/adjoint/item.h"
#include "program/program.h"

enum {
    WIDTH = 3,
    OPERATIONS = 12
};

/* Knuth's linear congruential generator, of which the high bits are used. */
static uint32_t below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 33) % limit);
}

/* Two turns of a random step. The first carry begins as a root, so its tangent can be infinite. */
static void write_function(uint64_t *state, ad_ir *function)
{
    static const ad_op ops[] = {AD_OP_ADD,  AD_OP_SUB,  AD_OP_MUL, AD_OP_MUL,
                                AD_OP_DIV,  AD_OP_SIN,  AD_OP_COS, AD_OP_SQRT,
                                AD_OP_FMAX, AD_OP_FABS, AD_OP_FMA, AD_OP_SELECT};
    ad_ref values[2 * WIDTH + OPERATIONS];
    AD_SCOPED_BUILDER b = begin_function(values, WIDTH);
    ad_ref *carries = values + WIDTH;
    memcpy(carries, values, WIDTH * sizeof *values);
    carries[0] = ad_emit_unary(&b, AD_OP_SQRT, values[0]);
    const ad_loop_bounds bounds = {.upper = ad_emit_integer_constant(&b, 2), .most_turns = 2};
    const ad_ref loop = ad_begin_loop(&b, bounds, (ad_carried){.values = carries, .count = WIDTH});
    for (size_t count = (size_t)2 * WIDTH; count < COUNT(values); count++) {
        const ad_op op = ops[below(state, COUNT(ops))];
        ad_ref x[AD_MAX_OPERANDS] = {0};
        for (int k = 0; k < ad_ops[op].arity; k++)
            x[k] = values[count - 1 - below(state, below(state, 2) ? 3 : count)];
        values[count] = ad_emit_op(&b, op, x[0], x[1], x[2]);
    }
    ad_ref *results = values + COUNT(values) - WIDTH;
    ad_end_region(&b, loop, AD_REF_UNUSED, results);
    store_result(&b, 0, results[WIDTH - 1]);
    OK(ad_builder_finish(&b, "test", function));
}

/* How many derivatives plain forward mode gives as finite and as not, and how many of the latter
 * preaccumulation makes finite, as it rightly does for r - r. */
typedef struct counts {
    size_t finite, nonfinite, cancelled;
} counts;

static void compare_at(const ad_ir *gradient, const ad_ir *jvp, item at, counts *seen)
{
    const item got = run_item(gradient, at);
    for (size_t k = 0; k < WIDTH && isfinite(got.rows[Y][0]); k++) {
        double direction[WIDTH] = {0}, want[WIDTH];
        direction[k] = 1;
        evaluate_item(jvp, (double *[]){at.rows[X], direction, want});
        const double slope = got.rows[X_ADJOINT][k];
        if (isfinite(want[0]) && !(fabs(slope - want[0]) <= 1e-9 * (1 + fabs(want[0]))))
            cr_assert_fail("%g for %g in\n%s", slope, want[0], instructions_of(jvp));
        seen->finite += isfinite(want[0]) != 0;
        seen->nonfinite += !isfinite(want[0]);
        seen->cancelled += !isfinite(want[0]) && isfinite(slope);
    }
}

TEST(ir_preaccumulate, zeros_and_infinities_give_what_plain_forward_mode_does)
{
    static const double numbers[] = {0, 0, 1, 0.25, -1};
    counts seen = {0};
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t state = seed * 0x9e3779b97f4a7c15U;
        AD_SCOPED_IR function = {0}, gradient = {0};
        write_function(&state, &function);
        const ad_port_role roles[] = {AD_ROLE_ACTIVE, AD_ROLE_SUMMED};
        OK(ad_ir_forward_gradient(&function, roles, 1 + seed % 4, &gradient));
        ad_program *program, *jvp;
        OK(ad_program_new(&function, 1, &(ad_labels){0}, &program));
        OK(ad_program_jvp(program, &(ad_derive_options){.highest_only = true}, &jvp));
        for (int point = 0; point < 8; point++) {
            item at = {0};
            for (size_t k = 0; k < WIDTH; k++)
                at.rows[X][k] = numbers[below(&state, COUNT(numbers) - (k == 0))];
            compare_at(&gradient, &jvp->function, at, &seen);
        }
        ad_program_free(program);
        ad_program_free(jvp);
    }
    cr_assert(seen.finite > 20000 && seen.nonfinite > 2000);
    cr_assert_lt(seen.cancelled, seen.nonfinite / 30);
}
