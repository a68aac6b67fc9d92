/* Checks every kind of derivative program of a sample, in a workspace and as exported C, and the
 * tape's sweeps in several directions. The sample's arguments that have no adjoint are passive. */
#include "base/error.h"
#include "base/memory.h"
#include "property/curvature.h"
#include "property/trial.h"
#include "support/exported.h"

#include <dlfcn.h>
#include <string.h>

enum {
    K = 2,                            /* the directions of each product */
    MOST = MAX_COLUMNS * MAX_COLUMNS, /* the most numbers that a derivative gives */
    ASK_DIRECTION = 1 << 21,          /* the first of this file's questions for sample_choice */
    EXPORT_EVERY = 47,                /* seeds, since each export runs the C compiler */
    LONGEST = 600                     /* nodes; longer samples would take most of the time */
};

/* The second derivatives come last, and each sparse kind follows its dense one. */
typedef enum kind {
    JVP,
    VJP,
    JACOBIAN,
    SPARSE_JACOBIAN,
    HVP,
    HESSIAN,
    SPARSE_HESSIAN,
    KINDS
} kind;

_Static_assert(SPARSE_JACOBIAN == JACOBIAN + 1 && SPARSE_HESSIAN == HESSIAN + 1 &&
                   HVP == SPARSE_JACOBIAN + 1,
               "the code below relies on this order");

static const char *const names[] = {"jvp", "vjp",     "jacobian",      "sparse_jacobian",
                                    "hvp", "hessian", "sparse_hessian"};

/* The derivative programs of one sample, and what they gave at one of its points. */
typedef struct suite {
    trial *t;
    int n, m; /* how many inputs are differentiated, and how many results there are */
    int at;   /* the point */
    int inputs[MAX_COLUMNS];           /* the columns that are differentiated */
    double directions[K][MAX_COLUMNS]; /* by column; 0 at the others */
    ad_program *programs[KINDS];
    ad_pattern *patterns[KINDS];
    double got[KINDS][MOST]; /* the results, end to end */
    bool finite[KINDS];
    void *exported;
} suite;

static bool is_active(const sample *s, int p)
{
    return p >= s->argument_count || s->ports[p].adjoint;
}

static ad_status derive(suite *u, kind which)
{
    static ad_status (*const dense[KINDS])(const ad_program *, const ad_derive_options *,
                                           ad_program **) = {[JVP] = ad_program_jvp,
                                                             [VJP] = ad_program_vjp,
                                                             [JACOBIAN] = ad_program_jacobian,
                                                             [HVP] = ad_program_hvp,
                                                             [HESSIAN] = ad_program_hessian};
    ad_derive_options options = {.highest_only = true, .weighted = which >= HVP};
    options.directions = which == JVP || which == VJP || which == HVP ? K : 0;
    for (int p = 0; p < u->t->sample.argument_count; p++)
        options.passive_arguments |= (uint32_t)!is_active(&u->t->sample, p) << p;
    if (dense[which])
        return dense[which](u->t->program, &options, &u->programs[which]);
    return (which == SPARSE_HESSIAN ? ad_program_sparse_hessian : ad_program_sparse_jacobian)(
        u->t->program, &options, &u->programs[which], &u->patterns[which]);
}

static bool is_refused_rightly(const suite *u, kind which)
{
#ifndef HAVE_COLPACK
    if (strstr(ad_last_error(), "ColPack"))
        return true;
#endif
    return which >= HVP && u->t->sample.calls && strstr(ad_last_error(), "no second-order rule");
}

static double seed(const suite *u, int j)
{
    return u->t->sample.points[u->at].numbers[ADJOINT][u->t->sample.input_count + j];
}

/* Lists a derivative's arguments and returns their count. Seeds and directions are written from
 * `next` on. Direction 0 of the seeds is the oracle's, and direction 1 is -2 times that. */
static size_t list_arguments(const suite *u, kind which, double *next, const double **list)
{
    const sample *s = &u->t->sample;
    size_t count = 0;
    for (int p = 0; p < s->argument_count; p++)
        list[count++] = s->points[u->at].numbers[PRIMAL] + s->ports[p].first;
    for (int p = s->argument_count; (which == VJP || which >= HVP) && p < s->port_count; p++) {
        list[count++] = next;
        for (int d = 0; d < K; d++)
            for (int c = 0; c < s->ports[p].width; c++)
                *next++ = (1 - 3 * d) * seed(u, s->ports[p].first + c - s->input_count);
    }
    for (int p = 0; (which == JVP || which == HVP) && p < s->argument_count; p++) {
        list[count] = next;
        count += is_active(s, p);
        for (int d = 0; d < K; d++)
            for (int c = 0; c < s->ports[p].width; c++)
                *next++ = u->directions[d][s->ports[p].first + c];
    }
    return count;
}

