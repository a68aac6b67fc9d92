/* The price of a one-year call in the Heston model, and its seven Greeks.
 *
 * One Monte Carlo path is recorded once, then replayed for a million: on the GPU
 * if there is one, else on all cores. usage: greeks [PATHS] */
#include <adtape.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SPOT,
    VARIANCE,
    KAPPA,
    THETA,
    XI,
    RHO,
    RATE,
    PARAMETERS
};
enum {
    STEPS = 128,
    NORMALS = 2 * STEPS
};
enum {
    BLOCKS = 16
}; /* The spread of their means gives the standard errors. */

static const double market[PARAMETERS] = {100, 0.04, 1.5, 0.04, 0.3, -0.7, 0.02};
static const double exact_price = 8.628108; /* from Heston's characteristic function */

/* The discounted payoff of one path. */
static ad_real heston(const ad_real *p, const ad_real *z)
{
    const double dt = 1.0 / STEPS;
    ad_real x = ad_log(p[SPOT]), v = p[VARIANCE];
    ad_real rho_bar = ad_sqrt(ad_sub(1, ad_mul(p[RHO], p[RHO])));
    for (int k = 0; k < NORMALS; k += 2) {
        ad_real w = ad_fmax(v, 1e-8), s = ad_sqrt(ad_mul(w, dt));
        ad_real drift = ad_mul(ad_sub(p[RATE], ad_mul(w, 0.5)), dt);
        ad_real reversion = ad_mul(ad_mul(p[KAPPA], dt), ad_sub(p[THETA], w));
        ad_real shock = ad_add(ad_mul(p[RHO], z[k]), ad_mul(rho_bar, z[k + 1]));
        x = ad_add(x, ad_add(drift, ad_mul(s, z[k])));
        v = ad_add(v, ad_add(reversion, ad_mul(ad_mul(p[XI], s), shock)));
    }
    return ad_mul(ad_exp(ad_neg(p[RATE])), ad_fmax(ad_sub(ad_exp(x), 100), 0));
}

static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "greeks: %s\n", ad_last_error());
        exit(1);
    }
}

static ad_program *record(void)
{
    ad_tape *tape = ad_tape_new();
    ad_real p[PARAMETERS], z[NORMALS];
    check(ad_tape_begin(tape));
    ad_inputs(p, market, PARAMETERS);
    ad_inputs(z, (double[NORMALS]){0}, NORMALS);
    ad_real payoff = heston(p, z);
    check(ad_tape_end(tape));

    ad_program *path;
    check(ad_compile(tape, AD_SPANS({p, PARAMETERS}, {z, NORMALS}), AD_SPANS({&payoff, 1}), NULL,
                     &path));
    ad_tape_free(tape);
    return path;
}

