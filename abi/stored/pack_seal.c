#include "abi/stored/pack_seal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/timer.h"

#define DAILY_CHECKED (64 * MIB)
#define DAY           (86400 * SECOND)

size_t pack_seal_size(const struct pack *pack)
{
    return sizeof *pack->seal + pack->header->inode_count * sizeof *pack->seal->sums;
}

uint64_t pack_seal_sum(const struct pack *pack, const struct pack_seal *seal)
{
    return checksum_bytes(&seal->sealed_at, pack_seal_size(pack) - sizeof seal->own_sum);
}

int pack_map_seal(struct pack *pack, int directory)
{
    size_t size;
    const void *seal;
    int error = pack_map_file(directory, PACK_SEAL, &seal, &size);

    if (!error && size != pack_seal_size(pack)) {
        munmap((void *)seal, size);
        error = -EUCLEAN;
    }
    pack->seal = error ? NULL : seal;
    return error;
}

/* A disk that decays changes no ctime. With relatime, reading a file moves its atime once a day. */
static bool is_due(const struct pack *pack, const struct stat *st)
{
    uint64_t size = (uint64_t)st->st_size;

    return size <= PACK_ALWAYS_CHECKED || timespec_to_nanos(st->st_ctim) >= pack->seal->sealed_at ||
           (size <= DAILY_CHECKED && time_add(timespec_to_nanos(st->st_atim), DAY) <= time_real());
}

bool pack_file_is_sound(const struct pack *pack, uint32_t inode, int fd)
{
    struct stat st;
    uint64_t sum;

    if (!pack->seal)
        return true;
    if (fstatat(fd, "", &st, AT_EMPTY_PATH) || !S_ISREG(st.st_mode) ||
        (inode && (uint64_t)st.st_size != pack->inodes[inode].size))
        return false;
    if (!is_due(pack, &st))
        return true;
    return checksum_file(fd, (uint64_t)st.st_size, &sum) == 0 && sum == pack->seal->sums[inode];
}

int pack_open_file(const struct pack *pack, int directory, uint32_t inode)
{
    struct pack_file_name name = pack_file_name(inode);
    int fd = openat(directory, inode ? name.text : PACK_INDEX, PACK_OPEN_FLAGS);

    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : -EUCLEAN;
    if (pack_file_is_sound(pack, inode, fd))
        return fd;
    close(fd);
    return -EUCLEAN;
}

int pack_map_checked(struct pack *pack, int directory)
{
    int error = pack_map_index(pack, directory, PACK_INDEX);

    if (error)
        return error;
    if ((error = pack_map_seal(pack, directory)))
        return error == -ENOENT ? -ENOKEY : error;
    if (pack->seal->own_sum != pack_seal_sum(pack, pack->seal))
        return -EUCLEAN;

    int index = pack_open_file(pack, directory, 0);

    return index < 0 ? index : close(index);
}
