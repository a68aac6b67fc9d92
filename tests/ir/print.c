/* The listing of code, and the files that ADTAPE_DUMP makes of it. */
#include "ir/code.h"
#include "ops/draws.h"

#include <glob.h>
#include <unistd.h>

TEST(ir_print, a_listing_shows_the_declarations_and_every_field)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.numbers = 2;
    ad_builder_add_port(&builder, (ad_port){.width = 2, .order = AD_ORDER_ITEMS});
    ad_builder_add_port(
        &builder,
        (ad_port){.width = 1, .type = AD_INT32, .same_strides_distance = 1, .rewritten = true});
    const ad_instr instrs[] = {
        {.kind = AD_CONSTANT, .constant = -0.1},
        {.kind = AD_NUMBER, .number = 1},
        {.kind = AD_DRAW, .draw = AD_DRAW_NORMAL + 7},
        {.kind = AD_GATHER, .args = {[AD_ROW] = 2, [AD_SKIP] = 3}, .column = 1},
        {.kind = AD_APPLY, .op = AD_OP_POW, .args = {4, 0}, .marks = AD_BIT_EXACT, .label = 3},
        {.kind = AD_REDUCE, .op = AD_OP_FMAX, .args = {5}, .port = 1, .derivative_only = true},
        /* This and the next are malformed, which is when a listing is needed most. */
        {.kind = AD_TALLY, .args = {99, 1}, .tally = 2}};
    for (size_t i = 0; i < COUNT(instrs); i++)
        OK(ad_ir_append(&builder.ir, instrs[i], &(ad_ref){0}));
    cr_assert(ad_vector_push(&builder.ir.code, (ad_instr){.kind = (ad_kind)AD_KIND_COUNT}));
    cr_assert_str_eq(listing_of(&builder.ir), "bound form, rank 1\n"
                                              "numbers given with each launch: 2\n"
                                              "port0: 2 x float64, items adjacent\n"
                                              "port1: 1 x int32, rewritten, strides of port0\n"
                                              "\n"
                                              "v2 = number 1\n"
                                              "v3 = draw normal 7\n"
                                              "v4 = gather port0[1], row v2, skip v3\n"
                                              "v5 = pow v4, 0  ; bit-exact label 3\n"
                                              "v6:  reduce fmax port1[0], v5  ; derivative-only\n"
                                              "v7:  tally 2, v99, unused -0.1\n"
                                              "v8 = ?\n");
}

static ad_real sine(const ad_real *x)
{
    return ad_sin(x[0]);
}

/* A folder that does not exist yet, within the test program's own cache, which it removes. */
static const char *new_folder(const char *name)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("XDG_CACHE_HOME"), name);
    return path;
}

TEST(ir_dump, each_pass_leaves_a_numbered_file_in_the_folder)
{
    const char *folder = new_folder("dumps");
    setenv("ADTAPE_DUMP", folder, 1);
    ad_program *gradient;
    OK(ad_program_vjp(compiled_at(sine, DOUBLES(0.5), 1), NULL, &gradient));
    ad_program_free(gradient);

    const char *const passes[] = {"from_tape", "edges", "adjoint", "tangent", "arrange_ports"};
    char path[4200], text[1024] = "";
    snprintf(path, sizeof path, "%s/*", folder);
    glob_t files;
    cr_assert_eq(glob(path, 0, NULL, &files), 0);
    cr_assert_eq(files.gl_pathc, COUNT(passes));
    for (size_t p = 0; p < COUNT(passes); p++) {
        snprintf(path, sizeof path, "%s/%d-%05zu-%s.ir", folder, getpid(), p + 1, passes[p]);
        cr_assert_str_eq(files.gl_pathv[p], path);
    }
    FILE *adjoint = fopen(files.gl_pathv[2], "r");
    cr_assert(adjoint && fread(text, 1, sizeof text - 1, adjoint) > 0);
    fclose(adjoint);
    globfree(&files);
    CONTAINS(text, "begin_reverse");
    CONTAINS(text, "= cos v1  ; derivative-only");
}

TEST(ir_dump, a_folder_that_cannot_be_made_fails_no_call)
{
    const char *folder = new_folder("missing/dumps");
    setenv("ADTAPE_DUMP", folder, 1);
    cr_assert_not_null(compiled_at(sine, DOUBLES(0.5), 1));
    cr_assert_neq(access(folder, F_OK), 0);
}
