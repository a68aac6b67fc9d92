/* Fails every allocation in turn. The call must say so, the same call must then
 * succeed on the same objects, the results must be right, and nothing may leak.
 * Scenarios use no fixtures, whose allocations would fail too. */
#include "faulty_memory.h"
#include "support/check.h"

static bool ran_out(ad_status status)
{
    if (status == AD_OK)
        return false;
    const bool injected = memory_recover();
    cr_assert(status == AD_ERROR_MEMORY && injected, "status %d: %s", status, ad_last_error());
    CONTAINS(ad_last_error(), "memory");
    return true;
}

#define RETRY(call) OK(ran_out(call) ? (call) : AD_OK)

static void fail_each_allocation(void (*scenario)(void), long least)
{
    scenario(); /* what the library keeps for the whole process is no leak */
    for (int lasting = 0; lasting < 2; lasting++) {
        long first = 0;
        for (bool failed = true; failed; first++) {
            memory_fail_at(first, lasting);
            scenario();
            failed = memory_recover();
            const size_t leaks = memory_leaks();
            cr_assert_eq(leaks, 0, "%zu blocks leaked after allocation %ld failed", leaks, first);
        }
        cr_expect_gt(first, least, "only %ld allocations were seen", first - 1);
    }
}

static ad_status make_tape(ad_tape **tape)
{
    *tape = ad_tape_new();
    return *tape ? AD_OK : AD_ERROR_MEMORY;
}

typedef struct recording {
    ad_tape *tape;
    ad_real x[2], y;
} recording;

static ad_status record(recording *made, scalar_function function)
{
    const ad_status status = ad_tape_begin(made->tape);
    if (status != AD_OK)
        return status;
    ad_inputs(made->x, DOUBLES(3, 4), 2);
    made->y = function(made->x);
    return ad_tape_end(made->tape);
}

static recording recorded(scalar_function function, double first_slope, double second_slope)
{
    recording made = {0};
    RETRY(make_tape(&made.tape));
    RETRY(record(&made, function));
    double gradient[2];
    RETRY(ad_grad(made.tape, made.y, made.x, 2, gradient));
    ALL_NEAR(gradient, DOUBLES(first_slope, second_slope), 2, 1e-14);
    return made;
}

static ad_real many_blocks(const ad_real *x)
{
    ad_real y = ad_const(0);
    for (int i = 0; i < 30000; i++)
        y = ad_add(y, ad_dot(x, x, 2));
    return y;
}

static void long_recording(void)
{
    ad_tape_free(recorded(many_blocks, 180000, 240000).tape);
}

TEST(base_out_of_memory, in_a_long_recording)
{
    fail_each_allocation(long_recording, 4);
}

static int square(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *y = *x * *x;
    return 0;
}

static int square_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                           const double *y_adjoint, size_t m, void *user)
{
    (void)n, (void)y, (void)m, (void)user;
    *x_adjoint = 2 * *x * *y_adjoint;
    return 0;
}

static void square_residual(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                            size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *residuals = ad_sub(*root, ad_mul(*x, *x));
}

/* 2 x0^2 + x1^2 + x0 x1 + |x| - 5, by every kind of node that replays. */
static ad_real every_kind(const ad_real *x)
{
    ad_real terms[5] = {0};
    ad_region_begin("rules");
    ad_external(
        &(ad_external_spec){
            .name = "square", .forward = square, .pullback = square_pullback, .replayable = true},
        x, 1, &terms[0], 1);
    ad_implicit(
        &(ad_implicit_spec){
            .name = "root", .solve = square, .residual = square_residual, .replayable = true},
        x + 1, 1, &terms[1], 1);
    terms[2] = ad_rule(ad_mul(x[0], x[0]), x, (ad_real[]){ad_mul(2, x[0])}, 1);
    ad_region_end();
    ad_region_begin("fused");
    terms[3] = ad_is_gt(x[0], 0) ? ad_product(x, 2) : x[0];
    terms[4] = ad_select(ad_gt(x[1], 0), ad_sub(ad_norm(x, 2), 5), 0);
    ad_region_end();
    return ad_sum(terms, COUNT(terms));
}

static ad_real preaccumulated(const ad_real *x)
{
    if (ad_preaccumulate_begin("stretch") != AD_OK)
        return x[0];
    ad_real y = ad_mul(x[0], ad_squared_norm(x, 2));
    ad_preaccumulate_end(&y, 1);
    return y;
}

static ad_real checked(const ad_real *x, size_t n, void *user)
{
    (void)user;
    return ad_norm(x, n);
}

static FILE *sink;

