/* The public calls that make dense derivatives of a program: ad_program_jvp, ad_program_hessian and
 * the rest. Each is at most one step in reverse mode, and then one in forward mode. */
#include "base/fpu.h"
#include "program/derive/builder.h"

enum {
    /* Straight-line code runs fastest at one point, and this much of it is made in about 20 ms. */
    SHORT_LENGTH = 1 << 18,
    FEW_DIRECTIONS = 4
};

static ad_status vjp(ad_derivative_builder *derivation)
{
    AD_TRY(ad_derivative_transpose(derivation));
    return ad_derivative_tangents(derivation);
}

static ad_status hvp(ad_derivative_builder *derivation)
{
    AD_TRY(ad_derivative_gradient(derivation));
    return ad_derivative_tangents(derivation);
}

/* Adds the whole Jacobian of the outputs, row by row. That takes a direction for each input; if
 * there are fewer outputs, it transposes first and takes one for each of those. A symmetric matrix
 * is read from its lower triangle, so the two halves have the same bits. */
static ad_status dense(ad_derivative_builder *derivation, bool symmetric)
{
    const size_t n = ad_derivative_width(derivation, &derivation->inputs);
    const size_t m = ad_derivative_width(derivation, &derivation->outputs);
    AD_TRY(ad_derivative_check_size(m, n));
    AD_SCOPED ad_pick *picks = ad_array_new(m * n, sizeof *picks);
    if (!picks)
        return ad_fail_memory();
    const bool transposed = m < n;
    for (uint32_t j = 0; j < m; j++)
        for (uint32_t i = 0; i < n; i++)
            picks[j * n + i] = transposed || (symmetric && i > j)
                                   ? (ad_pick){.output = i, .direction = j}
                                   : (ad_pick){.output = j, .direction = i};
    if (transposed)
        AD_TRY(ad_derivative_transpose(derivation));
    return ad_derivative_matrix(derivation,
                                &(ad_matrix_request){.directions = (uint32_t)AD_MIN(m, n),
                                                     .picks = picks,
                                                     .count = m * n,
                                                     .short_length = SHORT_LENGTH});
}

/* Unrolling pays where most directions do not reach most turns, which takes more than a few. */
static ad_status unroll_for(ad_derivative_builder *derivation, size_t directions)
{
    derivation->matrix_directions = directions;
    return ad_derivative_unroll(derivation, directions <= FEW_DIRECTIONS
                                                ? SHORT_LENGTH / (4 * FEW_DIRECTIONS)
                                                : AD_MOST_UNROLLED);
}

static ad_status jacobian(ad_derivative_builder *derivation)
{
    AD_TRY(unroll_for(derivation, AD_MIN(ad_derivative_width(derivation, &derivation->inputs),
                                         ad_derivative_width(derivation, &derivation->outputs))));
    return dense(derivation, false);
}

static ad_status hessian(ad_derivative_builder *derivation)
{
    AD_TRY(unroll_for(derivation, ad_derivative_width(derivation, &derivation->inputs)));
    AD_TRY(ad_derivative_gradient(derivation));
    return dense(derivation, true);
}

/* Opens the program, applies the steps, and makes the new program. `call` is the public call
 * that is being served. */
static ad_status derive(ad_derive_call *call, const ad_program *program,
                        const ad_derive_options *options, unsigned takes,
                        ad_status (*steps)(ad_derivative_builder *), ad_program **derivative)
{
    AD_HOLD_TRAPS;
    if (!derivative)
        return ad_fail_null("derivative");
    *derivative = NULL;
    AD_SCOPED_DERIVATIVE_BUILDER derivation = {0};
    AD_TRY(ad_derivative_open(program, options, takes, &derivation));
    AD_TRY(steps(&derivation));
    AD_TRY(ad_derivative_finish(&derivation, derivative));
    const size_t directions = AD_MAX(derivation.matrix_directions, derivation.options.directions);
    /* A matrix with many directions has been unrolled already, if that pays. */
    if ((program->is_rerolled || program->origin.source) &&
        derivation.matrix_directions <= FEW_DIRECTIONS &&
        !ad_ir_is_straight_line(&(*derivative)->function))
        (*derivative)->origin = (ad_origin){.source = ad_program_retain(program),
                                            .derive = call,
                                            .options = derivation.options,
                                            .directions = AD_MAX(directions, 1)};
    return AD_OK;
}

ad_status ad_program_jvp(const ad_program *program, const ad_derive_options *options,
                         ad_program **derivative)
{
    return derive(ad_program_jvp, program, options, AD_TAKES_DIRECTIONS, ad_derivative_tangents,
                  derivative);
}

ad_status ad_program_vjp(const ad_program *program, const ad_derive_options *options,
                         ad_program **derivative)
{
    return derive(ad_program_vjp, program, options, AD_TAKES_DIRECTIONS, vjp, derivative);
}

ad_status ad_program_hvp(const ad_program *program, const ad_derive_options *options,
                         ad_program **derivative)
{
    return derive(ad_program_hvp, program, options, AD_TAKES_DIRECTIONS | AD_TAKES_WEIGHTS, hvp,
                  derivative);
}

ad_status ad_program_jacobian(const ad_program *program, const ad_derive_options *options,
                              ad_program **derivative)
{
    return derive(ad_program_jacobian, program, options, 0, jacobian, derivative);
}

ad_status ad_program_hessian(const ad_program *program, const ad_derive_options *options,
                             ad_program **derivative)
{
    return derive(ad_program_hessian, program, options, AD_TAKES_WEIGHTS, hessian, derivative);
}
