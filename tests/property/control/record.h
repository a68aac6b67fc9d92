/* Runs a script through the library's public interface. */
#ifndef TESTS_PROPERTY_CONTROL_RECORD_H
#define TESTS_PROPERTY_CONTROL_RECORD_H

#include "property/control/script.h"

#include <adtape.h>

typedef enum spelling {
    WITH_CALLS, /* ad_for, ad_while, ad_if and ad_table */
    UNROLLED    /* C's own loops, branches and arrays, with a guard for each value that they read */
} spelling;

/* Gives the script's result. A failure is kept on the current recording. */
ad_real script_record(const script *s, spelling how, const ad_real inputs[INPUTS]);

#endif
