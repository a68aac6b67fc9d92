/* Tapes keep pointers into the library that the argument names, so it must outlast dlclose. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words)
{
    void *library = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL;
    if (!library) {
        fprintf(stderr, "%s\n", count == 2 ? dlerror() : "name the library");
        return 1;
    }
    dlclose(library);
    if (dlopen(words[1], RTLD_NOW | RTLD_NOLOAD))
        return 0;
    fprintf(stderr, "dlclose unloaded the library\n");
    return 1;
}