static void rules_and_inspection(void)
{
    ad_tape_free(recorded(preaccumulated, 43, 24).tape);
    const recording made = recorded(every_kind, 16.6, 11.8);
    ad_stats stats;
    ad_finding finding;
    ad_program *program = NULL;
    RETRY(ad_tape_stats(made.tape, "fused", &stats));
    cr_expect_eq(stats.guards, 1);
    RETRY(ad_tape_find_nonfinite(made.tape, made.y, &finding));
    cr_expect_eq(finding.kind, AD_FOUND_NOTHING);
    RETRY(ad_tape_print(made.tape, AD_FORMAT_GRAPHVIZ, sink));
    RETRY(ad_compile(made.tape, AD_SPANS({made.x, 2}), AD_SPANS({&made.y, 1}), NULL, &program));
    RETRY(ad_program_print(program, AD_FORMAT_LISTING, sink));
    RETRY(ad_grad_check(checked, NULL, DOUBLES(3, 4), 2, NULL));
    ad_program_free(program);
    ad_tape_free(made.tape);
}

TEST(base_out_of_memory, in_rules_and_inspection)
{
    sink = fopen("/dev/null", "w");
    cr_assert_not_null(sink);
    fail_each_allocation(rules_and_inspection, 20);
    fclose(sink);
}

static void views(void)
{
    double data[] = {1, 2, 3, 4, 5, 6}, got[6];
    ad_view *made[6] = {0};
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(6), .adjoint = true}, data, NULL, &made[0]));
    RETRY(ad_view_mirror(made[0], AD_HOST, &made[1]));
    RETRY(ad_subview(made[0], AD_SLICES(AD_SLICE(0, 3)), &made[2]));
    RETRY(ad_subview(made[0], AD_SLICES(AD_SLICE_EVERY(1, 6, 2)), &made[3]));
    RETRY(ad_view_adjoint(made[1], &made[4]));
    RETRY(ad_view_passive(made[0], &made[5]));
    RETRY(ad_deep_copy(made[3], made[2]));
    RETRY(ad_deep_copy(made[4], made[5]));
    RETRY(read_view_adjoint(made[1], got));
    ALL_SAME(got, 1, 1, 3, 2, 5, 3);
    for (size_t i = 0; i < COUNT(made); i++)
        ad_view_free(made[i]);
}

TEST(base_out_of_memory, in_views)
{
    fail_each_allocation(views, 6);
}

enum {
    MAX_ITEMS = 30000
};

/* Frees the recording. */
static void check_batch(recording made, int items, double value, double first_slope)
{
    static double shared = 3, x[MAX_ITEMS];
    for (int i = 0; i < items; i++)
        x[i] = 4;
    ad_program *program = NULL;
    ad_view *in[2] = {0}, *sum = NULL;
    RETRY(ad_compile(made.tape, AD_SPANS({made.x, 1}, {made.x + 1, 1}), AD_SPANS({&made.y, 1}),
                     NULL, &program));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1), .adjoint = true}, &shared, NULL, &in[0]));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(items, 1)}, x, NULL, &in[1]));
    RETRY(ad_view_new(&(ad_view_spec){AD_SHAPE(1)}, &sum));
    double got[2];
    RETRY(ad_batch_eval(program, in, 2, &sum, 1, NULL));
    RETRY(read_view(sum, &got[0]));
    RETRY(ad_batch_grad(program, in, 2, &sum, 1, &(ad_batch_options){.threads = 2}));
    RETRY(read_view_adjoint(in[0], &got[1]));
    ALL_NEAR(got, DOUBLES(value * items, first_slope * items), 2, 1e-12);
    ad_view_free(sum);
    ad_view_free(in[0]);
    ad_view_free(in[1]);
    ad_program_free(program);
    ad_tape_free(made.tape);
}

/* An implicit root allocates for each item. */
static void few_items(void)
{
    check_batch(recorded(every_kind, 16.6, 11.8), 3, 46, 16.6);
}

static ad_real length(const ad_real *x)
{
    return ad_norm(x, 2);
}

static void items_for_two_threads(void)
{
    check_batch(recorded(length, 0.6, 0.8), MAX_ITEMS, 5, 0.6);
}

TEST(base_out_of_memory, in_compiling_and_replaying)
{
    fail_each_allocation(few_items, 30);
    fail_each_allocation(items_for_two_threads, 30);
}

static void three_paths(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    const ad_real x = arguments[0][0];
    results[0][0] = ad_is_lt(x, 0) ? ad_neg(x) : ad_is_lt(x, 5) ? ad_mul(x, x) : x;
}

static void model(void)
{
    double x[] = {-1, 2, 7, 3, -4}, slopes[5], total;
    ad_model *made = NULL;
    ad_view *in = NULL, *sum = NULL;
    RETRY(ad_model_new(three_paths, NULL, AD_WIDTHS(1), AD_WIDTHS(1),
                       &(ad_model_options){.max_paths = 2}, &made));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(5, 1), .adjoint = true}, x, slopes, &in));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum));
    RETRY(ad_model_grad(made, &in, 1, &sum, 1, NULL));
    ALL_SAME(slopes, -1, 4, 1, 6, -1);
    SAME(total, 25);
    ad_view_free(in);
    ad_view_free(sum);
    ad_model_free(made);
}

