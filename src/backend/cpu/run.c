/* Runs a plan's steps for all the items of a launch, on OpenMP threads.
 *
 * The items are divided at three levels. A *tile* is what the steps run on at once. A *chunk* is
 * one or more tiles along the last dimension, and is a leaf of the binary tree in which each
 * reduction is combined. A *unit* is a whole subtree of chunks, and is what a thread takes at a
 * time. The tree is the same whatever the size of a unit, so the number of threads changes no bit.
 */
#include "backend/cpu/interpreter.h"
#include "base/threads.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <string.h>

enum {
    /* With up to this many units each, a thread that is held up delays the end only a little. */
    UNITS_PER_THREAD = 32,
    /* The most that a caller may ask for, since OpenMP exits if it cannot start a thread. */
    THREADS_PER_CORE = 8,
    /* The least work, in steps times items, that is worth waking a thread for: about 8
     * microseconds.
     */
    STEPS_PER_THREAD = 1 << 16,
    /* From this many steps on, a block of items is worth a thread's while. */
    LONG_ITEM = STEPS_PER_THREAD / AD_LANE_BLOCK,
    FEWEST_CHUNKS_PER_THREAD = 4
};

/* What the threads of one launch share. */
typedef struct job {
    const ad_cpu_plan *plan;
    const ad_cpu_next_tier *next_tier; /* or NULL */
    pthread_t caller;
    const ad_launch *launch;
    int64_t chunk_length; /* in items */
    int64_t chunks, units;
    int64_t chunks_per_row; /* where a row is all the items along the last dimension */
    int unit_levels;        /* a unit has 2^unit_levels chunks */
    double *unit_sums;      /* for each unit, its result of each reduction */
    ad_status status;       /* of the first thread to fail */
    uint64_t work;          /* the sum of the threads' */
    bool is_threaded;
    char message[AD_MESSAGE_SIZE]; /* that thread's last error */
    /* The next unit to take. It follows the message, so that it shares no cache line with the
     * members that threads keep reading. */
    int64_t next_unit;
} job;

static inline double combine(ad_op op, double left, double right)
{
    return op == AD_OP_ADD ? left + right : ad_op_value(op, left, right, 0);
}

/* How the lanes of a chunk are combined. For an M2 they hold sums of squared deviations. */
static ad_op lane_op(const ad_instr *reduction)
{
    return reduction->kind == AD_REDUCE_M2 ? AD_OP_ADD : reduction->op;
}

/* The moments that go with the M2 in reduction r. See AD_REDUCE_M2 in ir/kinds.def for their
 * places. */
static ad_moments moments_at(const ad_instr *m2, const double *row, size_t r)
{
    return (ad_moments){.count = row[0], .sum = row[r - m2->size], .m2 = row[r]};
}

/* Combines the results of two sibling subtrees, and leaves them in `right`. It goes from the last
 * reduction to the first, since an M2 needs the count and the sum as they were before. */
static void combine_rows(const ad_cpu_plan *plan, const double *left, double *right)
{
    if (plan->only_sums) {
        for (size_t r = 0; r < plan->reductions.count; r++)
            right[r] += left[r];
        return;
    }
    for (size_t r = plan->reductions.count; r-- > 0;) {
        const ad_instr *reduction = &plan->reductions.items[r];
        right[r] =
            reduction->kind == AD_REDUCE_M2
                ? ad_moments_merge(moments_at(reduction, left, r), moments_at(reduction, right, r))
                      .m2
                : combine(reduction->op, left[r], right[r]);
    }
}

/* Adds a leaf to a tree that has `before` leaves, as one adds 1 to a binary counter. Row k of
 * `pending` holds a complete subtree of 2^k leaves if bit k of `before` is set. If this is the last
 * leaf, all that is pending is combined, and `leaf` receives the tree's total. */
static void add_leaf(const ad_cpu_plan *plan, double *pending, int64_t before, bool last,
                     double *leaf)
{
    const size_t width = plan->reductions.count;
    for (; before & 1 || (last && before); before >>= 1, pending += width)
        if (before & 1)
            combine_rows(plan, pending, leaf);
    if (!last)
        memcpy(pending, leaf, width * sizeof *leaf);
}

