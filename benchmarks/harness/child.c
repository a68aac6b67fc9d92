#include "harness/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CHILDREN = 64,       /* more than the three that each tool of a problem can have */
    WATCH_MILLISECONDS = 100 /* between looks at a busy child's time and memory */
};

/* Each child leads a process group, so that it can be killed together with its compilers. The
 * terminal's signals do not reach those groups, so we pass them on. A free slot holds 0. */
static volatile sig_atomic_t groups[MAX_CHILDREN];

static void pass_signal_on(int number)
{
    for (int k = 0; k < MAX_CHILDREN; k++) {
        if (groups[k])
            kill(-groups[k], number);
    }
    signal(number, SIG_DFL);
    raise(number);
}

static void replace_group(pid_t old, pid_t replacement)
{
    for (int k = 0; k < MAX_CHILDREN; k++) {
        if (groups[k] == old) {
            groups[k] = replacement;
            return;
        }
    }
}

/* A pipe, with a stream on our end (0 reads, 1 writes) and the other end left bare. */
static FILE *open_pipe(int our_end, int *other)
{
    int ends[2];
    FILE *stream = NULL;
    if (pipe2(ends, O_CLOEXEC) == 0)
        stream = fdopen(ends[our_end], our_end ? "w" : "r");
    if (!stream) {
        perror("bench: pipe");
        exit(EXIT_FAILURE);
    }
    *other = ends[!our_end];
    return stream;
}

int child_start(bench_child *child, char *const *command)
{
    int input, output;
    child->requests = open_pipe(1, &input);
    child->replies = open_pipe(0, &output);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t id;
    const int error = posix_spawnp(&id, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(input);
    close(output);
    child->id = error ? 0 : id;
    replace_group(0, child->id);
    signal(SIGINT, pass_signal_on);
    signal(SIGTERM, pass_signal_on);
    return error;
}

/* Waits for the child to end, and returns its status as waitpid gives it. */
static int reap(bench_child *child)
{
    int status = 0;
    waitpid(child->id, &status, 0);
    replace_group(child->id, 0);
    child->id = 0;
    return status;
}

/* Waits until the child has written or ended. Fails if it reaches a limit first. */
static bool await_output(const bench_child *child, double seconds)
{
    const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double gigabytes = bench_setting("ADTAPE_BENCH_GIGABYTES", installed / 2e9);
    const double deadline = child->asked + seconds;
    struct pollfd output = {.fd = fileno(child->replies), .events = POLLIN};
    while (poll(&output, 1, WATCH_MILLISECONDS) <= 0) {
        if (bench_now() > deadline)
            return bench_cannot_run("no result in %g s", seconds);
        if ((double)bench_bytes_of_process(child->id, "VmRSS") > gigabytes * 1e9)
            return bench_cannot_run("needs more than %.3g GB of memory", gigabytes);
    }
    return true;
}

void child_send(bench_child *child, json_t *request)
{
    child->asked = bench_now();
    message_send(child->requests, request);
}

json_t *child_receive(bench_child *child, double seconds)
{
    if (!await_output(child, seconds)) {
        kill(-child->id, SIGKILL);
        reap(child);
        return NULL;
    }
    json_t *reply = message_receive(child->replies);
    if (reply)
        return reply;

    /* A child that wrote something other than JSON is still running. SIGTERM ends it, and leaves
     * the status of one that has already ended as it is. */
    kill(-child->id, SIGTERM);
    const int status = reap(child);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        bench_cannot_run("killed by the system, as when memory runs out");
    else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM)
        bench_fail("its process crashed: %s", strsignal(WTERMSIG(status)));
    else
        bench_fail("its process gave no answer; see standard error");
    return NULL;
}

bool child_stop(bench_child *child)
{
    if (child->requests)
        fclose(child->requests);
    const int status = child->id ? reap(child) : 0;
    if (child->replies)
        fclose(child->replies);
    *child = (bench_child){0};
    return status == 0 || bench_fail("its process failed as it ended; see standard error");
}

bool message_send(FILE *stream, json_t *message)
{
    const bool sent = json_dumpf(message, stream, JSON_REAL_PRECISION(6)) == 0 &&
                      fputc('\n', stream) != EOF && fflush(stream) == 0;
    json_decref(message);
    return sent;
}

json_t *message_receive(FILE *stream)
{
    char *line = NULL;
    size_t capacity = 0;
    json_t *message = getline(&line, &capacity, stream) > 0 ? json_loads(line, 0, NULL) : NULL;
    free(line);
    return message;
}
