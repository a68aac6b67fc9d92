/* Finding trouble: labels, statistics, listings, the origin of a NaN, and a
 * check against finite differences. */
#ifndef ADTAPE_INSPECT_H
#define ADTAPE_INSPECT_H

#include <adtape/program.h>
#include <stdio.h>

/* Labels what this thread records until the matching ad_region_end. Regions
 * nest, and a node belongs to the innermost. The label is copied; regions with
 * equal labels are one region. With no recording open, both calls do nothing. */
AD_API_ void ad_region_begin(const char *label);
AD_API_ void ad_region_end(void);

/* The current source line as a label: ad_region_begin(AD_HERE). */
#define AD_HERE __FILE__ ":" AD_QUOTE_(__LINE__)

/* The label of region `index`, or NULL past the last. Region 0 is "" and holds
 * what has no label. The text lives as long as the recording or the program. */
AD_API_ const char *ad_tape_label(const ad_tape *tape, size_t index);
AD_API_ const char *ad_program_label(const ad_program *program, size_t index);

/* The size of a recording or a program, or of one of its regions. */
typedef struct ad_stats {
    uint64_t nodes; /* of a tape, with inputs and guards; of a program, its instructions */
    uint64_t inputs, guards;
    uint64_t bytes;      /* that these nodes take; on a tape, with their adjoints */
    uint64_t bytes_held; /* by the whole tape or program, in use or not */
} ad_stats;

/* Counts the region with this label, or everything if the label is NULL. */
AD_API_ ad_status ad_tape_stats(const ad_tape *tape, const char *label, ad_stats *stats);
AD_API_ ad_status ad_program_stats(const ad_program *program, const char *label, ad_stats *stats);

typedef enum ad_format {
    AD_FORMAT_LISTING = 0, /* one line per node */
    AD_FORMAT_GRAPHVIZ = 1
} ad_format;

/* Write every node of a recording, or every instruction of a program, to the stream. */
AD_API_ ad_status ad_tape_print(const ad_tape *tape, ad_format format, FILE *stream);
AD_API_ ad_status ad_program_print(const ad_program *program, ad_format format, FILE *stream);

typedef enum ad_finding_kind {
    AD_FOUND_NOTHING = 0,
    AD_FOUND_IN_VALUE = 1, /* y is not finite, and this node began it */
    AD_FOUND_IN_SWEEP = 2, /* y is finite but its gradient is not, and this node began it */
    AD_FOUND_DROPPED = 3   /* y and its gradient are finite; this is the first value that is not */
} ad_finding_kind;

/* The node at which ad_tape_find_nonfinite found a NaN or an infinity to begin. */
typedef struct ad_finding {
    ad_finding_kind kind;
    uint64_t node;         /* its number in the listing */
    const char *operation; /* such as "sqrt"; it lives as long as the recording */
    const char *label;     /* of the node's region, likewise */
    size_t operand_count;
    double operands[3]; /* the first three */
    double value;
    double adjoint; /* dy / d(this node), for AD_FOUND_IN_SWEEP */
    char text[256]; /* all of the above, as a sentence */
} ad_finding;

/* Finds where the NaN or infinity in y, or in its gradient, first arose. It
 * works by running the tape again, so recording pays nothing for it. */
AD_API_ ad_status ad_tape_find_nonfinite(ad_tape *tape, ad_real y, ad_finding *finding);

typedef struct ad_grad_check_options {
    double tolerance; /* relative to each entry; the default is 1e-6 */
} ad_grad_check_options;

/* A function of n values, written with our operations. */
typedef ad_real (*ad_scalar_function)(const ad_real *x, size_t n, void *user);

/* Compares the gradient of `function` at x with extrapolated central differences.
 * AD_ERROR_NUMERIC, naming the worst entry, if one differs by more than the differences' own
 * error plus the tolerance. `options` may be NULL. */
AD_API_ ad_status ad_grad_check(ad_scalar_function function, void *user, const double *x, size_t n,
                                const ad_grad_check_options *options);

#endif