/* The interpreter's loop. It is inlined once for code that loads in place, once for code with
 * regions, in which the tile may be narrowed, and once for other code. */
static inline __attribute__((always_inline)) void
run_steps_inline(ad_tile *tile, size_t begin, size_t end, bool loads_in_place, bool has_regions)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_handler_set handlers = *plan->handlers;
    size_t lanes = ad_whole_blocks(tile->count), first = 0;
    double *const memory = tile->memory, **const addresses = tile->addresses;
    for (size_t s = begin; s < end;) {
        const ad_step *step = &plan->steps.items[s++];
        if (has_regions && step->handler == AD_ARITHMETIC_HANDLERS + AD_DO_SCALAR) {
            ad_tile_compute_scalar(tile, step->out);
            tile->work += AD_LANE_BLOCK;
            continue;
        }
        double *out = memory + step->out + (step->out < plan->first_slot ? 0 : first), *in[3];
        for (int k = 0; k < 3; k++)
            in[k] = loads_in_place
                        ? addresses[step->in[k]]
                        : memory + step->in[k] + (step->in[k] < plan->first_slot ? 0 : first);
        if (has_regions)
            tile->work += lanes;
        if (step->handler < AD_ARITHMETIC_HANDLERS) {
            handlers.arithmetic[step->handler](out, in[0], in[1], in[2], lanes, tile);
        } else {
            tile->step = step;
            tile->result = out;
            tile->next_step = s;
            handlers.transfers[step->handler - AD_ARITHMETIC_HANDLERS](out, in[0], in[1], in[2],
                                                                       lanes, tile);
            out = tile->result;
            s = tile->next_step;
            if (has_regions) {
                lanes = ad_whole_blocks(tile->count);
                first = tile->first;
            }
        }
        if (loads_in_place)
            addresses[step->out] = out;
    }
}

static void run_steps(ad_tile *tile, size_t begin, size_t end)
{
    if (tile->plan->loads_in_place)
        run_steps_inline(tile, begin, end, true, false);
    else if (tile->plan->regions.count)
        run_steps_inline(tile, begin, end, false, true);
    else
        run_steps_inline(tile, begin, end, false, false);
}

static const double *operand_of(const ad_tile *tile, const ad_step *step, int k)
{
    return tile->plan->loads_in_place ? tile->addresses[step->in[k]] : tile->memory + step->in[k];
}

/* Runs the tile again from its start, with libm for the functions marked AD_BIT_EXACT in the listed
 * lanes. The other lanes keep libmvec, so an item's bits do not depend on its neighbours. */
static void run_with_libm(ad_tile *tile, const uint16_t *lanes, size_t count)
{
    const ad_cpu_plan *plan = tile->plan;
    size_t done = 0;
    for (size_t s = 0; s < plan->steps.count; s++) {
        const ad_step *step = &plan->steps.items[s];
        if (s == plan->guard) {
            run_steps(tile, done, s);
            done = s + 1;
        }
        if (step->handler >= AD_ARITHMETIC_HANDLERS ||
            !ad_is_bit_exact(&plan->ir.code.items[step->instr]))
            continue;
        run_steps(tile, done, s);
        done = s + 1;
        const ad_op op = plan->ir.code.items[step->instr].op;
        const double *a = operand_of(tile, step, 0), *b = operand_of(tile, step, 1);
        const bool a_varies = !(step->handler & 1);
        const bool b_varies = ad_ops[op].arity > 1 && !(step->handler & 2);
        double exact[AD_CHUNK]; /* computed first, since the step may overwrite an operand */
        for (size_t k = 0; k < count; k++)
            exact[k] = ad_op_value(op, a[a_varies ? lanes[k] : 0], b[b_varies ? lanes[k] : 0], 0);
        run_steps(tile, s, done);
        for (size_t k = 0; k < count; k++)
            tile->memory[step->out + lanes[k]] = exact[k];
    }
    run_steps(tile, done, plan->steps.count);
}

