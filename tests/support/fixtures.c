#include "check.h"

#include <stdlib.h>
#include <string.h>

typedef struct fixture {
    void *memory;
    ad_tape *tape;
    ad_view *view;
    ad_program *program;
    ad_model *model;
    struct fixture *next;
} fixture;

static fixture *fixtures;

static fixture *add_fixture(void)
{
    fixture *added = calloc(1, sizeof *added);
    if (!added)
        abort();
    added->next = fixtures;
    return fixtures = added;
}

void release_fixtures(void)
{
    while (fixtures) {
        fixture *last = fixtures;
        fixtures = last->next;
        ad_model_free(last->model);
        ad_program_free(last->program);
        ad_view_free(last->view);
        ad_tape_free(last->tape);
        free(last->memory);
        free(last);
    }
}

void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        abort();
    return add_fixture()->memory = memory;
}

double *filled(size_t count, double value)
{
    double *x = zeroed(count, sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = value;
    return x;
}

double *counting(size_t count)
{
    double *x = zeroed(count, sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = (double)i;
    return x;
}

double *uniform(size_t count, double low, double high)
{
    double *x = zeroed(count, sizeof *x);
    unsigned short state[3] = {0x330e, 0xabcd, 0x1234};
    for (size_t i = 0; i < count; i++)
        x[i] = low + (high - low) * erand48(state);
    return x;
}

ad_tape *new_tape(void)
{
    ad_tape *tape = ad_tape_new();
    cr_assert_not_null(tape);
    return add_fixture()->tape = tape;
}

ad_tape *begun_tape(void)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_begin(tape));
    return tape;
}

double slope(ad_tape *tape, ad_real y, ad_real x)
{
    double gradient = NAN;
    OK(ad_grad(tape, y, &x, 1, &gradient));
    return gradient;
}

ad_stats tape_stats(const ad_tape *tape, const char *label)
{
    ad_stats stats = {0};
    OK(ad_tape_stats(tape, label, &stats));
    return stats;
}

ad_stats program_stats(const ad_program *program, const char *label)
{
    ad_stats stats = {0};
    OK(ad_program_stats(program, label, &stats));
    return stats;
}

static const char *text_of(const ad_tape *tape, const ad_program *program, ad_format format)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    cr_assert_not_null(stream);
    OK(tape ? ad_tape_print(tape, format, stream) : ad_program_print(program, format, stream));
    cr_assert_eq(fclose(stream), 0);
    return add_fixture()->memory = text;
}

const char *tape_text(const ad_tape *tape, ad_format format)
{
    return text_of(tape, NULL, format);
}

const char *program_text(const ad_program *program, ad_format format)
{
    return text_of(NULL, program, format);
}

ad_view *keep_view(ad_view *view)
{
    return add_fixture()->view = view;
}

ad_view *new_view(const void *values, ad_view_spec spec)
{
    ad_view *view = NULL;
    OK(ad_view_new(&spec, &view));
    if (values)
        OK(write_view(view, values));
    return keep_view(view);
}

ad_view *wrapped_view(void *data, void *adjoint, ad_view_spec spec)
{
    ad_view *view = NULL;
    OK(ad_view_wrap(&spec, data, adjoint, &view));
    return keep_view(view);
}

ad_view *part_of(ad_view *view, const ad_slice *slices, size_t count)
{
    ad_view *part = NULL;
    OK(ad_subview(view, slices, count, &part));
    return keep_view(part);
}

ad_view *adjoint_view(ad_view *view)
{
    ad_view *adjoint = NULL;
    OK(ad_view_adjoint(view, &adjoint));
    return keep_view(adjoint);
}

ad_view *laid_out(const void *values, int layout, ad_view_spec spec)
{
    spec.layout = (ad_layout)layout;
    int64_t stride = 2;
    for (int d = spec.rank; d-- > 0; stride = stride * spec.extents[d] + 1)
        spec.strides[d] = layout == AD_LAYOUT_STRIDED ? stride : 0;
    return new_view(values, spec);
}

static size_t element_count(const ad_view *view)
{
    const ad_view_spec *spec = ad_view_describe(view);
    size_t count = 1;
    for (int d = 0; d < spec->rank; d++)
        count *= (size_t)spec->extents[d];
    return count;
}

ad_view *dirtied(ad_view *view)
{
    const double *dirt = filled(element_count(view), -77);
    OK(write_view(view, dirt));
    if (ad_view_describe(view)->adjoint)
        OK(write_view(adjoint_view(view), dirt));
    return view;
}

/* It starts as NaN, so that an element that the library skips is not taken for 0. */
static void *room_for(const ad_view *view)
{
    return filled(element_count(view), NAN);
}

void *values_of(ad_view *view)
{
    void *values = room_for(view);
    OK(read_view(view, values));
    return values;
}

void *adjoints_of(ad_view *view)
{
    void *adjoints = room_for(view);
    OK(read_view_adjoint(view, adjoints));
    return adjoints;
}

ad_program *keep_program(ad_program *program)
{
    return add_fixture()->program = program;
}

ad_program *compiled(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                     const ad_span *results, size_t result_count)
{
    ad_program *program = NULL;
    OK(ad_compile(tape, arguments, argument_count, results, result_count, NULL, &program));
    return keep_program(program);
}

ad_program *compiled_at(scalar_function function, const double *at, size_t n)
{
    ad_tape *tape = begun_tape();
    ad_real *x = zeroed(n, sizeof *x);
    OK(ad_inputs(x, at, n));
    const ad_real y = function(x);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, n}), AD_SPANS({&y, 1}));
}

ad_model *new_model(ad_model_function function, void *user, const size_t *argument_widths,
                    size_t argument_count, size_t result_width, int max_paths)
{
    ad_model *model = NULL;
    OK(ad_model_new(function, user, argument_widths, argument_count, &result_width, 1,
                    &(ad_model_options){.max_paths = max_paths}, &model));
    return add_fixture()->model = model;
}

ad_view *status_view(ad_space space, int64_t items)
{
    const size_t bytes = (size_t)items * sizeof(int32_t);
    return VIEW(memset(zeroed(bytes, 1), 0xff, bytes), AD_SHAPE(items), .space = space,
                .type = AD_INT32);
}

replay replay_rows(const ad_program *program, ad_space space, const double *x, int64_t items,
                   int64_t n, int64_t m)
{
    ad_view *in = VIEW(x, AD_SHAPE(items, n), .space = space, .adjoint = true);
    ad_view *out = dirtied(VIEW(NULL, AD_SHAPE(items, m), .space = space));
    ad_view *status = status_view(space, items);
    dirtied(adjoint_view(in));
    replay run = {0};
    run.status = ad_batch_grad(program, AD_VIEWS(in), AD_VIEWS(out),
                               &(ad_batch_options){.status = status, .report = &run.report});
    if (run.status != AD_ERROR_DIVERGED)
        OK(run.status);
    run.y = values_of(out);
    run.gradient = adjoints_of(in);
    run.item_status = values_of(status);
    return run;
}

int64_t process_bytes(const char *field)
{
    FILE *file = fopen("/proc/self/status", "r");
    if (!file)
        abort();
    char line[256];
    int64_t kibibytes = -1;
    while (kibibytes < 0 && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoll(line + strlen(field) + 1, NULL, 10);
    fclose(file);
    cr_assert_geq(kibibytes, 0, "no field %s", field);
    return kibibytes * 1024;
}
