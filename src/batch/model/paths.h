/* The programs that a model (model.h) keeps between batches, one for each *path*, or sequence of
 * branches, through its function.
 *
 * The function may depend on the user's data, so every batch records and compiles its paths again.
 * The new program is then looked up here by its code. A kept program is thus never stale, and what
 * it saves is the cost of preparing its plans, which may include JIT compilation. */
#ifndef AD_BATCH_MODEL_PATHS_H
#define AD_BATCH_MODEL_PATHS_H

#include "base/cache/cache.h"
#include "program/program.h"

/* An entry of a model's cache. */
typedef struct ad_path {
    ad_cache_entry entry;
    ad_program *program;
    uint64_t last_block; /* the model's `blocks` when it was last run; 0 if it has not been */
} ad_path;

/* Finds the path that has the program's code, or adds one, which may evict another. It takes
 * ownership of the program, also on failure. The caller must release *path. */
ad_status ad_paths_intern(ad_cache *paths, ad_program *program, ad_path **path);

/* Drops the reference that ad_paths_intern gave. NULL is ignored. */
void ad_path_release(ad_path **path);
#define AD_SCOPED_PATH __attribute__((cleanup(ad_path_release))) ad_path

/* Frees all paths. */
void ad_paths_free(ad_cache *paths);

#endif
