/* Fails every allocation in turn. The call must say so, a second try must be right, and
 * no more may stay allocated than without the failure. Each try is a process of its
 * own, because a loop that is in the cache is not analysed again. */
#include "base/faulty_memory.h"
#include "support/transfer.h"

#include <adtape.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct scene {
    ad_view *x, *y, *order;
    ad_real s;
} scene;

typedef struct report {
    bool injected;
    size_t kept;
} report;

#define TRY(call) (status = status == AD_OK ? (call) : status)

/* y[order[i]] = s x[i] x[0] + x[i - 1] */
static void scatter(const ad_real *i, void *user)
{
    const scene *v = user;
    const ad_real left = ad_select(ad_gt(i[0], 0), ad_load(v->x, ad_sub(i[0], 1)), 0);
    const ad_real factors[] = {v->s, ad_load(v->x, i[0]), ad_load(v->x, 0)};
    ad_store(v->y, ad_load(v->order, i[0]), ad_add(ad_product(factors, 3), left));
}

static void all_pairs(const ad_real *i, ad_real *terms, void *user)
{
    const scene *v = user;
    terms[0] = terms[1] = ad_mul(ad_load(v->x, i[0]), ad_load(v->x, i[1]));
}

/* With x = (1, 2, 3) and s = 2, y is (5, 8, 2). The loss is (sum y)^2 + (max y)^2. */
static ad_status compute(double *got)
{
    static int32_t order[] = {2, 0, 1};
    scene v = {0};
    ad_real results[2] = {0};
    ad_tape *tape = ad_tape_new();
    ad_status status = tape ? AD_OK : AD_ERROR_MEMORY;
    TRY(ad_view_new(&(ad_view_spec){AD_SHAPE(3), .adjoint = true}, &v.x));
    TRY(ad_view_mirror(v.x, AD_HOST, &v.y));
    TRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(3), .type = AD_INT32}, order, NULL, &v.order));
    TRY(write_view(v.x, (double[]){1, 2, 3}));
    TRY(ad_tape_begin(tape));
    TRY(ad_inputs(&v.s, (double[]){2}, 1));
    TRY(ad_parallel_for(AD_BOX({0, 3}), scatter, &v, NULL));
    TRY(ad_deep_copy(v.x, v.y));
    TRY(ad_parallel_reduce(AD_BOX({0, 3}, {0, 3}), all_pairs, &v, AD_REDUCTIONS(AD_SUM, AD_MAXIMUM),
                           NULL, results));
    TRY(ad_store(v.x, 1, 0));
    const ad_real loss = status == AD_OK ? ad_add(results[0], results[1]) : ad_const(0);
    TRY(ad_tape_end(tape));
    TRY(ad_grad(tape, loss, &v.s, 1, &got[1]));
    TRY(read_view_adjoint(v.x, &got[2]));
    got[0] = ad_peek(loss);
    ad_view_free(v.x);
    ad_view_free(v.y);
    ad_view_free(v.order);
    ad_tape_free(tape);
    return status;
}

typedef struct row {
    ad_view *x;
    ad_real i;
} row;

static void add_product(ad_real k, ad_real *sum, void *user)
{
    const row *r = user;
    *sum = ad_fma(ad_load(r->x, ad_add(r->i, k)), r->i, *sum);
}

static void sum_window(const ad_real *i, ad_real *terms, void *x)
{
    ad_for(0, 100, terms, 1, add_product, &(row){.x = x, .i = i[0]});
}

/* Gives the derivative for x[50] of the sum of i x[i + k], which takes an interchanged loop. */
static ad_status compute_windows(double *got)
{
    double adjoints[102] = {0};
    ad_view *x = NULL;
    ad_real sum = {0};
    ad_tape *tape = ad_tape_new();
    ad_status status = tape ? AD_OK : AD_ERROR_MEMORY;
    TRY(ad_view_new(&(ad_view_spec){AD_SHAPE(102), .adjoint = true}, &x));
    TRY(ad_tape_begin(tape));
    TRY(ad_parallel_reduce(AD_BOX({0, 3}), sum_window, x, AD_REDUCTIONS(AD_SUM), NULL, &sum));
    TRY(ad_tape_end(tape));
    TRY(ad_grad(tape, sum, NULL, 0, NULL));
    TRY(read_view_adjoint(x, adjoints));
    *got = adjoints[50];
    ad_view_free(x);
    ad_tape_free(tape);
    return status;
}

static ad_status compute_both(double *got)
{
    const ad_status status = compute(got);
    return status == AD_OK ? compute_windows(&got[5]) : status;
}

static bool try_twice(long first, bool lasting, report *out)
{
    const double want[] = {289, 228, 546, 106, 92, 3};
    double got[6];
    memory_fail_at(first, lasting);
    ad_status status = compute_both(got);
    out->injected = memory_recover();
    if (status == AD_ERROR_MEMORY && out->injected && strstr(ad_last_error(), "memory"))
        status = compute_both(got);
    out->kept = memory_leaks();
    bool right = status == AD_OK;
    for (size_t k = 0; right && k < sizeof want / sizeof *want; k++)
        right = got[k] == want[k];
    if (!right)
        printf("status %d, or wrong numbers; the last error was: %s\n", status, ad_last_error());
    return right;
}

static bool try_apart(long first, bool lasting, report *out)
{
    int status;
    const pid_t child = fork();
    if (child == 0)
        _Exit(try_twice(first, lasting, out) ? EXIT_SUCCESS : EXIT_FAILURE);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    report *seen =
        mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (seen == MAP_FAILED || !try_apart(LONG_MAX, false, seen))
        return EXIT_FAILURE;
    const size_t cached = seen->kept;
    long tries = 0;
    do {
        const long first = tries / 2;
        if (!try_apart(first, tries % 2, seen) || seen->kept > cached) {
            printf("failed at allocation %ld; %zu blocks stayed, of %zu allowed\n", first,
                   seen->kept, cached);
            return EXIT_FAILURE;
        }
        tries++;
    } while (seen->injected);
    printf("each of %ld allocations may fail\n", tries / 2);
    return tries > 1000 ? EXIT_SUCCESS : EXIT_FAILURE;
}
