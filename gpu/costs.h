/* Estimates of the time that code takes to compile for the GPU, and to interpret there. */
#ifndef AD_GPU_COSTS_H
#define AD_GPU_COSTS_H

#include "ir/ir.h"

/* All are in seconds. */
typedef struct ad_gpu_costs {
    double compile;
    double each_launch, each_item; /* in the interpreter */
} ad_gpu_costs;

/* Estimates the costs of bound code. */
ad_status ad_gpu_estimate(const ad_ir *ir, ad_gpu_costs *costs);

#endif
