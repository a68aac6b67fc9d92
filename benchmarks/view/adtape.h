/* The view workloads as loops of ours, recorded and swept on every call. A workload may have
 * several forms, each a tool of its own. They are written in loops/. */
#ifndef VIEW_ADTAPE_H
#define VIEW_ADTAPE_H

#include "view/arrays.h"
#include "view/family.h"

/* A form's views. Those that it does not use are NULL. */
typedef struct view_state {
    const bench_problem *problem;
    ad_tape *tape;
    ad_view *inputs[BENCH_INPUTS], *tables[BENCH_TABLES], *scratch[VIEW_MAX_SCRATCH];
    int64_t longest; /* of the rows or lists, where a form pads them */
} view_state;

typedef struct view_form {
    bench_tool tool; /* first, so that a job's tool leads to its form */

    /* Makes the views, and puts the data in them. It is not timed. */
    bool (*open)(view_state *state);
    /* Computes the value. While recording it may leave failures to the tape, which keeps them. */
    ad_status (*compute)(view_state *state, ad_real *value);
    /* How many operations the function alone has. If this is not NULL, the form's row on the GPU
     * has a floor, and the time from host arrays. */
    double (*operations)(bench_size size);
} view_form;

extern const view_form residual_loops, residual_value, diffusion_loops, diffusion_value, wave_split,
    wave_one_loop, spmv_rows, spmv_entries, spmv_padded, md_lists, md_padded, pairs_small_tiles,
    pairs_large_tiles, pairs_one_loop, small_loops, statements_loops;

/* Makes a view in the problem's space, with the array's values unless that is NULL. The spec's type
 * is AD_FLOAT64 or AD_INT32. */
bool view_open(const view_state *state, ad_view_spec spec, const bench_array *array,
               ad_view **view);

/* Makes each input that the problem has, and this many scratch views, all with one spec. */
bool view_open_alike(view_state *state, ad_view_spec spec, int scratch_count);

/* Makes a view of one of the problem's tables: a vector if it has one row, and else a matrix. */
bool view_open_table(view_state *state, int table);

/* What every form's tool does. */
bool view_form_open(bench_job *job);
bool view_form_run(bench_job *job);
bool view_form_read(bench_job *job);
void view_form_describe(const bench_job *job, double seconds, json_t *row);
void view_form_close(bench_job *job);

/* A form's tool, from the fields that set it apart: VIEW_FORM_TOOL(.name = "adtape"). It has a
 * process of its own, since the library would remember the loops that another tool had compiled. */
#define VIEW_FORM_TOOL(...)                                                                        \
    {                                                                                              \
        __VA_ARGS__, .compiles = true, .alone = true, .state_size = sizeof(view_state),            \
                     .open = view_form_open, .run = view_form_run, .read = view_form_read,         \
                     .describe = view_form_describe, .close = view_form_close                      \
    }

#endif
