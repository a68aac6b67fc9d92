/* Loads, uses and closes the plug-in that its argument names, more often than the loader has static
 * thread-local storage for. Each time is on a new thread, which exits after dlclose. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    LOADS = 30
};

/* Returns NULL, or what went wrong. */
static void *use_once(void *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        return "the plug-in did not load";
    }
    bool (*sums_on_two_threads)(void);
    *(void **)&sums_on_two_threads = dlsym(plugin, "sums_on_two_threads");
    const bool is_right = sums_on_two_threads();
    dlclose(plugin);
    return is_right ? NULL : "the sum is wrong";
}

int main(int count, char **words)
{
    void *failure = count == 2 ? NULL : "name a plug-in";
    for (int load = 0; load < LOADS && !failure; load++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, use_once, words[1]) || pthread_join(thread, &failure))
            failure = "no thread could be run";
    }
    if (failure)
        fprintf(stderr, "%s\n", (const char *)failure);
    return failure != NULL;
}
