/* What a benchmark is made of. A family of cases supplies the inputs and the right
 * answer; its tools compute the same answer, and are checked and then timed. */
#ifndef HARNESS_BENCH_H
#define HARNESS_BENCH_H

#include <adtape.h>
#include <jansson.h>

#define BENCH_COUNT(array) (sizeof(array) / sizeof(__typeof__((array)[0])))

enum {
    BENCH_SPACES = 2, /* indexed by ad_space */
    BENCH_INPUTS = 2,
    BENCH_TABLES = 4,
    BENCH_OUTPUTS = 1 + BENCH_INPUTS
};

enum {
    BENCH_EXIT_USAGE = 2,
    BENCH_EXIT_NOTHING_RAN = 77 /* which test runners report as skipped */
};

/* Row-major, in host memory. One that a case does not use has no elements. */
typedef struct bench_array {
    int64_t rows, columns;
    double *data;
} bench_array;

static inline size_t bench_bytes(const bench_array *array)
{
    return (size_t)(array->rows * array->columns) * sizeof *array->data;
}

typedef struct bench_size {
    int64_t n;     /* items, elements or nodes; 0 where the case does not run */
    int64_t steps; /* a second size, for the workloads that have one */
} bench_size;

typedef struct bench_case {
    const char *name;
    int workload; /* which of the family's functions it runs */
    bench_size cpu, cuda;
    bench_size check; /* replaces both under --check */
} bench_case;

/* One case in one space. Output 0 holds the values, and output 1 + k the gradient of
 * their sum for input k. Child processes see the same inputs and outputs. */
typedef struct bench_problem {
    const char *name;
    int workload;
    ad_space space;
    bench_size size;
    bool check_only;
    bench_array inputs[BENCH_INPUTS], outputs[BENCH_OUTPUTS];
    bench_array tables[BENCH_TABLES]; /* further inputs, never differentiated, such as indices */
    double *expected[BENCH_OUTPUTS];
    int file; /* the shared memory, which starts with input 0 */
    size_t bytes;
} bench_problem;

typedef struct bench_tool bench_tool;

/* One tool at work on one problem. */
typedef struct bench_job {
    const bench_tool *tool;
    const bench_problem *problem;
    int threads;
    void *state; /* the tool's state_size bytes, zeros at first */
} bench_job;

/* A function that fails returns bench_fail(...) or bench_cannot_run(...). All but `run` may be
 * NULL. */
struct bench_tool {
    const char *name;
    const char *layout; /* of a batch's rows: "right" or "left" */
    const char *form;   /* how the case is written, where one name stands for several ways */
    bool value_only;    /* it computes no gradient */
    bool first_order;   /* it leaves out output 2, where that holds second derivatives */
    bool all_threads;   /* else one */
    bool gpu_rival;     /* slow to compile: on the CPU or under --check, it runs only if named */
    bool first_result;  /* also time `prepare` and the first `run` in new processes */
    bool compiles;      /* its first run compiles, so that run's excess counts as preparation */

    /* It has a process and a kernel cache of its own, and so can be stopped at the limits on time
     * and memory. There `describe` follows `read`, and is given no time. */
    bool alone;

    /* It measures the whole device's memory in use, so no other tool may compile beside it. */
    bool counts_device_memory;

    const char *missing; /* why this build does not have the tool */
    const char *peer;    /* a program in peers/, which stands in for the functions below */

    size_t state_size;
    bool (*open)(bench_job *job);    /* allocates, and puts the inputs in place; not timed */
    bool (*prepare)(bench_job *job); /* work that serves any inputs of this shape; timed once */
    bool (*run)(bench_job *job);     /* the work itself, complete on return */
    bool (*read)(bench_job *job);    /* fills the problem's outputs, unless `run` does */
    void (*describe)(const bench_job *job, double seconds, json_t *row); /* adds its own figures */
    void (*close)(bench_job *job); /* also after any failure */
};

typedef struct bench_family {
    const bench_case *cases;
    size_t case_count;
    const bench_tool *const *tools[BENCH_SPACES]; /* each list ends with NULL */

    void (*shape)(bench_problem *problem); /* sets the extents of inputs and outputs */
    void (*fill)(const bench_problem *problem);
    /* Writes `expected`, which starts as zeros, with no code that a tool uses. */
    void (*solve)(const bench_problem *problem);
} bench_family;

/* The peers in Python, which know their cases by name. */
extern const bench_tool bench_jax, bench_pytorch, bench_drjit, bench_casadi, bench_casadi_c;

/* Stands in a list of tools for a peer in which nobody has written the case. */
#define BENCH_UNWRITTEN(peer_name)                                                                 \
    (&(const bench_tool){.name = (peer_name), .missing = "the case is not written in it"})

static inline int64_t bench_length(const bench_array *array)
{
    return array->rows * array->columns;
}

typedef enum bench_failure_kind {
    BENCH_ERROR,     /* a wrong result, a crash or a bug: the program's exit status says so */
    BENCH_REFUSED,   /* the library's answer; at the sizes of --check it is an error */
    BENCH_CANNOT_RUN /* the case is beyond the tool */
} bench_failure_kind;

/* Each keeps its message for bench_failure, and returns false. */
bool bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool bench_cannot_run(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* True for AD_OK; else fails with the library's message. AD_ERROR_MEMORY, AD_ERROR_LIMIT and
 * AD_ERROR_UNSUPPORTED are refusals. */
bool bench_ok(ad_status status);

/* The message and the kind of the latest failure. */
const char *bench_failure(void);
bench_failure_kind bench_last_failure_kind(void);

/* The number in the environment variable, or `fallback` if it is not set. Ends the program unless
 * the number is positive. */
double bench_setting(const char *name, double fallback);

/* Zeros, for free(). Ends the program if memory is short. */
void *bench_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* A figure of this process's memory, such as "VmRSS" or "VmHWM", or 0 if there is none. */
int64_t bench_process_bytes(const char *field);

/* The same figure for the process with this id. */
int64_t bench_bytes_of_process(int id, const char *field);

/* Seconds on a steady clock. */
double bench_now(void);

/* Fills the array, on all threads, with numbers uniform between low and high. */
void bench_fill_uniform(const bench_array *array, uint64_t stream, double low, double high);

#endif
