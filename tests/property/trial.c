/* Begins a trial: makes the sample, asks the oracle, checks the tape at each point, and compiles
 * the first recording. The comparisons and the failure report that all checks share are here too.
 */
#include "property/trial.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static void list_ports(const sample *s, int at)
{
    for (int p = 0; p < s->port_count; p++) {
        const port *view = &s->ports[p];
        printf("  %s of type %d and layout %d%s%s:", p < s->argument_count ? "argument" : "result",
               view->type, view->layout, view->shared ? ", shared" : "",
               view->adjoint ? ", with adjoint" : "");
        for (int c = view->first; c < view->first + view->width; c++)
            if (p < s->argument_count)
                printf(" [%d]", c);
            else
                printf(" [%d] v%d seed %.17g;", c, s->results[c],
                       s->points[at].numbers[ADJOINT][c]);
        printf("\n");
    }
}

static void list_nodes(const sample *s, const estimate *values)
{
    for (int i = 0; i < s->node_count; i++) {
        const node *n = &s->nodes[i];
        printf("  v%d = %s", i,
               n->op < OPERATIONS  ? definitions[n->op].name
               : n->op == OP_INPUT ? "input"
                                   : "constant");
        for (int k = 0; k < n->count; k++)
            printf(" v%d", n->operands[k]);
        if (n->count && n->parameter != 0)
            printf(" %g", n->parameter);
        printf("\t%.17g +- %.2g\n", values[i].value, values[i].radius);
    }
}

bool trial_fail(const trial *t, int at, const char *format, ...)
{
    const sample *s = &t->sample;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    flockfile(stdout);
    printf("FAILED seed %" PRIu64 ", point %d: %s\n", s->seed, at, message);
    printf("  %s of %d items\n", s->differentiate ? "gradient" : "values", s->item_count);
    list_ports(s, at);
    list_nodes(s, t->verdicts[at].values);
    fflush(stdout);
    funlockfile(stdout);
    return false;
}

bool check_number(const trial *t, const char *stage, int at, int column, bool signed_zero,
                  estimate want, double got)
{
    if (!is_known(want) || same_bits(want.value, got) ||
        (fabs(got - want.value) <= want.radius && (want.radius > 0 || !signed_zero)))
        return true;
    return trial_fail(t, at, "%s: %s [%d] is %.17g, and should be %.17g +- %.2g", stage,
                      column < t->sample.input_count ? "adjoint" : "result", column, got,
                      want.value, want.radius);
}

/* Compares the outputs with those of `want`, or with the oracle's if that is NULL. */
static bool check_columns(const trial *t, const char *stage, int at, int levels, const point *want,
                          const point *got)
{
    const sample *s = &t->sample;
    for (int p = s->port_count; p-- > 0;) {
        const int level = sample_output_level(s, p), first = s->ports[p].first;
        if (level >= levels || !sample_has_output(s, p))
            continue;
        for (int c = first; c < first + s->ports[p].width; c++)
            if (!check_number(t, stage, at, c, level == PRIMAL,
                              want ? (estimate){want->numbers[level][c], 0}
                                   : t->verdicts[at].numbers[level][c],
                              got->numbers[level][c]))
                return false;
    }
    return true;
}

bool check_outputs(const trial *t, const char *stage, int at, int levels, const point *got)
{
    return check_columns(t, stage, at, levels, NULL, got);
}

bool check_same(const trial *t, const char *stage, int at, int levels, const point *want,
                const point *got)
{
    return check_columns(t, stage, at, levels, want, got);
}

/* Finds whether a point leaves the path that was recorded at the first: on the tape, and by the
 * oracle. For the oracle, a guard that certainly fails decides, even if others are in doubt. */
static void follow_guards(trial *t, int at)
{
    t->paths[at] = PATH_KEPT;
    t->tape[at].diverged = false;
    for (int i = 0; i < t->sample.node_count; i++) {
        if (!is_guard(t->sample.nodes[i].op))
            continue;
        const estimate outcome = t->verdicts[at].values[i];
        t->tape[at].diverged |= !same_bits(ad_peek(t->reals[i]), t->recorded[i]);
        if (outcome.radius == 0
                ? !same_bits(outcome.value, t->recorded[i])
                : fabs(outcome.value - t->recorded[i]) > outcome.radius && is_known(outcome))
            t->paths[at] = PATH_LEFT;
        else if (outcome.radius > 0 && t->paths[at] == PATH_KEPT)
            t->paths[at] = PATH_UNKNOWN;
    }
}

