/* Inner loops and branches in a body, against the oracle of by_items.h. */
#include "by_items.h"

EXECUTOR_SUITE(loop_regions)

/* More columns than an inner loop is unrolled for, and rows that fill no whole vector. */
enum {
    ROWS = 21,
    COLUMNS = 70
};

#define AGREES(body) agrees_with_items(body, space, ROWS, COLUMNS)

#define ROW_START ad_load(o->starts, o->i)
#define ROW_END ad_load(o->starts, ad_add(o->i, 1))

TURN(sparse_term)
{
    const ad_real x = ad_load(o->x, ad_load(o->indices, k));
    t[0] = ad_add(t[0], ad_mul(ad_mul(ad_load(o->entries, k), x), o->s));
}

ITEM(sparse_row)
{
    const ad_real sum = SUM(ROW_START, ROW_END, sparse_term);
    ad_store(o->y, o->i, sum);
    return ad_sin(sum);
}

TURN(scatter_term)
{
    ad_store_add(o->x, ad_load(o->indices, k), ad_mul(ad_load(o->entries, k), ad_load(o->y, o->i)));
}

ITEM(transposed_row)
{
    return SUM(ROW_START, ROW_END, scatter_term);
}

TURN(scale_entry)
{
    ad_store(o->entries, k, ad_mul(ad_sin(ad_load(o->entries, k)), ad_load(o->y, o->i)));
}

ITEM(scale_sparse_row)
{
    return SUM(ROW_START, ROW_END, scale_entry);
}

TURN(add_in_own_row)
{
    ad_store_add(o->b, o->i, ad_load(o->indices, k), ad_exp(ad_load(o->entries, k)));
}

ITEM(densify_row)
{
    return SUM(ROW_START, ROW_END, add_in_own_row);
}

EXECUTOR_TEST(loop_regions, a_sparse_row_has_bounds_and_indices_from_data)
{
    AGREES(sparse_row);
    AGREES(transposed_row);
    AGREES(scale_sparse_row);
    AGREES(densify_row);
}

TURN(dense_term)
{
    t[0] = ad_add(t[0], ad_mul(ad_load(o->a, o->i, k), ad_load(o->x, k)));
}

ITEM(dense_row)
{
    return ad_tanh(SUM(0, o->columns, dense_term));
}

ITEM(short_row)
{
    return ad_tanh(SUM(1, 4, dense_term));
}

ITEM(lower_triangle)
{
    return ad_tanh(SUM(0, o->i, dense_term));
}

ITEM(upper_triangle)
{
    return ad_tanh(SUM(ad_add(o->i, 1), o->columns, dense_term));
}

ITEM(band)
{
    return ad_tanh(SUM(ad_mul(2, o->i), ad_add(ad_mul(2, o->i), 9), dense_term));
}

ITEM(start_of_row)
{
    return ad_tanh(SUM(0, ad_sub(ROW_END, ROW_START), dense_term));
}

EXECUTOR_TEST(loop_regions, bounds_may_be_constant_or_follow_the_index)
{
    AGREES(dense_row);
    AGREES(short_row);
    AGREES(lower_triangle);
    AGREES(upper_triangle);
    AGREES(band);
    AGREES(start_of_row);
}

TURN(tap)
{
    const ad_real at = ad_sub(ad_add(o->i, k), 35);
    const ad_real inside = ad_and(ad_ge(at, 0), ad_lt(at, o->rows));
    const ad_real y = ad_load(o->y, ad_fmin(ad_fmax(at, 0), o->rows - 1));
    t[0] = ad_add(t[0], ad_select(inside, ad_mul(y, ad_load(o->x, k)), 0));
}

ITEM(clamped_convolution)
{
    return ad_sin(SUM(0, o->columns, tap));
}

TURN(sliding_term)
{
    t[0] = ad_add(t[0], ad_mul(ad_load(o->x, ad_add(o->i, k)), ad_load(o->a, 0, k)));
}

ITEM(convolution)
{
    return ad_sin(SUM(0, o->columns - o->rows + 1, sliding_term));
}

TURN(recur)
{
    t[0] = ad_sin(ad_fma(t[0], ad_load(o->x, k), ad_load(o->a, o->i, k)));
    ad_store(o->b, o->i, k, t[0]);
}

ITEM(recurrence)
{
    return SUM(0, o->columns, recur);
}

