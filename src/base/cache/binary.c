/* Reads and writes whole files of machine code. */
#include "base/cache/binary.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST = 1 << 30 /* bytes in a file; Linux moves this many in a single read or write */
};

ad_binary ad_binary_read(const char *path)
{
    /* Opening a pipe of that name would otherwise wait for ever. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (ad_binary){0};
    struct stat info;
    ad_binary binary = {0};
    if (fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
        (info.st_uid == geteuid() || info.st_uid == 0) && info.st_size > 0 &&
        info.st_size <= LARGEST)
        binary = (ad_binary){malloc((size_t)info.st_size), (size_t)info.st_size};
    if (binary.data && read(file, binary.data, binary.bytes) != info.st_size) {
        free(binary.data);
        binary = (ad_binary){0};
    }
    close(file);
    return binary;
}

bool ad_binary_write(int file, const ad_binary *parts, size_t count)
{
    struct rlimit limit;
    bool written = file >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0;
    /* Writing past the process's limit on file sizes would end it with a signal. */
    for (size_t p = 0, total = 0; p < count && written; p++) {
        total += parts[p].bytes;
        written = total <= LARGEST && total <= limit.rlim_cur &&
                  write(file, parts[p].data, parts[p].bytes) == (ssize_t)parts[p].bytes;
    }
    return file >= 0 && close(file) == 0 && written;
}
