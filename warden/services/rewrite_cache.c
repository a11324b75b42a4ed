#include "warden/services/rewrite_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/umac.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/procfs.h"
#include "base/random.h"

#define NAME_DIGITS 16
#define ENTRY_MODE  0400
#define ENTRY_MAX   1024

/* Follows the image. It has no padding. */
struct label {
    struct rewrite_key key;
    uint64_t image_len, image_sum, own_inode;
    struct timespec born; /* zero where the file system does not say */
    uint64_t umac_key[UMAC_KEY_SIZE / sizeof(uint64_t)];
    uint8_t umac[UMAC64_DIGEST_SIZE];
};

struct name {
    char text[NAME_DIGITS + 1];
};

static struct name name_from(uint64_t number)
{
    struct name name;
    (void)snprintf(name.text, sizeof name.text, "%016lx", number);
    return name;
}

static struct name name_of(const struct rewrite_key *key)
{
    return name_from(checksum_bytes(key, sizeof *key));
}

static bool inspect(int entry, struct statx *status)
{
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME;
    return statx(entry, "", AT_EMPTY_PATH, wanted, status) == 0 &&
           status->stx_mode == (S_IFREG | ENTRY_MODE) && status->stx_uid == geteuid();
}

static struct label label_for(const struct rewrite_key *key, uint64_t len, const struct statx *own)
{
    struct label label = {.key = *key, .image_len = len, .own_inode = own->stx_ino};
    if (own->stx_mask & STATX_BTIME)
        label.born = (struct timespec){own->stx_btime.tv_sec, own->stx_btime.tv_nsec};
    return label;
}

static void add_to_umac(void *state, const uint8_t *bytes, size_t len)
{
    umac64_update(state, len, bytes);
}

/* Fills in the sums, by the label's `umac_key`. */
static bool add_sums(struct label *label, int source, int image)
{
    struct umac64_ctx state;
    if (checksum_file(image, label->image_len, &label->image_sum))
        return false;
    if (source < 0)
        return true;
    umac64_set_key(&state, (const uint8_t *)label->umac_key);
    if (read_blocks(source, label->key.source.size, add_to_umac, &state))
        return false;
    umac64_digest(&state, sizeof label->umac, label->umac);
    return true;
}

static bool is_genuine(int entry, const struct rewrite_key *key, int source, uint64_t *len)
{
    struct statx status;
    struct label found;
    if (!inspect(entry, &status) || status.stx_size < sizeof found ||
        status.stx_size > REWRITE_CACHE_BYTES_MAX)
        return false;
    *len = status.stx_size - sizeof found;
    if (pread(entry, &found, sizeof found, (off_t)*len) != sizeof found)
        return false;
    struct label expected = label_for(key, *len, &status);
    memcpy(expected.umac_key, found.umac_key, sizeof found.umac_key);
    return add_sums(&expected, source, entry) && memcmp(&found, &expected, sizeof found) == 0;
}

int rewrite_cache_open(const struct rewrite_key *key, int source, uint64_t *len)
{
    char path[PATH_MAX];
    struct name name = name_of(key);
    if (!cache_path(path, "/cordon/", name.text))
        return -ENOENT;
    int entry = open_formatted(O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, "%s", path);
    if (entry < 0 || is_genuine(entry, key, source, len))
        return entry;
    close(entry);
    return -ESTALE;
}

/* The entry that was used longest ago, if there is no room for `len` more bytes; or else "". */
static struct name find_surplus(DIR *directory, uint64_t len)
{
    struct name stalest = {""};
    time_t stalest_use = 0;
    size_t count = 0;

    rewinddir(directory);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (strspn(entry->d_name, "0123456789abcdef") != NAME_DIGITS ||
            entry->d_name[NAME_DIGITS] != '\0' ||
            fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (count++ == 0 || status.st_atime < stalest_use) {
            memcpy(stalest.text, entry->d_name, sizeof stalest.text);
            stalest_use = status.st_atime;
        }
        len += (uint64_t)status.st_size;
    }
    return count < ENTRY_MAX && len <= REWRITE_CACHE_BYTES_MAX ? (struct name){""} : stalest;
}

/* A sandbox that has an entry open keeps its bytes. */
static bool make_room(DIR *directory, uint64_t len)
{
    if (len > REWRITE_CACHE_BYTES_MAX)
        return false;
    for (struct name name; (name = find_surplus(directory, len)).text[0];)
        if (unlinkat(dirfd(directory), name.text, 0) < 0 && errno != ENOENT)
            return false;
    return true;
}

static bool fill(int entry, const struct rewrite_key *key, int source, int image, uint64_t len)
{
    struct statx status;
    if (!copy_bytes(entry, image, len) || fchmod(entry, ENTRY_MODE) < 0 || !inspect(entry, &status))
        return false;
    struct label label = label_for(key, len, &status);
    for (size_t i = 0; source >= 0 && i < ARRAY_SIZE(label.umac_key); i++)
        label.umac_key[i] = random_u64();
    /* It needs no sync, since what a crash leaves of it fails the checksum. */
    return add_sums(&label, source, image) && write(entry, &label, sizeof label) == sizeof label;
}

/* A draft is named like an entry, so that one left by a killed run is evicted like any other. */
static void publish(int directory, const struct rewrite_key *key, int source, int image,
                    uint64_t len)
{
    struct name draft = name_from(random_u64()), name = name_of(key);
    int entry = openat(directory, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, ENTRY_MODE);
    if (entry < 0)
        return;
    bool filled = fill(entry, key, source, image, len);
    if (close(entry) < 0 || !filled || renameat(directory, draft.text, directory, name.text) < 0)
        unlinkat(directory, draft.text, 0);
}

void rewrite_cache_store(const struct rewrite_key *key, int source, int image, uint64_t len)
{
    uint64_t entry_len = len + sizeof(struct label);
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || entry_len > file_size.rlim_cur)
        return; /* and spare the warden a SIGXFSZ */

    char path[PATH_MAX];
    cache_make();
    int fd = cache_path(path, "/cordon", "") ? cache_open_private(path) : -ENOENT;
    AUTO_DIR DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        fd_close_at(&fd);
    else if (make_room(directory, entry_len))
        publish(dirfd(directory), key, source, image, len);
}
