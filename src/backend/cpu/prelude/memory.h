/* How generated code reaches memory, and the frame of a kernel's function. */

/* The head of a kernel's function, which is an ad_cpu_kernel_function. */
#define KERNEL(name) void name(AD_KERNEL_PARAMETERS)

/* A kernel runs a *group* of lanes at a time: one or more vectors, or a lone lane. */
#define GROUP_OF(lanes, defers)                                                                    \
    enum {                                                                                         \
        GROUP = (lanes),                                                                           \
        defers_repairs = (defers)                                                                  \
    };                                                                                             \
    double *const scalars = context->scalars, *const all_slots = context->slots;                   \
    ad_vector_math *const *const math = context->math;                                             \
    const long count = context->count;

/* Opens the loop over the groups, which the kernel closes. */
#define EACH_GROUP                                                                                 \
    for (long i = first, careful = 0; i < last; i += GROUP) {                                      \
        double *const slots = all_slots + i;

/* The lane of the tile at which the group's vector u begins. */
#define LANE(u) (i + (u)*WIDTH)

/* The lanes that are items. Negative ones wrap around, so one comparison finds both ends. */
#define all_items(u) all_below(LANE_NUMBERS + LANE(u), all_integers(count))

/* Those that may enter a region: they are not masked, and have not failed. */
INLINE all_truth all_entering(const ad_kernel_context *context, all_truth m, long lane)
{
    if (context->mask)
        m = all_both(m, all_negative(*(const all_integer *)(context->mask + lane)));
    if (*context->failures)
        m = all_both(m, IS_ZERO(all_, *(const all_real *)(context->statuses + lane)));
    return m;
}
#define all_live(u) all_entering(context, all_items(u), LANE(u))
#define one_live(u) (context->statuses[i] == 0 && (!context->mask || context->mask[i]))

/* Whether any lane of a group is in the mask whose vectors are the variables m0, m1 and so on. */
#define ANY_OF_1(W, m) W##any(m##0, m##0)
#define ANY_OF_2(W, m) W##any(m##0, m##1)
#define ANY_OF_4(W, m) W##any(W##either(m##0, m##1), W##either(m##2, m##3))

/* The greatest of `most` and the integers in the lanes m. */
#define one_greatest(most, a, m) ((m) && (a) > (most) ? (a) : (most))
INLINE long all_greatest(long most, all_integer a, all_truth m)
{
    const all_integer candidates = all_ipick(m, a, all_integers(most));
    for (int k = 0; k < WIDTH; k++)
        most = candidates[k] > most ? candidates[k] : most;
    return most;
}

/* Given the sum of the values to test: if it has a NaN, this group is done again, and from then on
 * products are repaired. */
#define REDO_IF_NAN(sum)                                                                           \
    if (RARELY(!careful && HAS_NAN(all_, sum))) {                                                  \
        careful = 1;                                                                               \
        i -= GROUP;                                                                                \
        continue;                                                                                  \
    }

/* At -Og, gcc leaves out vzeroupper. Without it, all later SSE code of the thread runs several
 * times slower. */
#define CLEAR_UPPER_HALVES __builtin_ia32_vzeroupper();

/* The kernel's k-th value. */
#define SCALAR(Type, k) (*(const Type *)(scalars + offsets[k]))
#define SLOT(Type, k, u) (*(Type *)(slots + offsets[k] + (u)*WIDTH))

/* Fails the lanes m that have not failed yet, which are those of `ok`. */
#define one_store(to, value, m) (*(to) = (value))
#define STATUS(W, u) (*(W##real *)(context->statuses + LANE(u)))
#define FAIL(W, u, ok, m, status)                                                                  \
    {                                                                                              \
        const W##truth failing = W##both(ok, m);                                                   \
        if (RARELY(W##any(failing, failing))) {                                                    \
            W##store(context->statuses + LANE(u), W##reals(status##.0), failing);                  \
            ok = W##only_second(failing, ok);                                                      \
            ++*context->failures;                                                                  \
        }                                                                                          \
    }

/* The address of the kernel's k-th access, and the distances of rows and columns from there. A
 * multiplication of vectors is slow, and most strides are 1. */
#define BASE(T, k) ((T *)accesses[k].data)
#define ROWS(k, n) ((n)*accesses[k].row_stride)
#define COLUMNS(k, n) ((n)*accesses[k].column_stride)
#define SCALED(stride, n) ((stride) == 1 ? (n) : imul_(all_, n, all_integers(stride)))
#define ALL_ROWS(k, n) SCALED(accesses[k].row_stride, n)
#define ALL_COLUMNS(k, n) SCALED(accesses[k].column_stride, n)

/* Element 0 of a local array, in a lane. */
#define LOCAL(access, lane)                                                                        \
    ((double *)(access).data + (lane) / AD_BUNDLE * (access).row_stride + (lane) % AD_BUNDLE)
/* The distances from there of each lane's own element. */
#define LOCAL_ELEMENTS(index) ((all_integer)((all_unsigned)(index) << 3) + LANE_NUMBERS)
_Static_assert(AD_BUNDLE == 1 << 3, "the shift must multiply by it");

/* These write to a local array in the lanes m. No other thread sees it, so AVX2, whose masked store
 * can be slow, may store all lanes. */
#ifdef __AVX512F__
#define set_where all_store
#else
INLINE void set_where(double *to, all_real value, all_truth m)
{
    *(all_real *)to = all_pick(m, value, *(all_real *)to);
}
#endif
#define add_where(to, value, m) set_where(to, *(all_real *)(to) + (value), m)

/* Logs the additions to a sparse array of this size, whose element 0 is at `array` for the first of
 * the lanes. Those that are not in m log their element 0, which does no harm. */
#define LOG(W, array, size, lanes, distances)                                                      \
    {                                                                                              \
        const long within = (unsigned long)(array) / sizeof(double) % AD_BUNDLE;                   \
        one_integer *const log = (one_integer *)(array)-within + (size)*AD_BUNDLE;                 \
        if (*log + (lanes) <= (long)ad_log_length(size))                                           \
            *(W##integer *)(log + 1 + *log) = (distances) + within;                                \
        *log += lanes;                                                                             \
    }
#define all_log(array, size, index, m)                                                             \
    LOG(all_, array, size, WIDTH, LOCAL_ELEMENTS(all_ipick(m, index, all_integers(0))))
#define one_log(array, size, index, m) LOG(one_, array, size, 1, (index)*AD_BUNDLE)

/* Staged columns have a second access, to those of the next tile. Each read fetches a cache line of
 * them, so that the wait for memory is spread over the work. */
#define FETCH_AHEAD(k, u, index)                                                                   \
    __builtin_prefetch(                                                                            \
        BASE(char, k) + ROWS(k, (unsigned long)LANE(u) / AD_BUNDLE) + COLUMNS(k, index), 0, 2);

/* Gathers and scatters go lane by lane through a list of addresses. The processor's own
 * instructions are no faster at best, and three times slower with some microcode. A lane that is
 * not wanted gets a harmless address, so there is no branch. */
static const double zeros[WIDTH + 1];
#define ADDRESSES(base, distances, m, harmless)                                                    \
    all_ipick(m,                                                                                   \
              (all_integer)((all_unsigned)(distances) * sizeof *(base) + (unsigned long)(base)),   \
              LANE_NUMBERS * 8 + (long)(harmless))

/* Memory for the lanes of a vector. STORE_LANES fills it in halves, since a load from the upper
 * half of a 64-byte store must wait until that has reached the cache. */
typedef struct __attribute__((aligned(64))) lane_list {
    long lanes[WIDTH];
} lane_list;
#ifdef __AVX512F__
#define STORE_LANES(vector, list)                                                                  \
    "vmovupd %t[" #vector "], (%[" #list "])\n\t"                                                  \
    "vextractf64x4 $1, %[" #vector "], 32(%[" #list "])\n\t"
#else
#define STORE_LANES(vector, list) "vmovupd %[" #vector "], (%[" #list "])\n\t"
#endif

/* These fill the low bits of operand `to`, from the addresses at these bytes of the list. */
#define FETCH(at) "mov " #at "(%[list]), %[address]\n\t"
#define TWO_WIDE(to, a, b)                                                                         \
    FETCH(a)                                                                                       \
    "vmovsd (%[address]), %x" #to "\n\t" FETCH(b) "vmovhpd (%[address]), %x" #to ", %x" #to "\n\t"
#define TWO_PAIRS(to, a, b)                                                                        \
    FETCH(a)                                                                                       \
    "vmovupd (%[address]), %x" #to "\n\t" FETCH(b) "vinsertf128 $1, (%[address]), %t" #to          \
                                                   ", %t" #to "\n\t"
#define INSERT(to, at, place)                                                                      \
    FETCH(at) "vpinsrd $" #place ", (%[address]), %x" #to ", %x" #to "\n\t"
#define FOUR_NARROW(to, a, b, c, d)                                                                \
    FETCH(a) "vmovd (%[address]), %x" #to "\n\t" INSERT(to, b, 1) INSERT(to, c, 2) INSERT(to, d, 3)
#define JOIN(low, high) "vinsertf128 $1, %x" #high ", %t" #low ", %t" #low "\n\t"
#define FIRST_FOUR_WIDE TWO_WIDE(0, 0, 8) TWO_WIDE(1, 16, 24) JOIN(0, 1)
#define UNZIP "vunpcklpd %1, %2, %0\n\tvunpckhpd %1, %2, %1"
#ifdef __AVX512F__
#define JOIN_HALVES(low, high) "vinsertf64x4 $1, %t" #high ", %" #low ", %" #low "\n\t"
#define WIDE FIRST_FOUR_WIDE TWO_WIDE(1, 32, 40) TWO_WIDE(2, 48, 56) JOIN(1, 2) JOIN_HALVES(0, 1)
#define NARROW(widen)                                                                              \
    FOUR_NARROW(0, 0, 8, 16, 24) FOUR_NARROW(1, 32, 40, 48, 56) JOIN(0, 1) widen " %t0, %0"
#define PAIRS                                                                                      \
    TWO_PAIRS(2, 0, 16)                                                                            \
    TWO_PAIRS(0, 32, 48)                                                                           \
    JOIN_HALVES(2, 0) TWO_PAIRS(1, 8, 24) TWO_PAIRS(0, 40, 56) JOIN_HALVES(1, 0) UNZIP
#else
#define WIDE FIRST_FOUR_WIDE
#define NARROW(widen) FOUR_NARROW(0, 0, 8, 16, 24) widen " %x0, %0"
#define PAIRS TWO_PAIRS(2, 0, 16) TWO_PAIRS(1, 8, 24) UNZIP
#endif

/* Defines y and `second`, which are the instructions' operands 0 and 1. */
#define GATHER(Result, instructions)                                                               \
    Result y, second, third;                                                                       \
    lane_list list;                                                                                \
    long address;                                                                                  \
    __asm__ volatile(STORE_LANES(addresses, list) instructions                                     \
                     : "=x"(y), "=x"(second), "=x"(third), [address] "=&r"(address)                \
                     : [list] "r"(&list), [addresses] "x"(ADDRESSES(base, distances, m, zeros))    \
                     : "memory")
#define GATHERING(T, Result, instructions)                                                         \
    INLINE Result gather_##T(const T *base, all_integer distances, all_truth m)                    \
    {                                                                                              \
        GATHER(Result, instructions);                                                              \
        return y;                                                                                  \
    }
GATHERING(double, all_real, WIDE)
GATHERING(long, all_integer, WIDE)
GATHERING(float, all_real, NARROW("vcvtps2pd"))
GATHERING(int, all_integer, NARROW("vpmovsxdq"))

/* These also gather a neighbour of each element, as interpolation wants, with no more loads. */
INLINE all_real gather_with_next(all_real *next, const double *base, all_integer distances,
                                 all_truth m)
{
    GATHER(all_real, PAIRS);
    *next = second;
    return y;
}

INLINE all_real gather_with_previous(all_real *previous, const double *base, all_integer distances,
                                     all_truth m)
{
    all_real own;
    *previous = gather_with_next(&own, base, distances - 1, m);
    return own;
}

#ifdef __AVX512F__
#define IN_EACH_LANE(DO) DO(0) DO(8) DO(16) DO(24) DO(32) DO(40) DO(48) DO(56)
#else
#define IN_EACH_LANE(DO) DO(0) DO(8) DO(16) DO(24)
#endif
#define TAKE(at) FETCH(at) "vmovsd " #at "(%[terms]), %0\n\t"
#define ASSIGN(at) TAKE(at) "vmovsd %0, (%[address])\n\t"
#define ADD(at) TAKE(at) "vaddsd (%[address]), %0, %0\n\tvmovsd %0, (%[address])\n\t"
/* A lane that is not wanted writes to its own term, which it has read by then. */
#define SCATTERING(name, DO)                                                                       \
    INLINE void name(double *base, all_integer distances, all_real values, all_truth m)            \
    {                                                                                              \
        lane_list list, terms;                                                                     \
        long address;                                                                              \
        double value;                                                                              \
        __asm__ volatile(STORE_LANES(addresses, list) STORE_LANES(values, terms) IN_EACH_LANE(DO)  \
                         : "=x"(value), [address] "=&r"(address)                                   \
                         : [list] "r"(&list), [terms] "r"(&terms), [values] "x"(values),           \
                           [addresses] "x"(ADDRESSES(base, distances, m, &terms))                  \
                         : "memory");                                                              \
    }
SCATTERING(scatter, ASSIGN)
SCATTERING(scatter_add, ADD)

/* For rows that follow from the item's index, and so are often neighbours. */
INLINE all_real gather_neighbours(const double *base, all_integer distances, all_truth m)
{
    const all_truth apart = all_only_second(all_ieq(distances, LANE_NUMBERS + distances[0]), m);
    return all_any(apart, apart) ? gather_double(base, distances, m)
                                 : all_load(base + distances[0], m);
}

#define ATOMIC_ADDITION(T)                                                                         \
    static __attribute__((noinline, unused)) void add_atomically_##T(T *element, T term)           \
    {                                                                                              \
        T old, sum;                                                                                \
        __atomic_load(element, &old, __ATOMIC_RELAXED);                                            \
        do                                                                                         \
            sum = old + term;                                                                      \
        while (!__atomic_compare_exchange(element, &old, &sum, 1, __ATOMIC_RELAXED,                \
                                          __ATOMIC_RELAXED));                                      \
    }
ATOMIC_ADDITION(double)
ATOMIC_ADDITION(float)
ATOMIC_ADDITION(long)
ATOMIC_ADDITION(int)

/* These assign or add to one element of a port. Other threads may add to the same one. */
#define ASSIGN_ONE(T, element, value) *(element) = (T)(value);
#define ADD_ONE(T, element, value)                                                                 \
    {                                                                                              \
        if (RARELY(context->is_threaded))                                                          \
            add_atomically_##T(element, (T)(value));                                               \
        else                                                                                       \
            *(element) += (T)(value);                                                              \
    }

/* Does one of those for each of the lanes m. */
#define WRITE_EACH(DO, T, base, distances, values, m)                                              \
    {                                                                                              \
        const all_integer places = distances;                                                      \
        const __typeof__(values) terms = values;                                                   \
        for (unsigned left = all_lanes(m); left; left &= left - 1)                                 \
            DO(T, (base) + places[__builtin_ctz(left)], terms[__builtin_ctz(left)])                \
    }
#define ADD_DOUBLES(base, distances, values, m)                                                    \
    if (RARELY(context->is_threaded))                                                              \
        WRITE_EACH(ADD_ONE, double, base, distances, values, m)                                    \
    else                                                                                           \
        scatter_add(base, distances, values, m);
