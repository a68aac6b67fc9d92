/* What the tests of the CUDA runtime share. */
#ifndef TESTS_GPU_RUNTIME_SUPPORT_H
#define TESTS_GPU_RUNTIME_SUPPORT_H

#include "gpu/runtime/compile.h"
#include "support/check.h"

/* Whether this result of ad_nvrtc_load is a reason to skip; never if ADTAPE_REQUIRE_NVRTC is 1. */
bool may_skip_nvrtc(ad_status status);

/* Without NVRTC, ends the test as skipped if it may be, and otherwise as failed. */
void require_nvrtc(void);

/* Points XDG_CACHE_HOME at a new folder, and returns that. */
const char *use_empty_cache(void);

/* A string that lasts until the test ends. */
__attribute__((format(printf, 1, 2))) char *formatted(const char *format, ...);

/* Where the disk cache keeps the source's cubin. */
const char *entry_of(const char *source, int architecture);

/* Stores any bytes as the source's cubin, with a right checksum. */
void plant_entry(const char *source, int architecture, ad_binary cubin);

ad_binary read_file(const char *path);
void write_file(const char *path, ad_binary contents);

/* The parameter of a counting kernel: after `delay` clock cycles, thread i writes
 * number + i to out[i], by way of word `shared_word` + its index of shared memory
 * unless that is 0. */
typedef struct counting_job {
    int64_t *out;
    int64_t delay, shared_word;
} counting_job;

const char *counting_source(int number);

/* A function of the CUDA driver that the library does not use itself. */
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))driver_function(name))
void *driver_function(const char *name);

#endif
