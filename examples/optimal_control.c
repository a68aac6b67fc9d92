/* Swings a pole up on a cart, by multiple shooting and Ipopt.
 *
 * The unknowns are the state and the force at the start of each interval, and then the
 * last state. One RK4 step is recorded once. It and its sparse derivatives run as batches,
 * with one item per interval, so the set-up does not grow with their number.
 *
 *   optimal_control [INTERVALS] */
#include <IpStdCInterface.h>
#include <adtape.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The angle is 0 where the pole hangs down. */
enum {
    POSITION,
    ANGLE,
    SPEED,
    SPIN,
    STATES,
    FORCE = STATES,
    WIDTH /* the unknowns of one interval */
};

/* The step's results, as bits. */
enum {
    COST = 1,
    END_STATE = 2
};

static const double cart = 1, pole = 0.3, length = 0.5, gravity = 9.81, duration = 2;
static const double goal[STATES] = {1, M_PI, 0, 0}, most_force = 20, track = 2;

static int intervals = 50;
static ad_program *step, *cost_gradient, *step_jacobian, *step_hessian;
static ad_pattern *jacobian_pattern, *hessian_pattern;
static ad_view *starts, *total_cost, *ends, *cost_slopes, *slopes, *curvatures, *factor,
    *multipliers;

static void require(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "%s\n", ad_last_error());
        exit(EXIT_FAILURE);
    }
}

static void rates(const ad_real *x, ad_real force, ad_real *rate)
{
    const ad_real s = ad_sin(x[ANGLE]), c = ad_cos(x[ANGLE]);
    const ad_real pull = ad_add(ad_mul(length, ad_mul(x[SPIN], x[SPIN])), ad_mul(gravity, c));
    rate[POSITION] = x[SPEED];
    rate[ANGLE] = x[SPIN];
    rate[SPEED] = ad_div(ad_add(force, ad_mul(ad_mul(pole, s), pull)),
                         ad_add(cart, ad_mul(pole, ad_mul(s, s))));
    rate[SPIN] = ad_div(ad_add(ad_mul(c, rate[SPEED]), ad_mul(gravity, s)), -length);
}

static void runge_kutta(const ad_real *start, double h, ad_real *end)
{
    static const double reach[] = {0.5, 0.5, 1, 0}, weight[] = {1, 2, 2, 1};
    ad_real stage[STATES], rate[STATES];
    for (int i = 0; i < STATES; i++)
        stage[i] = end[i] = start[i];
    for (int k = 0; k < 4; k++) {
        rates(stage, start[FORCE], rate);
        for (int i = 0; i < STATES; i++) {
            stage[i] = ad_add(start[i], ad_mul(reach[k] * h, rate[i]));
            end[i] = ad_add(end[i], ad_mul(weight[k] * h / 6, rate[i]));
        }
    }
}

static ad_view *view(ad_view_spec spec)
{
    ad_view *made;
    require(ad_view_new(&spec, &made));
    return made;
}

static void set_up(void)
{
    const double h = duration / intervals;
    ad_real start[WIDTH], end[STATES];
    ad_tape *tape = ad_tape_new();
    require(ad_tape_begin(tape));
    ad_inputs(start, (double[WIDTH]){0}, WIDTH);
    runge_kutta(start, h, end);
    const ad_real cost = ad_mul(h, ad_mul(start[FORCE], start[FORCE]));
    require(ad_tape_end(tape));
    require(ad_compile(tape, AD_SPANS({start, WIDTH}), AD_SPANS({&cost, 1}, {end, STATES}), NULL,
                       &step));
    ad_tape_free(tape);

    const ad_derive_options of_cost = {.passive_results = END_STATE, .highest_only = true};
    const ad_derive_options of_end = {.passive_results = COST, .highest_only = true};
    const ad_derive_options lagrangian = {.weighted = true, .highest_only = true};
    require(ad_program_jacobian(step, &of_cost, &cost_gradient));
    require(ad_program_sparse_jacobian(step, &of_end, &step_jacobian, &jacobian_pattern));
    require(ad_program_sparse_hessian(step, &lagrangian, &step_hessian, &hessian_pattern));

    /* A view of rank 1 is shared by all intervals, or is the sum over them. */
    total_cost = view((ad_view_spec){AD_SHAPE(1)});
    factor = view((ad_view_spec){AD_SHAPE(1)});
    starts = view((ad_view_spec){AD_SHAPE(intervals, WIDTH)});
    ends = view((ad_view_spec){AD_SHAPE(intervals, STATES)});
    multipliers = view((ad_view_spec){AD_SHAPE(intervals, STATES)});
    cost_slopes = view((ad_view_spec){AD_SHAPE(intervals, WIDTH)});
    slopes = view((ad_view_spec){AD_SHAPE(intervals, (int64_t)jacobian_pattern->entry_count)});
    curvatures = view((ad_view_spec){AD_SHAPE(intervals, (int64_t)hessian_pattern->entry_count)});
}

