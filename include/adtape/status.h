/* How calls report failure. The library never exits, aborts or prints.
 *
 * In every struct of options, zero asks for the default. Later releases add fields at
 * the end, so start from an initialiser, which zeroes the fields that it does not name. */
#ifndef ADTAPE_STATUS_H
#define ADTAPE_STATUS_H

#include <adtape/detail/api.h>

/* What a call returns: AD_OK, or the kind of failure. ad_last_error gives the details. */
typedef enum ad_status {
    AD_OK = 0,
    AD_ERROR_ARGUMENT = 1,    /* NULL, out of range, or outputs that overlap */
    AD_ERROR_STATE = 2,       /* the call came at the wrong time, such as with no tape */
    AD_ERROR_STALE = 3,       /* a value belongs to another recording */
    AD_ERROR_SHAPE = 4,       /* views do not match in extents, type or memory space */
    AD_ERROR_MEMORY = 5,      /* the host or the device is out of memory */
    AD_ERROR_LIMIT = 6,       /* past a limit of the library, or one that you set */
    AD_ERROR_UNAVAILABLE = 7, /* this machine lacks a GPU, or a library that the call needs */
    AD_ERROR_DEVICE = 8,      /* CUDA reported a failure */
    AD_ERROR_UNSUPPORTED = 9, /* a node has no rule for this use; the message names it */
    AD_ERROR_DIVERGED = 10,   /* some batch items left the recorded path */
    AD_ERROR_CALLBACK = 11,   /* a function of yours reported failure */
    AD_ERROR_NUMERIC = 12,    /* a numerical check failed, such as a singular Jacobian */
    AD_ERROR_IO = 13,         /* a stream could not be written, or MPI failed */
    AD_ERROR_CANCELLED = 14,  /* your progress callback asked to stop */
    AD_ERROR_INTERNAL = 15    /* ADTAPE_VERIFY found a fault in the library itself */
} ad_status;

/* The cause and the remedy of this thread's latest failure; "" if there was
 * none. The text is valid until the thread's next call into the library. */
AD_API_ const char *ad_last_error(void);

/* The version of these headers. */
#define AD_VERSION_MAJOR 0
#define AD_VERSION_MINOR 1
#define AD_VERSION_PATCH 0

/* The version of the library in use, such as "0.1.0". */
AD_API_ const char *ad_version(void);

#endif
