/* view/: loops over large arrays. workloads.h defines the functions. Each has a file in problems/,
 * with its sizes, tools, inputs and a derivative written out, and one in loops/, with our forms. */
#ifndef VIEW_FAMILY_H
#define VIEW_FAMILY_H

#include "harness/bench.h"
#include "view/workloads.h"

_Static_assert((int)VIEW_TABLES == (int)BENCH_TABLES, "workloads.h numbers a problem's tables");

extern const bench_family view_residual_family, view_diffusion_family, view_long_family,
    view_wave_family, view_spmv_family, view_md_family, view_pairs_family, view_small_family,
    view_statements_family;

#define VIEW_FAMILIES                                                                              \
    &view_residual_family, &view_diffusion_family, &view_wave_family, &view_spmv_family,           \
        &view_md_family, &view_pairs_family, &view_small_family, &view_statements_family,          \
        &view_long_family

extern const bench_tool view_plain, view_plain_cuda, view_fused, view_fused_cuda, view_checkpointed;

/* The peers of a workload that is not written in PyTorch. */
#define VIEW_PEERS &bench_jax, &bench_drjit, BENCH_UNWRITTEN("pytorch")

#define VIEW_TOOL_LIST(...) ((const bench_tool *const[]){__VA_ARGS__, NULL})

/* A family's tools in both spaces: that space's plain function, and then those given. */
#define VIEW_TOOLS(...)                                                                            \
    {                                                                                              \
        VIEW_TOOL_LIST(&view_plain, __VA_ARGS__), VIEW_TOOL_LIST(&view_plain_cuda, __VA_ARGS__)    \
    }

/* Sets the extents of an input, of its gradient and of the value. */
void view_shape_input(bench_problem *problem, int input, int64_t rows, int64_t columns);

/* A copy of an array of whole numbers, for free(). */
int32_t *view_integers(const bench_array *array);

/* The arrays that a plain function overwrites. */
typedef struct view_scratch {
    int count;
    int64_t length;
} view_scratch;

view_scratch view_plain_scratch(const bench_problem *problem);

#endif
