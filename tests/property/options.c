/* See options.h. */
#include "property/options.h"

#include <errno.h>
#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_COUNT = 1000,
    EXIT_USAGE = 2,
    EXIT_SKIPPED = 77
};

/* Leaves the number alone if there is no text. */
static bool parse(const char *text, uint64_t *number)
{
    if (!text)
        return true;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && !*end && !errno;
}

property_options property_start(int argc, char **argv)
{
    setenv("ADTAPE_VERIFY", "1", 1);
    property_options options = {.words = argv, .programs = DEFAULT_COUNT};
    if (argc < 2 || argc > 4 || (strcmp(argv[1], "host") != 0 && strcmp(argv[1], "cuda") != 0) ||
        !parse(argc > 2 ? argv[2] : getenv("PROPERTY_COUNT"), &options.programs) ||
        !options.programs || !parse(argc > 3 ? argv[3] : getenv("PROPERTY_SEED"), &options.seed)) {
        fprintf(stderr, "usage: %s host|cuda [COUNT [SEED]]\n", argv[0]);
        exit(EXIT_USAGE);
    }
    options.space = strcmp(argv[1], "cuda") == 0 ? AD_CUDA : AD_HOST;
    if (ad_space_check(options.space) != AD_OK) {
        printf("skipped: %s\n", ad_last_error());
        exit(EXIT_SKIPPED);
    }
    /* A long program's kernels then compile side by side, and do not hold up the end. */
    omp_set_max_active_levels(2);
    return options;
}

int property_end(const property_options *options, int failures, bool enough)
{
    if (failures)
        printf("%d programs failed; run one alone with: %s %s 1 SEED\n", failures,
               options->words[0], options->words[1]);
    else
        printf("%" PRIu64 " programs from seed %" PRIu64 " agree on %s%s\n", options->programs,
               options->seed, options->words[1], enough ? "" : ", but too little was tested");
    return enough ? EXIT_SUCCESS : EXIT_FAILURE;
}
