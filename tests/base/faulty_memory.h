/* Allocations that fail on demand. The linker's --wrap sends the library's calls here. */
#ifndef TESTS_BASE_FAULTY_MEMORY_H
#define TESTS_BASE_FAULTY_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Starts to count. The allocation numbered `first`, from 0, will fail, and if
 * `lasting` is set, so will all after it until memory_recover. */
void memory_fail_at(long first, bool lasting);

/* Lets allocations succeed again. Returns whether one has failed. */
bool memory_recover(void);

/* Stops counting. Returns how many of the counted blocks have not been freed. */
size_t memory_leaks(void);

#endif
