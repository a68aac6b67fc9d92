/* Inline recording of + - * / and negation. This is the part of the tape's layout that is compiled
 * into users' programs, which must therefore be compiled again for each minor version. Nothing here
 * is for users.
 *
 * An operation computes its value and its partial derivatives, and appends one record through the
 * thread's cursor. Anything unusual goes to a function of the library: a full block, a stale
 * operand, or no recording. src/tape/format.h describes the rest of the format. */
#ifndef ADTAPE_DETAIL_RECORD_H
#define ADTAPE_DETAIL_RECORD_H

#include <adtape/real.h>

/* One record of a tape, with up to two operands. Half k of `distances`, the low half first, says
 * how many records earlier operand k lies, and partial[k] is the partial derivative with respect to
 * it. For a constant operand the distance is 0, and partial[k] holds the constant. */
typedef struct ad_tape_record_ {
    uint64_t distances;
    double partial[2];
} ad_tape_record_;

/* The code byte of a record. It is a struct because the compiler would have to assume that a store
 * through a plain byte pointer changes the cursor. */
typedef struct ad_opcode_ {
    uint8_t op;
} ad_opcode_;

/* Where the next record goes. The recording's nodes have the ids from `first` up to `next`, and the
 * current block has room for those up to `limit`. With no recording, or after an error, `limit`
 * equals `next`.
 *
 * `records` and `codes` are biased addresses, so that they can be indexed by id: they say where the
 * id 0 would lie if the block reached back that far, modulo 2^64. */
typedef struct ad_cursor_ {
    uint64_t next, limit, first;
    uint64_t records, codes;
} ad_cursor_;

/* The cursor of this thread's current recording. */
AD_API_ __thread ad_cursor_ ad_thread_cursor_ __attribute__((tls_model("initial-exec")));

/* The codes of the inline operations, which are the first rows of the table of operations. */
enum {
    AD_CODE_ADD_,
    AD_CODE_SUB_,
    AD_CODE_MUL_,
    AD_CODE_DIV_,
    AD_CODE_NEG_
};

/* Records an operation on the ids a and b in any case that ad_record_ leaves out: it grows the
 * tape, captures values of an enclosing recording, or keeps an error. Returns the result's id. */
AD_API_ __attribute__((cold)) uint64_t ad_record_slow_(int op, uint64_t a, double a_value,
                                                       double a_slope, uint64_t b, double b_value,
                                                       double b_slope);

/* Records a quotient whose partial derivative is not finite, which the tape must list for the
 * sweep. */
AD_API_ __attribute__((cold)) ad_real ad_div_slow_(ad_real a, ad_real b);

/* Appends a record, for which the block must have room, and returns its id. A slot is a partial
 * derivative, or the constant if the distance is 0. */
AD_INLINE_ uint64_t ad_append_(uint8_t op, uint64_t a_distance, double a_slot, uint64_t b_distance,
                               double b_slot)
{
    const uint64_t id = ad_thread_cursor_.next;
    // NOLINTBEGIN(performance-no-int-to-ptr): no pointer may lie outside its block.
    ad_tape_record_ *record =
        (ad_tape_record_ *)(uintptr_t)(ad_thread_cursor_.records + id * sizeof(ad_tape_record_));
    ((ad_opcode_ *)(uintptr_t)(ad_thread_cursor_.codes + id))->op = op;
    // NOLINTEND(performance-no-int-to-ptr)
    record->distances = a_distance | b_distance << 32;
    record->partial[0] = a_slot;
    record->partial[1] = b_slot;
    ad_thread_cursor_.next = id + 1;
    /* This tells the optimiser that the result is active, which spares its users a test. */
    if (id == 0)
        __builtin_unreachable();
    return id;
}

/* Whether the id belongs to the current recording, which has `used` nodes before the id `next`. One
 * unsigned comparison does it: for any other id, a constant's 0 included, the distance from `next`
 * reaches past the first node. */
AD_INLINE_ bool ad_is_recorded_(uint64_t id, uint64_t next, uint64_t used)
{
    return !(__builtin_constant_p(id) && id == 0) && __builtin_expect(next - id <= used, 1);
}

/* Records a binary operation with this value and these partial derivatives. If both operands are
 * constants, it records nothing and returns a constant. */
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

/* A replay rounds after each operation, and the recorded values must agree with it, or guards would
 * fail. So the caller's compiler must not fuse, reorder or simplify recorded arithmetic, even if
 * its flags allow that. No macro reveals all such flags in clang, or gcc's `optimize` attribute.
 * The functions below therefore pass numbers through empty asm statements, with this constraint for
 * a floating-point register. */
#if defined(__x86_64__)
#define AD_HIDDEN_ "+x"
#elif defined(__aarch64__)
#define AD_HIDDEN_ "+w"
#else
#define AD_HIDDEN_ "+m"
#endif

/* Returns the value, but hides how it was computed, so that it must be rounded here. */
AD_INLINE_ double ad_rounded_(double value)
{
    __asm__("" : AD_HIDDEN_(value));
    return value;
}

/* Returns an operand's value, and hides it if it is known at compile time. The compiler could
 * otherwise simplify x + 0 or x * 0, which is wrong for -0, infinity and NaN. */
AD_INLINE_ double ad_term_(ad_real x)
{
    return __builtin_constant_p(x.value_) ? ad_rounded_(x.value_) : x.value_;
}

/* Returns a divisor, and hides even that it equals another. Two quotients could otherwise become
 * products with one reciprocal. */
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

/* Chooses the function behind ad_add and the like. Where the caller's compiler announces unsafe
 * optimisations or excess precision, it is the library's own, and otherwise the inline one. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) ||     \
    defined(__NO_SIGNED_ZEROS__) || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2
#define AD_ARITHMETIC_(name) (name)
#else
#define AD_ARITHMETIC_(name) name##_
#endif

#endif
