/* The handlers that make random draws, by the generator of ops/draws.h. This file is compiled once
 * for each instruction set, whose name is in AD_ISA.
 *
 * Draws come in pairs. Where their numbers are computed, lowering cannot know which belong
 * together, so the tile keeps the pairs that it has made lately, in a direct-mapped cache. That
 * also serves a reverse sweep, which asks for the same draws again. Numbers that differ from lane
 * to lane all use the last entry. */
#include "ops/draws.h"
#include "backend/cpu/handlers.h"

#include <string.h>

/* PRODUCT multiplies the low 32 bits of each lane by m, and gives all 64 bits. No compiler finds
 * that instruction by itself. */
#ifdef __AVX2__
#include <immintrin.h>
#ifdef __AVX512F__
#define WIDTH 8
#define PRODUCT(x, m) ((words)_mm512_mul_epu32((__m512i)(x), _mm512_set1_epi64(m)))
#else
#define WIDTH 4
#define PRODUCT(x, m) ((words)_mm256_mul_epu32((__m256i)(x), _mm256_set1_epi64x(m)))
#endif
#else
#define WIDTH 1
#define PRODUCT(x, m) (((x)&0xffffffffULL) * (m))
#endif

typedef ad_word words __attribute__((vector_size(WIDTH * sizeof(ad_word))));
typedef double doubles __attribute__((vector_size(WIDTH * sizeof(double))));

/* Which pairs to make, for a number of lanes that is a multiple of AD_BUNDLE. */
typedef struct request {
    ad_word seed, first_item;
    const ad_lane_integer *rows; /* counted from `first_item`; NULL if they are 0, 1, 2 ... */
    ad_word pair;
    const uint64_t *pairs; /* if not NULL, each lane's own in place of that */
    size_t lanes;
} request;

/* Makes a pair of uniform draws in each lane. The rows may lie in either output. */
static void make_uniforms(request r, double *even, double *odd)
{
    static const ad_word lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t lane = 0; lane < r.lanes; lane += WIDTH) {
        words item, pair = (words){0} + r.pair;
        memcpy(&item, r.rows ? (const void *)(r.rows + lane) : lane_numbers, sizeof item);
        item += r.first_item + (r.rows ? 0 : lane);
        if (r.pairs)
            memcpy(&pair, r.pairs + lane, sizeof pair);
        words x[] = {item, item >> 32, pair, pair >> 32};
        AD_PHILOX(words, PRODUCT, x, r.seed)
        const doubles first = (doubles)AD_FROM_ONE_TO_TWO(x[0], x[1]) - AD_BELOW_ONE;
        const doubles second = (doubles)AD_FROM_ONE_TO_TWO(x[2], x[3]) - AD_BELOW_ONE;
        memcpy(even + lane, &first, sizeof first);
        memcpy(odd + lane, &second, sizeof second);
    }
}

/* Turns each pair of uniform draws into a pair of normal ones. */
static void make_normals(double *restrict even, double *restrict odd, size_t lanes)
{
    for (size_t lane = 0; lane < lanes; lane++) {
        const ad_draws normals = ad_normals_of((ad_draws){even[lane], odd[lane]});
        even[lane] = normals.even;
        odd[lane] = normals.odd;
    }
}

/* A request for the lanes from `first` on. Without rows, they are its items. */
static request request_for(const ad_tile *tile, long first, long lanes, const ad_lane_integer *rows)
{
    const int64_t own = tile->index[0] + first;
    return (request){.seed = tile->launch->seed,
                     .first_item = (ad_word)(tile->launch->first_item + (rows ? 0 : own)),
                     .rows = rows,
                     .lanes = (size_t)lanes};
}

static void make_pairs(const ad_instr *draw, request r, double *even, double *odd)
{
    make_uniforms(r, even, odd);
    if (draw->draw & AD_DRAW_NORMAL)
        make_normals(even, odd, r.lanes);
}

