/* The comparison of numbers, and the checks that need no executor: see trial.h. */
#include "property/control/trial.h"

#include "support/exported.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

enum {
    EXPORT_EVERY = 100 /* scripts, since each export runs the C compiler */
};

bool trial_fail(const trial *t, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("seed %" PRIu64 ", %s: %s\n", t->s.seed, t->where, text);
    return false;
}

bool trial_ok(const trial *t, ad_status status)
{
    return status == AD_OK || trial_fail(t, "%s", ad_last_error());
}

/* The oracle does not bound third derivatives, so the product of its two bounds stands in. */
bool trial_compare(trial *t, const jet *want, int order, int first, int count, const double *got)
{
    const double e1 = 1 + want->first_order, e2 = e1 + want->second_order;
    const double tolerance = 1e-14 * (order == 0 ? e1 : order == 1 ? e2 : e1 * e2);
    const double *numbers = order == 0 ? &want->value : order == 1 ? want->gradient : want->product;
    t->counts[COUNT_NUMBERS] += count;
    for (int k = 0; k < count; k++) {
        const double expected = numbers[first + k];
        if (!(tolerance < 1e-5 * (1 + fabs(expected))))
            t->counts[COUNT_NUMBERS_ASIDE]++;
        else if (!(fabs(got[k] - expected) <= tolerance))
            return trial_fail(t, "number %d of order %d is %.17g, not %.17g within %g", first + k,
                              order, got[k], expected, tolerance);
    }
    return true;
}

static ad_status record(const trial *t, spelling how, int item, ad_real *x, ad_real *y)
{
    ad_tape_begin(t->tape);
    ad_random_set(TRIAL_SEED, item);
    ad_inputs(x, t->s.inputs[item], INPUTS);
    *y = script_record(&t->s, how, x);
    return ad_tape_end(t->tape);
}

static bool check_tape(trial *t, spelling how)
{
    const jet *want = &t->verdicts[t->recorded].result;
    ad_real x[INPUTS], y;
    double gradient[INPUTS];
    ad_stats recording, program;
    t->where = how == UNROLLED ? "the unrolled tape" : "the tape";
    if (!trial_ok(t, record(t, how, t->recorded, x, &y)) ||
        !trial_ok(t, ad_grad(t->tape, y, x, INPUTS, gradient)) ||
        !trial_compare(t, want, 0, 0, 1, &(double){ad_value(y)}) ||
        !trial_compare(t, want, 1, 0, INPUTS, gradient) ||
        !trial_ok(t, ad_compile(t->tape, AD_SPANS({x, SHARED}, {x + SHARED, OWN}),
                                AD_SPANS({&y, 1}), NULL, &t->programs[how])) ||
        !trial_ok(t, ad_tape_stats(t->tape, NULL, &recording)) ||
        !trial_ok(t, ad_program_stats(t->programs[how], NULL, &program)))
        return false;
    t->counts[COUNT_ROLLED] +=
        how == UNROLLED && recording.nodes > 1000 && 2 * program.nodes < recording.nodes;
    return true;
}

bool check_tapes(trial *t)
{
    t->where = "the tape of an item that fails";
    for (int item = 0; item < ITEMS; item++)
        if (t->verdicts[item].status &&
            record(t, WITH_CALLS, item, (ad_real[INPUTS]){0}, &(ad_real){0}) == AD_OK)
            return trial_fail(t, "item %d is accepted", item);
    return t->recorded == ITEMS || (check_tape(t, WITH_CALLS) && check_tape(t, UNROLLED));
}

/* A program of ad_program_hvp, as exported C. */
typedef int exported_hvp(const double *shared, const double *own, const double *shared_direction,
                         const double *own_direction, double *value, double *shared_gradient,
                         double *own_gradient, double *shared_product, double *own_product);

/* Runs that function if there is one, and else the workspace. */
static bool check_product(trial *t, ad_workspace *workspace, exported_hvp *exported, int item)
{
    const verdict *want = &t->verdicts[item];
    const double *x = t->s.inputs[item], *v = t->s.direction;
    double value, g[INPUTS], h[INPUTS];
    const int status =
        exported
            ? exported(x, x + SHARED, v, v + SHARED, &value, g, g + SHARED, h, h + SHARED)
            : (int)ad_workspace_eval(workspace, (const double *[]){x, x + SHARED, v, v + SHARED}, 4,
                                     (double *[]){&value, g, g + SHARED, h, h + SHARED}, 5);
    if (status != (int)(exported || !want->status ? want->status : AD_ERROR_DIVERGED))
        return trial_fail(t, "item %d has the status %d: %s", item, status, ad_last_error());
    return want->status || (trial_compare(t, &want->result, 0, 0, 1, &value) &&
                            trial_compare(t, &want->result, 1, 0, INPUTS, g) &&
                            trial_compare(t, &want->result, 2, 0, INPUTS, h));
}

/* The unrolled program holds only for the recorded item. */
static bool check_products(trial *t, spelling how)
{
    ad_program *hvp = NULL;
    ad_workspace *workspace = NULL;
    t->where =
        how == UNROLLED ? "the unrolled Hessian-vector product" : "the Hessian-vector product";
    bool passed = trial_ok(t, ad_program_hvp(t->programs[how], NULL, &hvp)) &&
                  trial_ok(t, ad_workspace_new(hvp, &workspace));
    for (int item = 0; passed && item < ITEMS; item++)
        if (item == t->recorded || (how == WITH_CALLS && item % 3 == 0))
            passed = check_product(t, workspace, NULL, item);
    if (passed && how == WITH_CALLS && t->s.seed % EXPORT_EVERY == 0) {
        t->where = "exported C";
        void *library = load_exported(&(ad_export_spec){.name = "hvp", .program = hvp}, 1);
        exported_hvp *exported = NULL;
        *(void **)&exported = library ? dlsym(library, "hvp") : NULL;
        passed = exported || trial_fail(t, "it does not compile");
        for (int item = 0; passed && item < ITEMS; item++)
            passed = check_product(t, NULL, exported, item);
        if (library)
            dlclose(library);
    }
    ad_workspace_free(workspace);
    ad_program_free(hvp);
    return passed;
}

/* An input that no entry of a pattern names must have a derivative of 0 for every item. */
static bool check_pattern(trial *t, int order)
{
    ad_pattern *pattern;
    t->where = "a pattern";
    if (!trial_ok(t, (order == 1 ? ad_program_jacobian_pattern : ad_program_hessian_pattern)(
                         t->programs[WITH_CALLS], NULL, &pattern)))
        return false;
    bool is_named[INPUTS] = {0};
    for (size_t e = 0; e < pattern->entry_count; e++)
        is_named[pattern->columns[e]] =
            is_named[(order == 1 ? pattern->columns : pattern->rows)[e]] = true;
    ad_pattern_free(pattern);
    for (int item = 0; item < ITEMS; item++)
        for (int k = 0; k < INPUTS && !t->verdicts[item].status; k++)
            if (!is_named[k] &&
                !trial_compare(t, &t->verdicts[item].result, order, k, 1, &(double){0}))
                return false;
    return true;
}

bool check_derivatives(trial *t)
{
    return check_pattern(t, 1) && check_pattern(t, 2) &&
           (t->s.has_draws || (check_products(t, WITH_CALLS) && check_products(t, UNROLLED)));
}