/* Runs a tile of code that has speculate.c's guard. The steps before the guard have no effects, so
 * they can be run again if it fails in some lane. */
static void run_guarded(ad_tile *tile)
{
    const ad_cpu_plan *plan = tile->plan;
    run_steps(tile, 0, plan->guard);
    const double *holds = operand_of(tile, &plan->steps.items[plan->guard], AD_VALUE);
    uint16_t failed[AD_CHUNK]; /* code with slots has no wider tiles */
    size_t count = 0;
    for (size_t lane = 0; lane < tile->count; lane++)
        if (holds[lane] == 0)
            failed[count++] = (uint16_t)lane;
    if (count)
        run_with_libm(tile, failed, count);
    else
        run_steps(tile, plan->guard + 1, plan->steps.count);
}

/* Combines a chunk's AD_SUM_LANES partial results, in a binary tree. */
static inline double combine_lanes(ad_op op, double *partial)
{
#pragma GCC unroll 3
    for (size_t half = AD_SUM_LANES / 2; half; half /= 2)
        for (size_t k = 0; k < half; k++)
            partial[k] = combine(op, partial[k], partial[half + k]);
    return partial[0];
}

/* Finds a chunk's M2 from its sum of squared deviations from the centre. The centre is one of at
 * most 256 items, so the subtraction cancels at most 8 bits. */
static double m2_of(ad_centre *centre, double squares, double count)
{
    const double excess = combine_lanes(AD_OP_ADD, centre->deviations);
    const double m2 = count > 0 ? squares - excess * (excess / count) : 0;
    return m2 < 0 ? 0 : m2;
}

static void start_sums(const ad_tile *tile)
{
    const ad_cpu_plan *plan = tile->plan;
    memset(tile->sums, 0, plan->reductions.count * AD_SUM_LANES * sizeof *tile->sums);
    for (size_t r = 0; !plan->only_sums && r < plan->reductions.count; r++) {
        const double start = ad_reduction_start(lane_op(&plan->reductions.items[r]));
        for (size_t k = 0; k < AD_SUM_LANES; k++)
            tile->sums[r * AD_SUM_LANES + k] = start;
        if (plan->has_m2)
            tile->centres[r] = (ad_centre){.value = NAN};
    }
}

/* A table's adjoint has thousands of plain sums, so those get a loop of their own. */
static void finish_sums(const ad_tile *tile, double *restrict sums)
{
    const ad_cpu_plan *plan = tile->plan;
    for (size_t r = 0; plan->only_sums && r < plan->reductions.count; r++) {
        double partial[AD_SUM_LANES];
        memcpy(partial, tile->sums + r * AD_SUM_LANES, sizeof partial);
        sums[r] = combine_lanes(AD_OP_ADD, partial);
    }
    for (size_t r = 0; !plan->only_sums && r < plan->reductions.count; r++) {
        const ad_instr *reduction = &plan->reductions.items[r];
        sums[r] = combine_lanes(lane_op(reduction), tile->sums + r * AD_SUM_LANES);
        if (reduction->kind == AD_REDUCE_M2)
            sums[r] = m2_of(&tile->centres[r], sums[r], sums[0]);
    }
}

/* Runs the tiles of a chunk, and puts its result of each reduction in `sums`. */
static void run_chunk(const job *j, int64_t chunk, ad_tile *tile, double *sums)
{
    const ad_cpu_plan *plan = tile->plan;
    const int last = plan->ir.rank - 1;
    const int64_t *extents = j->launch->extents,
                  begin = chunk % j->chunks_per_row * j->chunk_length;
    const int64_t end = AD_MIN(begin + j->chunk_length, extents[last]);
    int64_t row = chunk / j->chunks_per_row;
    for (int d = last; d-- > 0; row /= extents[d])
        tile->index[d] = row % extents[d];
    start_sums(tile);
    for (int64_t first = begin; first < end && tile->status == AD_OK;
         first += (int64_t)plan->items) {
        tile->index[last] = first;
        tile->count = AD_MIN((size_t)(end - first), plan->items);
        tile->reductions = 0;
        tile->serial++;
        if (tile->failures)
            memset(tile->statuses, 0, plan->lanes * sizeof *tile->statuses);
        tile->failures = 0;
        if (plan->guard)
            run_guarded(tile);
        else
            run_steps(tile, 0, plan->steps.count);
    }
    finish_sums(tile, sums);
}

