/* The gradient of a nonlinear diffusion over 10,000 time steps, in a fixed budget of memory.
 *
 * The loop keeps a few snapshots of the field, and its sweep repeats the steps between them:
 * on the GPU if there is one. Ctrl-C cancels it. usage: long_run [SIDE [MEBIBYTES]] */
#include <adtape.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STEPS = 10000,
    BAR = 40,
    MEBIBYTE = 1 << 20
};

typedef struct plate {
    int64_t side;
    ad_view *start, *kappa, *field;
    const ad_checkpoint_step *step; /* the one that is being taken */
    const char *phase;              /* for the progress bar, or NULL for none */
} plate;

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    interrupted = number;
}

static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "long_run: %s\n", ad_last_error());
        exit(1);
    }
}

/* The border keeps its values. */
static void diffuse(const ad_real *cell, void *user)
{
    const plate *p = user;
    ad_view *now = p->step->views[0];
    const ad_real i = cell[0], j = cell[1], u = ad_load(now, i, j);
    const ad_real inside = ad_and(ad_and(ad_gt(i, 0), ad_lt(i, p->side - 1)),
                                  ad_and(ad_gt(j, 0), ad_lt(j, p->side - 1)));
    const ad_real around =
        ad_add(ad_add(ad_load(now, ad_sub(i, 1), j), ad_load(now, ad_add(i, 1), j)),
               ad_add(ad_load(now, i, ad_sub(j, 1)), ad_load(now, i, ad_add(j, 1))));
    const ad_real rate = ad_mul(ad_mul(0.1, ad_load(p->kappa, i, j)), ad_add(1, ad_mul(u, u)));
    const ad_real next = ad_add(u, ad_mul(rate, ad_sub(around, ad_mul(4, u))));
    ad_store(p->step->next[0], i, j, ad_select(inside, next, u));
}

static int take_step(ad_checkpoint_step *step, void *user)
{
    plate *p = user;
    p->step = step;
    return ad_parallel_for(AD_BOX({0, p->side}, {0, p->side}), diffuse, p, NULL);
}

/* A terminal gets the bar as it grows, and a file only its last state. */
static int show_progress(int64_t done, int64_t total, void *user)
{
    const plate *p = user;
    const bool last = done == total || interrupted;
    if (p->phase && (last || (done % 100 == 0 && isatty(STDOUT_FILENO)))) {
        printf("%-6s[", p->phase);
        for (int k = 0; k < BAR; k++)
            putchar(k < BAR * done / total ? '#' : ' ');
        printf("] %d of %d steps%c", (int)done, (int)total, last ? '\n' : '\r');
        fflush(stdout);
    }
    return interrupted;
}

/* Half the sum of squares at the end. With no recording open, it takes each step once. */
static ad_real simulate(plate *p, size_t budget, ad_checkpoint_result *result)
{
    const ad_checkpoint_spec spec = {.name = "diffusion",
                                     .step = take_step,
                                     .user = p,
                                     .steps = STEPS,
                                     .budget.bytes = budget,
                                     .assigns_next = true,
                                     .progress = show_progress};
    ad_real squares;
    check(ad_deep_copy(p->field, p->start));
    check(ad_checkpoint_loop(&spec, NULL, 0, &p->field, 1, result));
    check(ad_view_dot(p->field, p->field, &squares));
    return ad_mul(0.5, squares);
}

/* A hot spot on a plate whose conductivity comes in waves. */
static void draw(const ad_real *cell, void *user)
{
    const plate *p = user;
    const ad_real y = ad_div(cell[0], p->side), x = ad_div(cell[1], p->side);
    const ad_real distance = ad_hypot(ad_sub(x, 0.4), ad_sub(y, 0.55));
    const ad_real wave = ad_mul(ad_sin(ad_mul(9, x)), ad_cos(ad_mul(7, y)));
    ad_store_at(p->start, cell, 2, ad_exp(ad_mul(-20, ad_mul(distance, distance))));
    ad_store_at(p->kappa, cell, 2, ad_add(0.75, ad_mul(0.25, wave)));
}

static ad_real scale(const ad_real *x, void *factor)
{
    return ad_mul(*(double *)factor, x[0]);
}

/* The value's slope as all conductivities grow by one factor, by a central difference. */
static double difference(plate *p, size_t budget)
{
    const double h = 1e-5;
    double factors[] = {1 + h, (1 - h) / (1 + h)}, values[2];
    for (int k = 0; k < 2; k++) {
        check(ad_view_map(p->kappa, AD_VIEWS(p->kappa), scale, &factors[k], NULL));
        values[k] = ad_value(simulate(p, budget, NULL));
    }
    return (values[0] - values[1]) / (2 * h);
}

int main(int argc, char **argv)
{
    char *rest[] = {"", ""};
    const int64_t side = argc > 1 ? strtoll(argv[1], &rest[0], 10) : 256;
    const double mebibytes = argc > 2 ? strtod(argv[2], &rest[1]) : 32;
    if (argc > 3 || *rest[0] || *rest[1] || side < 24 || side > 16384 ||
        !(mebibytes > 0 && mebibytes < 1e9)) {
        fprintf(stderr, "usage: long_run [SIDE [MEBIBYTES]], with a side of 24 to 16384\n");
        return 2;
    }
    const size_t budget = (size_t)(mebibytes * MEBIBYTE);
    const ad_space space = ad_space_check(AD_CUDA) == AD_OK ? AD_CUDA : AD_HOST;
    char device[256];
    check(ad_space_name(space, device, sizeof device));
    printf("%d by %d cells and %d time steps on %s\n", (int)side, (int)side, STEPS, device);
    printf("Storing every step would take %.0f MiB. The budget is %g MiB.\n\n",
           (double)(side * side * STEPS) * sizeof(double) / MEBIBYTE, mebibytes);
    signal(SIGINT, interrupt);

    plate p = {.side = side, .phase = "loop"};
    ad_view *gradient;
    const ad_view_spec spec = {AD_SHAPE(side, side), .space = space, .adjoint = true};
    check(ad_view_new(&spec, &p.start));
    check(ad_view_new(&spec, &p.kappa));
    check(ad_view_new(&spec, &p.field));
    check(ad_view_adjoint(p.kappa, &gradient));
    check(ad_parallel_for(AD_BOX({0, side}, {0, side}), draw, &p, NULL));

    ad_tape *tape = ad_tape_new();
    ad_checkpoint_result result;
    check(ad_tape_begin(tape));
    const ad_real value = simulate(&p, budget, &result);
    check(ad_tape_end(tape));
    p.phase = "sweep";
    check(ad_grad(tape, value, NULL, 0, NULL));
    ad_tape_free(tape);
    printf("\nThe value is %.9g. With %d snapshots, the sweep repeated each step %.2f times.\n",
           ad_value(value), (int)result.snapshots, (double)result.repeats / STEPS);

    ad_real slope;
    p.phase = NULL;
    check(ad_view_dot(gradient, p.kappa, &slope));
    const double estimate = difference(&p, budget);
    const bool agree = fabs(ad_value(slope) - estimate) <= 1e-6 * fabs(estimate);
    printf("Its slope along the conductivity is %.9g. A central difference %s: %.9g.\n",
           ad_value(slope), agree ? "agrees" : "DISAGREES", estimate);

    ad_view *views[] = {gradient, p.start, p.kappa, p.field};
    for (size_t i = 0; i < sizeof views / sizeof(ad_view *); i++)
        ad_view_free(views[i]);
    return agree ? 0 : 1;
}
