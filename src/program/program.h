#ifndef AD_PROGRAM_PROGRAM_H
#define AD_PROGRAM_PROGRAM_H

#include "backend/plans.h"

#include <adtape/program.h>

/* The most values in all arguments, and in all results. */
enum {
    AD_MAX_COLUMNS = 1 << 26
};

struct ad_program {
    ad_ir function; /* its ports are the arguments, then the results */
    size_t argument_count, result_count;
    ad_labels labels;
    /* The parts that change. */
    ad_plans *plans;
    _Atomic size_t extra_references; /* the references besides that of its maker */
};

/* A reference for ad_program_free to drop. */
ad_program *ad_program_retain(const ad_program *program);

#endif
