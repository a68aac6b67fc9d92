/* Users store packed summaries, so bytes that an earlier version wrote must keep their meaning. */
#include "summaries.h"

/* What adtape 0.1.0 packed on x86-64, as 8-byte words. The batch was the gradient of
 * (scale * x, x * x) with a shared scale of 0.3 and the seed 77, for the items from 512 to 1279.
 * Item i had x = (i % 100 - 3) / 7, and diverged if that was negative. */
static const uint64_t packed_by_0_1_0[] = {
    [0] = 0x616473756d730001,
    [1] = 0x4d,
    [2] = 0x100,
    [3] = 0x300000002,
    [4] = 0x100000003,
    [5] = 0x100000001,
    [6] = 0x2,
    [37] = 0x10001,
    [45] = 0x15,
    [47] = 0x1,
    [49] = 0x200,
    [50] = 0x300,
    [59] = 0x4080000000000000,
    [60] = 0x4090000000000000,
    [61] = 0x40aa2d2492492492,
    [62] = 0x408f695f15f15f16,
    [63] = 0x40dde6d397829cbc,
    [64] = 0x40bf5f1e84387883,
    [65] = 0x40869667e4519e70,
    [66] = 0x413865c53e983465,
    [67] = 0x407f100000000000,
    [68] = 0x4090000000000000,
    [69] = 0x4094000000000000,
    [70] = 0x409ad92492492492,
    [71] = 0x40801be2be2be2be,
    [72] = 0x40cdb6687d6343eb,
    [73] = 0x40aa959616d210f8,
    [74] = 0x40732405aa07e341,
    [75] = 0x4124f0f60e8e9264,
    [76] = 0x406f400000000000,
};

static ad_summary *open_stored(void)
{
    ad_summary *summary = new_summary();
    OK(ad_summary_merge(summary, packed_by_0_1_0, sizeof packed_by_0_1_0));
    return summary;
}

TEST(batch_packed, a_summary_packed_by_0_1_0_gives_the_counts_and_statistics_of_its_batch)
{
    double n = 0, sum = 0, squares = 0;
    for (int i = 512; i < 1280; i++) {
        const double x = (i % 100 - 3) / 7.0;
        if (x < 0)
            continue;
        n++;
        sum += x;
        squares += x * x;
    }
    const double error_of_x = sqrt((squares - sum * sum / n) / (n - 1) / n);

    SCOPED_SUMMARY summary = open_stored();
    ad_batch_report report;
    OK(ad_summary_report(summary, &report));
    cr_expect(report.first_item == 512 && report.items == 768 && report.diverged == 21);
    cr_expect(report.paths == 1 && report.nonfinite == 0 && report.scalar_items == 0);
    double means[3], errors[3];
    OK(ad_summary_result(summary, 0, means, errors));
    OK(ad_summary_adjoint(summary, 0, means + 2, errors + 2));
    ALL_NEAR(means, DOUBLES(0.3 * sum / n, squares / n, sum / n), 3, 1e-13);
    NEAR(errors[0], 0.3 * error_of_x, 1e-12);
    NEAR(errors[2], error_of_x, 1e-12);
}

TEST(batch_packed, the_same_batch_still_packs_to_the_bytes_of_0_1_0)
{
    ad_tape *tape = begun_tape();
    ad_real scale = ad_input(1), x = ad_input(1);
    ad_real y[] = {ad_mul(scale, ad_is_ge(x, 0) ? x : ad_neg(x)), ad_mul(x, x)};
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&scale, 1}, {&x, 1}), AD_SPANS({y, 2}));
    double rows[768];
    for (int i = 512; i < 1280; i++)
        rows[i - 512] = (i % 100 - 3) / 7.0;
    ad_view *shared = VIEW(DOUBLES(0.3), AD_SHAPE(1), .adjoint = true);
    SCOPED_SUMMARY summary = new_summary();
    FAILS(ad_batch_grad(program, AD_VIEWS(shared, VIEW(rows, AD_SHAPE(768, 1))),
                        AD_VIEWS(VIEW(NULL, AD_SHAPE(2))),
                        &(ad_batch_options){.summary = summary, .seed = 77, .first_item = 512}),
          AD_ERROR_DIVERGED, "21 of 768");

    uint64_t words[COUNT(packed_by_0_1_0)];
    size_t size;
    OK(ad_summary_pack(summary, words, sizeof words, &size));
    cr_assert_eq(size, sizeof words);
    cr_expect_arr_eq(words, packed_by_0_1_0, sizeof words);
}
