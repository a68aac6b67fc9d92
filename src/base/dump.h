/* Writes what the library compiles to files, so that a person can read it.
 *
 * The library never prints. If the environment variable ADTAPE_DUMP names a folder, each dump
 * becomes a file PROCESS-NUMBER-NAME.EXTENSION there, and the numbers give the order of the dumps.
 * A dump that cannot be written is left out, and fails no call. Any thread may dump. */
#ifndef AD_BASE_DUMP_H
#define AD_BASE_DUMP_H

#include <stdio.h>

/* Creates the next file, for the caller to write and fclose. Returns NULL if dumps are off or the
 * file cannot be created. `name` says what is dumped, and holds no slash. */
FILE *ad_dump_open(const char *name, const char *extension);

/* Writes a string as the next file, if dumps are on. */
void ad_dump_text(const char *name, const char *extension, const char *text);

#endif