/* Where direction d of a column lies among results that hold K directions for each port. */
static int place(const sample *s, int column, int d)
{
    int first = 0, p = column < s->input_count ? 0 : s->argument_count;
    for (; column >= s->ports[p].first + s->ports[p].width; p++)
        first += is_active(s, p) ? K * s->ports[p].width : 0;
    return first + d * s->ports[p].width + column - s->ports[p].first;
}

/* The exported function must give the workspace's bits. It is called with the most pointers that
 * any could take, since the ABIs that we test on let a function ignore those beyond its own. */
static bool check_exported(const suite *u, kind which, const double **arguments, size_t count,
                           double **results, size_t result_count, size_t width, ad_status want)
{
    typedef const void *p;
    int (*function)(p, p, p, p, p, p, p, p, p, p, p, p, p, p, p, p, p, p);
    *(void **)&function = dlsym(u->exported, names[which]);
    double got[MOST];
    p x[3 * MAX_PORTS] = {0};
    for (size_t i = 0; i < count + result_count; i++)
        x[i] = i < count ? arguments[i] : got + (results[i - count] - u->got[which]);
    const int status = function(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10],
                                x[11], x[12], x[13], x[14], x[15], x[16], x[17]);
    bool same = status == (want == AD_OK               ? AD_ITEM_OK
                           : want == AD_ERROR_DIVERGED ? AD_ITEM_DIVERGED
                                                       : AD_ITEM_NONFINITE);
    for (size_t i = 0; i < width; i++)
        same &= got[i] == u->got[which][i] || same_bits(got[i], u->got[which][i]);
    u->t->counts[COUNT_EXPORTS]++;
    return same || trial_fail(u->t, u->at, "the exported %s differs", names[which]);
}

static bool run(suite *u, kind which)
{
    ad_program_signature shape;
    ad_workspace *workspace;
    if (!REQUIRE(u->t, ad_program_describe(u->programs[which], &shape)) ||
        !REQUIRE(u->t, ad_workspace_new(u->programs[which], &workspace)))
        return false;
    double numbers[K * MAX_COLUMNS], *results[MAX_PORTS];
    const double *arguments[2 * MAX_PORTS + 1];
    size_t width = 0;
    for (size_t r = 0; r < shape.result_count; width += shape.result_widths[r++])
        results[r] = u->got[which] + width;
    const size_t count = list_arguments(u, which, numbers, arguments);
    const ad_status status =
        ad_workspace_eval(workspace, arguments, count, results, shape.result_count);
    ad_workspace_free(workspace);
    u->finite[which] = status == AD_OK;
    if (u->t->tape[u->at].diverged ? status != AD_ERROR_DIVERGED
                                   : status != AD_OK && status != AD_ERROR_NUMERIC)
        return trial_fail(u->t, u->at, "%s: status %d: %s", names[which], status, ad_last_error());
    return !u->exported ||
           check_exported(u, which, arguments, count, results, shape.result_count, width, status);
}

static bool agree(const suite *u, const char *what, double want, double got, double tolerance)
{
    return fabs(got - want) <= tolerance ||
           trial_fail(u->t, u->at, "%s is %.17g, and should be %.17g +- %.2g", what, got, want,
                      tolerance);
}

static bool sweep_tape(const suite *u, double *tangents, double *gradients)
{
    const sample *s = &u->t->sample;
    const size_t n = (size_t)s->input_count, m = (size_t)u->m;
    ad_real *x = u->t->reals, y[MAX_COLUMNS];
    double directions[K * MAX_COLUMNS], seeds[K * MAX_COLUMNS];
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_inputs(x, s->points[u->at].numbers[PRIMAL], n);
    sample_record(s, x);
    for (int d = 0; d < K; d++) {
        memcpy(directions + d * n, u->directions[d], n * sizeof *directions);
        for (int j = 0; j < u->m; j++) {
            y[j] = x[s->results[n + j]];
            seeds[d * m + j] = (1 - 3 * d) * seed(u, j);
        }
    }
    const bool passed = REQUIRE(u->t, ad_tape_end(tape)) &&
                        REQUIRE(u->t, ad_jvp(tape, x, directions, n, y, m, K, tangents)) &&
                        REQUIRE(u->t, ad_vjp(tape, y, seeds, m, x, n, K, gradients));
    ad_tape_free(tape);
    return passed;
}

