/* Models whose loops are steps in time. */
#include "ir/reroll/models.h"

#include <math.h>

/* The likelihood of a GARCH(1, 1) model, with the returns as data. */
static void garch(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real variance = p[0], total = ad_const(0);
    for (int t = 0; t < 1000; t++) {
        const ad_real error = ad_sub(z[t], p[3]), square = ad_mul(error, error);
        total = ad_add(total, ad_add(ad_log(variance), ad_div(square, variance)));
        variance = ad_add(p[0], ad_add(ad_mul(p[1], square), ad_mul(p[2], variance)));
    }
    y[0] = total;
}

static void lorenz(const ad_real *p, double t, const ad_real *x, ad_real *slope)
{
    slope[0] = ad_add(ad_mul(p[0], ad_sub(x[1], x[0])), sin(t));
    slope[1] = ad_sub(ad_mul(x[0], ad_sub(p[1], x[2])), x[1]);
    slope[2] = ad_sub(ad_mul(x[0], x[1]), ad_mul(p[2], x[2]));
}

/* The classical Runge-Kutta method, with a forcing term. Every tenth state is a result. */
static void runge_kutta(const ad_real *p, const ad_real *z, ad_real *y)
{
    const double h = 0.01, part[] = {0, 0.5, 0.5, 1}, weight[] = {1, 2, 2, 1};
    ad_real x[3] = {z[0], z[1], z[2]};
    for (int step = 0; step < 400; step++) {
        ad_real k[4][3], stage[3];
        for (int s = 0; s < 4; s++) {
            for (int i = 0; i < 3; i++)
                stage[i] = s ? ad_add(x[i], ad_mul(part[s] * h, k[s - 1][i])) : x[i];
            lorenz(p, (step + part[s]) * h, stage, k[s]);
        }
        for (int i = 0; i < 3; i++)
            for (int s = 0; s < 4; s++)
                x[i] = ad_add(x[i], ad_mul(h * weight[s] / 6, k[s][i]));
        if (step % 10 == 9)
            y[step / 10] = x[0];
    }
}

/* A method of Adams and Bashforth, which uses the slopes of four steps. */
static void multistep(const ad_real *p, const ad_real *z, ad_real *y)
{
    const double weight[] = {55, -59, 37, -9};
    ad_real x = z[0], slopes[4] = {z[1], z[1], z[1], z[1]};
    for (int step = 0; step < 600; step++) {
        slopes[step % 4] = ad_sub(p[0], ad_mul(p[1], ad_sin(x)));
        for (int back = 0; back < 4; back++)
            x = ad_fma(0.01 * weight[back] / 24, slopes[(step + 4 - back) % 4], x);
    }
    y[0] = x;
}

/* A delay equation, whose history is a ring buffer. */
static void delay(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real history[50], x = z[0];
    for (int k = 0; k < 50; k++)
        history[k] = z[k];
    for (int step = 0; step < 1500; step++) {
        const ad_real old = history[step % 50];
        history[step % 50] = x;
        const ad_real growth = ad_div(ad_mul(p[0], old), ad_add(1, ad_mul(old, old)));
        x = ad_add(x, ad_mul(0.1, ad_sub(growth, ad_mul(p[1], x))));
    }
    y[0] = x;
}

/* A Kalman filter for a position and a speed, with observations as constants, some of them missing.
 */
static void kalman(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real x = z[0], v = z[1], a = ad_const(1), b = ad_const(0), c = ad_const(1);
    ad_real likelihood = ad_const(0);
    for (size_t t = 0; t < 500; t++) {
        x = ad_fma(0.1, v, x);
        a = ad_add(ad_add(a, ad_mul(0.1, ad_add(ad_mul(2, b), ad_mul(0.1, c)))), p[0]);
        b = ad_fma(0.1, c, b);
        c = ad_add(c, p[1]);
        if (scattered(t + 1000) > 0.7)
            continue;
        const ad_real s = ad_add(a, p[2]), error = ad_sub(scattered(t), x);
        const ad_real gain = ad_div(a, s), speed_gain = ad_div(b, s);
        likelihood = ad_sub(likelihood, ad_add(ad_log(s), ad_div(ad_mul(error, error), s)));
        x = ad_fma(gain, error, x);
        v = ad_fma(speed_gain, error, v);
        c = ad_sub(c, ad_mul(speed_gain, b));
        b = ad_sub(b, ad_mul(gain, b));
        a = ad_sub(a, ad_mul(gain, a));
    }
    y[0] = likelihood;
}

