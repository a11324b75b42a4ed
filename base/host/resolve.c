#include "base/host/resolve.h"
#include "base/host/words.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LINKS_MAX 40

int resolve_path(const char *path, char real[PATH_MAX], resolve_visitor *visit, void *context)
{
    char rest[PATH_MAX], target[PATH_MAX], *end = real;
    int links = 0;

    *real = '\0';
    if (snprintf(rest, sizeof rest, "%s", path) >= (int)sizeof rest)
        return -ENAMETOOLONG;
    for (char *at = rest, *name; (name = strsep(&at, "/"));) {
        if (strcmp(name, "..") == 0)
            *(end = strrchr(real, '/') ?: real) = '\0';
        if (strlen(name) <= 2 && !name[strspn(name, ".")])
            continue;
        if (strlen(name) + 2 > (size_t)(real + PATH_MAX - end))
            return -ENAMETOOLONG;

        char *parent = end;

        end = stpcpy(stpcpy(end, "/"), name);

        ssize_t len = readlink(real, target, sizeof target - 1);

        visit(context, real, len > 0, !at);
        if (len <= 0)
            continue;
        if (++links > LINKS_MAX)
            return -ELOOP;
        if (snprintf(target + len, sizeof target - len, "%s%s", at ? "/" : "", at ?: "") >=
            (int)(sizeof target - len))
            return -ENAMETOOLONG;
        at = memcpy(rest, target, sizeof rest);
        *(end = *at == '/' ? real : parent) = '\0';
    }
    return 0;
}

char *path_clean(const char *base, const char *path)
{
    char *rest = word_printf("%s/%s", path[0] == '/' ? "" : base, path);
    char *clean = word_alloc(strlen(rest) + 2), *end = clean;

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            end = memrchr(clean, '/', end - clean) ?: clean;
        else if (*name && strcmp(name, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), name);
    }
    stpcpy(end, end == clean ? "/" : "");
    return clean;
}

int open_resolving(int from, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = resolve};
    long fd;

    /* Any rename or mount on the host can make the kernel doubt a "..". */
    for (int tries = 100;
         (fd = syscall(SYS_openat2, from, path, &how, sizeof how)) < 0 && errno == EAGAIN && tries;)
        tries--;
    return fd < 0 ? -errno : (int)fd;
}
