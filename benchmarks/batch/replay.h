/* The adtape tool for any problem shaped like those of batch/family.h: all of it
 * but the recording. */
#ifndef BATCH_REPLAY_H
#define BATCH_REPLAY_H

#include "harness/bench.h"

typedef struct replay_state {
    ad_program *program;                    /* of the inputs that are not empty, with one result */
    ad_model *model;                        /* if it is set, it runs in place of the program */
    ad_view *inputs[BENCH_INPUTS], *values; /* an empty input is NULL */
    ad_stats recorded; /* if it is filled in, the row gets a floor and a time from the host */
} replay_state;

bool replay_open(bench_job *job);
bool replay_run(bench_job *job);
bool replay_read(bench_job *job);
void replay_describe(const bench_job *job, double seconds, json_t *row);
void replay_close(bench_job *job);

/* `prepare_function` sets the state's program or its model. */
#define NAMED_REPLAY_TOOL(tool_name, prepare_function, ...)                                        \
    (&(const bench_tool){.name = (tool_name),                                                      \
                         .compiles = true,                                                         \
                         .state_size = sizeof(replay_state),                                       \
                         .open = replay_open,                                                      \
                         .prepare = (prepare_function),                                            \
                         .run = replay_run,                                                        \
                         .read = replay_read,                                                      \
                         .describe = replay_describe,                                              \
                         .close = replay_close,                                                    \
                         __VA_ARGS__})
#define REPLAY_TOOL(...) NAMED_REPLAY_TOOL("adtape", __VA_ARGS__)

#endif