static ad_real grown(ad_real price, ad_real rate, ad_real volatility, ad_real normal)
{
    const double dt = 1.0 / 365;
    const ad_real drift = ad_sub(rate, ad_mul(0.5, ad_mul(volatility, volatility)));
    const ad_real shock = ad_mul(ad_mul(volatility, sqrt(dt)), normal);
    return ad_mul(price, ad_exp(ad_add(ad_mul(drift, dt), shock)));
}

/* An Asian option with one draw a day, a volatility for each month, and a running mean. */
static void asian(const ad_real *p, const ad_real *z, ad_real *y)
{
    (void)z;
    ad_real price = p[0], mean = ad_const(0);
    for (int day = 0; day < 720; day++) {
        price = grown(price, p[1], p[2 + day / 30], ad_random_normal(day));
        mean = ad_add(mean, ad_div(ad_sub(price, mean), day + 1));
    }
    y[0] = ad_fmax(ad_sub(mean, 0.1), 0);
}

/* The same in three loops: for the draws, for the path, and for its sum. */
static void asian_in_stages(const ad_real *p, const ad_real *z, ad_real *y)
{
    (void)z;
    ad_real normals[730], path[731] = {p[0]};
    for (int day = 0; day < 730; day++)
        normals[day] = ad_mul(0.9, ad_random_normal(day));
    for (int day = 0; day < 730; day++)
        path[day + 1] = grown(path[day], p[1], p[2], normals[day]);
    y[0] = ad_fmax(ad_sub(ad_div(ad_sum(path, 731), 731), 0.1), 0);
}

/* A basket of three correlated assets with a barrier, which pays coupons on listed days. */
static void basket(const ad_real *p, const ad_real *z, ad_real *y)
{
    (void)z;
    static const int dates[] = {17, 59, 90, 151, 152, 243, 304, 334, 365, -1};
    const int *date = dates;
    ad_real prices[3] = {p[0], p[1], p[2]}, alive = ad_const(1), value = ad_const(0);
    for (int day = 1; day <= 365; day++) {
        const ad_real common = ad_random_normal(4 * day);
        for (int a = 0; a < 3; a++) {
            const ad_real own =
                ad_mul(ad_sqrt(ad_sub(1, ad_mul(p[3], p[3]))), ad_random_normal(4 * day + 1 + a));
            prices[a] = grown(prices[a], p[4], p[5 + a], ad_fma(p[3], common, own));
        }
        const ad_real worst = ad_fmin(prices[0], ad_fmin(prices[1], prices[2]));
        alive = ad_mul(alive, ad_sigmoid(ad_mul(100, worst)));
        if (day == *date) {
            const ad_real discount = ad_exp(ad_mul(p[4], -day / 365.0));
            value = ad_add(value, ad_mul(ad_mul(alive, discount), ad_fmin(worst, 1)));
            date++;
        }
    }
    y[0] = value;
}

/* A year of one model and a year of another. */
static void two_regimes(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real x = p[0];
    for (int day = 0; day < 365; day++)
        x = grown(x, p[1], p[2], z[day]);
    for (int day = 365; day < 730; day++)
        x = ad_fma(0.01, ad_fma(ad_sqrt(ad_fabs(x)), z[day], ad_exp(ad_sub(p[3], x))), x);
    y[0] = x;
}

/* A branch in each turn, which holds at every point that the tests use. */
static void guarded(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real x = p[0];
    for (int t = 0; t < 500; t++) {
        x = ad_add(ad_mul(p[1], ad_tanh(x)), z[t]);
        if (ad_is_lt(x, 5))
            x = ad_mul(x, 0.75);
    }
    y[0] = x;
}

