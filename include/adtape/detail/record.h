/* Inline recording: the part of the tape's layout that is compiled into users'
 * programs. Nothing here is for users.
 *
 * The cursor's symbol carries the layout's version, so the linker and the
 * loader refuse a library that lays its tape out differently. */
#ifndef ADTAPE_DETAIL_RECORD_H
#define ADTAPE_DETAIL_RECORD_H

#include <adtape/real.h>

/* Operand k lies back[k] nodes earlier and has the slope partial[k]. For a
 * constant operand, back[k] is 0 and partial[k] holds the constant. */
typedef struct ad_node_ {
    uint32_t back[2];
    double partial[2];
} ad_node_;

/* A struct, because a store through a plain byte pointer could alias the cursor. */
typedef struct ad_opcode_ {
    uint8_t op;
} ad_opcode_;

/* The recording's nodes have the ids first ... next - 1. The current block has
 * room for limit - next more, and ends at nodes_end and ops_end. With no
 * recording, or after an error, there is no room. */
typedef struct ad_cursor_ {
    uint64_t next, limit, first;
    ad_node_ *nodes_end;
    ad_opcode_ *ops_end;
} ad_cursor_;

AD_API __thread ad_cursor_ ad_cursor_v1_ __attribute__((tls_model("initial-exec")));

enum {
    AD_CODE_ADD_,
    AD_CODE_SUB_,
    AD_CODE_MUL_,
    AD_CODE_DIV_,
    AD_CODE_NEG_
};

/* Grows the tape, captures outer values or reports the error; returns the id. */
AD_API __attribute__((cold)) uint64_t ad_record_slow_(int op, uint64_t a, double a_value,
                                                      double a_slope, uint64_t b, double b_value,
                                                      double b_slope);

AD_INLINE_ ad_real ad_record_(uint8_t op, double value, ad_real a, double a_slope, ad_real b,
                              double b_slope)
{
    if (!(a.id_ | b.id_))
        return ad_from_number_(value);
    const uint64_t id = ad_cursor_v1_.next;
    const uint64_t room = ad_cursor_v1_.limit - id, used = id - ad_cursor_v1_.first;
    const uint64_t a_back = a.id_ ? id - a.id_ : 0, b_back = b.id_ ? id - b.id_ : 0;
    /* An id of any other recording gives a distance that reaches past the first node. */
    if (__builtin_expect(room == 0 || a_back > used || b_back > used, 0))
        return ad_make_real_(
            value, ad_record_slow_(op, a.id_, a.value_, a_slope, b.id_, b.value_, b_slope));
    ad_node_ *node = ad_cursor_v1_.nodes_end - room;
    node->back[0] = a_back & UINT32_MAX;
    node->back[1] = b_back & UINT32_MAX;
    node->partial[0] = a.id_ ? a_slope : a.value_;
    node->partial[1] = b.id_ ? b_slope : b.value_;
    (ad_cursor_v1_.ops_end - room)->op = op;
    ad_cursor_v1_.next = id + 1;
    if (id == 0)
        __builtin_unreachable();
    return ad_make_real_(value, id);
}

/* Hides where a number came from, so that the caller's compiler cannot fuse a
 * product with the next sum: replays round twice, and guards must agree. */
AD_INLINE_ double ad_rounded_(double value)
{
#if defined(__x86_64__)
    __asm__("" : "+x"(value));
#elif defined(__aarch64__)
    __asm__("" : "+w"(value));
#else
    __asm__("" : "+m"(value));
#endif
    return value;
}

AD_INLINE_ ad_real ad_add_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_ADD_, a.value_ + b.value_, a, 1, b, 1);
}

AD_INLINE_ ad_real ad_sub_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_SUB_, a.value_ - b.value_, a, 1, b, -1);
}

AD_INLINE_ ad_real ad_mul_(ad_real a, ad_real b)
{
    return ad_record_(AD_CODE_MUL_, ad_rounded_(a.value_ * b.value_), a, b.value_, b, a.value_);
}

AD_INLINE_ ad_real ad_div_(ad_real a, ad_real b)
{
    const double value = ad_rounded_(a.value_ / b.value_), inverse = 1 / b.value_;
    double slope = -value * inverse;
    if (__builtin_expect(__builtin_isnan(slope), 0) &&
        (__builtin_islessequal(__builtin_fabs(value), 0.0) ||
         __builtin_islessequal(__builtin_fabs(inverse), 0.0)))
        slope = 0; /* zero wins */
    return ad_record_(AD_CODE_DIV_, value, a, inverse, b, slope);
}

AD_INLINE_ ad_real ad_neg_(ad_real a)
{
    return ad_record_(AD_CODE_NEG_, -a.value_, a, -1, ad_from_number_(0), 0);
}

/* Where the caller's compiler may reorder arithmetic, the library does it instead. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) ||     \
    defined(__NO_SIGNED_ZEROS__) || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2
#define AD_ARITHMETIC_(name) (name)
#else
#define AD_ARITHMETIC_(name) name##_
#endif

#endif
