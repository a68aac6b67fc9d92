/* The thread's last error. */
#ifndef AD_BASE_ERROR_H
#define AD_BASE_ERROR_H

#include "base/macros.h"

/* The arguments may include ad_last_error(). */
__attribute__((cold, format(printf, 1, 2))) void ad_error_set(const char *format, ...);

/* Refuses options from a later release, or ones left uninitialised. */
#define ad_check_reserved(options)                                                                 \
    ad_check_zero((options)->reserved, sizeof(options)->reserved / sizeof(uint64_t))
ad_status ad_check_zero(const uint64_t *reserved, size_t count);

#endif
