#ifndef AD_PROGRAM_PROGRAM_H
#define AD_PROGRAM_PROGRAM_H

#include "program/plans.h"

#include <adtape/program.h>

struct ad_program {
    ad_ir function; /* its ports are the arguments, then the results */
    size_t argument_count, result_count;
    ad_labels labels;
    ad_plans *plans; /* the one part that changes */
};

#endif
