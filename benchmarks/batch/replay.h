/* The adtape tool for any problem shaped like those of batch/family.h: all of it
 * but the recording. */
#ifndef BATCH_REPLAY_H
#define BATCH_REPLAY_H

#include "harness/bench.h"

typedef struct replay_state {
    ad_program *program; /* of the inputs that are not empty, with one result */
    ad_view *inputs[BENCH_INPUTS], *values;
} replay_state;

bool replay_open(bench_job *job);
bool replay_run(bench_job *job);
bool replay_read(bench_job *job);
void replay_describe(const bench_job *job, double seconds, json_t *row);
void replay_close(bench_job *job);

/* The first replay derives the adjoint. On the CPU this runs one item, so that
 * the time to prepare counts that. */
bool replay_derive(bench_job *job);

/* `prepare_function` sets the state's program. */
#define REPLAY_TOOL(prepare_function, ...)                                                         \
    (&(const bench_tool){.name = "adtape",                                                         \
                         .compiles = true,                                                         \
                         .state_size = sizeof(replay_state),                                       \
                         .open = replay_open,                                                      \
                         .prepare = (prepare_function),                                            \
                         .run = replay_run,                                                        \
                         .read = replay_read,                                                      \
                         .describe = replay_describe,                                              \
                         .close = replay_close,                                                    \
                         __VA_ARGS__})

#endif
