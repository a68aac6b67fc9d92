/* Decides whether strided views share an element.
 *
 * Comparing address ranges is not enough: a[2i] and a[2j + 1] interleave, and never meet. They
 * would meet if 2i = 2j + 1 had a solution within the extents. Each question here becomes such an
 * equation: can whole numbers 0 <= x[k] <= most[k] make the sum of stride[k] * x[k] equal to a
 * target? In general that is a knapsack problem. But strides that come from slicing leave only one
 * or two candidates for each term, if the terms are taken from the largest stride down. */
#include "base/memory.h"
#include "view/layout.h"

enum {
    /* The dimensions of two views, and one for an element that is wider than the other view's. */
    MOST_TERMS = 2 * AD_MAX_RANK + 1,
    /* Bounds the time that odd strides can take. Past it the answer is "they overlap", which is
     * safe. */
    MOST_STEPS = 1 << 16
};

/* stride * x, for 0 <= x <= most. */
typedef struct term {
    int64_t stride, most;
    int64_t largest; /* the largest sum of this term and those before it */
    int64_t divisor; /* the gcd of the strides of the same terms */
} term;

typedef struct equation {
    term terms[MOST_TERMS]; /* by rising stride */
    int count;              /* of the terms */
    int steps;              /* that the search has taken */
} equation;

static void add_term(equation *sum, int64_t stride, int64_t most)
{
    if (stride == 0 || most == 0)
        return;
    int k = sum->count++;
    for (; k > 0 && sum->terms[k - 1].stride > stride; k--)
        sum->terms[k] = sum->terms[k - 1];
    sum->terms[k] = (term){.stride = stride, .most = most};
}

/* Returns the gcd of a and b, and sets *factor so that a * factor equals the gcd, modulo b. */
static int64_t extended_gcd(int64_t a, int64_t b, int64_t *factor)
{
    int64_t of_a = 1, of_b = 0;
    while (b) {
        const int64_t quotient = a / b, rest = a % b, of_rest = of_a - quotient * of_b;
        a = b;
        b = rest;
        of_a = of_b;
        of_b = of_rest;
    }
    *factor = of_a;
    return a;
}

/* Merges two terms into one, if together they make every multiple of the smaller stride up to their
 * largest sum. For example, x + 4y with x <= 3 and y <= 2 is one term z <= 11. */
static bool absorb(term *small, const term *large)
{
    const int64_t ratio = large->stride / small->stride;
    if (large->stride % small->stride != 0 || ratio > small->most + 1)
        return false;
    small->most += ratio * large->most;
    return true;
}

/* Merges the terms that can be merged, and fills in `largest` and `divisor`. */
static void simplify(equation *sum)
{
    int kept = 0;
    for (int k = 0; k < sum->count; k++) {
        bool absorbed = false;
        for (int j = 0; j < kept && !absorbed; j++)
            absorbed = absorb(&sum->terms[j], &sum->terms[k]);
        if (!absorbed)
            sum->terms[kept++] = sum->terms[k];
    }
    sum->count = kept;
    int64_t largest = 0, divisor = 0, unused;
    for (term *t = sum->terms; t < sum->terms + kept; t++) {
        largest += t->stride * t->most;
        divisor = extended_gcd(t->stride, divisor, &unused);
        t->largest = largest;
        t->divisor = divisor;
    }
}

/* Whether terms 0 to `last` can make the target. The depth is at most MOST_TERMS. */
static bool search(equation *sum, int last, int64_t target)
{
    const term *t = &sum->terms[last];
    if (target > t->largest || target % t->divisor != 0)
        return false;
    if (last == 0 || ++sum->steps > MOST_STEPS)
        return true;
    /* What this term leaves must be at most the other terms' largest sum, and a multiple of their
     * divisor. The second holds for one x in each `period`. */
    const term *others = t - 1;
    const int64_t low = (AD_MAX(target - others->largest, 0) + t->stride - 1) / t->stride;
    const int64_t high = AD_MIN(t->most, target / t->stride);
    const int64_t period = others->divisor / t->divisor;
    int64_t inverse;
    extended_gcd(t->stride, others->divisor, &inverse);
    const int64_t shift = (int64_t)(((__int128)inverse * (target / t->divisor) - low) % period);
    for (int64_t x = low + (shift + period) % period; x <= high; x += period)
        if (search(sum, last - 1, target - x * t->stride))
            return true;
    return false;
}

/* Whether the equation has a solution for this target. */
static bool can_make(equation *sum, int64_t target)
{
    if (target < 0 || sum->count == 0)
        return target == 0;
    simplify(sum);
    /* A quick test first. The terms from k on make multiples of their gcd, so those before k must
     * make the remainder. This tells the columns of a matrix apart, however many rows it has. */
    int64_t divisor = 0, unused;
    for (int k = sum->count - 1; k > 0; k--) {
        divisor = extended_gcd(sum->terms[k].stride, divisor, &unused);
        if (target % divisor > sum->terms[k - 1].largest)
            return false;
    }
    return search(sum, sum->count - 1, target);
}

/* Adds a term for each dimension of the view. They count units of `unit` bytes, of which one
 * element may cover several. */
static void add_view(equation *sum, const ad_view_spec *spec, size_t unit)
{
    const int64_t width = (int64_t)(ad_type_size(spec->type) / unit);
    add_term(sum, 1, width - 1);
    add_term(sum, spec->tangent_stride * width, spec->tangents);
    for (int d = 0; d < spec->rank; d++)
        add_term(sum, spec->strides[d] * width, spec->extents[d] - 1);
}

bool ad_views_overlap(const ad_view *a, const ad_view *b)
{
    const size_t a_bytes = ad_spec_span_bytes(&a->spec), b_bytes = ad_spec_span_bytes(&b->spec);
    if (a_bytes == 0 || b_bytes == 0)
        return false;
    const uintptr_t a_begin = (uintptr_t)ad_view_address(a);
    const uintptr_t b_begin = (uintptr_t)ad_view_address(b), b_end = b_begin + b_bytes;
    if (a_begin >= b_end || b_begin >= a_begin + a_bytes)
        return false;
    /* The views meet if an offset up from a's first unit and an offset down from b's last unit add
     * up to the distance between those two. */
    const size_t unit = AD_MIN(ad_type_size(a->spec.type), ad_type_size(b->spec.type));
    equation sum = {.count = 0};
    add_view(&sum, &a->spec, unit);
    add_view(&sum, &b->spec, unit);
    return can_make(&sum, (int64_t)((b_end - a_begin) / unit) - 1);
}

/* Takes the dimensions by rising stride. If two different indices have one address, there is a last
 * dimension in which they differ, by 1 to extent - 1. In each dimension before it their difference
 * has either sign, and is shifted by extent - 1 so that it starts at 0. */
bool ad_view_overlaps_itself(const ad_view *view)
{
    const ad_view_spec flat = ad_spec_flat(&view->spec), *spec = &flat;
    if (ad_view_size(view) == 0)
        return false;
    int order[AD_MAX_RANK];
    ad_spec_order(spec, order);
    equation before = {.count = 0};
    int64_t largest = 0;
    for (int k = 0; k < spec->rank; k++) {
        const int64_t stride = spec->strides[order[k]], most = spec->extents[order[k]] - 1;
        if (most > 0 && stride <= largest) {
            equation sum = before;
            add_term(&sum, stride, most - 1);
            if (can_make(&sum, largest - stride))
                return true;
        }
        add_term(&before, stride, 2 * most);
        largest += stride * most;
    }
    return false;
}
