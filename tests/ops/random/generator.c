/* The executors' generator and transform, at counters and uniforms that no draw is sure to reach.
 */
#include "ops/draws.h"
#include "oracle.h"

/* The three rows for philox4x32 with 10 rounds in Random123's kat_vectors. */
TEST(random_generator, philox_gives_the_known_answers)
{
    static const struct {
        uint32_t counter[4], key[2], answer[4];
    } rows[] = {{{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
                {{0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff},
                 {0xffffffff, 0xffffffff},
                 {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
                {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                 {0xa4093822, 0x299f31d0},
                 {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}};
    for (size_t r = 0; r < COUNT(rows); r++) {
        const uint32_t *counter = rows[r].counter;
        const ad_word seed = (ad_word)rows[r].key[1] << 32 | rows[r].key[0];
        ad_word x[] = {counter[0], counter[1], counter[2], counter[3]};
        AD_PHILOX(ad_word, AD_WORD_PRODUCT, x, seed)
        for (int k = 0; k < 4; k++)
            cr_expect_eq((uint32_t)x[k], rows[r].answer[k], "row %zu, word %d", r, k);
    }
}

TEST(random_generator, uniforms_reach_neither_end)
{
    const ad_word none = 0, all = ~none;
    SAME(ad_double_of(AD_FROM_ONE_TO_TWO(none, none)) - AD_BELOW_ONE, 0x1p-53);
    SAME(ad_double_of(AD_FROM_ONE_TO_TWO(all, all)) - AD_BELOW_ONE, 1 - 0x1p-53);
}

/* The logarithm changes its exponent at roots of 1/2, and the angle its quarter at odd eighths. */
TEST(random_generator, normals_are_accurate_at_the_seams_and_in_the_tails)
{
    const double seams[] = {0,   0x1p-40, 0.125,     0.25, M_SQRT1_2 / 2, 0.375,
                            0.5, 0.625,   M_SQRT1_2, 0.75, 0.875,         1};
    double points[2 * COUNT(seams)];
    for (size_t i = 0; i < COUNT(points); i++) {
        const double edge = round(seams[i / 2] * 0x1p52) * 0x1p-52;
        points[i] = edge + (i % 2 ? 0x1p-53 : -0x1p-53);
    }
    for (size_t i = 1; i + 1 < COUNT(points); i++)
        for (size_t j = 1; j + 1 < COUNT(points); j++) {
            const ad_draws got = ad_normals_of((ad_draws){points[i], points[j]});
            const double allowed = 1e-15 * sqrt(-2 * log(points[i]));
            cr_expect(fabs(got.even - box_muller(points[i], points[j], false)) <= allowed &&
                          fabs(got.odd - box_muller(points[i], points[j], true)) <= allowed,
                      "at %a and %a", points[i], points[j]);
        }
}
