/* The overlap tests, against marking every byte of every element. */
#include "support/check.h"
#include "view/view.h"

#include <string.h>

enum {
    ROOM = 8192,
    ROUNDS = 100000
};

static _Alignas(8) char memory[ROOM];

static int64_t below(int64_t bound)
{
    static unsigned short state[3] = {1, 2, 3};
    return nrand48(state) % bound;
}

static ad_view *random_view(void)
{
    const bool narrow = below(3) == 0;
    ad_view_spec spec = {.rank = (int)below(5),
                         .layout = AD_LAYOUT_STRIDED,
                         .type = narrow ? AD_FLOAT32 : AD_FLOAT64};
    const int64_t widest = 1 + below(40), factor = 1 + below(3);
    for (int d = 0; d < spec.rank; d++) {
        spec.extents[d] = below(50) ? 1 + below(6) : 0;
        spec.strides[d] = below(widest + 1) / factor * factor;
    }
    ad_view *view = NULL;
    ad_view_wrap(&spec, memory + below(40) * (narrow ? 4 : 8), NULL, &view);
    return view;
}

/* Marks the view's bytes, and says whether any was marked before. */
static bool mark(ad_view *view, bool *marks)
{
    const ad_view_spec *spec = ad_view_describe(view);
    const int64_t size = spec->type == AD_FLOAT32 ? 4 : 8;
    int64_t count = 1;
    for (int d = 0; d < spec->rank; d++)
        count *= spec->extents[d];
    bool again = false;
    for (int64_t element = 0; element < count; element++) {
        int64_t at = (char *)ad_view_data(view) - memory, rest = element;
        for (int d = 0; d < spec->rank; rest /= spec->extents[d++])
            at += rest % spec->extents[d] * spec->strides[d] * size;
        for (int64_t byte = at; byte < at + size; byte++) {
            again = again || marks[byte];
            marks[byte] = true;
        }
    }
    return again;
}

static bool has_gap(const bool *marks)
{
    int runs = marks[0];
    for (size_t i = 1; i < ROOM; i++)
        runs += marks[i] && !marks[i - 1];
    return runs > 1;
}

TEST(view_overlap, random_views_agree_with_brute_force)
{
    int shared = 0, repeating = 0, wrong = 0;
    for (int round = 0; round < ROUNDS; round++) {
        ad_view *a = random_view(), *b = random_view();
        if (!a || !b)
            cr_assert_fail("%s", ad_last_error());
        bool in_a[ROOM] = {0}, in_b[ROOM] = {0};
        const bool repeats = mark(a, in_a);
        mark(b, in_b);
        unsigned char common = 0;
        for (size_t i = 0; i < ROOM; i++)
            common |= in_a[i] & in_b[i];
        wrong += ad_views_overlap(a, b) != common || ad_views_overlap(b, a) != common ||
                 ad_view_overlaps_itself(a) != repeats ||
                 ad_view_is_dense(a) != (!repeats && !has_gap(in_a));
        shared += common;
        repeating += repeats;
        ad_view_free(a);
        ad_view_free(b);
    }
    cr_expect_eq(wrong, 0);
    cr_expect(shared > ROUNDS / 10 && shared < ROUNDS * 9 / 10, "%d pairs overlap", shared);
    cr_expect(repeating > ROUNDS / 10 && repeating < ROUNDS * 9 / 10, "%d repeat", repeating);
}

/* No element is touched, so the views may be larger than their memory. */
TEST(view_overlap, parts_of_a_huge_array_are_told_apart)
{
    const int64_t n = 100001;
    ad_view *cube = WRAP(memory, NULL, AD_SHAPE(n, n, n));
    ad_view *even = PART(cube, AD_ALL, AD_ALL, AD_SLICE_EVERY(0, n, 2));
    ad_view *odd = PART(cube, AD_ALL, AD_ALL, AD_SLICE_EVERY(1, n, 2));
    cr_expect_not(ad_view_overlaps_itself(cube));
    cr_expect_not(ad_view_overlaps_itself(even));
    cr_expect_not(ad_views_overlap(even, odd));
    cr_expect(ad_views_overlap(odd, PART(cube, AD_AT(n - 1), AD_AT(77), AD_SLICE_EVERY(0, n, 3))));
    ad_view *left = PART(cube, AD_ALL, AD_SLICE(0, 500), AD_ALL);
    cr_expect_not(ad_views_overlap(left, PART(cube, AD_ALL, AD_SLICE(500, n), AD_ALL)));
    cr_expect(ad_views_overlap(left, PART(cube, AD_ALL, AD_SLICE(499, n), AD_ALL)));

    ad_view *table = WRAP(memory, NULL, AD_SHAPE(n * n, 4));
    cr_expect_not(ad_views_overlap(PART(table, AD_SLICE_EVERY(0, n * n, 2), AD_SLICE(0, 2)),
                                   PART(table, AD_SLICE_EVERY(0, n * n, 3), AD_SLICE(2, 4))));

    /* Multiples of two primes first meet at their product. */
    const int64_t p = 999983, q = 1000003;
    ad_view *line = WRAP(memory, NULL, AD_SHAPE(p * q + 1));
    ad_view *by_p = PART(line, AD_SLICE_EVERY(p, p * q + 1, p));
    cr_expect_not(ad_views_overlap(by_p, PART(line, AD_SLICE_EVERY(0, p * q, q))));
    cr_expect(ad_views_overlap(by_p, PART(line, AD_SLICE_EVERY(0, p * q + 1, q))));
}
