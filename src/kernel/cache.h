/* The cache of analysed parallel loops (loop.h), which all threads share. A loop that comes again
 * costs only its trace, a hash and a lookup.
 *
 * The launch plans that derive from a loop are cached here too, under keys that extend the loop's:
 * its reverse, the fusion of two reverses, and the list of its indirect loads. Those entries fill
 * in only the field `plan`, and for a reverse also `replaced` in each ad_view_use. */
#ifndef AD_KERNEL_CACHE_H
#define AD_KERNEL_CACHE_H

#include "base/cache/cache.h"
#include "kernel/schedule/launch_plan.h"

/* What a loop, or its reverse, does with one of its views. */
typedef struct ad_view_use {
    bool written; /* the loop assigns or adds to it */
    /* The loop assigns all of its buffer and reads none of it. In the entry of a reverse: the
     * caller must clear its adjoint after the launch. */
    bool replaced;
    bool receives; /* the reverse may add to its adjoint */
    bool saved;    /* the reverse may read its values within `saved_box` */
    ad_box saved_box;
    AD_VECTOR(ad_box) reads;        /* boxes of elements that cover its affine loads */
    int64_t indirect_loads;         /* how many indirect loads an item makes from it */
    bool loads_in_regions;          /* it makes some of those in regions, so perhaps more */
    bool may_become_steep;          /* it is computed from a root, so it may become steep */
    bool inherits_steep;            /* it is computed from a steep view; see reverse/steep.h */
    bool checks_duplicates;         /* the loop assigns to it indirectly */
    ad_launch_plan duplicate_check; /* the plan for that */
} ad_view_use;

/* All that is known of a loop but its addresses and numbers. It never changes once it is cached. */
typedef struct ad_cached_loop {
    ad_cache_entry entry;
    ad_body body;
    ad_launch_plan plan;       /* how to run the body */
    int64_t passive_store;     /* a slot with no adjoint that is given active values, or -1 */
    bool has_roots;            /* the body's derivatives can be infinite, as sqrt's is at 0 */
    bool counts_branch_points; /* the plan's last result is the count of reverse/branch_points.h */
    size_t view_count;
    ad_view_use uses[]; /* by slot */
} ad_cached_loop;

/* Fills in a new entry, which is all zeros but for its view_count. */
typedef ad_status ad_loop_writer(ad_cached_loop *loop, const void *context);

/* Gives a reference to the entry with this key. If there is none, `write` makes it. On failure
 * *result is NULL. */
ad_status ad_cached_loop_get(ad_hash key, size_t view_count, ad_loop_writer *write,
                             const void *context, ad_cached_loop **result);

/* Drops the reference in a variable, which may hold NULL. */
void ad_cached_loop_release(ad_cached_loop **variable);
#define AD_SCOPED_LOOP __attribute__((cleanup(ad_cached_loop_release))) ad_cached_loop

/* Whether two buffers are the same, or overlap in memory. */
bool ad_buffers_may_share(const ad_buffer *a, const ad_buffer *b);

/* Extends a key by all that a launch plan assumes of its views: their types, extents and strides,
 * how they alias each other, and the device that would run the code. Their addresses are left
 * out. */
ad_status ad_loop_key_add_views(ad_hash *key, const ad_view *views, size_t count);

#endif
