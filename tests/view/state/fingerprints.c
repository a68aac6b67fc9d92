/* Checks that fingerprints show a change in just those parts that index arithmetic says hold it. */
#include "view/state/fingerprints.h"
#include "base/macros.h"
#include "support/check.h"
#include "view/fingerprint_scan.h"

EXECUTOR_SUITE(view_fingerprints)

enum {
    ROWS = 41,
    COLUMNS = 2503 /* so a row is more than two chunks, and starts anywhere in a block */
};

static void flip(ad_view *view, int64_t at)
{
    const ad_memory *memory = ad_memory_of(view->spec.space);
    char *address = view->buffer->data + (size_t)at * ad_type_size(view->spec.type), byte;
    OK(memory->to_host(&byte, address, 1));
    byte ^= 1;
    OK(memory->from_host(address, &byte, 1));
}

static bool differs(ad_fingerprints *fingerprints, const ad_view *part)
{
    static uint64_t stamps;
    uint64_t flag;
    OK(ad_fingerprints_check(fingerprints, part, 0, ++stamps));
    OK(ad_fingerprints_read_flag(fingerprints, 0, &flag));
    return flag == stamps;
}

static void check_part(ad_view *whole, const ad_view *part, bool exact)
{
    const ad_view_spec *spec = &part->spec;
    const int64_t rows = spec->extents[0] - 1, columns = spec->extents[1] - 1;
    ad_fingerprints fingerprints = {0};
    OK(ad_fingerprints_take(&fingerprints, whole->buffer, exact));
    cr_assert(fingerprints.hashed == !exact);
    for (int64_t k = 0; k <= 4; k++) {
        const int64_t at =
            part->offset + rows * k / 4 * spec->strides[0] + columns * k / 4 * spec->strides[1];
        flip(whole, at);
        cr_assert(differs(&fingerprints, part));
        OK(ad_fingerprints_update(&fingerprints, part));
        cr_assert(!differs(&fingerprints, whole));
    }
    const int64_t outside =
        part->offset -
        (exact ? AD_MIN(whole->spec.strides[0], whole->spec.strides[1]) : AD_SCAN_BLOCK);
    if (outside >= 0) {
        flip(whole, outside);
        cr_assert(!differs(&fingerprints, part) && differs(&fingerprints, whole));
    }
    ad_fingerprints_drop(&fingerprints);
}

EXECUTOR_TEST(view_fingerprints, a_change_of_one_bit_shows_in_the_parts_that_hold_it)
{
    for (int k = 0; k < 4; k++) {
        ad_view *whole = VIEW(NULL, AD_SHAPE(ROWS, COLUMNS), .space = space,
                              .type = k % 2 ? AD_FLOAT32 : AD_FLOAT64);
        const ad_view *parts[] = {
            whole, PART(whole, AD_SLICE(1, ROWS - 1), AD_SLICE(1, COLUMNS - 1)),
            PART(whole, AD_ALL, AD_SLICE(700, 701)),
            PART(whole, AD_SLICE_EVERY(2, ROWS, 3), AD_SLICE_EVERY(0, COLUMNS, 2)),
            PART(whole, AD_SLICE(ROWS - 2, ROWS), AD_SLICE_EVERY(2, COLUMNS, 100))};
        for (size_t p = 0; p < COUNT(parts); p++)
            check_part(whole, parts[p], k / 2);
    }
}

EXECUTOR_TEST(view_fingerprints, a_change_of_one_bit_shows_in_memory_with_gaps)
{
    ad_view *whole =
        VIEW(NULL, AD_SHAPE(ROWS, COLUMNS), .strides = {3, 4 * (int64_t)ROWS}, .space = space);
    check_part(whole, PART(whole, AD_SLICE(0, 7), AD_SLICE_EVERY(0, COLUMNS, 2)), true);
    check_part(whole, PART(whole, AD_SLICE(5, 6), AD_SLICE(1, COLUMNS)), true);
}

EXECUTOR_TEST(view_fingerprints, swapping_two_elements_changes_a_hash)
{
    double *values = counting((size_t)ROWS * COLUMNS);
    ad_view *view = VIEW(values, AD_SHAPE(ROWS, COLUMNS), .space = space);
    ad_fingerprints fingerprints = {0};
    OK(ad_fingerprints_take(&fingerprints, view->buffer, false));
    values[3] = 35, values[35] = 3;
    OK(write_view(view, values));
    cr_assert(differs(&fingerprints, view));
    ad_fingerprints_drop(&fingerprints);
}

EXECUTOR_TEST(view_fingerprints, zeros_of_either_sign_count_as_zero)
{
    ad_view *view =
        VIEW(((float[]){0, -0.0F, 1e-40F}), AD_SHAPE(3), .space = space, .type = AD_FLOAT32);
    bool found;
    OK(ad_view_find_nonzero(PART(view, AD_SLICE(0, 2)), &found));
    cr_assert(!found);
    OK(ad_view_find_nonzero(view, &found));
    cr_assert(found);
}
