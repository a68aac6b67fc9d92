/* What the CPU's compiled kernels are written in (dialect.c shows one): a vector of AVX2 or
 * AVX-512, the cheap operations of ops/table.def on it, and the kernel's loop. Each operation must
 * give the same bits as its row of the table.
 *
 * The text of this file is put before every generated source, and compiled at run time. Reading
 * <immintrin.h> would then take longer than all the rest, so it uses inline assembly instead. */
#ifndef AD_BACKEND_CPU_VECTORS_H
#define AD_BACKEND_CPU_VECTORS_H

#define INLINE static inline __attribute__((always_inline, unused))

#ifdef __AVX512F__
#define WIDTH 8
#define LANE_NUMBERS ((truth){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define WIDTH 4
#define LANE_NUMBERS ((truth){0, 1, 2, 3})
#endif

/* A vector of doubles at any address, the result of comparing two, and one of unsigned integers. */
typedef double vector __attribute__((vector_size(WIDTH * 8), aligned(8)));
typedef long long truth __attribute__((vector_size(WIDTH * 8))); /* all bits set, or none */
typedef unsigned long counts __attribute__((vector_size(WIDTH * 8)));

/* ALL(x) has x in every lane. WHERE gives a comparison the type `truth`. */
#define ALL(x) ((x) - (vector){0})
#define WHERE(comparison) ((truth)(comparison))
#define IS_NAN(x) WHERE((x) != (x))
#define SIGN_BIT ((truth)ALL(-0.0))

/* condition ? then : otherwise, lane by lane. */
INLINE vector pick(truth condition, vector then, vector otherwise)
{
    return (vector)((condition & (truth)then) | (~condition & (truth)otherwise));
}

/* A comparison as the doubles 1 and 0. */
#define NUMBER(comparison) ((vector)(WHERE(comparison) & (truth)ALL(1.0)))

/* Masked loads and stores. The lanes that are not wanted touch no memory, and load 0. `whole` says
 * that all lanes are wanted. */
#ifdef __AVX512F__
typedef unsigned char mask;

INLINE mask mask_of(truth wanted)
{
    mask bits;
    __asm__("vpmovq2m %1, %0" : "=Yk"(bits) : "v"(wanted));
    return bits;
}

INLINE vector load(const vector *from, mask wanted)
{
    vector value;
    __asm__("vmovupd %1, %0%{%2%}%{z%}" : "=v"(value) : "m"(*from), "Yk"(wanted));
    return value;
}

INLINE void store(vector *to, vector value, mask wanted, int whole __attribute__((unused)))
{
    __asm__("vmovupd %1, %0%{%2%}" : "+m"(*to) : "v"(value), "Yk"(wanted));
}
#else
typedef truth mask;
#define mask_of(wanted) (wanted)

INLINE vector load(const vector *from, mask wanted)
{
    vector value;
    __asm__("vmaskmovpd %1, %2, %0" : "=x"(value) : "m"(*from), "x"(wanted));
    return value;
}

/* Some processors take twenty times as long over a masked store. */
INLINE void store(vector *to, vector value, mask wanted, int whole)
{
    if (__builtin_expect(whole, 1))
        *to = value;
    else
        __asm__("vmaskmovpd %1, %2, %0" : "+m"(*to) : "x"(value), "x"(wanted));
}
#endif

INLINE vector sqrt_(vector a)
{
    __asm__("vsqrtpd %1, %0" : "=v"(a) : "v"(a));
    return a;
}

