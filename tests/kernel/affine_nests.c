/* Random nests of inner loops with affine bounds and indices, over a box of rank 2. They are
 * checked against C loops over scalars of the tape, which share none of the code of parallel loops.
 */
#include "shorthand.h"

EXECUTOR_SUITE(loop_affine_nests)

enum {
    DIMENSIONS = 4, /* two of the items, and two counters */
    SIDE = 24,      /* of each view */
    SIZE = SIDE * SIDE,
    VIEWS = 3, /* two that are loaded, and one that is added to */
    NESTS_ON_HOST = 100,
    NESTS_ON_CUDA = 4
};

typedef struct affine {
    int constant, factors[DIMENSIONS];
} affine;

typedef struct nest {
    ad_range box[2];
    int loops;
    affine lower[2], upper[2], index[VIEWS][2];
    bool recurs, branches, adds;
    bool in_c; /* the body's loops are C's own, so their bounds are constant */
    /* Where the elements are: in views, or for the oracle in arrays. */
    ad_view *views[VIEWS];
    ad_real *scalars[VIEWS];
    ad_real at[DIMENSIONS], factor;
    int depth;
} nest;

static int below(uint64_t *state, int limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*state >> 33) % (uint64_t)limit);
}

static affine random_index(uint64_t *state, int dimensions)
{
    affine y = {.constant = below(state, 5)};
    for (int terms = (below(state, 6) + 2) / 3; terms > 0; terms--)
        y.factors[below(state, dimensions)] = (const int[]){1, 1, 1, 1, 2, -1}[below(state, 6)];
    for (int d = 0; d < dimensions; d++)
        y.constant += y.factors[d] < 0 ? SIDE - 6 : 0;
    return y;
}

static nest random_nest(uint64_t seed)
{
    uint64_t *state = &seed;
    nest n = {.loops = 1 + below(state, 2)};
    n.in_c = !below(state, 4);
    n.recurs = !below(state, 5);
    n.branches = !n.in_c && !below(state, 3);
    n.adds = below(state, 2);
    for (int d = 0; d < 2; d++) {
        n.box[d].begin = below(state, 3);
        n.box[d].end = n.box[d].begin + 1 + below(state, 9);
    }
    for (int l = 0; l < n.loops; l++) {
        const int kind = n.in_c ? 0 : below(state, 4), along = below(state, 2 + l);
        n.lower[l].constant = below(state, 3);
        n.upper[l].constant = (n.loops == 1 ? 90 : 12) + below(state, 4);
        n.upper[l].factors[along] = kind >= 2;
        n.lower[l].factors[along] = kind == 3;
    }
    for (int v = 0; v < 2 * VIEWS; v++)
        n.index[v / 2][v % 2] = random_index(state, 2 + n.loops);
    return n;
}

static ad_real value_at(const nest *n, const affine *a)
{
    ad_real y = ad_const(a->constant);
    for (int d = 0; d < DIMENSIONS; d++)
        if (a->factors[d])
            y = ad_add(y, ad_mul(n->at[d], a->factors[d]));
    return y;
}

/* Gives the indices of view v's element, and returns whether it exists. */
static ad_real locate(const nest *n, int v, ad_real *index)
{
    ad_real exists = ad_const(1);
    for (int k = 0; k < 2; k++) {
        index[k] = value_at(n, &n->index[v][k]);
        exists = ad_and(exists, ad_and(ad_ge(index[k], 0), ad_lt(index[k], SIDE)));
    }
    return exists;
}

static ad_real *scalar_at(const nest *n, int v, const ad_real *index)
{
    return &n->scalars[v][(int)(ad_value(index[0]) * SIDE + ad_value(index[1]))];
}

static ad_real load(const nest *n, int v)
{
    ad_real index[2];
    const ad_real exists = locate(n, v, index);
    if (n->scalars[v])
        return ad_value(exists) != 0 ? *scalar_at(n, v, index) : ad_const(0.5);
    return ad_select(exists, ad_load_at(n->views[v], index, 2), 0.5);
}

static void add(const nest *n, ad_real term)
{
    ad_real index[2];
    const ad_real exists = locate(n, 2, index);
    if (!n->scalars[2]) {
        ad_where_begin(exists);
        ad_store_add_at(n->views[2], index, 2, term);
        ad_where_end();
    } else if (ad_value(exists) != 0) {
        *scalar_at(n, 2, index) = ad_add(*scalar_at(n, 2, index), term);
    }
}