static void run_unit(const job *j, int64_t unit, ad_tile *tile)
{
    const int64_t first = unit << j->unit_levels;
    const int64_t count = AD_MIN(INT64_C(1) << j->unit_levels, j->chunks - first);
    double *sums = j->unit_sums + (size_t)unit * j->plan->reductions.count;
    for (int64_t c = 0; c < count && tile->status == AD_OK; c++) {
        run_chunk(j, first + c, tile, sums);
        add_leaf(j->plan, tile->pending_sums, c, c == count - 1, sums);
    }
}

/* Starts the tile anew with the faster plan, if that has become ready. The tiers can differ in the
 * length of a chunk only if they have no reductions, and then any length serves. */
static void change_tier_if_ready(const job *j, ad_tile *tile)
{
    if (!j->next_tier)
        return;
    if (pthread_equal(pthread_self(), j->caller))
        j->next_tier->load(j->next_tier->code); /* if this fails, interpreting goes on */
    const ad_cpu_plan *faster = *j->next_tier->plan;
    if (!faster || faster == tile->plan)
        return;
    ad_tile next = {.plan = faster, .launch = j->launch, .is_threaded = j->is_threaded};
    memcpy(next.tallies, tile->tallies, sizeof next.tallies);
    ad_tile_close(tile);
    *tile = next;
    tile->status = ad_tile_open(tile, (size_t)j->unit_levels);
}

