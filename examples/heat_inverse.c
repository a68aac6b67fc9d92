/* Recovers the conductivity of a plate from noisy pictures of its temperature.
 *
 * Four patterns of heat spread through the plate for a while, and each is observed once.
 * The gradient of the misfit, through every time step, then steers the conductivity of
 * each cell: on the GPU if there is one. usage: heat_inverse [PICTURE.png [SIDE]] */
#include <adtape.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

enum {
    PATTERNS = 4,
    ITERATIONS = 100
};

/* Conductivities stay in this range, where the explicit time step is stable. */
static const double least = 0.2, most = 1.8, time_step = 0.125;
static const double noise = 1e-3;

typedef struct plate {
    int64_t side;
    int steps;
    ad_view *conductivity;     /* side by side */
    ad_view *start, *observed; /* PATTERNS by side by side, like the next two */
    ad_view *now, *next;
} plate;

static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "heat_inverse: %s\n", ad_last_error());
        exit(1);
    }
}

/* The heat that flows into a cell from one neighbour. None crosses the plate's edge. */
static ad_real inflow(const plate *p, const ad_real *cell, int down, int right)
{
    const ad_real k = cell[0], i = cell[1], j = cell[2];
    const ad_real ni = ad_add(i, down), nj = ad_add(j, right), moved = down ? ni : nj;
    const ad_real face = ad_add(ad_load(p->conductivity, i, j), ad_load(p->conductivity, ni, nj));
    const ad_real drop = ad_sub(ad_load(p->now, k, ni, nj), ad_load(p->now, k, i, j));
    return ad_select(down + right < 0 ? ad_ge(moved, 0) : ad_lt(moved, p->side), ad_mul(face, drop),
                     0);
}

static void diffuse(const ad_real *cell, void *user)
{
    const plate *p = user;
    const ad_real heat = ad_add(ad_add(inflow(p, cell, -1, 0), inflow(p, cell, 1, 0)),
                                ad_add(inflow(p, cell, 0, -1), inflow(p, cell, 0, 1)));
    ad_store_at(p->next, cell, 3, ad_add(ad_load_at(p->now, cell, 3), ad_mul(time_step / 2, heat)));
}

/* Leaves the final temperatures in p->now. */
static void simulate(plate *p)
{
    check(ad_deep_copy(p->now, p->start));
    for (int step = 0; step < p->steps; step++) {
        check(ad_parallel_for(AD_BOX({0, PATTERNS}, {0, p->side}, {0, p->side}), diffuse, p, NULL));
        ad_view *const old = p->now;
        p->now = p->next;
        p->next = old;
    }
}

static ad_real difference(const ad_real *x, void *user)
{
    (void)user;
    return ad_sub(x[0], x[1]);
}

/* Total variation, rounded off at 0: it calms the noise and lets edges stand. */
static void roughness(const ad_real *cell, ad_real *terms, void *conductivity)
{
    const ad_real here = ad_load_at(conductivity, cell, 2);
    const ad_real down = ad_sub(ad_load(conductivity, ad_add(cell[0], 1), cell[1]), here);
    const ad_real right = ad_sub(ad_load(conductivity, cell[0], ad_add(cell[1], 1)), here);
    terms[0] = ad_sqrt(ad_add(ad_add(ad_mul(down, down), ad_mul(right, right)), 1e-3));
}

/* Returns the loss, and leaves its gradient in the conductivity's adjoint. */
static double loss_and_gradient(plate *p, ad_tape *tape)
{
    ad_real misfit, variation;
    check(ad_tape_begin(tape));
    simulate(p);
    ad_view_map(p->next, AD_VIEWS(p->now, p->observed), difference, NULL, NULL);
    ad_view_dot(p->next, p->next, &misfit);
    ad_parallel_reduce(AD_BOX({0, p->side - 1}, {0, p->side - 1}), roughness, p->conductivity,
                       AD_REDUCTIONS(AD_SUM), NULL, &variation);
    const ad_real loss = ad_add(misfit, ad_mul(5e-4, variation));
    check(ad_tape_end(tape));
    check(ad_grad(tape, loss, NULL, 0, NULL));
    return ad_value(loss);
}

/* x[0] * factors[0] + x[1] * factors[1] */
static ad_real blend(const ad_real *x, void *user)
{
    const double *factors = user;
    return ad_add(ad_mul(factors[0], x[0]), ad_mul(factors[1], x[1]));
}

static void add_to(ad_view *x, double factor, ad_view *y, double y_factor)
{
    check(ad_view_map(x, AD_VIEWS(x, y), blend, (double[]){factor, y_factor}, NULL));
}

