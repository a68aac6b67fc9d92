/* The library on many threads at once, for ThreadSanitizer to watch. Results are
 * checked too, so the tests also mean something without it. */
#include <adtape.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS = 6,
    ROUNDS = 8,
    ITEMS = 20000
};

static void require(bool holds, const char *claim, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s does not hold; last error: %s\n", __FILE__, line, claim,
            ad_last_error());
    _Exit(EXIT_FAILURE);
}
#define REQUIRE(claim) require(claim, #claim, __LINE__)
#define OK(call) REQUIRE((call) == AD_OK)

static bool is_near(double got, double want)
{
    return fabs(got - want) <= 1e-11 * fabs(want);
}

static pthread_barrier_t start;
static ad_program *program;
static ad_view *shared_inputs;

static void record_on_own_tapes(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        ad_tape *tape = ad_tape_new();
        OK(ad_tape_begin(tape));
        const ad_real x = ad_input(thread + 1);
        ad_real y = ad_const(0);
        ad_region_begin("sum");
        for (int i = 0; i < 20000; i++)
            y = ad_add(y, ad_mul(x, x));
        ad_region_end();
        OK(ad_tape_end(tape));
        double slope = 0;
        OK(ad_grad(tape, y, &x, 1, &slope));
        REQUIRE(slope == 40000.0 * (thread + 1));
        ad_tape_free(tape);
    }
}

/* Gamma is positive at 0.5 and negative at -0.5. C's lgamma would store that sign in a global. */
static void take_lgamma(int thread)
{
    const double at = thread % 2 ? 0.5 : -0.5, gamma = thread % 2 ? sqrt(M_PI) : 2 * sqrt(M_PI);
    for (int i = 0; i < 1000; i++)
        REQUIRE(is_near(ad_value(ad_lgamma(at)), log(gamma)));
    REQUIRE(signgam == 0);
}

static void keep_own_errors(int thread)
{
    REQUIRE((thread % 2 ? ad_tape_begin(NULL) : ad_view_new(NULL, NULL)) == AD_ERROR_ARGUMENT);
    pthread_barrier_wait(&start);
    REQUIRE(strstr(ad_last_error(), thread % 2 ? "tape is NULL" : "ad_view_new") != NULL);
}

/* scale * x + lgamma(x), with a guard that x > 0. */
static void formula(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    const ad_real x = arguments[1][0];
    results[0][0] = ad_is_gt(x, 0) ? ad_add(ad_mul(arguments[0][0], x), ad_lgamma(x)) : x;
}

/* Every x is 3. With no model, it replays the program that all threads share. */
static void run_batch(ad_model *model, int thread, bool differentiate)
{
    double scale = thread, slope = 0, total = 0;
    ad_view *p = NULL, *x = NULL, *sum = NULL;
    OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1), .adjoint = true}, &scale, &slope, &p));
    OK(ad_subview(shared_inputs, AD_SLICES(AD_SLICE(thread, ITEMS), AD_ALL), &x));
    OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum));
    const ad_batch_options options = {.threads = 1 + thread % 3};
    if (model)
        OK(ad_model_grad(model, AD_VIEWS(p, x), &sum, 1, &options));
    else
        OK((differentiate ? ad_batch_grad : ad_batch_eval)(program, AD_VIEWS(p, x), &sum, 1,
                                                           &options));
    REQUIRE(is_near(total, (ITEMS - thread) * (3 * scale + M_LN2)));
    REQUIRE(slope == (differentiate ? 3 * (ITEMS - thread) : 0));
    ad_view_free(p);
    ad_view_free(x);
    ad_view_free(sum);
}

/* No thread has run the program before, so they race to prepare it. */
static void replay_one_program(int thread)
{
    for (int round = 0; round < ROUNDS; round++)
        run_batch(NULL, thread, (round + thread / 2) % 2);
}

static void run_own_models(int thread)
{
    ad_model *model = NULL;
    OK(ad_model_new(formula, NULL, AD_WIDTHS(1, 1), AD_WIDTHS(1), NULL, &model));
    run_batch(model, thread, true);
    ad_model_free(model);
}

static const struct {
    const char *name;
    void (*body)(int thread);
} tests[] = {
    {"tapes on many threads", record_on_own_tapes},
    {"lgamma on many threads", take_lgamma},
    {"each thread has its own last error", keep_own_errors},
    {"one program replayed from many threads", replay_one_program},
    {"models on many threads", run_own_models},
};

static void *run_tests(void *argument)
{
    const int thread = *(int *)argument;
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        pthread_barrier_wait(&start);
        tests[i].body(thread);
        pthread_barrier_wait(&start);
        if (thread == 0)
            printf("ok: %s\n", tests[i].name);
    }
    return NULL;
}

static void prepare_shared_objects(void)
{
    ad_tape *tape = ad_tape_new();
    OK(ad_tape_begin(tape));
    const ad_real scale = ad_input(1), x = ad_input(1);
    ad_real y;
    formula((const ad_real *[]){&scale, &x}, (ad_real *[]){&y}, NULL);
    OK(ad_tape_end(tape));
    OK(ad_compile(tape, AD_SPANS({&scale, 1}, {&x, 1}), AD_SPANS({&y, 1}), NULL, &program));
    ad_tape_free(tape);
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(ITEMS, 1)}, &shared_inputs));
    double *inputs = ad_view_data(shared_inputs);
    for (int i = 0; i < ITEMS; i++)
        inputs[i] = 3;
}

int main(void)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    prepare_shared_objects();
    REQUIRE(pthread_barrier_init(&start, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        REQUIRE(pthread_create(&threads[i], NULL, run_tests, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    REQUIRE(signgam == 0);
    ad_view_free(shared_inputs);
    ad_program_free(program);
    return EXIT_SUCCESS;
}
