#include "harness/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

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
    pid_t id;
    const int error = posix_spawnp(&id, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(input);
    close(output);
    child->id = error ? 0 : id;
    return error;
}

void child_stop(bench_child *child)
{
    if (child->requests)
        fclose(child->requests);
    if (child->id)
        waitpid(child->id, NULL, 0);
    if (child->replies)
        fclose(child->replies);
    *child = (bench_child){0};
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
    return json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);
}
