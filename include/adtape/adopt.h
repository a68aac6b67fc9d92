/* For adapters to array libraries that count references to their memory.
 *
 * An allocation is adopted once. Any array inside it is then found by its address,
 * so all aliases share one adjoint, and recordings keep the memory alive. */
#ifndef ADTAPE_ADOPT_H
#define ADTAPE_ADOPT_H

#include <adtape/view.h>

/* Describes one allocation of the array library, and how to give it back. */
typedef struct ad_allocation {
    void *data;
    /* NULL, or room for as many elements, which need not be zeroed. Reach it through
     * ad_view_adjoint; once ad_view_data has given its address, every sweep fills it. */
    void *adjoint;
    int64_t count; /* of elements; 1 or more */
    ad_type type;
    ad_space space;
    bool stable; /* as in ad_view_spec */
    bool hidden; /* your promise to call ad_view_data before anything else uses the memory */
    /* `release` may be NULL. It gets `owner` once, on any thread: when no view or tape
     * needs the memory, or before ad_view_adopt returns if that did not keep it. */
    void *owner;
    void (*release)(void *owner);
    /* NULL, or gives the number of references that the array library has to the allocation, by
     * which ad_foreign_kernel_begin knows what a kernel holds. Any thread may call it. */
    int (*count_holders)(void *owner);
} ad_allocation;

/* Gives a view of rank 1 over all of it. If the memory has been adopted already, that
 * adoption is shared and its promises stand. Overlapping another in any other way is an
 * error, unless that has no views left and made no promise. */
AD_API_ ad_status ad_view_adopt(const ad_allocation *allocation, ad_view **whole);

/* As ad_view_wrap, for an array inside an adopted allocation of the same type and space,
 * which has an adjoint if the spec asks for one. If there is none, *view is NULL and
 * the status is AD_OK. */
AD_API_ ad_status ad_view_find(const ad_view_spec *spec, const void *data, ad_view **view);

/* The `owner` of the view's allocation; NULL if it was not adopted. */
AD_API_ void *ad_view_owner(const ad_view *view);

#endif
