/* Makes and checks a pack's seal, for the keeper. See abi/stored/pack_seal.h. */
#include <errno.h>
#include <stdio.h>

#include "abi/stored/pack_seal.h"
#include "base/checksum.h"
#include "base/host/descriptor.h"
#include "base/timer.h"
#include "helpers/import/protocol.h"

#define DRAFT "draft"

/* By when a kernel's coarse clock has moved on from the last change to a file. */
#define TICK_MICROS 10000

/* The root stands for the index. */
static bool has_file(const struct pack *pack, uint32_t inode)
{
    return !inode || (S_ISREG(pack->inodes[inode].mode) && pack->inodes[inode].nlink);
}

static int take_file(int made, int home, uint32_t inode, uint64_t *sum, bool *is_large)
{
    struct pack_file_name number = pack_file_name(inode);
    AUTO_CLOSE int fd = openat(made, number.text, PACK_OPEN_FLAGS);
    struct stat st = {0};
    int error = fd < 0 || fstat(fd, &st) ? -errno : checksum_file(fd, (uint64_t)st.st_size, sum);

    *is_large |= !error && (uint64_t)st.st_size > PACK_ALWAYS_CHECKED;
    if (error || (inode && home == made))
        return error;
    return renameat(made, number.text, home, inode ? number.text : PACK_INDEX) ? -errno : 0;
}

/* It needs no sync: a pack whose seal is lost or torn is imported again. */
static int write_seal(const struct pack *pack, struct pack_seal *seal, int made, int home)
{
    int fd = openat(made, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    size_t size = pack_seal_size(pack);
    struct stat st;

    if (fd < 0 || fstat(fd, &st))
        return -errno;
    seal->sealed_at = timespec_to_nanos(st.st_ctim);
    seal->own_sum = pack_seal_sum(pack, seal);
    errno = ENOSPC;

    bool written = write(fd, seal, size) == (ssize_t)size;

    return close(fd) || !written || renameat(made, DRAFT, home, PACK_SEAL) ? -errno : 0;
}

int seal_pack(int made, int home)
{
    struct pack pack;
    bool has_large = false;
    int error = pack_map_index(&pack, made, pack_file_name(INDEX_FILE).text);

    if (error)
        return error;

    struct pack_seal *seal = calloc(1, pack_seal_size(&pack));

    if (!seal)
        return -ENOMEM;
    for (uint32_t inode = pack.header->inode_count; !error && inode-- > 0;)
        if (has_file(&pack, inode))
            error = take_file(made, home, inode, &seal->sums[inode], &has_large);
    if (has_large)
        usleep(TICK_MICROS);
    error = error ?: write_seal(&pack, seal, made, home);
    free(seal);
    return error;
}

bool seal_holds(int directory, bool thoroughly)
{
    struct pack pack;

    if (pack_map_checked(&pack, directory))
        return false;
    for (uint32_t inode = 1; thoroughly && inode < pack.header->inode_count; inode++) {
        if (!has_file(&pack, inode))
            continue;

        AUTO_CLOSE int fd = pack_open_file(&pack, directory, inode);

        if (fd < 0)
            return false;
    }
    return true;
}
