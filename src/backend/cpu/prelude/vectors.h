/* The machine's operations, in which the CPU's kernels are written (dialect.h shows one). Each
 * comes in two forms: `all_` for a vector of AVX2 or AVX-512, and `one_` for a scalar.
 *
 * The files of this folder are put before every generated source, and compiled at run time. Reading
 * <immintrin.h> would then take longer than all the rest, so they use inline assembly instead. */

#define INLINE static inline __attribute__((always_inline, unused))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#ifdef __AVX512F__
#define WIDTH 8
#define LANE_NUMBERS ((all_integer){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define WIDTH 4
#define LANE_NUMBERS ((all_integer){0, 1, 2, 3})
#endif

/* The types of values, which may lie at any address. */
#define VECTOR __attribute__((vector_size(WIDTH * 8), aligned(8), may_alias))
typedef double all_real VECTOR;
typedef long all_integer VECTOR;
typedef unsigned long all_unsigned VECTOR;
typedef double one_real;
typedef long one_integer __attribute__((may_alias));
typedef unsigned long one_unsigned;
typedef int one_truth;

/* A scalar in every lane. */
#define all_reals(x) ((x) - (all_real){0})
#define all_integers(x) ((x) + (all_integer){0})
#define one_reals(x) (x)

/* The constraint of an operand that may be in memory. Given that choice, clang always takes it. */
#ifdef __clang__
#define OPERAND "v"
#else
#define OPERAND "vm"
#endif

/* Defines a function of one or two operands that is one instruction. */
#define UNARY(Result, name, Type, result, operand, instruction)                                    \
    INLINE Result name(Type a)                                                                     \
    {                                                                                              \
        Result y;                                                                                  \
        __asm__(instruction : result(y) : operand(a));                                             \
        return y;                                                                                  \
    }
#define BINARY(Result, name, Type, result, first, second, instruction)                             \
    INLINE Result name(Type a, Type b)                                                             \
    {                                                                                              \
        Result y;                                                                                  \
        __asm__(instruction " %2, %1, %0" : result(y) : first(a), second(b));                      \
        return y;                                                                                  \
    }

#ifdef __AVX512F__
/* A truth value has a bit for each lane, in a mask register. */
typedef unsigned char all_truth;
#define all_truths(x) ((all_truth) - (x))
#define all_lanes(m) ((unsigned)(m))

BINARY(all_truth, all_lt, all_real, "=k", "v", OPERAND, "vcmplt_oqpd")
BINARY(all_truth, all_le, all_real, "=k", "v", OPERAND, "vcmple_oqpd")
BINARY(all_truth, all_eq, all_real, "=k", "v", OPERAND, "vcmpeqpd")
BINARY(all_truth, all_ne, all_real, "=k", "v", OPERAND, "vcmpneqpd")
BINARY(all_truth, all_ilt, all_integer, "=k", "v", OPERAND, "vpcmpltq")
BINARY(all_truth, all_ile, all_integer, "=k", "v", OPERAND, "vpcmpleq")
BINARY(all_truth, all_ieq, all_integer, "=k", "v", OPERAND, "vpcmpeqq")
BINARY(all_truth, all_below, all_integer, "=k", "v", OPERAND, "vpcmpltuq")
BINARY(all_truth, all_both, all_truth, "=k", "k", "k", "kandb")
BINARY(all_truth, all_either, all_truth, "=k", "k", "k", "korb")
BINARY(all_truth, all_only_second, all_truth, "=k", "k", "k", "kandnb")
BINARY(all_integer, all_imin, all_integer, "=v", "v", OPERAND, "vpminsq")
BINARY(all_integer, all_imax, all_integer, "=v", "v", OPERAND, "vpmaxsq")
UNARY(all_truth, all_not, all_truth, "=k", "k", "knotb %1, %0")
UNARY(all_truth, all_negative, all_integer, "=k", "v", "vpmovq2m %1, %0")
UNARY(all_integer, all_to_integer, all_real, "=v", "v", "vcvttpd2qq %1, %0")
UNARY(all_real, all_to_real, all_integer, "=v", "v", "vcvtqq2pd %1, %0")
#define ROUND "vrndscalepd"

