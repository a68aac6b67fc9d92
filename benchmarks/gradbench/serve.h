#ifndef GRADBENCH_SERVE_H
#define GRADBENCH_SERVE_H

#include <stdbool.h>

/* Answers each line of standard input with one line of standard output. Returns false if
 * either stream fails. Derivatives come from the natural forms if asked, else the tuned ones. */
bool gb_serve(bool natural);

#endif
