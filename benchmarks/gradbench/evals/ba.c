/* The residuals of a bundle adjustment. The tuned sparse Jacobian comes from a batch with an
 * item for each observation, whose results are the matrix's stored values. */
#include "gradbench/eval.h"

#include <limits.h>
#include <string.h>

/* The parts of a camera. */
enum {
    ROTATION = 0,
    CENTRE = 3,
    FOCAL_LENGTH = 6,
    PRINCIPAL_POINT = 7,
    DISTORTION = 9,
    CAMERA = 11
};

enum {
    ROW = CAMERA + 3 + 1,      /* the entries in a row of a reprojection error */
    OBSERVATION = 2 * ROW + 1, /* those of its two rows, and the weight's */
    SHOWN = 30
};

typedef struct ba {
    int64_t n, m, p;
    double *cameras, *points, *weights, *features;
    double *errors, *weight_errors;

    int *row_starts, *columns, *camera_of, *point_of;
    double *values;
    ad_program *reprojection, *weight_error;
    ad_view *camera_view, *point_view, *camera_indices, *point_indices;
    ad_view *seen_by, *seen, *weight_view, *feature_view; /* a row for each observation */
    ad_view *blocks, *weight_error_view;
} ba;

static double *repeat(gb_job *job, const double *row, int64_t width, int64_t count)
{
    double *rows = gb_doubles(job, count * width);
    for (int64_t i = 0; i < count; i++)
        memcpy(rows + i * width, row, width * sizeof *row);
    return rows;
}

static void *read_input(gb_job *job, const json_t *input)
{
    ba *b = gb_array(job, 1, sizeof *b);
    b->n = gb_read_integer(job, input, "n", 1, INT_MAX / OBSERVATION);
    b->m = gb_read_integer(job, input, "m", 1, INT_MAX / OBSERVATION);
    b->p = gb_read_integer(job, input, "p", 1, INT_MAX / OBSERVATION);
    b->cameras = repeat(job, gb_read_vector(job, input, "cam", &(int64_t){CAMERA}), CAMERA, b->n);
    b->points = repeat(job, gb_read_vector(job, input, "x", &(int64_t){3}), 3, b->m);
    b->weights = repeat(job, &(double){gb_read_number(job, input, "w")}, 1, b->p);
    b->features = repeat(job, gb_read_vector(job, input, "feat", &(int64_t){2}), 2, b->p);
    b->errors = gb_doubles(job, 2 * b->p);
    b->weight_errors = gb_doubles(job, b->p);
    return b;
}

static void plain_rotate(const double *r, const double *v, double *y)
{
    const double square = r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
    if (square == 0) {
        for (int k = 0; k < 3; k++)
            y[k] = v[k] + r[(k + 1) % 3] * v[(k + 2) % 3] - r[(k + 2) % 3] * v[(k + 1) % 3];
        return;
    }
    const double angle = sqrt(square), cosine = cos(angle), sine = sin(angle), inverse = 1 / angle;
    const double a[] = {r[0] * inverse, r[1] * inverse, r[2] * inverse};
    const double along = (a[0] * v[0] + a[1] * v[1] + a[2] * v[2]) * (1 - cosine);
    for (int k = 0; k < 3; k++) {
        const double across = a[(k + 1) % 3] * v[(k + 2) % 3] - a[(k + 2) % 3] * v[(k + 1) % 3];
        y[k] = v[k] * cosine + across * sine + a[k] * along;
    }
}

static void objective(gb_job *job, void *state)
{
    (void)job;
    const ba *b = state;
    for (int64_t i = 0; i < b->p; i++) {
        const double *camera = b->cameras + i % b->n * CAMERA, *point = b->points + i % b->m * 3;
        double v[3], y[3];
        for (int k = 0; k < 3; k++)
            v[k] = point[k] - camera[CENTRE + k];
        plain_rotate(camera + ROTATION, v, y);
        const double u[] = {y[0] / y[2], y[1] / y[2]}, rho = u[0] * u[0] + u[1] * u[1];
        const double scale = camera[FOCAL_LENGTH] *
                             (1 + camera[DISTORTION] * rho + camera[DISTORTION + 1] * rho * rho);
        for (int k = 0; k < 2; k++)
            b->errors[2 * i + k] = b->weights[i] * (u[k] * scale + camera[PRINCIPAL_POINT + k] -
                                                    b->features[2 * i + k]);
        b->weight_errors[i] = 1 - b->weights[i] * b->weights[i];
    }
}

static ad_real cross(const ad_real *a, const ad_real *b, int k)
{
    return ad_sub(ad_mul(a[(k + 1) % 3], b[(k + 2) % 3]), ad_mul(a[(k + 2) % 3], b[(k + 1) % 3]));
}

