/* Runs a test under one instruction set, or skips it if this processor lacks the set.
 *
 *   with_instruction_set portable|avx2|avx512 PROGRAM [ARGUMENT...]
 *
 * ADTAPE_ISA is only a cap. By itself it would let a test that is named for AVX-512 pass on AVX2.
 */
#include "support/instruction_sets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

int main(int argc, char **argv)
{
    const char *set = argc > 2 ? argv[1] : "";
    bool supported = true;
    if (strcmp(set, "avx2") == 0) {
        supported = has_avx2();
    } else if (strcmp(set, "avx512") == 0) {
        supported = has_avx512();
    } else if (strcmp(set, "portable") != 0) {
        fprintf(stderr, "usage: %s portable|avx2|avx512 PROGRAM [ARGUMENT...]\n", argv[0]);
        return EXIT_FAILURE;
    }
    if (!supported) {
        printf("skipped: this processor has no %s\n", set);
        return EXIT_SKIPPED;
    }
    if (setenv("ADTAPE_ISA", set, 1) == 0)
        execv(argv[2], argv + 2);
    perror(argv[2]);
    return EXIT_FAILURE;
}