/* Number `index` of the SplitMix64 sequence, in (0, 1). */
static double uniform(uint64_t index)
{
    uint64_t x = (index + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return ((double)((x ^ x >> 31) >> 12) + 0.5) * 0x1p-52;
}

/* Fills the view with one block's normals, by the Box-Muller transform. */
static void draw(ad_view *normals, ad_view *staging, int64_t block)
{
    const int64_t count = ad_view_describe(staging)->extents[0] * NORMALS;
    double *z = ad_view_data(staging);
#pragma omp parallel for
    for (int64_t i = 0; i < count; i += 2) {
        double radius = sqrt(-2 * log(uniform(block * count + i)));
        double angle = 2 * acos(-1) * uniform(block * count + i + 1);
        z[i] = radius * cos(angle);
        z[i + 1] = radius * sin(angle);
    }
    check(ad_deep_copy(normals, staging));
}

/* A view of rank 1 is shared by all paths, or summed over them; one of rank 2 has a row each. */
typedef struct batch {
    ad_program *path;
    ad_view *parameters, *normals, *total;
} batch;

/* Both methods give the sums over the paths: sums[PARAMETERS] is that of the payoffs. */
static void by_adjoint(const batch *b, double *sums)
{
    check(ad_view_write(b->parameters, market));
    check(ad_batch_grad(b->path, AD_VIEWS(b->parameters, b->normals), AD_VIEWS(b->total), NULL));
    check(ad_view_read_adjoint(b->parameters, sums));
    check(ad_view_read(b->total, &sums[PARAMETERS]));
}

static double revalue(const batch *b, int bumped, double bump)
{
    double p[PARAMETERS], total;
    for (int i = 0; i < PARAMETERS; i++)
        p[i] = market[i] + (i == bumped ? bump : 0);
    check(ad_view_write(b->parameters, p));
    check(ad_batch_eval(b->path, AD_VIEWS(b->parameters, b->normals), AD_VIEWS(b->total), NULL));
    check(ad_view_read(b->total, &total));
    return total;
}

static void by_bumping(const batch *b, double *sums)
{
    for (int i = 0; i < PARAMETERS; i++) {
        double h = 1e-7 * market[i];
        sums[i] = (revalue(b, i, h) - revalue(b, i, -h)) / (2 * h);
    }
    sums[PARAMETERS] = revalue(b, 0, 0);
}

/* Prints the table. True if the methods agree, and the price is near the exact one. */
static bool report(double adjoint[][PARAMETERS + 1], double bumped[][PARAMETERS + 1], double paths)
{
    static const char *const names[] = {"d/d spot", "d/d variance", "d/d kappa", "d/d theta",
                                        "d/d xi",   "d/d rho",      "d/d rate",  "price"};
    bool right = true;
    printf("%-13s %12s %11s %12s\n", "", "adjoint", "std. error", "bumped");
    for (int i = 0; i <= PARAMETERS; i++) {
        double mean = 0, bumped_mean = 0, squares = 0;
        for (int k = 0; k < BLOCKS; k++) {
            mean += adjoint[k][i] / paths;
            bumped_mean += bumped[k][i] / paths;
        }
        for (int k = 0; k < BLOCKS; k++)
            squares += pow(adjoint[k][i] * BLOCKS / paths - mean, 2);
        double error = sqrt(squares / (BLOCKS * (BLOCKS - 1)));
        printf("%-13s %12.6f %11.6f %12.6f\n", names[i], mean, error, bumped_mean);
        right &= fabs(mean - bumped_mean) <= 1e-4 * fabs(mean);
        right &= i < PARAMETERS || fabs(mean - exact_price) <= 5 * error + 0.01; /* Euler's bias */
    }
    return right;
}

int main(int argc, char **argv)
{
    char *rest = "";
    const int64_t rows = (argc > 1 ? strtoll(argv[1], &rest, 10) : 1 << 20) / BLOCKS;
    if (argc > 2 || *rest || rows < 64) {
        fprintf(stderr, "usage: greeks [PATHS], with at least %d paths\n", 64 * BLOCKS);
        return 2;
    }
    const ad_space space = ad_space_check(AD_CUDA) == AD_OK ? AD_CUDA : AD_HOST;
    char device[256];
    check(ad_space_name(space, device, sizeof device));

    batch b = {.path = record()};
    ad_view *staging;
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(PARAMETERS), .space = space, .adjoint = true},
                      &b.parameters));
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(rows, NORMALS), .space = space}, &b.normals));
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(1), .space = space}, &b.total));
    check(ad_view_mirror(b.normals, AD_HOST, &staging));
    printf("Heston call: %lld paths of %d steps on %s\n\n", (long long)rows * BLOCKS, STEPS,
           device);

    /* The first replay compiles the program for the device, so it is not timed. */
    double adjoint[BLOCKS][PARAMETERS + 1], bumped[BLOCKS][PARAMETERS + 1];
    by_adjoint(&b, adjoint[0]);
    revalue(&b, 0, 0);

    double adjoint_time = 0, bump_time = 0;
    for (int k = 0; k < BLOCKS; k++) {
        draw(b.normals, staging, k);
        double start = omp_get_wtime();
        by_adjoint(&b, adjoint[k]);
        double middle = omp_get_wtime();
        by_bumping(&b, bumped[k]);
        adjoint_time += middle - start;
        bump_time += omp_get_wtime() - middle;
    }
    const bool right = report(adjoint, bumped, (double)rows * BLOCKS);
    printf("%-13s %10.3f s %11s %10.3f s\n\n", "time", adjoint_time, "", bump_time);
    printf("The exact price is %.6f. %s\n", exact_price, right ? "All agree." : "MISMATCH.");

    ad_view_free(staging);
    ad_view_free(b.parameters);
    ad_view_free(b.normals);
    ad_view_free(b.total);
    ad_program_free(b.path);
    return right ? 0 : 1;
}
