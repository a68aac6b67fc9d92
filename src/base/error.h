/* The thread's last error. */
#ifndef AD_BASE_ERROR_H
#define AD_BASE_ERROR_H

#include "base/macros.h"

/* The arguments may include ad_last_error(). */
__attribute__((cold, format(printf, 1, 2))) void ad_error_set(const char *format, ...);

#endif
