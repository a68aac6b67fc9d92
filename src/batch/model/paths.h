/* The programs that a model keeps, known by their code. A recording is frozen
 * anew in every batch, so a kept program is never stale: all it saves is the
 * making of plans. */
#ifndef AD_BATCH_MODEL_PATHS_H
#define AD_BATCH_MODEL_PATHS_H

#include "base/cache/hash.h"
#include "program/program.h"

typedef struct ad_path {
    ad_program *program;
    ad_hash hash;
    uint64_t last_block; /* that ran it, counting from 1 */
} ad_path;

/* All-zero bytes are the empty list. The most recently used is last. */
typedef AD_VECTOR(ad_path) ad_paths;

/* Takes the program, also on failure, and finds the path with the same code or
 * adds one, keeping at most `limit`. *path is valid until the next call. */
ad_status ad_paths_adopt(ad_paths *paths, size_t limit, ad_program *program, ad_path **path);

void ad_paths_free(ad_paths *paths);

#endif
