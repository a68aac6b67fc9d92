/* Loops over views, each recorded as one node.
 *
 * A body is ordinary C on ad_real. It is called once, with symbolic indices, and
 * what it does is then run for every item, in any order, where its views lie.
 * With no recording open, a loop just computes.
 *
 * A sweep, such as ad_grad, overwrites the adjoint of every view that the
 * recording used with the gradient with respect to what the view held when the recording
 * began. It zeroes the adjoints that only the tape's earlier sweeps wrote. */
#ifndef ADTAPE_LOOP_H
#define ADTAPE_LOOP_H

#include <adtape/detail/operand_lists.h>
#include <adtape/view.h>

/* Makes sweeps of this recording write the view's adjoint, even if no operation uses the view. */
AD_API_ ad_status ad_input_view(ad_view *view);

/* The indices begin <= i < end. */
typedef struct ad_range {
    int64_t begin, end;
} ad_range;

/* Up to AD_MAX_RANK ranges, as a pointer and a count: AD_BOX({0, rows}, {1, columns - 1}). */
#define AD_BOX(...) AD_LIST_(ad_range, __VA_ARGS__)

typedef struct ad_loop_options {
    /* On the CPU; by default OpenMP's choice. With 1, additions at indices that come
     * from data are made in a fixed order. */
    int threads;
} ad_loop_options;

/* `index` has one entry per range. The body may use constants, values of the open
 * recording, and views of one space. It may not branch in C on a value that depends
 * on the item: use ad_select, ad_where_begin or the calls of adtape/control.h. Its own values
 * are stale afterwards. */
typedef void (*ad_loop_function)(const ad_real *index, void *user);

/* No item may read or assign an element that another writes; any number may add to
 * one. A loop that could break this rule is refused, as is an index out of range
 * whose element is needed. `options` may be NULL. Failures are also kept on the tape. */
AD_API_ ad_status ad_parallel_for(const ad_range *box, size_t rank, ad_loop_function body,
                                  void *user, const ad_loop_options *options);

/* As fmin and fmax do, the extremes ignore NaN and split the derivative evenly among
 * ties. Over no items they are infinite. */
typedef enum ad_reduction {
    AD_SUM = 0,
    AD_MINIMUM = 1,
    AD_MAXIMUM = 2
} ad_reduction;

/* A list of reductions, as a pointer and a count: AD_REDUCTIONS(AD_SUM, AD_MAXIMUM). */
#define AD_REDUCTIONS(...) AD_LIST_(ad_reduction, __VA_ARGS__)

/* As ad_loop_function, and writes the item's term of each reduction. They start as 0. */
typedef void (*ad_reduce_function)(const ad_real *index, ad_real *terms, void *user);

/* As ad_parallel_for, with up to 32 reductions. On failure the results are NaN. */
AD_API_ ad_status ad_parallel_reduce(const ad_range *box, size_t rank, ad_reduce_function body,
                                     void *user, const ad_reduction *reductions, size_t count,
                                     const ad_loop_options *options, ad_real *results);

/* As ad_parallel_reduce, for an adapter whose users write a closure as if it were called for each
 * item. `type` is any address that stands for the closure's type. A new body is called several
 * times, and refused if the calls differ. In one call the terms start as active values: the body
 * continues them as accumulators, and is refused if items would depend on others through them. */
AD_API_ ad_status ad_closure_reduce(const void *type, const ad_range *box, size_t rank,
                                    ad_reduce_function body, void *user,
                                    const ad_reduction *reductions, size_t count,
                                    const ad_loop_options *options, ad_real *results);

/* Read, assign or add to one element, in a loop's body or outside it. Indices are
 * whole numbers. An active value needs a view with an adjoint. An integer that does not fit
 * its view is a failure, as is arithmetic on one of 2^53 or more. A failure is kept
 * on the tape or fails the loop, and a failed load is NaN. */
AD_API_ ad_real ad_load_at(ad_view *view, const ad_real *index, size_t rank);
AD_API_ ad_status ad_store_at(ad_view *view, const ad_real *index, size_t rank, ad_real value);
AD_API_ ad_status ad_store_add_at(ad_view *view, const ad_real *index, size_t rank, ad_real value);

/* The same for rank 1 and up, with each index and the value an ad_real or any C
 * number: ad_store(out, i, j, ad_load(in, j, ad_add(i, 1))). */
#define ad_load(view, ...) ad_load_at(view, AD_REALS_(__VA_ARGS__))
#define ad_store(view, ...) ad_store_list_(ad_store_at, view, AD_REALS_(__VA_ARGS__))
#define ad_store_add(view, ...) ad_store_list_(ad_store_add_at, view, AD_REALS_(__VA_ARGS__))

/* In a body, the stores up to the matching ad_where_end happen only for the items
 * where the condition holds, as do writes to tables. For the other items, a while loop, a loop with
 * computed bounds and a computed look-up in a table are skipped, and give NaN. Pairs nest.
 * Setting a reduction's term there is refused. */
AD_API_ void ad_where_begin(ad_real condition);
AD_API_ void ad_where_end(void);
#define ad_where_begin(condition) ad_where_begin(AD_REAL(condition))

/* In a body, fails the loop if the value is 2^53 or more in size for an item where the open
 * conditions hold. From there on, arithmetic on whole numbers may have rounded. */
AD_API_ void ad_require_exact(ad_real value);

AD_INLINE_ ad_status ad_store_list_(ad_status (*store)(ad_view *, const ad_real *, size_t, ad_real),
                                    ad_view *view, const ad_real *list, size_t count)
{
    return store(view, list, count - 1, list[count - 1]);
}

#endif
