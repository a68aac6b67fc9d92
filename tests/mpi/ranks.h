/* Every rank runs every test, with a new communicator that must then be freed without an error. */
#ifndef TESTS_MPI_RANKS_H
#define TESTS_MPI_RANKS_H

#include "support/check.h"

#include <adtape/mpi.h>

extern ad_mpi_communicator *world;
extern int rank, size;
extern int last, before, after; /* the last rank, and this one's neighbours in a ring */

ad_tape *joined_tape(void);

/* Records, sweeps and checks a small exchange, to show that the communicator works. */
void check_still_works(void);

/* The call must fail alike on all ranks, with a message that names `culprit` and has `words`. */
#define ALL_FAIL(call, status, culprit, words)                                                     \
    (FAILS(call, status, words), check_culprit(culprit, __FILE__, __LINE__))
void check_culprit(int culprit, const char *file, int line);

#endif
