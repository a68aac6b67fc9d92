/* The elementwise operations ad_view_map and ad_view_fill. Each is one parallel loop, and is
 * differentiated as any loop is. */
#include "library/array/operands.h"
#include "library/array/walk.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <string.h>

enum {
    MAX_SOURCES = AD_WALK_VIEWS - 1
};

typedef struct mapping {
    ad_walk walk; /* the destination, then the sources */
    ad_map_function function;
    void *user;
} mapping;

static void map_item(const ad_real *index, void *user)
{
    mapping *map = user;
    ad_real x[MAX_SOURCES] = {0};
    for (size_t k = 1; k < map->walk.count; k++)
        x[k - 1] = ad_walk_load(&map->walk, k, index);
    ad_walk_store(&map->walk, 0, index, map->function(x, map->user));
}

static ad_status map_views(const ad_view *views, size_t count, ad_map_function function, void *user,
                           const ad_loop_options *options)
{
    mapping map = {.function = function, .user = user};
    ad_walk_plan(&map.walk, views, count, AD_NO_AXIS);
    return ad_parallel_for(map.walk.box, map.walk.rank, map_item, &map, options);
}

static ad_real the_value(const ad_real *x, void *value)
{
    (void)x;
    return *(const ad_real *)value;
}

ad_status(ad_view_fill)(ad_view *destination, ad_real value)
{
    AD_TRY(ad_tape_keep_error(ad_check_destination(__func__, destination)));
    return map_views(destination, 1, the_value, &value, NULL);
}

/* Whether the source is the destination itself. Each iteration then reads only the element that it
 * writes, which a loop allows, so no copy is needed. */
static bool is_in_place(const ad_view *source, const ad_view *destination)
{
    return source->buffer == destination->buffer && source->offset == destination->offset &&
           source->spec.adjoint == destination->spec.adjoint &&
           source->spec.tangents == destination->spec.tangents &&
           source->spec.tangent_stride == destination->spec.tangent_stride &&
           memcmp(source->spec.strides, destination->spec.strides, sizeof source->spec.strides) ==
               0;
}

static ad_status check_map(const ad_view *destination, ad_view *const *sources, size_t count,
                           ad_map_function function)
{
    const char *const caller = "ad_view_map";
    AD_TRY(ad_check_destination(caller, destination));
    if (!function || (count && !sources))
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the sources and the function must not be NULL",
                       caller);
    if (count > MAX_SOURCES)
        return ad_fail(AD_ERROR_LIMIT, "%s: %zu sources are more than %d; use ad_parallel_for",
                       caller, count, MAX_SOURCES);
    for (size_t k = 0; k < count; k++)
        AD_TRY(ad_check_alike(caller, destination, sources[k], AD_NO_AXIS));
    return AD_OK;
}

ad_status ad_view_map(ad_view *destination, ad_view *const *sources, size_t count,
                      ad_map_function function, void *user, const ad_loop_options *options)
{
    AD_TRY(ad_tape_keep_error(check_map(destination, sources, count, function)));
    ad_view views[AD_WALK_VIEWS] = {*destination};
    ad_status status = AD_OK;
    for (size_t k = 0; k < count && status == AD_OK; k++)
        if (is_in_place(sources[k], destination))
            views[k + 1] = ad_view_hold(sources[k]);
        else
            status = ad_view_unaliased(sources[k], destination, &views[k + 1]);
    if (status == AD_OK)
        status = map_views(views, count + 1, function, user, options);
    for (size_t k = 0; k < count; k++)
        ad_view_drop(&views[k + 1]);
    return ad_tape_keep_error(status);
}
