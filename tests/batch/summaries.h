/* Summaries for tests. */
#ifndef TESTS_BATCH_SUMMARIES_H
#define TESTS_BATCH_SUMMARIES_H

#include "support/check.h"

static inline void free_summary(ad_summary **summary)
{
    ad_summary_free(*summary);
}

#define SCOPED_SUMMARY __attribute__((cleanup(free_summary))) ad_summary *

static inline ad_summary *new_summary(void)
{
    ad_summary *summary;
    OK(ad_summary_new(&summary));
    return summary;
}

/* Through bytes at an odd address. */
static inline ad_status merge(ad_summary *summary, const ad_summary *next)
{
    size_t size;
    OK(ad_summary_pack(next, NULL, 0, &size));
    char *bytes = (char *)zeroed(size + 1, 1) + 1;
    OK(ad_summary_pack(next, bytes, size, &size));
    return ad_summary_merge(summary, bytes, size);
}

#endif
