/* Follows the elements of an array one by one where their indices are known well enough, and takes
 * them together where they are not. */
#include "program/sparse/arrays.h"

enum {
    /* The most elements that one access visits. An index with a wider range may be any. */
    WIDEST = 1024,
    /* An array with more elements is not visited for an index that may be any of them. */
    NARROW = 16,
    /* The most elements of an array that are followed. They take 512 MiB. */
    LONGEST = 1 << 24
};

ad_fact ad_fact_either(ad_input_sets *sets, ad_fact a, ad_fact b)
{
    const bool is_same =
        a.least == b.least && a.most == b.most && !signbit(a.least) == !signbit(b.least);
    const ad_input_set inputs = ad_set_union(sets, a.inputs, b.inputs);
    return is_same ? (ad_fact){.inputs = inputs, .least = a.least, .most = a.most}
                   : ad_fact_unknown(inputs);
}

void ad_array_facts_reset(ad_array_facts *array, uint32_t size, bool zeroed)
{
    *array = (ad_array_facts){
        .size = size,
        .elements = {.items = array->elements.items, .capacity = array->elements.capacity},
        .rest = zeroed ? ad_fact_known(0) : ad_fact_unknown(AD_NO_INPUTS)};
}

void ad_array_facts_open(ad_input_sets *sets, ad_array_facts *array)
{
    array->is_open = true;
    array->period++;
    array->all = ad_set_open(sets, array->all);
    array->anywhere = ad_set_open(sets, array->anywhere);
}

void ad_array_facts_close(ad_array_facts *array)
{
    array->is_open = false;
    if (!array->is_blurred)
        array->anywhere = AD_NO_INPUTS;
}

/* The elements from `first` to `last`. */
typedef struct span {
    uint32_t first, last;
} span;

/* Finds the elements that an index can name, and makes them ready. Returns false if they are too
 * many to visit. */
static bool visit(ad_input_sets *sets, ad_array_facts *array, ad_fact index, span *elements,
                  size_t *work)
{
    elements->first = (uint32_t)fmin(fmax(index.least, 0), array->size - 1);
    elements->last = (uint32_t)fmin(fmax(index.most, elements->first), array->size - 1);
    const uint32_t width = elements->last - elements->first;
    if (width >= WIDEST || (width >= NARROW && width == array->size - 1) ||
        elements->last >= LONGEST)
        return false;
    *work += width;
    for (; array->elements.count <= elements->last && !sets->failed; ++*work)
        sets->failed |= !ad_vector_push(&array->elements, (ad_element_fact){.fact = array->rest});
    if (sets->failed)
        return false;
    for (uint32_t e = elements->first; array->is_open && e <= elements->last; e++) {
        ad_element_fact *element = &array->elements.items[e];
        if (element->period != array->period)
            element->fact = ad_fact_unknown(ad_set_open(sets, element->fact.inputs));
        element->period = array->period;
    }
    return true;
}

ad_fact ad_array_facts_read(ad_input_sets *sets, ad_array_facts *array, ad_fact index, size_t *work)
{
    span elements;
    if (!visit(sets, array, index, &elements, work))
        return ad_fact_unknown(array->all);
    ad_fact fact = array->elements.items[elements.first].fact;
    for (uint32_t e = elements.first + 1; e <= elements.last; e++)
        fact = ad_fact_either(sets, fact, array->elements.items[e].fact);
    if (array->is_blurred || array->is_open)
        return ad_fact_unknown(ad_set_union(sets, fact.inputs, array->anywhere));
    return fact;
}

/* Adds to one of the array's sets, which is open if the array is. */
static void include(ad_input_sets *sets, const ad_array_facts *array, ad_input_set *set,
                    ad_input_set more)
{
    if (array->is_open)
        ad_set_extend(sets, *set, more);
    else
        *set = ad_set_union(sets, *set, more);
}

void ad_array_facts_write(ad_input_sets *sets, ad_array_facts *array, ad_fact index, ad_fact value,
                          ad_write_effect effect, size_t *work)
{
    include(sets, array, &array->all, value.inputs);
    span elements;
    if (!visit(sets, array, index, &elements, work)) {
        array->is_blurred = true;
        include(sets, array, &array->anywhere, value.inputs);
        return;
    }
    const bool adds_nothing = effect == AD_ADDS && ad_fact_is_known(value) && value.least == 0;
    for (uint32_t e = elements.first; e <= elements.last; e++) {
        ad_fact *fact = &array->elements.items[e].fact;
        if (array->is_open)
            ad_set_extend(sets, fact->inputs, value.inputs);
        else if (effect == AD_REPLACES && elements.first == elements.last)
            *fact = value;
        else if (effect != AD_ADDS || (adds_nothing && fact->least == 0))
            *fact = ad_fact_either(sets, *fact, value);
        else
            *fact = ad_fact_unknown(ad_set_union(sets, fact->inputs, value.inputs));
    }
}
