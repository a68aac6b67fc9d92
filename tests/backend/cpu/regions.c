/* Both tiers of the CPU executor on code with regions, against the reference interpreter. */
#include "backend/cpu/random_code.h"
#include "backend/cpu/tiers.h"
#include "ir/evaluate.h"
#include "ir/print.h"
#include "support/check.h"

#include <math.h>
#include <string.h>

enum {
    ITEMS = 301, /* more than a chunk, and no whole number of vectors */
    ROWS = ITEMS * RANDOM_WIDTH
};

/* The ports of a random function. */
typedef struct data {
    double of[RANDOM_PORTS][ROWS];
} data;

static const int32_t list[RANDOM_WIDTH] = {3, -1, 0, 7, 2};

static void fill(data *d)
{
    memset(d, 0, sizeof *d);
    for (int k = 0; k < ROWS; k++) {
        d->of[RANDOM_INPUTS][k] = k % 97 ? 9 * sin(k * k + 1) : k % 2 ? INFINITY : 0;
        d->of[RANDOM_TABLE][k] = cos(k);
        d->of[RANDOM_LIST][k] = list[k % RANDOM_WIDTH];
    }
}

static void run_random(const ad_ir *bound, const char *set, const char *when, data *d)
{
    fill(d);
    ad_place places[RANDOM_PORTS];
    for (int p = 0; p < RANDOM_PORTS; p++)
        places[p] = (ad_place){.data = p == RANDOM_LIST ? (char *)list : (char *)d->of[p],
                               .column_stride = 1,
                               .strides = {bound->ports.items[p].width}};
    OK(run_in_tier(bound, (tier){set, when},
                   &(ad_launch){.extents = {ITEMS}, .places = places, .threads = 1}));
}

/* The sums are left as 0. */
static void evaluate_random(const ad_ir *function, data *d)
{
    fill(d);
    for (size_t item = 0; item < ITEMS; item++) {
        double *ports[RANDOM_PORTS], terms[RANDOM_WIDTH];
        for (int p = 0; p < RANDOM_PORTS; p++)
            ports[p] = d->of[p] + (p == RANDOM_TABLE || p == RANDOM_LIST ? 0 : item * RANDOM_WIDTH);
        ports[RANDOM_SUMS] = terms;
        d->of[RANDOM_STATUS][item] = evaluate_item(function, ports).status;
    }
}

static bool agree(double a, double b)
{
    return same_bits(&a, &b, 1) || (isnan(a) && isnan(b));
}

/* Returns the first port in which the results differ, or 0. Of a failed item, only the status
 * counts. */
static int first_difference(const data *got, const data *want)
{
    for (int p = RANDOM_STATUS; p >= RANDOM_OUTPUTS; p--)
        for (int k = 0; k < ROWS && p != RANDOM_SUMS; k++) {
            const bool has_failed = want->of[RANDOM_STATUS][k / RANDOM_WIDTH] != 0;
            if (!agree(got->of[p][k], want->of[p][k]) && (!has_failed || p == RANDOM_STATUS))
                return p;
        }
    return 0;
}

static bool has_right_sums(const data *d)
{
    for (int column = 0; column < RANDOM_WIDTH; column++) {
        double sum = 0, size = 0;
        for (int item = 0; item < ITEMS; item++) {
            const double term = d->of[RANDOM_ARRAY][item * RANDOM_WIDTH + column];
            sum += d->of[RANDOM_STATUS][item] != 0 ? 0 : term;
            size += d->of[RANDOM_STATUS][item] != 0 ? 0 : fabs(term);
        }
        const double got = d->of[RANDOM_SUMS][column];
        if (isfinite(size) && !(fabs(got - sum) <= 1e-13 * size))
            return false;
    }
    return true;
}

/* ADTAPE_TEST_CODES raises the number of functions, for a longer search. */
static uint64_t how_many(uint64_t usual)
{
    const char *text = getenv("ADTAPE_TEST_CODES");
    return text ? strtoull(text, NULL, 10) : usual;
}

static void expect_agreement(const char *set, const char *when, uint64_t count, bool approximate)
{
    static data want, got;
    for (uint64_t seed = 1; seed <= how_many(count); seed++) {
        AD_SCOPED_IR function = {0}, bound = {0};
        random_function(seed, approximate, &function);
        bind_random_function(&function, &bound);
        if (approximate)
            run_random(&bound, set, "never", &want);
        else
            evaluate_random(&function, &want);
        run_random(&bound, set, when, &got);
        int port = first_difference(&got, &want);
        for (int k = 0; k < RANDOM_WIDTH && approximate; k++)
            port = agree(got.of[RANDOM_SUMS][k], want.of[RANDOM_SUMS][k]) ? port : RANDOM_SUMS;
        if (port || !has_right_sums(&got)) {
            ad_ir_print(&bound, stderr);
            cr_assert_fail("code %d differs in port %d on %s", (int)seed, port, set);
        }
    }
}

static const char *const sets[] = {"avx512", "avx2", "portable"};

TEST(cpu_regions, the_interpreter_agrees_with_the_reference_on_random_code)
{
    for (size_t s = 0; s < COUNT(sets); s++)
        expect_agreement(sets[s], "never", 200, false);
}

TEST(cpu_regions, compiled_code_agrees_with_the_reference_on_random_code)
{
    for (size_t s = 0; s < 2; s++)
        expect_agreement(sets[s], "always", 12, false);
}

TEST(cpu_regions, the_tiers_have_the_same_bits_where_libmvec_is_called)
{
    for (size_t s = 0; s < 2; s++)
        expect_agreement(sets[s], "always", 6, true);
}
