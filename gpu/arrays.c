/* Chooses the memory of each local array: see arrays.h. */
#include "gpu/arrays.h"

#include "gpu/parameters.h"
#include "gpu/tables.h"

enum {
    /* The elements of all arrays of C together. The driver reserves their memory for every thread
     * that the GPU can hold, and keeps it. This leaves room in the 1 KiB that it reserves anyway.
     */
    THREAD_ELEMENTS = 96,
    /* The elements of all of a warp's tables in shared memory. With more, too few warps would fit
     * on a multiprocessor. */
    SHARED_ELEMENTS = 768
};

/* What is known of one array's uses. */
typedef struct array_facts {
    bool crosses_kernels, has_m2;
} array_facts;

/* What the arrays so far have taken, of the memories that the layout does not count. */
typedef struct taken {
    uint32_t thread_elements, thread_arrays, shared_elements, shared_tables;
} taken;

static ad_status take_fixed_rows(ad_array_layout *layout, uint32_t rows, ad_array_place *place)
{
    if (rows > INT32_MAX - layout->fixed_rows)
        return ad_fail(AD_ERROR_LIMIT, "an item's arrays have more than 2^31 elements, which is "
                                       "too many for the GPU; use smaller tables");
    *place = (ad_array_place){.memory = AD_IN_FIXED_ROWS, .start = layout->fixed_rows};
    layout->fixed_rows += rows;
    return AD_OK;
}

/* A table has one more element than its array: see tables.cuh. */
static ad_status place_table(ad_array_layout *layout, taken *t, uint32_t size, bool in_one_kernel,
                             ad_array_place *place)
{
    if (!in_one_kernel || size >= SHARED_ELEMENTS - t->shared_elements)
        return take_fixed_rows(layout, size / AD_WARP + 1, place);
    *place = (ad_array_place){.memory = AD_IN_SHARED_MEMORY, .start = t->shared_tables++};
    t->shared_elements += size + 1;
    return AD_OK;
}

static ad_status place_own(ad_array_layout *layout, taken *t, const ad_instr *array,
                           bool in_one_kernel, ad_array_place *place)
{
    if (in_one_kernel && array->size <= THREAD_ELEMENTS - t->thread_elements) {
        *place = (ad_array_place){.memory = AD_IN_THREAD, .start = t->thread_arrays++};
        t->thread_elements += array->size;
        return AD_OK;
    }
    if (!ad_array_grows(array))
        return take_fixed_rows(layout, array->size, place);
    *place =
        (ad_array_place){.memory = AD_IN_GROWING_ROWS, .start = (uint32_t)layout->growing.count};
    return ad_vector_push(&layout->growing, array->size) ? AD_OK : ad_fail_memory();
}

ad_status ad_arrays_place(const ad_ir *ir, const uint32_t *home, ad_array_layout *layout)
{
    *layout = (ad_array_layout){0};
    if (ad_ir_is_straight_line(ir))
        return AD_OK;
    const ad_instr *code = ir->code.items;
    AD_SCOPED bool *is_table = ad_tables_find(ir);
    AD_SCOPED array_facts *facts = ad_array_new(ir->code.count, sizeof *facts);
    layout->places = ad_array_new(ir->code.count, sizeof *layout->places);
    if (!is_table || !facts || !layout->places)
        return ad_fail_memory();
    for (size_t i = 0; i < ir->code.count; i++) {
        const ad_ref array = code[i].args[AD_THE_ARRAY];
        facts[array].crosses_kernels |= !home || home[i] != home[array];
        facts[array].has_m2 |= code[i].kind == AD_REDUCE_ARRAY_M2;
    }
    taken t = {0};
    for (size_t i = 0; i < ir->code.count; i++) {
        const bool in_one_kernel = home && !facts[i].crosses_kernels;
        ad_array_places *places = &layout->places[i];
        if (is_table[i])
            AD_TRY(place_table(layout, &t, code[i].size, in_one_kernel, &places->table));
        if (code[i].kind == AD_ARRAY && (!is_table[i] || facts[i].has_m2))
            AD_TRY(place_own(layout, &t, &code[i], in_one_kernel, &places->own));
    }
    return AD_OK;
}

void ad_array_layout_free(ad_array_layout *layout)
{
    free(layout->places);
    free(layout->growing.items);
}