TURN(add_to_column)
{
    ad_store_add(o->x, k, ad_mul(ad_load(o->a, o->i, k), ad_load(o->y, o->i)));
}

ITEM(transposed_dense_row)
{
    return SUM(0, o->columns, add_to_column);
}

TURN(reversed_tap)
{
    const ad_real at = ad_sub(ad_add(k, 10), o->i);
    const ad_real term = ad_mul(ad_exp(load_if_needed(o, o->x, at)), ad_load(o->y, o->i));
    t[0] = ad_add(t[0], ad_select(ad_and(ad_ge(at, 0), ad_gt(o->i, 1)), term, 0));
}

ITEM(reversed_convolution)
{
    return ad_sin(SUM(0, 50, reversed_tap));
}

TURN(scale_by_x)
{
    ad_store(o->b, o->i, k, ad_mul(ad_load(o->b, o->i, k), ad_load(o->x, k)));
}

ITEM(scale_columns)
{
    return SUM(0, o->columns, scale_by_x);
}

EXECUTOR_TEST(loop_regions, items_may_share_the_elements_of_their_turns)
{
    AGREES(clamped_convolution);
    AGREES(convolution);
    AGREES(reversed_convolution);
    AGREES(scale_columns);
    agrees_with_items(dense_row, space, 300, 50);
    AGREES(recurrence);
    AGREES(transposed_dense_row);
}

TURN(square_in_place)
{
    const ad_real b = ad_load(o->b, o->i, k);
    ad_store(o->b, o->i, k, ad_mul(b, b));
    t[0] = ad_add(t[0], ad_mul(b, ad_load(o->b, o->i, k)));
}

ITEM(update_row)
{
    return SUM(0, o->columns, square_in_place);
}

TURN(take_and_clear)
{
    t[0] = ad_add(t[0], ad_sin(ad_load(o->b, o->i, k)));
    ad_store(o->b, o->i, k, 0.5);
}

ITEM(empty_row)
{
    return SUM(3, o->columns, take_and_clear);
}

TURN(clear)
{
    ad_store(o->b, o->i, k, k);
}

ITEM(overwrite_part_of_row)
{
    return SUM(0, o->i, clear);
}

TURN(add_to_own)
{
    ad_store_add(o->y, o->i, ad_sin(ad_load(o->a, o->i, k)));
}

ITEM(sum_in_place)
{
    return SUM(0, o->i, add_to_own);
}

TURN(update_own)
{
    ad_store(o->y, o->i, ad_cos(ad_mul(ad_load(o->y, o->i), ad_load(o->a, o->i, k))));
}

ITEM(recur_in_place)
{
    ad_store_add(o->y, o->i, o->s);
    SUM(0, o->i, update_own);
    SUM(0, o->i, add_to_own);
    return ad_load(o->y, o->i);
}

TURN(assign_own)
{
    ad_store(o->y, o->i, ad_load(o->a, o->i, k));
}

ITEM(last_turn_wins)
{
    return SUM(0, ad_sub(ROW_END, ROW_START), assign_own);
}

TURN(add_square)
{
    t[0] = ad_add(t[0], ad_powi(ad_load(o->b, o->i, k), 2));
}

TURN(divide)
{
    ad_store(o->b, o->i, k, ad_div(ad_load(o->b, o->i, k), o->j));
}

ITEM(normalise_row)
{
    o->j = SUM(0, o->columns, add_square);
    return SUM(0, o->columns, divide);
}

ITEM(sum_then_overwrite)
{
    const ad_real sum = SUM(0, ad_add(o->i, 9), add_square);
    SUM(0, o->columns, clear);
    return sum;
}

EXECUTOR_TEST(loop_regions, an_item_sees_its_own_stores)
{
    AGREES(update_row);
    AGREES(empty_row);
    AGREES(overwrite_part_of_row);
    AGREES(sum_in_place);
    AGREES(recur_in_place);
    AGREES(last_turn_wins);
    AGREES(normalise_row);
    AGREES(sum_then_overwrite);
}

SIDE(take_left)
{
    t[0] = ad_mul(t[0], ad_load(o->a, ad_sub(o->i, 1), 0));
    ad_store(o->y, o->i, t[0]);
}

SIDE(take_right)
{
    t[0] = ad_add(t[0], ad_exp(ad_load(o->a, ad_add(o->i, 1), 0)));
    ad_store_add(o->y, o->i, t[0]);
}

