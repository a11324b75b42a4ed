/* The calls on extended attributes. Each comes in three forms: by path, by link, by descriptor. */
#include "vfs/core/xattr.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/heap.h"
#include "sentry/sys/path_arg.h"

/* `a` is the arguments after the file. */
typedef long xattr_operation(struct path found, const union arg *a);

static int read_name(char name[XATTR_NAME_MAX + 1], guest_ptr from)
{
    long len = copy_string_in(name, from, XATTR_NAME_MAX + 1);

    if (len == 0 || len == -ENAMETOOLONG)
        return -ERANGE;
    return len < 0 ? (int)len : 0;
}

static long set(struct path found, const union arg *a)
{
    char name[XATTR_NAME_MAX + 1];
    size_t size = a[2].ul;
    int error = a[3].i & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : read_name(name, a[0].ptr);

    if (error)
        return error;
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;

    AUTO_FREE char *value = heap_alloc(size + 1);

    if (!value)
        return -ENOMEM;
    error = copy_in(value, a[1].ptr, size);
    return error ? error : xattr_set(found, name, value, size, a[3].i);
}

static long get(struct path found, const union arg *a)
{
    char name[XATTR_NAME_MAX + 1];
    return read_name(name, a[0].ptr) ?: xattr_get(found, name, a[1].ptr, a[2].ul);
}

static long list(struct path found, const union arg *a)
{
    return xattr_list(found, a[0].ptr, a[1].ul);
}

static long erase(struct path found, const union arg *a)
{
    char name[XATTR_NAME_MAX + 1];
    return read_name(name, a[0].ptr) ?: xattr_set(found, name, NULL, 0, XATTR_REPLACE);
}

static long serve(struct task *t, const union arg *a, int flags, xattr_operation *operation)
{
    AUTO_PATH struct path found = {0};
    int error =
        path_arg_lookup(t, flags == AT_DESCRIPTOR ? a[0].i : AT_FDCWD, a[0].ptr, flags, &found);

    return error ? error : operation(found, &a[1]);
}

#define XATTR_CALLS(name, operation)                                                               \
    long sys_##name(struct task *t, const union arg *a)                                            \
    {                                                                                              \
        return serve(t, a, 0, operation);                                                          \
    }                                                                                              \
    long sys_l##name(struct task *t, const union arg *a)                                           \
    {                                                                                              \
        return serve(t, a, AT_SYMLINK_NOFOLLOW, operation);                                        \
    }                                                                                              \
    long sys_f##name(struct task *t, const union arg *a)                                           \
    {                                                                                              \
        return serve(t, a, AT_DESCRIPTOR, operation);                                              \
    }

XATTR_CALLS(setxattr, set)
XATTR_CALLS(getxattr, get)
XATTR_CALLS(listxattr, list)
XATTR_CALLS(removexattr, erase)
