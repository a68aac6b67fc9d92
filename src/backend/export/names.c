/* Checks the names of exported functions against those that C and the file itself use, and escapes
 * labels for comments. */
#include "backend/export/names.h"

#include "base/error.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum {
    LONGEST_NAME = 63 /* C99 need not tell longer names apart */
};

/* The keywords of any C, and what math.h or a compiler defines besides functions. */
static const char taken[] =
    " alignas alignof asm auto bool break case char const constexpr continue default do double "
    "else enum extern false float for goto if inline int long nullptr register restrict return "
    "short signed sizeof static static_assert struct switch thread_local true typedef typeof "
    "typeof_unqual union unsigned void volatile while main linux unix i386 alloca NAN INFINITY "
    "MAXFLOAT float_t double_t math_errhandling fpclassify isfinite isinf isnan isnormal signbit "
    "isgreater isgreaterequal isless islessequal islessgreater isunordered ";

/* The prefixes of the file's helpers, and of the macros of math.h. */
static const char *const taken_prefixes[] = {"ad_", "AD_", "FP_", "M_", "MATH_", "HUGE_VAL"};

static const char *const pattern_suffixes[] = {"_rows", "_columns", "_row_starts", "_entry_count"};

/* dlsym also searches the libraries that libm depends on, so this covers libc. */
static bool is_in_c_library(const char *name)
{
    void *library = dlopen("libm.so.6", RTLD_LAZY);
    const bool found = library && dlsym(library, name);
    if (library)
        dlclose(library);
    return found;
}

static bool is_taken(const char *name)
{
    char word[LONGEST_NAME + 3];
    snprintf(word, sizeof word, " %s ", name);
    for (size_t p = 0; p < AD_LENGTH(taken_prefixes); p++)
        if (!strncmp(name, taken_prefixes[p], strlen(taken_prefixes[p])))
            return true;
    return strstr(taken, word) || is_in_c_library(name);
}

/* Whether exporting the function defines this name: its own, or that of an array of its pattern. */
static bool defines(const ad_export_spec *function, const char *name)
{
    const size_t length = strlen(function->name);
    if (strncmp(name, function->name, length) != 0)
        return false;
    for (size_t s = 0; function->pattern && s < AD_LENGTH(pattern_suffixes); s++)
        if (!strcmp(name + length, pattern_suffixes[s]))
            return true;
    return !name[length];
}

ad_status ad_export_check_name(const ad_export_spec *functions, size_t index)
{
    const char *name = functions[index].name;
    if (!name || !strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS "_")] ||
        strlen(name) > LONGEST_NAME)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the name of function %zu is no C identifier; start with a letter, and use "
                       "up to %d letters, digits and underscores",
                       index, LONGEST_NAME);
    if (is_taken(name))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the name \"%s\" is taken by C, its library or the file's own helpers; give "
                       "it a prefix of your own",
                       name);
    for (size_t f = 0; f < index; f++)
        if (defines(&functions[f], name) || defines(&functions[index], functions[f].name))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "functions %zu and %zu, \"%s\" and \"%s\", would define the same name; "
                           "rename one",
                           f, index, functions[f].name, name);
    return AD_OK;
}

/* Question marks are not among the plain characters, because they make trigraphs. */
void ad_export_escape(ad_printer *printer, const char *text)
{
    for (; *text; text++) {
        char spelled[sizeof "%FF"] = {*text};
        if (!strchr(LETTERS DIGITS " _-+=.,:;()[]<>", *text))
            snprintf(spelled, sizeof spelled, "%%%02X", (unsigned char)*text);
        ad_print(printer, "%s", spelled);
    }
}