ITEM(branching_stencil)
{
    ad_real value = ad_load(o->a, o->i, 0);
    ad_if(ad_gt(o->i, 0), &value, 1, take_left, take_right, o);
    return ad_mul(value, ad_load(o->y, o->i));
}

SIDE(keep_root)
{
    ad_store(o->b, o->i, o->j, ad_sqrt(ad_load(o->a, o->i, o->j)));
}

SIDE(count_negative)
{
    t[0] = ad_add(t[0], ad_mul(ad_load(o->x, o->j), ad_load(o->b, o->i, o->j)));
}

TURN(branch_on_sign)
{
    scene inner = *o;
    inner.j = k;
    ad_if(ad_gt(ad_load(o->a, o->i, k), 0), t, 1, keep_root, count_negative, &inner);
}

ITEM(branch_in_loop)
{
    return SUM(0, o->columns, branch_on_sign);
}

SIDE(sum_sparse_row)
{
    t[0] = SUM(ROW_START, ROW_END, sparse_term);
}

ITEM(loop_in_branch)
{
    ad_real value = o->s;
    ad_if(ad_lt(ad_load(o->y, o->i), 0.5), &value, 1, sum_sparse_row, NULL, o);
    return ad_sin(value);
}

SIDE(square_first_column)
{
    const ad_real column = ad_load(o->indices, ROW_START);
    ad_store(o->x, column, ad_powi(ad_load(o->x, column), 2));
}

ITEM(one_item_updates)
{
    ad_if(ad_eq(o->i, 3), NULL, 0, square_first_column, NULL, o);
    return o->s;
}

EXECUTOR_TEST(loop_regions, a_branch_skips_its_loads_and_stores)
{
    AGREES(branching_stencil);
    AGREES(branch_in_loop);
    AGREES(loop_in_branch);
    AGREES(one_item_updates);
}

static ad_real is_large(const ad_real *t, void *user)
{
    (void)user;
    return ad_gt(t[0], 0.01);
}

TURN(shrink)
{
    t[0] = ad_mul(ad_mul(t[0], o->s), ad_load(o->x, k));
    t[1] = ad_add(t[1], t[0]);
    ad_store_add(o->a, o->i, k, t[1]);
}

ITEM(until_small)
{
    ad_real state[] = {ad_load(o->y, o->i), ad_const(0)};
    ad_while(is_large, state, 2, shrink, o);
    return state[1];
}

TURN(inner_product)
{
    t[0] = ad_fma(ad_load(o->a, o->i, k), ad_load(o->a, o->j, k), t[0]);
}

TURN(row_of_products)
{
    scene inner = *o;
    inner.j = k;
    ad_store(o->b, o->i, k, ad_sin(sum_over(ad_const(0), ad_const(40), inner_product, &inner)));
}

ITEM(nested_loops)
{
    return SUM(0, ad_add(o->i, 1), row_of_products);
}

EXECUTOR_TEST(loop_regions, loops_may_end_on_a_condition_and_nest)
{
    AGREES(until_small);
    AGREES(nested_loops);
}

/* Opens a mask that hides no item, and a loop of one turn in it, until o->j says that no more may
 * be opened. The trace has an if around each of these loops, and around the look-up. */
TURN(masked_level)
{
    scene inner = *o;
    inner.j = ad_add(o->j, 1);
    if (!o->in_order)
        ad_where_begin(ad_ge(ad_load(o->x, k), 0));
    const ad_real value =
        ad_value(o->j) < AD_MAX_NESTING
            ? sum_over(ad_const(0), ad_fmin(ad_add(o->i, 1), 1), masked_level, &inner)
            : ad_mul(ad_table_get(o->table, k), ad_load(o->y, o->i));
    if (!o->in_order)
        ad_where_end();
    t[0] = ad_add(t[0], value);
}

ITEM(deepest_masks)
{
    ad_real sum = ad_const(0);
    o->j = ad_const(0);
    ad_table_new((ad_real[]){o->s, ad_const(2)}, 2, &o->table);
    masked_level(ad_const(0), &sum, o);
    ad_table_free(o->table);
    return sum;
}

EXECUTOR_TEST(loop_regions, masks_do_not_count_towards_the_limit_on_nesting)
{
    AGREES(deepest_masks);
}
