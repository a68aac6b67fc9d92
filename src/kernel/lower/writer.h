#ifndef AD_KERNEL_LOWER_WRITER_H
#define AD_KERNEL_LOWER_WRITER_H

#include "kernel/schedule/phase.h"

typedef struct ad_index_bound {
    int dimension;
    int64_t value;
    ad_ref holds;
} ad_index_bound;

typedef struct ad_launch_writer {
    const ad_phase *phase;
    const ad_launch_plan *plan;
    const ad_box *box;
    ad_builder *builder;
    ad_planned_launch *launch;
    int position[AD_MAX_RANK]; /* of each dimension in the launch, or -1 */
    AD_VECTOR(ad_index_bound) bounds;
    ad_ref one;
} ad_launch_writer;

#define AD_LOWER_PUSH(w, vector, ...)                                                              \
    ad_builder_fail((w)->builder, ad_vector_push(vector, __VA_ARGS__) ? AD_OK : ad_fail_memory())

#define AD_NO_SHIFT ((const int64_t[AD_MAX_RANK]){0})

int ad_lower_order_dimensions(ad_launch_writer *w);

ad_ref ad_lower_number(ad_launch_writer *w, uint32_t which, double value);

ad_ref ad_lower_literal(ad_launch_writer *w, double value);

ad_ref ad_lower_index(const ad_launch_writer *w, int d);

ad_ref ad_lower_index_at_least(ad_launch_writer *w, int d, int64_t value);

ad_ref ad_lower_is_outside(ad_launch_writer *w, const ad_box *domain, const int64_t *shift);

uint32_t ad_lower_port(ad_launch_writer *w, ad_planned_place place, ad_type type);

ad_planned_place ad_lower_place(const ad_launch_writer *w, uint32_t slot, const ad_affine *offset,
                                const int64_t *shift);

ad_instr ad_lower_element(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                          const ad_ref *names, const int64_t *shift, bool by_row);

ad_instr ad_lower_single_store(ad_launch_writer *w, const ad_output *output, const ad_ref *names);

void ad_lower_sparse_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                          ad_instr *offset, ad_instr *value);

void ad_lower_group_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                         ad_instr *store);

void ad_lower_group_store(ad_launch_writer *w, const ad_output *leader, ad_instr *store,
                          ad_instr *second);

#endif
