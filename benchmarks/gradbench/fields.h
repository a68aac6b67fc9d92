/* Numbers from and to JSON. Matrices are row-major, and the job holds every result. */
#ifndef GRADBENCH_FIELDS_H
#define GRADBENCH_FIELDS_H

#include "gradbench/job.h"

/* These fail if the input's field is missing or has another type or shape. An extent of
 * GB_ANY accepts all but 0, and is replaced by the one found. */
enum {
    GB_ANY = -1
};
double gb_read_number(gb_job *job, const json_t *input, const char *key);
int gb_read_integer(gb_job *job, const json_t *input, const char *key, int least, int most);
double *gb_read_vector(gb_job *job, const json_t *input, const char *key, int64_t *length);
double *gb_read_matrix(gb_job *job, const json_t *input, const char *key, int64_t *rows,
                       int64_t *columns);

/* These fail for a NaN or an infinity, which JSON cannot hold. */
json_t *gb_number(gb_job *job, double value);
json_t *gb_vector(gb_job *job, const double *values, int64_t length);
json_t *gb_matrix(gb_job *job, const double *values, int64_t rows, int64_t columns);

/* As json_pack. Give it the job's values with "O". */
#define gb_pack(job, ...) gb_hold_json(job, json_pack(__VA_ARGS__))

/* Draws from one of workloads/random.h's distributions. */
typedef double gb_distribution(uint64_t stream, uint64_t index);
json_t *gb_random_vector(gb_job *job, gb_distribution *draw, uint64_t stream, int64_t length);
json_t *gb_random_matrix(gb_job *job, gb_distribution *draw, uint64_t stream, int64_t rows,
                         int64_t columns);

#endif
