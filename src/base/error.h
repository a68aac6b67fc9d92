/* The text of each thread's last error, which ad_last_error returns. Most code sets it through
 * ad_fail, in base/macros.h. */
#ifndef AD_BASE_ERROR_H
#define AD_BASE_ERROR_H

#include "base/macros.h"

/* Formats the thread's error message, as printf would, and cuts it to AD_MESSAGE_SIZE. The
 * arguments may include ad_last_error(), so that a caller can add context to a message. */
__attribute__((cold, format(printf, 1, 2))) void ad_error_set(const char *format, ...);

#endif
