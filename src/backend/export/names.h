/* The user's text in an exported file: the names of functions, and labels in comments. Neither may
 * break the file or change its meaning. */
#ifndef AD_BACKEND_EXPORT_NAMES_H
#define AD_BACKEND_EXPORT_NAMES_H

#include "backend/printer.h"

#include <adtape/export.h>

/* Refuses the name of functions[index] unless it is a free identifier, also among the
 * names that the functions before it define. */
ad_status ad_export_check_name(const ad_export_spec *functions, size_t index);

/* Prints any text so that it cannot end or extend the comment that it stands in. */
void ad_export_escape(ad_printer *printer, const char *text);

#endif
