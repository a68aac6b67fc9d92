/* Runs a sample as a batch or as a model, through the public interface alone, and checks every
 * output and status against the oracle.
 *
 * Every view is wrapped around a plain array in the host's or the GPU's memory, which is moved as
 * bytes. So the test compiles no kernel but the program's, and can check that the gaps between a
 * view's elements were not written. */
#include "base/error.h"
#include "base/memory.h"
#include "property/trial.h"
#include "support/transfer.h"

#include <stdio.h>

/* What every element holds until the library writes it. */
#define UNTOUCHED (-77.0)

/* The memory behind a view's values or adjoints, with a copy on the host. */
typedef struct array {
    ad_type type;
    int64_t length, item_stride, column_stride;
    void *host;
    ad_view *memory;
} array;

typedef struct batch {
    trial *t;
    ad_space space;
    bool is_model; /* no item diverges then, since the model records each path */
    char name[32];
    array arrays[LEVELS][MAX_PORTS], statuses;
    ad_view *views[MAX_PORTS];
    ad_batch_report report;
    bool has_nonfinite_sum;
} batch;

static void put(const array *a, int64_t index, double value)
{
    if (a->type == AD_FLOAT64)
        ((double *)a->host)[index] = value;
    else if (a->type == AD_FLOAT32)
        ((float *)a->host)[index] = (float)value;
    else if (a->type == AD_INT32)
        ((int32_t *)a->host)[index] = (int32_t)value;
    else
        ((int64_t *)a->host)[index] = (int64_t)value;
}

/* Reads an output, and leaves it as it was before the run. */
static double take(const array *a, int64_t item, int64_t column)
{
    const int64_t index = item * a->item_stride + column * a->column_stride;
    const double value =
        a->type == AD_FLOAT32 ? ((const float *)a->host)[index] : ((const double *)a->host)[index];
    put(a, index, UNTOUCHED);
    return value;
}

static ad_status allocate(array *a, ad_space space)
{
    if (!(a->host = ad_array_new((size_t)a->length, sizeof(double))))
        return ad_fail_memory();
    for (int64_t i = 0; i < a->length; i++)
        put(a, i, UNTOUCHED);
    return ad_view_new(&(ad_view_spec){AD_SHAPE(a->length), .space = space, .type = a->type},
                       &a->memory);
}

/* Chooses the strides for a port's layout, with room to spare after the last element. */
static array lay_out(const port *view, int64_t items)
{
    const bool left = view->layout == AD_LAYOUT_LEFT, gaps = view->layout == AD_LAYOUT_STRIDED;
    array a = {.type = view->type, .column_stride = gaps ? 2 : left && !view->shared ? items : 1};
    if (!view->shared)
        a.item_stride = left ? 1 : a.column_stride * view->width + gaps;
    a.length = items * a.item_stride + view->width * a.column_stride + 8;
    return a;
}

static ad_status make_view(batch *b, int p)
{
    const sample *s = &b->t->sample;
    const port *view = &s->ports[p];
    const array shape = lay_out(view, s->item_count);
    void *data[LEVELS] = {0};
    for (int level = 0; level <= (view->adjoint ? ADJOINT : PRIMAL); level++) {
        array *a = &b->arrays[level][p];
        *a = shape;
        AD_TRY(allocate(a, b->space));
        for (int item = 0; level != sample_output_level(s, p) && item < s->item_count; item++)
            for (int c = 0; c < view->width; c++)
                put(a, item * a->item_stride + c * a->column_stride,
                    s->points[sample_point_of(s, item)].numbers[level][view->first + c]);
        AD_TRY(write_view(a->memory, a->host));
        data[level] = ad_view_data(a->memory);
    }
    ad_view_spec spec = {AD_SHAPE(s->item_count, view->width),
                         .strides = {shape.item_stride, shape.column_stride}};
    if (view->shared)
        spec = (ad_view_spec){AD_SHAPE(view->width), .strides = {shape.column_stride}};
    spec.layout = AD_LAYOUT_STRIDED;
    spec.space = b->space;
    spec.type = view->type;
    return ad_view_wrap(&spec, data[PRIMAL], data[ADJOINT], &b->views[p]);
}

