/* A determinant by cofactor expansion, which must compute equal minors again each time.
 * The tuned gradient replays a program that keeps its duplicates. Where that would be too long,
 * every run records the expansion, with the smaller minors on a second tape that stays in
 * the cache. */
#include "gradbench/eval.h"

enum {
    MAX_ORDER = 13,
    MAX_COMPILED_ORDER = 8,
    INNER_ORDER = 7,
    MAX_ENTRIES = MAX_ORDER * MAX_ORDER
};

typedef struct det {
    int order;
    /* The live columns, as a list that starts at next[order]. The live rows are the last. */
    int next[MAX_ORDER + 1];
    double *matrix, value, *gradient;
    ad_tape *outer, *inner;
    ad_workspace *replay;
} det;

static void *read_input(gb_job *job, const json_t *input)
{
    det *d = gb_array(job, 1, sizeof *d);
    d->order = gb_read_integer(job, input, "ell", 1, MAX_ORDER);
    d->matrix = gb_read_vector(job, input, "A", &(int64_t){(int64_t)d->order * d->order});
    for (int column = 0; column < d->order; column++)
        d->next[column] = column + 1;
    return d;
}

static double plain_minor(const double *row, int *next, int order, int size)
{
    if (size == 1)
        return row[next[order]];
    double total = 0;
    for (int k = 0, before = order; k < size; k++) {
        const int column = next[before];
        next[before] = next[column];
        const double term = row[column] * plain_minor(row + order, next, order, size - 1);
        total = k % 2 ? total - term : total + term;
        next[before] = column;
        before = column;
    }
    return total;
}

static void primal(gb_job *job, void *state)
{
    (void)job;
    det *d = state;
    d->value = plain_minor(d->matrix, d->next, d->order, d->order);
}

static ad_real record_apart(gb_job *job, det *d, const ad_real *entries);

/* The minor of the last `size` rows. A job asks for the smaller ones to be recorded apart. */
static ad_real record_minor(gb_job *job, det *d, const ad_real *entries, int size)
{
    int *next = d->next;
    const ad_real *row = entries + (ptrdiff_t)(d->order - size) * d->order;
    if (size == 1)
        return row[next[d->order]];
    if (job && size == INNER_ORDER)
        return record_apart(job, d, entries);
    ad_real total = ad_const(0);
    for (int k = 0, before = d->order; k < size; k++) {
        const int column = next[before];
        next[before] = next[column];
        const ad_real term = ad_mul(row[column], record_minor(job, d, entries, size - 1));
        total = !k ? term : k % 2 ? ad_sub(total, term) : ad_add(total, term);
        next[before] = column;
        before = column;
    }
    return total;
}

/* Writes the gradient of a minor of the last `size` rows, and returns its value. */
static double differentiate(gb_job *job, det *d, ad_tape *tape, int size, double *slopes)
{
    const int count = d->order * d->order;
    ad_real entries[MAX_ENTRIES];
    gb_check(job, ad_tape_begin(tape));
    ad_inputs(entries, d->matrix, count);
    const ad_real minor = record_minor(tape == d->outer ? job : NULL, d, entries, size);
    gb_check(job, ad_tape_end(tape));
    gb_check(job, ad_grad(tape, minor, entries, count, slopes));
    return ad_value(minor);
}

static ad_real record_apart(gb_job *job, det *d, const ad_real *entries)
{
    const int count = d->order * d->order;
    double slopes[MAX_ENTRIES];
    ad_real partials[MAX_ENTRIES];
    const double minor = differentiate(job, d, d->inner, INNER_ORDER, slopes);
    ad_consts(partials, slopes, count);
    return ad_rule(ad_const(minor), entries, partials, count);
}

static void prepare(gb_job *job, void *state)
{
    det *d = state;
    const int count = d->order * d->order;
    d->gradient = gb_doubles(job, count);
    if (d->order > MAX_COMPILED_ORDER) {
        d->outer = gb_tape(job);
        d->inner = gb_tape(job);
        return;
    }
    ad_tape *tape = gb_record(job);
    const ad_real *entries = gb_inputs(job, count);
    const ad_real value = record_minor(NULL, d, entries, d->order);
    const ad_program *expansion =
        gb_compile(job, tape, AD_SPANS({entries, count}), AD_SPANS({&value, 1}),
                   &(ad_compile_options){.keep_duplicates = true});
    d->replay =
        gb_workspace(job, gb_derive(job, ad_program_jacobian, expansion, (ad_derive_options){0}));
}

static void gradient(gb_job *job, void *state)
{
    det *d = state;
    if (d->replay)
        gb_check(job, ad_workspace_eval(d->replay, AD_ARGUMENTS(d->matrix),
                                        AD_RESULTS(&d->value, d->gradient)));
    else
        differentiate(job, d, d->outer, d->order, d->gradient);
}

static void prepare_natural(gb_job *job, void *state)
{
    det *d = state;
    d->gradient = gb_doubles(job, (int64_t)d->order * d->order);
}

static void natural(gb_job *job, void *state)
{
    det *d = state;
    const int count = d->order * d->order;
    ad_real entries[MAX_ENTRIES];
    gb_begin_natural(job);
    ad_inputs(entries, d->matrix, count);
    gb_gradient(job, record_minor(NULL, d, entries, d->order), entries, count, d->gradient);
}

static json_t *primal_output(gb_job *job, const void *state)
{
    const det *d = state;
    return gb_number(job, d->value);
}

static json_t *gradient_output(gb_job *job, const void *state)
{
    const det *d = state;
    return gb_vector(job, d->gradient, (int64_t)d->order * d->order);
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sIsO}", "ell", (json_int_t)sizes[0], "A",
                   gb_random_vector(job, random_uniform, 0, sizes[0] * sizes[0]));
}

const gb_eval gb_det = {.name = "det",
                        .read = read_input,
                        .plain = {"primal", NULL, primal, primal_output},
                        .tuned = {"gradient", prepare, gradient, gradient_output},
                        .natural = {"gradient", prepare_natural, natural, gradient_output},
                        .sample = sample,
                        .size_names = {"ell"},
                        .middle = {8}};
