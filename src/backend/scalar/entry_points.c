/* The two entry points that evaluate a workspace. They check the caller's lists of arrays against
 * the program's signature, so that an array that is too short is refused and not overrun. */
#include "backend/scalar/workspace.h"

/* The sizes of a list's arrays, as far as the macros AD_ARGUMENTS and AD_RESULTS could see them.
 * The list itself is only a pointer and a count, which callers may also write by hand or pass
 * through their own functions, so the sizes travel beside it in a thread-local note. A note applies
 * only to the very list and arrays that it names, and only to the next call. */
typedef struct note {
    const double *const *list;
    uint64_t arrays;                    /* the hash of their addresses */
    size_t measured;                    /* how many of the lengths are known */
    uint32_t lengths[AD_MAX_ARGUMENTS]; /* in doubles, and capped at UINT32_MAX */
} note;

/* The initial-exec model spares each evaluation a dozen calls to the dynamic loader. It has little
 * room in a library that is opened by dlopen, so a note is kept small. */
static _Thread_local struct {
    note arguments, results;
} notes __attribute__((tls_model("initial-exec")));

/* Hashes the addresses in a list. The factor is odd, so changing any one address changes the
 * hash. */
static uint64_t hash_addresses(const double *const *list, size_t count)
{
    uint64_t sum = count;
    for (size_t i = 0; i < count; i++)
        sum = sum * 0x9e3779b97f4a7c15u + (uintptr_t)list[i];
    return sum;
}

/* Notes the sizes of the list's arrays, up to the first that is SIZE_MAX. Each is given as one more
 * than the array's bytes. */
static void take_note(note *n, const size_t *sizes, const double *const *list, size_t count)
{
    size_t i = 0;
    for (; i < count && i < AD_MAX_ARGUMENTS && sizes[i] != SIZE_MAX; i++)
        n->lengths[i] = (uint32_t)AD_MIN((sizes[i] - 1) / sizeof(double), (size_t)UINT32_MAX);
    n->measured = i;
    n->list = list;
    n->arrays = hash_addresses(list, count);
}

const double *const *ad_note_arguments_(const size_t *sizes, const double *const *list,
                                        size_t count)
{
    take_note(&notes.arguments, sizes, list, count);
    return list;
}

double *const *ad_note_results_(const size_t *sizes, double *const *list, size_t count)
{
    take_note(&notes.results, sizes, (const double *const *)list, count);
    return list;
}

static ad_status refuse_width(const char *kind, size_t index, size_t given, size_t width)
{
    return ad_fail(AD_ERROR_SHAPE,
                   "%s %zu holds %zu numbers, but the program's has %zu; ad_program_describe gives "
                   "the widths, and a derivative grows without passive_arguments",
                   kind, index, given, width);
}

static ad_status check_lengths(const note *n, const char *kind, const size_t *widths, size_t count)
{
    for (size_t i = 0; i < AD_MIN(count, n->measured); i++)
        if (n->lengths[i] < widths[i] && n->list[i] && n->arrays == hash_addresses(n->list, count))
            return refuse_width(kind, i, n->lengths[i], widths[i]);
    return AD_OK;
}

static ad_status check_counts(const ad_workspace *workspace, size_t argument_count,
                              const void *results, size_t result_count)
{
    if (!workspace || (result_count && !results))
        return ad_fail_null("the workspace and the list of results");
    const ad_program_signature *signature = &workspace->signature;
    if (argument_count != signature->argument_count || result_count != signature->result_count)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu arguments and %zu results were given, but the program has %zu and %zu; "
                       "ad_program_describe gives their widths",
                       argument_count, result_count, signature->argument_count,
                       signature->result_count);
    return AD_OK;
}

static ad_status check_lists(const ad_workspace *workspace, const double *const *arguments,
                             size_t argument_count, double *const *results, size_t result_count)
{
    AD_TRY(check_counts(workspace, argument_count, results, result_count));
    const ad_program_signature *signature = &workspace->signature;
    if (arguments && notes.arguments.list == arguments)
        AD_TRY(check_lengths(&notes.arguments, "argument", signature->argument_widths,
                             argument_count));
    if (results && notes.results.list == (const double *const *)results)
        AD_TRY(check_lengths(&notes.results, "result", signature->result_widths, result_count));
    return AD_OK;
}

ad_status ad_workspace_eval(ad_workspace *workspace, const double *const *arguments,
                            size_t argument_count, double *const *results, size_t result_count)
{
    const ad_status status =
        check_lists(workspace, arguments, argument_count, results, result_count);
    notes.arguments.list = NULL;
    notes.results.list = NULL;
    return status == AD_OK ? ad_workspace_run(workspace, arguments, results) : status;
}

ad_status ad_workspace_eval_sized(ad_workspace *workspace, const ad_sized_argument *arguments,
                                  size_t argument_count, const ad_sized_result *results,
                                  size_t result_count)
{
    AD_TRY(check_counts(workspace, argument_count, results, result_count));
    if (argument_count && !arguments)
        return ad_fail_null("the list of arguments");
    const ad_program_signature *signature = &workspace->signature;
    const double *from[AD_MAX_ARGUMENTS] = {0};
    double *to[AD_MAX_ARGUMENTS] = {0};
    for (size_t a = 0; a < argument_count; a++) {
        if (arguments[a].width != signature->argument_widths[a])
            return refuse_width("argument", a, arguments[a].width, signature->argument_widths[a]);
        from[a] = arguments[a].values;
    }
    for (size_t r = 0; r < result_count; r++) {
        if (results[r].values && results[r].width != signature->result_widths[r])
            return refuse_width("result", r, results[r].width, signature->result_widths[r]);
        to[r] = results[r].values;
    }
    return ad_workspace_run(workspace, from, to);
}
