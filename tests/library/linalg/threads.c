/* Linear algebra on several threads at once. */
#include "support/check.h"

#include <pthread.h>

EXECUTOR_SUITE(linalg_threads)

enum {
    THREADS = 4,
    ROUNDS = 10
};

typedef struct worker {
    pthread_t thread;
    ad_tape *tape;
    ad_view *a, *square;
    void *stream;
    double value;
    ad_status status;
} worker;

/* log det (A A) = 2 log det A */
static void *work(void *argument)
{
    worker *w = argument;
    ad_stream_set(w->stream);
    for (int round = 0; round < ROUNDS && w->status == AD_OK; round++) {
        ad_real y;
        ad_tape_begin(w->tape);
        ad_matmul(w->square, w->a, w->a, NULL);
        ad_logdet(w->square, NULL, &y, NULL);
        ad_tape_end(w->tape);
        w->status = ad_grad(w->tape, y, NULL, 0, NULL);
        w->value = ad_value(y);
    }
    ad_tape_begin(w->tape); /* its memory goes back on this thread's stream */
    ad_tape_end(w->tape);
    return NULL;
}

EXECUTOR_TEST(linalg_threads, threads_and_their_streams_keep_apart)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's handle for each thread's own stream */
    void *const own_stream = space == AD_CUDA ? (void *)2 : NULL;
    worker workers[THREADS];
    for (int t = 0; t < THREADS; t++)
        workers[t] = (worker){
            .tape = new_tape(),
            .a = VIEW(DOUBLES(t + 1, 1, 0, 2), AD_SHAPE(2, 2), .space = space, .adjoint = true),
            .square = VIEW(NULL, AD_SHAPE(2, 2), .space = space, .adjoint = true),
            .stream = t ? own_stream : NULL};
    for (int t = 0; t < THREADS; t++)
        cr_assert_eq(pthread_create(&workers[t].thread, NULL, work, &workers[t]), 0);
    for (int t = 0; t < THREADS; t++)
        cr_assert_eq(pthread_join(workers[t].thread, NULL), 0);
    for (int t = 0; t < THREADS; t++) {
        OK(workers[t].status);
        NEAR(workers[t].value, 2 * log(2 * (t + 1)), 1e-14);
        ALL_NEAR(adjoints_of(workers[t].a), DOUBLES(2.0 / (t + 1), 0, -1.0 / (t + 1), 1), 4, 1e-14);
    }
}
