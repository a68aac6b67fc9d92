/* A child process that answers each line of JSON with one line of JSON. */
#ifndef HARNESS_CHILD_H
#define HARNESS_CHILD_H

#include "harness/bench.h"

#include <stdio.h>
#include <sys/types.h>

typedef struct bench_child {
    pid_t id; /* 0 if there is none */
    FILE *requests, *replies;
    double asked; /* when the latest request was sent, by bench_now */
} bench_child;

/* Returns 0, or the errno of the failure. The command is looked up in PATH. */
int child_start(bench_child *child, char *const *command);

/* Sends the request, and frees it. If the child has gone, child_receive says so. */
void child_send(bench_child *child, json_t *request);

/* The reply to the latest request. Returns NULL after bench_cannot_run if the child takes more than
 * `seconds`, holds more memory than ADTAPE_BENCH_GIGABYTES, or is killed as the system kills a
 * process when memory runs out. Returns NULL after bench_fail if it ends in any other way. Either
 * way the child, and all that it started, is then gone. */
json_t *child_receive(bench_child *child, double seconds);

/* Closes the child's input, which tells it to end, and waits for that. Returns false after
 * bench_fail if it then crashes, or exits with a failure as a sanitizer does on finding a leak. */
bool child_stop(bench_child *child);

/* Writes the message as one line, and frees it. */
bool message_send(FILE *stream, json_t *message);

/* The next line, or NULL at the end of the stream or if it is not JSON. */
json_t *message_receive(FILE *stream);

#endif