static void record_rotate(const ad_real *r, const ad_real *v, ad_real *y)
{
    const ad_real square = ad_squared_norm(r, 3), still = ad_eq(square, 0);
    const ad_real angle = ad_sqrt(square), cosine = ad_cos(angle), sine = ad_sin(angle);
    const ad_real inverse = ad_div(1, angle);
    const ad_real a[] = {ad_mul(r[0], inverse), ad_mul(r[1], inverse), ad_mul(r[2], inverse)};
    const ad_real along = ad_mul(ad_dot(a, v, 3), ad_sub(1, cosine));
    for (int k = 0; k < 3; k++) {
        const ad_real turned =
            ad_add(ad_add(ad_mul(v[k], cosine), ad_mul(cross(a, v, k), sine)), ad_mul(a[k], along));
        y[k] = ad_select(still, ad_add(v[k], cross(r, v, k)), turned);
    }
}

static void record_error(const ad_real *camera, const ad_real *point, ad_real weight,
                         const ad_real *feature, ad_real *error)
{
    ad_real v[3], y[3];
    for (int k = 0; k < 3; k++)
        v[k] = ad_sub(point[k], camera[CENTRE + k]);
    record_rotate(camera + ROTATION, v, y);
    const ad_real u[] = {ad_div(y[0], y[2]), ad_div(y[1], y[2])};
    const ad_real distortion[] = {ad_const(1), camera[DISTORTION], camera[DISTORTION + 1]};
    const ad_real scale =
        ad_mul(camera[FOCAL_LENGTH], ad_polynomial(ad_squared_norm(u, 2), distortion, 3));
    for (int k = 0; k < 2; k++)
        error[k] = ad_mul(
            weight, ad_sub(ad_add(ad_mul(u[k], scale), camera[PRINCIPAL_POINT + k]), feature[k]));
}

/* Its one result is the 2 by ROW Jacobian of an observation's error. */
static ad_program *compile_reprojection(gb_job *job)
{
    ad_tape *tape = gb_record(job);
    const ad_real *camera = gb_inputs(job, CAMERA), *point = gb_inputs(job, 3);
    const ad_real *weight = gb_inputs(job, 1), *feature = gb_inputs(job, 2);
    ad_real error[2];
    record_error(camera, point, *weight, feature, error);
    const ad_program *errors =
        gb_compile(job, tape, AD_SPANS({camera, CAMERA}, {point, 3}, {weight, 1}, {feature, 2}),
                   AD_SPANS({error, 2}), NULL);
    return gb_derive(job, ad_program_jacobian, errors,
                     (ad_derive_options){.passive_arguments = 1 << 3, .highest_only = true});
}

static ad_program *compile_weight_error(gb_job *job)
{
    ad_tape *tape = gb_record(job);
    const ad_real weight = ad_input(1), error = ad_sub(1, ad_mul(weight, weight));
    return gb_compile(job, tape, AD_SPANS({&weight, 1}), AD_SPANS({&error, 1}), NULL);
}

static void allocate_matrix(gb_job *job, void *state)
{
    ba *b = state;
    const int64_t p = b->p;
    b->row_starts = gb_array(job, 3 * p + 1, sizeof(int));
    b->columns = gb_array(job, OBSERVATION * p, sizeof(int));
    b->values = gb_doubles(job, OBSERVATION * p);
    b->camera_of = gb_array(job, p, sizeof(int));
    b->point_of = gb_array(job, p, sizeof(int));
}

static void prepare(gb_job *job, void *state)
{
    ba *b = state;
    const int64_t p = b->p;
    b->reprojection = compile_reprojection(job);
    b->weight_error = compile_weight_error(job);
    allocate_matrix(job, b);

    const ad_view_spec indices = {AD_SHAPE(p), .type = AD_INT32}, column = {AD_SHAPE(p, 1)};
    b->camera_indices = gb_wrap(job, indices, b->camera_of, NULL);
    b->point_indices = gb_wrap(job, indices, b->point_of, NULL);
    b->camera_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(b->n, CAMERA)}, b->cameras, NULL);
    b->point_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(b->m, 3)}, b->points, NULL);
    b->seen_by = gb_view(job, (ad_view_spec){AD_SHAPE(p, CAMERA), .layout = AD_LAYOUT_LEFT});
    b->seen = gb_view(job, (ad_view_spec){AD_SHAPE(p, 3), .layout = AD_LAYOUT_LEFT});
    b->weight_view = gb_wrap(job, column, b->weights, b->values + 2 * p * ROW);
    b->feature_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(p, 2)}, b->features, NULL);
    b->blocks = gb_wrap(job, (ad_view_spec){AD_SHAPE(p, OBSERVATION - 1)}, b->values, NULL);
    b->weight_error_view = gb_wrap(job, column, b->weight_errors, NULL);
}

