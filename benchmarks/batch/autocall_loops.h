/* The adtape tool that runs `autocall` as one loop over the paths for each step.
 *
 * A batch must search a table by comparing with every knot, but a loop's body can load from a view
 * at a computed index. A body cannot draw, so each run begins with a batch that fills a view with
 * the same normals that the other tools draw. */
#ifndef BATCH_AUTOCALL_LOOPS_H
#define BATCH_AUTOCALL_LOOPS_H

#include "batch/replay.h"

typedef struct autocall_loops {
    replay_state batch; /* the parameters, the values, and the program of the draws; it is first,
                           for the replay functions */
    ad_tape *tape;
    ad_view *normals;   /* by path and draw */
    ad_view *tables;    /* the volatilities, interpolated in time: by step, asset and strike */
    ad_view *prices[2]; /* the log prices before and after a step, by asset and path */
    ad_view *alive;     /* by path */
} autocall_loops;

bool autocall_loops_prepare(bench_job *job);
bool autocall_loops_run(bench_job *job);
void autocall_loops_close(bench_job *job);

#define AUTOCALL_LOOPS_TOOL(...)                                                                   \
    (&(const bench_tool){.name = "adtape",                                                         \
                         .layout = "left",                                                         \
                         .form = "a loop for each step",                                           \
                         .compiles = true,                                                         \
                         .alone = true,                                                            \
                         .state_size = sizeof(autocall_loops),                                     \
                         .open = replay_open_for_recording,                                        \
                         .prepare = autocall_loops_prepare,                                        \
                         .run = autocall_loops_run,                                                \
                         .read = replay_read,                                                      \
                         .close = autocall_loops_close,                                            \
                         __VA_ARGS__})

#endif
