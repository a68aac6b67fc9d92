/* Batches of a C function whose items take different branches. */
#ifndef ADTAPE_MODEL_H
#define ADTAPE_MODEL_H

#include <adtape/batch.h>

/* A function, and a program for each path through it that items have taken.
 * One thread may use a model at a time. */
typedef struct ad_model ad_model;

/* Computes one item: results[r][column] from arguments[a][column]. It is called
 * on the caller's thread, while a recording of the library's is open, perhaps
 * more than once for an item. The results start as the constant 0. */
typedef void (*ad_model_function)(const ad_real *const *arguments, ad_real *const *results,
                                  void *user);

/* A model runs its items in blocks of this many, each with paths of its own. A batch that is
 * cut into parts at multiples of it keeps every bit of its sums. */
#define AD_MODEL_GRAIN (INT64_C(1) << 20)

/* A list of widths, as a pointer and a count: AD_WIDTHS(7, 256). */
#define AD_WIDTHS(...) AD_LIST_(size_t, __VA_ARGS__)

typedef struct ad_model_options {
    /* The most programs that one block runs, and that the model keeps; 64 by
     * default. Items on further paths run on the scalar tape. So do all that remain
     * after four paths in a row that each served just one item, or fewer than
     * 1 / (4 * max_paths) of those remaining. */
    int max_paths;
} ad_model_options;

/* Makes a model of a function whose arguments and results have these widths. `user` is passed to
 * the function. `options` may be NULL. On failure *model is NULL. */
AD_API_ ad_status ad_model_new(ad_model_function function, void *user,
                               const size_t *argument_widths, size_t argument_count,
                               const size_t *result_widths, size_t result_count,
                               const ad_model_options *options, ad_model **model);

/* Frees a model and the programs that it keeps. NULL is ignored. */
AD_API_ void ad_model_free(ad_model *model);

/* As ad_batch_eval and ad_batch_grad, but no item leaves the recorded path: the function is
 * recorded again for those that would. An item with a bad index, bad bounds or an endless loop
 * is flagged as in a batch. What `user` points to may change between
 * calls. An item that no program can serve runs on the scalar tape. A model
 * is never a node of a recording. */
AD_API_ ad_status ad_model_eval(ad_model *model, ad_view *const *arguments, size_t argument_count,
                                ad_view *const *results, size_t result_count,
                                const ad_batch_options *options);
AD_API_ ad_status ad_model_grad(ad_model *model, ad_view *const *arguments, size_t argument_count,
                                ad_view *const *results, size_t result_count,
                                const ad_batch_options *options);

#endif
