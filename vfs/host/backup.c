#include "vfs/host/backup.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/account.h"
#include "base/heap.h"

/* Half of the host's usual vm.max_map_count. */
#define MAPPINGS_MAX 32768

/* Copies take at most a sixteenth of the memory limit, and no more than this. */
#define COPIES_MAX (128 * MIB)
#define COPY_MAX   (16 * MIB)

static size_t mapping_count, copied_bytes;

void backup_map(struct backup *backup, int fd, size_t len)
{
    backup_release(backup);

    char *bytes = mapping_count < MAPPINGS_MAX
                      ? mmap(NULL, MAX(len, 1), PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;

    if (bytes == MAP_FAILED)
        return;
    *backup = (struct backup){.bytes = bytes, .len = len};
    mapping_count++;
}

void backup_copy(struct backup *backup, int fd, size_t len)
{
    backup_release(backup);
    if (len > MIN(COPY_MAX, quota_memory_room() / 4) ||
        copied_bytes + len > MIN(account_limit(ACCOUNT_MEMORY) / 16, COPIES_MAX))
        return;

    AUTO_FREE char *bytes = heap_alloc(len + 1);

    if (!bytes || pread(fd, bytes, len + 1, 0) != (ssize_t)len)
        return;
    *backup = (struct backup){.bytes = TAKE(bytes), .len = len, .is_copy = true};
    copied_bytes += len;
}

void backup_release(struct backup *backup)
{
    if (backup->is_copy) {
        heap_free(backup->bytes);
        copied_bytes -= backup->len;
    } else if (backup->bytes) {
        munmap(backup->bytes, MAX(backup->len, 1));
        mapping_count--;
    }
    *backup = (struct backup){0};
}

/* A write from a page beyond the file's end fails, where a load would raise SIGBUS. */
off_t backup_restore(const struct backup *backup, struct blocks *to)
{
    static char chunk[BLOCK_BYTES];
    int scratch = memfd_create("backup", MFD_CLOEXEC), error = 0;
    size_t done = 0;

    if (scratch < 0)
        return -ENFILE;
    for (ssize_t len; !error && done < backup->len; done += len) {
        len = pwrite(scratch, backup->bytes + done, MIN(backup->len - done, sizeof chunk), 0);
        if (len < 0 && errno == EFAULT)
            break;

        struct io from = io_local(chunk, len);

        if (len <= 0 || pread(scratch, chunk, len, 0) != len)
            error = -EIO;
        else if (chunk[0] || memcmp(chunk, chunk + 1, len - 1) != 0) /* or else it is a hole */
            error = blocks_write(to, &from, done, len) == len ? 0 : -ENOMEM;
    }
    close(scratch);
    return error ?: (off_t)done;
}