TEST(base_out_of_memory, in_a_model)
{
    fail_each_allocation(model, 30);
}

static ad_real noisy(const ad_real *x)
{
    return ad_add(ad_mul(x[0], ad_ceil(ad_random_uniform(0))),
                  ad_mul(x[1], ad_ceil(ad_random_uniform(1))));
}

static int go_on(int64_t done, int64_t total, void *user)
{
    (void)done, (void)total, (void)user;
    return 0;
}

static void draws_and_summaries(void)
{
    const recording made = recorded(noisy, 1, 1);
    double x[] = {3, 4}, total, slopes[2], means[2];
    char bytes[4096];
    size_t size;
    ad_program *program = NULL;
    ad_view *in = NULL, *sum = NULL;
    ad_summary *whole = NULL;
    ad_batch_options options = {.items = 1024, .progress = go_on};
    RETRY(ad_compile(made.tape, AD_SPANS({made.x, 2}), AD_SPANS({&made.y, 1}), NULL, &program));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(2), .adjoint = true}, x, slopes, &in));
    RETRY(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum));
    RETRY(ad_summary_new(&whole));
    RETRY(ad_summary_new(&options.summary));
    for (; options.first_item < 2048; options.first_item += options.items) {
        RETRY(ad_batch_grad(program, &in, 1, &sum, 1, &options));
        OK(ad_summary_pack(options.summary, bytes, sizeof bytes, &size));
        RETRY(ad_summary_merge(whole, bytes, size));
    }
    RETRY(ad_summary_adjoint(whole, 0, means, NULL));
    RETRY(ad_summary_sums(whole, &in, 1, &sum, 1));
    ALL_SAME(means, 1, 1);
    SAME(total, 7 * 2048);
    ad_summary_free(whole);
    ad_summary_free(options.summary);
    ad_view_free(in);
    ad_view_free(sum);
    ad_program_free(program);
    ad_tape_free(made.tape);
}

TEST(base_out_of_memory, in_draws_and_summaries)
{
    fail_each_allocation(draws_and_summaries, 30);
}

static int square_in_place(const ad_user_call *call)
{
    double *x = call->arrays[0].values;
    *x *= *x;
    return 0;
}

static int square_in_place_pullback(const ad_user_call *call)
{
    *(double *)call->arrays[0].adjoint *= 2 * *(const double *)call->arrays[0].before;
    return 0;
}

/* a^2 + (a + b)^2, for x = (a, b) = (3, 1). The kernel owns a block, which must not leak. */
static ad_status record_arrays(ad_tape *tape, ad_view *x, ad_view *ends, ad_view *length,
                               ad_real *y)
{
    ad_status status = write_view(x, DOUBLES(3, 1));
    if (status != AD_OK || (status = ad_tape_begin(tape)) != AD_OK)
        return status;
    ad_view *longer;
    ad_view_resize(x, AD_EXTENTS(70), &longer);
    ad_view_prefix_sum(longer, longer, 0, NULL);
    ad_view_gather(x, longer, ends, 0, NULL);
    ad_view_free(longer);
    ad_view_norm_along(length, x, 0);
    const ad_user_kernel_spec kernel = {.name = "square",
                                        .forward = square_in_place,
                                        .pullback = square_in_place_pullback,
                                        .user = malloc(1),
                                        .release = free};
    ad_user_kernel(&kernel, AD_USER_VIEWS({length, AD_UPDATES | AD_SAVES_BEFORE}), NULL, 0, NULL,
                   0);
    ad_view_logsumexp(length, y);
    return ad_tape_end(tape);
}

static void arrays(void)
{
    const ad_view_spec two_indices = {AD_SHAPE(2), .type = AD_INT32};
    ad_tape *tape = NULL;
    ad_view *x = NULL, *ends = NULL, *length = NULL;
    ad_real y = {0};
    double slopes[2];
    int32_t indices[] = {0, 69};
    RETRY(make_tape(&tape));
    RETRY(ad_view_new(&(ad_view_spec){AD_SHAPE(2), .adjoint = true}, &x));
    RETRY(ad_view_wrap(&two_indices, indices, NULL, &ends));
    RETRY(ad_view_new(&(ad_view_spec){.adjoint = true}, &length));
    RETRY(record_arrays(tape, x, ends, length, &y));
    RETRY(ad_grad(tape, y, NULL, 0, NULL));
    RETRY(read_view_adjoint(x, slopes));
    SAME(ad_value(y), 25);
    ALL_NEAR(slopes, DOUBLES(14, 8), 2, 1e-15);
    ad_tape_free(tape);
    ad_view_free(x);
    ad_view_free(ends);
    ad_view_free(length);
}

TEST(base_out_of_memory, in_array_operations_and_a_user_kernel)
{
    fail_each_allocation(arrays, 30);
}
