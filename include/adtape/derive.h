/* Derivatives of a program, as new programs. They run wherever a program runs, keep
 * its guards, outlive it, and can be differentiated again.
 *
 * A derivative has the program's arguments and results, and then the ones listed
 * below. x stands for the differentiated arguments and y for the differentiated
 * results; laid end to end, they hold n and m values. With k directions an added
 * argument or result is k times as wide, and holds one direction after another.
 *
 * `options` may be NULL. On failure *derivative is NULL. An external function or an
 * implicit root has first derivatives only: AD_ERROR_UNSUPPORTED names it. */
#ifndef ADTAPE_DERIVE_H
#define ADTAPE_DERIVE_H

#include <adtape/program.h>

typedef struct ad_derive_options {
    /* Bit i says that argument i, or result i, is not differentiated. */
    uint64_t passive_arguments, passive_results;
    size_t directions; /* k, for tangents, adjoints and Hessian-vector products; by default 1 */
    /* A Hessian is that of the sum of y. With this it is that of a weighted sum, and each
     * of y adds an argument for its weights: a Lagrangian's factor and multipliers. */
    bool weighted;
    bool highest_only; /* keep no results but the highest derivatives */
} ad_derive_options;

/* Forward mode. Adds an argument for the direction of each of x, and a result for the
 * tangent of each of y. */
AD_API_ ad_status ad_program_jvp(const ad_program *program, const ad_derive_options *options,
                                 ad_program **derivative);

/* Reverse mode. Adds an argument for the seeds of each of y, and a result for the
 * adjoint of each of x. */
AD_API_ ad_status ad_program_vjp(const ad_program *program, const ad_derive_options *options,
                                 ad_program **derivative);

/* Hessian-vector products. Adds the weights if asked for, then an argument for the
 * direction of each of x; a result for the gradient of each of x, then one for its
 * part of the product. */
AD_API_ ad_status ad_program_hvp(const ad_program *program, const ad_derive_options *options,
                                 ad_program **derivative);

/* Adds one result, with dy[j] / dx[i] at j * n + i. For one value y it is the gradient. */
AD_API_ ad_status ad_program_jacobian(const ad_program *program, const ad_derive_options *options,
                                      ad_program **derivative);

/* Adds the weights if asked for; a result for the gradient of each of x, then one for
 * the n by n Hessian, which is exactly symmetric. */
AD_API_ ad_status ad_program_hessian(const ad_program *program, const ad_derive_options *options,
                                     ad_program **derivative);

#endif