static ad_real clamp(const ad_real *x, void *user)
{
    (void)user;
    return ad_fmin(ad_fmax(x[0], least), most);
}

/* If the gradient is right, what it fails to predict falls fourfold when the step is halved. */
static bool passes_taylor_test(plate *p, ad_tape *tape, ad_view *gradient, ad_view *direction)
{
    const double loss = loss_and_gradient(p, tape);
    ad_real slope;
    check(ad_view_dot(gradient, direction, &slope));
    bool passes = true;
    double before = 0;
    printf("%10s %12s %8s\n", "step", "remainder", "order");
    for (int halvings = 0; halvings < 5; halvings++) {
        const double h = ldexp(0.004, -halvings);
        add_to(p->conductivity, 1, direction, h);
        const double remainder = fabs(loss_and_gradient(p, tape) - loss - h * ad_value(slope));
        add_to(p->conductivity, 1, direction, -h);
        printf("%10.2e %12.3e", h, remainder);
        if (halvings > 0) {
            printf(" %8.3f", log2(before / remainder));
            passes &= fabs(log2(before / remainder) - 2) < 0.05;
        }
        printf("\n");
        before = remainder;
    }
    return passes;
}

/* The root mean square of the conductivity's error. */
static double error_of(const plate *p, ad_view *truth, ad_view *scratch)
{
    ad_real norm;
    check(ad_view_map(scratch, AD_VIEWS(p->conductivity, truth), difference, NULL, NULL));
    check(ad_view_norm(scratch, &norm));
    return ad_value(norm) / (double)p->side;
}

/* Gradient descent with momentum. Returns the share of the first error that is left. */
static double descend(plate *p, ad_tape *tape, ad_view *gradient, ad_view *truth)
{
    ad_view *velocity, *scratch;
    check(ad_view_mirror(truth, ad_view_describe(truth)->space, &velocity));
    check(ad_view_mirror(truth, ad_view_describe(truth)->space, &scratch));
    const double first_error = error_of(p, truth, scratch);
    printf("\n%10s %12s %8s\n", "iteration", "loss", "error");
    for (int iteration = 0;; iteration++) {
        const double loss = loss_and_gradient(p, tape);
        if (iteration % 10 == 0)
            printf("%10d %12.3e %8.4f\n", iteration, loss, error_of(p, truth, scratch));
        fflush(stdout);
        if (iteration == ITERATIONS)
            break;
        add_to(velocity, 0.9, gradient, -1);
        add_to(p->conductivity, 1, velocity, 1);
        check(ad_view_map(p->conductivity, AD_VIEWS(p->conductivity), clamp, NULL, NULL));
    }
    const double left = error_of(p, truth, scratch) / first_error;
    ad_view_free(velocity);
    ad_view_free(scratch);
    return left;
}

/* A conducting ring, an insulating bar and a soft spot, on the unit square. */
static void draw_truth(const ad_real *cell, void *user)
{
    const plate *p = user;
    const ad_real y = ad_div(ad_add(cell[0], 0.5), p->side),
                  x = ad_div(ad_add(cell[1], 0.5), p->side);
    const ad_real ring = ad_sub(ad_hypot(ad_sub(x, 0.35), ad_sub(y, 0.36)), 0.18);
    const ad_real bar =
        ad_fmax(ad_sub(ad_fabs(ad_sub(x, 0.55)), 0.3), ad_sub(ad_fabs(ad_sub(y, 0.8)), 0.06));
    const ad_real spot = ad_hypot(ad_sub(x, 0.78), ad_sub(y, 0.3));
    const ad_real parts[] = {ad_const(0.9),
                             ad_mul(0.7, ad_smooth_step(ad_sub(0.05, ad_fabs(ring)), 0.005)),
                             ad_mul(-0.55, ad_smooth_step(ad_neg(bar), 0.005)),
                             ad_mul(-1.3, ad_normpdf(ad_div(spot, 0.07)))};
    ad_store_at(p->conductivity, cell, 2, ad_sum(parts, 4));
}

/* Waves in two directions and two phases, so that heat flows through every cell. */
static void draw_start(const ad_real *cell, void *start)
{
    const ad_real across = ad_select(ad_lt(cell[0], 2), cell[1], cell[2]);
    ad_store_at(start, cell, 3, ad_sin(ad_add(ad_mul(0.6, across), ad_mul(cell[0], M_PI / 2))));
}

