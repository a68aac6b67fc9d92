/* Tables in a body, against the oracle of by_items.h. */
#include "by_items.h"

EXECUTOR_SUITE(loop_tables)

/* More columns than an inner loop is unrolled for, and rows that fill no whole vector. */
enum {
    ROWS = 21,
    COLUMNS = 70
};

#define AGREES(body) agrees_with_items(body, space, ROWS, COLUMNS)

TURN(add_to_bin)
{
    const ad_real b = ad_load(o->b, o->i, k);
    ad_table_add(o->table, ad_floor(ad_mul(b, 8)), ad_mul(b, ad_load(o->x, k)));
}

TURN(read_bin)
{
    t[0] = ad_add(t[0], ad_sin(ad_table_get(o->table, k)));
}

ITEM(histogram)
{
    ad_table_new(NULL, 8, &o->table);
    SUM(0, o->columns, add_to_bin);
    const ad_real sum = SUM(0, 8, read_bin);
    ad_table_free(o->table);
    return sum;
}

TURN(look_up)
{
    t[0] = ad_fma(ad_table_get(o->table, k), ad_load(o->a, o->i, k), t[0]);
}

ITEM(table_of_constants)
{
    ad_real weights[COLUMNS];
    for (int k = 0; k < COLUMNS; k++)
        weights[k] = ad_const(1.0 / (k + 1));
    ad_table_new(weights, COLUMNS, &o->table);
    const ad_real sum = SUM(0, ad_add(o->i, 40), look_up);
    ad_table_free(o->table);
    return sum;
}

ITEM(search_in_knots)
{
    ad_real knots[20], values[20];
    for (int k = 0; k < 20; k++) {
        knots[k] = ad_const(-1 + 0.005 * k * k);
        values[k] = ad_mul(o->s, k);
    }
    ad_table *grid, *curve;
    ad_table_new(knots, 20, &grid);
    ad_table_new(values, 20, &curve);
    const ad_real y = ad_load(o->y, o->i);
    const ad_real value = ad_mul(y, ad_table_get(curve, ad_table_search(grid, y)));
    ad_table_free(grid);
    ad_table_free(curve);
    return value;
}

EXECUTOR_TEST(loop_tables, a_body_may_have_tables_of_its_own)
{
    AGREES(histogram);
    AGREES(table_of_constants);
    AGREES(search_in_knots);
}

ITEM(look_up_by_item)
{
    return ad_mul(ad_table_get(o->table, ad_fmod(o->i, 3)), SUM(0, 3, look_up));
}

EXECUTOR_TEST(loop_tables, a_table_of_the_recording_gets_its_adjoints)
{
    scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    const double *a = values_of(o.a), at[] = {2, 3, 5};
    ad_tape *tape = begun_tape();
    ad_real inputs[3], sum;
    for (int k = 0; k < 3; k++)
        inputs[k] = ad_input(at[k]);
    OK(ad_table_new(inputs, 3, &o.table));
    OK(run_items(look_up_by_item, &o, &sum));
    OK(ad_tape_end(tape));
    double got[3], want[3] = {0};
    OK(ad_grad(tape, sum, inputs, 3, got));
    for (int i = 0; i < ROWS; i++)
        for (int k = 0; k < 3; k++) {
            want[i % 3] += at[k] * a[i * COLUMNS + k];
            want[k] += at[i % 3] * a[i * COLUMNS + k];
        }
    ALL_NEAR(got, want, 3, 1e-12);
    ad_table_free(o.table);
}