/* The dot-product test: seeds' (J v), with J v from the tape, from the jvp and from the Jacobian,
 * must equal the oracle's (J' seeds)' v. */
static bool check_dot_product(const suite *u, int d, const double *on_tape)
{
    const sample *s = &u->t->sample;
    const estimate *adjoints = u->t->verdicts[u->at].numbers[ADJOINT];
    double want = 0, radius = 0, got[3] = {0}, size = 0;
    for (int i = 0; i < u->n; i++) {
        want += adjoints[u->inputs[i]].value * u->directions[d][u->inputs[i]];
        radius += adjoints[u->inputs[i]].radius;
    }
    for (int j = 0; j < u->m; j++) {
        if (!isfinite(seed(u, j)))
            return true;
        if (seed(u, j) == 0)
            continue;
        got[0] += seed(u, j) * on_tape[d * u->m + j];
        got[1] += seed(u, j) * u->got[JVP][place(s, s->input_count + j, d)];
        for (int i = 0; i < u->n; i++) {
            const double term = seed(u, j) * u->got[JACOBIAN][j * u->n + i];
            got[2] += term * u->directions[d][u->inputs[i]];
            size += fabs(term);
        }
    }
    const double tolerance = 8 * radius + 1e-13 * size;
    const bool known = isfinite(want) && isfinite(radius);
    u->t->counts[COUNT_PRODUCTS]++;
    u->t->counts[COUNT_PRODUCTS_NOT_ZERO] += known && fabs(want) > tolerance;
    return !known || (agree(u, "the tape's dot product", want, got[0], tolerance) &&
                      agree(u, "the jvp's dot product", want, got[1], tolerance) &&
                      agree(u, "the Jacobian's dot product", want, got[2], tolerance));
}

static bool check_first_order(const suite *u)
{
    const sample *s = &u->t->sample;
    double tangents[K * MAX_COLUMNS], gradients[K * MAX_COLUMNS];
    bool passed = sweep_tape(u, tangents, gradients);
    for (int d = 0; passed && d < K; d++) {
        for (int i = 0; passed && i < u->n; i++) {
            const int c = u->inputs[i];
            const estimate want = u->t->verdicts[u->at].numbers[ADJOINT][c];
            passed = check_number(u->t, "vjp", u->at, c, false, want,
                                  u->got[VJP][place(s, c, d)] / (1 - 3 * d)) &&
                     check_number(u->t, "the tape's k seeds", u->at, c, false, want,
                                  gradients[d * s->input_count + c] / (1 - 3 * d));
        }
        passed = passed && check_dot_product(u, d, tangents);
    }
    return passed;
}

static double largest(const double *x, int count)
{
    double size = 1;
    for (int i = 0; i < count; i++)
        size = fmax(size, fabs(x[i]));
    return size;
}

/* Whether result j is known to be a number. The derivatives of a NaN depend on the direction of the
 * sweep. */
static bool has_value(const suite *u, int j)
{
    const estimate y = u->t->verdicts[u->at].numbers[PRIMAL][u->t->sample.input_count + j];
    return is_known(y) && !isnan(y.value);
}

/* The sparse matrix must have the dense one's entries, if `compare` is set. What its pattern leaves
 * out must always be exactly 0. */
static bool check_sparse(const suite *u, kind dense, bool compare)
{
    const ad_pattern *pattern = u->patterns[dense + 1];
    if (!pattern)
        return true;
    const int count = (int)pattern->row_count * u->n;
    const double tolerance = 1e-7 * largest(u->got[dense], count);
    bool passed = true;
    for (int i = 0, e = 0; passed && i < count; i++) {
        const int row = i / u->n, column = i % u->n;
        if (e < (int)pattern->entry_count && pattern->rows[e] == row &&
            pattern->columns[e] == column) {
            const bool compares = compare && (dense != JACOBIAN || has_value(u, row));
            passed = !compares ||
                     agree(u, names[dense + 1], u->got[dense][i], u->got[dense + 1][e], tolerance);
            u->t->counts[COUNT_SPARSE_ENTRIES] += compares;
            e++;
        } else if (dense == JACOBIAN || column <= row) {
            passed = agree(u, "an entry outside the pattern", 0, u->got[dense][i], 0);
        }
    }
    return passed;
}

