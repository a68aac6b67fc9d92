/* Tasks as POSIX threads, and the list by which an exit finds them: see background.h. */
#include "base/background.h"

#include "base/lock.h"

#include <errno.h>
#include <math.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A program with many hot loops must not start a compiler for each at once. */
    MOST_TASKS = 4
};

struct ad_task {
    void (*work)(void *context);
    void *context;
    pthread_t thread;
    pid_t process;
    atomic_bool is_cancelled, is_done;
    sem_t done; /* it is posted once, after is_done is set */
    LIST_ENTRY(ad_task) neighbours;
};

AD_GLOBAL_LOCK(lock);
static LIST_HEAD(, ad_task) running; /* in a forked child, it also holds those of the parent */
static bool is_exiting;
static _Thread_local const ad_task *current;

/* Counts this process's running tasks, and cancels them if it is exiting. It needs the lock. */
static int count_running(void)
{
    int count = 0;
    const pid_t process = getpid();
    for (ad_task *task = LIST_FIRST(&running); task; task = LIST_NEXT(task, neighbours)) {
        count += task->process == process;
        if (is_exiting)
            atomic_store(&task->is_cancelled, true);
    }
    return count;
}

static void end_all(void)
{
    for (int count = 1; count;) {
        pthread_mutex_lock(&lock);
        is_exiting = true;
        count = count_running();
        pthread_mutex_unlock(&lock);
        if (count)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static void end_all_with_thread(void *unused)
{
    (void)unused;
    end_all();
}

/* How C++ registers the destructor of a thread_local object with the C library. */
// NOLINTBEGIN(bugprone-reserved-identifier): these are the names of the ABI.
extern int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module);
extern void *__dso_handle;
// NOLINTEND(bugprone-reserved-identifier)

/* Exit handlers run last to first, so those that a compiler registers while it works would run
 * before ours. The destructors of the exiting thread come before all of them, and that is nearly
 * always the main thread. It needs the lock. */
static void prepare_for_exit(void)
{
    static bool has_handler, has_destructor;
    if (!has_handler)
        has_handler = atexit(end_all) == 0;
    if (!has_destructor && gettid() == getpid())
        has_destructor = __cxa_thread_atexit_impl(end_all_with_thread, NULL, &__dso_handle) == 0;
}

static void *run(void *argument)
{
    ad_task *task = argument;
    current = task;
    task->work(task->context);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(task, neighbours);
    atomic_store(&task->is_done, true);
    pthread_mutex_unlock(&lock);
    sem_post(&task->done);
    return NULL;
}

/* A new thread inherits the mask of the one that makes it. */
static bool start_thread(ad_task *task)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    const bool started = pthread_create(&task->thread, NULL, run, task) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
}

ad_task *ad_task_start(void (*work)(void *context), void *context)
{
    ad_task *task = malloc(sizeof *task);
    if (!task)
        return NULL;
    *task = (ad_task){.work = work, .context = context, .process = getpid()};
    sem_init(&task->done, 0, 0);
    pthread_mutex_lock(&lock);
    prepare_for_exit();
    const bool started = !is_exiting && count_running() < MOST_TASKS && start_thread(task);
    if (started)
        LIST_INSERT_HEAD(&running, task, neighbours);
    pthread_mutex_unlock(&lock);
    if (started)
        return task;
    free(task);
    return NULL;
}

bool ad_task_wait(ad_task *task, double seconds)
{
    if (seconds > 0 && !atomic_load(&task->is_done) && task->process == getpid()) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        const double end = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec + seconds;
        const struct timespec deadline = {.tv_sec = (time_t)end,
                                          .tv_nsec = (long)(999999999 * (end - floor(end)))};
        TEMP_FAILURE_RETRY(sem_clockwait(&task->done, CLOCK_MONOTONIC, &deadline));
    }
    return atomic_load(&task->is_done);
}

bool ad_task_end(ad_task *task)
{
    atomic_store(&task->is_cancelled, true);
    if (task->process == getpid())
        pthread_join(task->thread, NULL);
    const bool is_done = atomic_load(&task->is_done);
    if (!is_done) {
        pthread_mutex_lock(&lock);
        LIST_REMOVE(task, neighbours);
        pthread_mutex_unlock(&lock);
    }
    sem_destroy(&task->done);
    free(task);
    return is_done;
}

const ad_task *ad_task_current(void)
{
    return current;
}

bool ad_task_is_cancelled(const ad_task *task)
{
    return task && atomic_load(&task->is_cancelled);
}
