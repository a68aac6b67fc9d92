/* Programs: recordings frozen for replay at other inputs. */
#ifndef ADTAPE_PROGRAM_H
#define ADTAPE_PROGRAM_H

#include <adtape/tape.h>

/* Immutable, independent of its tape, and usable from many threads at once. */
typedef struct ad_program ad_program;

/* The most arguments, and the most results, of a program. Each may be wide. */
#define AD_MAX_ARGUMENTS 32

/* One argument or result: `width` values. */
typedef struct ad_span {
    const ad_real *values;
    size_t width;
} ad_span;

/* A list of spans, as a pointer and a count: AD_SPANS({theta, 7}, {z, 256}). */
#define AD_SPANS(...) AD_LIST_(ad_span, __VA_ARGS__)

typedef struct ad_compile_options {
    bool keep_duplicates; /* do not merge common subexpressions */
    bool keep_unrolled;   /* do not make loops of repeated operations */
} ad_compile_options;

/* Freezes an ended recording. The arguments hold inputs, each at most once, and
 * among them every input that a result or a guard depends on. `options` may be
 * NULL. On failure *program is NULL. */
AD_API_ ad_status ad_compile(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                             const ad_span *results, size_t result_count,
                             const ad_compile_options *options, ad_program **program);

/* The counts and widths of a program's arguments and results. */
typedef struct ad_program_signature {
    size_t argument_count, result_count;
    size_t argument_widths[AD_MAX_ARGUMENTS], result_widths[AD_MAX_ARGUMENTS];
} ad_program_signature;

/* What the program takes and gives. */
AD_API_ ad_status ad_program_describe(const ad_program *program, ad_program_signature *signature);

/* Frees the program and its compiled code. No thread may be using it. NULL is ignored. */
AD_API_ void ad_program_free(ad_program *program);

#endif
