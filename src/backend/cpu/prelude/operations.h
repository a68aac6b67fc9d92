/* The operations of ops/integers.def, and the cheap ones of ops/table.def, for generated code. Each
 * is its name in the table and an underscore, and must give the same bits as its row. W is `all_`
 * or `one_`: see vectors.h. ad_cpu_has_operation of dialect.c lists the same ones. */

/* The conversions between a truth value and a real number. */
#define NUMBER(W, m) W##pick(m, W##reals(1.0), W##reals(0.0))
#define TRUTH(W, a) W##ne(a, W##reals(0.0))

#define IS_ZERO(W, a) W##eq(a, W##reals(0.0))
#define IS_NAN(W, a) W##ne(a, a)
#define HAS_NAN(W, a)                                                                              \
    ({                                                                                             \
        const W##truth nan = IS_NAN(W, a);                                                         \
        W##any(nan, nan);                                                                          \
    })

#define add_(W, a, b) ((a) + (b))
#define sub_(W, a, b) ((a) - (b))
#define mul_(W, a, b) ((a) * (b))
#define div_(W, a, b) ((a) / (b))
#define neg_(W, a) (-(a))
#define fma_(W, a, b, c) W##muladd(a, b, c)
#define muladd_(W, a, b, c) W##muladd(a, b, c)
#define mulsub_(W, a, b, c) W##mulsub(a, b, c)
#define sqrt_(W, a) W##sqrt(a)
#define fabs_(W, a) W##abs(a)
#define copysign_(W, a, b) W##copysign(a, b)
#define fmax_(W, a, b) W##pick(IS_NAN(W, b), a, W##max(a, b))
#define fmin_(W, a, b) W##pick(IS_NAN(W, b), a, W##min(a, b))
/* The same two where b is known not to be NaN. */
#define fmax_of_number_(W, a, b) W##max(a, b)
#define fmin_of_number_(W, a, b) W##min(a, b)
#define floor_(W, a) W##floor(a)
#define ceil_(W, a) W##ceil(a)
#define trunc_(W, a) W##trunc(a)
#define rint_(W, a) W##rint(a)
#define lt_(W, a, b) W##lt(a, b)
#define le_(W, a, b) W##le(a, b)
#define eq_(W, a, b) W##eq(a, b)
#define ne_(W, a, b) W##ne(a, b)
#define and_(W, m, n) W##both(m, n)
#define or_(W, m, n) W##either(m, n)
#define select_(W, m, b, c) W##pick(m, b, c)
#define same_(W, a, b) W##either(W##has_same_bits(a, b), W##both(IS_NAN(W, a), IS_NAN(W, b)))
#define sign_(W, a)                                                                                \
    W##pick(W##lt(W##reals(0.0), a), W##reals(1.0),                                                \
            W##pick(W##lt(a, W##reals(0.0)), W##reals(-1.0), (a)*0))
#define fmax_slope_(W, a, b)                                                                       \
    W##pick(W##either(W##lt(b, a), IS_NAN(W, b)), W##reals(1.0),                                   \
            W##pick(W##eq(a, b), W##reals(0.5), W##reals(0.0)))
#define mask_(W, a, m)                                                                             \
    W##pick(W##either(m, W##lt(W##abs(a), W##reals(__builtin_inf()))), a, W##reals(0.0))

/* A product with its repair (see AD_REPAIRED in ops/ops.h): where the result is NaN and a or b is
 * 0, the product is dropped. A kernel that `defers_repairs` leaves that out until it is `careful`.
 */
#define REPAIRED(W, result, a, b, without_product)                                                 \
    ({                                                                                             \
        W##real y = result;                                                                        \
        if (RARELY(defers_repairs ? careful : HAS_NAN(W, y)))                                      \
            y = W##pick(W##both(IS_NAN(W, y), W##either(IS_ZERO(W, a), IS_ZERO(W, b))),            \
                        without_product, y);                                                       \
        y;                                                                                         \
    })
#define mulz_(W, a, b) REPAIRED(W, (a) * (b), a, b, W##reals(0.0))
#define muladdz_(W, a, b, c) REPAIRED(W, W##muladd(a, b, c), a, b, c)
#define mulsubz_(W, a, b, c) REPAIRED(W, W##mulsub(a, b, c), a, b, c)
#define chain_(W, a, b) REPAIRED(W, (a) * (b), b, b, W##reals(0.0))
#define chainadd_(W, a, b, c) REPAIRED(W, W##muladd(a, b, c), b, b, c)
#define chainsub_(W, a, b, c) REPAIRED(W, W##mulsub(a, b, c), b, b, c)

#define iadd_(W, a, b) ((W##integer)((W##unsigned)(a) + (W##unsigned)(b)))
#define isub_(W, a, b) ((W##integer)((W##unsigned)(a) - (W##unsigned)(b)))
#define imul_(W, a, b) ((W##integer)((W##unsigned)(a) * (W##unsigned)(b)))
#define idiv_(W, a, b) W##idiv(a, b)
#define imod_(W, a, b) W##imod(a, b)
#define imin_(W, a, b) W##imin(a, b)
#define imax_(W, a, b) W##imax(a, b)
#define ilt_(W, a, b) W##ilt(a, b)
#define ile_(W, a, b) W##ile(a, b)
#define ieq_(W, a, b) W##ieq(a, b)
#define iselect_(W, m, b, c) W##ipick(m, b, c)
#define to_integer_(W, a) W##to_integer(a)
#define to_real_(W, a) W##to_real(a)

/* Calls of the library's functions, in the lanes m. Junk in another lane could send a function down
 * a slow path, so such lanes get an argument that is ordinary for most. A lone lane calls the same
 * functions as a vector, to get the same bits. */
#define all_argument(m, a) all_pick(m, a, all_reals(0.5))
#define one_argument(m, a) all_reals(a)
#define all_result(y) (y)
#define one_result(y) (y)[0]
#define MATH_1(W, m, op, a) W##result(((all_real(*)(all_real))math[op])(W##argument(m, a)))
#define MATH_2(W, m, op, a, b)                                                                     \
    W##result(((all_real(*)(all_real, all_real))math[op])(W##argument(m, a), W##argument(m, b)))
#define BY_LANE(m, op, a, b, c)                                                                    \
    ((all_real(*)(unsigned, all_real, all_real, all_real))context->by_lane)(                       \
        op, all_argument(m, a), all_argument(m, b), all_argument(m, c))
