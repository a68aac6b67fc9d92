/* extract.py puts these calls into the snippets, and run_snippets.py reads what they print. */
#ifndef TESTS_MANUAL_MARKS_H
#define TESTS_MANUAL_MARKS_H

#include "extracted.h"

#include <adtape.h>
#include <stdio.h>

static inline void mark_call(const char *snippet, int line)
{
    printf("@call %s %d\n", snippet, line);
    fflush(stdout);
}

static inline void mark_begin(const char *snippet)
{
    printf("@begin %s\n", snippet);
    fflush(stdout);
}

/* The message is empty unless a call has failed on this thread. */
static inline void mark_end(const char *snippet)
{
    printf("@end %s %s\n", snippet, ad_last_error());
    fflush(stdout);
}

#endif
