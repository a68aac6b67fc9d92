/* Each operation's second derivatives, against tests/data/curvatures.tsv. */
#include "derived.h"
#include "support/edges.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Products with unit vectors give both triangles, of which a Hessian computes one. */
static void check_row(const operation *op, const double *x, const double *want, const char *line)
{
    ad_real in[3];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(in, filled(3, 0.5), 3));
    const ad_real y = op->by_function(in, op->has_int ? (int)x[1] : 0);
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({in, 3}), AD_SPANS({&y, 1}));
    const double *products = AT(DERIVED(ad_program_hvp, f, .directions = 3, .highest_only = true),
                                x, DOUBLES(1, 0, 0, 0, 1, 0, 0, 0, 1));
    const double *hessian =
        replay_rows(DERIVED(ad_program_hessian, f, .highest_only = true), AD_HOST, x, 1, 3, 9).y;
    static const int columns[] = {0, 1, 3, 1, 2, 4, 3, 4, 5};
    for (int e = 0; e < 9; e++)
        cr_expect(is_near(products[e], want[columns[e]], 1e-11) &&
                      is_near(hessian[e], want[columns[e]], 1e-11),
                  "entry %d is %.17g and %.17g, for %s", e, products[e], hessian[e], line);
}

TEST(ops_curvatures, every_operation_has_its_second_derivatives)
{
    size_t count, rows = 0;
    const edge *edges = load_edges(&count);
    bool *seen = zeroed(count, sizeof *seen);
    FILE *file = fopen("tests/data/curvatures.tsv", "r");
    cr_assert_not_null(file, "run the tests from the repository's root");
    for (char line[512]; fgets(line, sizeof line, file);) {
        if (!rows++)
            continue;
        char *next = strchr(line, '\t');
        const operation *op = NULL;
        for (size_t i = 0; i < count; i++)
            if (!strncmp(line, edges[i].op->name, (size_t)(next - line)) &&
                !edges[i].op->name[next - line]) {
                op = edges[i].op;
                seen[i] = true;
            }
        cr_assert_not_null(op, "unknown operation in %s", line);
        double numbers[9];
        for (size_t k = 0; k < COUNT(numbers); k++)
            numbers[k] = strtod(next, &next);
        check_row(op, numbers, numbers + 3, line);
    }
    fclose(file);
    for (size_t i = 0; i < count; i++)
        cr_assert(seen[i], "no row for %s", edges[i].op->name);
}
