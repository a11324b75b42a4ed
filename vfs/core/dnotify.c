#include "vfs/core/dnotify.h"

#include <errno.h>
#include <signal.h>

#include "base/heap.h"
#include "vfs/core/async.h"

struct dnotify {
    struct close_hook hook; /* first, so that it converts to this */
    struct list link;
    struct file *file;
    unsigned events;
};

/* One list will do, for hardly anything asks. */
static struct list requests;

static void cancel(struct close_hook *hook)
{
    struct dnotify *request = container_of(hook, struct dnotify, hook);
    list_remove(&request->link);
    list_remove(&request->hook.link);
    heap_free(request);
}

int dnotify_set(struct file *file, int fd, unsigned events)
{
    struct dnotify *request = (struct dnotify *)file_find_hook(file, cancel);

    if (!(events & ~DN_MULTISHOT)) {
        if (request)
            cancel(&request->hook);
        return 0;
    }
    if (!S_ISDIR(file_inode(file)->mode))
        return -ENOTDIR;
    if (async_claim(file, fd) < 0)
        return -ENOMEM;
    if (!request) {
        request = heap_new(struct dnotify);
        if (!request)
            return -ENOMEM;
        request->file = file;
        request->hook.closed = cancel;
        list_append(&file->close_hooks, &request->hook.link);
        list_append(&requests, &request->link);
    }
    request->events |= events;
    return 0;
}

void dnotify_report(const struct inode *dir, unsigned event)
{
    list_for_each(request, &requests, struct dnotify, link) {
        if (file_inode(request->file) != dir || !(request->events & event))
            continue;
        async_signal(request->file, POLL_MSG);
        if (!(request->events & DN_MULTISHOT))
            cancel(&request->hook);
    }
}
