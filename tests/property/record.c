/* Runs a sample's nodes through the public interface, as a user's code would. The first part is the
 * user's own functions for the rows `external`, `implicit` and `preaccumulated`. */
#include "property/sample.h"

static int forward(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = x[0] * x[1];
    y[1] = exp(x[1]);
    y[2] = sin(x[0]);
    return 0;
}

static int pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                    const double *y_adjoint, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    x_adjoint[0] = y_adjoint[0] * x[1] + y_adjoint[2] * cos(x[0]);
    x_adjoint[1] = y_adjoint[0] * x[0] + y_adjoint[1] * y[1];
    return 0;
}

/* It leaves one of the function's results unused, which passes must not lose track of. */
static ad_real own_external(const ad_real *x)
{
    const ad_external_spec spec = {
        .name = "three", .forward = forward, .pullback = pullback, .replayable = true};
    ad_real y[3];
    ad_external(&spec, x, 2, y, 3);
    return ad_sub(y[0], y[2]);
}

static int solve(const double *x, size_t n, double *root, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    root[0] = asinh(x[0] - x[1]);
    return 0;
}

static void residual(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals, size_t m,
                     void *user)
{
    (void)n, (void)m, (void)user;
    residuals[0] = ad_sub(ad_add(ad_sinh(root[0]), x[1]), x[0]);
}

static ad_real own_implicit(const ad_real *x)
{
    const ad_implicit_spec spec = {
        .name = "root", .solve = solve, .residual = residual, .replayable = true};
    ad_real root;
    ad_implicit(&spec, x, 2, &root, 1);
    return root;
}

static ad_real own_preaccumulated(const ad_real *x)
{
    ad_preaccumulate_begin("region");
    ad_real y = ad_mul(x[0], ad_cos(x[1]));
    ad_preaccumulate_end(&y, 1);
    return y;
}

#define CALL_UNARY(name) ad_##name(x[0])
#define CALL_BINARY(name) ad_##name(x[0], x[1])
#define CALL_TERNARY(name) ad_##name(x[0], x[1], x[2])
#define CALL_CHOICE CALL_TERNARY
#define CALL_WITH_INT(name) ad_##name(x[0], (int)k)
#define CALL_WITH_WIDTH(name) ad_##name(x[0], k)
#define CALL_TWO_WITH_WIDTH(name) ad_##name(x[0], x[1], k)
#define CALL_ARRAY(name) ad_##name(x, n)
#define CALL_TWO_ARRAYS(name) ad_##name(x, x + n / 2, n / 2)
#define CALL_POLYNOMIAL(name) ad_##name(x[0], x + 1, n - 1)
#define CALL_TABLE(name) ad_##name(x[0], x + 1, x + 1 + n / 2, n / 2)
#define CALL_RULE CALL_TABLE
#define CALL_TEST_OF_ONE(name) ad_const(CALL_UNARY(name))
#define CALL_TEST_OF_TWO(name) ad_const(CALL_BINARY(name))
#define CALL_BRANCH(name) (ad_value(x[0]) != 0 ? x[1] : x[2])
#define CALL_OWN(name) own_##name(x)

static ad_real call(operation op, const ad_real *x, size_t n, double k)
{
    switch (op) {
#define EXACT(name, shape, ...)                                                                    \
    case OP_##name:                                                                                \
        return CALL_##shape(name);
#define ROUNDED EXACT
#include "property/operations.def"
    case OP_INPUT:
    case OP_CONSTANT:
        break;
    }
    return ad_const(k);
}

void sample_record(const sample *s, ad_real *nodes)
{
    for (int i = s->input_count; i < s->node_count; i++) {
        const node *n = &s->nodes[i];
        ad_real operands[MAX_OPERANDS] = {0};
        for (int k = 0; k < n->count; k++)
            operands[k] = nodes[n->operands[k]];
        nodes[i] = call(n->op, operands, (size_t)n->count, n->parameter);
    }
}
