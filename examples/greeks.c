/* The price of a one-year call in the Heston model, and its seven Greeks.
 *
 * One Monte Carlo path is recorded once, then replayed for as many as you like, in constant
 * memory: on the GPU if there is one, else on all cores. usage: greeks [PATHS] */
#include <adtape.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* clang-format off */
enum { SPOT, VARIANCE, KAPPA, THETA, XI, RHO, RATE, PARAMETERS, PRICE = PARAMETERS, STEPS = 128 };
/* clang-format on */
static const char *const names[] = {"d/d spot", "d/d variance", "d/d kappa", "d/d theta",
                                    "d/d xi",   "d/d rho",      "d/d rate",  "price"};
static const double market[PARAMETERS] = {100, 0.04, 1.5, 0.04, 0.3, -0.7, 0.02};
static const double exact_price = 8.628108; /* from Heston's characteristic function */

/* Step k of a path, whose state is the log of the price and the variance. Each path of a batch gets
 * its own draws. The program computes only once what does not change between steps. */
static void step(ad_real k, ad_real *state, void *parameters)
{
    const double dt = 1.0 / STEPS;
    const ad_real *p = parameters;
    ad_real z = ad_random_normal(ad_mul(2, k)), other = ad_random_normal(ad_fma(2, k, 1));
    ad_real w = ad_fmax(state[1], 1e-8), s = ad_sqrt(ad_mul(w, dt));
    ad_real drift = ad_mul(ad_sub(p[RATE], ad_mul(w, 0.5)), dt);
    ad_real reversion = ad_mul(ad_mul(p[KAPPA], dt), ad_sub(p[THETA], w));
    ad_real rho_bar = ad_sqrt(ad_sub(1, ad_mul(p[RHO], p[RHO])));
    ad_real shock = ad_add(ad_mul(p[RHO], z), ad_mul(rho_bar, other));
    state[0] = ad_add(state[0], ad_add(drift, ad_mul(s, z)));
    state[1] = ad_add(state[1], ad_add(reversion, ad_mul(ad_mul(p[XI], s), shock)));
}

/* The discounted payoff of one path. */
static ad_real heston(ad_real *p)
{
    ad_real state[] = {ad_log(p[SPOT]), p[VARIANCE]};
    ad_for(0, STEPS, state, 2, step, p);
    /* Unlike fmax, fdim keeps a NaN, so bad parameters do not pass for a worthless option. */
    return ad_mul(ad_exp(ad_neg(p[RATE])), ad_fdim(ad_exp(state[0]), 100));
}

static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "greeks: %s\n", ad_last_error());
        exit(1);
    }
}

static int show_progress(int64_t done, int64_t total, void *name)
{
    fprintf(stderr, "%s: %d%%\033[K\r%s", (char *)name, (int)(100 * done / total),
            done == total ? "\033[K" : "");
    return 0; /* anything else would cancel */
}

/* Runs the paths with one parameter moved. The seed is fixed, so all runs share their draws. */
static double revalue(const ad_program *path, ad_view *parameters, ad_view *payoff,
                      const ad_batch_options *options, int moved, double by)
{
    double p[PARAMETERS], price;
    for (int i = 0; i < PARAMETERS; i++)
        p[i] = market[i] + (i == moved ? by : 0);
    check(ad_view_write(parameters, p, sizeof p));
    check(ad_batch_eval(path, AD_VIEWS(parameters), AD_VIEWS(payoff), options));
    check(ad_summary_result(options->summary, 0, &price, NULL));
    return price;
}

int main(int argc, char **argv)
{
    char *rest = "", device[256];
    const double paths = argc > 1 ? strtod(argv[1], &rest) : 1 << 20;
    if (argc > 2 || *rest || !(paths >= 1000 && paths <= 1e14)) {
        fprintf(stderr, "usage: greeks [PATHS], from 1000 to 1e14\n");
        return 2;
    }
    const ad_space space = ad_space_check(AD_CUDA) == AD_OK ? AD_CUDA : AD_HOST;
    check(ad_space_name(space, device, sizeof device));
    printf("Heston call: %.0f paths of %d steps on %s\n\n", paths, STEPS, device);

    ad_tape *tape = ad_tape_new();
    ad_real p[PARAMETERS];
    ad_program *path;
    check(ad_tape_begin(tape));
    ad_inputs(p, market, PARAMETERS);
    const ad_real y = heston(p);
    check(ad_tape_end(tape));
    check(ad_compile(tape, AD_SPANS({p, PARAMETERS}), AD_SPANS({&y, 1}), NULL, &path));

    /* A view of rank 1 is shared by all paths, or summed over them. */
    ad_view *parameters, *payoff;
    ad_batch_options options = {.seed = 1, .items = 1};
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(PARAMETERS), .space = space, .adjoint = true},
                      &parameters));
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(1), .space = space}, &payoff));
    check(ad_summary_new(&options.summary));

    /* The first calls compile the program for the device, so they run one path, untimed. */
    revalue(path, parameters, payoff, &options, 0, 0);
    check(ad_batch_grad(path, AD_VIEWS(parameters), AD_VIEWS(payoff), &options));
    options.items = llround(paths);
    options.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    options.user = "adjoint";

    double mean[PRICE + 1], error[PRICE + 1], start = omp_get_wtime();
    check(ad_batch_grad(path, AD_VIEWS(parameters), AD_VIEWS(payoff), &options));
    check(ad_summary_adjoint(options.summary, 0, mean, error));
    check(ad_summary_result(options.summary, 0, &mean[PRICE], &error[PRICE]));
    const double middle = omp_get_wtime();

    bool right = fabs(mean[PRICE] - exact_price) <= 5 * error[PRICE] + 0.01; /* Euler's bias */
    printf("%-13s %12s %11s %12s\n", "", "adjoint", "std. error", "bumped");
    for (int i = 0; i <= PRICE; i++) {
        options.user = (void *)names[i];
        const double h = i < PRICE ? 1e-7 * market[i] : 0;
        double bumped = revalue(path, parameters, payoff, &options, i, h);
        if (i < PRICE)
            bumped = (bumped - revalue(path, parameters, payoff, &options, i, -h)) / (2 * h);
        printf("%-13s %12.6f %11.6f %12.6f\n", names[i], mean[i], error[i], bumped);
        right &= fabs(mean[i] - bumped) <= 1e-4 * fabs(mean[i]);
    }
    printf("%-13s %10.3f s %11s %10.3f s\n\n", "time", middle - start, "",
           omp_get_wtime() - middle);
    printf("The exact price is %.6f. %s\n", exact_price, right ? "All agree." : "MISMATCH.");

    ad_summary_free(options.summary);
    ad_view_free(parameters);
    ad_view_free(payoff);
    ad_program_free(path);
    ad_tape_free(tape);
    return right ? 0 : 1;
}