INLINE int all_any(all_truth m, all_truth n)
{
    int any;
    __asm__("kortestb %1, %2" : "=@ccnz"(any) : "k"(m), "k"(n));
    return any;
}

INLINE all_real all_pick(all_truth m, all_real then, all_real otherwise)
{
    all_real y;
    __asm__("vblendmpd %2, %1, %0%{%3%}" : "=v"(y) : "v"(otherwise), OPERAND(then), "Yk"(m));
    return y;
}

/* The lanes that are not wanted touch no memory, and load 0. */
INLINE all_real all_load(const double *from, all_truth wanted)
{
    all_real y;
    __asm__("vmovupd %1, %0%{%2%}%{z%}" : "=v"(y) : "m"(*(const all_real *)from), "Yk"(wanted));
    return y;
}

INLINE void all_store(double *to, all_real value, all_truth wanted)
{
    __asm__("vmovupd %1, %0%{%2%}" : "+m"(*(all_real *)to) : "v"(value), "Yk"(wanted));
}
#else
/* A truth value has all bits of a lane set, or none. */
typedef all_integer all_truth;
#define all_truths(x) all_integers(-(long)(x))

#define all_lt(a, b) ((all_truth)((a) < (b)))
#define all_le(a, b) ((all_truth)((a) <= (b)))
#define all_eq(a, b) ((all_truth)((a) == (b)))
#define all_ne(a, b) ((all_truth)((a) != (b)))
#define all_ilt all_lt
#define all_ile all_le
#define all_ieq all_eq
#define all_below(a, b) all_lt((all_unsigned)(a), (all_unsigned)(b))
#define all_both(m, n) ((m) & (n))
#define all_either(m, n) ((m) | (n))
#define all_only_second(m, n) (~(m) & (n))
#define all_imin(a, b) all_ipick(all_lt(a, b), a, b)
#define all_imax(a, b) all_ipick(all_lt(b, a), a, b)
#define all_not(m) (~(m))
#define all_negative(a) (a)
#define all_any(m, n) (all_lanes((m) | (n)) != 0)
UNARY(unsigned, all_lanes, all_truth, "=r", "x", "vmovmskpd %1, %0")
#define ROUND "vroundpd"

INLINE all_real all_pick(all_truth m, all_real then, all_real otherwise)
{
    all_real y;
    __asm__("vblendvpd %3, %2, %1, %0" : "=x"(y) : "x"(otherwise), OPERAND(then), "x"(m));
    return y;
}

INLINE all_real all_load(const double *from, all_truth wanted)
{
    all_real y;
    __asm__("vmaskmovpd %1, %2, %0" : "=x"(y) : "m"(*(const all_real *)from), "x"(wanted));
    return y;
}

/* Some processors take twenty times as long over a masked store. */
INLINE void all_store(double *to, all_real value, all_truth wanted)
{
    if (RARELY(all_lanes(wanted) != 15))
        __asm__("vmaskmovpd %1, %2, %0" : "+m"(*(all_real *)to) : "x"(value), "x"(wanted));
    else
        *(all_real *)to = value;
}
#endif

#define all_ipick(m, then, otherwise)                                                              \
    ((all_integer)all_pick(m, (all_real)(then), (all_real)(otherwise)))

#define one_lt(a, b) ((a) < (b))
#define one_le(a, b) ((a) <= (b))
#define one_eq(a, b) ((a) == (b))
#define one_ne(a, b) ((a) != (b))
#define one_ilt one_lt
#define one_ile one_le
#define one_ieq one_eq
#define one_both(m, n) ((m) & (n))
#define one_either(m, n) ((m) | (n))
#define one_only_second(m, n) (!(m) & (n))
#define one_not(m) (!(m))
#define one_any(m, n) ((m) | (n))
#define one_imin(a, b) ((a) < (b) ? (a) : (b))
#define one_imax(a, b) ((a) > (b) ? (a) : (b))
#define one_pick(m, then, otherwise) ((m) ? (then) : (otherwise))
#define one_ipick one_pick
#define one_to_real(a) ((double)(a))
UNARY(long, one_to_integer, double, "=r", "x", "vcvttsd2si %1, %0")