static void take_term(ad_real *sum, void *user)
{
    const nest *n = user;
    const ad_real first = load(n, 0), term = ad_mul(ad_sin(ad_mul(first, n->factor)), load(n, 1));
    *sum = ad_add(n->recurs ? ad_sin(*sum) : *sum, term);
    if (n->adds)
        add(n, n->recurs ? *sum : term);
}

static void take_turn(ad_real counter, ad_real *sum, void *user);

static void run_loops(nest n, ad_real *sum)
{
    if (n.depth == n.loops) {
        const ad_real taken = n.branches ? ad_gt(load(&n, 0), 0.4) : ad_const(1);
        if (!n.scalars[0] && n.branches)
            ad_if(taken, sum, 1, take_term, NULL, &n);
        else if (ad_value(taken) != 0)
            take_term(sum, &n);
        return;
    }
    const ad_real lower = value_at(&n, &n.lower[n.depth]), upper = value_at(&n, &n.upper[n.depth]);
    if (!n.scalars[0] && !n.in_c)
        ad_for(lower, upper, sum, 1, take_turn, &n);
    else
        for (int k = (int)ad_value(lower); k < (int)ad_value(upper); k++)
            take_turn(ad_const(k), sum, &n);
}

static void take_turn(ad_real counter, ad_real *sum, void *user)
{
    nest inner = *(nest *)user;
    inner.at[2 + inner.depth++] = counter;
    run_loops(inner, sum);
}

static void body(const ad_real *index, ad_real *terms, void *user)
{
    nest n = *(nest *)user;
    n.at[0] = index[0];
    n.at[1] = index[1];
    n.factor = ad_add(1, ad_div(ad_add(index[0], ad_mul(index[1], 3)), 50));
    ad_real sum = ad_const(0);
    run_loops(n, &sum);
    terms[0] = ad_log(ad_add(ad_mul(sum, sum), 1));
}

static void check(nest n, ad_space space)
{
    const double *weights = uniform(SIZE, 1, 2);
    ad_real *inputs = zeroed((size_t)VIEWS * SIZE, sizeof *inputs), got, want = ad_const(0);
    ad_tape *tape = begun_tape();
    for (int v = 0; v < VIEWS; v++)
        n.views[v] = VIEW(uniform(SIZE, 0.1, 1 - 0.1 * v), AD_SHAPE(SIDE, SIDE), .space = space,
                          .adjoint = true);
    OK(ad_parallel_reduce(n.box, 2, body, &n, AD_REDUCTIONS(AD_SUM), NULL, &got));
    got = ad_add(got, sum_by_weights(n.views[2], weights));
    end_and_sweep(tape, got);
    const double value = ad_value(got);

    tape = begun_tape();
    for (int v = 0; v < VIEWS; v++) {
        const double *values = uniform(SIZE, 0.1, 1 - 0.1 * v);
        n.scalars[v] = zeroed(SIZE, sizeof(ad_real));
        for (int k = 0; k < SIZE; k++)
            n.scalars[v][k] = inputs[v * SIZE + k] = ad_input(values[k]);
    }
    for (int64_t i = n.box[0].begin; i < n.box[0].end; i++)
        for (int64_t j = n.box[1].begin; j < n.box[1].end; j++) {
            ad_real term;
            body((ad_real[]){ad_const((double)i), ad_const((double)j)}, &term, &n);
            want = ad_add(want, term);
        }
    for (int k = 0; k < SIZE; k++)
        want = ad_fma(n.scalars[2][k], weights[k], want);
    OK(ad_tape_end(tape));
    double *slopes = zeroed((size_t)VIEWS * SIZE, sizeof *slopes);
    OK(ad_grad(tape, want, inputs, (size_t)VIEWS * SIZE, slopes));
    NEAR(value, ad_value(want), 1e-11);
    for (size_t v = 0; v < VIEWS; v++)
        ALL_NEAR(adjoints_of(n.views[v]), slopes + v * SIZE, SIZE, 1e-9);
}

EXECUTOR_TEST(loop_affine_nests, values_and_gradients_agree_with_the_scalar_tape)
{
    for (uint64_t seed = 0; seed < (space == AD_HOST ? NESTS_ON_HOST : NESTS_ON_CUDA); seed++)
        check(random_nest(seed * UINT64_C(0x9e3779b97f4a7c15)), space);
}