static ad_status make_views(batch *b)
{
    snprintf(b->name, sizeof b->name, "%s on %s", b->is_model ? "model" : "batch",
             b->space == AD_CUDA ? "CUDA" : "the CPU");
    for (int p = 0; p < b->t->sample.port_count; p++)
        AD_TRY(make_view(b, p));
    b->statuses = (array){.type = AD_INT32, .length = b->t->sample.item_count};
    AD_TRY(allocate(&b->statuses, b->space));
    return write_view(b->statuses.memory, b->statuses.host);
}

static void free_array(array *a)
{
    free(a->host);
    ad_view_free(a->memory);
}

static void free_batch(batch *b)
{
    for (int p = 0; p < MAX_PORTS; p++) {
        ad_view_free(b->views[p]);
        for (int level = 0; level < LEVELS; level++)
            free_array(&b->arrays[level][p]);
    }
    free_array(&b->statuses);
}

#define SCOPED_BATCH __attribute__((cleanup(free_batch))) batch

static ad_item_status status_of(const batch *b, int item)
{
    return (ad_item_status)((const int32_t *)b->statuses.host)[item];
}

/* The estimate of a number once it has been stored in an element of this type. */
static estimate as_stored(estimate x, ad_type type)
{
    if (type != AD_FLOAT32 || !is_known(x))
        return x;
    if (x.radius == 0)
        return (estimate){(float)x.value, 0};
    x.radius += FLT_EPSILON * (fabs(x.value) + x.radius) + FLT_MIN;
    return fabs(x.value) < FLT_MAX / 2 ? x : UNKNOWN;
}

/* A bit for each status that the oracle allows. */
static unsigned allowed_statuses(const batch *b, int at)
{
    const sample *s = &b->t->sample;
    const path taken = b->is_model ? PATH_KEPT : b->t->paths[at];
    unsigned allowed = 1U << AD_ITEM_OK;
    bool finite = true;
    for (int p = 0; p < s->port_count; p++)
        for (int c = 0; sample_has_output(s, p) && c < s->ports[p].width; c++) {
            const estimate x = as_stored(
                b->t->verdicts[at].numbers[sample_output_level(s, p)][s->ports[p].first + c],
                s->ports[p].shared ? AD_FLOAT64 : s->ports[p].type);
            allowed |= is_known(x) ? 0 : 1U << AD_ITEM_NONFINITE;
            finite &= isfinite(x.value) != 0;
        }
    allowed = taken == PATH_LEFT ? 0 : finite ? allowed : 1U << AD_ITEM_NONFINITE;
    return allowed | (taken == PATH_KEPT ? 0 : 1U << AD_ITEM_DIVERGED);
}

static bool check_statuses(const batch *b, ad_status returned)
{
    int64_t counts[3] = {0};
    for (int item = 0; item < b->t->sample.item_count; item++) {
        const int at = sample_point_of(&b->t->sample, item);
        const unsigned status = status_of(b, item);
        if (status >= AD_LENGTH(counts) || !(allowed_statuses(b, at) >> status & 1))
            return trial_fail(b->t, at, "%s: item %d has status %d", b->name, item, (int)status);
        counts[status]++;
    }
    const ad_status expected = b->has_nonfinite_sum && !counts[AD_ITEM_NONFINITE] ? AD_ERROR_NUMERIC
                               : counts[AD_ITEM_DIVERGED] ? AD_ERROR_DIVERGED
                                                          : AD_OK;
    if (b->report.diverged != counts[AD_ITEM_DIVERGED] ||
        b->report.nonfinite != counts[AD_ITEM_NONFINITE] || returned != expected)
        return trial_fail(b->t, 0, "%s: the report disagrees with the statuses", b->name);
    return true;
}

