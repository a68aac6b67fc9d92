/* The adjoints of what reaches outside the item: columns, rows, users' functions and checks. */
#include "ir/passes/adjoint/item.h"

static const ad_port_role roles[] = {AD_ROLE_ACTIVE, AD_ROLE_SEEDED};

/* With every turn kept, and with the least. */
static const ad_adjoint_policy policies[] = {{.budget = 1000, .keep = 25}, {.keep = 1000}};

static ad_builder begin_with_widths(uint32_t arguments, uint32_t results)
{
    ad_builder builder = ad_builder_new(NULL);
    ad_builder_add_port(&builder, (ad_port){.width = arguments});
    ad_builder_add_port(&builder, (ad_port){.width = results});
    return builder;
}

TEST(ir_adjoint_ports, overlapping_columns_share_one_array_and_every_column_is_stored)
{
    AD_SCOPED_BUILDER code = begin_with_widths(12, 1);
    ad_builder *builder = &code;
    ad_expr y = ADD(AD_EXPR(ad_emit(builder, (ad_instr){.kind = AD_LOAD, .column = 2})),
                    AD_EXPR(ad_emit(builder, (ad_instr){.kind = AD_LOAD, .column = 7})));
    test_loop loop = {.constant = 3};
    begin_test_loop(builder, &loop, &y.ref, 1);
    const uint32_t firsts[] = {3, 1, 8};
    for (size_t w = 0; w < COUNT(firsts); w++) {
        const ad_ref window =
            ad_emit(builder, (ad_instr){.kind = AD_COLUMNS, .size = 3, .column = firsts[w]});
        y = FMA(AD_EXPR(ad_emit_get(builder, window, loop.counter)), K(10 * firsts[w]), y);
    }
    end_test_loop(builder, &loop, &y.ref);
    store_result(builder, 0, y.ref);
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(&code.ir, roles, AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    item given = {.rows[Y_ADJOINT] = {1}};
    for (size_t k = 0; k < 12; k++)
        given.rows[X_ADJOINT][k] = NAN;
    const item got = run_item(&adjoint, given);
    ALL_SAME(got.rows[X_ADJOINT], 0, 10, 11, 40, 30, 30, 0, 1, 80, 80, 80, 0);
    cr_assert_eq(got.outcome.peak_elements, 5 + 3);
}

TEST(ir_adjoint_ports, columns_of_another_row_are_refused)
{
    AD_SCOPED_BUILDER code = begin_with_widths(2, 1);
    const ad_ref row = ad_emit_integer_constant(&code, 1);
    const ad_ref window =
        ad_emit(&code, (ad_instr){.kind = AD_COLUMNS, .args = {[AD_ROW] = row}, .size = 2});
    store_result(&code, 0, ad_emit_get(&code, window, row));
    AD_SCOPED_IR adjoint = {0};
    FAILS(ad_ir_adjoint(&code.ir, roles, AD_DEFAULT_ADJOINT_POLICY, &adjoint), AD_ERROR_UNSUPPORTED,
          "own row");
}

/* y[i] is the product of x[0] to x[i], but x[2] is skipped and counts as 1, and y[1] is skipped. */
TEST(ir_adjoint_ports, accesses_in_a_loop_are_mirrored_with_their_rows_and_skips)
{
    AD_SCOPED_BUILDER code = begin_with_widths(1, 1);
    ad_builder *builder = &code;
    ad_expr product = K(1);
    test_loop loop = {.constant = 4};
    begin_test_loop(builder, &loop, &product.ref, 1);
    const ad_expr i = AD_EXPR(ad_emit_to_real(builder, loop.counter)), skip = EQ(i, K(2));
    const ad_ref element =
        ad_emit(builder, (ad_instr){.kind = AD_LOAD,
                                    .args = {[AD_ROW] = loop.counter, [AD_SKIP] = skip.ref}});
    product = MUL(product, ADD(AD_EXPR(element), skip));
    ad_emit(builder, (ad_instr){.kind = AD_STORE,
                                .args = {product.ref, loop.counter, EQ(i, K(1)).ref},
                                .port = Y});
    end_test_loop(builder, &loop, &product.ref);
    for (size_t p = 0; p < COUNT(policies); p++) {
        const item got =
            run_adjoint(builder, policies[p],
                        (item){.rows = {[X] = {2, 3, NAN, 5}, [Y_ADJOINT] = {1, NAN, 10, 100}}});
        ALL_SAME(got.rows[Y], 2, 0, 6, 30);
        ALL_SAME(got.rows[X_ADJOINT], 1 + 30 + 1500, 20 + 1000, 0, 600);
    }
}

static int square_and_cube(const double *x, size_t n, double *y, size_t m, void *calls)
{
    (void)n, (void)m;
    ++*(int *)calls;
    y[0] = x[0] * x[0];
    y[1] = y[0] * x[0];
    return 0;
}

static int pull_square_and_cube(const double *x, double *x_adjoint, size_t n, const double *y,
                                const double *y_adjoint, size_t m, void *calls)
{
    (void)n, (void)m, (void)calls;
    x_adjoint[0] = 2 * x[0] * y_adjoint[0] + 3 * y[0] * y_adjoint[1];
    return 0;
}

TEST(ir_adjoint_ports, a_call_in_a_loop_is_kept_or_made_again)
{
    int calls = 0;
    const ad_external_spec spec = {.name = "powers",
                                   .forward = square_and_cube,
                                   .pullback = pull_square_and_cube,
                                   .user = &calls};
    ad_ref x, powers[2];
    AD_SCOPED_BUILDER code = begin_function(&x, 1);
    ad_builder *builder = &code;
    cr_assert(ad_vector_push(&code.ir.functions, ad_function_new(&spec, 1, 2, NULL, 0)));
    test_loop loop = {.constant = 3};
    begin_test_loop(builder, &loop, &x, 1);
    ad_emit_call(builder, AD_CALL, 0, &x, 1, powers, 2);
    x = MUL(AD_EXPR(powers[0]), AD_EXPR(powers[1])).ref;
    end_test_loop(builder, &loop, &x);
    store_result(builder, 0, x);
    for (size_t p = 0; p < COUNT(policies); p++) {
        calls = 0;
        const item got =
            run_adjoint(builder, policies[p], (item){.rows = {[X] = {1.01}, [Y_ADJOINT] = {1}}});
        NEAR(got.rows[X_ADJOINT][0], 125 * pow(1.01, 124), 1e-13);
        cr_assert_eq(calls > 3, p > 0);
    }
}

/* The interpreter fails the test if an index is out of range. */
TEST(ir_adjoint_ports, a_failed_item_keeps_its_status_and_its_indices_in_range)
{
    for (loop_kind kind = 0; kind < LOOP_KINDS; kind++) {
        ad_ref x[3];
        AD_SCOPED_BUILDER code = begin_function(x, 3);
        ad_builder *builder = &code;
        test_loop loop = {.kind = kind, .constant = 20, .computed = x[1]};
        begin_test_loop(builder, &loop, x, 1);
        const ad_expr i = AD_EXPR(ad_emit_to_real(builder, loop.counter));
        ad_emit_check(builder, NE(i, AD_EXPR(x[2])).ref, AD_ITEM_BAD_INDEX);
        x[0] = SIN(AD_EXPR(x[0])).ref;
        end_test_loop(builder, &loop, x);
        store_result(builder, 0, x[0]);
        for (size_t p = 0; p < COUNT(policies); p++) {
            AD_SCOPED_IR adjoint = {0};
            OK(ad_ir_adjoint(&code.ir, roles, policies[p], &adjoint));
            for (int turn = 0; turn <= 20; turn++)
                cr_assert_eq(run_item(&adjoint, (item){.rows[X] = {1, 20, turn}}).outcome.status,
                             turn < 20 ? AD_ITEM_BAD_INDEX : AD_ITEM_OK);
            if (kind == COMPUTED_COUNT)
                cr_assert_eq(run_item(&adjoint, (item){.rows[X] = {1, NAN}}).outcome.status,
                             AD_ITEM_BAD_COUNT);
            for (size_t k = ad_ir_reverse_start(&adjoint); k < adjoint.code.count; k++)
                cr_assert_neq(adjoint.code.items[k].kind, AD_CHECK);
        }
    }
}
