/* A reverse loop that waits for the next, with which it may be fused. */
#ifndef AD_KERNEL_BACKLOG_H
#define AD_KERNEL_BACKLOG_H

#include "kernel/cache.h"

/* A recipe, and what to run it on. */
typedef struct ad_errand {
    ad_known_loop *loop;
    ad_view *slots; /* borrowed from the tape */
    double *numbers;
    size_t slot_count, number_count;
    int threads;
} ad_errand;

/* A backlog is an errand with arrays and a reference of its own, or NULL. */
void ad_backlog_free(ad_errand **backlog);
#define AD_SCOPED_BACKLOG __attribute__((cleanup(ad_backlog_free))) ad_errand

/* Runs it, and leaves NULL. */
ad_status ad_backlog_run(ad_errand **backlog);

/* Whether it has yet to read or write the buffer. */
bool ad_backlog_uses(const ad_errand *backlog, const ad_buffer *buffer);

/* Does the backlog and then the errand, which is the reverse of a loop. With `may_wait`, what can
 * wait is left in the backlog instead. The results are those of ad_recipe_run. */
ad_status ad_backlog_add(ad_errand **backlog, const ad_errand *errand, bool may_wait,
                         double *results, size_t count);

#endif
