/* Keys a model's programs by a hash of their code. See paths.h. */
#include "batch/model/paths.h"

/* Each recording makes its own ad_function, so functions are told apart by their contents. The
 * extra bytes hold the name and, for a wrapped function, what its `user` points to. */
static ad_hash hash_function(ad_hash hash, const ad_function *function)
{
    const uintptr_t identity[] = {(uintptr_t)function->spec.forward,
                                  (uintptr_t)function->spec.pullback,
                                  function->wrapped ? 0 : (uintptr_t)function->spec.user,
                                  function->inputs,
                                  function->outputs,
                                  function->wrapped};
    hash = ad_hash_add(hash, identity, sizeof identity);
    return ad_hash_add(hash, function->extra, function->bytes - sizeof *function);
}

/* The ports are left out, since all programs of a model have the same. */
static ad_hash hash_code(const ad_ir *ir)
{
    ad_hash hash =
        ad_hash_add((ad_hash){0}, ir->code.items, ir->code.count * sizeof *ir->code.items);
    hash = ad_hash_add(hash, ir->constants.items, ir->constants.count * sizeof(double));
    for (size_t f = 0; f < ir->functions.count; f++)
        hash = hash_function(hash, ir->functions.items[f]);
    return hash;
}

static void destroy(void *entry)
{
    ad_path *path = entry;
    ad_program_free(path->program);
    free(path);
}

ad_status ad_paths_intern(ad_cache *paths, ad_program *program, ad_path **path)
{
    ad_path *made = malloc(sizeof *made);
    if (!made) {
        ad_program_free(program);
        return ad_fail_memory();
    }
    *made = (ad_path){.program = program};
    /* If the cache has this code already, it returns that path and destroys the new one. */
    *path = ad_cache_add(paths, hash_code(&program->function), &made->entry, destroy);
    return AD_OK;
}

void ad_path_release(ad_path **path)
{
    if (*path)
        ad_cache_release(&(*path)->entry);
}

void ad_paths_free(ad_cache *paths)
{
    ad_cache_clear(paths, destroy);
}