static int cube(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = x[0] * x[0] * x[0] + x[1];
    y[1] = x[0] * x[1];
    return 0;
}

static int cube_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                         const double *y_adjoint, size_t m, void *user)
{
    (void)n, (void)m, (void)y, (void)user;
    x_adjoint[0] = 3 * x[0] * x[0] * y_adjoint[0] + x[1] * y_adjoint[1];
    x_adjoint[1] = y_adjoint[0] + x[0] * y_adjoint[1];
    return 0;
}

/* A user's function, in two turns of every three. */
static void calling(const ad_real *p, const ad_real *z, ad_real *y)
{
    const ad_external_spec spec = {
        .name = "cube", .forward = cube, .pullback = cube_pullback, .replayable = true};
    ad_real x = p[0];
    for (int t = 0; t < 600; t++) {
        ad_real out[2] = {x, z[t]};
        if (t % 3)
            ad_external(&spec, (ad_real[]){x, z[t]}, 2, out, 2);
        x = ad_mul(0.5, ad_sin(ad_add(out[0], out[1])));
    }
    y[0] = x;
}

/* A local volatility, from a table with a row for each period. */
static void local_volatility(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real knots[20], x = p[0];
    for (int k = 0; k < 20; k++)
        knots[k] = ad_const(0.01 * k * k);
    for (size_t day = 0; day < 300; day++)
        x = grown(x, p[1], ad_interpolate(x, knots, p + 2 + 20 * (day / 50), 20), z[day]);
    y[0] = x;
}

/* A long run of dates with no state but the sum: a ladder of bonds on a curve of twelve rates. */
static void bond_ladder(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real total = ad_const(0);
    for (int bond = 0; bond < 60; bond++) {
        ad_real price = ad_const(0);
        for (int k = 1; k <= bond + 1; k++) {
            const double t = 0.5 * k + 0.003 * bond, position = t / 3;
            const int node = (int)position;
            const double w = position - node;
            const ad_real rate = ad_add(ad_mul(1 - w, p[node]), ad_mul(w, p[node + 1]));
            const ad_real discount = ad_exp(ad_mul(ad_add(rate, z[0]), -0.05 * t));
            price = ad_add(price, ad_mul(k == bond + 1 ? 1.02 : 0.02, discount));
        }
        total = ad_add(total, ad_mul(z[1 + bond], price));
    }
    y[0] = total;
}

/* An epidemic, with eight equal steps a day and a contact rate for each fortnight. */
static void epidemic(const ad_real *p, const ad_real *z, ad_real *y)
{
    (void)z;
    ad_real healthy = ad_const(0.99), ill = ad_mul(p[0], 0.01);
    for (size_t day = 0; day < 120; day++) {
        for (int step = 0; step < 8; step++) {
            const ad_real infected = ad_mul(ad_mul(p[2 + day / 14], healthy), ill);
            healthy = ad_sub(healthy, ad_mul(0.125, infected));
            ill = ad_add(ill, ad_mul(0.125, ad_sub(infected, ad_mul(p[1], ill))));
        }
        y[2 * day] = healthy;
        y[2 * day + 1] = ill;
    }
}

const model stepping_models[] = {{"garch", garch, 4, 1000, 1, 70},
                                 {"runge_kutta", runge_kutta, 3, 3, 40, 400},
                                 {"multistep", multistep, 2, 2, 1, 70},
                                 {"delay", delay, 2, 50, 1, 1000},
                                 {"kalman", kalman, 3, 2, 1, 250},
                                 {"asian", asian, 26, 0, 1, 600},
                                 {"asian_in_stages", asian_in_stages, 3, 0, 1, 120},
                                 {"basket", basket, 8, 0, 1, 300},
                                 {"two_regimes", two_regimes, 4, 730, 1, 100},
                                 {"guarded", guarded, 2, 500, 1, 50},
                                 {"calling", calling, 1, 600, 1, 100},
                                 {"local_volatility", local_volatility, 122, 300, 1, 300},
                                 {"bond_ladder", bond_ladder, 12, 61, 1, 200},
                                 {"epidemic", epidemic, 11, 0, 240, 150},
                                 {0}};
