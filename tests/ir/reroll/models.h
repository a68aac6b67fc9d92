/* Models with plain C loops, written as users write them, for the tests of rerolling. */
#ifndef TESTS_IR_REROLL_MODELS_H
#define TESTS_IR_REROLL_MODELS_H

#include <adtape.h>

/* A function of parameters p, which lie in (0.1, 0.9), and of data z, which lie in (-1, 1). */
typedef struct model {
    const char *name;
    void (*record)(const ad_real *p, const ad_real *z, ad_real *y);
    size_t parameters, data, results;
    size_t most_instructions; /* that its program may have */
} model;

/* Models whose loops are steps in time, and those with nests and arrays. Each list ends with a
 * model that has no name. */
extern const model stepping_models[], array_models[];

/* A number in (-1, 1) that looks random, for constants and for points. */
static inline double scattered(size_t k)
{
    uint64_t x = (k + 1) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 31) * UINT64_C(0xb504f333f9de6485);
    return (double)(x >> 12) * 0x1p-51 - 1;
}

#endif