static void observe(plate *p)
{
    ad_view *host;
    simulate(p);
    check(ad_view_mirror(p->observed, AD_HOST, &host));
    check(ad_deep_copy(host, p->now));
    double *temperatures = ad_view_data(host);
    unsigned short seed[3] = {1, 2, 3};
    for (int64_t i = 0; i < PATTERNS * p->side * p->side; i++)
        temperatures[i] += noise * sqrt(12) * (erand48(seed) - 0.5);
    check(ad_deep_copy(p->observed, host));
    ad_view_free(host);
}

/* The fields side by side: blue insulates, and red conducts. */
static bool write_picture(const char *path, ad_view *const fields[2], int side)
{
    enum {
        PANEL = 384,
        GAP = 16,
        WIDTH = 2 * PANEL + GAP
    };
    static const double cold[] = {30, 80, 170}, middle[] = {240, 235, 225}, hot[] = {175, 30, 35};
    static unsigned char pixels[PANEL][WIDTH][4];
    for (int f = 0; f < 2; f++) {
        ad_view *host;
        check(ad_view_mirror(fields[f], AD_HOST, &host));
        check(ad_deep_copy(host, fields[f]));
        const double *field = ad_view_data(host);
        for (int y = 0; y < PANEL; y++)
            for (int x = 0; x < PANEL; x++) {
                const double excess = field[y * side / PANEL * side + x * side / PANEL] - 0.9;
                const double *end = excess < 0 ? cold : hot, share = fmin(fabs(excess) / 0.7, 1);
                unsigned char *pixel = pixels[y][f * (PANEL + GAP) + x];
                for (int c = 0; c < 3; c++)
                    pixel[c] = (unsigned char)(middle[c] + share * (end[c] - middle[c]));
                pixel[3] = 255;
            }
        ad_view_free(host);
    }
    return stbi_write_png(path, WIDTH, PANEL, 4, pixels, 0);
}

int main(int argc, char **argv)
{
    char *rest = "";
    const char *path = argc > 1 ? argv[1] : "heat_inverse.png";
    const int64_t side = argc > 2 ? strtoll(argv[2], &rest, 10) : 96;
    if (argc > 3 || *rest || side < 32 || side > 4096) {
        fprintf(stderr, "usage: heat_inverse [PICTURE.png [SIDE]], with a side of 32 to 4096\n");
        return 2;
    }
    const ad_space space = ad_space_check(AD_CUDA) == AD_OK ? AD_CUDA : AD_HOST;
    char device[256];
    check(ad_space_name(space, device, sizeof device));
    plate p = {.side = side, .steps = 20};
    printf("%d by %d cells, %d patterns and %d time steps on %s\n\n", (int)side, (int)side,
           PATTERNS, p.steps, device);

    ad_view *truth, *gradient;
    ad_view_spec field = {AD_SHAPE(side, side), .space = space};
    ad_view_spec temperatures = {AD_SHAPE(PATTERNS, side, side), .space = space};
    check(ad_view_new(&field, &truth));
    check(ad_view_new(&temperatures, &p.start));
    check(ad_view_new(&temperatures, &p.observed));
    field.adjoint = temperatures.adjoint = true;
    check(ad_view_new(&field, &p.conductivity));
    check(ad_view_new(&temperatures, &p.now));
    check(ad_view_new(&temperatures, &p.next));
    check(ad_view_adjoint(p.conductivity, &gradient));

    /* With no recording open, the same loops just compute. */
    check(ad_parallel_for(AD_BOX({0, side}, {0, side}), draw_truth, &p, NULL));
    check(ad_parallel_for(AD_BOX({0, PATTERNS}, {0, side}, {0, side}), draw_start, p.start, NULL));
    check(ad_deep_copy(truth, p.conductivity));
    observe(&p);
    check(ad_view_fill(p.conductivity, 0.9));

    ad_tape *tape = ad_tape_new();
    const bool exact = passes_taylor_test(&p, tape, gradient, truth);
    const double left = descend(&p, tape, gradient, truth);
    const bool written = write_picture(path, (ad_view *[]){truth, p.conductivity}, (int)side);
    printf("\nThe Taylor test %s. %.1f%% of the first guess's error is left.\n",
           exact ? "passes" : "FAILS", 100 * left);
    printf("%s %s: the true field, then the recovered one.\n",
           written ? "Wrote" : "COULD NOT WRITE", path);

    ad_tape_free(tape);
    ad_view *views[] = {truth, gradient, p.conductivity, p.start, p.observed, p.now, p.next};
    for (size_t i = 0; i < sizeof views / sizeof(ad_view *); i++)
        ad_view_free(views[i]);
    return exact && left < 0.05 && written ? 0 : 1;
}