/* Checks one column of a port's output: each item's entry, or for a shared port their sum. */
static bool check_column(batch *b, int p, int column)
{
    const sample *s = &b->t->sample;
    const int level = sample_output_level(s, p), c = s->ports[p].first + column;
    const array *a = &b->arrays[level][p];
    estimate sum = {0, 0};
    for (int item = 0; item < s->item_count; item++) {
        const int at = sample_point_of(s, item);
        const bool diverged = status_of(b, item) == AD_ITEM_DIVERGED;
        const estimate want = b->t->verdicts[at].numbers[level][c];
        if (s->ports[p].shared) {
            sum = diverged ? sum : estimate_add(sum, want, s->item_count);
            continue;
        }
        const double got = take(a, item, column);
        if (!check_number(b->t, b->name, at, c, level == PRIMAL,
                          diverged ? (estimate){NAN, 0} : as_stored(want, a->type), got))
            return false;
        if (status_of(b, item) == AD_ITEM_OK && !isfinite(got))
            return trial_fail(b->t, at, "%s: [%d] is %g, but the status is OK", b->name, c, got);
    }
    if (!s->ports[p].shared)
        return true;
    sum = if_tight(sum);
    b->t->counts[COUNT_SUMS]++;
    b->t->counts[COUNT_SUMS_ASIDE] += !is_known(sum);
    const double got = take(a, 0, column);
    b->has_nonfinite_sum |= !isfinite(got);
    return check_number(b->t, b->name, 0, c, false, as_stored(sum, a->type), got);
}

/* Checks a port's output, and then that nothing else in its memory has changed. */
static bool check_port(batch *b, int p)
{
    const sample *s = &b->t->sample;
    array whole = b->arrays[sample_output_level(s, p)][p];
    if (!whole.memory)
        return true;
    bool passed = REQUIRE(b->t, read_view(whole.memory, whole.host));
    for (int c = 0; passed && sample_has_output(s, p) && c < s->ports[p].width; c++)
        passed = check_column(b, p, c);
    whole.column_stride = 1;
    for (int64_t i = 0; passed && i < whole.length; i++)
        if (take(&whole, 0, i) != UNTOUCHED)
            return trial_fail(b->t, 0, "%s: port %d was written outside its output", b->name, p);
    return passed;
}

static bool check_results(batch *b, ad_status running)
{
    bool passed =
        (running == AD_ERROR_DIVERGED || running == AD_ERROR_NUMERIC || REQUIRE(b->t, running)) &&
        REQUIRE(b->t, read_view(b->statuses.memory, b->statuses.host));
    for (int p = b->t->sample.port_count; passed && p-- > 0;)
        passed = check_port(b, p);
    return passed && check_statuses(b, running);
}

/* The arguments that follow the program or the model. */
#define CALL_OF(b, s)                                                                              \
    (b).views, (size_t)(s)->argument_count, (b).views + (s)->argument_count,                       \
        (size_t)((s)->port_count - (s)->argument_count), &(ad_batch_options)                       \
    {                                                                                              \
        .status = (b).statuses.memory, .report = &(b).report, .threads = 1                         \
    }

bool check_batch(trial *t, ad_space space)
{
    const sample *s = &t->sample;
    SCOPED_BATCH b = {.t = t, .space = space};
    return REQUIRE(t, make_views(&b)) &&
           check_results(
               &b, (s->differentiate ? ad_batch_grad : ad_batch_eval)(t->program, CALL_OF(b, s)));
}

static void model_function(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    trial *t = user;
    const sample *s = &t->sample;
    for (int p = 0; p < s->argument_count; p++)
        for (int c = 0; c < s->ports[p].width; c++)
            t->reals[s->ports[p].first + c] = arguments[p][c];
    sample_record(s, t->reals);
    for (int p = s->argument_count; p < s->port_count; p++)
        for (int c = 0; c < s->ports[p].width; c++)
            results[p - s->argument_count][c] = t->reals[s->results[s->ports[p].first + c]];
}

bool check_model(trial *t, ad_space space)
{
    const sample *s = &t->sample;
    size_t widths[MAX_PORTS];
    for (int p = 0; p < s->port_count; p++)
        widths[p] = (size_t)s->ports[p].width;
    const ad_model_options options = {.max_paths = 1 + (int)(s->seed % 3)};
    SCOPED_BATCH b = {.t = t, .space = space, .is_model = true};
    ad_model *model;
    const bool passed =
        REQUIRE(t, ad_model_new(model_function, t, widths, (size_t)s->argument_count,
                                widths + s->argument_count,
                                (size_t)(s->port_count - s->argument_count), &options, &model)) &&
        REQUIRE(t, make_views(&b)) &&
        check_results(&b, (s->differentiate ? ad_model_grad : ad_model_eval)(model, CALL_OF(b, s)));
    ad_model_free(model);
    return passed;
}
