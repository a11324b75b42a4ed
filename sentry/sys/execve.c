/* execve: finds the program, and copies its arguments in. sentry/exec does the rest. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "sentry/exec/exec.h"
#include "sentry/sys/path_arg.h"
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
static int read_strings(struct text *strings, guest_ptr vector, size_t *room)
{
    struct page_cache pointers, bytes;
    size_t count = 0;

    pointers.filled = bytes.filled = false;
    for (guest_ptr string; vector.raw; count++) {
        int error = read_pointer(&pointers, guest_offset(vector, count * sizeof string), &string);
        if (!error && !string.raw)
            break;
        error = error ?: append_string(strings, &bytes, string);
        if (error)
            return error;
        if (strings->len + (count + 1) * sizeof string > *room)
            return -E2BIG;
    }
    *room -= strings->len + count * sizeof(guest_ptr);
    return 0;
}

long sys_execveat(struct task *t, const union arg *a)
{
    int dirfd = a[0].i, flags = a[4].i;
    struct path_arg arg;
    char path_by_fd[PATH_MAX + 32];
    CLEANUP(exec_request_release)
    struct exec_request request = {.path = arg.text, .path_reachable = true};

    int error = path_arg_read(t, dirfd, a[1].ptr, flags, &arg);
    if (error != -EFAULT && error != -ENAMETOOLONG &&
        (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))
        return -EINVAL;
    error = error
                ?: path_lookup(arg.start, arg.text,
                               PATH_EMPTY | (flags & AT_SYMLINK_NOFOLLOW ? PATH_NOFOLLOW : 0),
                               &request.file);
    if (error)
        return error;
    if (S_ISLNK(path_inode(request.file)->mode))
        return -ELOOP;
    if (arg.start.dentry) {
        snprintf(path_by_fd, sizeof path_by_fd, "/dev/fd/%d%s%s", dirfd, *arg.text ? "/" : "",
                 arg.text);
        request.path = path_by_fd;
        request.path_reachable = !t->caller.fds->entries[dirfd].cloexec;
    }

    size_t room = exec_argument_limit(t->process);
    error = read_strings(&request.argv, a[2].ptr, &room)
                ?: read_strings(&request.envp, a[3].ptr, &room);
    if (!request.argv.len)
        text_append_string(&request.argv, ""); /* programs count on having a first argument */
    return error ?: exec_start(t, &request) ?: -EDONE;
}
