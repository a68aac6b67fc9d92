/* The cost of a clustering, and Newton's step for it. In the tuned form, the gradient and a
 * Hessian-vector product come from one batch, with an item for each point. */
#include "gradbench/eval.h"

typedef struct kmeans {
    int64_t n, k, d;
    double *points, *centroids, value;
    double *gradient, *curvature, *step;
    ad_program *product;
    ad_view *point_view, *centroid_view, *ones, *total, *gradient_view, *curvature_view;
    ad_real *inputs, *directed; /* the natural form's centroids, and those with tangents */
} kmeans;

static void *read_input(gb_job *job, const json_t *input)
{
    kmeans *m = gb_array(job, 1, sizeof *m);
    m->n = m->k = m->d = GB_ANY;
    m->points = gb_read_matrix(job, input, "points", &m->n, &m->d);
    m->centroids = gb_read_matrix(job, input, "centroids", &m->k, &m->d);
    return m;
}

static void cost(gb_job *job, void *state)
{
    (void)job;
    kmeans *m = state;
    const int64_t d = m->d;
    double total = 0;
    for (int64_t i = 0; i < m->n; i++) {
        double nearest = INFINITY;
        for (int64_t j = 0; j < m->k; j++) {
            double distance = 0;
            for (int64_t e = 0; e < d; e++) {
                const double gap = m->points[i * d + e] - m->centroids[j * d + e];
                distance += gap * gap;
            }
            nearest = distance < nearest ? distance : nearest;
        }
        total += nearest;
    }
    m->value = total;
}

static void allocate_results(gb_job *job, kmeans *m)
{
    m->gradient = gb_doubles(job, m->k * m->d);
    m->curvature = gb_doubles(job, m->k * m->d);
    m->step = gb_doubles(job, m->k * m->d);
}

/* Newton's step, for a Hessian that is diagonal. */
static void divide(const kmeans *m)
{
    for (int64_t i = 0; i < m->k * m->d; i++)
        m->step[i] = m->gradient[i] / m->curvature[i];
}

/* The first of equal distances takes the whole slope, where ad_fmin would split it. */
static ad_program *compile_term(gb_job *job, int64_t k, int64_t d)
{
    ad_tape *tape = gb_record(job);
    const ad_real *point = gb_inputs(job, d), *centroids = gb_inputs(job, k * d);
    ad_real *gaps = gb_array(job, d, sizeof *gaps), nearest = ad_const(INFINITY);
    for (int64_t j = 0; j < k; j++) {
        for (int64_t e = 0; e < d; e++)
            gaps[e] = ad_sub(point[e], centroids[j * d + e]);
        const ad_real distance = ad_squared_norm(gaps, d);
        nearest = ad_select(ad_lt(distance, nearest), distance, nearest);
    }
    return gb_compile(job, tape, AD_SPANS({point, d}, {centroids, k * d}), AD_SPANS({&nearest, 1}),
                      NULL);
}

static void prepare(gb_job *job, void *state)
{
    kmeans *m = state;
    const int64_t count = m->k * m->d;
    m->product = gb_derive(job, ad_program_hvp, compile_term(job, m->k, m->d),
                           (ad_derive_options){.passive_arguments = 1 << 0});
    allocate_results(job, m);
    const ad_view_spec shared = {AD_SHAPE(count)};
    m->point_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(m->n, m->d)}, m->points, NULL);
    m->centroid_view = gb_wrap(job, shared, m->centroids, NULL);
    m->gradient_view = gb_wrap(job, shared, m->gradient, NULL);
    m->curvature_view = gb_wrap(job, shared, m->curvature, NULL);
    m->total = gb_view(job, (ad_view_spec){AD_SHAPE(1)});
    m->ones = gb_view(job, shared);
    gb_check(job, ad_view_fill(m->ones, 1));
}

static void direction(gb_job *job, void *state)
{
    const kmeans *m = state;
    gb_check(job, ad_batch_eval(m->product, AD_VIEWS(m->point_view, m->centroid_view, m->ones),
                                AD_VIEWS(m->total, m->gradient_view, m->curvature_view), NULL));
    divide(m);
}

static void prepare_natural(gb_job *job, void *state)
{
    kmeans *m = state;
    allocate_results(job, m);
    m->inputs = gb_reals(job, m->k * m->d);
    m->directed = gb_reals(job, m->k * m->d);
}

/* A sweep from the cost gives the gradient, and one from its tangent the Hessian's product. */
static void natural(gb_job *job, void *state)
{
    const kmeans *m = state;
    const int64_t d = m->d, count = m->k * d;
    ad_tape *tape = gb_begin_natural(job);
    ad_inputs(m->inputs, m->centroids, count);
    const ad_real one = ad_const(1);
    for (int64_t i = 0; i < count; i++)
        m->directed[i] = ad_tangents_attach(m->inputs[i], &one, 1);
    ad_real total = ad_const(0), tangent;
    for (int64_t i = 0; i < m->n; i++) {
        ad_real nearest = ad_const(INFINITY);
        for (int64_t j = 0; j < m->k; j++) {
            ad_real distance = ad_const(0);
            for (int64_t e = 0; e < d; e++) {
                const ad_real gap = ad_sub(m->points[i * d + e], m->directed[j * d + e]);
                distance = ad_add(distance, ad_mul(gap, gap));
            }
            nearest = ad_is_lt(distance, nearest) ? distance : nearest;
        }
        total = ad_add(total, nearest);
    }
    ad_tangents_read(total, &tangent, 1);
    gb_gradient(job, total, m->inputs, count, m->gradient);
    gb_check(job, ad_grad(tape, tangent, m->inputs, count, m->curvature));
    divide(m);
}

static json_t *cost_output(gb_job *job, const void *state)
{
    const kmeans *m = state;
    return gb_number(job, m->value);
}

static json_t *direction_output(gb_job *job, const void *state)
{
    const kmeans *m = state;
    return gb_matrix(job, m->step, m->k, m->d);
}

/* The centroids repeat the first points. */
static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sOsO}", "centroids",
                   gb_random_matrix(job, random_uniform, 0, sizes[0], sizes[2]), "points",
                   gb_random_matrix(job, random_uniform, 0, sizes[1], sizes[2]));
}

const gb_eval gb_kmeans = {.name = "kmeans",
                           .read = read_input,
                           .plain = {"cost", NULL, cost, cost_output},
                           .tuned = {"dir", prepare, direction, direction_output},
                           .natural = {"dir", prepare_natural, natural, direction_output},
                           .sample = sample,
                           .size_names = {"k", "n", "d"},
                           .middle = {100, 10000, 8}};
