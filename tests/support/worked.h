/* Small functions whose value and slopes follow from calculus; they are model-labelled. */
#ifndef TESTS_SUPPORT_WORKED_H
#define TESTS_SUPPORT_WORKED_H

#include "check.h"

enum {
    WORKED_WIDTH = 7
};

/* Slopes that are left out must be 0. */
typedef struct worked_case {
    const char *claim;
    scalar_function function;
    double at[WORKED_WIDTH], value, slopes[WORKED_WIDTH];
} worked_case;

void check_worked_on_tape(const worked_case *cases, size_t count);

/* Records the cases away from their points, at 1, 2, 3 ..., and side by side in
 * one program, because each kernel costs a compilation. None may need a guard. */
void check_worked_in_replay(ad_space space, const worked_case *cases, size_t count);

#define WORKED_TESTS(suite, name, cases)                                                           \
    TEST(suite, name##_on_the_tape)                                                                \
    {                                                                                              \
        check_worked_on_tape(cases, COUNT(cases));                                                 \
    }                                                                                              \
    EXECUTOR_TEST(suite, name)                                                                     \
    {                                                                                              \
        check_worked_in_replay(space, cases, COUNT(cases));                                        \
    }

#endif
