#ifndef AD_KERNEL_REVERSE_ADJOINT_H
#define AD_KERNEL_REVERSE_ADJOINT_H

#include "kernel/body.h"

ad_status ad_body_reverse(const ad_body *body, const ad_view *views, size_t n, size_t m,
                          const bool *seeded, bool steep, bool *cleared, ad_body *reverse);

ad_status ad_body_find_passive_store(const ad_body *body, int64_t *slot);

#endif
