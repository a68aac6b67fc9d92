/* Prints a program as a function of portable, scalar C. */
#ifndef AD_BACKEND_EXPORT_DIALECT_H
#define AD_BACKEND_EXPORT_DIALECT_H

#include "ir/ir.h"

#include <adtape/export.h>

/* Gives the declaration and the definition of the function, as a string that the caller frees. `ir`
 * is its program's code in primitive form, without draws or calls. The text calls ad_op_NAME for
 * each operation, which the file must define first. */
ad_status ad_export_print_function(const ad_export_spec *function, const ad_ir *ir, char **text);

#endif
