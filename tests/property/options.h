/* The command line of a property test:
 *
 *     PROGRAM host|cuda [COUNT [SEED]]
 *
 * runs the programs with the seeds SEED, SEED + 1 ..., on OpenMP's threads. The numbers may also
 * come from PROPERTY_COUNT and PROPERTY_SEED. */
#ifndef TESTS_PROPERTY_OPTIONS_H
#define TESTS_PROPERTY_OPTIONS_H

#include <adtape.h>

typedef struct property_options {
    char **words; /* of the command line */
    ad_space space;
    uint64_t programs, seed;
} property_options;

/* Reads the options and turns the verifier on. It exits if they are bad, or the space is missing.
 */
property_options property_start(int argc, char **argv);

/* Prints the outcome, and returns the exit status. `enough` says that enough was tested. */
int property_end(const property_options *options, int failures, bool enough);

#endif
