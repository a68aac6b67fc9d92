/* A random sequence of operations on views, and the two ways to run it. */
#ifndef TESTS_KERNEL_PROPERTY_SCRIPT_H
#define TESTS_KERNEL_PROPERTY_SCRIPT_H

#include <adtape.h>

enum {
    MAX_RANK = 3,
    MAX_ARRAYS = 5,
    MAX_STEPS = 8,
    MAX_WINDOWS = 6,
    MAX_ACCESSES = 10,
    MAX_STATEMENTS = 48,
    MAX_TERMS = 2,
    SCALARS = 3,
    NONE = -1
};

typedef enum memory_kind {
    OWNED,
    WRAPPED,
    WRAPPED_STABLE,
    MEMORY_KINDS
} memory_kind;

/* Arrays of float32 are only read, so the oracle need not round. */
typedef struct array {
    int rank;
    int64_t extents[MAX_RANK], size;
    ad_layout layout;
    memory_kind memory;
    bool adjoint, float32;
    bool in_loss;
    bool freed; /* before the last sweep */
} array;

/* A subview. Index k of it is begin + step * k in dimension `along` of the array. */
typedef struct window {
    int array, rank;
    bool passive;
    int along[MAX_RANK];
    int64_t extents[MAX_RANK];
    int64_t begin[MAX_RANK], step[MAX_RANK]; /* by the array's dimension; a step of 0 drops it */
} window;

typedef enum index_kind {
    AFFINE,
    HALVED,   /* floor(i / 2) */
    SHUFFLED, /* from a table without repeats */
    REPEATED  /* from a table with many */
} index_kind;

/* constant + slope * f(i) + second_slope * j, where i and j are loop indices or NONE. */
typedef struct index_rule {
    index_kind kind;
    int first, second;
    int64_t constant, slope, second_slope;
} index_rule;

typedef struct element_rule {
    int window;
    index_rule index[MAX_RANK];
    bool guarded; /* out of range, it is loaded as 0 and not stored */
} element_rule;

typedef enum statement_kind {
    /* Numbers. */
    LOAD,   /* access `which` */
    SCALAR, /* `which` */
    NUMBER,
    INDEX, /* `which`, times the number */
    SELECT,
    SUM,
    DIFFERENCE,
    PRODUCT,
    RATIO,
    ARCTANGENT,
    GREATER_ONE,
    SAFE_ROOT, /* whose unused side is NaN */
    /* Conditions. */
    INDEX_BELOW,
    INDEX_IS,
    ABOVE_DIAGONAL,
    EXCEEDS,
    BOTH,
    EITHER,
    OPPOSITE,
    /* Stores of `a` to access `which`, under the condition unless that is NONE. */
    ASSIGN,
    ADD
} statement_kind;

typedef struct statement {
    statement_kind kind;
    int which, a, b, condition; /* the last three are earlier statements */
    double number;
} statement;

typedef enum step_kind {
    LOOP,
    SINGLE,      /* the statements of a loop of rank 0, outside any loop */
    COPY,        /* window 1 to window 0 */
    COPY_ABROAD, /* the same, through a mirror on the host */
    WRITE,       /* constants to window 0 */
    EXPOSE,      /* takes the address of window 0 */
    SWEEP        /* on the open tape */
} step_kind;

typedef struct term {
    int statement, scalar; /* the reduction replaces the scalar, after it is scaled */
    ad_reduction reduction;
} term;

typedef struct step {
    step_kind kind;
    bool dropped;
    int rank, threads, window_count, access_count, statement_count, term_count;
    ad_range box[MAX_RANK];
    window windows[MAX_WINDOWS];
    element_rule accesses[MAX_ACCESSES];
    statement statements[MAX_STATEMENTS];
    term terms[MAX_TERMS];
} step;

typedef struct script {
    uint64_t seed;
    bool is_chain; /* of short loops, none of which adds atomically */
    int array_count, step_count;
    array arrays[MAX_ARRAYS];
    step steps[MAX_STEPS];
} script;

void script_generate(script *s, uint64_t seed);
void script_print(const script *s);

/* What both ways share. Streams 0 to MAX_ARRAYS - 1 are the arrays' first values. */
enum {
    STREAM_SCALARS = MAX_ARRAYS,
    STREAM_WEIGHTS,
    STREAM_WRITTEN
};
double script_number(const script *s, int stream, int64_t i);
int64_t step_items(const step *loop);
int64_t window_size(const window *w);
bool window_is_active(const script *s, const window *w);
int64_t table_entry(index_kind kind, int64_t i, int64_t length);
ad_real arithmetic(const statement *s, ad_real a, ad_real b);

/* The arrays are dense, with the last index contiguous. Adjoints that are not known are NULL. */
typedef struct outcome {
    double loss, slopes[SCALARS];
    double *values[MAX_ARRAYS], *adjoints[MAX_ARRAYS];
} outcome;

void outcome_free(outcome *o);

/* Both return the first step that they refuse, or else the number of steps, and only
 * then fill in the outcome. */
int run_on_views(const script *s, ad_space space, outcome *o);
int run_on_scalars(const script *s, outcome *o);

/* Whether this thread's sweeps may fuse loops, as they do at first. */
void allow_fusing(bool allowed);

/* The different pairs that were fused: all, those in which an item computes for its neighbours,
 * and those whose first half was fused already. */
typedef struct fusions {
    _Atomic uint64_t all, shifted, longer;
} fusions;
extern fusions fused;

/* These end the process on a failure. */
void *allocate(int64_t count, size_t size);
void require(const script *s, ad_status status, const char *call);
#define REQUIRE(s, call) require(s, call, #call)

#endif
