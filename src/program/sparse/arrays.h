/* What the detection of a pattern (detect.c) knows of values, and of the elements of arrays. */
#ifndef AD_PROGRAM_SPARSE_ARRAYS_H
#define AD_PROGRAM_SPARSE_ARRAYS_H

#include "program/sparse/sets.h"

#include <math.h>

/* What holds for a value at every point. */
typedef struct ad_fact {
    ad_input_set inputs; /* that it can vary with */
    /* If these are equal, that is the value. Otherwise they bound an integer, and mean nothing for
     * a real number. */
    double least, most;
} ad_fact;

static inline ad_fact ad_fact_unknown(ad_input_set inputs)
{
    return (ad_fact){.inputs = inputs, .least = -INFINITY, .most = INFINITY};
}

static inline ad_fact ad_fact_known(double value)
{
    return isnan(value) ? ad_fact_unknown(AD_NO_INPUTS) : (ad_fact){.least = value, .most = value};
}

static inline bool ad_fact_is_known(ad_fact fact)
{
    return fact.least == fact.most;
}

/* What holds for a value that may be either of two. */
ad_fact ad_fact_either(ad_input_sets *sets, ad_fact a, ad_fact b);

/* An element of an array, and the last period in which its set was opened. */
typedef struct ad_element_fact {
    ad_fact fact;
    uint32_t period;
} ad_element_fact;

/* The facts about one array. All-zero bytes can be freed, by freeing `elements.items`. */
typedef struct ad_array_facts {
    uint32_t size;
    AD_VECTOR(ad_element_fact) elements; /* the first ones, as far as they have been accessed */
    ad_fact rest;                        /* the others */
    ad_input_set all;                    /* of everything that it has held */
    /* A write at an index of which too little is known may have gone to any element. */
    bool is_blurred;
    ad_input_set anywhere; /* of those writes */
    /* While it is *open*, one walk stands for any number of turns of a loop that writes it. Each
     * element that is accessed in that period gets an open set. */
    bool is_open;
    uint32_t period;
} ad_array_facts;

/* Starts anew with an array of zeros, or of unset elements. */
void ad_array_facts_reset(ad_array_facts *array, uint32_t size, bool zeroed);

/* These begin and end a period in which the array is open. */
void ad_array_facts_open(ad_input_sets *sets, ad_array_facts *array);
void ad_array_facts_close(ad_array_facts *array);

/* How a write changes its element. */
typedef enum ad_write_effect {
    AD_REPLACES,
    AD_MAY_REPLACE, /* it lies in a region that may take no turn */
    AD_ADDS
} ad_write_effect;

/* These read and write at an index, and add the elements that they visit to *work. */
ad_fact ad_array_facts_read(ad_input_sets *sets, ad_array_facts *array, ad_fact index,
                            size_t *work);
void ad_array_facts_write(ad_input_sets *sets, ad_array_facts *array, ad_fact index, ad_fact value,
                          ad_write_effect effect, size_t *work);

#endif
