/* What the GPU can do in a second. */
#ifndef HARNESS_RATES_H
#define HARNESS_RATES_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpu_rates {
    double bytes;        /* read plus written, by a copy of 1 GiB on the device */
    double instructions; /* in double precision, at the card's peak */
} gpu_rates;

/* Returns NULL, or CUDA's message. */
const char *rates_measure(gpu_rates *rates);

#ifdef __cplusplus
}
#endif

#endif