/* max gives a > b ? a : b, and min gives a < b ? a : b. */
BINARY(all_real, all_max, all_real, "=v", "v", OPERAND, "vmaxpd")
BINARY(all_real, all_min, all_real, "=v", "v", OPERAND, "vminpd")
BINARY(double, one_max, double, "=x", "x", "x", "vmaxsd")
BINARY(double, one_min, double, "=x", "x", "x", "vminsd")
UNARY(all_real, all_sqrt, all_real, "=v", "v", "vsqrtpd %1, %0")
UNARY(double, one_sqrt, double, "=x", "x", "vsqrtsd %1, %1, %0")

#define ROUNDING(name, mode)                                                                       \
    UNARY(all_real, all_##name, all_real, "=v", "v", ROUND " $" #mode ", %1, %0")                  \
    UNARY(double, one_##name, double, "=x", "x", "vroundsd $" #mode ", %1, %1, %0")
ROUNDING(floor, 9)
ROUNDING(ceil, 10)
ROUNDING(trunc, 11)
ROUNDING(rint, 12)

#define FUSED(name, Type, instruction)                                                             \
    INLINE Type name(Type a, Type b, Type c)                                                       \
    {                                                                                              \
        __asm__(instruction " %2, %1, %0" : "+v"(c) : "%v"(a), OPERAND(b));                        \
        return c;                                                                                  \
    }
FUSED(all_muladd, all_real, "vfmadd231pd")
FUSED(all_mulsub, all_real, "vfnmadd231pd")
FUSED(one_muladd, double, "vfmadd231sd")
FUSED(one_mulsub, double, "vfnmadd231sd")

#define all_abs(a) ((all_real)((all_unsigned)(a) & ~(1UL << 63)))
#define all_copysign(a, b) ((all_real)((all_unsigned)all_abs(a) | ((all_unsigned)(b)&1UL << 63)))
#define all_has_same_bits(a, b) all_ieq((all_integer)(a), (all_integer)(b))
#define one_abs __builtin_fabs
#define one_copysign __builtin_copysign
#define one_has_same_bits(a, b)                                                                    \
    (((a) == (b)) & (__builtin_copysign(1, a) == __builtin_copysign(1, b)))

INLINE long one_idiv(long a, long b)
{
    return b > 0 ? a / b - (a % b < 0) : 0;
}

INLINE long one_imod(long a, long b)
{
    return b > 0 ? a % b + (a % b < 0 ? b : 0) : 0;
}

/* Defines a function that does a scalar operation in each lane, for which vectors have none. */
#define EACH_LANE(Result, name, parameters, value)                                                 \
    static __attribute__((noinline, unused)) Result name parameters                                \
    {                                                                                              \
        Result y = {0};                                                                            \
        for (int k = 0; k < WIDTH; k++)                                                            \
            y[k] = value;                                                                          \
        return y;                                                                                  \
    }
EACH_LANE(all_integer, all_idiv, (all_integer a, all_integer b), one_idiv(a[k], b[k]))
EACH_LANE(all_integer, all_imod, (all_integer a, all_integer b), one_imod(a[k], b[k]))

#ifndef __AVX512F__
/* AVX2 converts only integers of 32 bits. A number that does not fit gives the least of those. */
EACH_LANE(all_integer, each_to_integer, (all_real a), one_to_integer(a[k]))
EACH_LANE(all_real, each_to_real, (all_integer a), (double)a[k])
UNARY(all_integer, to_short_integer, all_real, "=x", "x", "vcvttpd2dq %1, %x0; vpmovsxdq %x0, %0")

INLINE all_integer all_to_integer(all_real a)
{
    const all_integer y = to_short_integer(a);
    return RARELY(all_lanes(all_eq(y, -(1L << 31)))) ? each_to_integer(a) : y;
}

/* An integer below 2^51 in size can be added to the last bits of 1.5 * 2^52. */
INLINE all_real all_to_real(all_integer a)
{
    if (RARELY(all_lanes(all_ne(((all_unsigned)a + (1UL << 51)) >> 52, 0))))
        return each_to_real(a);
    return (all_real)(a + (all_integer)all_reals(0x1.8p52)) - 0x1.8p52;
}
#endif