/* Ipopt's arrays hold a view's elements, and may go on after them. */
static size_t bytes(const ad_view *part)
{
    const ad_view_spec *spec = ad_view_describe(part);
    return sizeof(double) * (size_t)(spec->extents[0] * (spec->rank == 2 ? spec->extents[1] : 1));
}

/* Runs a program at the unknowns w, and reads one of its results. A callback that
 * returns false, as here after a NaN, makes Ipopt try a shorter step. */
static Bool run(const ad_program *program, const double *w, ad_view *const *arguments,
                size_t argument_count, ad_view *const *results, size_t result_count,
                ad_view *wanted, double *values)
{
    ad_batch_report report;
    require(ad_view_write(starts, w, bytes(starts)));
    require(ad_batch_eval(program, arguments, argument_count, results, result_count,
                          &(ad_batch_options){.report = &report}));
    require(ad_view_read(wanted, values, bytes(wanted)));
    return report.nonfinite == 0;
}

static Bool objective(Index n, Number *w, Bool new_w, Number *value, void *user)
{
    return run(step, w, AD_VIEWS(starts), AD_VIEWS(total_cost, ends), total_cost, value);
}

static Bool gradient(Index n, Number *w, Bool new_w, Number *values, void *user)
{
    memset(values + n - STATES, 0, STATES * sizeof *values);
    return run(cost_gradient, w, AD_VIEWS(starts), AD_VIEWS(cost_slopes), cost_slopes, values);
}

/* The unknown that constraint j ties an interval's end to: the next interval's start. */
static int next_start(int j)
{
    return (j / STATES + 1) * WIDTH + j % STATES;
}

static Bool gaps(Index n, Number *w, Bool new_w, Index m, Number *values, void *user)
{
    const Bool finite = run(step, w, AD_VIEWS(starts), AD_VIEWS(total_cost, ends), ends, values);
    for (int j = 0; j < m; j++)
        values[j] -= w[next_start(j)];
    return finite;
}

/* Lists one step's pattern for each interval, down the diagonal. */
static void repeat(const ad_pattern *pattern, Index *rows, Index *columns)
{
    for (int k = 0; k < intervals; k++)
        for (size_t e = 0; e < pattern->entry_count; e++) {
            *rows++ = k * (int)pattern->row_count + pattern->rows[e];
            *columns++ = k * WIDTH + pattern->columns[e];
        }
}

/* The steps' entries come first, and then a -1 for each constraint. */
static Bool jacobian(Index n, Number *w, Bool new_w, Index m, Index count, Index *rows,
                     Index *columns, Number *values, void *user)
{
    if (values) {
        for (int j = 0; j < m; j++)
            values[count - m + j] = -1;
        return run(step_jacobian, w, AD_VIEWS(starts), AD_VIEWS(slopes), slopes, values);
    }
    repeat(jacobian_pattern, rows, columns);
    for (int j = 0; j < m; j++) {
        rows[count - m + j] = j;
        columns[count - m + j] = next_start(j);
    }
    return TRUE;
}