INLINE vector muladd_(vector a, vector b, vector c)
{
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

INLINE vector mulsub_(vector a, vector b, vector c)
{
    __asm__("vfnmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

/* A product with its repair (see AD_REPAIRED in ops/ops.h), which is left out unless the kernel is
 * `careful`. Where the result is NaN and a or b is 0, the product is dropped. */
INLINE vector repaired(int careful, vector result, vector a, vector b, vector without_product)
{
    if (__builtin_expect(careful, 0))
        return pick(IS_NAN(result) & (WHERE(a == 0) | WHERE(b == 0)), without_product, result);
    return result;
}

/* Not 0 if any lane is NaN. */
INLINE unsigned has_nan(vector a)
{
    unsigned lanes;
#ifdef __AVX512F__
    mask unordered;
    __asm__("vcmpunordpd %1, %1, %0" : "=Yk"(unordered) : "v"(a));
    lanes = unordered;
#else
    __asm__("vmovmskpd %1, %0" : "=r"(lanes) : "x"(IS_NAN(a)));
#endif
    return lanes;
}

/* Each operation is its name in the table and an underscore. kernels.c lists the same ones. */
#define add_(a, b) ((a) + (b))
#define sub_(a, b) ((a) - (b))
#define mul_(a, b) ((a) * (b))
#define div_(a, b) ((a) / (b))
#define neg_(a) (-(a))
#define fma_ muladd_
#define fabs_(a) ((vector)((truth)(a) & ~SIGN_BIT))
#define copysign_(a, b) ((vector)(((truth)(a) & ~SIGN_BIT) | ((truth)(b)&SIGN_BIT)))
#define fmax_(a, b) pick(WHERE((a) > (b)) | IS_NAN(b), a, b)
#define fmin_(a, b) pick(WHERE((a) < (b)) | IS_NAN(b), a, b)
#define lt_(a, b) NUMBER((a) < (b))
#define le_(a, b) NUMBER((a) <= (b))
#define eq_(a, b) NUMBER((a) == (b))
#define ne_(a, b) NUMBER((a) != (b))
#define and_(a, b) NUMBER(WHERE((a) != 0) & WHERE((b) != 0))
#define or_(a, b) NUMBER(WHERE((a) != 0) | WHERE((b) != 0))
#define select_(a, b, c) pick(WHERE((a) != 0), b, c)
#define mulz_(a, b) repaired(careful, (a) * (b), a, b, ALL(0.0))
#define muladdz_(a, b, c) repaired(careful, muladd_(a, b, c), a, b, c)
#define mulsubz_(a, b, c) repaired(careful, mulsub_(a, b, c), a, b, c)
#define chain_(a, b) repaired(careful, (a) * (b), b, b, ALL(0.0))
#define chainadd_(a, b, c) repaired(careful, muladd_(a, b, c), b, b, c)
#define chainsub_(a, b, c) repaired(careful, mulsub_(a, b, c), b, b, c)
#define mask_(a, b) pick(WHERE((b) == 0) & IS_NAN((a)*0), ALL(0.0), a)
#define same_(a, b) NUMBER(((truth)(a) == (truth)(b)) | (IS_NAN(a) & IS_NAN(b)))
#define sign_(a) pick(WHERE((a) > 0), ALL(1.0), pick(WHERE((a) < 0), ALL(-1.0), (a)*0))
#define fmax_slope_(a, b)                                                                          \
    pick(WHERE((a) > (b)) | IS_NAN(b), ALL(1.0), pick(WHERE((a) == (b)), ALL(0.5), ALL(0.0)))

/* The head of a kernel's function, which is an ad_cpu_kernel_function of kernels.h. */
#define KERNEL(name)                                                                               \
    void name(double *memory, const unsigned *restrict offsets, double *const *restrict columns,   \
              long first, long count, long lanes, void (*const *restrict math)(void))
/* Opens the loop over the tile, which the kernel closes. `live` and `items` mark the lanes that are
 * items. Negative lanes wrap around to huge numbers, so one comparison finds both ends. */
#define EACH_VECTOR                                                                                \
    for (long i = first, careful = 0; i < lanes; i += WIDTH) {                                     \
        double *const slots = memory + i;                                                          \
        const truth live = WHERE((counts)(LANE_NUMBERS + i) < (unsigned long)count);               \
        const mask items = mask_of(live);
/* Given the sum of the values to test: if it has a NaN, this vector is done again, and from then on
 * products are repaired. */
#define REDO_IF_NAN(sum)                                                                           \
    if (__builtin_expect(!careful && has_nan(sum), 0)) {                                           \
        careful = 1;                                                                               \
        i -= WIDTH;                                                                                \
        continue;                                                                                  \
    }
/* At -Og, gcc leaves out vzeroupper. Without it, all later SSE code of the thread runs several
 * times slower. */
#define CLEAR_UPPER_HALVES __builtin_ia32_vzeroupper();
/* The kernel's k-th value, and its k-th load or store. Those with UNLESS take a skip operand. */
#define SCALAR(k) ALL(memory[offsets[k]])
#define SLOT(k) (*(vector *)(slots + offsets[k]))
#define COLUMN(k) ((vector *)(columns[k] + i))
#define UNLESS(skip) mask_of(live &WHERE((skip) == 0))
#define LOAD(k) load(COLUMN(k), items)
#define LOAD_UNLESS(k, skip) load(COLUMN(k), UNLESS(skip))
#define STORE(k, value) store(COLUMN(k), value, items, i >= 0 && count - i >= WIDTH)
#define STORE_UNLESS(k, value, skip) store(COLUMN(k), value, UNLESS(skip), 0)
/* Calls of libmvec. Junk in a spare lane could send the function down a slow path, so such lanes
 * get an argument that is ordinary for most functions. */
#define FILL_SPARE_LANES(a) pick(live, a, ALL(0.5))
#define CALL_1(op, a) ((vector(*)(vector))math[op])(FILL_SPARE_LANES(a))
#define CALL_2(op, a, b)                                                                           \
    ((vector(*)(vector, vector))math[op])(FILL_SPARE_LANES(a), FILL_SPARE_LANES(b))

#endif
