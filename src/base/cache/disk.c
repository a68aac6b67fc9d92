/* Finds, reads, writes and trims the folder of the disk cache. */
#include "base/cache/disk.h"

#include "base/memory.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_SUFFIX ".kernel"
/* An entry is written under a name that also ends in this pattern of mkstemp, and then renamed. */
#define DRAFT_SUFFIX ".XXXXXX"

enum {
    DEFAULT_MEBIBYTES = 1024, /* room for thousands of kernels, yet a small part of any disk */
    NAME_SIZE = AD_HASH_DIGITS + sizeof ENTRY_SUFFIX DRAFT_SUFFIX
};

/* The bound that ADTAPE_CACHE_MB gives, or the default if that is not a whole number. */
static uint64_t bound_in_bytes(void)
{
    const char *text = secure_getenv("ADTAPE_CACHE_MB");
    char *end = NULL;
    const uint64_t given = text && isdigit((unsigned char)*text) ? strtoull(text, &end, 10) : 0;
    const uint64_t mebibytes = end && !*end ? given : DEFAULT_MEBIBYTES;
    return AD_MIN(mebibytes, UINT64_MAX >> 20) << 20;
}

void ad_disk_locate(ad_disk *disk)
{
    /* The XDG specification says that a relative path must be ignored. */
    const char *root = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!root || root[0] != '/') {
        root = secure_getenv("HOME");
        below = "/.cache";
    }
    const bool located = root && root[0] == '/' &&
                         (size_t)snprintf(disk->folder, sizeof disk->folder, "%s%s/adtape", root,
                                          below) < sizeof disk->folder;
    disk->most_bytes = located ? bound_in_bytes() : 0;
}

static void entry_path(const ad_disk *disk, ad_hash key, const char *suffix, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s%.16s", disk->folder, ad_hash_digits(key).text, suffix);
}

ad_binary ad_disk_read(const ad_disk *disk, ad_hash key)
{
    if (!disk->most_bytes)
        return (ad_binary){0};
    char path[PATH_MAX];
    entry_path(disk, key, ENTRY_SUFFIX, path);
    ad_binary binary = ad_binary_read(path);
    if (binary.data && binary.bytes > sizeof(ad_hash)) {
        binary.bytes -= sizeof(ad_hash);
        const ad_hash check = ad_hash_add(key, binary.data, binary.bytes);
        if (memcmp(&check, binary.data + binary.bytes, sizeof check) == 0) {
            /* Trimming goes by the time of modification, since few file systems record each access.
             */
            utimensat(AT_FDCWD, path, NULL, 0);
            return binary;
        }
    }
    free(binary.data);
    return (ad_binary){0};
}

static void make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

/* The rename makes the entry appear all at once. No fsync is needed: if a crash leaves the file
 * incomplete, its checksum fails. */
void ad_disk_write(const ad_disk *disk, ad_hash key, ad_binary binary)
{
    ad_hash check = ad_hash_add(key, binary.data, binary.bytes);
    if (binary.bytes + sizeof check > disk->most_bytes)
        return;
    char draft[PATH_MAX], path[PATH_MAX];
    entry_path(disk, key, ENTRY_SUFFIX DRAFT_SUFFIX, draft);
    entry_path(disk, key, ENTRY_SUFFIX, path);
    make_folders_of(path);
    const int file = mkostemp(draft, O_CLOEXEC);
    const ad_binary parts[] = {binary, {(char *)&check, sizeof check}};
    if (file >= 0 && (!ad_binary_write(file, parts, AD_LENGTH(parts)) || rename(draft, path) != 0))
        unlink(draft);
}

void ad_disk_remove(const ad_disk *disk, ad_hash key)
{
    if (!disk->most_bytes)
        return;
    char path[PATH_MAX];
    entry_path(disk, key, ENTRY_SUFFIX, path);
    unlink(path);
}

/* A file of the folder, as trimming sees it. */
typedef struct entry {
    struct timespec used;
    uint64_t bytes;
    char name[NAME_SIZE];
} entry;

/* Whether the name is that of an entry. Unfinished entries count, so that those which a killed
 * process left behind are removed in time. */
static bool is_ours(const char *name)
{
    return strspn(name, "0123456789abcdef") == AD_HASH_DIGITS && strlen(name) < NAME_SIZE &&
           strncmp(name + AD_HASH_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) == 0;
}

static int by_last_use(const void *a, const void *b)
{
    const struct timespec x = ((const entry *)a)->used, y = ((const entry *)b)->used;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec < y.tv_sec ? -1 : 1;
    return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

void ad_disk_trim(const ad_disk *disk)
{
    DIR *folder = disk->most_bytes ? opendir(disk->folder) : NULL;
    if (!folder)
        return;
    AD_VECTOR(entry) entries = {0};
    uint64_t total = 0;
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat info;
        if (!is_ours(file->d_name) ||
            fstatat(dirfd(folder), file->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        entry found = {.used = info.st_mtim, .bytes = (uint64_t)info.st_size};
        memcpy(found.name, file->d_name, strlen(file->d_name));
        if (!ad_vector_push(&entries, found))
            break;
        total += found.bytes;
    }
    if (total > disk->most_bytes)
        qsort(entries.items, entries.count, sizeof(entry), by_last_use);
    for (size_t i = 0; i < entries.count && total > disk->most_bytes; i++) {
        unlinkat(dirfd(folder), entries.items[i].name, 0);
        total -= entries.items[i].bytes;
    }
    free(entries.items);
    closedir(folder);
}
