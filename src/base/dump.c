/* The numbered files of ADTAPE_DUMP. */
#include "base/dump.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A set-user-ID program must not write where its caller says, so it sees no folder. */
static const char *dump_folder(void)
{
    const char *folder = secure_getenv("ADTAPE_DUMP");
    return folder && *folder ? folder : NULL;
}

FILE *ad_dump_open(const char *name, const char *extension)
{
    static atomic_uint dumps;
    const char *folder = dump_folder();
    if (!folder)
        return NULL;
    mkdir(folder, 0777); /* usually it exists, and any other failure shows in fopen */
    const unsigned number = atomic_fetch_add(&dumps, 1) + 1;
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%ld-%05u-%s.%s", folder, (long)getpid(),
                                number, name, extension);
    return length > 0 && (size_t)length < sizeof path ? fopen(path, "we") : NULL;
}

void ad_dump_text(const char *name, const char *extension, const char *text)
{
    FILE *file = ad_dump_open(name, extension);
    if (!file)
        return;
    fputs(text, file);
    fclose(file);
}
