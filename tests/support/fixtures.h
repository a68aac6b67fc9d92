/* Objects that last until the test ends. Failing to make one ends the test. */
#ifndef TESTS_SUPPORT_FIXTURES_H
#define TESTS_SUPPORT_FIXTURES_H

#include <adtape.h>

void release_fixtures(void);

void *zeroed(size_t count, size_t size);
double *filled(size_t count, double value);

/* 0, 1, 2 ... */
double *counting(size_t count);

/* Numbers in [low, high), the same for equal arguments. */
double *uniform(size_t count, double low, double high);

ad_tape *new_tape(void);
ad_tape *begun_tape(void);

/* dy / dx on an ended tape. */
double slope(ad_tape *tape, ad_real y, ad_real x);
ad_stats tape_stats(const ad_tape *tape, const char *label);
ad_stats program_stats(const ad_program *program, const char *label);
const char *tape_text(const ad_tape *tape, ad_format format);
const char *program_text(const ad_program *program, ad_format format);

/* VIEW(values, AD_SHAPE(2, 3), .space = space); with no values it holds zeros. */
#define VIEW(values, ...) new_view(values, (ad_view_spec){__VA_ARGS__})
#define WRAP(data, adjoint, ...) wrapped_view(data, adjoint, (ad_view_spec){__VA_ARGS__})
#define PART(view, ...) part_of(view, AD_SLICES(__VA_ARGS__))
ad_view *new_view(const void *values, ad_view_spec spec);
ad_view *wrapped_view(void *data, void *adjoint, ad_view_spec spec);
ad_view *part_of(ad_view *view, const ad_slice *slices, size_t count);
ad_view *adjoint_view(ad_view *view);
ad_view *keep_view(ad_view *view);

enum {
    LAYOUTS = 3
};

/* A view in any ad_layout. A strided one has gaps in every dimension. */
ad_view *laid_out(const void *values, int layout, ad_view_spec spec);

/* Sets every value of a view of doubles, and every adjoint, to a number that no test expects. */
ad_view *dirtied(ad_view *view);

/* Copies on the host, with the last index contiguous. */
void *values_of(ad_view *view);
void *adjoints_of(ad_view *view);

ad_program *keep_program(ad_program *program);
ad_program *compiled(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                     const ad_span *results, size_t result_count);

/* A program with one argument of width n and one result of width 1. */
typedef ad_real (*scalar_function)(const ad_real *x);
ad_program *compiled_at(scalar_function function, const double *at, size_t n);

ad_model *new_model(ad_model_function function, void *user, const size_t *argument_widths,
                    size_t argument_count, size_t result_width, int max_paths);

/* For ad_batch_options. It starts with no valid status in it. */
ad_view *status_view(ad_space space, int64_t items);

typedef struct replay {
    ad_status status;
    double *y, *gradient; /* one row per item */
    int32_t *item_status;
    ad_batch_report report;
} replay;

/* Runs ad_batch_grad for a program from n values to m, with one row of x per item. */
replay replay_rows(const ad_program *program, ad_space space, const double *x, int64_t items,
                   int64_t n, int64_t m);

/* A field of /proc/self/status, such as "VmRSS", in bytes. */
int64_t process_bytes(const char *field);

#endif
