#include "gradbench/fields.h"

#include <inttypes.h>
#include <math.h>

double gb_read_number(gb_job *job, const json_t *input, const char *key)
{
    const json_t *field = json_object_get(input, key);
    if (!json_is_number(field))
        gb_fail(job, "\"%s\" must be a number", key);
    return json_number_value(field);
}

int gb_read_integer(gb_job *job, const json_t *input, const char *key, int least, int most)
{
    const double value = gb_read_number(job, input, key);
    if (value != floor(value) || value < least || value > most)
        gb_fail(job, "\"%s\" must be an integer from %d to %d", key, least, most);
    return (int)value;
}

static void measure(gb_job *job, const json_t *array, const char *key, int64_t *extent)
{
    const int64_t found = (int64_t)json_array_size(array);
    if (!json_is_array(array) || (*extent == GB_ANY && !found))
        gb_fail(job, "an array in \"%s\" is missing or empty", key);
    if (*extent != GB_ANY && *extent != found)
        gb_fail(job, "an array in \"%s\" has length %" PRId64 " instead of %" PRId64, key, found,
                *extent);
    *extent = found;
}

static void read_elements(gb_job *job, const json_t *array, const char *key, double *values)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *element = json_array_get(array, i);
        if (!json_is_number(element))
            gb_fail(job, "an element of \"%s\" is not a number", key);
        values[i] = json_number_value(element);
    }
}

double *gb_read_vector(gb_job *job, const json_t *input, const char *key, int64_t *length)
{
    const json_t *field = json_object_get(input, key);
    measure(job, field, key, length);
    double *values = gb_doubles(job, *length);
    read_elements(job, field, key, values);
    return values;
}

double *gb_read_matrix(gb_job *job, const json_t *input, const char *key, int64_t *rows,
                       int64_t *columns)
{
    const json_t *field = json_object_get(input, key);
    measure(job, field, key, rows);
    for (int64_t r = 0; r < *rows; r++)
        measure(job, json_array_get(field, r), key, columns);
    double *values = gb_doubles(job, *rows * *columns);
    for (int64_t r = 0; r < *rows; r++)
        read_elements(job, json_array_get(field, r), key, values + r * *columns);
    return values;
}

static json_t *new_number(gb_job *job, double value)
{
    if (!isfinite(value))
        gb_fail(job, "the output holds %g, which JSON cannot express", value);
    return json_real(value);
}

static void append(gb_job *job, json_t *array, json_t *element)
{
    if (json_array_append_new(array, element))
        gb_fail(job, "no memory for the output");
}

json_t *gb_number(gb_job *job, double value)
{
    return gb_hold_json(job, new_number(job, value));
}

json_t *gb_vector(gb_job *job, const double *values, int64_t length)
{
    json_t *vector = gb_hold_json(job, json_array());
    for (int64_t i = 0; i < length; i++)
        append(job, vector, new_number(job, values[i]));
    return vector;
}

json_t *gb_matrix(gb_job *job, const double *values, int64_t rows, int64_t columns)
{
    json_t *matrix = gb_hold_json(job, json_array());
    for (int64_t r = 0; r < rows; r++)
        append(job, matrix, json_incref(gb_vector(job, values + r * columns, columns)));
    return matrix;
}

static double *draws(gb_job *job, gb_distribution *draw, uint64_t stream, int64_t count)
{
    double *values = gb_doubles(job, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = draw(stream, i);
    return values;
}

json_t *gb_random_vector(gb_job *job, gb_distribution *draw, uint64_t stream, int64_t length)
{
    return gb_vector(job, draws(job, draw, stream, length), length);
}

json_t *gb_random_matrix(gb_job *job, gb_distribution *draw, uint64_t stream, int64_t rows,
                         int64_t columns)
{
    return gb_matrix(job, draws(job, draw, stream, rows * columns), rows, columns);
}
