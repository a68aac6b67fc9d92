/* Inline recording: the part of the tape's layout that is compiled into users'
 * programs. Nothing here is for users.
 *
 * The cursor's symbol carries the layout's version, so the linker and the
 * loader refuse a library that lays its tape out differently. */
#ifndef ADTAPE_DETAIL_RECORD_H
#define ADTAPE_DETAIL_RECORD_H

#include <adtape/real.h>

/* Operand k has the slope partial[k], and lies as many nodes earlier as half k of `backs` says,
 * the low half first. For a constant operand, that is 0 and partial[k] holds the constant. */
typedef struct ad_tape_record_ {
    uint64_t backs;
    double partial[2];
} ad_tape_record_;

/* A struct, because a store through a plain byte pointer could alias the cursor. */
typedef struct ad_opcode_ {
    uint8_t op;
} ad_opcode_;

/* The recording's nodes have the ids first ... next - 1, and the current block has room for
 * those up to `limit`. With no recording, or after an error, there is no room. The addresses
 * are those that the id 0 would have if the block reached that far, modulo 2^64. */
typedef struct ad_cursor_ {
    uint64_t next, limit, first;
    uint64_t nodes, ops;
} ad_cursor_;

AD_API_ __thread ad_cursor_ ad_thread_cursor_ __attribute__((tls_model("initial-exec")));

enum {
    AD_CODE_ADD_,
    AD_CODE_SUB_,
    AD_CODE_MUL_,
    AD_CODE_DIV_,
    AD_CODE_NEG_
};

/* Grows the tape, captures outer values or reports the error; returns the id. */
AD_API_ __attribute__((cold)) uint64_t ad_record_slow_(int op, uint64_t a, double a_value,
                                                       double a_slope, uint64_t b, double b_value,
                                                       double b_slope);

/* A quotient whose slope is not finite, which the tape must know of. */
AD_API_ __attribute__((cold)) ad_real ad_div_slow_(ad_real a, ad_real b);

/* There must be room. */
AD_INLINE_ uint64_t ad_append_(uint8_t op, uint64_t a_back, double a_slot, uint64_t b_back,
                               double b_slot)
{
    const uint64_t id = ad_thread_cursor_.next;
    // NOLINTBEGIN(performance-no-int-to-ptr): no pointer may lie outside its block.
    ad_tape_record_ *node =
        (ad_tape_record_ *)(uintptr_t)(ad_thread_cursor_.nodes + id * sizeof(ad_tape_record_));
    ((ad_opcode_ *)(uintptr_t)(ad_thread_cursor_.ops + id))->op = op;
    // NOLINTEND(performance-no-int-to-ptr)
    node->backs = a_back | b_back << 32;
    node->partial[0] = a_slot;
    node->partial[1] = b_slot;
    ad_thread_cursor_.next = id + 1;
    if (id == 0)
        __builtin_unreachable();
    return id;
}

/* Whether an id is of the recording. One of any other gives a distance that reaches past the
 * first node, and so does a constant's, since `first` is never 0. */
AD_INLINE_ bool ad_is_recorded_(uint64_t id, uint64_t next, uint64_t used)
{
    return !(__builtin_constant_p(id) && id == 0) && __builtin_expect(next - id <= used, 1);
}

AD_INLINE_ ad_real ad_record_(uint8_t op, double value, ad_real a, double a_slope, ad_real b,
                              double b_slope)
{
    const uint64_t next = ad_thread_cursor_.next, used = next - ad_thread_cursor_.first;
    if (ad_is_recorded_(a.id_, next, used)) {
        if (ad_is_recorded_(b.id_, next, used)) {
            if (__builtin_expect(next != ad_thread_cursor_.limit, 1))
                return ad_make_real_(value,
                                     ad_append_(op, next - a.id_, a_slope, next - b.id_, b_slope));
        } else if (__builtin_expect(!b.id_ && next != ad_thread_cursor_.limit, 1)) {
            return ad_make_real_(value, ad_append_(op, next - a.id_, a_slope, 0, b.value_));
        }
    } else if (__builtin_expect(!a.id_, 1)) {
        if (ad_is_recorded_(b.id_, next, used) &&
            __builtin_expect(next != ad_thread_cursor_.limit, 1))
            return ad_make_real_(value, ad_append_(op, 0, a.value_, next - b.id_, b_slope));
        if (__builtin_expect(!b.id_, 1))
            return ad_from_number_(value);
    }
    return ad_make_real_(value,
                         ad_record_slow_(op, a.id_, a.value_, a_slope, b.id_, b.value_, b_slope));
}

/* A replay rounds after each operation, and guards must agree with it. So the caller's compiler
 * must not fuse, reorder or simplify recorded arithmetic, though its flags may allow that: no macro
 * tells of all such flags in clang, or of gcc's `optimize` attribute. */
#if defined(__x86_64__)
#define AD_HIDDEN_ "+x"
#elif defined(__aarch64__)
#define AD_HIDDEN_ "+w"
#else
#define AD_HIDDEN_ "+m"
#endif

/* Hides where a number came from. */
AD_INLINE_ double ad_rounded_(double value)
{
    __asm__("" : AD_HIDDEN_(value));
    return value;
}

/* Hides a constant, for x + 0 is not x, nor x * 0 zero. */
AD_INLINE_ double ad_term_(ad_real x)
{
    return __builtin_constant_p(x.value_) ? ad_rounded_(x.value_) : x.value_;
}

/* Hides even that two divisors are equal, or both quotients could use one reciprocal. */
AD_INLINE_ double ad_divisor_(double value)
{
    __asm__ volatile("" : AD_HIDDEN_(value));
    return value;
}

AD_INLINE_ ad_real ad_add_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_ADD_, ad_rounded_(ad_term_(a) + ad_term_(b)), a, 1, b, 1);
}

AD_INLINE_ ad_real ad_sub_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_SUB_, ad_rounded_(ad_term_(a) - ad_term_(b)), a, 1, b, -1);
}

AD_INLINE_ ad_real ad_mul_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_MUL_, ad_rounded_(ad_term_(a) * ad_term_(b)), a, b.value_, b,
                      a.value_);
}

AD_INLINE_ ad_real ad_div_(ad_real a, ad_real b)
{
    const double value = ad_rounded_(ad_term_(a) / ad_divisor_(b.value_)), inverse = 1 / b.value_;
    /* A constant divisor needs no slope, and computing one could overflow, and so trap. */
    const double slope = b.id_ ? -value * inverse : inverse;
    if (__builtin_expect(!__builtin_isfinite(slope), 0))
        return ad_div_slow_(a, b);
    return ad_record_(AD_CODE_DIV_, value, a, inverse, b, slope);
}

AD_INLINE_ ad_real ad_neg_(ad_real a)
{
    return ad_record_(AD_CODE_NEG_, -a.value_, a, -1, ad_from_number_(0), 0);
}

/* Where the caller's compiler says that it takes such liberties, the library computes instead. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) ||     \
    defined(__NO_SIGNED_ZEROS__) || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2
#define AD_ARITHMETIC_(name) (name)
#else
#define AD_ARITHMETIC_(name) name##_
#endif

#endif
