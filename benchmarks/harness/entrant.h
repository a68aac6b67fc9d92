/* A tool on a problem, driven alike whether it runs here or in a child process.
 *
 * A child's first request describes the problem. The later ones, and their replies:
 *
 *   {"do": "compile"}              {"seconds": of the first run, if there was one}
 *   {"do": "prepare"}              any keys for the tool's row
 *   {"do": "run", "repeats": N}    {"seconds": for all N}
 *   {"do": "read"}                 {}, once the outputs are in the shared memory
 *
 * On the GPU all children are asked to compile at once, so a peer times nothing until it is asked
 * to prepare. A tool in C answers the first by preparing and running once, and is not sent the
 * second.
 *
 * Any reply may instead be {"error": text}, {"cannot_run": text} or {"missing": text}. */
#ifndef HARNESS_ENTRANT_H
#define HARNESS_ENTRANT_H

#include "harness/child.h"

typedef struct bench_entrant {
    bench_job job;
    bench_child child;
    json_t *row; /* for the report; any of those three keys ends the entrant's part */
} bench_entrant;

/* A row that names the problem and the tool. */
json_t *entrant_row(const bench_problem *problem, const bench_tool *tool);

/* Opens the tool, in a child if it is a peer or `apart` is set. A child opens
 * while we go on, until entrant_wait. */
void entrant_open(bench_entrant *entrant, const bench_problem *problem, const bench_tool *tool,
                  bool apart);

/* Whether the tool is a peer in Python. */
bool entrant_is_script(const bench_entrant *entrant);

bool entrant_active(const bench_entrant *entrant);

/* Puts bench_failure() in the row, as "error" or "cannot_run", and returns false. */
bool entrant_fail(bench_entrant *entrant);

/* Asks an active child to compile while we go on, until entrant_wait. */
void entrant_ask_to_compile(bench_entrant *entrant);

/* Waits for a child to have opened or compiled. `seconds` may be NULL. */
bool entrant_wait(bench_entrant *entrant, double *seconds);

/* Each does nothing for an entrant that is not active, and returns whether it still is. */
bool entrant_prepare(bench_entrant *entrant);
bool entrant_run(bench_entrant *entrant, int repeats, double *seconds);
bool entrant_read(bench_entrant *entrant);

/* Ends the child, if there is one. If it is ours and fails as it ends, the row gets an error. */
void entrant_stop(bench_entrant *entrant);

/* Frees all, the row too. */
void entrant_close(bench_entrant *entrant);

#endif
