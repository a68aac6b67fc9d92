/* From a tape to function form: the one place where programs see a tape. */
#ifndef AD_IR_FROM_TAPE_FREEZE_H
#define AD_IR_FROM_TAPE_FREEZE_H

#include "ir/builder.h"
#include "tape/reader.h"

#include <adtape/program.h>

/* Says what the leaves of a recording mean. Failures go to the builder. */
typedef struct ad_leaves {
    /* An input or a capture, asked for at its first use. */
    ad_ref (*variable)(ad_builder *builder, const ad_entry *entry, void *context);
    void *context;
} ad_leaves;

/* Writes the tape's guards, and what they and the results depend on. Then
 * result_refs[i] is the value of results[i], which must be constant or of the tape.
 * A `lasting` program is replayed with no new recording. It gets the pins of
 * ir/from_tape/overrides.h, and may hold no numbers from views. */
ad_status ad_freeze(const ad_tape *tape, const ad_leaves *leaves, bool lasting,
                    const ad_real *results, size_t count, ad_builder *builder, ad_ref *result_refs);

/* Like ad_compile, for a caller that records again before each batch, so numbers from views are
 * current. There are no pins, so that all recordings of one path give the same code. On a GPU the
 * recorded input itself may then diverge. */
ad_status ad_compile_path(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                          const ad_span *results, size_t result_count, ad_program **program);

#endif
