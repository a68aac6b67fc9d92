/* Random sequences of operations on views give the scalar tape's values and slopes.
 *
 *   loop_property host|cuda COUNT [SEED]
 *
 * runs the scripts with the seeds SEED, SEED + 1 ..., on several threads. A step that
 * races or goes out of range must be refused; few others may be. The script then
 * runs again without that step. A chain must also give the same numbers when its reverse loops
 * are not fused. With a COUNT of 1, the script is printed. */
#include "script.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOST_THREADS = 2,
    CUDA_THREADS = 8, /* they mostly wait for the compiler */
    MAX_FAILURES = 10,
    ENOUGH_FOR_SHARES = 500,
    MOST_CAUTIOUS_PERCENT = 10,
    LEAST_ACCEPTED_PERCENT = 65,
    EXIT_USAGE = 2,
    EXIT_SKIPPED = 77
};

static ad_space space;
static uint64_t first_seed, count;
static _Atomic uint64_t next, failures, accepted, large, justified, cautious;

static double largest(const double *x, int64_t n, double least)
{
    for (int64_t i = 0; i < n; i++)
        least = fmax(least, fabs(x[i]));
    return least;
}

static bool agree(const script *s, const char *what, int which, const double *got,
                  const double *want, int64_t n, double tolerance)
{
    for (int64_t i = 0; got && i < n; i++)
        if (!(fabs(got[i] - want[i]) <= tolerance)) {
            printf("seed %" PRIu64 ": entry %" PRId64 " of %s %d is %.17g, not %.17g\n", s->seed, i,
                   what, which, got[i], want[i]);
            return false;
        }
    return true;
}

static bool outcomes_agree(const script *s, const outcome *got, const outcome *want)
{
    const double tolerance = 1e-9;
    bool same = true;
    for (int a = 0; same && a < s->array_count; a++) {
        const int64_t n = s->arrays[a].size;
        same = agree(s, "array", a, got->values[a], want->values[a], n,
                     tolerance * largest(want->values[a], n, 1));
    }
    for (int a = 0; same && a < s->array_count; a++) {
        const int64_t n = s->arrays[a].size;
        same = agree(s, "adjoint", a, got->adjoints[a], want->adjoints[a], n,
                     (s->arrays[a].float32 ? 1e-4 : tolerance) * largest(want->adjoints[a], n, 1));
    }
    return same &&
           agree(s, "loss", 0, &got->loss, &want->loss, 1,
                 tolerance * largest(&want->loss, 1, 1)) &&
           agree(s, "gradient", 0, got->slopes, want->slopes, SCALARS,
                 tolerance * largest(want->slopes, SCALARS, 1));
}

static bool same_unfused(const script *s, const outcome *got)
{
    outcome want = {0};
    allow_fusing(false);
    bool same = run_on_views(s, space, &want) == s->step_count &&
                agree(s, "unfused gradient", 0, got->slopes, want.slopes, SCALARS, 0);
    allow_fusing(true);
    for (int a = 0; same && a < s->array_count; a++)
        same = agree(s, "unfused adjoint", a, got->adjoints[a], want.adjoints[a], s->arrays[a].size,
                     0);
    outcome_free(&want);
    return same;
}

static bool passes(script *s)
{
    for (;;) {
        outcome got = {0}, want = {0};
        const int refused = run_on_views(s, space, &got);
        if (count == 1 && refused < s->step_count)
            printf("step %d: %s\n", refused, ad_last_error());
        const int illegal = run_on_scalars(s, &want);
        const bool ran = refused == s->step_count;
        const bool same = ran && illegal == refused && outcomes_agree(s, &got, &want) &&
                          (!s->is_chain || same_unfused(s, &got));
        outcome_free(&got);
        outcome_free(&want);
        if (illegal < refused)
            printf("seed %" PRIu64 ": step %d is illegal, but was accepted\n", s->seed, illegal);
        if (illegal < refused || ran)
            return same;
        atomic_fetch_add(illegal == refused ? &justified : &cautious, 1);
        s->steps[refused].dropped = true;
    }
}

static void *work(void *unused)
{
    script *s = allocate(1, sizeof *s);
    for (uint64_t i; (i = next++) < count && failures < MAX_FAILURES;) {
        script_generate(s, first_seed + i);
        failures += !passes(s);
        for (const step *p = s->steps; p < s->steps + s->step_count; p++) {
            accepted += !p->dropped && p->kind <= SINGLE;
            large += !p->dropped && step_items(p) > 2048;
        }
        if (count == 1)
            script_print(s);
    }
    free(s);
    return unused;
}

static bool parse(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && !*end;
}

int main(int argc, char **argv)
{
    setenv("ADTAPE_VERIFY", "1", 1);
    if (argc < 3 || argc > 4 || (strcmp(argv[1], "host") != 0 && strcmp(argv[1], "cuda") != 0) ||
        !parse(argv[2], &count) || !count || (argc == 4 && !parse(argv[3], &first_seed))) {
        fprintf(stderr, "usage: %s host|cuda COUNT [SEED]\n", argv[0]);
        return EXIT_USAGE;
    }
    space = strcmp(argv[1], "cuda") == 0 ? AD_CUDA : AD_HOST;
    if (ad_space_check(space) != AD_OK) {
        printf("no GPU: %s\n", ad_last_error());
        return getenv("ADTAPE_REQUIRE_GPU") ? EXIT_FAILURE : EXIT_SKIPPED;
    }
    pthread_t threads[CUDA_THREADS];
    const int thread_count = space == AD_CUDA ? CUDA_THREADS : HOST_THREADS;
    for (int t = 0; t < thread_count; t++)
        if (pthread_create(&threads[t], NULL, work, NULL) != 0)
            abort();
    for (int t = 0; t < thread_count; t++)
        pthread_join(threads[t], NULL);

    const uint64_t loops = accepted + justified + cautious;
    printf("%" PRIu64 " scripts failed. Of %" PRIu64 " loops, %" PRIu64 " ran (%" PRIu64
           " of them large), %" PRIu64 " were refused rightly and %" PRIu64 " out of caution\n",
           (uint64_t)failures, loops, (uint64_t)accepted, (uint64_t)large, (uint64_t)justified,
           (uint64_t)cautious);
    printf("%" PRIu64 " pairs were fused, %" PRIu64 " of them with shifts and %" PRIu64
           " onto an earlier fusion\n",
           (uint64_t)fused.all, (uint64_t)fused.shifted, (uint64_t)fused.longer);
    const bool enough =
        count < ENOUGH_FOR_SHARES || (large && justified && fused.shifted && fused.longer &&
                                      100 * cautious <= MOST_CAUTIOUS_PERCENT * loops &&
                                      100 * accepted >= LEAST_ACCEPTED_PERCENT * loops);
    if (!enough)
        puts("too many loops were refused, or too few kinds were tried");
    return failures || !enough ? EXIT_FAILURE : EXIT_SUCCESS;
}
