/* Prints a program as a function of portable, scalar C. */
#ifndef AD_BACKEND_EXPORT_DIALECT_H
#define AD_BACKEND_EXPORT_DIALECT_H

#include "backend/printer.h"

#include <adtape/export.h>

/* Prints the declaration and the definition of the function. `ir` is its program's code in
 * primitive form, without draws or calls. The text calls ad_op_NAME for each operation, which the
 * file must define first. */
void ad_export_print_function(ad_printer *printer, const ad_export_spec *function, const ad_ir *ir);

#endif