static bool is_first_order_known(const suite *u)
{
    bool known = true;
    for (int i = 0; i < u->n; i++) {
        const estimate slope = u->t->verdicts[u->at].numbers[ADJOINT][u->inputs[i]];
        known &= isfinite(slope.value) && slope.radius < 1e-9;
    }
    return known;
}

/* Checks u' H v, found in three ways, against the oracle. The two by way of products are each
 * other's mirror image, so they also test symmetry. */
static bool check_second_order(const suite *u)
{
    const sample *s = &u->t->sample;
    const double *first = u->directions[0], *second = u->directions[1];
    const double want =
        is_first_order_known(u)
            ? oracle_curvature(s, &s->points[u->at], &u->t->verdicts[u->at], first, second)
            : NAN;
    double got[3] = {0};
    for (int i = 0; i < u->n; i++) {
        const int c = u->inputs[i];
        got[0] += first[c] * u->got[HVP][place(s, c, 1)];
        got[1] += second[c] * u->got[HVP][place(s, c, 0)];
        for (int j = 0; j < u->n; j++)
            got[2] += first[c] * u->got[HESSIAN][i * u->n + j] * second[u->inputs[j]];
    }
    const double tolerance = 1e-6 * largest(u->got[HESSIAN], u->n * u->n);
    const bool known = !isnan(want);
    u->t->counts[COUNT_CURVATURES]++;
    u->t->counts[COUNT_CURVATURES_ASIDE] += !known;
    u->t->counts[COUNT_CURVATURES_NOT_ZERO] += known && fabs(want) > tolerance;
    if (!check_sparse(u, HESSIAN, known))
        return false;
    if (!known)
        return true;
    /* The product is refused for a call with no second-order rule, even where the Hessian's
     * constant directions cancel before they reach it. */
    return agree(u, "u' H v", want, got[2], tolerance) &&
           (!u->programs[HVP] || (agree(u, "u' (H v)", want, got[0], tolerance) &&
                                  agree(u, "v' (H u)", want, got[1], tolerance)));
}

static bool check_suite(suite *u)
{
    const sample *s = &u->t->sample;
    ad_export_spec functions[KINDS];
    size_t count = 0;
    for (kind which = 0; which < KINDS; which++) {
        if (derive(u, which) == AD_OK)
            functions[count++] =
                (ad_export_spec){.name = names[which], .program = u->programs[which]};
        else if (!is_refused_rightly(u, which))
            return trial_fail(u->t, 0, "%s: %s", names[which], ad_last_error());
    }
    if (s->seed % EXPORT_EVERY == 0 && !s->calls && s->node_count < LONGEST / 6 &&
        !(u->exported = load_exported(functions, count)))
        return trial_fail(u->t, 0, "the exported file does not compile");
    bool passed = true;
    for (u->at = 0; passed && u->at < s->point_count; u->at++) {
        for (kind which = 0; passed && which < KINDS; which++)
            passed = !u->programs[which] || run(u, which);
        if (passed && !u->t->tape[u->at].diverged)
            passed = check_first_order(u) &&
                     check_sparse(u, JACOBIAN, u->finite[JACOBIAN] && is_first_order_known(u)) &&
                     (!u->programs[HESSIAN] || check_second_order(u));
    }
    return passed;
}

bool check_derivatives(trial *t)
{
    const sample *s = &t->sample;
    if (!s->differentiate || s->node_count > LONGEST)
        return true;
    AD_SCOPED suite *u = calloc(1, sizeof *u);
    if (!u)
        return false;
    u->t = t;
    u->m = s->column_count - s->input_count;
    for (int p = 0; p < s->argument_count; p++)
        for (int c = s->ports[p].first;
             is_active(s, p) && c < s->ports[p].first + s->ports[p].width; c++) {
            u->inputs[u->n++] = c;
            for (int d = 0; d < K; d++)
                u->directions[d][c] =
                    (sample_choice(s, ASK_DIRECTION + K * c + d, 2000) - 999.5) / 1000;
        }
    const bool passed = check_suite(u);
    for (kind which = 0; which < KINDS; which++) {
        ad_program_free(u->programs[which]);
        ad_pattern_free(u->patterns[which]);
    }
    if (u->exported)
        dlclose(u->exported);
    return passed;
}