static Bool hessian(Index n, Number *w, Bool new_w, Number cost_factor, Index m, Number *lambda,
                    Bool new_lambda, Index count, Index *rows, Index *columns, Number *values,
                    void *user)
{
    if (!values) {
        repeat(hessian_pattern, rows, columns);
        return TRUE;
    }
    require(ad_view_write(factor, &cost_factor, sizeof cost_factor));
    require(ad_view_write(multipliers, lambda, (size_t)m * sizeof *lambda));
    return run(step_hessian, w, AD_VIEWS(starts, factor, multipliers), AD_VIEWS(curvatures),
               curvatures, values);
}

/* Starts from a straight line to the goal. `w` has room for the unknowns, for their two
 * bounds, and for the constraints' bounds, which stay 0. */
static bool solve(int n, double *w, double *cost)
{
    const int m = intervals * STATES;
    double *lower = w + n, *upper = lower + n, *zeros = upper + n;
    for (int i = 0; i < n; i++) {
        const int k = i / WIDTH, part = i % WIDTH;
        const double bound = part == FORCE ? most_force : part == POSITION ? track : 2e19;
        const bool fixed = part != FORCE && (k == 0 || k == intervals);
        w[i] = part == FORCE ? 0 : goal[part] * k / intervals;
        lower[i] = fixed ? w[i] : -bound;
        upper[i] = fixed ? w[i] : bound;
    }
    IpoptProblem problem = CreateIpoptProblem(n, lower, upper, m, zeros, zeros,
                                              intervals * (int)jacobian_pattern->entry_count + m,
                                              intervals * (int)hessian_pattern->entry_count, 0,
                                              objective, gaps, gradient, jacobian, hessian);
    AddIpoptIntOption(problem, "print_level", 3);
    const bool solved =
        IpoptSolve(problem, w, NULL, cost, NULL, NULL, NULL, NULL) == Solve_Succeeded;
    FreeIpoptProblem(problem);
    return solved;
}

/* Applies the forces from rest, one step after another, and returns how far the goal is missed. */
static double simulate(const double *w)
{
    ad_workspace *workspace;
    require(ad_workspace_new(step, &workspace));
    double x[WIDTH] = {0}, miss = 0;
    printf("\n  time  position   angle   force\n");
    for (int k = 0; k < intervals; k++) {
        x[FORCE] = w[k * WIDTH + FORCE];
        if (k % ((intervals + 9) / 10) == 0)
            printf("%6.2f %9.3f %7.3f %7.2f\n", duration * k / intervals, x[POSITION], x[ANGLE],
                   x[FORCE]);
        require(ad_workspace_eval(workspace, AD_ARGUMENTS(x), AD_RESULTS(NULL, x)));
    }
    printf("%6.2f %9.3f %7.3f\n", duration, x[POSITION], x[ANGLE]);
    for (int i = 0; i < STATES; i++)
        miss += fabs(x[i] - goal[i]);
    ad_workspace_free(workspace);
    return miss;
}

int main(int argc, char **argv)
{
    char *rest = "";
    const long wanted = argc > 1 ? strtol(argv[1], &rest, 10) : intervals;
    if (argc > 2 || *rest || wanted < 10 || wanted > 1000000) {
        fprintf(stderr, "usage: optimal_control [INTERVALS], from 10 to 1000000\n");
        return 2;
    }
    intervals = (int)wanted;
    set_up();
    const int n = intervals * WIDTH + STATES;
    double *w = calloc(n, 4 * sizeof *w), cost = NAN;
    const double miss = w && solve(n, w, &cost) ? simulate(w) : NAN;
    printf("\nThe integral of the squared force is %.4f, and the goal is missed by %.1e.\n", cost,
           miss);

    free(w);
    ad_view *const views[] = {starts, total_cost, ends,   cost_slopes,
                              slopes, curvatures, factor, multipliers};
    for (size_t v = 0; v < sizeof views / sizeof(ad_view *); v++)
        ad_view_free(views[v]);
    ad_program_free(step);
    ad_program_free(cost_gradient);
    ad_program_free(step_jacobian);
    ad_program_free(step_hessian);
    ad_pattern_free(jacobian_pattern);
    ad_pattern_free(hessian_pattern);
    return miss < 1e-5 ? EXIT_SUCCESS : EXIT_FAILURE;
}
