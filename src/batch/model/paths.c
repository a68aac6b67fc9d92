#include "batch/model/paths.h"

#include <string.h>

static size_t code_bytes(const ad_ir *ir)
{
    return ir->code.count * sizeof *ir->code.items;
}

/* The extra bytes hold the name, and what a wrapped function's `user` points to. */
static bool same_function(const ad_function *a, const ad_function *b)
{
    return a->spec.forward == b->spec.forward && a->spec.pullback == b->spec.pullback &&
           a->inputs == b->inputs && a->outputs == b->outputs && a->wrapped == b->wrapped &&
           (a->wrapped || a->spec.user == b->spec.user) && a->bytes == b->bytes &&
           memcmp(a->extra, b->extra, a->bytes - sizeof *a) == 0;
}

/* All programs of a model have the same ports. */
static bool same_code(const ad_ir *a, const ad_ir *b)
{
    if (a->code.count != b->code.count || a->functions.count != b->functions.count)
        return false;
    for (size_t f = 0; f < a->functions.count; f++)
        if (!same_function(a->functions.items[f], b->functions.items[f]))
            return false;
    return memcmp(a->code.items, b->code.items, code_bytes(a)) == 0;
}

static ad_path take_out(ad_paths *paths, size_t index)
{
    const ad_path path = paths->items[index];
    memmove(&paths->items[index], &paths->items[index + 1], (--paths->count - index) * sizeof path);
    return path;
}

ad_status ad_paths_adopt(ad_paths *paths, size_t limit, ad_program *program, ad_path **path)
{
    const ad_ir *code = &program->function;
    ad_path newest = {.program = program,
                      .hash = ad_hash_add((ad_hash){0}, code->code.items, code_bytes(code))};
    for (size_t p = paths->count; p-- > 0;)
        if (ad_hash_compare(paths->items[p].hash, newest.hash) == 0 &&
            same_code(&paths->items[p].program->function, code)) {
            ad_program_free(program);
            newest = take_out(paths, p);
            break;
        }
    if (paths->count == limit)
        ad_program_free(take_out(paths, 0).program);
    if (!ad_vector_push(paths, newest)) {
        ad_program_free(newest.program);
        return ad_fail_memory();
    }
    *path = &paths->items[paths->count - 1];
    return AD_OK;
}

void ad_paths_free(ad_paths *paths)
{
    for (size_t p = 0; p < paths->count; p++)
        ad_program_free(paths->items[p].program);
    free(paths->items);
    *paths = (ad_paths){0};
}
