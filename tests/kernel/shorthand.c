/* The helpers of shorthand.h, which make views, compare their contents and run sweeps. */
#include "shorthand.h"

static size_t rank_of(const ad_view *view)
{
    return (size_t)ad_view_describe(view)->rank;
}

static ad_real element(ad_view *view, const ad_real *i)
{
    return ad_load_at(view, i, rank_of(view));
}

void scale(const ad_real *i, void *user)
{
    const operands *o = user;
    ad_store_at(o->out, i, rank_of(o->out), ad_mul(element(o->in, i), o->s));
}

void square(const ad_real *i, void *user)
{
    const operands *o = user;
    ad_store_at(o->out, i, rank_of(o->out), ad_mul(element(o->in, i), element(o->in, i)));
}

void accumulate(const ad_real *i, void *user)
{
    const operands *o = user;
    ad_store_add_at(o->out, i, rank_of(o->out), element(o->in, i));
}

/* Returns the number of elements. */
static size_t box_of(const ad_view *view, ad_range *box)
{
    size_t count = 1;
    for (size_t d = 0; d < rank_of(view); d++) {
        box[d] = (ad_range){0, ad_view_describe(view)->extents[d]};
        count *= (size_t)box[d].end;
    }
    return count;
}

ad_status for_each(ad_loop_function body, operands o)
{
    ad_range box[AD_MAX_RANK];
    box_of(o.out, box);
    return ad_parallel_for(box, rank_of(o.out), body, &o, NULL);
}

TERMS(product)
{
    t[0] = ad_mul(element(o->in, i), element(o->other, i));
}

ad_real sum_by_weights(ad_view *view, const double *weights)
{
    ad_range box[AD_MAX_RANK] = {0};
    box_of(view, box);
    ad_view_spec spec = {.rank = (int)rank_of(view), .space = ad_view_describe(view)->space};
    for (int d = 0; d < spec.rank; d++)
        spec.extents[d] = box[d].end;
    ad_real sum;
    OK(ad_parallel_reduce(box, rank_of(view), product,
                          &(operands){.in = view, .other = new_view(weights, spec)},
                          AD_REDUCTIONS(AD_SUM), NULL, &sum));
    return sum;
}

ad_real total(ad_view *view)
{
    ad_range box[AD_MAX_RANK];
    return sum_by_weights(view, filled(box_of(view, box), 1));
}

void end_and_sweep(ad_tape *tape, ad_real y)
{
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
}

ad_view *passive(ad_view *view)
{
    ad_view *values = NULL;
    OK(ad_view_passive(view, &values));
    return keep_view(values);
}
