/* Every operation at its hard points, on every executor. */
#include "support/edges.h"
#include "support/check.h"

#include <string.h>

EXECUTOR_SUITE(ops_edges)

static unsigned all_active(const edge *row)
{
    return (1U << row->op->arity) - 1;
}

static void check_on_tape(bool by_macro)
{
    size_t count = 0;
    const edge *rows = load_edges(&count);
    ad_tape *tape = new_tape();
    for (const edge *row = rows; row < rows + count; row++) {
        for (unsigned active = 0; active <= all_active(row); active++) {
            ad_real x[3];
            OK(ad_tape_begin(tape));
            for (int k = 0; k < 3; k++)
                x[k] = active >> k & 1 ? ad_input(row->x[k]) : ad_const(row->x[k]);
            const ad_real y = (by_macro ? row->op->by_macro : row->op->by_function)(x, row->n);
            OK(ad_tape_end(tape));
            double partials[3] = {0};
            for (int k = 0; k < 3; k++)
                if (active >> k & 1)
                    partials[k] = slope(tape, y, x[k]);
            check_edge(row, active, ad_value(y), partials);
        }
    }
}

TEST(ops_edges, macros_match_the_tables_for_any_mix_of_constants)
{
    check_on_tape(true);
}

TEST(ops_edges, exported_functions_match_the_tables_for_any_mix_of_constants)
{
    check_on_tape(false);
}

TEST(ops_edges, constants_need_no_tape)
{
    size_t count = 0;
    const edge *rows = load_edges(&count);
    for (const edge *row = rows; row < rows + count; row++) {
        ad_real x[3];
        OK(ad_consts(x, row->x, 3));
        check_edge(row, 0, ad_value(row->op->by_macro(x, row->n)), NULL);
    }
    cr_expect_str_empty(ad_last_error());
}

/* One program holds every operation, each with three argument columns and one
 * result column of its own. An operation's rows of the tables are the items. */
EXECUTOR_TEST(ops_edges, replays_match_the_tables)
{
    size_t count = 0, width = 0, items = 0;
    const edge *rows = load_edges(&count);
    size_t *column = zeroed(count, sizeof *column), *item = zeroed(count, sizeof *item);
    ad_real *x = zeroed(3 * count, sizeof *x), *y = zeroed(count, sizeof *y);
    ad_tape *tape = begun_tape();
    for (size_t i = 0; i < count; i++) {
        column[i] = width;
        for (size_t j = 0; j < i; j++) {
            if (rows[j].op == rows[i].op && rows[j].n == rows[i].n) {
                column[i] = column[j];
                item[i]++;
            }
        }
        items = item[i] < items ? items : item[i] + 1;
        if (column[i] == width) {
            OK(ad_inputs(&x[3 * width], DOUBLES(0.75, 0.5, 0.25), 3));
            y[width] = rows[i].op->by_macro(&x[3 * width], rows[i].n);
            width++;
        }
    }
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 3 * width}), AD_SPANS({y, width}));

    double *inputs = filled(3 * items * width, 0.5);
    for (size_t i = 0; i < count; i++)
        memcpy(&inputs[3 * (item[i] * width + column[i])], rows[i].x, sizeof rows[i].x);
    const replay run =
        replay_rows(program, space, inputs, (int64_t)items, 3 * (int64_t)width, (int64_t)width);
    OK(run.status);
    for (size_t i = 0; i < count; i++) {
        const size_t cell = item[i] * width + column[i];
        check_edge(&rows[i], all_active(&rows[i]), run.y[cell], &run.gradient[3 * cell]);
    }
}

/* One item, in which each use of a row has columns of its own. */
static void check_side_by_side(ad_space space, bool shared)
{
    size_t count = 0, width = 0;
    const edge *rows = load_edges(&count);
    const size_t room = 6 * count;
    struct use {
        const edge *row;
        unsigned active;
    } *uses = zeroed(room, sizeof *uses);
    ad_real *x = zeroed(3 * room, sizeof *x), *y = zeroed(room, sizeof *y);
    double *inputs = filled(3 * room, 0);
    ad_tape *tape = begun_tape();
    for (const edge *row = rows; row < rows + count; row++) {
        for (unsigned active = 1; active <= all_active(row); active++) {
            if (shared != (active == all_active(row)))
                continue;
            ad_real operands[3];
            OK(ad_inputs(&x[3 * width], DOUBLES(0.75, 0.5, 0.25), 3));
            for (int k = 0; k < 3; k++)
                operands[k] = active >> k & 1 ? x[3 * width + k] : ad_const(row->x[k]);
            memcpy(&inputs[3 * width], row->x, sizeof row->x);
            y[width] = row->op->by_macro(operands, row->n);
            uses[width++] = (struct use){row, active};
        }
    }
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 3 * width}), AD_SPANS({y, width}));
    const int64_t m = (int64_t)width;
    ad_view *in = VIEW(inputs, AD_SHAPE(1, 3 * m), .space = space, .adjoint = true);
    ad_view *out = VIEW(NULL, AD_SHAPE(1, m), .space = space);
    ad_view *argument = shared ? PART(in, AD_AT(0), AD_ALL) : in;
    OK(ad_batch_grad(program, AD_VIEWS(argument), AD_VIEWS(out), NULL));
    const double *values = values_of(out), *gradient = adjoints_of(in);
    for (size_t i = 0; i < width; i++)
        check_edge(uses[i].row, uses[i].active, values[i], &gradient[3 * i]);
}

/* The passes simplify around constants, so these programs differ from the one above. */
EXECUTOR_TEST(ops_edges, replays_with_constant_operands_match_the_tables)
{
    check_side_by_side(space, false);
}

/* Work on shared arguments can be done once for the batch, by other code. */
TEST(ops_edges, replays_with_shared_operands_match_the_tables_on_host)
{
    check_side_by_side(AD_HOST, true);
}
