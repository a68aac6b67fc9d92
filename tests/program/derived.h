/* Derivative programs as fixtures, and running them at one point. */
#ifndef TESTS_PROGRAM_DERIVED_H
#define TESTS_PROGRAM_DERIVED_H

#include "support/check.h"

typedef ad_status deriver(const ad_program *, const ad_derive_options *, ad_program **);

/* DERIVED(ad_program_hvp, program, .directions = 2) */
#define DERIVED(derive, program, ...) derived(derive, program, (ad_derive_options){__VA_ARGS__})
ad_program *derived(deriver *derive, const ad_program *program, ad_derive_options options);

/* All results, end to end. The call must return `status`. */
double *results_with(ad_status status, const ad_program *program, const double *const *arguments,
                     size_t count);
#define AT(program, ...) results_with(AD_OK, program, AD_ARGUMENTS(__VA_ARGS__))

/* Hock and Schittkowski's problem 71, with a factor p in the objective:
 * x (4), p (1) to f = p x0 x3 (x0 + x1 + x2) + x2, and g = (x0 x1 x2 x3, |x|^2). */
ad_program *problem_71(void);

/* From (r, angle) to two values, through the external function "polar". */
ad_program *polar_program(void);

#endif
