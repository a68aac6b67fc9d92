/* The differentiable number. */
#ifndef ADTAPE_REAL_H
#define ADTAPE_REAL_H

#include <adtape/status.h>

/* A constant, or an active value of one recording. Copy it freely and never
 * free it. All-zero bytes are the constant 0. The fields are private. */
typedef struct ad_real {
    double value_;
    uint64_t id_; /* 0 for a constant; else unique among all nodes of the process */
} ad_real;

/* Private: the id of a failed operation's result. No recording has it. */
#define AD_FAILED_ID_ 1

/* A constant. It needs no tape and is valid in every recording. */
AD_API_ ad_real ad_const(double value);

/* Makes x[i] the constant values[i], for i < count. */
AD_API_ ad_status ad_consts(ad_real *x, const double *values, size_t count);

/* A new input of this thread's recording. With no recording it is an error,
 * and so is any use of the result. */
AD_API_ ad_real ad_input(double value);

/* Makes x[i] a new input with the value values[i], for i < count. */
AD_API_ ad_status ad_inputs(ad_real *x, const double *values, size_t count);

/* The value of x. The number may steer your code, so reading an active value
 * while it is being recorded adds a guard: a replay flags every item for which
 * x differs. It is always safe after the recording has ended. */
AD_API_ double ad_value(ad_real x);

/* The value of x, with no guard. For logging only: if the number flows back
 * into the recording, replays will use it unchanged. */
AD_API_ double ad_peek(ad_real x);

AD_INLINE_ ad_real ad_make_real_(double value, uint64_t id)
{
    ad_real x = {value, id};
    return x;
}

AD_INLINE_ ad_real ad_from_number_(double value)
{
    return ad_make_real_(value, 0);
}

AD_INLINE_ ad_real ad_from_real_(ad_real x)
{
    return x;
}

#define ad_const(value) ad_from_number_(value)

/* AD_REAL(x) is x as an ad_real, whether it is one or any C number. */
#ifdef __cplusplus
AD_INLINE_ ad_real ad_from_any_(ad_real x)
{
    return x;
}

AD_INLINE_ ad_real ad_from_any_(double value)
{
    return ad_from_number_(value);
}

#define AD_REAL(x) ad_from_any_(x)
#else
/* The operand is named once, or the source would double at each level of
 * nesting. The counter keeps nested temporaries from shadowing each other. */
#define AD_REAL(x) AD_REAL_AS_(AD_JOIN_(ad_operand_, __COUNTER__), x)
#define AD_REAL_AS_(name, x)                                                                       \
    __extension__({                                                                                \
        __auto_type(name) = (x);                                                                   \
        _Generic(name, ad_real : ad_from_real_, default : ad_from_number_)(name);                  \
    })
#endif

#endif
