#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/heap.h"
#include "base/text.h"
#include "sentry/exec/exec.h"
#include "sentry/sys/syscall.h"
#include "vfs/core/path.h"

#define ARGUMENT_MAX (128 * KIB)

/* Arguments lie close together, so they are fetched a page at a time. */
struct page_cache {
    uint64_t address;
    bool filled;
    char bytes[PAGE_BYTES];
};

/* The bytes from `at` to the end of its page, or NULL. */
static const char *fetch(struct page_cache *cache, guest_ptr at, size_t *len)
{
    uint64_t page = page_down(at.raw);
    if (!cache->filled || cache->address != page) {
        cache->address = page;
        cache->filled = copy_in(cache->bytes, (guest_ptr){page}, PAGE_BYTES) == 0;
    }
    *len = page + PAGE_BYTES - at.raw;
    return cache->filled ? cache->bytes + (at.raw - page) : NULL;
}

static int append_string(struct text *text, struct page_cache *cache, guest_ptr string)
{
    for (size_t done = 0, len; done < ARGUMENT_MAX; done += len) {
        const char *bytes = fetch(cache, guest_offset(string, done), &len);
        if (!bytes)
            return -EFAULT;
        len = MIN(len, ARGUMENT_MAX - done);
        const char *end = memchr(bytes, '\0', len);
        text_append(text, bytes, end ? (size_t)(end + 1 - bytes) : len);
        if (end)
            return text->failed ? -ENOMEM : 0;
    }
    return -E2BIG;
}

static int read_pointer(struct page_cache *cache, guest_ptr at, guest_ptr *pointer)
{
    size_t len;
    const char *bytes = fetch(cache, at, &len);
    if (!bytes || len < sizeof *pointer)
        return copy_in(pointer, at, sizeof *pointer);
    memcpy(pointer, bytes, sizeof *pointer);
    return 0;
}

/* Takes what the strings and their pointers need from `*room`. */
static int read_strings(struct strings *strings, guest_ptr vector, size_t *room)
{
    struct page_cache pointers, bytes;
    AUTO_TEXT struct text text = {0};
    pointers.filled = bytes.filled = false;
    size_t count = 0;
    for (guest_ptr string; vector.raw; count++) {
        int error = read_pointer(&pointers, guest_offset(vector, count * sizeof string), &string);
        if (!error && !string.raw)
            break;
        error = error ?: append_string(&text, &bytes, string);
        if (error)
            return error;
        if (text.len + (count + 1) * sizeof string > *room)
            return -E2BIG;
    }
    *room -= text.len + count * sizeof(guest_ptr);
    *strings = (struct strings){.data = TAKE(text.data), .len = text.len, .count = count};
    return 0;
}

static void request_release(struct exec_request *request)
{
    path_put(&request->file);
    heap_free(request->argv.data);
    heap_free(request->envp.data);
}

static int read_arguments(struct exec_request *request, size_t room, guest_ptr argv, guest_ptr envp)
{
    int error =
        read_strings(&request->argv, argv, &room) ?: read_strings(&request->envp, envp, &room);
    if (error || request->argv.count)
        return error;
    /* Programs count on having a first argument. */
    request->argv = (struct strings){.data = heap_alloc(1), .len = 1, .count = 1};
    return request->argv.data ? 0 : -ENOMEM;
}

long sys_execveat(struct task *t, const union arg *a)
{
    int dirfd = a[0].i;
    int flags = a[4].i;
    char path[PATH_MAX];
    char path_by_fd[PATH_MAX + 32];
    long len = copy_string_in(path, a[1].ptr, sizeof path);
    if (len < 0)
        return len;
    if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;

    CLEANUP(request_release) struct exec_request request = {.path = path, .path_reachable = true};
    struct path start = FROM_CWD;
    if (dirfd != AT_FDCWD && path[0] != '/') {
        const struct file *dir = fd_lookup_any(t->caller.fds, dirfd);
        if (!dir)
            return len || (flags & AT_EMPTY_PATH) ? -EBADF : -ENOENT;
        start = file_path(dir);
        snprintf(path_by_fd, sizeof path_by_fd, "/dev/fd/%d%s%s", dirfd, len ? "/" : "", path);
        request.path = path_by_fd;
        request.path_reachable = !t->caller.fds->entries[dirfd].cloexec;
    }
    unsigned how = (flags & AT_EMPTY_PATH ? PATH_EMPTY : 0) |
                   (flags & AT_SYMLINK_NOFOLLOW ? PATH_NOFOLLOW : 0);
    int error = path_lookup(start, path, how, &request.file);
    if (error)
        return error;
    if (S_ISLNK(path_inode(request.file)->mode))
        return -ELOOP;
    error = read_arguments(&request, exec_argument_limit(t->process), a[2].ptr, a[3].ptr)
                ?: exec_start(t, &request);
    return error ?: -EDONE;
}
