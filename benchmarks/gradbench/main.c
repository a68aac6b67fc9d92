/* adtape as a GradBench tool. */
#include "gradbench/ratios.h"
#include "gradbench/serve.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: gradbench                             serves GradBench's protocol\n"
    "       gradbench --natural                   likewise, with the forms that a user first "
    "writes\n"
    "       gradbench --ratios [EVAL [SIZE...]]   times derivatives against plain functions\n"
    "It uses one thread, unless OMP_NUM_THREADS is set.\n";

int main(int argc, char **argv)
{
    /* OpenMP has read the variable already. OpenBLAS will, when it is loaded. */
    if (!getenv("OMP_NUM_THREADS")) {
        setenv("OMP_NUM_THREADS", "1", true);
        omp_set_num_threads(1);
    }
    /* Left alone, the library would compile once the code is hot, inside a timed run. */
    setenv("ADTAPE_COMPILE", "always", false);
    if (argc == 1)
        return !gb_serve(false);
    if (argc == 2 && !strcmp(argv[1], "--natural"))
        return !gb_serve(true);
    if (!strcmp(argv[1], "--ratios"))
        return !gb_print_ratios(argv + 2, argc - 2);
    const bool asked = !strcmp(argv[1], "--help");
    fputs(usage, asked ? stdout : stderr);
    return asked ? 0 : 2;
}
