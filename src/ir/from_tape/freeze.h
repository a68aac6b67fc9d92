/* *Freezes* a recording: translates it to IR that can be replayed at other inputs, as ad_compile
 * needs. It refuses recordings that hold only at the recorded point. */
#ifndef AD_IR_FROM_TAPE_FREEZE_H
#define AD_IR_FROM_TAPE_FREEZE_H

#include "ir/builder.h"
#include "tape/reader.h"

#include <adtape/program.h>

/* How the caller turns the recording's inputs into IR. Failures go to the builder. */
typedef struct ad_leaves {
    /* Returns the value of an input or a capture. It is called once for each, at its first use. */
    ad_ref (*variable)(ad_builder *builder, const ad_entry *entry, void *context);
    void *context;
} ad_leaves;

/* Writes the code for the tape's guards and results, and for all that they depend on.
 * result_refs[i] receives the value of results[i], which must be a constant or of this tape.
 *
 * A `lasting` program is one that is replayed without recording again. It gets the overrides of
 * overrides.h, and may not hold numbers that were read from views. */
ad_status ad_freeze(const ad_tape *tape, const ad_leaves *leaves, bool lasting,
                    const ad_real *results, size_t count, ad_builder *builder, ad_ref *result_refs);

/* Like ad_compile, but the program is not lasting: it is for a model, which records again before
 * each batch. It has no overrides, so that all recordings of one path give the same code. On a GPU,
 * even the recorded input may therefore fail a guard. src/program defines this. */
ad_status ad_compile_path(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                          const ad_span *results, size_t result_count, ad_program **program);

#endif
