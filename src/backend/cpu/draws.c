/* The handler that makes a pair of random draws for each lane, by the generator of ops/draws.h.
 * This file is compiled once for each instruction set, whose name is in AD_ISA. */
#include "ops/draws.h"
#include "backend/cpu/interpreter.h"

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

/* Makes one pair of uniform draws for the items in the given rows. `rows` may be either output. */
static void make_uniforms(const ad_launch *launch, ad_word pair, const double *rows, double *even,
                          double *odd, size_t lanes)
{
    const ad_word seed = launch->seed;
    /* Adding 2^52 to a whole number leaves it in the low bits of the double. That converts each row
     * to its item's number without a conversion instruction, which AVX2 lacks. */
    const double offset = 0x1p52 + (double)launch->first_item;
    for (size_t lane = 0; lane < lanes; lane += WIDTH) {
        doubles row;
        memcpy(&row, rows + lane, sizeof row);
        const words item = (words)(row + offset) << 12 >> 12;
        words x[] = {item, item >> 32, (words){0} + pair, (words){0} + (pair >> 32)};
        AD_PHILOX(words, PRODUCT, x, seed)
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

/* A draw without a row operand is for the lane's own item. */
void AD_JOIN_(ad_step_draw_, AD_ISA)(AD_STEP_PARAMETERS)
{
    const ad_word draw = tile->plan->ir.code.items[tile->step->instr].draw;
    const bool listed = tile->step->in[AD_ROW] != 0;
    const double start = (double)tile->index[0];
    for (int lane = 0; !listed && lane < (int)lanes; lane++)
        out[lane] = start + lane;
    make_uniforms(tile->launch, draw / 2, listed ? second : out, out, first, lanes);
    if (draw & AD_DRAW_NORMAL)
        make_normals(out, first, lanes);
}
