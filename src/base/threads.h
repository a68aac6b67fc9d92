/* Parallel regions. They run on the calling thread's own OpenMP team, so the program's regions and
 * ours share workers, and do not compete for cores. */
#ifndef AD_BASE_THREADS_H
#define AD_BASE_THREADS_H

/* Calls `work` once on each of at most `count` threads, and waits for all. Each computes in the
 * caller's floating-point mode, with traps turned off (fpu.h), and gets its own mode back
 * afterwards. */
void ad_threads_run(int count, void (*work)(void *context), void *context);

#endif