static void write_pattern(const ba *b)
{
    const int n = (int)b->n, m = (int)b->m, p = (int)b->p;
    const int first_point = CAMERA * n, first_weight = first_point + 3 * m;
    int *column = b->columns;
    for (int i = 0; i < p; i++) {
        const int camera = b->camera_of[i] = i % n, point = b->point_of[i] = i % m;
        for (int row = 0; row < 2; row++) {
            for (int k = 0; k < CAMERA; k++)
                *column++ = CAMERA * camera + k;
            for (int k = 0; k < 3; k++)
                *column++ = first_point + 3 * point + k;
            *column++ = first_weight + i;
        }
    }
    for (int i = 0; i < p; i++)
        *column++ = first_weight + i;
    for (int row = 0; row <= 3 * p; row++)
        b->row_starts[row] = row < 2 * p ? ROW * row : (ROW - 1) * 2 * p + row;
}

static void jacobian(gb_job *job, void *state)
{
    const ba *b = state;
    write_pattern(b);
    gb_check(job, ad_view_gather(b->seen_by, b->camera_view, b->camera_indices, 0, NULL));
    gb_check(job, ad_view_gather(b->seen, b->point_view, b->point_indices, 0, NULL));
    gb_check(job, ad_batch_eval(b->reprojection,
                                AD_VIEWS(b->seen_by, b->seen, b->weight_view, b->feature_view),
                                AD_VIEWS(b->blocks), NULL));
    gb_check(job, ad_batch_grad(b->weight_error, AD_VIEWS(b->weight_view),
                                AD_VIEWS(b->weight_error_view), NULL));
}

/* One recording for each observation. */
static void natural(gb_job *job, void *state)
{
    const ba *b = state;
    write_pattern(b);
    for (int64_t i = 0; i < b->p; i++) {
        ad_real x[ROW], feature[2], error[2];
        ad_tape *tape = gb_begin_natural(job);
        ad_inputs(x, b->cameras + (int64_t)b->camera_of[i] * CAMERA, CAMERA);
        ad_inputs(x + CAMERA, b->points + (int64_t)b->point_of[i] * 3, 3);
        ad_real *weight = &x[ROW - 1];
        *weight = ad_input(b->weights[i]);
        ad_consts(feature, b->features + 2 * i, 2);
        record_error(x, x + CAMERA, *weight, feature, error);
        gb_gradient(job, ad_sub(1, ad_mul(*weight, *weight)), weight, 1,
                    b->values + 2 * b->p * ROW + i);
        gb_check(job, ad_jacobian(tape, error, 2, x, ROW, b->values + 2 * i * ROW));
    }
}

static json_t *objective_output(gb_job *job, const void *state)
{
    const ba *b = state;
    return gb_pack(job, "{s{sOsi}s{sOsi}}", "reproj_error", "elements",
                   gb_vector(job, b->errors, 2), "repeated", (int)b->p, "w_err", "element",
                   gb_number(job, b->weight_errors[0]), "repeated", (int)b->p);
}

/* The first SHOWN indices, and then the last. */
static json_t *abridge(gb_job *job, const int *indices, int64_t count)
{
    json_t *shown = gb_hold_json(job, json_array());
    for (int64_t i = 0; i < SHOWN && i < count; i++)
        json_array_append_new(shown, json_integer(indices[i]));
    json_array_append_new(shown, json_integer(indices[count - 1]));
    return shown;
}

static json_t *jacobian_output(gb_job *job, const void *state)
{
    const ba *b = state;
    json_t *values = gb_vector(job, b->values, SHOWN);
    json_array_append(values, gb_number(job, b->values[OBSERVATION * b->p - 1]));
    return gb_pack(job, "{sOsOsO}", "rows", abridge(job, b->row_starts, 3 * b->p + 1), "cols",
                   abridge(job, b->columns, OBSERVATION * b->p), "vals", values);
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sIsIsIsOsOsfsO}", "n", (json_int_t)sizes[0], "m", (json_int_t)sizes[1],
                   "p", (json_int_t)sizes[2], "cam",
                   gb_random_vector(job, random_uniform, 0, CAMERA), "x",
                   gb_random_vector(job, random_normal, 1, 3), "w", random_uniform(2, 0), "feat",
                   gb_random_vector(job, random_normal, 3, 2));
}

const gb_eval gb_ba = {.name = "ba",
                       .read = read_input,
                       .plain = {"objective", NULL, objective, objective_output},
                       .tuned = {"jacobian", prepare, jacobian, jacobian_output},
                       .natural = {"jacobian", allocate_matrix, natural, jacobian_output},
                       .sample = sample,
                       .size_names = {"n", "m", "p"},
                       .middle = {93, 61203, 287451}};
