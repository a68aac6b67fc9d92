/* The two view workloads, written as loops. The tests and the benchmarks share them. */
#ifndef WORKLOADS_VIEW_H
#define WORKLOADS_VIEW_H

#include <adtape.h>

/* All four views have the extents (n). y and r are overwritten. */
ad_status view_residual(ad_view *x, ad_view *b, ad_view *y, ad_view *r, ad_real *value);

/* All four views have the extents (n, n). The buffers are overwritten, in turn. */
ad_status view_diffusion(ad_view *u, ad_view *kappa, ad_view *const buffers[2], int64_t steps,
                         ad_real *value);

/* The same as one checkpointed loop, which steps u in place. The caller gives the spec its
 * steps and budget. */
ad_status view_diffusion_checkpointed(ad_view *u, ad_view *kappa, ad_checkpoint_spec spec,
                                      ad_checkpoint_result *result, ad_real *value);

#endif
