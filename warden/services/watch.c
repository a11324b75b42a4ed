/*
 * Serves abi/warden/watch.h. The sentry can get an O_PATH handle of any file, but can open only
 * what is shared, so that is all that it can watch. It gets at most half of the user's watches.
 */
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "abi/warden/watch.h"
#include "base/host/file_identity.h"
#include "base/host/procfs.h"
#include "warden/services/services.h"

static int instance = -1;
static void *watches; /* a tree of their numbers, as pointers */
static uint64_t room;

static int compare(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

static void remove_watch(intptr_t wd)
{
    inotify_rm_watch(instance, (int)wd);
    room += tdelete((void *)wd, &watches, compare) != NULL;
}

static int add_watch(int fd)
{
    char path[32];
    struct stat st;

    if (fstat(fd, &st) || (fcntl(fd, F_GETFL) & (O_PATH | O_ACCMODE)) != O_RDONLY ||
        (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)))
        return -EBADF;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    intptr_t wd = inotify_add_watch(instance, path, WATCH_EVENTS);

    if (wd < 0 || tfind((void *)wd, &watches, compare))
        return wd < 0 ? -errno : (int)wd;
    if (!room || !tsearch((void *)wd, &watches, compare))
        return remove_watch(wd), -ENOSPC;
    room--;
    return (int)wd;
}

void serve_watch(struct request *request)
{
    const struct watch_request *asked = request->payload;
    char limit[PROC_TEXT_BYTES];

    if (asked->op == WATCH_REMOVE)
        return remove_watch(asked->wd);
    if (asked->op == WATCH_ADD) {
        struct watch_reply reply = {add_watch(request->fd), is_remote_file(request->fd)};

        return link_reply(request, MIN(reply.wd, 0), &reply, sizeof reply, -1);
    }
    if ((request->malformed = asked->op != WATCH_OPEN || instance >= 0))
        return;
    proc_read(limit, "/proc/sys/fs/inotify/max_user_watches");
    room = proc_number(limit, "") / 2;
    instance = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    link_reply(request, instance < 0 ? -errno : 0, NULL, 0, instance);
}
