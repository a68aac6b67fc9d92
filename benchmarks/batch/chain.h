/* The adtape tool that takes a stepped workload a few steps at a time.
 *
 * One short program holds a segment of steps. Each run records a chain of batches of it, with the
 * items' states in views between them, and sweeps that recording. The program compiles quickly, and
 * the sweep keeps one state for each segment. If items differ in their number of steps, the chain
 * goes on until the last has finished.
 *
 * A program's draws have fixed numbers, so each segment of the chain takes the next seed. */
#ifndef BATCH_CHAIN_H
#define BATCH_CHAIN_H

#include "batch/replay.h"

enum {
    CHAIN_MAX_SEGMENTS = 256 /* a longer chain fails */
};

typedef struct chain_state {
    replay_state batch; /* the inputs and the values; it is first, for the replay functions */
    ad_tape *tape;
    ad_program *start, *segment, *finish;
    ad_view *states[CHAIN_MAX_SEGMENTS + 1]; /* made when first needed */
    ad_view *unfinished; /* how many items need more steps; NULL if their number is fixed */
} chain_state;

/* The steps in a segment. It divides the problem's steps. */
int64_t chain_segment_steps(const bench_problem *problem);

bool chain_prepare(bench_job *job);
bool chain_run(bench_job *job);
void chain_close(bench_job *job);

#define CHAIN_TOOL(...)                                                                            \
    (&(const bench_tool){.name = "adtape",                                                         \
                         .layout = "left",                                                         \
                         .form = "chained batches",                                                \
                         .compiles = true,                                                         \
                         .alone = true,                                                            \
                         .state_size = sizeof(chain_state),                                        \
                         .open = replay_open_for_recording,                                        \
                         .prepare = chain_prepare,                                                 \
                         .run = chain_run,                                                         \
                         .read = replay_read,                                                      \
                         .close = chain_close,                                                     \
                         __VA_ARGS__})

#endif
