/* Background tasks: work on a thread of its own, which the caller need not wait for.
 *
 * The thread takes none of the program's signals. No task outlives the process's exit handlers,
 * since those may tear down a library that it is using: they cancel each task, and wait for it. */
#ifndef AD_BASE_BACKGROUND_H
#define AD_BASE_BACKGROUND_H

#include <stdbool.h>

typedef struct ad_task ad_task;

/* Starts a task. Returns NULL if several are running already, or if no thread can be had. */
ad_task *ad_task_start(void (*work)(void *context), void *context);

/* Waits for at most so long, which may be 0, and returns whether the work has returned. */
bool ad_task_wait(ad_task *task, double seconds);

/* Cancels the task, waits for it, and frees it. Returns false in a forked child that inherited the
 * task unfinished. What it was changing may then be in any state. */
bool ad_task_end(ad_task *task);

/* The task that this thread is running, or NULL. */
const ad_task *ad_task_current(void);

/* Whether the task, which may be NULL, should return as soon as it can. */
bool ad_task_is_cancelled(const ad_task *task);

#endif