static bool compile(trial *t, const ad_tape *tape, const ad_real *columns)
{
    const sample *s = &t->sample;
    const size_t arguments = (size_t)s->argument_count, results = (size_t)s->port_count - arguments;
    ad_span spans[MAX_PORTS];
    for (int p = 0; p < s->port_count; p++)
        spans[p] = (ad_span){columns + s->ports[p].first, (size_t)s->ports[p].width};
    const ad_status compiling =
        ad_compile(tape, spans, arguments, spans + arguments, results, NULL, &t->program);
    if (compiling == AD_ERROR_UNSUPPORTED && s->preaccumulates)
        return true;
    return REQUIRE(t, compiling) &&
           REQUIRE(t,
                   ad_compile(tape, spans, arguments, spans + arguments, results,
                              &(ad_compile_options){.keep_duplicates = true, .keep_unrolled = true},
                              &t->unmerged));
}

static bool check_node_values(const trial *t, int at)
{
    for (int i = 0; i < t->sample.node_count; i++) {
        const estimate want = t->verdicts[at].values[i];
        const double got = ad_peek(t->reals[i]);
        if (t->sample.pure && want.radius != 0)
            return trial_fail(t, at, "the oracle does not know v%d of a pure program exactly", i);
        if (is_known(want) && !same_bits(want.value, got) &&
            !(want.radius > 0 && fabs(got - want.value) <= want.radius))
            return trial_fail(t, at, "tape: v%d is %.17g", i, got);
    }
    return true;
}

static bool check_tape(trial *t, ad_tape *tape, int at)
{
    const sample *s = &t->sample;
    const size_t n = (size_t)s->input_count, m = (size_t)s->column_count - n;
    point *got = &t->tape[at].memory;
    *got = s->points[at];
    ad_tape_begin(tape);
    ad_inputs(t->reals, got->numbers[PRIMAL], n);
    sample_record(s, t->reals);
    if (!REQUIRE(t, ad_tape_end(tape)))
        return false;
    ad_real columns[MAX_COLUMNS];
    for (int c = 0; c < s->column_count; c++) {
        columns[c] = t->reals[c < s->input_count ? c : s->results[c]];
        got->numbers[PRIMAL][c] = ad_value(columns[c]);
    }
    for (int i = 0; at == 0 && i < s->node_count; i++)
        t->recorded[i] = ad_value(t->reals[i]);
    follow_guards(t, at);
    double *adjoints = got->numbers[ADJOINT];
    return check_node_values(t, at) &&
           REQUIRE(t, ad_vjp(tape, columns + n, adjoints + n, m, columns, n, 1, adjoints)) &&
           check_outputs(t, "tape", at, LEVELS, got) && (at > 0 || compile(t, tape, columns));
}

static void count_point(trial *t, int at)
{
    const sample *s = &t->sample;
    const verdict *v = &t->verdicts[at];
    int64_t *counts = t->counts;
    for (int p = 0; p < s->port_count; p++)
        for (int k = 0; sample_has_output(s, p) && k < s->ports[p].width; k++) {
            const int level = sample_output_level(s, p);
            const estimate x = v->numbers[level][s->ports[p].first + k];
            const bool is_long = level == ADJOINT && s->node_count >= 1000;
            counts[level == PRIMAL ? COUNT_VALUES : COUNT_SLOPES]++;
            counts[level == PRIMAL ? COUNT_VALUES_ASIDE : COUNT_SLOPES_ASIDE] += !is_known(x);
            counts[COUNT_VALUES_EXACT] += level == PRIMAL && x.radius == 0;
            counts[COUNT_SLOPES_NOT_ZERO] += level == ADJOINT && fabs(x.value) > x.radius;
            counts[COUNT_LONG_SLOPES] += is_long;
            counts[COUNT_LONG_SLOPES_ASIDE] += is_long && !is_known(x);
        }
    counts[COUNT_PATHS]++;
    counts[COUNT_PATHS_ASIDE] += t->paths[at] == PATH_UNKNOWN;
    counts[COUNT_PATHS_DIVERGED] += t->paths[at] == PATH_LEFT;
    for (int op = 0; op < OPERATIONS; op++)
        counts[COUNT_BY_OPERATION + op] += v->bears[op];
    for (int i = 0; i < s->node_count; i++)
        if (is_guard(s->nodes[i].op))
            counts[COUNT_BY_OPERATION + s->nodes[i].op] += v->values[i].radius == 0;
}

bool trial_begin(trial *t, uint64_t seed)
{
    const sample *s = &t->sample;
    sample_generate(seed, &t->sample);
    for (int at = 0; at < s->point_count; at++)
        oracle_judge(s, &s->points[at], &t->verdicts[at]);
    ad_tape *tape = ad_tape_new();
    bool passed = true;
    for (int at = 0; passed && at < s->point_count; at++) {
        passed = check_tape(t, tape, at);
        count_point(t, at);
    }
    ad_tape_free(tape);
    return passed;
}

void trial_end(trial *t)
{
    ad_program_free(t->program);
    ad_program_free(t->unmerged);
    t->program = t->unmerged = NULL;
}
