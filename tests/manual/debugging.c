/* Runs the snippets of docs/debugging.md. */
#include "marks.h"
#include "support/check.h"

#include <inttypes.h>

#include "snippets/debugging-check.h"

TEST(debugging, a_nan_is_traced_to_its_region)
{
    ad_tape *tape = begun_tape();
    const ad_real variance = ad_input(-0.04);
#include "snippets/debugging-label.inc"
    OK(ad_tape_end(tape));
#include "snippets/debugging-find.inc"
    SAME(finding.kind, AD_FOUND_IN_VALUE);
#include "snippets/debugging-stats.inc"
    SAME((double)stats.nodes, 1);
}

/* The output on the page is what these two are checked against. */
TEST(debugging, the_listing_is_as_shown)
{
    ad_tape *tape = new_tape();
#include "snippets/debugging-print.inc"
    OK(ad_tape_end(tape));
}

TEST(debugging, a_wrong_rule_is_caught)
{
#include "snippets/debugging-check.inc"
}
