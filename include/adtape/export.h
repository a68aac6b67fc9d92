/* Writing programs as one C99 file that needs only libm. */
#ifndef ADTAPE_EXPORT_H
#define ADTAPE_EXPORT_H

#include <adtape/sparse.h>
#include <stdio.h>

/* One function of the file: int NAME(const double *argument_0, ..., double *result_0, ...).
 * It returns an ad_item_status, and uses no memory but its stack. A result may overwrite an
 * argument. */
typedef struct ad_export_spec {
    const char *name; /* an identifier that neither C nor its library has taken */
    const ad_program *program;
    /* If not NULL, the file also defines the long arrays NAME_rows, NAME_columns and
     * NAME_row_starts, and the long NAME_entry_count. The program's last result must hold the
     * pattern's entries, or its whole matrix. */
    const ad_pattern *pattern;
    /* Multiplies without testing for zero times infinity, for smaller and faster code. Where the
     * test would have given a derivative of 0, the function gives NaN and AD_ITEM_NONFINITE. */
    bool plain_products;
} ad_export_spec;

/* Writes the functions. A bad name, or a program that calls an external function, is
 * refused before anything is written. */
AD_API_ ad_status ad_export(const ad_export_spec *functions, size_t count, FILE *stream);

#endif
