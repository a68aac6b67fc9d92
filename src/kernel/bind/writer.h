/* The state of writing one launch's code (bind_loop.h), and the functions that the files of this
 * folder share. Failures go to the builder.
 *
 * A `shift` argument means that the body is being written for the item at the launch's index minus
 * that shift; see schedule/groups.c. `names` gives the launch's value for each instruction of the
 * body. */
#ifndef AD_KERNEL_BIND_WRITER_H
#define AD_KERNEL_BIND_WRITER_H

#include "kernel/schedule/phase.h"

/* A test that the code makes: whether the index in a dimension is at least `value`. */
typedef struct ad_index_bound {
    int dimension;
    int64_t value;
    ad_instr limit; /* gives the value, counted from the corner of the box */
} ad_index_bound;

/* A launch that is being written. */
typedef struct ad_launch_writer {
    const ad_phase *phase;
    ad_launch_plan *plan;
    const ad_box *box; /* the launch's items, in the loop's own indices */
    ad_builder *builder;
    ad_planned_launch *launch;
    int position[AD_MAX_RANK]; /* where each of the loop's dimensions went, or -1 if nowhere */
    AD_VECTOR(ad_index_bound) bounds; /* the tests that have been written so far */
    ad_ref one;                       /* the constant 1, which also means true */
} ad_launch_writer;

/* Appends to a vector, and fails the builder if memory is short. */
#define AD_BIND_PUSH(w, vector, ...)                                                               \
    ad_builder_fail((w)->builder, ad_vector_push(vector, __VA_ARGS__) ? AD_OK : ad_fail_memory())

/* The shift of an item that runs the body as itself. */
#define AD_NO_SHIFT ((const int64_t[AD_MAX_RANK]){0})

/* Sets `position` and the launch's extents, and returns its rank. See loop_order.c. */
int ad_bind_order_dimensions(ad_launch_writer *w);

/* Returns the body's number `which`, or `value` if that is AD_NUMBER_LITERAL. */
ad_ref ad_bind_number(ad_launch_writer *w, uint32_t which, double value);

/* Returns a constant as a number of the launch, so that the compiled code does not depend on it. */
ad_ref ad_bind_literal(ad_launch_writer *w, double value);

/* The same for an integer. */
ad_ref ad_bind_integer_literal(ad_launch_writer *w, int64_t value);

/* Returns `size` of the body's numbers, from `first` on, as an array. */
ad_ref ad_bind_numbers(ad_launch_writer *w, uint32_t first, uint32_t size);

/* Returns the item's index in the loop's dimension d, counted from the corner of the launch's box.
 * It is an integer. */
ad_ref ad_bind_index(const ad_launch_writer *w, int d);

/* Returns whether the loop's index d is at least `value`. That is a constant if the box decides
 * it. */
ad_ref ad_bind_index_at_least(ad_launch_writer *w, int d, int64_t value);

/* Returns whether the item's index minus the shift lies outside the domain. */
ad_ref ad_bind_is_outside(ad_launch_writer *w, const ad_box *domain, const int64_t *shift);

/* Returns the launch's port at this place, which is added if it is new. */
uint32_t ad_bind_port(ad_launch_writer *w, ad_planned_place place, ad_type type);

/* Returns the place of the elements of a slot that lie at an affine offset. */
ad_planned_place ad_bind_place(const ad_launch_writer *w, uint32_t slot, const ad_affine *offset,
                               const int64_t *shift);

/* Returns the row of the body's access `original`, in a view with these strides. */
ad_ref ad_bind_row(ad_launch_writer *w, const ad_instr *original, const ad_view_spec *spec,
                   const ad_ref *names);

/* Returns whether the item skips that access, as the body says or by lying outside its domain. */
ad_ref ad_bind_skip(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                    const ad_ref *names, const int64_t *shift);

/* Returns a load of the access's element, for the caller to emit or to turn into a store.
 * `original` is the body's instruction, which gives the row and the skip. With `by_row`, even an
 * affine element is addressed by a computed row, as an atomic addition must be. */
ad_instr ad_bind_element(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                         const ad_ref *names, const int64_t *shift, bool by_row);

/* Returns the instruction for an output that is direct, atomic or a partial sum. Like the stores
 * below, it is not emitted, since it must follow all loads. */
ad_instr ad_bind_single_store(ad_launch_writer *w, const ad_output *output, const ad_ref *names);

/* Writes an output that lies in a region, at this point of the code. `array` is its local array, if
 * its strategy has one. */
void ad_bind_store_in_region(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                             ad_ref array);

/* Declares that array, and returns the instruction that sums it over the items. */
ad_ref ad_bind_declare_array(ad_launch_writer *w, const ad_output *output);
ad_instr ad_bind_sum_array(ad_launch_writer *w, const ad_output *output, ad_ref array);

/* Makes the two stores that list the item's offset and value in a sparse wide temporary. */
void ad_bind_sparse_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                         ad_instr *offset, ad_instr *value);

/* Adds the output's term to its group's sum, which is kept as the value operand of *store. */
void ad_bind_group_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                        ad_instr *store);

/* Turns a group's finished sum, in *store, into the store that adds it to the element. If the view
 * has an unrounded copy, *second becomes the store to that. */
void ad_bind_group_store(ad_launch_writer *w, const ad_output *leader, ad_instr *store,
                         ad_instr *second);

#endif
