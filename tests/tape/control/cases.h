/* Functions that use loops, branches and tables, each beside the same in plain C. */
#ifndef TESTS_TAPE_CONTROL_CASES_H
#define TESTS_TAPE_CONTROL_CASES_H

#include "support/check.h"

enum {
    CASE_INPUTS = 4,
    CASE_POINTS = 6
};

typedef struct control_case {
    const char *name;
    scalar_function with_calls, in_plain_c;
    bool draws;
} control_case;

extern const control_case control_cases[];
extern const size_t control_case_count;

/* Points at which the cases take different turns, sides and entries. x[3] is a whole number from 0
 * to 3. */
extern const double case_points[CASE_POINTS][CASE_INPUTS];

/* Records the function at the point, and returns its value. The draws are those of `item`. */
double value_and_gradient(scalar_function function, const double *at, int64_t item,
                          double *gradient);

/* The same for the function's tangent in a direction, and that tangent's gradient. */
double tangent_and_gradient(scalar_function function, const double *at, const double *direction,
                            double *gradient);

/* Bodies that several tests use. They take no `user`, and work on state[0]. */
void add_turn(ad_real turn, ad_real *state, void *user);
void square_state(ad_real *state, void *user);
ad_real is_positive(const ad_real *state, void *user);

#endif
