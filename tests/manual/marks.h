/* extract.py puts these calls into the snippets, and run_snippets.py reads what they print. */
#ifndef TESTS_MANUAL_MARKS_H
#define TESTS_MANUAL_MARKS_H

#include "extracted.h"

#include <adtape.h>
#include <stdio.h>
#include <string.h>

static inline void mark_call(const char *snippet, int line)
{
    printf("@call %s %d\n", snippet, line);
    fflush(stdout);
}

/* A message outlives later calls that succeed, so only a new one tells of a failure. */
static char message_before[1024];

static inline void mark_begin(const char *snippet)
{
    snprintf(message_before, sizeof message_before, "%s", ad_last_error());
    printf("@begin %s\n", snippet);
    fflush(stdout);
}

static inline void mark_end(const char *snippet)
{
    printf("@end %s %s\n", snippet, strcmp(ad_last_error(), message_before) ? ad_last_error() : "");
    fflush(stdout);
}

#endif
