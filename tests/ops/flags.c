/* The flags in the table of operations must agree with the rows' own values and slopes. */
#include "ir/builder.h"
#include "ir/passes/relax.h"
#include "support/check.h"

static const double points[] = {0, 1, -1, 3, 0.4, -2.5, INFINITY, NAN};

/* Whether a property holds of y = op(a, b, c). */
typedef bool property(ad_op op, double a, double b, double c, double y);

static bool holds_everywhere(ad_op op, property *holds)
{
    const size_t n = COUNT(points);
    for (size_t i = 0; i < n * n * n; i++) {
        const double a = points[i % n], b = points[i / n % n], c = points[i / n / n];
        if (!holds(op, a, b, c, ad_op_value(op, a, b, c)))
            return false;
    }
    return true;
}

static void check_flag(unsigned flag, property *holds)
{
    size_t count = 0;
    for (ad_op op = 0; op < AD_OP_COUNT; op++) {
        cr_assert(!ad_op_has(op, flag) || holds_everywhere(op, holds), "%s", ad_ops[op].name);
        count += ad_op_has(op, flag);
    }
    cr_assert_gt(count, 0);
}

static bool is_boolean(ad_op op, double a, double b, double c, double y)
{
    (void)op, (void)a, (void)b, (void)c;
    return y == 0 || y == 1;
}

static bool commutes(ad_op op, double a, double b, double c, double y)
{
    return is_near(ad_op_value(op, b, a, c), y, 0);
}

static bool is_whole(ad_op op, double a, double b, double c, double y)
{
    const bool of_integers = a == rint(a) && b == rint(b) && c == rint(c);
    return isnan(y) || y == rint(y) || (ad_op_has(op, AD_POLYNOMIAL) && !of_integers);
}

static bool passes_nan_unless_repaired(ad_op op, double a, double b, double c, double y)
{
    const int arity = ad_ops[op].arity;
    const bool has_nan = isnan(a) || (arity > 1 && isnan(b)) || (arity > 2 && isnan(c));
    return !has_nan ||
           isnan(ad_op_has(op, AD_REPAIRED) ? ad_op_value(ad_op_relaxed(op), a, b, c) : y);
}

static bool repairs_only_nan(ad_op op, double a, double b, double c, double y)
{
    const double plain = ad_op_value(ad_op_relaxed(op), a, b, c);
    return isnan(plain) || same_bits(&plain, &y, 1);
}

TEST(ops_flags, the_values_have_the_properties_that_their_flags_claim)
{
    check_flag(AD_BOOLEAN | AD_COMPARISON | AD_LOGICAL, is_boolean);
    check_flag(AD_COMMUTES, commutes);
    check_flag(AD_ROUNDS | AD_POLYNOMIAL, is_whole);
    check_flag(AD_PASSES_NAN, passes_nan_unless_repaired);
    check_flag(AD_REPAIRED, repairs_only_nan);
}

TEST(ops_flags, exactly_the_repaired_operations_have_a_relaxed_form)
{
    for (ad_op op = 0; op < AD_OP_COUNT; op++)
        cr_assert_eq(ad_op_has(op, AD_REPAIRED), ad_op_relaxed(op) != op, "%s", ad_ops[op].name);
}

TEST(ops_flags, exactly_the_flat_operations_have_no_slope)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    ad_ref x[4];
    for (uint32_t k = 0; k < COUNT(x); k++)
        x[k] = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .column = k});
    for (ad_op op = 0; op < AD_OP_COUNT; op++) {
        bool is_flat = true;
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            is_flat &= ad_emit_slope(&builder, op, x, x[3], k) == AD_REF_ZERO;
        cr_assert_eq(ad_op_has(op, AD_FLAT), is_flat, "%s", ad_ops[op].name);
    }
    OK(builder.status);
}
