#include "check.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

/* While run_on_cuda is in a body: its name, and where to go on if it fails. */
static const char *current_body = "";
static jmp_buf next_body;
static _Thread_local char old_message[1024];

void require_gpu(void)
{
    const ad_status status = ad_space_check(AD_CUDA);
    if (status == AD_ERROR_UNAVAILABLE && !getenv("ADTAPE_REQUIRE_GPU"))
        cr_skip_test("%s", ad_last_error());
    OK(status);
}

static void run_body(const executor_test *test)
{
    current_body = test->name;
    if (setjmp(next_body) == 0)
        test->body(AD_CUDA);
    current_body = "";
    release_fixtures();
}

void run_on_cuda(const executor_test *bodies)
{
    require_gpu();
    cr_assert_not_null(bodies);
    for (const executor_test *test = bodies; test; test = test->next)
        run_body(test);
}

bool is_near(double got, double want, double tolerance)
{
    if (isnan(want))
        return isnan(got);
    return got == want || (isfinite(want) && fabs(got - want) <= tolerance * fabs(want));
}

bool same_bits(const double *a, const double *b, size_t count)
{
    return memcmp((const char *)a, (const char *)b, count * sizeof *a) == 0;
}

size_t occurrences(const char *text, const char *words)
{
    size_t count = 0;
    for (const char *at = strstr(text, words); at; at = strstr(at + 1, words))
        count++;
    return count;
}

/* Without this, a call that sets no message would pass on an earlier one. */
void plant_old_message(void)
{
    ad_space_name(AD_HOST, NULL, 0);
    snprintf(old_message, sizeof old_message, "%s", ad_last_error());
}

void check_ok(ad_status got, const char *call, const char *file, int line)
{
    if (got == AD_OK)
        return;
    cr_expect_fail("%s:%d %s: %s gave status %d: %s", file, line, current_body, call, got,
                   ad_last_error());
    if (*current_body)
        longjmp(next_body, 1);
    criterion_abort_test();
}

void check_failure(ad_status got, ad_status want, const char *words, const char *call,
                   const char *file, int line)
{
    const char *message = strcmp(ad_last_error(), old_message) != 0 ? ad_last_error() : "";
    cr_expect(got == want && *message && strstr(message, words),
              "%s:%d %s: %s gave status %d and \"%s\"; expected status %d and \"%s\"", file, line,
              current_body, call, got, message, want, words);
}

void check_near(const double *got, const double *want, size_t count, double tolerance,
                const char *what, const char *file, int line)
{
    size_t i = 0;
    while (i < count && is_near(got[i], want[i], tolerance))
        i++;
    cr_expect(i == count, "%s:%d %s: entry %zu of %s is %.17g, not %.17g", file, line, current_body,
              i, what, got[i], want[i]);
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    cr_expect(text && strstr(text, words), "%s:%d %s: no \"%s\" in \"%.2000s\"", file, line,
              current_body, words, text ? text : "(null)");
}
