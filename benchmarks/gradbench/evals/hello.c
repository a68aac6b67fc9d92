/* A square, and its derivative. */
#include "gradbench/eval.h"

typedef struct hello {
    double x, result;
    ad_tape *tape;
} hello;

static void *read_input(gb_job *job, const json_t *input)
{
    if (!json_is_number(input))
        gb_fail(job, "\"input\" must be a number");
    hello *h = gb_array(job, 1, sizeof *h);
    *h = (hello){json_number_value(input), .tape = gb_tape(job)};
    return h;
}

static void square(gb_job *job, void *state)
{
    (void)job;
    hello *h = state;
    h->result = h->x * h->x;
}

static void slope(gb_job *job, void *state)
{
    hello *h = state;
    gb_check(job, ad_tape_begin(h->tape));
    const ad_real x = ad_input(h->x), y = ad_mul(x, x);
    gb_check(job, ad_tape_end(h->tape));
    gb_check(job, ad_grad(h->tape, y, &x, 1, &h->result));
}

static json_t *output(gb_job *job, const void *state)
{
    const hello *h = state;
    return gb_number(job, h->result);
}

const gb_eval gb_hello = {.name = "hello",
                          .read = read_input,
                          .plain = {"square", NULL, square, output},
                          .tuned = {"double", NULL, slope, output},
                          .natural = {"double", NULL, slope, output}};
