/* Loops that have been analysed, so that one that comes again costs its trace and a lookup. */
#ifndef AD_KERNEL_CACHE_H
#define AD_KERNEL_CACHE_H

#include "base/cache/cache.h"
#include "kernel/schedule/launch_plan.h"

/* What a loop, or its reverse, does with one of its views. */
typedef struct ad_view_use {
    bool written;
    bool replaced; /* all of its buffer is assigned, and none read; in reverse, `cleared` */
    bool receives; /* the reverse may add to its adjoint */
    bool saved;    /* the reverse may read its values, within `part` */
    ad_box saved_box;
    AD_VECTOR(ad_box) reads;        /* around its affine loads */
    int64_t indirect_loads;         /* how many scattered loads an item makes */
    bool may_become_steep;          /* it becomes steep if an item is at a branch point: see
                                   kernel/reverse/steep.h */
    bool inherits_steep;            /* it becomes steep since it is computed from a view that is */
    ad_launch_plan duplicate_check; /* has launches if the loop assigns scattered elements */
} ad_view_use;

/* Immutable once it is in the cache. */
typedef struct ad_cached_loop {
    ad_cache_entry entry;
    ad_body body;
    ad_launch_plan plan;
    int64_t passive_store; /* see ad_body_find_leak */
    bool has_roots;
    bool counts_branch_points; /* the recipe has one more result than the body */
    size_t view_count;
    ad_view_use uses[];
} ad_cached_loop;

typedef ad_status ad_loop_writer(ad_cached_loop *loop, const void *context);

/* The loop for a key, made by `write` from zeros if the cache lacks it. */
ad_status ad_cached_loop_get(ad_hash key, size_t view_count, ad_loop_writer *write,
                             const void *context, ad_cached_loop **result);

/* Takes the address of a pointer, which may be NULL. */
void ad_cached_loop_release(ad_cached_loop **variable);
#define AD_SCOPED_LOOP __attribute__((cleanup(ad_cached_loop_release))) ad_cached_loop

bool ad_buffers_may_share(const ad_buffer *a, const ad_buffer *b);

/* Extend a key by bytes; or by the shapes of views, how they share memory, and what would run them.
 */

ad_status ad_loop_key_add_views(ad_hash *key, const ad_view *views, size_t count);

#endif