/* What each thread does: it takes units until none is left or a thread has failed. */
static void take_units(void *context)
{
    job *j = context;
    ad_tile tile = {.plan = j->plan, .launch = j->launch, .is_threaded = j->is_threaded};
    tile.status = ad_tile_open(&tile, (size_t)j->unit_levels);
    while (tile.status == AD_OK) {
        const int64_t unit = __atomic_fetch_add(&j->next_unit, 1, __ATOMIC_RELAXED);
        if (unit >= j->units)
            break;
        change_tier_if_ready(j, &tile);
        run_unit(j, unit, &tile);
    }
    ad_tile_close(&tile);
    if (tile.work)
        __atomic_fetch_add(&j->work, tile.work, __ATOMIC_RELAXED);
    for (int t = 0; j->launch->tallies && t < AD_MAX_TALLIES; t++)
        __atomic_fetch_add(&j->launch->tallies[t], tile.tallies[t], __ATOMIC_RELAXED);
    ad_status none = AD_OK;
    if (tile.status != AD_OK && __atomic_compare_exchange_n(&j->status, &none, tile.status, false,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        memcpy(j->message, ad_last_error(), sizeof j->message);
        __atomic_store_n(&j->next_unit, j->units, __ATOMIC_RELAXED);
    }
}

/* Combines the units' results, which completes the tree, and stores the totals. */
static void write_reductions(const job *j)
{
    const ad_cpu_plan *plan = j->plan;
    const size_t width = plan->reductions.count;
    /* A subtree's total replaces that of its right half, so the last unit ends with the whole. */
    for (int64_t size = 1; size < j->units; size *= 2)
        for (int64_t right = size; right < j->units; right += 2 * size)
            combine_rows(plan, j->unit_sums + (size_t)(right - 1) * width,
                         j->unit_sums + (size_t)(AD_MIN(right + size, j->units) - 1) * width);
    for (size_t r = 0; r < width; r++) {
        const ad_instr *instr = &plan->reductions.items[r];
        const ad_place *place = &j->launch->places[instr->port];
        const double total = j->units ? j->unit_sums[(size_t)(j->units - 1) * width + r]
                                      : ad_reduction_start(instr->op);
        if (j->launch->totals) {
            j->launch->totals[r] = total;
            continue;
        }
        const ad_type type = plan->ir.ports.items[instr->port].type;
#define WRITE(T) ((T *)place->data)[instr->column * place->column_stride] = (T)total;
        AD_FOR_TYPE(type, WRITE)
        if (j->launch->tallies && !isfinite(type == AD_FLOAT32 ? (float)total : total))
            j->launch->tallies[AD_TALLY_NONFINITE_TOTALS]++;
    }
}

/* As many threads as the caller asked for, or as OpenMP would take, but no more than are useful. */
static int choose_threads(int asked, double useful)
{
    const int usual = omp_get_max_threads(), wanted = asked ? asked : usual;
    const int threads = (int)AD_MAX(AD_MIN(useful, wanted), 1);
    if (threads <= usual)
        return threads;
    const int most = THREADS_PER_CORE * omp_get_num_procs();
    return AD_MIN(threads, AD_MAX(most, usual));
}

static void divide_into_chunks(job *j, int64_t length)
{
    const int last = j->plan->ir.rank - 1;
    j->chunk_length = length;
    j->chunks_per_row = (j->launch->extents[last] + length - 1) / length;
    j->chunks = j->chunks_per_row;
    for (int d = 0; d < last; d++)
        j->chunks *= j->launch->extents[d];
}

/* Chooses the chunks, and returns how many threads are to run them. A few items with long loops are
 * worth many threads, so their chunks are shortened, unless those are the leaves of a sum. */
static int divide_work(job *j, double work)
{
    const ad_cpu_plan *plan = j->plan;
    divide_into_chunks(j, AD_MAX((int64_t)plan->lanes, AD_CHUNK));
    const int64_t row_length = j->launch->extents[plan->ir.rank - 1];
    /* How many threads the work would keep busy. A user's function may take any time, so code that
     * calls one is always worth threads. */
    const double worth = (double)j->chunks *
                         (double)AD_MIN(j->chunk_length, row_length + AD_LANE_BLOCK) * work /
                         (plan->ir.functions.count ? 1 : STEPS_PER_THREAD);
    const int threads = choose_threads(j->launch->threads, worth);
    while (threads > 1 && !plan->reductions.count && work >= LONG_ITEM &&
           j->chunks < (int64_t)FEWEST_CHUNKS_PER_THREAD * threads &&
           j->chunk_length > AD_LANE_BLOCK)
        divide_into_chunks(j, j->chunk_length / 2);
    return (int)AD_MAX(AD_MIN(threads, j->chunks), 1);
}

ad_status ad_cpu_run(const ad_cpu_plan *plan, const ad_cpu_next_tier *next_tier,
                     const ad_launch *launch, double *work)
{
    const int last = plan->ir.rank - 1;
    job j = {.plan = plan, .next_tier = next_tier, .caller = pthread_self(), .launch = launch};
    const int threads = divide_work(&j, *work);
    while (j.chunks >> j.unit_levels > (int64_t)UNITS_PER_THREAD * threads)
        j.unit_levels++;
    j.units = (j.chunks + (INT64_C(1) << j.unit_levels) - 1) >> j.unit_levels;
    AD_SCOPED double *unit_sums =
        ad_array_new((size_t)j.units * plan->reductions.count, sizeof *unit_sums);
    if (!unit_sums)
        return ad_fail_memory();
    j.unit_sums = unit_sums;
    if (launch->tallies)
        memset(launch->tallies, 0, AD_MAX_TALLIES * sizeof *launch->tallies);

    j.is_threaded = threads > 1;
    if (j.is_threaded)
        ad_threads_run(threads, take_units, &j);
    else if (j.units)
        take_units(&j);
    if (j.status != AD_OK)
        return ad_fail(j.status, "%s", j.message);
    write_reductions(&j);
    if (j.work && !(next_tier && *next_tier->plan)) {
        const int64_t rows = j.chunks / j.chunks_per_row;
        *work = (double)j.work / ((double)rows * (double)launch->extents[last]);
    }
    return AD_OK;
}