static const ad_lane_integer *rows_of(const ad_tile *tile, const double *operand)
{
    return tile->step->in[AD_ROW] ? (const ad_lane_integer *)operand : NULL;
}

void AD_FOR_ISA(ad_step_draw)(AD_STEP_PARAMETERS)
{
    request r = request_for(tile, 0, (long)lanes, rows_of(tile, second));
    r.pair = ad_running(tile)->draw / 2;
    make_pairs(ad_running(tile), r, out, first);
}

/* Makes the request in an entry of the cache, unless `may_hit` and the entry has it. Returns the
 * even draws, which the odd ones follow at the distance of a slot. Rows that a region computes may
 * change from turn to turn, so their draws never hit. */
static const double *fill_entry(ad_tile *tile, const ad_instr *draw, size_t entry, long first,
                                request r, bool may_hit)
{
    const ad_cpu_plan *plan = tile->plan;
    const size_t lane = tile->first + (size_t)first;
    const ad_draw_tag tag = {.pair = r.pair, .tile = tile->serial, .row = draw->args[AD_ROW]};
    ad_draw_tag *tags = tile->draws.tags + (entry * plan->lanes + lane) / AD_BUNDLE;
    double *even = tile->draws.values + 2 * entry * plan->lanes + lane;
    bool hits = may_hit && !plan->facts[tag.row].owner && plan->facts[tag.row].end == AD_REF_NONE;
    for (size_t b = 0; b < r.lanes / AD_BUNDLE; b++) {
        hits &= tags[b].pair == tag.pair && tags[b].tile == tag.tile && tags[b].row == tag.row;
        tags[b] = tag;
    }
    if (!hits)
        make_pairs(draw, r, even, even + plan->lanes);
    return even;
}

const double *AD_FOR_ISA(ad_draw_shared)(ad_tile *tile, unsigned ref, long first, long lanes,
                                         const long *rows, long number)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_instr *draw = &plan->ir.code.items[ref];
    const ad_word name = draw->draw + (ad_word)number, entries = plan->remembered_pairs - 1;
    request r = request_for(tile, first, lanes, rows);
    r.pair = name / 2;
    /* Normal and uniform draws often have the same numbers. */
    const size_t entry = (r.pair + (name & AD_DRAW_NORMAL ? entries / 2 : 0)) & (entries - 1);
    return fill_entry(tile, draw, entry, first, r, true) + name % 2 * plan->lanes;
}

void AD_FOR_ISA(ad_draw_each)(ad_tile *tile, unsigned ref, long first, long lanes, const long *rows,
                              const long *numbers, double *out)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_instr *draw = &plan->ir.code.items[ref];
    uint64_t *pairs = tile->draws.last_pairs + tile->first + first, differences = 0;
    for (long lane = 0; lane < lanes; lane++) {
        const ad_word pair = (draw->draw + (ad_word)numbers[lane]) / 2;
        differences |= pairs[lane] ^ pair;
        pairs[lane] = pair;
    }
    request r = request_for(tile, first, lanes, rows);
    r.pair = draw->draw & AD_DRAW_NORMAL;
    r.pairs = pairs;
    const double *even = fill_entry(tile, draw, plan->remembered_pairs - 1, first, r, !differences);
    for (long lane = 0; lane < lanes; lane++)
        out[lane] = even[(draw->draw + (ad_word)numbers[lane]) % 2 * plan->lanes + (size_t)lane];
}

/* The number may be a scalar. */
void AD_FOR_ISA(ad_step_numbered_draw)(AD_STEP_PARAMETERS)
{
    const ad_lane_integer *numbers = (const ad_lane_integer *)first, *rows = rows_of(tile, second);
    const ad_ref ref = tile->step->instr;
    if (ad_has_scalar(tile, 0))
        memcpy(out, AD_FOR_ISA(ad_draw_shared)(tile, ref, 0, (long)lanes, rows, *numbers),
               lanes * sizeof *out);
    else
        AD_FOR_ISA(ad_draw_each)(tile, ref, 0, (long)lanes, rows, numbers, out);
}
